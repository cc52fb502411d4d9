"""Updating an ingested table: loading the deliveries that can be loaded, and accounting for the others."""

from collections.abc import Callable
from dataclasses import replace

from dq_assets.errors import ProjectError
from dq_assets.pipeline.ingestion.columns import Intake, take_in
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
    Original,
    without_quoted_rows,
)
from dq_assets.sources.files.listing import in_name_order
from dq_assets.sources.paths import source_of
from dq_assets.sources.snapshots import outdated
from dq_assets.spec.tables import Table
from dq_assets.storage.staging import recover_commit


def update_ingested(start: Start) -> Outcome:
    run, table = start.run, start.table
    if start.built and start.state.checkpoint.shape.kind != table.kind:
        fix = f"Choose a new name, or delete {run.lake.path(table.name)}."
        if run.lake.state(files := f"{table.name}_files").checkpoint.batch:
            fix = (
                f"Its files' rows are in {files}. To go on from those as text, add WHERE true to its query, and run: "
                f"dq run {table.name} --full-refresh"
            )
        raise ProjectError(f"{table.name} was built as another kind of table.", table.location, fix=fix)
    return _Update(start).run()


class _Update:
    def __init__(self, start: Start) -> None:
        self._start, self._table, self._source = start, start.table, source_of(start.table)
        context = Context.of(start.run.project, start.run.lake, start.table, start.target, start.state)
        copied = next(iter(start.inputs.values()), None)
        self._context = replace(context, original=Original(copied.rows, copied.fingerprint) if copied else None)
        self._now = self._context
        """The same after the batches so far."""
        self._found = self._source.poll(self._context)
        self._outcome, self._loaded = Outcome(start.table.name, "unchanged"), list[Delivery]()
        self._cut_off: dict[Listed, str] = {}
        """The checksum of each snapshot that is refused as cut off, until a later one is loaded."""

    def run(self) -> Outcome:
        sequence = self._context.history.count
        record_sightings(self._start, self._found, sequence)
        while (intake := self._next_intake()).deliveries:
            try:
                self._load(intake)
                if not (self._skip_outdated() or self._found.new or self._found.rest):
                    break
            except LeaveOut as problem:
                self._leave_out(problem, intake)
            except LookAgain:
                self._found = self._source.poll(replace(self._context, is_thorough=True))
            self._start_again()
            if self._loaded:
                start = self._start
                self._now = Context.of(start.run.project, start.run.lake, self._table, start.target, start.state)
                if self._found.rest and not self._found.new:
                    self._read_on(self._found.rest)
        if not self._loaded:
            # A table that has no record of them would otherwise be read for them by every command.
            record_first_columns(self._start, intake)
        if self._found.skipped:
            self._start_again()
            record_skips(self._start, self._found.skipped, sequence)
        _report(self._outcome, replace(self._found, new=self._loaded), self._table)
        return self._outcome

    def _next_intake(self) -> Intake:
        """Each snapshot is a batch of its own, so that it is compared with the one before."""
        start, table, found = self._start, self._table, self._found
        while True:
            due = found.new[:1] if table.has_snapshots else found.new
            intake = take_in(table, start.built.schema if start.built else None, due, self._now.recalled_columns)
            refuse_slips(start.run.project, table, intake.schema.names)
            for file, reason in intake.refused.items():
                found.leave_out(file, reason)
            if intake.deliveries or not found.new:
                break
        if start.run.project.sensitive_in(table):
            found.refused = {file: without_quoted_rows(why) for file, why in found.refused.items()}
        record_refusals(
            start, found.refused, {delivery.place.key for delivery in found.new}, {*self._cut_off, *found.overridable}
        )
        return intake

    def _load(self, intake: Intake) -> None:
        history = self._now.history
        self._outcome = _joined(self._outcome, load_deliveries(self._start, intake, self._found.loader(), history))
        self._loaded += intake.deliveries
        self._found.new = self._found.new[1:] if self._table.has_snapshots else []

    def _read_on(self, rest: Callable[[Context], Deliveries]) -> None:
        """The rows of the batches so far must not stay in memory."""
        self._loaded = [replace(one, reader=replace(one.reader, chunks=lambda: iter(()))) for one in self._loaded]
        self._found = rest(self._now)

    def _leave_out(self, problem: LeaveOut, intake: Intake) -> None:
        """A delivery is in a batch whole or not at all, so the batch starts again without it."""
        self._found.leave_out(problem.place, problem.reason)
        if self._table.has_snapshots and problem.place not in self._found.refused:
            # The later ones wait for one that is still being written.
            self._found.new.clear()
        elif isinstance(problem, CutOff):
            self._cut_off[problem.place] = intake.deliveries[0].sha256

    def _skip_outdated(self) -> bool:
        """Refused snapshots that the one just loaded makes needless. Gives whether there were any."""
        found, newest = self._found, self._loaded[-1].place.name
        places = self._cut_off | {
            place: sha256
            for place, sha256 in found.after_recall.items()
            if place in found.refused and in_name_order(place.name) < in_name_order(newest)
        }
        for place, sha256 in places.items():
            del found.refused[place]
            found.skipped.append(outdated(place, sha256, newest))
        self._cut_off.clear()
        return bool(places)

    def _start_again(self) -> None:
        run = self._start.run
        self._start = Start(run, self._table, *recover_commit(run.lake, self._table), self._start.inputs)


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
