"""A materialized view of files shows them as they are now, while its ingested table keeps all that they ever were."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Rows
from dq_assets.errors import DataError
from dq_assets.lake.delta import Snapshot
from dq_assets.lake.records import Position
from dq_assets.sources.listing import LandedFile, list_files
from dq_assets.spec.columns import lineage_in
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Files, Table
from dq_assets.update.history import History, read_history
from dq_assets.update.runs import Run

Copies = tuple[tuple[int, int], ...]
"""In ascending order: from this id of an ingested table on, each row is in that many of the files."""


def copies_now(run: Run, reader: str, source: Table, position: Position) -> Copies:
    """Empty, unless `reader` is a view of the files whose rows `source` has at that position."""
    ingested = run.project.chain(source)[0]
    if not (isinstance(options := ingested.body, Files) and options.view == reader):
        return ()
    generation = run.lake.standing(ingested.name).position.generation
    last_id = position.next_row_id - 1 if source is ingested else position.cursor
    history = read_history(run.lake, ingested, generation, last_id)
    times = Counter(_current_loads(history, list_files(run.project.root, options.path, run.project.storage), options))
    steps = [(0, 1)]
    for load in sorted(history.in_order, key=lambda load: load.facts["first_row_id"]):
        if (load.rows or load.bad_lines) and times[load.path, load.batch] != steps[-1][1]:
            steps.append((load.facts["first_row_id"], times[load.path, load.batch]))
    return tuple(steps[1:])


def current_rows(snapshot: Snapshot, copies: Copies) -> Rows:
    if not copies:
        return Rows.of(snapshot)
    row, _, origin = lineage_in(snapshot.schema.names)
    firsts, times = np.array([(0, 1), *copies]).T
    # No row's id is below its origin's, so the data files of the earliest loads need not be read.
    where = f"{row} >= {copies[1][0]} OR {row} IS NULL" if copies[0] == (1, 0) and copies[1:] else None

    def scan(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch in snapshot.scan(list(dict.fromkeys([*columns, row, origin])), where):
            steps = np.searchsorted(firsts, pc.coalesce(batch[origin], batch[row], 0).to_numpy(), side="right") - 1
            yield batch.take(np.repeat(np.arange(batch.num_rows), times[steps])).select(columns)

    return Rows(snapshot.schema, scan)


def refuse_no_files(project: Project, view: Table) -> None:
    """A folder that is not mounted must not empty the view."""
    bodies = [table.body for table in project.ingested_above(view)]
    for path in (body.path for body in bodies if isinstance(body, Files) and body.view == view.name):
        if not list_files(project.root, path, project.storage):
            raise DataError(
                f'No file is at "{path}" any more, so {view.name} stays as it was. '
                "Put the files back or, to empty it, one that has only a header."
            )


def _current_loads(history: History, files: list[LandedFile], options: Files) -> Iterator[tuple[str, int]]:
    """For each file, the path and batch of the load of its content, and of those that it went on from."""
    by_key = {(load.path, load.batch): load for load in history.in_order}
    by_time = {(record.size, record.modified_ns): record.sha256 for record in history.latest.values()}
    seen = set()
    for file in files:
        load = history.load_at(file) or history.load_of(by_time.get((file.size, file.modified_ns), ""), file)
        if load and (load.sha256 not in seen or options.on_duplicate_file == "load"):
            seen.add(load.sha256)
            while load:
                if load.is_loose_part:
                    raise DataError(
                        f"{file.name} was loaded in parts, before {options.view} was a materialized view, so its "
                        "present rows cannot be told from the others. Give the view a new name."
                    )
                yield load.path, load.batch
                load = by_key.get(tuple(load.facts.get("after", ())))
