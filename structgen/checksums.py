"""Checksums for stored files that carry no fingerprint of their own."""

import logging
import zlib

from etils import epath

from structgen import files
from structgen.errors import DamageError

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# Where no checksum can tell, a flipped bit mostly shows as a weight past this. Trained weights are
# far smaller: those of the public T5s, which are known to be large, stay under a thousand or so.
LARGEST_WEIGHT = 1e5


class Checksums:
    """Those of the files and folders under `home`, a run's or an experiment's folder.

    They lie apart, in `.checksums`, so that no other folder gains a file. What has none, such as
    the work of an earlier release, passes for whole.
    """

    def __init__(self, home: files.PathLike) -> None:
        self.home = epath.Path(home)

    def record(self, path: epath.Path) -> None:
        """Follows writing `path`. A bucket checks its objects itself, and is slow to read back."""
        if not files.is_remote(path):
            sums = {self._name(file): _checksum(file) for file in files.files_under(path)}
            files.write_record(self._record(path), {"files": sums}, FORMAT_VERSION)

    def covers(self, path: epath.Path) -> bool:
        return bool(self._stored(path))

    def damage(self, path: epath.Path, part: str = "") -> str | None:
        """What is wrong with the first file that has changed in `path`, or in its folder `part`."""
        for name, stored in self._stored(path).items():
            if not (file := self.home / name).is_relative_to(path / part):
                continue
            if not file.is_file():
                return f"{file} is missing"
            if (present := _checksum(file)) != stored:
                how = "is cut short" if present["bytes"] < stored["bytes"] else "has changed"
                return f"{file} {how}"
        return None

    def check(self, path: epath.Path) -> None:
        if finding := self.damage(path):
            raise DamageError(finding, "Restore it, or, if you changed it yourself, name a copy.")

    def remove(self, path: epath.Path) -> None:
        """Deletes `path`, and only then its checksums, so that no remainder passes for whole."""
        if path.is_dir():
            path.rmtree()
        elif path.exists():
            path.unlink()
        self._record(path).unlink(missing_ok=True)

    def _stored(self, path: epath.Path) -> dict[str, dict[str, int]]:
        """Damage to the checksums says nothing of the files, which may have taken days to make."""
        record = self._record(path)
        try:
            return files.read_record(record, FORMAT_VERSION)["files"] if record.is_file() else {}
        except DamageError as error:
            logger.warning(f"{error.finding}. Taking {path} without its checksums.")
            return {}

    def _record(self, path: epath.Path) -> epath.Path:
        return self.home / ".checksums" / f"{self._name(path)}.json"

    def _name(self, path: epath.Path) -> str:
        return path.relative_to(self.home).as_posix()


def _checksum(path: epath.Path) -> dict[str, int]:
    """CRC-32 is several times faster than a cryptographic hash, and damage has no intent."""
    size = crc = 0
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            size, crc = size + len(block), zlib.crc32(block, crc)
    return {"bytes": size, "crc32": crc}
