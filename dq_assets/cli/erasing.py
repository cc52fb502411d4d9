"""The command that erases rows."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from dq_assets.cli.alerting import alert_on_change
from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import NOTHING_CHANGED
from dq_assets.declare.loader import load_project
from dq_assets.erasure import forget as forgetting
from dq_assets.orchestration.assets.events import report_changes
from dq_assets.orchestration.instance.erasure import redact_home
from dq_assets.pipeline.runs import Run
from dq_assets.spec.values import some


def forget(terminal: Terminal, root: Path, name: str, where: str, reason: str | None, dry_run: bool) -> int:
    project = load_project(root)
    table = project.find(name)
    with terminal.progress() as progress:
        run = replace(Run.start(project, progress=progress), is_dry=dry_run)
        result = forgetting.forget(run, table, where, reason, partial(redact_home, root))
    if result.tables:
        terminal.table(["table", "to erase" if dry_run else "erased"], result.tables.items(), states=True)
        terminal.say()
    else:
        terminal.say(f"No row of {table.name} matches.")
    if result.rebuilt:
        terminal.say(f"{'To rebuild' if dry_run else 'Rebuilt'} without them: {', '.join(result.rebuilt)}.")
    if result.files:
        terminal.say(
            f"They are still in {some(len(result.files), 'landing file')}, which only you can delete:", "yellow"
        )
        terminal.say("\n".join(f"  {file}" for file in result.files))
        terminal.say(
            'A deleted file\'s other rows stay in bronze. To edit one instead, pass on_changed_file="skip".', "dim"
        )
    if result.exports:
        terminal.say("They were exported with --unmask. Delete these files, and any copies of them:", "yellow")
        terminal.say("\n".join(f"  {file}" for file in result.exports))
    for note in result.notes:
        terminal.say(note, "yellow")
    for unfinished, why in result.unfinished.items():
        terminal.warn(f"{unfinished} may still have their values. {why}", "red")
    if result.unfinished:
        terminal.warn("Clear that, and then run this command again to finish.", "red")
    if dry_run:
        terminal.say(NOTHING_CHANGED, "yellow")
    terminal.json({"table": table.name, **asdict(result), "dry_run": dry_run})
    report_changes(run)
    alert_on_change(terminal, run)
    return int(bool(result.unfinished))
