"""Rows that come with types, from Parquet or Delta, in the types that Delta can keep."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets.sources.files.layout.column_names import collision, column_names
from dq_assets.sources.rows import Chunk
from dq_assets.spec.types import storable
from dq_assets.spec.values import convert


def typed_schema(written: pa.Schema, timezone: str, values: Callable[[str], Iterable[pa.Array]]) -> pa.Schema:
    """`values` reads one column. One that is known only as null keeps that type, and so fits any other."""
    names = column_names(written.names)
    for field in written:
        _verify_nesting(field.name, field.type, 0)
    return pa.schema(zip(names, (_type_of(field, timezone, values) for field in written), strict=True))


def typed_chunks(batches: Iterable[pa.RecordBatch], schema: pa.Schema, timezone: str) -> Iterator[Chunk]:
    position = 1
    for batch in batches:
        columns = [_convert(column, field.type, timezone) for column, field in zip(batch.columns, schema, strict=True)]
        for column, field in zip(columns, schema, strict=True):
            _verify_values(column, field.name)
        lines = pa.array(np.arange(position, position + batch.num_rows))
        yield Chunk(pa.RecordBatch.from_arrays(columns, schema=schema), lines)
        position += batch.num_rows


def _verify_values(column: pa.Array, name: str) -> None:
    """delta-rs would write text that is not UTF-8 and fail to read it back, and it panics at an absurd date."""
    try:
        column.validate(full=True)
        if pa.types.is_temporal(column.type):
            pc.min_max(column.cast(pa.timestamp("us"))).as_py()
    except (pa.ArrowInvalid, OverflowError, ValueError) as error:
        raise Refused(f'its column "{name}" has a value that is not valid ({error}). Have it sent again.') from error


def _verify_nesting(path: str, dtype: pa.DataType, depth: int) -> None:
    if depth > limits.DEEPEST_TYPE:
        raise limits.too_deep(f'its column "{path.partition(".")[0]}"', limits.DEEPEST_TYPE)
    seen: dict[str, str] = {}
    for field in map(dtype.field, range(dtype.num_fields)):
        if field.name.lower() in seen:
            raise collision(f"{path}.{seen[field.name.lower()]}", f"{path}.{field.name}")
        seen[field.name.lower()] = field.name
        _verify_nesting(f"{path}.{field.name}", field.type, depth + 1)


def _type_of(field: pa.Field, timezone: str, values: Callable[[str], Iterable[pa.Array]]) -> pa.DataType:
    if pa.types.is_null(field.type):
        return field.type
    dtype = storable(field.type)
    is_wall_time = pa.types.is_timestamp(field.type) and not field.type.tz and timezone != "UTC"
    if "timestamp[ns" in str(field.type) or is_wall_time:
        try:
            for column in values(field.name):
                _convert(column, dtype, timezone)
        except pa.ArrowInvalid:
            # Delta has no nanoseconds, and a wall time at a change of the clocks is no one instant.
            return pa.string()
    return dtype


def _convert(column: pa.Array, dtype: pa.DataType, timezone: str) -> pa.Array:
    if pa.types.is_timestamp(dtype) and pa.types.is_timestamp(column.type) and not column.type.tz and timezone != "UTC":
        column = pc.assume_timezone(column, timezone)
    return convert(column, dtype)
