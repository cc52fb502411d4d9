"""round, bround, floor and ceil."""

import re
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import partial
from math import isfinite

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.numbers.decimals import OVERFLOWS, SHORT, power
from dq_assets.sql.lineage.untyped_text import whole_if
from dq_assets.sql.spark.decimals import opaque
from dq_assets.sql.typed.constructors import SAME, case, conversion, null, once, sql
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, DOUBLE, MOST_DIGITS, STRING, Type, as_decimal, decimal
from dq_assets.sql.typed.values import Value

ROUNDING = Family()
HALF_UP, HALF_EVEN, FLOOR, CEILING = "ROUND_HALF_UP", "ROUND_HALF_EVEN", "ROUND_FLOOR", "ROUND_CEILING"
_LONG = 100
"""Sail plans each copy of an operand anew, so one of more characters is named."""
_ON_DUCKDB = {
    HALF_UP: "round({}, places)",
    HALF_EVEN: "round_even({}, places)",
    FLOOR: "floor({})",
    CEILING: "ceil({})",
}


def rounded(mode: str, value: Value, places: int | None) -> Value:
    source = value.type
    if places is None:
        return null(_result_type(source, 0) if source.is_decimal else source)
    if source.is_decimal:
        return _decimal(mode, value, places)
    if source.is_float:
        return whole_if(cast(once(partial(_double, mode, places), cast(value, DOUBLE)), source), value)
    return value if places >= 0 else cast(_decimal(mode, cast(value, as_decimal(source)), max(places, -21)), source)


def _result_type(source: Type, places: int) -> Type:
    whole, scale = source.precision - source.scale + 1, max(min(source.scale, places), 0)
    return decimal(min(max(whole + scale, 1 - places), MOST_DIGITS), scale)


def _decimal(mode: str, value: Value, places: int) -> Value:
    source, to = value.type, _result_type(value.type, places)
    if places >= source.scale:
        return cast(value, to)
    if places <= -MOST_DIGITS:
        raise Unsupported(f"a rounding to {places} places", "Round to -37 or more.")
    may_overflow = places < 0 and source.precision - source.scale == MOST_DIGITS
    on_duckdb = _by_remainder(mode, source, places, guarded=False)
    if mode in (HALF_UP, HALF_EVEN) or not places:
        call = _ON_DUCKDB[mode].replace("places", str(places))
        on_duckdb = call.format("a")
        if source.precision > SHORT > source.scale + 1 and places >= 0:
            short = f"CAST({call.format(f'CAST(a AS DECIMAL({SHORT - 1}, {source.scale}))')} AS {to})"
            on_duckdb = f"CASE WHEN abs(a) < {10 ** (SHORT - 1 - source.scale)} THEN {short} ELSE {on_duckdb} END"
    is_a_cast = mode == HALF_UP and places >= 0
    on_cluster = opaque(f"CAST(a AS {to})") if is_a_cast else _by_remainder(mode, source, places, may_overflow)
    if value.size > _LONG and not is_a_cast:
        named = re.sub(r"\ba\b", "v", on_cluster)
        on_cluster = f"transform(array(a), v -> {named})[0]"
    return sql(to, on_duckdb, value, cluster=on_cluster, fails=OVERFLOWS if may_overflow else None)


def _by_remainder(mode: str, source: Type, places: int, guarded: bool) -> str:
    """It drops the remainder, and may then go one unit away from zero. If `guarded`, an overflow is NULL."""
    whole, unit, scale = source.precision - source.scale, power(-places), max(places, 0)
    rest, is_odd = (f"a % {unit}", f"a % {power(-places, 2)} <> a % {unit}") if -places < whole else ("a", "false")
    half = power(-places - 1, 5)
    tests = {
        HALF_UP: f"{rest} >= {half} OR {rest} <= -{half}",
        HALF_EVEN: f"{rest} > {half} OR {rest} < -{half} OR (({rest} = {half} OR {rest} = -{half}) AND {is_odd})",
        FLOOR: f"{rest} < 0",
        CEILING: f"{rest} > 0",
    }
    is_away = "false" if -places > whole and mode in (HALF_UP, HALF_EVEN) else tests[mode]
    kept = f"CAST(a - {rest} AS DECIMAL({max(whole + scale, 1)}, {scale}))"
    moved = f"{kept} + CASE WHEN a < 0 THEN -{unit} ELSE {unit} END"
    if guarded:
        last = 10**MOST_DIGITS - 10**-places
        moved = f"CASE WHEN {kept} < {last} AND {kept} > -{last} THEN {moved} END"
    return f"CASE WHEN {is_away} THEN {moved} ELSE {kept} END"


def _double(mode: str, places: int, value: Value) -> Value:
    """Spark rounds the number as it prints: 1.005 is 1.01, although its double is a little less.

    A half of at most 15 digits prints as itself, so only the double that is nearest to it prints as that half.
    A number has at most 17 digits, so past those there is nothing to round. The few between go by their text.
    """
    if not -17 <= places <= 22:
        return in_python(DOUBLE, _AsPrinted(mode, places), value, fails=None)
    up, down = (f" {sign} CAST('1e{abs(places)}' AS DOUBLE)" * bool(places) for sign in ("*/" if places > 0 else "/*"))
    below = f"floor(least(abs(a){up}, 1e14))"
    half = f"(CAST({below} AS DOUBLE) + 5e-1){down}"
    is_away = f"abs(a) >= {half}" if mode == HALF_UP else f"abs(a) > {half} OR (abs(a) = {half} AND {below} % 2 = 1)"
    # Adding zero makes 0.0 of -0.0.
    quick = sql(DOUBLE, f"sign(a) * ({below} + CAST({is_away} AS INT)){down} + 0e0", value, cluster=SAME)
    # Sail prints no exponent in this range.
    is_plain, digits = 0 <= places <= 18, decimal(MOST_DIGITS, max(places, 0) + 4)
    plainly = sql(digits, "CAST(a AS STRING)", value, cluster=SAME)
    by_text = cast(_decimal(mode, plainly if is_plain else cast(value, digits, lenient=True), places), STRING)
    limits = (f"abs(a) < 1e{14 - places}", f"abs(a) < {min(10.0 ** (17 - places), 2.0**52 if is_plain else 1e34):.16e}")
    is_short, has_digits = (sql(BOOLEAN, test, value, cluster=SAME) for test in limits)
    return case(is_short, quick, has_digits, sql(DOUBLE, "a", by_text, cluster=SAME), value)


@dataclass(frozen=True)
class _AsPrinted:
    mode: str
    places: int

    def __call__(self, number: float) -> float:
        unit = Decimal(f"1e{max(min(-self.places, 400), -400)}")
        return (
            float(Decimal(repr(number)).quantize(unit, self.mode, Context(800))) + 0.0 if isfinite(number) else number
        )


def _to_whole(mode: str, value: Value) -> Value:
    source = value.type
    if source.is_decimal:
        return _decimal(mode, value, 0) if source.scale else value
    if source.is_integer:
        return cast(value, BIGINT)
    name, limit = "floor" if mode == FLOOR else "ceil", f"CAST('{2**63}' AS DOUBLE)"
    template = f"CASE WHEN a >= -{limit} AND a < {limit} THEN CAST({name}(a) AS BIGINT) WHEN isnan(a) THEN 0 END"
    return once(
        lambda x: conversion(sql(BIGINT, template, x, cluster=SAME), x, "is too large for a BIGINT"),
        cast(value, DOUBLE),
    )


def _to_places(mode: str, value: Value, places: object) -> Value:
    if not isinstance(places, int) or isinstance(places, bool):
        raise Invalid("calls floor or ceil with a scale that is no INT. Write one, as in floor(amount, 2).")
    return _decimal(mode, cast(value, as_decimal(value.type)), places)


ROUNDING.built("round(NUMBER, const INT = 0)")(partial(rounded, HALF_UP))
ROUNDING.built("bround(NUMBER, const INT = 0)")(partial(rounded, HALF_EVEN))
for _names, _mode in (("floor", FLOOR), ("ceil ceiling", CEILING)):
    ROUNDING.built(f"{_names}(NUMBER)")(partial(_to_whole, _mode))
    ROUNDING.built(f"{_names}(NUMERAL, const ANY)")(partial(_to_places, _mode))
