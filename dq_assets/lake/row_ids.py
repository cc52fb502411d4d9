"""Finding rows by `_row_id` in a scan."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.columns import ROW_ID


def is_among(rows: pa.RecordBatch, sorted_ids: np.ndarray) -> pa.Array:
    """There must be an id. Unlike a set, a sorted array need not be built again for each batch."""
    found = pc.fill_null(rows[ROW_ID], 0).to_numpy()
    return pa.array(sorted_ids[np.searchsorted(sorted_ids[:-1], found)] == found)
