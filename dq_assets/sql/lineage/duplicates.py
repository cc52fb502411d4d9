"""The two ways in which a SELECT keeps the first row of each key, and drops its duplicates."""

import re

from sqlglot import exp

_UNORDERED = re.compile(r"(?i)\border\s+by\s+null\b")


def keeps_first(select: exp.Expr) -> bool:
    """Whether it has `QUALIFY row_number() OVER (PARTITION BY ... ORDER BY NULL) = 1`."""
    test = qualify.this.unnest() if (qualify := select.args.get("qualify")) else None
    if not (isinstance(test, exp.EQ) and test.right == exp.Literal.number(1)):
        return False
    window = test.left.unnest()
    order = window.args.get("order") if isinstance(window, exp.Window) else None
    is_unordered = order is not None and [type(key.this) for key in order.expressions] == [exp.Null]
    return is_unordered and window.this.name.lower() == "row_number"


def may_keep_first(sql: str) -> bool:
    """As far as a query's text shows."""
    return bool(_UNORDERED.search(sql))


def drops_duplicates(select: exp.Expr) -> bool:
    """Whether it does so in just one of the two ways."""
    if distinct := select.args.get("distinct"):
        return isinstance(select, exp.Select) and not (distinct.args.get("on") or select.args.get("qualify"))
    return keeps_first(select)
