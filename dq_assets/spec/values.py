"""Values in their other forms: fitted to a schema, or as JSON."""

import pyarrow as pa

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
