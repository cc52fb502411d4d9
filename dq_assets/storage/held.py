"""The rows of a quarantine: their columns, and how they open and close."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP, union
from dq_assets.spec.values import conform, conform_table
from dq_assets.storage.lake import Lake
from dq_assets.storage.staging import KEPT_OUT, OPEN_ROWS
from dq_assets.storage.state import Unlabelled

HELD = pa.schema(
    [
        (c.ROW_ID, pa.int64()),
        (c.FAILED_RULES, pa.list_(pa.string())),
        (c.REASON, pa.string()),
        (c.RAW, pa.string()),
        (c.SOURCE_FILE, pa.string()),
        (c.SOURCE_ROW_ID, pa.int64()),
        (c.ORIGIN_ROW_ID, pa.int64()),
        (c.QUARANTINED_AT, TIMESTAMP),
        (c.STATUS, pa.string()),
        (c.CLOSED_AT, TIMESTAMP),
        (c.BATCH, pa.int64()),
        (c.REPLAYS, pa.int64()),
        (c.ONE_OF_MANY, pa.bool_()),
        (c.REPAIRS, pa.string()),
        (c.REOPENED_AT, TIMESTAMP),
    ]
)
LABEL_FIELDS = pa.schema([(name, pa.string()) for name in c.LABELS])


def quarantine_schema(target: pa.Schema) -> pa.Schema:
    return pa.schema([*(field for field in target if field.name not in HELD.names), *HELD])


def opened(rows: pa.RecordBatch, schema: pa.Schema, batch: int, at: datetime) -> pa.RecordBatch:
    """Rows with their reasons, as new rows of a quarantine."""
    values = {c.QUARANTINED_AT: at, c.STATUS: "open", c.BATCH: batch, c.REPLAYS: 0}
    for name, value in values.items():
        rows = rows.append_column(name, pa.repeat(pa.scalar(value, HELD.field(name).type), rows.num_rows))
    return conform(rows, schema)


def open_rows(lake: Lake, table: Table, columns: Sequence[str] | None = None) -> pa.Table:
    return read(lake, table, OPEN_ROWS, columns)


def read(lake: Lake, table: Table, where: str | None = None, columns: Sequence[str] | None = None) -> pa.Table:
    """Settle the table first, or a crashed update's rows would be missed. `where` is DataFusion SQL."""
    quarantine = lake.open(table.quarantine_name)
    if quarantine is None:
        return union(HELD, LABEL_FIELDS).empty_table().select(columns or HELD.names)
    schema, stored = quarantine_schema(quarantine.schema), quarantine.schema.names
    known = union(schema, LABEL_FIELDS)
    wanted = pa.schema([known.field(name) for name in columns or schema.names])
    return conform_table(quarantine.read([name for name in wanted.names if name in stored], where), wanted)


def with_labels(rows: pa.Table, unlabelled: Unlabelled | None) -> pa.Table:
    """With a label in place of each NULL, if their table has labels."""
    for name, first in zip(c.LABELS, (unlabelled.flow, unlabelled.origin_table), strict=True) if unlabelled else ():
        if name in rows.column_names:
            rows = rows.set_column(rows.column_names.index(name), name, pc.fill_null(rows[name], first))
        else:
            rows = rows.append_column(name, pa.repeat(first, rows.num_rows))
    return rows


def of_flow(rows: pa.Table, flow: str) -> np.ndarray:
    """Whether each is of that flow. The rows are from `with_labels`, so those with no labels have only one."""
    return np.asarray(pc.equal(rows[c.FLOW], flow)) if c.FLOW in rows.column_names else np.ones(rows.num_rows, bool)


def failed_rule(rows: pa.Table, rule: str) -> np.ndarray:
    """Whether each is held for that rule."""
    names = rows[c.FAILED_RULES].combine_chunks()
    owners = pc.list_parent_indices(names).filter(pc.equal(pc.list_flatten(names), rule))
    return np.isin(np.arange(rows.num_rows), owners.to_numpy())


def open_since(rows: pa.Table) -> pa.ChunkedArray:
    """A row's age starts again when it is reopened."""
    return pc.coalesce(rows[c.REOPENED_AT], rows[c.QUARANTINED_AT])


def decided(lake: Lake, table: Table) -> str:
    """A condition for the rows that were repaired or discarded, or have expired."""
    quarantine = lake.open(table.quarantine_name)
    has_repairs = quarantine and c.REPAIRS in quarantine.schema.names
    return f"({KEPT_OUT} OR {c.REPAIRS} IS NOT NULL)" if has_repairs else KEPT_OUT


def closed(rows: pa.Table, status: object, at: datetime | None) -> pa.Table:
    return with_values(rows, {c.STATUS: status, c.CLOSED_AT: at})


def with_values(rows: pa.Table, values: Mapping[str, object]) -> pa.Table:
    """The rows with some bookkeeping columns set, each to a column or to one value."""
    for name, value in values.items():
        dtype = HELD.field(name).type
        is_column = isinstance(value, pa.Array | pa.ChunkedArray)
        column = value if is_column else pa.repeat(pa.scalar(value, dtype), rows.num_rows)
        rows = rows.set_column(rows.column_names.index(name), pa.field(name, dtype), column)
    return rows


def together(first: pa.Table, second: pa.Table) -> pa.Table:
    """Rows that were held under different schemas, as one table."""
    if not second.num_rows:
        return first
    schema = union(first.schema, second.schema)
    return pa.concat_tables([conform_table(first, schema), conform_table(second, schema)])
