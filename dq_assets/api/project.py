"""A project, with a method for each command and a group of methods for each group of commands."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from dq_assets.api.arguments import Names, in_range, listed, table_names
from dq_assets.api.context import Context, Progress, checked, isolated, log_warning, public
from dq_assets.errors import ProjectError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from dq_assets.api import results
    from dq_assets.api.alerts import Alerts
    from dq_assets.api.constraints import Constraints
    from dq_assets.api.gates import Gates
    from dq_assets.api.incidents import Incidents
    from dq_assets.api.jobs import Jobs
    from dq_assets.api.monitors import Monitors
    from dq_assets.api.quarantine import Quarantine
    from dq_assets.api.rules import Rules


@public
def open_project(
    path: str | os.PathLike[str] | None = ".",
    *,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Progress | None = None,
) -> Project:
    """Finds a project. Its files are read by each method, and not here.

    Args:
        path: The folder that holds dq.yaml. None looks in the current folder and then in those above it.
        on_warning: Called with each warning. By default they go to the logger "dq_assets".
        on_progress: Called with the name of a table or a task, and with what is happening to it.

    Returns:
        The project.

    Raises:
        ProjectError: There is no dq.yaml there.
    """
    from dq_assets.declare.yaml.config import find_root

    return Project(Context(find_root(None if path is None else Path(path)), on_warning or log_warning, on_progress))


class Project:
    """All that the `dq` command can do. Get one from `dq.open_project`.

    Each call reads dq.yaml and the pipeline files afresh, so it sees every edit made before it began. Between calls
    nothing is held open, and several threads may call at once.

    Any method raises a `DqError` if it cannot do its work. One that can do its work and have part of it fail takes
    `check`: by default it then raises too, and the error's `result` has the result. With `check=False` it returns that
    result. A method that only looks returns what it found. Either way, `result.ok` says whether the command would exit
    with 0, and `result.failures` why not.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def __repr__(self) -> str:
        return f"dq.open_project({str(self.root)!r})"

    @property
    def root(self) -> Path:
        """The folder that holds dq.yaml."""
        return self._context.root

    @property
    def alerts(self) -> Alerts:
        """The commands of `dq alerts`."""
        from dq_assets.api.alerts import Alerts

        return Alerts(self._context)

    @property
    def constraints(self) -> Constraints:
        """The commands of `dq constraints`."""
        from dq_assets.api.constraints import Constraints

        return Constraints(self._context)

    @property
    def gate(self) -> Gates:
        """The commands of `dq gate`."""
        from dq_assets.api.gates import Gates

        return Gates(self._context)

    @property
    def incidents(self) -> Incidents:
        """The commands of `dq incidents`."""
        from dq_assets.api.incidents import Incidents

        return Incidents(self._context)

    @property
    def job(self) -> Jobs:
        """The commands of `dq job`."""
        from dq_assets.api.jobs import Jobs

        return Jobs(self._context)

    @property
    def monitor(self) -> Monitors:
        """The commands of `dq monitor`."""
        from dq_assets.api.monitors import Monitors

        return Monitors(self._context)

    @property
    def quarantine(self) -> Quarantine:
        """The commands of `dq quarantine`."""
        from dq_assets.api.quarantine import Quarantine

        return Quarantine(self._context)

    @property
    def rules(self) -> Rules:
        """The commands of `dq rules`."""
        from dq_assets.api.rules import Rules

        return Rules(self._context)

    @public
    def validate(self) -> results.ValidationResult:
        """Finds the project's mistakes, and writes nothing.

        Returns:
            The errors and warnings that come of trying each query and rule on the columns of its inputs.

        Raises:
            ProjectError: The project does not load.
        """
        from dq_assets.jobs.validation import setup_warnings
        from dq_assets.operations.validation import validate
        from dq_assets.orchestration.definitions import definitions_of
        from dq_assets.orchestration.observer import Observer

        project = self._context.load()
        definitions_of(project, Observer())
        return validate(project, setup_warnings(project))

    @public
    def run(
        self,
        tables: Names = None,
        *,
        full_refresh: bool = False,
        quarantine_failures: bool = False,
        drop_decisions: bool = False,
        reason: str | None = None,
        continuous: bool = False,
        on_update: Callable[[results.RunResult], None] | None = None,
        stop: threading.Event | None = None,
        check: bool = True,
    ) -> results.RunResult:
        """Takes in new files and updates the tables, in a run that Dagster records.

        Args:
            tables: One name or several. By default, all.
            full_refresh: Rebuild them, and the tables that stream from them, from bronze by today's rules.
            quarantine_failures: Hold the rows that fail a fail rule, and go on. It needs `tables` and `reason`.
            drop_decisions: Refresh without the repairs and discards that fit no row any more. It needs `reason`.
            reason: Why, for the audit log.
            continuous: Go on updating them as data arrives, until it is stopped.
            on_update: With `continuous`, called with the tables that have had a batch, or that have stopped or resumed.
            stop: With `continuous`, set it to stop. In the main thread, SIGINT, SIGTERM and SIGHUP do that too.
            check: Raise if a table fails or is blocked, or a gate is closed.

        Returns:
            Each table's status, counts, rules, checks and gate. After a continuous run, they are of its last update.

        Raises:
            DataError: With `check`, a fail rule stopped a table, a file was refused, or a gate is closed.
            ProjectError: There is a mistake in the arguments or the project.
            StorageError: The lake or Dagster's storage cannot be used.
        """
        from dq_assets.api.runs import update
        from dq_assets.pipeline.runs import Request

        request = Request(full_refresh, quarantine_failures, reason, drop_decisions=drop_decisions)
        if continuous:
            from dq_assets.api.continuous import update_continuously

            return checked(update_continuously(self._context, table_names(tables), request, on_update, stop), check)
        if on_update or stop:
            fix = "Pass continuous=True, or leave them out."
            raise ProjectError("on_update and stop are for a continuous run.", fix=fix, code="bad_argument")
        return checked(update(self._context, table_names(tables), request), check)

    @public
    def replay(
        self,
        table: str,
        where: str | None = None,
        *,
        reason: str | None = None,
        dry_run: bool = False,
        check: bool = True,
    ) -> results.ReplayResult:
        """Sends a table's open rows through today's query, their repairs and today's rules.

        Args:
            table: The table whose quarantine has the rows.
            where: A Spark SQL condition on the open rows. By default, all.
            reason: Why, for the audit log.
            dry_run: Say what would happen, and change nothing.
            check: Raise if the replay fails or is blocked, or the table's gate stays closed.

        Returns:
            What became of the rows, and the table's gate.

        Raises:
            DataError: With `check`, a fail rule stopped the replay, or a gate is closed.
            ProjectError: There is a mistake in the arguments or the project.
            StorageError: The lake or Dagster's storage cannot be used.
        """
        from dq_assets.api.runs import replay
        from dq_assets.pipeline.runs import Request

        return checked(replay(self._context, table, Request(reason=reason, where=where), dry_run), check)

    @public
    def recall(
        self, delivery: str, *, undo: bool = False, reason: str | None = None, dry_run: bool = False, check: bool = True
    ) -> results.RecallResult:
        """Takes a delivery's rows back out of every table, and restores what they had replaced. Bronze keeps them.

        Args:
            delivery: A loaded file, by its path or its name, or one delivery of it, such as "landing/a.csv@3".
            undo: Put back a delivery that was recalled.
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Count what would happen, and change nothing.
            check: Raise if a table downstream fails or is blocked.

        Returns:
            How many rows went and came back, in bronze and in each table downstream.

        Raises:
            ProjectError: No table has loaded that file, it is recalled already, or there is no reason.
            DataError: With `check`, a table is blocked or was stopped. The recall stands, and the next run finishes it.
        """
        from dq_assets.api.corrections import recall

        return checked(recall(self._context, delivery, undo, reason, dry_run), check)

    @public
    def correct(
        self,
        table: str,
        where: str,
        set: str | Iterable[str],
        *,
        reason: str | None = None,
        dry_run: bool = False,
        unmask: bool = False,
    ) -> results.CorrectionResult:
        """Changes rows that were written, through the table's rules. The next run takes that downstream.

        Args:
            table: The table that has the rows.
            where: A Spark SQL condition on them.
            set: One assignment or several, each a column, "=" and Spark SQL, such as "amount = -amount".
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Say what would happen, and change nothing.
            unmask: Give the values of sensitive columns.

        Returns:
            How many rows were corrected, which is 0 if none matches, and the first changes.

        Raises:
            ProjectError: There is no such table or no reason, or `where` or an assignment is not valid.
            DataError: The table's rules or a closed gate do not let the correction by.
        """
        from dq_assets.api.corrections import correct

        return correct(self._context, table, where, listed(set), reason, dry_run, unmask)

    @public
    def sql(self, query: str) -> pa.Table:
        """Queries the tables, read-only. It heeds no gate, and masks no value.

        Args:
            query: One Spark SQL query, which may read tables, views, quarantines and system tables.

        Returns:
            All of its rows.

        Raises:
            ProjectError: The query is not valid, or reads a table that is not declared.
            DataError: The query fails on the data.
        """
        from dq_assets.pipeline.queries import run_query

        return run_query(self._context.start(), query)

    @public
    def read(self, table: str) -> pd.DataFrame:
        """Reads a whole table, as `sql` would with `SELECT *`.

        Args:
            table: The name of a table, a view, a quarantine or a system table.

        Returns:
            Its rows, in the order of their `_row_id` if they have one. Integers beside NULLs stay integers.

        Raises:
            ProjectError: There is no such table, or it has not been built yet.
        """
        from dq_assets.operations.queries import read_table

        return read_table(self._context.start(), table)

    @public
    def status(self) -> results.StatusResult:
        """Says whether all is well. It waits for no update.

        Returns:
            Each table's rows, held rows and gate, the open incidents, and the alerts that stand or wait.

        Raises:
            ProjectError: The project does not load.
            StorageError: The lake cannot be read.
        """
        from dq_assets.operations.status import status

        return status(self._context.start(), self._context.warn)

    @public
    def trace(self, table: str, where: str, *, limit: int = 20, unmask: bool = False) -> results.TraceResult:
        """Follows rows from their file to where they are now.

        Args:
            table: The table whose columns `where` uses.
            where: A Spark SQL condition, such as "order_id = 123".
            limit: How many rows to follow, up to 1,000.
            unmask: Give the values of sensitive columns.

        Returns:
            Each row's file and line, and its step in each table.

        Raises:
            ProjectError: There is no such table, it cannot be traced, or `where` is not valid.
        """
        from dq_assets.operations.audit import trace

        return trace(self._context.start(), table, where, in_range("limit", limit, 1000), unmask)

    @public
    def audit(self, tables: Names = None) -> results.AuditResult:
        """Recounts the tables and recomputes their checksums, against the ledger and the loaded files.

        Args:
            tables: One name or several. By default, all, and the system tables.

        Returns:
            Whether every row is accounted for, and each difference.

        Raises:
            ProjectError: There is no such table.
        """
        from dq_assets.operations.audit import audit

        return audit(self._context.start(), table_names(tables))

    @public
    def recover(
        self,
        tables: Names = None,
        *,
        reason: str | None = None,
        accept_loss: bool = False,
        dry_run: bool = False,
        check: bool = True,
    ) -> results.RecoveryResult:
        """Restores or rebuilds what is damaged, lost or changed by another writer, keeping repairs and discards.

        Args:
            tables: One name or several. By default, all, and the system tables.
            reason: Why, for the audit log. Only a dry run can do without.
            accept_loss: Go on without the rows and repairs that cannot be brought back.
            dry_run: Say what would happen, and change nothing.
            check: Raise if a table is not recovered.

        Returns:
            What was wrong with each table, and what was done.

        Raises:
            ProjectError: There is no such table, or no reason.
            StorageError: With `check`, a recovery stopped, as when rows would be lost.
            DataError: With `check`, a table cannot be rebuilt while a gate upstream is closed.
        """
        from dq_assets.api.lake import recover

        return checked(recover(self._context, table_names(tables), reason, accept_loss, dry_run), check)

    @public
    def forget(
        self, table: str, where: str, *, reason: str | None = None, dry_run: bool = False, check: bool = True
    ) -> results.ForgetResult:
        """Erases rows from bronze onward, for good, with the tables' earlier versions.

        Args:
            table: The table whose columns `where` uses.
            where: A Spark SQL condition, such as "customer_id = 'C0042'".
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Say what would happen, and change nothing.
            check: Raise if a table may still have the values.

        Returns:
            How many rows went from each table, and the files outside the lake that still have them.

        Raises:
            ProjectError: There is no such table or no reason, or `where` is not valid.
            DataError: With `check`, a table could not be rebuilt. Clear the cause, and call this again.
        """
        from dq_assets.api.lake import forget

        return checked(forget(self._context, table, where, reason, dry_run), check)

    @public
    def rename(self, old: str, new: str, *, reason: str | None = None, dry_run: bool = False) -> results.RenameResult:
        """Carries a table's rows, decisions and records over to the name that it now has in the code.

        Args:
            old: The name that the table has in the lake.
            new: The name that it now has in the code.
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Say what would happen, and change nothing.

        Returns:
            How many rows, open rows and decisions were carried over.

        Raises:
            ProjectError: `old` is still declared or is not in the lake, `new` is not declared or is built already, or
                there is no reason.
        """
        from dq_assets.api.lake import rename

        return rename(self._context, old, new, reason, dry_run)

    @public
    def drop(self, table: str, *, reason: str | None = None, dry_run: bool = False) -> results.DropResult:
        """Removes a table that has left the code, with its quarantine and its decisions, for good.

        Args:
            table: The name that the table has in the lake.
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Say what would happen, and change nothing.

        Returns:
            How many rows, open rows and decisions went.

        Raises:
            ProjectError: The table is still declared or is not in the lake, or there is no reason.
        """
        from dq_assets.api.lake import drop

        return drop(self._context, table, reason, dry_run)

    @public
    def maintain(
        self, tables: Names = None, *, keep: str | timedelta | None = None, dry_run: bool = False, check: bool = True
    ) -> results.MaintenanceResult:
        """Joins small files, and removes earlier versions and what crashes left. No row changes.

        Args:
            tables: One name or several. By default, all, and the system tables.
            keep: How long earlier versions stay, such as "24h". By default, what dq.yaml says, or 7 days.
            dry_run: Say what would be removed, and change nothing.
            check: Raise if a table could not be maintained.

        Returns:
            Each table's files before and after, and the bytes that were freed.

        Raises:
            ProjectError: There is no such table, or `keep` is no length of time.
            StorageError: With `check`, a table could not be maintained.
        """
        from dq_assets.operations.maintenance import maintain

        return checked(maintain(self._context.start(dry_run), table_names(tables), keep), check)

    @public
    def report(self, out: str | os.PathLike[str] | None = None) -> results.ReportResult:
        """Writes the project's health as one HTML file, which works offline.

        Args:
            out: The file. By default, report.html in the project.

        Returns:
            The file's path.

        Raises:
            ProjectError: Something else is at that path.
            StorageError: The file cannot be written.
        """
        from dq_assets.operations.monitors import write_report

        return write_report(self._context.start(), None if out is None else Path(out))

    @public
    def ui(
        self,
        *,
        port: int = 3000,
        host: str = "127.0.0.1",
        daemon: bool = True,
        read_only: bool = False,
        on_ready: Callable[[results.ServerResult], None] | None = None,
        stop: threading.Event | None = None,
    ) -> results.ServerResult:
        """Serves Dagster's UI, with the schedules and sensors, until it is stopped.

        Args:
            port: The port to listen on.
            host: The address to listen on. The UI has no login.
            daemon: False leaves schedules, sensors and runs to a daemon elsewhere.
            read_only: Refuse to launch or change anything. It starts no daemon.
            on_ready: Called once the UI answers.
            stop: Set it to stop. In the main thread, SIGINT, SIGTERM and SIGHUP do that too.

        Returns:
            Where the UI was, and its log.

        Raises:
            ProjectError: The project does not load, or nothing can be served at that address.
            StorageError: The port is in use, or Dagster stopped by itself.
        """
        from dq_assets.api.servers import serve_ui
        from dq_assets.orchestration.instance.servers import Webserver

        webserver = Webserver(host, in_range("port", port, 65535), read_only)
        return serve_ui(self._context, webserver, daemon and not read_only, on_ready, stop)

    @public
    def daemon(
        self, *, on_ready: Callable[[results.ServerResult], None] | None = None, stop: threading.Event | None = None
    ) -> results.ServerResult:
        """Runs the schedules, the sensors and the runs that the UI launches, with no UI, until it is stopped.

        Args:
            on_ready: Called once the daemon has started.
            stop: Set it to stop. In the main thread, SIGINT, SIGTERM and SIGHUP do that too.

        Returns:
            A result with no URL and no log, as the daemon logs to standard error.

        Raises:
            ProjectError: The project does not load, and has no destination to tell of that.
            StorageError: Dagster stopped by itself.
        """
        from dq_assets.api.servers import serve_daemon

        return serve_daemon(self._context, on_ready, stop)

    @contextmanager
    def deferring_alerts(self) -> Iterator[Project]:
        """Lets a block have its results at once, and wait for a slow destination only at its end.

        Otherwise a method waits, for some seconds at most, until the alerts that it caused are delivered.

        Returns:
            A context manager, which gives the project to call inside the block.

        Raises:
            DqError: Only what the block raises. An alert that is not delivered is a warning, and is tried again later.
        """
        with isolated(), ExitStack() as deliveries:
            yield Project(replace(self._context, deliveries=deliveries))
