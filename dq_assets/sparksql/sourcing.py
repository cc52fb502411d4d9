"""Which of a streaming query's columns hold text that its source's files did not write."""

from collections.abc import Mapping
from typing import Literal

from sqlglot import exp

from dq_assets.sparksql.casting import is_text
from dq_assets.sparksql.streams import StreamPath

Foreign = Literal["computed", "joined"]
"""Made from a typed value, or taken from another table."""


def foreign_columns(path: StreamPath, in_source: Mapping[str, Foreign]) -> dict[str, Foreign]:
    """By name, in a tree that is qualified and typed. `in_source` says the same of a source that is a view."""
    below = dict(in_source)
    for select, item in reversed(path.steps):
        joined = {join.this.alias_or_name for join in select.args.get("joins") or ()}
        joined = {*joined, select.args["from_"].this.alias_or_name} - {item.alias_or_name}
        found: dict[str, Foreign] = {}
        for projection in select.selects:
            columns = [one for one in projection.find_all(exp.Column) if not one.find_ancestor(exp.Predicate)]
            kinds = {below.get(column.name) for column in columns if column.table == item.alias_or_name}
            if "joined" in kinds or projection.find(exp.Select) or any(column.table in joined for column in columns):
                found[projection.alias_or_name] = "joined"
            elif "computed" in kinds or any(map(_prints_a_value, projection.find_all(exp.Cast))):
                found[projection.alias_or_name] = "computed"
        below = found
    return below


def _prints_a_value(cast: exp.Cast) -> bool:
    value = cast.this
    return cast.to.is_type(*exp.DataType.TEXT_TYPES) and not (is_text(value) or value.is_int or value == exp.null())
