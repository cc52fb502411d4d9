"""The `dq alerts` commands and their arguments."""

from typing import Annotated

import typer

from dq_assets.cli.arguments import SETTINGS, AsJson, Debug, Folder, perform, root_of
from dq_assets.cli.terminal import Terminal

alerts_app = typer.Typer(help="Try a destination, and see and send what waits for one.", **SETTINGS)
DestinationName = Annotated[str, typer.Argument(metavar="DESTINATION")]


@alerts_app.command()
def test(destination: DestinationName, project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Send one test alert now, and say how that went."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import alerting

        return alerting.try_destination(terminal, root_of(project), destination)

    perform(work, as_json, debug)


@alerts_app.command()
def send(project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Look at every condition, and deliver what waits. For cron, where no daemon runs."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import alerting

        return alerting.look_and_send(terminal, root_of(project))

    perform(work, as_json, debug)


@alerts_app.command("list")
def list_(
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 20,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Show the latest alerts, and whether each was delivered."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import alerting

        return alerting.list_alerts(terminal, root_of(project), limit)

    perform(work, as_json, debug)


@alerts_app.command()
def drop(destination: DestinationName, project: Folder = None, as_json: AsJson = False, debug: Debug = False) -> None:
    """Give up on the alerts that wait for a destination. They stay on record."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import alerting

        return alerting.drop(terminal, root_of(project), destination)

    perform(work, as_json, debug)
