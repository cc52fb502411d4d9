"""Taking the rows of a replay, or another change that was asked for, to the tables downstream."""

from collections.abc import Iterator, Sequence

import dagster as dg

from dq_assets.jobs.run_if import State
from dq_assets.jobs.task_results import Ending
from dq_assets.jobs.tasks import perform
from dq_assets.operations.runs import readers_of
from dq_assets.orchestration.assets.events import Event, Reporter
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.spec.jobs import Task
from dq_assets.spec.tables import Table


def publish_replay(context: dg.OpExecutionContext, run: Run, table: Table, outcome: Outcome) -> Iterator[Event]:
    """In an op that has replayed one table: reports it, and updates its readers."""
    if outcome.status == "updated":
        yield from Reporter(context.instance, run).afresh(table, outcome)
    yield from publish_change(context, run, table, "replay")


def publish_change(context: dg.OpExecutionContext, run: Run, table: Table, change: str) -> Iterator[Event]:
    """Updates the table's readers. Fails if one cannot be updated."""
    if readers := readers_of(run.project, table):
        ending, reporter = update_readers(run, readers), Reporter(context.instance, run)
        for visit in ending.visits:
            yield from reporter.visit(visit)
        said = "\n".join([ending.message, *ending.lines])
        if ending.state is State.FAILED:
            raise dg.Failure(f"The {change} is committed, but is not published downstream. {said}", allow_retries=False)
        context.log.info(f"Downstream of {table.name}: {said}")


def update_readers(run: Run, readers: Sequence[Table]) -> Ending:
    return perform(run, Task("publish", "update", readers[0].location, tuple(one.name for one in readers)))
