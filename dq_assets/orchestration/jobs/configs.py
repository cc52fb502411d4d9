"""What the jobs that change the lake on request have in common: their config, and how they begin and fail."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dagster as dg

from dq_assets.errors import DqError
from dq_assets.orchestration.instance.launchpad import mask_stored_config, refuse_masked, typed_sql
from dq_assets.orchestration.names import prefixed
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.selection import without_literals
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Table

ON_RECORD = {
    "reason": dg.Field(str, description="Why, for system.audit_log."),
    "user": dg.Field(str, default_value="", description="Who, for system.audit_log. The UI has no login."),
    "dry_run": dg.Field(bool, default_value=False, description="Show what would happen, and change nothing."),
}
ASSIGNMENTS = dg.Field([str], description='Each is a column, "=" and Spark SQL, such as "amount = -amount".')


def table_field(project: Project, action: str, tables: list[Table], about: str) -> dg.Field:
    # Dagster keeps a config's type for the life of the process, by its name.
    name = prefixed(project, f"{action}_table_{digest([table.name for table in tables])[:6]}")
    return dg.Field(dg.Enum(name, [dg.EnumValue(table.name) for table in tables]), description=about)


def one_step_job(
    project: Project, action: str, work: Callable[[dg.OpExecutionContext], Iterator[Any]], about: str, config: Any
) -> dg.JobDefinition:
    name = prefixed(project, f"{action}_rows")
    step = dg.op(name=name, config_schema=config, out=dg.Out(dg.Nothing), description=about)(work)

    @dg.job(name=prefixed(project, action), description=about, executor_def=dg.in_process_executor)
    def job() -> None:
        step.alias(action.removesuffix("_table"))()

    return job


@contextmanager
def working(project: Project, context: dg.OpExecutionContext) -> Iterator[tuple[Run, dict[str, Any]]]:
    """For a step whose config has `ON_RECORD`."""
    config = context.op_config
    run = replace(Run.start(project, context.run.run_id), user=config["user"] or None, is_dry=config["dry_run"])
    mask_stored_config(context.instance, context.run, run.project)
    refuse_masked(config)
    try:
        with without_literals(typed_sql(config), run.project.sensitive.get(config.get("table"), Sensitive())):
            yield run, config
    except DqError as error:
        raise dg.Failure(str(error), allow_retries=error.exit_status == 3) from None
