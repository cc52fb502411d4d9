"""What is seen to beside a daemon on Postgres: that it is the only one, and that no dead run stands in its way."""

import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy
from dagster import DagsterInstance
from sqlalchemy.exc import SQLAlchemyError

from dq_assets.errors import StorageError
from dq_assets.orchestration.abandoned import fail_abandoned_commands, fail_abandoned_launches
from dq_assets.orchestration.database import Database

_ROUND_SECONDS = 5
_CLAIM = sqlalchemy.text("SELECT pg_try_advisory_lock(hashtext('dq-assets daemon'), hashtext(current_schema()))")
# So that Postgres frees the claim of a machine that has vanished within a minute, and not after two hours.
_KEEP_ALIVE = sqlalchemy.text(
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)


class Steward:
    """Its claim is a lock of its session, which Postgres frees however this process ends."""

    def __init__(self, instance: DagsterInstance, database: Database, home: Path) -> None:
        self._instance, self._database, self._home = instance, database, home
        self._session: sqlalchemy.Connection | None = None
        self._began, self._due = time.time(), 0.0
        with database.explaining():
            self._claim()

    def look(self) -> None:
        """The daemon outlasts an outage, and so does this. The claim is then made again."""
        from dagster_postgres.utils import DagsterPostgresException

        if time.monotonic() < self._due:
            return
        try:
            self._claim()
            fail_abandoned_commands(self._instance, self._home)
            fail_abandoned_launches(self._instance, self._began)
        except (SQLAlchemyError, DagsterPostgresException):
            if self._session and self._session.invalidated:
                self.close()
        self._due = time.monotonic() + _ROUND_SECONDS

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            with suppress(SQLAlchemyError):
                session.close()

    def _claim(self) -> None:
        if self._session is None:
            self._session = self._database.connect()
            self._session.execute(_KEEP_ALIVE)
        if not self._session.scalar(_CLAIM):
            self.close()
            raise StorageError(
                f"{self._database} has a daemon already, and Dagster supports only one. "
                "Stop that one, or serve only the UI: dq ui --no-daemon"
            )
