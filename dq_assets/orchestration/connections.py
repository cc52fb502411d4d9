"""Keeping the connections of Dagster's default event log open for the length of a run.

For each statement it makes an engine, compiles the SQL, connects, flushes and closes. A check takes a dozen of those.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import sqlalchemy
from dagster import DagsterInstance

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
