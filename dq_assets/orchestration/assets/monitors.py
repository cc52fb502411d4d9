"""The monitors' system tables as assets of one step, with its job and schedule; and other writers' tables."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from dq_assets.errors import DqError, ProjectError
from dq_assets.monitoring.findings import Examination, Health, Scan, Watch
from dq_assets.monitoring.incidents import open_incidents
from dq_assets.monitoring.state import Memory
from dq_assets.operations import monitors
from dq_assets.orchestration.assets.metadata import code, rows_table, with_storage
from dq_assets.orchestration.assets.monitor_checks import monitor_check_keys
from dq_assets.orchestration.automation.alerts import lookout_keys
from dq_assets.orchestration.automation.schedules import cron_schedule
from dq_assets.orchestration.names import ACTION_TAG, asset_key, prefixed, system_key
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.runs import Run
from dq_assets.spec.monitors import Monitor
from dq_assets.spec.project import Project
from dq_assets.storage.system_tables import DRIFT_METRICS, INCIDENTS, PROFILE_METRICS, TABLE_RESULTS

MONITOR_STEP = "monitor_tables"
_ABOUT = {
    TABLE_RESULTS: "Each table's health at each run of the monitors, with observed and expected values.",
    INCIDENTS: "What the monitors found wrong, from when they first saw it to when it cleared.",
    PROFILE_METRICS: "The statistics of each profiled column, by window and slice.",
    DRIFT_METRICS: "How far each window is from the one before it, and from a baseline table.",
}
_LISTED = 50


class MonitorConfig(dg.Config):
    tables: list[str] = Field(default=[], description="Tables, or schema.* patterns. Empty for all.")
    as_of: str = Field(default="", description="A time in ISO 8601 at which to judge them. Empty for now.")


def monitor_assets(project: Project, observer: Observer) -> list[Any]:
    keys = {name: system_key(project, name) for name in _ABOUT}
    deps = {
        TABLE_RESULTS: [asset_key(monitor.table) for monitor in project.watched],
        INCIDENTS: [keys[TABLE_RESULTS]],
        PROFILE_METRICS: [asset_key(monitor.table) for monitor in project.watched if monitor.profile],
        DRIFT_METRICS: [keys[PROFILE_METRICS]],
    }
    shared: dict[str, Any] = {"group_name": "monitoring", "kinds": {"deltalake"}, "skippable": True}
    specs = [dg.AssetSpec(keys[name], deps=deps[name], description=about, **shared) for name, about in _ABOUT.items()]

    @dg.multi_asset(
        name=prefixed(project, MONITOR_STEP), specs=specs, can_subset=True, required_resource_keys=lookout_keys(project)
    )
    def step(context: dg.AssetExecutionContext, config: MonitorConfig) -> Iterator[Any]:
        try:
            run = Run.start(project, context.run.run_id, observer.progress)
            names, as_of = monitors.select(project, config.tables, config.as_of or None, "as_of")
            before = {name: Memory(run.lake, name).latest for name in names if project.monitors[name].path}
            found = observer.scan = monitors.scan(run, names, as_of)
        except DqError as error:
            observer.error = error
            raise dg.Failure(str(error), allow_retries=error.exit_status == 3) from None
        for one in found.tables.values():
            log = context.log.warning if one.alarms or one.error else context.log.info
            log(" ".join([f"{one.table}: {one.status}.", *one.messages, *one.notes]))
            if (
                one.table in before
                and one.is_live
                and _last_arrival(one) not in (None, _last_arrival(before[one.table]))
            ):
                yield dg.AssetMaterialization(asset_key(one.table), "The monitors saw that new rows have come.")
        for name, metadata in _metadata(run, found).items():
            if keys[name] in context.selected_asset_keys:
                yield dg.MaterializeResult(asset_key=keys[name], metadata=with_storage(run.lake, name, None, metadata))

    return [step, *(_foreign_spec(project, monitor) for monitor in project.monitors.values() if monitor.path)]


def monitor_job(project: Project) -> Any:
    assets = dg.AssetSelection.assets(*(system_key(project, name) for name in _ABOUT))
    return dg.define_asset_job(
        prefixed(project, "monitor"),
        assets | dg.AssetSelection.checks(*monitor_check_keys(project)),
        description="Judges whether each table is late, thin or drifting, and brings the profiles up to date.",
        tags={ACTION_TAG: "monitor"},
        executor_def=dg.in_process_executor,
    )


def monitor_schedules(project: Project, job: Any) -> list[dg.ScheduleDefinition]:
    if project.monitor_schedule is None:
        return []
    name = prefixed(project, "monitoring")
    return [cron_schedule(project, name, job, project.monitor_schedule, ("monitoring", "schedule"))]


def _freshness_policy(project: Project, monitor: Monitor) -> dg.FreshnessPolicy | None:
    """Only for another writer's table. Dagster goes by materializations, which ours get with no new rows too."""
    if (deadline := monitor.deadline) is None:
        return None
    if deadline.cron is None:
        return dg.FreshnessPolicy.time_window(deadline.window)
    try:
        return dg.FreshnessPolicy.cron(deadline.cron, deadline.window, project.timezone)
    except Exception as error:
        problem = f"deadline= of dq.monitor is {deadline.cron!r}, which Dagster does not take. Write a plainer one."
        raise ProjectError(problem, monitor.location) from error


def _foreign_spec(project: Project, monitor: Monitor) -> dg.AssetSpec:
    return dg.AssetSpec(
        asset_key(monitor.table),
        description=f"The Delta table at {code(str(monitor.path))}, which someone else writes.",
        group_name=monitor.table.partition(".")[0],
        kinds={"deltalake"},
        metadata={"declared_at": str(monitor.location)},
        freshness_policy=_freshness_policy(project, monitor),
    )


def _last_arrival(found: Examination | None) -> object:
    return next((one.point.at for one in (found.of(Watch.FRESHNESS) if found else ()) if one.point), None)


def _metadata(run: Run, found: Scan) -> dict[str, dict[str, Any]]:
    examined, incidents = list(found.tables.values()), open_incidents(run.lake)
    counts = {status.value: sum(one.status is status for one in examined) for status in Health}
    tables = [{"table": one.table, "status": one.status.value, "why": " ".join(one.messages)} for one in examined]
    listed = [{"id": one.id, "table": one.table_name, "what": one.message} for one in incidents[:_LISTED]]
    changes = {"open": len(incidents), "opened": len(found.opened), "resolved": len(found.resolved)}
    return {
        TABLE_RESULTS: counts | ({"tables": rows_table(tables)} if tables else {}),
        INCIDENTS: changes | ({"open_incidents": rows_table(listed)} if listed else {}),
        PROFILE_METRICS: {"windows_computed": sum(one.windows_profiled for one in examined)},
        DRIFT_METRICS: {"drifting": sum(finding.is_alarm for one in examined for finding in one.of(Watch.DRIFT))},
    }
