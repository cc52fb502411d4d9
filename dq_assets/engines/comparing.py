"""A batch and its table's rows, set side by side in SQL."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.session import Session
from dq_assets.lake.delta import Snapshot, quoted
from dq_assets.sparksql.parsing import Subject
from dq_assets.spec.types import holds
from dq_assets.spec.values import conform

INTERNAL = Subject("A query across the batch's rows", None)


def stored_rows(session: Session, stored: Snapshot, like: pa.Table, names: Sequence[str] | None = None) -> str:
    """The table's values for these columns, from only the files whose range of the first overlaps the batch's."""
    own = {field.name.lower(): field for field in stored.schema}
    wanted = [
        own.get(name.lower(), like.field(at).with_name(name)) for at, name in enumerate(names or like.column_names)
    ]
    present = (
        list(dict.fromkeys(field.name for field in wanted if field.name.lower() in own)) or stored.schema.names[:1]
    )
    schema = pa.schema(
        [f if holds(f.type, t) else f.with_type(t) for f, t in zip(wanted, like.schema.types, strict=True)]
    )
    first = like.column(0)
    comparable = wanted[0].name.lower() in own and wanted[0].type == first.type and not first.null_count
    where = _range_of(wanted[0].name, first) if comparable else None
    return session.register(schema, lambda: (conform(batch, schema) for batch in stored.scan(present, where)))


def _range_of(name: str, values: pa.ChunkedArray) -> str | None:
    if not (pa.types.is_integer(values.type) or values.type == pa.string()):
        return None
    low, high = pc.min_max(values).as_py().values()
    if not all(re.fullmatch(r"[\w .:-]{1,30}", str(bound), re.ASCII) for bound in (low, high)):
        return None
    return f"{quoted(name)} >= {low!r} AND {quoted(name)} <= {high!r}"


def numbered(session: Session, rows: pa.Table) -> str:
    return session.register_table(rows.append_column("_dq_position", pa.array(np.arange(rows.num_rows))))


def mask_of(length: int, positions: pa.ChunkedArray) -> pa.Array:
    mask = np.zeros(length, dtype=bool)
    mask[positions.to_numpy()] = True
    return pa.array(mask)
