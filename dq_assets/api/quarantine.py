"""The methods of `project.quarantine`."""

import os
from collections.abc import Iterable
from pathlib import Path

from dq_assets.api.arguments import Names, in_range, listed, table_names
from dq_assets.api.context import Group, public
from dq_assets.operations import quarantine


class Quarantine(Group):
    """Look into held rows, and repair or close them. Sensitive values are masked unless `unmask` is given."""

    @public
    def list(self, tables: Names = None) -> quarantine.QuarantineSummary:
        """Counts the open rows by rule, value, age and file.

        Args:
            tables: One name or several. By default, all.

        Returns:
            A summary for each table.

        Raises:
            ProjectError: There is no such table.
        """
        return quarantine.summary(self._context.start(), table_names(tables))

    @public
    def show(
        self,
        table: str,
        where: str | None = None,
        *,
        status: str = "open",
        limit: int | None = None,
        unmask: bool = False,
    ) -> quarantine.HeldRows:
        """Reads held rows, with their repairs so far.

        Args:
            table: The table whose quarantine has the rows.
            where: A Spark SQL condition on them. By default, all.
            status: "open", "replayed", "superseded", "dropped", "filtered", "recalled", "discarded",
                "expired" or "all".
            limit: How many rows to give at most. By default, all.
            unmask: Give the values of sensitive columns.

        Returns:
            The rows, oldest first.

        Raises:
            ProjectError: There is no such table or status, or `where` is not valid.
        """
        limit = None if limit is None else in_range("limit", limit)
        return quarantine.show(self._context.start(), table, where, status, limit, unmask)

    @public
    def repair(
        self,
        table: str,
        where: str,
        set: str | Iterable[str] | None = None,
        *,
        revert: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        unmask: bool = False,
    ) -> quarantine.RepairResult:
        """Records new values for open rows. The next replay judges them, and writes those that pass.

        Args:
            table: The table whose quarantine has the rows.
            where: A Spark SQL condition on the open rows.
            set: One assignment or several, each a column, "=" and Spark SQL, such as "amount = -amount".
            revert: In place of `set`, take back the rows' repairs.
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Say what would happen, and change nothing.
            unmask: Give the values of sensitive columns.

        Returns:
            How many rows were repaired, which is 0 if none matches, and the first changes.

        Raises:
            ProjectError: There is no such table or no reason, or `where` or an assignment is not valid.
        """
        run = self._context.start(dry_run)
        result = quarantine.repair(run, table, where, listed(set), reason, revert, unmask)
        self._context.report_triage(run, [result.table] if result.repaired else [])
        return result

    @public
    def export(
        self,
        table: str,
        file: str | os.PathLike[str],
        where: str | None = None,
        *,
        unmask: bool = False,
        force: bool = False,
    ) -> quarantine.ExportResult:
        """Writes open rows to a file, to edit in a spreadsheet.

        Args:
            table: The table whose quarantine has the rows.
            file: A .csv or .xlsx file.
            where: A Spark SQL condition on the open rows. By default, all.
            unmask: Write the values of sensitive columns, which is put on record.
            force: Replace the file if it exists.

        Returns:
            How many rows were written.

        Raises:
            ProjectError: There is no such table, the file exists, or `where` is not valid.
        """
        return quarantine.export(self._context.start(), table, Path(file), where, unmask, force)

    @public
    def import_(
        self,
        table: str,
        file: str | os.PathLike[str],
        *,
        reason: str | None = None,
        dry_run: bool = False,
        unmask: bool = False,
    ) -> quarantine.RepairResult:
        """Records the cells that were edited in an exported file as repairs.

        Args:
            table: The table that the file was exported from.
            file: The .csv or .xlsx file.
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Say what would happen, and change nothing.
            unmask: Give the values of sensitive columns.

        Returns:
            How many rows were repaired, and the first changes.

        Raises:
            ProjectError: There is no such table or no reason, or the file is not an export of that table.
        """
        run = self._context.start(dry_run)
        result = quarantine.import_edits(run, table, Path(file), reason, unmask)
        self._context.report_triage(run, [result.table] if result.repaired else [])
        return result

    @public
    def discard(
        self, table: str, where: str, *, reason: str | None = None, dry_run: bool = False
    ) -> quarantine.DiscardResult:
        """Closes open or expired rows without writing them. They no longer count against the gate.

        Args:
            table: The table whose quarantine has the rows.
            where: A Spark SQL condition on them.
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Say what would happen, and change nothing.

        Returns:
            How many rows were discarded, which is 0 if none matches, and the gate afterwards.

        Raises:
            ProjectError: There is no such table or no reason, or `where` is not valid.
        """
        run = self._context.start(dry_run)
        result = quarantine.discard(run, table, where, reason)
        self._context.report_triage(run, [result.table] if result.discarded else [])
        return result

    @public
    def reopen(
        self, table: str, where: str, *, reason: str | None = None, dry_run: bool = False
    ) -> quarantine.ReopenResult:
        """Opens discarded or expired rows again.

        Args:
            table: The table whose quarantine has the rows.
            where: A Spark SQL condition on them.
            reason: Why, for the audit log. Only a dry run can do without.
            dry_run: Say what would happen, and change nothing.

        Returns:
            How many rows were reopened, which is 0 if none matches, and the gate afterwards.

        Raises:
            ProjectError: There is no such table or no reason, or `where` is not valid.
        """
        run = self._context.start(dry_run)
        result = quarantine.reopen(run, table, where, reason)
        self._context.report_triage(run, [result.table] if result.reopened else [])
        return result

    @public
    def expire(self, table: str | None = None, *, dry_run: bool = False) -> quarantine.ExpiryResult:
        """Closes the rows that have been open for their table's `expire_after`.

        Args:
            table: By default, each table that has an `expire_after`.
            dry_run: Say what would happen, and change nothing.

        Returns:
            How many rows expired, in all and in each table.

        Raises:
            ProjectError: There is no such table, or it has no `expire_after`.
        """
        run = self._context.start(dry_run)
        result = quarantine.expire(run, table)
        self._context.report_triage(run, [one.table for one in result.tables if one.expired])
        return result
