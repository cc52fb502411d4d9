"""PySpark's plan of a DataFrame as one query."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
from pyspark.sql.connect import plan as spark

from dq_assets.errors import Location, ProjectError
from dq_assets.sql import compiler
from dq_assets.sql.dataframes import schemas
from dq_assets.sql.dataframes.blocks import Query, Source
from dq_assets.sql.dataframes.errors import SUBJECT, FrameError, blaming, unsupported
from dq_assets.sql.dataframes.marks import Slot, as_slot, finished, line_mark
from dq_assets.sql.dataframes.reads import Input, Line, Read, Resolve
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import Scope
from dq_assets.sql.dataframes.steps import aggregates, joins, missing_values, projections, selections, sources, unions
from dq_assets.sql.functions import table
from dq_assets.sql.functions.user_functions import as_named
from dq_assets.sql.inputs import Relation
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.sql.typed.datatypes import Type, from_arrow

LINE, READ, NAMES = "dq_line", "dq_read", "dq_names"
"""The attributes in which a node of the plan has the line that made it, what it reads, and the `Names` of the time."""
MOST_USES = 1_000
"""A DataFrame that is used twice is written twice, so a loop can double the uses with each round."""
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


@dataclass(frozen=True)
class Names:
    """What a session has been given names for."""

    views: Mapping[str, Any] = field(default_factory=dict)
    """The plan of each temporary view."""
    functions: Mapping[str, str] = field(default_factory=dict)
    """Of each registered UDF, its name in SQL."""


@dataclass
class Translation:
    """What all the steps of one query share."""

    resolve: Resolve
    names: Names = field(default_factory=Names)
    """Of the step that is being translated."""
    is_draft: bool = False
    """Whether an input has no columns yet. No name is then a mistake, and no type is known."""
    line: Line | None = None
    """Of the step that is being translated."""
    outer: Scope | None = None
    """That of the query around, in a subquery."""
    _inputs: dict[Read, Input] = field(default_factory=dict)
    views_read: list[Any] = field(default_factory=list)
    """The plans that SQL has named."""
    _types: dict[Slot, Type] = field(default_factory=dict)
    _uses: Counter[int] = field(default_factory=Counter)
    _step: Any = None

    def rows_of(self, plan: Any) -> Rows:
        before = self.line, self.names, self._step
        self.line, self.names, self._step = vars(plan).get(LINE) or self.line, vars(plan).get(NAMES, self.names), plan
        self._uses[id(plan)] += 1
        with blaming(self.line):
            verify_step(plan)
            if self._uses[id(plan)] > MOST_USES:
                raise FrameError(
                    f"The DataFrame uses this step over the limit of {MOST_USES:,} times.",
                    fix="Store a part of it as a table of its own.",
                )
            rows = _STEPS[type(plan)](plan, self)
        self.line, self.names, self._step = before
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
        for name in re.findall(r"(\w+)\s*\(", sql):
            if any("chance" in entry.traits for entry in table().get(name.lower(), ())):
                self.verify_used_once(as_named(name))
        return line_mark(self.line) + sql

    def verify_used_once(self, function: str) -> None:
        """For a step that gives other values each time, as it is computed once for each use."""
        if self._uses[id(self._step)] > 1:
            raise FrameError(
                f"The DataFrame uses the result of {function} in two places, which would get different values.",
                fix="Store this step as a table of its own, and read that.",
            )

    @property
    def streams(self) -> bool:
        """Whether one of the reads so far does."""
        return any(read.streams for read in self._inputs)

    def types_of(self, rows: Rows, values: Sequence[str]) -> Sequence[Type]:
        """Of this SQL over the rows. A draft has none."""
        if self.is_draft:
            return []
        known = [self._types.get(slot) if (slot := as_slot(sql)) else None for sql in values]
        return [one for one in known if one] if all(known) else self._probed(rows, values).types

    def note_types(self, fields: Iterable[Field], schema: pa.Schema) -> None:
        """Of a table's own columns, which then need no query to be compiled."""
        self._types |= {one.slot: from_arrow(schema.field(one.name).type) for one in fields}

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
