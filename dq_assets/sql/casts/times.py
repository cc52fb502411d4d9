"""Casts to and from dates and timestamps. A year of over four digits is not read, so that 45000 is no date."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from dq_assets.sql.casts import intervals
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Unsupported
from dq_assets.sql.typed.constructors import PORTED, case, conversion, either, literal, not_null, once, sql
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, DATE, DOUBLE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Type, decimal
from dq_assets.sql.typed.epoch_time import FARTHEST, SECOND, count, exact, floored, micros_of, moment_at, plain
from dq_assets.sql.typed.values import Literal, Value
from dq_assets.sql.typed.zones import SESSION_ZONE, instant, wall_time, zone_named

_SPACE = "[[:space:]]*"
_DAY = r"regexp_extract(regexp_extract(a, '\d{4}(-\d\d?){0,2}') || '-1-1', '\d+-\d+-\d+')"
_DATE = (
    r"TRY_CAST(CASE WHEN regexp_full_match(a, '\d{4}-\d\d-\d\d') THEN a "
    rf"WHEN regexp_full_match(a, '(?s){_SPACE}\+?\d{{4}}(-\d\d?(-\d\d?([ T].*)?)?)?{_SPACE}') THEN {_DAY} END AS DATE)"
)
_USUAL = r"\d{4}-\d\d?-\d\d?([ T]([01]?\d|2[0-3]):[0-5]?\d(:[0-5]?\d(\.\d{1,9})?)?)?"
_USUAL_WITH_OFFSET = r"\d{4}-\d\d-\d\d[ T]([01]\d|2[0-3]):\d\d:[0-5]\d(\.\d{1,9})?(Z| UTC|[+-](0\d|1[0-7])(:?[0-5]\d)?)"
"""DuckDB reads these two as they are."""
_ANY = (
    r"[\x00-\x20\x7f]*\+?(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?"
    r"[\x00-\x20]*([A-Z+-][!-~]*)?)?)?)?)?)?[\x00-\x20\x7f]*"
)
_ZONE = r"Z|(UTC|GMT)?[+-](0?\d|1[0-8])(:?[0-5]\d)?|[A-Z]{3}|[A-Z]\w+(/[\w+-]+)+"
_CLOCK = rf"([01]?\d|2[0-3])(:[0-5]?\d(:[0-5]?\d(\.\d*)?( *({_ZONE}))?)?)?"
_IN_ORDER = (
    rf"CASE WHEN regexp_full_match(a, '{_SPACE}\+?\d{{4}}(-\d\d?(-\d\d?([ T]{_CLOCK})?)?)?{_SPACE}') "
    f"THEN {_DAY} || ' ' || "
    r"regexp_extract('0' || regexp_extract(a, '\d[ T](\d[\d:.]*)', 1) || ':0:0', '\d\d?:\d+:\d+(\.\d{1,6})?') END"
)
_ITS_ZONE = (
    r"regexp_replace(regexp_replace(regexp_extract(a, ':\d+:[\d.]+ *([^[:space:]]*)', 1), "
    r"'^([+-])(\d\b)', '\10\2'), '^(\w\w)', ' \1')"
)
"""Sail reads only text that has been put in order."""
_WRITTEN = (
    "CASE WHEN a >= DATE '0001-01-01' AND a < DATE '10000-01-01' THEN CAST(a AS VARCHAR) "
    "ELSE printf(CASE WHEN year(a) = 0 THEN '%04d' ELSE '%+05d' END, year(a)) "
    "|| regexp_extract(replace(CAST(a AS VARCHAR), ' (BC)', ''), '-.*') END"
)


def convert(value: Value, to: Type) -> Value | None:
    from dq_assets.sql.casts import plain_cast

    source = value.type
    if any(one.is_interval or one.kind == "TIME" for one in (source, to)):
        return intervals.convert(value, to, plain_cast)
    if source == STRING and to.is_datetime:
        return _folded(value, to) or once(lambda x: conversion(_read(x, to), x, f"cannot be cast to {to}"), value)
    if source.is_datetime and to.is_datetime:
        wall = wall_time(value)
        return instant(wall) if to == TIMESTAMP else plain(DATE, "CAST(a AS DATE)", wall) if to == DATE else wall
    if source.is_datetime and to == STRING:
        return sql(STRING, _WRITTEN, value if source == DATE else wall_time(value), cluster="CAST(a AS STRING)")
    if source == TIMESTAMP and to.is_number:
        micros = micros_of(value)
        return plain_cast(floored(micros, SECOND) if to.is_integer else _seconds(micros, to), to)
    if source.is_integer and source != BIGINT and to == TIMESTAMP:
        return moment_at(exact("multiply", value, SECOND), to)
    if source.is_number and to == TIMESTAMP:
        return once(lambda x: conversion(_after_seconds(x), x, f"cannot be cast to {to}"), value)
    return None


def _seconds(micros: Value, to: Type) -> Value:
    return intervals.seconds_in(micros) if to.is_decimal else plain(DOUBLE, "CAST(a AS DOUBLE) / 1e6", micros)


def _after_seconds(seconds: Value) -> Value:
    """What is less than a microsecond is cut off."""
    most = FARTHEST // SECOND
    if seconds.type.is_decimal:
        whole = "CAST(a - a % 1 AS BIGINT) * 1000000"
        micros = f"{whole} + CAST(CAST(a % 1 - a % 0.000001 AS {decimal(7, 6)}) * 1000000 AS BIGINT)"
    else:
        micros = (
            "CAST(trunc(CAST(a AS DOUBLE) * 1e6) AS BIGINT)" if seconds.type.is_float else "CAST(a AS BIGINT) * 1000000"
        )
    template = f"CASE WHEN abs(CAST(a AS DOUBLE)) < {most} THEN {micros} END"
    return moment_at(sql(BIGINT, template, seconds, cluster=template.replace("trunc", "")), TIMESTAMP)


def _folded(text: Value, to: Type) -> Value | None:
    """So that an engine can skip files by it."""
    written = str(text.op.value) if isinstance(text.op, Literal) else ""
    if re.fullmatch(r"(?i)\s*(now|today|yesterday|tomorrow)\b.*", written) or (
        to == TIMESTAMP and re.match(r"\s*T?\d\d?:\d", written)
    ):
        raise Unsupported(f'"{written}" as a {to}', "It depends on the day. Use current_date() or now().")
    if written.strip().lower() == "epoch":
        return moment_at(count(0), to) if to != DATE else literal("1970-01-01", to)
    if re.fullmatch(_USUAL, written, re.ASCII) and (found := _parsed(written)):
        if to == DATE:
            return literal(found[0].date(), DATE)
        wall = literal(found[0], TIMESTAMP_NTZ)
        return instant(wall) if to == TIMESTAMP else wall
    return None


def _read(text: Value, to: Type) -> Value:
    if to == DATE:
        return sql(DATE, _DATE, text, cluster=PORTED)

    def has_form(regex: str) -> Value:
        return sql(BOOLEAN, f"regexp_full_match(a, '{regex}')", text)

    wall, rare = sql(TIMESTAMP_NTZ, "TRY_CAST(a AS TIMESTAMP)", text), has_form(_ANY)
    there = sql(TIMESTAMP, f"TRY_CAST({_IN_ORDER} || {_ITS_ZONE} AS TIMESTAMPTZ)", text, cluster=PORTED)
    if to == TIMESTAMP_NTZ:
        here = case(has_form(f"{_USUAL}|{_USUAL_WITH_OFFSET}"), wall, rare, in_python(to, _wall, text, fails=None))
        return either(here, case(not_null(there), sql(to, f"TRY_CAST({_IN_ORDER} AS TIMESTAMP)", text, cluster=PORTED)))
    here = case(
        *(has_form(_USUAL), instant(wall)),
        *(has_form(_USUAL_WITH_OFFSET), sql(TIMESTAMP, "TRY_CAST(a AS TIMESTAMPTZ)", text)),
        *(rare, moment_at(in_python(BIGINT, _micros, text, SESSION_ZONE, fails=None), TIMESTAMP)),
    )
    return either(here, there)


def _parsed(text: str) -> tuple[datetime, str] | None:
    """What the clocks show, and the name of the zone if it has one."""
    if found := re.fullmatch(_ANY, text, re.ASCII):
        year, month, day, hour, minute, second, fraction, zone = found.groups("")
        with suppress(ValueError):
            clock = (int(one or 0) for one in (hour, minute, second, fraction.ljust(6, "0")[:6]))
            wall = datetime(int(year), int(month or 1), int(day or 1), *clock)  # type: ignore[arg-type]  # noqa: DTZ001
            return (wall, zone) if not zone or zone_named(zone) else None
    return None


def _wall(text: str) -> datetime | None:
    return found[0] if (found := _parsed(text)) else None


def _micros(text: str, session_zone: str) -> int | None:
    if not (found := _parsed(text)):
        return None
    offset = found[0].replace(tzinfo=zone_named(found[1] or session_zone)).utcoffset() or timedelta()
    return (found[0] - datetime.fromisoformat("1970-01-01") - offset) // timedelta(microseconds=1)
