"""Rows that have a table's shape and are not its data: its header again, its totals, and a row cut short."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.headers import Row, kind_of
from dq_assets.sources.names import tidied
from dq_assets.sources.reading import BadLine

_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt(summe)?|totale|totaal|total général", re.IGNORECASE)


def find_strays(
    rows: pa.RecordBatch, numbers: np.ndarray, header: Sequence[str], may_end_in_totals: bool, texts: pa.Array = None
) -> tuple[np.ndarray, list[BadLine]]:
    """Which rows to keep, and the others. `texts` has the rows as written."""

    def cells(at: int) -> list[str]:
        return [column[at].as_py() or "" for column in rows.columns]

    reasons = {}
    if len(header) > 1:
        for at in pc.indices_nonzero(pc.equal(rows.columns[-1], header[-1])).to_pylist():
            if [tidied(cell) for cell in cells(at)] == [tidied(name) for name in header]:
                reasons[at] = "it repeats the header"
    if may_end_in_totals and rows.num_rows > 2 and _is_totals(cells(rows.num_rows - 1)):
        reasons[rows.num_rows - 1] = "it looks like a row of totals. If such rows are data, pass hold_totals=False"
    kept = np.ones(rows.num_rows, bool)
    kept[list(reasons)] = False
    return kept, [
        BadLine(int(numbers[at]), "\t".join(cells(at)) if texts is None else texts[at].as_py().rstrip("\r\n"), reason)
        for at, reason in reasons.items()
    ]


def is_cut_short(last_column: pa.Array) -> bool:
    """Whether a file's very last value is only the start of the fixed form that those above it have."""
    *above, last = (value or "" for value in last_column[-50:].to_pylist())
    forms = {re.sub(r"\d", "0", re.sub(r"^-?\d+(?=[.,]\d+$)", "0", value)) for value in above}
    # Places that end in a zero show a writer that pads them.
    is_fixed = any(re.fullmatch(r"-?\d+[.,]\d+0|\d\d+([-/.])\d\d\1\d\d.*", value) for value in above)
    if len(forms) != 1 or not is_fixed or not last:
        return False
    [form], is_number = forms, kind_of(above[0]) == "number"
    start = re.sub(r"\d", "0", re.sub(r"^-?\d+|^-$", "0", last) if is_number else last)
    return form != start and form.startswith(start)


def _is_totals(cells: Sequence[str]) -> bool:
    label, *others = Row(0, cells).filled or [""]
    return bool(_TOTAL.fullmatch(label.rstrip(": ")) and others) and all(kind_of(cell) == "number" for cell in others)
