"""Finding and changing parts of syntax trees, in a time that does not depend on their size."""

from collections.abc import Sequence

from sqlglot import exp

_SHORT_CHAIN = 32


def cte_of(table: exp.Table) -> exp.CTE | None:
    """The WITH clause that a table reference means, if any."""
    if table.db:
        return None
    child: exp.Expr = table
    while parent := child.parent:
        if isinstance(parent, exp.With):
            visible = parent.expressions if parent.recursive else parent.expressions[: child.index]
        else:
            visible = parent.ctes if isinstance(parent, exp.Query) and not isinstance(child, exp.With) else []
        for cte in reversed(visible):
            if isinstance(cte, exp.CTE) and cte.alias.lower() == table.name.lower():
                return cte
        child = parent
    return None


def _put(parent: exp.Expr, key: str, index: int | None, node: exp.Expr) -> None:
    """As `parent.set`, which goes over the whole of a list in order to set one item."""
    if index is None:
        parent.set(key, node)
    else:
        items = parent.args[key]
        # This clears the hashes that are cached above it.
        parent.set(key, [node])
        parent.args[key], items[index], node.index = items, node, index


def swap(old: exp.Expr, new: exp.Expr) -> None:
    if old.parent and old.arg_key:
        _put(old.parent, old.arg_key, old.index, new)


def balanced(tree: exp.Expr) -> exp.Expr:
    """Regroups each long chain of AND, OR, || or UNION by halves. That keeps its order and its meaning."""
    waiting = [tree]
    while waiting:
        top = waiting.pop()
        links = [top]
        while _continues(links[-1].this, top):
            links.append(links[-1].this)
        if len(links) == 1:
            waiting += top.iter_expressions()
            continue
        operands = [links[-1].this, *(link.expression for link in reversed(links))]
        waiting += [*operands, *(part for part in top.iter_expressions() if part.arg_key not in ("this", "expression"))]
        if len(links) > _SHORT_CHAIN and not _may_recur(top):
            _join(top, operands, links[1:])
    return tree


def _continues(link: object, top: exp.Expr) -> bool:
    if not isinstance(top, exp.And | exp.Or | exp.DPipe | exp.Union) or type(link) is not type(top):
        return False
    return all(link.args.get(key) == top.args.get(key) for key in ("distinct", "by_name"))


def _may_recur(top: exp.Expr) -> bool:
    """The last side of a recursive UNION is not like the others."""
    clause = top.find_ancestor(exp.With) if isinstance(top, exp.Union) else None
    return bool(clause and clause.recursive)


def _join(link: exp.Expr, operands: Sequence[exp.Expr], spare: list[exp.Expr]) -> exp.Expr:
    middle = (len(operands) + 1) // 2
    for key, half in (("this", operands[:middle]), ("expression", operands[middle:])):
        joined = _join(spare.pop(), half, spare) if half[1:] else half[0]
        # DuckDB flattens the other kinds itself.
        link.set(key, exp.Paren(this=joined) if half[1:] and isinstance(link, exp.DPipe) else joined)
    return link


def branches_of(node: exp.Expr) -> list[exp.Expr]:
    """The queries that a set operation combines. A chain of the same kind of UNION counts as one operation."""
    branches, waiting, is_distinct = [], [node.expression, node.this], bool(node.args.get("distinct"))
    while waiting:
        side = waiting.pop()
        is_alike = type(side) is type(node) is exp.Union and bool(side.args.get("distinct")) == is_distinct
        if is_alike and not any(
            value for key, value in side.args.items() if key not in ("this", "expression", "distinct")
        ):
            waiting += [side.expression, side.this]
        else:
            branches.append(side)
    return branches
