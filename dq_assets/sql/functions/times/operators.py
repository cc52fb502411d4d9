"""Arithmetic on dates, timestamps and intervals."""

from collections.abc import Callable
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family, call, spark
from dq_assets.sql.functions.times.dates import plus_days, plus_months, shifted
from dq_assets.sql.typed.coercion import common_type
from dq_assets.sql.typed.constructors import attempt, case, checked, not_null, null, once, sql, string
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    BOOLEAN,
    CALENDAR,
    DATE,
    DAY_TIME,
    DAYS,
    DOUBLE,
    SIMPLE,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    VOID,
    decimal,
)
from dq_assets.sql.typed.epoch_time import DAY, exact, known, later, micros_of, plain, quotient, remainder, widened
from dq_assets.sql.typed.intervals import calendar, calendar_parts, interval
from dq_assets.sql.typed.values import Value
from dq_assets.sql.typed.zones import moved, wall_time

OPERATORS = Family()
_INTERVALS = ("YEAR_MONTH", "DAY_TIME", "CALENDAR")
_MOMENTS = ("DATE", "TIMESTAMP", "TIMESTAMP_NTZ")


def _plus(left: Value, right: Value) -> Value:
    if left.type.is_interval and right.type.is_interval:
        return _of_intervals("add", left, right)
    if right.type.is_datetime or (left.type.is_interval and right.type == STRING):
        left, right = right, left
    if VOID in (left.type, right.type):
        other = common_type([left.type, right.type])
        return null(TIMESTAMP if other == DATE else other)
    if left.type == DATE and right.type.is_integer:
        return plus_days(left, right)
    return _after(left, right) or _of_day_counts("+", left, right)


def _minus(left: Value, right: Value) -> Value:
    types = (left.type, right.type)
    if left.type.is_interval and right.type.is_interval:
        return _of_intervals("subtract", left, right)
    if VOID in types and not (left.type.is_datetime or right.type.is_datetime):
        return null(common_type(types))
    if all(one.is_datetime or one in (STRING, VOID) for one in types):
        return _between(left, right)
    if left.type == DATE and right.type.is_integer:
        return plus_days(left, exact("multiply", right, -1))
    return (right.type.is_interval and _after(left, _negative(right))) or _of_day_counts("-", left, right)


def _after(moment: Value, span: Value) -> Value | None:
    kind = span.type.kind
    if moment.type == STRING and kind in ("DAY_TIME", "CALENDAR"):
        return cast(_plus(cast(moment, TIMESTAMP), span), STRING)
    if not moment.type.is_datetime or not span.type.is_interval:
        return None
    if kind == "YEAR_MONTH":
        return plus_months(moment, span) if moment.type == DATE else shifted(moment, months=widened(span))
    if kind == "CALENDAR":
        return (
            once(_date_after, moment, *calendar_parts(span))
            if moment.type == DATE
            else shifted(moment, *calendar_parts(span))
        )
    if (moment.type, span.type) == (DATE, DAYS):
        return plus_days(moment, quotient(span, DAY))
    start = cast(moment, TIMESTAMP) if moment.type == DATE else moment

    def by_days_and_the_rest(x: Value, micros: Value) -> Value:
        days = (
            exact("multiply", quotient(micros, DAY), DAY)
            if micros.is_literal
            else plain(BIGINT, f"a - a % {DAY}", micros)
        )
        return later(x if known(days) == 0 else moved(x, days), remainder(micros, DAY))

    return once(by_days_and_the_rest, start, span)


def _date_after(day: Value, months: Value, days: Value, micros: Value) -> Value:
    problem = string("An interval with hours, minutes or seconds is added to a date. Cast the date to TIMESTAMP.")
    found = case(not_null(micros), plus_days(plus_months(day, months), days))
    return once(lambda x: checked(x, case(plain(BOOLEAN, "a <> 0 AND b IS NOT NULL", micros, x), problem)), found)


def _between(end: Value, start: Value) -> Value:
    """By what the clocks show, so that a change of the clocks does not count."""
    types = {end.type, start.type}
    if types.isdisjoint((TIMESTAMP, TIMESTAMP_NTZ)):
        return plain(DAYS, f"CAST(a AS BIGINT) * {DAY}", call("datediff", end, start))
    to = TIMESTAMP_NTZ if TIMESTAMP_NTZ in types else TIMESTAMP
    return plain(DAY_TIME, "a - b", *(micros_of(wall_time(cast(one, to))) for one in (end, start)))


def _of_intervals(name: str, left: Value, right: Value) -> Value:
    if (dtype := common_type([left.type, right.type])) != CALENDAR:
        return interval(exact(name, left, right), dtype)
    return once(lambda x, y: calendar(*map(partial(exact, name), calendar_parts(x), calendar_parts(y))), left, right)


def _of_day_counts(operator: str, left: Value, right: Value) -> Value:
    """Beside a number, one date less another is a number of days."""
    if not all(one.type == DAYS or one.type.is_number for one in (left, right)):
        advice = "Cast one side, or add an interval such as n * INTERVAL 1 DAY."
        raise Invalid(f"uses {operator} on ({left.type}, {right.type}), which Spark does not allow. {advice}")
    return call(operator, *(cast(one, BIGINT) if one.type == DAYS else one for one in (left, right)))


def _negative(span: Value) -> Value:
    if span.type == CALENDAR:
        return calendar(*(exact("multiply", one, -1) for one in calendar_parts(span)))
    return interval(exact("multiply", span, -1), span.type)


def _scaled(operator: str, left: Value, right: Value) -> Value:
    """To the nearest month or microsecond."""
    span, number = (right, left) if operator == "*" and not left.type.is_interval else (left, right)
    if not number.type.is_number and number.type not in (STRING, VOID):
        if left.type == right.type == DAYS:
            return _of_day_counts(operator, left, right)
        raise Invalid(f"uses {operator} on ({left.type}, {right.type}), which Spark does not allow. Use a number.")
    number = number if number.type.is_integer or number.type.is_decimal else cast(number, DOUBLE)
    if span.type == CALENDAR:
        return once(partial(_calendar_scaled, operator), span, cast(number, DOUBLE))
    amount = widened(span)
    if number.type.is_integer:
        found = exact("multiply", span, number) if operator == "*" else once(_nearest_quotient, amount, widened(number))
    elif number.type.is_float:
        found = cast(plain(DOUBLE, "round(a)", call(operator, cast(amount, DOUBLE), number)), BIGINT)
    else:
        found = spark(f"CAST(round(a {operator} b) AS BIGINT)", cast(amount, decimal(19, 0)), number)
        # Sail takes minutes to plan such a division.
        found = sql(BIGINT, "a", found) if operator == "/" else found
    return interval(found, SIMPLE[span.type.kind])


def _nearest_quotient(amount: Value, by: Value) -> Value:
    is_half = "abs(CAST(a % nullif(b, 0) AS DECIMAL(20, 0))) * 2 >= abs(CAST(b AS DECIMAL(20, 0)))"
    template = f"c + CASE WHEN NOT ({is_half}) THEN 0 WHEN (a < 0) = (b < 0) THEN 1 ELSE -1 END"
    return plain(BIGINT, template, amount, by, call("div", amount, by))


def _calendar_scaled(operator: str, span: Value, number: Value) -> Value:
    """A fraction of a month is lost, and one of a day becomes hours."""
    months, days, micros = (call(operator, cast(one, DOUBLE), number) for one in calendar_parts(span))
    rest = spark(f"floor(a + {DAY} * (b - CAST(b AS BIGINT)) + 5e-1)", micros, days)
    return calendar(cast(months, BIGINT), cast(days, BIGINT), rest)


def _add(names: str, build: Callable[..., Value], *takes: str) -> None:
    """An operator, and its form that gives NULL in place of an error."""
    operator, lenient = names.split()
    OPERATORS.built(*(f"{operator}({one})" for one in takes))(build)
    OPERATORS.built(*(f"{lenient}({one})" for one in takes))(partial(attempt, build))


_ON_THE_LEFT = [f"{kind}, ANY" for kind in (*_MOMENTS, *_INTERVALS)]
_add("+ try_add", _plus, *_ON_THE_LEFT, *(f"ANY, {kind}" for kind in (*_MOMENTS, *_INTERVALS)))
_add("- try_subtract", _minus, *_ON_THE_LEFT, *(f"ANY, {kind}" for kind in (*_MOMENTS, *_INTERVALS)))
_add("* try_multiply", partial(_scaled, "*"), *_ON_THE_LEFT[3:], *(f"ANY, {kind}" for kind in _INTERVALS))
_add("/ try_divide", partial(_scaled, "/"), *_ON_THE_LEFT[3:])
OPERATORS.built(*(f"negative({kind})" for kind in _INTERVALS))(_negative)
OPERATORS.built(*(f"positive({kind})" for kind in _INTERVALS))(lambda span: span)


@OPERATORS.built("abs(YEAR_MONTH)", "abs(DAY_TIME)")
def _abs(span: Value) -> Value:
    return interval(call("abs", widened(span)), span.type)


@OPERATORS.built("sign signum(YEAR_MONTH)", "sign signum(DAY_TIME)")
def _sign(span: Value) -> Value:
    return call("sign", widened(span))


@OPERATORS.built("div(YEAR_MONTH, YEAR_MONTH)", "div(DAY_TIME, DAY_TIME)")
def _div(left: Value, right: Value) -> Value:
    return call("div", widened(left), widened(right))
