"""What has happened in a flow's source to the rows that the flow has read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow.compute as pc

from dq_assets.engines.catalog import Rows
from dq_assets.pipeline.records.ledger import REMOVED, logged_ids, read_batches
from dq_assets.pipeline.start import Start
from dq_assets.sources.history import UNCHANGED, read_history
from dq_assets.sources.live_rows import LiveRows, live_rows
from dq_assets.spec.columns import ORIGIN_ROW_ID, ROW_ID
from dq_assets.spec.tables import Flow, Kind
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.state import FlowCheckpoint


@dataclass(frozen=True)
class SourceChange:
    gone: IdSet = field(default_factory=IdSet)
    """This and the next are ids in the source, up to the flow's cursor."""
    back: IdSet = field(default_factory=IdSet)
    moved: IdSet = field(default_factory=IdSet)
    """The origins of the rows that enter or leave snapshots otherwise than the flow has seen."""


def has_source_changed(start: Start, flow: Flow, read: FlowCheckpoint) -> bool:
    """It reads nothing. A flow that runs once follows only recalls, as it would miss what takes another row's place."""
    if flow.stream is None:
        return False
    source = start.inputs[flow.stream.source].checkpoint
    if flow.once:
        return source.recalled != read.recalled
    return (source.batch if start.table.is_from_snapshots else source.withdrawn_in) > read.source_batch


def source_change(start: Start, flow: Flow, read: FlowCheckpoint) -> SourceChange:
    if not (flow.stream and has_source_changed(start, flow, read)):
        return SourceChange()
    source, seen = start.inputs[flow.stream.source], IdSet.of(range(1, read.cursor + 1))
    if start.run.project.tables[flow.stream.source].kind is not Kind.INGESTED:
        return SourceChange(_removed(start, flow.stream.source, read, seen))
    earlier = _live_as_read(start, read)
    then, now = (_unread(start, flow, live) for live in (earlier, source.live))
    steps = set(earlier.snapshots) ^ set(source.live.snapshots)
    gone, back = (_with_repaired_lines(start, flow, origins) & seen for origins in (now - then, then - now))
    return SourceChange(gone, back, IdSet.union(ids for step in steps for ids in (step.entered, step.left)))


def unchanged_rows(start: Start, flow: Flow, read: FlowCheckpoint) -> int:
    """Those that the deliveries since the checkpoint have sent again. A batch's held rows are a share of them too."""
    source = start.run.project.tables[flow.stream.source] if flow.stream else None
    if not (source and source.restates):
        return 0
    now = start.inputs[source.name].checkpoint
    loads = read_history(start.run.lake, source, now.generation).in_order
    return sum(load.facts.get(UNCHANGED, 0) for load in loads if read.source_batch < load.batch <= now.batch)


def source_rows(start: Start, flow: Flow, ids: IdSet) -> Rows:
    """Those of them that count, and are no duplicates."""
    assert flow.stream is not None
    ids -= start.duplicates.get(flow.name, IdSet())
    return Rows.among(start.inputs[flow.stream.source].snapshot, ids, unread_origins(start, flow))


def unread_origins(start: Start, flow: Flow) -> IdSet:
    """Of the source's rows that the flow passes over."""
    if flow.stream is None:
        return IdSet()
    live = start.inputs[flow.stream.source].live
    return live.recalled if start.table.is_from_snapshots else live.withdrawn


def snapshots_as_read(start: Start, checkpoints: Mapping[str, FlowCheckpoint]) -> LiveRows | None:
    """For a batch that reads no new rows into a table of snapshots."""
    return _live_as_read(start, checkpoints[start.table.flows[0].name]) if start.table.is_from_snapshots else None


def _live_as_read(start: Start, read: FlowCheckpoint) -> LiveRows:
    """Those of an ingested source, when the flow last followed it."""
    lake, source = start.run.lake, start.run.project.tables[str(read.source)]
    return live_rows(
        read_history(lake, source, read.source_epoch), read.recalled, read.source_batch, source.has_snapshots
    )


def _unread(start: Start, flow: Flow, live: LiveRows) -> IdSet:
    """A table of snapshots keeps the rows of the earlier ones as events."""
    return live.recalled if start.table.is_from_snapshots or flow.once else live.withdrawn


def _with_repaired_lines(start: Start, flow: Flow, origins: IdSet) -> IdSet:
    assert flow.stream is not None
    bronze = start.inputs[flow.stream.source].snapshot
    if not origins or ORIGIN_ROW_ID not in bronze.schema.names:
        return origins
    rows = bronze.read([ROW_ID, ORIGIN_ROW_ID], f"{ORIGIN_ROW_ID} IS NOT NULL")
    return origins | IdSet.of(rows[ROW_ID].to_numpy()[are_in(rows, origins, ORIGIN_ROW_ID)])


def _removed(start: Start, name: str, read: FlowCheckpoint, seen: IdSet) -> IdSet:
    """From the row log or, if that lacks some that the ledger counts, from the source's own rows."""
    lake, table, source = start.run.lake, start.run.project.tables[name], start.inputs[name]
    generation, last = source.checkpoint.generation, source.checkpoint.batch
    ids = logged_ids(lake, table, generation, REMOVED, read.source_batch, last)
    lines = read_batches(lake, table, f"generation = {generation} AND batch > {read.source_batch} AND batch <= {last}")
    counted = sum(line["replaced"] + line["deleted"] for line in lines if line["attempt"] != generation)
    if len(ids) == counted and len(lines) == last - read.source_batch:
        return IdSet.of(ids) & seen
    return seen - IdSet.of(pc.drop_null(source.snapshot.read([ROW_ID])[0]).to_numpy())
