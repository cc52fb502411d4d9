"""The Dagster instance that a project's runs are recorded in."""

import os
import re
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
import yaml
from dagster import DagsterInstance, DagsterInvalidConfigError
from filelock import FileLock

from dq_assets.declare.yaml.limits import LimitedLoader
from dq_assets.errors import Location, ProjectError, StorageError
from dq_assets.orchestration import internals
from dq_assets.orchestration.instance.postgres import Database, database_in
from dq_assets.orchestration.instance.sqlite_files import verify_files
from dq_assets.storage.files import write_durably

SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
"""
_IF_DAMAGED = "If it is damaged, restore it, or delete it to go back to the default settings."
_OPENING = sqlalchemy.text("SELECT pg_advisory_lock(hashtext('dq-assets opening'), hashtext(current_schema()))")


def home_folder(root: Path) -> Path:
    return Path(os.environ.get("DAGSTER_HOME") or root / "dagster_home").expanduser().resolve()


def dagster_home(root: Path) -> Path:
    """DAGSTER_HOME or else the project's own folder, made on first use with telemetry off."""
    home = home_folder(root)
    if home.is_file():
        raise ProjectError(f"DAGSTER_HOME is {home}, which is a file.", fix="Point it at a folder, or unset it.")
    if odd := re.search(r"\?|%[0-9A-Fa-f]{2}", str(home)):
        raise ProjectError(
            f'Dagster cannot keep its runs in {home}, a path with "{odd[0]}".', fix="Set DAGSTER_HOME to another."
        )
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / ".dq.lock"):
            # Under an empty one, Dagster would switch telemetry on.
            if not (file := home / "dagster.yaml").exists() or not file.stat().st_size:
                write_durably(file, SETTINGS.encode())
    except OSError as error:
        raise StorageError(
            f"Dagster's home {home} cannot be written ({error.strerror}).", fix="Set DAGSTER_HOME to a folder that can."
        ) from error
    return home


def home_settings(home: Path) -> dict[str, Any]:
    file = home / "dagster.yaml"
    try:
        settings = LimitedLoader(file.read_bytes(), str(file)).get_single_data() if file.exists() else None
    except yaml.YAMLError as error:
        # The error quotes the line, which may have a password.
        mark = getattr(error, "problem_mark", None)
        place = Location(str(file), mark.line + 1 if mark else 0)
        raise ProjectError("This is not YAML.", place, fix=f"Check its indentation and quotes. {_IF_DAMAGED}") from None
    except OSError as error:
        raise StorageError(f"{file} cannot be read ({error.strerror}).", fix=_IF_DAMAGED) from error
    if not isinstance(settings, dict | None):
        raise ProjectError(f'{file} must have keys and values, such as "storage:".', fix=_IF_DAMAGED)
    return settings or {}


def home_database(home: Path) -> Database | None:
    return database_in(home_settings(home), home / "dagster.yaml")


@contextmanager
def explaining(home: Path, aftermath: str = "") -> Iterator[None]:
    """Turns an error of Dagster's storage into one that says what is wrong, and where."""
    if database := home_database(home):
        with database.explaining(aftermath):
            yield
        return
    try:
        yield
    except (sqlite3.Error, sqlalchemy.exc.DBAPIError) as error:
        verify_home(home)
        cause = getattr(error, "orig", error)
        raise StorageError(
            f"Dagster's files in {home} cannot be used: {cause}. Check space and permissions. If they are damaged, "
            f"delete its folders history and schedules, which have none of the lake's rows. {aftermath}".strip()
        ) from error


def verify_home(home: Path) -> None:
    """Reads Dagster's SQLite files whole, and raises `StorageError` for one that is damaged."""
    if home_database(home) is None:
        with FileLock(home / ".dq.lock"):
            verify_files(home, thoroughly=True)


def open_instance(root: Path, read_only: bool = False) -> DagsterInstance:
    """With `read_only`, a database role that cannot write will do."""
    home = dagster_home(root)
    # Two processes that create the instance's databases at once trip over each other.
    if (database := home_database(home)) is None:
        with explaining(home), FileLock(home / ".dq.lock"):
            verify_files(home)
            return _open(home)
    with database.explaining(), database.connect() as session:
        session.execute(_OPENING)
        if read_only and not internals.has_tables(session):
            raise StorageError(
                f"{database} is empty.", fix="Run dq daemon or dq run first, with the role that owns it."
            )
        instance = _open(home)
        _verify_schema(instance, database)
        if not (read_only or internals.may_write(session)):
            raise StorageError(
                f'{database} cannot be written by the role "{database.url.username}".',
                fix=f"Name another in {database.file}, or only look: dq ui --read-only",
            )
        internals.create_storage_id(instance)
    return instance


def _open(home: Path) -> DagsterInstance:
    try:
        # Capturing a step's output would take the terminal from the progress display.
        instance = DagsterInstance.local_temp(str(home), overrides={"compute_logs": internals.NO_CAPTURE})
    except DagsterInvalidConfigError as error:
        said = " ".join(one.message.partition(" Expected: ")[0] for one in error.errors) or str(error)
        redacted = re.sub(r'(?s)Value ".*" of type', "A value of type", said)
        raise ProjectError(f"{home / 'dagster.yaml'}: {redacted}") from None
    internals.create_storages(instance)
    return instance


def _verify_schema(instance: DagsterInstance, database: Database) -> None:
    """Dagster itself finds out only at the first statement that fails, which may be in the middle of a run."""
    found, wanted = internals.schema_revisions(instance)
    if found != wanted:
        raise StorageError(
            f"{database} has {f'the schema {found}' if found else 'no schema'}, and this version of Dagster has "
            f"{wanted}.",
            fix=f"After an upgrade, back it up and run: DAGSTER_HOME={shlex.quote(str(database.file.parent))} "
            "dagster instance migrate\nIf a newer Dagster has migrated it, install that version here too.",
        )
