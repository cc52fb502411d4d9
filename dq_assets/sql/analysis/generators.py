"""Functions that give rows, such as explode."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sql.analysis import calls, expressions, selects
from dq_assets.sql.analysis.scopes import Column, Columns, Scope, shown_sql
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions import is_call
from dq_assets.sql.typed import constructors
from dq_assets.sql.typed.constructors import array, case, null, once, sql
from dq_assets.sql.typed.datatypes import BOOLEAN
from dq_assets.sql.typed.plans import Explode, Extend, Named, Plan
from dq_assets.sql.typed.values import Value


def generated(node: exp.Expr, scope: Scope, names: Sequence[str], is_outer: bool = False) -> tuple[Named, list[Column]]:
    """The column for each item with the array to explode, and the columns that a row then has."""
    entry, rows = calls.built(node, scope)
    if entry.kind != "generator":
        raise Invalid(f"takes rows from {shown_sql(node)}, which gives one value. Put explode around an array.")
    row = rows.type.item
    if names and len(names) != len(row.names):
        raise Invalid(f"gives {len(names)} name(s) to the {len(row.names)} column(s) of {shown_sql(node)}. Name each.")
    item = scope.compilation.column_for(rows, row)
    columns = [Column(name, constructors.field(item, at)) for at, name in enumerate(names or row.names)]
    return (item, or_null_row(rows) if is_outer or "outer" in entry.traits else rows), columns


def or_null_row(rows: Value) -> Value:
    def padded(items: Value) -> Value:
        has_rows = sql(BOOLEAN, "len(a) > 0", items, cluster="array_size(a) > 0")
        return case(has_rows, items, array([null(items.type.item)], items.type.item))

    return once(padded, rows)


def with_time_windows(select: exp.Select, scope: Scope) -> tuple[Scope, Callable[[Plan, Sequence[Value]], Plan]]:
    """A call of `window` gives each row the windows that it is in, as a column of that name.

    Returns the scope with that column, and what adds it to a plan, given the keys of GROUP BY.
    """
    clauses = filter(None, (select.args.get("group"), *select.expressions))
    own = (node for clause in clauses for node in clause.walk(prune=lambda node: isinstance(node, exp.Query)))
    found = list(dict.fromkeys(node for node in own if is_call(node, "time_window")))
    if not found:
        return scope, lambda plan, _: plan
    if found[1:]:
        raise Invalid("has two kinds of time window in one SELECT, which Spark does not allow. Use a subquery.")
    (item, items), [column] = generated(found[0], scope, ())
    is_session = is_call(found[0], "session")
    window = scope.compilation.column_for(column.value) if is_session else column.value

    def added(plan: Plan, keys: Sequence[Value]) -> Plan:
        plan = Explode(plan, selects.per_row(items, "a time window"), item)
        if not is_session:
            return plan
        others = [key for key in keys if window not in key.columns()]
        plan, [[merged]] = selects.staged(plan, [[_session(column.value, others)]], scope.compilation)
        return Extend(plan, [(window, merged)])

    kept = [one for one in scope.columns.listed if one.name.lower() != column.name]
    columns = Columns([*kept, replace(column, value=window, in_star=False)])
    return replace(scope, columns=columns, known={found[0]: window}), added


def _session(own: Value, keys: Sequence[Value]) -> Value:
    """A row's own session, merged with all of those keys that it meets."""
    given = {"own": own, "zero": constructors.integer(0)} | {f"k{at}": key for at, key in enumerate(keys)}
    by = f"PARTITION BY {', '.join(list(given)[1:])}"
    for name, formula in {
        "reach": f"max(own.end) OVER ({by} ORDER BY own.start ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)",
        "opened": f"max(if(own.start <= reach, NULL, own.start)) OVER ({by} ORDER BY own.start)",
        "merged": f"named_struct('start', opened, 'end', max(own.end) OVER ({by}, opened))",
    }.items():
        given[name] = expressions.value_over(formula, given)
    return given["merged"]
