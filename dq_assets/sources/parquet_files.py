"""Parquet, read with its own types wherever Delta can keep them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dq_assets.sources.reading import Chunk, Reader, Refused
from dq_assets.sources.typed_rows import typed_chunks, typed_schema

_ROWS = 1 << 17


def open_parquet(path: Path, timezone: str) -> Reader:
    with _opened(path) as file:
        schema = typed_schema(
            file.schema_arrow, timezone, lambda name: (rows[0] for rows in file.iter_batches(_ROWS, columns=[name]))
        )
    return Reader(schema, partial(_chunks, path, schema, timezone))


def _chunks(path: Path, schema: pa.Schema, timezone: str) -> Iterator[Chunk]:
    with _opened(path) as file:
        yield from typed_chunks(file.iter_batches(_ROWS, use_threads=False), schema, timezone)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with path.open("rb") as handle, pq.ParquetFile(handle, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        cause = str(error).strip().rstrip(".")
        raise Refused(f"it cannot be read as Parquet ({cause}). Have it sent again.") from error
