"""The cases as dq-assets answers them, on DuckDB or on a cluster."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import DataError, DqError, ProjectError
from dq_assets.spec.project import Project
from dq_assets.spec.values import conform_table
from dq_assets.sql.analysis import queries, scopes
from dq_assets.sql.analysis.expressions import value_of
from dq_assets.sql.analysis.scopes import Column, Columns, Compilation, Scope
from dq_assets.sql.casts import cast
from dq_assets.sql.compiler import explaining
from dq_assets.sql.duckdb.writer import DuckDbWriter
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.sql.typed.datatypes import from_arrow, stored_as, to_arrow
from dq_assets.sql.typed.plans import Scan
from dq_assets.sql.typed.values import Ref, Value
from dq_assets_tests.sql.real_spark import Result
from dq_assets_tests.sql.recorded import Case
from dq_assets_tests.sql.tables import TABLES

FAILED = "an engine's error: "
SUBJECT = Subject("The case", None)
ROWS = TABLES["t"]
PER_QUERY = 20


@contextmanager
def catalog_in(zone: str, cluster: str | None = None, tables: Mapping[str, pa.Table] = TABLES) -> Iterator[Catalog]:
    """`cluster` is the address of one."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        project = Project("p", folder, folder, zone, "main", None, 30, {})
        inputs = {f"main.{name}": Rows.in_memory(rows) for name, rows in tables.items()}
        catalog = Catalog(stack.enter_context(Session(zone)), project, inputs)
        if cluster:
            from dq_assets.engines.spark.catalog import ClusterCatalog
            from dq_assets.engines.spark.session import Cluster

            catalog = ClusterCatalog.of(catalog, stack.enter_context(Cluster(cluster, zone, folder / "staging" / "t")))
        yield catalog


def results(cases: Sequence[Case], cluster: str | None = None) -> dict[Case, Result]:
    found = {}
    for zone, own in groupby(sorted(cases, key=lambda case: case.zone), lambda case: case.zone):
        with catalog_in(zone, cluster) as catalog:
            compiled = []
            for case in own:
                try:
                    if case.is_query:
                        found[case] = query_result(catalog, case.sql)
                    else:
                        compiled.append(_compiled(case, catalog))
                except ProjectError as error:
                    found[case] = Result(error=str(error))
            for start in range(0, len(compiled), PER_QUERY):
                found |= _evaluated(compiled[start : start + PER_QUERY], catalog)
    return found


def analyze(case: Case) -> None:
    """Compiles it as far as its plan, with no engine."""

    def read(node, compilation):
        fields = TABLES[node.name.lower()].schema
        refs = [Value(Ref(compilation.new_name()), from_arrow(field.type)) for field in fields]
        columns = [Column(field.name, ref, (node.name.lower(),)) for field, ref in zip(fields, refs, strict=True)]
        return scopes.Rows(Scan(str, {column.value.name: column.name for column in columns}), columns)

    tree = parse_query(case.sql if case.is_query else f"SELECT {case.sql}\n", SUBJECT)
    with explaining(SUBJECT):
        if case.is_query:
            queries.rows_of(tree, Scope(Compilation(read)))
        else:
            value_of(tree.expressions[0], Scope(Compilation(), _columns()))


def query_result(catalog: Catalog, sql: str) -> Result:
    try:
        output = catalog.query(sql, SUBJECT)
    except ProjectError as error:
        return Result(error=str(error))
    types, names = [one.simple for one in output.types], [f"c{at}" for at in range(len(output.schema))]
    try:
        rows = catalog.engine.read(output.sql, SUBJECT).rename_columns(names)
    except DataError as error:
        return Result(types, error=str(error), names=output.schema.names)
    except DqError as error:
        return Result([f"{FAILED}{error}"])
    rows = conform_table(rows, pa.schema(zip(names, output.schema.types, strict=True)))
    return Result(types, rows, names=output.schema.names)


@dataclass(frozen=True)
class _Compiled:
    case: Case
    value: Value
    sql: str
    """An array of the value, or NULL where it raises."""


@cache
def _columns() -> Columns:
    return Columns([Column(one.name, Value(Ref(f"c{at}"), from_arrow(one.type))) for at, one in enumerate(ROWS.schema)])


def _compiled(case: Case, catalog: Catalog) -> _Compiled:
    [tree] = parse_query(f"SELECT {case.sql}\n", SUBJECT).expressions
    with explaining(SUBJECT):
        value = value_of(tree, Scope(Compilation(), _columns()))
        stored = cast(value, stored_as(value.type))
        if catalog.is_local:
            return _Compiled(case, value, f"TRY([{DuckDbWriter().value(stored)}])")
        from dq_assets.sql.spark.writer import ClusterWriter

        writer = ClusterWriter()
        is_fine = f"{writer.problem(stored) or 'NULL'} IS NULL"
        return _Compiled(case, value, f"CASE WHEN {is_fine} THEN array({writer.lenient(stored)}) END")


def _evaluated(some: Sequence[_Compiled], catalog: Catalog) -> dict[Case, Result]:
    if catalog.is_local:
        source = catalog.session.register_table(ROWS)
    else:
        named = ", ".join(f"`{name}` AS c{at}" for at, name in enumerate(ROWS.column_names))
        source = f"(SELECT {named} FROM {catalog.view_of(catalog.inputs['main.t'])})"
    listed = ", ".join(f"{one.sql} AS v{at}" for at, one in enumerate(some))
    fields = [(f"v{at}", pa.list_(to_arrow(stored_as(one.value.type)))) for at, one in enumerate(some)]
    try:
        rows = catalog.engine.read(f"SELECT {listed}, c{ROWS.num_columns - 1} AS n FROM {source}", SUBJECT)
        rows = conform_table(rows.sort_by("n").drop_columns("n"), pa.schema(fields))
    except (DqError, pa.ArrowException) as error:
        if not some[1:]:
            return {some[0].case: Result([f"{FAILED}{error}"])}
        return _evaluated(some[: len(some) // 2], catalog) | _evaluated(some[len(some) // 2 :], catalog)
    return {one.case: Result([one.value.type.simple], rows.select([at])) for at, one in enumerate(some)}
