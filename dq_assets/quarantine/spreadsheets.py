"""Rows of text as a CSV file or a workbook that a spreadsheet shows, and saves, as that same text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dq_assets.errors import ProjectError
from dq_assets.spec.columns import ROW_ID

Cells = Sequence[str | None]

_LONGEST_CELL = 32_000
_MOST_ROWS = (1 << 20) - 1
_CUT = " [cut short: too long for a cell]"
# A spreadsheet shows and saves a longer number with an exponent.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_WORD_VALUE = re.compile(r"(true|false)\s*$|(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz]).*\d", re.I)
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")


class Number(str):
    """The text of a number, as opposed to text that looks like one. A spreadsheet may save it with other zeros."""


def is_workbook(path: Path) -> bool:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ProjectError(f"{path} must end in .csv or .xlsx, which says how it is written.", fix="Save it as one.")
    return path.suffix.lower() == ".xlsx"


def write_sheet(path: Path, header: Sequence[str], rows: Sequence[Cells]) -> None:
    content = _workbook([header, *rows]) if is_workbook(path) else _csv([header, *rows])
    try:
        path.write_bytes(content)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise ProjectError(
            f"{path} cannot be written ({error.strerror}).", fix="Name a file in a folder that exists."
        ) from error


def read_sheet(path: Path) -> list[list[str | None]]:
    """The header, and then the rows. A blank cell is None, and one from a CSV export has yet to be `unguarded`."""
    try:
        return _from_workbook(path) if is_workbook(path) else _from_csv(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
        raise ProjectError(
            f"{path} cannot be read ({error.strerror}).", fix="Name a file that was exported."
        ) from error


def unguarded(text: str | None) -> str | None:
    return text and text.removeprefix("'")


def comparable(text: str | None) -> str:
    """The same for a cell as it was written and as any spreadsheet saves it again."""
    text = (text or "").removesuffix(_CUT)[:_LONGEST_CELL]
    while "_x" in text and (plain := _unescaped(text)) != text:
        text = plain
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text


def is_cut(text: str | None) -> bool:
    return _CUT in (text or "")


def _csv(rows: Iterable[Cells]) -> bytes:
    file = io.StringIO()
    csv.writer(file).writerows(map(_guarded, row) for row in rows)
    # Excel takes a file for UTF-8 only by its byte order mark.
    return file.getvalue().encode("utf-8-sig")


def _guarded(text: str | None) -> str:
    """CSV has no types, so an apostrophe goes before whatever a spreadsheet would compute or convert."""
    if text is None:
        return ""
    is_word = re.match(r"[^\W\d]", text) and not _WORD_VALUE.match(text)
    is_short_number = isinstance(text, Number) and len(text) <= 11 and _NUMBER.fullmatch(text)
    return text if is_word or is_short_number or _WHOLE_NUMBER.fullmatch(text) else f"'{text}"


def _from_csv(path: Path) -> list[list[str | None]]:
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ProjectError(
            f"{path} is not UTF-8, and may have lost characters.", fix='Save it as "CSV UTF-8", or export to .xlsx.'
        ) from error
    delimiter = re.search(r"[,;\t]|$", text)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=(delimiter and delimiter[0]) or ",", strict=True)
    try:
        return [[cell or None for cell in row] for row in reader]
    except csv.Error as error:
        raise ProjectError(f"{path}:{reader.line_num}: this is not CSV ({error}).", fix="Check its quotes.") from error


def _workbook(rows: Sequence[Cells]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    if len(rows) > _MOST_ROWS:
        raise ProjectError(
            f"A sheet holds {_MOST_ROWS:,} rows, and there are more.", fix="Export to .csv, or use --where."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("held rows")
    sheet.freeze_panes = "B2"
    for at in range(len(rows[0])):
        widest = max(len(row[at] or "") for row in rows[:200])
        sheet.column_dimensions[get_column_letter(at + 1)].width = min(widest, 48) + 2

    def cell(text: str | None) -> object:
        escaped = _UNWRITABLE.sub(lambda odd: f"_x{ord(odd[0]):04X}_", (text or "")[:_LONGEST_CELL])
        made = WriteOnlyCell(sheet, escaped + _CUT * (len(text or "") > _LONGEST_CELL) or None)
        # The format keeps what is typed into the cell text as well.
        made.number_format, made.data_type = "@", "s" if text else "n"
        return made

    for row in rows:
        sheet.append([cell(text) for text in row])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def _from_workbook(path: Path) -> list[list[str | None]]:
    from openpyxl import load_workbook

    from dq_assets.sources.files.formats.sheet_cells import cell_text

    try:
        with warnings.catch_warnings(action="ignore"):
            books = [load_workbook(path, data_only=computed) for computed in (True, False)]
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, SyntaxError) as error:
        raise ProjectError(f"{path} cannot be read as a workbook ({error}).", fix="Save it as .xlsx again.") from error
    exported = [at for at, sheet in enumerate(books[0].worksheets) if _has_ids(sheet)] or [0]
    if exported[1:]:
        names = " and ".join(f'"{books[0].worksheets[at].title}"' for at in exported)
        raise ProjectError(
            f"{path} has held rows on the sheets {names}.", fix="Delete all but the one that you edited."
        )
    values, formulas = (book.worksheets[exported[0]] for book in books)
    rows = []
    for row, written in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
        for cell, formula in zip(row, written, strict=True):
            if formula.data_type == "f" and (cell.value is None or cell.data_type == "e"):
                result = f"gives {cell.value}" if cell.value else "has no result"
                raise ProjectError(f"{path}: the formula in {cell.coordinate} {result}.", fix="Put a value there.")
            if isinstance(cell.value, int | float) and abs(cell.value) >= 1e15:
                raise ProjectError(
                    f"{path}: {cell.coordinate} is a number of over 15 digits, and a spreadsheet keeps no more than "
                    "that.",
                    fix="Format the cell as text, and type it again.",
                )
        texts = [_unescaped(cell_text(cell.value, cell.number_format or "")) for cell in row]
        rows.append([text or None for text in texts])
    return rows


def _has_ids(sheet: Any) -> bool:
    return any(unguarded(str(cell.value)) == ROW_ID for row in sheet.iter_rows(max_row=1) for cell in row)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda code: code[0] if 0xD800 <= int(code[1], 16) < 0xE000 else chr(int(code[1], 16)), text)
