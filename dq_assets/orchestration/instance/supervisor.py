"""What is seen to beside a daemon: that no dead run or clock change stops it and, on Postgres, that it is alone."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy
from dagster import DagsterInstance
from sqlalchemy.exc import SQLAlchemyError

from dq_assets.errors import StorageError
from dq_assets.orchestration import internals
from dq_assets.orchestration.instance.abandoned_runs import (
    fail_abandoned_commands,
    fail_abandoned_launches,
    mark_interrupted,
)
from dq_assets.orchestration.instance.clock_changes import ClockWatch, forget_future_ticks
from dq_assets.orchestration.instance.home import explaining, home_database
from dq_assets.orchestration.instance.runs import IN_PROGRESS, find_runs

_ROUND_SECONDS = 5
_CLAIM = sqlalchemy.text("SELECT pg_try_advisory_lock(hashtext('dq-assets daemon'), hashtext(current_schema()))")
# So that Postgres frees the claim of a machine that has vanished within a minute, and not after two hours.
_KEEP_ALIVE = sqlalchemy.text(
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)


class Supervisor:
    """Its claim is a lock of its session, which Postgres frees however this process ends."""

    def __init__(self, instance: DagsterInstance, home: Path) -> None:
        self._instance, self._database, self._home = instance, home_database(home), home
        self._session: sqlalchemy.Connection | None = None
        self._clock, self._due = ClockWatch(), 0.0
        with explaining(home):
            self._claim()

    def tidy(self) -> None:
        """While no daemon runs: before one starts, and after it has stopped."""
        self._clock = ClockWatch()
        with self._outlasting_outages():
            self._clear(patience=0)

    def look(self) -> bool:
        """Gives whether the daemon must be started again, which waits until that interrupts none of its runs."""
        if time.monotonic() < self._due:
            return False
        must_restart = False
        with self._outlasting_outages():
            self._claim()
            self._clear(patience=None)
            if self._clock.has_gone_back():
                must_restart = not any(map(internals.is_launched, find_runs(self._instance, statuses=IN_PROGRESS)))
        self._due = time.monotonic() + _ROUND_SECONDS
        return must_restart

    def before_stop(self) -> None:
        with self._outlasting_outages():
            mark_interrupted(self._instance)

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            with suppress(SQLAlchemyError):
                session.close()

    def _clear(self, patience: float | None) -> None:
        fail_abandoned_commands(self._instance, self._home)
        fail_abandoned_launches(self._instance, patience)
        forget_future_ticks(self._instance)

    @contextmanager
    def _outlasting_outages(self) -> Iterator[None]:
        """The daemon outlasts one of Postgres, and so does this. The claim is then made again."""
        if self._database is None:
            with explaining(self._home), suppress(sqlalchemy.exc.OperationalError):
                yield
            return
        try:
            yield
        except internals.postgres_errors():
            if self._session and self._session.invalidated:
                self.close()

    def _claim(self) -> None:
        if self._database is None:
            return
        if self._session is None:
            self._session = self._database.connect()
            self._session.execute(_KEEP_ALIVE)
        if not self._session.scalar(_CLAIM):
            self.close()
            raise StorageError(
                f"{self._database} has a daemon already, and Dagster supports only one.",
                fix="Stop that one, or serve only the UI: dq ui --no-daemon",
            )
