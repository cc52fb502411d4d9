"""Making values. Nothing here casts: the arguments must have the right types already."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import count

from dq_assets.sql.duckdb.quoting import ident
from dq_assets.sql.spark import quoting as spark
from dq_assets.sql.typed.datatypes import BINARY, BOOLEAN, INT, STRING, Type, array_of, field_names, in_spark, struct_of
from dq_assets.sql.typed.values import (
    HAS_SUBQUERY,
    Aggregate,
    Case,
    Checked,
    Coalesce,
    Conversion,
    Either,
    Lambda,
    Let,
    Literal,
    Logic,
    Ref,
    Sql,
    Stage,
    Try,
    Value,
    substituted,
)

SAME = "the same template"
PORTED = "the template as `native.porting` translates it"
LETTERS = "abcdefgh"
WORD = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\.\.\.|(?<![\w.])\w+""")
"""In a template for DuckDB. What is quoted, or follows a dot, stands for no argument."""

_numbers = count()


def literal(value: object, dtype: Type) -> Value:
    """A date, a time or a decimal may be given as its text. An interval is its number of months or microseconds."""
    return Value(Literal(value, repr(value)), dtype)


def null(dtype: Type) -> Value:
    return literal(None, dtype)


def string(value: str) -> Value:
    return literal(value, STRING)


def integer(value: int) -> Value:
    return literal(value, INT)


TRUE, FALSE = literal(True, BOOLEAN), literal(False, BOOLEAN)


def sql(
    dtype: Type,
    duckdb: str,
    *args: Value,
    cluster: str | None = None,
    fails: str | None = None,
    by_chance: bool = False,
    is_typed: bool = False,
) -> Value:
    """As `Sql`. A user's text goes in as an argument, and never into a template."""
    return Value(Sql(duckdb, duckdb if cluster == SAME else cluster, fails, by_chance, is_typed), dtype, args)


def aggregate(dtype: Type, duckdb: str, *args: Value, cluster: str | None = None) -> Value:
    """One call of an engine's aggregate or window function, such as `sum(a)`."""
    return Value(Aggregate(duckdb, duckdb if cluster == SAME else cluster), dtype, args)


def either(on_duckdb: Value, on_cluster: Value) -> Value:
    return Value(Either(), on_duckdb.type, [on_duckdb, on_cluster])


def retyped(value: Value, dtype: Type) -> Value:
    """The same value in an engine, such as an interval for its number of months."""
    if isinstance(value.op, Literal):
        return literal(value.op.value, dtype)
    return value if value.type == dtype else sql(dtype, "a", value, cluster=SAME, is_typed=True)


def is_null(value: Value) -> Value:
    return sql(BOOLEAN, "a IS NULL", value, cluster=SAME)


def not_null(value: Value) -> Value:
    return sql(BOOLEAN, "a IS NOT NULL", value, cluster=SAME)


def negated(test: Value) -> Value:
    return sql(BOOLEAN, "NOT a", test, cluster=SAME)


def all_of(*tests: Value) -> Value:
    return _joined("AND", tests) if tests else TRUE


def any_of(*tests: Value) -> Value:
    return _joined("OR", tests) if tests else FALSE


def operands(value: Value, word: str) -> tuple[Value, ...]:
    """Those of an AND or an OR, or else the value itself."""
    return value.args if value.op == Logic(word) else (value,)


def _joined(word: str, tests: Sequence[Value]) -> Value:
    flat = [one for test in tests for one in operands(test, word)]
    return Value(Logic(word), BOOLEAN, flat) if flat[1:] else flat[0]


def case(*parts: Value) -> Value:
    """Pairs of a test and a result, and perhaps a result for where no test is true."""
    return Value(Case(), parts[1].type, parts if len(parts) % 2 else [*parts, null(parts[1].type)])


def coalesce(*choices: Value) -> Value:
    return Value(Coalesce(), choices[0].type, choices) if choices[1:] else choices[0]


def joined(*parts: Value | str) -> Value:
    """Text, which is NULL if a part is."""
    texts = [string(part) if isinstance(part, str) else part for part in parts]

    def halves(first: int, end: int) -> str:
        middle = (first + end) // 2
        return f"_{first}_" if middle == first else f"({halves(first, middle)} || {halves(middle, end)})"

    return sql(STRING, halves(0, len(texts)), *texts, cluster="concat(...)", is_typed=True)


def checked(value: Value, problem: Value) -> Value:
    """Raises where the `problem`, which is text, is not NULL. The value itself must not raise there."""
    return Value(Checked(), value.type, [value, problem])


def conversion(lenient: Value, source: Value, problem: str) -> Value:
    """`lenient` is NULL where the source does not convert. The problem follows the source, as in "is no date"."""
    holds = source.type in (STRING, BINARY) and any(isinstance(part.op, Ref) for part in source.walk())
    return Value(Conversion(problem, holds), lenient.type, [lenient, source])


def leniently(value: Value) -> Value:
    """Of a `conversion`, with NULL in place of its error."""
    if isinstance(value.op, Let):
        return value.with_args([leniently(value.args[0]), *value.args[1:]])
    return value.args[0] if isinstance(value.op, Conversion) else value


def attempt(build: Callable[..., Value], *args: Value) -> Value:
    """NULL where what is built raises. An error in an argument still raises."""
    return _let(lambda *given: Value(Try(), (body := build(*given)).type, [body]), args, lambda arg: bool(arg.args))


def once(build: Callable[..., Value], *args: Value) -> Value:
    """For what uses an argument twice. That would double the SQL at each level of nesting, and roll a die twice.

    An aggregate cannot be built over such an argument.
    """
    is_needed = any(arg.is_heavy for arg in args)
    return _let(build, args, lambda arg: is_needed and (arg.is_heavy or bool(arg.traits & HAS_SUBQUERY)))


def function(build: Callable[..., Value], *parameters: Type | Value) -> Value:
    """A lambda, as an argument of a template. Its type is that of its result.

    In place of its type, a parameter may be given as the array whose items it takes.
    """
    given = [_parameter(one, None) if isinstance(one, Type) else _parameter(one.type.item, one) for one in parameters]
    body, names = _named(build(*given), given)
    return Value(Lambda(names), body.type, [body])


def staged(value: Value, build: Callable[[Value], Value]) -> Value:
    """As `once`, for a value that never raises. Its name is apart, as it may be put into a lambda that is complete."""
    parameter = _parameter(value.type, None)
    body, names = _named(build(parameter), [parameter], "_dq_s")
    return Value(Stage(names), body.type, [body, value])


def _let(build: Callable[..., Value], args: Sequence[Value], is_named: Callable[[Value], bool]) -> Value:
    given = [_parameter(arg.type, arg) if is_named(arg) else arg for arg in args]
    named = [(new, old) for new, old in zip(given, args, strict=True) if new is not old]
    if not named:
        return build(*given)
    body, names = _named(build(*given), [new for new, _ in named])
    return Value(Let(names), body.type, [body, *(old for _, old in named)])


def _parameter(dtype: Type, source: Value | None) -> Value:
    from dq_assets.sql.lineage.untyped_text import like

    return like(source, Ref(f"_dq_open_{next(_numbers)}", is_parameter=True), dtype)


def _named(body: Value, parameters: Sequence[Value], prefix: str = "_dq_p") -> tuple[Value, tuple[str, ...]]:
    """By the body's height, which no lambda within it has. So equal lambdas are equal values, as GROUP BY needs."""
    names = tuple(f"{prefix}{body.height}_{at}" for at in range(len(parameters)))
    final = {}
    for parameter, name in zip(parameters, names, strict=True):
        op = parameter.op
        assert isinstance(op, Ref)
        final[op.name] = Value(Ref(name, True, op.origins, op.is_whole), parameter.type)
    return substituted(body, final), names


def array(items: Sequence[Value], item: Type) -> Value:
    if not items:
        return sql(array_of(item), "[]", cluster=f"CAST(array() AS {in_spark(array_of(item))})")
    return sql(array_of(item), "[...]", *items, cluster="array(...)", is_typed=True)


def mapped(items: Value, build: Callable[[Value], Value]) -> Value:
    """An array of what is built from each item."""
    each = function(build, items)
    return sql(array_of(each.type), "list_transform(a, b)", items, each, cluster="transform(a, b)", is_typed=True)


def numbered(items: Value, build: Callable[[Value, Value], Value]) -> Value:
    """As `mapped`, also with each item's place, from 0."""
    each = function(lambda item, at: build(item, sql(INT, "a - 1", at, cluster="a")), items, INT)
    return sql(array_of(each.type), "list_transform(a, b)", items, each, cluster="transform(a, b)", is_typed=True)


def struct(fields: Iterable[tuple[str, Value]]) -> Value:
    pairs = list(fields)
    dtype = struct_of((name, value.type) for name, value in pairs)
    names = field_names(dtype)
    return sql(
        dtype,
        f"struct_pack({', '.join(f'{ident(name)} := _{at}_' for at, name in enumerate(names))})",
        *(value for _, value in pairs),
        cluster=f"named_struct({', '.join(f'{spark.text(name)}, _{at}_' for at, name in enumerate(names))})",
        is_typed=True,
    )


def field(value: Value, at: int) -> Value:
    """Of a struct, by its place from 0."""
    name = spark.ident(field_names(value.type)[at])
    return sql(value.type.parts[at], f"struct_extract_at(a, {at + 1})", value, cluster=f"a.{name}", is_typed=True)
