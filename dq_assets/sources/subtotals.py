"""Subtotals that only their arithmetic gives away, as "Gross profit" among the lines of a statement.

Among many rows, some add up to another by chance. So the proof is counted in digits: the more ways a row could have
been a sum, the more of its digits must agree.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import isclose

from dq_assets.sources.cells import Row

_MOST_COLUMNS, _MOST_PARTS = 4, 60
_AMOUNT = re.compile(r"(.*?)(?:[.,](\d\d?|\d{4,}))?\D*")


@lru_cache(maxsize=1024)
def rough_amount(cell: str) -> float:
    """Of a cell that looks like a number. A mark before three digits is taken to group thousands."""
    found = _AMOUNT.fullmatch(cell.strip())
    assert found is not None
    value = float(f"0{''.join(filter(str.isdecimal, found[1]))}.{found[2] or 0}")
    return -value if re.search(r"[(\u2212-]", cell) else value


def significant_digits(cell: str) -> int:
    return len(re.sub(r"\D", "", cell).strip("0"))


def sums_among(rows: Sequence[Row], is_whole: bool) -> list[int]:
    """The positions of the rows that add up those next above or below. With `is_whole`, the table has no others."""
    columns = sorted({at for row in rows[:4] for at, kind in enumerate(row.kinds) if kind == "number" and at})
    values = {
        at: [rough_amount(row.cells[at]) if row.kind(at) == "number" else 0 for row in rows]
        for at in columns[-_MOST_COLUMNS:]
    }
    labels, found = Counter(row.cells[0] for row in rows), list[int]()
    for at, row in enumerate(rows):
        if row.kind(0) != "text" or "date" in row.kinds or labels[row.cells[0]] > 1:
            continue
        start = found[-1] + 1 if found else 0
        for others, ends_a_block in (
            (range(at - 1, start - 1, -1), True),
            (range(at + 1, len(rows)), is_whole and at == start),
        ):
            if any(
                _is_proven(row, at, parts, values, is_a_block=ends_a_block and parts == others)
                for parts in _adding_up(at, others, values)
            ):
                found.append(at)
                break
    return found


def _adding_up(at: int, others: range, values: dict[int, list[float]]) -> Iterator[range]:
    """The first few of the others, wherever they add up to this row in some column."""
    for column in values.values():
        rest = own = column[at]
        for count, other in enumerate(others[:_MOST_PARTS] if own else (), 1):
            rest -= column[other]
            if count > 1 and abs(rest) < 1e-6:
                yield others[:count]
            if abs(rest) > 4 * abs(own) or (count > 8 and rest * own < 0):
                break


def _is_proven(row: Row, at: int, parts: range, values: dict[int, list[float]], is_a_block: bool) -> bool:
    """Columns that are in proportion, as a price is with its tax, add up together and so count once."""
    digits: dict[float, int] = {}
    distinct = 0
    for name, column in values.items():
        own = [column[one] for one in parts if column[one]]
        if own[1:] and column[at] and isclose(sum(own), column[at], abs_tol=1e-6):
            share = own[0] / column[at]
            share = next((other for other in digits if isclose(other, share, abs_tol=0.002)), share)
            digits[share] = max(digits.get(share, 0), significant_digits(row.cells[name]))
            distinct = max(distinct, len(set(own)))
    if len(digits) > 1:
        return sum(digits.values()) >= (5 if is_a_block else 7)
    return is_a_block and distinct > 2 and sum(digits.values()) >= 3
