"""An n-gram model as an ARPA file, beside the vocabulary that cuts text into its words."""

from etils import epath

from structgen import files
from structgen.interop.model import Model
from structgen.ngrams import arpa
from structgen.ngrams.tables import Tables

FILE = "model.arpa"


def write_arpa(model: Model, folder: files.PathLike) -> None:
    """Writes a new folder, or accepts one that holds this very model."""
    vocabulary, path = model.require_vocabulary(), epath.Path(folder, FILE)
    words = arpa.spellings(vocabulary.pieces(), vocabulary.eos_id, vocabulary.unknown_id)
    parts = map(str.encode, arpa.text(Tables.from_arrays(model.params), words))
    if path.is_file():
        with path.open("rb") as stream:
            if all(stream.read(len(part)) == part for part in parts):
                return
    with files.building_folder(folder) as partial:
        with files.open_to_write(partial / FILE) as stream:
            stream.writelines(parts)
        vocabulary.save(partial)
