"""The jobs that update and replay a project's assets, and its schedule."""

from collections.abc import Callable
from typing import Any

from dagster import (
    AssetSelection,
    DagsterInvalidDefinitionError,
    DefaultScheduleStatus,
    ScheduleDefinition,
    define_asset_job,
    in_process_executor,
)

from dq_assets.declare.yaml.config import read_config
from dq_assets.errors import ProjectError
from dq_assets.orchestration.monitor_checks import monitor_check_keys
from dq_assets.orchestration.naming import ACTION_TAG, asset_keys, prefixed
from dq_assets.spec.project import Project

_ABOUT = {
    "update": "Takes in new files, and updates each table whose inputs changed.",
    "replay": "Sends the open rows of each quarantine through today's query, their repairs and today's rules, "
    "and updates the tables downstream.",
}


def job_for(project: Project, action: str) -> Any:
    """Steps run in one process: each already uses every core, and starting a process costs more than most do."""
    tables = AssetSelection.assets(*(key for table in project.stored for key in asset_keys(table)))
    return define_asset_job(
        prefixed(project, action),
        tables - AssetSelection.checks(*monitor_check_keys(project)),
        description=_ABOUT[action],
        tags={ACTION_TAG: action},
        executor_def=in_process_executor,
    )


def schedules(project: Project, update_job: Any) -> list[ScheduleDefinition]:
    if project.schedule is None:
        return []
    return [cron_schedule(project, prefixed(project, "schedule"), update_job, project.schedule, ("schedule",))]


def verify_schedules(project: Project) -> Project:
    """Only Dagster knows which cron lines it takes."""
    of_jobs = [(("jobs", name, "schedule"), job.schedule) for name, job in project.jobs.items()]
    for key, cron in [
        (("schedule",), project.schedule),
        (("monitoring", "schedule"), project.monitor_schedule),
        (("maintenance", "schedule"), project.maintenance.schedule),
        *of_jobs,
    ]:
        if cron is not None:
            cron_schedule(project, "any", define_asset_job("any_job"), cron, key)
    return project


def cron_schedule(
    project: Project, name: str, job: Any, cron: str, key: tuple[str, ...], due: Callable[[Any], Any] | None = None
) -> ScheduleDefinition:
    """`key` is where dq.yaml has it."""
    try:
        return ScheduleDefinition(
            name=name,
            job=job,
            cron_schedule=cron,
            execution_fn=due,
            execution_timezone=project.timezone,
            default_status=DefaultScheduleStatus.RUNNING,
        )
    except DagsterInvalidDefinitionError as error:
        message = f'"schedule" must be five cron fields, such as "0 * * * *", but is {cron!r}. Correct it.'
        raise ProjectError(message, read_config(project.root)[1].at(*key)) from error
