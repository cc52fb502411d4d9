"""What the names in an expression stand for."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from sqlglot import exp

from dq_assets.spec.columns import RESCUED
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.lineage.untyped_text import is_choice, like
from dq_assets.sql.typed.constructors import null
from dq_assets.sql.typed.datatypes import STRING, Type
from dq_assets.sql.typed.plans import Clause, Extend, Named, Plan
from dq_assets.sql.typed.values import Conversion, Dual, Ref, Sql, Value

MODIFIERS: tuple[type[exp.Expr], ...] = (exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)
"""What may follow a call."""
SORTING = ("order", "sort", "cluster", "distribute", "limit", "offset")
"""What may follow a query. DISTRIBUTE BY and CLUSTER BY only tune Spark."""
_LONGEST_CHAIN = 20


@dataclass(frozen=True)
class Column:
    name: str
    value: Value
    table: tuple[str, ...] = ()
    """What it may be prefixed with, in lower case."""
    needs_table: bool = False
    """As one side's column of a USING, which is no part of a bare `*`."""
    in_star: bool = True


@dataclass(frozen=True)
class Rows:
    plan: Plan
    columns: Sequence[Column]


class UnknownColumn(Invalid):
    def __init__(self, name: str, known: Iterable[str]) -> None:
        super().__init__(name)
        self.name, self.known = name, list(known)


@dataclass
class Compilation:
    """What all the parts of one query share."""

    read: Callable[[exp.Table, "Compilation"], Rows] | None = None
    """Gives a stored table or a view."""
    streamed_branches: Container[int] = ()
    """The ids of the branches of UNION ALL through which the rows stream. The others only have a say in the types."""
    streaming_readers: Mapping[int, exp.Expr] = field(default_factory=dict)
    """By the id of each WITH clause through which the rows stream, the reference that takes them on."""
    deduplicating: exp.Select | None = None
    """The SELECT that drops the duplicates of the rows that stream. It keeps them all, for the caller sees to that."""
    keyed: Rows | None = None
    """The rows that reach it, with only their keys."""
    group_keys: list[Value] = field(default_factory=list)
    """Those of every GROUP BY."""
    arrival: list[Value] = field(default_factory=list)
    """What puts the rows of the tables in the order in which they came."""
    clauses: dict[int, tuple[Clause, Sequence[Column]]] = field(default_factory=dict)
    """By the id of their nodes."""
    definitions: dict[str, Sequence[Value]] = field(default_factory=dict)
    """What each column that is not a table's is made from."""
    _numbers: "count[int]" = field(default_factory=count)

    def new_name(self) -> str:
        return f"_{next(self._numbers)}"

    def arrival_in(self, plan: Plan) -> list[Value]:
        """As much of `arrival` as these rows still have."""
        present = set(plan.columns)
        return [value for value in self.arrival if all(one.name in present for one in value.columns())]

    def column_for(self, value: Value, dtype: Type | None = None) -> Value:
        """A new column for a value, or for a part of it that has this type."""
        ref = like(value, Ref(self.new_name()), dtype or value.type)
        self.definitions[ref.name] = [value]
        return ref

    def extended(self, plan: Plan, values: Iterable[Value]) -> tuple[Plan, list[Value]]:
        """The plan with a column for each value that needs one, and the values in terms of those."""
        added: list[Named] = []

        def shortened(value: Value, depth: int = 0) -> Value:
            """DuckDB's time to plan a chain of long decimals grows with the cube of its length."""
            nonlocal plan
            if not (isinstance(value.op, Sql) and value.op.fails and value.type.is_decimal and value.args):
                return value
            value = value.with_args([shortened(value.args[0], depth + 1), *value.args[1:]])
            if not depth or depth % _LONGEST_CHAIN:
                return value
            plan = Extend(plan, [(column := self.column_for(value), value)])
            return column

        def named(value: Value) -> Value:
            if isinstance(value.op, Ref) or is_declared(value):
                return value
            if isinstance(value.op, Dual):
                return value.with_args([named(part) for part in value.args])
            value = shortened(value)
            added.append((self.column_for(value), value))
            return added[-1][0]

        found = [named(value) for value in values]
        return Extend(plan, added) if added else plan, found

    def computed(self, plan: Plan, values: Iterable[Value]) -> tuple[Plan, list[Value]]:
        """As `extended`, where each value must be one column."""
        return self.extended(plan, (value.args[0] if isinstance(value.op, Dual) else value for value in values))


def is_declared(value: Value) -> bool:
    """Whether it is a column of text that a schema gives a type. It is converted where it is used."""
    if not isinstance(value.op, Dual) or is_choice(value):
        return False
    return isinstance(value.args[0].op, Conversion) and isinstance(value.args[1].op, Ref)


@dataclass(frozen=True)
class Columns:
    listed: Sequence[Column] = ()

    @cached_property
    def by_name(self) -> Mapping[str, list[Column]]:
        found = defaultdict(list)
        for column in self.listed:
            found[column.name.lower()].append(column)
        return dict(found)

    def find(self, parts: Sequence[str]) -> tuple[Value, Sequence[str]] | None:
        """The column that a dotted name starts with, and the fields that follow."""
        for at in reversed(range(min(len(parts), 4))):
            prefix = tuple(part.lower() for part in parts[:at])
            named = self.by_name.get(parts[at].lower(), ())
            found = [one for one in named if (one.table[-at:] == prefix if at else not one.needs_table)]
            if len({(one.value, one.table) for one in found}) > 1:
                raise Invalid(f'uses the column "{parts[at]}", which is ambiguous there. Prefix it with its table.')
            if found:
                return found[0].value, parts[at + 1 :]
        return None


@dataclass(frozen=True)
class Scope:
    compilation: Compilation
    columns: Columns = field(default_factory=Columns)
    outer: "Scope | None" = None
    parameters: Mapping[str, Value] = field(default_factory=dict)
    """Those of the lambdas around, in lower case."""
    preferred: Columns = field(default_factory=Columns)
    """The SELECT's own columns, where they come before those of its tables. In an aggregate they come after."""
    aliases: Mapping[str, Value | None] = field(default_factory=dict)
    """The SELECT's own columns in lower case, where they come after. None is for a name that several have."""
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)
    known: Mapping[exp.Expr, Value] = field(default_factory=dict)
    """Calls that have been made columns already."""
    outer_reads: list[Value] = field(default_factory=list)
    """Gathers the columns that subqueries take from this scope or from beyond it."""
    outer_aggregates: list[Named] = field(default_factory=list)
    """Gathers the aggregates that they take of this scope's rows."""

    def within(self, columns: Sequence[Column]) -> "Scope":
        """That of a query which is nested here."""
        return Scope(self.compilation, Columns(columns), self)

    def for_aggregate(self) -> "Scope":
        own = {name: found[0].value for name, found in self.preferred.by_name.items()}
        return replace(self, preferred=Columns(), aliases={**self.aliases, **own})

    def resolve(self, parts: Sequence[str]) -> tuple[Value, Sequence[str]]:
        if found := self._find(parts):
            return found
        passed, scope = [], self.outer
        while scope:
            passed.append(scope)
            if found := scope._find(parts):
                for one in passed:
                    one.outer_reads.extend(found[0].columns())
                return found
            scope = scope.outer
        tables = {column.table[-1] for column in self.columns.listed if column.table}
        if parts[-1].lower() == RESCUED and (not parts[1:] or parts[-2].lower() in tables):
            # Lakeflow's tables of files always have it, and ours only where something could be rescued.
            return null(STRING), ()
        name = parts[1] if parts[1:] and parts[0].lower() in tables else parts[-1]
        raise UnknownColumn(name, [*(one.name for one in self.columns.listed), *self.aliases])

    def _find(self, parts: Sequence[str]) -> tuple[Value, Sequence[str]] | None:
        first = parts[0].lower()
        if first in self.parameters:
            return self.parameters[first], parts[1:]
        if found := self.preferred.find(parts) or self.columns.find(parts):
            return found
        if first in self.aliases and self.aliases[first] is None:
            raise Invalid(f'uses "{parts[0]}", which is the name of several of its columns. Rename one.')
        return (alias, parts[1:]) if (alias := self.aliases.get(first)) else None


def only_with(node: exp.Expr, *parts: str) -> None:
    """Refuses a node that has any other part."""
    for key, given in node.args.items():
        if given and key not in parts:
            shown = given[0] if isinstance(given, list) else given
            error = Unsupported(shown_sql(shown if isinstance(shown, exp.Expr) else node))
            error.node = node
            raise error


def shown_sql(node: exp.Expr) -> str:
    from dq_assets.sql.parse.dialect import DqSpark

    sql = node.sql(DqSpark, normalize_functions="lower", comments=False).strip() or node.key.upper()
    return f'"{sql if len(sql) <= 80 else sql[:77] + "..."}"'
