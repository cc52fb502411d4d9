"""The sources of ingested tables that are in the project itself: a function's snapshots, and copies of its tables."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dq_assets.spec.files import SourceSpec
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP

CHANGE_FEED = "_change_feed"
"""After a table's name, it names the table of its changes."""
CHANGE_TYPE = "_change_type"
CHANGE_COLUMNS = pa.schema(
    [(CHANGE_TYPE, pa.string()), ("_commit_version", pa.int64()), ("_commit_timestamp", TIMESTAMP)]
)


@dataclass(frozen=True)
class SnapshotFrames:
    """What it takes to get the rows of a snapshot function's DataFrames."""

    active: Callable[[Any], AbstractContextManager[None]]
    """Lets the function use `spark`, given what resolves its reads."""
    tables_for: Callable[[Any], dict[str, Table]]
    """Those that load one of its reads. The last has the rows."""


@dataclass(frozen=True)
class SnapshotFunction(SourceSpec):
    call: Callable[[Any], object] = field(repr=False)
    """From the last version, or None at first, to the next snapshot and its version, or None."""
    frames: SnapshotFrames | None = field(default=None, repr=False)
    snapshot = True


@dataclass(frozen=True)
class TableSnapshots(SourceSpec):
    """A stored table of the project, as each update finds it."""

    table: str
    snapshot = True

    @property
    def query(self) -> str:
        return f"SELECT * FROM {_quoted(self.table)}"


@dataclass(frozen=True)
class ChangeFeed(SourceSpec):
    """The rows that a stored table of the project has gained and lost, from each update to the next."""

    table: str

    @property
    def query(self) -> str:
        return f"SELECT *, {', '.join(f'NULL AS {name}' for name in CHANGE_COLUMNS.names)} FROM {_quoted(self.table)}"


def _quoted(table: str) -> str:
    return ".".join(f"`{part}`" for part in table.split("."))
