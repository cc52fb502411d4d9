"""A batch, and the one commit that decides it."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import chain, islice
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.keys import Earlier
from dq_assets.engines.duckdb.session import BATCH_ROWS, Session
from dq_assets.pipeline import events
from dq_assets.pipeline.all_held import is_all_held, still_all_held
from dq_assets.pipeline.contents import (
    SUMMED_COLUMNS,
    checksum_of,
    checksum_of_kept,
    checksum_of_log,
    checksum_of_rewritten,
    essentials,
    follow_staged,
    is_retyped,
    own_rows,
)
from dq_assets.pipeline.current_files import Shown
from dq_assets.pipeline.readable_years import refuse_unreadable_years
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.pipeline.schema_changes import column_types, describe_changes
from dq_assets.pipeline.tallies import COUNTED, Tally, staged_changes, tally, unresolved, write_changes
from dq_assets.spec.columns import ORIGIN_ROW_ID, ROW_ID
from dq_assets.spec.rules import Constraint, Rule
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.values import conform
from dq_assets.storage import held, staging
from dq_assets.storage.checksums import MODULUS, checksum
from dq_assets.storage.delta.external_files import Written, adopt, count_rows
from dq_assets.storage.delta.table import ATTEMPT, Snapshot
from dq_assets.storage.rule_log import RuleSet
from dq_assets.storage.state import NEXT_REFRESH, Counts, Position, TableState, Verdict
from dq_assets.storage.system_tables import AUDIT_LOG, BOOKKEEPING, EVENT_LOG, FILES, LEDGER, METRICS, ROW_LOG, SCHEMAS


@dataclass(frozen=True)
class Input:
    """A table at the version that an update reads, however long the update takes."""

    snapshot: Snapshot
    position: Position
    shown: Shown = field(default_factory=Shown)
    """Which of its rows a view of files sees."""


@dataclass(frozen=True)
class Start:
    """A table, locked and settled, with its inputs pinned."""

    run: Run
    table: Table
    target: Snapshot | None
    state: TableState
    inputs: dict[str, Input]
    rule_set: RuleSet | None = None
    """Where system.rules has the table's rules as they are here."""
    observer: "Observer | None" = None
    fault: str | None = None
    """Why its rows cannot be built upon, so that it must be built again."""

    @property
    def built(self) -> Snapshot | None:
        """The table, once a batch has committed to it."""
        return self.target if self.state.position.batch else None

    def earlier(self, from_nothing: bool = False) -> Earlier:
        if from_nothing or not self.built:
            return Earlier()
        return Earlier(self.built, self.run.lake.open(self.table.tombstones_name) if self.table.keys else None)

    def session(self) -> Session:
        project, scratch = self.run.project, self.run.lake.scratch(self.table.name) / "scratch"
        return Session.of(project, scratch, redacted=bool(project.sensitive_in(self.table)))


@dataclass(frozen=True)
class Part:
    """The partitions of a materialized view that a batch recomputes."""

    where: str
    """In DataFusion SQL."""
    carried: int
    """The rows that the query gave for the others, when they were last computed."""


class Observer(Protocol):
    """Is shown a batch as it is judged."""

    def on_judged(self, rules: Sequence[Rule], rows: pa.RecordBatch) -> None:
        """The rows have a verdict for each of these rules."""

    def on_passed(self, rows: pa.RecordBatch) -> None: ...

    def on_sealed(self, batch: "Batch") -> None: ...


class Batch:
    """Its user fills in `counts`, `state` and `logs`, at the latest in the `finish` given to `commit`."""

    def __init__(self, start: Start, kind: str, from_nothing: bool = False) -> None:
        self.start, self.kind, self._target = start, kind, start.target
        self.at = datetime.now(UTC)
        self.attempt = staging.Attempt(start.run.lake, start.table)
        self.counts = Counts()
        self.notes: list[str] = []
        self.let_by: list[str] = []
        """The fail rules that would have stopped it, had their rows not been held on request."""
        self.logs: dict[str, list[events.Row]] = defaultdict(list)
        self._entries: list[pa.Table] = []
        self._row_events: list[pa.Table] = []
        self._going = [np.empty(0, np.int64)]
        """The ids of the rows that the batch replaces or deletes."""
        self._checksum = 0
        """Of the rows that it writes."""
        self.held_on_ledger: Tally | None = None
        """For a recovery, which cannot go by the quarantine."""
        self.newly_open: int | None = None
        """Of a view, how many of the rows that the batch holds are open."""
        self.state = start.state.model_copy(deep=True, update={"failure": None})
        self.position, self.contents = self.state.position, self.state.contents
        if not start.built:
            self._go_on_from_deleted_table()
        self.position.batch += 1
        self.position.attempt = self.attempt.id
        if from_nothing:
            self.position.generation, self.position.withdrawal = self.attempt.id, 0
            self.contents.checksums |= dict.fromkeys(SUMMED_COLUMNS, 0)
            self.contents.checksums.pop(start.table.tombstones_name, None)
            if earlier := self.contents.held_anew.pop(NEXT_REFRESH, None):
                self.contents.held_anew[self.position.batch] = earlier
            self.contents.retyped_in, self.contents.is_to_rebuild = 0, False
        self.contents.has_erasure |= kind == "forget"
        # The replay of a view is a refresh, which judges all its rows.
        is_replay = kind == "replay" and start.table.kind is not Kind.MATERIALIZED
        self.verdict = self.state.verdict = Verdict(
            batch=self.position.batch, at=self.at, is_replay=is_replay, run_id=start.run.id
        )
        if start.rule_set:
            self.verdict.rule_set, self.verdict.rules_version = start.rule_set.fingerprint, start.rule_set.version

    def take_ids(self, rows: pa.RecordBatch) -> pa.Array:
        """The next `_row_id`s, one for each row."""
        first = self.position.next_row_id
        self.position.next_row_id += rows.num_rows
        return pa.array(np.arange(first, self.position.next_row_id))

    def audit(
        self, action: str, reason: str | None, details: object, rows: pa.Table | None = None, **states: object
    ) -> None:
        """One entry for each of the `rows`, which are from `audit_entries`; with none, one for the whole."""
        start, schema = self.start, SCHEMAS[AUDIT_LOG]
        shared = events.audit_row(start.run, start.table, self.position.batch, action, reason, details, **states)
        entries = pa.Table.from_pylist([shared], schema)
        if rows:
            entries = entries.take(np.zeros(rows.num_rows, np.int64))
            entries = pa.table(
                [(rows if name in rows.column_names else entries)[name] for name in schema.names], schema
            )
        self._entries.append(entries)

    def log_rows(self, event: str, rows: pa.RecordBatch | pa.Table, rule: str | None = None) -> None:
        """Notes the ids of rows that leave no other trace."""
        if self.start.table.kind is Kind.MATERIALIZED:
            return
        if event in ("replaced", "deleted"):
            self._going.append(rows[ROW_ID].to_numpy())
        start, schema, position = self.start, SCHEMAS[ROW_LOG], self.position
        facts = {"generation": position.generation, "event": event, "rule": rule}
        # The writer needs several times a line's size in memory.
        for group in (rows.slice(at, BATCH_ROWS) for at in range(0, rows.num_rows, BATCH_ROWS)):
            line = pa.Table.from_pylist([events.batch_row(start.run, start.table, position.batch, **facts)], schema)
            for name, column in (("row_ids", ROW_ID), ("origin_row_ids", ORIGIN_ROW_ID)):
                ids = pa.ListArray.from_arrays([0, group.num_rows], pa.array(group[column].to_numpy()))
                line = line.set_column(schema.get_field_index(name), schema.field(name), ids)
            self._row_events.append(line)

    def make_table(self, schema: pa.Schema) -> Snapshot | None:
        """Empty, if it is not there yet. A dry run makes none."""
        run, table = self.start.run, self.start.table
        if self._target is None and not run.is_dry:
            by = self.partitions_in(schema)
            self._target = run.lake.create(table.name, schema, by, table.comment, table.table_properties)
        return self._target

    def partitions_in(self, schema: pa.Schema) -> list[str]:
        spellings = {name.lower(): name for name in schema.names}
        return [spellings[name.lower()] for name in self.start.table.partition_cols]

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
            self._seal({})

        with closing(self.attempt):
            if rewritten is not None:
                target.overwrite(schema, sealed(), self._app_transactions(), target.partition_columns, required)
            elif not self.start.run.is_dry:
                target.append(schema, sealed(), self._app_transactions())

    def commit(
        self,
        schema: pa.Schema,
        rows: Iterable[pa.RecordBatch] | Written,
        finish: Callable[[], None],
        *,
        overwrite: bool = False,
        upsert_on: Sequence[str] = (),
        replaced: pa.ChunkedArray | None = None,
        deleting: pa.Table | None = None,
        part: Part | None = None,
    ) -> Outcome:
        """Streams the rows into the table, and counts them. If `rows` or `finish` raises, nothing commits.

        `replaced` has the ids of the rows that go, and `deleting` the keys of those that get no successor.
        With a `part`, only that is overwritten.
        """
        run, table = self.start.run, self.start.table
        target, built = self.make_table(schema), self.start.built
        partitions = self.partitions_in(rows.schema if isinstance(rows, Written) else schema)
        if part and built:
            self.counts.deleted = sum(rows.num_rows for rows in built.scan(partitions[:1], part.where))
        elif overwrite and built:
            self._count_all_as_deleted(built)
        if table.kind is Kind.MATERIALIZED:
            (rows, has_rows), finish = _peeked(rows), cache(finish)
            self.contents.is_withheld = not has_rows and self._withholds(finish)
            if built and self.contents.is_withheld:
                self.notes.append("All its rows were held, so it keeps those that it had.")
                self.counts.deleted, schema, rows, overwrite, part = 0, built.schema, (), False, None
        is_afresh = overwrite or not built
        stored = built.schema_with(schema) if built and not overwrite else schema
        self._compare_columns(stored)
        kept = self._checksum_of_kept(stored, overwrite, part)

        def summed(rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in (conform(batch, stored) for batch in rows if batch.num_rows):
                refuse_unreadable_years(table, batch)
                self.counts.written += batch.num_rows
                self._checksum = (self._checksum + checksum([batch])) % MODULUS
                yield batch

        def sealed() -> Iterator[pa.RecordBatch]:
            if isinstance(rows, Written):
                deque(summed(batch for file in rows.new for batch in file.scan(stored)), maxlen=0)
            else:
                yield from summed(rows)
            self.contents.checksums[table.name] = (kept + self._checksum) % MODULUS
            finish()
            self._log_verdict()
            self._seal(events.judged_by(self.verdict) | {"carried": part and part.carried}, is_judged=True)
            if self.start.observer:
                self.start.observer.on_sealed(self)

        app_transactions = self._app_transactions()
        # Wider types are written in the deciding commit, so that the table never has rows of no recorded checksum.
        is_widened = built and not is_afresh and is_retyped(built, stored)
        with run.lake.writing(), closing(self.attempt):
            if is_afresh:
                self.state.is_to_bind = any(isinstance(rule.test, Constraint) for rule in table.rules)
            if run.is_dry or target is None:
                deque(sealed(), maxlen=0)
            elif isinstance(rows, Written):
                deque(sealed(), maxlen=0)
                adopt(target, rows, app_transactions, partitions, table.required if is_afresh else None)
            elif is_afresh:
                if part:
                    target.replace(schema, sealed(), part.where, app_transactions)
                else:
                    target.overwrite(schema, sealed(), app_transactions, partitions, table.required)
            elif not (replaced and replaced.null_count) and (
                is_widened or (replaced and target.is_spread_over(replaced))
            ):
                target.exchange(schema, sealed(), app_transactions, np.sort(np.concatenate(self._going)))
            elif upsert_on:
                target.upsert(schema, sealed(), app_transactions, upsert_on, deleting=deleting)
            else:
                target.append(schema, sealed(), app_transactions)
        return Outcome(table.name, "updated", self.counts, self.verdict, notes=self.notes)

    def _checksum_of_kept(self, schema: pa.Schema, overwrite: bool, part: Part | None) -> int:
        """Of the table's rows that the batch leaves there."""
        built, recorded = self.start.built, self.contents.checksums.get(self.start.table.name)
        if built is None or self.start.run.is_dry or (overwrite and not part):
            return 0
        if is_retyped(built, schema):
            self.contents.retyped_in = self.position.batch
        kept = checksum_of_kept(built, recorded, schema, np.sort(np.concatenate(self._going)))
        return kept - checksum_of(built, part.where) if part else kept

    def _withholds(self, finish: Callable[[], None]) -> bool:
        """Of a view that has no row to write. Its readers are better served by its earlier rows than by none."""
        finish()
        is_first = self.position.generation == self.attempt.id
        return is_all_held(self.start.table, self.counts, self.newly_open or 0) and not is_first

    def _follow_all_held(self, changes: Tally, is_judged: bool) -> None:
        table, batch, contents = self.start.table, self.position.batch, self.contents
        earlier, contents.all_held = contents.all_held, still_all_held(table, contents.all_held, changes, is_judged)
        if self.kind == "recover" and (lost := sum(earlier.values()) - sum(contents.all_held.values())):
            contents.all_held[NEXT_REFRESH] = contents.all_held.get(NEXT_REFRESH, 0) + lost
        elif is_judged and contents.all_held.pop(NEXT_REFRESH, 0) and (anew := unresolved(changes, batch)):
            contents.all_held[batch] = anew
        held_rows = self.counts.quarantined if self.newly_open is None else self.newly_open
        if (
            is_judged
            and is_all_held(table, self.counts, held_rows)
            and (rows := self.newly_open or unresolved(changes, batch))
        ):
            contents.all_held[batch] = rows

    def _count_all_as_deleted(self, built: Snapshot) -> None:
        """The ledger knows no other writer's rows."""
        has_ids = self.start.table.kind is Kind.STREAMING and ROW_ID in built.schema.names
        foreign = built.read([ROW_ID], f"{ROW_ID} IS NULL").num_rows if has_ids else 0
        self.counts.deleted = built.row_count - foreign
        if foreign:
            self.notes.append(
                f"Rows from another writer, which are in no source: {foreign:,}. They are gone from the table, and "
                f"stay in version {built.version} of it. To keep them, land them as a file."
            )

    def _go_on_from_deleted_table(self) -> None:
        """Its quarantine, logs and readers still name its batches and ids, so neither may be used again."""
        lake, table = self.start.run.lake, self.start.table
        last = staging.last_on_ledger(lake, table)
        self.position.batch = last.position.batch
        if table.kind is not Kind.MATERIALIZED:
            highest = pc.max(held.read(lake, table, columns=[ROW_ID])[ROW_ID]).as_py() or 0
            self.position.next_row_id = max(highest + 1, last.position.next_row_id)
            # The rows that are still held still count against the gate.
            still_held = tally(held.read(lake, table, columns=COUNTED)) if last.contents.all_held else Tally()
            self.contents.all_held = {at: n for at, n in last.contents.all_held.items() if unresolved(still_held, at)}
            self.contents.held_anew = last.contents.held_anew

    def _app_transactions(self) -> dict[str, int]:
        return {ATTEMPT: self.attempt.id, staging.BATCH: self.position.batch, staging.CURSOR: self.position.cursor}

    def _compare_columns(self, schema: pa.Schema) -> None:
        """With those of the last batch, not of the table: an attempt that failed may have widened that already."""
        built, before, after = self.start.built, self.state.columns, column_types(schema)
        if built and (before := before or column_types(built.schema)) != after:
            unused = frozenset(field.name.lower() for field in built.schema_in_use if pa.types.is_null(field.type))
            declared = {column.name.lower() for column in self.start.table.columns or () if column.dtype is not None}
            self.verdict.schema_changes[:0] = describe_changes(before, after, unused - declared)
        self.state.columns = after

    def _seal(self, about: events.Row, is_judged: bool = False) -> None:
        run, table, counts, contents = self.start.run, self.start.table, self.counts, self.contents
        accounted = counts.written + counts.dropped + counts.quarantined + counts.superseded
        if counts.rows_in != accounted or counts.filtered < 0:
            raise AssertionError(f"The ledger of {table.name} would not balance: {counts}")
        quarantine = run.lake.open(table.quarantine_name)
        changes = staged_changes(table, quarantine, self.attempt, self.position.batch, self.held_on_ledger)
        self._follow_all_held(changes, is_judged)
        if quarantine and (self.position.generation == self.attempt.id or self.kind == "recount"):
            # The first line counts all that is there, so that later ones add up to it.
            changes.update(tally(quarantine.read(COUNTED)))
        loads = essentials(FILES, self.logs.get(FILES, ()))
        if not run.is_dry:
            follow_staged(run.lake, table, self.attempt, contents.checksums)
        for name in SUMMED_COLUMNS.keys() & contents.checksums.keys():
            contents.checksums[name] += checksum_of_log(name, self.logs.get(name, ()))
            contents.checksums[name] %= MODULUS
        added = {name: len(self.logs.get(name, ())) for name in BOOKKEEPING}
        added |= {LEDGER: 1, AUDIT_LOG: sum(map(len, self._entries)), ROW_LOG: len(self._row_events)}
        for name in filter(added.get, BOOKKEEPING):
            contents.last_writes[name], contents.logged[name] = (
                self.attempt.id,
                contents.logged.get(name, 0) + added[name],
            )
        line = {
            **counts.model_dump(),
            **about,
            **self.position.model_dump(exclude={"batch"}),
            "quarantine_changes": write_changes(changes),
            "checksum": contents.checksums[table.name] if self.kind == "recount" else self._checksum,
            "state": self.state.for_ledger(),
            "loads": json.dumps(loads) if loads else None,
        }
        self.logs[LEDGER].append(events.batch_row(run, table, self.position.batch, kind=self.kind, **line))
        logs = {name: pa.Table.from_pylist(rows, SCHEMAS[name]) for name, rows in self.logs.items()}
        bulk = {AUDIT_LOG: self._entries, ROW_LOG: self._row_events}
        self.attempt.seal(self.state, logs | {name: pa.concat_tables(parts) for name, parts in bulk.items() if parts})

    def _log_verdict(self) -> None:
        run, table = self.start.run, self.start.table
        self.verdict.rows_in = self.counts.rows_in
        self.logs[EVENT_LOG].append(events.progress_event(run, table, self.kind, self.counts, self.verdict))
        if self.verdict.new_columns or self.verdict.schema_changes:
            self.logs[EVENT_LOG].append(events.schema_event(run, table, self.verdict))
        self.logs[METRICS] += events.metric_rows(run, table, self.kind, self.verdict, committed=True)


def _peeked(rows: Iterable[pa.RecordBatch] | Written) -> tuple[Iterable[pa.RecordBatch] | Written, bool]:
    """The same rows, and whether there is one."""
    if isinstance(rows, Written):
        return rows, count_rows(rows.new) > 0
    rest = (batch for batch in rows if batch.num_rows)
    first = list(islice(rest, 1))
    return chain(first, rest), bool(first)
