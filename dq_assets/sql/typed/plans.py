"""A query as steps over rows. Each step keeps the columns of its source, unless it says otherwise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dq_assets.sql.typed.values import Value

Named = tuple[Value, Value]
"""A new column, and what it is computed as."""


@dataclass(eq=False)
class Plan:
    @cached_property
    def columns(self) -> tuple[str, ...]:
        return self._columns()

    def _columns(self) -> tuple[str, ...]:
        raise NotImplementedError


@dataclass(eq=False)
class Step(Plan):
    source: Plan

    def _columns(self) -> tuple[str, ...]:
        return self.source.columns


@dataclass(eq=False)
class Scan(Plan):
    bind: Callable[[list[str]], str]
    """Given the columns that are needed, the name of a view that has them in lower case."""
    names: dict[str, str]
    """The view's name for each column."""

    def _columns(self) -> tuple[str, ...]:
        return tuple(self.names)


@dataclass(eq=False)
class Constants(Plan):
    """VALUES. With no columns, it is the one row of a SELECT that has no FROM."""

    names: Sequence[str] = ()
    rows: Sequence[Sequence[Value]] = ((),)

    def _columns(self) -> tuple[str, ...]:
        return tuple(self.names)


@dataclass(eq=False)
class Extend(Step):
    added: Sequence[Named]

    def _columns(self) -> tuple[str, ...]:
        return (*self.source.columns, *[ref.name for ref, _ in self.added])


@dataclass(eq=False)
class Filter(Step):
    test: Value


@dataclass(eq=False)
class Explode(Step):
    """A row for each item of an array."""

    items: Value
    item: Value

    def _columns(self) -> tuple[str, ...]:
        return (*self.source.columns, self.item.name)


@dataclass(eq=False)
class Group(Step):
    """Has only its keys, which are columns of its source, and its aggregates."""

    keys: Sequence[Value]
    aggregates: Sequence[Named] = ()
    sets: Sequence[Sequence[Value]] | None = None

    def _columns(self) -> tuple[str, ...]:
        return (*[key.name for key in self.keys], *[ref.name for ref, _ in self.aggregates])


@dataclass(eq=False)
class Sort(Step):
    keys: Sequence[tuple[Value, str]] = ()
    """Columns of its source, each with such as DESC NULLS LAST."""
    limit: int | None = None
    offset: int = 0


@dataclass(eq=False)
class Join(Plan):
    left: Plan
    right: Plan
    kind: str
    """INNER, LEFT, RIGHT, FULL, SEMI or ANTI."""
    test: Value | None
    is_lateral: bool = False

    def _columns(self) -> tuple[str, ...]:
        return self.left.columns + (() if self.kind in ("SEMI", "ANTI") else self.right.columns)


@dataclass(eq=False)
class SetOperation(Plan):
    word: str
    """Such as UNION ALL."""
    sides: Sequence[tuple[Plan, Sequence[Value]]]
    names: Sequence[str]

    def _columns(self) -> tuple[str, ...]:
        return tuple(self.names)


@dataclass(eq=False)
class Clause:
    """A WITH clause, which several steps may read."""

    name: str
    plan: Plan = field(default_factory=Constants)
    is_recursive: bool = False
    reads: int = 0
    depth: Value | None = None
    """The column that counts the rounds of a recursion, while its next rows are compiled."""
    depths: list[Value] = field(default_factory=list)
    """That column, as each reader has it."""


@dataclass(eq=False)
class ClauseScan(Plan):
    clause: Clause
    names: dict[str, str]
    """The clause's name for each column."""

    def _columns(self) -> tuple[str, ...]:
        return tuple(self.names)


@dataclass(eq=False)
class With(Step):
    clauses: Sequence[Clause]


def sources_of(plan: Plan) -> list[Plan]:
    """With the WITH clauses that it defines, and not those that it reads."""
    if isinstance(plan, With):
        return [plan.source, *(clause.plan for clause in plan.clauses)]
    if isinstance(plan, SetOperation):
        return [side for side, _ in plan.sides]
    return [plan.left, plan.right] if isinstance(plan, Join) else [plan.source] if isinstance(plan, Step) else []


def values_of(plan: Plan) -> list[Value]:
    """Those that the step itself computes or reads."""
    match plan:
        case Extend(added=named) | Group(aggregates=named):
            return [*(value for _, value in named), *getattr(plan, "keys", ())]
        case Filter(test=value) | Explode(items=value) | Join(test=Value() as value):
            return [value]
        case Constants(rows=rows):
            return [value for row in rows for value in row]
        case SetOperation(sides=sides):
            return [value for _, values in sides for value in values]
    return [key for key, _ in plan.keys] if isinstance(plan, Sort) else []
