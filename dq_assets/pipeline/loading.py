"""Streaming files into a bronze table, as one batch."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.layout import rescue_sql
from dq_assets.errors import Refused
from dq_assets.pipeline import events
from dq_assets.pipeline.commit import Batch, Start
from dq_assets.pipeline.file_log import file_row
from dq_assets.pipeline.intake import Intake
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.pipeline.sensitive_names import record_first_columns
from dq_assets.pipeline.splitting import SAMPLE_ROWS, shortened
from dq_assets.sources.arrivals import Arrival, Landmarks, refusal_key, waiting_note, why_refused, without_quoted_rows
from dq_assets.sources.files.deduplication.edge_rows import Lookout
from dq_assets.sources.files.deduplication.row_digests import FIRST_ROWS, LAST_ROWS, LastRows, own_names
from dq_assets.sources.files.layout.decimal_marks import DECIMAL_MARKS, count_decimal_marks
from dq_assets.sources.files.listing import LandedFile
from dq_assets.sources.files.reader import FROM_FOLDERS, BadLine, Chunk
from dq_assets.sources.files.repaired_lines import as_line
from dq_assets.sources.history import LACKS, Record, read_history
from dq_assets.spec import columns as c
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP, is_number
from dq_assets.spec.values import conform
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage import held
from dq_assets.storage.metering import count_read
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.state import RuleResult
from dq_assets.storage.system_tables import EVENT_LOG, FILES
from dq_assets.storage.waiting_lines import WaitingLines

PROVENANCE = pa.schema(
    [(c.ROW_ID, pa.int64()), (c.SOURCE_FILE, pa.string()), (c.SOURCE_LINE, pa.int64()), (c.INGESTED_AT, TIMESTAMP)]
)

_FEW_ROWS = 1 << 13
_ERASED = "its beginning was erased by dq forget, so the rest is left out too"
_DEALT_WITH = (
    "an unfinished form of it was replayed or discarded before its file grew. If that stands, discard this one too"
)


class LeaveOut(Exception):
    """A file went wrong after some of its rows were in the stream. With no reason, it is still being written."""

    def __init__(self, file: LandedFile, reason: str | None) -> None:
        self.file, self.reason = file, reason


def load_files(start: Start, intake: Intake, shape: str, landmarks: Landmarks | None) -> Outcome:
    notes = record_first_columns(start, intake)
    batch = Batch(start, "update", from_nothing=not start.built)
    batch.notes += notes
    batch.position.shape = shape
    batch.verdict.new_columns, batch.verdict.schema_changes = intake.new_columns, list(intake.missing)
    loading = {refusal_key(arrival.file) for arrival in intake.files}
    batch.state.refused = [cause for cause in batch.state.refused if cause.key not in loading]
    with ExitStack() as stack:
        load = _Load(batch, intake, stack, landmarks)
        rows = _gathered(rows for arrival in intake.files for rows in load.rows_of(arrival))
        outcome = batch.commit(load.schema, rows, load.finish)
    if not start.run.is_dry:
        drop_finished_lines(start.run, start.table)
    return outcome


def drop_finished_lines(run: Run, table: Table) -> None:
    """The text of a half-written line goes once the line is loaded or held. Hold the table's lock."""
    if lines := WaitingLines(run.lake.root, table):
        _, state = recover_commit(run.lake, table)
        loads = read_history(run.lake, table, state.position.generation).last_loads.values()
        lines.remove_all_but({load.sha256 for load in loads if "waiting_text" in load.facts})


@contextmanager
def read_arrival(
    batch: Batch, intake: Intake, arrival: Arrival
) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """For a recovery: its rows as a load gives them. The batch gets its held lines and its record."""
    with ExitStack() as stack:
        load = _Load(batch, intake, stack)
        yield load.schema, load.rows_of(arrival)


class _Load:
    def __init__(self, batch: Batch, intake: Intake, stack: ExitStack, landmarks: Landmarks | None = None) -> None:
        self._lookout = Lookout(landmarks) if landmarks else None
        self._batch, self._start, self._intake, self._stack = batch, batch.start, intake, stack
        self.schema = pa.schema([*intake.schema, *PROVENANCE])
        self._types = {field.name.lower(): field.type for field in intake.schema}
        self._held_schema = held.quarantine_schema(self.schema)
        [rule] = batch.start.table.rules
        self._parses = RuleResult(name=rule.name, action=rule.action.value)
        batch.attempt.hold(pa.RecordBatch.from_pylist([], self._held_schema))

    def rows_of(self, arrival: Arrival) -> Iterator[pa.RecordBatch]:
        batch, file, parses = self._batch, arrival.file, self._parses
        good, bad = parses.passed, parses.failed
        details = {"arrival": arrival.how, **arrival.reader.details, **arrival.facts}
        details["first_row_id"] = batch.position.next_row_id
        if arrival.how == "changed" and arrival.content:
            details["origin"] = (file.name, batch.position.next_row_id)
        if numbers := [field.name.lower() for field in arrival.reader.schema if is_number(field.type)]:
            details["number_columns"] = numbers
        if lacking := self._intake.lacking.get(file):
            details[LACKS] = lacking
        last, names, lookout = LastRows(), own_names(arrival.reader), self._lookout
        if lookout:
            lookout.start(arrival, names)
        for chunk in map(self._holding_decided(arrival), _chunks(arrival)):
            details |= chunk.details
            if chunk.rows.num_rows:
                last.see(own := chunk.rows.select(names))
                if lookout:
                    lookout.see(own)
            if DECIMAL_MARKS not in details and chunk.rows.num_rows:
                details[DECIMAL_MARKS] = count_decimal_marks(chunk.rows)
            held_ids, ids = self._ids_in_line_order(chunk)
            self._hold(file, chunk.bad_lines, held_ids)
            parses.passed += chunk.rows.num_rows
            count_read(chunk.rows)
            yield conform(self._stamped(file, self._rescued(chunk.rows), chunk.lines, ids), self.schema)
            self._start.run.progress(self._start.table.name, f"{parses.passed:,} rows, {file.path.name}")
        if (parses.failed > bad or "waiting_text" in details) and len(arrival.reader.schema):
            # A repaired line is read by its file's header, and the file may be gone by then.
            details["columns"] = [
                name for name in arrival.reader.schema.names if name not in details.get(FROM_FOLDERS, ())
            ]
        _verify_unchanged(arrival, details)
        was_read = LAST_ROWS in details
        if FIRST_ROWS in details and not was_read:
            details[LAST_ROWS] = last.digests
        if lookout:
            lookout.end(details, last, was_read)
        if self._start.run.project.sensitive_in(self._start.table):
            self._mask(arrival, details)
        self._record(arrival, details, rows=parses.passed - good, bad_lines=parses.failed - bad)

    def finish(self) -> None:
        counts = self._batch.counts
        counts.quarantined = self._parses.failed
        counts.source_rows = counts.rows_in = self._parses.passed + self._parses.failed
        self._batch.verdict.rules = [self._parses]
        self._supersede_reread_lines()

    def _mask(self, arrival: Arrival, details: dict[str, Any]) -> None:
        if "titles" in details:
            details["titles"] = [MASK] * len(details["titles"])
        if "waiting_text" in details:
            WaitingLines(self._start.run.lake.root, self._start.table).keep(arrival.sha256, details["waiting_text"])
            details["waiting_text"] = MASK

    def _record(self, arrival: Arrival, details: dict[str, Any], **counts: int) -> None:
        batch, start, position = self._batch, self._start, self._batch.position
        facts = {"sha256": arrival.sha256, "details": json.dumps(details, ensure_ascii=False), **counts}
        batch.logs[FILES].append(file_row(start, position.batch, position.generation, arrival.file, "loaded", **facts))
        if details.get("tail") == "waiting":
            batch.notes.append(waiting_note(arrival.file, details))
        if arrival.repeat:
            about = {"path": arrival.file.name, "arrival": arrival.how}
            batch.logs[EVENT_LOG].append(
                events.event(start.run, start.table, position.batch, "file_repeated", arrival.repeat, about, "WARN")
            )

    @cached_property
    def _session(self) -> Session:
        return self._stack.enter_context(Session.of(self._start.run.project))

    def _rescued(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if c.RESCUED not in self._types or not rows.num_rows:
            return rows
        extra = rows.select([name for name in rows.schema.names if name.lower() not in self._types])
        if not extra.num_columns:
            return rows
        with self._session.lent(pa.table(extra)) as name:
            sql = f"SELECT {rescue_sql(extra.schema, range(extra.num_columns), name)} FROM {name}"
            rescued = self._session.read(sql, Subject(self._start.table.name, None))[0]
        return rows.append_column(c.RESCUED, rescued.combine_chunks())

    def _ids_in_line_order(self, chunk: Chunk) -> tuple[pa.Array, pa.Array]:
        """Those of the held lines, and those of the rows. A line that is replayed keeps its place by its id."""
        lines = np.concatenate([np.array([line.number for line in chunk.bad_lines], np.int64), chunk.lines.to_numpy()])
        ids = self._batch.take_ids(pa.record_batch({"line": lines}))
        ids = ids.take(np.argsort(np.argsort(lines, kind="stable"))) if chunk.bad_lines else ids
        return ids[: len(chunk.bad_lines)], ids[len(chunk.bad_lines) :]

    def _holding_decided(self, arrival: Arrival) -> Callable[[Chunk], Chunk]:
        """A held last line is read again when its file grows. If it has been dealt with, it is held once more."""
        load = arrival.after
        if not load or load.facts.get("tail") != "held":
            return lambda chunk: chunk
        tails = held.read(self._start.run.lake, self._start.table).filter(_is_tail_of(load))
        numbers, is_erased = tails[c.SOURCE_LINE].to_pylist(), not tails.num_rows
        if not is_erased and {"replayed", "discarded"}.isdisjoint(tails[c.STATUS].to_pylist()):
            return lambda chunk: chunk

        def without(chunk: Chunk) -> Chunk:
            if not numbers:
                numbers.extend(sorted([*chunk.lines[:1].to_pylist(), *(one.number for one in chunk.bad_lines[:1])])[:1])
            again = pc.is_in(chunk.lines, pa.array(numbers, pa.int64()))
            own = chunk.rows.filter(again).drop_columns(arrival.reader.details.get(FROM_FOLDERS, []))
            rows = zip(chunk.lines.filter(again).to_pylist(), own.to_pylist(), strict=True)
            lines = [*(BadLine(at, as_line(row, load.facts), _DEALT_WITH) for at, row in rows), *chunk.bad_lines]
            lines = [
                BadLine(one.number, MASK, _ERASED) if is_erased and one.number in numbers else one for one in lines
            ]
            others = pc.invert(again)
            return Chunk(chunk.rows.filter(others), chunk.lines.filter(others), lines, chunk.details)

        return without

    def _stamped(self, file: LandedFile, rows: pa.RecordBatch, lines: pa.Array, ids: pa.Array) -> pa.RecordBatch:
        batch, count = self._batch, rows.num_rows
        name, at = pa.scalar(file.name, pa.string()), pa.scalar(batch.at, TIMESTAMP)
        stamps = [ids, pa.repeat(name, count), lines, pa.repeat(at, count)]
        return pa.RecordBatch.from_arrays([*rows.columns, *stamps], [*rows.schema.names, *PROVENANCE.names])

    def _hold(self, file: LandedFile, lines: Sequence[BadLine], ids: pa.Array) -> None:
        if not lines:
            return
        batch, result = self._batch, self._parses
        if self._start.run.project.sensitive_in(self._start.table):
            lines = [replace(line, reason=without_quoted_rows(line.reason)) for line in lines]
        reasons: dict[str, list[Any]] = {
            c.RAW: [line.text for line in lines],
            c.FAILED_RULES: [[result.name]] * len(lines),
            c.REASON: [f"line {line.number} of {file.name}: {line.reason}" for line in lines],
        }
        rows = self._stamped(file, pa.record_batch(reasons), pa.array([line.number for line in lines]), ids)
        batch.attempt.hold(held.opened(rows, self._held_schema, batch.position.batch, batch.at))
        if not result.failed:
            batch.notes.append(f"The first line held is {reasons[c.REASON][0]}.")
        result.failed += len(lines)
        shown = partial(self._start.run.project.sensitive_in(self._start.table).value, c.RAW)
        result.sample += [
            {
                c.SOURCE_FILE: file.name,
                c.SOURCE_LINE: one.number,
                "text": shortened(shown(one.text)),
                "problem": one.reason,
            }
            for one in lines[: SAMPLE_ROWS - len(result.sample)]
        ]

    def _supersede_reread_lines(self) -> None:
        """A last line that was held has been read again, now that its file has grown. In a rebuilt table, all have."""
        loads = [one.after for one in self._intake.files if one.after and one.after.facts.get("tail") == "held"]
        mended = [number for one in self._intake.files for number in one.mends]
        is_due = loads or mended or not self._start.built
        earlier = held.open_rows(self._start.run.lake, self._start.table) if is_due else None
        if not earlier:
            return
        is_reread = pc.field(c.ROW_ID).isin(pa.array(mended, pa.int64()))
        if not self._start.built:
            is_reread = pc.field(c.SOURCE_FILE).isin([one.file.name for one in self._intake.files])
        for load in loads:
            is_reread |= _is_tail_of(load)
        closed = held.closed(earlier.filter(is_reread), "superseded", self._batch.at)
        self._batch.attempt.change(held.together(self._batch.attempt.take_held(), closed))


def _is_tail_of(load: Record) -> pc.Expression:
    is_its = (pc.field(c.SOURCE_FILE) == load.path) & (pc.field(c.BATCH) == load.batch)
    return is_its & (pc.field(c.SOURCE_LINE) >= load.facts["next_line"])


def _chunks(arrival: Arrival) -> Iterator[Chunk]:
    """A last line with no line end is read again when its file grows. If it was loaded then, it is left out here."""
    earlier = arrival.after.facts if arrival.after and not arrival.rereads_tail else {}
    loaded = earlier["next_line"] if earlier.get("tail") == "row" else None
    try:
        for chunk in arrival.new_rows.chunks():
            if loaded is None:
                yield chunk
                continue
            is_new = pc.not_equal(chunk.lines, loaded)
            bad_lines = [line for line in chunk.bad_lines if line.number != loaded]
            yield replace(chunk, rows=chunk.rows.filter(is_new), lines=chunk.lines.filter(is_new), bad_lines=bad_lines)
    except (Refused, OSError) as error:
        raise LeaveOut(arrival.file, why_refused(error)) from error


def _verify_unchanged(arrival: Arrival, details: dict[str, Any]) -> None:
    """A file of lines may have grown meanwhile, unless that could have been the rest of its last row."""
    if not arrival.is_gone and arrival.file.has_changed():
        may_grow = "next_line" in details and details.get("tail") != "row"
        if not (may_grow and arrival.content and arrival.content.is_intact()):
            raise LeaveOut(arrival.file, None)


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The writer has a cost for each batch, so those of small files are joined."""
    pending: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        pending.append(batch)
        rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
        if rows >= _FEW_ROWS or size >= 1 << 22:
            yield pa.concat_batches(pending) if pending[1:] else batch
            pending, rows, size = [], 0, 0
    if pending:
        yield pa.concat_batches(pending)
