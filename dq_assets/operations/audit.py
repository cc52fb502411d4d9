"""Showing where rows went: one by one, or all of them by their counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dq_assets.audit import trace as tracing
from dq_assets.audit.reconcile import Account, reconcile
from dq_assets.errors import DataError, DqError
from dq_assets.maintenance.recovery.system_tables import damaged_system_tables
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project

_WHERE = {
    "written": "in",
    "waiting": "waiting for the next update of",
    "filtered": "filtered out of",
    "missing": "missing from",
    "deleted": "deleted from",
    "applied": "applied to",
    "retracted": "withdrawn from",
    "merged": "merged into a later row of",
}


@dataclass
class TracedRow(tracing.Journey):
    """One row's steps, from its file onward."""

    now: list[str] = field(default_factory=list)
    """Where it ends on each path."""


@dataclass(frozen=True)
class TraceResult(Result):
    """The result of `dq trace`."""

    table: str
    matched: int
    """How many rows match, of which `rows` may have only the first."""
    rows: list[TracedRow]
    notes: list[str]


@dataclass
class TableAudit(Account):
    """One table's rows against its ledger."""

    balanced: bool = True


@dataclass(frozen=True)
class AuditResult(Result):
    """The result of `dq audit`. Each difference is a failure."""

    balanced: bool
    tables: list[TableAudit]
    system_tables: dict[str, str]
    """What is wrong with each one that is damaged."""
    is_erasing: bool = field(metadata=NOT_IN_JSON)
    """Whether an earlier `dq forget` is unfinished."""

    @property
    def failures(self) -> list[DqError]:
        found = [f"{one.table}, batch {each.batch}: {each.message}." for one in self.tables for each in one.differences]
        found += [f"{name}: {problem}." for name, problem in self.system_tables.items()]
        return [DataError(message, code="unbalanced") for message in found]


def trace(run: Run, name: str, where: str, limit: int, unmask: bool) -> TraceResult:
    table = run.project.find(name)
    found = tracing.trace(run, table, where, limit, unmask)
    rows = [TracedRow(**vars(journey), now=_now(run.project, journey)) for journey in found.rows]
    return TraceResult(table.name, found.matched, rows, found.notes)


def audit(run: Run, names: Sequence[str]) -> AuditResult:
    accounts = [reconcile(run, table) for table in [run.project.find(name) for name in names] or run.project.stored]
    tables = [TableAudit(**vars(one), balanced=one.balanced) for one in accounts]
    damaged = {} if names else damaged_system_tables(run.lake)
    return AuditResult(all(one.balanced for one in tables) and not damaged, tables, damaged, run.lake.is_erasing)


def _now(project: Project, journey: tracing.Journey) -> list[str]:
    """A path ends in a table from which no other has a step."""
    sources = {stream.source for step in journey.steps for stream in project.tables[step.table].streams}
    places = []
    for step in journey.steps:
        is_held = step.in_quarantine and step.status in ("open", "discarded", "expired")
        others = [one for one in journey.steps if one.table == step.table and not one.in_quarantine]
        if is_held or (step.in_quarantine and not others):
            places.append(f"{step.status} in {project.tables[step.table].quarantine_name}")
        elif not step.in_quarantine and (step.table not in sources or step.status != "written"):
            places.append(f"{_WHERE.get(step.status, f'{step.status} in')} {step.table}")
    return list(dict.fromkeys(places))
