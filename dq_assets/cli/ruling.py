"""The commands that set, retire and list rules, and give their history."""

import shlex
from datetime import timedelta
from pathlib import Path
from typing import Any

from dq_assets.cli.terminal import Terminal
from dq_assets.declare.loader import load_project
from dq_assets.governance.rule_history import changes_of, pending, rules_at
from dq_assets.governance.rule_store import Change, Draft, Store
from dq_assets.governance.rule_validation import store_findings
from dq_assets.monitoring.clock import Clock
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.stored_rules import bound_to, stranded_rules
from dq_assets.spec.tables import Kind
from dq_assets.spec.values import plain, some
from dq_assets.storage.rule_log import TAG, Entry, read_rulebook


def set_rule(terminal: Terminal, root: Path, draft: Draft) -> int:
    run = Run.start(load_project(root))
    [change] = Store(run).set([draft])
    return _report(terminal, run, change)


def retire(terminal: Terminal, root: Path, draft: Draft) -> int:
    run = Run.start(load_project(root))
    return _report(terminal, run, Store(run).retire(draft))


def list_rules(
    terminal: Terminal, root: Path, table: str | None, tag: str | None, as_of: str | None, batch: int | None
) -> int:
    run = Run.start(load_project(root))
    moment = None if as_of is None else Clock(run.project.timezone).read(as_of, "--as-of")
    rules = rules_at(run, table, tag, moment, batch)
    if rules:
        rows = [[one.table_name or "-", one.name, one.action, _owner(one), _one_line(one.condition)] for one in rules]
        terminal.table(["table", "rule", "action", "owner", "passes where"], rows)
    else:
        terminal.say(f"No rule {'is' if as_of is None and batch is None else 'was on record as'} in force.")
    book = read_rulebook(run.lake)
    entries = book.entries
    if moment and (not entries or moment < entries[0].timestamp):
        begins = f"begins at {_time(entries[0])}" if entries else "begins with the first run"
        terminal.warn(f"system.rules {begins}. It cannot say which rules held before that.")
    for warning in (*store_findings(run).errors, *stranded_rules(run.project, book)):
        terminal.warn(f"Warning: {warning}")
    terminal.json([entry_json(rule) for rule in rules])
    return 0


def history(terminal: Terminal, root: Path, name: str | None, table: str | None, tag: str | None) -> int:
    run = Run.start(load_project(root))
    changes = changes_of(run, name, table, tag)
    rows = [
        [
            *(one.version, _time(one), one.user, one.change, one.table_name or f"tag {one.tag}"),
            *(
                (f"(takes up {one.tag})", "", "")
                if one.kind == TAG
                else (one.name, one.action or "", _one_line(one.condition))
            ),
            one.reason or one.location or "",
        ]
        for one in changes
    ]
    if rows:
        terminal.table(
            ["version", "time", "user", "change", "of", "rule", "action", "passes where", "why, or where"], rows
        )
    else:
        terminal.say("No change is on record.")
    if waiting := pending(run):
        terminal.warn(f"The next run records {some(len(waiting), 'change')} in the code's rules.")
    terminal.json([entry_json(change) for change in changes])
    return 0


def entry_json(entry: Entry) -> dict[str, Any]:
    """One that is not on record yet has no version and no time."""
    named = {name: getattr(entry, name) for name in ("tag", "owner", "kind", "change", "user", "reason", "location")}
    placed = {"version": entry.version or None, "timestamp": plain(entry.timestamp) if entry.version else None}
    stated = {"name": entry.name, "condition": entry.condition, "action": entry.action}
    return {**stated, "table": entry.table_name, **named, **placed}


def _report(terminal: Terminal, run: Run, change: Change) -> int:
    entry, before = change.entry, change.before
    said = {"added": "is added", "changed": "is changed", "retired": "is retired", "unchanged": "is so already"}
    terminal.say(f'The rule "{entry.name}" of {bound_to(entry)} {said[change.status]}.', "green")
    if before and change.status == "changed":
        terminal.say(f"  was: {before.action} unless {_one_line(before.condition)}")
    if change.status != "retired":
        terminal.say(f"  now: {entry.action} unless {_one_line(entry.condition)}")
    if entry.tag and change.tables:
        terminal.say(f"  tables: {', '.join(change.tables)}")
    for note in change.notes:
        terminal.warn(f"Warning: {note}")
    for line in _next_steps(run, change) if change.status != "unchanged" else ():
        terminal.say(line)
    terminal.json({**entry_json(entry), "change": change.status, "tables": change.tables, "notes": change.notes})
    views = [name for name in change.tables if run.project.tables[name].kind is Kind.MATERIALIZED]
    if built := [name for name in views if change.status != "unchanged" and run.lake.open(name)]:
        from dq_assets.orchestration.assets.events import report_changes

        # Their rows were judged by other rules, so they are out of date.
        report_changes(Run.start(run.project), built)
    return 0


def _next_steps(run: Run, change: Change) -> list[str]:
    built = [name for name in change.tables if run.lake.open(name)]
    streaming = [name for name in built if run.project.tables[name].kind is Kind.STREAMING]
    if not streaming:
        return ["That holds from the next update."] * bool(change.tables)
    table, lines = streaming[0] if len(streaming) == 1 else "TABLE", ["That holds for new rows, from the next update."]
    if change.before and change.before.action in ("quarantine", "fail"):
        lines.append(f"To judge the held rows again: dq replay {table}")
    if change.status != "retired":
        lines.append(
            f"To see what it makes of earlier rows: dq rules backtest {table} --name {shlex.quote(change.entry.name)}"
        )
        lines.append(f"To have it judge them: dq run {table} --full-refresh")
    return lines


def _owner(entry: Entry) -> str:
    return f"store, tag {entry.tag}" if entry.tag else entry.owner


def _time(entry: Entry) -> str:
    """Rounded up, so that --as-of this time has the change."""
    return f"{entry.timestamp + timedelta(microseconds=999):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"


def _one_line(condition: str | None) -> str:
    return " ".join(line.strip() for line in (condition or "").splitlines())
