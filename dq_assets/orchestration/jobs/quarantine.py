"""The jobs that repair, replay, discard and expire held rows, and the schedule of the last."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from dq_assets.errors import DqError
from dq_assets.operations import quarantine, runs
from dq_assets.orchestration.assets.events import Reporter
from dq_assets.orchestration.assets.metadata import rows_table
from dq_assets.orchestration.instance.launchpad import mask_stored_config, refuse_masked, typed_sql
from dq_assets.orchestration.jobs.replays import publish_replay
from dq_assets.orchestration.names import prefixed
from dq_assets.pipeline.runs import Replayed, Request, Run
from dq_assets.quarantine.close import overdue
from dq_assets.quarantine.selection import without_literals
from dq_assets.spec.columns import QUARANTINED_AT, REOPENED_AT
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import plain
from dq_assets.storage import held

_HOURLY = "0 * * * *"


def triage_jobs(project: Project) -> tuple[list[dg.JobDefinition], list[dg.ScheduleDefinition]]:
    def repair_rows(context: dg.OpExecutionContext) -> Iterator[Any]:
        with _working(project, context) as (run, table, config):
            result = quarantine.repair(run, table.name, config["where"], config["set"], config["reason"])
            shown = yield from _tell(context, run, table, "repaired", result.repaired, result.changes, result.notes)
        yield dg.Output(None, metadata=shown)

    def discard_rows(context: dg.OpExecutionContext) -> Iterator[Any]:
        with _working(project, context) as (run, table, config):
            result = quarantine.discard(run, table.name, config["where"], config["reason"])
            shown = yield from _tell(context, run, table, "discarded", result.discarded, result.preview, result.notes)
        yield dg.Output(None, metadata=shown)

    def replay_rows(context: dg.OpExecutionContext) -> Iterator[Any]:
        with _working(project, context) as (run, table, config):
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

    assignments = dg.Field([str], description='Each is a column, "=" and Spark SQL, such as "amount = -amount".')
    about = "Closes open or expired rows as discarded. They no longer count against the gate."
    jobs = [_job(project, "discard", discard_rows, about, _config(project, "discard", project.stored))]
    about = "Sends one table's open rows through today's query, their repairs and today's rules, and on downstream."
    optional = {
        "where": dg.Field(str, default_value="", description="A Spark SQL condition on the open rows. Empty for all."),
        "reason": dg.Field(str, default_value="", description="Why, for system.audit_log."),
    }
    jobs.append(
        _job(project, "replay_table", replay_rows, about, _config(project, "replay", project.stored) | optional)
    )
    if repairable := [table for table in project.stored if table.kind is not Kind.MATERIALIZED]:
        about = f"Records new values for open rows. {prefixed(project, 'replay_table')} then writes those that pass."
        jobs.append(
            _job(project, "repair", repair_rows, about, _config(project, "repair", repairable, set=assignments))
        )
    expiring = [table for table in project.stored if table.quarantine.expire_after is not None]
    if not expiring:
        return jobs, []
    jobs.append(_job(project, "expire", expire_rows, "Closes the rows that have been open for expire_after.", None))
    return jobs, [_expiry_schedule(project, jobs[-1], expiring)]


def table_field(project: Project, action: str, tables: list[Table], about: str) -> dg.Field:
    # Dagster keeps a config's type for the life of the process, by its name.
    name = prefixed(project, f"{action}_table_{digest([table.name for table in tables])[:6]}")
    return dg.Field(dg.Enum(name, [dg.EnumValue(table.name) for table in tables]), description=about)


def _config(project: Project, action: str, tables: list[Table], **more: dg.Field) -> dict[str, dg.Field]:
    return {
        "table": table_field(project, action, tables, "The table whose held rows are meant."),
        "where": dg.Field(str, description='A Spark SQL condition on the held rows, such as "amount < 0".'),
        **more,
        "reason": dg.Field(str, description="Why, for system.audit_log."),
        "user": dg.Field(str, default_value="", description="Who, for system.audit_log. The UI has no login."),
        "dry_run": dg.Field(bool, default_value=False, description="Show what would happen, and change nothing."),
    }


def _job(
    project: Project, action: str, work: Callable[[dg.OpExecutionContext], Iterator[Any]], about: str, config: Any
) -> dg.JobDefinition:
    name = prefixed(project, f"{action}_rows")
    step = dg.op(name=name, config_schema=config, out=dg.Out(dg.Nothing), description=about)(work)

    @dg.job(name=prefixed(project, action), description=about, executor_def=dg.in_process_executor)
    def job() -> None:
        step.alias(action.removesuffix("_table"))()

    return job


@contextmanager
def _working(project: Project, context: dg.OpExecutionContext) -> Iterator[tuple[Run, Table, dict[str, Any]]]:
    config = context.op_config
    run = replace(Run.start(project, context.run.run_id), user=config["user"] or None, is_dry=config["dry_run"])
    table = project.tables[config["table"]]
    mask_stored_config(context.instance, context.run, run.project)
    refuse_masked(config)
    try:
        with without_literals(typed_sql(config), run.project.sensitive_in(table)):
            yield run, table, config
    except DqError as error:
        raise dg.Failure(str(error), allow_retries=error.exit_status == 3) from None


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
