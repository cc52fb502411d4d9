"""Bringing a table's record of its inferred types up to date with its files.

The type of a column, or of a part of one, is settled by the first batch in which that has a value. Later batches only
add fields to structs.
Only a recall of the rows that settled it has it inferred again.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dq_assets.engines.catalog import Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import Refused
from dq_assets.pipeline.inferred_types.evidence import Evidence, Found, in_use
from dq_assets.pipeline.inferred_types.hints import as_written, type_of, with_types
from dq_assets.pipeline.inferred_types.survey import Sample, Surveyor
from dq_assets.pipeline.moves.own_files import as_in_lake
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.rules.null_values import nulled
from dq_assets.sources.base import Delivery
from dq_assets.sources.files.reader import STRINGS
from dq_assets.sources.history import History, read_history
from dq_assets.sources.live_rows import live_rows
from dq_assets.spec.columns import RESCUED, is_reserved
from dq_assets.spec.files import Files
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.spec.types import is_number, sql_name
from dq_assets.spec.values import conform
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.state import Checkpoint, InferredType, InferredTypes

Span = tuple[int, int]
"""The ids of an ingested table from the first up to, but without, the second."""


def with_new_types(start: Start) -> Start:
    """The start with the types that its source's new rows have settled. They commit with its batch."""
    table, checkpoint = start.table, start.state.checkpoint
    if not (table.inference and (source := start.inputs.get(table.streams[0].source))):
        return start
    recorded = checkpoint.inferred
    if (recorded.next_row_id, recorded.recalled) != (source.checkpoint.next_row_id, source.checkpoint.recalled):
        with start.session() as session:
            loaded = _loaded(start.run, table, source.snapshot, source.checkpoint)
            recorded = _Inferrer.of(session, start.run.project, table, loaded).advanced(
                recorded, source.snapshot.schema
            )
    state = start.state.model_copy(update={"checkpoint": checkpoint.model_copy(update={"inferred": recorded})})
    return replace(start, table=with_types(table, recorded), state=state)


def with_coming_types(run: Run, session: Session, table: Table, schema: pa.Schema, new: Sequence[Delivery]) -> Table:
    """The table with the types that it will have once its source has loaded these, and so has that schema."""
    source, lake = as_in_lake(run, run.project.tables[table.streams[0].source]).name, run.lake
    checkpoint, stored = lake.state(source).checkpoint, lake.open(source)
    loaded = replace(_loaded(run, table, stored if checkpoint.batch else None, checkpoint), coming=new)
    inferrer = _Inferrer.of(session, run.project, table, loaded)
    return with_types(table, inferrer.advanced(lake.state(table.name).checkpoint.inferred, schema))


def types_in(session: Session, project: Project, table: Table, rows: Rows) -> Table:
    """The table with the types of rows that are in no lake."""
    assert table.inference is not None
    surveyor = Surveyor(session, project.forms_of(table), table.inference.as_strings)
    sample = Sample(rows.scan, [{"format": _files_of(project, table).format, STRINGS: []}])
    found = surveyor.survey(sample, _text_columns(rows.schema))
    columns = {name.lower(): InferredType(name=name, type=sql_name(one.type)) for name, one in found.items()}
    return with_types(table, InferredTypes(columns=columns))


@dataclass(frozen=True)
class _Loaded:
    """The rows of an ingested table."""

    options: Files
    stored: Snapshot | None
    checkpoint: Checkpoint
    history: History
    coming: Sequence[Delivery] = ()
    """They count as one more row after the stored ones."""

    @property
    def end(self) -> int:
        return self.checkpoint.next_row_id + bool(self.coming)

    def ids_of(self, deliveries: set[int]) -> IdSet:
        return IdSet.union(IdSet.of(load.ids) for at, load in enumerate(self.history.in_order, 1) if at in deliveries)

    def sample(self, span: Span) -> Sample:
        """Without the rows that are recalled."""
        history, recalled = self.history, self.checkpoint.recalled
        loads = [load for at, load in enumerate(history.in_order, 1) if at not in recalled and load.ids]
        coming = self.coming if span[1] > self.checkpoint.next_row_id else ()
        details = [{STRINGS: [], **one.reader.details} for one in coming]
        own = [load.facts for load in loads if load.ids.start < span[1] and span[0] < load.ids.stop] + details
        gone = live_rows(history, recalled, self.checkpoint.batch).recalled if recalled else None

        def scan(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            schema = pa.schema([(name, pa.string()) for name in names])
            if self.stored and (known := [name for name in names if name in self.stored.schema.names]):
                batches = Rows.among(self.stored, IdSet.of(range(*span)), gone).scan(known)
                yield from (nulled(conform(rows, schema), self.options) for rows in batches)
            for delivery, facts in zip(coming, details, strict=True):
                yield from (conform(rows, schema) for rows in _rows_of(delivery, facts))

        # A repaired line has an id outside of any load.
        return Sample(scan, own or [{"format": load.facts.get("format"), STRINGS: []} for load in loads[-1:]])


@dataclass(frozen=True)
class _Inferrer:
    table: Table
    loaded: _Loaded
    surveyor: Surveyor
    adds_fields: bool

    @classmethod
    def of(cls, session: Session, project: Project, table: Table, loaded: _Loaded) -> "_Inferrer":
        assert table.inference is not None
        surveyor = Surveyor(session, project.forms_of(table), table.inference.as_strings)
        return cls(table, loaded, surveyor, project.tables[table.streams[0].source].on_new_columns == "add")

    def advanced(self, recorded: InferredTypes, schema: pa.Schema) -> InferredTypes:
        loaded, columns = self.loaded, dict(recorded.columns)
        changed = loaded.ids_of(set(recorded.recalled) ^ set(loaded.checkpoint.recalled))
        texts = {name.lower(): name for name in _text_columns(schema)}
        for key, one in recorded.columns.items():
            if any(changed & IdSet.of(range(*span)) for span in one.spans):
                columns[key] = self._after_recall(one) if key in texts else InferredType(name=one.name, spans=one.spans)
        unseen = [key for key in texts if key not in columns or (changed and not columns[key].type)]
        # Text takes any value, so such a column is not read again.
        seen = [key for key in texts if key not in unseen and columns[key].type != sql_name(pa.string())]
        for keys, span in ((unseen, (1, loaded.end)), (seen, (recorded.next_row_id, loaded.end))):
            growing = [texts[key] for key in keys if key in columns and "<" in columns[key].type]
            for name, evidence in self._survey([texts[key] for key in keys], span, growing).items():
                before = columns.get(name.lower(), InferredType(name=name))
                columns[name.lower()] = self._advised(self._after(before, evidence, span), evidence)
        update = {"columns": columns, "next_row_id": loaded.end, "recalled": loaded.checkpoint.recalled}
        return recorded.model_copy(update=update)

    def _survey(self, names: Sequence[str], span: Span, growing: Sequence[str] = ()) -> dict[str, Evidence]:
        return self.surveyor.survey(self.loaded.sample(span), names, growing) if names and span[0] < span[1] else {}

    def _after(self, before: InferredType, evidence: Evidence, span: Span) -> InferredType:
        if not evidence.found:
            return before
        dtype = sql_name(evidence.grown(type_of(before.type), self.adds_fields) if before.type else evidence.type)
        spans = list(dict.fromkeys([*before.spans, span]))
        return before if dtype == before.type else before.model_copy(update={"type": dtype, "spans": spans})

    def _after_recall(self, before: InferredType) -> InferredType:
        """As it would be had the recalled rows never come, except that no number gets a narrower type."""
        name = before.name
        now = InferredType(name=name, spans=before.spans)
        for span in before.spans:
            evidence = self._survey([name], span, [name])[name]
            if evidence.found and not now.type and before.type:
                now.type = sql_name(_widest(evidence, type_of(before.type)))
            now = self._after(now, evidence, span)
        if now.type and pa.types.is_nested(type_of(now.type)):
            # Later rows may have a field that a recalled one brought first.
            span = 1, self.loaded.end
            now = self._after(now, self._survey([name], span, [name])[name], span)
        return now

    def _advised(self, column: InferredType, evidence: Evidence) -> InferredType:
        """With the hints under which the rows that do not fit would, and all the others still do."""
        own = with_types(self.table, InferredTypes(columns={column.name.lower(): column})).inferred
        if not (column.type and (typed := own.get(column.name.lower()))):
            return column
        misfits = evidence.misfits(typed.column.dtype)
        paths = [path for path in misfits if not any(path[: len(one)] == one for one in typed.hinted)][:8]
        if not all(evidence.at(path).found & Found.TEXT for path in paths):
            evidence = self._survey([column.name], (1, self.loaded.end))[column.name]
        hints = {as_written((column.name, *path)): sql_name(in_use(evidence.at(path).type)) for path in paths}
        return column.model_copy(update={"advice": column.advice | hints})


def _widest(evidence: Evidence, before: pa.DataType) -> pa.DataType:
    """The type of the evidence, but with the earlier type of each number that still fits that."""
    dtype = evidence.type
    if pa.types.is_struct(dtype) and pa.types.is_struct(before):
        types = {one.name.lower(): one.type for one in before}
        keys = [one.name.lower() for one in dtype]
        widest = (_widest(evidence.fields[key][1], types.get(key, pa.null())) for key in keys)
        return pa.struct(map(pa.Field.with_type, dtype, widest))
    if pa.types.is_list(before) and pa.types.is_list(dtype) and evidence.items:
        return pa.list_(_widest(evidence.items, before.value_type))
    return before if is_number(before) and not list(evidence.misfits(before)) else dtype


def _loaded(run: Run, table: Table, stored: Snapshot | None, checkpoint: Checkpoint) -> _Loaded:
    source = as_in_lake(run, run.project.tables[table.streams[0].source])
    history = read_history(run.lake, source, checkpoint.generation) if stored else History()
    return _Loaded(_files_of(run.project, table), stored, checkpoint, history)


def _files_of(project: Project, table: Table) -> Files:
    files = project.tables[table.streams[0].source].body
    assert isinstance(files, Files)
    return files


def _rows_of(delivery: Delivery, details: dict[str, Any]) -> Iterator[pa.RecordBatch]:
    """A file that cannot be read is left to the run, which refuses it."""
    with suppress(Refused, OSError):
        for chunk in delivery.reader.chunks():
            details |= chunk.details
            yield chunk.rows


def _text_columns(schema: pa.Schema) -> list[str]:
    return [one.name for one in schema if one.type == pa.string() and not is_reserved(one.name) and one.name != RESCUED]
