"""A snapshot function that returns DataFrames, which read files only when it is called."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dq_assets.declare import graph
from dq_assets.declare.lakeflow.inputs import InputTables
from dq_assets.declare.lakeflow.readers import quoted, reader_sql
from dq_assets.declare.lakeflow.runtime import INSTALL, Runtime
from dq_assets.declare.names import NO_SCOPE, Names, Scope
from dq_assets.declare.python.files import Pipelines
from dq_assets.declare.sql.linker import link
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.tables import TableReader
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Query
from dq_assets.spec.copies import SnapshotFrames, SnapshotFunction
from dq_assets.spec.tables import Table
from dq_assets.sql.dataframes.reads import Read


def snapshot_function(
    function: Callable[[Any], object],
    location: Location,
    scope: Scope,
    pipelines: Pipelines,
    runtime: Runtime,
    inputs: InputTables,
) -> SnapshotFunction:
    if runtime.session is None:
        raise ProjectError("The function returns DataFrames, and PySpark is not installed.", location, fix=INSTALL)
    tables_for = partial(_tables_for, location, scope, pipelines, inputs)
    return SnapshotFunction(function, SnapshotFrames(runtime.session.active, tables_for))


def _tables_for(
    location: Location, scope: Scope, pipelines: Pipelines, inputs: InputTables, read: Read
) -> dict[str, Table]:
    if read.streams:
        raise ProjectError("A snapshot is read whole, and this streams.", location, fix="Read it with spark.read.")
    if not read.table:
        source = reader_sql(read, location)
    elif not read.options and (
        place := inputs.paths.table(inputs.names.in_full(inputs.qualified(read.table, location, scope)))
    ):
        source = f"read_files({quoted(place)})"
    else:
        raise ProjectError(
            f"A snapshot function cannot read {read.table}{' with options' if read.options else ''}.",
            location,
            fix="It reads files, and the outside tables that paths: names. For a table of the pipeline, give its name "
            "as source=.",
        )
    view = Dataset(
        "materialized_view", "snapshot.rows", location, NO_SCOPE, query=Query(f"SELECT * FROM {source}", location)
    )
    reader = TableReader(pipelines, Names("snapshot", (), inputs.names.project), [], inputs.paths)
    return graph.in_order([reader.table(calls) for calls in link([view], reader.names, {}, [])])
