"""The methods of `project.monitor`."""

from contextlib import closing
from datetime import datetime

from dq_assets.api.arguments import Names, table_names, time_as_text
from dq_assets.api.context import Group, checked, public
from dq_assets.operations import monitors


class Monitors(Group):
    """Find the tables that are late, thin or drifting."""

    @public
    def run(
        self, tables: Names = None, *, as_of: str | datetime | None = None, check: bool = True
    ) -> monitors.MonitorResult:
        """Judges each table by its own past, updates the profiles, and opens or resolves incidents.

        Args:
            tables: One name or several, each a table or a pattern such as "silver.*". By default, all.
            as_of: The time to judge them at, such as "2025-03-31T09:00". One with no zone is in the project's.
            check: Raise if a table is unhealthy, or could not be judged.

        Returns:
            Each table's health, and the incidents that were opened and resolved.

        Raises:
            DataError: With `check`, a table is unhealthy.
            ProjectError: There is no such table, `as_of` is no time, or a monitor does not fit its table.
            StorageError: The lake or Dagster's storage cannot be used.
        """
        from dq_assets.orchestration.launcher import launch_monitors
        from dq_assets.orchestration.observer import Observer

        project = self._context.load()
        names, moment = monitors.select(project, table_names(tables), time_as_text(as_of))
        with (
            self._context.delivering(project) as courier,
            closing(Observer(self._context.progress, courier=courier)) as observer,
        ):
            run_id, found = launch_monitors(project, names, moment, observer)
        return checked(monitors.monitor_result(run_id, found), check)

    @public
    def backtest(self, table: str, *, as_of: str | datetime | None = None) -> monitors.MonitorBacktest:
        """Works out what would have alarmed on each past day, and writes nothing.

        Args:
            table: A monitored table.
            as_of: The time to look back from. By default, now.

        Returns:
            Each day's rows, what was expected, and its alarms.

        Raises:
            ProjectError: There is no such table, or `as_of` is no time.
        """
        return monitors.backtest(self._context.start(), table, time_as_text(as_of))
