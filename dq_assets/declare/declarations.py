"""What the decorators record while a project's files run. Nothing is checked until all have run."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import ref

from dq_assets.errors import Location, ProjectError

if TYPE_CHECKING:
    from dq_assets.spec.bodies import Query
    from dq_assets.spec.tables import Column

_PACKAGE = Path(__file__).parent
FROM_SNAPSHOT = "from_snapshot"
"""In `Call.written`: true for a flow that says FROM SNAPSHOT, and false for one that only lacks a SEQUENCE BY."""
INFERENCE = "inference"
"""In `Call.written`: the `Inference` of a table that gives types to the text of files."""


@dataclass(frozen=True)
class Site:
    """Where a declaration was made."""

    file: str
    line: int


class BadArgument(ProjectError):
    """Raised where a function of `dq` is called, which does not know the project. The loader adds the line."""

    code = "bad_argument"


@dataclass(frozen=True)
class Written:
    """An argument that a SQL file gives, with what the file calls it."""

    value: Any
    label: str
    location: Location


@dataclass(frozen=True)
class Listed:
    """A column of a SQL file's column list."""

    column: "Column"
    location: Location


@dataclass(frozen=True)
class Call:
    """One use of a declaration function, with its arguments as given."""

    name: str
    arguments: Mapping[str, Any]
    site: Site
    function: Callable[..., Any] | None = None
    unknown: Mapping[str, Any] = field(default_factory=dict)
    query: "Query | None" = None
    """From a SQL file, in place of `function`."""
    written: Mapping[str, Written] = field(default_factory=dict)
    result: object = None
    """What `function` has returned, if it takes no inputs. For a DataFrame, that is its query."""
    using: tuple[str, str] = ("", "")
    """The catalog and the schema that its file had chosen with USE."""
    folder: str = ""
    """The one in pipelines/ whose file was running."""


@dataclass(frozen=True)
class AcrossRows:
    """What `dq.unique` or `dq.references` was given."""

    name: str
    columns: object
    parent: object = None

    def __call__(self, *_: object) -> NoReturn:
        raise BadArgument(
            f"dq.{self.name} stands, alone, in place of a rule's condition. "
            f'Write @dq.expect_or_quarantine("NAME", dq.{self.name}(...)).'
        )

    __bool__ = __invert__ = __and__ = __or__ = __rand__ = __ror__ = __format__ = __call__


class ReadyMade(str):
    """A ready-made condition's SQL. Given plain text, Python's `and` would keep one side and lose the other unseen."""

    def __bool__(self, *_: object) -> NoReturn:
        raise BadArgument(
            "Python's and, or, not, &, | and ~ do not combine conditions. "
            f'Give each a rule of its own, or write one in SQL: "{self} AND ...".'
        )

    __invert__ = __and__ = __or__ = __rand__ = __ror__ = __bool__


def as_given(value: object) -> object:
    """An argument as it is recorded, where a ready-made condition is text like any other."""
    return str(value) if isinstance(value, ReadyMade) else value


@dataclass
class Recording:
    calls: list[Call] = field(default_factory=list)
    unapplied: dict[int, tuple[str, Site, "ref[Callable[..., Any]]"]] = field(default_factory=dict)
    """The decorators that were made and have yet to be put on a function."""
    using: Callable[[], tuple[str, str]] = lambda: ("", "")
    folder: str = ""

    def lost(self) -> list[tuple[str, Site]]:
        """Those that nothing refers to any more, as when the @ is missing."""
        return [(name, site) for name, site, decorator in self.unapplied.values() if decorator() is None]


_recording: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextmanager
def recording() -> Iterator[Recording]:
    """Collects the declarations made inside the block. Outside one they have no effect."""
    found = Recording()
    token = _recording.set(found)
    try:
        yield found
    finally:
        _recording.reset(token)


def record(call: Call) -> None:
    if found := _recording.get():
        found.calls.append(replace(call, using=found.using(), folder=found.folder))
        found.unapplied.pop(id(call.site), None)


def await_use(name: str, site: Site, decorator: Callable[..., Any]) -> None:
    if found := _recording.get():
        found.unapplied[id(site)] = (name, site, ref(decorator))


def call_site() -> Site:
    frame = sys._getframe(1)
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno)
