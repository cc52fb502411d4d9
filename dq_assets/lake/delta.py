"""One Delta table at one version."""

import io
import json
import math
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import Transaction

from dq_assets.errors import StorageError
from dq_assets.lake import handles
from dq_assets.lake.metering import count_read
from dq_assets.lake.not_null import is_required, requiring
from dq_assets.lake.predicates import quoted
from dq_assets.lake.row_ids import is_among
from dq_assets.lake.writing import feed, writer_properties
from dq_assets.s3.client import Unavailable, is_of_the_server, unavailable
from dq_assets.s3.leases import verify_held
from dq_assets.s3.paths import SCHEME, S3Path
from dq_assets.spec.columns import DELETES, ROW_ID
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.places import Place
from dq_assets.spec.types import storable_schema, union, with_views
from dq_assets.spec.values import conform, most_of

# Statistics on every column: `_row_id` comes last, and skipping old files by it is what keeps increments cheap.
# Opening a table reads each commit since its checkpoint, and an update opens a dozen.
_PROPERTIES = {"delta.dataSkippingNumIndexedCols": "-1", "delta.checkpointInterval": "10"}
_OURS, _KEPT_STAMP = "dq-assets", "_dq_stamp"
ATTEMPT = "dq.attempt"
_WRITE = "dq.write"
"""On S3 each commit has this app transaction, so any two of ours conflict, and so does one with itself."""
offered: set[int] = set()
"""The attempts on S3 that this process has begun to commit, and has not settled."""
_SCAN_ROWS = 1 << 16
_MANY_A_FILE = 1000


class Snapshot:
    """Reads see the version at which it was opened. Its own writes move it on, and conflict with anyone else's."""

    def __init__(self, table: DeltaTable, unindexed: Collection[str] = ()) -> None:
        """The `unindexed` columns, in lower case, are written without statistics, which put values in the log."""
        self._table, self.unindexed = table, unindexed
        self._loan: handles.Loan | None = None

    @classmethod
    def open(cls, path: Place, unindexed: Collection[str] = ()) -> "Snapshot | None":
        if isinstance(path, S3Path):
            with storage_errors(path):
                loan = handles.borrow(path)
            if loan is None:
                return None
            snapshot = cls(loan.shared.table, unindexed)
            snapshot._loan = loan
            return snapshot
        if not (path / "_delta_log").is_dir():
            return None
        with storage_errors(path):
            try:
                return cls(DeltaTable(path), unindexed)
            except TableNotFoundError:
                return None

    @classmethod
    def create(
        cls,
        path: Place,
        schema: pa.Schema,
        partition_by: Sequence[str] = (),
        description: str | None = None,
        properties: Mapping[str, str] | None = None,
        unindexed: Collection[str] = (),
    ) -> "Snapshot":
        # On finding version 0 taken, delta-rs would commit this definition on top of whatever the table has by then.
        once = CommitProperties(max_commit_retries=0) if isinstance(path, S3Path) else None
        if once:
            verify_held()
        try:
            with storage_errors(path):
                table = DeltaTable.create(
                    **handles.addressed(path),
                    schema=schema,
                    partition_by=list(partition_by),
                    description=description,
                    configuration={**_PROPERTIES, **(properties or {})},
                    raise_if_key_not_exists=False,
                    commit_properties=once,
                )
        except StorageError:
            # The answer was lost, or a stale writer came first. Either way the table is still empty.
            if once and (made := cls.open(path, unindexed)):
                verify_held()
                if not made.version:
                    return made
            raise
        return cls(table, unindexed)

    @property
    def handle(self) -> DeltaTable:
        """For this package alone. To write, ask for it inside `committing`."""
        return self._table

    @property
    def folder(self) -> Place:
        folder = _folder(self._table.table_uri)
        return S3Path.parse(folder) if folder.startswith(SCHEME) else Path(folder)

    @property
    def head(self) -> tuple[int, ...] | None:
        """Changes with its log, by a vacuum too. None if its last commit is gone or is no longer the table's last.

        None on S3 too, where opening a table that has not changed costs no more than asking this would.
        """
        if isinstance(folder := self.folder, S3Path):
            return None
        own, later = (folder / "_delta_log" / f"{self.version + step:020}.json" for step in (0, 1))
        with suppress(FileNotFoundError):
            stat = own.stat()
            return None if later.exists() else (stat.st_ino, stat.st_mtime_ns, own.parent.stat().st_mtime_ns)
        return None

    @property
    def is_plain(self) -> bool:
        """Whether its rows are just those of its files, with no deletion vector or renamed column."""
        return self._table.protocol().min_reader_version == 1

    @property
    def last_operation(self) -> str | None:
        return next((commit.get("operation") for commit in self._commits()), None)

    @property
    def version(self) -> int:
        return self._table.version()

    @property
    def schema(self) -> pa.Schema:
        return _as_arrow(self._table.schema().to_json())

    @property
    def schema_in_use(self) -> pa.Schema:
        """The schema, with the null type for each column that has no value yet and so can take any type."""
        files = pa.table(self._table.get_add_actions(flatten=True))

        def is_unused(name: str) -> bool:
            nulls = f"null_count.{name}"
            if name.lower() in self.unindexed:
                return all(rows[0].null_count == rows.num_rows for rows in self.scan([name]))
            return not files.num_rows or (nulls in files.column_names and files[nulls].equals(files["num_records"]))

        return pa.schema([field.with_type(pa.null()) if is_unused(field.name) else field for field in self.schema])

    @property
    def required(self) -> list[str]:
        """The columns that are NOT NULL."""
        return [field.name for field in self._table.schema().fields if is_required(field)]

    @property
    def partition_columns(self) -> list[str]:
        return self._table.metadata().partition_columns

    @property
    def row_count(self) -> int:
        # pa.table would import pandas, which `dq status` does without.
        files = pa.RecordBatchReader.from_stream(self._table.get_add_actions()).read_all()
        return int(pc.sum(files["num_records"]).as_py() or 0) if files.num_rows else 0

    @property
    def stamp(self) -> str:
        """Changes when the rows or columns may have. A commit of no rows leaves it be, and so does our compaction."""
        own = self._stamp_of_files
        with suppress(OSError, ValueError):
            of_files, kept = (self.folder / _KEPT_STAMP).read_text().split()
            return kept if of_files == own and len(kept) == len(own) else own
        return own

    def keep_stamp(self, stamp: str) -> None:
        """Says that the present files have the rows which that stood for. If this is lost, they merely seem new."""
        (self.folder / _KEPT_STAMP).write_text(f"{self._stamp_of_files} {stamp}")

    @property
    def _stamp_of_files(self) -> str:
        return digest(sorted(uri.rpartition("/")[2] for uri in self._table.file_uris()), str(self.schema))

    @property
    def files(self) -> list[str]:
        return self._table.file_uris()

    @property
    def missing_files(self) -> list[Place]:
        folder = self.folder
        paths = (folder / unquote(name) for name in pa.table(self._table.get_add_actions())["path"].to_pylist())
        if isinstance(folder, S3Path):
            present = set(folder.objects())
            return [path for path in paths if path not in present]
        return [path for path in paths if not path.exists()]

    @property
    def exposed_columns(self) -> list[str]:
        """Those that should have no statistics, and have some from before that was so."""
        files = pa.table(self._table.get_add_actions(flatten=True))
        known = [name.lower() for name in files.column_names if files[name].null_count < files.num_rows]
        return [
            name
            for name in self.schema.names
            if name.lower() in self.unindexed and any(f"{one}.".startswith(f"min.{name.lower()}.") for one in known)
        ]

    def edits_since(self, attempt: int, before: float = math.inf) -> list[str]:
        """The commits by another writer that changed rows, back to the given one of ours or the last restore.

        `before` is a version.
        """
        edits = []
        for commit in self._commits():
            if commit.get(_OURS) == str(attempt) or commit.get("operation") == "RESTORE":
                break
            is_edit = _OURS not in commit and commit.get("operation") in ("WRITE", "UPDATE", "DELETE", "MERGE")
            if is_edit and commit["version"] < before:
                edits.append(f"{commit['operation']} at version {commit['version']}")
        return edits[::-1]

    def mark(self, name: str) -> int | None:
        """The number that a commit stored as the app transaction `name`."""
        known = self._loan.shared.marks if self._loan else {}
        if name not in known:
            with storage_errors(self._table.table_uri):
                known[name] = self._table.transaction_version(name)
        return known[name]

    @contextmanager
    def committing(self, marks: Mapping[str, int] | None = None) -> Iterator[CommitProperties]:
        """Make one commit inside it, through `handle` and with these properties. Seal an attempt before.

        On S3, that commit fails if this thread has lost a lock, and is made once even if its answer is lost.
        """
        if isinstance(self.folder, S3Path):
            verify_held()
        with self._committing(marks or {}) as commit, storage_errors(self._table.table_uri):
            yield commit

    def scan(self, columns: Sequence[str] | None = None, where: str | None = None) -> Iterator[pa.RecordBatch]:
        """The rows, in no order. `where` is DataFusion SQL."""
        return self._scan(self.select(columns), where)

    def scan_for_sql(self, columns: Sequence[str], where: str | None = None) -> Iterator[pa.RecordBatch]:
        """As `scan`, in the schema `with_views`. Text stays where it was decoded, and DuckDB reads it there."""
        return self._scan(with_views(self.select(columns)), where)

    def ids_above(self, cursor: int) -> tuple[int, int, int] | None:
        """How many `_row_id`s are above it, the lowest and the highest, if the log alone can tell."""
        files = pa.table(self._table.get_add_actions(flatten=True))
        names = ["num_records", *(f"{statistic}.{ROW_ID}" for statistic in ("null_count", "min", "max"))]
        if not set(names) <= set(files.column_names) or any(files[name].null_count for name in names):
            return None
        rows, nulls, low, high = (files[name].to_numpy() for name in names)
        is_new = high > cursor
        if nulls.any() or (low[is_new] <= cursor).any() or not self.is_plain:
            return None
        first = int(low[is_new].min()) if is_new.any() else cursor + 1
        return int(rows[is_new].sum()), first, int(high.max(initial=cursor))

    def read(self, columns: Sequence[str] | None = None, where: str | None = None) -> pa.Table:
        return pa.Table.from_batches(list(self.scan(columns, where)), self.select(columns))

    def select(self, columns: Sequence[str] | None) -> pa.Schema:
        schema = self.schema
        return schema if columns is None else pa.schema([schema.field(name) for name in columns])

    def append(self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], marks: Mapping[str, int]) -> None:
        """Adds rows, and any columns that they bring. Commits even when there are no rows."""
        wanted = self._make_room(schema)
        how = "merge" if wanted != self.schema else None
        # A schema merge takes NOT NULL off each column that the new rows do not declare so.
        self._write(requiring(wanted, self.required), rows, marks, mode="append", schema_mode=how)

    def overwrite(
        self,
        schema: pa.Schema,
        rows: Iterable[pa.RecordBatch],
        marks: Mapping[str, int],
        partition_by: Sequence[str],
        required: Collection[str] | None = None,
    ) -> None:
        """The `required` columns become NOT NULL. By default they are those that were."""
        schema = requiring(schema, self.required if required is None else required)
        self._write(schema, rows, marks, mode="overwrite", schema_mode="overwrite", partition_by=list(partition_by))

    def replace(
        self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], where: str, marks: Mapping[str, int] | None = None
    ) -> None:
        """In one commit, these rows take the place of those that match. They must match too."""
        self._write(requiring(schema, self.required), rows, marks or {}, mode="overwrite", predicate=where)

    def upsert(
        self,
        schema: pa.Schema,
        rows: Iterable[pa.RecordBatch],
        marks: Mapping[str, int],
        keys: Sequence[str],
        only_where: str | None = None,
        deleting: pa.Table | None = None,
    ) -> None:
        """Replaces the rows with the same keys, adds the others, and deletes those with the keys in `deleting`.

        Keys must be distinct and not null. There must be a row, because a MERGE of none commits no marks.
        """
        wanted = self._make_room(schema)
        added = [field for field in wanted if field.name not in self.schema.names]
        if deleting:
            # A delete has NULL where the table may not, so the merge cannot be left to add columns.
            if added:
                with self.committing() as commit:
                    self._table.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields, commit_properties=commit)
            marked = deleting.append_column(DELETES, pa.repeat(True, deleting.num_rows))
            source, added, rows = wanted.append(marked.field(DELETES)), [], chain(marked.to_batches(), rows)
        else:
            source = requiring(wanted, self.required)
        # From an "=", delta-rs works out the lowest and highest key, and writes them into the log.
        equals = "IS NOT DISTINCT FROM" if any(key.lower() in self.unindexed for key in keys) else "="
        matches = [f"(s.{quoted(key)} {equals} t.{quoted(key)})" for key in keys]
        matches += [f"t.{only_where}"] if only_where else []

        def merge(reader: pa.RecordBatchReader) -> None:
            merger = self._table.merge(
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

        with self._committing(marks) as commit:
            self._consume(source, rows, merge)

    def is_spread_over(self, ids: pa.ChunkedArray) -> bool:
        """Whether these are many `_row_id`s, and in every file, so that a MERGE would write all the rows again."""
        files = pa.table(self._table.get_add_actions(flatten=True))
        has_feed = self._table.metadata().configuration.get("delta.enableChangeDataFeed") == "true"
        if has_feed or len(ids) < _MANY_A_FILE * files.num_rows or f"min.{ROW_ID}" not in files.column_names:
            return False
        wanted, (low, high) = np.sort(ids.to_numpy()), (files[f"{end}.{ROW_ID}"].to_numpy() for end in ("min", "max"))
        return bool(np.all(np.searchsorted(wanted, high, side="right") > np.searchsorted(wanted, low)))

    def exchange(
        self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], marks: Mapping[str, int], ids: pa.ChunkedArray
    ) -> None:
        """Writes the table again, with these rows in place of those `_row_id`s. That spares a MERGE's join."""
        wanted, going = self.schema_with(schema), np.sort(ids.to_numpy())
        kept = (most_of(batch, pc.invert(is_among(batch, going))) for batch in self.as_it_is().scan())
        self.overwrite(wanted, chain(kept, rows), marks, self.partition_columns)

    def schema_with(self, schema: pa.Schema) -> pa.Schema:
        """The columns that the table would have once rows of this schema joined it."""
        stored = self.schema
        given = {field.name.lower(): field.type for field in schema}
        if all(given.get(field.name.lower(), field.type) == field.type for field in stored):
            return union(stored, schema)
        unused = [field.name for field in self.schema_in_use if pa.types.is_null(field.type)]
        free = [f.with_type(given.get(f.name.lower(), f.type)) if f.name in unused else f for f in stored]
        return union(pa.schema(free), schema)

    def as_it_is(self) -> "Snapshot":
        """A handle to read from while this one writes."""
        with storage_errors(self._table.table_uri):
            return Snapshot(handles.open_table(self.folder, self.version))

    def _scan(self, schema: pa.Schema, where: str | None) -> Iterator[pa.RecordBatch]:
        with storage_errors(self._table.table_uri):
            pending: list[pa.RecordBatch] = []
            for batch in pa.RecordBatchReader.from_stream(self._table.scan(schema.names, where)):
                pending.append(conform(batch, schema))
                if sum(map(len, pending)) >= _SCAN_ROWS:
                    yield count_read(pa.concat_batches(pending))
                    pending = []
            if pending:
                yield count_read(pa.concat_batches(pending))

    def _commits(self) -> Iterator[dict[str, Any]]:
        """Newest first. `DeltaTable.history` gives nothing where the path has a character that a URL escapes."""
        log = self.folder / "_delta_log"
        for version in range(self.version, -1, -1):
            try:
                entry = log / f"{version:020}.json"
                with io.BytesIO(entry.read_bytes()) if isinstance(entry, S3Path) else entry.open("rb") as lines:
                    about: dict[str, Any] = next(
                        filter(None, (json.loads(line).get("commitInfo") for line in lines)), {}
                    )
            except FileNotFoundError:
                return
            yield {**about, "version": version}

    def _make_room(self, schema: pa.Schema) -> pa.Schema:
        """Delta cannot widen a column in place, so the rows are written again with the wider type."""
        stored, wanted = self.schema, self.schema_with(schema)
        widened = pa.schema([wanted.field(name) for name in stored.names])
        if widened != stored:
            self.overwrite(widened, self.as_it_is().scan(), {}, self.partition_columns)
        return wanted

    def _write(self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], marks: Mapping[str, int], **how: Any) -> None:
        how["writer_properties"] = writer_properties(schema, self.unindexed)
        with self._committing(marks) as commit:
            how["commit_properties"] = commit
            self._consume(schema, rows, lambda reader: write_deltalake(self._table, reader, **how))

    @contextmanager
    def _committing(self, marks: Mapping[str, int]) -> Iterator[CommitProperties]:
        if not isinstance(folder := self.folder, S3Path):
            yield _commit(marks)
            return
        marks, loan = {**marks, _WRITE: secrets.randbits(52)}, self._loan
        if loan:
            with storage_errors(folder):
                self._table, self._loan = handles.take_over(loan), None
        if ATTEMPT in marks:
            offered.add(marks[ATTEMPT])
        try:
            yield _commit(marks)
        except StorageError as error:
            # A PUT whose answer is lost is sent again, and finds its own entry in the way.
            if (landed := self._after(marks[_WRITE])) is None:
                if not isinstance(error, Unavailable):
                    verify_held()
                raise
            self._table, self._loan = landed._table, landed._loan
        else:
            with suppress(Unavailable):
                self._loan = loan and handles.hand_back(loan, self._table, marks)
            if not self._loan:
                # A stale commit can also land in the place of an entry that was cleared, where no reader looks.
                verify_held()

    def _after(self, write: int) -> "Snapshot | None":
        """The table, if that write is known to be our last in it."""
        with suppress(StorageError):
            if (now := Snapshot.open(self.folder)) and now.mark(_WRITE) == write:
                return now
        return None

    def _consume(
        self, schema: pa.Schema, rows: Iterable[pa.RecordBatch], write: Callable[[pa.RecordBatchReader], None]
    ) -> None:
        is_remote = isinstance(self.folder, S3Path)
        if failure := feed(schema, _then_verifying(rows) if is_remote else rows, write):
            if is_remote and is_of_the_server(failure):
                raise unavailable(self.folder, "written", failure)
            # A broken constraint comes with the rows that break it.
            problem = str(failure).partition("Preview of")[0].strip() if self.unindexed else failure
            cause = None if self.unindexed else failure
            raise StorageError(f"{_folder(self._table.table_uri)} could not be written: {problem}") from cause


@lru_cache(maxsize=256)
def _as_arrow(schema: str) -> pa.Schema:
    return storable_schema(pa.schema(Schema.from_json(schema).to_arrow()))


def _commit(marks: Mapping[str, int]) -> CommitProperties:
    return CommitProperties(
        custom_metadata={_OURS: str(marks.get(ATTEMPT, ""))},
        app_transactions=[Transaction(name, number) for name, number in marks.items()],
    )


def _then_verifying(rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The locks are verified last. So whoever takes one over later finds the attempt sealed, and fences it off."""
    yield from rows
    verify_held()


def _folder(uri: Place | str) -> str:
    return unquote(uri.removeprefix("file://")).rstrip("/") if isinstance(uri, str) else str(uri)


@contextmanager
def storage_errors(uri: Place | str) -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        if is_of_the_server(error):
            raise unavailable(f"The Delta table {_folder(uri)}", "used", error) from None
        raise StorageError(f"The Delta table {_folder(uri)} could not be used: {error}") from error
