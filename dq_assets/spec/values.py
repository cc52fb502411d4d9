"""Values in their other forms: fitted to a schema, or as JSON."""

import json
import math
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import pyarrow as pa

from dq_assets.spec.types import is_number


def plain(value: object) -> Any:
    """A value as JSON can hold it: decimals as strings, times in ISO 8601 and UTC."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return format(value, "f") if hasattr(value, "as_tuple") else str(value)


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def to_json(value: object) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def conform(rows: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Rows in a schema's order and types. Names match whatever their case; a missing column is null."""
    if rows.schema == schema:
        return rows
    given = {name.lower(): column for name, column in zip(rows.schema.names, rows.columns, strict=True)}
    columns = [
        convert(given[field.name.lower()], field.type)
        if field.name.lower() in given
        else pa.nulls(rows.num_rows, field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def most_of(rows: pa.RecordBatch, mask: pa.Array) -> pa.RecordBatch:
    """As `rows.filter`, for a mask with long runs. A column's filter copies those whole, and a batch's row by row."""
    if mask.true_count == rows.num_rows:
        return rows
    return pa.RecordBatch.from_arrays([column.filter(mask) for column in rows.columns], schema=rows.schema)


def conform_table(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([conform(batch, schema) for batch in rows.to_batches()], schema)


def convert(column: pa.Array, dtype: pa.DataType) -> pa.Array:
    """A column in another type. Raises `pyarrow.ArrowInvalid` rather than lose part of a value."""
    if column.type == dtype:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), dtype)
    if pa.types.is_dictionary(column.type):
        return convert(column.dictionary_decode(), dtype)
    if dtype == pa.string() and pa.types.is_nested(column.type):
        return pa.array([None if value is None else to_json(value) for value in column.to_pylist()], dtype)
    if dtype == pa.string() and (pa.types.is_duration(column.type) or isinstance(column.type, pa.BaseExtensionType)):
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], dtype)
    return column.cast(dtype)


def fits(values: pa.Array, dtype: pa.DataType) -> bool:
    """Whether the values are the same ones in another type: all null, or numbers that convert both ways."""
    if values.null_count == len(values):
        return True
    try:
        return (
            is_number(values.type) and is_number(dtype) and convert(convert(values, dtype), values.type).equals(values)
        )
    except pa.ArrowException:
        return False
