"""The columns that `*`, `t.*` and `a_struct.*` stand for."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.spec.columns import RESCUED
from dq_assets.sql.analysis import expressions
from dq_assets.sql.analysis.scopes import Column, Columns, Scope, UnknownColumn, only_with, shown_sql
from dq_assets.sql.errors import Invalid
from dq_assets.sql.typed import constructors
from dq_assets.sql.typed.values import Value


def is_star(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) or (isinstance(node, exp.Column | exp.Dot) and node.is_star)


def expanded(node: exp.Expr, scope: Scope) -> list[Column]:
    star = node.expression if isinstance(node, exp.Dot) else node.this if isinstance(node, exp.Column) else node
    only_with(star, "except_", "replace")
    columns = _all(node, scope)
    for left_out in star.args.get("except_") or ():
        if not isinstance(left_out, exp.Column) or left_out.is_star:
            raise Invalid(f"has {shown_sql(left_out)} in the EXCEPT of a *. List the names of columns there.")
        columns = _without(columns, [part.name for part in left_out.parts])
    for given in star.args.get("replace") or ():
        [kept, changed] = (
            [one for one in columns if (one.name.lower() == given.alias.lower()) == is_it] for is_it in (False, True)
        )
        if not changed:
            raise UnknownColumn(given.alias, [one.name for one in kept])
        value = expressions.value_of(given.this, scope)
        columns = [replace(one, value=value) if one in changed else one for one in columns]
    return columns


def _all(node: exp.Expr, scope: Scope) -> list[Column]:
    listed = [column for column in scope.columns.listed if column.in_star]
    if isinstance(node, exp.Star):
        return [column for column in listed if not column.needs_table]
    if isinstance(node, exp.Column):
        parts = [part.name for part in node.parts[:-1]]
        prefix = tuple(map(str.lower, parts))
        if own := [column for column in listed if column.table[-len(prefix) :] == prefix]:
            return own
        value = expressions.named(parts, scope)
    else:
        value = expressions.value_of(node.this, scope)
    if value.type.kind != "STRUCT":
        raise Invalid(
            f"has {shown_sql(node)}, which is of a {value.type}, and not of a table or a struct. Name columns."
        )
    return _fields(value)


def _fields(value: Value) -> list[Column]:
    return [Column(name, constructors.field(value, at)) for at, name in enumerate(value.type.names)]


def _without(columns: Sequence[Column], parts: Sequence[str]) -> list[Column]:
    if (found := Columns([replace(one, needs_table=False) for one in columns]).find(parts)) is None:
        if parts[-1].lower() == RESCUED:
            # Lakeflow pipelines leave it out, and here a table may not have it.
            return list(columns)
        raise UnknownColumn(parts[-1], [one.name for one in columns])
    value, fields = found
    name = parts[len(parts) - len(fields) - 1].lower()
    at = next(at for at, one in enumerate(columns) if one.value == value and one.name.lower() == name)
    if not fields:
        return [*columns[:at], *columns[at + 1 :]]
    rest = constructors.struct((one.name, one.value) for one in _without(_fields(value), fields))
    return [*columns[:at], replace(columns[at], value=rest), *columns[at + 1 :]]
