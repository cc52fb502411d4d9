"""The files in a table's folder that no version worth keeping needs.

delta-rs's full vacuum is not as safe, even with `keep_versions`. It deletes the change data of the versions that it
keeps, the data of a commit whose log entry is empty or newer than its handle, and files that are not the table's, and
it leaves the log and the files that a killed writer had begun.
"""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from dq_assets.spec.places import Place
from dq_assets.storage.delta.drafts import remove_drafts
from dq_assets.storage.delta.errors import storage_errors
from dq_assets.storage.delta.log import (
    file_names,
    is_checkpoint,
    present_files,
    read_actions,
    sidecars_of,
    verify_entries,
)
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.files import remove_files

_UNFINISHED = re.compile(r".*#\d+|_commit_.*\.tmp")
"""What delta-rs writes a file as, before it gives it its name."""
_DATA = re.compile(r"[^_.].*\.parquet(#\d+)?|deletion_vector_[0-9a-f-]{36}\.bin")
_VERSIONED = re.compile(r"\.?(\d{20})\..*")
"""A commit, a checkpoint, a checksum file or a compacted log; with a dot before it, Hadoop's checksum of one."""
_PROTECTED = "delta.requireCheckpointProtectionBeforeVersion"


@dataclass(frozen=True)
class Watermark:
    version: int
    """This one and all later ones stay readable."""
    since: float
    """So does each that the table had at this time or after, in seconds since the epoch."""
    unfinished_since: float
    """A file that no commit names stays if it is newer, for another writer may yet commit it."""


@dataclass(frozen=True)
class Needless:
    data: list[Place]
    log: list[Place]
    """Oldest first, so that what a crash leaves of the log has no gap."""
    first_version: int
    """The log keeps its commits from this one on."""


def find_needless(table: Snapshot, watermark: Watermark) -> Needless:
    """Hold the table's lock. The clock decides only which earlier versions stay, and never what this one needs."""
    verify_entries(table.folder, table.version)
    log = {file.name: file for file in (table.folder / "_delta_log").iterdir() if file.is_file()}
    # Nothing is known of the files of a commit that another writer has made since the table was opened.
    if f"{table.version + 1:020}.json" in log:
        return Needless([], [], 0)
    needed, oldest = file_names(present_files(table.handle)), _oldest_kept(log, table.version, watermark)
    for version in range(oldest + 1, table.version + 1):
        actions = read_actions(log[f"{version:020}.json"])
        needed |= file_names(one[kind] for one in actions for kind in ("add", "remove", "cdc") if one.get(kind))
    data = [file for file in _data_in(table.folder) if file.name not in needed]
    data += [file for name, file in log.items() if _UNFINISHED.fullmatch(name)]
    first = _first_kept(table, log, oldest, watermark)
    versions = {name: int(found[1]) for name in log if (found := _VERSIONED.fullmatch(name))}
    # A compacted log that begins with the checkpoint's own version is of no more use either.
    going = [name for name, at in versions.items() if at < first or (at == first > 0 and ".compacted." in name)]
    staying = [log[name] for name in log.keys() - set(going) if is_checkpoint(name)]
    sidecars = [file for file in _unused_sidecars(table.folder, staying) if _time(file) <= watermark.unfinished_since]
    return Needless(
        [file for file in data if _time(file) <= watermark.unfinished_since],
        [*(log[name] for name in sorted(going, key=lambda name: name.lstrip("."))), *sidecars],
        first,
    )


def _oldest_kept(log: Mapping[str, Place], version: int, watermark: Watermark) -> int:
    """A commit counts as no older than those before it, whatever a clock that was set back has dated it.

    One that is dated in the future holds back no later one, or a clock that was once ahead would stop all vacuums.
    """
    oldest, now = version, time.time()
    while commit := log.get(f"{version:020}.json"):
        made = _time(commit)
        if version > watermark.version or (made > watermark.since and (made <= now or oldest == version)):
            oldest = version - 1
        version -= 1
    return oldest


def _first_kept(table: Snapshot, log: Mapping[str, Place], oldest: int, watermark: Watermark) -> int:
    """The version of the checkpoint that is to stand for all the log before it, or 0."""
    # Whoever drops a feature from a table may ask that the log up to there go all at once, or not at all.
    protected = table.handle.metadata().configuration.get(_PROTECTED, "0")
    for name in sorted((name for name in log if re.fullmatch(r"\d{20}\.checkpoint\.parquet", name)), reverse=True):
        # A reader goes on using the checkpoint that it began with, although a later one has been written since.
        if int(protected) <= int(name[:20]) <= oldest and _time(log[name]) <= watermark.since:
            with suppress(OSError, pa.ArrowException):
                if all(sidecar.is_file() for sidecar in sidecars_of(log[name])):
                    return int(name[:20])
    return 0


def _unused_sidecars(table: Place, checkpoints: list[Place]) -> list[Place]:
    """A checkpoint may share its sidecars with earlier ones."""
    if not (folder := table / "_delta_log" / "_sidecars").is_dir():
        return []
    with storage_errors(table):
        used = {sidecar.name for checkpoint in checkpoints for sidecar in sidecars_of(checkpoint)}
    return [file for file in folder.iterdir() if file.name.removeprefix(".").removesuffix(".crc") not in used]


def remove(table: Snapshot, needless: Needless) -> None:
    """The log goes first, so that it offers as few versions as it can whose files are gone."""
    if isinstance(table.folder, Path):
        remove_drafts(table.folder)
    if needless.log or needless.data:
        table.flush()
    remove_files(needless.log, in_order=True)
    remove_files(needless.data)
    for folder in {file.parent for file in needless.data if isinstance(file, Path)}:
        with suppress(OSError):
            while folder != table.folder:
                folder.rmdir()
                folder = folder.parent


def _data_in(folder: Place) -> Iterator[Place]:
    """Of the table's own folders, and of no other that someone has put there."""
    for entry in folder.iterdir():
        if entry.is_symlink():
            continue
        if entry.is_dir() and ("=" in entry.name or entry.name == "_change_data"):
            yield from _data_in(entry)
        elif entry.is_file() and _DATA.fullmatch(entry.name):
            yield entry


def _time(file: Place) -> float:
    try:
        return file.stat().st_mtime
    except FileNotFoundError:
        return float("inf")
