"""Times at even steps: sequences, windows and buckets."""

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.times.dates import plus_days, plus_months, shifted
from dq_assets.sql.functions.times.parts import as_timestamp
from dq_assets.sql.typed.coercion import unified
from dq_assets.sql.typed.constants import constant
from dq_assets.sql.typed.constructors import (
    array,
    case,
    checked,
    field,
    function,
    joined,
    literal,
    mapped,
    not_null,
    once,
    sql,
    struct,
)
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    BOOLEAN,
    CALENDAR,
    DATE,
    DAYS,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    array_of,
)
from dq_assets.sql.typed.epoch_time import (
    DAY,
    count,
    days_of,
    excess,
    floored,
    known,
    later,
    micros_of,
    moment_at,
    plain,
    quotient,
    remainder,
    widened,
)
from dq_assets.sql.typed.intervals import calendar_parts, read_calendar
from dq_assets.sql.typed.values import Value
from dq_assets.sql.typed.zones import wall_time

SERIES, WINDOWS = Family(), Family("generator")
_MOMENTS = (DATE, TIMESTAMP, TIMESTAMP_NTZ)
_MOST_WINDOWS = 100_000


@SERIES.built(*(f"sequence({ends}, ANY...)" for one in _MOMENTS for ends in (f"{one}, ANY", f"STRING, {one}")))
def _sequence(first: Value, last: Value, *steps: Value) -> Value:
    if steps[1:] or not all(step.type.is_interval for step in steps):
        raise Invalid("calls sequence on dates or timestamps with a wrong step. Give one, such as INTERVAL 1 DAY.")
    if steps:
        return once(_stepped, *unified([first, last]), steps[0])
    toward = f"CASE WHEN a <= b THEN {DAY} ELSE -{DAY} END"
    return once(lambda x, y: _stepped(x, y, plain(DAYS, toward, x, y)), *unified([first, last]))


def _stepped(first: Value, last: Value, step: Value) -> Value:
    """Each item is reckoned from the first. Enough are made for the shortest months and days, and the rest dropped."""
    parts = months, days, micros = _parts(step)
    if first.type == DATE and (step.type == DAYS or known(micros) == 0):
        start, stop = first, last
        span = plain(BIGINT, f"(a - b) * {DAY}", days_of(last), days_of(first))
    else:
        start, stop = (cast(one, TIMESTAMP) if one.type == DATE else one for one in (first, last))
        span = plain(BIGINT, "a - b", micros_of(stop), micros_of(start))
    least = plain(BIGINT, f"a * {28 * DAY} + b * {DAY} + c", *parts)

    def item(at: Value) -> Value:
        amounts = [one if known(one) == 0 else plain(BIGINT, "a * b", one, at) for one in parts]
        if start.type != DATE:
            return shifted(start, *amounts)
        return plus_days(start if known(months) == 0 else plus_months(start, amounts[0]), amounts[1])

    def items(length: Value, size: Value) -> Value:
        is_wrong = "(a > 0 AND b <= 0) OR (a < 0 AND b >= 0)"
        if first.type == DATE:
            is_wrong = f"({is_wrong} OR (c = 0 AND d = 0)) AND a IS NOT NULL"
        most = plain(BIGINT, "CASE WHEN a = 0 AND b = 0 THEN 0 ELSE abs(a // nullif(b, 0)) + 1 END", length, size)
        places = sql(array_of(BIGINT), "generate_series(0, a)", most, cluster="sequence(0L, a)")
        is_within = function(
            lambda x: plain(BOOLEAN, "(d >= 0 AND a <= b) OR (d < 0 AND a >= b)", x, stop, start, size), start.type
        )
        kept = sql(array_of(start.type), "list_filter(a, b)", mapped(places, item), is_within, cluster="filter(a, b)")
        problem = joined("A sequence cannot go from ", cast(first, STRING), " to ", cast(last, STRING), " by its step.")
        found = kept if start.type == first.type else mapped(kept, lambda x: cast(x, DATE))
        return checked(found, case(plain(BOOLEAN, is_wrong, length, size, months, days), problem))

    return once(items, span, least)


def _parts(step: Value) -> list[Value]:
    if step.type == CALENDAR:
        return list(map(widened, calendar_parts(step)))
    if step.type.kind == "YEAR_MONTH":
        return [widened(step), count(0), count(0)]
    return [count(0), quotient(step, DAY), count(0) if step.type == DAYS else remainder(step, DAY)]


@WINDOWS.built("window(ANY, const STRING, const STRING = NULL, const STRING = '0 seconds')", traits="time_window")
def _windows(moment: Value, duration: str, slide: str | None, start: str) -> Value:
    length, step, offset = map(_duration, (duration, slide or duration, start))
    if not abs(offset) < step <= length or length > step * _MOST_WINDOWS:
        raise Invalid(
            "has a time window whose sizes do not fit. The slide must be positive, no longer than the window, at least "
            f"1/{_MOST_WINDOWS} of it, and longer than the start."
        )
    moment = as_timestamp(moment)

    def rows(micros: Value) -> Value:
        into = excess(plain(BIGINT, "a - b", micros, count(offset)), step)

        def row(back: Value) -> Value:
            ends = (moment_at(plain(BIGINT, f"a - b - c + {n}", micros, into, back), moment.type) for n in (0, length))
            return struct([("window", struct(zip(("start", "end"), ends, strict=True)))])

        if length == step:
            return case(not_null(micros), array([only := row(count(0))], only.type))
        most = plain(BIGINT, f"({length - 1} - a) // {step}", into)
        places = sql(array_of(BIGINT), "generate_series(0, a)", most, cluster="sequence(0L, a)")
        return mapped(places, lambda at: row(plain(BIGINT, f"a * {step}", at)))

    return once(rows, micros_of(moment))


def _duration(text: str | None) -> int:
    if not (found := read_calendar(text or "")) or found["months"]:
        raise Invalid(f'has "{text}" as a size of a time window. Write such as "15 minutes", in units up to weeks.')
    return found["days"] * DAY + found["micros"]


@SERIES.built("window_time(STRUCT)")
def _window_time(window: Value) -> Value:
    if window.type.names != ("start", "end") or window.type.item not in (TIMESTAMP, TIMESTAMP_NTZ):
        raise Invalid(f"calls window_time on a {window.type}. Give it the column that window(...) makes.")
    return later(field(window, 1), count(-1))


@SERIES.built("time_bucket(ANY, ANY)", "time_bucket(ANY, ANY, ANY)")
def _time_bucket(size: Value, moment: Value, origin: Value | None = None) -> Value:
    moment = as_timestamp(moment)
    start = cast(origin or literal("1970-01-01 00:00:00", TIMESTAMP_NTZ), moment.type)
    is_counted = size.type.kind in ("YEAR_MONTH", "DAY_TIME")
    if not is_counted or not isinstance(amount := constant(size, "the size of a bucket"), int) or amount <= 0:
        raise Invalid(
            "calls time_bucket with a wrong size. Give a positive interval first, such as INTERVAL 15 MINUTES."
        )

    def bucket(x: Value, first: Value) -> Value:
        passed = plain(BIGINT, "a - b", micros_of(x), micros_of(first))
        if size.type.kind == "DAY_TIME" and (amount < DAY or x.type == TIMESTAMP_NTZ):
            return later(x, plain(BIGINT, "-a", excess(passed, amount)))
        if size.type.kind == "YEAR_MONTH":
            passed = plain(BIGINT, "(year(a) - year(b)) * 12 + month(a) - month(b)", wall_time(x), wall_time(first))
        # Months and days differ in length, so the bucket may be the one before or after that of a plain division.
        near = sql(array_of(BIGINT), "generate_series(a - 1, a + 1)", floored(passed, amount))
        starts = mapped(near, lambda at: shifted(first, *_parts(plain(size.type, f"a * {amount}", at))))
        has_begun = function(lambda one: plain(BOOLEAN, "a <= b", one, x), x.type)
        return sql(x.type, "list_max(list_filter(a, b))", starts, has_begun)

    return once(bucket, moment, start)
