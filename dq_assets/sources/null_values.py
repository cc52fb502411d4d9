"""The texts that `null_values=` declares to stand for NULL."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.reading import Reader
from dq_assets.spec.columns import PROVENANCE
from dq_assets.spec.tables import Files


def with_nulls(reader: Reader, options: Files) -> Reader:
    if not options.null_values:
        return reader
    return replace(reader, chunks=lambda: (replace(one, rows=nulled(one.rows, options)) for one in reader.chunks()))


def nulled(rows: pa.RecordBatch, options: Files) -> pa.RecordBatch:
    """Spaces around such a text are ignored."""
    for at, field in enumerate(rows.schema):
        if field.type == pa.string() and field.name not in PROVENANCE and (texts := options.nulls_of(field.name)):
            is_null = pc.is_in(pc.utf8_trim(rows.column(at), " "), pa.array(texts, pa.string()))
            rows = rows.set_column(at, field, pc.if_else(is_null, None, rows.column(at)))
    return rows
