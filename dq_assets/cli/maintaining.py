"""The command that maintains the lake."""

from dataclasses import asdict, replace
from pathlib import Path

from dq_assets.cli.terminal import Terminal
from dq_assets.cli.wording import NOTHING_CHANGED
from dq_assets.declare.loader import load_project
from dq_assets.declare.yaml.sections import time_to_keep
from dq_assets.errors import ProjectError
from dq_assets.maintenance import upkeep
from dq_assets.pipeline.runs import Run
from dq_assets.spec.sizes import spoken_size


def maintain(terminal: Terminal, root: Path, names: list[str], keep: str | None, dry_run: bool) -> int:
    try:
        span = None if keep is None else time_to_keep(keep)
    except ValueError as error:
        raise ProjectError(f"--keep {error}, but is {keep!r}. Correct it.") from None
    project = load_project(root)
    with terminal.progress() as progress:
        done = upkeep.maintain(replace(Run.start(project, progress=progress), is_dry=dry_run), names, span)
    rows = [
        [one.table, one.files_before, one.files, one.removed_files, one.removed_log_files, spoken_size(one.freed_bytes)]
        for one in done.tables
        if not one.error
    ]
    if rows:
        terminal.table(["table", "files before", "after", "removed", "log files removed", "freed"], rows, states=True)
    elif not done.tables:
        terminal.say("No table has been built yet.")
    for note in done.notes:
        terminal.say(f"\n{note}", "yellow")
    if dry_run:
        terminal.say(f"\n{NOTHING_CHANGED} It does not foresee what compaction would do.", "yellow")
    for one in (one for one in done.tables if one.error):
        terminal.warn(f"{one.table} was not maintained. {one.error}", "red")
    terminal.json({**asdict(done), "dry_run": dry_run})
    return 3 if any(one.error for one in done.tables) else 0
