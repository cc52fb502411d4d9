"""Parquet, read with its own types wherever Delta can keep them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from dq_assets.errors import Refused
from dq_assets.sources.files.formats.parquet_sizes import batch_rows, verify_fields
from dq_assets.sources.rows import Chunk, Reader
from dq_assets.sources.typed_rows import typed_chunks, typed_schema
from dq_assets.spec.places import Place


def open_parquet(path: Place, timezone: str) -> Reader:
    with _opened(path, "us") as file:
        rows = batch_rows(file, path.stat().st_size, partial(_opened, path, "us"))
    unit = _int96_unit(path, rows)
    with _opened(path, unit) as file:
        schema = typed_schema(
            file.schema_arrow, timezone, lambda name: (one[0] for one in file.iter_batches(rows, columns=[name]))
        )
    return Reader(schema, partial(_chunks, path, rows, unit, schema, timezone))


def _int96_unit(path: Place, rows: int) -> str:
    """Spark's old timestamps have nanoseconds, but in those a year such as 9999 overflows, and comes out as another."""
    with _opened(path, "ns") as fine, _opened(path, "us") as coarse:
        names = [one.name for one, other in zip(fine.schema_arrow, coarse.schema_arrow, strict=True) if one != other]
        for batch in coarse.iter_batches(rows, columns=names) if names else ():
            try:
                batch.cast(pa.schema([fine.schema_arrow.field(name) for name in batch.schema.names]))
            except pa.ArrowInvalid:
                return "us"
    return "ns"


def _chunks(path: Place, rows: int, unit: str, schema: pa.Schema, timezone: str) -> Iterator[Chunk]:
    with _opened(path, unit) as file:
        yield from typed_chunks(map(verify_fields, file.iter_batches(rows, use_threads=False)), schema, timezone)


@contextmanager
def _opened(path: Place, int96_unit: str, **options: object) -> Iterator[pq.ParquetFile]:
    try:
        with (
            path.open("rb") as handle,
            pq.ParquetFile(handle, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit, **options) as file,
        ):
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).strip().rstrip(".")
        raise Refused(f"it cannot be read as Parquet ({cause}). Have it sent again.") from error
