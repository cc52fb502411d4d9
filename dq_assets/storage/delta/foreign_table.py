"""Reading a Delta table that someone else writes: whole, or the files that some commits added or removed."""

import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from dq_assets.errors import Refused
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.places import Place
from dq_assets.spec.types import TIMESTAMP, storable
from dq_assets.storage.delta.errors import lacked_feature
from dq_assets.storage.delta.handles import open_table
from dq_assets.storage.delta.log import (
    Action,
    Commit,
    DamagedEntry,
    entry_of,
    file_id,
    files_at,
    paths_of,
    present_files,
    read_commit,
    reconcile,
    vector_path,
    verify_entries,
)
from dq_assets.storage.metering import count_read
from dq_assets.storage.s3.client import is_of_the_server, unavailable
from dq_assets.storage.s3.paths import S3Path
from dq_assets.storage.scratch import process_scratch

CHANGE_COLUMNS = pa.schema(
    [("_change_type", pa.string()), ("_commit_version", pa.int64()), ("_commit_timestamp", TIMESTAMP)]
)


class ForeignTable:
    """At one version. Nothing here writes in the table's folder."""

    def __init__(self, path: Place, version: int | None = None) -> None:
        self._path = path
        with _refusing():
            try:
                self._table = open_table(path, version)
            except DeltaError:
                # delta-rs does not say which entry it could not parse.
                verify_entries(path, version)
                raise
            self.version = self._table.version()
            self.id = str(self._table.metadata().id)
            self.schema = pa.schema(self._table.schema().to_arrow())
            self._checkpoints = verify_entries(path, self.version)
            self._files = set(map(file_id, present_files(self._table)))
        if twice := [name for name, times in Counter(name for name, _ in self._files).items() if times > 1]:
            raise Refused(
                f"its log has {twice[0]} twice, with different deletion vectors, so its rows would be repeated. "
                "The Delta protocol forbids that: have its writer restore an earlier version."
            )

    @property
    def file_count(self) -> int:
        return len(self._files)

    @cached_property
    def last_change(self) -> Commit | None:
        """The latest commit that changed rows, if the log still has it."""
        candidates = (commit for commit in self._commits_back_to(-1) if commit.changes_rows)
        reconciled = (reconcile([one], files_at(self._path, one.version - 1))[0] for one in candidates)
        return next((commit for commit in reconciled if commit.changes_rows), None)

    @property
    def fingerprint(self) -> str:
        """Changes when the rows or columns may have, and not with a compaction."""
        if change := self.last_change:
            return digest(self.id, change.version, self.commit_digest(change.version), str(self.schema))
        return digest(sorted(path.rpartition("/")[2] + (one or "") for path, one in self._files), str(self.schema))

    def scan(self, columns: Sequence[str] | None = None, where: str | None = None) -> Iterator[pa.RecordBatch]:
        return _scan(self._table, list(columns or self.schema.names), where)

    def scan_changes(self, first: int) -> Iterator[pa.RecordBatch]:
        """Its change data feed from that version on, with the `CHANGE_COLUMNS`. A row's earlier image comes first."""
        names = [*self.schema.names, *CHANGE_COLUMNS.names]
        for commit in self.kept_commits_after(first - 1):
            with _refusing():
                if commit.changes_rows:
                    feed = pa.table(self._table.load_cdf(commit.version, commit.version)).select(names)
                    kinds = feed["_change_type"].cast(pa.string())
                    order = pc.sort_indices(pc.is_in(kinds, pa.array(["insert", "update_postimage"])))
                    schema = pa.schema([*((one.name, storable(one.type)) for one in self.schema), *CHANGE_COLUMNS])
                    yield from map(count_read, feed.cast(schema).take(order).to_batches())

    @property
    def has_change_feed(self) -> bool:
        return self._table.metadata().configuration.get("delta.enableChangeDataFeed", "").lower() == "true"

    def commit_digest(self, version: int) -> str | None:
        """A table that was restored from a backup has other commits under the same numbers."""
        try:
            return hashlib.sha256(entry_of(self._path, version).read_bytes()).hexdigest()
        except FileNotFoundError:
            return None

    def commits_after(self, version: int) -> list[Commit] | None:
        """Reconciled. None if the log no longer goes back that far, or they do not lead to the present files."""
        if version >= self.version:
            return []
        commits = list(self._commits_back_to(version))[::-1]
        if len(commits) < self.version - version or (files := files_at(self._path, version)) is None:
            return None
        commits = reconcile(commits, files)
        return commits if files == self._files else None

    def kept_commits_after(self, version: int) -> list[Commit]:
        """As many of them as the log still has, reconciled."""
        commits = list(self._commits_back_to(version))[::-1]
        for at, commit in enumerate(commits):
            # The oldest version that a cleared log can give is that of its first checkpoint.
            may_open = at == 0 or commit.version - 1 in self._checkpoints
            if may_open and (files := files_at(self._path, commit.version - 1)) is not None:
                return [*reconcile(commits[:at], None), *reconcile(commits[at:], files)]
        return reconcile(commits, None)

    def _commits_back_to(self, version: int) -> Iterator[Commit]:
        """Each has a `timestamp`, which is its file's if the writer gave none."""
        with _refusing():
            for number in range(self.version, version, -1):
                if (commit := read_commit(self._path, number)) is None:
                    return
                if not commit.about.get("timestamp"):
                    written = entry_of(self._path, number).stat().st_mtime_ns // 10**6
                    commit = replace(commit, about={**commit.about, "timestamp": written})
                yield commit

    def reshapes(self, version: int) -> bool:
        """Whether that commit changed the columns or the partitioning, or the log no longer says."""
        try:
            before, after = (ForeignTable(self._path, number)._definition() for number in (version - 1, version))
        except Refused:
            return True
        return before[-1] != after[-1]

    def can_read(self, files: Sequence[Action]) -> bool:
        """Whether they outlived vacuum, and the log says enough of them."""
        is_partitioned = bool(self._table.metadata().partition_columns)
        return all(
            all((self._path / path).is_file() for path in paths_of(file))
            and (file.get("partitionValues") or not is_partitioned)
            for file in files
        )

    def scan_files(
        self, groups: Sequence[Sequence[Action]], columns: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows of each group of files in turn, under today's columns.

        delta-rs scans only whole tables. So each group becomes one, in a folder of links with a log of its own, and
        deletion vectors, column mapping and partitions are applied as usual.
        """
        if isinstance(self._path, S3Path):
            for file in (file for files in groups for file in files):
                yield from self._scan_copy(self._path, file, list(columns or self.schema.names))
            return
        with tempfile.TemporaryDirectory(prefix="dq-") as name:
            folder = Path(name)
            wanted = [file for files in groups for file in files]
            names = {unquote(file["path"]).partition("/")[0] for file in wanted}
            if any(file.get("deletionVector") for file in wanted) or not names.isdisjoint({"", ".", "..", "file:"}):
                names = {entry.name for entry in self._path.iterdir()} - {"_delta_log"}
            for entry in names:
                (folder / entry).symlink_to(self._path / entry)
            for files in filter(None, groups):
                yield from self._scan_as_table(folder, files, list(columns or self.schema.names))

    def _scan_copy(self, table: S3Path, file: Action, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """Nothing can link to an object, so each is fetched in its turn. The log's paths name no file here."""
        with tempfile.TemporaryDirectory(dir=process_scratch()) as name:
            folder, copy = Path(name), {**file, "path": "rows.parquet"}
            (table / unquote(file["path"])).download(folder / copy["path"])
            if (vector := file.get("deletionVector")) and vector["storageType"] == "u":
                copy["deletionVector"] = {**vector, "pathOrInlineDv": vector["pathOrInlineDv"][-20:]}
                (table / str(vector_path(file))).download(folder / str(vector_path(copy)))
            yield from self._scan_as_table(folder, [copy], columns)

    def _scan_as_table(self, folder: Path, files: Sequence[Action], columns: list[str]) -> Iterator[pa.RecordBatch]:
        actions = [*self._definition(), *({"add": _as_added(folder, file)} for file in files)]
        (folder / "_delta_log").mkdir(exist_ok=True)
        (folder / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
        with _refusing():
            yield from _scan(open_table(folder), columns)

    def _definition(self) -> list[Action]:
        protocol, metadata = self._table.protocol(), self._table.metadata()
        versions = {
            "minReaderVersion": protocol.min_reader_version,
            "minWriterVersion": protocol.min_writer_version,
            "readerFeatures": protocol.reader_features,
            "writerFeatures": protocol.writer_features,
        }
        described = {
            "id": self.id,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": self._table.schema().to_json(),
            "partitionColumns": metadata.partition_columns,
            "configuration": {k: v for k, v in metadata.configuration.items() if "columnMapping" in k},
        }
        return [{"protocol": {k: v for k, v in versions.items() if v is not None}}, {"metaData": described}]


def _as_added(folder: Path, file: Action) -> Action:
    kept = {key: file[key] for key in ("path", "deletionVector", "stats") if file.get(key)}
    size = (folder / unquote(file["path"])).stat().st_size
    partition = file.get("partitionValues") or {}
    return {**kept, "partitionValues": partition, "size": size, "modificationTime": 0, "dataChange": True}


def _scan(table: DeltaTable, columns: list[str], where: str | None = None) -> Iterator[pa.RecordBatch]:
    with _refusing():
        for batch in pa.RecordBatchReader.from_stream(table.scan(columns, where)):
            yield count_read(batch.select(columns))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except DamagedEntry as error:
        raise Refused(
            f"it cannot be read as a Delta table, as its log entry _delta_log/{error.entry.name} {error.problem}. "
            "Restore that file from a backup, or write the table anew."
        ) from error
    except (DeltaError, OSError, pa.ArrowException) as error:
        if is_of_the_server(error):
            raise unavailable("A Delta table on S3", "read", error) from None
        if feature := lacked_feature(error):
            raise Refused(
                f"it is a sound Delta table, but has {feature}, which delta-rs cannot read. Have its writer take that "
                "off, as with ALTER TABLE ... DROP FEATURE in Spark, or copy its rows to a table without it."
            ) from error
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise Refused(f"it cannot be read as a Delta table ({cause}).", "Repair it, or export its rows.") from error
