"""Updating an ingested table: loading the files that can be loaded, and accounting for the others."""

import json

from dq_assets.errors import ProjectError
from dq_assets.pipeline.commit import Start
from dq_assets.pipeline.file_log import record_refusals, record_sightings, record_skips
from dq_assets.pipeline.intake import Intake, take_in
from dq_assets.pipeline.loading import LeaveOut, load_files
from dq_assets.pipeline.runs import Outcome
from dq_assets.pipeline.sensitive_names import record_first_columns, refuse_slips
from dq_assets.sources.arrivals import Arrivals, refusal_key, without_quoted_rows
from dq_assets.sources.files.deduplication.edge_rows import MayRepeat
from dq_assets.sources.files.deduplication.files import find_arrivals
from dq_assets.sources.history import History, read_history
from dq_assets.spec.tables import Files
from dq_assets.storage.staging import recover_commit


def update_ingested(start: Start) -> Outcome:
    run, table = start.run, start.table
    assert isinstance(table.body, Files)
    shape = json.dumps({"kind": table.kind.value})
    if start.built and start.state.position.shape != shape:
        fix = f"Choose a new name, or delete {run.lake.path(table.name)}."
        raise ProjectError(f"{table.name} was built as another kind of table. {fix}", table.location)
    history = read_history(run.lake, table, start.state.position.generation) if start.built else History()
    arrivals = find_arrivals(run.project, table, history, start.built, run.lake)
    record_sightings(start, arrivals, history.count)
    while True:
        intake = take_in(table, start.built.schema if start.built else None, arrivals.new)
        refuse_slips(run.project, table, intake.schema.names)
        for file, reason in intake.refused.items():
            arrivals.leave_out(file, reason)
        if run.project.sensitive_in(table):
            arrivals.refused = {file: without_quoted_rows(why) for file, why in arrivals.refused.items()}
        record_refusals(start, arrivals.refused, {refusal_key(arrival.file) for arrival in intake.files})
        try:
            outcome = (
                load_files(start, intake, shape, arrivals.landmarks)
                if intake.files
                else Outcome(table.name, "unchanged")
            )
            break
        except LeaveOut as problem:
            # A file is in a batch whole or not at all, so the batch starts again without it.
            arrivals.leave_out(problem.file, problem.reason)
        except MayRepeat:
            arrivals = find_arrivals(run.project, table, history, start.built, run.lake, reads_ends=True)
        start = Start(run, table, *recover_commit(run.lake, table), start.inputs)
    if not intake.files:
        # A table that has no record of them would otherwise be read for them by every command.
        record_first_columns(start, intake)
    if arrivals.skipped:
        record_skips(Start(run, table, *recover_commit(run.lake, table), start.inputs), arrivals.skipped, history.count)
    _report(outcome, arrivals, intake, table.body)
    return outcome


def _report(outcome: Outcome, arrivals: Arrivals, intake: Intake, options: Files) -> None:
    outcome.repeats = [
        *(skip.message for skip in arrivals.skipped),
        *(arrival.repeat for arrival in intake.files if arrival.repeat),
    ]
    refusals = [f"{file.name} is refused: {why}" for file, why in arrivals.refused.items()]
    warned = refusals if options.on_bad_file == "warn" else []
    for notes in (warned, outcome.repeats, arrivals.notes, arrivals.remarks()):
        outcome.notes += notes if len(notes) < 12 else [*notes[:10], f"There are {len(notes) - 10:,} more like those."]
