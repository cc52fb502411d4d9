"""The command that recovers a damaged lake."""

from dataclasses import asdict, replace
from pathlib import Path

from dq_assets.cli.alerting import alert_on_change
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import NOTHING_CHANGED
from dq_assets.declare.loader import load_project
from dq_assets.errors import DataError, StorageError
from dq_assets.maintenance.recovery import steps
from dq_assets.orchestration.assets.events import report_changes
from dq_assets.pipeline.runs import Run

_EXIT_STATUSES = {"blocked": DataError.exit_status, "stopped": StorageError.exit_status}


def recover(
    terminal: Terminal, root: Path, names: list[str], reason: str | None, accept_loss: bool, dry_run: bool
) -> int:
    project = load_project(root)
    if reason and not dry_run:
        steps.renew_format(project.storage)
    with terminal.progress() as progress:
        run = replace(Run.start(project, progress=progress), is_dry=dry_run)
        results = steps.recover(run, names, reason, accept_loss)
    terminal.table(["table", "action"], [[one.table, one.action] for one in results], states=True)
    changed = [one.table for one in results if one.action in ("restored", "rebuilt")]
    for one in (one for one in results if one.action != "none"):
        terminal.say(f"\n{one.table}", "bold")
        given_up = [f"Given up: {loss}." for loss in one.lost if one.table in changed]
        for line in (*one.problems[:10], *given_up, *one.notes):
            terminal.say(f"  {line}")
        if one.error:
            terminal.warn(f"{one.table} is not recovered. {one.error}", "red")
    if dry_run:
        terminal.say(f"\n{NOTHING_CHANGED}", "yellow")
    elif changed:
        terminal.say("\nTo bring the tables downstream up to date: dq run")
        report_changes(run, changed)
        alert_on_change(terminal, run)
    terminal.json({"tables": [asdict(one) for one in results], "dry_run": dry_run})
    return max((_EXIT_STATUSES.get(one.action, 0) for one in results), default=0)
