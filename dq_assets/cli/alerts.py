"""`dq alerts`."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.commands import command, group
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.durations import age
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group("Try a destination, and see and send what waits for one.")

DestinationName = Annotated[str, typer.Argument(metavar="DESTINATION")]


@command(app.command())
def test(terminal: Terminal, project: Project, destination: DestinationName) -> results.DeliveryResult:
    """Send one test alert now, and say how that went."""
    result = project.alerts.test(destination)
    terminal.say(f"{destination} took the test alert.", "green")
    return result


@command(app.command())
def send(terminal: Terminal, project: Project) -> results.SendResult:
    """Look at every condition, and deliver what waits. For cron, where no daemon runs."""
    result = project.alerts.send(check=False)
    for problem in result.problems:
        terminal.warn(problem, "red")
    print_alerts(terminal, result.alerts, result.destinations)
    if not any(one.pending for one in result.destinations):
        if result.alerts:
            terminal.say()
        terminal.say("No alert is waiting to be delivered.")
    return result


@command(app.command())
def list_(
    terminal: Terminal,
    project: Project,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 20,
) -> results.AlertList:
    """Show the latest alerts, and whether each was delivered."""
    result = project.alerts.list(limit=limit)
    rows = [
        [f"{age(datetime.fromisoformat(one['time']))} ago", one["destination"], one["status"], one["title"]]
        for one in result.alerts
    ]
    if rows:
        terminal.table(["when", "to", "status", "alert"], rows, states=True)
    else:
        terminal.say("No alert yet.")
    return result


@command(app.command())
def drop(terminal: Terminal, project: Project, destination: DestinationName) -> results.DropAlertsResult:
    """Give up on the alerts that wait for a destination. They stay on record."""
    result = project.alerts.drop(destination)
    terminal.say(f"Dropped {some(result.dropped, 'alert')} for {destination}.")
    return result


def print_alerts(
    terminal: Terminal, alerts: list[results.ActiveAlert], destinations: list[results.Destination]
) -> None:
    if alerts:
        terminal.say()
        rows = [[one.alert, age(one.started_at), one.title.removeprefix("Still: ")] for one in alerts]
        terminal.table(["alert", "for", "as last sent"], rows)
    for destination in destinations:
        for failure in destination.failures:
            terminal.say(f"\n{failure}", "red" if destination.error else "yellow")
