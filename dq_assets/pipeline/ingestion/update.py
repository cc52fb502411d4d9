"""Updating an ingested table: loading the deliveries that can be loaded, and accounting for the others."""

from dataclasses import replace

from dq_assets.errors import ProjectError
from dq_assets.pipeline.ingestion.columns import Intake, take_in
from dq_assets.pipeline.ingestion.file_log import record_refusals, record_sightings, record_skips
from dq_assets.pipeline.ingestion.load import load_deliveries
from dq_assets.pipeline.runs import Outcome
from dq_assets.pipeline.sensitive_names import record_first_columns, refuse_slips
from dq_assets.pipeline.start import Start
from dq_assets.sources.base import Context, Deliveries, LeaveOut, LookAgain, without_quoted_rows
from dq_assets.sources.paths import source_of
from dq_assets.spec.tables import Table
from dq_assets.storage.staging import recover_commit


def update_ingested(start: Start) -> Outcome:
    run, table = start.run, start.table
    if start.built and start.state.checkpoint.shape.kind != table.kind:
        fix = f"Choose a new name, or delete {run.lake.path(table.name)}."
        raise ProjectError(f"{table.name} was built as another kind of table.", table.location, fix=fix)
    source, context = source_of(table), Context.of(run.project, run.lake, table, start.target, start.state)
    deliveries, history = source.poll(context), context.history
    record_sightings(start, deliveries, history.count)
    while True:
        intake = take_in(table, start.built.schema if start.built else None, deliveries.new)
        refuse_slips(run.project, table, intake.schema.names)
        for file, reason in intake.refused.items():
            deliveries.leave_out(file, reason)
        if run.project.sensitive_in(table):
            deliveries.refused = {file: without_quoted_rows(why) for file, why in deliveries.refused.items()}
        record_refusals(start, deliveries.refused, {delivery.place.key for delivery in intake.deliveries})
        try:
            outcome = (
                load_deliveries(start, intake, deliveries.loader())
                if intake.deliveries
                else Outcome(table.name, "unchanged")
            )
            break
        except LeaveOut as problem:
            # A delivery is in a batch whole or not at all, so the batch starts again without it.
            deliveries.leave_out(problem.place, problem.reason)
        except LookAgain:
            deliveries = source.poll(replace(context, is_thorough=True))
        start = Start(run, table, *recover_commit(run.lake, table), start.inputs)
    if not intake.deliveries:
        # A table that has no record of them would otherwise be read for them by every command.
        record_first_columns(start, intake)
    if deliveries.skipped:
        record_skips(
            Start(run, table, *recover_commit(run.lake, table), start.inputs), deliveries.skipped, history.count
        )
    _report(outcome, deliveries, intake, table)
    return outcome


def _report(outcome: Outcome, deliveries: Deliveries, intake: Intake, table: Table) -> None:
    outcome.repeats = [
        *(skip.message for skip in deliveries.skipped),
        *(delivery.repeat for delivery in intake.deliveries if delivery.repeat),
    ]
    refusals = [f"{file.name} is refused: {why}" for file, why in deliveries.refused.items()]
    warned = [] if table.closes_on_refusal else refusals
    for notes in (warned, outcome.repeats, deliveries.notes, deliveries.remarks()):
        outcome.notes += notes if len(notes) < 12 else [*notes[:10], f"There are {len(notes) - 10:,} more like those."]
