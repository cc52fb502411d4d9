"""An entry of the table of functions: what it takes, and how its value is built.

A signature is written as `lpad(STRING, INT, STRING = ' ') STRING`, after one name or several with spaces between.
A parameter is a type, to which the argument is cast where Spark would cast it, or one of these:

    ANY                  whatever is given
    NUMBER               any number; text becomes a DOUBLE
    NUMERAL              any number, or text, as it is
    INTEGER              any integer; text becomes a BIGINT
    DECIMAL              any decimal; another number becomes one
    INSTANT              a TIMESTAMP, and nothing that would be cast to one
    ARRAY, MAP, STRUCT   any of that kind
    LAMBDA               a `Function`

`const` before it asks for a constant, which a builder gets as Python has it. `name:` before it lets a call name it.
`= SQL` after it gives a default, and `...` lets it come any number of times. The result is a type, or SAME for that of
the first argument, or ITEM for that of its items. Of the entries for a name, the first that needs no cast is taken, or
else the first that fits.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal, TypeVar

from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.typed.constructors import LETTERS, WORD, aggregate, once, sql
from dq_assets.sql.typed.datatypes import SIMPLE, Type, from_tree
from dq_assets.sql.typed.values import Value

Kind = Literal["scalar", "aggregate", "window", "generator"]
Builder = TypeVar("Builder", bound=Callable[..., Any])
NATIVE = "the function's own name, with its arguments"
"""For `cluster`: it has given Spark's answers on Sail as it is."""

_PARAMETER = re.compile(r"(?:(\w+): )?(const )?(\w+(?:<.*>|\(.*?\))?)(\.\.\.)?(?: = (.*))?")


@dataclass(frozen=True)
class Function:
    """A lambda that the user wrote. Calling it with a value for each of its parameters gives its body."""

    parameters: int
    body: Callable[..., Value]

    def __call__(self, *given: Value) -> Value:
        return self.body(*given)


@dataclass(frozen=True)
class Parameter:
    name: str | None
    is_constant: bool
    takes: str
    repeats: bool
    default: str | None


@dataclass(frozen=True)
class Entry:
    signature: str
    kind: Kind
    build: Callable[..., Value]
    """An aggregate or a window function builds any value over `aggregate`s. A generator builds an array of structs."""
    traits: frozenset[str] = frozenset()
    """`chance`; `clock` or `day` if it tells the time or the date; `outer` for a generator that keeps every row;
    `user` for a project's own.

    With `names`, the builder gets the arguments' names as the keyword `names`. With `ignore_nulls` it gets that keyword
    where the call has IGNORE NULLS or RESPECT NULLS. With `within` it gets the keys of WITHIN GROUP as that keyword:
    a list of pairs of a value and such as DESC NULLS LAST. With `distinct` it gets that keyword, and sees to DISTINCT.
    With `frame`, that of an aggregate over a window gets that keyword, a `Frame` of `aggregates.primitives`.
    A window function is `framed` if it heeds the window's frame. A `time_window` is a generator that GROUP BY may call.
    """

    @property
    def names(self) -> list[str]:
        return self.signature[: self.signature.index("(")].split()

    @cached_property
    def parameters(self) -> list[Parameter]:
        inside = self.signature[self.signature.index("(") + 1 :]
        listed, depth = [""], 0
        for piece in re.findall(r"'[^']*'|, |.", inside):
            if (depth := depth + (piece in "(<") - (piece in ")>")) < 0:
                break
            listed[-1:] = [listed[-1], ""] if piece == ", " and not depth else [listed[-1] + piece]
        found = (_PARAMETER.fullmatch(one) for one in listed if one)
        return [Parameter(one[1], bool(one[2]), one[3], bool(one[4]), one[5]) for one in found if one]


@dataclass
class Family:
    """Entries of one kind."""

    kind: Kind = "scalar"
    entries: list[Entry] = field(default_factory=list)

    def built(self, *signatures: str, traits: str = "") -> Callable[[Builder], Builder]:
        """Decorates a function that gets the arguments and builds the value. The signatures need no result."""

        def add(build: Builder) -> Builder:
            self.entries += [Entry(one, self.kind, build, frozenset(traits.split())) for one in signatures]
            return build

        return add

    def sql(
        self, signature: str, duckdb: str, cluster: str | None = None, fails: str | None = None, traits: str = ""
    ) -> None:
        """As templates. Those of an aggregate or a window function are each one call of the engine's."""

        def build(*args: Value) -> Value:
            dtype, there = _result(signature, args), _on_cluster(cluster, signature)
            if self.kind != "scalar":
                return aggregate(dtype, duckdb, *args, cluster=there)
            return sql(dtype, duckdb, *args, cluster=there, fails=fails, by_chance="chance" in traits)

        self.built(signature, traits=traits)(build)

    def spelled(self, signature: str, spark_sql: str, traits: str = "") -> None:
        """As other Spark SQL over the arguments a to h, and so for both engines."""
        self.built(signature, traits=traits)(lambda *args: spark(spark_sql, *args, shares=self.kind == "scalar"))

    def python(
        self, *signatures: str, cluster: str | None = None, takes_nulls: bool = False, fails: str | None = None
    ) -> Callable[[Builder], Builder]:
        """Decorates a function of one row's values, as `in_python` takes it."""

        def add(compute: Builder) -> Builder:
            for signature in signatures:

                def build(*args: Value, signature: str = signature) -> Value:
                    dtype, there = _result(signature, args), _on_cluster(cluster, signature)
                    return in_python(dtype, compute, *args, cluster=there, takes_nulls=takes_nulls, fails=fails)

                self.built(signature)(build)
            return compute

        return add


def spark(expression: str, *args: Value, shares: bool = True) -> Value:
    """The value of Spark SQL in which the letters a to h stand for the arguments.

    If it `shares`, one that is used twice is computed once. That cannot be where an aggregate is taken of it.
    """
    from dq_assets.sql.analysis.expressions import value_over

    words = WORD.findall(expression)
    twice = [at for at in range(len(args)) if shares and words.count(LETTERS[at]) > 1]

    def build(*named: Value) -> Value:
        given = dict(zip(LETTERS, args, strict=False)) | {
            LETTERS[at]: one for at, one in zip(twice, named, strict=True)
        }
        return value_over(expression, given)

    return once(build, *(args[at] for at in twice))


def call(name: str, *args: Value | Function) -> Value:
    """Of another entry, or an operator such as `+`."""
    from dq_assets.sql.functions.calls import called

    return called(name, args)


@cache
def type_named(name: str) -> Type:
    from dq_assets.sql.parse.dialect import parse_type

    return SIMPLE.get(name) or from_tree(parse_type(name))


def _result(signature: str, args: Sequence[Value]) -> Type:
    name = signature.rpartition(") ")[2]
    return args[0].type if name == "SAME" else args[0].type.item if name == "ITEM" else type_named(name)


def _on_cluster(cluster: str | None, signature: str) -> str | None:
    return f"{re.split('[ (]', signature)[0]}(...)" if cluster == NATIVE else cluster
