"""PySpark's Column expressions as Spark SQL."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql.connect import expressions as spark

from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes import calls, structs, texts
from dq_assets.sql.dataframes.datatypes import from_spark, parsed_type
from dq_assets.sql.dataframes.errors import FrameError, unsupported
from dq_assets.sql.dataframes.literals import literal_sql
from dq_assets.sql.dataframes.scopes import Item, Scope, name_parts

_UNBOUNDED = 2**63 - 1


def items_of(node: Any, scope: Scope) -> list[Item]:
    """The columns that it gives in a `select`."""
    match node:
        case spark.UnresolvedStar():
            target = node._unparsed_target
            return scope.star(name_parts(target.removesuffix(".*")) if target else [], node._plan_id)
        case spark.UnresolvedRegex() if node.col_name.startswith("`"):
            named = (one for one in scope.star([], node._plan_id) if one.field and not one.field.unknown)
            return [one for one in named if re.fullmatch(node.col_name.strip("`"), one.names[0], re.IGNORECASE)]
        case spark.UnresolvedRegex():
            return [scope.column(name_parts(node.col_name), node._plan_id)]
        case spark.SQLExpression():
            return texts.items_of(node._expr, scope)
        case spark.ColumnReference():
            return [scope.column(name_parts(node._unparsed_identifier), node._plan_id)]
        case spark.ColumnAlias():
            return [item_of(node._child, scope).aliased(*node._alias)]
        case spark.CastExpression():
            item, to = item_of(node._expr, scope), node._data_type
            names = item.names if item.field or not isinstance(node._expr, spark.ColumnReference) else ()
            dtype = parsed_type(to) if isinstance(to, str) else from_spark(to)
            return [Item(f"{'TRY_' if node._eval_mode == 'try' else ''}CAST({item.sql} AS {dtype})", names)]
    if type(node) not in _FORMS:
        raise unsupported(f"the expression {type(node).__name__}")
    return [Item(_FORMS[type(node)](node, scope))]


def item_of(node: Any, scope: Scope) -> Item:
    items = items_of(node, scope)
    if len(items) != 1 or (items[0].field and items[0].field.unknown):
        raise FrameError("The DataFrame has a * where one value is needed.", fix="Name a column.")
    return items[0]


def sql_of(node: Any, scope: Scope) -> str:
    """It needs no brackets as an operand."""
    return item_of(node, scope).sql


def direction(node: Any) -> str:
    """Of a key to sort by."""
    if not isinstance(node, spark.SortOrder):
        return "ASC NULLS FIRST"
    return f"{'ASC' if node._ascending else 'DESC'} NULLS {'FIRST' if node._nullsFirst else 'LAST'}"


def sort_key(node: Any, scope: Scope) -> Item:
    return item_of(node._child if isinstance(node, spark.SortOrder) else node, scope)


def _misplaced_order(node: Any, scope: Scope) -> str:
    raise FrameError("The DataFrame has asc() or desc() where a value is needed.", fix="Keep it for orderBy.")


def _case(node: Any, scope: Scope) -> str:
    branches = "".join(f" WHEN {sql_of(test, scope)} THEN {sql_of(value, scope)}" for test, value in node._branches)
    return f"CASE{branches}{'' if node._else_value is None else f' ELSE {sql_of(node._else_value, scope)}'} END"


def _extracted(node: Any, scope: Scope) -> str:
    value, key = sql_of(node._child, scope), node._extraction
    value = f"({value})" if value.startswith("CASE") else value
    if isinstance(key, spark.LiteralExpression) and isinstance(key._value, str) and key._value:
        # Unlike a bracket, a dot also takes that field of each item of an array.
        return f"{value}.{backticked(key._value)}"
    return f"{value}[{sql_of(key, scope)}]"


def _window(node: Any, scope: Scope) -> str:
    spec, parts = node._windowSpec, []
    if spec._partitionSpec:
        parts.append(f"PARTITION BY {', '.join(sql_of(one, scope) for one in spec._partitionSpec)}")
    if spec._orderSpec:
        parts.append(f"ORDER BY {', '.join(f'{sort_key(one, scope).sql} {direction(one)}' for one in spec._orderSpec)}")
    if frame := spec._frame:
        parts.append(
            f"{'ROWS' if frame._isRowFrame else 'RANGE'} BETWEEN {_bound(frame._start)} AND {_bound(frame._end)}"
        )
    return f"({sql_of(node._windowFunction, scope)} OVER ({' '.join(parts)}))"


def _bound(offset: int) -> str:
    distance = "UNBOUNDED" if abs(offset) >= _UNBOUNDED else abs(offset)
    return f"{distance} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"


def lambda_sql(node: Any, scope: Scope, samples: Sequence[str]) -> str:
    """`samples` have the types of its first parameters."""
    given = [one._name_parts[0] for one in node._arguments]
    names = [f"_x{len(scope.variables) + at}" for at in range(len(given))]
    own = {one: (name, sample) for one, name, sample in zip(given, names, [*samples, *names], strict=False)}
    body = sql_of(node._function, replace(scope, variables={**scope.variables, **own}))
    return f"({', '.join(names)}) -> {body}" if names[1:] else f"{names[0]} -> {body}"


def _subquery(node: Any, scope: Scope) -> str:
    if node._subquery_type == "table_arg":
        raise unsupported("asTable")
    query = f"(\n{scope.translation.within(scope, node._plan).query()}\n)"
    if node._subquery_type == "in":
        return f"(({', '.join(sql_of(one, scope) for one in node._in_subquery_values)}) IN {query})"
    return f"(EXISTS {query})" if node._subquery_type == "exists" else query


def _literal(node: Any, scope: Scope) -> str:
    sql = literal_sql(node)
    return f"({sql})" if sql.startswith(("-", "INTERVAL")) else sql


_FORMS: dict[type, Callable[[Any, Scope], str]] = {
    spark.LiteralExpression: _literal,
    spark.CaseWhen: _case,
    spark.SortOrder: _misplaced_order,
    spark.UnresolvedExtractValue: _extracted,
    spark.WindowExpression: _window,
    spark.SubqueryExpression: _subquery,
    spark.UnresolvedNamedLambdaVariable: lambda node, scope: scope.variables[node._name_parts[0]][0],
    **dict.fromkeys((spark.UnresolvedFunction, spark.CallFunction), lambda node, scope: calls.call_sql(node, scope)),
    **dict.fromkeys((spark.WithField, spark.DropField), lambda node, scope: structs.changed(node, scope)),
}
