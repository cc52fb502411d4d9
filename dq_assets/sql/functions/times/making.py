"""Dates, timestamps and intervals from their fields."""

from functools import partial, reduce

from dq_assets.sql.casts import cast
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.typed.constructors import attempt, case, checked, joined, once
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, DAY_TIME, STRING, TIMESTAMP, TIMESTAMP_NTZ, YEAR_MONTH, Type
from dq_assets.sql.typed.epoch_time import DAY, MICROS, SECOND, count, exact, later, plain, widened
from dq_assets.sql.typed.intervals import calendar, interval
from dq_assets.sql.typed.values import Literal, Value
from dq_assets.sql.typed.zones import instant, instant_in, wall_time

MAKING = Family()
_FIELDS = "INT, INT, INT, INT, INT, DECIMAL(16, 6)"
_SECONDS = "DECIMAL(18, 6) = 0"

MAKING.sql(
    "make_date(INT, INT, INT) DATE",
    "make_date(a, b, c)",
    "CASE WHEN a BETWEEN 1 AND 9999 AND b BETWEEN 1 AND 12 AND c BETWEEN 1 AND 31 THEN try_cast(concat_ws('-', "
    "lpad(CAST(a AS STRING), 4, '0'), lpad(CAST(b AS STRING), 2, '0'), lpad(CAST(c AS STRING), 2, '0')) AS DATE) END",
    fails="and its month and day make no date",
)


def _micros(seconds: Value) -> Value:
    if isinstance(seconds.op, Literal) and not seconds.is_null:
        return count(int(seconds.op.value * SECOND))  # type: ignore[operator]
    return plain(BIGINT, "CAST(a AS DECIMAL(19, 6)) * 1000000", seconds)


def _total(*amounts: tuple[Value, int]) -> Value:
    return reduce(partial(exact, "add"), (exact("multiply", amount, size) for amount, size in amounts))


def _of_fields(to: Type, *fields: Value) -> Value:
    def wall(year: Value, month: Value, day: Value, hour: Value, minute: Value, micros: Value) -> Value:
        is_sound = "a >= 0 AND a < 24 AND b >= 0 AND b < 60 AND c >= 0 AND c <= 60000000"
        clock = f"CASE WHEN {is_sound} THEN (CAST(a AS BIGINT) * 60 + b) * 60000000 + c END"
        midnight = wall_time(call("make_date", year, month, day))
        is_wrong = plain(
            BOOLEAN,
            f"NOT ({is_sound}) AND a IS NOT NULL AND b IS NOT NULL AND c IS NOT NULL AND d IS NOT NULL",
            hour,
            minute,
            micros,
            midnight,
        )
        problem = joined(cast(hour, STRING), ":", cast(minute, STRING), " and its seconds make no time of day")
        return checked(later(midnight, plain(BIGINT, clock, hour, minute, micros)), case(is_wrong, problem))

    return _placed(to, once(wall, *fields[:5], _micros(fields[5])), *fields[6:])


def _of_a_day(to: Type, day: Value, time: Value = count(0), *zone: Value) -> Value:  # noqa: B008
    return _placed(to, later(wall_time(day), widened(time)), *zone)


def _placed(to: Type, wall: Value, zone: Value | None = None) -> Value:
    return wall if to == TIMESTAMP_NTZ else instant_in(wall, zone) if zone else instant(wall)


for _names, _to, _zone in (
    ("make_timestamp make_timestamp_ltz", TIMESTAMP, ""),
    ("make_timestamp make_timestamp_ltz", TIMESTAMP, ", STRING"),
    ("make_timestamp_ntz", TIMESTAMP_NTZ, ""),
):
    for _takes, _build in ((_FIELDS, partial(_of_fields, _to)), ("DATE, TIME", partial(_of_a_day, _to))):
        MAKING.built(f"{_names}({_takes}{_zone})")(_build)
        MAKING.built(f"{_names.replace('make', 'try_make')}({_takes}{_zone})")(partial(attempt, _build))
MAKING.built("make_timestamp try_make_timestamp(DATE)")(partial(_of_a_day, TIMESTAMP))


@MAKING.built("make_ym_interval(INT = 0, INT = 0)")
def _year_month(years: Value, months: Value) -> Value:
    return interval(_total((years, 12), (months, 1)), YEAR_MONTH)


@MAKING.built(f"make_dt_interval(INT = 0, INT = 0, INT = 0, {_SECONDS})")
def _day_time(days: Value, *clock: Value) -> Value:
    return interval(_total((days, DAY), (_clock(*clock), 1)), DAY_TIME)


def _clock(hours: Value, minutes: Value, seconds: Value) -> Value:
    return _total((hours, MICROS["HOUR"]), (minutes, MICROS["MINUTE"]), (_micros(seconds), 1))


@MAKING.built(f"make_interval({'INT = 0, ' * 6}{_SECONDS})")
def _calendar(years: Value, months: Value, weeks: Value, days: Value, *clock: Value) -> Value:
    return calendar(_total((years, 12), (months, 1)), _total((weeks, 7), (days, 1)), _clock(*clock))


MAKING.built(f"try_make_interval(INT, {'INT = 0, ' * 5}{_SECONDS})")(partial(attempt, _calendar))
