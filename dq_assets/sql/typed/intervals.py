"""Reading intervals from text, and the parts of an interval's value."""

import re
from decimal import Decimal

from dq_assets.sql.errors import Invalid
from dq_assets.sql.typed.constructors import case, conversion, field, literal, not_null, once, retyped, sql
from dq_assets.sql.typed.datatypes import CALENDAR, INT, UNITS, Type, held_as, interval_of
from dq_assets.sql.typed.epoch_time import DAY, MICROS, MONTHS, known, plain
from dq_assets.sql.typed.values import Sql, Value

SIZES = {**MONTHS, **MICROS}
"""Of each unit, in months or in microseconds."""
SEPARATORS = {"MONTH": "-", "HOUR": " ", "MINUTE": ":", "SECOND": ":"}
"""What comes before each field, unless it is the first."""
LIMITS = {"MONTH": 12, "HOUR": 24, "MINUTE": 60, "SECOND": 60}
_UNIT = "YEAR|MONTH|WEEK|DAY|HOUR|MINUTE|SECOND|MILLISECOND|MICROSECOND"
_AMOUNT = rf"([+-]?)\s*(\d+\.?\d{{0,9}}|\.\d{{1,9}})\s+({_UNIT})S?(?:\s+|$)"
_QUALIFIED = r"""([+-]?)\s*['"]([^'"]*)['"]\s*(\w+)(?:\s+TO\s+(\w+))?"""
_BLANKS = "".join(map(chr, range(33)))
_IF_WHOLE = "CASE WHEN a IS NOT NULL AND b IS NOT NULL AND c IS NOT NULL THEN {} END"
_CALENDAR = _IF_WHOLE.format("struct_pack(months := a, days := b, micros := c)")
_CALENDAR_ON_CLUSTER = _IF_WHOLE.format("named_struct('months', a, 'days', b, 'micros', c)")
_FIELD_OF = {"WEEK": "DAY", "MILLISECOND": "SECOND", "MICROSECOND": "SECOND"}


def interval_literal(written: str) -> Value:
    """Of such as `1 DAY 2 HOURS`, `'1 day'` or `-'1-2' YEAR TO MONTH`."""
    text = re.sub(r"(?s)/\*.*?\*/|--[^\n]*\n", " ", written).upper().strip()
    if (found := re.fullmatch(_QUALIFIED, text)) and found[4]:
        dtype = interval_of(found[3], found[4])
        amount = read_fields(f"INTERVAL {text}", *dtype.names)
    elif amounts := _amounts(_unquoted(text)):
        units = sorted((_FIELD_OF.get(unit, unit) for unit, _ in amounts), key=UNITS.index)
        if (units[0] in MONTHS) != (units[-1] in MONTHS):
            raise Invalid(
                f"has INTERVAL {written}, but no interval has both months and days. Add two, one after the other."
            )
        dtype, amount = interval_of(units[0], units[-1]), sum(size for _, size in amounts)
    else:
        amount = None
    if amount is None or not _fits(amount, dtype.names[0]):
        raise Invalid(
            f"has INTERVAL {written}, which is no interval. Write such as 2 HOURS or '1 12:30' DAY TO MINUTE."
        )
    return literal(amount, dtype)


def read_fields(text: str, first: str, last: str) -> int | None:
    """The months or microseconds in such as `1 12:30` or `INTERVAL '1 12:30' DAY TO MINUTE`."""
    text, sign = text.upper().strip(_BLANKS), 1
    if found := re.fullmatch(rf"INTERVAL\s+{_QUALIFIED}", text):
        if (found[3], found[4] or found[3]) != (first, last):
            return None
        text, sign = found[2], -1 if found[1] == "-" else 1
    units = fields_of(interval_of(first, last))
    form = r"([+-]?)(\d+)" + "".join(rf"{SEPARATORS[unit]}(\d\d?)" for unit in units[1:])
    if not (found := re.fullmatch(form + (r"(?:\.(\d{1,9}))?" if last == "SECOND" else "()"), text, re.ASCII)):
        return None
    minus, *digits, fraction = found.groups("")
    numbers = dict(zip(units, map(int, digits), strict=True))
    amount = sum(number * SIZES[unit] for unit, number in numbers.items()) + int(fraction.ljust(6, "0")[:6])
    amount *= -sign if minus == "-" else sign
    return amount if _fits(amount, first) and all(numbers[unit] < LIMITS[unit] for unit in units[1:]) else None


def read_calendar(text: str) -> dict[str, int] | None:
    """The months, days and micros in such as `1 month 2 hours`."""
    if not (amounts := _amounts(text.upper())):
        return None
    months = sum(size for unit, size in amounts if unit in MONTHS)
    days = sum(size for unit, size in amounts if unit in ("WEEK", "DAY")) // DAY
    micros = sum(size for unit, size in amounts if unit not in (*MONTHS, "WEEK", "DAY"))
    fits = _fits(months, "MONTH") and _fits(days, "MONTH") and _fits(micros, "SECOND")
    return {"months": months, "days": days, "micros": micros} if fits else None


def fields_of(dtype: Type) -> tuple[str, ...]:
    return UNITS[UNITS.index(dtype.names[0]) : UNITS.index(dtype.names[1]) + 1]


def interval(amount: Value, dtype: Type) -> Value:
    """Of a BIGINT of months or microseconds."""
    return retyped(_as_int(amount) if dtype.kind == "YEAR_MONTH" else amount, dtype)


def calendar(months: Value, days: Value, micros: Value) -> Value:
    return sql(CALENDAR, _CALENDAR, _as_int(months), _as_int(days), micros, cluster=_CALENDAR_ON_CLUSTER)


def calendar_parts(value: Value) -> list[Value]:
    """Its months, days and micros. Where it is NULL, so is at least one of them."""
    if isinstance(value.op, Sql) and value.op.duckdb == _CALENDAR:
        return list(value.args)
    return [case(not_null(value), field(retyped(value, held_as(CALENDAR)), at)) for at in range(3)]


def _as_int(number: Value) -> Value:
    if number.type == INT:
        return number
    if (amount := known(number)) is not None and _fits(amount, "MONTH"):
        return literal(amount, INT)
    return once(lambda x: conversion(plain(INT, "TRY_CAST(a AS INT)", x), x, "is too many for an interval"), number)


def _fits(amount: int, unit: str) -> bool:
    most: int = 2**31 if unit in MONTHS else 2**63
    return -most <= amount < most


def _unquoted(text: str) -> str:
    """A sign before a quoted number joins that within it."""

    def bare(found: re.Match[str]) -> str:
        return f" {'-' if (found[1] + found[2]).count('-') == 1 else ''}{found[3]} "

    return re.sub(r"""([+-]?)\s*['"]\s*([+-]?)([^'"]*)['"]""", bare, text)


def _amounts(text: str) -> list[tuple[str, int]]:
    """Each unit, with its amount in months or microseconds. None at all if the text has another form."""
    text, amounts, at = re.sub(r"^INTERVAL\s+", "", text.strip(_BLANKS)), [], 0
    while at < len(text):
        found = re.compile(_AMOUNT, re.ASCII).match(text, at)
        if not found or ("." in found[2] and found[3] != "SECOND"):
            return []
        amounts.append((found[3], int(Decimal(found[1] + found[2]) * SIZES[found[3]])))
        at = found.end()
    return amounts
