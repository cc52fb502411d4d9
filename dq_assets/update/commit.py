"""A batch, and the one commit that decides it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from dq_assets.engines.session import Session
from dq_assets.lake import staging
from dq_assets.lake.delta import Snapshot
from dq_assets.lake.records import Counts, Position, Standing, Verdict
from dq_assets.lake.system_tables import AUDIT_LOG, EVENT_LOG, LEDGER, METRICS
from dq_assets.spec.tables import Table
from dq_assets.update import events
from dq_assets.update.runs import Outcome, Run
from dq_assets.update.schema_changes import column_types, describe_changes


@dataclass(frozen=True)
class Input:
    """A table at the version that an update reads, however long the update takes."""

    snapshot: Snapshot
    position: Position


@dataclass(frozen=True)
class Start:
    """A table, locked and settled, with its inputs pinned."""

    run: Run
    table: Table
    target: Snapshot | None
    standing: Standing
    inputs: dict[str, Input]

    @property
    def built(self) -> Snapshot | None:
        """The table, once a batch has committed to it."""
        return self.target if self.standing.position.batch else None

    def session(self) -> Session:
        return Session(self.run.project.timezone, self.run.lake.staging(self.table.name) / "scratch")


class Batch:
    """Its user fills in `counts`, `standing` and `logs`, at the latest in the `finish` given to `commit`."""

    def __init__(self, start: Start, kind: str, from_nothing: bool = False) -> None:
        self.start, self.kind = start, kind
        self.at = datetime.now(UTC)
        self.attempt = staging.Attempt(start.run.lake, start.table)
        self.counts = Counts()
        self.notes: list[str] = []
        self.logs: dict[str, list[events.Row]] = defaultdict(list)
        self.standing = start.standing.model_copy(deep=True, update={"failure": None})
        self.position = self.standing.position
        self.position.batch += 1
        self.position.attempt = self.attempt.id
        if from_nothing:
            self.position.generation = self.attempt.id
        self.verdict = self.standing.verdict = Verdict(batch=self.position.batch, at=self.at)

    def take_ids(self, rows: pa.RecordBatch) -> pa.Array:
        """The next `_row_id`s, one for each row."""
        first = self.position.next_row_id
        self.position.next_row_id += rows.num_rows
        return pa.array(np.arange(first, self.position.next_row_id))

    def audit(self, action: str, reason: str | None, details: object) -> None:
        row = events.audit_row(self.start.run, self.start.table, self.position.batch, action, reason, details)
        self.logs[AUDIT_LOG].append(row)

    def commit(
        self,
        schema: pa.Schema,
        rows: Iterable[pa.RecordBatch],
        finish: Callable[[], None],
        *,
        overwrite: bool = False,
        upsert_on: Sequence[str] = (),
    ) -> Outcome:
        """Streams the rows into the table, and counts them. If `rows` or `finish` raises, nothing commits."""
        run, table = self.start.run, self.start.table
        spellings = {name.lower(): name for name in schema.names}
        partitions = [spellings[name.lower()] for name in table.partition_cols]
        path = run.lake.path(table.name)
        target = self.start.target or Snapshot.create(path, schema, partitions, table.comment, table.table_properties)
        if overwrite and self.start.built:
            self.counts.deleted = self.start.built.row_count
        self._compare_columns(schema if overwrite or not self.start.built else target.schema_with(schema))

        def sealed() -> Iterator[pa.RecordBatch]:
            for batch in rows:
                self.counts.written += batch.num_rows
                yield batch
            finish()
            self._seal()

        marks = {
            staging.ATTEMPT: self.attempt.id,
            staging.BATCH: self.position.batch,
            staging.CURSOR: self.position.cursor,
        }
        try:
            if overwrite or not self.start.built:
                target.overwrite(schema, sealed(), marks, partitions)
            elif upsert_on:
                target.upsert(schema, sealed(), marks, upsert_on)
            else:
                target.append(schema, sealed(), marks)
        finally:
            self.attempt.close()
        return Outcome(table.name, "updated", self.counts, self.verdict, notes=self.notes)

    def _compare_columns(self, schema: pa.Schema) -> None:
        """With those of the last batch, not of the table: an attempt that failed may have widened that already."""
        built, before, after = self.start.built, self.standing.columns, column_types(schema)
        if built and (before := before or column_types(built.schema)) != after:
            unused = frozenset(field.name.lower() for field in built.schema_in_use if pa.types.is_null(field.type))
            declared = {column.name.lower() for column in self.start.table.columns or () if column.dtype is not None}
            self.verdict.schema_changes[:0] = describe_changes(before, after, unused - declared)
        self.standing.columns = after

    def _seal(self) -> None:
        run, table, counts = self.start.run, self.start.table, self.counts
        accounted = counts.written + counts.dropped + counts.quarantined + counts.superseded
        if counts.rows_in != accounted or counts.filtered < 0:
            raise AssertionError(f"The ledger of {table.name} would not balance: {counts}")
        position = self.position.model_dump(exclude={"batch"})
        line = events.batch_row(run, table, self.position.batch, kind=self.kind, **counts.model_dump(), **position)
        self.logs[LEDGER].append(line)
        self.logs[EVENT_LOG].append(events.progress_event(run, table, self.kind, counts, self.verdict))
        if self.verdict.new_columns or self.verdict.schema_changes:
            self.logs[EVENT_LOG].append(events.schema_event(run, table, self.verdict))
        self.logs[METRICS] += events.metric_rows(run, table, self.kind, self.verdict, committed=True)
        self.attempt.seal(self.standing, self.logs)
