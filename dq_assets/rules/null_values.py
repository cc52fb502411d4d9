"""The texts that `null_values=` declares to stand for NULL."""

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.columns import PROVENANCE
from dq_assets.spec.files import Files


def nulled(rows: pa.RecordBatch, options: Files) -> pa.RecordBatch:
    """Spaces around such a text are ignored."""
    for at, field in enumerate(rows.schema):
        if field.type == pa.string() and field.name not in PROVENANCE and (texts := options.nulls_of(field.name)):
            is_null = pc.is_in(pc.utf8_trim(rows.column(at), " "), pa.array(texts, pa.string()))
            rows = rows.set_column(at, field, pc.if_else(is_null, None, rows.column(at)))
    return rows
