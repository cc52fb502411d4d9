"""The batch that judges a streaming table's open rows again."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.repairs import is_true, own_columns
from dq_assets.errors import ProjectError
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.flows.checkpoints import Flows
from dq_assets.pipeline.flows.inputs import FlowRead, awaited_by, plan_flows, through, with_flows
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.inferred_types.changes import why_retyped
from dq_assets.pipeline.plans import built_from
from dq_assets.pipeline.rejudge.base import Outcomes
from dq_assets.pipeline.rejudge.by_origin import ByOrigin
from dq_assets.pipeline.rejudge.held_values import judge_held_rows
from dq_assets.pipeline.rules.orphans import count_orphans, note_parents
from dq_assets.pipeline.runs import Outcome, Replayed, Request
from dq_assets.pipeline.stages import Work, run_batch
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.streaming import must_rebuild
from dq_assets.pipeline.withdrawals.plan import Withdrawal, without
from dq_assets.pipeline.withdrawals.sources import snapshots_as_read
from dq_assets.spec import columns as c
from dq_assets.spec.bodies import Query
from dq_assets.spec.tables import Flow, Table
from dq_assets.storage import held
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.row_ids import ranges_around
from dq_assets.storage.delta.table import Snapshot

_STRANDED = (
    "{0:,} of the rows stay open, as they need the query of a flow that is no longer declared. Declare it again, or "
    "discard them: dq quarantine discard {1}"
)


def replay_streaming(
    start: Start, rows: pa.Table, reason: str | None, details: Mapping[str, object], orphans: int
) -> Outcome:
    """`rows` are some or all of the open ones, among all of which are that many `orphans`."""
    start, flows = with_live_flows(start)
    project, table, stored = start.run.project, start.table, start.built
    assert stored is not None
    unlabelled = start.state.checkpoint.unlabelled
    rows = held.with_labels(rows, unlabelled)
    stranded = _are_stranded(rows, flows)
    for flow in (flow for flow in table.flows if held.of_flow(rows, flow.name).any()):
        if awaited := awaited_by(start, flow):
            return Outcome(table.name, "unchanged", notes=[f"It is waiting for the first rows of {awaited}."])
    notes = [_STRANDED.format(int(stranded.sum()), table.name)] if stranded.any() else []
    if not (rows := rows.filter(~stranded)).num_rows:
        return Outcome(table.name, "unchanged", notes=notes, replayed=Replayed(still_open=int(stranded.sum())))
    with start.engine() as engine:
        parts = [(flow, own) for flow in all_flows(table, flows) if (own := rows.filter(held.of_flow(rows, flow.name)))]
        reads = [_read(start, engine.catalog, flow, own, flows.checkpoints[flow.name].cursor) for flow, own in parts]
        plans = plan_flows(start, engine.catalog, flows, reads, stored, 0)
        from_held_values = judge_held_rows(plans, reads)
        batch = Batch(start, "replay")
        batch.checkpoint.flows = flows.checkpoints
        fingerprint = batch.checkpoint.built_from = built_from(project, table, start.inputs)
        # A replay does not mend an update that failed.
        batch.state.failure = start.state.failure
        present = np.zeros(rows.num_rows, bool)
        for read in reads:
            assert read.formats is not None
            read.formats.record(batch)
            ids = read.rows.read([c.ROW_ID])[0].combine_chunks() if read.rows else pa.array([], pa.int64())
            present |= held.of_flow(rows, read.flow.name) & np.asarray(pc.is_in(rows[c.SOURCE_ROW_ID], ids))

        def record(outcomes: Outcomes) -> None:
            for flow, counts in batch.flows.items():
                is_own = held.of_flow(rows, flow)
                counts.source_rows, counts.filtered = int(is_own.sum()), int(outcomes.unmet[is_own].sum())
            batch.count(batch.flows)
            batch.replayed = replace(outcomes.result, still_open=outcomes.result.still_open + int(stranded.sum()))
            if "where" not in details:
                batch.state.held_under = fingerprint if batch.replayed.still_open else None
            note_parents(batch, judges_all=count_orphans(table, rows) == orphans)
            batch.audit("replay", reason, {**asdict(batch.replayed), **details}, outcomes.entries)

        rejudge, request = (
            ByOrigin(start, rows, "replay", unlabelled, present=present),
            Request(quarantine_failures=True),
        )
        live = snapshots_as_read(start, flows.checkpoints)
        earlier = without(start, Withdrawal(), live)
        work = Work(plans, earlier, request, rejudge=rejudge, from_held_values=from_held_values, live=live)
        outcome = run_batch(batch, engine, work, record)
    if restarted := sum(read.held_rows.num_rows for read in reads if read.held_rows):
        notes.append(
            f"{restarted:,} of the rows were judged from their held values and not through the query, because the "
            "query made several rows from their source row, another writer wrote them, or their flow streams "
            "from no one table."
        )
    outcome.notes += notes
    return outcome


def with_live_flows(start: Start) -> tuple[Start, Flows]:
    """As `with_flows`, for a batch that builds on the table's rows."""
    start, flows = with_flows(start)
    if must_rebuild(start, flows):
        name, why = start.table.name, why_retyped(start)
        if why:
            raise ProjectError(
                f"{name} must be built again, as {why}.", fix=f"That judges its held rows too: dq run {name}"
            )
        raise ProjectError(f"The source of {name} was rebuilt, so it must be too.", fix=f"Run: dq run {name}")
    return start, flows


def all_flows(table: Table, flows: Flows) -> list[Flow]:
    """One that was removed stands in as a flow that reads nothing."""
    nothing, gone = Query("", table.location), (label for label, one in flows.checkpoints.items() if one.is_removed)
    return [*table.flows, *(Flow(label, label, nothing, (), table.location) for label in gone)]


def _are_stranded(rows: pa.Table, flows: Flows) -> np.ndarray:
    """Whether each is of a removed flow, and was held before its query had given it all its values."""
    is_removed = np.ones(rows.num_rows, bool)
    for flow in flows.declared:
        is_removed &= ~held.of_flow(rows, flow.name)
    has_values = reduce(
        pc.or_, (rows[name].is_valid() for name in own_columns(rows.schema)), pa.repeat(False, len(rows))
    )
    is_unconverted = is_true(pc.match_substring(rows[c.RAW], f'"{c.UNCONVERTED}'))
    return np.asarray(is_removed & (~np.asarray(has_values) | np.asarray(is_unconverted)))


def _read(start: Start, catalog: Catalog, flow: Flow, rows: pa.Table, cursor: int) -> FlowRead:
    """A row that had siblings starts from its held values, for the query would yield those siblings again.

    If it has lost its source row, it does not: that row has been judged anew, or will be if it comes back.
    """
    own = through(start, flow)
    if flow.stream is None:
        assert start.built is not None
        columns = {name.lower() for name in (*start.built.schema.names, *start.table.unstored)}
        schema = pa.schema([rows.field(name) for name in own_columns(rows.schema) if name.lower() in columns])
        return FlowRead(flow, None, range(0), InferredFormats(own), schema, rows)
    source = start.inputs[flow.stream.source]
    has_siblings = pc.and_(is_true(rows[c.ONE_OF_MANY]), rows[c.SOURCE_ROW_ID].is_valid())
    sources = _source_rows(catalog, source.snapshot, rows[c.SOURCE_ROW_ID].filter(pc.invert(has_siblings)).drop_null())
    formats = InferredFormats(own, evidence=_rows_of_files(source.snapshot, rows, cursor))
    return FlowRead(
        flow, Rows.in_memory(sources), range(source.checkpoint.next_row_id), formats, None, rows.filter(has_siblings)
    )


def _source_rows(catalog: Catalog, source: Snapshot, ids: pa.ChunkedArray) -> pa.Table:
    if not len(ids):
        return source.schema.empty_table()
    wanted = np.unique(ids.to_numpy())
    return catalog.rows_among(source, wanted, ranges_around(wanted)).sort_by(c.ROW_ID)


def _rows_of_files(source: Snapshot, held_rows: pa.Table, cursor: int) -> Rows:
    """All that has been read of the held rows' files, which may settle a column that had no type at the time."""
    files = pc.unique(held_rows[c.SOURCE_FILE]).drop_null().to_pylist()
    return Rows.of(source, f"{c.ROW_ID} <= {cursor} AND {one_of(c.SOURCE_FILE, files)}")
