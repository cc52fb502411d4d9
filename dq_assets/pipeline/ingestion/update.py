"""Updating an ingested table: loading the deliveries that can be loaded, and accounting for the others."""

from dataclasses import replace

from dq_assets.errors import ProjectError
from dq_assets.pipeline.ingestion.columns import take_in
from dq_assets.pipeline.ingestion.file_log import record_refusals, record_sightings, record_skips
from dq_assets.pipeline.ingestion.load import load_deliveries
from dq_assets.pipeline.runs import Outcome
from dq_assets.pipeline.sensitive_names import record_first_columns, refuse_slips
from dq_assets.pipeline.start import Start
from dq_assets.sources.base import (
    Context,
    CutOff,
    Deliveries,
    Delivery,
    LeaveOut,
    Listed,
    LookAgain,
    without_quoted_rows,
)
from dq_assets.sources.paths import source_of
from dq_assets.sources.snapshots import outdated
from dq_assets.spec.tables import Table
from dq_assets.storage.staging import recover_commit


def update_ingested(start: Start) -> Outcome:
    run, table = start.run, start.table
    if start.built and start.state.checkpoint.shape.kind != table.kind:
        fix = f"Choose a new name, or delete {run.lake.path(table.name)}."
        raise ProjectError(f"{table.name} was built as another kind of table.", table.location, fix=fix)
    source, context = source_of(table), Context.of(run.project, run.lake, table, start.target, start.state)
    deliveries, sequence = source.poll(context), context.history.count
    record_sightings(start, deliveries, sequence)
    outcome, loaded, cut_off = Outcome(table.name, "unchanged"), list[Delivery](), dict[Listed, str]()
    while True:
        # Each snapshot is a batch of its own, so that it is compared with the one before.
        due = deliveries.new[:1] if table.has_snapshots else deliveries.new
        intake = take_in(table, start.built.schema if start.built else None, due)
        refuse_slips(run.project, table, intake.schema.names)
        for file, reason in intake.refused.items():
            deliveries.leave_out(file, reason)
        if run.project.sensitive_in(table):
            deliveries.refused = {file: without_quoted_rows(why) for file, why in deliveries.refused.items()}
        record_refusals(start, deliveries.refused, {delivery.place.key for delivery in deliveries.new}, cut_off)
        if not intake.deliveries and not (table.has_snapshots and deliveries.new):
            break
        try:
            if intake.deliveries:
                outcome = _joined(outcome, load_deliveries(start, intake, deliveries.loader(), context.history))
                loaded += intake.deliveries
                deliveries.new = deliveries.new[1:] if table.has_snapshots else []
                if not (deliveries.new or cut_off):
                    break
                for place, sha256 in cut_off.items():
                    del deliveries.refused[place]
                    deliveries.skipped.append(outdated(place, sha256, loaded[-1].place.name))
                cut_off.clear()
        except LeaveOut as problem:
            # A delivery is in a batch whole or not at all, so the batch starts again without it.
            deliveries.leave_out(problem.place, problem.reason)
            if table.has_snapshots and problem.place not in deliveries.refused:
                # The later ones wait for one that is still being written.
                deliveries.new.clear()
            elif isinstance(problem, CutOff):
                cut_off[problem.place] = intake.deliveries[0].sha256
        except LookAgain:
            deliveries = source.poll(replace(context, is_thorough=True))
        start = Start(run, table, *recover_commit(run.lake, table), start.inputs)
        if loaded:
            context = Context.of(run.project, run.lake, table, start.target, start.state)
    if not loaded:
        # A table that has no record of them would otherwise be read for them by every command.
        record_first_columns(start, intake)
    if deliveries.skipped:
        record_skips(Start(run, table, *recover_commit(run.lake, table), start.inputs), deliveries.skipped, sequence)
    deliveries.new = loaded
    _report(outcome, deliveries, table)
    return outcome


def _joined(earlier: Outcome, last: Outcome) -> Outcome:
    """Of two batches."""
    if not (earlier.verdict and last.verdict):
        return last
    [before], [after], counts = earlier.verdict.rules, last.verdict.rules, earlier.counts + last.counts
    sums = {name: getattr(before, name) + getattr(after, name) for name in ("passed", "failed", "sample")}
    lists = {
        name: getattr(earlier.verdict, name) + getattr(last.verdict, name) for name in ("new_columns", "schema_changes")
    }
    verdict = last.verdict.model_copy(
        update={"rules": [after.model_copy(update=sums)], "rows_in": counts.rows_in, **lists}
    )
    return replace(last, counts=counts, verdict=verdict, notes=earlier.notes + last.notes, flows={last.table: counts})


def _report(outcome: Outcome, deliveries: Deliveries, table: Table) -> None:
    outcome.repeats = [
        *(skip.message for skip in deliveries.skipped),
        *(delivery.repeat for delivery in deliveries.new if delivery.repeat),
    ]
    refusals = [f"{file.name} is refused: {why}" for file, why in deliveries.refused.items()]
    warned = [] if table.closes_on_refusal else refusals
    for notes in (warned, outcome.repeats, deliveries.notes, deliveries.remarks()):
        outcome.notes += notes if len(notes) < 12 else [*notes[:10], f"There are {len(notes) - 10:,} more like those."]
