"""Rows of totals that only their arithmetic gives away, as "Revenue" does among the lines of a statement.

Among many rows, some add up to another by chance. So the proof is counted in digits: the more ways a row could have
been a sum, the more of its digits must agree.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import isclose

from dq_assets.sources.files.layout.cells import kind_of

_MOST_COLUMNS = 4
_AMOUNT = re.compile(r"(.*?)(?:[.,](\d\d?|\d{4,}))?\D*")
_PLAIN = re.compile(r"(?:-?\d{1,15}(?:\.\d\d?)?\n)*")
_GROUPED = re.compile(r"(?m)[.,]\d{3}\D*$")
_PLACES = 10_000


class Figures:
    """The last few columns of numbers in some rows. Python reads so few sooner than Arrow is called."""

    def __init__(self, columns: Sequence[Sequence[str]]) -> None:
        self._columns, self.is_rough = columns, False
        numeric = [at for at, own in enumerate(columns) if at and any(kind_of(cell) == "number" for cell in own[:4])]
        self._values = {at: self._amounts(columns[at]) for at in numeric[-_MOST_COLUMNS:]}

    def may_be_totals(self, at: int, others: slice, is_all: bool) -> bool:
        """A quick test that few rows of data pass. With `is_all`, it could be the totals of no other rows."""
        for column in self._values.values():
            own, parts = abs(column[at]), column[others]
            total = abs(sum(parts))
            is_mixed = min(parts, default=0) < 0 < max(parts, default=0)
            if own and (0.99 * total <= own <= 1.01 * total if is_all else own >= 0.99 * total or is_mixed):
                return True
        return self.is_rough

    def sums(self, is_whole: bool) -> list[int]:
        """The rows that add up those next above or below them. With `is_whole`, the table has no others."""
        labels, found, last_end = self._columns[0], list[int](), None
        for at, start, end in sorted({one for column in self._values.values() for one in _adding_up(column)}):
            first = found[-1] + 1 if found else 0
            is_a_block = (
                (start, end) == (first, at) or at == last_end or (is_whole and (at, end) == (first, len(labels)))
            )
            if min(at, start) >= first and self._is_proven(at, slice(start, end), is_a_block):
                is_dated = any(kind_of(column[at]) == "date" for column in self._columns)
                if kind_of(labels[at]) == "text" and labels.count(labels[at]) == 1 and not is_dated:
                    found.append(at)
                    last_end = end if start > at else None
        return found

    def _amounts(self, cells: Sequence[str]) -> list[int]:
        text = "\n".join([*cells, ""])
        if _PLAIN.fullmatch(text) and text.count("\n") == len(cells):
            return [round(float(cell) * _PLACES) for cell in cells]
        self.is_rough |= bool(_GROUPED.search(text))
        return [round(_amount(cell) * _PLACES) if kind_of(cell) == "number" else 0 for cell in cells]

    def _is_proven(self, at: int, parts: slice, is_a_block: bool) -> bool:
        """Columns that are in proportion, as a price is with its tax, add up together and so count once."""
        digits: dict[float, int] = {}
        distinct = 0
        for name, column in self._values.items():
            if column[at] and sum(column[parts]) == column[at] and (own := list(filter(None, column[parts])))[1:]:
                share = own[0] / column[at]
                share = next((other for other in digits if isclose(other, share, abs_tol=0.002)), share)
                digits[share] = max(digits.get(share, 0), significant_digits(self._columns[name][at]))
                distinct = max(distinct, len(set(own)))
        if len(digits) > 1:
            return sum(digits.values()) >= (5 if is_a_block else 7)
        return is_a_block and distinct > 2 and sum(digits.values()) >= 3


def significant_digits(cell: str) -> int:
    return len(re.sub(r"\D", "", cell).strip("0"))


def _amount(cell: str) -> float:
    """A mark before three digits is taken to group thousands."""
    found = _AMOUNT.fullmatch(cell.strip())
    assert found is not None
    value = float(f"0{''.join(filter(str.isdecimal, found[1]))}.{found[2] or 0}")
    return -value if re.search(r"[(\u2212-]", cell) else value


def _adding_up(column: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each row of two digits or more that is the sum of some rows next to it, with their start and end."""
    running = [0, *accumulate(column)]
    ends = {total: at for at, total in enumerate(running)}
    starts = {total: at for at, total in reversed(list(enumerate(running)))}
    for at, value in enumerate(column):
        if abs(value) >= 10 * _PLACES or value % _PLACES:
            if (start := starts.get(running[at] - value, at)) < at - 1:
                yield at, start, at
            if (end := ends.get(running[at + 1] + value, at)) > at + 2:
                yield at, at + 1, end
