"""`dq incidents`."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import (
    AsJson,
    Debug,
    Folder,
)
from dq_assets.cli.commands import command, group
from dq_assets.cli.terminal import Terminal

if TYPE_CHECKING:
    from dq_assets.api import results

app = group("List and decide on what the monitors found.", no_args_is_help=False)

Number = Annotated[int, typer.Argument(metavar="ID")]
All = Annotated[bool, typer.Option("--all", help="Those that have cleared too.")]


@app.callback(invoke_without_command=True)
def _list_by_default(
    context: typer.Context,
    with_resolved: All = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    if context.invoked_subcommand is None:
        list_(with_resolved=with_resolved, project=project, as_json=as_json, debug=debug)
    elif project or as_json:
        raise typer.BadParameter(f"Put --project and --json after {context.invoked_subcommand}.")


@command(app.command(hidden=True))
def list_(terminal: Terminal, project: Project, with_resolved: All = False) -> results.IncidentList:
    """List the incidents that stand."""
    result = project.incidents.list(all=with_resolved)

    def spoken(moment: datetime) -> str:
        return f"{moment.astimezone(ZoneInfo(result.timezone)):%a %Y-%m-%d %H:%M}"

    for at, one in enumerate(result.incidents):
        about = [one.status.replace("_", " "), f"since {spoken(one.opened_at)}"]
        about += [f"until {spoken(one.resolved_at)}"] if one.resolved_at else []
        about += [f"assigned to {one.assignee}"] if one.assignee else []
        lines = [one.message]
        lines += [f"Likely cause: {one.root_cause}"] if one.root_cause not in (None, one.table_name) else []
        lines += [f"Downstream: {', '.join(one.downstream)}"] if one.downstream else []
        lines += [f"Not an issue: {one.reason}"] if one.status == "not_an_issue" else []
        if at:
            terminal.say()
        terminal.say(f"{one.id}  {one.table_name}, {one.check_name}: {', '.join(about)}", "bold")
        terminal.say("\n".join(f"   {line}".replace("\n", "\\n") for line in lines))
    if not result.incidents:
        terminal.say("No incident yet." if with_resolved else "No incident stands.")
    return result


@command(app.command())
def assign(
    terminal: Terminal,
    project: Project,
    number: Number,
    who: Annotated[str, typer.Argument(metavar="WHO", help='Or "" for no one.')],
) -> results.Incident:
    """Say who is looking into an incident."""
    result = project.incidents.assign(number, who)
    terminal.say(f"Incident {number} is assigned to {result.assignee or 'no one'}.")
    return result


@command(app.command())
def dismiss(
    terminal: Terminal,
    project: Project,
    number: Number,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take that back.")] = False,
) -> results.Incident:
    """Mark an incident as not an issue. It no longer makes its table unhealthy."""
    result = project.incidents.dismiss(number, reason=reason, undo=undo)
    terminal.say(f"Incident {number} is {result.status.replace('_', ' ')}.")
    return result
