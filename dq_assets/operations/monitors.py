"""Running the monitors, looking back with them, and writing the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dq_assets.declare.yaml.selectors import select_tables
from dq_assets.errors import DataError, DqError, ProjectError, StorageError, error_class
from dq_assets.monitoring.causes import explained
from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.findings import Examination, Health, Scan, Watch, worst
from dq_assets.monitoring.results import result_row
from dq_assets.operations.results import NOT_IN_JSON, Result
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project

if TYPE_CHECKING:
    from dq_assets.monitoring.backtest import Day

Cell = dict[str, Any]

_OUR_MARK = b'<meta name="generator" content="dq-assets">'


@dataclass(frozen=True, kw_only=True)
class TableHealth:
    """A row of system.table_results, with each status in lower case."""

    table: str
    status: str
    message: str | None
    freshness: Cell | None
    completeness: Cell | None
    percent_null: list[Cell]
    slices: list[Cell]
    drift: Cell | None
    downstream_impact: Cell
    root_cause_analysis: Cell | None
    windows_profiled: int
    notes: list[str]
    error: str | None
    statuses: dict[str, str | None] = field(metadata=NOT_IN_JSON)
    """The worst status of each kind of check."""
    alarms: list[str] = field(metadata=NOT_IN_JSON)
    likely_cause: str | None = field(metadata=NOT_IN_JSON)
    dismissed: list[str] = field(metadata=NOT_IN_JSON)
    """The alarms that someone has marked as not an issue."""
    training: list[str] = field(metadata=NOT_IN_JSON)
    """What the monitors wait for, while they are still learning."""
    exit_status: int = field(metadata=NOT_IN_JSON)
    """That of its error."""


@dataclass(frozen=True)
class MonitorResult(Result):
    """The result of `dq monitor run`. An alarm is a failure, and so is a table that could not be judged."""

    run_id: str
    as_of: datetime
    tables: list[TableHealth]
    incidents: dict[str, list[int]]
    """The ids of those that were `opened` and `resolved`."""

    @property
    def failures(self) -> list[DqError]:
        errors = [error_class(one.exit_status)(f"{one.table}: {one.error}") for one in self.tables if one.exit_status]
        alarms = [f"{one.table} is unhealthy. {alarm}" for one in self.tables for alarm in one.alarms]
        return [*errors, *(DataError(alarm, code="unhealthy") for alarm in alarms)]


@dataclass(frozen=True)
class MonitorBacktest(Result):
    """The result of `dq monitor backtest`."""

    table: str
    days: list["Day"]
    notes: list[str]


@dataclass(frozen=True)
class ReportResult(Result):
    """The result of `dq report`."""

    file: Path


def select(
    project: Project, patterns: Sequence[str], as_of: str | None, label: str = "--as-of"
) -> tuple[tuple[str, ...], datetime | None]:
    """The tables to judge, and the time to judge them at. `label` is what a message calls `as_of`."""
    moment = None if as_of is None else Clock(project.timezone).read(as_of, label)
    return select_tables(project, patterns or ["*"], None, with_foreign=True), moment


def scan(run: Run, names: Sequence[str], as_of: datetime | None = None) -> Scan:
    from dq_assets.monitoring import runner

    return runner.scan(run, [run.project.monitors[name] for name in names], as_of)


def monitor_result(run_id: str, found: Scan) -> MonitorResult:
    tables = list(map(_table_health, found.tables.values()))
    return MonitorResult(run_id, found.at, tables, {"opened": found.opened, "resolved": found.resolved})


def backtest(run: Run, name: str, as_of: str | None) -> MonitorBacktest:
    from dq_assets.monitoring import backtest as backtests

    monitor = run.project.find_monitor(name)
    moment = None if as_of is None else Clock(run.project.timezone).read(as_of, "--as-of")
    found = backtests.backtest(run, monitor, datetime.now(UTC), moment)
    return MonitorBacktest(monitor.table, found.days, found.notes)


def write_report(run: Run, out: Path | None) -> ReportResult:
    from dq_assets.monitoring.report.page import render_report

    file = out or run.project.root / "report.html"
    if file.is_dir() or (out and file.is_file() and file.suffix.lower() not in (".html", ".htm")):
        fix = "Name a file such as report.html."
        raise ProjectError(f"{file} is there already, and is no report.", fix=fix, code="file_exists")
    if out is None and file.exists() and _OUR_MARK not in file.read_bytes():
        fix = "To replace it or write another, pass --out FILE."
        raise ProjectError(f"{file} is not a report of dq-assets.", fix=fix, code="file_exists")
    page = render_report(run)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(page.encode(errors="replace"))
    except OSError as error:
        problem = f"{file} could not be written: {error.strerror}."
        raise StorageError(problem, fix="Name another place with --out.") from error
    return ReportResult(file.resolve())


def _table_health(found: Examination) -> TableHealth:
    row = result_row(found)
    kept = ["status", "message", *Watch, "downstream_impact", "root_cause_analysis"]
    return TableHealth(
        table=found.table,
        **_lowered({str(key): row[key] for key in kept}),
        windows_profiled=found.windows_profiled,
        notes=found.notes,
        error=found.error,
        statuses={check.value: worst(found.of(check)) for check in Watch},
        alarms=[finding.message for finding in found.alarms],
        likely_cause=explained(found.cause, found.table),
        dismissed=[finding.message for finding in found.findings if finding.is_dismissed],
        training=found.messages if found.status is Health.TRAINING else [],
        exit_status=found.exit_status,
    )


def _lowered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item.lower() if key == "status" else _lowered(item) for key, item in value.items()}
    return [_lowered(item) for item in value] if isinstance(value, list) else value
