"""A statement that reads files, as an ingested table and the tables that follow it."""

from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from dq_assets.declare.declarations import Written
from dq_assets.declare.sql.file_metadata import with_metadata
from dq_assets.declare.sql.file_options import FileOptions, read_file_options
from dq_assets.declare.sql.kafka_reads import READ_KAFKA, with_kafka
from dq_assets.declare.sql.properties import OF_FILES, OF_QUARANTINE, OF_TABLES
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import edited
from dq_assets.errors import ProjectError
from dq_assets.spec.tables import Query
from dq_assets.spec.types import sql_name
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import DqSpark

_FUNCTIONS = ("READ_FILES (", "CLOUD_FILES (", READ_KAFKA)
_ONLY_OF_FILES = OF_FILES - OF_TABLES
_OF_TYPES = ("decimal", "day_first", "formats", "round_to_scale", "on_schema_violation")
_OF_HOLDING = (*_OF_TYPES, *OF_QUARANTINE, "on_new_columns")
_FITS_INGESTED = {*OF_FILES, "comment", "table_properties", "private"}


def reads_files(query: Query) -> bool:
    return bool(list(Words.of(query.sql, query.location).find(*_FUNCTIONS)))


def with_ingestion(dataset: Dataset, warnings: list[str]) -> list[Dataset]:
    """The tables that the statement stands for, each before its reader."""
    calls = list(Words.of(dataset.query.sql, dataset.query.location).find(*_FUNCTIONS)) if dataset.query else []
    if not (dataset.query and calls) or (calls[0].sees(READ_KAFKA) and not calls[1:]):
        for option in sorted(_ONLY_OF_FILES & dataset.options.keys()):
            written = dataset.options.pop(option)
            if not dataset.has_flows:
                problem = f"{written.label} is about files, and {dataset.name} reads none."
                raise ProjectError(problem, written.location, fix="Put it on the table that does.")
        return with_kafka(dataset, calls[0], warnings) if calls else [dataset]
    call, *others = calls
    if others:
        raise others[0].error(
            "A query that reads Kafka may read no other topic or files. Give these a flow or a table of their own."
        )
    before, first = call.words[: call.at], call.next("")
    function, arguments = first.text.lower(), call.brackets()
    files = _behind(dataset, "files", f"The files that {dataset.name} reads, as written.")
    files.is_ingested = True
    files.options |= {name: dataset.options.pop(name) for name in _ONLY_OF_FILES & dataset.options.keys()}
    found = read_file_options(function, arguments, files, warnings)
    snapshots = files.options.get("snapshot")
    has_snapshots = snapshots is not None and snapshots.value is True
    if has_snapshots and dataset.kind == "materialized_view":
        problem = f"{dataset.name} shows all its files as they are now, and cannot take them for snapshots."
        raise ProjectError(problem, dataset.location, fix="Read them in a streaming table, and select from that here.")
    if dataset.kind == "materialized_view":
        for option, value in {"view": dataset.name, "on_changed_file": "load", "growing": False}.items():
            files.options.setdefault(option, Written(value, "MATERIALIZED VIEW", dataset.location))
    is_marked = "STREAM" in (word.key for word in before[-2:])
    if dataset.kind == "temporary_view" and function != "cloud_files" and not is_marked:
        warnings.append(
            f"{arguments.location}: {dataset.name} keeps the rows of a file that has been removed. "
            "A MATERIALIZED VIEW shows the files as they are now."
        )
    is_bare = [word.key for word in before if word.key not in ("(", "STREAM")] == ["SELECT", "*", "FROM"]
    is_bare = is_bare and _ends(call) and not (dataset.columns or dataset.is_flow) and dataset.kind != "temporary_view"
    is_plain = (
        not (found.types or dataset.clauses or dataset.decorators or dataset.has_flows)
        and dataset.options.keys() <= _FITS_INGESTED
    )
    if is_bare and is_plain and dataset.kind == "table":
        ingested = replace(
            dataset, query=None, is_ingested=True, options={k: v for k, v in files.options.items() if k != "comment"}
        )
        for option, written in dataset.options.items():
            ingested.give(option, written)
        return [ingested]
    tables, typed = [files], dataset
    selected = _with_nested_json(found)
    if found.types and not (is_bare and selected == "*"):
        if has_snapshots:
            problem = f"The schema of {function} would need a table of its own between the snapshots and their keys."
            fix = f"Give the types in the column list of {dataset.name}, and any missing header as 'dq.columns'."
            raise ProjectError(problem, arguments.location, fix=fix)
        typed = _behind(dataset, "typed", f"The rows of {files.name}, with the types that {function} gives them.")
        typed.query = Query(f"SELECT {selected} FROM {files.name}", dataset.location)
        typed.options |= {name: dataset.options[name] for name in _OF_HOLDING if name in dataset.options}
        if not dataset.columns:
            dataset.options = {name: one for name, one in dataset.options.items() if name not in _OF_TYPES}
        tables.append(typed)
    if found.types:
        typed.columns = found.types
        if found.on_new_columns:
            typed.options.setdefault("on_new_columns", found.on_new_columns)
    source = tables[-1].name
    mark = "STREAM " if function == "cloud_files" and not is_marked and dataset.kind != "materialized_view" else ""
    sql = edited(dataset.query.sql, [(first.start, arguments.last.end, mark + source)]).rstrip()
    dataset.query = with_metadata(replace(dataset.query, sql=sql), dataset.name, files.name, source)
    return [*tables, dataset]


def _with_nested_json(found: FileOptions) -> str:
    """An ingested table has a nested value as JSON text, which no schema casts."""
    is_json = (given := found.files.options.get("format")) and given.value == "json"
    columns = [
        one.column for one in found.types if is_json and one.column.dtype and pa.types.is_nested(one.column.dtype)
    ]
    names = [backticked(column.name) for column in columns]
    types = [exp.Literal.string(sql_name(column.dtype)).sql(DqSpark) for column in columns]
    parsed = ", ".join(f"from_json({name}, {dtype}) AS {name}" for name, dtype in zip(names, types, strict=True))
    return f"* EXCEPT ({', '.join(names)}), {parsed}" if columns else "*"


def _behind(dataset: Dataset, ending: str, comment: str) -> Dataset:
    options = {"comment": Written(comment, "COMMENT", dataset.location)}
    return Dataset("table", f"{dataset.name}_{ending}", dataset.location, dataset.scope, options=options)


def _ends(words: Words) -> bool:
    """Whether no more follows than closing brackets and an alias."""
    return len([word for word in words.words[words.at :] if word.key not in (")", "AS")]) <= 1
