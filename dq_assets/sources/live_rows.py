"""Which of an ingested table's rows count. The table keeps them all, also those that were replaced or recalled.

The ids here are origins: a row that came from a repaired line goes by the id of that line.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from dq_assets.sources.history import History, read_history
from dq_assets.spec.tables import Table
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import Checkpoint


@dataclass(frozen=True)
class SnapshotChange:
    """How a snapshot differs from the one before it, leaving aside any that are recalled."""

    version: int
    """The number of its delivery."""
    entered: IdSet
    left: IdSet


@dataclass(frozen=True)
class LiveRows:
    withdrawn: IdSet = field(default_factory=IdSet)
    """The rows and held lines that do not count now."""
    recalled: IdSet = field(default_factory=IdSet)
    """Those of them that only recalled deliveries have had, so that no history has them either."""
    snapshots: Sequence[SnapshotChange] = ()
    """In order, for a table of snapshots."""


def live_rows(history: History, recalled: Collection[int], last_batch: int) -> LiveRows:
    """As they were after that batch, when the deliveries with these numbers were recalled."""
    loads = enumerate((load for load in history.in_order if load.batch <= last_batch), 1)
    gone = IdSet.union(IdSet.of(load.ids) for number, load in loads if number in recalled)
    return LiveRows(gone, gone)


def read_live_rows(lake: Lake, table: Table, checkpoint: Checkpoint) -> LiveRows:
    """As of that checkpoint of an ingested table. One that has only ever gained rows costs no read."""
    if not (checkpoint.withdrawn_in or table.has_snapshots):
        return LiveRows()
    return live_rows(read_history(lake, table, checkpoint.generation), checkpoint.recalled, checkpoint.batch)
