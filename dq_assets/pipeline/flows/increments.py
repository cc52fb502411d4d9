"""The rows that are new in a flow's source.

Every write gives its rows higher `_row_id`s than any before, a replay or a merge too. So "new" is
`_row_id` above the cursor, which file statistics answer cheaply and which no compaction or vacuum disturbs.
"""

from dataclasses import dataclass

import pyarrow.compute as pc

from dq_assets.errors import DataError
from dq_assets.spec.columns import ROW_ID
from dq_assets.storage.delta.table import Snapshot


@dataclass(frozen=True)
class Increment:
    rows: int
    first: int
    last: int


def measure_increment(reader: str, name: str, source: Snapshot, cursor: int) -> Increment:
    if known := source.ids_above(cursor):
        return Increment(*known)
    rows, first, last = 0, None, cursor
    for batch in source.scan([ROW_ID], f"{ROW_ID} > {cursor} OR {ROW_ID} IS NULL"):
        if batch[ROW_ID].null_count:
            raise DataError(
                f"{name} has rows with no {ROW_ID}, written by something other than dq-assets, and "
                f"{reader} cannot tell which are new.",
                fix="Delete them there, and land them as a file.",
            )
        if batch.num_rows:
            low, high = pc.min_max(batch[ROW_ID]).as_py().values()
            rows, first, last = rows + batch.num_rows, min(low, first or low), max(last, high)
    return Increment(rows, first or cursor + 1, last)
