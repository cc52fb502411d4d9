"""The sheets of a workbook in the format of Excel 97 to 2003."""

import io
import struct
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import IO, Any

import xlrd
import xlrd.compdoc
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from dq_assets.sources.files.formats.sheet_cells import Arrangement, Sheet, cell_text, superscript

DAMAGE = (xlrd.XLRDError, xlrd.compdoc.CompDocError, struct.error, AssertionError)


def sheets_of(file: IO[bytes]) -> list[Sheet]:
    book = xlrd.open_workbook(file_contents=file.read(), formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    return [
        Sheet(sheet.name, not sheet.visibility, partial(_rows, book, sheet), partial(_arrangement, sheet))
        for sheet in book.sheets()
    ]


def _rows(book: Any, sheet: Any) -> Iterator[tuple[int, Mapping[int, str]]]:
    epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH

    def text(cell: Any, runs: list[tuple[int, int]] | None) -> str:
        if runs:
            fonts = [book.font_list[font] for _, font in runs]
            parts = [cell.value[start:end] for (start, _), (end, _) in pairwise([*runs, (None, None)])]
            raised = (superscript(one) if font.escapement == 1 else one for one, font in zip(parts, fonts, strict=True))
            return str(cell.value[: runs[0][0]] + "".join(raised))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code[cell.value])
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return cell_text(bool(cell.value))
        given = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        unnamed = "yyyy-mm-dd" if cell.ctype == xlrd.XL_CELL_DATE else ""
        return cell_text(cell.value, (given and given.format_str) or unnamed, epoch)

    for number, cells in enumerate(sheet.get_rows(), start=1):
        runs = sheet.rich_text_runlist_map
        yield number, {at: text(one, runs.get((number - 1, at))) for at, one in enumerate(cells) if one.value != ""}


def _arrangement(sheet: Any) -> Arrangement:
    return Arrangement(
        [(top + 1, left, bottom, right - 1) for top, bottom, left, right in sheet.merged_cells],
        [at + 1 for at, row in sheet.rowinfo_map.items() if row.hidden],
        [at for at, column in sheet.colinfo_map.items() if column.hidden],
    )
