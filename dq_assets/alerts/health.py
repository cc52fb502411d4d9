"""Whether a table can be relied on now."""

from collections.abc import Collection
from dataclasses import dataclass, field

from dq_assets.monitoring.findings import Watch
from dq_assets.monitoring.incidents import OPEN, Incident, incidents_fingerprint, read_incidents
from dq_assets.pipeline.gates.gate import Gate, read_gate
from dq_assets.pipeline.queries import is_ready, judge_check, sql_command
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Table
from dq_assets.spec.text import some, to_json
from dq_assets.storage.state import CheckResult


@dataclass(frozen=True)
class Trouble:
    message: str
    command: str
    rows: int | None = None


@dataclass
class Examiner:
    """Reads each gate above the tables that it examines once."""

    run: Run
    wait: bool = True
    """If not, it raises `Busy` for a table that is being updated."""
    _gates: dict[str, Gate] = field(default_factory=dict)
    _active: tuple[str, list[Incident]] = field(default_factory=lambda: ("", []))

    def gate(self, table: Table) -> Gate:
        with self.run.lake.lock(table.name, self.wait):
            self._gates[table.name] = read_gate(self.run, table)
        return self._gates[table.name]

    def troubles(
        self, table: Table, gate: Gate, checks: dict[str, CheckResult], unless_from: Collection[str] = ()
    ) -> list[Trouble]:
        """A closed gate, its own or one above it that is not in `unless_from`, and each check that fails."""
        found = gate_troubles(gate)
        for check in self.run.project.checks_on(table):
            if not check.blocking and (result := checks.get(check.name)) and not result.passed:
                message = result.error or f'The check "{check.name}" returns {some(result.rows, "row")}.'
                found.append(Trouble(message + one_of_them(result.sample), sql_command(check.sql), result.rows or None))
        for above in self.run.project.gated(table.reads):
            if above.name not in unless_from and (self._gates.get(above.name) or self.gate(above)).is_closed:
                found.append(Trouble(f"It waits for the closed gate of {above.name}.", "dq status"))
        return found

    def incidents(self, name: str, status: str = OPEN) -> list[Incident]:
        """Of those that stand. They are read again whenever they have changed."""
        if (fingerprint := incidents_fingerprint(self.run.lake)) != self._active[0]:
            self._active = fingerprint, read_incidents(self.run.lake, only_active=True)
        return [incident for incident in self._active[1] if (incident.table_name, incident.status) == (name, status)]

    def is_an_effect(self, incident: Incident, of: Collection[str]) -> bool:
        """Whether one of those other tables is its likely cause, and has a trouble that explains it."""
        cause = incident.root_cause
        if cause is None or cause == incident.table_name or cause not in of:
            return False
        if any(
            (one.check_name, one.subject) == (incident.check_name, incident.subject) for one in self.incidents(cause)
        ):
            return True
        table = self.run.project.tables.get(cause)
        is_short = incident.check_name in (Watch.FRESHNESS, Watch.COMPLETENESS, Watch.SLICES)
        return bool(is_short and table and (self._gates.get(cause) or self.gate(table)).is_closed)


def incident_trouble(incident: Incident) -> Trouble:
    cause = f" The likely cause is {incident.root_cause}." * (incident.root_cause not in (None, incident.table_name))
    return Trouble(f"Incident {incident.id}: {incident.message}{cause}", "dq incidents")


def warning_checks(run: Run, table: Table) -> dict[str, CheckResult]:
    """The results of the checks that do not block, where their tables have been built."""
    checks = [check for check in run.project.checks_on(table) if not check.blocking]
    return {one.name: judge_check(run, one, None) for one in checks if is_ready(run, [table.name, *one.reads])}


def gate_troubles(gate: Gate) -> list[Trouble]:
    return [Trouble(cause.sentence, cause.command or f"dq run {gate.table}", cause.rows) for cause in gate.causes]


def rows_in(troubles: Collection[Trouble]) -> int | None:
    return sum(trouble.rows or 0 for trouble in troubles) or None


def one_of_them(sample: list[dict[str, object]]) -> str:
    return f"\nOne of them: {to_json(sample[0])}" if sample else ""
