"""Moving the rows that violate a constraint from a table to its quarantine, as one batch on the ledger."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.matching import pair
from dq_assets.engines.duckdb.repairs import replacing, with_repairs
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.samples import with_reasons
from dq_assets.engines.split import RowEvent, ids_of
from dq_assets.engines.verdicts import verdict_column
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.flows.inputs import with_flows
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.records.audit_entries import entries
from dq_assets.pipeline.rejudge.by_origin import is_known_by_origin, with_siblings_above
from dq_assets.pipeline.rules.constraints import Binding
from dq_assets.pipeline.rules.delta_constraints import judge_history
from dq_assets.pipeline.start import Start
from dq_assets.spec import columns as c
from dq_assets.storage import held


def withdraw(start: Start, declared: Sequence[Binding], has_offenders: bool, reason: str | None) -> None:
    """Writes the table again without them, and with its NOT NULL columns."""
    run, table = start.run, start.table
    # The table that is read must not be the handle that writes.
    before, batch = start.built and start.built.as_it_is(), Batch(start, "constrain")
    assert before is not None
    schema, rules = held.quarantine_schema(before.schema), [one.rule for one in declared if one.rule]
    offenders: list[pa.RecordBatch] = []

    def staying() -> Iterator[pa.RecordBatch]:
        for rows, verdicts in judge_history(run, table, before, declared, before.schema):
            passes = reduce(pc.and_, verdicts)
            batch.counts.source_rows += rows.num_rows
            batch.counts.filtered += passes.true_count
            yield rows.filter(passes)
            if passes.false_count:
                for at, passed in enumerate(verdicts):
                    rows = rows.append_column(verdict_column(at), passed)
                failed = with_reasons(rows.filter(pc.invert(passes)), rules)
                offenders.append(held.opened(failed, schema, batch.checkpoint.batch, batch.at))

    def finish() -> None:
        for one in (one for one in declared if one.column and one.is_due):
            batch.audit(
                "constraint_apply", reason, {"name": one.name}, before={one.name: None}, after={one.name: one.text}
            )
        if offenders:
            _hold(batch, pa.Table.from_batches(offenders, schema), reason)

    batch.commit_aside(staying() if has_offenders else before.scan(), finish, table.required)


def _hold(batch: Batch, rows: pa.Table, reason: str | None) -> None:
    start, counts = batch.start, batch.counts
    own, foreign = rows.filter(rows[c.ROW_ID].is_valid()), rows.filter(rows[c.ROW_ID].is_null())
    counts.rows_in, counts.quarantined, counts.deleted = rows.num_rows, rows.num_rows, own.num_rows
    batch.log_rows(RowEvent("withdrawn", ids_of(own)))
    batch.state.held_under = batch.state.held_under or batch.checkpoint.built_from
    with start.session() as session:
        own, reopened = _meeting_repairs(batch, session, _with_siblings(start, own))
        moved = held.together(held.together(own, _with_ids(batch, foreign)), reopened)
        batch.attempt.change(moved)
        now = with_repairs(session, moved, start.run.project.forms_of(start.table))
        was = held.with_values(now, {c.STATUS: "written", c.FAILED_RULES: None})
        batch.audit("quarantine_history", reason, {}, entries(session, start.run.project, start.table, was, now))


def _with_ids(batch: Batch, rows: pa.Table) -> pa.Table:
    """Another writer's rows have no source row, and so are replayed from their held values.

    Each gets an origin below zero, which is no bronze row's.
    """
    ids = batch.ids.for_rows(len(rows))
    origins = pc.negate(pc.add(ids, batch.attempt.id))
    return held.with_values(
        rows, {c.ROW_ID: ids, c.SOURCE_ROW_ID: origins, c.ORIGIN_ROW_ID: origins, c.ONE_OF_MANY: True}
    )


def _with_siblings(start: Start, rows: pa.Table) -> pa.Table:
    """Marks those that a replay through the query would not bring back alone, or at all."""
    sources = rows[c.SOURCE_ROW_ID].to_numpy()
    is_one_of_many = sources < 0
    start, flows = with_flows(start)
    unlabelled, are_alone = (
        start.state.checkpoint.unlabelled,
        {one.name for one in flows.declared if one.stream and one.stream.one_to_one},
    )
    for flow in flows.checkpoints.keys() - are_alone:
        assert start.built is not None

        def sources_of(stored: pa.Table, flow: str = flow) -> np.ndarray:
            stored = held.with_labels(stored, unlabelled)
            return np.asarray(stored[c.SOURCE_ROW_ID].filter(held.of_flow(stored, flow)).drop_null())

        columns = [name for name in (c.SOURCE_ROW_ID, *c.LABELS) if name in start.built.schema.names]
        ids, counts = np.unique(sources_of(start.built.as_it_is().read(columns)), return_counts=True)
        held_ids = sources_of(held.read(start.run.lake, start.table, c.ONE_OF_MANY))
        is_own = held.of_flow(held.with_labels(rows, unlabelled), flow)
        is_one_of_many |= is_own & np.isin(sources, np.concatenate([ids[counts > 1], held_ids]))
    return held.with_values(rows, {c.ONE_OF_MANY: pa.array(is_one_of_many)})


def _meeting_repairs(batch: Batch, session: Session, rows: pa.Table) -> tuple[pa.Table, pa.Table]:
    """A row that came in by a repair goes back to the held row that has the repair. Gives the others, and those."""
    start = batch.start
    project, table = start.run.project, start.table
    known = held.read(start.run.lake, table, f"{c.STATUS} = 'replayed'")
    known = known.filter(known[c.REPAIRS].is_valid())
    if not (known and rows):
        return rows, rows.slice(0, 0)
    start, flows = with_flows(start)
    lineage, unlabelled, of = Lineage(start.run), start.state.checkpoint.unlabelled, np.full(rows.num_rows, -1)

    def keyed(stored: pa.Table) -> pa.Table:
        keys = pa.chunked_array([lineage.keys(table.name, stored)])
        return held.with_labels(replacing(stored, {c.ORIGIN_ROW_ID: keys}), unlabelled)

    mended, sought = keyed(with_repairs(session, known, project.forms_of(table))), keyed(rows)
    siblings = with_siblings_above(start.run, table, lineage.keys)
    by_origin = all(is_known_by_origin(project, one) for one in start.table.by_flow)
    for flow in flows.checkpoints:
        theirs, own = np.flatnonzero(held.of_flow(mended, flow)), held.of_flow(sought, flow)
        if len(theirs) and own.any():
            found = pair(
                session, mended.take(theirs), sought.filter(own), table.keys, by_origin, siblings, lambda _: sought[:0]
            ).of
            of[own] = np.where(found < 0, -1, theirs[found])
    met = rows.filter(of >= 0)
    values = {name: met[name] for name in (c.FAILED_RULES, c.REASON, c.STATUS, c.BATCH, c.SOURCE_ROW_ID)}
    return rows.filter(of < 0), held.with_values(
        known.take(of[of >= 0]), {**values, c.CLOSED_AT: None, c.REOPENED_AT: batch.at}
    )
