"""What the daemon runs while a project does not load, so that someone hears of it."""

from contextlib import suppress

import dagster as dg

from dq_assets.errors import ProjectError
from dq_assets.orchestration.automation.alerts import alert_sensor
from dq_assets.orchestration.jobs.tasks import job_schedule
from dq_assets.spec.jobs import Job, job_id
from dq_assets.spec.project import Project


def fallback_definitions(settings: Project, problem: str) -> dg.Definitions:
    """The alert sensor, and each job on its schedule as a run that fails. The sensor tells of those."""
    jobs = {name: _failing(settings, job, problem) for name, job in settings.jobs.items()}
    schedules = []
    for name, job in settings.jobs.items():
        with suppress(ProjectError):
            schedules += [job_schedule(settings, job, jobs[name])] if job.schedule else []
    return dg.Definitions(jobs=list(jobs.values()), schedules=schedules, sensors=[alert_sensor(settings)])


def _failing(settings: Project, job: Job, problem: str) -> dg.JobDefinition:
    name = job_id(settings.name, job.name)

    @dg.op(name=f"{name}__load")
    def load() -> None:
        raise dg.Failure(problem, allow_retries=False)

    @dg.job(name=name, executor_def=dg.in_process_executor)
    def failing() -> None:
        load.alias("load_project")()

    return failing
