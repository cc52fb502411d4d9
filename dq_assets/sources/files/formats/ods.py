"""The sheets of an OpenDocument spreadsheet. It writes equal rows or cells once, with a count."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import IO, Any

import odfdo

from dq_assets.sources.files import limits
from dq_assets.sources.files.formats.sheet_cells import Arrangement, Number, Sheet, cell_text, superscript

DAMAGE = (zipfile.BadZipFile, zlib.error, SyntaxError)

_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_HIDDEN = ("collapse", "filter")


def sheets_of(file: IO[bytes]) -> list[Sheet]:
    document = odfdo.Document(io.BytesIO(data := file.read()))
    spaces = document.content.root.xpath("//text:s/@text:c")
    limits.verify_unpacked(sum(abs(int(str(count))) for count in spaces), len(data))
    _raise_superscripts(document.content.root)
    styles = document.content.root.xpath("//style:style[style:table-properties/@table:display='false']/@style:name")
    return [
        Sheet(
            str(table.name), table.style not in styles, partial(_rows, table, len(data)), partial(_arrangement, table)
        )
        for table in document.body.tables
    ]


def _raise_superscripts(root: Any) -> None:
    positions = "style:text-properties/@style:text-position"
    raised = f"starts-with({positions}, 'super') or number(substring-before({positions}, '%')) > 0"
    names = set(root.xpath(f"//style:style[{raised}]/@style:name"))
    for span in root.get_elements("//text:span") if names else ():
        if span.style in names:
            span.text = superscript(span.text)


def _runs(elements: list[Any], attribute: str, first: int) -> Iterator[tuple[range, Any]]:
    for element in elements:
        count = int(element.get_attribute_string(f"table:number-{attribute}-repeated") or 1)
        yield range(first, first := first + count), element


def _row_runs(table: Any) -> Iterator[tuple[range, Any]]:
    return _runs(table.get_elements("descendant::table:table-row[not(ancestor::table:table-cell)]"), "rows", 1)


def _rows(table: Any, packed: int) -> Iterator[tuple[int, Mapping[int, str]]]:
    size = 0
    for numbers, row in _row_runs(table):
        texts: dict[int, str] = {}
        for columns, cell in _runs(row.children, "columns", 0):
            if cell.tag == "table:table-cell" and (text := _text(cell)):
                limits.verify_width(columns.stop // 4)
                limits.verify_unpacked(size := size + len(numbers) * len(columns) * (len(text) + 4), packed)
                texts |= dict.fromkeys(columns, text)
        yield from ((number, texts) for number in (numbers if texts else ()))


def _text(cell: Any) -> str:
    given = {name.rpartition(":")[2]: value for name, value in cell.attributes.items() if name.startswith("office:")}
    shown = "\n".join(one.inner_text for one in cell.children if one.tag in ("text:p", "text:h"))
    kind = "string" if "error" in cell.attributes.values() else given.get("value-type")
    if kind in ("float", "percentage", "currency"):
        number = given["value"]
        is_padded = shown.isdigit() and shown.lstrip("0") == number
        return Number(shown) if is_padded else cell_text(int(number) if number.lstrip("-").isdigit() else float(number))
    if kind == "date":
        day = given["date-value"]
        return cell_text(datetime.fromisoformat(day)) if re.match(r"(?!0000)\d{4}-", day) else str(day)
    if kind == "time" and (found := _DURATION.fullmatch(given["time-value"])):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
        length = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        return cell_text(-length if found[1] else length).zfill(8)
    if kind == "boolean":
        return cell_text(given["boolean-value"] == "true")
    formula = cell.get_attribute_string("table:formula") if kind is None else None
    return str(given.get("string-value") or shown or (formula or "").removeprefix("of:"))


def _arrangement(table: Any) -> Arrangement:
    merges, hidden = [], list[int]()
    for numbers, row in _row_runs(table):
        is_hidden = row.get_attribute_string("table:visibility") in _HIDDEN
        hidden += range(numbers.start, min(numbers.stop, limits.SHEET_ROWS + 1)) if is_hidden else ()
        for columns, cell in _runs(row.children, "columns", 0) if row.xpath("*/@table:number-rows-spanned") else ():
            down, across = (
                int(cell.get_attribute_string(f"table:number-{one}-spanned") or 1) for one in ("rows", "columns")
            )
            if down * across > 1:
                merges.append((numbers.start, columns.start, numbers.start + down - 1, columns.start + across - 1))
    runs = _runs(table.get_elements("descendant::table:table-column"), "columns", 0)
    unseen = (own for own, one in runs if one.get_attribute_string("table:visibility") in _HIDDEN)
    return Arrangement(
        merges, hidden, [at for own in unseen for at in range(own.start, min(own.stop, limits.SHEET_COLUMNS))]
    )
