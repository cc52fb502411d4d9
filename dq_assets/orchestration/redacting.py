"""Masking erased values in what Dagster has recorded: samples, messages, the config of runs, and log files.

Dagster can delete whole runs, but not edit them, and keeps copies of events in its asset and check tables. So the
JSON in its SQLite files is edited in place, and only where it holds text for people.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from dq_assets.errors import StorageError
from dq_assets.orchestration.home import home_folder
from dq_assets.spec.sensitive import MASK
from dq_assets.triage.erasure.secrets import Secrets

_TEXT_KEYS = frozenset({"message", "user_message", "description", "text", "md_str", "where", "set", "reason"})
_LOG_ENDINGS = (".log", ".out", ".err")


def redact_home(root: Path, secrets: Secrets) -> list[str]:
    """Gives notes on what it could not reach."""
    home = home_folder(root)
    for file in sorted(home.rglob("*")):
        if file.name.endswith(".db"):
            _redact_database(file, secrets)
        elif file.is_file() and not set(file.suffixes).isdisjoint(_LOG_ENDINGS):
            _redact_log(file, secrets)
    settings = yaml.safe_load((home / "dagster.yaml").read_text()) if (home / "dagster.yaml").exists() else None
    if elsewhere := sorted(
        {"storage", "run_storage", "event_log_storage", "compute_logs"}.intersection(settings or ())
    ):
        return [f"dagster.yaml sets {', '.join(elsewhere)}. What Dagster keeps outside {home} was not searched."]
    return []


def _redact_database(file: Path, secrets: Secrets) -> None:
    try:
        with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as database:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            changed = sum(_redact_table(database, name, secrets) for (name,) in tables)
            database.execute("COMMIT")
            # Free pages and the write-ahead log have earlier forms of rows, those of deleted runs too.
            if changed or database.execute("PRAGMA freelist_count").fetchone()[0]:
                database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("it is in use")
    except sqlite3.Error as error:
        raise StorageError(
            f"{file} could not be cleared ({error}). No row was erased. Stop Dagster, and run again."
        ) from error


def _redact_table(database: sqlite3.Connection, name: str, secrets: Secrets) -> int:
    table = _quoted(name)
    rows = database.execute(f"SELECT rowid, * FROM {table}")
    columns, changes = [column[0] for column in rows.description], []
    for row in rows:
        for column, cell in zip(columns, row, strict=True):
            if isinstance(cell, str) and cell.startswith("{") and (masked := _redacted(cell, secrets)):
                changes.append((column, masked, row[0]))
    for column, masked, rowid in changes:
        database.execute(f"UPDATE {table} SET {_quoted(column)} = ? WHERE rowid = ?", (masked, rowid))
    return len(changes)


def _redacted(cell: str, secrets: Secrets) -> str | None:
    def whole_sample(item: dict[str, Any]) -> dict[str, Any]:
        if item.get("__class__") != "TableRecord":
            return item
        texts = [value for value in item["data"].values() if isinstance(value, str)]
        is_theirs = any(text in secrets.values or secrets.mask(text) != text for text in texts)
        return {**item, "data": dict.fromkeys(item["data"], MASK)} if is_theirs else item

    try:
        masked = secrets.mask_json(json.loads(cell, object_hook=whole_sample), _TEXT_KEYS)
    except ValueError:
        return None
    text = json.dumps(masked)
    return None if text == json.dumps(json.loads(cell)) else text


def _redact_log(file: Path, secrets: Secrets) -> None:
    """In place and at the same size, as a server may be appending to it."""
    with file.open("r+b") as log:
        text = log.read().decode(errors="surrogateescape")
        if (masked := secrets.mask(text, same_size=True)) != text:
            log.seek(0)
            log.write(masked.encode(errors="surrogateescape"))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
