"""A spreadsheet's cell as the text of its value, and what each kind of workbook gives of a sheet."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import WINDOWS_EPOCH, from_excel

_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_ZEROS = re.compile(r'0(0|[- ]|\\\D|"\D")*')
_NOISE = Decimal(10) ** 12


class Number(str):
    """The text of a cell that holds a number, and so has a decimal point whatever its file's text is like."""


@dataclass(frozen=True)
class Arrangement:
    """Rows count from 1, and columns from 0."""

    merges: Sequence[tuple[int, int, int, int]] = ()
    """The first row, first column, last row and last column of each."""
    hidden_rows: Collection[int] = ()
    hidden_columns: Collection[int] = ()


@dataclass(frozen=True)
class Sheet:
    name: str
    is_visible: bool
    rows: Callable[[], Iterator[tuple[int, Mapping[int, str]]]]
    """In order, the number of each row and its texts by column."""
    arrangement: Callable[[], Arrangement]


def cell_text(value: object, number_format: str = "", epoch: datetime = WINDOWS_EPOCH) -> str:
    """A number that is formatted as a date is one, unless there is no such date."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        is_date, is_duration = _kind_of(number_format)
        if is_duration or (is_date and value >= 0):
            with suppress(OverflowError, ValueError):
                return cell_text(from_excel(value, epoch, timedelta=is_duration))
        return Number(_number(value, number_format))
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        clock = (datetime.min + seconds).time().isoformat()[6:]  # noqa: DTZ901
        return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{clock}"
    return str(value)


def superscript(text: str) -> str:
    """A footnote's mark is thus no digit of the number before it."""
    return text.translate(_RAISED)


def unescaped(text: str) -> str:
    """XLSX writes a character that XML lacks as _x000D_."""
    if "_x" not in text:
        return text
    return re.sub(r"_x((?![dD][89a-fA-F])[0-9a-fA-F]{4})_", lambda code: chr(int(code[1], 16)), text)


def is_thousandths(text: str) -> bool:
    return isinstance(text, Number) and text[-4:-3] == "." and bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text))


@lru_cache(maxsize=1024)
def _kind_of(number_format: str) -> tuple[bool, bool]:
    return is_date_format(number_format), is_timedelta_format(number_format)


def _number(value: int | float, number_format: str) -> str:
    """Excel shows 15 digits. Where that many make a short number, the rest are the noise of binary arithmetic."""
    exact = Decimal(repr(value))
    if isinstance(value, float) and exact.is_finite():
        shown = Decimal(f"{value:.15g}").normalize()
        is_noise = len(shown.as_tuple().digits) <= 12 and abs(shown) < _NOISE
        exact = shown if is_noise else exact.normalize()
    text = format(exact, "f") if abs(exact.adjusted()) < 40 else repr(value)
    # A format of zeros is how a sheet keeps those that lead a postcode.
    return text.zfill(number_format.count("0")) if text.isdigit() and _ZEROS.fullmatch(number_format) else text
