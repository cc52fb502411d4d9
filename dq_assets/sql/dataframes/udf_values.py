"""Values as a UDF gets them, and its results as values of its type. A time with no zone is in the project's."""

from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, tzinfo
from decimal import ROUND_HALF_EVEN, Context, Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Row

from dq_assets.sql.typed.datatypes import Type, field_names, to_arrow

_Convert = Callable[[Any], Any]


class WrongResult(Exception):
    """Its text follows the name of the UDF."""


def as_python(column: pa.ChunkedArray, dtype: Type, zone: tzinfo) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return list(map(_reader(dtype, zone, True), values)) if dtype.kinds & {"TIMESTAMP", "STRUCT", "MAP"} else values


def as_pandas(column: pa.ChunkedArray, dtype: Type, zone: tzinfo) -> Any:
    if dtype.kind == "STRUCT":
        parts = zip(dtype.names, column.flatten(), dtype.parts, strict=True)
        return pd.DataFrame({name: as_pandas(part, own, zone) for name, part, own in parts})
    if dtype.kind == "TIMESTAMP":
        return column.to_pandas().dt.tz_convert(zone).dt.tz_localize(None)
    if dtype.kinds & {"TIMESTAMP", "MAP"}:
        return pd.Series(map(_reader(dtype, zone, False), column.to_pylist()), dtype=object)
    return column.to_pandas(date_as_object=True)


def from_python(values: list[Any], dtype: Type, zone: tzinfo) -> pa.Array:
    try:
        return pa.array(map(_writer(dtype, zone), values), to_arrow(dtype))
    except (pa.ArrowException, ArithmeticError):
        raise WrongResult(f"returned a value that does not fit its type {dtype}") from None


def from_pandas(result: Any, dtype: Type, zone: tzinfo) -> pa.Array:
    if dtype.kind == "STRUCT" and isinstance(result, pd.DataFrame):
        by_name = set(dtype.names) <= set(result.columns)
        if len(result.columns) != len(dtype.names) or (not by_name and any(isinstance(one, str) for one in result)):
            raise WrongResult(f"returned a frame whose columns are not those of its type {dtype}")
        given = (result[name] if by_name else result.iloc[:, at] for at, name in enumerate(dtype.names))
        parts = [from_pandas(one, part, zone) for one, part in zip(given, dtype.parts, strict=True)]
        return pa.StructArray.from_arrays(parts, field_names(dtype))
    if not isinstance(result, pd.Series):
        raise WrongResult(f"returned a {type(result).__name__}, and not a pandas Series")
    if dtype.is_float and result.dtype.kind in "iuf":
        return pa.Array.from_pandas(result).cast(to_arrow(dtype), safe=False)
    try:
        if (dtype.is_integer and result.dtype.kind in "iuf") or (dtype.kind, result.dtype.kind) == ("BOOLEAN", "b"):
            return pa.Array.from_pandas(result).cast(to_arrow(dtype))
    except pa.ArrowException:
        raise WrongResult(f"returned a value that does not fit its type {dtype}") from None
    return from_python([None if gone else one for one, gone in zip(result, result.isna(), strict=True)], dtype, zone)


def _reader(dtype: Type, zone: tzinfo, has_rows: bool) -> _Convert:
    parts, row = [_reader(part, zone, has_rows) for part in dtype.parts], Row(*dtype.names)

    def read(value: Any) -> Any:
        match dtype.kind if value is not None else None:
            case "TIMESTAMP":
                return value.astimezone(zone).replace(tzinfo=None)
            case "ARRAY":
                return list(map(parts[0], value))
            case "MAP":
                return {parts[0](key): parts[1](one) for key, one in value}
            case "STRUCT":
                fields = [part(one) for part, one in zip(parts, value.values(), strict=True)]
                return row(*fields) if has_rows else dict(zip(dtype.names, fields, strict=True))
        return value

    return read


def _writer(dtype: Type, zone: tzinfo) -> _Convert:
    """Where Spark would make a value of another kind NULL, or cut it, it is an error here."""
    parts, kind = [_writer(part, zone) for part in dtype.parts], "INT" if dtype.is_integer else dtype.kind
    unit, digits = Decimal(1).scaleb(-dtype.scale), Context(dtype.precision or 1, ROUND_HALF_EVEN)

    def write(value: Any) -> Any:
        match kind, value.item() if isinstance(value, np.number | np.bool_) else value:
            case _, None:
                return None
            case "STRING", bool(truth):
                return str(truth).lower()
            case "STRING", str() | int() | float() | Decimal() | date():
                return str(value)
            case "BOOLEAN", bool(truth):
                return truth
            case _, bool():
                pass
            case "INT", int(number):
                return number
            case "INT", float(number) if number.is_integer():
                return int(number)
            case "FLOAT" | "DOUBLE", int() | float() | Decimal():
                return float(value)
            case "DECIMAL", Decimal() | int() as number:
                return None if Decimal(number).is_nan() else Decimal(number).quantize(unit, context=digits)
            case "BINARY", bytes() | bytearray():
                return bytes(value)
            case "DATE", date():
                return value.date() if isinstance(value, datetime) else value
            case "TIMESTAMP", datetime():
                return (value if value.tzinfo else value.replace(tzinfo=zone)).astimezone(UTC)
            case "TIMESTAMP_NTZ", datetime() if not value.tzinfo:
                return value
            case "ARRAY", list() | tuple() | np.ndarray():
                return list(map(parts[0], value))
            case "MAP", Mapping():
                return [(parts[0](key), parts[1](one)) for key, one in value.items()]
            case "STRUCT", tuple() | list() if len(value) == len(parts):
                return tuple(part(one) for part, one in zip(parts, value, strict=True))
            case "STRUCT", _ if isinstance(value, Mapping) or hasattr(value, "__dict__"):
                fields = value if isinstance(value, Mapping) else vars(value)
                return tuple(part(fields.get(name)) for part, name in zip(parts, dtype.names, strict=True))
        raise WrongResult(f"returned a {type(value).__name__} where its type has {dtype}")

    return write
