"""The methods of `project.alerts`."""

from contextlib import suppress

from dq_assets.alerts.background_delivery import Courier
from dq_assets.alerts.delivery import Urge
from dq_assets.alerts.transitions import record_unloadable
from dq_assets.api.arguments import in_range
from dq_assets.api.context import Group, checked, public, review_alerts
from dq_assets.declare.loader import load_settings
from dq_assets.errors import DqError, ProjectError
from dq_assets.operations import alerts
from dq_assets.pipeline.runs import Run


class Alerts(Group):
    """Try a destination, and see and send what waits for one. All but `send` work while a pipeline is broken."""

    @public
    def test(self, destination: str) -> alerts.DeliveryResult:
        """Sends one test alert now.

        Args:
            destination: Its name in dq.yaml.

        Returns:
            The id of the alert that it took.

        Raises:
            ProjectError: There is no such destination, or a variable in its address is not set.
            StorageError: The alert did not reach it.
        """
        return alerts.try_destination(load_settings(self._context.root), destination)

    @public
    def send(self, *, check: bool = True) -> alerts.SendResult:
        """Looks at every condition, and delivers what waits. It stands in for the daemon where none runs.

        Args:
            check: Raise if an alert still waits, or a condition could not be looked at.

        Returns:
            The alerts that stand, and what waits for each destination.

        Raises:
            ProjectError: The project does not load. The destinations are told of that first.
            StorageError: With `check`, an alert was not delivered. It is tried again later.
        """
        from dq_assets.orchestration.automation.schedules import verify_schedules

        context = self._context
        try:
            run = Run.start(verify_schedules(context.load()))
        except ProjectError as error:
            with suppress(DqError, OSError), context.delivering(settings := load_settings(context.root)) as courier:
                record_unloadable(settings, error)
                courier.nudge()
            raise
        with Courier(run.project, Urge.NOW) as courier:
            review_alerts(run, courier)
        standing, destinations = alerts.active_alerts(run.project), alerts.destinations(run.project)
        return checked(alerts.SendResult(standing, destinations, [*dict.fromkeys(courier.problems)]), check)

    @public
    def list(self, *, limit: int = 20) -> alerts.AlertList:
        """Lists the latest alerts, and whether each was delivered.

        Args:
            limit: How many of the latest.

        Returns:
            The alerts.

        Raises:
            StorageError: The record of alerts cannot be read.
        """
        return alerts.list_alerts(load_settings(self._context.root), in_range("limit", limit))

    @public
    def drop(self, destination: str) -> alerts.DropAlertsResult:
        """Gives up on the alerts that wait for a destination. They stay on record.

        Args:
            destination: Its name, which dq.yaml need not have any more.

        Returns:
            How many alerts were dropped.

        Raises:
            ProjectError: There is no such destination.
        """
        return alerts.drop(load_settings(self._context.root), destination)
