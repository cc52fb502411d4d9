"""Finding which files of a Delta table are damaged, and saying so."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from deltalake.exceptions import DeltaError

from dq_assets.errors import StorageError
from dq_assets.spec.places import Place
from dq_assets.storage.delta.errors import lacked_feature
from dq_assets.storage.delta.handles import open_table
from dq_assets.storage.delta.log import DamagedEntry, complete_checkpoints, entry_of, is_checkpoint, read_commit
from dq_assets.storage.s3.client import is_of_the_server
from dq_assets.storage.s3.paths import S3Path

LOG, LAST_CHECKPOINT = "_delta_log", "_last_checkpoint"
RECOVER = 'dq recover --reason "..."'
DAMAGED = "damaged"
"""The kind of a gate's cause that a recovery ends."""


class Damaged(StorageError):
    """A part of the lake is not what dq-assets left there."""

    code = "damaged"

    def __init__(self, problem: str, way_out: str | None = None, command: str = RECOVER) -> None:
        super().__init__(f"{problem}.", fix=way_out or f"To mend that: {command}")
        self.problem, self.command = problem, command


class Stat(NamedTuple):
    size: int
    changed: int | str
    """Differs once the file has been written or replaced. It says nothing of order."""


def list_files(folder: Place) -> dict[str, Stat]:
    """By their paths from a table's folder, without what dq-assets keeps there beside the table."""
    if isinstance(folder, S3Path):
        found = ((str(one.relative_to(folder)), one.stat()) for one in folder.objects())
        return {name: Stat(stat.st_size, stat.etag) for name, stat in found if not name.startswith("_dq_")}
    return dict(_beneath(str(folder), ""))


def _beneath(folder: str, prefix: str) -> Iterator[tuple[str, Stat]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("_dq_"):
                continue
            if entry.is_dir():
                yield from _beneath(entry.path, f"{prefix}{entry.name}/")
                continue
            with suppress(FileNotFoundError):
                stat = entry.stat()
                yield prefix + entry.name, Stat(stat.st_size, stat.st_mtime_ns)


def damaged_log_files(table: Place) -> dict[Place, str]:
    """What is wrong with each. An entry counts only if no sound checkpoint follows it."""
    files = {file.name: file for file in (table / LOG).iterdir()} if (table / LOG).is_dir() else {}
    checkpoints = {name: file for name, file in files.items() if is_checkpoint(name) and name.endswith(".parquet")}
    found = {file: problem for file in checkpoints.values() if (problem := parquet_problem(file))}
    sound = complete_checkpoints(name for name, file in files.items() if file not in found)
    if (pointer := files.get(LAST_CHECKPOINT)) and (problem := _pointer_problem(pointer, sound)):
        found[pointer] = problem
    last = max((int(name[:20]) for name in files if re.fullmatch(r"\d{20}\.json", name)), default=-1)
    for version in range(max(sound, default=-1) + 1, last + 1):
        try:
            if (commit := read_commit(table, version)) is None:
                found[entry_of(table, version)] = "is gone"
            elif any(_is_garbled(table, str(file.get("path"))) for file in commit.added):
                found[entry_of(table, version)] = "has a garbled path"
        except DamagedEntry as error:
            found[error.entry] = error.problem
    if not found and last >= 0 and not _opens(table, last):
        # It is well-formed, and yet delta-rs finds something amiss in it.
        base = max(sound, default=-1)
        version = next(version for version in range(max(base, 0), last + 1) if not _opens(table, version))
        own = [file for name, file in checkpoints.items() if int(name[:20]) == version]
        found = dict.fromkeys(own or [entry_of(table, version)], "is damaged")
    return found


def _opens(table: Place, version: int) -> bool:
    """A table that needs a feature which delta-rs lacks is not damaged, nor is one whose server is down."""
    try:
        (opened := open_table(table, version)).get_add_actions()
        opened.transaction_version("")
    except DeltaError as error:
        return bool(lacked_feature(error) or is_of_the_server(error))
    return True


def verify_last_entries(table: Path, version: int) -> None:
    """delta-rs takes an empty entry for a commit of nothing."""
    log = f"{table}/{LOG}"
    with suppress(FileNotFoundError):
        while not os.access(f"{log}/{version:020}.checkpoint.parquet", os.F_OK):
            if not os.stat(f"{log}/{version:020}.json").st_size:  # noqa: PTH116
                raise damaged({entry_of(table, version): "is empty"})
            version -= 1


def parquet_problem(file: Place) -> str | None:
    """It reads the whole file."""
    import pyarrow.parquet as pq

    try:
        if not file.stat().st_size:
            return "is empty"
        with file.open("rb") as content, pq.ParquetFile(content) as parquet:
            for rows in parquet.iter_batches():
                rows.validate(full=True)
    except FileNotFoundError:
        return "is gone"
    except (pa.ArrowException, OSError, ValueError) as error:
        # Arrow reports bad content as an OSError with no number.
        if isinstance(error, OSError) and error.errno:
            raise
        return "is damaged"
    return None


def damaged(files: Mapping[Place, str]) -> Damaged:
    (file, problem), *others = files.items()
    more = f", and {len(others):,} more of its table's files cannot be read" if others else ""
    return Damaged(f"The file {file} {problem}{more}")


def _is_garbled(table: Place, path: str) -> bool:
    """No later commit could remove such a file, as delta-rs would spell its name otherwise."""
    return not re.fullmatch(r"[\w.-]+", path.rpartition("/")[2]) and not (table / unquote(path)).is_file()


def _pointer_problem(pointer: Place, checkpoints: set[int]) -> str | None:
    try:
        version = json.loads(pointer.read_bytes())["version"]
        return None if version in checkpoints else f"names the checkpoint of version {version}, which cannot be read"
    except (ValueError, KeyError, TypeError):
        return "is damaged"
