"""Reading a Delta table that someone else writes: whole, or the files that some commits added or removed."""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from dq_assets.sources.reading import Refused

Action = Mapping[str, Any]
"""An `add` or a `remove` of the log."""


@dataclass(frozen=True)
class Commit:
    added: list[Action]
    removed: list[Action]

    @property
    def only_appends(self) -> bool:
        """A compaction removes files, and says that it changes no data."""
        return not any(action.get("dataChange", True) for action in self.removed)

    @property
    def appended(self) -> list[Action]:
        return [action for action in self.added if action.get("dataChange", True)]


class ForeignTable:
    """At one version. Nothing here writes in the table's folder."""

    def __init__(self, path: Path, version: int) -> None:
        self._path, self.version = path, version
        with _refusing():
            self._table = DeltaTable(path, version=version)
            self.id = str(self._table.metadata().id)
            self.schema = pa.schema(self._table.schema().to_arrow())

    def scan(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return _scan(self._table, list(columns or self.schema.names))

    def commit_digest(self, version: int) -> str | None:
        """A table that was restored from a backup has other commits under the same numbers."""
        try:
            return hashlib.sha256((self._path / "_delta_log" / f"{version:020}.json").read_bytes()).hexdigest()
        except FileNotFoundError:
            return None

    def commits_after(self, version: int) -> list[Commit] | None:
        """None if the log no longer goes back that far."""
        commits = []
        for number in range(version + 1, self.version + 1):
            try:
                lines = (self._path / "_delta_log" / f"{number:020}.json").read_bytes().splitlines()
            except FileNotFoundError:
                return None
            actions = [json.loads(line) for line in lines if line.strip()]
            commits.append(Commit(*([one[kind] for one in actions if one.get(kind)] for kind in ("add", "remove"))))
        return commits

    def can_read(self, files: Sequence[Action]) -> bool:
        """Whether they outlived vacuum, and the log says enough of them."""
        is_partitioned = bool(self._table.metadata().partition_columns)
        return all(
            (self._path / unquote(file["path"])).is_file() and (file.get("partitionValues") or not is_partitioned)
            for file in files
        )

    def scan_files(self, groups: Sequence[Sequence[Action]]) -> Iterator[pa.RecordBatch]:
        """The rows of each group of files in turn, under today's columns.

        delta-rs scans only whole tables. So each group becomes one, in a folder of links with a log of its own, and
        deletion vectors, column mapping and partitions are applied as usual.
        """
        with tempfile.TemporaryDirectory(prefix="dq-") as name:
            folder = Path(name)
            for entry in self._path.iterdir():
                if entry.name != "_delta_log":
                    (folder / entry.name).symlink_to(entry)
            (folder / "_delta_log").mkdir()
            for files in filter(None, groups):
                actions = [*self._definition(), *({"add": self._as_added(file)} for file in files)]
                (folder / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
                with _refusing():
                    yield from _scan(DeltaTable(folder), self.schema.names)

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

    def _as_added(self, file: Action) -> Action:
        kept = {key: file[key] for key in ("path", "deletionVector", "stats") if file.get(key)}
        size = (self._path / unquote(file["path"])).stat().st_size
        partition = file.get("partitionValues") or {}
        return {**kept, "partitionValues": partition, "size": size, "modificationTime": 0, "dataChange": True}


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


def _scan(table: DeltaTable, columns: list[str]) -> Iterator[pa.RecordBatch]:
    with _refusing():
        for batch in pa.RecordBatchReader.from_stream(table.scan(columns)):
            yield batch.select(columns)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise Refused(f"it cannot be read as a Delta table ({cause}). Repair it, or export its rows.") from error
