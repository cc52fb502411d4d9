"""Running a project's job in this process, recorded in its Dagster instance."""

import signal
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from dagster import DagsterInstance, ExecuteInProcessResult, JobDefinition

from dq_assets.alerts.background_delivery import Courier
from dq_assets.errors import DataError, DqError
from dq_assets.jobs.run_if import Result
from dq_assets.jobs.runner import JobRun
from dq_assets.monitoring.findings import Scan
from dq_assets.orchestration.assets.checks import update_check_keys
from dq_assets.orchestration.assets.events import report_changes
from dq_assets.orchestration.assets.monitors import MONITOR_STEP
from dq_assets.orchestration.assets.tables import UpdateConfig
from dq_assets.orchestration.assets.unchanged import UnchangedTables, idle_job
from dq_assets.orchestration.definitions import definitions_of
from dq_assets.orchestration.instance.home import home_folder, verify_home
from dq_assets.orchestration.instance.session import recording
from dq_assets.orchestration.jobs.tasks import task_job
from dq_assets.orchestration.names import ACTION_TAG, QUIET, REPLAYED_TAG, asset_keys, prefixed, step_name
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.gates.gate import Blocked, Gate, closed_gate_above
from dq_assets.pipeline.runs import Outcome, Request, Run
from dq_assets.quarantine.selection import redacted_sql
from dq_assets.spec.jobs import Job
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import CheckResult

_INTERRUPTIONS = ("KeyboardInterrupt", "DagsterExecutionInterruptedError")


@dataclass
class Report:
    run_id: str | None
    """None for a dry run, which is not recorded."""
    outcomes: list[Outcome]
    gates: dict[str, Gate]
    checks: dict[tuple[str, str], CheckResult]
    crashes: dict[str, str] = field(default_factory=dict)
    """The traceback of each step that raised something unforeseen."""

    @property
    def exit_status(self) -> int:
        statuses = [outcome.error.exit_status for outcome in self.outcomes if outcome.error]
        statuses += [int(gate.is_closed) for gate in self.gates.values()]
        return max([*statuses, *(check.exit_status for check in self.checks.values()), 3 if self.crashes else 0])


def launch(
    project: Project,
    action: str,
    tables: Sequence[Table],
    request: Request,
    progress: Callable[[str, str], None] | None = None,
    courier: Courier | None = None,
) -> Report:
    """`action` is "update", or "replay" with one table."""
    with closing(Observer(progress, request, courier)) as observer:
        return _launch(project, action, tables, request, observer)


def _launch(project: Project, action: str, tables: Sequence[Table], request: Request, observer: Observer) -> Report:
    run = Run.start(project, progress=observer.progress)  # A newer format is refused before a run is recorded.
    config: dict[str, Any] = dict(QUIET)
    if request != Request():
        asked = {name: getattr(request, name) for name in UpdateConfig.model_fields}
        asked |= {"reason": request.reason or "", "where": ""}
        if request.where is not None:
            asked["where"] = redacted_sql(request.where, run.project.sensitive_in(tables[0]))
        config["ops"] = {step_name("update", table): {"config": asked} for table in tables}
    with recording(project.root, run.id) as instance:
        unchanged = UnchangedTables(run, instance, tables) if action == "update" else None
        working = unchanged.leave_out(observer) if unchanged and request == Request() else tables
        job = _job_for(project, action, working, observer) if working else idle_job(project, observer, tables)
        tags = {ACTION_TAG: action} | ({REPLAYED_TAG: tables[0].name} if action == "replay" else {})
        result = _execute_in(instance, job, config, tags, run.id)
        if crashes := _crashes(result):
            verify_home(home_folder(project.root))
        elif unchanged:
            unchanged.note(working, observer)
    outcomes = [observer.outcomes.get(table.name) or _never_ended(run, table, crashes) for table in tables]
    return Report(result.run_id, outcomes, observer.gates, observer.checks, crashes)


def _job_for(project: Project, action: str, tables: Sequence[Table], observer: Observer) -> JobDefinition:
    job = definitions_of(project, observer).resolve_job_def(prefixed(project, action))
    if len(tables) == len(project.stored):
        return job
    assets, checks = {key for table in tables for key in asset_keys(table)}, update_check_keys(project, tables)
    return job.get_subset(asset_selection=assets, asset_check_selection=set(checks))


def launch_job(project: Project, job: Job, observer: Observer) -> JobRun:
    Lake(project.storage)
    result = _execute(project, task_job(project, job, observer), QUIET, {})
    # A task that was stopped has not reported what it committed.
    report_changes(Run.start(project))
    crashes = _crashes(result)
    if observer.job is None or observer.job.result is Result.CANCELED:
        errors = [getattr(event.event_specific_data, "error", None) for event in result.all_events]
        causes = [error.cause or error for error in errors if error]
        if any(cause.cls_name in _INTERRUPTIONS for cause in causes):
            raise KeyboardInterrupt
        why = next(iter([*crashes.values(), *(cause.message for cause in causes)]), "")
        raise DqError(f"The job {job.name} stopped unexpectedly. {why}".strip())
    return observer.job


def launch_monitors(
    project: Project, tables: Sequence[str], as_of: datetime | None, observer: Observer
) -> tuple[str, Scan]:
    """Also gives the run's id."""
    Lake(project.storage)
    job = definitions_of(project, observer).resolve_job_def(prefixed(project, "monitor"))
    asked = {"tables": list(tables), "as_of": as_of.isoformat() if as_of else ""}
    config = {**QUIET, "ops": {prefixed(project, MONITOR_STEP): {"config": asked}}}
    result = _execute(project, job, config, {ACTION_TAG: "monitor"})
    crashes = _crashes(result)
    if observer.error:
        raise observer.error
    if observer.scan is None or crashes:
        raise DqError(f"The monitors stopped unexpectedly. {next(iter(crashes.values()), '')}".strip())
    return result.run_id, observer.scan


def _execute(
    project: Project, job: JobDefinition, config: dict[str, Any], tags: dict[str, str]
) -> ExecuteInProcessResult:
    with recording(project.root, run_id := str(uuid.uuid4())) as instance:
        return _execute_in(instance, job, config, tags, run_id)


def _execute_in(
    instance: DagsterInstance, job: JobDefinition, config: dict[str, Any], tags: dict[str, str], run_id: str
) -> ExecuteInProcessResult:
    """Dagster leaves SIGTERM as SIGINT is, and a process that a script starts in the background ignores that."""
    on_term = signal.getsignal(signal.SIGTERM)
    try:
        return job.execute_in_process(config, instance, raise_on_error=False, tags=tags, run_id=run_id)
    finally:
        if signal.getsignal(signal.SIGTERM) == signal.SIG_IGN != on_term:
            signal.signal(signal.SIGTERM, on_term)


def _crashes(result: ExecuteInProcessResult) -> dict[str, str]:
    crashes = {}
    for event in result.get_step_failure_events():
        error = event.step_failure_data.error
        if error and error.cls_name in _INTERRUPTIONS:
            raise KeyboardInterrupt
        if error and error.cls_name not in ("Failure", "DagsterAssetCheckFailedError"):
            crashes[str(event.step_key)] = (error.cause or error).to_string()
    return crashes


def _never_ended(run: Run, table: Table, crashes: dict[str, str]) -> Outcome:
    """A table whose step crashed, or which Dagster skipped."""
    if crash := crashes.get(step_name("update", table)):
        error = DqError(f"{table.name} stopped unexpectedly: {crash.splitlines()[0]} Run again with --debug for more.")
        return Outcome(table.name, "failed", error=error)
    try:
        gate = closed_gate_above(run, table)
    except (DqError, OSError):
        gate = None
    waiting = DataError(f"{table.name} is blocked by a step before it that failed.")
    return Outcome(table.name, "blocked", error=Blocked(table.name, gate) if gate else waiting)
