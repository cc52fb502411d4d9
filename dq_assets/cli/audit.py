"""`dq trace` and `dq audit`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import TableName, TableNames, Unmask, Where
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import UNFINISHED_ERASURE, short
from dq_assets.cli.terminal import Terminal

if TYPE_CHECKING:
    from dq_assets.api import results

app = group()


@command(app.command())
def trace(
    terminal: Terminal,
    project: Project,
    table: TableName,
    where: Where,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many rows to follow.")] = 20,
    unmask: Unmask = False,
) -> results.TraceResult:
    """Follow rows from their file to where they are now."""
    result = project.trace(table, where, limit=limit, unmask=unmask)
    for row in result.rows:
        place = f"Computed in {row.origin_table} from whole tables" if row.is_computed else row.file or "Another writer"
        terminal.say(f"{place}{f', line {row.line}' if row.line else ''}", "bold")
        for step in row.steps:
            _print_step(terminal, step)
        terminal.say(f"  Now: {'; '.join(row.now)}.\n", "cyan")
    if not result.rows:
        terminal.say(f"No row of {result.table} matches, and none that it has held, dropped, replaced or yet to read.")
    elif len(result.rows) < result.matched:
        terminal.say(f"({len(result.rows):,} of {result.matched:,} rows; --limit gives more)", "dim")
    for note in result.notes:
        terminal.say(note, "yellow")
    return result


@command(app.command())
def audit(terminal: Terminal, project: Project, tables: TableNames = None) -> results.AuditResult:
    """Recount the tables and recompute their checksums, against the ledger and the loaded files."""
    result = project.audit(tables)
    rows = [
        [
            one.table,
            one.batches,
            one.expected_rows,
            one.rows,
            one.held.get("open", 0),
            "balanced" if one.balanced else "differs",
        ]
        for one in result.tables
    ]
    terminal.table(["table", "batches", "ledger", "counted", "open", "result"], rows, states=True)
    terminal.say()
    for failure in result.failures:
        terminal.insist(str(failure), "red")
    for one in result.tables:
        for note in [*(f"Not checked: {what}." for what in one.unchecked), *one.notes]:
            terminal.say(f"{one.table}: {note}", "yellow")
    if result.balanced:
        is_whole = not any(one.unchecked for one in result.tables)
        terminal.say(f"Every row is accounted for{'' if is_whole else ', as far as that was checked'}.", "green")
    abouts = {difference.about for one in result.tables for difference in one.differences}
    if result.system_tables or abouts - {"other writers"}:
        terminal.insist('To mend that: dq recover --reason "..."')
    if "other writers" in abouts:
        terminal.say(
            "Land as files any of the other writer's rows that you want. Then delete them from the table or, for any "
            "table but bronze, rebuild it: dq run TABLE --full-refresh"
        )
    if result.is_erasing:
        terminal.warn(UNFINISHED_ERASURE)
    return result


def _print_step(terminal: Terminal, step: results.Step) -> None:
    what = f"held as row {step.row_id}" if step.in_quarantine and step.status != "corrected" else step.status
    what += f" as row {step.row_id}" if step.status == "written" else ""
    why = [f"failed {', '.join(step.failed_rules)}"] if step.failed_rules else []
    why += [step.reason] if step.reason and not step.reason.startswith("failed ") else []
    where = [step.table, step.flow and f"flow {step.flow}", step.batch and f"batch {step.batch}"]
    terminal.say(f"  {', '.join(str(one) for one in where if one)}: {'; '.join([what, *why])}")
    if step.values and step.status == "written":
        terminal.say(f"    {', '.join(f'{name} = {short(value)}' for name, value in step.values.items())}", "dim")
    for entry in step.history:
        terminal.say(f"    {entry['timestamp']:%Y-%m-%d %H:%M} UTC, {_described(entry)}")


def _described(entry: dict[str, Any]) -> str:
    changes = ", ".join(
        f"{name} {short(entry['before'][name])} -> {short(now)}" for name, now in entry["after"].items()
    )
    reason = f" ({entry['reason']})" if entry["reason"] else ""
    return f"{entry['action']} by {entry['user']}{reason}: {changes or 'no value changed'}"
