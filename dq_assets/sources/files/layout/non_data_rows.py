"""Rows that have a table's width and are not its data: its header again, totals, footnotes and a second table."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import Refused
from dq_assets.sources.files.encodings import NOT_DECODED
from dq_assets.sources.files.layout.blocks import FOOT, NEAR, Block, gathered
from dq_assets.sources.files.layout.cells import Shape, kind_of
from dq_assets.sources.files.layout.column_names import tidied
from dq_assets.sources.files.layout.footnotes import (
    first_note,
    is_a_balance,
    is_a_remark,
    is_a_rule,
    is_more_header,
    is_names_over,
    leading_notes,
)
from dq_assets.sources.files.layout.subtotals import Figures
from dq_assets.sources.files.layout.totals import (
    Others,
    Pattern,
    is_a_label_of_totals,
    is_labelled_totals,
    is_like_the_next,
    is_totals,
    subtotal_pattern,
)
from dq_assets.sources.files.reader import UNDECODED, Ask
from dq_assets.sources.rows import BadLine, Chunk

IF_IT_IS_DATA = "If so, discard it. If it is data, pass hold_totals=False, and replay it"
TOTALS = f"it looks like a row of totals. {IF_IT_IS_DATA}"
FOOTNOTE = f"it looks like a note under the table. {IF_IT_IS_DATA}"
_SECOND_TABLE = f"it looks like part of a second table, under the first. {IF_IT_IS_DATA}"
_TITLE = f"it looks like the title of the rows below. {IF_IT_IS_DATA}"
_UNITS = f"it looks like a second row of the header, which header_rows=2 adds to the names. {IF_IT_IS_DATA}"
_BALANCE = f"it looks like a balance. {IF_IT_IS_DATA}"
_ABOVE = f"it looks like a balance or a note above the rows. {IF_IT_IS_DATA}"

_SUBTOTALS = ("Subtotal", "SUBTOTAL", "Sub-total", "Sub Total", "Zwischensumme", "Sous-total")
_OF_A_GROUP = ("Total: ", "Total for ")


def without_non_data(
    read: Callable[[int], Iterator[Block]], header: Sequence[str], ask: Ask, shape: Shape
) -> Iterator[tuple[Chunk, bool]]:
    """Each chunk, and whether it is the last. `read` starts at a line, and `shape` is that of the first rows."""
    sorter, blocks = _Sorter(read, header, ask, shape), gathered(read(ask.first_line))
    block, is_first = next(blocks), ask.first_line == 1
    for following in chain(blocks, [None]):
        yield sorter.sort(block, is_first, following is None), following is None
        block, is_first = following or block, False


class _Sorter:
    def __init__(self, read: Callable[[int], Iterator[Block]], header: Sequence[str], ask: Ask, shape: Shape) -> None:
        count = leading_notes(shape.rows) if ask.options.hold_totals and len(header) > 1 else 0
        self._read, self._header, self._ask = read, header, ask
        self._leading = [row.line for row in shape.rows[:count]]
        self._shape = Shape(shape.rows[count:]) if count else shape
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
        if self._leading:
            hold(np.flatnonzero(np.isin(block.numbers, self._leading)).tolist(), _ABOVE)
        if not (self._shape.rows and self._shape.rows[0].cells[0][:1].isdigit()):
            labelled = (block.some(at, at + 1)[0] for at in _starting(block.rows.column(0), _OF_A_GROUP))
            hold([row.line for row in labelled if is_labelled_totals(row)], TOTALS)
        end = 0 if self._is_past_the_table else self._second_table(block, reasons)
        self._is_past_the_table = end < count
        hold(range(end, count), _SECOND_TABLE)
        top = self._shape.rows[:21]
        is_top_odd = is_first and len(top) > 1 and top[0].line == block.numbers[0] and not is_like_the_next(*top[:2])
        if is_top_odd and self._ask.options.header_rows is None and is_more_header(top[0], Shape(top[1:])):
            hold([0], _UNITS)
        last = block.some(end - 2, end) if is_last or end < count else []
        if last and is_a_balance(last[-1], Shape(top[:-1])):
            hold([last[-1].line], _BALANCE)
        if is_first and is_last and count == len(last) == 1 and not block.bad_lines and is_a_remark(last[0]):
            hold([0], FOOTNOTE)
        if is_first and end > 3:
            self._subtotals = subtotal_pattern(block.rows[: min(end, 10 * NEAR)], self._shape)
        if self._subtotals:
            hold(np.flatnonzero(self._subtotals(block.rows)).tolist(), TOTALS)
        elif is_first and end > 3 and top and top[0].kind(0) == "text" and "date" not in top[0].kinds:
            figures, is_whole = Figures(block.cells(0, min(end, NEAR))), is_last and end <= NEAR
            hold(figures.sums(is_whole), TOTALS)
            if is_whole and not (reasons or self._unread or self._likely) and _is_regular(block, figures):
                return
        is_plain = end > 1 and not block.after_blank[max(end - FOOT, 0) : end].any()
        if last and not (is_plain and is_like_the_next(*last[::-1])):
            notes = first_note(block, end, self._shape, self._ask.first_line == 1)
            if (totals := self._last_totals(block, notes, reasons, is_whole=is_first)) is not None:
                hold([totals], TOTALS)
                # What a closing balance adds up starts with an opening one, which has the same gaps.
                [row], between = block.some(totals, totals + 1), Shape(top[1:-1])
                is_like_it = is_top_odd and len(top) > 3 and between.gaps(row) and top[0].kinds == row.kinds
                hold([0] if is_like_it else [], _BALANCE)
            hold(range(notes if totals is None else totals + 1, end), FOOTNOTE)
        if is_top_odd and end > 3 and 0 not in reasons:
            others = self._others(block, range(1, end), reasons, Shape(top[1:]), is_first and (is_last or end < count))
            is_labelled = is_labelled_totals(top[0]) and all(row.cells[0] != top[0].cells[0] for row in top[1:])
            hold([0] if is_labelled or is_totals(top[0], others, bool(others.shape.gaps(top[0]))) else [], TOTALS)

    def _last_totals(self, block: Block, end: int, reasons: dict[int, str], is_whole: bool) -> int | None:
        """Among the last rows. An average, a tax or a grand total may follow it."""
        last, figures = block.some(end - 24, end), Figures(block.cells(end - 24, end))
        for at, row in list(enumerate(last))[-FOOT:]:
            above, after = [one for one in last[:at] if one.line not in reasons], last[at + 1 :]
            is_labelled = block.numbers[row.line] > 3 and is_labelled_totals(row)
            if reasons.get(row.line, TOTALS) != TOTALS or any(reasons.get(one.line) == TOTALS for one in after):
                continue
            is_usual = len(above) == at > 1 and row.kinds == above[-1].kinds and not (is_labelled or self._unread)
            if is_usual and after and not figures.may_be_totals(at, slice(at), is_all=False):
                continue
            shape = Shape(above[bool(above[3:] and not above[0].line) :] or self._shape.rows)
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

        near = span if is_whole else span[:NEAR] if span.start else span[-NEAR:]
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
            is_a_name = pc.match_substring_regex(block.rows.column(at).take(starts), r"^\pL|^(19|20)\d\d$|^[-=*]{2}")
            starts = starts[pc.fill_null(is_a_name, False).to_numpy(zero_copy_only=False)]
        least = 1 if len(first.typed) == 1 and block.after_blank.mean() < 0.4 else 2
        for at in map(int, starts[:20] if first.typed else ()):
            [row] = block.some(at, at + 1)
            is_renamed = row.is_names and row.cells[0] == self._header[0] if row.filled else False
            is_a_start = is_renamed or is_a_rule(row) or is_names_over(row, first, least)
            if at not in reasons and at + 1 < block.rows.num_rows and is_a_start:
                return at
        return int(block.rows.num_rows)


@lru_cache(maxsize=16)
def _suspects(header: tuple[str, ...]) -> pc.SetLookupOptions:
    """The first cells of the rows that may repeat the header, or be subtotals."""
    return pc.SetLookupOptions(pa.array([*header, f"\ufeff{header[0]}", *_SUBTOTALS], pa.string()))


def _is_regular(block: Block, figures: Figures) -> bool:
    """Of a small table: whether nothing at either end of it needs a closer look."""
    if block.after_blank.any() or any(column.null_count for column in block.rows.columns):
        return False
    count, labels = block.rows.num_rows, block.rows.column(0).to_pylist()
    ends = [(0, slice(1, None)), *((at, slice(at)) for at in range(max(count - FOOT, 2), count))]
    return not any(is_a_label_of_totals(labels[at]) or figures.may_be_totals(at, rows, True) for at, rows in ends)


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


def _starting(column: pa.Array, starts: tuple[str, ...]) -> list[int]:
    if len(column) < NEAR:
        return [at for at, cell in enumerate(column.to_pylist()) if cell and cell.startswith(starts)]
    return [at for start in starts for at in pc.indices_nonzero(pc.starts_with(column, start)).to_pylist()]
