"""PIVOT and UNPIVOT."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sql.analysis import expressions, grouping
from dq_assets.sql.analysis.scopes import Column, Rows, Scope, only_with, shown_sql
from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import call, spark
from dq_assets.sql.parse.dialect import as_written
from dq_assets.sql.typed import constructors
from dq_assets.sql.typed.coercion import unified
from dq_assets.sql.typed.constants import constant
from dq_assets.sql.typed.constructors import all_of, any_of, array, case, integer, not_null, string, struct
from dq_assets.sql.typed.datatypes import BIGINT, STRING
from dq_assets.sql.typed.plans import Explode, Filter
from dq_assets.sql.typed.values import HAS_AGGREGATE, Aggregate, Value, rewritten

_NOTES = ("columns", "identify_pivot_strings", "prefixed_pivot_columns", "pivot_column_naming")
"""What sqlglot adds of its own."""


def pivoted(rows: Rows, pivot: exp.Expr, outer: Scope) -> Rows:
    only_with(pivot, "expressions", "fields", "unpivot", "include_nulls", "alias", *_NOTES)
    [turned, *others] = pivot.args["fields"]
    if others or not isinstance(turned, exp.In) or not turned.expressions:
        raise Unsupported(shown_sql(pivot))
    scope = outer.within(rows.columns)
    return _unpivoted(rows, pivot, turned, scope) if pivot.args.get("unpivot") else _spread(rows, pivot, turned, scope)


def _parts(node: exp.Expr) -> list[exp.Expr]:
    node = node.this if isinstance(node, exp.Alias) else node
    return list(node.iter_expressions()) if isinstance(node, exp.Tuple | exp.Paren) else [node]


def _others(rows: Rows, used: Sequence[Value]) -> list[Column]:
    taken = {column for value in used for column in value.columns()}
    return [one for one in rows.columns if not one.needs_table and taken.isdisjoint(one.value.columns())]


def _spread(rows: Rows, pivot: exp.Expr, turned: exp.Expr, scope: Scope) -> Rows:
    keys = [expressions.value_of(one, scope) for one in _parts(turned.this)]
    measures = [expressions.value_of(one.unalias(), scope) for one in pivot.expressions]
    if not all(measure.traits & HAS_AGGREGATE for measure in measures):
        raise Invalid("has a PIVOT of what is no aggregate. Use sum, max or the like.")
    kept = _others(rows, [*keys, *measures])
    columns = list(kept)
    for given in turned.expressions:
        values = [expressions.value_of(one, scope) for one in _parts(given)]
        if len(values) != len(keys):
            raise Invalid(f"has {shown_sql(given)} in a PIVOT of {len(keys)} column(s). Give a value for each.")
        test = all_of(*(call("<=>", key, cast(value, key.type)) for key, value in zip(keys, values, strict=True)))
        texts = [constant(cast(value, STRING), "a value of PIVOT") for value in values]
        listed = ", ".join("null" if text is None else str(text) for text in texts)
        name = given.alias or (f"{{{listed}}}" if values[1:] else listed)
        for node, measure in zip(pivot.expressions, measures, strict=True):
            suffix = f"_{node.alias or as_written(node)}" * (len(measures) > 1)
            columns.append(Column(name + suffix, _where(measure, test, measures)))
    group = grouping.Keys([column.value for column in kept])
    plan, [values] = grouping.grouped(rows.plan, group, [[column.value for column in columns]], scope)
    plan, values = scope.compilation.extended(plan, values)
    return Rows(plan, [replace(column, value=value) for column, value in zip(columns, values, strict=True)])


def _where(measure: Value, test: Value, measures: Sequence[Value]) -> Value:
    """The measure of the rows that pass. Where there is none, even a count is NULL if all the measures are plain."""

    def filtered(value: Value) -> Value | None:
        if not isinstance(op := value.op, Aggregate):
            return None
        own = value.args[: len(value.args) - op.has_filter]
        return Value(replace(op, has_filter=True), value.type, [*own, all_of(test, *value.args[len(own) :])])

    if not all(one.type.is_number or one.type.kind == "BOOLEAN" for one in measures):
        return rewritten(measure, filtered)
    rows = Value(Aggregate("count(a)", "count(a)", is_bound=True), BIGINT, [integer(1)])
    return rewritten(case(spark("a > 0", rows, shares=False), measure), filtered)


def _unpivoted(rows: Rows, pivot: exp.Expr, turned: exp.Expr, scope: Scope) -> Rows:
    names = [turned.this.name, *(one.name for given in pivot.expressions for one in _parts(given))]
    sets = [[expressions.value_of(one, scope) for one in _parts(given)] for given in turned.expressions]
    if any(len(values) != len(names) - 1 for values in sets):
        raise Invalid(f"has an UNPIVOT into {len(names) - 1} column(s), with a set of another size. Make them alike.")
    labels = [string(given.alias or "_".join(one.name for one in _parts(given))) for given in turned.expressions]
    alike = [unified(values, with_text=False) for values in zip(*sets, strict=True)]
    entries = [struct(zip(names, row, strict=True)) for row in zip(labels, *alike, strict=True)]
    items = array(entries, entries[0].type)
    item = scope.compilation.column_for(items, items.type.item)
    plan, values = scope.compilation.extended(
        Explode(rows.plan, items, item), [constructors.field(item, at) for at in range(len(names))]
    )
    if not pivot.args.get("include_nulls"):
        plan = Filter(plan, any_of(*map(not_null, values[1:])))
    return Rows(plan, [*_others(rows, [one for values in sets for one in values]), *map(Column, names, values)])
