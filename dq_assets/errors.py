"""The errors that a user sees. Each kind has its own exit status."""

import difflib
import traceback
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

WITHHELD = "the message is left out, as it may quote a sensitive value"


@dataclass(frozen=True)
class Location:
    """A line of a project's file; the path is relative to dq.yaml. What has no lines is at line 0."""

    path: str
    line: int

    @property
    def is_sql(self) -> bool:
        return self.path.lower().endswith(".sql")

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class DqError(Exception):
    """The root of every error that dq-assets raises.

    Its text is the place, the message and then the fix. The fix follows on the message's last line, so a message that
    ends in a line break gives the fix a line of its own.

    Attributes:
        code: A short name for the kind of error, which stays the same from release to release.
        location: The line of the project that is at fault, if one is.
        message: What is wrong.
        fix: What to do about it, if that is known.
        result: Where a method of a project did its work and part of that failed, the method's whole result.
        exit_status: What the `dq` command exits with.
    """

    code = "error"
    result: Any = None
    exit_status = 3

    def __init__(
        self, message: str, location: Location | None = None, *, fix: str | None = None, code: str | None = None
    ) -> None:
        self.code = code or self.code
        self.location = location if location and location.path else None
        self.message, self.fix = message, fix or None
        super().__init__(self._text())

    def reword(self, change: Callable[[str], str]) -> None:
        """Puts the message and the fix through `change`, as to mask a value in them."""
        self.message, self.fix = change(self.message), self.fix and change(self.fix)
        self.args = (self._text(),)

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints: the fields, and under "error" the whole text."""
        place = self.location and asdict(self.location)
        return {"error": str(self), "code": self.code, "location": place, "message": self.message, "fix": self.fix}

    def _text(self) -> str:
        place = f"{self.location}: " if self.location else ""
        gap = " " if self.fix and not self.message.endswith("\n") else ""
        return f"{place}{self.message}{gap}{self.fix or ''}"

    def __reduce__(self) -> tuple[object, ...]:
        # A subclass may take other arguments, so a copy is made without calling __init__.
        return Exception.__new__, (type(self), *self.args), vars(self)


class DataError(DqError):
    """The data said no: a fail rule, a closed gate, a refused file."""

    code = "data"
    exit_status = 1


class BadValue(DataError):
    """SQL stopped at a value that it cannot compute with."""

    code = "bad_value"

    def __init__(self, label: str, problem: str, location: Location | None, fix: str) -> None:
        super().__init__(f"{label} stopped at a value: {problem}.", location, fix=fix)
        self.problem = problem


class ProjectError(DqError):
    """A mistake in the command or the project."""

    code = "project"
    exit_status = 2


class StorageError(DqError):
    """The environment failed: the disk, the lake or the machine."""

    code = "storage"
    exit_status = 3


def error_class(exit_status: int) -> type[DqError]:
    """The kind of error that has this exit status."""
    return {1: DataError, 2: ProjectError}.get(exit_status, StorageError)


class Refused(Exception):
    """A delivery, such as a file, cannot be read. Its text gives the cause and the fix."""

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__(f"{cause} {fix}" if fix else cause)
        self.cause = cause


def suggest(name: str, known: Iterable[str], plural: str) -> str:
    """A sentence that guesses which known name was meant, or else lists them."""
    spellings = {option.lower(): option for option in known}
    if close := difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.7):
        return f'Did you mean "{spellings[close[0]]}"?'
    if not spellings:
        return f"There are no {plural}."
    names = list(spellings.values())
    return f"The {plural} are: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def own_traceback(error: BaseException, root: Path, redacted: bool = False) -> str:
    """The part of a traceback that lies in the user's files. If `redacted`, less the message, which may quote data."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_own_file(frame.filename, root)]
    heading = ["Traceback (most recent call last):\n"] if frames else []
    ending = [f"{type(error).__name__}: {WITHHELD}"] if redacted else traceback.format_exception_only(error)
    return "".join([*heading, *traceback.format_list(frames), *ending]).rstrip()


def is_own_file(filename: str, root: Path) -> bool:
    """Whether a file is the project's code, as opposed to a library installed beneath the project."""
    path = Path(filename)
    return path.is_relative_to(root) and "site-packages" not in path.relative_to(root).parts
