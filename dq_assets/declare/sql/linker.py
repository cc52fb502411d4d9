"""The statements of all files, joined up: flows with their tables, and foreign keys with primary ones."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dq_assets.declare.declarations import Call
from dq_assets.declare.names import NO_SCOPE, Names
from dq_assets.declare.python.files import pipeline_files
from dq_assets.declare.sql.calls import Keys, calls_of
from dq_assets.declare.sql.file_reads import with_ingestion
from dq_assets.declare.sql.flows import APPEND_FLOW, apply_flow
from dq_assets.declare.sql.grammar import read_statements
from dq_assets.declare.sql.scripts import read_script
from dq_assets.declare.sql.statements import Dataset, Flow
from dq_assets.errors import ProjectError, suggest
from dq_assets.sql.parse.parser import Subject


def read_sql_files(root: Path, warnings: list[str]) -> list[Dataset | Flow]:
    files = [file for file in pipeline_files(root) if file.suffix.lower() == ".sql" and file.is_file()]
    return [one for file in files for one in read_statements(read_script(file, root, warnings), warnings)]


def link(statements: Sequence[Dataset | Flow], names: Names, keys: Keys, warnings: list[str]) -> list[list[Call]]:
    """The calls of each table. `keys` are those of the tables in Python."""
    datasets = [one for one in statements if isinstance(one, Dataset)]
    # A view's name is the pipeline's, whichever schema its file uses.
    views = {one.name.lower() for one in datasets if one.kind == "temporary_view" and "." not in one.name}
    for dataset in datasets:
        scope = NO_SCOPE if dataset.kind == "temporary_view" and "." not in dataset.name else dataset.scope
        dataset.name = names.own(dataset.name, dataset.location, scope)
        dataset.clauses = [
            replace(one, parent=one.parent and names.qualified(one.parent, one.location, dataset.scope))
            for one in dataset.clauses
        ]
    for flow in statements:
        if isinstance(flow, Flow):
            target = _target(flow, names.qualified(flow.target, flow.location, flow.scope), datasets)
            apply_flow(flow, target, warnings)
            target.scope = flow.scope
    keys = {**keys, **{one.name: key for one in datasets if (key := _primary_key(one))}}
    tables = []
    for dataset in datasets:
        if dataset.query is None:
            problem = f"{dataset.name} has no query. Add AS SELECT ..., or fill it with AUTO CDC INTO {dataset.name}."
            raise ProjectError(problem, dataset.location)
        tables += with_ingestion(dataset, warnings)
    for table in tables:
        if table.query and table.scope != NO_SCOPE:
            subject = Subject(f"The query of {table.name}", table.query.location)
            table.query = replace(table.query, sql=names.resolved(table.query.sql, subject, table.scope, views))
    return [calls_of(table, keys) for table in tables]


def _target(flow: Flow, name: str, datasets: list[Dataset]) -> Dataset:
    target = next((one for one in datasets if one.name == name), None)
    if target is None:
        waiting = [one.name for one in datasets if one.query is None]
        hint = suggest(name, waiting, "tables with no query") if waiting else f"Add: CREATE STREAMING TABLE {name};"
        raise ProjectError(f"The flow goes into {name}, which no SQL file declares. {hint}", flow.location)
    if target.kind != "table":
        problem = f"The flow goes into {name}, which is not a streaming table. Write: CREATE STREAMING TABLE {name};"
        raise ProjectError(problem, flow.location)
    if target.query:
        raise ProjectError(f"{name} already gets its rows from {target.query.location}. {APPEND_FLOW}", flow.location)
    return target


def _primary_key(dataset: Dataset) -> Sequence[str]:
    declared = [clause for clause in dataset.clauses if clause.form == "PRIMARY KEY"]
    if len(declared) > 1:
        raise ProjectError(f"{dataset.name} has a second PRIMARY KEY. Make it UNIQUE.", declared[1].location)
    if declared:
        return declared[0].columns
    return tuple(dataset.options["keys"].value) if "keys" in dataset.options else ()
