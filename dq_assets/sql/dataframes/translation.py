"""PySpark's plan of a DataFrame as one query."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql.connect import plan as spark

from dq_assets.errors import Location, ProjectError
from dq_assets.sql import compiler
from dq_assets.sql.dataframes import schemas
from dq_assets.sql.dataframes.blocks import Query, Source
from dq_assets.sql.dataframes.errors import SUBJECT, FrameError, blaming, unsupported
from dq_assets.sql.dataframes.marks import finished, line_mark
from dq_assets.sql.dataframes.reads import Input, Line, Read, Resolve
from dq_assets.sql.dataframes.rows import Rows
from dq_assets.sql.dataframes.scopes import Scope
from dq_assets.sql.dataframes.steps import aggregates, joins, missing_values, projections, selections, sources, unions
from dq_assets.sql.inputs import Relation
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.sql.typed.datatypes import Type

LINE, READ = "dq_line", "dq_read"
"""The attributes in which a node of the plan has the line that made it, and what it reads."""
MOST_STEPS = 20_000
"""A DataFrame that is used twice is written twice, so a loop can double the steps with each round."""
_NUMBERED = Subject(SUBJECT.label, Location("sql", 1))
_TUNING = (spark.Hint, spark.Repartition, spark.RepartitionByExpression, spark.CollectMetrics)
_STEPS: dict[type, Callable[[Any, "Translation"], Rows]] = {
    **dict.fromkeys((spark.Read, spark.DataSource), sources.read),
    sources.Statement: sources.statement,
    spark.LocalRelation: sources.constants,
    spark.Range: sources.numbers,
    spark.UnresolvedTableValuedFunction: sources.table_function,
    spark.Project: projections.select,
    spark.WithColumns: projections.with_columns,
    spark.WithColumnsRenamed: projections.renamed,
    spark.ToDF: projections.named,
    spark.ToSchema: projections.conformed,
    spark.Drop: projections.dropped,
    spark.SubqueryAlias: projections.aliased,
    spark.Unpivot: projections.unpivoted,
    spark.Filter: selections.filtered,
    spark.Sort: selections.ordered,
    **dict.fromkeys((spark.Limit, spark.Offset), selections.limited),
    spark.Sample: selections.sampled,
    spark.Deduplicate: selections.deduplicated,
    spark.WithWatermark: selections.watermarked,
    **dict.fromkeys(_TUNING, selections.unchanged),
    spark.Aggregate: aggregates.aggregated,
    **dict.fromkeys((spark.Join, spark.LateralJoin), joins.joined),
    spark.SetOperation: unions.combined,
    spark.NAFill: missing_values.filled,
    spark.NADrop: missing_values.dropped,
    spark.NAReplace: missing_values.substituted,
}
_INSTEAD = {
    spark.RelationChanges: ("changes", 'Read the table with option("readChangeFeed", "true").'),
    spark.Parse: ("a reader on a DataFrame of text", "Use from_json or from_csv."),
    spark.StatSummary: ("summary", "Use agg, or `dq profile`."),
    spark.StatDescribe: ("describe", "Use agg, or `dq profile`."),
    spark.StatCrosstab: ("crosstab", "Use groupBy and pivot with a list of values."),
    spark.StatFreqItems: ("freqItems", "Use groupBy and count."),
    spark.StatSampleBy: ("sampleBy", "Filter by a hash of a key."),
    spark.Transpose: ("transpose", "Use unpivot, and then pivot with a list of values."),
    spark.CommonInlineUserDefinedTableFunction: ("a table function in Python", "Explode the array that a UDF returns."),
}


def verify_step(plan: Any) -> None:
    if type(plan) not in _STEPS:
        raise unsupported(*_INSTEAD.get(type(plan), (f"the step {type(plan).__name__}", "Write it another way.")))


def is_bare(plan: Any) -> bool:
    while isinstance(plan, (*_TUNING, spark.WithWatermark)):
        plan = plan._child
    return isinstance(plan, spark.Read | spark.DataSource)


@dataclass
class Translation:
    """What all the steps of one query share."""

    resolve: Resolve
    views: Mapping[str, Any] = field(default_factory=dict)
    """The plan of each temporary view."""
    functions: Mapping[str, str] = field(default_factory=dict)
    """Of each registered UDF, its name in SQL."""
    is_draft: bool = False
    """Whether an input has no columns yet. No name is then a mistake, and no type is known."""
    line: Line | None = None
    """Of the step that is being translated."""
    outer: Scope | None = None
    """That of the query around, in a subquery."""
    _inputs: dict[Read, Input] = field(default_factory=dict)
    _steps: int = 0

    def rows_of(self, plan: Any) -> Rows:
        before, self.line, self._steps = self.line, vars(plan).get(LINE) or self.line, self._steps + 1
        with blaming(self.line):
            verify_step(plan)
            if self._steps > MOST_STEPS:
                raise FrameError(f"The DataFrame is over the limit of {MOST_STEPS:,} steps.", fix="Store a part of it.")
            rows = _STEPS[type(plan)](plan, self)
        self.line = before
        return replace(rows, plan_id=plan._plan_id)

    def within(self, scope: Scope, plan: Any) -> Rows:
        """Of a subquery, which may name the columns of this scope."""
        before, self.outer = self.outer, scope
        rows = self.rows_of(plan)
        self.outer = before
        return rows

    def read_of(self, plan: Any) -> Read:
        return vars(plan).get(READ) or sources.read_of(plan, self.line)

    def input_of(self, read: Read) -> Input:
        if read not in self._inputs:
            self._inputs[read] = self.resolve(read)
        self.is_draft |= self._inputs[read].schema is None
        return self._inputs[read]

    def scope(self, rows: Rows | None, reaches_back: bool = False) -> Scope:
        return Scope(self, rows, self.outer, reaches_back)

    def placed(self, sql: str) -> str:
        """With the mark of the step's line."""
        return line_mark(self.line) + sql

    def types_of(self, rows: Rows, values: Sequence[str]) -> Sequence[Type]:
        """Of this SQL over the rows. A draft has none."""
        return self._probed(rows, values).types if values and not self.is_draft else []

    def names_of(self, rows: Rows, generator: str) -> list[str]:
        """Of the columns that a call gives. A draft has none."""
        return [] if self.is_draft else list(self._probed(rows, [generator]).schema.names)

    def compiled(self, query: Query) -> compiler.Translation:
        sql, lines = finished(str(query))
        inputs = [(one, one.schema) for one in self._inputs.values() if one.schema is not None]
        relations = {one.name.lower(): Relation(schema, str, untyped=one.untyped) for one, schema in inputs}
        try:
            return schemas.compiled(sql, relations, _NUMBERED, "", {name for one, _ in inputs for name in one.hidden})
        except ProjectError as error:
            raise _at_its_line(error, lines) from None

    def _probed(self, rows: Rows, values: Sequence[str]) -> compiler.Translation:
        """A subquery compiles only beside the rows whose columns it names."""
        query, scope = rows.block.selecting(list(map(self.placed, values))), self.outer
        while scope and scope.rows:
            inner = Source(f"LATERAL (\n{query}\n)")
            query = scope.rows.block.joined(inner, "CROSS JOIN", "", None).written([("*", inner.rest())])
            scope = scope.outer
        return self.compiled(query)


def verified(query: Query) -> tuple[str, list[Line | None]]:
    """Its SQL and its lines, once it is known to parse and to call only what is supported."""
    sql, lines = finished(str(query))
    try:
        parse_query(sql, _NUMBERED)
    except ProjectError as error:
        raise _at_its_line(error, lines) from None
    return sql, lines


def _at_its_line(error: ProjectError, lines: Sequence[Line | None]) -> FrameError:
    at = min(error.location.line if error.location else 1, len(lines)) - 1
    return FrameError(error.message, lines[at] or next(filter(None, lines), None), fix=error.fix)
