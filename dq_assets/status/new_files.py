"""Which files wait for an update, and which of them are still being written. The clock is not asked."""

from dataclasses import dataclass

from dq_assets.pipeline.runs import Run
from dq_assets.sources.arrivals import refusal_key
from dq_assets.sources.files.deduplication.files import unread_files
from dq_assets.sources.files.listing import list_files
from dq_assets.sources.history import read_history
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Files, Table
from dq_assets.storage.staging import recover_commit


@dataclass(frozen=True)
class Waiting:
    key: str
    """The same until an update commits, or a file changes."""
    count: int
    unsettled: dict[str, str]
    """By name, the size and time of each that should be still before it is read. A growing file need not be."""


def waiting_files(run: Run, table: Table) -> Waiting | None:
    """Raises `Busy` while the table is being updated."""
    project, options = run.project, table.body
    assert isinstance(options, Files)
    with run.lake.lock(table.name, wait=False):
        _, state = recover_commit(run.lake, table)
        # Before the keys, so that a file which changes in between is among those to be watched.
        files = list_files(project.root, options.path, project.storage)
        if not (keys := unread_files(project, run.lake, table, state)):
            return None
        history = read_history(run.lake, table, state.position.generation)
    unsettled = {}
    for file in files:
        load = history.load_at(file)
        keeps_growing = options.growing or file.is_delta or (load and load.facts.get("arrival") == "grown")
        if (file.size or load) and not (keeps_growing or history.knows(file, options)):
            unsettled[file.name] = refusal_key(file)
    return Waiting(digest(state.position.attempt, state.refused, keys), len(keys), unsettled)


def changed_since(run: Run, table: Table, waiting: Waiting) -> list[str]:
    """The names of its unsettled files that have been written to since. One that has only just come is not counted."""
    assert isinstance(table.body, Files)
    files = list_files(run.project.root, table.body.path, run.project.storage)
    return [file.name for file in files if waiting.unsettled.get(file.name) not in (None, refusal_key(file))]
