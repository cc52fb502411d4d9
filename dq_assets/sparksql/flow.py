"""Where a value goes in a query whose names are resolved."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp


@dataclass
class Flow:
    tree: exp.Expr
    declared: Collection[str]
    """The columns of the result that a schema will cast."""

    def users(self, value: exp.Expr) -> Iterator[exp.Expr | str]:
        """What takes the value, past the choices, unions and subqueries that only pass it on.

        A string names a column of the result. Columns are matched by name, so some users may not be true ones.
        """
        waiting, seen = [value], set()
        while waiting:
            node = waiting.pop()
            if id(node) in seen:
                continue
            seen.add(id(node))
            if isinstance(node.parent, exp.Select):
                for reader in self._readers(node.parent, node.index or 0):
                    if isinstance(reader, exp.Column | exp.Subquery):
                        waiting.append(reader)
                    else:
                        yield reader
            elif node.parent and _passes_on(node.parent, node):
                waiting.append(node.parent)
            elif node.parent:
                yield node.parent

    def _readers(self, select: exp.Select, position: int) -> Iterator[exp.Expr | str]:
        """What stands for a column of this SELECT further out, and whatever compares its values on the way."""
        query: exp.Query = select
        while True:
            name = query.selects[position].alias_or_name if position < len(query.selects) else ""
            if query.args.get("group") or query.args.get("distinct") or isinstance(query, exp.Except | exp.Intersect):
                yield query
            if order := query.args.get("order"):
                yield from (one for one in order.find_all(exp.Column) if (one.table, one.name) == ("", name))
                yield from (key for key in order.expressions if key.this.name.lower() == "all")
            if not isinstance(query.parent, exp.SetOperation | exp.Subquery):
                break
            query = query.parent
        holder = query.parent
        if holder is None:
            yield name
        elif isinstance(holder, exp.CTE):
            for table in self._named[None, holder.alias]:
                renamed = table.alias_column_names[position : position + 1]
                yield from self._named[table.alias_or_name, renamed[0] if renamed else name]
        elif isinstance(holder, exp.From | exp.Join):
            yield from self._named[query.alias, name]
        else:
            yield query

    @cached_property
    def _named(self) -> dict[tuple[str | None, str], list[exp.Expr]]:
        """Each column by its table and its name, and each table by `None` and its name."""
        found: dict[tuple[str | None, str], list[exp.Expr]] = defaultdict(list)
        for node in self.tree.find_all(exp.Column, exp.Table):
            found[node.table if isinstance(node, exp.Column) else None, node.name].append(node)
        return found


def _passes_on(user: exp.Expr, value: exp.Expr) -> bool:
    if isinstance(user, exp.Case | exp.If):
        return value.arg_key != "this"
    return isinstance(user, exp.Paren | exp.Coalesce | exp.Alias)
