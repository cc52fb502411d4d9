"""A table's gate, and overriding one that is closed."""

from dataclasses import dataclass, field

from dq_assets.errors import DataError, DqError, ProjectError
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.gates.gate import Gate, closed_gate_above, open_gate
from dq_assets.pipeline.runs import Run


@dataclass(frozen=True)
class GateState:
    """Whether a table lets those downstream of it update."""

    open: bool
    causes: list[str]
    """Why it is closed."""
    overridden: list[str]
    """The causes that someone has chosen to go on despite."""
    table: str = field(metadata=NOT_IN_JSON)
    fixes: list[str] = field(metadata=NOT_IN_JSON)
    """One for each cause. It is empty where the cause says what to do."""
    can_override: bool = field(metadata=NOT_IN_JSON)

    @classmethod
    def of(cls, gate: Gate) -> "GateState":
        causes, overridden = ([cause.message for cause in group] for group in (gate.causes, gate.overridden))
        fixes = [cause.fix for cause in gate.causes]
        return cls(not gate.is_closed, causes, overridden, gate.table, fixes, not gate.is_damaged)

    @property
    def failures(self) -> list[DqError]:
        return [
            DataError(f"The gate of {self.table} is closed: {cause}", fix=fix, code="gate_closed")
            for cause, fix in zip(self.causes, self.fixes, strict=True)
        ]


@dataclass(frozen=True)
class OverrideResult(Result):
    """The result of `dq gate open`."""

    table: str
    overridden: list[str]
    """The causes for which the gate was closed. There are none if it was open already."""
    held_by: str | None = field(metadata=NOT_IN_JSON)
    """A table upstream whose gate is still closed."""


def override(run: Run, name: str, reason: str) -> OverrideResult:
    require_reason(reason)
    table = run.project.find(name)
    causes = [cause.message for cause in open_gate(run, table, reason)]
    above = closed_gate_above(run, table)
    return OverrideResult(table.name, causes, above.table if above else None)


def require_reason(reason: str | None) -> None:
    if not (reason or "").strip():
        raise ProjectError("--reason is empty.", fix="Say why, for the audit log.", code="reason_needed")
