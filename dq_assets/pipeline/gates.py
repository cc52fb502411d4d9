"""Whether a table lets those downstream of it update."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import DataError, StorageError
from dq_assets.pipeline import events
from dq_assets.pipeline.ledger import Line
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.tallies import tally, unresolved
from dq_assets.pipeline.verification import recover_verified
from dq_assets.spec.columns import BATCH, ROW_ID, SOURCE_ROW_ID, STATUS
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Check
from dq_assets.spec.tables import Files, Kind, Table
from dq_assets.spec.values import some
from dq_assets.storage.delta.damage import DAMAGED, Damaged
from dq_assets.storage.state import Cause, CheckResult, TableState
from dq_assets.storage.system_tables import AUDIT_LOG, EVENT_LOG, LEDGER, METRICS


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

    @property
    def is_damaged(self) -> bool:
        return any(cause.key.startswith(DAMAGED) for cause in self.causes)


class Blocked(DataError):
    code = "blocked"

    def __init__(self, table: str, gate: Gate) -> None:
        super().__init__(f"{table} is blocked by the gate of {gate.table}: {gate.causes[0].message.splitlines()[0]}")


def read_gate(run: Run, table: Table, with_logs: bool = False) -> Gate:
    """Waits for an update in progress, and finishes one that crashed, whose held rows would otherwise be missed.

    The table's rows in the system tables decide nothing downstream, and are verified only `with_logs`.
    """
    with run.lake.lock(table.name, on_wait=lambda: run.progress(table.name, "waiting for another run")):
        try:
            _, state = recover_verified(run, table, with_logs)
        except Damaged as error:
            # No override can make its rows the right ones.
            cause = Cause(key=DAMAGED, message=str(error), command=error.command)
            return Gate(table.name, [cause], [], {})
        before = state.model_copy(deep=True)
        blocking = [check for check in run.project.checks_on(table) if check.blocking and state.position.batch]
        results = {check.name: _judged(run, check, state.checks.get(check.name)) for check in blocking}
        causes = [
            *filter(None, [state.failure]),
            *(state.refused if isinstance(table.body, Files) and table.body.on_bad_file == "fail" else ()),
            *(_check_cause(check, results[check.name]) for check in blocking if not results[check.name].passed),
            *_held_causes(run, table, state),
        ]
        state.checks = results
        # An override ends with its cause, so the same trouble closes the gate when it comes back.
        state.overrides = [cause.key for cause in causes if cause.key in state.overrides]
        if state != before:
            run.lake.save_state(table.name, state)
    overridden = [cause for cause in causes if cause.key in state.overrides]
    return Gate(table.name, [cause for cause in causes if cause not in overridden], overridden, results)


def closed_gate_above(run: Run, table: Table) -> Gate | None:
    gates = (read_gate(run, ancestor) for ancestor in run.project.gated(table.reads))
    return next((gate for gate in gates if gate.is_closed), None)


def open_gate(run: Run, table: Table, reason: str) -> list[Cause]:
    """Overrides the causes present now, on record, and gives them."""
    with run.lake.lock(table.name):
        if (gate := read_gate(run, table)).is_damaged:
            raise StorageError(f"The gate of {table.name} cannot be opened by hand. {gate.causes[0].message}")
        if causes := gate.causes:
            state, messages = run.lake.state(table.name), [cause.message for cause in causes]
            batch, details = state.position.batch, {"reason": reason, "causes": messages}
            states = {"before": {"gate": "closed"}, "after": {"gate": "open"}}
            entry = events.audit_row(run, table, batch, "gate_open", reason, {"causes": messages}, **states)
            run.lake.log(AUDIT_LOG, [entry])
            message = f"The gate of {table.name} was opened by hand."
            run.lake.log(EVENT_LOG, [events.event(run, table, batch, "gate_opened", message, details, "WARN")])
            state.overrides += [cause.key for cause in causes]
            run.lake.save_state(table.name, state)
    return causes


def check_key(name: str, result: CheckResult) -> str:
    return f"check:{digest(name, result.content)}"


def _judged(run: Run, check: Check, earlier: CheckResult | None) -> CheckResult:
    # Most gates are read without a query, and so without the time that it takes to import the engine.
    from dq_assets.pipeline.queries import judge_check

    return judge_check(run, check, earlier)


def _check_cause(check: Check, result: CheckResult) -> Cause:
    from dq_assets.pipeline.queries import sql_command

    found = f'the blocking check "{check.name}" returns {some(result.rows, "row")}'
    fix = "" if result.error else f"Its query is at {check.location}."
    key, message = check_key(check.name, result), result.error or f"{found}."
    return Cause(key=key, message=message, fix=fix, rows=result.rows or None, command=sql_command(check.sql))


def _held_causes(run: Run, table: Table, state: TableState) -> list[Cause]:
    """With no `max_rate`, only a batch that is all held closes the gate."""
    causes, limit = _rate_causes(run, table, state), table.quarantine.max_rate
    for batch, rows in state.contents.all_held.items() if limit != 1 else ():
        message = f"batch {batch} has {rows:,} rows in quarantine, and wrote none."
        or_allow = "" if table.kind is Kind.INGESTED else ". To let such a batch by: @dq.quarantine(max_rate=1)"
        fix = f"{_how_to_mend(table)}{or_allow}"
        causes.setdefault(batch, _held_cause(table, f"held:{batch}", message, fix, rows))
    return list(causes.values())


def _rate_causes(run: Run, table: Table, state: TableState) -> dict[int, Cause]:
    limit = table.quarantine.max_rate
    quarantine = run.lake.open(table.quarantine_name) if limit is not None and limit < 1 else None
    if limit is None or quarantine is None:
        return {}
    waiting = quarantine.read([BATCH, ROW_ID, STATUS, SOURCE_ROW_ID], f"{STATUS} IN ('open', 'expired')")
    if not waiting.num_rows:
        return {}
    # A row that a full refresh holds again still counts against the batch that first held it.
    columns = ["generation", "batch", "kind", "rows_in", "source_rows", "carried", "cursor", "quarantined"]
    lines = {line["batch"]: line for line in run.lake.read_system(LEDGER, table.name, columns).to_pylist()}
    is_view = table.kind is Kind.MATERIALIZED
    if is_view:
        latest = max((batch for batch, line in lines.items() if line["kind"] in ("refresh", "replay")), default=0)
        waiting = waiting.set_column(0, BATCH, pa.repeat(latest, waiting.num_rows))
    for refresh, generation in sorted(state.contents.held_anew.items(), reverse=True):
        earlier = [line for _, line in sorted(lines.items()) if line["generation"] == generation]
        waiting = waiting.set_column(0, BATCH, _first_held_in(waiting, refresh, earlier))
    counts, causes = tally(waiting), {}
    for batch in sorted({batch for batch, _ in counts}):
        count, fix = unresolved(counts, batch), _how_to_mend(table)
        if expired := counts[batch, "expired"]:
            fix += f". {expired:,} of them have expired, and count until they are discarded or reopened."
        line = lines.get(batch)
        if (size := _size_of(line) if line else _rows_judged(run, table, batch)) is None:
            message = f"batch {batch} has {some(count, 'row')} in quarantine, and no record is left of how many it had."
            causes[batch] = _held_cause(table, f"rate:{batch}", message, fix, count)
        elif size and count / size > limit:
            identity = sorted(waiting[ROW_ID].to_pylist()) if is_view else (line and line["generation"], batch)
            message = (
                f"batch {batch} has {count:,} of its {size:,} rows ({count / size:.1%}) in quarantine, "
                f"over the max_rate of {limit * 100:g}%."
            )
            causes[batch] = _held_cause(table, f"rate:{digest(identity)}", message, fix, count)
    return causes


def _first_held_in(rows: pa.Table, refresh: int, earlier: list[Line]) -> pa.ChunkedArray:
    """Each row's batch. One that the refresh held anew counts against the earlier batch which read its source row."""
    reads = [line for line in earlier if line["kind"] in ("update", "refresh")]
    firsts = np.array([*(line["batch"] if line["quarantined"] else refresh for line in reads), refresh])
    places = np.searchsorted([line["cursor"] for line in reads], pc.fill_null(rows[SOURCE_ROW_ID], 0).to_numpy())
    return pc.if_else(pc.equal(rows[BATCH], refresh), firsts[places], rows[BATCH])


def _size_of(line: Line) -> int:
    """Rows that a constraint took out of the table are a share of all that it had."""
    return int(line["source_rows" if line["kind"] == "constrain" else "rows_in"] + (line["carried"] or 0))


def _rows_judged(run: Run, table: Table, batch: int) -> int | None:
    """For a batch whose line in the ledger is lost."""
    rules = run.lake.read_system(METRICS, table.name, ["passed", "failed"], f"batch = {batch} AND committed")
    return min((rule["passed"] + rule["failed"] for rule in rules.to_pylist() if rule["failed"]), default=None)


def _how_to_mend(table: Table) -> str:
    return f"See why: dq quarantine list {table.name}. Once the cause is fixed: dq replay {table.name}"


def _held_cause(table: Table, key: str, message: str, fix: str, rows: int) -> Cause:
    return Cause(key=key, message=message, fix=fix, rows=rows, command=f"dq quarantine list {table.name}")
