"""`dq status` and `dq report`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dq_assets.api.project import Project
from dq_assets.cli.alerts import print_alerts
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import UNFINISHED_ERASURE, print_gate
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.durations import age
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group()


@command(app.command())
def status(terminal: Terminal, project: Project) -> results.StatusResult:
    """Show each table's rows, held rows and gate, the open incidents, and the alerts that stand or wait."""
    result = project.status()
    rows = [
        [
            one.table,
            "-" if one.rows is None else one.rows,
            one.open,
            "updating" if one.gate is None else "open" if one.gate.open else "closed",
            f"{age(one.judged_at)} ago" if one.judged_at else "never",
            ", ".join(one.blocked_by),
        ]
        for one in result.tables
    ]
    terminal.table(["table", "rows", "held", "gate", "last batch", "blocked by"], rows, states=True)
    for one in result.tables:
        if one.gate and not one.gate.open:
            print_gate(terminal, one.gate)
        for cause in one.gate.overridden if one.gate else ():
            terminal.say(f"\nOverridden on {one.table}: {cause.splitlines()[0]}", "yellow")
        if one.expired:
            see = f"dq quarantine show {one.table} --status expired"
            terminal.say(f"\n{one.table} has {some(one.expired, 'expired row')}: {see}", "yellow")
    for gone in result.departed:
        terminal.say(f"\n{gone.table} has left the code, and is still in the lake with {gone.contents}.", "yellow")
        terminal.say(f"  To keep it: dq rename {gone.table} NEW. To remove it: dq drop {gone.table}", "dim")
    if result.incidents:
        unwell = ", ".join(dict.fromkeys(incident.table_name for incident in result.incidents))
        terminal.say(f"\n{some(len(result.incidents), 'open incident')}, on {unwell}: dq incidents", "red")
    print_alerts(terminal, result.alerts or [], result.destinations or [])
    if result.is_erasing:
        terminal.warn(UNFINISHED_ERASURE)
    return result


@command(app.command())
def report(
    terminal: Terminal,
    project: Project,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: report.html in the project.")] = None,
) -> results.ReportResult:
    """Write the project's health as one HTML file, which works offline."""
    result = project.report(out)
    terminal.say(f"Wrote {out or result.file}")
    return result
