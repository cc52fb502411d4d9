"""The files in a table's folder that no version worth keeping needs.

delta-rs's VACUUM counts in hours from a time that the writer states, and knows of no reader. This goes by versions.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from dq_assets.lake.delta import Snapshot
from dq_assets.lake.files import remove_files
from dq_assets.spec.places import Place

_UNFINISHED = re.compile(r".*#\d+|_commit_.*\.tmp")
"""What delta-rs writes a file as, before it gives it its name."""
_DATA = re.compile(r"[^_.].*\.parquet(#\d+)?")


@dataclass(frozen=True)
class Horizon:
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


def find_needless(table: Snapshot, horizon: Horizon) -> Needless:
    """Hold the table's lock."""
    log = {file.name: file for file in (table.folder / "_delta_log").iterdir() if file.is_file()}
    needed, oldest = {_name(uri) for uri in table.files}, table.version
    while (commit := log.get(f"{oldest:020}.json")) and (oldest > horizon.version or _time(commit) > horizon.since):
        needed.update(_named_in(commit))
        oldest -= 1
    # Nothing is known of the files of a commit that another writer has made since the table was opened.
    if any(name.endswith(".json") and name[:20].isdigit() and int(name[:20]) > table.version for name in log):
        return Needless([], [], 0)
    data = [file for file in _data_in(table.folder) if file.name not in needed]
    data += [file for name, file in log.items() if _UNFINISHED.fullmatch(name)]
    checkpoints = [int(name[:20]) for name in log if re.fullmatch(r"\d{20}\.checkpoint\.parquet", name)]
    # A reader goes on using the checkpoint that it began with, although a later one has been written since.
    usable = (n for n in checkpoints if n <= oldest and _time(log[f"{n:020}.checkpoint.parquet"]) <= horizon.since)
    first = max(usable, default=0)
    return Needless(
        [file for file in data if _time(file) <= horizon.unfinished_since],
        [log[name] for name in sorted(log) if name[:20].isdigit() and int(name[:20]) < first],
        first,
    )


def remove(table: Snapshot, needless: Needless) -> None:
    """The log goes first, so that it offers as few versions as it can whose files are gone."""
    remove_files(needless.log, in_order=True)
    remove_files(needless.data)
    for folder in {file.parent for file in needless.data if isinstance(file, Path)}:
        with suppress(OSError):
            while folder != table.folder:
                folder.rmdir()
                folder = folder.parent


def _named_in(commit: Place) -> Iterator[str]:
    for action in (json.loads(line) for line in commit.read_bytes().splitlines() if line.strip()):
        yield from (_name(action[kind]["path"]) for kind in ("add", "remove", "cdc") if action.get(kind))


def _data_in(folder: Place) -> Iterator[Place]:
    """Of the table's own folders, and of no other that someone has put there."""
    for entry in folder.iterdir():
        if entry.is_symlink():
            continue
        if entry.is_dir() and ("=" in entry.name or entry.name == "_change_data"):
            yield from _data_in(entry)
        elif entry.is_file() and _DATA.fullmatch(entry.name):
            yield entry


def _name(uri: str) -> str:
    return unquote(uri.rpartition("/")[2])


def _time(file: Place) -> float:
    try:
        return file.stat().st_mtime
    except FileNotFoundError:
        return float("inf")
