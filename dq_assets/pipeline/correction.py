"""The batch that gives written rows other values, if they then pass the table's rules.

A correction is stored as a repair in the quarantine, so it outlasts a refresh in the same way.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.events import DELETE, TRUNCATE
from dq_assets.engines.duckdb.repairs import keys_in, with_repairs
from dq_assets.engines.duckdb.session import Session, Spool
from dq_assets.engines.split import ids_of
from dq_assets.errors import DataError
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.flows.checkpoints import Flows
from dq_assets.pipeline.flows.inputs import FlowRead, judged_columns, plan_flows, through
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.records.audit_entries import entries
from dq_assets.pipeline.rejudge.base import Outcomes
from dq_assets.pipeline.rejudge.by_origin import ByOrigin
from dq_assets.pipeline.rejudge.held_values import judge_held_rows
from dq_assets.pipeline.rejudge.written_rows import repairs_behind, with_siblings
from dq_assets.pipeline.replay import all_flows, with_live_flows
from dq_assets.pipeline.runs import Outcome, Request
from dq_assets.pipeline.snapshots import Holds
from dq_assets.pipeline.stages import Work, run_batch
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.strategies.history import Refold
from dq_assets.pipeline.withdrawals.plan import Withdrawal, note_freed, without
from dq_assets.pipeline.withdrawals.sources import snapshots_as_read
from dq_assets.pipeline.withdrawals.traces import NO_ROWS
from dq_assets.rules.deletions import columns_of, deciding_columns, ordering_columns
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Condition, Rule, Unique
from dq_assets.spec.tables import Table
from dq_assets.spec.types import union
from dq_assets.spec.values import conform_table
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage import held
from dq_assets.storage.id_sets import IdSet

Merge = Callable[[Sequence[str | None], np.ndarray], pa.Array]
"""Gives `_repairs` from the earlier ones, and from the position of the corrected row that each is for."""


def correct_rows(
    start: Start, rows: pa.Table, merge: Merge, reason: str | None, details: Mapping[str, object]
) -> Outcome:
    """`rows` are some of the table's, with all their columns."""
    start, flows = with_live_flows(replace(start, table=_on_stored_columns(start.table)))
    table, unlabelled, live = (
        start.table,
        start.state.checkpoint.unlabelled,
        snapshots_as_read(start, flows.checkpoints),
    )
    with start.engine() as engine:
        session, columns, batch = engine.catalog.session, judged_columns(start), Batch(start, "correct")
        targets, owners = (
            _events_behind(start, engine.catalog, flows, rows) if table.keeps_events else (rows, np.arange(len(rows)))
        )
        schema = held.quarantine_schema(union(columns, ids_of(targets).schema))
        opened = {c.STATUS: "open", c.REASON: "it was corrected after it was written", c.FAILED_RULES: []}
        facts = {c.QUARANTINED_AT: batch.at, c.BATCH: batch.number, c.REPLAYS: 0}
        current = with_siblings(start, held.with_values(conform_table(targets, schema), opened | facts))
        earlier, of = repairs_behind(start, session, current)
        order = np.argsort(of >= 0, kind="stable")
        current, owners, of = current.take(order), owners[order], of[order]
        known = held.together(current.filter(of < 0), earlier.take(of[of >= 0]))
        values = {c.STATUS: "open", c.REPAIRS: merge(known[c.REPAIRS].to_pylist(), owners)}
        known = held.with_labels(held.with_values(known, values), unlabelled)
        current = held.with_labels(held.with_values(current, {c.ROW_ID: known[c.ROW_ID]}), unlabelled)
        reads = [
            FlowRead(flow, None, range(0), InferredFormats(through(start, flow)), columns, own)
            for flow in all_flows(table, flows)
            if (own := current.filter(held.of_flow(current, flow.name)))
        ]
        plans = plan_flows(start, engine.catalog, flows, reads, start.built, 0)
        judged = judge_held_rows(plans, reads)
        withdrawal = Withdrawal(rows=rows, versions=targets if table.keeps_events else NO_ROWS)
        batch.state.failure, batch.checkpoint.flows = start.state.failure, dict(flows.checkpoints)
        if _may_free_rows(session, table, known):
            note_freed(batch, session, rows)

        def record(outcomes: Outcomes) -> None:
            _verify_written(batch)
            before = held.with_values(current, {c.STATUS: "written", c.REPAIRS: known[c.REPAIRS]})
            after = with_repairs(session, before, start.run.project.forms_of(table))
            batch.audit("correct", reason, details, entries(session, start.run.project, table, before, after))

        rejudge = ByOrigin(start, known, "correct", unlabelled, present=np.ones(known.num_rows, bool))
        work = Work(plans, without(start, withdrawal, live), Request(quarantine_failures=True), rejudge=rejudge)
        return run_batch(
            batch, engine, replace(work, from_held_values=judged, withdrawal=withdrawal, live=live), record
        )


def _on_stored_columns(table: Table) -> Table:
    """A written row no longer has its unstored columns, and has passed the rules about those."""
    lost = set(map(str.lower, table.unstored)) - ordering_columns(table)

    def columns_in(rule: Rule) -> set[str]:
        if isinstance(rule.test, Condition):
            return columns_of(rule.test.sql, Subject(rule.name, rule.location))
        return {str(getattr(rule.test, "column", "")).lower()}

    deletes = None if lost & deciding_columns(table) else table.apply_as_deletes
    return replace(
        table, rules=tuple(one for one in table.rules if not lost & columns_in(one)), apply_as_deletes=deletes
    )


def _may_free_rows(session: Session, table: Table, known: pa.Table) -> bool:
    unique = (name for rule in table.rules if isinstance(rule.test, Unique) for name in rule.test.columns)
    return (
        not keys_in(session, known[c.REPAIRS])
        .keys()
        .isdisjoint(map(str.lower, (*table.keys, *table.sequence_by, *unique)))
    )


def _events_behind(start: Start, catalog: Catalog, flows: Flows, rows: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The events that these rows stand for, and the position of the row of each."""
    earlier, live = start.earlier(), snapshots_as_read(start, flows.checkpoints)
    assert earlier.versions is not None
    read = FlowRead(all_flows(start.table, flows)[0], None, range(0), None, judged_columns(start))
    [plan] = plan_flows(start, catalog, flows, [read], start.built, 0)
    none, holds = Spool(earlier.versions.schema.empty_table()), Holds.of(start) if live else None
    refold = Refold(start, plan, earlier, none, [rows], IdSet(), live, holds)
    (stored, hashes), places = refold.stored, {own: at for at, own in enumerate(refold.hashes.tolist())}
    by_id, owners = dict(zip(stored[c.ROW_ID].to_pylist(), hashes.tolist(), strict=True)), dict[int, int]()
    for at, row_id in enumerate(rows[c.ROW_ID].to_pylist()):
        if by_id[row_id] not in places:
            raise DataError(
                f"{start.table.name} has an update waiting.", fix=f"Run that first: dq run {start.table.name}"
            )
        owners |= dict.fromkeys(refold.fold.events_of(places[by_id[row_id]]).tolist(), at)
    return refold.fold.events.rows.take(list(owners)), np.array(list(owners.values()))


def _verify_written(batch: Batch) -> None:
    table, counts = batch.start.table, batch.counts
    if failed := [one for one in batch.verdict.rules if one.failed and one.action != Action.WARN.value]:
        rules = ", ".join(f'{one.failed:,} would fail the rule "{one.name}"' for one in failed)
        problem = f"Of the corrected rows of {table.name}, {rules}. Nothing was corrected."
        raise DataError(problem, fix="Set other values, or narrow --where.", code="correction_fails_rules")
    staged = batch.attempt.staged_versions() if table.keeps_events else None
    has_delete = staged and any({DELETE, TRUNCATE} & {*pc.unique(rows[c.FATE]).to_pylist()} for rows in staged[1])
    if has_delete if table.keeps_events else counts.superseded or counts.replaced:
        raise DataError(
            f"A corrected row of {table.name} would be a delete, or have the key of another row or delete. "
            "Nothing was corrected.",
            fix="Set other values, or narrow --where.",
            code="correction_loses_rows",
        )
