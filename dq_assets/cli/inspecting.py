"""The commands that change no table: validate, sql, status and quarantine list."""

from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from dq_assets.cli.gates import gate_json, print_gate
from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loading import load_project
from dq_assets.spec.project import Project
from dq_assets.spec.values import plain, to_json
from dq_assets.triage.status import project_status
from dq_assets.triage.summary import summarize
from dq_assets.update import validation
from dq_assets.update.queries import run_query, settle_all
from dq_assets.update.runs import Run

_SHOWN_ROWS = 200


def validate(terminal: Terminal, root: Path) -> int:
    from dq_assets.orchestration.assembly import definitions_of
    from dq_assets.orchestration.watching import Watcher

    project = load_project(root)
    definitions_of(project, Watcher())
    findings = validation.validate(Run.start(project))
    for warning in findings.warnings:
        terminal.warn(f"Warning: {warning}")
    for error in findings.errors:
        terminal.warn(error, "red")
    rules = sum(len(table.rules) for table in project.tables.values())
    if not findings.errors:
        counts = f"tables: {len(project.stored)}, rules: {rules}, checks: {len(project.checks)}"
        terminal.say(f"{project.name} is valid ({counts}).", "green")
    terminal.json(
        {"valid": not findings.errors, "tables": [table.name for table in project.stored], **asdict(findings)}
    )
    return 2 if findings.errors else 0


def sql(terminal: Terminal, root: Path, query: str) -> int:
    rows = print_query(terminal, load_project(root), query)
    if terminal.as_json:
        terminal.json(plain(rows.to_pylist(maps_as_pydicts="lossy")))
    return 0


def print_query(terminal: Terminal, project: Project, query: str) -> pa.Table:
    def cell(value: object) -> object:
        if value is None:
            return "NULL"
        if isinstance(value, bool | list | dict):
            return to_json(value)
        return value if isinstance(value, int | float | Decimal) else plain(value)

    rows = run_query(Run.start(project), query)
    shown = rows.slice(0, _SHOWN_ROWS).to_pylist(maps_as_pydicts="lossy")
    terminal.table(rows.column_names, [[cell(value) for value in row.values()] for row in shown])
    if not 0 < rows.num_rows <= _SHOWN_ROWS:
        terminal.say(
            f"({len(shown)} of {rows.num_rows:,} rows; --json gives them all)" if shown else "(no rows)", "dim"
        )
    return rows


def status(terminal: Terminal, root: Path) -> int:
    statuses = project_status(Run.start(load_project(root)))
    rows = [
        [
            each.table,
            "-" if each.rows is None else each.rows,
            each.open,
            "updating" if each.gate is None else "closed" if each.gate.is_closed else "open",
            f"{_age(each.judged_at)} ago" if each.judged_at else "never",
            ", ".join(each.blocked_by),
        ]
        for each in statuses
    ]
    terminal.table(["table", "rows", "held", "gate", "last batch", "blocked by"], rows, states=True)
    for each in statuses:
        if each.gate and each.gate.is_closed:
            print_gate(terminal, each.gate)
        for cause in each.gate.overridden if each.gate else ():
            terminal.say(f"\nOverridden on {each.table}: {cause.message.splitlines()[0]}", "yellow")
    terminal.json(
        {"tables": [{**plain({**vars(each), "gate": None}), "gate": gate_json(each.gate)} for each in statuses]}
    )
    return int(any(each.gate and each.gate.is_closed for each in statuses))


def quarantine_list(terminal: Terminal, root: Path, name: str | None) -> int:
    run = Run.start(load_project(root))
    settle_all(run)
    tables = [run.project.find(name)] if name else run.project.stored
    summaries = [(table, summarize(run.lake, table)) for table in tables]
    waiting = [(table, summary) for table, summary in summaries if summary.open]
    for table, summary in waiting:
        rows = f"{summary.open:,} open row{'s' * (summary.open != 1)}"
        terminal.say(f"{table.name}: {rows}, the oldest for {_age(summary.oldest)}\n", "bold")
        terminal.table(["rule", "open"], summary.by_rule.items(), states=True)
        if files := list(summary.by_file.items()):
            terminal.say()
            others = [(f"{len(files) - 5} more files", sum(count for _, count in files[5:]))] if files[5:] else []
            terminal.table(["file", "open"], [*files[:5], *others], states=True)
        terminal.say(f"\nSee them: dq sql \"SELECT * FROM {table.quarantine_name} WHERE _status = 'open'\"\n", "dim")
    if not waiting:
        terminal.say(f"No row is open in {tables[0].quarantine_name if name else 'any quarantine'}.")
    listed = [
        {"table": table.name, "quarantine": table.quarantine_name, **asdict(summary)} for table, summary in summaries
    ]
    terminal.json({"tables": plain(listed)})
    return 0


def _age(since: datetime | None) -> str:
    seconds = (datetime.now(UTC) - since).total_seconds() if since else 0
    unit, size = next(((u, s) for u, s in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= s), ("s", 1))
    return f"{int(seconds // size)} {unit}"
