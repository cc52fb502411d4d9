"""A typed expression, in which every name is resolved and every cast that Spark would add is written."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dq_assets.sql.parse import limits
from dq_assets.sql.typed.datatypes import Type

if TYPE_CHECKING:
    from dq_assets.sql.typed.plans import Plan

HEAVY = 300
"""A value of more characters than this is computed once and named, where it is needed twice."""

CAN_FAIL, BY_CHANCE, HAS_SUBQUERY, HAS_AGGREGATE, HAS_WINDOW, IS_UNBOUND, IS_UNLABELLED, HAS_COLUMN, MAY_HOLD = (
    1 << bit for bit in range(9)
)
READS_A_FILE, HAS_MESSAGE = 1 << 9, 1 << 10
"""What is true of a value if it is true of any of its parts."""


@dataclass(frozen=True)
class Op:
    """What a value does with its arguments."""

    @property
    def traits(self) -> int:
        return 0


@dataclass(frozen=True)
class Literal(Op):
    value: object = field(compare=False)
    spelled: str
    """Tells apart what Python finds equal, such as 0.0 and -0.0."""


@dataclass(frozen=True)
class Origin:
    """Where text that has no type yet comes from."""

    table: str
    name: str
    """Of its column there."""
    value: "Value"
    """The text in terms of that table's columns, by their names in lower case."""
    streams: bool = False
    """Whether the rows are only the table's new ones."""
    is_at_hand: bool = True
    """Whether the rows are those that are being read, and not held ones that have been repaired."""
    is_exact: bool = True
    """If not, the text is only made from that value, as an item of its JSON is."""
    place: tuple["Value", "Value"] | None = None
    """The columns that have its row's file and its row in bronze."""
    copy: str = ""
    """The column of the result that it is copied into, if a schema gives that a type."""
    is_text: bool = False
    """Whether that type is STRING."""


@dataclass(frozen=True)
class Ref(Op):
    """A column of a plan, or a parameter of a lambda. No two columns of a query share a name."""

    name: str
    is_parameter: bool = False
    origins: tuple[Origin, ...] | None = field(default=None, compare=False)
    """Given if it is untyped text."""
    is_whole: bool = field(default=False, compare=False)
    """As `Whole`."""
    is_message: bool = field(default=False, compare=False)
    """Whether it is made from a table that has a topic's messages as they were sent."""

    @property
    def traits(self) -> int:
        return (0 if self.is_parameter else HAS_COLUMN) | HAS_MESSAGE * self.is_message


@dataclass(frozen=True)
class Sql(Op):
    """A template for each engine, in which the letters a to h stand for the arguments.

    So do _0_, _1_ and so on, and ... stands for them all.
    """

    duckdb: str
    cluster: str | None
    """None if it is refused there. It never raises, and gives NULL where DuckDB's raises."""
    fails: str | None = None
    """If DuckDB's can raise, what is then wrong with the first argument."""
    by_chance: bool = False
    is_typed: bool = False
    """Whether the engines give it the right type without a cast."""
    label: str = field(default="", compare=False)
    """What the user wrote, for a cluster's refusal."""
    is_users: bool = False
    """Whether it runs the user's code, which may not expect the NULL of text that did not convert."""

    @property
    def traits(self) -> int:
        is_unlabelled = self.cluster is None and not self.label
        return CAN_FAIL * bool(self.fails) | BY_CHANCE * self.by_chance | IS_UNLABELLED * is_unlabelled


@dataclass(frozen=True)
class Aggregate(Op):
    """An engine's own aggregate or window function, as templates like those of `Sql`.

    `{distinct}` and `{order}` in a template mark where those clauses go, if not around the arguments.
    The arguments are its own, then one for each of `order`, and then the filter if it has one.
    """

    duckdb: str
    cluster: str | None
    order: tuple[str, ...] = ()
    """For each key, such as DESC NULLS LAST."""
    distinct: bool = False
    has_filter: bool = False
    is_bound: bool = False
    """Whether the call's DISTINCT, FILTER and OVER have been applied to it."""
    label: str = field(default="", compare=False)

    @property
    def traits(self) -> int:
        return HAS_AGGREGATE if self.is_bound else IS_UNBOUND


@dataclass(frozen=True)
class Over(Op):
    """A function over a window. The arguments are the function's, then the partition's keys, and then the order's."""

    function: Aggregate
    partition: int
    order: tuple[str, ...]
    frame: str

    @property
    def traits(self) -> int:
        return HAS_WINDOW


@dataclass(frozen=True)
class Subquery(Op):
    """Its arguments are the values that IN tests, and then the outer columns that it reads."""

    kind: str
    """SCALAR, EXISTS, IN, such as `> ALL`, or MAYBE IN for where a NULL may stand for any value."""
    plan: "Plan" = field(compare=False)
    columns: tuple["Value", ...] = field(compare=False)
    written: object
    """Its syntax tree, by which two are equal."""
    aggregates: tuple[str, ...] = field(default=(), compare=False)
    """Its names for the last arguments, which are aggregates of the query around it."""
    origins: tuple[Origin, ...] | None = field(default=None, compare=False)
    """As those of a `Ref`."""

    @property
    def traits(self) -> int:
        return HAS_SUBQUERY | HAS_COLUMN

    @property
    def tested(self) -> int:
        """How many of its arguments it compares with its rows."""
        return 0 if self.kind in ("SCALAR", "EXISTS") else len(self.columns)


@dataclass(frozen=True)
class Lambda(Op):
    names: tuple[str, ...]


@dataclass(frozen=True)
class Let(Op):
    """Names its last arguments within its first."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Stage(Let):
    """One whose last argument never raises, and so may be computed for every row, as a column."""

    @property
    def traits(self) -> int:
        return READS_A_FILE


@dataclass(frozen=True)
class Logic(Op):
    """AND or OR, which stops at the operand that settles it."""

    word: str


@dataclass(frozen=True)
class Case(Op):
    """Its arguments are pairs of a test and a result, and then the result if no test is true."""


@dataclass(frozen=True)
class Coalesce(Op):
    pass


@dataclass(frozen=True)
class Try(Op):
    """NULL where its argument raises."""


@dataclass(frozen=True)
class Checked(Op):
    """Its first argument, unless the second, a message, is not NULL: then it raises."""

    @property
    def traits(self) -> int:
        return CAN_FAIL


@dataclass(frozen=True)
class Conversion(Op):
    """Its first argument. Where that is NULL and the second is not, it raises with the second and the `problem`."""

    problem: str
    holds: bool = False
    """Whether it is of text in a row, which can be held in place of stopping the update."""

    @property
    def traits(self) -> int:
        return CAN_FAIL | MAY_HOLD * self.holds


@dataclass(frozen=True)
class Either(Op):
    """The first argument on DuckDB, and the second on a cluster."""


@dataclass(frozen=True)
class Shared(Op):
    """A column that later ones of the same SELECT use. It is computed before them."""

    name: str

    @property
    def traits(self) -> int:
        return HAS_WINDOW


@dataclass(frozen=True)
class Letters(Op):
    """Text that is meant as text."""

    is_printed: bool = False
    """Whether it is made from a typed value."""


@dataclass(frozen=True)
class Whole(Op):
    """A double made from untyped text and integers. Spark would have a BIGINT, and so it prints as one if it can."""


@dataclass(frozen=True)
class Dual(Op):
    """Text that has been given a type: its value, and then the text for whatever asks for text.

    A choice between text and a number has a third argument: its value for where the last digits do not count.
    """

    is_for_schema: bool = False
    """Whether only a schema gets the text, and all else the value, as in Spark."""


@dataclass(frozen=True)
class FromFile(Op):
    """What depends on how files write their values, and is filled in when the SQL is written."""

    task: str
    """To `read` the text as a schema would, to `cast` it, or to make it a `key` to sort by.

    A key of `COMPARED_AS` tests for that kind of value, and `compare` casts text that passes. A `row key` depends on
    the text alone, and so can be compared with that of another column. Text is `in doubt` if it has two readings.
    """
    to: Type | None = None
    """The type for which it is `in doubt`."""

    @property
    def traits(self) -> int:
        return READS_A_FILE


class Value:
    __slots__ = ("_hash", "args", "height", "is_untyped", "op", "size", "terms", "traits", "type")

    def __init__(self, op: Op, dtype: Type, args: Sequence["Value"] = ()) -> None:
        self.op, self.type, self.args = op, dtype, tuple(args)
        traits, size, terms, height, is_untyped = 0, 12, 1, 0, False
        for arg in self.args:
            traits, size, terms = traits | arg.traits, size + arg.size, terms + arg.terms
            height, is_untyped = max(height, arg.height), is_untyped or arg.is_untyped
        if isinstance(op, Ref | Subquery):
            is_untyped = op.origins is not None
        elif isinstance(op, Shared):
            size, terms = 12, 1
        elif isinstance(op, Dual | Either):
            size = max(arg.size for arg in self.args)
        elif isinstance(op, Try):
            traits &= ~(CAN_FAIL | MAY_HOLD)
        self.traits: int = traits | op.traits
        self.size: int = size + (len(op.duckdb) if isinstance(op, Sql) else 0)
        self.terms: int = terms
        self.height: int = height + 1
        self.is_untyped: bool = is_untyped and "STRING" in dtype.kinds and not isinstance(op, Letters)
        """Whether it has text that comes from a file, and that nothing has declared to be text."""
        self._hash = hash((op, dtype.kind, self.args))
        if terms > limits.MOST_TERMS:
            raise limits.too_repetitive()

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Value) or self._hash != other._hash:
            return False
        return self is other or (self.op, self.type, self.args) == (other.op, other.type, other.args)

    def __repr__(self) -> str:
        return f"Value({self.op}, {self.type}, {list(self.args)})"

    @property
    def name(self) -> str:
        assert isinstance(self.op, Ref)
        return self.op.name

    @property
    def is_literal(self) -> bool:
        return isinstance(self.op, Literal)

    @property
    def is_null(self) -> bool:
        return isinstance(self.op, Literal) and self.op.value is None

    @property
    def is_heavy(self) -> bool:
        """Whether it must not be written twice."""
        return (self.size > HEAVY and bool(self.args)) or bool(self.traits & BY_CHANCE)

    @property
    def has_free_parameter(self) -> bool:
        """Whether it uses one of a lambda around it."""
        ops = [part.op for part in self.walk()]
        bound = {name for op in ops if isinstance(op, Lambda | Let) for name in op.names}
        return any(isinstance(op, Ref) and op.is_parameter and op.name not in bound for op in ops)

    def with_args(self, args: Sequence["Value"]) -> "Value":
        is_same = all(new is old for new, old in zip(args, self.args, strict=True))
        return self if is_same else Value(self.op, self.type, args)

    def walk(self) -> Iterator["Value"]:
        """It and each of its parts, once."""
        waiting, seen = [self], set()
        while waiting:
            if id(value := waiting.pop()) not in seen:
                seen.add(id(value))
                yield value
                waiting += reversed(value.args)

    def columns(self) -> list["Value"]:
        return [one for one in self.walk() if isinstance(one.op, Ref) and not one.op.is_parameter]


def rewritten(value: Value, change: Callable[[Value], Value | None]) -> Value:
    """From the top down. Where `change` gives None, it goes on into the arguments."""
    done: dict[int, Value] = {}

    def visit(node: Value) -> Value:
        if id(node) not in done:
            done[id(node)] = change(node) or node.with_args([visit(arg) for arg in node.args])
        return done[id(node)]

    return visit(value)


def substituted(value: Value, by_name: Mapping[str, Value]) -> Value:
    return rewritten(value, lambda node: by_name.get(node.op.name, node) if isinstance(node.op, Ref) else None)
