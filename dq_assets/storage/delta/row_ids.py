"""Giving out `_row_id`s, and finding rows by them in a scan."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.columns import ROW_ID

_MOST_GAPS, _LEAST_GAP = 32, 1 << 14


def is_among(rows: pa.RecordBatch, sorted_ids: np.ndarray) -> pa.Array:
    """There must be an id. Unlike a set, a sorted array need not be built again for each batch."""
    found = pc.fill_null(rows[ROW_ID], 0).to_numpy()
    return pa.array(sorted_ids[np.searchsorted(sorted_ids[:-1], found)] == found)


def ranges_around(ids: np.ndarray) -> str:
    """A condition for the sorted ids that leaves out their widest gaps, so one old row costs no scan of all since."""
    gaps = np.diff(ids)
    widest = np.argsort(gaps)[-_MOST_GAPS:]
    ranges = np.split(ids, np.sort(widest[gaps[widest] > _LEAST_GAP]) + 1)
    return " OR ".join(f"({ROW_ID} >= {part[0]} AND {ROW_ID} <= {part[-1]})" for part in ranges)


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
