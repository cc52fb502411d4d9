"""Replaying the lines that a bronze table could not parse, once they are repaired or an option mends them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import own_columns, with_line_repairs
from dq_assets.errors import Refused
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.ingestion.load import PROVENANCE
from dq_assets.pipeline.records.audit_entries import entries
from dq_assets.pipeline.runs import Outcome, Replayed
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.strategies.append import Append
from dq_assets.sources.files.layout.folder_columns import folder_values
from dq_assets.sources.files.reader import FROM_FOLDERS
from dq_assets.sources.files.repaired_lines import HeldLines, Record
from dq_assets.sources.history import History, read_history
from dq_assets.sources.rows import BESIDE_LINES
from dq_assets.spec import columns as c
from dq_assets.spec.files import Files
from dq_assets.storage import held
from dq_assets.storage.state import Counts, RuleResult


def replay_lines(start: Start, waiting: pa.Table, reason: str | None, details: Mapping[str, object]) -> Outcome:
    """A line gets a new id, so that readers take it, and the old one as its origin, so that it is not the newest."""
    table, stored = start.table, start.built
    assert stored is not None
    reader, rows, problems = _Reader(start, stored.schema), list[Record](), list[str | None]()
    places, is_tried, notes = [c.ROW_ID, c.SOURCE_FILE, c.SOURCE_LINE, c.BATCH], [], []
    for line in waiting.select([*places, *reader.beside.names, c.RAW, c.REASON, c.REPAIRS]).to_pylist():
        is_repaired, problem = bool(line[c.REPAIRS]), None
        is_tried.append(is_repaired or reader.of(line).may_be_mended(line[c.REASON]))
        try:
            rows += reader.rows(line) if is_tried[-1] else ()
        except Refused as refusal:
            # An option that was meant for other lines leaves this one as it was.
            is_tried[-1] = is_repaired
            problem = f"line {line[c.SOURCE_LINE]} of {line[c.SOURCE_FILE]}, as repaired: {refusal}"
        if is_tried[-1]:
            problems.append(problem)
    lines = waiting.filter(pa.array(is_tried, pa.bool_()))
    if unrepaired := waiting.num_rows - lines.num_rows:
        notes.append(
            f"{unrepaired:,} of the lines have no repair yet, and no option mends them. "
            f"See them: dq quarantine show {table.name}"
        )
    if not lines.num_rows:
        return Outcome(table.name, "unchanged", replayed=Replayed(still_open=unrepaired), notes=notes)
    batch, failed = Batch(start, "replay"), pa.array(problems, pa.string())
    batch.state.failure, batch.verdict.new_columns = start.state.failure, list(reader.new_columns)
    still_open, [rule] = len(failed) - failed.null_count, table.rules
    batch.verdict.rules = [RuleResult(name=rule.name, action=rule.action.value, passed=len(rows), failed=still_open)]
    batch.notes += [
        *notes,
        *(f"The first line that is still held is {one}." for one in failed.drop_null()[:1].to_pylist()),
    ]
    result = batch.replayed = Replayed(failed.null_count, still_open=still_open + unrepaired)
    batch.count(
        {table.name: Counts(source_rows=lines.num_rows, rows_in=len(rows) + still_open, quarantined=still_open)}
    )
    changed = held.with_values(
        lines,
        {
            c.STATUS: pc.if_else(failed.is_null(), "replayed", "open"),
            c.CLOSED_AT: pc.if_else(failed.is_null(), pa.scalar(batch.at, lines[c.CLOSED_AT].type), None),
            c.REASON: pc.coalesce(failed, lines[c.REASON]),
            c.REPLAYS: pc.add(lines[c.REPLAYS], failed.is_valid().cast(pa.int64())),
        },
    )
    batch.attempt.change(changed)
    with start.session() as session:
        before, after = lines.filter(failed.is_null()), with_line_repairs(session, changed.filter(failed.is_null()))
        batch.audit(
            "replay", reason, {**asdict(result), **details}, entries(session, start.run.project, table, before, after)
        )
    written = _with_provenance(batch, rows, reader.beside)
    return batch.commit(Append(schema=written.schema, added=[written]))


def rows_of_replayed(
    start: Start, stored: pa.Schema, history: History, lines: pa.Table, first_id: int, at: datetime
) -> pa.RecordBatch:
    """For a recovery: the rows that the replay of these lines wrote. The batch is not committed."""
    batch, reader, rows = Batch(start, "replay"), _Reader(start, stored, history), []
    batch.ids.next, batch.at = first_id, at
    for line in lines.to_pylist():
        with suppress(Refused):
            rows += reader.rows(line)
    return _with_provenance(batch, rows, reader.beside)


def unreadable_lines(start: Start, lines: pa.Table) -> list[str]:
    """A warning, if a replay would leave some of these repaired lines open."""
    assert start.built is not None
    reader, problems = _Reader(start, start.built.schema), []
    for line in lines.to_pylist():
        try:
            reader.records(line)
        except Refused as problem:
            problems.append(f"line {line[c.SOURCE_LINE]} of {line[c.SOURCE_FILE]}: {problem}")
    return [f"{len(problems):,} of the lines still cannot be read, such as {one}." for one in problems[:1]]


def _with_provenance(batch: Batch, rows: list[dict[str, Any]], beside: pa.Schema) -> pa.RecordBatch:
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in c.PROVENANCE]
    origin = [pa.field(c.ORIGIN_ROW_ID, pa.int64())] if rows else []
    own = [beside.field(name) if name in beside.names else (name, pa.string()) for name in names]
    schema = pa.schema([*own, *PROVENANCE, *origin])
    written = pa.RecordBatch.from_pylist([row | {c.INGESTED_AT: batch.at} for row in rows], schema)
    return written.set_column(schema.get_field_index(c.ROW_ID), c.ROW_ID, batch.ids.for_rows(len(written)))


class _Reader:
    """Fits a repaired line to the table's columns, as its file's other lines were."""

    def __init__(self, start: Start, stored: pa.Schema, history: History | None = None) -> None:
        self._mode = start.table.on_new_columns
        self._options = start.table.body if isinstance(start.table.body, Files) else Files("")
        self._columns = {name.lower(): name for name in own_columns(stored) if name != c.RESCUED}
        loads = (history or read_history(start.run.lake, start.table, start.state.checkpoint.generation)).in_order
        self._loads = {
            (load.path, load.batch): HeldLines(
                load.facts, load.facts.get("columns") or [*self._columns.values()], self._options
            )
            for load in loads
            if load.bad_lines
        }
        self.new_columns: dict[str, None] = {}
        beside = {name for load in self._loads.values() for name in load.facts.get(BESIDE_LINES, ())}
        self.beside = pa.schema([field for field in stored if field.name in beside])

    def of(self, line: Mapping[str, Any]) -> HeldLines:
        return self._loads.get((line[c.SOURCE_FILE], line[c.BATCH])) or HeldLines(
            {}, [*self._columns.values()], self._options
        )

    def rows(self, line: Mapping[str, Any]) -> list[Record]:
        place = {name: line[name] for name in (*self.beside.names, c.SOURCE_FILE, c.SOURCE_LINE)}
        place[c.ORIGIN_ROW_ID] = line[c.ROW_ID]
        return [record | place for record in self.records(line)]

    def records(self, line: Mapping[str, Any]) -> list[Record]:
        """Columns that were set win over the line's text, and do without it if they are all there."""
        load, repairs = self.of(line), json.loads(line[c.REPAIRS] or "{}")
        header, is_edited = load.header, c.RAW in repairs
        text = repairs.pop(c.RAW, line[c.RAW]) or ""
        if fixed := [name for name in self.beside.names if name in repairs]:
            raise Refused(f"{fixed[0]} says how it came, and cannot be set. Undo that repair")
        try:
            records = load.read(text, is_edited)
        except Refused as problem:
            unset = [name for name in header if name.lower() in self._columns and name.lower() not in repairs]
            if repairs and unset:
                raise Refused(f"{problem}. Repair {c.RAW}, or set {', '.join(unset)} too") from problem
            if not repairs:
                raise
            records = [{}]
        if repairs and records[1:]:
            raise Refused(f"it is several rows, which cannot all have the columns that were set. Set {c.RAW} alone")
        set_by_hand = {self._columns[name]: value for name, value in repairs.items() if name in self._columns}
        folders = {k: v for k, v in folder_values(line[c.SOURCE_FILE]).items() if k in load.facts.get(FROM_FOLDERS, ())}
        return [self._fitted(self._with_nulls(folders | record)) | set_by_hand for record in records]

    def _with_nulls(self, record: Record) -> Record:
        is_null = {name for name, value in record.items() if value and value.strip(" ") in self._options.nulls_of(name)}
        return record | dict.fromkeys(is_null)

    def _fitted(self, record: Record) -> Record:
        extra = {name: value for name, value in record.items() if name.lower() not in self._columns}
        if extra and self._mode == "fail":
            raise Refused(f'it has the new column "{next(iter(extra))}", and on_new_columns="fail"')
        self.new_columns |= dict.fromkeys(extra)
        if self._mode == "add":
            self._columns |= {name.lower(): name for name in extra}
        fitted = {self._columns[name.lower()]: value for name, value in record.items() if name.lower() in self._columns}
        if self._mode == "rescue" and (values := {name: value for name, value in extra.items() if value is not None}):
            fitted[c.RESCUED] = json.dumps(values, ensure_ascii=False, separators=(",", ":"))
        return fitted
