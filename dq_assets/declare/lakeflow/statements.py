"""Lakeflow's Python declarations as the statements that say the same in SQL."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dq_assets.declare.declarations import FROM_SNAPSHOT, Written
from dq_assets.declare.lakeflow.readers import quoted
from dq_assets.declare.names import NO_SCOPE, Scope
from dq_assets.declare.sql.elements import read_elements
from dq_assets.declare.sql.properties import read_properties
from dq_assets.declare.sql.statements import Clause, Dataset, DatasetKind, Flow
from dq_assets.declare.sql.token_reader import Words
from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.spec.bodies import Query
from dq_assets.spec.rules import Action
from dq_assets.sql.backticks import backticked

_ALL_COLUMNS = "It applies to all the columns or to none: pass ignore_null_updates=True."
_REFUSED = {
    "row_filter": "Whoever can read the files sees every row. Filter in the query of another table.",
    "replace_using": "Use create_auto_cdc_flow, or a materialized view.",
    "replace_where": "Use a materialized view.",
    "override_schema": "Cast those columns in the DataFrame, or give the whole schema=.",
    "system_sequence_by": "A history has one sequence. Remove it.",
    "ignore_null_updates_column_list": _ALL_COLUMNS,
    "ignore_null_updates_except_column_list": _ALL_COLUMNS,
    "columns_to_update": _ALL_COLUMNS,
    "depends_on": "A table's flows run together, and those that run once come first. Remove it.",
}
_EXPECTATIONS = {
    "expect_all": Action.WARN,
    "expect_all_or_drop": Action.DROP,
    "expect_all_or_fail": Action.FAIL,
    "expect_all_or_quarantine": Action.QUARANTINE,
}
_COLUMN_LISTS = {
    "keys": "keys",
    "column_list": "columns",
    "except_column_list": "except_column_list",
    "track_history_column_list": "track_history",
    "track_history_except_column_list": "track_history_except",
}
_NAME = r"(?:\w+|`(?:[^`]|``)+`)"


class ColumnSql(str):
    """The SQL of a PySpark `Column`."""


@dataclass
class Arguments:
    """Those of one call, each of which is taken once."""

    function: str
    given: dict[str, Any]
    location: Location
    warnings: list[str]

    def __post_init__(self) -> None:
        self.given = {name: value for name, value in self.given.items() if value is not None}
        self._known: list[str] = []

    def take(self, name: str, *kinds: type) -> Any:
        self._known.append(name)
        value = self.given.pop(name, None)
        if value is not None and not isinstance(value, kinds):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise self.error(f"{name}= of {self.function} is {type(value).__name__}.", f"Give a {wanted}.")
        return value

    def need(self, name: str, *kinds: type) -> Any:
        if not (value := self.take(name, *kinds)):
            raise self.error(f"{self.function} has no {name}=.", "Add it.")
        return value

    def table(self, name: str) -> str:
        return table_name(self.need(name, str))

    def columns(self, name: str) -> tuple[str, ...] | None:
        given = self.take(name, list, tuple, str)
        return tuple(self._column(name, one) for one in ([given] if isinstance(given, str) else given or ())) or None

    def written(self, name: str, value: object) -> Written:
        return Written(value, f"{name}=", self.location)

    def finish(self) -> None:
        for name in self.given:
            if name in _REFUSED:
                raise self.error(f"{name}= of {self.function} is not supported.", _REFUSED[name])
            raise self.error(f'{self.function} has no argument "{name}".', suggest(name, self._known, "arguments"))

    def error(self, problem: str, fix: str) -> ProjectError:
        return ProjectError(problem, self.location, fix=fix)

    def _column(self, name: str, given: object) -> str:
        if not isinstance(given, str) or (isinstance(given, ColumnSql) and not re.fullmatch(_NAME, given)):
            raise self.error(f"{name}= of {self.function} has {given}, which is no column.", "Compute it in a view.")
        return _unquoted(given)


def table_name(written: str) -> str:
    if not re.fullmatch(rf"{_NAME}(?:\.{_NAME})*", written.strip()):
        return written
    return ".".join(map(_unquoted, re.findall(_NAME, written)))


def dataset_of(kind: DatasetKind, name: str, given: Arguments, scope: Scope) -> Dataset:
    """With no query."""
    dataset = Dataset(kind, name, given.location, scope)
    if comment := given.take("comment", str):
        dataset.give("comment", given.written("comment", comment))
    if kind != "temporary_view":
        _read_storage(dataset, given)
    if given.function == "create_streaming_table":
        dataset.clauses += _expectations(given)
    given.finish()
    return dataset


def _read_storage(dataset: Dataset, given: Arguments) -> None:
    location = given.location
    if schema := given.take("schema", str):
        read_elements(Words.of(schema, location), dataset)
    if properties := given.take("table_properties", Mapping):
        pairs = (f"{quoted(str(key))} = {quoted(str(value))}" for key, value in properties.items())
        read_properties(Words.of(", ".join(pairs), location), dataset, given.warnings)
    if columns := given.columns("partition_cols"):
        dataset.give("partition_cols", given.written("partition_cols", columns))
    if any([given.take("private", bool), given.take("temporary", bool)]):
        dataset.give("private", given.written("private", True))
    if (given.take("format", str) or "delta").lower() != "delta":
        raise given.error(f"{dataset.name} has a format= other than Delta.", "Remove it.")
    if any([given.take("cluster_by", list, tuple, str), given.take("cluster_by_auto", bool)]):
        given.warnings.append(f"{location}: cluster_by= tunes Spark, and has no effect here.")
    if given.take("path", str):
        given.warnings.append(f"{location}: path= has no effect here, as a table's folder follows from its name.")
    given.take("refresh_policy", str)


def _expectations(given: Arguments) -> Iterator[Clause]:
    for option, action in _EXPECTATIONS.items():
        for name, condition in (given.take(option, Mapping) or {}).items():
            if not (isinstance(name, str) and isinstance(condition, str)):
                raise given.error(f"{option}= takes names and SQL text.", 'Write {"positive": "amount > 0"}.')
            yield Clause("EXPECT", name, action, given.location, condition)


def append_flow_of(name: str, given: Arguments, query: Query, scope: Scope) -> Flow:
    target, once = given.table("target"), bool(given.take("once", bool))
    updates = bool(given.take("updates", bool))
    given.take("comment", str)
    given.finish()
    return Flow(name, target, given.location, scope, query, {}, once, updates)


def change_flow_of(given: Arguments, source: str, scope: Scope = NO_SCOPE) -> Flow:
    """`source` is what would follow FROM. A flow with no sequence is from snapshots."""
    options = {own: given.written(name, names) for name, own in _COLUMN_LISTS.items() if (names := given.columns(name))}
    if "keys" not in options:
        raise given.error(f"{given.function} has no keys=.", "Name the columns that identify a row.")
    for both in (("columns", "except_column_list"), ("track_history", "track_history_except")):
        if all(one in options for one in both):
            raise given.error(f"{given.function} has {' and '.join(options[one].label for one in both)}.", "Keep one.")
    if "snapshot" in given.function:
        options[FROM_SNAPSHOT] = Written(True, "from snapshots", given.location)
    else:
        options["sequence_by"] = given.written("sequence_by", f"({_sequence(given.need('sequence_by', str))})")
        for name in ("apply_as_deletes", "apply_as_truncates"):
            if condition := given.take(name, str):
                options[name] = given.written(name, str(condition))
        if given.take("ignore_null_updates", bool):
            options["ignore_null_updates"] = given.written("ignore_null_updates", True)
    if (scd_type := str(given.take("stored_as_scd_type", int, str) or 1)) != "1":
        if scd_type != "2":
            raise given.error(f'stored_as_scd_type= is "{scd_type}".', "Give 1 or 2.")
        options["scd_type"] = given.written("stored_as_scd_type", 2)
    name = given.take("name", str) or given.take("flow_name", str)
    target, once = given.table("target"), bool(given.take("once", bool))
    given.take("comment", str)
    given.finish()
    return Flow(name, target, given.location, scope, Query(source, given.location), options, once)


def _sequence(given: str) -> str:
    """Text is a column's name, which may have spaces, or else SQL."""
    return given if isinstance(given, ColumnSql) or re.search(r"[`(.,]", given) else backticked(given.strip())


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") and re.fullmatch(_NAME, name) else name
