"""The jobs that recall a delivery, correct written rows, and rename or drop a table that has left the code."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from dq_assets.operations import corrections, moves, recall
from dq_assets.operations.runs import Visit
from dq_assets.orchestration.assets.events import Reporter
from dq_assets.orchestration.assets.metadata import rows_table
from dq_assets.orchestration.jobs.configs import ASSIGNMENTS, ON_RECORD, one_step_job, table_field, working
from dq_assets.orchestration.jobs.replays import publish_change, update_readers
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import plain


def correction_jobs(project: Project) -> list[dg.JobDefinition]:
    jobs = [_rename_job(project), _drop_job(project)]
    jobs += [_recall_job(project)] if any(table.kind is Kind.INGESTED for table in project.stored) else []
    streaming = [table for table in project.stored if table.kind is Kind.STREAMING]
    return [*jobs, _correct_job(project, streaming)] if streaming else jobs


def _recall_job(project: Project) -> dg.JobDefinition:
    def step(context: dg.OpExecutionContext) -> Iterator[Any]:
        changed, visits = list[Table](), list[Visit]()

        def publish(bronze: Sequence[Table], readers: Sequence[Table]) -> list[Outcome]:
            changed.extend(bronze)
            visits.extend(update_readers(run, readers).visits if readers else ())
            return [visit.outcome for visit in visits if visit.outcome]

        with working(project, context) as (run, config):
            result = recall.recall(run, config["delivery"], config["reason"], config["undo"], publish)
            reporter = Reporter(context.instance, run)
            yield from reporter.changes(table.name for table in changed)
            for visit in visits:
                yield from reporter.visit(visit)
        lines = [
            {name: getattr(one, name) for name in ("table", "status", "removed", "restored")} for one in result.tables
        ]
        for one in result.tables:
            counts = f"{one.table}: removed {one.removed:,}, restored {one.restored:,}."
            context.log.info(" ".join([*(["In a dry run,"] if run.is_dry else []), counts, *one.notes]))
        metadata: dict[str, Any] = {"deliveries": ", ".join(result.deliveries), "tables": rows_table(lines)}
        if result.failures:
            first = (
                "It would not reach every table." if run.is_dry else "It is on record, and has not reached every table."
            )
            raise dg.Failure("\n".join([first, *map(str, result.failures)]), metadata, allow_retries=False)
        yield dg.Output(None, metadata=metadata)

    config = {
        "delivery": dg.Field(str, description="A loaded file, or a delivery such as landing/a.csv@3."),
        "undo": dg.Field(bool, default_value=False, description="Put back a delivery that was recalled."),
    }
    about = "Takes a delivery's rows back out of every table, and restores what they had replaced."
    return one_step_job(project, "recall", step, about, config | ON_RECORD)


def _correct_job(project: Project, tables: list[Table]) -> dg.JobDefinition:
    def step(context: dg.OpExecutionContext) -> Iterator[Any]:
        with working(project, context) as (run, config):
            result = corrections.correct(run, config["table"], config["where"], config["set"], config["reason"])
            said = (
                f"Rows of {result.table} that {'would be' if run.is_dry else 'were'} corrected: {result.corrected:,}."
            )
            context.log.info(" ".join([said, *result.notes]))
            if result.corrected and not run.is_dry:
                table = run.project.tables[result.table]
                yield from Reporter(context.instance, run).afresh(table)
                yield from publish_change(context, run, table, "correction")
        shown = {"first_rows": rows_table(plain(result.changes))} if result.changes else {}
        yield dg.Output(None, metadata={"corrected": result.corrected, **shown})

    config = {
        "table": table_field(project, "correct", tables, "The table whose rows are meant."),
        "where": dg.Field(str, description='A Spark SQL condition on its rows, such as "order_id = 123".'),
        "set": ASSIGNMENTS,
    }
    about = "Changes rows that were written, through the table's rules, and updates the tables downstream."
    return one_step_job(project, "correct", step, about, config | ON_RECORD)


def _rename_job(project: Project) -> dg.JobDefinition:
    def step(context: dg.OpExecutionContext) -> Iterator[Any]:
        with working(project, context) as (run, config):
            result = moves.rename(run, config["old"], config["new"], config["reason"])
            if not run.is_dry:
                yield from Reporter(context.instance, Run.start(project, run.id)).changes([result.renamed_to])
        yield _moved(context, result)

    config = {
        "old": dg.Field(str, description="The name that the table has in the lake."),
        "new": dg.Field(str, description="The name that it now has in the code."),
    }
    about = "Carries a table's rows, decisions and records over to the name that it now has in the code."
    return one_step_job(project, "rename", step, about, config | ON_RECORD)


def _drop_job(project: Project) -> dg.JobDefinition:
    def step(context: dg.OpExecutionContext) -> Iterator[Any]:
        with working(project, context) as (run, config):
            result = moves.drop(run, config["table"], config["reason"])
        yield _moved(context, result)

    config = {"table": dg.Field(str, description="The name that the table has in the lake.")}
    about = "Removes a table that has left the code, with its quarantine and its decisions, for good."
    return one_step_job(project, "drop", step, about, config | ON_RECORD)


def _moved(context: dg.OpExecutionContext, result: moves.RenameResult | moves.DropResult) -> dg.Output[None]:
    context.log.info(" ".join([result.summary, *result.notes]))
    return dg.Output(None, metadata={"rows": result.rows, "open": result.open, "decisions": result.decisions})
