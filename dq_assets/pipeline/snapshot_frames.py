"""The rows of the DataFrames that a snapshot function makes.

What such a function reads is loaded into a lake that lasts for that read alone. So its files are read, and given their
types, as those of any table are.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import pyarrow as pa

from dq_assets.declare.flows import with_streams
from dq_assets.errors import WITHHELD, DataError, ProjectError
from dq_assets.spec.columns import REASON
from dq_assets.spec.copies import SnapshotFunction
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.sql.dataframes.reads import Read


def with_snapshot_rows(project: Project) -> Project:
    """Each of its snapshot functions gives rows in place of a DataFrame."""
    tables = {
        name: replace(table, body=SnapshotFunction(partial(_call, project, table, table.body)))
        for name, table in project.tables.items()
        if isinstance(table.body, SnapshotFunction) and table.body.frames
    }
    return replace(project, tables={**project.tables, **tables}) if tables else project


def _call(project: Project, table: Table, function: SnapshotFunction, version: object) -> object:
    from dq_assets.engines.duckdb.frames import Tables, evaluate
    from dq_assets.sql.dataframes.actions import Actions
    from dq_assets.sql.dataframes.session import is_dataframe

    def write(*_: object) -> NoReturn:
        raise ProjectError("A snapshot function cannot write.", table.location, fix="Return the DataFrame.")

    frames = function.frames
    assert frames is not None
    tables = Tables(lambda read: _rows_of(project, table, frames.tables_for(read), read))
    rows_of = partial(evaluate, tables=tables, redacted=bool(project.sensitive_in(table)))
    with frames.active(tables.resolve), Actions(rows_of, write, project.timezone).allowed():
        given: Any = function.call(version)
        has_frame = isinstance(given, tuple | list) and len(given) == 2 and is_dataframe(given[0])
        return (rows_of(given[0]), given[1]) if has_frame else given


def _rows_of(project: Project, owner: Table, tables: dict[str, Table], read: Read) -> pa.Table:
    """A snapshot that lacked a row would delete that row's key, so all of it must be read, or none."""
    from dq_assets.pipeline.queries import run_query
    from dq_assets.pipeline.runner import update_table
    from dq_assets.pipeline.runs import Request, Run

    def refuse(why: object) -> NoReturn:
        shown = f"({WITHHELD})." if project.sensitive_in(owner) else why
        problem = f"The snapshot in {read.table or ', '.join(read.paths)} could not be read whole: {shown}"
        raise DataError(problem, owner.location, fix="Mend it, or the reader's options.", code="source_failed")

    with TemporaryDirectory() as folder:
        own = Project(project.name, project.root, Path(folder), project.timezone, "snapshot", None, 1, tables)
        run = Run.start(with_streams(replace(own, memory_limit=project.memory_limit)))
        for table in run.project.stored:
            outcome = update_table(run, table, Request())
            if outcome.error or outcome.status == "unchanged":
                refuse(outcome.error or " ".join(outcome.notes) or "It has no files.")
            if outcome.counts.quarantined:
                first = run_query(run, f"SELECT {REASON} FROM {table.quarantine_name} LIMIT 1")[0][0]
                refuse(f"{outcome.counts.quarantined:,} of its rows cannot be read, as in: {first}.")
        return run_query(run, f"SELECT * FROM {table.name}")
