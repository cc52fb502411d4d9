"""The statements of all files, joined up: flows with their tables, and foreign keys with primary ones."""

import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from pathlib import Path

from dq_assets.declare.declarations import Call
from dq_assets.declare.names import NO_SCOPE, Names, Scope
from dq_assets.declare.python.files import pipeline_files
from dq_assets.declare.sql.calls import Keys, calls_of, flow_call
from dq_assets.declare.sql.computed_columns import with_generated
from dq_assets.declare.sql.file_reads import reads_files, with_ingestion
from dq_assets.declare.sql.flows import apply_changes
from dq_assets.declare.sql.grammar import read_statements
from dq_assets.declare.sql.scripts import read_script
from dq_assets.declare.sql.statements import Dataset, Flow
from dq_assets.declare.yaml.config import Config, PipelineSection, folder_of
from dq_assets.errors import ProjectError, suggest
from dq_assets.spec.bodies import Query
from dq_assets.sql.parse.parser import Subject


def read_sql_files(
    root: Path, config: Config, warnings: list[str], with_functions: Callable[[str], str]
) -> list[Dataset | Flow]:
    files = [file for file in pipeline_files(root) if file.suffix.lower() in (".sql", ".ipynb") and file.is_file()]
    statements: list[Dataset | Flow] = []
    for file in files:
        own = config.pipelines.get(folder_of(file.relative_to(root).as_posix()) or "", PipelineSection())
        script = read_script(file, root, warnings, with_functions)
        statements += read_statements(script, config.configuration | own.configuration, warnings, own.default_schema)
    return statements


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
    flows, changes = list[tuple[Flow, Dataset | None]](), dict[str, Flow]()
    declared = [
        replace(one, target=names.qualified(one.target, one.location, one.scope))
        for one in statements
        if isinstance(one, Flow)
    ]
    feeds = Counter(one.target for one in declared if one.options and not one.once)
    for flow in declared:
        target = _target(flow, datasets, keys)
        if target and flow.options:
            query = apply_changes(flow, target, changes.get(target.name), warnings)
            changes.setdefault(target.name, flow)
            flow = replace(flow, source=query)
        is_own = flow.name is None or flow.name.lower() in (flow.target, flow.target.partition(".")[2])
        # The files of a table's only change feed are named after the table.
        is_only_feed = bool(flow.options) and feeds[flow.target] == 1 and reads_files(flow.source)
        if target and (is_own or is_only_feed) and not (target.query or flow.once):
            target.query, target.scope = flow.source, flow.scope
            continue
        if is_own and target and target.query:
            problem = f"{target.name} already has a query of its own, at {target.query.location}."
            raise ProjectError(problem, flow.location, fix="Give this flow another name: CREATE FLOW name AS ...")
        flows.append((replace(flow, name=flow.target if is_own else flow.name), target))
        if target:
            target.has_flows = True
    keys = {**keys, **{one.name: key for one in datasets if (key := _primary_key(one))}}
    tables, calls = list[Dataset](), []

    def resolved(query: Query, owner: str, scope: Scope) -> Query:
        subject = Subject(f"The query of {owner}", query.location)
        return query if scope == NO_SCOPE else replace(query, sql=names.resolved(query.sql, subject, scope, views))

    # A flow takes a copy of its table's options for files, which the table's own query then takes away.
    for flow, target in flows:
        *inputs, own = with_ingestion(_as_dataset(flow, target), warnings)
        assert own.query is not None
        tables += inputs
        calls.append(
            [flow_call(flow, resolved(with_generated(own.query, target), f'the flow "{flow.name}"', flow.scope))]
        )
    for dataset in datasets:
        tables += with_ingestion(dataset, warnings)
    for table in tables:
        table.query = table.query and resolved(with_generated(table.query, table), table.name, table.scope)
    return [*(calls_of(table, keys) for table in tables), *calls]


def _target(flow: Flow, datasets: list[Dataset], in_python: Container[str]) -> Dataset | None:
    """None for a table in Python."""
    name = flow.target
    target = next((one for one in datasets if one.name == name), None)
    declaration = f"CREATE STREAMING TABLE {name};" if flow.location.is_sql else f'create_streaming_table("{name}")'
    if target is None and name not in in_python:
        streaming = [one.name for one in datasets if one.kind == "table" and one.query is None]
        hint = suggest(name, streaming, "tables with no query") if streaming else f"Add: {declaration}"
        raise ProjectError(
            f"The flow goes into {name}, which is not a declared streaming table.", flow.location, fix=hint
        )
    if target is None and flow.options:
        problem = f"AUTO CDC goes into {name}, which is declared in Python."
        raise ProjectError(problem, flow.location, fix="Give that table keys=, and write INSERT INTO ... BY NAME here.")
    if target and target.kind != "table":
        problem = f"The flow goes into {name}, which is not a streaming table."
        raise ProjectError(problem, flow.location, fix=f"Write: {declaration}")
    return target


def _as_dataset(flow: Flow, target: Dataset | None) -> Dataset:
    """The tables for a flow's files are named after the flow, so that no other flow's coming or going renames them."""
    name = f"{flow.target}_{re.sub(r'[^a-z0-9]+', '_', str(flow.name).lower())}"
    options = dict(target.options) if target else {}
    return Dataset(
        "table", name, flow.location, flow.scope, query=flow.source, options=options, has_flows=True, is_flow=True
    )


def _primary_key(dataset: Dataset) -> Sequence[str]:
    declared = [clause for clause in dataset.clauses if clause.form == "PRIMARY KEY"]
    if len(declared) > 1:
        raise ProjectError(f"{dataset.name} has a second PRIMARY KEY.", declared[1].location, fix="Make it UNIQUE.")
    if declared:
        return declared[0].columns
    return tuple(dataset.options["keys"].value) if "keys" in dataset.options else ()
