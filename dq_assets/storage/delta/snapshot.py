"""Reading one Delta table at one version: its rows, and what its log says of them."""

import math
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, Schema

from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.places import Place
from dq_assets.spec.types import storable_schema, with_views
from dq_assets.spec.values import conform
from dq_assets.storage.delta import handles
from dq_assets.storage.delta.errors import Unsupported, folder_named, storage_errors, unsupported
from dq_assets.storage.delta.log import Commit, file_id, files_at, paths_of, present_files, read_commit, reconcile
from dq_assets.storage.delta.not_null import is_required
from dq_assets.storage.metering import count_read
from dq_assets.storage.s3.paths import SCHEME, S3Path

OURS = "dq-assets"
"""Each commit of ours has this key in its metadata."""
_KEPT_FINGERPRINT = "_dq_stamp"
_SCAN_ROWS = 1 << 16
_NOT_OF_COLUMNS = {"deletionVectors", "v2Checkpoint", "vacuumProtocolCheck"}
"""The reader features with which a Parquet file still has the table's columns as they are."""
_LATEST_WRITER = 7
_EXPIRY = "delta.setTransactionRetentionDuration"
_OBSTACLES = {
    "delta.appendOnly": ("false", "forbids the commits that replace or erase rows", "Set it to 'false'"),
    "delta.columnMapping.mode": ("none", "keeps delta-rs from changing its columns", "Set it to 'none' in Spark"),
    _EXPIRY: (
        r"interval (36500|\d{6,}) days",
        "lets the app transactions expire by which each batch is written once",
        "Unset it or, as delta-rs cannot, set it to 'interval 36500 days'",
    ),
}
"""Properties that another writer may set: the values that do no harm, what any other does, and the way out."""


class TableVersion:
    """The half of a `Snapshot` that makes no commit."""

    def __init__(self, table: DeltaTable, unindexed: Container[str] = ()) -> None:
        """The `unindexed` columns, in lower case, are written without statistics, which put values in the log."""
        self._table, self.unindexed = table, unindexed
        self._loan: handles.Loan | None = None

    @property
    def handle(self) -> DeltaTable:
        """For this package alone. To write, ask for it inside `committing`."""
        return self._table

    @property
    def folder(self) -> Place:
        folder = folder_named(self._table.table_uri)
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
        return self.has_plain_columns and not self.has_vectors

    @property
    def has_plain_columns(self) -> bool:
        """Whether its files have its columns under their own names and types."""
        protocol = self._table.protocol()
        return protocol.min_reader_version != 2 and _NOT_OF_COLUMNS.issuperset(protocol.reader_features or ())

    @property
    def has_stored_types(self) -> bool:
        """Whether its `schema` has the types that its files have, and that a `where` sees."""
        return True

    @property
    def has_vectors(self) -> bool:
        """Whether another writer has deleted rows by deletion vectors. Their values are still in the files."""
        may_have = "deletionVectors" in (self._table.protocol().reader_features or ())
        return may_have and any(file["deletionVector"] for file in present_files(self._table))

    @property
    def hides_values(self) -> bool:
        """Whether it must be written again before an erasure is whole, even if no row of it goes."""
        return self.has_vectors or bool(self.exposed_columns)

    @property
    def file_statistics(self) -> pa.Table:
        """A row for each file, with columns such as `path`, `num_records`, `min.amount` and `partition.day`.

        They count the rows behind a deletion vector too. delta-rs cannot flatten them if only some files have one.
        """
        # pa.table would import pandas, which `dq status` does without.
        files = pa.RecordBatchReader.from_stream(self._table.get_add_actions()).read_all()
        while any(map(pa.types.is_struct, files.schema.types)):
            files = files.flatten()
        return files

    @property
    def last_operation(self) -> str | None:
        return next((commit.about.get("operation") for commit in self._commits()), None)

    @property
    def version(self) -> int:
        return self._table.version()

    @property
    def schema(self) -> pa.Schema:
        return _as_arrow(self._table.schema().to_json())

    @property
    def schema_in_use(self) -> pa.Schema:
        """The schema, with the null type for each column that has no value yet and so can take any type."""
        files = self.file_statistics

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
        files = self.file_statistics
        if files["num_records"].null_count:
            # Statistics are optional, and another writer may leave them out.
            return sum(rows.num_rows for rows in self.scan(self.schema.names[:1]))
        hidden = files["deletion_vector.cardinality"].to_pylist() if self.has_vectors else ()
        return int(pc.sum(files["num_records"]).as_py() or 0) - sum(filter(None, hidden))

    @property
    def fingerprint(self) -> str:
        """Changes when the rows or columns may have. A commit of no rows leaves it be, and so does our compaction."""
        own = self._fingerprint_of_files
        with suppress(OSError, ValueError):
            of_files, kept = (self.folder / _KEPT_FINGERPRINT).read_text().split()
            return kept if of_files == own and len(kept) == len(own) else own
        return own

    def keep_fingerprint(self, fingerprint: str) -> None:
        """Says that the present files have the rows which that stood for. If this is lost, they merely seem new."""
        (self.folder / _KEPT_FINGERPRINT).write_text(f"{self._fingerprint_of_files} {fingerprint}")

    @property
    def _fingerprint_of_files(self) -> str:
        names = [uri.rpartition("/")[2] for uri in self._table.file_uris()]
        if self.has_vectors:
            names += [str(file_id(file)) for file in present_files(self._table) if file["deletionVector"]]
        return digest(sorted(names), str(self.schema))

    @property
    def files(self) -> list[str]:
        return self._table.file_uris()

    @property
    def file_sizes(self) -> dict[str, int]:
        """As the log has them, by each data file's path from the table's folder."""
        files = self.file_statistics
        return dict(zip(map(unquote, files["path"].to_pylist()), files["size_bytes"].to_pylist(), strict=True))

    @property
    def missing_files(self) -> list[Place]:
        """Data files, and those of deletion vectors."""
        folder = self.folder
        paths = (folder / path for file in present_files(self._table) for path in paths_of(file))
        if isinstance(folder, S3Path):
            present = set(folder.objects())
            return [path for path in paths if path not in present]
        return [path for path in paths if not path.exists()]

    @property
    def exposed_columns(self) -> list[str]:
        """Those that should have no statistics, and have some from before that was so."""
        files = self.file_statistics
        known = [name.lower() for name in files.column_names if files[name].null_count < files.num_rows]
        return [
            name
            for name in self.schema.names
            if name.lower() in self.unindexed and any(f"{one}.".startswith(f"min.{name.lower()}.") for one in known)
        ]

    def edits_since(self, attempt: int, before: float = math.inf) -> list[str]:
        """The commits by another writer that changed rows, back to the given one of ours or the last restore.

        `before` is a version. Raises `DamagedEntry` if it meets one.
        """
        edits = []
        for commit in self._commits():
            if commit.about.get(OURS) == str(attempt) or commit.operation == "RESTORE":
                break
            if OURS not in commit.about and commit.version < before and self._changes_rows(commit):
                edits.append(f"{commit.operation or 'a commit'} at version {commit.version}")
        return edits[::-1]

    def commits_by_others(self) -> list[str]:
        """Those that have changed rows since our last one, a restore too."""
        later = takewhile(lambda commit: OURS not in commit.about, self._commits())
        return [f"{one.operation or 'a commit'} at version {one.version}" for one in later if one.changes_rows][::-1]

    def app_transaction(self, name: str) -> int | None:
        """The number that a commit stored as the app transaction `name`."""
        known = self._loan.shared.app_transactions if self._loan else {}
        if name not in known:
            with storage_errors(self._table.table_uri):
                known[name] = self._table.transaction_version(name)
        if known[name] is None:
            # Otherwise it may have been there, and have expired.
            self._verify_property(_EXPIRY)
        return known[name]

    def verify_writable(self) -> None:
        """Raises `Unsupported` if another writer has made the table one that cannot be written safely."""
        if (version := self._table.protocol().min_writer_version) > _LATEST_WRITER:
            raise unsupported(self.folder, f"Delta writer version {version}")
        for name in _OBSTACLES:
            self._verify_property(name)

    def scan(self, columns: Sequence[str] | None = None, where: str | None = None) -> Iterator[pa.RecordBatch]:
        """The rows, in no order. `where` is DataFusion SQL."""
        return self._scan(self.select(columns), where)

    def scan_for_sql(self, columns: Sequence[str], where: str | None = None) -> Iterator[pa.RecordBatch]:
        """As `scan`, in the schema `with_views`. Text stays where it was decoded, and DuckDB reads it there."""
        return self._scan(with_views(self.select(columns)), where)

    def ids_above(self, cursor: int) -> tuple[int, int, int] | None:
        """How many `_row_id`s are above it, the lowest and the highest, if the log alone can tell."""
        files = self.file_statistics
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

    def _verify_property(self, name: str) -> None:
        value, (harmless, harm, way_out) = self._table.metadata().configuration.get(name), _OBSTACLES[name]
        if value is not None and not re.fullmatch(harmless, value, re.IGNORECASE):
            raise Unsupported(
                f"The Delta table {self.folder} is sound, but has the property {name} = '{value}', which {harm}. "
                f"{way_out}, and run again."
            )

    def _changes_rows(self, commit: Commit) -> bool:
        """Whatever its operation is called. Files that it only adds again, as for new statistics, change none."""
        if not commit.changes_rows:
            return False
        before = files_at(self.folder, commit.version - 1)
        return reconcile([commit], before)[0].changes_rows

    def _commits(self) -> Iterator[Commit]:
        """Newest first. `DeltaTable.history` gives nothing where the path has a character that a URL escapes."""
        version, folder = self.version, self.folder
        while version >= 0 and (commit := read_commit(folder, version)):
            yield commit
            version -= 1


@lru_cache(maxsize=256)
def _as_arrow(schema: str) -> pa.Schema:
    return storable_schema(pa.schema(Schema.from_json(schema).to_arrow()))
