"""Giving out `_row_id`s, and finding rows by them in a scan."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.columns import ROW_ID
from dq_assets.storage.id_sets import IdSet

_MOST_GAPS, _LEAST_GAP = 32, 1 << 14


def is_among(rows: pa.RecordBatch, sorted_ids: np.ndarray) -> pa.Array:
    """There must be an id. Unlike a set, a sorted array need not be built again for each batch."""
    found = pc.fill_null(rows[ROW_ID], 0).to_numpy()
    return pa.array(sorted_ids[np.searchsorted(sorted_ids[:-1], found)] == found)


def ranges_around(ids: np.ndarray | IdSet, column: str = ROW_ID) -> str:
    """A condition for the ids that leaves out their widest gaps, so that one old row costs no scan of all since."""
    edges = (ids if isinstance(ids, IdSet) else IdSet.of(ids)).edges
    gaps = edges[2::2] - edges[1:-1:2]
    widest = np.argsort(gaps)[-_MOST_GAPS:]
    ranges = np.split(edges, 2 * np.sort(widest[gaps[widest] > _LEAST_GAP]) + 2) if len(edges) else []
    return " OR ".join(f"({column} >= {part[0]} AND {column} < {part[-1]})" for part in ranges) or "false"


def are_in(rows: pa.RecordBatch | pa.Table, ids: IdSet, column: str = ROW_ID) -> np.ndarray:
    """Whether each row has one of the ids in that column."""
    return ids.has(pc.fill_null(rows[column], 0).to_numpy())


@dataclass
class RowIds:
    """Gives out the `_row_id`s of one batch."""

    next: int

    def take(self, count: int) -> int:
        """The first of that many."""
        self.next += count
        return self.next - count

    def for_rows(self, count: int) -> pa.Array:
        first = self.take(count)
        return pa.array(np.arange(first, self.next))
