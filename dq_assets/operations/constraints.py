"""Listing, checking, applying and dropping constraints."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dq_assets.errors import DataError, DqError
from dq_assets.governance.constraints.apply import (
    Preflight,
    apply_constraints,
    check_constraints,
    drop_constraint,
    verify_constraints,
)
from dq_assets.governance.constraints.enforcement import EVERY_WRITER, Enforcement, enforcement
from dq_assets.operations.gates import require_reason
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.rules.constraints import binding_notes, bindings
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Table
from dq_assets.spec.text import some


@dataclass(frozen=True)
class ConstraintList(Result):
    """The result of `dq constraints list`."""

    rules: list[Enforcement]
    notes: list[str] = field(metadata=NOT_IN_JSON)

    @property
    def binds_other_writers(self) -> bool:
        return any(rule.binds == EVERY_WRITER for rule in self.rules)


@dataclass(frozen=True)
class ConstraintsResult(Result):
    """The result of `dq constraints check` and `dq constraints apply`. A table with violations is a failure."""

    clean: bool
    tables: list[Preflight]

    @property
    def failures(self) -> list[DqError]:
        return [
            DataError(
                f"{one.table} has {some(one.violating_rows, 'row')} against its constraints.",
                fix=f"To hold them and go on: dq constraints apply {one.table} --quarantine-history",
                code="constraint_violated",
            )
            for one in self.tables
            if one.status == "dirty"
        ]


@dataclass(frozen=True)
class DropConstraintResult(Result):
    """The result of `dq constraints drop`."""

    table: str
    dropped: str
    text: str | None
    """The condition, as the Delta table had it."""
    notes: list[str]


def list_rules(run: Run, names: Sequence[str]) -> ConstraintList:
    rules, notes = list[Enforcement](), list[str]()
    for table in _named(run, names) or run.project.stored:
        rules += enforcement(run, table)
        if target := run.lake.open(table.name):
            notes += [f"{table.name}: {note}" for note in binding_notes(run.project, table, target)]
    return ConstraintList(rules, notes)


def check(run: Run, names: Sequence[str]) -> ConstraintsResult:
    return _result([check_constraints(run, table) for table in _constrained(run, names)])


def apply(run: Run, names: Sequence[str], quarantine_history: bool, reason: str | None) -> ConstraintsResult:
    tables = _constrained(run, names)
    # A mistake in one table's constraints must stop the operation before another table is changed.
    for table in tables:
        verify_constraints(run, table)
    found = [apply_constraints(run, table, quarantine_history, reason) for table in tables]
    for table, one in zip(tables, found, strict=True):
        causes = read_gate(run, table).causes if one.quarantined else []
        one.notes += [f"Its gate is closed: {cause.message} {cause.fix}".strip() for cause in causes]
    return _result(found)


def drop(run: Run, name: str, constraint: str, reason: str) -> DropConstraintResult:
    require_reason(reason)
    table = run.project.find(name)
    gone = drop_constraint(run, table, constraint, reason)
    still = "It is still declared, so updates still judge by it, and the table gets it again when it is next rebuilt."
    note = still if gone.rule else f"To judge the rows that it held again: dq replay {table.name}"
    return DropConstraintResult(table.name, gone.name, gone.stored, [note])


def _named(run: Run, names: Sequence[str]) -> list[Table]:
    named = {run.project.find(name).name for name in names}
    return [table for table in run.project.stored if table.name in named]


def _constrained(run: Run, names: Sequence[str]) -> list[Table]:
    return _named(run, names) or [table for table in run.project.stored if bindings(run.project, table, None)]


def _result(found: list[Preflight]) -> ConstraintsResult:
    return ConstraintsResult(all(one.status != "dirty" for one in found), found)
