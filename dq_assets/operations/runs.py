"""Updating and replaying tables, and how that ended."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from dq_assets.alerts.review import before_batch
from dq_assets.engines.duckdb.selection import parse_where
from dq_assets.errors import DqError, ProjectError, error_class
from dq_assets.operations.gates import GateState
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.gates.gate import Gate
from dq_assets.pipeline.records.ledger import OF_THE_TABLE
from dq_assets.pipeline.records.schema_changes import NEW_COLUMNS
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Outcome, Replayed, Request, Run, Status
from dq_assets.quarantine.replay import replay_table
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.state import CheckResult


@dataclass(frozen=True)
class RuleCounts:
    """How many rows of a batch passed and failed one rule."""

    name: str
    action: str
    passed: int = 0
    failed: int = 0

    @property
    def failure_rate(self) -> float:
        return self.failed / (self.passed + self.failed) if self.failed else 0.0


@dataclass(frozen=True)
class CheckOutcome:
    """What the query of a `dq.check` returned. It passes with no rows."""

    name: str
    passed: bool
    rows: int
    error: str | None
    sample: list[dict[str, object]] = field(metadata=NOT_IN_JSON)
    exit_status: int = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    """`rows_in` is the sum of written, dropped, quarantined and superseded."""

    source_rows: int
    filtered: int
    rows_in: int
    written: int
    dropped: int
    quarantined: int
    superseded: int
    reread: int
    """Those of the source rows that were read again, because rows went or came back."""
    passed_over: int
    """New rows of the source that were withdrawn before they were read."""
    rules: list[RuleCounts]


@dataclass(frozen=True, kw_only=True)
class FlowRun(RowCounts):
    """What one flow brought to a batch."""

    flow: str


@dataclass(frozen=True, kw_only=True)
class TableRun(RowCounts):
    """What a run did with one table."""

    table: str
    status: Status
    replaced: int
    deleted: int
    rewritten: int
    """Rows that were written beside the batch's own, as when a version in a history gets its end."""
    flows: list[FlowRun]
    """Those that had rows, if the table has several flows."""
    checks: list[CheckOutcome]
    new_columns: list[str]
    schema_changes: list[str]
    gate: GateState | None
    notes: list[str]
    error: str | None
    error_details: DqError | None
    """The same error, with its code, its place and its fix."""
    was_judged: bool = field(metadata=NOT_IN_JSON)
    """Whether the rules saw a batch, without which the counts say nothing."""
    schema_notes: list[str] = field(metadata=NOT_IN_JSON)
    """The new columns and the schema changes that are worth a sentence."""

    @property
    def failures(self) -> list[DqError]:
        gate = self.gate.failures if self.gate else []
        checks = [error_class(one.exit_status)(str(one.error)) for one in self.checks if one.exit_status]
        return [*filter(None, [self.error_details]), *gate, *checks]


@dataclass(frozen=True)
class RunResult(Result):
    """The result of `dq run`."""

    run_id: str | None
    """That of the run in Dagster and in the system tables. A dry run has none."""
    tables: list[TableRun]
    crashes: dict[str, str] = field(metadata=NOT_IN_JSON)
    """The traceback of each step that raised something unforeseen."""
    withdrawing: list[str] = field(default_factory=list, metadata=NOT_IN_JSON)
    """The tables from which rows were deleted or withdrawn, other than to be computed again."""

    @property
    def failures(self) -> list[DqError]:
        crashes = [DqError(f"{step}: {trace}", code="unexpected") for step, trace in self.crashes.items()]
        return [*(failure for table in self.tables for failure in table.failures), *crashes]


@dataclass(frozen=True, kw_only=True)
class ReplayResult(Result):
    """The result of `dq replay`: what became of the rows that were open."""

    replayed: int
    superseded: int
    dropped: int
    filtered: int
    still_open: int
    table: str
    status: Status
    rules: list[RuleCounts]
    gate: GateState | None
    notes: list[str]
    error: str | None
    error_details: DqError | None
    run_id: str | None
    was_replayed: bool = field(metadata=NOT_IN_JSON)
    """Whether it got as far as the open rows, without which the counts say nothing."""
    run: RunResult = field(metadata=NOT_IN_JSON, repr=False)

    @property
    def failures(self) -> list[DqError]:
        return self.run.failures


@dataclass
class Visit:
    """What was done with one table, and found there, outside the table's own steps in Dagster."""

    table: str
    outcome: Outcome | None = None
    gate: Gate | None = None
    checks: dict[str, CheckResult] = field(default_factory=dict)


def update(run: Run, table: Table, request: Request) -> Outcome:
    with before_batch(run, table):
        return update_table(run, table, request)


def replay(run: Run, table: Table, request: Request) -> Outcome:
    with nullcontext() if run.is_dry else before_batch(run, table):
        return replay_table(run, table, request)


def contained(work: Callable[[Run, Table, Request], Outcome], run: Run, table: Table, request: Request) -> Outcome:
    """A fault in one table does not stop those that do not depend on it."""
    try:
        return work(run, table, request)
    except Exception as error:
        message, fix = f"{table.name} stopped unexpectedly: {error!r}", f"For more: dq run {table.name} --debug"
        return Outcome(table.name, "failed", error=DqError(message, fix=fix, code="unexpected"))


def verify_request(request: Request, names: Sequence[str]) -> None:
    has_reason = bool((request.reason or "").strip())
    if request.quarantine_failures and not (names and has_reason):
        raise ProjectError(
            "--quarantine-failures needs a table and a reason:",
            fix='dq run TABLE --quarantine-failures --reason "..."',
            code="reason_needed",
        )
    if request.drop_decisions and not (request.full_refresh and has_reason):
        problem = '--drop-decisions needs --full-refresh and --reason "...".'
        raise ProjectError(problem, fix="Add them.", code="reason_needed")
    if request.where is not None:
        parse_where(request.where)


def tables_to_update(project: Project, names: Sequence[str], request: Request) -> list[Table]:
    named = {project.find(name).name for name in names}
    tables = project.with_tables_for_files(map(project.find, named)) if named else project.stored
    return project.with_streaming_descendants(tables) if request.full_refresh else tables


def readers_of(project: Project, *tables: Table) -> list[Table]:
    """All that are downstream of the tables or of their quarantines, each after those that it reads."""
    changed, readers = {name for table in tables for name in (table.name, table.quarantine_name)}, []
    for one in project.stored:
        if one.name not in changed and changed.intersection(project.inputs(one.reads)):
            changed |= {one.name, one.quarantine_name}
            readers.append(one)
    return readers


def table_run(project: Project, outcome: Outcome, gate: Gate | None, checks: Mapping[str, CheckResult]) -> TableRun:
    table, verdict = project.tables[outcome.table], outcome.verdict
    rules = {rule.name: RuleCounts(rule.name, rule.action.value) for rule in project.rules_of(table)}
    schema_notes = []
    if verdict:
        rules |= {rule.name: RuleCounts(rule.name, rule.action, rule.passed, rule.failed) for rule in verdict.rules}
    if verdict and not outcome.error:
        how = NEW_COLUMNS[table.on_new_columns]
        if verdict.new_columns and (how != "added" or verdict.batch == 1):
            schema_notes.append(f"new columns {how}: {', '.join(verdict.new_columns)}.")
        schema_notes += verdict.schema_changes
    return TableRun(
        table=outcome.table,
        status=outcome.status,
        **outcome.counts.model_dump(),
        rules=list(rules.values()),
        flows=[
            FlowRun(
                flow=name,
                **counts.model_dump(exclude=set(OF_THE_TABLE)),
                rules=[RuleCounts(one.name, one.action, one.passed, one.failed) for one in verdict.by_flow[name]],
            )
            for name, counts in outcome.flows.items()
            if verdict and table.flows[1:] and name in verdict.by_flow
        ],
        checks=[
            CheckOutcome(name, one.passed, one.rows, one.error, one.sample, one.exit_status)
            for name, one in checks.items()
        ],
        new_columns=verdict.new_columns if verdict else [],
        schema_changes=verdict.schema_changes if verdict else [],
        gate=GateState.of(gate) if gate else None,
        notes=outcome.notes,
        error=str(outcome.error) if outcome.error else None,
        # A copy has no traceback, whose frames would keep the tables open for as long as the result is kept.
        error_details=copy.copy(outcome.error),
        was_judged=verdict is not None,
        schema_notes=schema_notes,
    )


def withdrawing(project: Project, tables: Sequence[TableRun]) -> list[str]:
    """Of an update that is no full refresh."""
    return [one.table for one in tables if one.deleted and project.tables[one.table].kind is not Kind.MATERIALIZED]


def replay_result(outcome: Outcome, run: RunResult) -> ReplayResult:
    [table] = run.tables
    return ReplayResult(
        **vars(outcome.replayed or Replayed()),
        table=table.table,
        status=table.status,
        rules=table.rules,
        gate=table.gate,
        notes=table.notes,
        error=table.error,
        error_details=table.error_details,
        run_id=run.run_id,
        was_replayed=outcome.replayed is not None,
        run=run,
    )
