"""Taking new files into a bronze table."""

import json
from collections.abc import Iterator, Sequence

import pyarrow as pa

from dq_assets.engines.layout import rescue_sql
from dq_assets.engines.session import Session
from dq_assets.errors import ProjectError
from dq_assets.lake.records import Cause, RuleResult
from dq_assets.lake.staging import settle
from dq_assets.lake.system_tables import EVENT_LOG, FILES
from dq_assets.sources.listing import LandedFile
from dq_assets.sources.reading import BadLine, Chunk, Refused
from dq_assets.sparksql.parsing import Subject
from dq_assets.spec import columns as c
from dq_assets.spec.types import TIMESTAMP
from dq_assets.update import events, held
from dq_assets.update.arrivals import Arrival, Arrivals, History, find_arrivals, loaded, refusal_key, why_refused
from dq_assets.update.commit import Batch, Start
from dq_assets.update.intake import Intake, take_in
from dq_assets.update.runs import Outcome
from dq_assets.update.splitting import SAMPLE_ROWS, shortened

PROVENANCE = pa.schema(
    [(c.ROW_ID, pa.int64()), (c.SOURCE_FILE, pa.string()), (c.SOURCE_LINE, pa.int64()), (c.INGESTED_AT, TIMESTAMP)]
)


class _LeaveOut(Exception):
    """A file went wrong after some of its rows were in the stream. With no reason, it is still being written."""

    def __init__(self, file: LandedFile, reason: str | None) -> None:
        self.file, self.reason = file, reason


def update_ingested(start: Start) -> Outcome:
    run, table = start.run, start.table
    shape = json.dumps({"kind": table.kind.value})
    if start.built and start.standing.position.shape != shape:
        fix = f"Choose a new name, or delete {run.lake.path(table.name)}."
        raise ProjectError(f"{table.name} was built as another kind of table. {fix}", table.location)
    generation = start.standing.position.generation
    arrivals = find_arrivals(run.project, table, loaded(run.lake, table, generation) if start.built else History())
    _record_sightings(start, arrivals)
    while True:
        intake = take_in(table, start.built.schema if start.built else None, arrivals.new)
        _record_refusals(start, {**arrivals.refused, **intake.refused}, _keys(intake))
        try:
            outcome = _load(start, intake, shape) if intake.files else Outcome(table.name, "unchanged")
        except _LeaveOut as problem:
            # A file is in a batch whole or not at all, so the batch starts again without it.
            arrivals.new = [arrival for arrival in arrivals.new if arrival.file != problem.file]
            if problem.reason:
                arrivals.refused[problem.file] = problem.reason
            else:
                arrivals.notes.append(f"{problem.file.name} is still being written, and is left for the next run.")
            start = Start(run, table, *settle(run.lake, table), start.inputs)
        else:
            outcome.notes += [*arrivals.notes, *intake.notes]
            return outcome


def _load(start: Start, intake: Intake, shape: str) -> Outcome:
    batch = Batch(start, "update", from_nothing=not start.built)
    batch.position.shape, batch.verdict.new_columns = shape, intake.new_columns
    loading = _keys(intake)
    batch.standing.refused = [cause for cause in batch.standing.refused if cause.key not in loading]
    schema = pa.schema([*intake.schema, *PROVENANCE])
    batch.attempt.hold(pa.RecordBatch.from_pylist([], held.quarantine_schema(schema)))
    [rule] = start.table.rules
    parses, counts = RuleResult(name=rule.name, action=rule.action.value), batch.counts

    def rows() -> Iterator[pa.RecordBatch]:
        for arrival in intake.files:
            good, bad = counts.written, counts.quarantined
            for chunk in _chunks(arrival):
                _hold(batch, schema, arrival.file, chunk.bad_lines, parses)
                yield _stamped(batch, arrival.file, _rescued(start, chunk.rows, intake), chunk.lines)
                start.run.progress(start.table.name, f"{counts.written:,} rows, {arrival.file.path.name}")
            facts = {"rows": counts.written - good, "bad_lines": counts.quarantined - bad, "sha256": arrival.sha256}
            position, details = batch.position, json.dumps(arrival.reader.details)
            batch.logs[FILES].append(
                _file_row(start, position.batch, position.generation, arrival.file, "loaded", details=details, **facts)
            )

    def finish() -> None:
        counts.source_rows = counts.rows_in = counts.written + counts.quarantined
        parses.passed, parses.failed = counts.written, counts.quarantined
        batch.verdict.rules = [parses]

    return batch.commit(schema, rows(), finish)


def _chunks(arrival: Arrival) -> Iterator[Chunk]:
    file = arrival.file
    try:
        yield from arrival.reader.chunks()
    except (Refused, OSError) as error:
        raise _LeaveOut(file, None if file.has_changed() else why_refused(error)) from error
    if file.has_changed():
        raise _LeaveOut(file, None)


def _rescued(start: Start, rows: pa.RecordBatch, intake: Intake) -> pa.RecordBatch:
    known = {name.lower() for name in intake.schema.names}
    extra = rows.select([name for name in rows.schema.names if name.lower() not in known])
    if c.RESCUED not in known or not extra.num_columns or not rows.num_rows:
        return rows
    with Session(start.run.project.timezone) as session:
        name = session.register_table(pa.table(extra))
        sql = f"SELECT {rescue_sql(extra.schema, range(extra.num_columns), name)} FROM {name}"
        return rows.append_column(c.RESCUED, session.read(sql, Subject(start.table.name, None))[0].combine_chunks())


def _stamped(batch: Batch, file: LandedFile, rows: pa.RecordBatch, lines: pa.Array) -> pa.RecordBatch:
    stamps = [batch.take_ids(rows), pa.repeat(file.name, rows.num_rows), lines, pa.repeat(batch.at, rows.num_rows)]
    return pa.RecordBatch.from_arrays([*rows.columns, *stamps], [*rows.schema.names, *PROVENANCE.names])


def _hold(batch: Batch, schema: pa.Schema, file: LandedFile, lines: Sequence[BadLine], result: RuleResult) -> None:
    if not lines:
        return
    reasons = {
        c.RAW: [line.text for line in lines],
        c.FAILED_RULES: [[result.name]] * len(lines),
        c.REASON: [f"line {line.number} of {file.name}: {line.reason}" for line in lines],
    }
    rows = _stamped(batch, file, pa.record_batch(reasons), pa.array([line.number for line in lines]))
    target = held.quarantine_schema(schema)
    batch.attempt.hold(held.opened(rows, target, batch.position.batch, batch.at))
    batch.counts.quarantined += len(lines)
    result.sample += [
        {c.SOURCE_FILE: file.name, c.SOURCE_LINE: line.number, "text": shortened(line.text), "problem": line.reason}
        for line in lines[: SAMPLE_ROWS - len(result.sample)]
    ]


def _record_sightings(start: Start, arrivals: Arrivals) -> None:
    """Loaded files that have a new time or place."""
    batch, generation = start.standing.position.batch, start.standing.position.generation
    rows = [_file_row(start, batch, generation, file, "touched", sha256=sha256) for file, sha256 in arrivals.touched]
    start.run.lake.log(FILES, rows)


def _keys(intake: Intake) -> set[str]:
    return {refusal_key(arrival.file) for arrival in intake.files}


def _record_refusals(start: Start, refused: dict[LandedFile, str], retrying: set[str]) -> None:
    """Closes the gate before the other files commit. A refusal is logged once, and stands while it is retried."""
    run, table, standing = start.run, start.table, start.standing
    causes = {
        file: Cause(key=refusal_key(file), message=f"{file.name} is refused: {why}") for file, why in refused.items()
    }
    now = [*causes.values(), *(cause for cause in standing.refused if cause.key in retrying)]
    if now == standing.refused:
        return
    fresh = {file: cause for file, cause in causes.items() if cause not in standing.refused}
    standing.refused = now
    run.lake.save_standing(table.name, standing)
    batch, generation = standing.position.batch, standing.position.generation
    rows, logged = [], []
    for file, cause in fresh.items():
        rows.append(_file_row(start, batch, generation, file, "refused", details=json.dumps({"reason": refused[file]})))
        logged.append(events.event(run, table, batch, "file_refused", cause.message, {"path": file.name}, "ERROR"))
    run.lake.log(FILES, rows)
    run.lake.log(EVENT_LOG, logged)


def _file_row(start: Start, batch: int, generation: int, file: LandedFile, status: str, **facts: object) -> events.Row:
    identity = {"path": file.name, "size": file.size, "modified_ns": file.modified_ns}
    return events.batch_row(start.run, start.table, batch, generation=generation, status=status, **identity, **facts)
