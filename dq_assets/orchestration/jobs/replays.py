"""Taking the rows of a replay to the tables downstream."""

from collections.abc import Iterator

import dagster as dg

from dq_assets.jobs.run_if import State
from dq_assets.jobs.tasks import perform
from dq_assets.orchestration.assets.events import Event, Reporter
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.spec.jobs import Task
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table


def readers_of(project: Project, table: Table) -> list[Table]:
    """All that are downstream of the table or of its quarantine, each after those that it reads."""
    changed, readers = {table.name, table.quarantine_name}, []
    for one in project.stored:
        if one.name != table.name and changed.intersection(project.inputs(one.reads)):
            changed |= {one.name, one.quarantine_name}
            readers.append(one)
    return readers


def publish_replay(context: dg.OpExecutionContext, run: Run, table: Table, outcome: Outcome) -> Iterator[Event]:
    """In an op that has replayed one table: reports it, and updates its readers. Fails if one cannot be updated."""
    reporter = Reporter(context.instance, run)
    if outcome.status == "updated":
        yield from reporter.afresh(table, outcome)
    if readers := readers_of(run.project, table):
        ending = perform(run, Task("publish", "update", table.location, tuple(one.name for one in readers)))
        for visit in ending.visits:
            yield from reporter.visit(visit)
        said = "\n".join([ending.message, *ending.lines])
        if ending.state is State.FAILED:
            raise dg.Failure(f"The replay is committed, but is not published downstream. {said}", allow_retries=False)
        context.log.info(f"Downstream of {table.name}: {said}")
