"""Reading a Delta table that someone else writes: whole, or the files that some commits added or removed."""

import base64
import hashlib
import json
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from dq_assets.lake.handles import open_table
from dq_assets.lake.metering import count_read
from dq_assets.lake.scratch import process_scratch
from dq_assets.s3.client import is_of_the_server, unavailable
from dq_assets.s3.paths import S3Path
from dq_assets.sources.reading import Refused
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.places import Place

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

Action = Mapping[str, Any]
"""An `add` or a `remove` of the log."""


@dataclass(frozen=True)
class Commit:
    added: list[Action]
    removed: list[Action]
    version: int
    about: Mapping[str, Any]
    """Its `commitInfo`, in which the time is the log file's if the writer gave none."""

    @property
    def operation(self) -> str:
        return str(self.about.get("operation", "")).upper()

    @property
    def seconds(self) -> float:
        """When it was made."""
        return float(self.about.get("inCommitTimestamp") or self.about["timestamp"]) / 1000

    @property
    def changes_rows(self) -> bool:
        return bool(self.appended) or not self.only_appends or self.operation == "RESTORE"

    @property
    def only_appends(self) -> bool:
        """A compaction removes files, and says that it changes no data."""
        return not any(action.get("dataChange", True) for action in self.removed)

    @property
    def appended(self) -> list[Action]:
        return [action for action in self.added if action.get("dataChange", True)]


class ForeignTable:
    """At one version. Nothing here writes in the table's folder."""

    def __init__(self, path: Place, version: int | None = None) -> None:
        self._path = path
        with _refusing():
            self._table = open_table(path, version)
            self.version = self._table.version()
            self.id = str(self._table.metadata().id)
            self.schema = pa.schema(self._table.schema().to_arrow())

    @property
    def file_count(self) -> int:
        return len(self._table.file_uris())

    @cached_property
    def last_change(self) -> Commit | None:
        """The latest commit that changed rows, if the log still has it."""
        return next((commit for commit in self._commits_back_to(-1) if commit.changes_rows), None)

    @property
    def stamp(self) -> str:
        """Changes when the rows or columns may have, and not with a compaction."""
        if change := self.last_change:
            return digest(self.id, change.version, self.commit_digest(change.version), str(self.schema))
        return digest(sorted(uri.rpartition("/")[2] for uri in self._table.file_uris()), str(self.schema))

    def scan(self, columns: Sequence[str] | None = None, where: str | None = None) -> Iterator[pa.RecordBatch]:
        return _scan(self._table, list(columns or self.schema.names), where)

    def commit_digest(self, version: int) -> str | None:
        """A table that was restored from a backup has other commits under the same numbers."""
        try:
            return hashlib.sha256((self._path / "_delta_log" / f"{version:020}.json").read_bytes()).hexdigest()
        except FileNotFoundError:
            return None

    def commits_after(self, version: int) -> list[Commit] | None:
        """None if the log no longer goes back that far."""
        commits = self.kept_commits_after(version)
        return commits if len(commits) >= self.version - version else None

    def kept_commits_after(self, version: int) -> list[Commit]:
        """As many of them as the log still has."""
        return list(self._commits_back_to(version))[::-1]

    def _commits_back_to(self, version: int) -> Iterator[Commit]:
        for number in range(self.version, version, -1):
            file = self._path / "_delta_log" / f"{number:020}.json"
            try:
                lines, written = file.read_bytes().splitlines(), file.stat().st_mtime_ns // 10**6
            except FileNotFoundError:
                return
            actions = [json.loads(line) for line in lines if line.strip()]
            added, removed, about = ([one[k] for one in actions if one.get(k)] for k in ("add", "remove", "commitInfo"))
            yield Commit(added, removed, number, {"timestamp": written, **(about[0] if about else {})})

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
            (self._path / unquote(file["path"])).is_file() and (file.get("partitionValues") or not is_partitioned)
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
                within, encoded = vector["pathOrInlineDv"][:-20], vector["pathOrInlineDv"][-20:]
                own = f"deletion_vector_{_uuid_of(encoded)}.bin"
                (table / within / own).download(folder / own)
                copy["deletionVector"] = {**vector, "pathOrInlineDv": encoded}
            yield from self._scan_as_table(folder, [copy], columns)

    def _scan_as_table(self, folder: Path, files: Sequence[Action], columns: list[str]) -> Iterator[pa.RecordBatch]:
        actions = [*self._definition(), *({"add": _as_added(folder, file)} for file in files)]
        (folder / "_delta_log").mkdir(exist_ok=True)
        (folder / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
        with _refusing():
            yield from _scan(DeltaTable(folder), columns)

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


def _uuid_of(encoded: str) -> uuid.UUID:
    """Z85 is base 85 in another alphabet."""
    return uuid.UUID(bytes=base64.a85decode(bytes(_Z85.index(digit) + 33 for digit in encoded)))


def net_change(commits: Sequence[Commit]) -> tuple[list[Action], list[Action]]:
    """The files that the table has after these commits and had not before, and the reverse."""
    added: dict[object, Action] = {}
    removed: dict[object, Action] = {}
    for commit in commits:
        for action in commit.removed:
            if added.pop(_identity(action), None) is None:
                removed[_identity(action)] = action
        for action in commit.added:
            if removed.pop(_identity(action), None) is None:
                added[_identity(action)] = action
    return list(added.values()), list(removed.values())


def _identity(action: Action) -> object:
    vector = action.get("deletionVector") or {}
    return unquote(action["path"]), vector.get("pathOrInlineDv"), vector.get("offset")


def _scan(table: DeltaTable, columns: list[str], where: str | None = None) -> Iterator[pa.RecordBatch]:
    with _refusing():
        for batch in pa.RecordBatchReader.from_stream(table.scan(columns, where)):
            yield count_read(batch.select(columns))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        if is_of_the_server(error):
            raise unavailable("A Delta table on S3", "read", error) from None
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise Refused(f"it cannot be read as a Delta table ({cause}). Repair it, or export its rows.") from error
