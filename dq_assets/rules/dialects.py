"""The pieces of SQL from which a batch is cast and judged, for each engine."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from dq_assets.rules import casts
from dq_assets.spec.types import sql_name
from dq_assets.sql.duckdb import quoting


@dataclass(frozen=True)
class Dialect:
    ident: Callable[[str], str]
    text: Callable[[str], str]
    type_name: Callable[[pa.DataType], str]
    ported: Callable[[str], str]
    """Of an expression that this package wrote for DuckDB."""
    exact_cast: Callable[[str, pa.DataType, pa.DataType, str], str | None]
    rounding_cast: Callable[[str, pa.DataType, str], str]
    is_readable: Callable[[str, pa.DataType], str]
    is_missing: Callable[[str, pa.DataType, pa.DataType], str]
    as_text: Callable[[str, pa.DataType], str]
    json_of: Callable[[Mapping[str, str]], str]
    """A JSON object of texts by their names, as text."""
    json_merged: Callable[[Sequence[str | Mapping[str, str]]], str]
    """One JSON object, less the NULLs, of some that are text already and of texts by their names."""
    micros: str
    """The function that counts an instant's microseconds since 1970."""


def _duckdb_object(values: Mapping[str, str]) -> str:
    return f"json_object({', '.join(f'{quoting.text(name)}, {value}' for name, value in values.items())})"


def _duckdb_merged(parts: Sequence[str | Mapping[str, str]]) -> str:
    objects = [
        f"coalesce(TRY_CAST({part} AS JSON), '{{}}')" if isinstance(part, str) else _duckdb_object(part)
        for part in parts
    ]
    return f"CAST(json_merge_patch('{{}}', {', '.join(objects) or quoting.text('{}')}) AS VARCHAR)"


DUCKDB = Dialect(
    quoting.ident,
    quoting.text,
    quoting.duckdb_type,
    str,
    casts.exact_cast,
    casts.rounding_cast,
    casts.is_readable,
    casts.is_missing,
    casts.as_text,
    lambda values: f"CAST({_duckdb_object(values)} AS VARCHAR)",
    _duckdb_merged,
    "epoch_us",
)


@cache
def spark() -> Dialect:
    from dq_assets.rules import spark_casts as own
    from dq_assets.sql.spark.from_duckdb import port
    from dq_assets.sql.spark.quoting import ident, text
    from dq_assets.sql.spark.regexes import replaced

    def inside(whole: str) -> str:
        return "nullif(" + replaced(whole, r"(?s)^\s*\{\s*(.*?)\s*\}\s*$|^.*", r"\1") + ", '')"

    def member(name: str, value: str) -> str:
        return inside(f"to_json(named_struct({text(name)}, {value}))")

    def braced(members: Sequence[str]) -> str:
        return f"('{{' || concat_ws(',', {', '.join(members) or text('')}) || '}}')"

    def json_of(values: Mapping[str, str]) -> str:
        nulls = {name: text(f"{json.dumps(name, ensure_ascii=False)}:null") for name in values}
        return braced([f"coalesce({member(name, value)}, {nulls[name]})" for name, value in values.items()])

    def merged(parts: Sequence[str | Mapping[str, str]]) -> str:
        groups = ([inside(part)] if isinstance(part, str) else map(member, part, part.values()) for part in parts)
        return braced([one for group in groups for one in group])

    return Dialect(
        ident,
        text,
        sql_name,
        port,
        own.exact_cast,
        own.rounding_cast,
        own.is_readable,
        own.is_missing,
        own.as_text,
        json_of,
        merged,
        "unix_micros",
    )
