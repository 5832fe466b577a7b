"""The vocabulary of a structural corpus: ids that stand for no text."""

from collections.abc import Sequence

from structgen.errors import InputError
from structgen.tokens.vocabulary import EOS_ID, UNKNOWN_ID, Vocabulary

_NO_TEXT = (
    "This model was trained on structure alone and has no words."
    " Train it on text first: structgen pretrain MODEL --corpus TEXT --out DIR."
)


class IdVocabulary(Vocabulary):
    """With sentinels, it has T5's layout, and the corpus's ids move up by `first_id`."""

    kind = "ids"
    file_name = "id_count.txt"
    eos_id = EOS_ID

    def __init__(self, count: int, sentinels: int = 0) -> None:
        self.count, self.stored = count, str(count).encode()
        self.first_id = UNKNOWN_ID + 1 if sentinels else 0
        self.size = self.first_id + count + sentinels
        self.sentinel_ids = range(self.size)[::-1][:sentinels]

    @property
    def text_ids(self) -> range:
        return range(self.first_id, self.first_id + self.count)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        raise InputError(_NO_TEXT)

    def encode_prompt(self, text: str) -> list[int]:
        raise InputError(_NO_TEXT)

    def decode(self, ids: Sequence[int], *, show_special: bool = False) -> str:
        return " ".join(self._name(int(token)) for token in ids)

    def _name(self, token: int) -> str:
        if token in self.sentinel_ids:
            return f"<extra_id_{self.sentinel_ids.index(token)}>"
        return str(token - self.first_id) if token >= self.first_id else "</s>"
