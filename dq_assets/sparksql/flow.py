"""Where a value goes in a query whose names are resolved."""

from collections.abc import Iterator

from sqlglot import exp

_CHOICES = (exp.Paren, exp.Coalesce, exp.Case, exp.If)


def users(value: exp.Expr) -> Iterator[exp.Expr | None]:
    """What takes the value, past the choices, unions and subqueries that pass it on. None is the query's result.

    Columns are matched by name alone, so there may be more than the true ones.
    """
    waiting, seen = [value], set()
    while waiting:
        node = waiting.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        user = node.parent
        if isinstance(user, (*_CHOICES, exp.Alias)):
            waiting.append(user)
        elif not isinstance(user, exp.Select):
            yield user
        elif group := user.args.get("group"):
            yield group
        else:
            for reader in _readers(user, node.index or 0):
                if reader is None:
                    yield None
                else:
                    waiting.append(reader)


def _readers(select: exp.Select, position: int) -> Iterator[exp.Expr | None]:
    """The expressions that stand for a column of this SELECT further out."""
    query: exp.Query = select
    while True:
        name = query.selects[position].alias_or_name if position < len(query.selects) else ""
        if order := query.args.get("order"):
            yield from _columns(order, "", name)
        if not isinstance(query.parent, exp.SetOperation | exp.Subquery):
            break
        query = query.parent
    root, holder = query.root(), query.parent
    if holder is None:
        yield None
    elif isinstance(holder, exp.CTE):
        for table in root.find_all(exp.Table):
            if table.name == holder.alias:
                renamed = table.alias_column_names[position : position + 1]
                yield from _columns(root, table.alias_or_name, renamed[0] if renamed else name)
    elif isinstance(holder, exp.From | exp.Join):
        yield from _columns(root, query.alias, name)
    else:
        yield query


def _columns(tree: exp.Expr, table: str, name: str) -> Iterator[exp.Column]:
    return (column for column in tree.find_all(exp.Column) if (column.table, column.name) == (table, name))
