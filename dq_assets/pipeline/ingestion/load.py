"""Streaming deliveries into a bronze table, as one batch."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.layout import rescue_sql
from dq_assets.engines.samples import SAMPLE_ROWS, shortened
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.flows.load_order import next_sequence
from dq_assets.pipeline.ingestion.columns import Intake
from dq_assets.pipeline.ingestion.file_log import file_row
from dq_assets.pipeline.ingestion.restatement import Restatement
from dq_assets.pipeline.ingestion.stored_rows import following_lines
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runs import Outcome
from dq_assets.pipeline.sensitive_names import record_first_columns
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.strategies.append import Append
from dq_assets.pipeline.strategies.replace import Replace
from dq_assets.sources.base import Delivery, Listed, Loader, without_quoted_rows
from dq_assets.sources.column_types import last_types, type_facts, types_of
from dq_assets.sources.cut_off import place_key
from dq_assets.sources.history import CHECKPOINT, KEEPS, LACKS, RESTATES, WHILE_RECALLED, WITHDRAWS, History, Record
from dq_assets.sources.live_rows import live_rows
from dq_assets.sources.rows import BadLine, Chunk
from dq_assets.spec import columns as c
from dq_assets.spec.types import TIMESTAMP, is_number
from dq_assets.spec.values import conform
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage import held
from dq_assets.storage.metering import count_read
from dq_assets.storage.state import Counts, RuleResult, Shape
from dq_assets.storage.system_tables import EVENT_LOG, FILES

PROVENANCE = pa.schema(
    [(c.ROW_ID, pa.int64()), (c.SOURCE_FILE, pa.string()), (c.SOURCE_LINE, pa.int64()), (c.INGESTED_AT, TIMESTAMP)]
)
_FEW_ROWS = 1 << 13


def load_deliveries(start: Start, intake: Intake, loader: Loader, history: History) -> Outcome:
    notes = record_first_columns(start, intake)
    batch = Batch(start, "update", from_nothing=not start.built)
    batch.notes += notes
    batch.checkpoint.shape, batch.facts["sequence"] = (
        Shape(kind=start.table.kind.value),
        next_sequence(start.run, start.table),
    )
    batch.verdict.new_columns, batch.verdict.schema_changes = intake.new_columns, list(intake.missing)
    loading = {delivery.place.key for delivery in intake.deliveries}
    batch.state.refused = [cause for cause in batch.state.refused if place_key(cause) not in loading]
    with Load(batch, intake, loader, history) as load:
        rows = _gathered(rows for delivery in intake.deliveries for rows in load.rows_of(delivery))
        outcome = batch.commit((Append if start.built else Replace)(schema=load.schema, added=rows), load.conclude)
    if not start.run.is_dry:
        loader.after_commit()
    return outcome


class Load(ExitStack):
    """Gives each delivery's rows their ids and provenance. The batch gets its held lines and its record."""

    def __init__(self, batch: Batch, intake: Intake, loader: Loader, history: History) -> None:
        super().__init__()
        self._history, self._last_types = history, last_types(history)
        self._batch, self._start, self._intake, self._loader = batch, batch.start, intake, loader
        self.schema = pa.schema([*intake.schema, *PROVENANCE, *intake.versions])
        self._types = {field.name.lower(): field.type for field in intake.schema}
        self._held_schema = held.quarantine_schema(self.schema)
        [rule] = batch.start.table.rules
        self._parses = RuleResult(name=rule.name, action=rule.action.value)
        batch.attempt.hold(pa.RecordBatch.from_pylist([], self._held_schema))

    def rows_of(self, delivery: Delivery) -> Iterator[pa.RecordBatch]:
        place, parses = delivery.place, self._parses
        good, bad = parses.passed, parses.failed
        details = {"arrival": delivery.how, "format": None, **delivery.reader.details, **delivery.facts}
        details["delivery"] = len(self._history.in_order) + len(self._batch.logs[FILES]) + 1
        details["first_row_id"] = self._batch.ids.next
        if delivery.checkpoint is not None:
            details[CHECKPOINT] = delivery.checkpoint.model_dump(mode="json", by_alias=True)
        if numbers := [field.name.lower() for field in delivery.reader.schema if is_number(field.type)]:
            details["number_columns"] = numbers
        if lacking := self._intake.lacking.get(place):
            details[LACKS] = lacking
        details |= self._type_facts(delivery)
        if self._history.recalled:
            details[WHILE_RECALLED] = sorted(self._history.recalled)
        for chunk in self._new_chunks(delivery, details):
            held_ids, ids = self._ids_in_line_order(chunk)
            self._hold(place, chunk.bad_lines, held_ids)
            parses.passed += chunk.rows.num_rows
            count_read(chunk.rows)
            rows = self._with_provenance(place, chunk.rows, chunk.lines, ids)
            if delivery.version is not None:
                rows = rows.append_column(c.SNAPSHOT_VERSION, pa.repeat(delivery.version, rows.num_rows))
            yield conform(rows, self.schema)
            self._start.run.progress(self._start.table.name, f"{parses.passed:,} rows, {place.name.rpartition('/')[2]}")
        self._record(delivery, details, rows=parses.passed - good, bad_lines=parses.failed - bad)

    def conclude(self) -> None:
        batch, read = self._batch, self._parses.passed + self._parses.failed
        batch.count({self._start.table.name: Counts(source_rows=read, rows_in=read, quarantined=self._parses.failed)})
        batch.verdict.rules = [self._parses]
        # In a table that is built again, all the lines have been read again.
        names = [one.place.name for one in self._intake.deliveries]
        is_reread = (
            self._loader.superseded_lines(self._intake.deliveries)
            if self._start.built
            else pc.field(c.SOURCE_FILE).isin(names)
        )
        changed = self._follow_withdrawals()
        if is_reread is not None and (earlier := held.open_rows(self._start.run.lake, self._start.table)):
            is_other = ~pc.field(c.ROW_ID).isin(changed[c.ROW_ID].combine_chunks())
            changed = held.together(changed, held.closed(earlier.filter(is_reread & is_other), "superseded", batch.at))
        if changed:
            batch.attempt.change(held.together(batch.attempt.take_held(), changed))

    def _type_facts(self, delivery: Delivery) -> dict[str, Any]:
        own = {name: dtype for name, dtype in types_of(delivery.reader.schema).items() if name in self._types}
        stored = self._start.built.schema if self._start.built and self._history.in_order else None
        before, self._last_types = self._last_types, own
        return type_facts(own, before, stored)

    def _new_chunks(self, delivery: Delivery, details: dict[str, Any]) -> Iterator[Chunk]:
        chunks = (replace(chunk, rows=self._rescued(chunk.rows)) for chunk in self._loader.chunks(delivery, details))
        if not (delivery.replaces or delivery.is_snapshot or delivery.is_copy):
            return chunks
        schema, copies = self._intake.schema, [one for one in self._intake.deliveries if one.is_copy]
        restatement = Restatement(self._start, self._history, schema, delivery, details, self._batch.notes, copies)
        return restatement.new_chunks(chunks, self._batch.attempt.folder / "spool")

    def _follow_withdrawals(self) -> pa.Table:
        """Notes it if the batch changes which earlier rows count. Gives the held lines that close or open with that."""
        batch, earlier = self._batch, self._history
        loads = [Record(**{name: row[name] for name in Record.__dataclass_fields__}) for row in batch.logs[FILES]]
        facts = {RESTATES, WITHDRAWS, *([KEEPS] if batch.checkpoint.withdrawn_in else [])}
        if all(facts.isdisjoint(load.facts) for load in loads):
            return self._held_schema.empty_table()
        history = History([*earlier.in_order, *loads])
        before, after = (live_rows(history, earlier.recalled, last) for last in (batch.number - 1, batch.number))
        if (before.withdrawn, before.recalled) != (after.withdrawn, after.recalled):
            batch.checkpoint.withdrawn_in = batch.number
        return following_lines(self._start, history, before, after, batch.at)

    def _record(self, delivery: Delivery, details: dict[str, Any], **counts: int) -> None:
        batch, start, checkpoint = self._batch, self._start, self._batch.checkpoint
        facts = {"sha256": delivery.sha256, "details": json.dumps(details, ensure_ascii=False), **counts}
        batch.logs[FILES].append(
            file_row(start, checkpoint.batch, checkpoint.generation, delivery.place, "loaded", **facts)
        )
        batch.notes += self._loader.notes(delivery, details)
        if delivery.loss:
            batch.notes.append(delivery.loss)
            about = {"path": delivery.place.name}
            batch.logs[EVENT_LOG].append(
                events.event(start.run, start.table, checkpoint.batch, "source_gap", delivery.loss, about, "WARN")
            )
        if delivery.repeat:
            about = {"path": delivery.place.name, "arrival": delivery.how}
            batch.logs[EVENT_LOG].append(
                events.event(start.run, start.table, checkpoint.batch, "file_repeated", delivery.repeat, about, "WARN")
            )

    @cached_property
    def _session(self) -> Session:
        return self.enter_context(Session.of(self._start.run.project))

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
        ids = self._batch.ids.for_rows(len(lines))
        ids = ids.take(np.argsort(np.argsort(lines, kind="stable"))) if chunk.bad_lines else ids
        return ids[: len(chunk.bad_lines)], ids[len(chunk.bad_lines) :]

    def _with_provenance(self, place: Listed, rows: pa.RecordBatch, lines: pa.Array, ids: pa.Array) -> pa.RecordBatch:
        batch, count = self._batch, rows.num_rows
        name, at = pa.scalar(place.name, pa.string()), pa.scalar(batch.at, TIMESTAMP)
        provenance = [ids, pa.repeat(name, count), lines, pa.repeat(at, count)]
        return pa.RecordBatch.from_arrays([*rows.columns, *provenance], [*rows.schema.names, *PROVENANCE.names])

    def _hold(self, place: Listed, lines: Sequence[BadLine], ids: pa.Array) -> None:
        if not lines:
            return
        batch, result = self._batch, self._parses
        if self._start.run.project.sensitive_in(self._start.table):
            lines = [replace(line, reason=without_quoted_rows(line.reason)) for line in lines]
        reasons: dict[str, Any] = {
            c.RAW: [line.text for line in lines],
            c.FAILED_RULES: [[result.name]] * len(lines),
            c.REASON: [f"line {line.number} of {place.name}: {line.reason}" for line in lines],
        }
        for field in (field for field in self._intake.schema if field.name in lines[0].values):
            reasons[field.name] = pa.array([line.values[field.name] for line in lines], field.type)
        rows = self._with_provenance(place, pa.record_batch(reasons), pa.array([line.number for line in lines]), ids)
        batch.attempt.hold(held.opened(rows, self._held_schema, batch.checkpoint.batch, batch.at))
        if not result.failed:
            batch.notes.append(f"The first line held is {reasons[c.REASON][0]}.")
        result.failed += len(lines)
        shown = partial(self._start.run.project.sensitive_in(self._start.table).value, c.RAW)
        result.sample += [
            {
                c.SOURCE_FILE: place.name,
                c.SOURCE_LINE: one.number,
                "text": shortened(shown(one.text)),
                "problem": one.reason,
            }
            for one in lines[: SAMPLE_ROWS - len(result.sample)]
        ]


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
