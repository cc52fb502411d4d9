"""The entries of a Delta log, and what each does to the table's files, as the protocol has it."""

import base64
import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from dq_assets.errors import StorageError
from dq_assets.spec.places import Place
from dq_assets.storage.delta.handles import open_table
from dq_assets.storage.s3.client import is_of_the_server, unavailable

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|\.[0-9a-f-]{36})?\.(?:parquet|json)")
_ROWS_ADDED = ("numoutputrows", "numaddedrows")
_ROWS_CHANGED = (
    *("numdeletedrows", "numupdatedrows", "numaddedrows"),
    *("numtargetrowsinserted", "numtargetrowsupdated", "numtargetrowsdeleted"),
)

Action = Mapping[str, Any]
"""An `add` or a `remove` of the log."""
FileId = tuple[str, str | None]
"""The protocol knows a file by its path and the id of its deletion vector."""


class DamagedEntry(StorageError):
    """A commit's file in the log is empty, zeroed or cut short. delta-rs may read it as a commit of nothing."""

    code = "damaged_log"

    def __init__(self, entry: Place, problem: str) -> None:
        super().__init__(f"The Delta log entry {entry} {problem}. Restore that file from a backup.")
        self.entry, self.problem = entry, problem


@dataclass(frozen=True)
class Commit:
    added: list[Action]
    removed: list[Action]
    version: int
    about: Mapping[str, Any]
    """Its `commitInfo`."""
    restores: bool = False
    """Whether it brings back files that the table has had before."""

    @property
    def operation(self) -> str:
        return str(self.about.get("operation") or "").upper()

    @property
    def metrics(self) -> dict[str, int]:
        """The writer's counts, in lower case and without underscores, as Spark and delta-rs spell them differently."""
        given = self.about.get("operationMetrics") or {}
        return {key.lower().replace("_", ""): int(value) for key, value in given.items() if str(value).isdecimal()}

    @property
    def seconds(self) -> float:
        """When it was made."""
        return float(self.about.get("inCommitTimestamp") or self.about["timestamp"]) / 1000

    @property
    def changes_rows(self) -> bool:
        return bool(self.appended) or not self.only_appends

    @property
    def only_appends(self) -> bool:
        """Whether every row stays, and none comes back."""
        return not self.restores and not self._changing(self.removed)

    @property
    def only_deletes(self) -> bool:
        """Whether it takes rows out and brings none. A DELETE writes the other rows of its files again."""
        return not self.only_appends and not self.restores and (not self.appended or self.operation == "DELETE")

    @property
    def appended(self) -> list[Action]:
        """The files with new rows. One that only gets another deletion vector has none."""
        replaced = {file_id(file)[0] for file in self.removed}
        return [file for file in self._changing(self.added) if file_id(file)[0] not in replaced]

    def _changing(self, files: list[Action]) -> list[Action]:
        """A compaction says that neither its old files nor its new ones change data. One side alone cannot."""
        rearranges = all(any(file.get("dataChange") is False for file in side) for side in (self.added, self.removed))
        return [file for file in files if self.restores or not rearranges or file.get("dataChange") is not False]


def entry_of(table: Place, version: int) -> Place:
    return table / "_delta_log" / f"{version:020}.json"


def read_actions(entry: Place) -> list[dict[str, Any]]:
    """Raises `DamagedEntry`, or `FileNotFoundError`."""
    try:
        actions = [json.loads(line) for line in entry.read_bytes().splitlines() if line.strip()]
    except ValueError as error:
        raise DamagedEntry(entry, "is cut short or is not JSON") from error
    if not actions:
        raise DamagedEntry(entry, "is empty")
    if not all(isinstance(action, dict) for action in actions):
        raise DamagedEntry(entry, "has a line that is no action")
    return actions


def read_commit(table: Place, version: int) -> Commit | None:
    """As it is written, before `reconcile`. None if the log does not have it. Raises `DamagedEntry`."""
    try:
        actions = read_actions(entry := entry_of(table, version))
    except FileNotFoundError:
        return None
    added, removed, about = ([one[k] for one in actions if one.get(k)] for k in ("add", "remove", "commitInfo"))
    commit = Commit(added, removed, version, about[0] if about else {})
    if _lacks_files(commit):
        raise DamagedEntry(entry, "is cut short: it counts rows whose files it does not name")
    return replace(commit, restores=commit.operation == "RESTORE")


def _lacks_files(commit: Commit) -> bool:
    """An entry that ends early at the end of a line is still JSON. Only the writer's own counts show that."""
    metrics, asked = commit.metrics, commit.about.get("operationParameters") or {}
    written = max(metrics.get(name, 0) for name in _ROWS_ADDED)
    if not (commit.added or commit.removed):
        is_write = commit.operation in ("WRITE", "STREAMING UPDATE")
        return bool(is_write and written) or any(metrics.get(name) for name in _ROWS_CHANGED)
    is_append = str(asked.get("mode") or asked.get("outputMode")).lower() == "append" and not commit.removed
    rows = count_records(commit.added) if is_append else None
    return rows is not None and rows < written


def count_records(files: Iterable[Action]) -> int | None:
    """Of the Parquet files, whatever their vectors hide. None unless the log says for each."""
    with suppress(KeyError, TypeError, ValueError):
        return sum(int(json.loads(file["stats"])["numRecords"]) for file in files)
    return None


def verify_entries(table: Place, version: int | None = None) -> set[int]:
    """Raises `DamagedEntry` for any that this version, or the latest, is read from. Gives the checkpoints' versions."""
    names = [file.name for file in (table / "_delta_log").iterdir()]
    entries = sorted(int(name[:20]) for name in names if re.fullmatch(r"\d{20}\.json", name))
    last, checkpoints = max(entries, default=-1) if version is None else version, complete_checkpoints(names)
    base = max((number for number in checkpoints if number <= last), default=-1)
    for number in entries:
        if base < number <= last:
            read_commit(table, number)
    return checkpoints


def is_checkpoint(name: str) -> bool:
    """Whether a file of the log is a checkpoint of any kind, or a part of one."""
    return bool(_CHECKPOINT.fullmatch(name))


def complete_checkpoints(names: Iterable[str]) -> set[int]:
    """Their versions. One in several parts counts only when all are there."""
    found = [(int(match[1]), int(match[2] or 1)) for match in map(_CHECKPOINT.fullmatch, names) if match]
    return {version for version, parts in set(found) if found.count((version, parts)) >= parts}


def sidecars_of(checkpoint: Place) -> list[Place]:
    """The files in which a V2 checkpoint keeps its `add` and `remove` actions. Raises if it cannot be read."""
    import pyarrow.parquet as pq

    if checkpoint.name.endswith(".json"):
        actions = read_actions(checkpoint)
    else:
        with checkpoint.open("rb") as content, pq.ParquetFile(content) as file:
            actions = file.read(["sidecar"]).drop_null().to_pylist() if "sidecar" in file.schema_arrow.names else []
    names = (unquote(action["sidecar"]["path"].rpartition("/")[2]) for action in actions if action.get("sidecar"))
    return [checkpoint.parent / "_sidecars" / name for name in names]


def present_files(table: DeltaTable) -> list[Action]:
    """The `path` and any `deletionVector` of each file of the table."""
    # pa.table would import pandas, which `dq status` does without.
    files = pa.RecordBatchReader.from_stream(table.get_add_actions()).read_all()
    vectors = files["deletion_vector"].to_pylist() if "deletion_vector" in files.column_names else [None] * len(files)
    return [{"path": path, "deletionVector": one} for path, one in zip(files["path"].to_pylist(), vectors, strict=True)]


def files_at(table: Place, version: int) -> set[FileId] | None:
    """None if the log no longer has that version."""
    try:
        return set(map(file_id, present_files(open_table(table, version)))) if version >= 0 else set()
    except (DeltaError, OSError) as error:
        if is_of_the_server(error):
            raise unavailable(f"The Delta table {table}", "read", error) from None
        return None


def file_id(file: Action) -> FileId:
    if not (vector := file.get("deletionVector")):
        return unquote(file["path"]), None
    offset = "" if vector.get("offset") is None else f"@{vector['offset']}"
    return unquote(file["path"]), f"{vector['storageType']}{vector['pathOrInlineDv']}{offset}"


def vector_path(file: Action) -> str | None:
    """Where its deletion vector is, from the table's folder or as an absolute path. None unless that is a file."""
    vector = file.get("deletionVector")
    if not vector or vector["storageType"] == "i":
        return None
    if vector["storageType"] == "p":
        return unquote(vector["pathOrInlineDv"].removeprefix("file:"))
    folder, encoded = vector["pathOrInlineDv"][:-20], vector["pathOrInlineDv"][-20:]
    # Z85 is base 85 in another alphabet.
    name = uuid.UUID(bytes=base64.a85decode(bytes(_Z85.index(digit) + 33 for digit in encoded)))
    return f"{folder}/deletion_vector_{name}.bin".removeprefix("/")


def paths_of(file: Action) -> list[str]:
    """What must be there for its rows to be read."""
    return list(filter(None, (unquote(file["path"]), vector_path(file))))


def file_names(files: Iterable[Action]) -> set[str]:
    """Of their data and their vectors, without folders, which may be spelled in several ways. No two files have one."""
    return {path.rpartition("/")[2] for file in files for path in paths_of(file)}


def reconcile(commits: Iterable[Commit], present: set[FileId] | None) -> list[Commit]:
    """The commits without the actions that do nothing: a file that is there is added, or one that is not is removed.

    `present` has the table's files before them, and is brought up to date. With None, a file that no commit has yet
    named is taken to be as its first action implies.
    """
    reconciled, known, gone = [], set() if present is None else present, set[FileId]()
    for commit in commits:
        adding = {file_id(file): file for file in commit.added}
        removed = {
            key: file
            for file in commit.removed
            if (key := file_id(file)) not in adding and (key in known or (present is None and key not in gone))
        }
        added = {key: file for key, file in adding.items() if key not in known}
        restores = bool(added) and (commit.restores or not gone.isdisjoint(added))
        reconciled.append(replace(commit, added=[*added.values()], removed=[*removed.values()], restores=restores))
        known.difference_update(removed)
        known.update(added)
        gone.update(removed)
    return reconciled


def net_change(commits: Sequence[Commit]) -> tuple[list[Action], list[Action]]:
    """The files that the table has after these reconciled commits and had not before, and the reverse."""
    added: dict[FileId, Action] = {}
    removed: dict[FileId, Action] = {}
    for commit in commits:
        for action in commit.removed:
            if added.pop(file_id(action), None) is None:
                removed[file_id(action)] = action
        for action in commit.added:
            if removed.pop(file_id(action), None) is None:
                added[file_id(action)] = action
    return list(added.values()), list(removed.values())
