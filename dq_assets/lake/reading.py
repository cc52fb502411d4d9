"""Reading one Delta table at one version: its rows, and what its log says of them."""

import io
import json
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, Schema

from dq_assets.lake import handles
from dq_assets.lake.delta_errors import folder_named, storage_errors
from dq_assets.lake.metering import count_read
from dq_assets.lake.not_null import is_required
from dq_assets.s3.paths import SCHEME, S3Path
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.places import Place
from dq_assets.spec.types import storable_schema, with_views
from dq_assets.spec.values import conform

OURS = "dq-assets"
"""Each commit of ours has this key in its metadata."""
_KEPT_STAMP = "_dq_stamp"
_SCAN_ROWS = 1 << 16


class TableVersion:
    """The half of a `Snapshot` that makes no commit."""

    def __init__(self, table: DeltaTable, unindexed: Collection[str] = ()) -> None:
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
            if commit.get(OURS) == str(attempt) or commit.get("operation") == "RESTORE":
                break
            is_edit = OURS not in commit and commit.get("operation") in ("WRITE", "UPDATE", "DELETE", "MERGE")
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


@lru_cache(maxsize=256)
def _as_arrow(schema: str) -> pa.Schema:
    return storable_schema(pa.schema(Schema.from_json(schema).to_arrow()))
