"""The methods of `project.constraints`."""

from dq_assets.api.arguments import Names, table_names
from dq_assets.api.context import Group, checked, public
from dq_assets.operations import constraints


class Constraints(Group):
    """See what each rule enforces, and bind other writers."""

    @public
    def list(self, tables: Names = None) -> constraints.ConstraintList:
        """Says of each rule whether it blocks, holds, drops or warns, and whom it binds.

        Args:
            tables: One name or several. By default, all.

        Returns:
            The rules, each with its state in the Delta table.

        Raises:
            ProjectError: There is no such table.
        """
        return constraints.list_rules(self._context.start(), table_names(tables))

    @public
    def check(self, tables: Names = None) -> constraints.ConstraintsResult:
        """Counts the stored rows that violate each constraint, and changes nothing.

        Args:
            tables: One name or several. By default, all that declare a constraint.

        Returns:
            Each table's violations, with masked samples.

        Raises:
            ProjectError: There is no such table, or a constraint does not fit its table.
        """
        return constraints.check(self._context.start(), table_names(tables))

    @public
    def apply(
        self, tables: Names = None, *, quarantine_history: bool = False, reason: str | None = None, check: bool = True
    ) -> constraints.ConstraintsResult:
        """Gives the Delta tables their declared constraints, if their rows allow it.

        Args:
            tables: One name or several. By default, all that declare a constraint.
            quarantine_history: Move the rows that violate one to the quarantine.
            reason: Why, for the audit log.
            check: Raise if a table's rows keep it from getting its constraints.

        Returns:
            What each table was given, or the violations that stand in the way.

        Raises:
            ProjectError: There is no such table, or a constraint does not fit its table.
            DataError: With `check`, rows violate a constraint. That table is not changed.
        """
        run = self._context.start()
        result = constraints.apply(run, table_names(tables), quarantine_history, reason)
        self._context.report_triage(run, [one.table for one in result.tables if one.quarantined])
        return checked(result, check)

    @public
    def drop(self, table: str, name: str, *, reason: str) -> constraints.DropConstraintResult:
        """Takes one constraint off a Delta table, on record.

        Args:
            table: The table that has it.
            name: The constraint's name.
            reason: Why, for the audit log.

        Returns:
            The constraint that was dropped.

        Raises:
            ProjectError: There is no such table or constraint, or the reason is empty.
        """
        return constraints.drop(self._context.start(), table, name, reason)
