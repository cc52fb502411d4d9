"""Where a value goes in a query whose names are resolved."""

from collections.abc import Iterator

from sqlglot import exp


def users(value: exp.Expr) -> Iterator[exp.Expr | str]:
    """What takes the value, past the choices, unions and subqueries that only pass it on.

    A string names a column of the result. Columns are matched by name, so there may be more users than the true ones.
    """
    waiting, seen = [value], set()
    while waiting:
        node = waiting.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node.parent, exp.Select):
            for reader in _readers(node.parent, node.index or 0):
                if isinstance(reader, exp.Column | exp.Subquery):
                    waiting.append(reader)
                else:
                    yield reader
        elif node.parent and _passes_on(node.parent, node):
            waiting.append(node.parent)
        elif node.parent:
            yield node.parent


def _passes_on(user: exp.Expr, value: exp.Expr) -> bool:
    if isinstance(user, exp.Case | exp.If):
        return value.arg_key != "this"
    return isinstance(user, exp.Paren | exp.Coalesce | exp.Alias)


def _readers(select: exp.Select, position: int) -> Iterator[exp.Expr | str]:
    """What stands for a column of this SELECT further out, and whatever compares its values on the way."""
    query: exp.Query = select
    while True:
        name = query.selects[position].alias_or_name if position < len(query.selects) else ""
        if query.args.get("group") or query.args.get("distinct") or isinstance(query, exp.Except | exp.Intersect):
            yield query
        if order := query.args.get("order"):
            yield from _columns(order, "", name)
            yield from (key for key in order.expressions if key.this.name.lower() == "all")
        if not isinstance(query.parent, exp.SetOperation | exp.Subquery):
            break
        query = query.parent
    root, holder = query.root(), query.parent
    if holder is None:
        yield name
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
