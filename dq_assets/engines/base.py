"""What the pipeline asks of an engine. It never asks which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.layout import Layout
from dq_assets.engines.split import Splitter, Splitting
from dq_assets.engines.verdicts import Judged
from dq_assets.spec.columns import FATE, HELD_AS, IDS, LABELS, RAW, ROW_ID
from dq_assets.spec.tables import Table
from dq_assets.spec.types import common
from dq_assets.storage.delta.external_files import Written
from dq_assets.storage.delta.row_ids import RowIds
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import EVERY_ID, IdSet

R = TypeVar("R")
"""A batch's rows with their verdicts, wherever the engine keeps them."""
Added = Iterable[pa.RecordBatch] | Written
"""Rows on their way into a table: as a stream, or as files that are in the lake already."""


@dataclass(frozen=True)
class Earlier:
    """What a batch is added to."""

    rows: Snapshot | None = None
    versions: Snapshot | None = None
    """What was read and is no row of the table: its deletes, the rows that lost to others, or all its events."""
    going: IdSet = field(default_factory=IdSet)
    """The ids of those in either that the batch withdraws. They no longer count."""
    is_past: Callable[[np.ndarray], np.ndarray] | None = None
    """For a table of snapshots, whether each origin is of a row that the latest one no longer has."""

    @property
    def staying(self) -> Rows | None:
        if not (self.rows and self.going):
            return Rows.of(self.rows) if self.rows else None
        return Rows.among(self.rows, EVERY_ID - self.going)

    @cached_property
    def deleted(self) -> Snapshot | None:
        """The `versions`, if they have a delete that is not an event."""
        has_one = self.versions and any(map(len, self.versions.scan([ROW_ID], self.only_deletes)))
        return self.versions if has_one else None

    @property
    def only_deletes(self) -> str | None:
        """A condition for the `versions`."""
        return f"{FATE} IS NULL" if self.versions and FATE in self.versions.schema.names else None


@dataclass(frozen=True)
class Withdrawn:
    """The stored rows that a batch takes out of its table."""

    ids: pa.ChunkedArray
    """NULL for a row of another writer."""
    by: Sequence[str]
    """The columns by which they are found: the keys, or `_row_id`."""
    without_successor: pa.Table
    """Those columns of the ones that no added row replaces."""

    @classmethod
    def by_id(cls, ids: pa.ChunkedArray) -> "Withdrawn":
        return cls(ids, [ROW_ID], pa.table({ROW_ID: ids}))


@dataclass(frozen=True)
class Latest(Generic[R]):
    """A batch of a table with keys, set against the table. Each of the Arrow tables has ids and labels."""

    rows: R
    """The newest row of each key, unless that is a delete."""
    superseded: pa.Table
    """This and the next two have the `ranking_columns`."""
    deletes: pa.Table
    """Those that are the newest of their key."""
    newest: Callable[[pa.Array], pa.Table]
    """Those of the `rows` and the `deletes` that have one of some values in the first key column."""
    replaced: pa.Table
    """This and the next are of the table's own rows."""
    deleted: pa.Table
    withdrawn: Withdrawn | None


class Order(Enum):
    """What a batch needs to know of the order of its rows."""

    NONE = auto()
    BY_ARRIVAL = auto()
    ARRIVALS_DIFFER = auto()
    """As `BY_ARRIVAL`, where no two rows have the same."""


MATCHED = pa.schema([(RAW, pa.string()), (HELD_AS, pa.int64())])


class Engine(ABC, Generic[R]):
    """Each method is a stage, and gives what the next takes. An engine may put the work off until the rows are read."""

    catalog: Catalog
    """Compiles SQL for it."""
    shows_rows: ClassVar[bool]
    """Whether every row passes through this machine, where an observer can see it."""

    @abstractmethod
    def compute(self, judged: Judged) -> R:
        """Runs a compiled query, with its casts and the rules that judge one row at a time."""

    @abstractmethod
    def divert(self, rows: R, origins: pa.Array, through: Callable[[pa.Table], pa.Table]) -> R:
        """The rows that have one of these origins come to this machine, and `through` gives those that go on.

        They have the `MATCHED` columns too.
        """

    @abstractmethod
    def gather(self, parts: Sequence[R], order: Order) -> R:
        """The rows of several flows as one batch. All have the same rules."""

    @abstractmethod
    def judge_across_rows(self, table: Table, rows: R, layout: Layout, earlier: Earlier) -> R:
        """Adds the verdicts that need other rows, and which rows are deletes."""

    @abstractmethod
    def number(self, rows: R, ids: RowIds | None) -> R:
        """Adds `_row_id`: the next of `ids` or, with none, the row's `ARRIVAL`."""

    @abstractmethod
    def splitter(self, splitting: Splitting) -> Splitter[R]: ...

    @abstractmethod
    def latest(self, table: Table, rows: R, layout: Layout, earlier: Earlier) -> Latest[R]: ...

    @abstractmethod
    def write(
        self, rows: R, schema: pa.Schema, partitions: Sequence[str], stored: Snapshot | None, gone: Withdrawn | None
    ) -> Added:
        """Makes the rows ready to join those that are `stored`, of which some may be `gone`."""


def ranking_columns(table: Table, layout: Layout) -> list[str]:
    names = (*table.keys, *table.sequence_by, *IDS, *(LABELS if layout.order.unlabelled else ()))
    return list(dict.fromkeys(layout.spelling(name) for name in names))


def with_first_keys(rows: pa.Table, key: str, values: pa.Array, among: pa.Array | None = None) -> pa.Table:
    """Those that have one of these values in a column, and are `among` some."""
    dtype = common(rows[key].type, values.type)
    is_wanted = pc.is_in(rows[key].cast(dtype), values.cast(dtype))
    return rows.filter(is_wanted if among is None else pc.and_(is_wanted, among))
