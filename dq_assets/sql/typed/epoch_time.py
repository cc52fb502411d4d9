"""Dates and timestamps as counts since 1970, and the arithmetic of those counts."""

import math
import operator

from dq_assets.sql.typed.constructors import conversion, literal, once, sql
from dq_assets.sql.typed.datatypes import BIGINT, BITS, DATE, TIMESTAMP, Type, held_as
from dq_assets.sql.typed.values import Literal, Value

MICROS = {
    **{"MICROSECOND": 1, "MILLISECOND": 1000, "SECOND": 10**6, "MINUTE": 60 * 10**6, "HOUR": 3600 * 10**6},
    **{"DAY": 86400 * 10**6, "WEEK": 7 * 86400 * 10**6},
}
MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
SECOND, DAY = MICROS["SECOND"], MICROS["DAY"]
FARTHEST = 8 * 10**18
"""In microseconds, about 250,000 years. Spark goes a little further, and DuckDB and Sail do not."""
EPOCH_NTZ = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"
TICK = "INTERVAL '0.000001' SECOND"
"""For a cluster. Sail's timestampadd would put a TIMESTAMP_NTZ in the session's zone."""
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*"}
_OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


def plain(dtype: Type, template: str, *args: Value) -> Value:
    """Of a template that cannot raise, and that the engines read alike but for two words."""
    return sql(dtype, template, *args, cluster=template.replace("//", "DIV").replace("VARCHAR", "STRING"))


def count(number: int) -> Value:
    return literal(number, BIGINT)


def known(value: Value) -> int | None:
    """The number, if it is a literal."""
    return value.op.value if isinstance(value.op, Literal) and isinstance(value.op.value, int) else None


def widened(number: Value) -> Value:
    """An integer or an interval, as a BIGINT."""
    if isinstance(number.op, Literal):
        return literal(number.op.value, BIGINT)
    return number if number.type == BIGINT else plain(BIGINT, "a", number)


def exact(name: str, left: Value, right: Value | int) -> Value:
    """The name is add, subtract or multiply. It raises where a BIGINT overflows."""
    right = count(right) if isinstance(right, int) else right
    x, y = known(left), known(right)
    if y == int(name == "multiply") or (x, name) == (0, "add"):
        return widened(left if y == int(name == "multiply") else right)
    if x is not None and y is not None and abs(result := _OPERATORS[name](x, y)) < 2**63:
        return count(result)
    reaches = _reach(left), _reach(right)
    left, right = widened(left), widened(right)
    if (math.prod(reaches) if name == "multiply" else sum(reaches)) < 2**63:
        return plain(BIGINT, f"a {_SIGNS[name]} b", left, right)
    problem = "overflows in a calculation of times"
    return sql(BIGINT, f"{name}(a, b)", left, right, cluster=f"try_{name}(a, b)", fails=problem, is_typed=True)


def _reach(number: Value) -> int:
    """How far from zero it can be."""
    return 1 << (BITS[held_as(number.type).kind] - 1) if (x := known(number)) is None else abs(x)


def quotient(number: Value, unit: int) -> Value:
    """Toward zero."""
    if (x := known(number)) is not None:
        return count(x // unit if x >= 0 else -(-x // unit))
    return plain(BIGINT, f"a // {unit}", number) if unit > 1 else widened(number)


def remainder(number: Value, unit: int) -> Value:
    """With the sign of the number."""
    x = known(number)
    return plain(BIGINT, f"a % {unit}", number) if x is None else count(x % (unit if x >= 0 else -unit))


def excess(number: Value, unit: int) -> Value:
    """Over the multiple of the unit that is at or below the number."""
    return plain(BIGINT, f"(a % {unit} + {unit}) % {unit}", number)


def floored(number: Value, unit: int) -> Value:
    return plain(BIGINT, f"a // {unit} - CASE WHEN a % {unit} < 0 THEN 1 ELSE 0 END", number) if unit > 1 else number


def bounded(number: Value, most: int, problem: str = "is too far for a date or a timestamp") -> Value:
    """It raises where the number is further from zero than `most`."""
    if _reach(number) <= most:
        return number
    template = f"CASE WHEN a >= -{most} AND a <= {most} THEN a END"
    return once(lambda n: conversion(plain(n.type, template, n), n, problem), number)


def days_of(day: Value) -> Value:
    return sql(BIGINT, "a - DATE '1970-01-01'", day, cluster="unix_date(a)")


def day_at(days: Value) -> Value:
    return sql(DATE, "DATE '1970-01-01' + CAST(a AS INT)", days, cluster="date_from_unix_date(CAST(a AS INT))")


def micros_of(moment: Value) -> Value:
    """A TIMESTAMP_NTZ is counted as if it were in UTC."""
    there = "a" if moment.type == TIMESTAMP else "try_cast(CAST(a AS STRING) || 'Z' AS TIMESTAMP)"
    return sql(BIGINT, "epoch_us(a)", moment, cluster=f"unix_micros({there})", is_typed=True)


def moment_at(micros: Value, dtype: Type) -> Value:
    if dtype == TIMESTAMP:
        return sql(dtype, "make_timestamptz(a)", micros, cluster="timestamp_micros(a)")
    return sql(dtype, "make_timestamp(a)", micros, cluster=f"{EPOCH_NTZ} + {TICK} * a", is_typed=True)


def later(moment: Value, micros: Value) -> Value:
    """By time that passes, whatever the clocks do."""
    if known(micros) == 0:
        return moment
    if moment.type == TIMESTAMP:
        there = "timestamp_micros(unix_micros(a) + b)"
        return sql(TIMESTAMP, "make_timestamptz(epoch_us(a) + b)", moment, micros, cluster=there)
    return sql(moment.type, "a + to_microseconds(b)", moment, micros, cluster=f"a + {TICK} * b")
