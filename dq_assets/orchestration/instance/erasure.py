"""Masking erased values in what Dagster has recorded: samples, messages, the config of runs, and log files.

Dagster can delete whole runs, but not edit them, and keeps copies of events in its asset and check tables. So the
JSON in its SQLite files or in Postgres is edited in place, and only where it holds text for people.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy

from dq_assets.errors import StorageError
from dq_assets.orchestration.instance.home import home_database, home_folder, home_settings
from dq_assets.orchestration.instance.postgres import Database
from dq_assets.quarantine.masking import Secrets
from dq_assets.spec.sensitive import MASK

_TEXT_KEYS = frozenset({"message", "user_message", "description", "text", "md_str", "where", "set", "reason"})
_LOG_ENDINGS = (".log", ".out", ".err")
_BODIES = {
    "event_logs": "event",
    "runs": "run_body",
    "asset_keys": "last_materialization",
    "asset_check_executions": "evaluation_event",
    "job_ticks": "tick_body",
    "bulk_actions": "body",
    "daemon_heartbeats": "body",
}
"""Dagster's columns with such text. They are named, since a Postgres may have tables that are not Dagster's."""
_PAGE_ROWS = 2000
_LOCK_WAIT = sqlalchemy.text("SET lock_timeout = '60s'")
_OWNS = sqlalchemy.text("SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass(:name)")


def redact_home(root: Path, secrets: Secrets) -> list[str]:
    """Gives notes on what it could not reach."""
    home = home_folder(root)
    for file in sorted(home.rglob("*")):
        if file.name.endswith(".db"):
            _redact_database(file, secrets)
        elif file.is_file() and not set(file.suffixes).isdisjoint(_LOG_ENDINGS):
            _redact_log(file, secrets)
    notes, reached = [], set()
    if database := home_database(home):
        notes, reached = _redact_postgres(database, secrets), {"storage"}
    keys = {"storage", "run_storage", "event_log_storage", "compute_logs"} - reached
    if elsewhere := sorted(keys.intersection(home_settings(home))):
        notes.append(f"dagster.yaml sets {', '.join(elsewhere)}. What Dagster keeps outside {home} was not searched.")
    return notes


def _redact_postgres(database: Database, secrets: Secrets) -> list[str]:
    with database.explaining("No row was erased."), database.connect() as session:
        session.execute(_LOCK_WAIT)
        owned = {name: session.scalar(_OWNS, {"name": name}) for name in _BODIES}
        for name in (name for name, is_ours in owned.items() if is_ours is not None):
            _redact_column(session, name, _BODIES[name], secrets)
            # Dead rows and the planner's statistics have earlier forms of rows, those of deleted runs too.
            if owned[name]:
                session.execute(sqlalchemy.text(f"VACUUM (FULL, ANALYZE) {name}"))
    notes = [f"{database} has them masked. Its write-ahead log and backups have them until those expire."]
    if others := [name for name, is_ours in owned.items() if is_ours is False]:
        notes.append(f"To clear its dead rows too, have its owner run: VACUUM (FULL, ANALYZE) {', '.join(others)}")
    return notes


def _redact_column(session: sqlalchemy.Connection, name: str, column: str, secrets: Secrets) -> None:
    """A page at a time. A row that a run changes meanwhile is not overwritten, but read again."""
    key, body = sqlalchemy.column("id", sqlalchemy.BigInteger), sqlalchemy.column(column, sqlalchemy.Text)
    table = sqlalchemy.table(name, key, body)
    page, after = sqlalchemy.select(key, body).order_by(key).limit(_PAGE_ROWS), 0
    cell: str | None
    while rows := session.execute(page.where(key > after)).all():
        for after, cell in rows:
            while cell and (masked := _redacted(cell, secrets)):
                if session.execute(table.update().where(key == after, body == cell).values({column: masked})).rowcount:
                    break
                cell = session.scalar(sqlalchemy.select(body).where(key == after))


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
