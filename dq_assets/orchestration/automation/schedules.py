"""Schedules from the cron lines of dq.yaml."""

from collections.abc import Callable
from typing import Any

from dagster import (
    DagsterInvalidDefinitionError,
    DefaultScheduleStatus,
    ScheduleDefinition,
    define_asset_job,
)

from dq_assets.declare.yaml.config import read_config
from dq_assets.errors import ProjectError
from dq_assets.orchestration.names import prefixed
from dq_assets.spec.project import Project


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
