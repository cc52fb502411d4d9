"""Typed pieces of SQL that Spark and delta-rs read alike, and making two of them comparable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Literal
from zoneinfo import ZoneInfo

import pyarrow as pa

from dq_assets.spec.types import TIMESTAMP

Sort = Literal["integer", "decimal", "float", "text", "date", "timestamp", "boolean", "null", "nested value"]
EXACT: tuple[Sort, ...] = ("integer", "decimal")
NUMBERS: tuple[Sort, ...] = (*EXACT, "float")

_SORTS: dict[pa.DataType, Sort] = {
    pa.string(): "text",
    pa.date32(): "date",
    TIMESTAMP: "timestamp",
    pa.bool_(): "boolean",
}
_MOST_DIGITS = 38
_YEARS = range(1680, 2260)


class NotPortable(Exception):
    """Says what a condition does, as the rest of a sentence that starts with "it"."""


@dataclass(frozen=True)
class Value:
    sql: str
    sort: Sort
    whole: int = 0
    """The digits that an exact number may have before the point."""
    scale: int = 0
    literal: str | None = None


def column(sql: str, dtype: pa.DataType) -> Value:
    if pa.types.is_integer(dtype):
        return Value(sql, "integer", len(str(2 ** (dtype.bit_width - 1))))
    if pa.types.is_decimal(dtype):
        return Value(sql, "decimal", dtype.precision - dtype.scale, dtype.scale)
    if pa.types.is_floating(dtype):
        return Value(sql if dtype == pa.float64() else f"CAST({sql} AS DOUBLE)", "float")
    return Value(sql, _SORTS.get(dtype, "nested value"))


def number(written: str) -> Value:
    """delta-rs would take a literal with a point for a double, where Spark takes it for a decimal."""
    if "e" in written.lower():
        return Value(written, "float", literal=written)
    plain = format(Decimal(written), "f")
    whole, _, fraction = plain.lstrip("-").partition(".")
    if not fraction and abs(int(plain)) < 2**63:
        return Value(plain, "integer", len(whole), literal=plain)
    return as_decimal(Value(f"'{plain}'", "decimal", len(whole), len(fraction), plain), force=True)


def text(value: str) -> Value:
    """Only Spark reads a backslash as an escape, its versions differ on a doubled quote, and it expands `${x}`."""
    if re.search(r"[\x00\ud800-\udfff]", value):
        raise NotPortable("has text with a character that cannot be stored")
    spare = (chr(code) for code in (*b"~`!#@", *range(0xA1, 0x3000)) if chr(code) not in value)
    marks = {char: next(spare) for char in ("\\", "'", "$") if (char if char != "$" else "${") in value}
    sql = f"'{value.translate({ord(char): mark for char, mark in marks.items()})}'"
    for char, mark in marks.items():
        sql = f"replace({sql}, '{mark}', chr({ord(char)}))"
    return Value(sql, "text", literal=value)


def moment(written: str, sort: Sort, timezone: str) -> Value:
    """A time has its offset, or each Spark session would read it in a zone of its own."""
    clock = r"([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?" if sort == "timestamp" else ""
    try:
        if not re.fullmatch(rf"\d{{4}}-\d\d-\d\d{clock}", written):
            raise ValueError(written)
        if sort == "date":
            return Value(f"DATE '{date.fromisoformat(written)}'", "date", literal=written)
        time = datetime.fromisoformat(written)
        time = (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(timezone))).astimezone(UTC)
    except (ValueError, OverflowError):
        raise NotPortable(f"takes '{written}' for a {sort}, which is not one in ISO 8601 form") from None
    if time.year not in _YEARS:
        raise NotPortable(f"has the time '{written}', and delta-rs is sure to read only those from 1680 to 2259")
    return Value(f"'{time.isoformat()}'", "timestamp", literal=written)


def as_decimal(value: Value, force: bool = False) -> Value:
    """delta-rs lets an integer overflow in silence."""
    if value.sort != "integer" and not force:
        return value
    verify_digits(value.whole, value.scale)
    return replace(
        value, sql=f"CAST({value.sql} AS DECIMAL({value.whole + value.scale},{value.scale}))", sort="decimal"
    )


def as_float(value: Value) -> Value:
    if value.sort == "decimal" and value.literal is None:
        raise NotPortable("mixes a decimal with a float, and the two round that differently")
    if value.sort not in EXACT:
        return value
    if value.literal is None:
        return Value(f"CAST({value.sql} AS DOUBLE)", "float")
    return Value(
        value.literal if abs(Decimal(value.literal)) < 2**53 else f"{value.literal}E0", "float", literal=value.literal
    )


def verify_digits(whole: int, scale: int) -> None:
    if whole + scale > _MOST_DIGITS:
        raise NotPortable(f"needs a number of over {_MOST_DIGITS} digits, which Spark rounds and delta-rs does not")


def alike(values: Sequence[Value], timezone: str) -> list[Value]:
    """The values in one sort, but for NULLs."""
    sorts = {value.sort for value in values} - {"null"}
    times: tuple[Sort, ...] = ("timestamp", "date")
    for sort in times:
        others = [value for value in values if value.sort not in (sort, "null")]
        if sort in sorts and all(value.literal is not None and value.sort in ("text", "date") for value in others):
            return [moment(value.literal or "", sort, timezone) if value in others else value for value in values]
    if sorts <= {*EXACT}:
        verify_digits(max(value.whole for value in values), max(value.scale for value in values))
    elif sorts <= {*NUMBERS}:
        return list(map(as_float, values))
    elif len(sorts) > 1 or "nested value" in sorts:
        mixed = " with ".join(f"{value.sql[:40]} ({value.sort})" for value in values[:3] if value.sort != "null")
        raise NotPortable(f"mixes {mixed}, and the two convert those differently. Give them one type in the schema")
    return list(values)


def compared(left: Value, operator: str, right: Value) -> str:
    """The two are `alike`."""
    sql = f"{_ordered(left).sql} {operator} {_ordered(right).sql}"
    fixed = [value for value in (left, right) if value.sort == "timestamp" and value.literal]
    if not fixed:
        return sql
    if len(fixed) > 1:
        raise NotPortable("compares two fixed times")
    # Beside a fixed time, delta-rs casts to nanoseconds, and raises on a year that those do not reach.
    time = right if left in fixed else left
    year = f"extract(YEAR FROM {time.sql})"
    reached = f"CASE WHEN {year} >= {_YEARS.start - 1} AND {year} <= {_YEARS.stop} THEN {time.sql} END"
    exact, by_year = [reached, fixed[0].sql], [year, fixed[0].sql[1:5]]
    tests = (f" {operator} ".join(sides if time is left else sides[::-1]) for sides in (exact, by_year))
    return f"coalesce({', '.join(f'({test})' for test in tests)})"


def _ordered(value: Value) -> Value:
    """delta-rs puts a NaN whose sign bit is set below every number, and at times tells -0.0 from 0.0."""
    is_open = value.sort == "float" and value.literal is None
    return replace(value, sql=f"nanvl({value.sql} + 0, CAST('NaN' AS DOUBLE))") if is_open else value
