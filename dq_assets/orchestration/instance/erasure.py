"""Masking erased values in what Dagster has recorded: samples, messages, the config of runs, and log files."""

from pathlib import Path

import sqlalchemy

from dq_assets.errors import StorageError
from dq_assets.orchestration import internals
from dq_assets.orchestration.instance.home import home_database, home_folder, home_settings
from dq_assets.orchestration.instance.postgres import Database
from dq_assets.quarantine.masking import Secrets

_LOG_ENDINGS = (".log", ".out", ".err")
_TEXT_COLUMNS = (
    "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
    "WHERE t.type = 'table' AND (c.type LIKE '%TEXT%' OR c.type LIKE '%CHAR%')"
)
_LOCK_WAIT = sqlalchemy.text("SET lock_timeout = '60s'")
_OWNS = sqlalchemy.text("SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = to_regclass(:name)")


def redact_home(root: Path, secrets: Secrets) -> list[str]:
    """Gives notes on what it could not reach."""
    home = home_folder(root)
    for file in sorted(home.rglob("*")):
        if file.name.endswith(".db"):
            _redact_sqlite(file, secrets)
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
        owned = {name: session.scalar(_OWNS, {"name": name}) for name in internals.JSON_COLUMNS}
        for name in (name for name, is_ours in owned.items() if is_ours is not None):
            internals.mask_column(session, name, internals.JSON_COLUMNS[name], secrets)
            # Dead rows and the planner's statistics have earlier forms of rows, those of deleted runs too.
            if owned[name]:
                session.execute(sqlalchemy.text(f"VACUUM (FULL, ANALYZE) {name}"))
    notes = [f"{database} has them masked. Its write-ahead log and backups have them until those expire."]
    if others := [name for name, is_ours in owned.items() if is_ours is False]:
        notes.append(f"To clear its dead rows too, have its owner run: VACUUM (FULL, ANALYZE) {', '.join(others)}")
    return notes


def _redact_sqlite(file: Path, secrets: Secrets) -> None:
    """Every column of text is searched, since all that is in the file is Dagster's."""
    url = sqlalchemy.URL.create("sqlite", database=str(file))
    engine = sqlalchemy.create_engine(
        url, connect_args={"timeout": 60}, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    try:
        with engine.connect() as session:
            execute = session.exec_driver_sql
            execute("PRAGMA secure_delete = ON")
            execute("BEGIN IMMEDIATE")
            columns = execute(_TEXT_COLUMNS).all()
            changed = sum(internals.mask_column(session, table, column, secrets) for table, column in columns)
            execute("COMMIT")
            # Free pages and the write-ahead log have earlier forms of rows, those of deleted runs too.
            if changed or execute("PRAGMA freelist_count").scalar():
                execute("VACUUM")
            problem = "it is in use" if execute("PRAGMA wal_checkpoint(TRUNCATE)").scalar() else None
    except sqlalchemy.exc.DBAPIError as error:
        problem = str(error.orig)
    if problem:
        raise StorageError(
            f"{file} could not be cleared ({problem}). No row was erased.", fix="Stop Dagster, and run again."
        )


def _redact_log(file: Path, secrets: Secrets) -> None:
    """In place and at the same size, as a server may be appending to it."""
    with file.open("r+b") as log:
        text = log.read().decode(errors="surrogateescape")
        if (masked := secrets.mask(text, same_size=True)) != text:
            log.seek(0)
            log.write(masked.encode(errors="surrogateescape"))
