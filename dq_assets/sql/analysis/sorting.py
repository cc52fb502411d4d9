"""ORDER BY, LIMIT and OFFSET."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sql.analysis import expressions, windows
from dq_assets.sql.analysis.keys import canonical
from dq_assets.sql.analysis.scopes import Column, Columns, Scope, only_with
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.calls import labelled
from dq_assets.sql.typed.constants import constant
from dq_assets.sql.typed.constructors import either
from dq_assets.sql.typed.ordering import sort_key
from dq_assets.sql.typed.plans import Plan, Sort
from dq_assets.sql.typed.values import Dual, Value

Keys = list[tuple[Value, str]]


def keys_of(node: exp.Expr, columns: Sequence[Column], scope: Scope) -> Keys:
    """`columns` are the query's own."""
    order = node.args.get("order") or node.args.get("sort")
    scope = replace(scope, preferred=Columns([replace(column, table=()) for column in columns]))
    keys: Keys = []
    for key in order.expressions if order else ():
        way = windows.direction(key)
        if is_all(key.this) and "all" not in scope.preferred.by_name:
            keys += [(column.value, way) for column in columns]
        else:
            keys.append((at_position(key.this, columns, "ORDER BY") or expressions.value_of(key.this, scope), way))
    return keys


def is_all(node: exp.Expr) -> bool:
    is_word = isinstance(node, exp.Var) or (
        isinstance(node, exp.Column) and not node.table and not node.this.args.get("quoted")
    )
    return is_word and node.name.upper() == "ALL"


def at_position(node: exp.Expr, columns: Sequence[Column], clause: str) -> Value | None:
    node = node.unnest() if isinstance(node, exp.Paren) else node
    if not (isinstance(node, exp.Literal) and not node.is_string and node.name.lstrip("-").isdigit()):
        return None
    if not 0 < int(node.name) <= len(columns):
        raise Invalid(f"has {clause} {node.name}, but selects {len(columns)} column(s). Name the column.")
    return columns[int(node.name) - 1].value


def sorted_by(plan: Plan, keys: Keys, node: exp.Expr, scope: Scope) -> Plan:
    limit, offset = (_count(node.args.get(clause), scope) for clause in ("limit", "offset"))
    if not keys and limit is None and not offset:
        return plan
    # With no limit, the order decides no row's fate.
    sortable = (sort_key(_signless(value), lenient=limit is None and not offset) for value, _ in keys)
    plan, columns = scope.compilation.computed(
        plan, (labelled(key, "that kind of key in ORDER BY") for key in sortable)
    )
    ways: dict[Value, str] = {}
    for column, (_, way) in zip(columns, keys, strict=True):
        ways.setdefault(column, way)
    return Sort(plan, list(ways.items()), limit, offset or 0)


def _signless(key: Value) -> Value:
    """Sail puts -0.0 before 0.0."""
    return either(key, canonical(key)) if key.type.is_float and not isinstance(key.op, Dual) else key


def _count(clause: exp.Expr | None, scope: Scope) -> int | None:
    if clause is None:
        return None
    only_with(clause, "expression")
    if is_all(clause.expression):
        return None
    return count_of(expressions.value_of(clause.expression, scope), clause.key.upper())


def count_of(value: Value, clause: str) -> int:
    count = constant(value, f"a {clause}")
    if type(count) is not int or count < 0:
        raise Invalid(f"has {clause} {count}. Give it a whole number that is not negative.")
    return count
