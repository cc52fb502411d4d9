"""A project as Dagster definitions."""

import os
from pathlib import Path

from dagster import Definitions, in_process_executor

from dq_assets.declare.loader import load_project, load_settings
from dq_assets.declare.python_gc import collecting_later
from dq_assets.declare.yaml.config import find_root
from dq_assets.errors import ProjectError
from dq_assets.orchestration.assets.checks import check_steps
from dq_assets.orchestration.assets.monitor_checks import monitor_check_steps
from dq_assets.orchestration.assets.monitors import monitor_assets, monitor_job, monitor_schedules
from dq_assets.orchestration.assets.tables import table_asset
from dq_assets.orchestration.assets.updates import update_key, update_resource
from dq_assets.orchestration.automation.alerts import alert_sensor, lookout, lookout_keys
from dq_assets.orchestration.automation.schedules import schedules
from dq_assets.orchestration.automation.sensors import changes_sensor, new_files_sensor, replay_sensor
from dq_assets.orchestration.fallback import fallback_definitions
from dq_assets.orchestration.jobs.backtest import backtest_jobs
from dq_assets.orchestration.jobs.corrections import correction_jobs
from dq_assets.orchestration.jobs.maintenance import maintenance_job, maintenance_schedules
from dq_assets.orchestration.jobs.quarantine import triage_jobs
from dq_assets.orchestration.jobs.tasks import job_schedule, task_job
from dq_assets.orchestration.jobs.update import job_for
from dq_assets.orchestration.names import DAEMON_VARIABLE, prefixed
from dq_assets.orchestration.observer import Observer
from dq_assets.orchestration.resources import io_manager
from dq_assets.spec.project import Project


def definitions_at(folder: str | os.PathLike[str]) -> Definitions:
    return definitions_of(load_project(find_root(Path(folder))), Observer())


def standalone_definitions(folder: Path) -> Definitions:
    """For a code location that has only this project, whose choice of executor can clash with no other."""
    try:
        with collecting_later():
            return Definitions.merge(definitions_at(folder), Definitions(executor=in_process_executor))
    except ProjectError as error:
        # The webserver shows the error. The daemon would only stop all schedules and sensors.
        if not os.environ.get(DAEMON_VARIABLE) or not (settings := load_settings(find_root(folder))).destinations:
            raise
        return fallback_definitions(settings, str(error))


def definitions_of(project: Project, observer: Observer) -> Definitions:
    update, replay = job_for(project, "update"), job_for(project, "replay")
    checks = [step for table in project.stored for step in check_steps(project, table, observer)]
    monitor, maintain = monitor_job(project), maintenance_job(project)
    triage, expiry = triage_jobs(project)
    own = {name: task_job(project, job, observer) for name, job in project.jobs.items()}
    own_schedules = [job_schedule(project, job, own[name]) for name, job in project.jobs.items() if job.schedule]
    sensors = [new_files_sensor(project, update), replay_sensor(project, replay), changes_sensor(project)]
    return Definitions(
        assets=[
            *(table_asset(project, table, observer) for table in project.stored),
            *monitor_assets(project, observer),
        ],
        asset_checks=[*checks, *monitor_check_steps(project)],
        jobs=[
            update,
            replay,
            monitor,
            maintain,
            *triage,
            *correction_jobs(project),
            *backtest_jobs(project),
            *own.values(),
        ],
        schedules=[
            *schedules(project, update),
            *expiry,
            *own_schedules,
            *monitor_schedules(project, monitor),
            *maintenance_schedules(project, maintain),
        ],
        sensors=[*sensors, alert_sensor(project)] if project.destinations else sensors,
        resources={
            prefixed(project, "delta"): io_manager(project),
            update_key(project): update_resource(project, observer),
            **{key: lookout(project, observer) for key in lookout_keys(project)},
        },
    )
