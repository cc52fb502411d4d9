"""`dq monitor`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from dq_assets.api.project import Project
from dq_assets.cli.arguments import AsOf, TableName, TableNames
from dq_assets.cli.commands import command, group
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group("Find the tables that are late, thin or drifting.")

_MOST_LINES = 10


@command(app.command())
def run(terminal: Terminal, project: Project, tables: TableNames = None, as_of: AsOf = None) -> results.MonitorResult:
    """Judge each table by its own past, update the profiles, and open or resolve incidents."""
    result = project.monitor.run(tables, as_of=as_of, check=False)
    print_health(terminal, result)
    return result


@command(app.command())
def backtest(terminal: Terminal, project: Project, table: TableName, as_of: AsOf = None) -> results.MonitorBacktest:
    """Show what would have alarmed on each past day."""
    result = project.monitor.backtest(table, as_of=as_of)
    rows = [
        [
            f"{day.day:%a %Y-%m-%d}",
            day.rows,
            *("" if n is None else round(n) for n in (day.expected, day.low)),
            day.status.value,
            ", ".join(day.alarms),
        ]
        for day in result.days
    ]
    if rows:
        terminal.table(["day", "rows", "expected", "low", "status", "alarms"], rows, states=True)
        counts = Counter(day.status.value for day in result.days)
        said = f"{counts['unhealthy']:,} of {some(len(rows), 'day')} would have alarmed"
        terminal.say(f"\n{said}, and {counts['training']:,} went on training.")
    for note in result.notes:
        terminal.say(note, "yellow")
    return result


def print_health(terminal: Terminal, result: results.MonitorResult) -> None:
    checks = list(dict.fromkeys(check for one in result.tables for check in one.statuses))
    rows = [[one.table, one.status, *(one.statuses[check] or "-" for check in checks)] for one in result.tables]
    terminal.table(["table", "status", *(check.replace("_", " ") for check in checks)], rows, states=True)
    for one in result.tables:
        _print_findings(terminal, one)
    if messages := dict.fromkeys(message for one in result.tables for message in one.training):
        terminal.say()
    for message in messages:
        terminal.say(f"{', '.join(one.table for one in result.tables if message in one.training)}: {message}", "dim")
    if counts := [f"{len(numbers):,} {how}" for how, numbers in result.incidents.items() if numbers]:
        terminal.say(f"\nIncidents: {', '.join(counts)}. See them: dq incidents")


def _print_findings(terminal: Terminal, found: results.TableHealth) -> None:
    lines = list(found.alarms)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES:,} more."]
    impact = found.downstream_impact["tables"]
    downstream = f"Downstream: {', '.join(impact)}." if impact else None
    dismissed = [f"Not an issue: {message}" for message in found.dismissed]
    lines += filter(None, [found.likely_cause, downstream, found.error, *dismissed, *found.notes])
    if lines:
        terminal.say(f"\n{found.table}", "bold red" if found.alarms or found.error else "bold")
        terminal.say("\n".join(f"  {line}".replace("\n", "\\n") for line in lines))
