"""Setting a streaming table's flows up for one batch: their labels, and the order of their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.arrival_order import ArrivalOrder, Placement
from dq_assets.engines.catalog import Catalog, Output, Rows
from dq_assets.pipeline.flows.checkpoints import Flows, follow_flows
from dq_assets.pipeline.flows.load_order import needs_order, rank_loads
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.inferred_types.hints import with_types
from dq_assets.pipeline.lineage import Lineage, by_labels, origin_columns, origin_ids
from dq_assets.pipeline.plans import FlowInput, Plan, make_plans
from dq_assets.pipeline.sensitive_names import refuse_unmasked
from dq_assets.pipeline.start import Start
from dq_assets.sources.history import read_history
from dq_assets.spec.columns import END_AT, SOURCE_FILE, SOURCE_ROW_ID, START_AT, is_reserved
from dq_assets.spec.rules import Unique
from dq_assets.spec.tables import Flow, Table
from dq_assets.spec.types import union
from dq_assets.storage import held
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.staging import last_on_ledger
from dq_assets.storage.state import FlowCheckpoint, Unlabelled


@dataclass(frozen=True)
class FlowRead:
    """What one flow brings to a batch."""

    flow: Flow
    rows: Rows | None
    """Those of its source. None if it has none, or its query is not to run."""
    ids: range
    """The source's ids are among these."""
    formats: InferredFormats | None
    held_columns: pa.Schema | None = None
    """Given where only its held rows are judged."""
    held_rows: pa.Table | None = None
    only: IdSet | None = None
    """For a flow with no source that runs again: the ids that it makes for the rows that are wanted."""
    output: Output | None = None
    """The result of a flow that has been recomputed."""


def with_flows(start: Start, is_refresh: bool = False) -> tuple[Start, Flows]:
    """The start with its table's flows under their labels, and its state saying what a missing label stands for."""
    run, lineage = start.run, Lineage(start.run)
    checkpoint = start.state.checkpoint
    # The quarantine outlives a table that was deleted, and its rows have the labels of that one.
    before = checkpoint if start.built else last_on_ledger(run.lake, start.table).checkpoint
    flows = follow_flows(lineage, start.table, before, is_refresh or not start.built)
    refuse_unmasked(run.project, start.table, before)
    unlabelled = before.unlabelled
    if not unlabelled:
        # The rows that have no labels are from where the flow read then, which a refresh may be about to change.
        label, now = next(iter(flows.checkpoints.items()))
        source = next(iter(before.flows.values()), now).source
        first = now.origin_table or lineage.first_origin(source or start.table.name)
        sources = (start.inputs.get(stream.source) for stream in start.table.streams)
        has_several = len(flows.checkpoints) > 1 or any(one and one.checkpoint.unlabelled for one in sources)
        if has_several or (before.batch and _holds_rows_of_another_feed(start, lineage, first, now)):
            unlabelled = Unlabelled(flow=label, origin_table=first)
    checkpoint = checkpoint.model_copy(update={"unlabelled": unlabelled, "inferred": before.inferred})
    table = with_types(replace(start.table, flows=tuple(flows.declared)), before.inferred)
    return replace(start, table=table, state=start.state.model_copy(update={"checkpoint": checkpoint})), flows


def _holds_rows_of_another_feed(start: Start, lineage: Lineage, first: str, flow: FlowCheckpoint) -> bool:
    """Whether its flow has gone from the bronze table `first` to another. That may be the same one under a new name."""
    lake, bronze = start.run.lake, start.run.project.tables.get(lineage.first_origin(flow.source or first))
    if bronze is None or bronze.name == first:
        return False
    files = set(pc.unique(held.read(lake, start.table, columns=[SOURCE_FILE])[0]).drop_null().to_pylist())
    loaded = read_history(lake, bronze, lineage.checkpoint(bronze.name).generation).latest
    return bool(files) and files.isdisjoint(loaded)


def through(start: Start, flow: Flow) -> Start:
    return replace(start, table=start.table.through(flow))


def awaited_by(start: Start, flow: Flow) -> str | None:
    """An input of the flow that has not been built."""
    return next((name for name in start.run.project.inputs(flow.reads) if name not in start.inputs), None)


def plan_flows(
    start: Start, catalog: Catalog, flows: Flows, reads: Sequence[FlowRead], stored: Snapshot | None, first_id: int
) -> list[Plan]:
    """The rows' `ARRIVAL` counts on from `first_id`, one flow after another."""
    table, unlabelled, lineage = start.table, start.state.checkpoint.unlabelled, Lineage(start.run)
    order = _arrival_order(start, lineage, flows, reads)
    is_mixed = order.loads or any(start.run.project.tables[stream.source].flows for stream in table.streams)
    by_load = order if is_mixed and any(isinstance(rule.test, Unique) for rule in table.rules) else None
    inputs = []
    for read in reads:
        source = read.flow.stream.source if read.flow.stream else None
        origin = (lineage.first_origin(source) if source else table.name) if unlabelled else None
        # Rows that have no source row get their ids from DuckDB, whatever the table's engine.
        own = catalog if read.rows else catalog.local
        own = replace(own, increment=read.rows, placement=Placement(first_id - read.ids.start, origin, by_load))
        inputs.append(FlowInput(table.through(read.flow), own, read.formats, read.held_columns, read.output))
        first_id += len(read.ids)
    plans = make_plans(inputs, stored.schema_in_use if stored else None, order, len(flows.checkpoints) > 1)
    return [plan if read.only is None else _with_only(plan, read.only) for plan, read in zip(plans, reads, strict=True)]


def judged_columns(start: Start) -> pa.Schema:
    """Those that the table's queries gave, for a batch in which none is to run."""
    assert start.built is not None
    table, quarantine = start.table, start.run.lake.open(start.table.quarantine_name)
    stored = [field for field in start.built.schema if not is_reserved(field.name) or field.name in table.named_columns]
    stored = [field for field in stored if table.scd_type == 1 or field.name not in (START_AT, END_AT)]
    stored = [field for field in stored if field.name != SOURCE_FILE]
    known = {field.name.lower(): field for field in quarantine.schema} if quarantine else {}
    return union(
        pa.schema(stored), pa.schema([known.get(name.lower(), (name, pa.string())) for name in table.unstored])
    )


def _with_only(plan: Plan, ids: IdSet) -> Plan:
    batches = (rows.filter(are_in(rows, ids, SOURCE_ROW_ID)) for rows in plan.judged.batches)
    return replace(plan, judged=replace(plan.judged, batches=batches))


def _arrival_order(start: Start, lineage: Lineage, flows: Flows, reads: Sequence[FlowRead]) -> ArrivalOrder:
    table, unlabelled = start.table, start.state.checkpoint.unlabelled
    if not (unlabelled and needs_order(table)):
        return ArrivalOrder(unlabelled)
    backfills = [label for label, one in flows.checkpoints.items() if one.once]
    roots = sorted({root for one in flows.checkpoints.values() if one.source for root in lineage.roots(one.source)})
    loads = rank_loads(start.run.lake, roots, _oldest_origins(lineage, table, reads)) if roots[1:] else {}
    return ArrivalOrder(unlabelled, backfills, loads)


def _oldest_origins(lineage: Lineage, table: Table, reads: Sequence[FlowRead]) -> dict[str, int]:
    """By bronze table, the lowest id that a row of the batch may have as its origin."""
    oldest: dict[str, int] = {}

    def note(name: str, rows: pa.Table) -> None:
        for labels, own in by_labels(rows):
            if len(ids := origin_ids(own)[origin_ids(own) > 0]):
                root = labels.get("origin_table") or lineage.first_origin(name)
                oldest[root] = min(int(ids.min()), oldest.get(root, 2**62))

    for read in reads:
        if read.held_rows:
            note(table.name, read.held_rows)
        if read.rows and read.flow.stream:
            for rows in read.rows.scan(origin_columns(read.rows.schema)):
                note(read.flow.stream.source, pa.table(rows))
    return oldest
