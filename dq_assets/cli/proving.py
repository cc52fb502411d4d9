"""The commands that show where rows went: trace and audit."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from dq_assets.audit import trace as tracing
from dq_assets.audit.reconcile import reconcile
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import UNFINISHED_ERASURE, short
from dq_assets.declare.loader import load_project
from dq_assets.maintenance.recovery.system_tables import damaged_system_tables
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project
from dq_assets.spec.values import plain
from dq_assets.storage.delta.damage import RECOVER


def trace(terminal: Terminal, root: Path, name: str, where: str, limit: int, unmask: bool) -> int:
    run = Run.start(load_project(root))
    table = run.project.find(name)
    found = tracing.trace(run, table, where, limit, unmask)
    rows = [{**asdict(journey), "now": _now(run.project, journey)} for journey in found.rows]
    for journey, row in zip(found.rows, rows, strict=True):
        terminal.say(f"{journey.file or 'Another writer'}{f', line {journey.line}' if journey.line else ''}", "bold")
        for step in journey.steps:
            _print_step(terminal, step)
        terminal.say(f"  Now: {'; '.join(row['now'])}.\n", "cyan")
    if not rows:
        terminal.say(f"No row of {table.name} matches, and none that it has held, dropped, replaced or yet to read.")
    elif len(rows) < found.matched:
        terminal.say(f"({len(rows):,} of {found.matched:,} rows; --limit gives more)", "dim")
    for note in found.notes:
        terminal.say(note, "yellow")
    terminal.json(plain({"table": table.name, "matched": found.matched, "rows": rows, "notes": found.notes}))
    return 0


def audit(terminal: Terminal, root: Path, names: list[str]) -> int:
    with terminal.progress() as progress:
        run = Run.start(load_project(root), progress=progress)
        accounts = [
            reconcile(run, table) for table in map(run.project.find, names or [t.name for t in run.project.stored])
        ]
        damaged = {} if names else damaged_system_tables(run.lake)
    rows = [
        [
            one.table,
            one.batches,
            one.expected_rows,
            one.rows,
            one.held.get("open", 0),
            "balanced" if one.balanced else "differs",
        ]
        for one in accounts
    ]
    terminal.table(["table", "batches", "ledger", "counted", "open", "result"], rows, states=True)
    terminal.say()
    for account in accounts:
        for difference in account.differences:
            (terminal.warn if terminal.as_json else terminal.say)(
                f"{account.table}, batch {difference.batch}: {difference.message}.", "red"
            )
        for note in [*(f"Not checked: {what}." for what in account.unchecked), *account.notes]:
            terminal.say(f"{account.table}: {note}", "yellow")
    for name, problem in damaged.items():
        (terminal.warn if terminal.as_json else terminal.say)(f"{name}: {problem}.", "red")
    balanced = all(account.balanced for account in accounts) and not damaged
    abouts = {difference.about for account in accounts for difference in account.differences}
    if balanced:
        is_whole = not any(account.unchecked for account in accounts)
        terminal.say(f"Every row is accounted for{'' if is_whole else ', as far as that was checked'}.", "green")
    if damaged or abouts - {"other writers"}:
        (terminal.warn if terminal.as_json else terminal.say)(f"To mend that: {RECOVER}")
    if "other writers" in abouts:
        terminal.say(
            "Land as files any of the other writer's rows that you want. Then delete them from the table or, for any "
            "table but bronze, rebuild it: dq run TABLE --full-refresh"
        )
    if run.lake.is_erasing:
        terminal.warn(UNFINISHED_ERASURE)
    tables = [{**asdict(one), "balanced": one.balanced} for one in accounts]
    terminal.json({"balanced": balanced, "tables": tables, "system_tables": damaged})
    return int(not balanced)


def _print_step(terminal: Terminal, step: tracing.Step) -> None:
    what = f"held as row {step.row_id}" if step.in_quarantine else step.status
    what += f" as row {step.row_id}" if step.status == "written" else ""
    why = [f"failed {', '.join(step.failed_rules)}"] if step.failed_rules else []
    why += [step.reason] if step.reason and not step.reason.startswith("failed ") else []
    terminal.say(f"  {step.table}{f', batch {step.batch}' if step.batch else ''}: {'; '.join([what, *why])}")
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


def _now(project: Project, journey: tracing.Journey) -> list[str]:
    """Where it ends on each path, which is in the tables from which no other has a step."""
    sources = {project.streams[step.table].source for step in journey.steps if step.table in project.streams}
    places = []
    for step in journey.steps:
        is_held = step.in_quarantine and step.status in ("open", "discarded", "expired")
        others = [one for one in journey.steps if one.table == step.table and not one.in_quarantine]
        if is_held or (step.in_quarantine and not others):
            places.append(f"{step.status} in {project.tables[step.table].quarantine_name}")
        elif not step.in_quarantine and (step.table not in sources or step.status != "written"):
            words = {"written": "in", "waiting": "waiting for the next update of", "filtered": "filtered out of"}
            words |= {"missing": "missing from", "deleted": "deleted from", "applied": "applied to"}
            places.append(f"{words.get(step.status, f'{step.status} in')} {step.table}")
    return list(dict.fromkeys(places))
