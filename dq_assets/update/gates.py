"""Whether a table lets those downstream of it update."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from dq_assets.errors import DataError
from dq_assets.lake.records import Cause, CheckResult
from dq_assets.lake.staging import settle
from dq_assets.lake.system_tables import AUDIT_LOG, EVENT_LOG, LEDGER
from dq_assets.spec.columns import BATCH, ROW_ID, STATUS
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Check
from dq_assets.spec.tables import Files, Kind, Table
from dq_assets.spec.values import some
from dq_assets.update import events
from dq_assets.update.runs import Run
from dq_assets.update.tallies import tally


@dataclass(frozen=True)
class Gate:
    table: str
    causes: list[Cause]
    overridden: list[Cause]
    checks: dict[str, CheckResult]
    """The result of each blocking check."""

    @property
    def is_closed(self) -> bool:
        return bool(self.causes)


class Blocked(DataError):
    def __init__(self, table: str, gate: Gate) -> None:
        super().__init__(f"{table} is blocked by the gate of {gate.table}: {gate.causes[0].message.splitlines()[0]}")


def read_gate(run: Run, table: Table) -> Gate:
    """Waits for an update in progress, and finishes one that crashed, whose held rows would otherwise be missed."""
    with run.lake.lock(table.name, on_wait=lambda: run.progress(table.name, "waiting for another run")):
        _, standing = settle(run.lake, table)
        before = standing.model_copy(deep=True)
        blocking = [check for check in run.project.checks_on(table) if check.blocking and standing.position.batch]
        results = {check.name: _judged(run, check, standing.checks.get(check.name)) for check in blocking}
        causes = [
            *filter(None, [standing.failure]),
            *(standing.refused if isinstance(table.body, Files) and table.body.on_bad_file == "fail" else ()),
            *(_check_cause(check, results[check.name]) for check in blocking if not results[check.name].passed),
            *_rate_causes(run, table),
        ]
        standing.checks = results
        # An override ends with its cause, so the same trouble closes the gate when it comes back.
        standing.overrides = [cause.key for cause in causes if cause.key in standing.overrides]
        if standing != before:
            run.lake.save_standing(table.name, standing)
    overridden = [cause for cause in causes if cause.key in standing.overrides]
    return Gate(table.name, [cause for cause in causes if cause not in overridden], overridden, results)


def closed_gate_above(run: Run, table: Table) -> Gate | None:
    gates = (read_gate(run, ancestor) for ancestor in run.project.gated(table.reads))
    return next((gate for gate in gates if gate.is_closed), None)


def open_gate(run: Run, table: Table, reason: str) -> list[Cause]:
    """Overrides the causes present now, on record, and gives them."""
    with run.lake.lock(table.name):
        causes = read_gate(run, table).causes
        if causes:
            standing, messages = run.lake.standing(table.name), [cause.message for cause in causes]
            batch, details = standing.position.batch, {"reason": reason, "causes": messages}
            states = {"before": {"gate": "closed"}, "after": {"gate": "open"}}
            entry = events.audit_row(run, table, batch, "gate_open", reason, {"causes": messages}, **states)
            run.lake.log(AUDIT_LOG, [entry])
            message = f"The gate of {table.name} was opened by hand."
            run.lake.log(EVENT_LOG, [events.event(run, table, batch, "gate_opened", message, details, "WARN")])
            standing.overrides += [cause.key for cause in causes]
            run.lake.save_standing(table.name, standing)
    return causes


def check_key(name: str, result: CheckResult) -> str:
    return f"check:{digest(name, result.content)}"


def _judged(run: Run, check: Check, earlier: CheckResult | None) -> CheckResult:
    # Most gates are read without a query, and so without the time that it takes to import the engine.
    from dq_assets.update.queries import judge_check

    return judge_check(run, check, earlier)


def _check_cause(check: Check, result: CheckResult) -> Cause:
    from dq_assets.update.queries import sql_command

    found = f'the blocking check "{check.name}" returns {some(result.rows, "row")}'
    fix = "" if result.error else f"Its query is at {check.location}."
    key, message = check_key(check.name, result), result.error or f"{found}."
    return Cause(key=key, message=message, fix=fix, rows=result.rows or None, command=sql_command(check.sql))


def _rate_causes(run: Run, table: Table) -> Iterator[Cause]:
    limit = table.quarantine.max_rate
    quarantine = run.lake.open(table.quarantine_name) if limit is not None else None
    if limit is None or quarantine is None:
        return
    unresolved = quarantine.read([BATCH, ROW_ID, STATUS], f"{STATUS} IN ('open', 'expired')")
    if not unresolved.num_rows:
        return
    # A row that a full refresh holds again still counts against the batch that first held it.
    ledger = run.lake.read_system(
        LEDGER, table.name, ["timestamp", "generation", "batch", "kind", "rows_in", "source_rows", "carried"]
    )
    lines = {line["batch"]: line for line in ledger.sort_by("timestamp").drop_columns("timestamp").to_pylist()}
    is_view = table.kind is Kind.MATERIALIZED
    if is_view:
        latest = max((batch for batch, line in lines.items() if line["kind"] in ("refresh", "replay")), default=0)
        unresolved = unresolved.set_column(0, BATCH, pa.repeat(latest, unresolved.num_rows))
    counts = tally(unresolved)
    for batch in sorted({batch for batch, _ in counts} & lines.keys()):
        # Rows that a constraint took out of the table are a share of all that it had.
        size = lines[batch]["source_rows" if lines[batch]["kind"] == "constrain" else "rows_in"]
        size += lines[batch]["carried"] or 0
        expired = counts[batch, "expired"]
        if size and (count := counts[batch, "open"] + expired) / size > limit:
            identity = sorted(unresolved[ROW_ID].to_pylist()) if is_view else (lines[batch]["generation"], batch)
            fix = f"See why: dq quarantine list {table.name}. Once the cause is fixed: dq replay {table.name}"
            if expired:
                fix += f". {expired:,} of them have expired, and count until they are discarded or reopened."
            yield Cause(
                key=f"rate:{digest(identity)}",
                message=f"batch {batch} has {count:,} of its {size:,} rows ({count / size:.1%}) in quarantine, "
                f"over the max_rate of {limit * 100:g}%.",
                fix=fix,
                rows=count,
                command=f"dq quarantine list {table.name}",
            )
