"""Pandera's built-in checks as DuckDB SQL.

A check compiles only where SQL is sure to give Pandera's verdict. Any other is left for Pandera to run.
"""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import Any

import pyarrow as pa

from dq_assets.spec.tables import Column
from dq_assets.spec.types import TIMESTAMP
from dq_assets.sql.duckdb.quoting import duckdb_type, text

COMPARISONS = {
    "equal_to": ("=", "value"),
    "not_equal_to": ("<>", "value"),
    "greater_than": (">", "min_value"),
    "greater_than_or_equal_to": (">=", "min_value"),
    "less_than": ("<", "max_value"),
    "less_than_or_equal_to": ("<=", "max_value"),
}
_ESCAPE = r"\\[dwsDWS]|\\[!-/:-@\[-`{-~]"
_PORTABLE_PATTERN = re.compile(
    rf"(?:{_ESCAPE}|\[\^?(?:{_ESCAPE}|[^\\\[\]])+\]|\(\?:|\((?!\?)|(?:[*+?]|\{{\d\d?(?:,\d?\d?)?\}})(?!\+)|[^\\\[\](*+?{{}}])*"
)


class _LeftToPandera(Exception):
    pass


def is_builtin(check: Any) -> bool:
    """A custom check may borrow a built-in's name, but not its function."""
    return bool(check.statistics) and type(check._check_fn).__name__ == "Dispatcher"


def compile_check(check: Any, column: Column, value: str, timezone: str) -> str | None:
    """SQL for the verdict on `value`, or None where Pandera must run the check."""
    if column.dtype is None or not is_builtin(check) or not check.ignore_na or check.groupby or check.element_wise:
        return None
    if str(column.pandas_dtype) == "category" and check.name not in ("isin", "notin"):
        return None
    try:
        verdict = _verdict(check.name, check.statistics, column, value, timezone)
    except _LeftToPandera:
        return None
    missing = f"coalesce(isnan({value}), true)" if pa.types.is_floating(column.dtype) else f"{value} IS NULL"
    return f"({missing} OR {verdict})"


def _verdict(name: str, given: Mapping[str, Any], column: Column, value: str, timezone: str) -> str:
    def literal(argument: object) -> str:
        return _literal(argument, column, timezone)

    if name in COMPARISONS:
        operator, key = COMPARISONS[name]
        return f"{value} {operator} {literal(given[key])}"
    if name == "in_range":
        above, below = ">=" if given["include_min"] else ">", "<=" if given["include_max"] else "<"
        return f"({value} {above} {literal(given['min_value'])} AND {value} {below} {literal(given['max_value'])})"
    if name in ("isin", "notin"):
        members = given["allowed_values" if name == "isin" else "forbidden_values"]
        listed = ", ".join(sorted(literal(member) for member in members))
        among = f"{value} IN ({listed})" if listed else "false"
        return among if name == "isin" else f"NOT ({among})"
    if column.dtype != pa.string():
        raise _LeftToPandera
    if name in ("str_startswith", "str_endswith"):
        return f"{'starts_with' if name == 'str_startswith' else 'ends_with'}({value}, {literal(given['string'])})"
    if name in ("str_matches", "str_contains"):
        pattern = _re2_pattern(given["pattern"], column)
        return f"regexp_matches({value}, {text(f'^(?:{pattern})' if name == 'str_matches' else pattern)})"
    if name == "str_length":
        exact = given.get("exact_value")
        low, high = (given["min_value"], given["max_value"]) if exact is None else (exact, exact)
        return f"length({value}) BETWEEN {int(low or 0)} AND {2**62 if high is None else int(high)}"
    raise _LeftToPandera


def _literal(value: object, column: Column, timezone: str) -> str:
    dtype, kinds = column.dtype, pa.types
    if isinstance(value, bool):
        if kinds.is_boolean(dtype):
            return str(value)
    elif isinstance(value, str) and dtype == pa.string():
        return text(value)
    elif isinstance(value, int) and (kinds.is_integer(dtype) or kinds.is_decimal(dtype)) and abs(value) < 2**63:
        return _exact_number(Decimal(value), dtype)
    elif isinstance(value, Decimal) and kinds.is_decimal(dtype) and value.is_finite():
        return _exact_number(value, dtype)
    elif isinstance(value, int | float) and (dtype == pa.float64() or kinds.is_integer(dtype)):
        if not math.isnan(value) and (abs(value) < 2**53 or (isinstance(value, float) and dtype == pa.float64())):
            return f"CAST('{float(value)!r}' AS DOUBLE)"
    elif isinstance(value, datetime):
        zoned = getattr(column.pandas_dtype, "tz", None) is not None
        if dtype == TIMESTAMP and zoned == (value.tzinfo is not None) and not getattr(value, "nanosecond", 0):
            if zoned:
                return f"TIMESTAMPTZ '{value.astimezone(UTC).isoformat()}'"
            if timezone == "UTC":
                return f"TIMESTAMPTZ '{value.isoformat()}+00:00'"
    elif isinstance(value, date) and kinds.is_date(dtype):
        return f"DATE '{value.isoformat()}'"
    raise _LeftToPandera


def _exact_number(value: Decimal, dtype: pa.DataType) -> str:
    if pa.types.is_integer(dtype):
        return f"CAST('{value}' AS BIGINT)"
    try:
        pa.scalar(value, dtype)
    except pa.ArrowInvalid as error:
        raise _LeftToPandera from error
    return f"CAST('{value:f}' AS {duckdb_type(dtype)})"


def _re2_pattern(pattern: object, column: Column) -> str:
    """The pattern for DuckDB's RE2. pandas matches with RE2 too, or with Python's `re`, according to the dtype."""
    if isinstance(pattern, re.Pattern) and pattern.flags == re.UNICODE:
        pattern = pattern.pattern
    if not isinstance(pattern, str) or not _PORTABLE_PATTERN.fullmatch(pattern):
        raise _LeftToPandera
    try:
        re.compile(pattern)
    except re.error as error:
        raise _LeftToPandera from error
    if not _matches_with_python(column.pandas_dtype):
        return pattern
    parts = re.findall(r"\\.|.", pattern, flags=re.DOTALL)
    if {r"\w", r"\W", r"\s", r"\S"} & set(parts) or "$" in parts[:-1]:
        raise _LeftToPandera
    return "".join({r"\d": r"\p{Nd}", r"\D": r"\P{Nd}", "$": r"\n?$"}.get(part, part) for part in parts)


@cache
def _matches_with_python(pandas_dtype: Any) -> bool:
    import pandas as pd

    arabic_digit = pd.Series(["\u0663"], dtype=pandas_dtype)
    return bool(arabic_digit.str.contains(r"\d").iloc[0])
