"""What only an ingested table needs in a recovery, as no other table has its rows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.audit.files import among
from dq_assets.maintenance.recovery.landing import Landing, Reread, Row
from dq_assets.pipeline.ingestion.stored_rows import read_again, with_other_status
from dq_assets.pipeline.integrity.checksums import own_rows, read_log
from dq_assets.pipeline.integrity.expected import Expected
from dq_assets.pipeline.records.ledger import (
    GONE,
    Line,
    batches_of,
    generation_lines,
    logged_ids,
    since_recount,
    sums_by_batch,
)
from dq_assets.pipeline.start import Start
from dq_assets.quarantine.replay_lines import rows_of_replayed
from dq_assets.sources.earlier_recalls import logged_recalls
from dq_assets.sources.history import INCOMPLETE, RESTATES, WITHDRAWS, History, Record, in_order
from dq_assets.sources.live_rows import Members, live_rows
from dq_assets.spec import columns as c
from dq_assets.spec.files import Files
from dq_assets.spec.types import union
from dq_assets.spec.values import conform
from dq_assets.storage import held
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.delta.salvage import Rows
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.system_tables import FILES, LEDGER


@dataclass
class Bronze:
    start: Start
    """Of a dry run."""
    expected: Expected
    found: Rows
    """The rows that the table's folder still has."""
    records: list[Row] = field(init=False)
    """Its loads, for system.files."""
    _rereads: dict[int, Reread | None] = field(default_factory=dict)

    def find_records(self, target: Snapshot | None, lines: pa.Table) -> list[str]:
        """From system.files, the ledger's copy, or else the rows. Gives the files that might be loaded again."""
        lake, table, generation = self.expected.lake, self.start.table, self.start.state.checkpoint.generation
        self.records = read_log(lake, FILES, table, generation)
        if not self.expected.are_logged(FILES, self.records):
            texts = lake.read_system(LEDGER, table.name, ["loads"], f"generation = {generation}")[0].drop_null()
            loads = (*self.records, *(one for text in texts.to_pylist() for one in json.loads(text)))
            self.records = list({(one["batch"], one["path"], one["sha256"]): one for one in loads}.values())
        derived, unsure = list[Row](), list[str]()
        if not (target is None or target.damaged_files() or c.SOURCE_FILE not in target.schema.names):
            # The ledger may be as old as system.files, and the table ahead of both.
            derived, unsure = self._landing.records_from_rows(target, lines, _history_of(self.records))
        self.records += derived
        self._find_withdrawals(bool(derived))
        self._mark_incomplete(lines)
        return unsure

    def candidates(self, lines: pa.Table) -> Iterator[Rows]:
        """The rows found, with those that they lack read again; and then with all read again that can be."""
        ids = np.sort(ids_of(self.found))
        lacking = [load for load in self._loads if (own := among(ids, load)).stop - own.start < (load.rows or 0)]
        for loads, prefers_files in ((lacking, False), (self._loads, True)):
            parts = [again.rows for load in loads if (again := self._reread(load))]
            parts += self._replayed(lines, reduce(union, (part.schema for part in parts), self.found.schema))
            yield self._joined(parts, prefers_files)

    def nearest(self, candidates: list[Rows]) -> tuple[Rows, list[int]]:
        """Of rows that are not all right, those of which the fewest whole batches differ. Also those batches."""
        erased = sum(line["deleted"] for line in self._lines if line["kind"] == "forget")
        if self.start.state.contents.has_erasure and not 0 < erased <= len(self._gone):
            # Nothing says any more which of the files' rows were erased.
            candidates = [self._joined([], prefers_files=False)]
        return min(((rows, self._differing(rows)) for rows in candidates), key=lambda one: len(one[1]))

    def _differing(self, rows: Rows) -> list[int]:
        if not self._lines:
            return []
        batches = batches_of(self._lines, ids_of(rows))
        sums = sums_by_batch(batches, np.concatenate([np.empty(0, np.uint64), *map(row_hashes, rows.scan())]))
        counts, first = (
            np.bincount(batches, minlength=self._lines[-1]["batch"] + 1),
            self.start.state.contents.retyped_in,
        )
        whole = (line for line in self._lines if line["batch"] >= first and counts[line["batch"]] == line["written"])
        return [line["batch"] for line in whole if line["checksum"] not in (None, sums.get(line["batch"], 0))]

    def with_held_lines(self, found: pa.Table) -> pa.Table:
        """With those that they lack read again. A last line is superseded once its file has been read on."""
        tails, checkpoint = read_again(self._history).ids, self.start.state.checkpoint
        for load in self._loads:
            own = among(np.sort(found[c.ROW_ID].to_numpy()), load)
            # An erasure may have taken a line, or a value in it, and leaves no record of which.
            is_lacking = own.stop - own.start < (load.bad_lines or 0) and not self.start.state.contents.has_erasure
            if is_lacking and (again := self._reread(load)):
                is_new = pc.invert(pc.is_in(again.held[c.ROW_ID], found[c.ROW_ID].combine_chunks()))
                found = held.together(again.held.filter(is_new), found)
            if load.ids.stop - 1 in tails:
                is_tail = (pc.field(c.ROW_ID) == load.ids.stop - 1) & (pc.field(c.STATUS) == "open")
                closed = held.closed(found.filter(is_tail), "superseded", self._landing.times.get(load.batch))
                found = held.together(found.filter(~is_tail), closed)
        live = live_rows(self._history, checkpoint.recalled, checkpoint.batch)
        is_open, at = pc.field(c.STATUS) == "open", self._landing.times.get(checkpoint.withdrawn_in)
        closed = with_other_status(self.start, found.filter(is_open), live, at)
        return held.together(found.filter(~pc.field(c.ROW_ID).isin(closed[c.ROW_ID].combine_chunks())), closed)

    def absent(self, rows: Rows, lines: pa.Table) -> dict[str, np.ndarray]:
        """By file, the ids that its loads gave out and that are now nowhere, and not on record as gone."""
        present = np.sort(np.concatenate([ids_of(rows), lines[c.ROW_ID].to_numpy(), self._gone]))
        absent: dict[str, np.ndarray] = {}
        for load in self._loads:
            if len(ids := np.setdiff1d(np.arange(load.ids.start, load.ids.stop), present[among(present, load)])):
                absent[load.path] = np.concatenate([absent.get(load.path, ids[:0]), ids])
        return absent

    def _find_withdrawals(self, has_derived: bool) -> None:
        """Brings the checkpoint up to date, which may be older than the loads and the audit log."""
        checkpoint, loads = self.start.state.checkpoint, self._history.in_order
        logged = logged_recalls(self.expected.lake, self.start.table).items()
        recalls = {
            (one.path, one.first_row_id): stands for one, stands in logged if one.generation == checkpoint.generation
        }
        # Loads that were worked out from their rows may have other numbers, as those with no rows are not among them.
        kept = () if has_derived and recalls else checkpoint.recalled
        recalled = [at for at, load in enumerate(loads, 1) if recalls.get((load.path, load.ids.start), at in kept)]
        withdrew = [load.batch for load in loads if WITHDRAWS in load.facts or (has_derived and RESTATES in load.facts)]
        if recalled != checkpoint.recalled or max(withdrew, default=0) > checkpoint.withdrawn_in:
            checkpoint.recalled, checkpoint.withdrawn_in = recalled, checkpoint.batch + 1

    def _mark_incomplete(self, lines: pa.Table) -> None:
        """A row that a file kept from an earlier one cannot be read again under its id, but can be loaded anew."""
        body, state, history = self.start.table.body, self.start.state, self._history
        is_restated = isinstance(body, Files) and (body.snapshot or body.on_changed_file == "replace")
        if not is_restated or state.contents.has_erasure:
            return
        there = IdSet.of(np.concatenate([ids_of(self.found), lines[c.ROW_ID].to_numpy(), self._gone]))
        lacking = (load for load in self._loads if load.rows and IdSet.of(load.ids) - there)
        lost = IdSet.union(IdSet.of(load.ids) for load in lacking if not self._reread(load)) - there
        members = Members(history, state.checkpoint.recalled)
        for numbers in members.files(len(history.in_order)).values() if lost else ():
            if members.of(numbers) & lost:
                last = history.in_order[numbers[-1] - 1]
                own = next(one for one in self.records if (one["batch"], one["path"]) == (last.batch, last.path))
                own["details"] = json.dumps(last.facts | {INCOMPLETE: True})

    def _joined(self, parts: list[pa.Table], prefers_files: bool) -> Rows:
        schema = reduce(union, (part.schema for part in parts), self.found.schema)
        again = Rows(schema, lambda: (rows for part in parts for rows in part.to_batches()))
        first, second = (again, self.found) if prefers_files else (self.found, again)
        taken = np.concatenate([ids_of(first), self._gone])

        def scan() -> Iterator[pa.RecordBatch]:
            kept = (rows.filter(~np.isin(rows[c.ROW_ID].to_numpy(), self._gone)) for rows in own_rows(first.scan()))
            added = (rows.filter(~np.isin(rows[c.ROW_ID].to_numpy(), taken)) for rows in own_rows(second.scan()))
            return (conform(rows, schema) for rows in chain(kept, added))

        return Rows(schema, scan)

    def _replayed(self, lines: pa.Table, schema: pa.Schema) -> Iterator[pa.Table]:
        for line in self._lines:
            if line["kind"] == "replay" and line["written"]:
                at = self._landing.times[line["batch"]]
                own = lines.filter((pc.field(c.STATUS) == "replayed") & (pc.field(c.CLOSED_AT) == at))
                first = line["next_row_id"] - line["written"]
                rows = rows_of_replayed(self.start, schema, self._history, own.sort_by(c.ROW_ID), first, at)
                yield from [pa.table(rows)] if rows.num_rows == line["written"] else []

    def _reread(self, load: Record) -> Reread | None:
        if load.ids.start not in self._rereads:
            self._rereads[load.ids.start] = self._landing.reread(load, self._history)
        return self._rereads[load.ids.start]

    @cached_property
    def _landing(self) -> Landing:
        return Landing(replace(self.start, run=replace(self.start.run, is_dry=True)), self.found.schema or None)

    @cached_property
    def _lines(self) -> list[Line]:
        return since_recount(generation_lines(self.expected.lake, self.start.table))

    @cached_property
    def _history(self) -> History:
        return _history_of(self.records)

    @property
    def _loads(self) -> list[Record]:
        return [load for load in self._history.in_order if load.ids]

    @cached_property
    def _gone(self) -> np.ndarray:
        return logged_ids(self.expected.lake, self.start.table, self.start.state.checkpoint.generation, GONE)


def ids_of(rows: Rows) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *(part[c.ROW_ID].to_numpy() for part in own_rows(rows.scan()))])


def _history_of(records: list[Row]) -> History:
    return History(in_order(Record(status="loaded", **record) for record in records))
