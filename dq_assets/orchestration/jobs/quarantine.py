"""The jobs that repair, replay, discard and expire held rows, and the schedule of the last."""

from collections.abc import Generator, Iterator
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from dq_assets.operations import quarantine, runs
from dq_assets.orchestration.assets.events import Reporter
from dq_assets.orchestration.assets.metadata import rows_table
from dq_assets.orchestration.jobs.configs import ASSIGNMENTS, ON_RECORD, one_step_job, table_field, working
from dq_assets.orchestration.jobs.replays import publish_replay
from dq_assets.orchestration.names import prefixed
from dq_assets.pipeline.runs import Replayed, Request, Run
from dq_assets.quarantine.close import overdue
from dq_assets.spec.columns import QUARANTINED_AT, REOPENED_AT
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import plain
from dq_assets.storage import held

_HOURLY = "0 * * * *"


def triage_jobs(project: Project) -> tuple[list[dg.JobDefinition], list[dg.ScheduleDefinition]]:
    def repair_rows(context: dg.OpExecutionContext) -> Iterator[Any]:
        with working(project, context) as (run, config):
            table = project.tables[config["table"]]
            result = quarantine.repair(run, table.name, config["where"], config["set"], config["reason"])
            shown = yield from _tell(context, run, table, "repaired", result.repaired, result.changes, result.notes)
        yield dg.Output(None, metadata=shown)

    def discard_rows(context: dg.OpExecutionContext) -> Iterator[Any]:
        with working(project, context) as (run, config):
            table = project.tables[config["table"]]
            result = quarantine.discard(run, table.name, config["where"], config["reason"])
            shown = yield from _tell(context, run, table, "discarded", result.discarded, result.preview, result.notes)
        yield dg.Output(None, metadata=shown)

    def replay_rows(context: dg.OpExecutionContext) -> Iterator[Any]:
        with working(project, context) as (run, config):
            table = project.tables[config["table"]]
            request = Request(reason=config["reason"] or None, where=config["where"] or None)
            outcome = runs.replay(run, table, request)
            if outcome.error:
                raise outcome.error
            summary = vars(outcome.replayed or Replayed())
            rest = ", ".join(f"{name} {count:,}" for name, count in summary.items() if count and name != "replayed")
            notes = [*([f"Besides: {rest}."] if rest else []), *outcome.notes]
            yield from _tell(context, run, table, "replayed", summary["replayed"], [], notes)
            if not run.is_dry:
                yield from publish_replay(context, run, table, outcome)
        yield dg.Output(None, metadata=summary)

    def expire_rows(context: dg.OpExecutionContext) -> Iterator[Any]:
        run, shown = Run.start(project, context.run.run_id), dict[str, Any]()
        for table in expiring:
            [result] = quarantine.expire(run, table.name).tables
            if result.expired or result.notes:
                about = yield from _tell(context, run, table, "expired", result.expired, result.preview, result.notes)
                shown |= {f"{table.name}: {name}": value for name, value in about.items()}
        yield dg.Output(None, metadata=shown)

    about = "Closes open or expired rows as discarded. They no longer count against the gate."
    jobs = [one_step_job(project, "discard", discard_rows, about, _config(project, "discard", project.stored))]
    about = "Sends one table's open rows through today's query, their repairs and today's rules, and on downstream."
    optional = {
        "where": dg.Field(str, default_value="", description="A Spark SQL condition on the open rows. Empty for all."),
        "reason": dg.Field(str, default_value="", description="Why, for system.audit_log."),
    }
    jobs.append(
        one_step_job(project, "replay_table", replay_rows, about, _config(project, "replay", project.stored) | optional)
    )
    if repairable := [table for table in project.stored if table.kind is not Kind.MATERIALIZED]:
        about = f"Records new values for open rows. {prefixed(project, 'replay_table')} then writes those that pass."
        jobs.append(
            one_step_job(project, "repair", repair_rows, about, _config(project, "repair", repairable, set=ASSIGNMENTS))
        )
    expiring = [table for table in project.stored if table.quarantine.expire_after is not None]
    if not expiring:
        return jobs, []
    jobs.append(
        one_step_job(project, "expire", expire_rows, "Closes the rows that have been open for expire_after.", None)
    )
    return jobs, [_expiry_schedule(project, jobs[-1], expiring)]


def _config(project: Project, action: str, tables: list[Table], **more: dg.Field) -> dict[str, dg.Field]:
    return {
        "table": table_field(project, action, tables, "The table whose held rows are meant."),
        "where": dg.Field(str, description='A Spark SQL condition on the held rows, such as "amount < 0".'),
        **more,
        **ON_RECORD,
    }


def _tell(
    context: dg.OpExecutionContext,
    run: Run,
    table: Table,
    done: str,
    count: int,
    rows: list[dict[str, Any]],
    notes: list[str],
) -> Generator[Any, None, dict[str, Any]]:
    """Yields events, and returns the metadata of the step's output."""
    said = " ".join([f"Rows of {table.name} that {'would be' if run.is_dry else 'were'} {done}: {count:,}.", *notes])
    (context.log.warning if done == "expired" or notes or not count else context.log.info)(said)
    if count and done != "replayed" and not run.is_dry:
        yield from Reporter(context.instance, run).triage(table)
    return {done: count, **({"first_rows": rows_table(plain(rows))} if rows else {})}


def _expiry_schedule(project: Project, job: dg.JobDefinition, tables: list[Table]) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=prefixed(project, "expiry"),
        job=job,
        cron_schedule=_HOURLY,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Launches a run in each hour in which a held row has reached its expire_after.",
    )
    def due() -> dg.RunRequest | dg.SkipReason:
        lake, now = Run.start(project).lake, datetime.now(UTC)
        if any(overdue(held.open_rows(lake, one, [QUARANTINED_AT, REOPENED_AT]), one, now) for one in tables):
            return dg.RunRequest()
        return dg.SkipReason("No held row is due to expire.")

    return due
