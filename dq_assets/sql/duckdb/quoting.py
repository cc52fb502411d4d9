"""Names, values and types as DuckDB SQL, such that a user's text can only ever be a name or a value."""

from functools import cache

import pyarrow as pa
from sqlglot import exp

from dq_assets.spec.types import TIMESTAMP, sql_name


def ident(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def text(value: str) -> str:
    parts = [exp.Literal.string(part).sql("duckdb") for part in value.split("\0")]
    return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"


def spark_text(value: str) -> str:
    """For a query that is shown to the user."""
    return exp.Literal.string(value).sql("spark")


def json_pointer(key: str) -> str:
    """The path to one top-level key, whatever its characters."""
    return text("/" + key.replace("~", "~0").replace("/", "~1"))


@cache
def duckdb_type(dtype: pa.DataType) -> str:
    if pa.types.is_map(dtype):
        return f"MAP({duckdb_type(dtype.key_type)}, {duckdb_type(dtype.item_type)})"
    if pa.types.is_list(dtype):
        return f"{duckdb_type(dtype.value_type)}[]"
    if pa.types.is_struct(dtype):
        return f"STRUCT({', '.join(f'{ident(field.name)} {duckdb_type(field.type)}' for field in dtype)})"
    return {TIMESTAMP: "TIMESTAMPTZ", pa.string(): "VARCHAR", pa.binary(): "BLOB"}.get(dtype) or sql_name(dtype)
