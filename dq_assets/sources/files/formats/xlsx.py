"""The sheets of an XLSX workbook.

openpyxl and not the faster calamine, which allocates every cell up to the furthest one and gives no number formats.
This is the one module that uses its inner parser. Its public reader drops a row that is out of order, turns a number
that is no date into #VALUE!, loses an escaped underscore, and streams no merged cells.
"""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice, pairwise
from typing import IO, Any
from xml.etree.ElementTree import ParseError

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from dq_assets.sources.files import limits
from dq_assets.sources.files.formats.sheet_cells import Arrangement, Sheet, cell_text, superscript, unescaped

DAMAGE = (zipfile.BadZipFile, zlib.error, ParseError, SyntaxError)

_MAIN = f"{{{SHEET_MAIN_NS}}}"
_RAISED = f"{_MAIN}rPr/{_MAIN}vertAlign[@val='superscript']"
_TAG = re.compile(rb"<(?:\w+:)?(row|col|mergeCell)\s([^>]*)>")
_ATTRIBUTE = re.compile(rb"""(\w+)\s*=\s*["']([^"']*)""")
_EAST_ASIAN_DATES = (*range(27, 37), *range(50, 59))


def sheets_of(file: IO[bytes]) -> list[Sheet]:
    reader: Any = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
    with warnings.catch_warnings(action="ignore"):
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(reader.archive, reader.wb)
        found = [(sheet, rel) for sheet, rel in reader.parser.find_sheets() if "chartsheet" not in rel.Type]
    strings = list(_shared_strings(reader))
    parts = [(sheet, _Part(reader, rel.target, strings)) for sheet, rel in found if rel.target in reader.valid_files]
    return [Sheet(sheet.name, sheet.state == "visible", part.rows, part.arrangement) for sheet, part in parts]


def _shared_strings(reader: Any) -> Iterator[str]:
    if (part := reader.package.find(SHARED_STRINGS)) is None:
        return
    with reader.archive.open(part.PartName[1:]) as source:
        for _, node in iterparse(source):
            if node.tag == f"{_MAIN}si":
                yield _rich_text(node)
                node.clear()


def _rich_text(node: Any) -> str:
    whole = node.findtext(f"{_MAIN}t") or ""
    for run in node.findall(f"{_MAIN}r"):
        text, is_raised = run.findtext(f"{_MAIN}t") or "", run.find(_RAISED) is not None
        whole += superscript(text) if is_raised else text
    return str(whole)


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Any) -> Any:
        """A formula stands in for a result that was never computed."""
        cell: Any = super().parse_cell(element)
        if element.get("t") == "inlineStr" and (inline := element.find(f"{_MAIN}is")) is not None:
            cell["value"] = _rich_text(inline)
        if (formula := element.find(FORMULA_TAG)) is not None:
            is_uncomputed = cell["value"] is None and cell["data_type"] != "str"
            if is_uncomputed or (formula.text and formula.get("t") == "shared"):
                written = self.parse_formula(element)  # type: ignore[no-untyped-call]
                cell["value"] = str(getattr(written, "text", written)) if is_uncomputed else cell["value"]
        return cell


class _Part:
    def __init__(self, reader: Any, path: str, strings: list[str]) -> None:
        self._reader, self._path, self._strings = reader, path, strings

    def rows(self) -> Iterator[tuple[int, Mapping[int, str]]]:
        return self._as_written() if self._survey[1] else iter(sorted(self._as_written(), key=lambda row: row[0]))

    def arrangement(self) -> Arrangement:
        return self._survey[0]

    def _as_written(self) -> Iterator[tuple[int, Mapping[int, str]]]:
        epoch, formats = self._reader.wb.epoch, self._formats
        with self._reader.archive.open(self._path) as source:
            parser: Any = _Parser(source, self._strings, data_only=True)
            rows = parser.parse()
            while True:
                with warnings.catch_warnings(action="ignore"):
                    some = list(islice(rows, 64))
                parser.row_dimensions.clear()
                if not some:
                    return
                for number, cells in some:
                    texts = {
                        cell["column"] - 1: unescaped(
                            cell_text(cell["value"], formats.get(cell["style_id"], ""), epoch)
                        )
                        for cell in cells
                        if cell["value"] is not None
                    }
                    yield number, texts

    @cached_property
    def _formats(self) -> dict[int, str]:
        book = self._reader.wb
        known = dict.fromkeys(_EAST_ASIAN_DATES, "yyyy-mm-dd") | BUILTIN_FORMATS
        known |= dict(enumerate(book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
        return {at: known.get(style.numFmtId, "") for at, style in enumerate(book._cell_styles)}

    @cached_property
    def _survey(self) -> tuple[Arrangement, bool]:
        """Merged cells are listed after all the rows. Also whether the rows are in order."""
        merges, rows, columns, numbers, rest = [], [], list[int](), [0], b""
        with self._reader.archive.open(self._path) as source:
            while block := source.read(limits.MIB):
                end = (data := rest + block).rfind(b">") + 1
                for tag, written in _TAG.findall(data, 0, end):
                    given = dict(_ATTRIBUTE.findall(written))
                    is_hidden = given.get(b"hidden") in (b"1", b"true")
                    if tag == b"row":
                        numbers.append(int(float(given.get(b"r", numbers[-1] + 1))))
                        rows += [numbers[-1]] if is_hidden else []
                    elif tag == b"mergeCell":
                        left, top, right, bottom = (one or 1 for one in range_boundaries(given[b"ref"].decode()))
                        merges.append((top, left - 1, bottom, right - 1))
                    elif is_hidden:
                        columns += range(int(given[b"min"]) - 1, min(int(given[b"max"]), limits.SHEET_COLUMNS))
                if len(rest := data[end:]) > limits.LONGEST_RECORD:
                    raise limits.too_long(numbers[-1])
        return Arrangement(merges, rows, columns), all(above <= own for above, own in pairwise(numbers))
