"""Exact casts: DuckDB SQL that gives the same value in the declared type, or else NULL."""

import pyarrow as pa

from dq_assets.spec.types import TIMESTAMP, holds, is_number
from dq_assets.sql.duckdb.quoting import duckdb_type

SPACE = r"[ \t\r\n]*"
NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
DAY = r"([1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9])-\d{1,2}-\d{1,2}"
CLOCK = r"[ T]([01]?\d|2[0-3]):\d\d(:\d\d(\.\d{1,6}0*)?)?"
OFFSET = r"(Z|[+-](0\d|1[0-8])(:?[0-5]\d)?)"
NOT_ZERO = r"[^eE]*[1-9][\s\S]*"
SPARE_PLACES = r"(\.\d{6})\d+"
ROUNDS_UP = r"\s*([0-8]|9[0-8]|99[0-8]|999[0-8])[^.]*\.\d{6}[5-9][\s\S]*"
"""Not in the year 9999, whose last moment stands for "never" and has no next."""
FIRST_INSTANT, LAST_INSTANT = -62_135_596_800_000_000, 253_402_300_799_999_999


def exact_cast(value: str, source: pa.DataType, target: pa.DataType, timezone: str) -> str | None:
    """SQL for `value` as `target`, or None where no value of `source` could be one."""
    to = duckdb_type(target)
    kinds = pa.types
    if source == target:
        return value
    if holds(target, source) or (kinds.is_date(source) and target == TIMESTAMP):
        return f"CAST({value} AS {to})"
    if target == pa.string():
        if kinds.is_binary(source):
            return f"TRY(decode({value}))"
        return as_text(value, source)
    if source == pa.string():
        return _from_text(value, target, timezone)
    if is_number(source) and kinds.is_floating(target):
        near = f"TRY_CAST({value} AS {to})"
        is_kept = f"(isfinite({near}) AND ({near} <> 0 OR {value} = 0))"
        return f"CASE WHEN {is_kept} OR NOT isfinite(CAST({value} AS DOUBLE)) THEN {near} END"
    if kinds.is_floating(source) and kinds.is_decimal(target):
        # The shortest text that reads back as this float is the number that its writer meant.
        return _from_text(f"CAST({value} AS VARCHAR)", target, timezone)
    both_countable = all(is_number(dtype) or kinds.is_boolean(dtype) for dtype in (source, target))
    both_nested = kinds.is_nested(source) and kinds.is_nested(target)
    if both_countable or both_nested or (source == TIMESTAMP and kinds.is_date(target)):
        there = f"TRY_CAST({value} AS {to})"
        return f"CASE WHEN TRY_CAST({there} AS {duckdb_type(source)}) IS NOT DISTINCT FROM {value} THEN {there} END"
    return None


def rounding_cast(value: str, target: pa.DataType, timezone: str) -> str:
    """As `exact_cast` to a decimal or a timestamp, but with places to spare rounded, half away from zero."""
    written = f"CAST({value} AS VARCHAR)"
    if target != TIMESTAMP:
        return _when(written, NUMBER, f"TRY_CAST({written} AS {duckdb_type(target)})")
    cut = _from_text(f"regexp_replace({written}, '{SPARE_PLACES}', '\\1')", target, timezone)
    return f"make_timestamptz(epoch_us({cut}) + CAST(regexp_full_match({written}, '{ROUNDS_UP}') AS INT))"


def is_readable(value: str, dtype: pa.DataType) -> str:
    """SQL for whether a date or a timestamp is in the years 1 to 9999, beyond which few readers can open a table."""
    if dtype == TIMESTAMP:
        return f"epoch_us({value}) BETWEEN {FIRST_INSTANT} AND {LAST_INSTANT}"
    return f"year({value}) BETWEEN 1 AND 9999"


def is_missing(value: str, source: pa.DataType, target: pa.DataType) -> str:
    """SQL for whether there is no value to cast: NULL, NaN, or blank text where text is not wanted."""
    if pa.types.is_floating(source):
        return f"coalesce(isnan({value}), true)"
    if source == pa.string() and target != pa.string():
        return f"coalesce({_is(value, '')}, true)"
    return f"({value} IS NULL)"


def as_text(value: str, source: pa.DataType) -> str:
    return f"CAST({f'to_json({value})' if pa.types.is_nested(source) else value} AS VARCHAR)"


def _from_text(value: str, target: pa.DataType, timezone: str) -> str | None:
    cast = f"TRY_CAST({value} AS {duckdb_type(target)})"
    if pa.types.is_integer(target):
        return _when(value, r"[+-]?\d+(\.0*)?", cast)
    if pa.types.is_floating(target):
        is_kept = f"CASE WHEN {cast} = 0 THEN NOT regexp_full_match({value}, '{NOT_ZERO}') ELSE isfinite({cast}) END"
        return _when(value, NUMBER, f"CASE WHEN {is_kept} THEN {cast} END")
    if pa.types.is_decimal(target):
        return _decimal(value, cast, target.scale)
    if pa.types.is_boolean(target):
        true, false = _is(value, "(?i:true|t|yes|y|1)"), _is(value, "(?i:false|f|no|n|0)")
        return f"CASE WHEN {true} THEN true WHEN {false} THEN false END"
    if pa.types.is_date(target):
        return _when(value, rf"{DAY}([ T]00:00(:00(\.0+)?)?)?", cast)
    if target == TIMESTAMP:
        return _timestamp(value, timezone)
    return f"encode({value})" if pa.types.is_binary(target) else None


def _decimal(value: str, cast: str, scale: int) -> str:
    fits = _fits(value, scale)
    # With an exponent, the places needed are those after the point, less the exponent.
    places = rf"length(rtrim(regexp_extract({value}, '\.(\d*)', 1), '0'))"
    exponent = rf"TRY_CAST(regexp_extract({value}, '[eE]([+-]?\d+)', 1) AS INT)"
    scientific = _is(value, r"[+-]?\d+(\.\d*)?[eE][+-]?\d{1,3}")
    return f"CASE WHEN {fits} THEN {cast} WHEN {scientific} AND {places} - {exponent} <= {scale} THEN {cast} END"


def _fits(value: str, scale: int) -> str:
    fraction = rf"\d{{1,{scale}}}0*" if scale else "0+"
    return _is(value, rf"[+-]?(\d+\.?|\d*\.{fraction})")


def _timestamp(value: str, timezone: str) -> str:
    wall = f"TRY_CAST(trim({value}) AS TIMESTAMP)"
    if timezone == "UTC":
        local = f"make_timestamptz(epoch_us({wall}))"
    else:
        # A time that the clocks skipped does not come back as itself. One that they repeated does, an hour earlier too.
        instant = f"CAST({wall} AS TIMESTAMPTZ)"
        repeated = f"CAST({instant} - INTERVAL 1 HOUR AS TIMESTAMP) = {wall}"
        local = f"CASE WHEN CAST({instant} AS TIMESTAMP) = {wall} AND NOT {repeated} THEN {instant} END"
    zoned = f"TRY_CAST(trim({value}) AS TIMESTAMPTZ)"
    return (
        f"CASE WHEN {_is(value, f'{DAY}({CLOCK})?')} THEN {local} "
        f"WHEN {_is(value, f'{DAY}{CLOCK}{OFFSET}')} THEN {zoned} END"
    )


def _when(value: str, form: str, then: str) -> str:
    return f"CASE WHEN {_is(value, form)} THEN {then} END"


def _is(value: str, form: str) -> str:
    return f"regexp_full_match({value}, '{SPACE}{form}{SPACE}')"
