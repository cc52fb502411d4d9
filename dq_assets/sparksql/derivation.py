"""Which columns each name in a query is made from, judged by names alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile

from sqlglot import exp

from dq_assets.sparksql.parsing import DqSpark, Subject
from dq_assets.sparksql.streams import trace_stream

_TAKES_A_PART = (exp.JSONExtract, exp.JSONExtractScalar, exp.FromJson, exp.Dot, exp.Bracket)


@dataclass(frozen=True)
class Derivation:
    """All names are in lower case."""

    name: str
    sources: frozenset[str]
    is_copy: bool
    """Whether it is one column under another name."""
    is_part: bool
    """Whether it is taken out of a column that holds more, such as JSON."""


def derivations(tree: exp.Query) -> Iterator[Derivation]:
    tables = {node.name.lower() for node in tree.find_all(exp.Table, exp.TableAlias)}
    tables |= {table.db.lower() for table in tree.find_all(exp.Table)}
    derived = partial(_derivation, tables)
    for select in tree.find_all(exp.Select):
        for column in select.expressions:
            for name in _names(column):
                yield derived(name, column.this if isinstance(column, exp.Alias | exp.Aliases) else column)
    for alias in tree.find_all(exp.TableAlias):
        inner = (alias.parent and alias.parent.this) or alias.parent or alias
        selects = inner.selects if isinstance(inner, exp.Query) and not inner.is_star else []
        for at, named in enumerate(alias.columns):
            yield derived(named.name, selects[at].unalias() if at < len(selects) else inner)
    for union in tree.find_all(exp.SetOperation):
        for left, right in zip(union.left.selects, union.right.selects, strict=False):
            yield from (derived(name, right.unalias()) for name in _names(left))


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


def _names(column: exp.Expr) -> list[str]:
    if isinstance(column, exp.Aliases):
        return [alias.name for alias in column.aliases]
    return [column.output_name or column.sql(DqSpark, normalize_functions="lower")]


def _derivation(tables: set[str], name: str, value: exp.Expr) -> Derivation:
    """A count, or a test, of a column does not give its values away."""
    shown = [
        node
        for node in value.walk(prune=lambda node: isinstance(node, exp.Count | exp.Predicate | exp.WindowSpec))
        if isinstance(node, exp.Column) and not _only_orders(node, value)
    ]
    # In `a.b`, the column is `b` if `a` is a table, and else it is `a`.
    paths = [[part.name.lower() for part in column.parts] for column in shown]
    paths = [[*dropwhile(tables.__contains__, path[:-1]), path[-1]] for path in paths]
    is_part = bool(value.find(*_TAKES_A_PART)) or any(len(path) > 1 for path in paths)
    is_copy = isinstance(value, exp.Column) and not is_part
    return Derivation(name.lower(), frozenset(path[0] for path in paths), is_copy, is_part)


def _only_orders(column: exp.Expr, within: exp.Expr) -> bool:
    node = column
    while node is not within and node.parent:
        if isinstance(node.parent, exp.Window) and node.arg_key != "this":
            return True
        node = node.parent
    return False
