"""Finding the source's column that a column of a streaming query is a copy of."""

from sqlglot import exp

from dq_assets.sql.lineage.streams import trace_stream
from dq_assets.sql.parse.parser import Subject


def copied_from(tree: exp.Query, column: str) -> str | None:
    """The column of a streaming query's source that this one is, cast at most; else None."""
    name = column.lower()
    for select, item in trace_stream(tree, Subject("", None)).steps:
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
