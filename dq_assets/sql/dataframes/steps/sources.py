"""Where rows come from: tables, files, SQL, ranges and constants."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql.connect import plan as spark
from pyspark.sql.pandas.types import from_arrow_schema
from sqlglot import exp

from dq_assets.spec.columns import SOURCE_FILE
from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes import expressions, texts, trees
from dq_assets.sql.dataframes.blocks import Block, Query, Source, unique_names
from dq_assets.sql.dataframes.datatypes import ddl_of, from_json, from_spark, is_json, parsed_type
from dq_assets.sql.dataframes.literals import scalar_sql
from dq_assets.sql.dataframes.marks import line_mark
from dq_assets.sql.dataframes.reads import Line, Read
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import METADATA, Item, name_parts
from dq_assets.sql.dataframes.steps import projections
from dq_assets.sql.parse.dialect import as_written

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation


class Statement(spark.LogicalPlan):  # type: ignore[misc]
    """The query of `spark.sql`, with its arguments filled in, and the temporary views that it reads."""

    def __init__(self, text: texts.Text, views: dict[str, Any]) -> None:
        super().__init__(None)
        self.text, self.views = text, views


def read_of(plan: Any, line: Line | None) -> Read:
    streams = bool(plan._is_streaming)
    if isinstance(plan, spark.Read):
        options = tuple((key, value) for key, value in plan.options.items() if value is not None)
        return texts.of_files(Read(streams, plan.table_name, options=options, line=line), name_parts(plan.table_name))
    schema = plan._schema or None
    if schema and is_json(schema):
        # Spark lets any column of a file be NULL, whatever the schema says.
        schema = ddl_of(from_json(schema).toNullable())
    return Read(
        streams, None, plan._format, tuple(plan._paths or ()), tuple((plan._options or {}).items()), schema, line
    )


def read(plan: Any, translation: "Translation") -> Rows:
    asked = translation.read_of(plan)
    given = translation.input_of(asked)
    source, stored = Source(texts.table_sql(given, asked.streams)), given.schema.names if given.schema else []
    table = tuple(part.lower() for part in name_parts(asked.table)) if asked.table else ()
    is_open = given.schema is None
    rows = Rows.of(source, (name for name in stored if name not in given.hidden), is_open, translation.line)
    if given.schema:
        translation.note_types(rows.fields, given.schema)
    hidden = [Field(name, source.column(name), table) for name in given.hidden if is_open or name in stored]
    if given.metadata:
        file = Field(SOURCE_FILE, source.column(SOURCE_FILE))
        parts = {name: written(file.sql) for name, written in given.metadata.items()}
        hidden.append(Field(METADATA, file.slot, table, parts=parts))
    return replace(rows, fields=[replace(one, table=table) for one in rows.fields], hidden=hidden)


def statement(plan: Statement, translation: "Translation") -> Rows:
    query = Query((), translation.placed(texts.query_sql(plan.text, translation, plan.views)))
    tree = trees.parsed(plan.text.sql)
    listed = tree.selects if isinstance(tree, exp.Query) else []
    if translation.is_draft:
        names = [one.output_name for one in listed if one.output_name not in ("", "*")]
        return replace(Rows.of(Source.of(query), names, is_open=True), whole=query)
    names = translation.compiled(query).schema.names
    made_up = {
        as_written(one): trees.name_of(one) for one in listed if isinstance(one, exp.Anonymous | exp.Binary | exp.Case)
    }
    own, shown = unique_names(names), [made_up.get(name, name) for name in names]
    rows = Rows.of(Source.of(query, own if own != names else ()), own, is_open=False)
    return replace(rows, fields=list(map(Field.renamed, rows.fields, shown)), whole=query if shown == names else None)


def constants(plan: Any, translation: "Translation") -> Rows:
    table = plan._table
    dtype = parsed_type(plan._schema) if plan._schema else from_spark(from_arrow_schema(table.schema, True))
    names, listed = dtype.names or ("value",), dtype.parts if dtype.names else (dtype,)
    if table is None or not table.num_rows:
        cells, ending = [[f"CAST(NULL AS {part})"] for part in listed], " WHERE FALSE"
    else:
        pairs = zip(_in_microseconds(table).columns, listed, strict=True)
        cells, ending = [[scalar_sql(one, part) for one in column] for column, part in pairs], ""
    own = unique_names(names)
    items = ", ".join(f"col{at} AS {backticked(name)}" for at, name in enumerate(own, 1))
    values = ", ".join(f"({', '.join(row)})" for row in zip(*cells, strict=True))
    query = Query((), f"{line_mark(translation.line)}SELECT {items} FROM VALUES {values}{ending}")
    rows = Rows.of(Source.of(query), own, is_open=False)
    return replace(rows, fields=list(map(Field.renamed, rows.fields, names)))


def _in_microseconds(table: pa.Table) -> pa.Table:
    def own(dtype: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(dtype):
            return pa.timestamp("us", dtype.tz)
        return pa.duration("us") if pa.types.is_duration(dtype) else dtype

    return table.cast(pa.schema(one.with_type(own(one.type)) for one in table.schema))


def numbers(plan: Any, translation: "Translation") -> Rows:
    source = Source(f"range({plan._start}, {plan._end}, {plan._step})")
    return Rows.of(source, ["id"], is_open=False, line=translation.line)


def table_function(plan: Any, translation: "Translation") -> Rows:
    """Of `spark.tvf`."""
    rows = Rows(Block.over(Source.of(Query((), "SELECT 1 AS `_`"))), [])
    given = ", ".join(expressions.sql_of(one._expr, translation.scope(rows)) for one in plan._args)
    block, fields = projections.generated(rows, Item(f"{plan._name}({given})"), translation)
    return Rows(block, fields)
