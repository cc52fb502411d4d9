"""The error that a DataFrame raises, and the line of the user's Python that is at fault."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager

from dq_assets.errors import ProjectError
from dq_assets.sql.dataframes.reads import Line
from dq_assets.sql.errors import Problem
from dq_assets.sql.parse.parser import Subject

SUBJECT = Subject("The DataFrame", None)
_LIBRARIES = ("pyspark", "dq_assets", "functools", "contextlib")


UNREADABLE = "unreadable_sql"
"""The code of an error in SQL text. Text that is made from `df.columns` may have one only while there are none."""


class FrameError(ProjectError):
    """It has no location, as only the caller knows the project's folder."""

    def __init__(
        self, message: str, line: Line | None = None, *, fix: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message, fix=fix, code=code)
        self.line = line


def unsupported(what: str, instead: str = "Write that step another way.", line: Line | None = None) -> FrameError:
    return FrameError(f"The DataFrame uses {what}, which dq-assets does not support.", line, fix=instead)


def calling_line() -> Line | None:
    """The innermost line that is running outside PySpark and this package."""
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno) if frame else None


@contextmanager
def blaming(line: Line | None) -> Iterator[None]:
    """Gives this line to an error that has no place yet."""
    try:
        yield
    except FrameError as error:
        error.line = error.line or line
        raise
    except Problem as problem:
        raise FrameError(f"{SUBJECT.label} {problem}", line) from None


@contextmanager
def as_frame_error() -> Iterator[None]:
    """For the parser's errors."""
    try:
        yield
    except ProjectError as error:
        raise FrameError(error.message, fix=error.fix, code=UNREADABLE) from None
