"""The job that maintains the lake, and its schedule."""

from dataclasses import asdict

import dagster as dg

from dq_assets.errors import DqError
from dq_assets.operations.maintenance import maintain
from dq_assets.orchestration.assets.metadata import rows_table
from dq_assets.orchestration.automation.schedules import cron_schedule
from dq_assets.orchestration.names import prefixed
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project

_ABOUT = "Joins small files, writes checkpoints, and removes earlier versions and what crashes left. No row changes."


def maintenance_job(project: Project) -> dg.JobDefinition:
    config = {
        "tables": dg.Field([str], default_value=[], description="Empty for all, with the system tables."),
        "keep": dg.Field(str, default_value="", description='How long earlier versions stay, such as "7d".'),
    }

    @dg.op(name=prefixed(project, "maintain_lake"), config_schema=config, out=dg.Out(dg.Nothing), description=_ABOUT)
    def step(context: dg.OpExecutionContext) -> dg.Output[None]:
        given = context.op_config
        try:
            done = maintain(Run.start(project, context.run.run_id), given["tables"], given["keep"] or None, "keep")
        except DqError as error:
            raise dg.Failure(str(error), allow_retries=error.exit_status == 3) from None
        for note in done.notes:
            context.log.warning(note)
        metadata = {"freed_bytes": sum(one.freed_bytes for one in done.tables)}
        listed = {"tables": rows_table([asdict(one) for one in done.tables])} if done.tables else {}
        if done.failures:
            raise dg.Failure("\n".join(map(str, done.failures)), {**metadata, **listed})
        return dg.Output(None, metadata={**metadata, **listed})

    @dg.job(name=prefixed(project, "maintain"), description=_ABOUT, executor_def=dg.in_process_executor)
    def job() -> None:
        step.alias("maintain")()

    return job


def maintenance_schedules(project: Project, job: dg.JobDefinition) -> list[dg.ScheduleDefinition]:
    if (cron := project.maintenance.schedule) is None:
        return []
    return [cron_schedule(project, prefixed(project, "maintenance"), job, cron, ("maintenance", "schedule"))]
