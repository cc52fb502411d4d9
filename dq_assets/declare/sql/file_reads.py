"""A statement that reads files, as an ingested table and the tables that follow it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
from sqlglot import exp

from dq_assets.declare.declarations import Written
from dq_assets.declare.sql.file_metadata import with_metadata
from dq_assets.declare.sql.file_options import FileOptions, read_file_options
from dq_assets.declare.sql.kafka_reads import READ_KAFKA, with_kafka
from dq_assets.declare.sql.properties import OF_FILES, OF_QUARANTINE, OF_TABLES
from dq_assets.declare.sql.read_names import names_by_path
from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import Edit, edited
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Query
from dq_assets.spec.columns import RESCUED, SOURCE_FILE
from dq_assets.spec.files import SparkReading
from dq_assets.spec.types import sql_name
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import DqSpark

_FUNCTIONS = ("READ_FILES (", "CLOUD_FILES (")
_STREAMING = ("STREAM", "CLOUD_FILES")
_ONLY_OF_FILES = OF_FILES - OF_TABLES
_OF_TYPES = ("decimal", "day_first", "formats", "round_to_scale", "on_schema_violation")
_OF_HOLDING = (*_OF_TYPES, *OF_QUARANTINE, "on_new_columns")
_FITS_INGESTED = {*OF_FILES, "comment", "table_properties", "private"}


def reads_files(query: Query) -> bool:
    return bool(list(Words.of(query.sql, query.location).find(*_FUNCTIONS, READ_KAFKA)))


def with_ingestion(dataset: Dataset, warnings: list[str]) -> list[Dataset]:
    """The tables that the statement stands for, each before its reader."""
    *messages, dataset = with_kafka(dataset, warnings)
    return [*messages, *_with_files(dataset, warnings)]


def _with_files(dataset: Dataset, warnings: list[str]) -> list[Dataset]:
    calls = list(Words.of(dataset.query.sql, dataset.query.location).find(*_FUNCTIONS)) if dataset.query else []
    if not (dataset.query and calls):
        for option in sorted(_ONLY_OF_FILES & dataset.options.keys()):
            written = dataset.options.pop(option)
            if not dataset.has_flows:
                problem = f"{written.label} is about files, and {dataset.name} reads none."
                raise ProjectError(problem, written.location, fix="Put it on the table that does.")
        return [dataset]
    options = {name: dataset.options.pop(name) for name in _ONLY_OF_FILES & dataset.options.keys()}
    names = names_by_path(dataset.name, [replace(call, at=call.at + 2).string("the files' path") for call in calls])
    reads = [_read(call, name, dataset, options, warnings) for call, name in zip(calls, names, strict=True)]
    is_bare = not (reads[1:] or dataset.is_flow) and dataset.kind != "temporary_view" and reads[0].is_whole_query
    tables, edits, sources = list[Dataset](), list[Edit](), dict[str, str]()
    for read in reads:
        behind = _tables_behind(read, dataset, is_bare, warnings)
        if not behind:
            return [_as_ingested(dataset, read.found.files)]
        if read.is_lookup:
            view = _behind(dataset, f"{read.name}_read", f"The files that {dataset.name} looks up, as they are now.")
            query = Query(f"SELECT * EXCEPT ({SOURCE_FILE}), {SOURCE_FILE} FROM {behind[-1].name}", dataset.location)
            behind.append(replace(view, kind="materialized_view", query=query))
        needs_mark = read.function == "cloud_files" and not read.is_marked and dataset.kind != "materialized_view"
        edits.append((read.start, read.end, f"STREAM {behind[-1].name}" if needs_mark else behind[-1].name))
        tables, sources[behind[-1].name] = [*tables, *behind], behind[0].name
    if not dataset.columns and all(read.found.types for read in reads):
        dataset.options = {name: one for name, one in dataset.options.items() if name not in _OF_TYPES}
    sql = edited(dataset.query.sql, edits).rstrip()
    dataset.query = with_metadata(replace(dataset.query, sql=sql), dataset.name, sources)
    return [*tables, dataset]


@dataclass(frozen=True)
class _Read:
    """One call of `read_files` or `cloud_files`."""

    function: str
    name: str
    """What the names of its tables start with."""
    found: FileOptions
    start: int
    end: int
    location: Location
    is_marked: bool
    """Whether it has STREAM."""
    is_lookup: bool
    """Whether a query that streams something else reads these files whole, and so as they are now."""
    is_whole_query: bool
    """Whether the query is a bare SELECT * of it."""


def _read(call: Words, name: str, dataset: Dataset, options: Mapping[str, Written], warnings: list[str]) -> _Read:
    before, first = [word.key for word in call.words[: call.at]], call.next("")
    function, arguments = first.text.lower(), call.brackets()
    files = _behind(dataset, f"{name}_files", f"The files that {dataset.name} reads, as written.")
    files.is_ingested = True
    files.options |= options
    found = read_file_options(function, arguments, files, warnings)
    is_marked = "STREAM" in before[-2:]
    is_whole = function == "read_files" and not is_marked
    is_lookup = is_whole and dataset.kind != "materialized_view" and any(one.key in _STREAMING for one in call.words)
    if dataset.kind == "materialized_view" or is_lookup:
        if _has_snapshots(files):
            problem = f"{dataset.name} shows all its files as they are now, and cannot take them for snapshots."
            fix = "Read them in a streaming table, and select from that here."
            raise ProjectError(problem, dataset.location, fix=fix)
        view = f"{name}_read" if is_lookup else dataset.name
        for option, value in {"view": view, "on_changed_file": "load", "growing": False}.items():
            files.options.setdefault(option, Written(value, "MATERIALIZED VIEW", dataset.location))
    is_whole_query = [key for key in before if key not in ("(", "STREAM")] == ["SELECT", "*", "FROM"] and _ends(call)
    if dataset.kind == "temporary_view" and is_whole and not is_lookup:
        warnings.append(
            f"{arguments.location}: {dataset.name} keeps the rows of a file that has been removed. "
            "A MATERIALIZED VIEW shows the files as they are now."
        )
    place = first.start, arguments.last.end, arguments.location
    return _Read(function, name, found, *place, is_marked, is_lookup, is_whole_query)


def _tables_behind(read: _Read, dataset: Dataset, is_bare: bool, warnings: list[str]) -> list[Dataset]:
    """The ingested table, and any that gives it types. There is none if the statement's own table is ingested."""
    found, files = read.found, read.found.files
    inference, selected = found.inference, _selected(found)
    has_more = found.types or dataset.columns or dataset.clauses or dataset.decorators or dataset.has_flows
    is_plain = is_bare and dataset.kind == "table" and selected == "*" and not has_more
    is_plain = is_plain and dataset.options.keys() <= _FITS_INGESTED
    types_itself = is_bare and selected == "*" and not (dataset.columns and found.types)
    if inference and not inference.value.hints and is_bare and _types_all(dataset):
        inference = None
    if inference:
        types_itself = types_itself and dataset.kind == "table" and not dataset.has_flows
    if _has_snapshots(files) and inference and not inference.value.hints and (is_plain or not types_itself):
        stays = f"the snapshots of {dataset.name} stay text. Give their types to the table that has the keys."
        warnings.append(f"{read.location}: {stays}")
        inference = None
    spark = replace(found.spark, is_inferred=bool(inference))
    if spark != SparkReading():
        files.options["spark"] = Written(spark, f"The options of {read.function}", read.location)
    if is_plain and not inference:
        return []
    if is_plain:
        # They say the same of the files as they would if it were ingested itself.
        for option in dataset.options.keys() & OF_FILES:
            files.give(option, dataset.options.pop(option))
    tables, typed = [files], dataset
    if (inference or found.types or selected != "*") and not types_itself:
        if _has_snapshots(files):
            problem = f"The types of {read.function} would need a table between the snapshots and their keys."
            fix = f"Give the types in the column list of {dataset.name}, and any missing header as 'dq.columns'."
            raise ProjectError(problem, read.location, fix=fix)
        about = f"The rows of {files.name}, with the types that {read.function} gives them."
        tables.append(typed := _behind(dataset, f"{read.name}_typed", about))
        typed.query = Query(f"SELECT {selected} FROM {files.name}", dataset.location)
        typed.options |= {name: dataset.options[name] for name in _OF_HOLDING if name in dataset.options}
    typed.inference = inference
    if found.types:
        typed.columns = found.types
        if found.on_new_columns:
            typed.options.setdefault("on_new_columns", found.on_new_columns)
    if found.spark.fails_fast and (inference or found.types):
        typed.options.setdefault("on_schema_violation", Written("fail", "mode", read.location))
    return tables


def _types_all(dataset: Dataset) -> bool:
    """Whether its column list leaves nothing to infer."""
    takes_others = "on_new_columns" in dataset.options and dataset.options["on_new_columns"].value == "add"
    types = [one.column.dtype for one in dataset.columns]
    return bool(types) and not takes_others and all(one is not None and not pa.types.is_nested(one) for one in types)


def _has_snapshots(files: Dataset) -> bool:
    return "snapshot" in files.options and files.options["snapshot"].value is True


def _as_ingested(dataset: Dataset, files: Dataset) -> Dataset:
    options = {name: one for name, one in files.options.items() if name != "comment"}
    ingested = replace(dataset, query=None, is_ingested=True, options=options)
    for option, written in dataset.options.items():
        ingested.give(option, written)
    return ingested


def _selected(found: FileOptions) -> str:
    """The columns of the table that gives types. An ingested one has a nested value as JSON, which no schema casts."""
    is_json = (given := found.files.options.get("format")) and given.value == "json"
    columns = [
        one.column for one in found.types if is_json and one.column.dtype and pa.types.is_nested(one.column.dtype)
    ]
    names = [backticked(column.name) for column in columns]
    types = [exp.Literal.string(sql_name(column.dtype)).sql(DqSpark) for column in columns]
    added = [f"from_json({name}, {dtype}) AS {name}" for name, dtype in zip(names, types, strict=True)]
    if found.rescued_as:
        names, added = [*names, RESCUED], [*added, f"{RESCUED} AS {backticked(found.rescued_as)}"]
    return f"* EXCEPT ({', '.join(names)}), {', '.join(added)}" if added else "*"


def _behind(dataset: Dataset, name: str, comment: str) -> Dataset:
    options = {"comment": Written(comment, "COMMENT", dataset.location)}
    return Dataset("table", name, dataset.location, dataset.scope, options=options)


def _ends(words: Words) -> bool:
    """Whether no more follows than closing brackets and an alias."""
    return len([word for word in words.words[words.at :] if word.key not in (")", "AS")]) <= 1
