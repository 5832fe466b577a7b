"""The errors that a user is meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a file, name or setting. The message gives the place, cause and remedy."""


class DamageError(InputError):
    """Something that we stored, and that is no longer as it was written."""

    @property
    def finding(self) -> str:
        """The file and what is wrong with it, for a caller that has a remedy of its own."""
        return self.args[0]

    def __str__(self) -> str:
        return ". ".join(self.args)


class NoRoomError(OSError):
    """A full disk, a spent quota or a limit on the size of files."""

    def __str__(self) -> str:
        return (
            f"{self.filename}: could not be written ({self.strerror}). Make room, then repeat the"
            " command: it resumes, and nothing that was saved is lost."
        )


class TrainingError(RuntimeError):
    """A run that started and cannot go on. Its last whole checkpoint is kept."""


class Interrupted(BaseException):
    """A run that saved and stopped because of a signal. Repeating the call resumes it."""

    def __init__(self, signal: int, message: str) -> None:
        super().__init__(message)
        self.signal = signal


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    choices = sorted(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name.lower(), by_lower_case)
    # A name that is cut short stands for `passivization` sooner than for `passivization-de`.
    stems = [stem for stem in close if close[0].startswith(stem) and len(stem) >= len(name)]
    nearest = sorted(stems) or close
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}.")
