"""Alerts around a run of assets, and the sensor that looks after them between runs."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import dagster as dg

from dq_assets.alerts.background_delivery import Courier
from dq_assets.alerts.delivery import Urge, backlogs
from dq_assets.alerts.review import EVERY_KIND, OF_ONE_TABLE, review
from dq_assets.alerts.runs_in_progress import should_wait, under_way
from dq_assets.alerts.transitions import record_unloadable
from dq_assets.declare.loader import load_project, load_settings
from dq_assets.errors import DqError
from dq_assets.jobs.notices import Announcer
from dq_assets.jobs.queue import tell_of_deaths
from dq_assets.jobs.run_if import Result
from dq_assets.monitoring.incidents import incidents_fingerprint
from dq_assets.orchestration import internals
from dq_assets.orchestration.automation.schedules import verify_schedules
from dq_assets.orchestration.instance.runs import find_runs
from dq_assets.orchestration.names import RESULT_TAG, prefixed
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.runs import Run
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.jobs import job_id
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table

_TOLD_TAG = "dq/never_started"
_TICKS_A_QUERY = 10
"""With no batch in between, queries and checks are run again only this seldom."""


@dataclass
class _Lookout:
    courier: Courier | None
    touched: list[str] = field(default_factory=list)


def lookout_keys(project: Project) -> set[str]:
    """The resources that a table's steps need."""
    return {prefixed(project, "lookout")} if project.destinations else set()


def lookout(project: Project, observer: Observer) -> dg.ResourceDefinition:
    @dg.resource(description="Keeps the alert sensor from judging a run that is half done.")
    def resource(context: dg.InitResourceContext) -> Iterator[_Lookout]:
        run, state = Run.start(project, context.run.run_id if context.run else None), _Lookout(observer.courier)
        with under_way(run.lake):
            yield state
        # Under the daemon, the rest is for the sensor.
        if observer.courier:
            tell_of_deaths(project)
            observer.courier.problems += review(run, touched=state.touched)
            observer.courier.nudge()

    return resource


def look_at(context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext, run: Run, table: Table) -> None:
    """Call it when the table's gate is what this run leaves it at."""
    for key in lookout_keys(run.project):
        state: _Lookout = getattr(context.resources, key)
        state.touched.append(table.name)
        for problem in review(run, OF_ONE_TABLE, [table.name], [table.name]):
            context.log.warning(problem)
        if state.courier:
            state.courier.nudge()


def alert_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(
        name=prefixed(project, "alerts"),
        minimum_interval_seconds=project.sensor_interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Looks at the conditions of the alerts, and delivers what is in system.alerts. It launches no run.",
    )
    def evaluate(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        said = []
        try:
            current = latest = verify_schedules(load_project(project.root))
        except DqError as error:
            current, latest = None, project
            said.append(f"The project does not load, so no condition is looked at. {error}")
            with suppress(DqError):
                latest = load_settings(project.root)
            record_unloadable(latest, error)
        _tell_of_broken_runs(context.instance, latest)
        # First what is waiting, in case a query outlasts the tick.
        with Courier(latest, Urge.WHEN_DUE) as courier:
            if current:
                said += _look(context, Run.start(current))
                courier.nudge()
        said += courier.problems
        said += [f"{one.pending:,} waiting for {one.name}: {one.error}." for one in backlogs(latest) if one.error]
        return dg.SkipReason(" ".join(said) or "No alert is waiting.")

    return evaluate


def _look(context: dg.SensorEvaluationContext, run: Run) -> list[str]:
    project = run.project
    if should_wait(run.lake):
        return ["A run is under way, and looks at the conditions itself."]
    period = time.time() // (project.sensor_interval * _TICKS_A_QUERY)
    stored = [run.lake.state(table.name) for table in project.stored]
    states = [(one.checkpoint.attempt, one.failure, one.refused, one.overrides) for one in stored]
    fingerprint = digest(period, states, incidents_fingerprint(run.lake), repr(project.alerts))
    # A gate judges its checks once for each run id.
    problems = review(
        Run.start(project, f"alerts-{period:.0f}"), OF_ONE_TABLE if fingerprint == context.cursor else EVERY_KIND
    )
    context.update_cursor(fingerprint)
    return problems


def _tell_of_broken_runs(instance: dg.DagsterInstance, project: Project) -> None:
    """Those that were killed, and those that failed before their first task, as when a pipeline file is broken."""
    for run_id in tell_of_deaths(project):
        if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
            internals.tag_run(instance, run_id, {RESULT_TAG: Result.FAILED.value})
            internals.report_run_failed(instance, run, "Its process is gone.")
    since = datetime.now(UTC) - timedelta(days=1)
    for job in project.jobs.values():
        name = job_id(project.name, job.name)
        for run in find_runs(instance, 25, job_name=name, statuses=[dg.DagsterRunStatus.FAILURE], updated_after=since):
            if run.tags.get(_TOLD_TAG) == run.run_id:
                continue
            # A re-execution has the tag of the run before it from the start.
            is_unmarked = run.tags.get(RESULT_TAG, "QUEUED") == "QUEUED"
            if is_unmarked or (run.parent_run_id and not internals.step_statuses(instance, run.run_id)):
                why = "It failed before its first task. Its log in Dagster says why."
                Announcer(project, job, run.run_id, []).job_broke("could not start", why, "dq validate")
                internals.tag_run(instance, run.run_id, {RESULT_TAG: Result.FAILED.value, _TOLD_TAG: run.run_id})
