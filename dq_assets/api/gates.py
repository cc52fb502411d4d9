"""The methods of `project.gate`."""

from dq_assets.api.context import Group, public
from dq_assets.operations import gates


class Gates(Group):
    """Override a closed gate."""

    @public
    def open(self, table: str, *, reason: str) -> gates.OverrideResult:
        """Lets downstream tables update despite the causes present now. A new cause closes the gate again.

        Args:
            table: The table whose gate is closed.
            reason: Why, for the audit log.

        Returns:
            The causes that were overridden.

        Raises:
            ProjectError: There is no such table, or the reason is empty.
            StorageError: The table is damaged, which no override makes right.
        """
        run = self._context.start()
        result = gates.override(run, table, reason)
        self._context.report_triage(run, [result.table] if result.overridden else [])
        return result
