"""Rows that have a table's width and are not its data: its header again, totals, footnotes and a second table."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.cells import Row, Shape, is_year, kind_of
from dq_assets.sources.encodings import NOT_DECODED
from dq_assets.sources.limits import MIB
from dq_assets.sources.names import tidied
from dq_assets.sources.reading import UNDECODED, Ask, BadLine, Chunk, Refused
from dq_assets.sources.subtotals import rough_amount, sums_among
from dq_assets.sources.totals import Others, Pattern, is_labelled_totals, is_like_the_next, is_totals, subtotal_pattern

IF_IT_IS_DATA = "If so, discard it. If it is data, pass hold_totals=False, and replay it"
TOTALS = f"it looks like a row of totals. {IF_IT_IS_DATA}"
_FOOTNOTE = f"it looks like a note under the table. {IF_IT_IS_DATA}"
_SECOND_TABLE = f"it looks like part of a second table, under the first. {IF_IT_IS_DATA}"
_TITLE = f"it looks like the title of the rows below. {IF_IT_IS_DATA}"
_UNITS = f"it looks like a second row of the header, which header_rows=2 adds to the names. {IF_IT_IS_DATA}"

_SUBTOTALS = ("Subtotal", "SUBTOTAL", "Sub-total", "Sub Total", "Zwischensumme", "Sous-total")
_NOTE = re.compile(
    r"([*†‡#©¹²³]+|\(?\w{1,2}\)|\[[\w ]{1,8}\]|\d\d?\.?) ?\w+ \w|\w[\w ()]{0,24}:( \S|$)|(?i:notes?|sources?)$"
)
_NO_VALUE = re.compile(r"(?i)\W*|n/?a|null|none|nan|nil|missing|unknown|#.*")
_FOOT = 6
"""How many of the last rows may be totals, and what follows them."""
_NEAR = 200
"""How many rows at each end of a file are in view at once."""


@dataclass(frozen=True)
class Block:
    """Some records of a file, as they parse."""

    rows: pa.RecordBatch
    texts: pa.Array
    """Each as written. A sheet gives none, and its rows are held with tabs between their cells."""
    numbers: np.ndarray
    after_blank: np.ndarray
    bad_lines: Sequence[BadLine] = ()
    flaws: dict[int, str] = field(default_factory=dict)
    """By line, why a row is to be held in any case. It still counts towards the totals."""
    details: dict[str, Any] = field(default_factory=dict)
    likely_cells: dict[int, list[str]] = field(default_factory=dict)
    """Of the bad lines that are rows but for a quote. They count towards the totals too."""

    def then(self, more: "Block") -> "Block":
        return Block(
            pa.concat_batches([self.rows, more.rows]),
            pa.concat_arrays([self.texts, more.texts]),
            np.concatenate([self.numbers, more.numbers]),
            np.concatenate([self.after_blank, more.after_blank]),
            [*self.bad_lines, *more.bad_lines],
            self.flaws | more.flaws,
            self.details | more.details,
            self.likely_cells | more.likely_cells,
        )

    @property
    def is_small(self) -> bool:
        return len(self.numbers) < _NEAR and len(self.bad_lines) < 50 * _NEAR and self.rows.nbytes < 8 * MIB

    def some(self, start: int, end: int) -> list[Row]:
        columns = (column.to_pylist() for column in self.rows[max(start, 0) : max(end, 0)].columns)
        return [
            Row(at, [cell or "" for cell in cells])
            for at, cells in enumerate(zip(*columns, strict=True), max(start, 0))
        ]


def without_non_data(
    read: Callable[[int], Iterator[Block]], header: Sequence[str], ask: Ask, shape: Shape
) -> Iterator[tuple[Chunk, bool]]:
    """Each chunk, and whether it is the last. `read` starts at a line, and `shape` is that of the first rows."""
    sorter, blocks = _Sorter(read, header, ask, shape), _gathered(read(ask.first_line))
    block, is_first = next(blocks), ask.first_line == 1
    for following in chain(blocks, [None]):
        yield sorter.sort(block, is_first, following is None), following is None
        block, is_first = following or block, False


def _gathered(blocks: Iterator[Block]) -> Iterator[Block]:
    """None is small, unless it is the only one."""
    ready = gathering = None
    for block in blocks:
        gathering = gathering.then(block) if gathering else block
        if not gathering.is_small:
            yield from [ready] if ready else ()
            ready, gathering = gathering, None
    yield from [ready.then(gathering)] if ready and gathering else filter(None, [ready, gathering])


class _Sorter:
    def __init__(self, read: Callable[[int], Iterator[Block]], header: Sequence[str], ask: Ask, shape: Shape) -> None:
        self._read, self._header, self._ask, self._shape = read, header, ask, shape
        self._subtotals: Pattern | None = None
        self._is_past_the_table = False
        self._held: list[int] = []
        self._unread: list[str] = []
        self._likely: list[pa.RecordBatch] = []

    def sort(self, block: Block, is_first: bool, is_last: bool) -> Chunk:
        reasons = dict(self._repeated_headers(block))
        unread = islice((line.text for line in block.bad_lines if line.number not in block.likely_cells), 2)
        self._unread = [*self._unread, *(text for text in unread if re.search(r"\d", text))][:2]
        if block.likely_cells:
            self._likely.append(pa.record_batch([*zip(*block.likely_cells.values(), strict=True)], block.rows.schema))
        if self._ask.options.hold_totals and block.rows.num_columns > 1 and block.rows.num_rows:
            self._find_non_data(block, reasons, is_first, is_last)
            self._held += block.numbers[list(reasons)].tolist()
        flawed = np.flatnonzero(np.isin(block.numbers, list(block.flaws))).tolist() if block.flaws else []
        reasons = {at: block.flaws[block.numbers[at]] for at in flawed} | reasons
        rows, numbers, bad_lines = block.rows, block.numbers, list(block.bad_lines)
        if reasons:
            texts, kept = block.texts.take(list(reasons)).to_pylist(), np.ones(len(numbers), bool)
            for (at, reason), text in zip(reasons.items(), texts, strict=True):
                text = "\t".join(block.some(at, at + 1)[0].cells) if text is None else text.rstrip("\r\n")
                bad_lines.append(BadLine(int(numbers[at]), text, reason))
            kept[list(reasons)] = False
            rows, numbers = rows.filter(kept), numbers[kept]
        details = block.details | ({UNDECODED: True} if NOT_DECODED in block.flaws.values() else {})
        return Chunk(rows, pa.array(numbers, pa.int64()), sorted(bad_lines, key=lambda line: line.number), details)

    def _repeated_headers(self, block: Block) -> Iterator[tuple[int, str]]:
        if len(self._header) == 1:
            return
        for at in pc.indices_nonzero(
            pc.is_in(block.rows.column(0), options=_suspects(tuple(self._header)))
        ).to_pylist():
            [row], names = block.some(at, at + 1), [tidied(name) for name in self._header]
            if (found := [tidied(cell) for cell in row.cells]) == names:
                yield at, "it repeats the header"
                if self._ask.options.hold_totals:
                    yield from (
                        (one.line, _TITLE) for one in block.some(at - 1, at) if len(one.filled) == 1 < len(names) - 1
                    )
            elif sorted(found) == sorted(names):
                raise Refused(f"line {block.numbers[at]} is its header again, in another order. Split the file there.")
            elif self._ask.options.hold_totals and found[0] in _SUBTOTALS and "number" in row.kinds:
                yield at, TOTALS

    def _find_non_data(self, block: Block, reasons: dict[int, str], is_first: bool, is_last: bool) -> None:
        def hold(rows: Sequence[int], reason: str) -> None:
            reasons.update({at: reason for at in rows if at not in reasons})

        count = block.rows.num_rows
        end = 0 if self._is_past_the_table else self._second_table(block, reasons)
        self._is_past_the_table = end < count
        hold(range(end, count), _SECOND_TABLE)
        top = self._shape.rows[:21]
        is_top_odd = is_first and len(top) > 1 and top[0].line == block.numbers[0] and not is_like_the_next(*top[:2])
        if is_top_odd and self._ask.options.header_rows is None and _is_more_header(top[0], Shape(top[1:])):
            hold([0], _UNITS)
        if is_first and end > 3:
            self._subtotals = subtotal_pattern(block.rows[: min(end, 10 * _NEAR)], self._shape)
        if self._subtotals:
            hold(np.flatnonzero(self._subtotals(block.rows)).tolist(), TOTALS)
        elif is_first and end > 3 and top and top[0].kind(0) == "text" and "date" not in top[0].kinds:
            rows = [row for row in block.some(0, min(end, _NEAR)) if row.line not in reasons]
            hold([rows[at].line for at in sums_among(rows, is_whole=is_last and end <= _NEAR)], TOTALS)
        is_plain = end > 1 and not block.after_blank[max(end - _FOOT, 0) : end].any()
        if end and (is_last or end < count) and not (is_plain and is_like_the_next(*block.some(end - 2, end)[::-1])):
            notes = self._first_note(block, end)
            if (totals := self._last_totals(block, notes, reasons, is_whole=is_first)) is not None:
                hold([totals], TOTALS)
            hold(range(notes if totals is None else totals + 1, end), _FOOTNOTE)
        if is_top_odd and end > 3 and 0 not in reasons:
            others = self._others(block, range(1, end), reasons, Shape(top[1:]), is_first and (is_last or end < count))
            is_alone = all(row.cells[0] != top[0].cells[0] for row in top[1:])
            hold(
                [0]
                if (is_labelled_totals(top[0]) and is_alone)
                or is_totals(top[0], others, bool(others.shape.gaps(top[0])))
                else [],
                TOTALS,
            )

    def _last_totals(self, block: Block, end: int, reasons: dict[int, str], is_whole: bool) -> int | None:
        """Among the last rows. An average, a tax or a grand total may follow it."""
        last = block.some(end - 24, end)
        for at, row in list(enumerate(last))[-_FOOT:]:
            above, after = [one for one in last[:at] if one.line not in reasons], last[at + 1 :]
            is_labelled = block.numbers[row.line] > 3 and is_labelled_totals(row)
            if reasons.get(row.line, TOTALS) != TOTALS or any(reasons.get(one.line) == TOTALS for one in after):
                continue
            if not (is_labelled or not after or _stands_out(row, above)):
                continue
            shape = Shape(above or self._shape.rows)
            is_last = all(shape.gaps(one) or shape.misfits(one) for one in after)
            if not is_last and any(one.kind(0) not in ("text", "blank") or "date" in one.kinds for one in after):
                continue
            if is_labelled and (is_last or all(one.cells[0] != row.cells[0] for one in above)):
                return row.line
            if is_totals(row, self._others(block, range(row.line), reasons, shape, is_whole), is_last):
                return row.line
        return None

    def _others(self, block: Block, span: range, reasons: dict[int, str], shape: Shape, is_whole: bool) -> Others:
        def every() -> Iterator[pa.RecordBatch]:
            outside = np.delete(block.numbers, [at for at in span if at not in reasons])
            yield from self._likely
            for one in self._read(1):
                is_data = np.isin(one.numbers, [*self._held, *outside], invert=True)
                yield one.rows.filter(is_data & ~self._subtotals(one.rows) if self._subtotals else is_data)

        near = span if is_whole else span[:_NEAR] if span.start else span[-_NEAR:]
        rows = block.rows[near.start : near.stop]
        rows = rows.filter(pa.array([at not in reasons for at in near], pa.bool_())) if reasons else rows
        if is_whole:
            return Others(pa.concat_batches([rows, *self._likely]), shape, None, self._unread)
        return Others(rows, shape, every, self._unread)

    def _second_table(self, block: Block, reasons: dict[int, str]) -> int:
        """Where a row of names follows an empty or a held line, and stands over the first table's numbers or dates."""
        after_held = np.isin(block.numbers - 1, [line.number for line in block.bad_lines]) if block.bad_lines else False
        if not len(starts := np.flatnonzero(block.after_blank | after_held)):
            return int(block.rows.num_rows)
        first = Shape([row for row in self._shape.rows if row.line < block.numbers[starts[-1]]][:3])
        for at in list(first.typed)[:2]:
            is_a_name = pc.match_substring_regex(block.rows.column(at).take(starts), r"^\pL|^(19|20)\d\d$")
            starts = starts[pc.fill_null(is_a_name, False).to_numpy(zero_copy_only=False)]
        least = 1 if len(first.typed) == 1 and block.after_blank.mean() < 0.4 else 2
        for at in map(int, starts[:20] if first.typed else ()):
            [row] = block.some(at, at + 1)
            is_renamed = row.is_names and row.cells[0] == self._header[0] if row.filled else False
            if at not in reasons and at + 1 < block.rows.num_rows and (is_renamed or _is_names_over(row, first, least)):
                return at
        return int(block.rows.num_rows)

    def _first_balance(self, block: Block, end: int) -> int:
        """A bank's closing lines have gaps, and an empty line above them or a word where the others have a date."""
        last = block.some(end - _FOOT, end)
        start = next((row.line for row in last[::-1] if block.after_blank[row.line]), None)
        is_set_apart = start is not None and block.after_blank.mean() < 0.4
        closing = [row for row in last if row.line >= start] if start and is_set_apart else last[-1:]
        table = Shape([row for row in self._shape.rows[:20] if row.line < block.numbers[closing[0].line]])
        is_worded = table.typed.get(0) == "date" and closing[0].kind(0) == "text" and bool(table.gaps(closing[0]))
        is_sparse = is_set_apart and all(len(table.gaps(row)) > 1 for row in closing)
        return closing[0].line if table.rows[1:] and (is_worded or is_sparse) else end

    def _first_note(self, block: Block, end: int) -> int:
        """Notes are the last rows, have fewer cells than the table's, and start with one that shows itself a note."""
        [last] = block.some(end - 1, end)
        if len(last.filled) == len(last.cells) or not self._shape.rows:
            return end
        end = self._first_balance(block, end)
        usual = max(len(row.filled) for row in self._shape.rows[:5])
        above = [row for row in self._shape.rows[:20] if row.line < block.numbers[end - 1]]
        table = Shape([row for row in above if len(row.filled) > 2 or len(row.filled) == usual])
        is_spaced, found = block.after_blank.mean() > 0.4 and len(block.numbers) > 4, end
        for row in reversed(block.some(end - _NEAR, end)):
            is_first = row.line == 0 and self._ask.first_line == 1
            is_short = len(row.filled) < usual and (len(row.filled) <= 2 or table.misfits(row))
            if is_first or not is_short or "text" not in row.kinds:
                break
            if _is_a_note(row, table, is_set_apart=block.after_blank[row.line] and not is_spaced):
                found = row.line
        return found


def _is_a_note(row: Row, table: Shape, is_set_apart: bool) -> bool:
    text, misfits = row.filled[0], table.misfits(row)
    at, is_alone, has_gaps = row.kinds.index(kind_of(text)), len(row.filled) == 1, len(table.gaps(row)) > 1
    if is_set_apart and (is_alone or misfits or has_gaps):
        return True
    is_worded = " " in text or text.endswith(":")
    if at in misfits and (is_alone or has_gaps) and (is_worded or (table.typed[at] == "date" and has_gaps)):
        return True
    column = [one.cells[at] for one in table.rows]
    if _NOTE.match(text) and (is_alone or text.endswith(":")) and not any(map(_NOTE.match, column)):
        return True
    most_words = max((len(cell.split()) for cell in column), default=0)
    return is_alone and len(text.split()) > max(2 * most_words, 3 if table.rows[2:] else 5)


@lru_cache(maxsize=16)
def _suspects(header: tuple[str, ...]) -> pc.SetLookupOptions:
    """The first cells of the rows that may repeat the header, or be subtotals."""
    return pc.SetLookupOptions(pa.array([*header, f"\ufeff{header[0]}", *_SUBTOTALS], pa.string()))


def _stands_out(row: Row, above: Sequence[Row]) -> bool:
    """A quick test that few rows of data pass: a gap, or a number well over those before it."""
    if len(above) < 2 or row.kinds != above[-1].kinds:
        return True
    columns = [at for at, kind in enumerate(row.kinds) if kind == "number"] if row.kind(0) == "text" else []
    sums = ((at, sum(rough_amount(one.cells[at]) for one in above if one.kind(at) == "number")) for at in columns[-4:])
    return any(abs(rough_amount(row.cells[at])) >= 0.99 * abs(total) > 0 for at, total in sums)


def _is_more_header(row: Row, shape: Shape) -> bool:
    """Units, a line of dashes, or years and answers under some of the names."""
    if len(row.filled) > 1 and all(re.fullmatch(r":?[-=]{2,}:?", cell) for cell in row.filled):
        return True
    has_years = any(is_year(cell) for one in shape.rows for cell in one.filled)
    is_named = all(kind_of(cell) == "text" or (is_year(cell) and not has_years) for cell in row.filled)
    gaps = shape.gaps(row)
    is_under_some = 0 in gaps and (len(gaps) > 2 or all(map(is_year, row.filled))) and len(shape.rows) > 1
    return _is_names_over(row, shape, 2) or (is_named and is_under_some and len(row.filled) > 1)


def _is_names_over(row: Row, shape: Shape, least: int) -> bool:
    """Whether it has different words in so many columns of numbers or dates, and no such value of its own."""
    words = {row.cells[at] for at in shape.misfits(row) if not _NO_VALUE.fullmatch(row.cells[at].strip())}
    return len(words) >= least and set(row.kinds) <= {"text", "blank"}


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
