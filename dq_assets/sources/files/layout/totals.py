"""Knowing a row of totals by its arithmetic, in whatever language it is labelled."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.files.layout.cells import Row, Shape, kind_of
from dq_assets.sources.files.layout.subtotals import significant_digits

Pattern = Callable[[pa.RecordBatch], np.ndarray]
"""Which rows look as a file's subtotals do."""

_LABEL = re.compile(
    r"(?i)(grand |sub-? ?)?totals?(: .*| for .*| \(.*)?|sum|(zwischen|gesamt)?summe|(ins)?gesamt|(gesamt)?ergebnis"
    r"|totale|totaal|total général|sous-total|average|trailer"
)
_MARKS = ".,"
_MOST_COLUMNS = 24


@dataclass(frozen=True)
class Sums:
    """Of a column's numbers."""

    total: float = 0
    count: int = 0
    """Of those other than zero."""
    low: float = np.inf
    high: float = -np.inf

    @classmethod
    def of(cls, values: np.ndarray) -> "Sums":
        return cls(
            float(values.sum()), int(np.count_nonzero(values)), values.min(initial=np.inf), values.max(initial=-np.inf)
        )

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.total + other.total, self.count + other.count, min(self.low, other.low), max(self.high, other.high)
        )


@dataclass(frozen=True)
class Others:
    """The rows that a row may be the totals of."""

    near: pa.RecordBatch
    shape: Shape
    every: Callable[[], Iterator[pa.RecordBatch]] | None
    """All of them, if `near` has only some. This reads the file again."""
    unread: Sequence[str]
    """The texts of the lines among them that gave no row."""


def amounts(column: pa.Array, mark: str) -> np.ndarray:
    """With this decimal mark. What is no number counts as zero."""
    signed = pc.replace_substring_regex(column, r"^[^\d]*[(\x{2212}-]([^\d]*\d.*)$|^(.*\d)\s*-\s*$", r"-\1\2")
    plain = pc.replace_substring(pc.replace_substring_regex(signed, rf"[^\d{mark}-]", ""), mark, ".")
    numbers = pc.if_else(pc.match_substring_regex(plain, r"^-?(\d{1,30}\.?\d*|\.\d+)$"), plain, None)
    return np.asarray(pc.fill_null(numbers.cast(pa.float64()), 0.0).to_numpy())


def is_a_label_of_totals(cell: str) -> bool:
    return bool(_LABEL.fullmatch(cell.strip(": ")))


def is_labelled_totals(row: Row) -> bool:
    """Such a row is held even if it does not add up, as when the file lacks some of what it counts."""
    label, *others = row.filled or [""]
    kinds = {"number" if cell.startswith(("=SUM(", "=SUBTOTAL(")) else kind_of(cell) for cell in others if cell != "--"}
    is_sparse = len(row.filled) < len(row.cells) and "date" not in kinds
    return is_a_label_of_totals(label) and "number" in kinds and (is_sparse or kinds == {"number"})


def is_like_the_next(row: Row, neighbour: Row) -> bool:
    """A quick test that most rows pass: no gap, and an id or a date of its own."""
    has_its_own = row.kind(0) != "text" or "date" in row.kinds or "number" not in row.kinds
    return has_its_own and row.kinds == neighbour.kinds and len(row.filled) == len(row.cells)


def is_totals(row: Row, others: Others, is_last: bool = True) -> bool:
    """A row that looks like any other needs more proof than one with a gap, or a word in place of an id.

    So does one that has ordinary rows after it, as opposed to `is_last`.
    """
    shape = others.shape
    is_odd = bool(shape.gaps(row) or shape.misfits(row))
    if not is_odd and (
        row.kind(0) != "text" or "date" in row.kinds or others.near.column(0).index(row.cells[0]).as_py() >= 0
    ):
        return False
    if any(row.kind(at) == kind != "number" for at, kind in shape.typed.items()) and len(shape.gaps(row)) < 2:
        # It has its own date.
        return False
    columns = [at for at, kind in enumerate(row.kinds) if kind == "number"][-_MOST_COLUMNS:]
    for mark in _MARKS if columns else "":
        own = dict(zip(columns, amounts(pa.array([row.cells[at] for at in columns]), mark), strict=True))
        sums = {at: Sums.of(amounts(others.near.column(at), mark)) for at in columns}
        if others.every:
            if not (likely := [at for at in columns if _may_add_up(own[at], sums[at], is_odd)]):
                continue
            whole = dict.fromkeys(likely, Sums())
            for rows in others.every():
                whole = {at: whole[at] + Sums.of(amounts(rows.column(at), mark)) for at in likely}
            sums = whole
        adding = [at for at in sums if _adds_up(own[at], sums[at], row.cells[at], others.unread, is_odd)]
        # A report of the top few has the totals of all under them.
        if 0 in shape.gaps(row) and sum(own[at] > one.total > 0 and one.count > 2 for at, one in sums.items()) > 1:
            return True
        digits = max((significant_digits(row.cells[at]) for at in adding if sums[at].count > 2), default=0)
        if digits < 3 and not is_last:
            continue
        # A row of totals may have averages and rates too, but no id of its own.
        if adding and (
            is_odd or digits > 3 or all(at in adding or one.low <= own[at] <= one.high for at, one in sums.items())
        ):
            return not (is_odd and row.kind(0) == "number" and adding[0] > 0 and 0 in shape.typed and len(adding) < 2)
    return False


def _may_add_up(value: float, near: Sums, is_odd: bool) -> bool:
    if near.low < 0 < near.high:
        return is_odd or not near.low <= value <= near.high
    return abs(value) >= abs(near.total) > 0


def _adds_up(value: float, sums: Sums, text: str, unread: Sequence[str], is_odd: bool) -> bool:
    digits = significant_digits(text)
    counts_on = sums.count == 2 and np.isclose(value, 1.5 * sums.high)
    if not value or sums.count + len(unread) < 2 or (sums.count == 2 and (counts_on or not (is_odd or digits > 2))):
        return False
    # Published figures are rounded one by one, and so miss their total by a little.
    places = len(found[1]) if (found := re.search(r"[.,](\d\d?|\d{4,})\D*$", text)) else 0
    slack = (
        min(sums.count / 2 * 10.0**-places, abs(value) / (500 if places else 2000)) if is_odd or sums.count > 3 else 0
    )
    if abs(missing := value - sums.total) <= slack + abs(value) * 1e-11:
        return True
    if not unread or (missing < 0 <= sums.low):
        return False
    if unread[1:]:
        return is_odd and sums.low >= 0 and value > 2 * sums.high
    written = re.sub(r"\D", "", f"{abs(missing):.{places}f}").lstrip("0")
    if is_odd:
        return len(written) > 1 and written in re.sub(r"\D", "", unread[0])
    numbers = (re.sub(r"\D", "", number) for number in re.findall(r"\d+(?:[.,]\d\d)?|\d+", unread[0]))
    return len(written) > 1 and sums.count > 1 and written in numbers


def subtotal_pattern(rows: pa.RecordBatch, shape: Shape) -> Pattern | None:
    """How the subtotals look, if most rows that look so add up the rows since the last one, or up to the next."""
    patterns: list[Pattern] = [
        partial(_is_blank, at) for at in range(min(rows.num_columns, 4)) if rows.column(at).null_count
    ]
    first = shape.rows[0] if shape.rows else Row(0, [])
    if first.kind(0) == "text" and "date" not in first.kinds:
        patterns.append(_extends_the_label_above)
    elif first.kind(0) != "text" and (
        rows.num_rows > len(shape.rows) or not all(row.cells[0][-1:].isdigit() for row in shape.rows)
    ):
        patterns.append(_is_wordy)
    for pattern in patterns:
        marked = np.flatnonzero(pattern(rows))
        if not 1 < len(marked) <= rows.num_rows / 2 + 1:
            continue
        row = Row(0, [column[int(marked[0])].as_py() or "" for column in rows.columns])
        for at in [at for at, kind in enumerate(row.kinds) if kind == "number"][-3:]:
            if any(_are_subtotals(amounts(rows.column(at), mark), marked) for mark in _MARKS):
                return pattern
    return None


def _are_subtotals(values: np.ndarray, marked: np.ndarray) -> bool:
    groups = [values[start + 1 : end] for start, end in pairwise([-1, *marked, len(values)])]
    totals, is_sum = (
        np.array([group.sum() for group in groups]),
        np.array([np.count_nonzero(one) > 1 for one in groups]),
    )
    for side in (slice(None, -1), slice(1, None)):
        adding = np.isclose(values[marked], totals[side], rtol=1e-11, atol=0) & (values[marked] != 0)
        if adding.sum() >= max(2, (len(marked) - 1) * 0.75) and (adding & is_sum[side]).any():
            return True
    return False


def _is_blank(at: int, rows: pa.RecordBatch) -> np.ndarray:
    return np.asarray(rows.column(at).is_null().to_numpy(zero_copy_only=False))


def _is_wordy(rows: pa.RecordBatch) -> np.ndarray:
    return np.asarray(
        pc.fill_null(pc.match_substring_regex(rows.column(0), r"^\D*$|[^\d\s.,:/-]{3}"), False).to_numpy(False)
    )


def _extends_the_label_above(rows: pa.RecordBatch) -> np.ndarray:
    """A spreadsheet puts "North Total" under the rows of "North"."""
    labels = rows.column(0).to_pylist()
    pairs = pairwise([None, *labels])
    return np.array([bool(above and own and above != own and above in own) for above, own in pairs], bool)
