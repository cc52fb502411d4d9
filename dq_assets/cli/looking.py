"""The commands that read a quarantine: list, show and export."""

import shlex
from dataclasses import asdict
from pathlib import Path

from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import age, print_rows, short
from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.export_import import export_rows
from dq_assets.quarantine.selection import looking_into
from dq_assets.quarantine.summary import MOST_COMMON, Summary, brief, describe_values, summarize
from dq_assets.spec.columns import STATUS
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.values import plain, some

_SHOWN_ROWS = 50


def summary(terminal: Terminal, root: Path, name: str | None) -> int:
    run = Run.start(load_project(root))
    recover_commits(run)
    tables = [run.project.find(name)] if name else run.project.stored
    summaries = [(table, summarize(run, table)) for table in tables]
    for table, found in summaries:
        if found.open:
            _print_summary(terminal, table, found)
    if not any(found.open for _, found in summaries):
        terminal.say(f"No row is open in {tables[0].quarantine_name if name else 'any quarantine'}.")
    for table, found in summaries:
        if expired := found.by_status.get("expired"):
            see = f"dq quarantine show {table.name} --status expired"
            terminal.say(f"{table.name} has {some(expired, 'expired row')}: {see}", "yellow")
    listed = [{"table": table.name, "quarantine": table.quarantine_name, **asdict(found)} for table, found in summaries]
    terminal.json({"tables": plain(listed)})
    return 0


def show(
    terminal: Terminal, root: Path, name: str, where: str | None, status: str, limit: int | None, unmask: bool
) -> int:
    run = Run.start(load_project(root))
    recover_commits(run)
    with looking_into(run, run.project.find(name)) as quarantine:
        rows = quarantine.read(None if status == "all" else f"{STATUS} = '{status}'", where)
        shown = quarantine.shown(rows.slice(0, limit or (None if terminal.as_json else _SHOWN_ROWS)), unmask)
    print_rows(terminal, brief(shown, (STATUS,) * (status == "all")))
    if not shown:
        kind = "held" if status == "all" else status
        terminal.say(
            f"No {kind} row of {quarantine.table.name} matches."
            if where
            else f"{quarantine.table.name} has no {kind} row."
        )
    elif len(shown) < rows.num_rows:
        terminal.say(f"({len(shown):,} of {rows.num_rows:,} rows; --limit or --json gives more)", "dim")
    terminal.json(plain(shown))
    return 0


def export(terminal: Terminal, root: Path, name: str, file: Path, where: str | None, unmask: bool, force: bool) -> int:
    run = Run.start(load_project(root))
    table = run.project.find(name)
    if file.exists() and not force:
        raise ProjectError(f"{file} exists, and may have edits. Name another file, or add --force to replace it.")
    count = export_rows(run, table, file, where, unmask)
    terminal.say(f"Wrote {some(count, 'open row')} of {table.name} to {file}.")
    if count and run.project.sensitive_in(table) and not unmask:
        terminal.say(
            "Sensitive values are masked, and stay as they are unless you type over them. --unmask shows them."
        )
    if count and table.kind is not Kind.MATERIALIZED:
        terminal.say(
            f'Edit it, and then: dq quarantine import {table.name} {shlex.quote(str(file))} --reason "..."', "dim"
        )
    terminal.json({"table": table.name, "exported": count, "file": str(file)})
    return 0


def _print_summary(terminal: Terminal, table: Table, found: Summary) -> None:
    repaired = f", {found.repaired:,} with a repair" if found.repaired else ""
    terminal.say(f"{table.name}: {some(found.open, 'open row')}{repaired}, the oldest for {age(found.oldest)}", "bold")
    files = list(found.by_file.items())
    others = [(f"{len(rest)} more files", sum(count for _, count in rest))] if (rest := files[MOST_COMMON:]) else []
    values = [
        (rule, short(describe_values(one["values"])), one["rows"])
        for rule, common in found.values.items()
        for one in common
    ]
    sections: list[tuple[list[str], list[tuple[object, ...]]]] = [
        (["rule", "open"], [*found.by_rule.items()]),
        (["rule", "most common values", "open"], [*values]),
        (["rules that fail together", "open"], [(" + ".join(one["rules"]), one["rows"]) for one in found.together]),
        (["age", "open"], [*found.by_age.items()]),
        (["file", "open"], [*files[:MOST_COMMON], *others]),
    ]
    for header, rows in sections:
        if rows:
            terminal.say()
            terminal.table(header, rows, states=True)
    terminal.say(f"\nSee them: dq quarantine show {table.name}\n", "dim")
