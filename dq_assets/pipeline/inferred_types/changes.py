"""What follows when the inferred types of a table are not those of its last batch."""

import pyarrow as pa

from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.records import events
from dq_assets.pipeline.start import Start
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Flow, Table
from dq_assets.spec.types import sql_name
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.state import FlowCheckpoint
from dq_assets.storage.system_tables import CONVENTIONS


def why_retyped(start: Start) -> str | None:
    """Why the table must be built again from its files' text, if it must."""
    table = start.table
    if not (table.inference and start.built):
        return None
    has_other_hints = start.state.held_under and start.state.checkpoint.inferred.hints != _hints_of(table)
    source = start.inputs.get(table.streams[0].source)
    retyped = retyped_columns(table, start.built, source.snapshot.schema if source else pa.schema([]))
    return retyped or ("its schemaHints have changed" if has_other_hints else None)


def retyped_columns(table: Table, stored: Snapshot, source: pa.Schema) -> str | None:
    """In words, those that have values of another type than the table now gives them."""
    declared = {column.name.lower() for column in table.columns or () if column.dtype is not None}
    # Text is again what a column has once all its values are recalled.
    types = {one.name.lower(): one.type for one in source if one.type == pa.string()}
    types |= {name: one.column.dtype for name, one in table.inferred.items()}
    changes = [
        f'"{field.name}" goes from {sql_name(field.type)} to {sql_name(types[name])}'
        for field in stored.schema
        if (name := field.name.lower()) in types and name not in declared and not _extends(types[name], field.type)
        if not pa.types.is_null(stored.schema_in_use.field(field.name).type)
    ]
    return ", and ".join(changes) or None


def may_have_settled_types(start: Start, flow: Flow, read: FlowCheckpoint) -> bool:
    """Whether the flow is as it was, and streams inferred types that are not."""
    if read.is_edited or not (flow.stream and (source := start.inputs.get(flow.stream.source))):
        return False
    above = start.run.project.streaming_ancestors(start.table)
    return source.types != read.source_types and any(one.inference for one in above)


def record_types(batch: Batch) -> None:
    """`system.conventions` gets a line for each type that is new."""
    start, checkpoint = batch.start, batch.checkpoint
    if start.table.inference is None:
        return
    checkpoint.inferred.hints = _hints_of(start.table)
    before = start.built.schema if start.built and not batch.is_from_nothing else ()
    stored = {field.name.lower(): field.type for field in before}
    earlier = start.run.lake.state(start.table.name).checkpoint.inferred.columns
    for key, one in start.table.inferred.items():
        if stored.get(key) != one.column.dtype or not (one.hinted or (key in earlier and earlier[key].type)):
            facts = {"column_name": one.column.name, "convention": sql_name(one.column.dtype)}
            row = events.batch_row(start.run, start.table, batch.number, generation=checkpoint.generation, **facts)
            batch.logs[CONVENTIONS].append(row)


def _hints_of(table: Table) -> str:
    return digest(table.inference.hints) if table.inference and table.inference.hints else ""


def _extends(dtype: pa.DataType, before: pa.DataType) -> bool:
    """Whether it is the same type, but for further fields."""
    if pa.types.is_struct(dtype) and pa.types.is_struct(before):
        types = {field.name: field.type for field in dtype}
        return all(field.name in types and _extends(types[field.name], field.type) for field in before)
    if pa.types.is_list(dtype) and pa.types.is_list(before):
        return _extends(dtype.value_type, before.value_type)
    return bool(dtype == before)
