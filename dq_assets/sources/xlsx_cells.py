"""A spreadsheet's cell as the text of its value."""

import re
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F)_")
_NOISE = Decimal(10) ** 12


def cell_text(cell: Any, written: Any) -> str:
    """`written` is the same cell with its formula, which stands in for a result that was never computed."""
    value = cell.value
    if value is None:
        is_uncomputed = written.data_type == "f" and cell.data_type != "str"
        return str(getattr(written.value, "text", written.value)) if is_uncomputed else ""
    if isinstance(value, str):
        return _ESCAPED.sub(lambda code: chr(int(code[1], 16)), value) if "_x" in value else value
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number(value, cell.number_format or "")
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        clock = (datetime.min + seconds).time().isoformat()[6:]  # noqa: DTZ901
        return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{clock}"
    return str(value)


def is_thousandths(cell: Any) -> bool:
    return isinstance(cell.value, float) and bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", _number(cell.value, "")))


def _number(value: int | float, number_format: str) -> str:
    """Excel shows 15 digits. Where that many make a short number, the rest are the noise of binary arithmetic."""
    exact = Decimal(repr(value))
    if isinstance(value, float) and exact.is_finite():
        shown = Decimal(f"{value:.15g}").normalize()
        is_noise = len(shown.as_tuple().digits) <= 12 and abs(shown) < _NOISE
        exact = shown if is_noise else exact.normalize()
    text = format(exact, "f") if abs(exact.adjusted()) < 40 else repr(value)
    # A format of zeros is how a sheet keeps those that lead a postcode.
    return text.zfill(len(number_format)) if text.isdigit() and set(number_format) == {"0"} else text
