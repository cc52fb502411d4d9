"""Which columns of a query cut it into parts that can each be computed from the input's rows with the same value."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from sqlglot import exp

from dq_assets.sparksql.parsing import cte_of

_ACROSS_GROUPS = (exp.Rollup, exp.Cube, exp.GroupingSets)
_VOLATILE = (exp.Rand, exp.Randn, exp.Uniform, exp.Randstr, exp.Uuid, exp.TableSample, exp.CurrentTime)


class Cut(NamedTuple):
    """A stored table's column, in lower case."""

    table: str
    column: str


def cuts_of(query: exp.Query, inputs: Mapping[str, Mapping[str, Cut]]) -> dict[str, Cut]:
    """By the name of each such column. The query is qualified, and `inputs` has the cuts of what it reads.

    What is not known to be safe is left out. The caller sees to it that a cut's table is read in no other place.
    """
    if any(clause.recursive for clause in query.find_all(exp.With)):
        return {}
    reads = Counter(id(cte_of(table)) for table in query.find_all(exp.Table))
    return {name: cut for name in query.named_selects if (cut := _follow(query, name, inputs, reads))}


def _follow(node: exp.Expr, name: str, inputs: Mapping[str, Mapping[str, Cut]], reads: Counter[int]) -> Cut | None:
    if not isinstance(node, exp.Select) or node.named_selects.count(name) != 1:
        return None
    column = node.selects[node.named_selects.index(name)].unalias()
    if not isinstance(column, exp.Column) or not _keeps_apart(node, column):
        return None
    item = _unpadded_item(node, column.table)
    if item is None or any(map(item.args.get, ("pivots", "joins", "limit", "offset"))) or item.alias_column_names:
        return None
    if isinstance(item, exp.Subquery):
        return _follow(item.this, column.name, inputs, reads)
    if not isinstance(item, exp.Table):
        return None
    if (cte := cte_of(item)) is None:
        return inputs.get(item.name, {}).get(column.name)
    return _follow(cte.this, column.name, inputs, reads) if reads[id(cte)] == 1 and not cte.alias_column_names else None


def _keeps_apart(select: exp.Select, column: exp.Column) -> bool:
    """Whether rows that differ in it never meet. A GROUP BY must have it, as it is selected outside any aggregate."""
    group, distinct = select.args.get("group"), select.args.get("distinct")
    if any(map(select.args.get, ("limit", "offset", "pivots"))) or (distinct and distinct.args.get("on")):
        return False
    if group and (group.find(*_ACROSS_GROUPS) or any(map(group.args.get, ("rollup", "cube", "grouping_sets")))):
        return False
    windows = (window for window in select.find_all(exp.Window) if window.parent_select is select)
    return all(column in (window.args.get("partition_by") or ()) for window in windows)


def _unpadded_item(select: exp.Select, alias: str) -> exp.Expr | None:
    """The item of the FROM clause, unless a join may give NULL in place of its rows."""
    joins = select.args.get("joins") or ()
    if not select.args.get("from_") or any(join.side in ("RIGHT", "FULL") or join.method for join in joins):
        return None
    inner = (join.this for join in joins if not join.side and join.kind in ("", "INNER", "CROSS"))
    return next((item for item in (select.args["from_"].this, *inner) if item.alias_or_name == alias), None)


def is_volatile(query: exp.Query) -> bool:
    """Whether it uses chance. A function that is not known and takes no argument may, or may tell the time."""
    unknown = query.find_all(exp.Anonymous)
    return bool(query.find(*_VOLATILE)) or any(not one.expressions or one.name.lower() == "shuffle" for one in unknown)
