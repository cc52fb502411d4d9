"""Closing held rows without writing them, by a person's decision or by age, and opening them again."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.records import events
from dq_assets.pipeline.records.audit_entries import entries
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.quarantine.repair import PREVIEWED
from dq_assets.quarantine.selection import Quarantine, changing, redacted_sql, verify_reason
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.storage import held
from dq_assets.storage.staging import KEPT_OUT, OPEN_ROWS
from dq_assets.storage.system_tables import EVENT_LOG


@dataclass
class Marked:
    """The rows that got another status."""

    count: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)
    """The first of them, as they were."""
    notes: list[str] = field(default_factory=list)


def discard(run: Run, table: Table, where: str, reason: str | None) -> Marked:
    """Expired rows can be discarded too, for nothing else stops them counting against the gate."""
    verify_reason(reason, run)
    with changing(run, table) as (start, quarantine):
        rows = quarantine.read(f"{c.STATUS} IN ('open', 'expired')", where)
        details = {"where": redacted_sql(where, quarantine.sensitive)}
        return _mark(start, quarantine, rows, "discard", "discarded", reason, details)


def reopen(run: Run, table: Table, where: str, reason: str | None) -> Marked:
    verify_reason(reason, run)
    with changing(run, table) as (start, quarantine):
        details = {"where": redacted_sql(where, quarantine.sensitive)}
        return _mark(start, quarantine, quarantine.read(KEPT_OUT, where), "reopen", "open", reason, details)


def overdue(rows: pa.Table, table: Table, now: datetime) -> pa.Table:
    """Those of the open rows that are as old as `expire_after`."""
    if table.quarantine.expire_after is None:
        return rows.slice(0, 0)
    since = held.open_since(rows)
    return rows.filter(pc.less_equal(since, pa.scalar(now - table.quarantine.expire_after, since.type)))


def expire(run: Run, table: Table, now: datetime) -> Marked:
    if not run.lake.open(table.quarantine_name) or not run.lake.open(table.name):
        return Marked()
    # The gates are read first, because no other table's lock is taken under this one's.
    gate = _closed_gate_that_reads(run, table)
    with changing(run, table) as (start, quarantine):
        rows = overdue(quarantine.read(OPEN_ROWS), table, now)
        if rows.num_rows and gate:
            return Marked(notes=[f"{rows.num_rows:,} rows are due, but wait while {gate}, as it depends on them."])
        age = str(table.quarantine.expire_after).removesuffix(", 0:00:00")
        return _mark(start, quarantine, rows, "expire", "expired", f"open for {age} or more", {"expire_after": age})


def _closed_gate_that_reads(run: Run, table: Table) -> str | None:
    """A check or a rule that sees the quarantine may count its open rows, and expiry would then open that gate."""
    project, seeing = run.project, {table.quarantine_name}
    for other in project.stored:
        if seeing.intersection(project.inputs(other.reads)):
            seeing |= {other.name, other.quarantine_name}
            if read_gate(run, other).is_closed:
                return f"the gate of {other.name} is closed"
    for check in project.checks:
        if check.blocking and seeing.intersection(project.inputs(check.reads)):
            gate = read_gate(run, project.tables[check.table])
            if gate.is_closed and (result := gate.checks.get(check.name)) and not result.passed:
                return f'the blocking check "{check.name}" fails'
    return None


def _mark(
    start: Start, quarantine: Quarantine, rows: pa.Table, action: str, status: str, reason: str | None, details: object
) -> Marked:
    if not rows.num_rows:
        return Marked()
    run, table, batch = start.run, start.table, Batch(start, action)
    values = {c.STATUS: status, c.CLOSED_AT: batch.at}
    if status == "open":
        values |= {c.CLOSED_AT: None, c.REOPENED_AT: batch.at}
        batch.state.held_under = action
    batch.attempt.change(held.with_values(rows, values))
    before = quarantine.repaired(rows)
    batch.audit(
        action,
        reason,
        details,
        entries(quarantine.session, run.project, table, before, held.with_values(before, values)),
    )
    if status == "expired":
        message = f"{rows.num_rows:,} rows of {table.quarantine_name} expired, and will not reach {table.name}."
        about = {"rows": rows.num_rows}
        batch.logs[EVENT_LOG].append(
            events.event(run, table, batch.checkpoint.batch, "rows_expired", message, about, "WARN")
        )
    batch.commit_aside()
    return Marked(rows.num_rows, quarantine.shown(rows.slice(0, PREVIEWED)))
