"""Updating a streaming table with the rows that are new in its flows' sources, or building it from all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dq_assets.engines.catalog import Rows
from dq_assets.engines.duckdb.repairs import own_columns
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.flows.checkpoints import Flows, needs_full_refresh
from dq_assets.pipeline.flows.increments import Increment, measure_increment
from dq_assets.pipeline.flows.inputs import FlowRead, awaited_by, judged_columns, plan_flows, through, with_flows
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.inferred_types.changes import record_types, why_retyped
from dq_assets.pipeline.inferred_types.record import with_new_types
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.plans import built_from
from dq_assets.pipeline.rejudge.base import Outcomes
from dq_assets.pipeline.rejudge.by_origin import ByOrigin, Reread
from dq_assets.pipeline.rejudge.heirs import inherited
from dq_assets.pipeline.rejudge.superseded import closes_superseded
from dq_assets.pipeline.rules.notes import new_rule_notes, reordering_notes
from dq_assets.pipeline.rules.orphans import note_parents
from dq_assets.pipeline.runs import Outcome, Request
from dq_assets.pipeline.stages import Work, run_batch
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.withdrawals.partners import has_recalled_columns
from dq_assets.pipeline.withdrawals.plan import (
    Withdrawal,
    caught_up,
    find_withdrawal,
    is_behind,
    refuse_recalled_rows,
    without,
)
from dq_assets.pipeline.withdrawals.sources import source_rows, unchanged_rows, unread_origins
from dq_assets.pipeline.withdrawals.traces import are_from
from dq_assets.pipeline.withdrawals.whole_reads import WholeRead, read_whole
from dq_assets.spec import columns as c
from dq_assets.spec.bodies import Function
from dq_assets.spec.columns import ROW_ID, SOURCE_ROW_ID
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Flow, Kind, Table
from dq_assets.storage import held
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.row_ids import ranges_around
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.staging import OPEN_ROWS
from dq_assets.storage.state import Counts, FlowCheckpoint, Shape

_OTHER_FOLDING = "was built with another history, sequence, or way to treat snapshots, NULLs or truncates"


def update_streaming(start: Start, request: Request) -> Outcome:
    start, flows = with_flows(start, request.full_refresh)
    start = with_new_types(start)
    run, table, before = start.run, start.table, start.state.checkpoint
    ready = [flow for flow in table.flows if not awaited_by(start, flow)]
    waiting = [flow for flow in table.flows if flow not in ready]
    # A flow that has yet to get its first rows holds up no other.
    if not ready or any(flows.checkpoints[flow.name].has_run for flow in waiting if start.built):
        return Outcome(
            table.name, "unchanged", notes=[f"It is waiting for the first rows of {awaited_by(start, waiting[0])}."]
        )
    rebuild = request.full_refresh or must_rebuild(start, flows)
    if rebuild and start.built and not (request.full_refresh and request.is_by_user):
        _refuse_lossy_rebuild(start, flows)
    stored, checkpoints = None if rebuild else start.built, flows.checkpoints
    notes = [
        *flows.notes,
        *(f'The flow "{one.name}" waits for the first rows of {awaited_by(start, one)}.' for one in waiting),
    ]
    notes += new_rule_notes(run.project, table, start.state) if stored else []
    if rebuild:
        notes += [f"It has been built afresh, as {why}."] if (why := why_retyped(start)) else []
        notes += [f'The rows of the removed flow "{label}" are gone.' for label in flows.removed]
        checkpoints = {
            label: one.model_copy(update={"cursor": 0, "has_run": False, "is_edited": False})
            for label, one in checkpoints.items()
        }
    else:
        refuse_recalled_rows(start, flows)
    due = [flow for flow in ready if not (flow.once and checkpoints[flow.name].has_run)]
    increments = {flow.name: _increment(start, flow, checkpoints[flow.name], flow in due) for flow in ready}
    behind = [
        flow for flow in ready if checkpoints[flow.name].has_run and is_behind(start, flow, checkpoints[flow.name])
    ]
    if behind:
        # What one flow withdraws may have any other read some rows again.
        behind += [flow for flow in ready if flow.reads_whole and checkpoints[flow.name].has_run and flow not in behind]
    new = [
        flow
        for flow in due
        if rebuild or increments[flow.name].rows or not (flow.stream or checkpoints[flow.name].has_run)
    ]
    fingerprint = built_from(run.project, table, start.inputs)
    # With no rows, the plans are made only to find mistakes, and those that have run have none.
    untried = [flow for flow in due if before.built_from != fingerprint and not isinstance(flow.body, Function)]
    if not (new or behind or untried):
        return _unchanged(start, checkpoints, notes)

    with start.engine() as engine:
        whole = {
            flow.name: read_whole(start, engine.catalog, flow, checkpoints[flow.name])
            for flow in ready
            if flow.reads_whole and (flow in new or flow in behind)
        }
        start = replace(start, duplicates={name: one.duplicates for name, one in whole.items()})
        withdrawal = find_withdrawal(start, engine.catalog, flows, behind, whole) if behind else Withdrawal()
        active = [flow for flow in ready if flow in new or withdrawal.concerns(flow.name)]
        reads, counts = [], {}
        for flow in active or untried:
            again = withdrawal.again.get(flow.name, IdSet())
            read, counts[flow.name] = _read(start, flow, checkpoints[flow.name], increments[flow.name], again, rebuild)
            result = whole[flow.name].result if flow.name in whole else None
            reads.append(replace(result, only=read.only) if result else read)
        followed = {flow.name: caught_up(start, flow, checkpoints[flow.name]) for flow in (*behind, *active)}
        checkpoints, notes = checkpoints | followed, [*notes, *withdrawal.notes]
        if not active:
            if reads:
                plan_flows(start, engine.catalog, flows, reads, stored, before.next_row_id)
            return _unchanged(start, checkpoints, notes)
        batch = Batch(start, "refresh" if rebuild and start.built else "update", from_nothing=rebuild)
        rejudge = _rejudge(start, batch, request, active, checkpoints, withdrawal)
        plans = plan_flows(start, engine.catalog, flows, reads, stored, batch.ids.next)
        _advance(batch, checkpoints, reads, fingerprint, plans[0].schema)
        if stored:
            carried = sum(unchanged_rows(start, flow, flows.checkpoints[flow.name]) for flow in new)
            batch.facts["carried"] = carried + sum(one.unchanged for one in whole.values()) or None
        batch.contents.has_all_versions |= bool(withdrawal.ids)
        batch.notes += [*notes, *_duplicate_notes(whole, increments)]
        is_one_to_one = all(flow.stream and flow.stream.one_to_one for flow in active)
        has_gaps = any(one.reread or one.passed_over for one in counts.values())
        if ids_follow_arrival := is_one_to_one and not (plans[0].catalog.placement.by_load or has_gaps):
            batch.ids.take(sum(len(read.ids) for read in reads))

        def record(outcomes: Outcomes) -> None:
            if rebuild:
                batch.state.held_under = None
                _report_refresh(batch, request, rejudge.known if rejudge else held.HELD.empty_table(), outcomes)
            elif outcomes.entries:
                batch.audit("rejudge", None, {"by": "update"}, outcomes.entries)
            if batch.counts.quarantined and batch.state.held_under is None:
                batch.state.held_under = fingerprint
            note_parents(batch, judges_all=rebuild)

        streamed = {flow.name: counts[flow.name] for flow in active if flow.stream}
        live = start.inputs[table.streams[0].source].live if table.is_from_snapshots else None
        work = Work(plans, without(start, withdrawal, live, rebuild), request, streamed, ids_follow_arrival, rejudge)
        return run_batch(batch, engine, replace(work, withdrawal=withdrawal, live=live), record)


def must_rebuild(start: Start, flows: Flows) -> bool:
    """Whether the table has yet to be built from its sources as they now are. Raises if only a user may decide so."""
    table, shape = start.table, start.state.checkpoint.shape
    if not start.built:
        return True
    changes = (
        _OTHER_FOLDING if name == "folding" else f"was built with {name} {getattr(shape, name)}, and now has {now}"
        for name, now in _shape(table)
        if getattr(shape, name) != now
    )
    cause, is_due = next(changes, None), False
    if flows.conflict and not cause:
        raise flows.conflict
    for flow in table.flows:
        read = flows.checkpoints[flow.name]
        if not (read.has_run and read.source and (source := start.inputs.get(read.source))):
            continue
        if source.checkpoint.epoch != read.source_epoch and start.run.project.tables[read.source].kind is Kind.INGESTED:
            cause = cause or f"was built from an earlier {read.source}, which has since been deleted"
        elif source.checkpoint.epoch != read.source_epoch or has_recalled_columns(start, read):
            is_due = True
        elif read.cursor >= source.checkpoint.next_row_id and not cause:
            raise Damaged(f"{table.name} has read rows that {read.source} does not have, as after a partial restore")
    if cause:
        raise needs_full_refresh(table, cause)
    return is_due or bool(why_retyped(start))


def _refuse_lossy_rebuild(start: Start, flows: Flows) -> None:
    """Only a user's own full refresh may drop a removed flow's rows, or run a flow again over inputs that changed."""
    table = start.table
    for label in flows.removed:
        cause = f'has to be built again, which would lose the rows of its removed flow "{label}"'
        raise needs_full_refresh(table, cause, "Declare that flow again")
    for flow in table.flows:
        read = flows.checkpoints[flow.name]
        if flow.once and read.has_run and read.read_once != _inputs_of(start, flow):
            cause = f'has to be built again, and the inputs of its flow "{flow.name}" have changed since it ran once'
            raise needs_full_refresh(table, cause, "Remove that flow")


def _inputs_of(start: Start, flow: Flow) -> str:
    names = start.run.project.inputs(flow.reads)
    return digest([start.inputs[name].snapshot.fingerprint for name in names if name in start.inputs])


def _increment(start: Start, flow: Flow, read: FlowCheckpoint, is_due: bool) -> Increment:
    if flow.stream is None or not is_due:
        return Increment(0, read.cursor + 1, read.cursor)
    source = start.inputs[flow.stream.source].snapshot
    return measure_increment(start.table.name, flow.stream.source, source, read.cursor)


def _read(
    start: Start, flow: Flow, read: FlowCheckpoint, increment: Increment, again: IdSet, rebuild: bool
) -> tuple[FlowRead, Counts]:
    """The new rows that count, and those to read `again`."""
    formats, ids = InferredFormats(through(start, flow), afresh=rebuild), range(increment.first, increment.last + 1)
    if flow.stream is None:
        return FlowRead(flow, None, ids, formats, only=again if read.has_run else None), Counts()
    rows, counts = Rows.of(start.inputs[flow.stream.source].snapshot), Counts(source_rows=increment.rows)
    duplicates = start.duplicates.get(flow.name, IdSet()) & IdSet.of(ids)
    if again or duplicates or unread_origins(start, flow) or (flow.once and read.has_run):
        rows = source_rows(start, flow, again | IdSet.of(ids))
        found = rows.read([ROW_ID])[0].to_numpy()
        counts = Counts(source_rows=len(found) + len(duplicates), reread=int(np.sum(found <= read.cursor)))
        counts.passed_over = increment.rows - (counts.source_rows - counts.reread)
        ids = range(int(found.min(initial=ids.start)), ids.stop)
    elif read.cursor:
        rows = Rows.of(start.inputs[flow.stream.source].snapshot, f"{ROW_ID} > {read.cursor}")
    if isinstance(flow.body, Function) and read.has_run and not counts.source_rows:
        return FlowRead(flow, None, ids, None, judged_columns(start)), counts
    return FlowRead(flow, rows, ids, formats if counts.source_rows else None), counts


def _duplicate_notes(whole: Mapping[str, WholeRead], increments: Mapping[str, Increment]) -> list[str]:
    new = {name: IdSet.of(range(one.first, one.last + 1)) for name, one in increments.items()}
    count = sum(len(one.duplicates & new[name]) for name, one in whole.items())
    return [f"New rows that are left out as duplicates, and counted as filtered: {count:,}."] if count else []


def _unchanged(start: Start, checkpoints: dict[str, FlowCheckpoint], notes: list[str]) -> Outcome:
    """What the flows now are is noted all the same, so that each is known after a further change."""
    lake, name = start.run.lake, start.table.name
    if checkpoints != start.state.checkpoint.flows and not start.run.is_dry:
        state = lake.state(name)
        state.checkpoint.flows, state.checkpoint.unlabelled = checkpoints, start.state.checkpoint.unlabelled
        lake.save_state(name, state)
    return Outcome(name, "unchanged", notes=notes)


def _advance(
    batch: Batch, checkpoints: Mapping[str, FlowCheckpoint], reads: Sequence[FlowRead], built: str, schema: pa.Schema
) -> None:
    start, checkpoint, lineage = batch.start, batch.checkpoint, Lineage(batch.start.run)
    checkpoint.shape, checkpoint.built_from, checkpoint.flows = _shape(start.table), built, dict(checkpoints)
    record_types(batch)
    sensitive = start.run.project.sensitive_in(start.table)
    masked = [name for name in own_columns(schema) if name != c.RESCUED and name in sensitive]
    for read in reads:
        flow, source = read.flow, read.flow.stream.source if read.flow.stream else None
        before = checkpoints[flow.name]
        moved = FlowCheckpoint(
            cursor=read.ids.stop - 1,
            source_epoch=start.inputs[source].checkpoint.epoch if source else 0,
            origin_table=lineage.first_origin(source) if source else None,
            masked=masked,
            read_once=(before.read_once if before.has_run else _inputs_of(start, flow)) if flow.once else "",
            has_run=True,
        )
        checkpoint.flows[flow.name] = before.model_copy(update=moved.model_dump(exclude_unset=True))
        if read.formats:
            read.formats.record(batch)


def _shape(table: Table) -> Shape:
    keys, partitions = sorted(key.lower() for key in table.keys), [name.lower() for name in table.partition_cols]
    return Shape(kind=table.kind.value, keys=keys, partition_cols=partitions, folding=table.folding)


def _rejudge(
    start: Start,
    batch: Batch,
    request: Request,
    active: Sequence[Flow],
    checkpoints: Mapping[str, FlowCheckpoint],
    withdrawal: Withdrawal,
) -> ByOrigin | None:
    """For the quarantine's rows that the batch may meet, if there are any.

    A flow that starts from nothing may meet any of its own. New rows meet only those whose source row a rebuild
    upstream held back, and a replay there has now let by, or whose source row was withdrawn and is back.
    """
    lake, table, unlabelled = start.run.lake, start.table, start.state.checkpoint.unlabelled
    whole = [flow.name for flow in active if not checkpoints[flow.name].has_run]
    below_silver = [flow.name for flow in active if flow.stream and start.run.project.tables[flow.stream.source].flows]
    heirs = inherited(start, batch.ids)
    if not (whole or below_silver or withdrawal.touched or heirs):
        return None
    closed = ["recalled", *(["superseded"] if closes_superseded(table) else [])]
    live = f"({OPEN_ROWS} OR {held.decided(lake, table)} OR {one_of(c.STATUS, closed)})"
    near = ranges_around(IdSet.union(withdrawal.touched.values()), SOURCE_ROW_ID)
    known = held.read(lake, table, live if whole else f"({SOURCE_ROW_ID} IS NULL OR {near}) AND {live}").sort_by(ROW_ID)
    known = held.with_labels(known, unlabelled)
    if not batch.is_from_nothing:
        may_be_met = are_from(start, known, withdrawal.touched)
        for name in (*whole, *below_silver, *withdrawal.again):
            may_be_met |= held.of_flow(known, name) & (name in whole or np.asarray(known[SOURCE_ROW_ID].is_null()))
        known = known.filter(may_be_met)
    if not (known := held.together(known, heirs)):
        return None
    rereads = {}
    for flow in (flow for flow in active if flow.stream):
        read = checkpoints[flow.name]
        source, earlier = start.inputs[str(read.source)], start.state.checkpoint.flows
        epochs = [one.source_epoch for label, one in earlier.items() if label == flow.name or not unlabelled]
        has_new_ids = not read.has_run and source.checkpoint.epoch not in epochs
        rereads[flow.name] = Reread(
            source.snapshot,
            read.cursor,
            not read.has_run,
            has_new_ids,
            again=withdrawal.again.get(flow.name, IdSet()),
            passed_over=unread_origins(start, flow),
            gone=withdrawal.gone.get(flow.name, IdSet()),
        )
    return ByOrigin(start, known, batch.kind, unlabelled, rereads, may_drop=request.drop_decisions)


def _report_refresh(batch: Batch, request: Request, known: pa.Table, outcomes: Outcomes) -> None:
    counts, status = batch.counts, known[c.STATUS].to_numpy()
    decisions = {"repaired": known[c.REPAIRS].is_valid().to_numpy(), **{s: status == s for s in c.KEPT_OUT_STATUSES}}
    kept = {name: int(np.sum(made & ~outcomes.unmet)) for name, made in decisions.items()}
    if any(kept.values()):
        batch.notes.append(
            f"Rows that stay as they were: {', '.join(f'{n:,} {name}' for name, n in kept.items() if n)}."
        )
    if dropped := int(outcomes.lost.sum()):
        batch.notes.append(
            f"{dropped:,} of the repairs, discards and expiries fit no row any more, and are dropped. "
            "What the query returned in their place was judged as new."
        )
    if absent := int(np.sum(np.any(list(decisions.values()), axis=0) & outcomes.unmet & ~outcomes.lost)):
        batch.notes.append(
            f"The query no longer returns {absent:,} of the rows that were repaired, discarded or expired. "
            f"They stay on record in {batch.start.table.quarantine_name}."
        )
    if batch.start.built:
        batch.notes += reordering_notes(batch)
        details = {"rows_before": counts.deleted, "kept": kept, "dropped": dropped}
        batch.audit(
            "full_refresh", request.reason, details, before={"rows": counts.deleted}, after={"rows": counts.written}
        )
    if outcomes.entries:
        batch.audit("rejudge", request.reason, {"by": "full_refresh"}, outcomes.entries)
