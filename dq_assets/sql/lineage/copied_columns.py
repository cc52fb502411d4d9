"""Finding the source's column that a column of a streaming query is a copy of."""

import re
from collections.abc import Sequence

from sqlglot import exp

from dq_assets.spec.columns import SOURCE_FILE
from dq_assets.sql.lineage.streams import StreamPath, trace_streams
from dq_assets.sql.parse.parser import Subject

_FILE_PATH = re.compile(r"""(?i)(\)|_metadata"?\)?)(\."?file_path"?|\['file_path'\])$""")
"""That field of a `_metadata` that has been selected whole."""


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


def computed_as(path: StreamPath, column: str) -> exp.Expr | None:
    """What the query returns under this name, unless that is the source's own column of the name."""
    name = column
    renaming: exp.Expr | None = None
    for select, _ in path.steps:
        given: exp.Expr | None = next((one for one in select.selects if one.alias_or_name.lower() == name), None)
        if given is None:
            stars = (one.find(exp.Star) for one in select.expressions if one.is_star)
            if all(name in (one.name.lower() for one in star.args.get("except_") or ()) for star in stars if star):
                break
            continue
        value = given.unalias().unnest()
        value = value.this.unnest() if isinstance(value, exp.Cast) else value
        if column == SOURCE_FILE and _FILE_PATH.search(value.sql(comments=False)):
            return None
        if not isinstance(value, exp.Column):
            return given
        name, renaming = value.name.lower(), renaming or given
    return None if name == column else renaming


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
