"""A batch, and the one commit that decides it."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import BATCH_ROWS
from dq_assets.engines.split import RowEvent
from dq_assets.pipeline.gates.all_held import follow_all_held
from dq_assets.pipeline.integrity.checksums import (
    SUMMED_COLUMNS,
    checksum_of,
    checksum_of_log,
    checksum_of_rewritten,
    essentials,
    follow_staged,
    own_rows,
)
from dq_assets.pipeline.lineage import by_labels
from dq_assets.pipeline.records import events
from dq_assets.pipeline.records.held_counts import COUNTED, Tally, staged_changes, tally, unresolved, write_changes
from dq_assets.pipeline.records.ledger import GONE, OF_THE_TABLE, REMOVED, new_lines
from dq_assets.pipeline.records.schema_changes import column_types, describe_changes
from dq_assets.pipeline.runs import Outcome, Replayed
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.strategies.base import Change, Write
from dq_assets.pipeline.year_limits import refuse_unreadable_years
from dq_assets.spec.columns import ORIGIN_ROW_ID, ROW_ID
from dq_assets.spec.rules import Constraint
from dq_assets.spec.tables import Kind
from dq_assets.spec.types import spelled_as
from dq_assets.spec.values import conform
from dq_assets.storage import held, staging
from dq_assets.storage.checksums import MODULUS, checksum
from dq_assets.storage.delta.external_files import Written, adopt
from dq_assets.storage.delta.row_ids import RowIds
from dq_assets.storage.delta.table import ATTEMPT, Snapshot
from dq_assets.storage.state import NEXT_REFRESH, Counts, Verdict
from dq_assets.storage.system_tables import AUDIT_LOG, BOOKKEEPING, EVENT_LOG, FILES, LEDGER, METRICS, ROW_LOG, SCHEMAS


class Batch:
    """The record of one attempt. It is sealed when the last row has gone to the writer, just before the commit."""

    def __init__(self, start: Start, kind: str, from_nothing: bool = False) -> None:
        self.start, self.kind, self._target = start, kind, start.target
        self.at = datetime.now(UTC)
        self.attempt = staging.Attempt(start.run.lake, start.table)
        self.counts = Counts()
        self.flows: dict[str, Counts] = {}
        """The counts of each flow that has rows in it."""
        self.newly_open: dict[str, int] = {}
        """Of a view, how many of the rows that its one flow holds are open."""
        self.notes: list[str] = []
        self.replayed: Replayed | None = None
        self.let_by: list[str] = []
        """The fail rules that would have stopped it, had their rows not been held on request."""
        self.logs: dict[str, list[events.Row]] = defaultdict(list)
        self.facts: events.Row = {}
        """Further columns of its line in the ledger."""
        self._entries: list[pa.Table] = []
        self._row_events: list[pa.Table] = []
        self._checksum = 0
        """Of the rows that it writes."""
        self.held_on_ledger: Tally | None = None
        """For a recovery, which cannot go by the quarantine."""
        self.state = start.state.model_copy(deep=True, update={"failure": None})
        self.checkpoint, self.contents = self.state.checkpoint, self.state.contents
        if not start.built:
            self._go_on_from_deleted_table()
        self.checkpoint.batch += 1
        self.checkpoint.attempt = self.attempt.id
        self.ids = RowIds(self.checkpoint.next_row_id)
        if from_nothing:
            self.checkpoint.generation, self.checkpoint.withdrawal = self.attempt.id, 0
            self.checkpoint.withdrawn_in, self.contents.has_all_versions = 0, True
            self.contents.checksums |= dict.fromkeys(SUMMED_COLUMNS, 0)
            self.contents.checksums.pop(start.table.versions_name, None)
            if earlier := self.contents.held_anew.pop(NEXT_REFRESH, None):
                self.contents.held_anew[self.number] = earlier
            self.contents.retyped_in, self.contents.is_to_rebuild = 0, False
        self._follow_revisions()
        self.contents.has_erasure |= kind == "forget"
        # The replay of a view is a refresh, which judges all its rows.
        is_replay = kind in ("replay", "correct") and start.table.kind is not Kind.MATERIALIZED
        self.verdict = self.state.verdict = Verdict(
            batch=self.number, at=self.at, is_replay=is_replay, run_id=start.run.id
        )
        if start.rule_set:
            self.verdict.rule_set, self.verdict.rules_version = start.rule_set.fingerprint, start.rule_set.version

    @property
    def number(self) -> int:
        return self.checkpoint.batch

    @property
    def is_from_nothing(self) -> bool:
        return self.checkpoint.generation == self.attempt.id

    def audit(
        self, action: str, reason: str | None, details: object, rows: pa.Table | None = None, **states: object
    ) -> None:
        """One entry for each of the `rows`, which are from `audit_entries`; with none, one for the whole."""
        start, schema = self.start, SCHEMAS[AUDIT_LOG]
        shared = events.audit_row(start.run, start.table, self.number, action, reason, details, **states)
        entries = pa.Table.from_pylist([shared], schema)
        if rows:
            entries = entries.take(np.zeros(rows.num_rows, np.int64))
            entries = pa.table(
                [(rows if name in rows.column_names else entries)[name] for name in schema.names], schema
            )
        self._entries.append(entries)

    def log_rows(self, event: RowEvent) -> None:
        start, schema = self.start, SCHEMAS[ROW_LOG]
        facts = {"generation": self.checkpoint.generation, "event": event.kind, "rule": event.rule}
        # An erasure takes its rows out of every table by itself.
        if event.kind in REMOVED and event.kind not in GONE and event.rows.num_rows:
            self.checkpoint.withdrawn_in = self.number
        for labels, rows in by_labels(event.rows):
            # The writer needs several times a line's size in memory.
            for group in (rows.slice(at, BATCH_ROWS) for at in range(0, rows.num_rows, BATCH_ROWS)):
                values = events.batch_row(start.run, start.table, self.number, **facts, **labels)
                line = pa.Table.from_pylist([values], schema)
                for name, column in (("row_ids", ROW_ID), ("origin_row_ids", ORIGIN_ROW_ID)):
                    ids = pa.ListArray.from_arrays([0, group.num_rows], pa.array(group[column].to_numpy()))
                    line = line.set_column(schema.get_field_index(name), schema.field(name), ids)
                self._row_events.append(line)

    def commit_aside(
        self,
        rewritten: Iterable[pa.RecordBatch] | None = None,
        finish: Callable[[], None] = lambda: None,
        required: Collection[str] | None = None,
        schema: pa.Schema | None = None,
    ) -> None:
        """Commits what is staged for the quarantine and the logs. No row is judged, so the verdicts and gate stay.

        The table is left as it is, unless its rows are `rewritten`, in any other `schema` and with the `required`
        columns NOT NULL.
        """
        target, before = self.start.target, self.start.state
        assert target is not None
        self.state.verdict, self.state.failure = before.verdict, before.failure

        checksums, name = self.contents.checksums, self.start.table.name
        schema = schema or target.schema
        if rewritten is not None:
            checksums[name] = checksum_of_rewritten(target, checksums.get(name), 0)
        elif name not in checksums:
            checksums[name] = checksum_of(target)

        def sealed() -> Iterator[pa.RecordBatch]:
            for rows in rewritten or ():
                checksums[name] = (checksums[name] + checksum(own_rows([rows]))) % MODULUS
                yield rows
            finish()
            self._seal()

        with closing(self.attempt):
            if rewritten is not None:
                target.overwrite(schema, sealed(), self._app_transactions, target.partition_columns, required)
            elif not self.start.run.is_dry:
                target.append(schema, sealed(), self._app_transactions)

    def commit(self, change: Change, conclude: Callable[[], None] = lambda: None) -> Outcome:
        """Streams the change into the table. `conclude` is called once its rows have gone by, and completes the record.

        If reading the rows or `conclude` raises, nothing commits.
        """
        run, table, built = self.start.run, self.start.table, self.start.built
        target = self.make_table(change.schema)
        stored = change.stored_schema(built) if built else change.schema
        self._compare_columns(stored)
        kept = self._record(change, built, stored)

        def summed(rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in (conform(batch, stored) for batch in rows if batch.num_rows):
                refuse_unreadable_years(table, batch)
                self.counts.written += batch.num_rows
                self._checksum = (self._checksum + checksum([batch])) % MODULUS
                yield batch

        def sealed(rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            yield from summed(rows)
            self.counts += Counts(written=-change.rewritten, rewritten=change.rewritten)
            self.contents.checksums[table.name] = (kept + self._checksum) % MODULUS
            conclude()
            self._log_verdict()
            self._seal(is_judged=True)
            if self.start.observer:
                self.start.observer.on_sealed(self)

        added, partitions = change.added, spelled_as(stored, table.partition_cols)
        with run.lake.writing(), closing(self.attempt):
            if isinstance(added, Written):
                deque(sealed(batch for file in added.new for batch in file.scan(stored)), maxlen=0)
                if target and not run.is_dry:
                    adopt(
                        target, added, self._app_transactions, partitions, table.required if change.is_afresh else None
                    )
            elif target and not run.is_dry:
                change.write(Write(target, sealed(added), self._app_transactions, partitions, table.required))
            else:
                deque(sealed(added), maxlen=0)
        return Outcome(
            table.name, "updated", self.counts, self.verdict, notes=self.notes, replayed=self.replayed, flows=self.flows
        )

    def count(self, flows: Mapping[str, Counts]) -> None:
        """Takes what became of each flow's rows. Those that were written, or that went, are counted here already."""
        self.flows = dict(flows)
        own = {name: getattr(self.counts, name) for name in ("written", *OF_THE_TABLE)}
        self.counts = sum(flows.values(), Counts()).model_copy(update=own)
        for counts in flows.values():
            counts.written = counts.rows_in - counts.dropped - counts.quarantined - counts.superseded

    def keep_versions(self, parts: Sequence[pa.Table], going: pa.Table) -> None:
        """Stages what the table's versions gain and lose. In a table that is built from nothing, they start afresh."""
        lake, table, ids = self.start.run.lake, self.start.table, np.sort(going[ROW_ID].to_numpy())
        parts = [part for part in parts if part.num_rows]
        if parts or len(ids) or (self.is_from_nothing and lake.open(table.versions_name)):
            self.attempt.add_versions(parts or [going.select([ROW_ID])[:0]], self.is_from_nothing, ids)

    def make_table(self, schema: pa.Schema) -> Snapshot | None:
        """Gives the table, which is made empty if there is none. A dry run makes none."""
        run, table = self.start.run, self.start.table
        if not (self._target or run.is_dry):
            by = spelled_as(schema, table.partition_cols)
            self._target = run.lake.create(table.name, schema, by, table.comment, table.table_properties)
        return self._target

    def _record(self, change: Change, built: Snapshot | None, stored: pa.Schema) -> int:
        """Notes what the change does beside adding rows. Gives the checksum of the table's rows that stay."""
        run, table = self.start.run, self.start.table
        for event in (*change.superseded, *change.withdrawn):
            self.log_rows(event)
        if change.is_afresh or not built:
            self.state.is_to_bind = any(isinstance(rule.test, Constraint) for rule in table.rules)
        if not built:
            return 0
        removed, notes = change.count_removed(built)
        self.counts += removed
        self.notes += notes
        if not change.is_afresh and built.is_retyped_by(stored):
            self.contents.retyped_in = self.number
        return 0 if run.is_dry else change.checksum_of_kept(built, self.contents.checksums.get(table.name))

    def _follow_revisions(self) -> None:
        start, checkpoint = self.start, self.checkpoint
        if self.kind in ("recall", "correct"):
            checkpoint.own_revisions, checkpoint.revision = checkpoint.own_revisions + 1, checkpoint.revision + 1
        elif self.kind in ("update", "refresh") or (self.kind == "replay" and start.table.kind is Kind.MATERIALIZED):
            inputs = (one for name, one in start.inputs.items() if name in start.run.project.tables)
            checkpoint.revision = checkpoint.own_revisions + sum(one.checkpoint.revision for one in inputs)

    def _go_on_from_deleted_table(self) -> None:
        """Its quarantine, logs and readers still name its batches and ids, so neither may be used again."""
        lake, table = self.start.run.lake, self.start.table
        last = staging.last_on_ledger(lake, table)
        self.checkpoint.batch = last.checkpoint.batch
        if table.kind is not Kind.MATERIALIZED:
            highest = pc.max(held.read(lake, table, columns=[ROW_ID])[ROW_ID]).as_py() or 0
            self.checkpoint.next_row_id = max(highest + 1, last.checkpoint.next_row_id)
            # The rows that are still held still count against the gate.
            still_held = tally(held.read(lake, table, columns=COUNTED)) if last.contents.all_held else Tally()
            self.contents.all_held = {at: n for at, n in last.contents.all_held.items() if unresolved(still_held, at)}
            self.contents.all_held_flows, self.contents.held_anew = (
                last.contents.all_held_flows,
                last.contents.held_anew,
            )

    @property
    def _app_transactions(self) -> dict[str, int]:
        return {ATTEMPT: self.attempt.id, staging.BATCH: self.number}

    def _compare_columns(self, schema: pa.Schema) -> None:
        """With those of the last batch, not of the table: an attempt that failed may have widened that already."""
        built, before, after = self.start.built, self.state.columns, column_types(schema)
        if built and (before := before or column_types(built.schema)) != after:
            unused = frozenset(field.name.lower() for field in built.schema_in_use if pa.types.is_null(field.type))
            declared = {column.name.lower() for column in self.start.table.columns or () if column.dtype is not None}
            self.verdict.schema_changes[:0] = describe_changes(before, after, unused - declared)
        self.state.columns = after

    def _seal(self, is_judged: bool = False) -> None:
        run, table, counts, contents = self.start.run, self.start.table, self.counts, self.contents
        self.checkpoint.next_row_id = self.ids.next
        accounted = counts.written + counts.dropped + counts.quarantined + counts.superseded
        if counts.rows_in != accounted or any(one.filtered < 0 for one in (counts, *self.flows.values())):
            raise AssertionError(f"The ledger of {table.name} would not balance: {counts}")
        quarantine = run.lake.open(table.quarantine_name)
        changes = staged_changes(table, quarantine, self.attempt, self.number, self.held_on_ledger)
        follow_all_held(self, quarantine, changes, is_judged)
        if quarantine and (self.is_from_nothing or self.kind == "recount"):
            # The first line counts all that is there, so that later ones add up to it.
            changes.update(tally(quarantine.read(COUNTED)))
        loads = essentials(FILES, self.logs.get(FILES, ()))
        if not run.is_dry:
            follow_staged(run.lake, table, self.attempt, contents.checksums)
        for name in SUMMED_COLUMNS.keys() & contents.checksums.keys():
            contents.checksums[name] += checksum_of_log(name, self.logs.get(name, ()))
            contents.checksums[name] %= MODULUS
        added = {name: len(self.logs.get(name, ())) for name in BOOKKEEPING}
        added |= {LEDGER: len(self.flows) or 1, AUDIT_LOG: sum(map(len, self._entries)), ROW_LOG: len(self._row_events)}
        for name in filter(added.get, BOOKKEEPING):
            contents.last_writes[name], contents.logged[name] = (
                self.attempt.id,
                contents.logged.get(name, 0) + added[name],
            )
        whole = {
            "quarantine_changes": write_changes(changes),
            "checksum": contents.checksums[table.name] if self.kind == "recount" else self._checksum,
            "state": self.state.for_ledger(),
            "loads": json.dumps(loads) if loads else None,
        }
        shared = events.batch_row(run, table, self.number, kind=self.kind, **self.facts)
        shared |= events.judged_by(self.verdict) if is_judged else {}
        self.logs[LEDGER] += new_lines(self.checkpoint, counts, self.flows, shared, whole)
        logs = {name: pa.Table.from_pylist(rows, SCHEMAS[name]) for name, rows in self.logs.items()}
        bulk = {AUDIT_LOG: self._entries, ROW_LOG: self._row_events}
        self.attempt.seal(self.state, logs | {name: pa.concat_tables(parts) for name, parts in bulk.items() if parts})

    def _log_verdict(self) -> None:
        run, table = self.start.run, self.start.table
        self.verdict.rows_in = self.counts.rows_in
        self.logs[EVENT_LOG] += events.progress_events(
            run, table, self.kind, self.flows, self.verdict, deleted=self.counts.deleted
        )
        if self.verdict.new_columns or self.verdict.schema_changes:
            self.logs[EVENT_LOG].append(events.schema_event(run, table, self.verdict))
        self.logs[METRICS] += events.metric_rows(run, table, self.kind, self.verdict, committed=True)
