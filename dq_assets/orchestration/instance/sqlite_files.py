"""Finding a damaged SQLite file in Dagster's home, since Dagster's own errors do not name the file."""

import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

from dq_assets.errors import StorageError
from dq_assets.orchestration import internals

_HEADER, _SMALLEST_PAGE = b"SQLite format 3\0", 512
_READ_WHOLE_BELOW = 32 << 20
"""A larger file has only its schema read, until something has failed."""


def verify_files(home: Path, thoroughly: bool = False) -> None:
    """Raises `StorageError`. Hold the home's lock, as a file is empty for a moment while it is made."""
    shared = {home / name: lost for name, lost in internals.SHARED_FILES.items()}
    for file, lost in shared.items():
        if file.exists():
            size = file.stat().st_size
            _refuse(file, lost, _damage(file, thoroughly or size < _READ_WHOLE_BELOW) if size else "it is empty")
    # There may be many thousands of these.
    for file in home.glob(internals.RUN_FILES):
        if file not in shared and not _looks_whole(file):
            _refuse(file, "the log of one run", _damage(file, True))


def _looks_whole(file: Path) -> bool:
    """An empty one is that of a run which is starting, or was cut off then. Dagster makes it anew."""
    try:
        with file.open("rb") as opened:
            header, size = opened.read(32), opened.seek(0, 2)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    promised = int.from_bytes(header[16:18]) * int.from_bytes(header[28:32])
    return not size or (header.startswith(_HEADER) and size >= max(promised, _SMALLEST_PAGE))


def _damage(file: Path, reads_whole: bool) -> str | None:
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as database:
            database.execute("SELECT count(*) FROM sqlite_master")
            if reads_whole and database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                return "some of its pages are damaged"
    except sqlite3.Error as error:
        return None if error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")) else str(error)
    return None


def _refuse(file: Path, lost: str, damage: str | None) -> None:
    if damage:
        raise StorageError(
            f"Dagster's file {file} cannot be used: {damage}. It has {lost}, and none of the lake's rows.",
            fix="Stop any "
            f"dq ui or dq daemon, and restore the file from a backup, or delete it: rm {shlex.quote(str(file))}*",
        )
