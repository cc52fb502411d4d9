"""Casts to and from intervals and TIME."""

import re
from collections.abc import Callable
from decimal import Decimal

from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.typed.constructors import conversion, literal, once, retyped, string
from dq_assets.sql.typed.datatypes import CALENDAR, STRING, Type, decimal, held_as
from dq_assets.sql.typed.epoch_time import MICROS, SECOND, plain, quotient, widened
from dq_assets.sql.typed.intervals import LIMITS, SEPARATORS, SIZES, fields_of, read_calendar, read_fields
from dq_assets.sql.typed.values import Literal, Value

Cast = Callable[..., Value]
_COUNTED = ("YEAR_MONTH", "DAY_TIME")
_FRACTION = (
    "CASE WHEN a % 1000000 = 0 THEN '' "
    "ELSE '.' || regexp_replace(lpad(CAST(abs(a % 1000000) AS VARCHAR), 6, '0'), '0+$', '') END"
)


def convert(value: Value, to: Type, cast: Cast) -> Value | None:
    source = value.type
    if source == STRING:
        return _time_literal(value, to) if to.kind == "TIME" else once(lambda x: _read(x, to), value)
    if to == STRING:
        return in_python(STRING, _calendar_text, value, fails=None) if source == CALENDAR else _written(value)
    if source.kind == to.kind and to.kind in _COUNTED:
        size = SIZES[to.names[1]]
        is_finer = to.names[1] == "SECOND" or size <= SIZES[source.names[1]]
        return retyped(value, to) if is_finer else plain(to, f"a - a % {size}", value)
    if source.kind in (*_COUNTED, "TIME") and (to.is_integer or to.is_decimal):
        unit = source.names[1] if source.names else "SECOND"
        return cast(seconds_in(value) if unit == "SECOND" and to.is_decimal else quotient(value, SIZES[unit]), to)
    if to.kind in _COUNTED and (source.is_integer or source.is_decimal):
        return once(lambda x: conversion(_counted(x, to, cast), x, f"cannot be cast to {to}"), value)
    return None


def seconds_in(micros: Value) -> Value:
    return plain(decimal(19, 6), "CAST(a AS DECIMAL(19, 0)) * 0.000001", micros)


def _counted(number: Value, to: Type, cast: Cast) -> Value:
    """To the nearest month or microsecond."""
    product = plain(decimal(38, 6), f"a * {SIZES[to.names[1]]}", cast(number, decimal(25, 6), lenient=True))
    return retyped(cast(cast(product, decimal(32, 0), lenient=True), held_as(to), lenient=True), to)


def _written(value: Value) -> Value:
    units = fields_of(value.type) if value.type.names else ("HOUR", "MINUTE", "SECOND")
    digits = f"CAST(abs(a // {SIZES[units[0]]}) AS VARCHAR)"
    is_padded = units[0] in ("HOUR", "MINUTE", "SECOND")
    parts = [f"CASE WHEN abs(a // {SIZES[units[0]]}) < 10 THEN '0' ELSE '' END", digits] if is_padded else [digits]
    for unit in units[1:]:
        digits = f"CAST(abs(a // {SIZES[unit]} % {LIMITS[unit]}) AS VARCHAR)"
        parts += [f"'{SEPARATORS[unit]}'", digits if unit == "MONTH" else f"lpad({digits}, 2, '0')"]
    if units[-1] == "SECOND":
        parts.append(_FRACTION)
    if value.type.kind == "TIME":
        return plain(STRING, " || ".join(parts), value)
    template = " || ".join(["b", "CASE WHEN a < 0 THEN '-' ELSE '' END", *parts, "c"])
    return plain(
        STRING,
        template,
        widened(value),
        string("INTERVAL '"),
        string(f"' {' TO '.join(dict.fromkeys(value.type.names))}"),
    )


def _calendar_text(value: dict[str, int]) -> str:
    amounts = dict(zip(("YEAR", "MONTH"), divmod(Decimal(value["months"]), 12), strict=True))
    amounts["DAY"] = Decimal(value["days"])
    amounts["HOUR"], rest = divmod(Decimal(value["micros"]), MICROS["HOUR"])
    amounts["MINUTE"], rest = divmod(rest, MICROS["MINUTE"])
    amounts["SECOND"] = rest / SECOND
    return " ".join(f"{amount:f} {unit.lower()}s" for unit, amount in amounts.items() if amount) or "0 seconds"


def _read(text: Value, to: Type) -> Value:
    if to == CALENDAR:
        return in_python(CALENDAR, read_calendar, text, fails=None)
    if isinstance(text.op, Literal) and (amount := read_fields(str(text.op.value), *to.names)) is not None:
        return literal(amount, to)
    found = in_python(to, read_fields, text, *map(string, to.names), fails=None)
    return conversion(found, text, f"cannot be cast to {to}")


def _time_literal(text: Value, to: Type) -> Value:
    if not isinstance(text.op, Literal):
        raise Unsupported("a cast to TIME", "Spark refuses it too by default. Use a timestamp or an interval.")
    found = re.fullmatch(r"\s*T?([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d)(?:\.(\d*))?)?\s*", str(text.op.value))
    if not found:
        raise Invalid(f'has "{text.op.value}", which is no TIME. Write such as 14:30:00.')
    hour, minute, second, fraction = found.groups("0")
    micros = int(fraction[: to.precision].ljust(6, "0"))
    return literal(((int(hour) * 60 + int(minute)) * 60 + int(second)) * SECOND + micros, to)
