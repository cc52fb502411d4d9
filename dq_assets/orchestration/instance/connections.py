"""Keeping Dagster's connections open for the length of a run.

For each statement its default event log makes an engine, compiles the SQL, connects, flushes and closes. On Postgres,
it logs in for each. A check takes a dozen of those.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import sqlalchemy
from dagster import DagsterInstance

from dq_assets.orchestration.instance.postgres import Database, Outage

PATIENCE_SECONDS = 12
"""How long a run waits for Postgres to come back: about as long as Dagster itself does."""
_INDEX = "index"
_BUSY_SECONDS = 30


@contextmanager
def kept_connections(instance: DagsterInstance) -> Iterator[None]:
    """Any other event log is left as it is. An idle connection holds no transaction, and keeps no process waiting."""
    storage: Any = instance.event_log_storage
    if type(storage).__name__ != "SqliteEventLogStorage":
        yield
        return
    connect_anew = storage.run_connection
    with ExitStack() as ends:

        @cache
        def engine_of(shard: str) -> sqlalchemy.Engine:
            # The first connection creates the database.
            with connect_anew(shard):
                pass
            engine = sqlalchemy.create_engine(
                storage.conn_string_for_shard(shard), connect_args={"timeout": _BUSY_SECONDS}
            )
            sqlalchemy.event.listen(engine, "connect", _flush_at_checkpoints)
            ends.callback(engine.dispose)
            return engine

        def connect(run_id: str) -> Any:
            return engine_of(run_id).begin()

        own = {"run_connection": connect, "index_connection": partial(connect, _INDEX)}
        for name, method in {**own, "has_table": cache(storage.has_table)}.items():
            setattr(storage, name, method)
            ends.callback(delattr, storage, name)
        yield


def _flush_at_checkpoints(database: sqlite3.Connection, _: object) -> None:
    """With a write-ahead log, a power cut may then lose the latest events, but cannot damage the database."""
    if database.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
        database.execute("PRAGMA synchronous = NORMAL")


@contextmanager
def pooled_connections(instance: DagsterInstance, database: Database) -> Iterator[None]:
    """A connection that Postgres has dropped is made anew before it is used, so a restart costs only time."""
    engine = database.engine(pool_pre_ping=True)
    sqlalchemy.event.listen(engine, "do_connect", _Patience().connect)
    storages: list[Any] = [instance.run_storage, instance.event_log_storage]
    with ExitStack() as ends:
        ends.callback(engine.dispose)
        for storage in storages:
            ends.callback(setattr, storage, "_engine", storage._engine)
            storage._engine = engine
        yield


class _Patience:
    """One wait for each outage. Dagster would wait again for each event in which it tells of the last one's failure."""

    def __init__(self) -> None:
        self._deadline: float | None = None

    def connect(self, dialect: Any, _: object, arguments: list[Any], options: dict[str, Any]) -> Any:
        self._deadline = deadline = self._deadline or time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                connection = dialect.connect(*arguments, **options)
            except dialect.loaded_dbapi.OperationalError as error:
                if time.monotonic() >= deadline:
                    raise Outage("Postgres is gone") from error
                time.sleep(0.5)
            else:
                self._deadline = None
                return connection
