"""Finding the source's column that a column of a streaming query is a copy of."""

from collections.abc import Sequence

from sqlglot import exp

from dq_assets.sql.lineage.streams import trace_streams
from dq_assets.sql.parse.parser import Subject


def copied_from(tree: exp.Query, branch: int, column: str) -> str | None:
    """The column of a streaming query's source that this one is, cast at most; else None."""
    name, path = column.lower(), trace_streams(tree, Subject("", None))[branch]
    for select, item in path.steps:
        if (name_here := _named_in(select, name, path.branches)) is None:
            return None
        name = name_here
        given = next((one for one in select.expressions if one.alias_or_name.lower() == name), None)
        own = ("", item.alias_or_name.lower())
        if item.alias_column_names or (select.parent and select.parent.alias_column_names):
            return None
        if given is None:
            if not any(one.is_star and one.text("table").lower() in own for one in select.expressions):
                return None
            continue
        value = given.unalias()
        value = value.this if isinstance(value, exp.Cast) else value
        if not isinstance(value, exp.Column) or value.table.lower() not in own:
            return None
        name = value.name.lower()
    return name


def _named_in(select: exp.Expr, name: str, branches: Sequence[exp.Expr]) -> str | None:
    """A UNION ALL takes its names from its first branch, and the others give their columns by position."""
    branch = next((one for one in branches if one.unnest() is select), None)
    union = branch and branch.parent
    while union and isinstance(union.parent, exp.Union):
        union = union.parent
    if not (isinstance(union, exp.Union) and isinstance(select, exp.Select)):
        return name
    first, own = ([one.alias_or_name.lower() for one in query.selects] for query in (union, select))
    if first == own:
        return name
    return own[first.index(name)] if name in first and len(first) == len(own) and "*" not in (*first, *own) else None
