"""Opening or creating one Delta table, and committing to it."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import Transaction

from dq_assets.errors import StorageError
from dq_assets.spec.columns import DELETES, ROW_ID
from dq_assets.spec.places import Place
from dq_assets.spec.types import union
from dq_assets.spec.values import most_of
from dq_assets.storage.delta import handles
from dq_assets.storage.delta.damage import (
    LOG,
    RECOVER,
    damaged,
    damaged_log_files,
    parquet_problem,
    verify_last_entries,
)
from dq_assets.storage.delta.drafts import Draft, drafting
from dq_assets.storage.delta.errors import folder_named, lacked_feature, storage_errors, unsupported
from dq_assets.storage.delta.log import paths_of, present_files
from dq_assets.storage.delta.not_null import requiring
from dq_assets.storage.delta.predicates import quoted
from dq_assets.storage.delta.row_ids import is_among, ranges_around
from dq_assets.storage.delta.snapshot import OURS, TableVersion
from dq_assets.storage.delta.writer import feed, writer_properties
from dq_assets.storage.files import flush
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.s3.client import Unavailable, is_of_the_server, unavailable
from dq_assets.storage.s3.leases import verify_held
from dq_assets.storage.s3.paths import S3Path

# Statistics on every column: `_row_id` comes last, and skipping old files by it is what keeps increments cheap.
# Opening a table reads each commit since its checkpoint, and an update opens a dozen.
_PROPERTIES = {"delta.dataSkippingNumIndexedCols": "-1", "delta.checkpointInterval": "10"}
ATTEMPT = "dq.attempt"
_WRITE = "dq.write"
"""On S3 each commit has this app transaction, so any two of ours conflict, and so does one with itself."""
offered: set[int] = set()
"""The attempts on S3 that this process has begun to commit, and has not settled."""
_MANY_A_FILE = 1000


class Snapshot(TableVersion):
    """Reads see the version at which it was opened. Its own writes move it on, and conflict with anyone else's."""

    _draft: tuple[Draft, DeltaTable] | None = None
    """During a commit on a disk."""

    @property
    def handle(self) -> DeltaTable:
        return self._draft[1] if self._draft else self._table

    @classmethod
    def open(cls, path: Place, unindexed: Container[str] = ()) -> "Snapshot | None":
        with _naming_damage(path, lambda: damaged_log_files(path)), storage_errors(path):
            if isinstance(path, S3Path):
                if (loan := handles.borrow(path)) is None:
                    return None
                snapshot = cls(loan.shared.table, unindexed)
                snapshot._loan = loan
                return snapshot
            if not (path / LOG).is_dir():
                return None
            try:
                snapshot = cls(handles.open_table(path), unindexed)
            except TableNotFoundError:
                return None
            verify_last_entries(path, snapshot.version)
            return snapshot

    @classmethod
    def create(
        cls,
        path: Place,
        schema: pa.Schema,
        partition_by: Sequence[str] = (),
        description: str | None = None,
        properties: Mapping[str, str] | None = None,
        unindexed: Container[str] = (),
    ) -> "Snapshot":
        def define(folder: Place, commit: CommitProperties) -> DeltaTable:
            return DeltaTable.create(
                **handles.addressed(folder),
                schema=schema,
                partition_by=list(partition_by),
                description=description,
                configuration={**_PROPERTIES, **(properties or {})},
                raise_if_key_not_exists=False,
                commit_properties=commit,
            )

        # On finding version 0 taken, delta-rs would commit this definition on top of whatever the table has by then.
        once = CommitProperties(custom_metadata={OURS: ""}, max_commit_retries=0)
        if isinstance(path, Path):
            with storage_errors(path):
                with drafting(path) as draft:
                    define(draft.folder, once)
                return cls(DeltaTable(path), unindexed)
        verify_held()
        try:
            with storage_errors(path):
                return cls(define(path, once), unindexed)
        except StorageError:
            # The answer was lost, or a stale writer came first. Either way the table is still empty.
            if made := cls.open(path, unindexed):
                verify_held()
                if not made.version:
                    return made
            raise

    @contextmanager
    def committing(self, app_transactions: Mapping[str, int] | None = None) -> Iterator[CommitProperties]:
        """Make one commit inside it, through `handle` and with these properties. Seal an attempt before.

        On S3, that commit fails if this thread has lost a lock, and is made once even if its answer is lost.
        """
        if isinstance(self.folder, S3Path):
            verify_held()
        with self._committing(app_transactions or {}) as commit, storage_errors(self._table.table_uri):
            yield commit

    def damaged_files(self) -> dict[Place, str]:
        """What is wrong with each of its data files that cannot be read. It reads them all."""
        files = [self.folder / paths_of(file)[0] for file in present_files(self._table)]
        found = dict.fromkeys(self.missing_files, "is gone")
        found |= {file: problem for file in files if (problem := parquet_problem(file))}
        try:
            deque(() if found else super()._scan(self.schema, None), maxlen=0)
        except StorageError as error:
            if type(error) is not StorageError:
                raise
            # Arrow takes what delta-rs does not, and that does not say which file it means.
            return {self.folder / "*.parquet": "is damaged"}
        return found

    def checkpoint(self) -> None:
        """Writes one at this version."""
        with self._drafting(reads_files=False), storage_errors(self.folder):
            self.handle.create_checkpoint()

    def flush_log(self) -> None:
        """Call it before anything follows a commit whose process may have died just after it made the entry."""
        if isinstance(folder := self.folder, Path):
            flush(folder / LOG)

    def flush(self) -> None:
        """Call it before earlier versions are removed, as another writer may have left this one unflushed."""
        if isinstance(folder := self.folder, Path):
            files = [*folder.glob(f"{LOG}/**/*"), *map(Path, self.files)]
            files += folder.glob("**/deletion_vector_*.bin")
            for path in (*files, *{file.parent for file in files}):
                with suppress(FileNotFoundError):
                    flush(path)

    def append(self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], app_transactions: Mapping[str, int]) -> None:
        """Adds rows, and any columns that they bring. Commits even when there are no rows."""
        wanted = self._make_room(schema)
        how = "merge" if wanted != self.schema else None
        # A schema merge takes NOT NULL off each column that the new rows do not declare so.
        self._write(requiring(wanted, self.required), rows, app_transactions, mode="append", schema_mode=how)

    def overwrite(
        self,
        schema: pa.Schema,
        rows: Iterable[pa.RecordBatch],
        app_transactions: Mapping[str, int],
        partition_by: Sequence[str],
        required: Collection[str] | None = None,
    ) -> None:
        """The `required` columns become NOT NULL. By default they are those that were."""
        schema = requiring(schema, self.required if required is None else required)
        self._write(
            schema, rows, app_transactions, mode="overwrite", schema_mode="overwrite", partition_by=list(partition_by)
        )

    def replace(
        self,
        schema: pa.Schema,
        rows: Iterable[pa.RecordBatch],
        where: str,
        app_transactions: Mapping[str, int] | None = None,
    ) -> None:
        """In one commit, these rows take the place of those that match. They must match too."""
        self._write(requiring(schema, self.required), rows, app_transactions or {}, mode="overwrite", predicate=where)

    def upsert(
        self,
        schema: pa.Schema,
        rows: Iterable[pa.RecordBatch],
        app_transactions: Mapping[str, int],
        keys: Sequence[str],
        only_where: str | None = None,
        deleting: pa.Table | None = None,
    ) -> None:
        """Replaces the rows with the same keys, adds the others, and deletes those with the keys in `deleting`.

        Keys must be distinct and not null. There must be a row, because a MERGE of none commits no app_transactions.
        """
        wanted = self._make_room(schema)
        added = [field for field in wanted if field.name not in self.schema.names]
        if deleting:
            # A delete has NULL where the table may not, so the merge cannot be left to add columns.
            if added:
                with self.committing() as commit:
                    self.handle.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields, commit_properties=commit)
            marked = deleting.append_column(DELETES, pa.repeat(True, deleting.num_rows))
            source, added, rows = wanted.append(marked.field(DELETES)), [], chain(marked.to_batches(), rows)
        else:
            source = requiring(wanted, self.required)
        # From an "=", delta-rs works out the lowest and highest key, and writes them into the log.
        equals = "IS NOT DISTINCT FROM" if any(key.lower() in self.unindexed for key in keys) else "="
        matches = [f"(s.{quoted(key)} {equals} t.{quoted(key)})" for key in keys]
        matches += [f"t.{only_where}"] if only_where else []

        def merge(reader: pa.RecordBatchReader) -> None:
            merger = self.handle.merge(
                reader,
                " AND ".join(matches),
                source_alias="s",
                target_alias="t",
                merge_schema=bool(added),
                writer_properties=writer_properties(wanted, self.unindexed),
                commit_properties=commit,
            )
            merger = merger.when_matched_delete(f"s.{DELETES}") if deleting else merger
            merger = merger.when_matched_update_all(except_cols=[DELETES])
            merger.when_not_matched_insert_all(f"s.{DELETES} IS NOT TRUE" if deleting else None, [DELETES]).execute()

        with self._committing(app_transactions) as commit:
            self._consume(source, rows, merge)

    def is_spread_over(self, ids: pa.ChunkedArray) -> bool:
        """Whether these are many `_row_id`s, and in every file, so that a MERGE would write all the rows again."""
        files = self.file_statistics
        if (
            self._has_change_feed
            or len(ids) < _MANY_A_FILE * files.num_rows
            or f"min.{ROW_ID}" not in files.column_names
        ):
            return False
        wanted, (low, high) = np.sort(ids.to_numpy()), (files[f"{end}.{ROW_ID}"].to_numpy() for end in ("min", "max"))
        return bool(np.all(np.searchsorted(wanted, high, side="right") > np.searchsorted(wanted, low)))

    def exchange(
        self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], app_transactions: Mapping[str, int], going: np.ndarray
    ) -> None:
        """Writes the table again, with these rows in place of those sorted `_row_id`s. That spares a MERGE's join."""
        kept = self.as_it_is().scan()
        if len(going):
            kept = (most_of(batch, pc.invert(is_among(batch, going))) for batch in kept)
        self.overwrite(self.schema_with(schema), chain(kept, rows), app_transactions, self.partition_columns)

    def swap(
        self,
        schema: pa.Schema,
        rows: Iterable[pa.RecordBatch],
        app_transactions: Mapping[str, int],
        going: np.ndarray,
        coming: IdSet | None = None,
    ) -> None:
        """As `exchange`, but it writes only the files near those ids again.

        The rows' ids are `coming`, or else above all that are stored.
        """
        files, wanted = self.file_statistics, self.schema_with(schema)
        if self._has_change_feed and wanted == self.schema:
            return self.upsert(schema, rows, app_transactions, [ROW_ID], deleting=pa.table({ROW_ID: going}))
        has_bounds = f"max.{ROW_ID}" in files.column_names and not files[f"max.{ROW_ID}"].null_count
        if wanted != self.schema or not (has_bounds and files.num_rows and self.is_plain):
            return self.exchange(schema, rows, app_transactions, going)
        low, high = (files[f"{end}.{ROW_ID}"].to_numpy() for end in ("min", "max"))
        is_hit = np.searchsorted(going, high, side="right") > np.searchsorted(going, low)
        if is_hit.all():
            return self.exchange(schema, rows, app_transactions, going)
        near = ranges_around(IdSet.of(going) | (coming or IdSet()))
        kept = (most_of(batch, pc.invert(is_among(batch, going))) for batch in self.as_it_is().scan(where=near))
        self.replace(wanted, chain(kept, rows), f"{near} OR {ROW_ID} > {high.max()}", app_transactions)

    @property
    def _has_change_feed(self) -> bool:
        """Its readers must not be told of rows that were merely written again."""
        return self._table.metadata().configuration.get("delta.enableChangeDataFeed") == "true"

    def schema_with(self, schema: pa.Schema) -> pa.Schema:
        """The columns that the table would have once rows of this schema joined it."""
        stored = self.schema
        given = {field.name.lower(): field.type for field in schema}
        if all(given.get(field.name.lower(), field.type) == field.type for field in stored):
            return union(stored, schema)
        unused = [field.name for field in self.schema_in_use if pa.types.is_null(field.type)]
        free = [f.with_type(given.get(f.name.lower(), f.type)) if f.name in unused else f for f in stored]
        return union(pa.schema(free), schema)

    def is_retyped_by(self, schema: pa.Schema) -> bool:
        """Whether a column has another type in `schema`, which is from `schema_with`."""
        return any(schema.field(field.name).type != field.type for field in self.schema)

    def as_it_is(self) -> "Snapshot":
        """A handle to read from while this one writes."""
        with storage_errors(self._table.table_uri):
            return Snapshot(handles.open_table(self.folder, self.version))

    def _scan(self, schema: pa.Schema, where: str | None) -> Iterator[pa.RecordBatch]:
        with _naming_damage(self.folder, lambda: damaged_log_files(self.folder) or self.damaged_files()):
            yield from super()._scan(schema, where)

    def _make_room(self, schema: pa.Schema) -> pa.Schema:
        """Delta cannot widen a column in place, so the rows are written again with the wider type."""
        stored, wanted = self.schema, self.schema_with(schema)
        widened = pa.schema([wanted.field(name) for name in stored.names])
        if widened != stored:
            self.overwrite(widened, self.as_it_is().scan(), {}, self.partition_columns)
        return wanted

    def _write(
        self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], app_transactions: Mapping[str, int], **how: Any
    ) -> None:
        how["writer_properties"] = writer_properties(schema, self.unindexed)
        with self._committing(app_transactions, reads_files="predicate" in how) as commit:
            how["commit_properties"] = commit
            self._consume(schema, rows, lambda reader: write_deltalake(self.handle, reader, **how))

    @contextmanager
    def _drafting(self, reads_files: bool) -> Iterator[None]:
        """Meanwhile `handle` is that of a draft. S3 needs none, as an object is durable once it is there."""
        if not isinstance(folder := self.folder, Path):
            yield
            return
        with drafting(folder) as draft:
            draft.link_log(self.version)
            if reads_files:
                draft.link_data()
            with storage_errors(folder):
                self._draft = draft, (drafted := DeltaTable(draft.folder, version=self.version))
            try:
                yield
            finally:
                self._draft = None
        with storage_errors(folder):
            if not draft.has_checkpoint:
                return self._table.load_as_version(drafted.version())
            # As delta-rs does after a commit, but only now that the checkpoint is safe.
            may_clear = drafted.metadata().configuration.get("delta.enableExpiredLogCleanup") != "false"
            if may_clear and drafted.version() > self.version:
                self._table.cleanup_metadata()
            self._table = DeltaTable(folder, version=drafted.version())

    @contextmanager
    def _committing(self, app_transactions: Mapping[str, int], reads_files: bool = True) -> Iterator[CommitProperties]:
        self.verify_writable()
        if not isinstance(folder := self.folder, S3Path):
            with self._drafting(reads_files):
                yield _commit(app_transactions)
            return
        app_transactions, loan = {**app_transactions, _WRITE: secrets.randbits(52)}, self._loan
        if loan:
            with storage_errors(folder):
                self._table, self._loan = handles.take_over(loan), None
        if ATTEMPT in app_transactions:
            offered.add(app_transactions[ATTEMPT])
        try:
            yield _commit(app_transactions)
        except StorageError as error:
            # A PUT whose answer is lost is sent again, and finds its own entry in the way.
            if (landed := self._after(app_transactions[_WRITE])) is None:
                if not isinstance(error, Unavailable):
                    verify_held()
                raise
            self._table, self._loan = landed._table, landed._loan
        else:
            with suppress(Unavailable):
                self._loan = loan and handles.hand_back(loan, self._table, app_transactions)
            if not self._loan:
                # A stale commit can also land in the place of an entry that was cleared, where no reader looks.
                verify_held()

    def _after(self, write: int) -> "Snapshot | None":
        """The table, if that write is known to be our last in it."""
        with suppress(StorageError):
            if (now := Snapshot.open(self.folder)) and now.app_transaction(_WRITE) == write:
                return now
        return None

    def _consume(
        self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], write: Callable[[pa.RecordBatchReader], None]
    ) -> None:
        is_remote = isinstance(self.folder, S3Path)
        if failure := feed(schema, self._then_verifying(rows), write):
            if is_remote and is_of_the_server(failure):
                raise unavailable(self.folder, "written", failure)
            if feature := lacked_feature(failure):
                raise unsupported(self.folder, feature) from failure
            # A broken constraint comes with the rows that break it.
            problem = str(failure).partition("Preview of")[0].strip() if self.unindexed else failure
            cause = None if self.unindexed else failure
            raise StorageError(f"{folder_named(self._table.table_uri)} could not be written: {problem}") from cause

    def _then_verifying(self, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The locks are verified last. So whoever takes one over later finds the attempt sealed, and fences it off."""
        yield from rows
        if self._draft:
            self._draft[0].link_log(self.version)
        else:
            verify_held()


@contextmanager
def _naming_damage(folder: Place, find: Callable[[], Mapping[Place, str]]) -> Iterator[None]:
    """What delta-rs raises seldom names the file. An error of a more particular kind says what is wrong already."""
    try:
        yield
    except StorageError as error:
        if type(error) is not StorageError:
            raise
        if found := find():
            raise damaged(found) from error
        raise StorageError(f"{str(error).rstrip('.')}. If a file in {folder} is damaged: {RECOVER}") from error


def _commit(app_transactions: Mapping[str, int]) -> CommitProperties:
    return CommitProperties(
        custom_metadata={OURS: str(app_transactions.get(ATTEMPT, ""))},
        # Spark drops a transaction that has no time, however long the table is to keep them.
        app_transactions=[
            Transaction(name, number, int(time.time() * 1000)) for name, number in app_transactions.items()
        ],
    )
