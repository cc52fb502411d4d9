"""What all the columns of a file show of its decimal mark. A table may read only some of them."""

import re

import pyarrow as pa

DECIMAL_MARKS = "decimal_marks"
SAMPLED_ROWS = 256

_AROUND = r"[ \xa0$€£¥₹()%+\u2212-]*"
_SHOWING = {
    mark: re.compile(
        rf"(?m)^{_AROUND}(?:(?:\d+|\d{{1,3}}(?:[{other}' \xa0]\d{{3}})+)[{mark}](?:\d\d?|\d{{4,}})"
        rf"|(?:0|\d{{1,3}}(?:[{other}]\d{{3}})+)[{mark}]\d{{3}}"
        rf"|[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{2,3}}){_AROUND}$"
    )
    for mark, other in (".,", ",.")
}
_GROUPED = re.compile(r"[.,]\d{3}[.,]")
_NUMBER = re.compile(rf"(?m)^{_AROUND}\d[\d.,' \xa0]*{_AROUND}$")


def count_decimal_marks(rows: pa.RecordBatch) -> dict[str, int]:
    """By mark, how many values of the first rows can only have that one. Columns that are mostly text do not count."""
    counts: dict[str, int] = {}
    for column in rows[:SAMPLED_ROWS].columns:
        values = [value[:64] for value in column.to_pylist() if value] if column.type == pa.string() else []
        text = "\n".join(values)
        for mark, showing in _SHOWING.items():
            count = len(showing.findall(text)) if mark in text or _GROUPED.search(text) else 0
            if count and (2 * count > len(values) or 2 * len(_NUMBER.findall(text)) > len(values)):
                counts[mark] = counts.get(mark, 0) + count
    return counts
