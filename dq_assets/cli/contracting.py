"""The commands that export and import data contracts."""

from collections import Counter
from pathlib import Path
from typing import Any

from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import NOTHING_CHANGED
from dq_assets.declare.loader import load_project
from dq_assets.errors import ProjectError
from dq_assets.governance.contracts.exporter import export_contract
from dq_assets.governance.contracts.importer import Import, import_contract
from dq_assets.governance.rule_validation import read_action, takes_rules
from dq_assets.pipeline.runs import Run
from dq_assets.spec.values import some


def export(terminal: Terminal, root: Path, names: list[str], out: Path | None, force: bool, version: str) -> int:
    run = Run.start(load_project(root))
    if out and (out.is_dir() or not out.parent.is_dir()):
        raise ProjectError(f"{out} cannot be written. Name a file in a folder that is there.")
    if out and out.exists() and not force:
        raise ProjectError(f"{out} already exists. Name another file, or add --force to replace it.")
    named = {takes_rules(run.project, name).name for name in names}
    tables = [one for one in run.project.ruled if one.name in named or not named]
    if not tables:
        raise ProjectError("The project has only ingested tables, which have no rules. Declare one that reads them.")
    found = export_contract(run, tables, version)
    if out:
        out.write_text(found.text, encoding="utf-8")
        terminal.say(f"Wrote {out}, with {some(len(tables), 'table')} and {some(found.rules, 'rule')}.")
    else:
        terminal.document(found.text)
    _print_losses(terminal, found.not_carried)
    told = {"file": out and str(out), "tables": [table.name for table in tables], "rules": found.rules}
    terminal.json({**told, "not_carried": found.not_carried, "contract": found.contract})
    return 0


def take_in(
    terminal: Terminal, root: Path, file: Path, table: str | None, action: str | None, reason: str | None, dry_run: bool
) -> int:
    found = import_contract(root, file, table, None if action is None else read_action(action), reason, dry_run)
    told = print_import(terminal, found)
    if dry_run:
        terminal.say(f"\n{NOTHING_CHANGED}", "yellow")
    terminal.json({**told, "dry_run": dry_run})
    return 0


def print_import(terminal: Terminal, found: Import) -> dict[str, Any]:
    """Gives the same as JSON."""
    stated = [
        (one.entry.name, one.entry.condition, one.entry.action, one.entry.table_name, one.status)
        for one in found.changes
    ]
    stated += [(one.name, one.condition, one.action.value, table, "declared") for table, one in found.already]
    rules = [dict(zip(("name", "condition", "action", "table", "change"), one, strict=True)) for one in stated]
    if rows := [[one[key] for key in ("table", "name", "action", "change", "condition")] for one in rules]:
        terminal.table(["table", "rule", "action", "change", "passes where"], rows)
    counts = Counter(str(one["change"]) for one in rules)
    notes = [*found.notes, *dict.fromkeys(note for change in found.changes for note in change.notes)]
    summary = f"Rules: {', '.join(f'{count:,} {change}' for change, count in counts.items()) or 'none'}."
    terminal.say("\n".join(["", summary, *notes] if rows else [summary, *notes]))
    _print_losses(terminal, found.not_carried)
    files = [path.as_posix() for path in found.files]
    return {"rules": rules, "files": files, "not_carried": found.not_carried, "notes": notes}


def _print_losses(terminal: Terminal, losses: list[str]) -> None:
    if losses:
        terminal.warn("\n".join(["Not carried over:", *(f"  {loss}" for loss in losses)]))
