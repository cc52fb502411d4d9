"""What every write strategy gives the commit."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from dq_assets.engines.base import Added
from dq_assets.engines.split import RowEvent
from dq_assets.pipeline.integrity import checksums
from dq_assets.spec.columns import FATE, ROW_ID
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.state import Counts


@dataclass(frozen=True)
class Write:
    """What a change is told when its turn comes."""

    target: Snapshot
    rows: Iterable[pa.RecordBatch]
    """The added rows. The batch is sealed when they end, so the commit must not be made before."""
    app_transactions: Mapping[str, int]
    partitions: Sequence[str]
    required: Collection[str]
    """The columns that are NOT NULL in a table that is written afresh."""


@dataclass(frozen=True, kw_only=True)
class Change(ABC):
    """The rows that a batch adds to its table, and those that it withdraws."""

    schema: pa.Schema
    added: Added
    superseded: Sequence[RowEvent] = ()
    """The good rows that are not written."""
    withdrawn: Sequence[RowEvent] = ()
    """The stored rows that go, by why they do."""
    versions: Sequence[pa.Table] = ()
    """What it adds to the table's versions."""
    newest: Callable[[pa.Array], pa.Table] | None = None
    """With keys: the good rows that count, of those that have one of some values in the first key column."""
    rewritten: int = 0
    """How many of the added rows are not the batch's own."""
    is_afresh: ClassVar[bool] = False
    """Whether the added rows take the place of all that was there, in the table or in a part of it."""

    @property
    def withdrawn_ids(self) -> np.ndarray:
        return np.sort(
            np.concatenate([np.empty(0, np.int64), *(one.rows[ROW_ID].to_numpy() for one in self.withdrawn)])
        )

    def stored_schema(self, built: Snapshot) -> pa.Schema:
        """The table's columns afterwards."""
        return built.schema_with(self.schema)

    def count_removed(self, built: Snapshot) -> tuple[Counts, list[str]]:
        """The stored rows that go, for the ledger, and any notes on them."""
        kinds = Counter[str]()
        for event in self.withdrawn:
            kinds["replaced" if event.kind in ("replaced", "rewritten") else "deleted"] += event.rows.num_rows
        return Counts(**kinds), []

    def checksum_of_kept(self, built: Snapshot, recorded: int | None) -> int:
        """Of the stored rows that stay."""
        return checksums.checksum_of_kept(built, recorded, self.stored_schema(built), self.withdrawn_ids)

    @abstractmethod
    def write(self, write: Write) -> None:
        """Makes the deciding commit from rows that stream. Files that an engine has written need only be adopted."""


def as_versions(rows: pa.Table, fate: str) -> pa.Table:
    return rows.append_column(FATE, pa.repeat(fate, rows.num_rows))
