"""Moving the rows that violate a constraint from a table to its quarantine, as one batch on the ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import with_repairs
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.samples import with_reasons
from dq_assets.engines.split import RowEvent, ids_of
from dq_assets.engines.verdicts import verdict_column
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.records.audit_entries import entries
from dq_assets.pipeline.rejudge.written_rows import repairs_behind, with_siblings
from dq_assets.pipeline.rules.constraints import Binding
from dq_assets.pipeline.rules.delta_constraints import judge_history
from dq_assets.pipeline.start import Start
from dq_assets.spec import columns as c
from dq_assets.storage import held
from dq_assets.storage.delta.table import Snapshot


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
            _hold(batch, before, pa.Table.from_batches(offenders, schema), reason)

    batch.commit_aside(staying() if has_offenders else before.scan(), finish, table.required)


def _hold(batch: Batch, before: Snapshot, rows: pa.Table, reason: str | None) -> None:
    start, counts = batch.start, batch.counts
    own, foreign = rows.filter(rows[c.ROW_ID].is_valid()), rows.filter(rows[c.ROW_ID].is_null())
    counts.rows_in, counts.quarantined, counts.deleted = rows.num_rows, rows.num_rows, own.num_rows
    batch.log_rows(RowEvent("withdrawn", ids_of(own)))
    batch.state.held_under = batch.state.held_under or batch.checkpoint.built_from
    with start.session() as session:
        own, reopened = _meeting_repairs(batch, session, with_siblings(replace(start, target=before), own))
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


def _meeting_repairs(batch: Batch, session: Session, rows: pa.Table) -> tuple[pa.Table, pa.Table]:
    """A row that came in by a repair goes back to the held row that has the repair. Gives the others, and those."""
    known, of = repairs_behind(batch.start, session, rows)
    met = rows.filter(of >= 0)
    values = {name: met[name] for name in (c.FAILED_RULES, c.REASON, c.STATUS, c.BATCH, c.SOURCE_ROW_ID)}
    return rows.filter(of < 0), held.with_values(
        known.take(of[of >= 0]), {**values, c.CLOSED_AT: None, c.REOPENED_AT: batch.at}
    )
