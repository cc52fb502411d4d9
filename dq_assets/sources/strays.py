"""Rows that have a table's shape and are not its data: its header again, its totals, and a row cut short."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.headers import Row, kind_of
from dq_assets.sources.names import tidied
from dq_assets.sources.reading import BadLine, Refused

_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt(summe)?|totale|totaal|total général", re.IGNORECASE)
_SUBTOTALS = ("Subtotal", "SUBTOTAL", "Sub-total", "Sub Total", "Zwischensumme", "Sous-total")
TOTALS = "it looks like a row of totals. If so, discard it. If it is data, pass hold_totals=False, and replay it"


def find_strays(
    rows: pa.RecordBatch,
    numbers: np.ndarray,
    header: Sequence[str],
    holds_totals: bool,
    is_last: bool,
    texts: pa.Array = None,
) -> tuple[np.ndarray, list[BadLine]]:
    """Which rows to keep, and the others. `texts` has the rows as written."""

    def cells(at: int) -> list[str]:
        return [column[at].as_py() or "" for column in rows.columns]

    reasons, names = {}, [tidied(name) for name in header]
    if len(header) > 1:
        suspects = pa.array([*header, f"\ufeff{header[0]}", *_SUBTOTALS])
        for at in pc.indices_nonzero(pc.is_in(rows.columns[0], suspects)).to_pylist():
            found = [tidied(cell) for cell in cells(at)]
            if found == names:
                reasons[at] = "it repeats the header"
            elif sorted(found) == sorted(names):
                raise Refused(f"line {numbers[at]} is its header again, in another order. Split the file there.")
            elif holds_totals and found[0] in _SUBTOTALS and _has_numbers(found):
                reasons[at] = TOTALS
    # Notes may follow the totals.
    ending = [at for at in range(max(rows.num_rows - 6, 0), rows.num_rows) if is_last and _has_numbers(cells(at))]
    if holds_totals and ending and numbers[ending[-1]] > 3 and _is_totals(cells(ending[-1])):
        reasons[ending[-1]] = TOTALS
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


def _has_numbers(cells: Sequence[str]) -> bool:
    return any(kind_of(cell) == "number" for cell in cells)


def _is_totals(cells: Sequence[str]) -> bool:
    label, *others = filled = Row(0, cells).filled
    is_sparse = len(filled) < len(cells) and all(kind_of(cell) != "date" for cell in others)
    return bool(_TOTAL.fullmatch(label.rstrip(": "))) and (is_sparse or all(kind_of(c) == "number" for c in others))
