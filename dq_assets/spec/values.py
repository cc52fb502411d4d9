"""Values in their other forms: fitted to a schema, or as JSON."""

import json
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.text import to_json
from dq_assets.spec.types import is_number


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


def convert_back(column: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Values in the type that they had, before `convert` made them wider or text."""
    if column.type != pa.string() or column.null_count == len(column):
        return convert(column, dtype)
    if pa.types.is_nested(dtype):
        texts = column.to_pylist()
        return _from_json([text and json.loads(text, parse_int=str, parse_float=str) for text in texts], dtype)
    try:
        return convert(column, dtype)
    except pa.ArrowInvalid:
        # They were in a wider type of number first, and 7 is now "7.00".
        if not pa.types.is_integer(dtype):
            raise
    # A double's text has only as many digits as tell it from the others.
    is_double = pc.match_substring(column, "e")
    doubles, others = pc.if_else(is_double, column, None), pc.if_else(is_double, None, column)
    return pc.coalesce(doubles.cast(pa.float64()).cast(dtype), others.cast(pa.decimal256(76, 38)).cast(dtype))


def _from_json(values: list[Any], dtype: pa.DataType) -> pa.Array:
    """Their numbers are text."""
    is_null = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(dtype):
        parts = [_from_json([(value or {}).get(field.name) for value in values], field.type) for field in dtype]
        return pa.StructArray.from_arrays(parts, fields=list(dtype), mask=is_null)
    if pa.types.is_nested(dtype):
        items = [item for value in values for item in value or ()]
        offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
        if pa.types.is_list(dtype):
            return pa.ListArray.from_arrays(offsets, _from_json(items, dtype.value_type), dtype, mask=is_null)
        keys, items = [key for key, _ in items], [item for _, item in items]
        parts = [_from_json(keys, dtype.key_type), _from_json(items, dtype.item_type)]
        return pa.MapArray.from_arrays(offsets, *parts, dtype, mask=is_null)
    if dtype == pa.binary():
        return pa.array([None if value is None else bytes.fromhex(value) for value in values], dtype)
    return pa.array(values, dtype) if dtype == pa.bool_() else convert_back(pa.array(values, pa.string()), dtype)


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
