"""What all the columns of a file show of its decimal mark. A table may read only some of them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.rules.number_forms import SHOWS_A_COMMA, SHOWS_A_POINT

DECIMAL_MARKS = "decimal_marks"

_CELLS = 1 << 14


def count_decimal_marks(rows: pa.RecordBatch) -> dict[str, int]:
    """By mark, how many of the first values can only have that one. Columns that are mostly text do not count."""
    rows = rows[: max(_CELLS // max(rows.num_columns, 1), 20)]
    if not (columns := [column for column in rows.columns if column.type == pa.string()]) or not rows.num_rows:
        return {}
    cells = pa.concat_arrays(columns)

    def by_column(pattern: str) -> np.ndarray:
        found = pc.fill_null(pc.match_substring_regex(cells, f"^(?:{pattern})$"), False)
        return np.asarray(found.to_numpy(zero_copy_only=False).reshape(len(columns), -1).sum(axis=1))

    counts = {".": by_column(SHOWS_A_POINT), ",": by_column(SHOWS_A_COMMA)}
    filled = np.array([len(column) - column.null_count for column in columns])
    is_numeric = 2 * by_column(r"[^\pL]*\d[^\pL]*") > filled
    return {mark: total for mark, own in counts.items() if (total := int(own[is_numeric].sum()))}
