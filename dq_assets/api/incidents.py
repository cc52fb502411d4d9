"""The methods of `project.incidents`."""

from functools import partial

from dq_assets.api.context import Group, public
from dq_assets.operations import incidents


class Incidents(Group):
    """List and decide on what the monitors found."""

    @public
    def list(self, *, all: bool = False) -> incidents.IncidentList:
        """Lists the incidents that stand.

        Args:
            all: Those that have cleared too.

        Returns:
            The incidents.

        Raises:
            ProjectError: The project does not load.
        """
        return incidents.list_incidents(self._context.start(), all)

    @public
    def assign(self, id: int, who: str) -> incidents.Incident:
        """Says who is looking into an incident.

        Args:
            id: The incident's number.
            who: A name, or "" for no one.

        Returns:
            The incident as it is now.

        Raises:
            ProjectError: There is no such incident.
        """
        return incidents.assign(self._context.start(), id, who)

    @public
    def dismiss(self, id: int, *, reason: str = "", undo: bool = False) -> incidents.Incident:
        """Marks an incident as not an issue. It no longer makes its table unhealthy.

        Args:
            id: The incident's number.
            reason: Why, for the audit log. Only `undo` can do without.
            undo: Take that back.

        Returns:
            The incident as it is now.

        Raises:
            ProjectError: There is no such incident, or no reason.
        """
        from dq_assets.orchestration.assets.events import report_monitors

        run = self._context.start()
        result = incidents.dismiss(run, id, reason, undo, partial(report_monitors, run))
        self._context.alert_on_change(run)
        return result
