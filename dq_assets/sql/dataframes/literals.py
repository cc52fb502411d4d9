"""Python's and Arrow's values as Spark SQL."""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from dq_assets.sql.dataframes.datatypes import from_spark
from dq_assets.sql.dataframes.errors import unsupported
from dq_assets.sql.spark.quoting import text
from dq_assets.sql.typed.datatypes import Type

_EPOCH = datetime.fromisoformat("1970-01-01")
_SUFFIXES = {"TINYINT": "Y", "SMALLINT": "S", "INT": "", "BIGINT": "L"}


def literal_sql(literal: Any) -> str:
    """Of PySpark's LiteralExpression, which has a time as a count from 1970."""
    return _written(literal._value, from_spark(literal._dataType))


def python_sql(value: bool | float | str) -> str:
    kinds = {bool: "BOOLEAN", float: "DOUBLE", int: "BIGINT"}
    return _written(value, Type(next((kind for own, kind in kinds.items() if isinstance(value, own)), "STRING")))


def scalar_sql(scalar: pa.Scalar, dtype: Type) -> str:
    """Its type may be narrower than `dtype`, to which it can be cast."""
    if not scalar.is_valid:
        return _written(None, dtype)
    if dtype.kind == "STRUCT":
        named = enumerate(zip(dtype.names, dtype.parts, strict=True))
        return (
            f"named_struct({', '.join(f'{text(name)}, {scalar_sql(scalar[at], part)}' for at, (name, part) in named)})"
        )
    if dtype.kind == "ARRAY":
        return f"CAST(array({', '.join(scalar_sql(one, dtype.item) for one in scalar.values)}) AS {dtype})"
    if dtype.kind == "MAP":
        listed = (scalar_sql(pair[at], part) for pair in scalar.values for at, part in enumerate(dtype.parts))
        return f"CAST(map({', '.join(listed)}) AS {dtype})"
    if dtype.is_datetime or dtype.kind == "DAY_TIME":
        return _written(scalar.value, dtype)
    return (
        f"CAST({_written(scalar.as_py(), dtype)} AS {dtype})" if dtype.is_decimal else _written(scalar.as_py(), dtype)
    )


def _written(value: Any, dtype: Type) -> str:
    if value is None:
        return "NULL" if dtype.kind == "VOID" else f"CAST(NULL AS {dtype})"
    match dtype.kind:
        case "STRING":
            return text(value)
        case "BOOLEAN":
            return "TRUE" if value else "FALSE"
        case "BINARY":
            return f"X'{bytes(value).hex()}'"
        case "TINYINT" | "SMALLINT" | "INT" | "BIGINT":
            return f"{value}{_SUFFIXES[dtype.kind]}"
        case "DOUBLE" if math.isfinite(value):
            return f"{value!r}D"
        case "DOUBLE" | "FLOAT":
            return f"CAST('{value!r}' AS {dtype})"
        case "DECIMAL" if Decimal(value).is_finite():
            return f"{value:f}BD"
        case "DATE":
            return f"DATE '{date(1970, 1, 1) + timedelta(days=value)}'"
        case "TIMESTAMP":
            return f"TIMESTAMP '{_EPOCH + timedelta(microseconds=value)}Z'"
        case "TIMESTAMP_NTZ":
            return f"CAST('{_EPOCH + timedelta(microseconds=value)}' AS TIMESTAMP_NTZ)"
        case "DAY_TIME":
            span = timedelta(microseconds=abs(value))
            return f"INTERVAL '{'-' if value < 0 else ''}{span.days} {(_EPOCH + span).time()}' DAY TO SECOND"
        case "ARRAY":
            return f"array({', '.join(_written(one, dtype.item) for one in value)})"
    raise unsupported(f"a constant of the type {dtype}", "Give it as text, and cast that.")
