"""Moving, measuring and truncating dates and timestamps."""

from collections.abc import Callable, Mapping
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import NATIVE, Family, call
from dq_assets.sql.functions.times.parts import as_timestamp
from dq_assets.sql.typed.constants import constant, is_constant
from dq_assets.sql.typed.constructors import case, conversion, integer, null, once, sql
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, DATE, DOUBLE, INT, TIMESTAMP, Type
from dq_assets.sql.typed.epoch_time import (
    DAY,
    FARTHEST,
    MICROS,
    MONTHS,
    SECOND,
    bounded,
    count,
    exact,
    excess,
    known,
    later,
    micros_of,
    plain,
    quotient,
    widened,
)
from dq_assets.sql.typed.values import Value
from dq_assets.sql.typed.zones import moved, wall_time

DATES = Family()
_PERIODS = {"WEEK": "WEEK", "MONTH": "MONTH MON MM", "QUARTER": "QUARTER", "YEAR": "YEAR YYYY YY"}
_CLOCK_UNITS = {"DAY": "DAY DD", **{unit: unit for unit, size in MICROS.items() if size < DAY}}
_FIRST_DAYS = {
    "WEEK": "date_sub(a, CAST((dayofweek(a) + 5) % 7 AS INT))",
    "MONTH": "date_sub(a, CAST(day(a) - 1 AS INT))",
    "QUARTER": "add_months(date_sub(a, CAST(day(a) - 1 AS INT)), CAST((1 - month(a)) % 3 AS INT))",
    "YEAR": "date_sub(a, CAST(dayofyear(a) - 1 AS INT))",
}
"""For a cluster. Sail's trunc raises after the year 2262."""
_WEEKDAYS = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")


@DATES.built("date_add dateadd(DATE, INT)")
def plus_days(day: Value, days: Value) -> Value:
    days = bounded(days, FARTHEST // DAY)
    return sql(DATE, "a + CAST(b AS INT)", day, days, cluster="date_add(a, CAST(b AS INT))", is_typed=True)


@DATES.built("date_sub(DATE, INT)")
def _minus_days(day: Value, days: Value) -> Value:
    return plus_days(day, exact("multiply", days, -1))


@DATES.built("add_months(DATE, INT)")
def plus_months(day: Value, months: Value) -> Value:
    months = bounded(months, FARTHEST // (31 * DAY))
    return sql(DATE, "a + to_months(CAST(b AS INT))", day, months, cluster="add_months(a, CAST(b AS INT))")


def shifted(moment: Value, months: Value = count(0), days: Value = count(0), micros: Value = count(0)) -> Value:  # noqa: B008
    """A timestamp after months and then days of the calendar, and then time that passes."""

    def by_months(x: Value) -> Value:
        span = once(lambda day: _days_between(plus_months(day, months), day), cast(x, DATE))
        return moved(x, plain(BIGINT, f"CAST(a AS BIGINT) * {DAY}", span))

    if known(months) != 0:
        moment = once(by_months, moment)
    if known(days) != 0:
        days = bounded(widened(days), FARTHEST // DAY)
        moment = moved(
            moment, plain(BIGINT, f"a * {DAY}", days) if known(days) is None else exact("multiply", days, DAY)
        )
    return later(moment, bounded(widened(micros), FARTHEST))


@DATES.built("timestampadd dateadd date_add(const STRING, BIGINT, ANY)")
def _timestampadd(written: str, amount: Value, moment: Value) -> Value:
    unit, moment = _unit("DAY" if str(written).upper() == "DAYOFYEAR" else written), as_timestamp(moment)
    if unit in MONTHS:
        return shifted(moment, months=exact("multiply", amount, MONTHS[unit]))
    if MICROS[unit] >= DAY:
        return shifted(moment, days=exact("multiply", amount, MICROS[unit] // DAY))
    return shifted(moment, micros=exact("multiply", amount, MICROS[unit]))


@DATES.built("datediff date_diff(DATE, DATE)")
def _days_between(end: Value, start: Value) -> Value:
    return sql(INT, "a - b", end, start, cluster="unix_date(a) - unix_date(b)")


@DATES.built("timestampdiff datediff date_diff timediff(const STRING, TIMESTAMP, TIMESTAMP)")
def _timestampdiff(written: str, start: Value, end: Value) -> Value:
    """In whole units, by what the clocks show."""
    unit = _unit(written)

    def months(x: Value, y: Value) -> Value:
        """A last day that is not whole does not count. No month has 32 days, so the places are in order."""
        days, clocks = [cast(one, DATE) for one in (x, y)], [excess(micros_of(one), DAY) for one in (x, y)]
        back = plain(INT, "CASE WHEN b > a AND d < c THEN -1 WHEN b < a AND d > c THEN 1 ELSE 0 END", *days, *clocks)
        last = sql(DATE, "a + b", days[1], back, cluster="date_add(a, b)")
        places = (plain(BIGINT, "(year(a) * 12 + month(a)) * 32 + day(a)", one) for one in (last, days[0]))
        return quotient(plain(BIGINT, "a - b", *places), 32 * MONTHS[unit])

    if unit in MONTHS:
        return once(months, wall_time(start), wall_time(end))
    return quotient(plain(BIGINT, "a - b", micros_of(wall_time(end)), micros_of(wall_time(start))), MICROS[unit])


def _unit(written: str | None) -> str:
    if (unit := str(written).upper()) not in (units := [*MICROS, *MONTHS]):
        raise Invalid(f'uses the unit "{written}", which Spark lacks there. Use {", ".join(units)}.')
    return unit


@DATES.built("months_between(ANY, ANY, BOOLEAN = true)")
def _months_between(end: Value, start: Value, is_rounded: Value) -> Value:
    def into_day(moment: Value, day: Value) -> Value:
        if moment.type == DATE:
            return count(0)
        return quotient(plain(BIGINT, "a - b", micros_of(moment), micros_of(cast(day, TIMESTAMP))), SECOND)

    def between(x: Value, y: Value, x_day: Value, y_day: Value) -> Value:
        template = (
            "CAST((year(a) - year(b)) * 12 + month(a) - month(b) AS DOUBLE) + CASE WHEN day(a) = day(b) OR "
            "(a = last_day(a) AND b = last_day(b)) THEN 0e0 "
            "ELSE CAST((day(a) - day(b)) * 86400 + c - d AS DOUBLE) / 2678400e0 END"
        )
        return plain(DOUBLE, template, x_day, y_day, into_day(x, x_day), into_day(y, y_day))

    given = [one if one.type == DATE else cast(as_timestamp(one), TIMESTAMP) for one in (end, start)]
    months = once(lambda x, y: once(partial(between, x, y), cast(x, DATE), cast(y, DATE)), *given)
    rounded = "CAST(floor(a * 1e8 + 5e-1) AS DOUBLE) / 1e8"
    if known(is_rounded):
        return plain(DOUBLE, rounded, months)
    return plain(DOUBLE, f"CASE WHEN b THEN {rounded} WHEN NOT b THEN a END", months, is_rounded)


DATES.sql("last_day(DATE) DATE", "last_day(a)", NATIVE)


@DATES.built("next_day(DATE, STRING)")
def _next_day(day: Value, name: Value) -> Value:
    def after(x: Value, word: Value) -> Value:
        names = {str(at): f"{one} {one[:3]} {one[:2]}" for at, one in enumerate(_WEEKDAYS)}
        wanted = _by_word(word, names, lambda at: integer(int(at)), INT)
        days = plain(INT, "(a - b + 6) % 7 + 1", wanted, call("weekday", x))
        found = sql(DATE, "a + b", x, days, cluster="date_add(a, b)")
        if known(wanted) is not None:
            return found
        return conversion(
            found, plain(word.type, "CASE WHEN a IS NOT NULL THEN b END", x, word), "is no day of the week"
        )

    return once(after, day, name)


@DATES.built("trunc(DATE, STRING)")
def _trunc(day: Value, unit: Value) -> Value:
    return once(lambda x, word: _by_word(word, _PERIODS, partial(_first_day, x), DATE), day, unit)


@DATES.built("date_trunc(STRING, ANY)")
def _date_trunc(unit: Value, moment: Value) -> Value:
    def start(x: Value, name: str) -> Value:
        if name in _PERIODS:
            return cast(_first_day(cast(x, DATE), name), TIMESTAMP)
        x = cast(x, TIMESTAMP)
        if MICROS[name] <= SECOND:
            return later(x, plain(BIGINT, "-a", excess(micros_of(x), MICROS[name])))
        return once(lambda y: moved(y, plain(BIGINT, "-a", excess(micros_of(wall_time(y)), MICROS[name]))), x)

    given = moment if moment.type == DATE else cast(as_timestamp(moment), TIMESTAMP)
    return once(lambda x, word: _by_word(word, _PERIODS | _CLOCK_UNITS, partial(start, x), TIMESTAMP), given, unit)


def _first_day(day: Value, period: str) -> Value:
    return sql(DATE, f"date_trunc('{period}', a)", day, cluster=_FIRST_DAYS[period])


def _by_word(word: Value, choices: Mapping[str, str], build: Callable[[str], Value], dtype: Type) -> Value:
    """What is built of the choice that has the word among its own, or else NULL."""
    if is_constant(word):
        given = str(constant(word)).upper()
        return next((build(choice) for choice, words in choices.items() if given in words.split()), null(dtype))
    tests = (f"upper(a) IN ({', '.join(map(repr, words.split()))})" for words in choices.values())
    pairs = zip((plain(BOOLEAN, test, word) for test in tests), map(build, choices), strict=True)
    return case(*(one for pair in pairs for one in pair))
