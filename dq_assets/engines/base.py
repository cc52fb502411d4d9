"""What the pipeline asks of an engine. It never asks which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Generic, TypeVar

import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.layout import Layout
from dq_assets.engines.split import Splitter, Splitting
from dq_assets.engines.verdicts import Judged
from dq_assets.spec.columns import HELD_AS, IDS, LABELS, RAW
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.external_files import Written
from dq_assets.storage.delta.row_ids import RowIds
from dq_assets.storage.delta.table import Snapshot

R = TypeVar("R")
"""A batch's rows with their verdicts, wherever the engine keeps them."""
Added = Iterable[pa.RecordBatch] | Written
"""Rows on their way into a table: as a stream, or as files that are in the lake already."""


@dataclass(frozen=True)
class Earlier:
    """What a batch is added to."""

    rows: Snapshot | None = None
    deleted: Snapshot | None = None
    """The tombstones: the key, sequence and ids of each delete."""


@dataclass(frozen=True)
class Withdrawn:
    """The stored rows that a batch takes out of its table."""

    ids: pa.ChunkedArray
    """NULL for a row of another writer."""
    by: Sequence[str]
    """The columns by which they are found: the keys, or `_row_id`."""
    without_successor: pa.Table
    """Those columns of the ones that no added row replaces."""


@dataclass(frozen=True)
class Latest(Generic[R]):
    """A batch of a table with keys, set against the table. Each of the Arrow tables has ids and labels."""

    rows: R
    """The newest row of each key, unless that is a delete."""
    superseded: pa.Table
    deletes: pa.Table
    """Those that are the newest of their key, with the `ranking_columns` too."""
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
