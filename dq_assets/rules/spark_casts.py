"""The exact casts of `casts`, as SQL for a Spark cluster."""

import pyarrow as pa

from dq_assets.rules.casts import (
    CLOCK,
    DAY,
    FIRST_INSTANT,
    LAST_INSTANT,
    NOT_ZERO,
    NUMBER,
    OFFSET,
    ROUNDS_UP,
    SPACE,
    SPARE_PLACES,
)
from dq_assets.spec.types import TIMESTAMP, holds, is_number, sql_name
from dq_assets.sql.spark import numbers
from dq_assets.sql.spark.from_duckdb import NotPortable
from dq_assets.sql.spark.quoting import ident, let, text
from dq_assets.sql.spark.regexes import extracted, matches, replaced
from dq_assets.sql.spark.times import wall_time

_HOUR = "3600000000L"


def widened(value: str, source: pa.DataType, target: pa.DataType, depth: int = 0) -> str:
    """Fields go by their names, where Spark's cast takes them by their places."""
    if source == target:
        return value
    if pa.types.is_struct(source) and pa.types.is_struct(target):
        own = {field.name: (f"({value}).{ident(field.name)}", field.type) for field in source}
        parts = ((one, own.get(one.name, ("NULL", pa.null()))) for one in target)
        fields = ", ".join(f"{text(one.name)}, {widened(*given, one.type, depth)}" for one, given in parts)
        value = f"CASE WHEN {value} IS NOT NULL THEN named_struct({fields}) END"
    elif pa.types.is_list(source) and pa.types.is_list(target) and pa.types.is_nested(source.value_type):
        item = f"_dq_item_{depth}"
        value = f"transform({value}, {item} -> {widened(item, source.value_type, target.value_type, depth + 1)})"
    return f"CAST({value} AS {sql_name(target)})"


def exact_cast(value: str, source: pa.DataType, target: pa.DataType, timezone: str) -> str | None:
    to, kinds = sql_name(target), pa.types
    if source == target:
        return value
    if holds(target, source) or (kinds.is_date(source) and target == TIMESTAMP):
        return widened(value, source, target)
    if target == pa.string():
        if kinds.is_nested(source):
            raise NotPortable(f"a cast of {sql_name(source)} to STRING")
        as_written = f"CASE WHEN is_valid_utf8({value}) THEN CAST({value} AS STRING) END"
        return as_written if kinds.is_binary(source) else as_text(value, source)
    if source == pa.string():
        return _from_text(value, target, timezone)
    if is_number(source) and kinds.is_floating(target):
        near = f"CAST({value if kinds.is_floating(source) else f'CAST({value} AS STRING)'} AS {to})"
        was_finite = numbers.is_finite(f"CAST({value} AS DOUBLE)")
        is_kept = f"({numbers.is_finite(near)} AND ({near} <> 0 OR {value} = 0))"
        return f"CASE WHEN {is_kept} OR NOT {was_finite} THEN {near} END"
    if kinds.is_floating(source) and kinds.is_integer(target):
        most = f"{2 ** (target.bit_width - 1)}e0"
        is_whole = f"{value} >= -{most} AND {value} < {most} AND abs(CAST({value} AS DOUBLE) % 1e0) = 0e0"
        return f"CASE WHEN {is_whole} THEN try_cast({value} AS {to}) END"
    if is_number(source) and is_number(target):
        # A float's shortest text is the number that its writer meant.
        return _from_text(_plain(value, source), target, timezone)
    if is_number(source) and kinds.is_boolean(target):
        return f"CASE WHEN {value} = 1 THEN true WHEN {value} = 0 THEN false END"
    if kinds.is_boolean(source) and is_number(target):
        return f"try_cast(CAST({value} AS INT) AS {to})"
    if source == TIMESTAMP and kinds.is_date(target):
        return f"CASE WHEN endswith({wall_time(value)}, ' 00:00:00.000000') THEN CAST({value} AS DATE) END"
    if kinds.is_nested(source) and kinds.is_nested(target):
        raise NotPortable(f"a cast of {sql_name(source)} to {to}")
    return None


def rounding_cast(value: str, target: pa.DataType, timezone: str) -> str:
    written = f"CAST({value} AS STRING)"
    if target != TIMESTAMP:
        return _when(written, NUMBER, numbers.read_decimal(written, sql_name(target)))
    cut = let(replaced(written, SPARE_PLACES, r"\1"), lambda x: _timestamp(x, timezone))
    return f"timestamp_micros(unix_micros({cut}) + CAST({matches(written, ROUNDS_UP)} AS INT))"


def is_readable(value: str, dtype: pa.DataType) -> str:
    if dtype == TIMESTAMP:
        return f"unix_micros({value}) BETWEEN {FIRST_INSTANT}L AND {LAST_INSTANT}L"
    return f"{value} BETWEEN DATE '0001-01-01' AND DATE '9999-12-31'"


def is_missing(value: str, source: pa.DataType, target: pa.DataType) -> str:
    if pa.types.is_floating(source):
        return f"({value} IS NULL OR isnan({value}))"
    if source == pa.string() and target != pa.string():
        return f"coalesce({_is(value, '')}, true)"
    return f"({value} IS NULL)"


def as_text(value: str, source: pa.DataType) -> str:
    """As DuckDB writes it, so that a row which is held reads the same on both."""
    if pa.types.is_nested(source):
        return f"to_json({value})"
    if pa.types.is_floating(source):
        return numbers.as_duckdb_prints(value)
    if pa.types.is_binary(source):
        return replaced(f"hex({value})", "(..)", r"\\x\1")
    offset = replaced(f"date_format({value}, 'xxx')", ":00$", "")
    return f"(CAST({value} AS STRING) || {offset})" if source == TIMESTAMP else f"CAST({value} AS STRING)"


def _plain(value: str, source: pa.DataType) -> str:
    return numbers.as_duckdb_prints(value) if pa.types.is_floating(source) else f"CAST({value} AS STRING)"


def _from_text(value: str, target: pa.DataType, timezone: str) -> str | None:
    to = sql_name(target)
    if pa.types.is_integer(target):
        return let(value, lambda x: _when(x, r"[+-]?\d+(\.0*)?", f"try_cast({extracted(x, '[+-]?[0-9]+')} AS {to})"))
    if pa.types.is_floating(target):
        cast = f"try_cast({numbers.trimmed(value)} AS {to})"
        is_kept = f"{numbers.is_finite(cast)} AND ({cast} <> 0 OR NOT {matches(value, NOT_ZERO)})"
        return _when(value, NUMBER, f"CASE WHEN {is_kept} THEN {cast} END")
    if pa.types.is_decimal(target):
        return let(value, lambda x: _decimal(x, to, target.scale))
    if pa.types.is_boolean(target):
        return numbers.read_boolean(f"btrim({value}, {text(' ' + chr(9) + chr(10) + chr(13))})")
    if pa.types.is_date(target):
        return _when(value, rf"{DAY}([ T]00:00(:00(\.0+)?)?)?", f"try_cast({extracted(value, '[0-9-]+')} AS DATE)")
    if target == TIMESTAMP:
        return _timestamp(value, timezone)
    return f"CAST({value} AS BINARY)" if pa.types.is_binary(target) else None


def _decimal(value: str, to: str, scale: int) -> str:
    fraction = rf"\d{{1,{scale}}}0*" if scale else "0+"
    fits = _is(value, rf"[+-]?(\d+\.?|\d*\.{fraction})")
    # With an exponent, the places needed are those after the point, less the exponent.
    after_point = extracted(value, r"\.(\d*[1-9])", 1)
    exponent = f"try_cast({extracted(value, '[eE]([+-]?[0-9]+)', 1)} AS INT)"
    scientific = _is(value, r"[+-]?\d+(\.\d*)?[eE][+-]?\d{1,3}")
    return (
        f"CASE WHEN {fits} THEN try_cast({numbers.trimmed(value)} AS {to}) "
        f"WHEN {scientific} AND length({after_point}) - {exponent} <= {scale} "
        f"THEN {numbers.read_decimal(value, to)} END"
    )


def _timestamp(value: str, timezone: str) -> str:
    """The usual form casts as it is. Any other is first put in that form."""
    usual = r"\d{4}-\d\d-\d\d[ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"
    day = extracted(value, "[0-9-]+")
    hour, minute, second = (extracted(value, r"\d[ T](\d+):(\d\d):?(\d\d)?", at) for at in (1, 2, 3))
    fraction, shift = extracted(value, r"\.\d{1,6}"), extracted(value, r":[\d.]+(Z|[+-][\d:]+)", 1)
    digits = f"rpad(replace(replace({shift}, 'Z', '+'), ':', ''), 5, '0')"
    offset = f"CASE WHEN {shift} = '' THEN '' ELSE left({digits}, 3) || ':' || substr({digits}, 4) END"
    clock = " || ':' || ".join(f"lpad({one}, 2, '0')" for one in (hour, minute, second))
    is_sound = f"{_is(value, f'{DAY}({CLOCK}{OFFSET}?)?')} AND {minute} < '60' AND {second} < '60'"
    written = (
        f"CASE WHEN {matches(value, usual)} AND NOT startswith({value}, '0000') THEN {value} WHEN {is_sound} "
        f"THEN CAST(try_cast({day} AS DATE) AS STRING) || ' ' || {clock} || {fraction} || {offset} END"
    )
    return f"try_cast({written} AS TIMESTAMP)" if timezone == "UTC" else let(written, _where_clocks_change)


def _where_clocks_change(written: str) -> str:
    """A time that the clocks skipped does not come back as itself. One that they repeated does, an hour apart too."""
    instant, wall = f"try_cast({written} AS TIMESTAMP)", f"replace(left({written}, 19), 'T', ' ')"
    same = [
        f"left({wall_time(f'timestamp_micros(unix_micros({instant}) {shift})')}, 19) = {wall}"
        for shift in ("", f"- {_HOUR}", f"+ {_HOUR}")
    ]
    has_offset = matches(written, r".*[+-]\d\d:\d\d")
    return f"CASE WHEN {has_offset} OR ({same[0]} AND NOT ({same[1]} OR {same[2]})) THEN {instant} END"


def _when(value: str, form: str, then: str) -> str:
    return f"CASE WHEN {_is(value, form)} THEN {then} END"


def _is(value: str, form: str) -> str:
    return matches(value, f"{SPACE}{form}{SPACE}")
