"""Functions that give rows, such as explode."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sparksql import building
from dq_assets.sparksql.analysis import calls
from dq_assets.sparksql.analysis.scopes import Column, Columns, Scope, shown_sql
from dq_assets.sparksql.building import array, case, null, once, sql
from dq_assets.sparksql.datatypes import BOOLEAN
from dq_assets.sparksql.functions import is_call
from dq_assets.sparksql.plans import Named
from dq_assets.sparksql.problems import Invalid
from dq_assets.sparksql.values import Value


def generated(node: exp.Expr, scope: Scope, names: Sequence[str], is_outer: bool = False) -> tuple[Named, list[Column]]:
    """The column for each item with the array to explode, and the columns that a row then has."""
    entry, rows = calls.built(node, scope)
    if entry.kind != "generator":
        raise Invalid(f"takes rows from {shown_sql(node)}, which gives one value. Put explode around an array.")
    row = rows.type.item
    if names and len(names) != len(row.names):
        raise Invalid(f"gives {len(names)} name(s) to the {len(row.names)} column(s) of {shown_sql(node)}. Name each.")
    item = scope.compilation.column_for(rows, row)
    columns = [Column(name, building.field(item, at)) for at, name in enumerate(names or row.names)]
    return (item, or_null_row(rows) if is_outer or "outer" in entry.traits else rows), columns


def or_null_row(rows: Value) -> Value:
    def padded(items: Value) -> Value:
        has_rows = sql(BOOLEAN, "len(a) > 0", items, cluster="array_size(a) > 0")
        return case(has_rows, items, array([null(items.type.item)], items.type.item))

    return once(padded, rows)


def with_time_windows(select: exp.Select, scope: Scope) -> tuple[Scope, list[Named]]:
    """A call of `window` gives each row the windows that it is in, as a column of that name."""
    own = (
        node
        for clause in (select.args.get("group"), *select.expressions)
        if clause
        for node in clause.find_all(exp.Anonymous)
    )
    found = list(dict.fromkeys(node for node in own if is_call(node, "time_window") and node.parent_select is select))
    if not found:
        return scope, []
    if found[1:]:
        raise Invalid("has two kinds of time window in one SELECT, which Spark does not allow. Use a subquery.")
    step, [column] = generated(found[0], scope, ())
    columns = Columns(
        [*(one for one in scope.columns.listed if one.name.lower() != column.name), replace(column, in_star=False)]
    )
    return replace(scope, columns=columns, known={found[0]: column.value}), [step]
