"""The job that tries a rule on a table's history."""

from typing import Any

import dagster as dg

from dq_assets.errors import DqError
from dq_assets.governance.backtest import Backtest, Trial
from dq_assets.operations.rules import backtest
from dq_assets.orchestration.assets.metadata import rate, rows_table
from dq_assets.orchestration.jobs.configs import table_field
from dq_assets.orchestration.names import prefixed
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project

_ABOUT = "Shows what a full refresh would do under a new or changed rule. It writes nothing."
_COUNTS = ("rows", "failed", "newly_held", "released", "still_open", "dropped", "rows_before", "rows_after")
_MOST_LISTED = 400


def backtest_jobs(project: Project) -> list[dg.JobDefinition]:
    if not project.ruled:
        return []
    config = {
        "table": table_field(project, "backtest", project.ruled, "The table whose history is judged."),
        "name": dg.Field(str, description="A new rule, or one that the table has."),
        "condition": dg.Field(str, default_value="", description="Spark SQL. Empty for that of the rule of this name."),
        "action": dg.Field(
            str, default_value="", description="warn, drop, quarantine or fail. A new rule quarantines."
        ),
        "retire": dg.Field(bool, default_value=False, description="Try the table without that rule."),
        "day": dg.Field(str, default_value="", description="The date or timestamp column to count by."),
    }

    @dg.op(name=prefixed(project, "backtest_rule"), config_schema=config, out=dg.Out(dg.Nothing), description=_ABOUT)
    def step(context: dg.OpExecutionContext) -> dg.Output[None]:
        given = context.op_config
        trial = Trial(
            given["name"], given["condition"] or None, given["action"] or None, given["retire"], given["day"] or None
        )
        try:
            found = backtest(Run.start(project, context.run.run_id), given["table"], trial)
        except DqError as error:
            raise dg.Failure(str(error), allow_retries=error.exit_status == 3) from None
        summary = f"A full refresh would newly hold {found.newly_held:,} and release {found.released:,}."
        context.log.info(" ".join([found.summary, summary, *found.notes]))
        return dg.Output(None, metadata=_metadata(found))

    @dg.job(name=prefixed(project, "backtest"), description=_ABOUT, executor_def=dg.in_process_executor)
    def job() -> None:
        step.alias("backtest")()

    return [job]


def _metadata(found: Backtest) -> dict[str, Any]:
    metadata: dict[str, Any] = {name: getattr(found, name) for name in _COUNTS}
    metadata |= {"failure_rate": rate(found.failure_rate), **found.closed}
    for name, rates in {"by_day": found.by_day, "by_file": found.by_file}.items():
        if rates:
            worst = sorted(rates, key=lambda one: -one["failure_rate"])[:_MOST_LISTED]
            listed = rates if len(rates) <= _MOST_LISTED else worst
            metadata[name] = rows_table([{**one, "failure_rate": rate(one["failure_rate"])} for one in listed])
    metadata |= {f"{name}_sample": rows_table(rows) for name, rows in found.samples.items() if rows}
    return metadata | ({"notes": " ".join(found.notes)} if found.notes else {})
