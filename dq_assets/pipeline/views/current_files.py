"""A materialized view of files shows them as they are now, while its ingested table keeps all that they ever were."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dq_assets.engines.catalog import Rows, Selection
from dq_assets.errors import DataError
from dq_assets.pipeline.runs import Run
from dq_assets.sources.base import Listed
from dq_assets.sources.files.layout.folder_columns import folder_values
from dq_assets.sources.files.listing import DeltaFolder, list_path
from dq_assets.sources.history import History, Record, read_history
from dq_assets.sources.live_rows import Members
from dq_assets.spec.columns import ORIGIN_ROW_ID, ROW_ID
from dq_assets.spec.files import Files
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.row_ids import ranges_around
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import EVERY_ID, IdSet
from dq_assets.storage.state import Checkpoint

Copies = tuple[tuple[int, int], ...]
"""In ascending order: from this id of an ingested table on, each row is in that many of the files."""


@dataclass(frozen=True)
class Shown:
    copies: Copies = ()
    """Empty if each row counts once."""
    awaited: str | None = None
    """A file that has not been read, and may stand in for one that is gone."""


def shown_now(run: Run, reader: str, source: Table, checkpoint: Checkpoint) -> Shown:
    """Empty, unless `source` is a table from outside, or `reader` is a view of the files whose rows it has."""
    if isinstance(source.body, Files) and source.body.is_table:
        return _without_removed(run, source, source.body, checkpoint)
    ingested = next(iter(run.project.roots(source)), source)
    if not (isinstance(options := ingested.body, Files) and options.view == reader):
        return Shown()
    state = run.lake.state(ingested.name)
    last_id = (
        checkpoint.next_row_id - 1 if source is ingested else next((one.cursor for one in checkpoint.flows.values()), 0)
    )
    history = read_history(run.lake, ingested, state.checkpoint.generation, last_id, state.checkpoint.recalled)
    files = list_path(run.project.root, options.path, run.project.storage)
    loads = _loads_of(files, history)
    times = Counter(_parts(_less_recalled(loads, history), history, options))
    steps = [(0, 1)]
    for load in sorted(history.in_order, key=lambda load: load.facts["first_row_id"]):
        if (load.rows or load.bad_lines) and times[load.path, load.batch] != steps[-1][1]:
            steps.append((load.facts["first_row_id"], times[load.path, load.batch]))
    unread = [file for file in files if file not in loads]
    if loads:
        # One that cannot be read holds back no other.
        refused = {cause.key for cause in state.refused}
        unread = [file for file in unread if (file.size or isinstance(file, DeltaFolder)) and file.key not in refused]
    has_lost_one = history.latest.keys() - {file.name for file in files}
    return Shown(tuple(steps[1:]), unread[0].name if unread and has_lost_one else None)


def current_rows(snapshot: Snapshot, copies: Copies, withdrawn: IdSet) -> Rows:
    if not (copies or withdrawn):
        return Rows.of(snapshot)
    # The data files of loads that no longer count need not be read. A repaired line has an id outside of any load.
    unread = withdrawn | IdSet.of(range(1, copies[1][0]) if copies[1:] and copies[0] == (1, 0) else range(0))
    where = f"{ranges_around(EVERY_ID - unread)} OR {ROW_ID} IS NULL"
    where += f" OR {ORIGIN_ROW_ID} IS NOT NULL" if ORIGIN_ROW_ID in snapshot.schema.names else ""
    return Rows.selected(Selection(snapshot, where, copies, without=withdrawn))


def refuse_no_files(project: Project, view: Table) -> None:
    """A folder that is not mounted must not empty the view."""
    bodies = [table.body for table in project.ingested_above(view)]
    paths = [body.path for body in bodies if isinstance(body, Files) and body.view == view.name]
    direct = [project.tables[name].body for name in project.inputs(view.reads) if name in project.tables]
    paths += [body.path for body in direct if isinstance(body, Files) and body.is_table]
    for path in paths:
        if not list_path(project.root, path, project.storage):
            raise DataError(
                f'No file is at "{path}" any more, so {view.name} stays as it was.',
                fix="Put the files back or, to empty it, one that has only a header.",
            )


def _without_removed(run: Run, source: Table, options: Files, checkpoint: Checkpoint) -> Shown:
    """Its rewritten files have replaced their rows already. A folder that is not mounted empties nothing."""
    files = list_path(run.project.root, options.path, run.project.storage)
    history = read_history(run.lake, source, checkpoint.generation, recalled=checkpoint.recalled)
    members, names = Members(history, checkpoint.recalled), {file.name for file in files}
    numbers = members.files(len(history.in_order))
    at_home = [history.last_loads[origin] for origin in numbers if history.homes.get(origin) in names]
    # A file that was moved onto another has taken its place, and a Delta table that was moved is the same table.
    taken = {
        home: load.origin
        for load in at_home
        if load.sha256 == history.latest[home := history.homes[load.origin]].sha256
    }
    present = {load.origin for load in at_home if taken.get(history.homes[load.origin], load.origin) == load.origin}
    tables = {history.last_loads[origin].facts.get("id") for origin in present} - {None}
    present |= {origin for origin in numbers if history.last_loads[origin].facts.get("id") in tables}
    if not files or present == numbers.keys():
        return Shown()
    gone = IdSet.union(map(members.of, numbers.values())) - IdSet.union(members.of(numbers[one]) for one in present)
    refused = {cause.key for cause in run.lake.state(source.name).refused}
    unread = [file.name for file in files if file.size and file.name not in history.latest and file.key not in refused]
    return Shown(tuple((int(edge), at % 2) for at, edge in enumerate(gone.edges)), next(iter(unread), None))


def _loads_of(files: Sequence[Listed], history: History) -> dict[Listed, Record]:
    """The last load of each file's content, of those that have one."""
    by_time = {(record.size, record.modified_ns): record.sha256 for record in history.latest.values()}
    return {
        file: load
        for file in files
        if (load := history.load_at(file) or history.load_of(by_time.get((file.size, file.modified_ns), ""), file))
    }


def _less_recalled(loads: Mapping[Listed, Record], history: History) -> dict[Listed, Record | None]:
    """A file whose content is recalled shows what it had before, unless another file has that now."""
    found: dict[Listed, Record | None] = dict(loads)
    present = {load.sha256 for load in loads.values()}
    for file, load in loads.items():
        if history.is_recalled(load) and (before := history.before_recall(load, file)) and before.sha256 not in present:
            found[file] = before
    return found


def _parts(loads: Mapping[Listed, Record | None], history: History, options: Files) -> Iterator[tuple[str, int]]:
    """The path and batch of each load, and of those that it went on from."""
    by_key = {(load.path, load.batch): load for load in history.in_order}
    seen, shown, shared = set(), set(), dict[tuple[str, int], None]()
    for file, load in loads.items():
        identity = load and (load.sha256, *sorted(folder_values(file.name).items()))
        if load and (identity not in seen or options.on_duplicate_file == "load"):
            seen.add(identity)
            while load:
                if load.is_loose_part:
                    raise DataError(
                        f"{file.name} was loaded in parts, before {options.view} was a materialized view, so its "
                        "present rows cannot be told from the others.",
                        fix="Give the view a new name.",
                    )
                shown.add((load.path, load.batch))
                yield load.path, load.batch
                for earlier in history.repeated_by(load.facts):
                    if (earlier.path, earlier.batch) not in shared:
                        shared |= dict.fromkeys((part.path, part.batch) for part in history.parts_of(earlier))
                load = by_key.get(tuple(load.facts.get("after", ())))
    # The rows that a cumulative export shares with an earlier one count once, whether or not that one is still there.
    yield from (part for part in shared if part not in shown)
