"""The graph along which rows have streamed, and the bronze row at which each began.

A flow that is no longer declared leaves its rows behind, so the graph has the flows that the lake remembers too.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.runs import Run
from dq_assets.spec.columns import LABELS, ORIGIN_ROW_ID, ORIGIN_TABLE, ROW_ID
from dq_assets.spec.tables import Table
from dq_assets.storage.state import Checkpoint
from dq_assets.storage.system_tables import LABEL_COLUMNS

_BITS = 48
"""No table has as many rows."""


@dataclass(frozen=True)
class Origin:
    table: str
    row_id: int
    """Below zero for a row that is from no bronze table: another writer's, or one of a flow over whole inputs."""


class Lineage:
    def __init__(self, run: Run) -> None:
        self._run, self.project = run, run.project
        self._checkpoints: dict[str, Checkpoint] = {}
        self._numbers = {name: at for at, name in enumerate(sorted(run.project.tables))}

    def checkpoint(self, name: str) -> Checkpoint:
        if name not in self._checkpoints:
            self._checkpoints[name] = self._run.lake.state(name).checkpoint
        return self._checkpoints[name]

    def sources(self, name: str) -> list[str]:
        """The tables that it has streamed from, and then those that it is declared to."""
        stored = (flow.source for flow in self.checkpoint(name).flows.values() if flow.source)
        declared = table.streams if (table := self.project.tables.get(name)) else []
        return list(dict.fromkeys([*stored, *(stream.source for stream in declared)]))

    def ancestors(self, name: str) -> list[str]:
        """The table itself, and all that its rows have passed through."""
        found = [name]
        for one in found:
            found += [source for source in self.sources(one) if source not in found]
        return found

    def roots(self, name: str) -> list[str]:
        """Its `ancestors` at which rows begin."""
        return [one for one in self.ancestors(name) if not self.sources(one)]

    def fed_by(self, names: Collection[str]) -> list[Table]:
        """The declared tables that are among these, or have rows from them."""
        return [table for table in self.project.stored if not set(names).isdisjoint(self.ancestors(table.name))]

    def first_origin(self, name: str) -> str:
        """The bronze table of those of a table's rows that have no label."""
        passed = []
        while not (unlabelled := self.checkpoint(name).unlabelled) and name not in passed and self.sources(name):
            passed.append(name)
            name = self.sources(name)[0]
        return unlabelled.origin_table if unlabelled else name

    def keys(self, name: str, rows: pa.Table | pa.RecordBatch) -> np.ndarray:
        """For each of a table's rows, a number that stands for its origin. Only this object knows what they mean."""
        labels = rows[ORIGIN_TABLE] if ORIGIN_TABLE in rows.schema.names else pa.nulls(rows.num_rows, pa.string())
        return self.keys_of(name, origin_ids(rows), labels)

    def keys_of(self, name: str, ids: np.ndarray, labels: pa.Array | pa.ChunkedArray) -> np.ndarray:
        labels = pc.fill_null(labels, self.first_origin(name)) if labels.null_count else labels
        tables = pc.unique(labels)
        numbers = np.array([self._number(one) for one in tables.to_pylist()], np.int64)
        return np.where(ids > 0, ids + (numbers[np.asarray(pc.index_in(labels, tables))] << _BITS), ids)

    def key(self, origin: Origin) -> int:
        return origin.row_id + (self._number(origin.table) << _BITS if origin.row_id > 0 else 0)

    def origin(self, key: int, otherwise: str) -> Origin:
        """`otherwise` is the table to name for a row that is from no bronze table."""
        return Origin(list(self._numbers)[key >> _BITS], key & (1 << _BITS) - 1) if key > 0 else Origin(otherwise, key)

    def _number(self, table: str) -> int:
        return self._numbers.setdefault(table, len(self._numbers))


def origin_ids(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
    """The id of each row's bronze row or held line; 0 for one from another writer, and below 0 once that was held."""
    ids = [rows[name] for name in (ORIGIN_ROW_ID, ROW_ID) if name in rows.schema.names]
    return np.asarray(pc.coalesce(*ids, 0).to_numpy())


def origin_columns(schema: pa.Schema) -> list[str]:
    """Those that `Lineage.keys` needs, and the flow."""
    return [name for name in (ROW_ID, ORIGIN_ROW_ID, *LABELS) if name in schema.names]


def by_labels(rows: pa.Table) -> Iterator[tuple[dict[str, str | None], pa.Table]]:
    """The rows that have the same labels, and those labels as the system tables name them."""
    names = [name for name in LABELS if name in rows.column_names]
    for labels in rows.select(names).group_by(names).aggregate([]).to_pylist() if names else [{}]:
        own = rows
        for name, label in labels.items():
            own = own.filter(pc.field(name).is_null() if label is None else pc.field(name) == label)
        yield {LABEL_COLUMNS[name]: label for name, label in labels.items()}, own
