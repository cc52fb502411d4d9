"""Parquet, read with its own types wherever Delta can keep them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dq_assets.sources.reading import Chunk, Reader, Refused, column_names
from dq_assets.spec.types import storable
from dq_assets.spec.values import convert

_ROWS = 1 << 17


def open_parquet(path: Path, timezone: str) -> Reader:
    """A column that Parquet knows only as null keeps that type here, and so fits any other."""
    try:
        with path.open("rb") as handle, pq.ParquetFile(handle) as file:
            written = file.schema_arrow
            types = [_type_of(file, field, timezone) for field in written]
    except (pa.ArrowException, OSError) as error:
        raise _damaged(error) from error
    schema = pa.schema(zip(column_names(written.names), types, strict=True))
    return Reader(schema, partial(_chunks, path, schema, timezone))


def _type_of(file: pq.ParquetFile, field: pa.Field, timezone: str) -> pa.DataType:
    if pa.types.is_null(field.type):
        return field.type
    dtype = storable(field.type)
    if "timestamp[ns" in str(field.type) or (pa.types.is_timestamp(field.type) and timezone != "UTC"):
        try:
            for batch in file.iter_batches(_ROWS, columns=[field.name]):
                _convert(batch.column(0), dtype, timezone)
        except pa.ArrowInvalid:
            # Delta has no nanoseconds, and a wall time at a change of the clocks is no one instant.
            return pa.string()
    return dtype


def _convert(column: pa.Array, dtype: pa.DataType, timezone: str) -> pa.Array:
    if pa.types.is_timestamp(dtype) and pa.types.is_timestamp(column.type) and not column.type.tz and timezone != "UTC":
        column = pc.assume_timezone(column, timezone)
    return convert(column, dtype)


def _chunks(path: Path, schema: pa.Schema, timezone: str) -> Iterator[Chunk]:
    position = 1
    try:
        with path.open("rb") as handle, pq.ParquetFile(handle, pre_buffer=False) as file:
            for batch in file.iter_batches(_ROWS, use_threads=False):
                columns = [_convert(c, f.type, timezone) for c, f in zip(batch.columns, schema, strict=True)]
                lines = pa.array(np.arange(position, position + batch.num_rows))
                yield Chunk(pa.RecordBatch.from_arrays(columns, schema=schema), lines)
                position += batch.num_rows
    except (pa.ArrowException, OSError) as error:
        raise _damaged(error) from error


def _damaged(error: Exception) -> Refused:
    return Refused(f"it cannot be read as Parquet ({str(error).strip().rstrip('.')}). Have it sent again.")
