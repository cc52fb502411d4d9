"""The present, counts since 1970, and moving between time zones."""

from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Unsupported
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.typed.constructors import case, checked, joined, once, retyped, sql
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, DATE, INT, STRING, TIMESTAMP, TIMESTAMP_NTZ, Type
from dq_assets.sql.typed.epoch_time import (
    DAY,
    FARTHEST,
    MICROS,
    bounded,
    day_at,
    days_of,
    excess,
    floored,
    micros_of,
    moment_at,
    plain,
    widened,
)
from dq_assets.sql.typed.values import Value
from dq_assets.sql.typed.zones import SESSION_ZONE, instant, instant_in, wall_time, wall_time_in

EPOCHS = Family()
NOW = sql(TIMESTAMP, "now()", cluster="current_timestamp()")

EPOCHS.built("now current_timestamp getdate()", traits="clock")(lambda: NOW)
EPOCHS.built("localtimestamp()", traits="clock")(lambda: wall_time(NOW))
EPOCHS.built("current_date curdate()", traits="day")(lambda: cast(NOW, DATE))
EPOCHS.built("current_timezone()")(lambda: SESSION_ZONE)


@EPOCHS.built("current_time localtime(const INT = 6)", traits="clock")
def _current_time(places: int | None) -> Value:
    if places is None or not 0 <= places <= 6:
        raise Unsupported(f"a TIME with {places} decimal places", "Ask for 0 to 6.")
    micros = excess(micros_of(wall_time(NOW)), DAY)
    return retyped(plain(BIGINT, f"a - a % {10 ** (6 - places)}", micros), Type("TIME", places))


EPOCHS.built("unix_date(DATE)")(lambda day: plain(INT, "a", days_of(day)))
EPOCHS.built("date_from_unix_date(INT)")(lambda days: day_at(bounded(days, FARTHEST // DAY)))


def _counted(size: int, moment: Value) -> Value:
    return floored(micros_of(moment), size)


def after(size: int, amount: Value) -> Value:
    """The timestamp so many units of that size after 1970."""
    return moment_at(plain(BIGINT, f"a * {size}", bounded(widened(amount), FARTHEST // size)), TIMESTAMP)


for _name, _unit in (("seconds", "SECOND"), ("millis", "MILLISECOND"), ("micros", "MICROSECOND")):
    EPOCHS.built(f"unix_{_name}(TIMESTAMP)")(partial(_counted, MICROS[_unit]))
EPOCHS.built("timestamp_millis(INTEGER)")(partial(after, MICROS["MILLISECOND"]))
EPOCHS.built("timestamp_micros(INTEGER)")(partial(after, 1))


@EPOCHS.built("timestamp_seconds(NUMBER)")
def _timestamp_seconds(seconds: Value) -> Value:
    def of_a_float(x: Value) -> Value:
        return cast(
            plain(x.type, "CASE WHEN NOT isnan(a) AND abs(a) <> CAST('Infinity' AS DOUBLE) THEN a END", x), TIMESTAMP
        )

    def of_a_decimal(x: Value) -> Value:
        problem = joined(cast(x, STRING), " seconds are finer than a microsecond. Round them.")
        return checked(cast(x, TIMESTAMP), case(plain(BOOLEAN, "a % 0.000001 <> 0", x), problem))

    if seconds.type.is_float:
        return of_a_float(seconds)
    return once(of_a_decimal, seconds) if seconds.type.scale > 6 else cast(seconds, TIMESTAMP)


@EPOCHS.built("from_utc_timestamp(TIMESTAMP, STRING)")
def _from_utc(moment: Value, zone: Value) -> Value:
    return moment_at(micros_of(wall_time_in(moment, zone)), TIMESTAMP)


@EPOCHS.built("to_utc_timestamp(TIMESTAMP, STRING)")
def _to_utc(moment: Value, zone: Value) -> Value:
    return instant_in(moment_at(micros_of(moment), TIMESTAMP_NTZ), zone)


@EPOCHS.built("convert_timezone(STRING, STRING, TIMESTAMP_NTZ)")
def _between_zones(source: Value, target: Value, wall: Value) -> Value:
    return wall_time_in(instant_in(wall, source), target)


@EPOCHS.built("convert_timezone(STRING, TIMESTAMP_NTZ)")
def _to_zone(target: Value, wall: Value) -> Value:
    return wall_time_in(instant(wall), target)
