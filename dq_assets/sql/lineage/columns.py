"""Which columns of its inputs each column of a query may have its values from.

The answer errs on one side only. What is not understood may come from any column that the query can reach.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from sqlglot import exp

from dq_assets.sql.functions import is_call
from dq_assets.sql.parse.dialect import as_written
from dq_assets.sql.parse.parser import cte_of, stored_tables
from dq_assets.sql.parse.pipes import PIPED

Path = tuple[str | None, ...]
"""The keys that lead into a struct, a map or JSON. None is any key, or any item of an array."""

# Each of these gives a value that is made from its arguments, and from nothing else.
_OF_ARGUMENTS = (
    *(exp.Func, exp.Binary, exp.Unary, exp.Literal, exp.RawString, exp.HexString, exp.Null, exp.Boolean, exp.Var),
    *(exp.Interval, exp.Tuple, exp.Distinct, exp.Order, exp.Ordered, exp.Filter, exp.Where, exp.WithinGroup),
    *(exp.IgnoreNulls, exp.RespectNulls, exp.Slice),
)
_TELLS_NO_VALUE = (exp.Predicate, exp.DataType)
_COUNTS_OR_TESTS = ("count", "exists", "forall", "like", "ilike", "rlike", "regexp", "regexp_like")
_KEY = re.compile(r"\.?([\w -]+)|\['([^']*)'\]|\[(?:\d+|\*)\]|\.?`([^`]*)`")
_NAMES_COLUMNS_IN_TEXT = ("columns", "identifier", "unpack")
_CLAUSES = {
    *("with_", "expressions", "from_", "joins", "laterals", "distinct", "where", "group", "having", "qualify"),
    *("windows", "order", "sort", "cluster", "distribute", "limit", "offset", "sample", "this", "expression"),
    *("alias", "db", "catalog"),
}
_WIDEST = 50_000


@dataclass(frozen=True)
class Source:
    """All names are in lower case."""

    table: str
    column: str | None
    """None is any column."""
    path: Path = ()
    is_copy: bool = True
    """Whether the value is just what stands there, and not computed from it."""
    is_certain: bool = True
    """If not, it only could not be ruled out."""

    def part(self, path: Path) -> "Source":
        """Of a computed value, it is unknown which part of its source that has."""
        if self.is_copy:
            return replace(self, path=self.path + path)
        return replace(self, path=(*self.path, None)) if path and self.path[-1:] != (None,) else self


Sources = frozenset[Source]


@dataclass(frozen=True)
class Column:
    name: str
    sources: Sources


class _Unnamed(Column):
    """A column with no alias, to which an engine may give any name."""


@dataclass(frozen=True)
class Gap:
    """Any number of columns whose names are unknown."""

    table: str | None = None
    """The one whose columns of the same names they are."""
    sources: Sources = frozenset()
    """What else any of them may come from."""
    excluded: frozenset[str] = frozenset()

    def sources_of(self, name: str | None) -> Sources:
        if name in self.excluded:
            return frozenset()
        return self.sources.union([Source(self.table, name, is_certain=name is not None)] if self.table else ())


@dataclass(frozen=True)
class Lineage:
    """The columns of a table or a query, in order."""

    items: tuple[Column | Gap, ...]

    @classmethod
    def of_table(cls, table: str, leading: Sequence[str], others: Sequence[str] = ()) -> "Lineage":
        """The `others` are in unknown positions, and there may be more."""
        names = [*leading, *others]
        columns = [Column(name, frozenset([Source(table, name)])) for name in names]
        return cls((*columns[: len(leading)], Gap(), *columns[len(leading) :], Gap(table, excluded=frozenset(names))))

    @classmethod
    def by_name(cls, parts: Sequence["Lineage"]) -> "Lineage":
        """Of a table whose rows come from any of these, with the columns matched by their names."""
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for part in parts for name in part.named)
        columns = (Column(name, _joined(part.sources_of(name) for part in parts)) for name in names)
        others = (item for part in parts for item in part.items if isinstance(item, Gap | _Unnamed))
        return cls((Gap(), *columns, *others))

    @cached_property
    def named(self) -> dict[str, Sources]:
        found: dict[str, Sources] = {}
        for column in (item for item in self.items if isinstance(item, Column)):
            found[column.name] = found.get(column.name, frozenset()) | column.sources
        return found

    @cached_property
    def everything(self) -> Sources:
        return _of_any(self.items)

    def sources_of(self, name: str) -> Sources:
        """A known column rules out a namesake in a gap, since the name would then be ambiguous."""
        if name in self.named:
            return self.named[name]
        unnamed = _of_any(item for item in self.items if isinstance(item, _Unnamed))
        return unnamed.union(*(item.sources_of(name) for item in self.items if isinstance(item, Gap)))


def lineage_of(
    query: exp.Query, read: Callable[[exp.Table], Lineage], stops_at: tuple[type[exp.Expr], ...] = ()
) -> Lineage:
    """`read` gives the columns of each stored table or view. A node of a kind that it `stops_at` has no source."""
    tracer = _Tracer(read, _joined(read(table).everything for table in stored_tables(query)), stops_at)
    try:
        return tracer.query(query, None)
    except RecursionError:
        return tracer.unknown


@dataclass(frozen=True)
class _Scope:
    outer: "_Scope | None"
    tables: list[tuple[exp.Expr, Lineage]] = field(default_factory=list)
    row: Lineage = Lineage(())
    """What `*` stands for."""
    aliases: dict[str, Sources] = field(default_factory=dict)
    """The earlier columns of the same SELECT."""
    parameters: frozenset[str] = frozenset()
    """Those of a lambda. They have the values of the function's other arguments, which count anyway."""

    def called(self, names: Sequence[str]) -> list[Lineage]:
        return [
            lineage
            for node, lineage in self.tables
            if names and list(names) in ([_alias(node)], [node.text("db").lower(), _alias(node)])
        ]

    def resolve(self, names: Sequence[str]) -> Sources:
        """In `a.b`, the column is `b` if `a` is a table, and else it is `a`."""
        first, *rest = names
        readings = [(one, at) for at in range(1, len(names)) for one in self.called(names[:at])]
        if first in self.row.named or not readings:
            readings.append((self.row, 0))
        found = {source.part(tuple(names[at + 1 :])) for one, at in readings for source in one.sources_of(names[at])}
        found.update(source.part(tuple(rest)) for source in self.aliases.get(first, ()))
        if not any(names[at] in one.named for one, at in readings):
            # The name of a table is its whole row.
            found.update(*(one.everything for one in self.called(names)))
            found.update(self.outer.resolve(names) if self.outer else ())
        return frozenset(found)


@dataclass
class _Tracer:
    read: Callable[[exp.Table], Lineage]
    anything: Sources
    stops_at: tuple[type[exp.Expr], ...]
    _ctes: dict[int, Lineage] = field(default_factory=dict)
    _scopes: dict[int, _Scope] = field(default_factory=dict)

    @property
    def unknown(self) -> Lineage:
        return Lineage((Gap(sources=self.anything),))

    def query(self, node: exp.Expr, outer: _Scope | None) -> Lineage:
        branches = []
        while True:
            for cte in node.ctes if isinstance(node, exp.Query) else ():
                self._ctes[id(cte)] = _renamed(self.query(cte.this, outer), cte.alias_column_names)
            if not (isinstance(node, exp.SetOperation) and _has_only(node, _CLAUSES)):
                break
            branches.append(node.expression)
            node = node.this
        found = self._select(node, outer) if isinstance(node, exp.Select) else self._table(node, _Scope(outer))
        for branch in branches:
            found = _united(found, self.query(branch, outer))
        return found

    def _select(self, select: exp.Select, outer: _Scope | None) -> Lineage:
        if not _has_only(select, _CLAUSES):
            return self.unknown
        scope = self._scopes[id(select)] = self._reading(select, outer)
        items = [item for column in select.expressions for item in self._selected(column, scope)]
        return Lineage(tuple(items)) if len(items) < _WIDEST else self.unknown

    def _reading(self, select: exp.Select, outer: _Scope | None) -> _Scope:
        scope = _Scope(outer)
        for clause in filter(None, [select.args.get("from_"), *(select.args.get("joins") or ())]):
            scope = self._joining(scope, clause.this, clause)
        for lateral in select.args.get("laterals") or ():
            scope = self._joining(scope, lateral, lateral)
        return scope

    def _joining(self, scope: _Scope, node: exp.Expr, clause: exp.Expr) -> _Scope:
        if isinstance(clause, exp.Join) and clause.is_semi_or_anti_join:
            return scope
        added, shared = self._table(node, scope), list[Column | Gap]()
        if clause.args.get("using") or clause.args.get("method"):
            names = [one.name.lower() for one in clause.args.get("using") or ()]
            # Such a join moves columns, so none is known by its position.
            shared = [Gap(), *(Column(name, scope.row.sources_of(name) | added.sources_of(name)) for name in names)]
        row = Lineage((*shared, *scope.row.items, *added.items, *shared[:1]))
        # A pipe hands on the names of the tables before it.
        piped = self._scopes.get(id(node.this)) if node.alias == PIPED else None
        scope = replace(scope, tables=[*scope.tables, (node, added), *(piped.tables if piped else ())], row=row)
        for lateral in node.args.get("laterals") or ():
            scope = self._joining(scope, lateral, lateral)
        return scope

    def _table(self, node: exp.Expr, scope: _Scope) -> Lineage:
        names = node.alias_column_names
        if not _has_only(node, _CLAUSES - {"joins"} | {"pivots", "view", "outer"}):
            return self.unknown
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            # A recursive WITH reads itself before it is known.
            found = self._ctes.get(id(cte), self.unknown) if (cte := cte_of(node)) else self.read(node)
        elif isinstance(node, exp.Subquery | exp.Lateral) and isinstance(node.this, exp.Query):
            found = self.query(node.this, scope)
        elif isinstance(node, exp.Table | exp.Lateral | exp.Values | exp.Unnest):
            given = _joined(self._value(one, scope) for one in filter(None, [node.this, *node.expressions]))
            given = given if _name(node.this) == "explode" and len(names) == 1 else _computed(given)
            found = Lineage((*(Column(name.lower(), given) for name in names), Gap(sources=_computed(given))))
        else:
            return self.unknown
        found = _renamed(found, names)
        for pivot in node.args.get("pivots") or ():
            found = _renamed(self._pivoted(found, pivot, node), pivot.alias_column_names)
        return found

    def _pivoted(self, rows: Lineage, pivot: exp.Pivot, table: exp.Expr) -> Lineage:
        scope, turned = _Scope(None, [(table, rows)], rows), [*pivot.expressions, *pivot.fields]
        if not all(isinstance(one, exp.In) and one.expressions for one in pivot.fields):
            return self.unknown
        read = [one for listed in pivot.fields for one in listed.expressions] if pivot.unpivot else pivot.expressions
        values = _computed(_joined(self._value(one, scope) for one in read))
        made = [Column(name, values) for name in _identifiers(pivot.expressions)]
        made += [Column(name, frozenset()) for name in _identifiers(one.this for one in pivot.fields)]
        used = {column.name.lower() for one in turned for column in one.find_all(exp.Column)}
        return Lineage((Gap(), *_without(rows, used), *(made if pivot.unpivot else ()), Gap(sources=_doubted(values))))

    def _selected(self, column: exp.Expr, scope: _Scope) -> Iterator[Column | Gap]:
        value = column.this if isinstance(column, exp.Alias | exp.Aliases) else column
        if isinstance(star := value.this if isinstance(value, exp.Column) else value, exp.Star):
            prefix = [part.name.lower() for part in value.parts[:-1]] if isinstance(value, exp.Column) else []
            tables = scope.called(prefix) if prefix else [scope.row]
            left_out = star.args.get("except_") or ()
            if len(tables) == 1 and _has_only(star, {"except_"}) and not any(one.text("table") for one in left_out):
                yield from _without(tables[0], {one.name.lower() for one in left_out})
                return
        sources = self._value(value, scope)
        if isinstance(column, exp.Aliases):
            names, sources = [alias.name for alias in column.aliases], _computed(sources)
        elif any(map(_may_give_several, value.walk(prune=lambda node: isinstance(node, exp.Query)))):
            yield Gap(sources=_doubted(sources))
            names = [column.alias] if column.alias else []
        elif isinstance(column, exp.Alias | exp.Column):
            names = [column.output_name]
        else:
            yield _Unnamed((column.output_name or as_written(column)).lower(), sources)
            return
        for name in map(str.lower, names):
            scope.aliases[name] = sources
            yield Column(name, sources)

    def _value(self, value: exp.Expr, scope: _Scope) -> Sources:
        """In a loop, for a sum may have thousands of terms."""
        found: set[Source] = set()
        waiting: list[tuple[exp.Expr, _Scope, Path, bool]] = [(value, scope, (), True)]
        while waiting:
            node, scope, path, is_copy = waiting.pop()
            sources, arguments = frozenset[Source](), list[exp.Expr]()
            if (keys := _keys_taken(node)) is not None:
                waiting.append((node.expressions[0] if _name(node) else node.this, scope, keys + path, is_copy))
                arguments = node.expressions if isinstance(node, exp.Bracket) else []
            elif isinstance(node, exp.Column) and not node.is_star:
                sources = scope.resolve([part.name.lower() for part in node.parts]) or self._unresolved(node, scope)
            elif isinstance(node, exp.Identifier):
                sources = sources if node.name.lower() in scope.parameters else scope.resolve([node.name.lower()])
            elif isinstance(node, exp.Lambda):
                scope = replace(scope, parameters=scope.parameters.union(_identifiers(node.expressions)))
                arguments = [node.this]
            elif isinstance(node, (*_TELLS_NO_VALUE, *self.stops_at)) or _name(node) in _COUNTS_OR_TESTS:
                continue
            elif isinstance(node, exp.Query):
                sources = _computed(_joined(map(_sources, self.query(node, scope).items)))
            elif isinstance(node, exp.Window | exp.Alias):
                arguments = [node.this]
            elif isinstance(node, exp.PropertyEQ) and isinstance(node.this, exp.Identifier):
                arguments = [node.expression]
            else:
                arguments = list(node.iter_expressions())
                if not isinstance(node, _OF_ARGUMENTS) or _name(node) in _NAMES_COLUMNS_IN_TEXT:
                    sources = self.anything
            parts = frozenset(source.part(path) for source in sources)
            found |= parts if is_copy else _computed(parts)
            waiting += [(one, scope, (None,) if path else (), False) for one in arguments]
        return frozenset(found)

    def _unresolved(self, column: exp.Column, scope: _Scope | None) -> Sources:
        """A name with no source is that of a constant, or else one that the engine gives and this module does not."""
        names = {part.name.lower() for part in column.parts}
        while scope:
            if names & {*scope.row.named, *scope.aliases}:
                return frozenset()
            scope = scope.outer
        return self.anything


def _keys_taken(node: exp.Expr) -> Path | None:
    """If the node gives its first argument, or a part of that."""
    if isinstance(node, exp.Paren) or (_name(node) == "from_json" and node.expressions):
        return ()
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return (node.name.lower(),)
    if isinstance(node, exp.Bracket):
        return tuple(key.name.lower() if key.is_string else None for key in node.expressions)
    if isinstance(node, exp.Slice):
        return _json_keys(node.expression.name)
    if _name(node) == "get_json_object" and len(node.expressions) == 2 and node.expressions[1].is_string:
        return _json_keys(node.expressions[1].name.removeprefix("$"))
    return (None,) if _name(node) == "explode" and len(node.expressions) == 1 else None


def _json_keys(path: str) -> Path | None:
    steps = list(_KEY.finditer(path))
    if "".join(step[0] for step in steps) != path:
        return None
    return tuple(step[step.lastindex].strip().lower() if step.lastindex else None for step in steps)


def _united(left: Lineage, right: Lineage) -> Lineage:
    """By position, which is known up to the first gap of either side, and from the last."""
    ours, theirs = left.items, right.items
    first = min(len(_leading(ours)), len(_leading(theirs)))
    last = min(len(_leading(ours[first:][::-1])), len(_leading(theirs[first:][::-1])))
    between, items = _of_any(theirs[first : len(theirs) - last]), []
    for at, item in enumerate(ours):
        position = at if at < first else at - len(ours) if at >= len(ours) - last else None
        items.append(
            replace(item, sources=item.sources | (between if position is None else _sources(theirs[position])))
        )
    return Lineage(tuple(items))


def _renamed(lineage: Lineage, names: Sequence[str]) -> Lineage:
    """As in `t(a, b)`, which names columns by position."""
    if not names:
        return lineage
    known = _leading(lineage.items)[: len(names)]
    rest = lineage.items[len(known) :]
    columns = [Column(name.lower(), one.sources) for name, one in zip(names, known, strict=False)]
    if unplaced := names[len(known) :]:
        sources = _of_any(rest)
        return Lineage((*columns, *(Column(name.lower(), sources) for name in unplaced), Gap(sources=sources)))
    return Lineage((*columns, *rest))


def _without(lineage: Lineage, names: set[str]) -> Iterator[Column | Gap]:
    for item in lineage.items:
        if isinstance(item, Gap):
            yield replace(item, excluded=item.excluded | names)
        elif item.name not in names:
            yield item


def _leading(items: Sequence[Column | Gap]) -> list[Column | Gap]:
    return list(takewhile(lambda item: isinstance(item, Column), items))


def _sources(item: Column | Gap) -> Sources:
    return item.sources if isinstance(item, Column) else item.sources_of(None)


def _of_any(items: Iterable[Column | Gap]) -> Sources:
    return _doubted(_joined(map(_sources, items)))


def _joined(sources: Iterable[Sources]) -> Sources:
    return frozenset[Source]().union(*sources)


def _computed(sources: Sources) -> Sources:
    return frozenset(replace(source, is_copy=False) for source in sources)


def _doubted(sources: Sources) -> Sources:
    return frozenset(replace(source, is_copy=False, is_certain=False) for source in sources)


def _may_give_several(node: exp.Expr) -> bool:
    if isinstance(node, exp.Star):
        return _name(node.parent or node) not in ("count", "struct")
    is_one = _name(node) == "explode" and isinstance(node.parent, exp.Alias)
    return (is_call(node, "generator") and not is_one) or _name(node) in _NAMES_COLUMNS_IN_TEXT


def _name(node: exp.Expr) -> str:
    """Of a function."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def _alias(table: exp.Expr) -> str:
    pivots = table.args.get("pivots")
    return str((pivots and pivots[-1].alias) or table.alias_or_name).lower()


def _identifiers(nodes: Iterable[exp.Expr]) -> list[str]:
    return [name.name.lower() for node in nodes for name in node.find_all(exp.Identifier)]


def _has_only(node: exp.Expr, clauses: set[str]) -> bool:
    return all(key in clauses or not given for key, given in node.args.items())
