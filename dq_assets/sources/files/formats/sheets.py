"""The table on one sheet of a workbook, read as text."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from openpyxl.utils import get_column_letter

from dq_assets.errors import Refused, suggest
from dq_assets.sources.files import limits
from dq_assets.sources.files.content import Content
from dq_assets.sources.files.formats.optional import optional_module
from dq_assets.sources.files.formats.sheet_cells import Arrangement, Sheet, is_thousandths
from dq_assets.sources.files.layout import headers
from dq_assets.sources.files.layout.blocks import Block
from dq_assets.sources.files.layout.cells import Row, Shape
from dq_assets.sources.files.layout.column_names import column_names
from dq_assets.sources.files.layout.non_data_rows import without_non_data
from dq_assets.sources.files.reader import THOUSANDTHS, Ask, no_rows, text_schema
from dq_assets.sources.rows import BadLine, Chunk, Reader

_CELLS = 1 << 19
_DAMAGE = (EOFError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, ArithmeticError, OSError)


@dataclass(frozen=True)
class _Table:
    sheet: str
    names: Sequence[str]
    first_line: int
    columns: list[int]
    """Where the sheet has them."""
    titles: Sequence[Row]
    below: Sequence[Row]
    details: dict[str, Any]


def open_sheet(content: Content, ask: Ask, kind: str) -> Reader:
    with _opened(content, kind) as sheets:
        sheets = _named(sheets, ask.options.sheet) if ask.options.sheet is not None else sheets
        tops = {sheet.name: list(islice(_rows(sheet, ask, content.length), headers.SAMPLE_ROWS)) for sheet in sheets}
        shown = {one.name: one for one in sheets if tops[one.name] and (one.is_visible or ask.options.sheet)}
        hidden = [name for name, rows in tops.items() if rows and name not in shown]
        if not shown and hidden:
            raise Refused(f"only its hidden sheets have rows: {_listed(hidden)}. Choose one with sheet= in dq.ingest.")
        if not shown and ask.options.skip_rows:
            raise Refused(f"it has nothing below row {ask.options.skip_rows}. Check the file, and skip_rows=.")
        if not shown:
            return no_rows({})
        table = _find_table(*_choose({name: tops[name] for name in shown}, ask), ask)
        unseen, remarks = _about_hidden_cells(shown[table.sheet].arrangement(), table)
    schema, (titles, about_titles) = text_schema(column_names(table.names)), headers.about_titles(table.titles, ask)
    details = {"sheet": table.sheet, **table.details, **titles, **unseen}
    others = {"other_sheets": [name for name in shown if name != table.sheet], "hidden_sheets": hidden}
    for key, names in others.items():
        if names:
            details[key] = names
            remarks.append(f"has {key.replace('_', ' ')}, which are not loaded: {_listed(names)}; sheet= chooses one")
    chunks, sample = partial(_chunks, content, kind, ask, table, schema), [row.cells for row in table.below[:8]]
    return Reader(schema, chunks, details, [*about_titles, *remarks], sample)


def _named(sheets: list[Sheet], wanted: str) -> list[Sheet]:
    if not (found := [sheet for sheet in sheets if sheet.name.strip().lower() == wanted.strip().lower()]):
        raise Refused(f'it has no sheet "{wanted}". {suggest(wanted, [sheet.name for sheet in sheets], "sheets")}')
    return found[:1]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:8])


def _choose(tops: dict[str, list[Row]], ask: Ask) -> tuple[str, list[Row]]:
    """The only sheet that holds a table, or that has the table's columns."""
    tables = [name for name, rows in tops.items() if sum(len(row.filled) > 1 for row in rows) > 1] or list(tops)
    familiar = [name for name in tops if any(2 * row.shares(ask.known) > len(ask.known) for row in tops[name])]
    [name, *rivals] = familiar or tables
    if rivals:
        listed = _listed([name, *rivals])
        raise Refused(f"it has a table on each of the sheets {listed}. Choose one with sheet= in dq.ingest.")
    return name, tops[name]


def _find_table(sheet: str, rows: list[Row], ask: Ask) -> _Table:
    used, line = _used_columns(rows), rows[0].line
    if names := ask.options.columns or headers.unnamed_columns(rows, ask):
        left = max(0, min(used[0], used[-1] + 1 - len(names)))
        columns = list(range(left, left + len(names)))
        return _Table(
            sheet, names, line, columns, [], [_filled_in(row, columns) for row in rows], {"header_line": line}
        )
    found = headers.find_header([_picked(row, used) for row in rows], ask)
    start, end = len(found.titles), len(found.titles) + len(found.rows)
    columns = _used_columns(rows[start:])
    header = headers.Header(rows[:start], [_picked(row, columns) for row in rows[start:end]], ())
    below = [_filled_in(row, columns) for row in rows[end:]]
    return _Table(sheet, header.names, rows[end - 1].line + 1, columns, header.titles, below, header.details)


def _about_hidden_cells(arrangement: Arrangement, table: _Table) -> tuple[dict[str, Any], list[str]]:
    rows = sorted(number for number in arrangement.hidden_rows if number >= table.first_line)
    columns = [get_column_letter(at + 1) for at in sorted(set(arrangement.hidden_columns).intersection(table.columns))]
    found: dict[str, Sequence[object]] = {name: own for name, own in (("rows", rows), ("columns", columns)) if own}
    remarks = [
        f"has hidden {name}, which are loaded too: {', '.join(map(str, own[:10]))}"
        + (f" and {len(own) - 10:,} more" if own[10:] else "")
        for name, own in found.items()
    ]
    return {f"hidden_{name}": own[:1000] for name, own in found.items()}, remarks


def _used_columns(rows: Sequence[Row]) -> list[int]:
    return sorted({at for row in rows for at, cell in enumerate(row.cells) if cell.strip()})


def _picked(row: Row, columns: list[int]) -> Row:
    cells, merged = ([own[at] if at < len(own) else "" for at in columns] for own in (row.cells, row.merged))
    return replace(row, cells=cells, merged=merged if row.merged else ())


def _filled_in(row: Row, columns: list[int]) -> Row:
    """A merged cell gives its value to each of its rows, in its first column."""
    picked = _picked(row, columns)
    if not picked.merged:
        return picked
    is_first = [not at or value is not picked.merged[at - 1] for at, value in enumerate(picked.merged)]
    cells = zip(picked.cells, picked.merged, is_first, strict=True)
    return Row(row.line, [own or (value if first else "") for own, value, first in cells], row.height)


def _rows(sheet: Sheet, ask: Ask, packed: int) -> Iterator[Row]:
    """Those with a value of their own."""
    waiting, size = sorted(sheet.arrangement().merges, reverse=True), 0
    ranges: list[tuple[int, int, int, str]] = []
    for line, texts in sheet.rows():
        if line > limits.SHEET_ROWS:
            raise Refused(
                f'its sheet "{sheet.name}" has over the {limits.SHEET_ROWS:,} rows of a workbook. Send it as CSV.'
            )
        if (width := max(texts, default=-1) + 1) > limits.SHEET_COLUMNS:
            limits.verify_width(width)
        if max(map(len, texts.values()), default=0) > limits.LONGEST_RECORD:
            raise limits.too_long(line)
        ranges = [one for one in ranges if one[0] >= line]
        while waiting and waiting[-1][0] <= line:
            top, left, bottom, right = waiting.pop()
            if top == line and (value := texts.get(left)):
                ranges.append((bottom, left, min(right, limits.SHEET_COLUMNS), _Merged(value)))
        # One shared string, or one merged cell, may stand in any number of rows.
        size += sum(map(len, texts.values())) + sum(len(one[-1]) for one in ranges)
        limits.verify_unpacked(size, packed, "send it as CSV")
        row = Row(line, [texts.get(at, "") for at in range(width)])
        if ranges:
            spread = {at: value for _, left, right, value in ranges for at in range(left, right + 1)}
            merged = [
                texts.get(at) or "" if at not in spread else spread[at] for at in range(max(width, max(spread) + 1))
            ]
            is_tall = all(any(left == at for _, left, _, _ in ranges) for at, text in texts.items() if text)
            row = Row(line, row.cells, min(one[0] for one in ranges) - line + 1 if is_tall else 1, merged)
        if row.span and line > (ask.options.skip_rows or 0):
            yield row


class _Merged(str):
    """One object for all the cells of a range, which tells them from equal neighbours."""


def _chunks(content: Content, kind: str, ask: Ask, table: _Table, schema: pa.Schema) -> Iterator[Chunk]:
    with _opened(content, kind) as sheets:
        [sheet] = (one for one in sheets if one.name == table.sheet)

        def blocks(_: int) -> Iterator[Block]:
            rows, above = (row for row in _rows(sheet, ask, content.length) if row.line >= table.first_line), None
            while (some := list(islice(rows, _CELLS // len(schema)))) or above is None:
                yield _block(some, above, table, schema)
                above = some[-1] if some else Row(0, [])

        yield from (chunk for chunk, _ in without_non_data(blocks, table.names, ask, Shape(table.below)))


def _block(rows: list[Row], above: Row | None, table: _Table, schema: pa.Schema) -> Block:
    good, after_blank, bad_lines, columns = [], [], [], set(table.columns)
    for row in rows:
        if all(at in columns for at, cell in enumerate(row.cells) if cell.strip()):
            good.append(_filled_in(row, table.columns))
            after_blank.append(above is not None and row.line > above.line + above.height)
        else:
            bad_lines.append(BadLine(row.line, "\t".join(row.cells), "it has a value under no header"))
        above = row
    batch = pa.record_batch([[row.cells[at] or None for row in good] for at in range(len(schema))], schema)
    details = {THOUSANDTHS: True} if any(is_thousandths(cell) for row in rows for cell in row.cells) else {}
    numbers, texts = np.array([row.line for row in good], np.int64), pa.nulls(len(good), pa.string())
    return Block(batch, texts, numbers, np.array(after_blank, bool), bad_lines, details=details)


@contextmanager
def _opened(content: Content, kind: str) -> Iterator[list[Sheet]]:
    books = optional_module(kind, kind)
    try:
        with content.seekable() as file:
            if kind != "xls":
                limits.verify_unpacked(sum(one.file_size for one in zipfile.ZipFile(file).infolist()), content.length)
                file.seek(0)
            yield books.sheets_of(file)
    except (*_DAMAGE, *books.DAMAGE) as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise
        fix = "If it has a password, save it without. Otherwise have" if kind == "xls" else "Have"
        raise Refused(f"it cannot be read as an {kind.upper()} workbook ({error}). {fix} it sent again.") from error
