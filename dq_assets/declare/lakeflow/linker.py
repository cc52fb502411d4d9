"""The declarations of a project's Python, once each function has given its query."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from dq_assets.declare.declarations import Call
from dq_assets.declare.lakeflow.api import PREFIX
from dq_assets.declare.lakeflow.dataframes import Body
from dq_assets.declare.lakeflow.inputs import InputTables
from dq_assets.declare.lakeflow.readers import reader_sql
from dq_assets.declare.lakeflow.runtime import Runtime
from dq_assets.declare.lakeflow.snapshots import snapshot_function
from dq_assets.declare.lakeflow.statements import (
    Arguments,
    ColumnSql,
    append_flow_of,
    change_flow_of,
    dataset_of,
    table_name,
)
from dq_assets.declare.names import NO_SCOPE, Scope
from dq_assets.declare.python.bodies import has_parameters, locate_text
from dq_assets.declare.python.files import Pipelines
from dq_assets.declare.sql.statements import Dataset, DatasetKind, Flow
from dq_assets.errors import ProjectError
from dq_assets.spec.bodies import Query
from dq_assets.sql.backticks import backticked_parts

_WITH_BODIES = ("table", "materialized_view", "temporary_view", "append_flow")


@dataclass
class PythonLinker:
    """Lakeflow's declarations become `statements`, to be linked with those of the SQL files. Ours stay `calls`."""

    pipelines: Pipelines
    runtime: Runtime
    inputs: InputTables
    warnings: list[str]
    statements: list[Dataset | Flow] = field(default_factory=list)
    calls: list[list[Call]] = field(default_factory=list)
    """Those on each function."""

    def add_function(self, calls: Sequence[Call]) -> None:
        """`calls` are its decorators, from the top one down."""
        calls = [replace(call, arguments=self._as_text(call.arguments)) for call in calls]
        with_bodies = [call for call in calls if call.name.removeprefix(PREFIX) in _WITH_BODIES]
        if len(with_bodies) != 1 or (has_parameters(with_bodies[0]) and not with_bodies[0].name.startswith(PREFIX)):
            self.calls.append([replace(call, name=call.name.removeprefix(PREFIX)) for call in calls])
            return
        [call], others = with_bodies, [one for one in calls if one is not with_bodies[0]]
        if call.name.startswith(PREFIX):
            self._add_theirs(call, others)
        else:
            self.calls.append([self._evaluated(one) if one is call else one for one in calls])

    def add_call(self, call: Call) -> None:
        """One of Lakeflow's that decorates no function."""
        given, scope = self._arguments(replace(call, arguments=self._as_text(call.arguments))), Scope(*call.using)
        if given.function == "create_streaming_table":
            self.statements.append(dataset_of("table", given.table("name"), given, scope))
            return
        names, location = self.inputs.names, given.location
        if "snapshot" in given.function and callable(given.given.get("source")):
            source = names.qualified(f"{table_name(str(given.given.get('target')))}_snapshots", location, scope)
            function = snapshot_function(
                given.given.pop("source"), location, scope, self.pipelines, self.runtime, self.inputs
            )
            self.inputs.calls.append([Call("ingest", {"name": source, "path": function}, call.site)])
        else:
            source = self.inputs.qualified(given.need("source", str), location, scope)
        sql = backticked_parts(source)
        flow = change_flow_of(given, sql if "snapshot" in given.function else f"STREAM {sql}")
        self.statements.append(replace(flow, target=names.qualified(flow.target, flow.location, scope)))

    def _evaluated(self, call: Call) -> Call:
        """One of our own decorators."""
        own, location = str(call.arguments.get("name") or _function_name(call)), self.pipelines.locate(call.site)
        target = call.arguments.get("target")
        name = self.inputs.names.qualified(str(target or own), location)
        body = Body.of(f'the flow "{own}" of {name}' if target else name, call, self.pipelines, self.runtime)
        if not body.is_dataframe:
            return replace(call, result=body.result)
        kind = _kind_of(call.name, body, bool(call.arguments.get("once")))
        owner = Dataset(_owner_kind(kind), _flow_table(name, own) if target else name, location, NO_SCOPE)
        return replace(call, name=kind, result=self.inputs.query_of(body, owner, Scope(*call.using)))

    def _add_theirs(self, call: Call, others: Sequence[Call]) -> None:
        given, scope = self._arguments(call), Scope(*call.using)
        own, location = table_name(given.take("name", str) or _function_name(call)), given.location
        if has_parameters(call):
            problem = f"The function of {own} has a parameter, which nothing fills in."
            raise ProjectError(problem, location, fix="Give it a default, or take it from an enclosing function.")
        is_flow = given.function == "append_flow"
        if is_flow:
            name = self.inputs.names.qualified(table_name(str(given.given.get("target", own))), location, scope)
        else:
            name = self.inputs.names.own(own, location, NO_SCOPE if own.lower() in self.inputs.views else scope)
        settings = given.take("spark_conf", Mapping) or {}
        body = Body.of(f'the flow "{own}" of {name}' if is_flow else name, call, self.pipelines, self.runtime, settings)
        kind = _kind_of(given.function, body, bool(given.given.get("once")))
        if not is_flow:
            dataset = dataset_of(cast(DatasetKind, kind), name, given, NO_SCOPE)
            dataset.decorators = list(others)
            dataset.query = self._their_query(body, dataset, scope)
            self.statements.append(dataset)
        elif others:
            raise ProjectError(
                f'The flow "{own}" also has @{others[0].name}. A flow shares all but its query with {name}.',
                self.pipelines.locate(others[0].site),
                fix="Give that to the table, as in create_streaming_table(..., expect_all={...}).",
            )
        else:
            query = self._their_query(body, Dataset("table", _flow_table(name, own), location, NO_SCOPE), scope)
            self.statements.append(replace(append_flow_of(own, given, query, NO_SCOPE), target=name))

    def _their_query(self, body: Body, owner: Dataset, scope: Scope) -> Query:
        if isinstance(body.result, str):
            return Query(body.result, locate_text(body.result, body.call.site, self.pipelines))
        if not body.is_dataframe:
            problem = f"The function of {body.title} returns {type(body.result).__name__}."
            raise ProjectError(problem, body.location, fix="Return a DataFrame.")
        if body.is_bare and not (read := body.reads[0]).table and (read.streams or owner.kind == "materialized_view"):
            location = body.locate(read.line)
            return Query(f"SELECT * FROM {reader_sql(read, location)}", location)
        return self.inputs.query_of(body, owner, scope)

    def _arguments(self, call: Call) -> Arguments:
        function, location = call.name.removeprefix(PREFIX), self.pipelines.locate(call.site)
        return Arguments(function, dict(call.arguments), location, self.warnings)

    def _as_text(self, value: Any) -> Any:
        """With each of PySpark's columns as SQL, and each of its schemas as DDL."""
        if type(value) is dict:
            return {key: self._as_text(one) for key, one in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self._as_text, value))
        if not type(value).__module__.startswith("pyspark."):
            return value
        from dq_assets.sql.dataframes.session import column_sql, ddl_of

        if type(value).__name__ == "Column":
            return ColumnSql(column_sql(value))
        return ddl_of(value) if type(value).__name__ == "StructType" else value


def declared_names(calls: Iterable[Call]) -> Iterator[tuple[str, str]]:
    """The name of each table and view as it was written, and the name of the call that declares it."""
    for call in calls:
        if (kind := call.name.removeprefix(PREFIX)) in (*_WITH_BODIES[:3], "create_streaming_table", "ingest"):
            yield table_name(str(call.arguments.get("name") or _function_name(call))), kind


def _kind_of(declared: str, body: Body, once: bool) -> str:
    if not body.is_dataframe:
        return declared
    if declared == "materialized_view" and body.streams:
        problem = f"{body.title} is a materialized view, and its DataFrame streams."
        raise ProjectError(problem, body.location, fix="Read with spark.read, or declare it as a table.")
    if declared == "append_flow" and not (body.streams or once):
        problem = f"The DataFrame of {body.title} does not stream, so every update would add its rows again."
        raise ProjectError(problem, body.location, fix="Read with spark.readStream, or pass once=True.")
    return "materialized_view" if declared == "table" and not body.streams else declared


def _owner_kind(kind: str) -> DatasetKind:
    return "table" if kind == "append_flow" else cast(DatasetKind, kind)


def _function_name(call: Call) -> str:
    return getattr(call.function, "__name__", "")


def _flow_table(target: str, flow: str) -> str:
    return f"{target}_{re.sub(r'[^a-z0-9]+', '_', flow.lower())}"
