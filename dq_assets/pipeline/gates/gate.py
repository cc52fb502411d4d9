"""Whether a table lets those downstream of it update."""

from dataclasses import dataclass

from dq_assets.errors import DataError, StorageError
from dq_assets.pipeline.gates.held_rates import held_causes
from dq_assets.pipeline.integrity.verification import recover_verified
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runs import Run
from dq_assets.sources.cut_off import is_cut_off
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Check
from dq_assets.spec.tables import Table
from dq_assets.spec.text import some
from dq_assets.storage.delta.damage import DAMAGED, Damaged
from dq_assets.storage.state import Cause, CheckResult
from dq_assets.storage.system_tables import AUDIT_LOG, EVENT_LOG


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
        return any(cause.kind == DAMAGED for cause in self.causes)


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
        blocking = [check for check in run.project.checks_on(table) if check.blocking and state.checkpoint.batch]
        results = {check.name: _judged(run, check, state.checks.get(check.name)) for check in blocking}
        causes = [
            *filter(None, [state.failure]),
            *(cause for cause in state.refused if table.closes_on_refusal or is_cut_off(cause)),
            *(_check_cause(check, results[check.name]) for check in blocking if not results[check.name].passed),
            *held_causes(run, table, state),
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
            batch, details = state.checkpoint.batch, {"reason": reason, "causes": messages}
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
