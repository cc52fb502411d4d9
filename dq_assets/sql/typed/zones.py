"""Between an instant, which is a TIMESTAMP, and what the clocks of a zone then show, which is a TIMESTAMP_NTZ.

DuckDB takes the second passing of a time that the clocks repeat, and Spark the first. DuckDB's zones are also slow, so
its templates test for UTC, which it settles while it plans.
"""

import re
from collections.abc import Callable
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid
from dq_assets.sql.typed.constructors import case, conversion, null, once, sql, string
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Type
from dq_assets.sql.typed.epoch_time import DAY, EPOCH_NTZ, SECOND, TICK, count, later, micros_of, moment_at, plain
from dq_assets.sql.typed.values import Literal, Value

SESSION_ZONE = sql(STRING, "current_setting('TimeZone')", cluster="current_timezone()")
_IS_UTC = "current_setting('TimeZone') = 'UTC'"
_OFFSET = r"(?:UTC|UT|GMT)?([+-])(?:(\d\d?)(?::(\d\d?)(?::(\d\d))?)?|(\d\d)(\d\d)(\d\d)?)"
_SHORT_NAMES = (
    "ACT Australia/Darwin AET Australia/Sydney AGT America/Argentina/Buenos_Aires ART Africa/Cairo "
    "AST America/Anchorage BET America/Sao_Paulo BST Asia/Dhaka CAT Africa/Harare CNT America/St_Johns "
    "CST America/Chicago CTT Asia/Shanghai EAT Africa/Addis_Ababa ECT Europe/Paris IET America/Indiana/Indianapolis "
    "IST Asia/Kolkata JST Asia/Tokyo MIT Pacific/Apia NET Asia/Yerevan NST Pacific/Auckland PLT Asia/Karachi "
    "PNT America/Phoenix PRT America/Puerto_Rico PST America/Los_Angeles SST Pacific/Guadalcanal VST Asia/Ho_Chi_Minh "
    "EST -05:00 MST -07:00 HST -10:00 Z +00:00 UT +00:00 UTC +00:00 GMT +00:00"
)
_NO_ZONE = "is no time zone. Write one such as Europe/Paris or +02:00"


@lru_cache(maxsize=1024)
def zone_named(name: str) -> tzinfo | None:
    """As Java reads the name."""
    words = _SHORT_NAMES.split()
    name = dict(zip(words[::2], words[1::2], strict=True)).get(name, name)
    if found := re.fullmatch(_OFFSET, name, re.ASCII):
        hours, minutes, seconds = [*map(int, filter(None, found.groups()[1:])), 0, 0][:3]
        offset = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        is_sound = max(minutes, seconds) < 60 and offset <= timedelta(hours=18)
        return timezone(-offset if found[1] == "-" else offset) if is_sound else None
    try:
        return ZoneInfo(name) if re.fullmatch(r"(?!Factory)[A-Z][\w+/-]+", name, re.ASCII) else None
    except (KeyError, ValueError, OSError):
        return None


def wall_time(moment: Value) -> Value:
    """Of a date or a timestamp, in the session's zone."""
    if moment.type == TIMESTAMP:
        template = f"CASE WHEN {_IS_UTC} THEN make_timestamp(epoch_us(a)) ELSE CAST(a AS TIMESTAMP) END"
        return sql(TIMESTAMP_NTZ, template, moment, cluster=_shown("unix_micros(a)"), is_typed=True)
    return moment if moment.type != DATE else sql(TIMESTAMP_NTZ, "a", moment, cluster="CAST(a AS TIMESTAMP_NTZ)")


def instant(wall: Value) -> Value:
    """In the session's zone. A time that the clocks skip is as much later as they jump."""
    template = f"CASE WHEN {_IS_UTC} THEN make_timestamptz(epoch_us(a)) ELSE {_first_passing('a')} END"
    return sql(TIMESTAMP, template, wall, cluster="CAST(a AS TIMESTAMP)", is_typed=True)


def moved(moment: Value, micros: Value) -> Value:
    """To where the clocks show that much more. Of two passings, it takes that with the offset which it had."""
    if moment.type != TIMESTAMP:
        return later(moment, micros)
    guess, wall = (
        "make_timestamptz(epoch_us(_dq_from) + _dq_by)",
        "CAST(_dq_from AS TIMESTAMP) + to_microseconds(_dq_by)",
    )
    keeps = f"{_IS_UTC} OR CAST({guess} AS TIMESTAMP) = {wall}"
    here = f"invoke(lambda _dq_from, _dq_by: CASE WHEN {keeps} THEN {guess} ELSE {_first_passing(wall)} END, a, b)"
    there = _moved_on_cluster("unix_micros(a)", "b")
    if moment.args:
        named = _moved_on_cluster("_dq_move.start", "_dq_move.span")
        there = f"transform(array(named_struct('start', unix_micros(a), 'span', b)), _dq_move -> {named})[0]"
    return sql(TIMESTAMP, here, moment, micros, cluster=f"timestamp_micros({there})")


def _moved_on_cluster(start: str, span: str) -> str:
    """Sail's own sum raises where the clocks skip or repeat."""
    wanted = f"({_shown(start)} + {TICK} * {span})"
    return (
        f"CASE WHEN {_shown(f'{start} + {span}')} = {wanted} THEN {start} + {span} "
        f"ELSE unix_micros(CAST({wanted} AS TIMESTAMP)) END"
    )


def wall_time_in(moment: Value, zone: Value) -> Value:
    def by_name(x: Value, name: Value) -> Value:
        there = _shown("unix_micros(a)", "b") if name.is_literal else None
        return sql(TIMESTAMP_NTZ, "timezone(b, a)", x, name, cluster=there)

    def by_offset(x: Value, offset: Value) -> Value:
        return later(moment_at(micros_of(x), TIMESTAMP_NTZ), offset)

    return _in_zone(TIMESTAMP_NTZ, moment, zone, by_name, by_offset)


def instant_in(wall: Value, zone: Value) -> Value:
    def by_name(x: Value, name: Value) -> Value:
        there = "try_cast(CAST(a AS STRING) || ' ' || b AS TIMESTAMP)" if name.is_literal else None
        return sql(TIMESTAMP, _first_passing("a", "b"), x, name, cluster=there)

    def by_offset(x: Value, offset: Value) -> Value:
        return moment_at(plain(BIGINT, "a - b", micros_of(x), offset), TIMESTAMP)

    return _in_zone(TIMESTAMP, wall, zone, by_name, by_offset)


def _in_zone(
    dtype: Type, moment: Value, zone: Value, by_name: Callable[..., Value], by_offset: Callable[..., Value]
) -> Value:
    def by_row(x: Value, name: Value) -> Value:
        # DuckDB's error for a zone that it lacks cannot be caught, but a cast can tell beforehand.
        test = (
            r"regexp_full_match(a, 'UTC|[A-Z][a-z]+(/[A-Z][a-z][\w-]*)+') "
            "AND TRY_CAST('2000-01-01 00:00:00 ' || a AS TIMESTAMPTZ) IS NOT NULL"
        )
        region, offset = in_python(STRING, _region, name, fails=None), in_python(BIGINT, _offset, name, fails=None)
        usable = case(sql(BOOLEAN, test, name), name, region)
        found = once(lambda one: case(sql(BOOLEAN, "a IS NULL", one), by_offset(x, offset), by_name(x, one)), usable)
        return conversion(found, sql(STRING, "CASE WHEN a IS NOT NULL THEN b END", x, name), _NO_ZONE)

    if not isinstance(zone.op, Literal):
        return once(by_row, moment, zone)
    if zone.is_null:
        return null(dtype)
    if region := _region(written := str(zone.op.value)):
        return by_name(moment, string(region))
    if (offset := _offset(written)) is None:
        raise Invalid(f'has "{written}", which {_NO_ZONE}.')
    return by_offset(moment, count(offset))


def _region(name: str) -> str | None:
    return zone.key if isinstance(zone := zone_named(name), ZoneInfo) else None


def _offset(name: str) -> int | None:
    return (
        int(zone.utcoffset(None).total_seconds()) * SECOND if isinstance(zone := zone_named(name), timezone) else None
    )


def _first_passing(wall: str, zone: str = "") -> str:
    """For DuckDB. It tries the offset of the day before."""
    to_instant, to_wall = (
        (f"timezone({zone}, {{}})",) * 2 if zone else ("CAST({} AS TIMESTAMPTZ)", "CAST({} AS TIMESTAMP)")
    )
    early = f"make_timestamptz(epoch_us({to_instant.format(f'{wall} - INTERVAL 24 HOUR')}) + {DAY})"
    chosen = (
        f"CASE WHEN {to_wall.format('_dq_early')} = _dq_wall THEN _dq_early ELSE {to_instant.format('_dq_wall')} END"
    )
    return f"invoke(lambda _dq_wall, _dq_early: {chosen}, {wall}, {early})"


def _shown(micros: str, zone: str = "current_timezone()") -> str:
    """For a cluster. Sail's own cast to TIMESTAMP_NTZ ignores the session's zone."""
    return f"convert_timezone('UTC', {zone}, {EPOCH_NTZ} + {TICK} * ({micros}))"
