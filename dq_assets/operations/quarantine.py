"""Looking into held rows, and repairing or closing them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dq_assets.errors import ProjectError, suggest
from dq_assets.operations.gates import GateState
from dq_assets.operations.results import NOT_IN_JSON, Result, as_json
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine import close
from dq_assets.quarantine import repair as repairs
from dq_assets.quarantine.export_import import export_rows, import_rows
from dq_assets.quarantine.selection import looking_into
from dq_assets.quarantine.summary import Summary, brief, summarize
from dq_assets.spec.columns import STATUS
from dq_assets.spec.tables import Kind, Table

Row = dict[str, Any]

_STATUSES = ("open", "replayed", "superseded", "dropped", "filtered", "recalled", "discarded", "expired", "all")


@dataclass(frozen=True, kw_only=True)
class TableSummary(Summary):
    """One quarantine's open rows by rule, value, age and file."""

    table: str
    quarantine: str


@dataclass(frozen=True)
class QuarantineSummary(Result):
    """The result of `dq quarantine list`."""

    tables: list[TableSummary]


@dataclass(frozen=True)
class HeldRows(Result):
    """The result of `dq quarantine show`. Its JSON form is the list of rows."""

    table: str
    rows: list[Row]
    matched: int
    """How many rows match, of which `rows` may have only the first."""
    preview: list[Row] = field(repr=False)
    """The rows, with only the columns that tell what is wrong with them."""

    def to_json(self) -> Any:
        return as_json(self.rows)


@dataclass(frozen=True)
class ExportResult(Result):
    """The result of `dq quarantine export`."""

    table: str
    exported: int
    file: Path
    is_masked: bool = field(metadata=NOT_IN_JSON)
    """Whether the table has sensitive values, and the file lacks them."""
    can_import: bool = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class RepairResult(Result):
    """The result of `dq quarantine repair` and `dq quarantine import`."""

    table: str
    repaired: int
    changes: list[Row]
    """For the first rows, each column that was set, with its value before and after."""
    notes: list[str]
    dry_run: bool


@dataclass(frozen=True)
class StatusChange(Result):
    """Held rows that got another status. A gate that stays closed is no failure, as the change itself was made."""

    table: str
    gate: GateState | None
    """As it is afterwards. None if no row was changed."""
    notes: list[str]
    preview: list[Row] = field(metadata=NOT_IN_JSON, repr=False)
    """The first of the rows, as they were."""


@dataclass(frozen=True)
class DiscardResult(StatusChange):
    """The result of `dq quarantine discard`."""

    discarded: int
    dry_run: bool


@dataclass(frozen=True)
class ReopenResult(StatusChange):
    """The result of `dq quarantine reopen`."""

    reopened: int
    dry_run: bool


@dataclass(frozen=True)
class TableExpiry(StatusChange):
    expired: int


@dataclass(frozen=True)
class ExpiryResult(Result):
    """The result of `dq quarantine expire`."""

    expired: int
    tables: list[TableExpiry]
    """One for each table that has an `expire_after`."""
    dry_run: bool


def summary(run: Run, names: Sequence[str]) -> QuarantineSummary:
    recover_commits(run)
    tables = [run.project.find(name) for name in names] or run.project.stored
    return QuarantineSummary(
        [TableSummary(table=one.name, quarantine=one.quarantine_name, **vars(summarize(run, one))) for one in tables]
    )


def show(run: Run, name: str, where: str | None, status: str, limit: int | None, unmask: bool) -> HeldRows:
    if status not in _STATUSES:
        fix = suggest(status, _STATUSES, "statuses")
        raise ProjectError(f'There is no status "{status}".', fix=fix, code="bad_argument")
    recover_commits(run)
    with looking_into(run, run.project.find(name)) as quarantine:
        rows = quarantine.read(None if status == "all" else f"{STATUS} = '{status}'", where)
        shown = quarantine.shown(rows.slice(0, limit), unmask)
    return HeldRows(quarantine.table.name, shown, rows.num_rows, brief(shown, (STATUS,) if status == "all" else ()))


def export(run: Run, name: str, file: Path, where: str | None, unmask: bool, force: bool) -> ExportResult:
    table = run.project.find(name)
    if file.exists() and not force:
        fix = "Name another file, or add --force to replace it."
        raise ProjectError(f"{file} exists, and may have edits.", fix=fix, code="file_exists")
    count = export_rows(run, table, file, where, unmask)
    is_masked = bool(run.project.sensitive_in(table)) and not unmask
    return ExportResult(table.name, count, file, is_masked, table.kind is not Kind.MATERIALIZED)


def repair(
    run: Run,
    name: str,
    where: str,
    assignments: Sequence[str],
    reason: str | None,
    revert: bool = False,
    unmask: bool = False,
) -> RepairResult:
    table = run.project.find(name)
    if revert and assignments:
        problem = "--revert takes back all of a row's repairs, and cannot go with --set."
        raise ProjectError(problem, fix="Leave one out.", code="bad_argument")
    done = (
        repairs.revert(run, table, where, reason) if revert else repairs.repair(run, table, where, assignments, reason)
    )
    return _repair_result(run, table, done, unmask)


def import_edits(run: Run, name: str, file: Path, reason: str | None, unmask: bool) -> RepairResult:
    table = run.project.find(name)
    return _repair_result(run, table, import_rows(run, table, file, reason), unmask)


def discard(run: Run, name: str, where: str, reason: str | None) -> DiscardResult:
    table = run.project.find(name)
    done = close.discard(run, table, where, reason)
    return DiscardResult(table.name, _gate(run, table, done), done.notes, brief(done.rows), done.count, run.is_dry)


def reopen(run: Run, name: str, where: str, reason: str | None) -> ReopenResult:
    table = run.project.find(name)
    done = close.reopen(run, table, where, reason)
    return ReopenResult(table.name, _gate(run, table, done), done.notes, brief(done.rows), done.count, run.is_dry)


def expire(run: Run, name: str | None = None) -> ExpiryResult:
    named = [run.project.find(name)] if name else run.project.stored
    tables = [table for table in named if table.quarantine.expire_after is not None]
    if name and named[0].kind is Kind.INGESTED:
        raise ProjectError(
            "Lines that did not parse never expire.", fix=f"Close them: dq quarantine discard {name} ..."
        )
    if name and not tables:
        raise ProjectError(f"{named[0].name} has no expire_after.", fix='Add @dq.quarantine(expire_after="90d") to it.')
    results = []
    for table in tables:
        done = close.expire(run, table, datetime.now(UTC))
        results.append(TableExpiry(table.name, _gate(run, table, done), done.notes, brief(done.rows), done.count))
    return ExpiryResult(sum(one.expired for one in results), results, run.is_dry)


def _repair_result(run: Run, table: Table, done: repairs.Repaired, unmask: bool) -> RepairResult:
    shown = done if unmask else done.masked(run.project.sensitive_in(table))
    return RepairResult(table.name, shown.repaired, shown.changes, shown.notes, run.is_dry)


def _gate(run: Run, table: Table, done: close.Marked) -> GateState | None:
    return GateState.of(read_gate(run, table)) if done.count and not run.is_dry else None
