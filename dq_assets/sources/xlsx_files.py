"""One sheet of a workbook, read as text.

openpyxl and not the faster calamine, which reads an error such as #DIV/0! as an empty cell, and allocates every
cell up to the furthest one.
"""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import openpyxl
import pyarrow as pa

from dq_assets.errors import suggest
from dq_assets.sources import headers, limits
from dq_assets.sources.content import Content
from dq_assets.sources.headers import Row
from dq_assets.sources.names import column_names
from dq_assets.sources.reading import THOUSANDTHS, Ask, BadLine, Chunk, Reader, Refused, no_rows, text_schema
from dq_assets.sources.strays import find_strays
from dq_assets.sources.xlsx_cells import cell_text, is_thousandths

_CELLS = 1 << 19
_LAST_ROW = 1 << 20
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
    ArithmeticError,
)
_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")


@dataclass(frozen=True)
class _Table:
    sheet: str
    header: Row
    first_line: int
    columns: list[int]
    """Where the sheet has them."""
    titles: list[Row]


def open_xlsx(content: Content, ask: Ask) -> Reader:
    with _opened(content) as book:
        tops = {name: list(islice(book.rows(name, ask), headers.SAMPLE_ROWS)) for name in book.sheets(ask)}
        tops = {name: rows for name, rows in tops.items() if rows}
        if not tops and ask.options.skip_rows:
            raise Refused(f"it has nothing below row {ask.options.skip_rows}. Check the file, and skip_rows=.")
        if not tops:
            return no_rows({})
        table = _find_table(*_choose(tops, ask), ask)
    names = column_names(table.header.cells)
    titles, remarks = headers.about_titles(table.titles, ask)
    others = [name for name in tops if name != table.sheet]
    details = {"sheet": table.sheet, "header_line": table.header.line, **titles}
    if others:
        details["other_sheets"] = others
        remarks.append(f'has other sheets than "{table.sheet}", which are not loaded; sheet= chooses one')
    return Reader(text_schema(names), partial(_chunks, content, ask, table, text_schema(names)), details, remarks)


def _choose(tops: dict[str, list[Row]], ask: Ask) -> tuple[str, list[Row]]:
    """The only sheet that holds a table, or that has the table's columns."""
    tables = [name for name, rows in tops.items() if sum(len(row.filled) > 1 for row in rows) > 1] or list(tops)
    familiar = [name for name in tops if any(2 * row.shares(ask.known) > len(ask.known) for row in tops[name])]
    [name, *rivals] = familiar or tables
    if rivals:
        listed = ", ".join(f'"{sheet}"' for sheet in [name, *rivals][:8])
        raise Refused(f"it has a table on each of the sheets {listed}. Choose one with sheet= in dq.ingest.")
    return name, tops[name]


def _find_table(sheet: str, rows: list[Row], ask: Ask) -> _Table:
    if names := ask.options.columns:
        used = _used_columns(rows)
        left = max(0, min(used[0], used[-1] + 1 - len(names)))
        return _Table(sheet, Row(rows[0].line, names), rows[0].line, list(range(left, left + len(names))), [])
    used = _used_columns(rows)
    at = headers.find_header([Row(row.line, _picked(row, used)) for row in rows], ask)
    columns = _used_columns(rows[at:])
    return _Table(sheet, Row(rows[at].line, _picked(rows[at], columns)), rows[at].line + 1, columns, rows[:at])


def _used_columns(rows: list[Row]) -> list[int]:
    return sorted({at for row in rows for at, cell in enumerate(row.cells) if cell.strip()})


def _picked(row: Row, columns: list[int]) -> list[str]:
    return [row.cells[at] if at < len(row.cells) else "" for at in columns]


def _chunks(content: Content, ask: Ask, table: _Table, schema: pa.Schema) -> Iterator[Chunk]:
    with _opened(content) as book:
        rows = (row for row in book.rows(table.sheet, ask) if row.line >= table.first_line)
        following = list(islice(rows, _CELLS // len(schema)))
        while block := following:
            following = list(islice(rows, _CELLS // len(schema)))
            chunk = _chunk(block, table, schema, ask.options.hold_totals, not following)
            yield replace(chunk, details={THOUSANDTHS: True}) if book.has_thousandths else chunk


def _chunk(block: list[Row], table: _Table, schema: pa.Schema, holds_totals: bool, is_last: bool) -> Chunk:
    good, bad_lines = [], []
    for row in block:
        picked = Row(row.line, _picked(row, table.columns))
        if len(picked.filled) == len(row.filled):
            good.append(picked)
        else:
            bad_lines.append(BadLine(row.line, "\t".join(row.cells), "it has a value under no header"))
    rows = pa.record_batch([[row.cells[at] or None for row in good] for at in range(len(schema))], schema)
    numbers = np.array([row.line for row in good], np.int64)
    kept, strays = find_strays(rows, numbers, table.header.cells, holds_totals, is_last)
    return Chunk(rows.filter(kept), pa.array(numbers[kept]), [*bad_lines, *strays])


class _Book:
    def __init__(self, values: Any, formulas: Any) -> None:
        self._values, self._formulas = values, formulas
        self.has_thousandths = False

    def sheets(self, ask: Ask) -> list[str]:
        sheets = self._values.worksheets
        if (wanted := ask.options.sheet) is None:
            return [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
        names = [sheet.title for sheet in sheets]
        if not (found := [name for name in names if name.strip().lower() == wanted.strip().lower()]):
            raise Refused(f'it has no sheet "{wanted}". {suggest(wanted, names, "sheets")}')
        return found[:1]

    def rows(self, sheet: str, ask: Ask) -> Iterator[Row]:
        """Those that are not blank."""
        formulas = self._cells(self._formulas, sheet) if self._formulas else None
        for line, cells in enumerate(self._cells(self._values, sheet), start=1):
            if line > _LAST_ROW:
                raise Refused(f'its sheet "{sheet}" has over the {_LAST_ROW:,} rows of a workbook. Send it as CSV.')
            written = next(formulas) if formulas else cells
            row = Row(line, [cell_text(cell, formula) for cell, formula in zip(cells, written, strict=True)])
            self.has_thousandths = self.has_thousandths or any(map(is_thousandths, cells))
            if row.span and line > (ask.options.skip_rows or 0):
                yield row

    @staticmethod
    def _cells(book: Any, name: str) -> Iterator[Any]:
        sheet = book[name]
        # Some writers state a size that is too small, and openpyxl would stop there.
        sheet.reset_dimensions()
        rows = sheet.iter_rows()
        while True:
            with warnings.catch_warnings(action="ignore"):
                some = list(islice(rows, 64))
            if not some:
                return
            yield from some


@contextmanager
def _opened(content: Content) -> Iterator[_Book]:
    try:
        with ExitStack() as stack:
            file = stack.enter_context(content.path.open("rb"))
            archive = zipfile.ZipFile(file)
            limits.verify_unpacked(sum(member.file_size for member in archive.infolist()), content.length)
            if "[Content_Types].xml" not in archive.namelist():
                raise Refused("it is a zip archive, not a workbook. Unpack it.")
            load = partial(openpyxl.load_workbook, read_only=True, keep_links=False)
            with warnings.catch_warnings(action="ignore"):
                second = load(stack.enter_context(content.path.open("rb"))) if _has_formulas(archive) else None
                book = _Book(load(file, data_only=True), second)
            yield book
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise Refused(f"it cannot be read as an XLSX workbook ({error}). Have it sent again.") from error


def _has_formulas(archive: zipfile.ZipFile) -> bool:
    for name in archive.namelist():
        if "worksheets/" in name:
            with archive.open(name) as member:
                rest = b""
                while block := member.read(limits.MIB):
                    if _FORMULA.search(rest + block):
                        return True
                    rest = block[-16:]
    return False
