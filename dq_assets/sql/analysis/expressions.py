"""An expression as a typed value."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from sqlglot import exp

from dq_assets.sql.analysis import calls, subqueries
from dq_assets.sql.analysis.scopes import MODIFIERS, Compilation, Scope, only_with, shown_sql
from dq_assets.sql.casts import asked_cast, cast
from dq_assets.sql.errors import Invalid, Problem, Unsupported
from dq_assets.sql.functions.calls import called, labelled
from dq_assets.sql.lineage.untyped_text import as_letters, written
from dq_assets.sql.parse.dialect import DqSpark
from dq_assets.sql.parse.tokens import SUFFIXED
from dq_assets.sql.typed import constructors
from dq_assets.sql.typed.coercion import number_literal
from dq_assets.sql.typed.constructors import literal, null, once, string
from dq_assets.sql.typed.datatypes import BINARY, BOOLEAN, STRING, VOID, from_tree
from dq_assets.sql.typed.intervals import interval_literal
from dq_assets.sql.typed.values import Value

OPERATORS: dict[type[exp.Expr], str] = {
    **{exp.EQ: "=", exp.NEQ: "<>", exp.NullSafeEQ: "<=>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="},
    **{exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "div", exp.Neg: "negative"},
    **{exp.BitwiseAnd: "&", exp.BitwiseOr: "|", exp.BitwiseXor: "^", exp.BitwiseNot: "~", exp.Not: "not"},
    **{exp.BitwiseLeftShift: "shiftleft", exp.BitwiseRightShift: "shiftright", exp.RegexpLike: "rlike"},
    **{exp.CurrentDate: "current_date", exp.CurrentTimestamp: "current_timestamp", exp.CurrentTime: "current_time"},
}
"""The entry of the table of functions for each, which gets its operands."""


def value_of(node: exp.Expr, scope: Scope) -> Value:
    try:
        if (kind := type(node)) in OPERATORS:
            only_with(node, "this", "expression", "safe", "typed")
            if isinstance(node.args.get("expression"), exp.Any | exp.All):
                return subqueries.quantified(node, OPERATORS[kind], scope)
            if not node.this and OPERATORS[kind] in scope.columns.by_name:
                return named([OPERATORS[kind]], scope)
            operands = (value_of(part, scope) for part in (node.this, node.args.get("expression")) if part)
            return _called(OPERATORS[kind], *operands)
        if kind not in _FORMS:
            raise Unsupported(shown_sql(node))
        return _FORMS[kind](node, scope)
    except Problem as problem:
        problem.node = problem.node or node
        raise


def test_of(node: exp.Expr, scope: Scope) -> Value:
    test = value_of(node, scope)
    if test.type not in (BOOLEAN, VOID, STRING):
        raise Invalid(f'has the condition {shown_sql(node)}, which is a {test.type}. Compare it, as in "amount > 0".')
    return cast(test, BOOLEAN)


def value_over(expression: str, given: Mapping[str, Value]) -> Value:
    """Of SQL that this package wrote."""
    return value_of(_parsed(expression), Scope(Compilation(), parameters=given))


@lru_cache(maxsize=2048)
def _parsed(expression: str) -> exp.Expr:
    [tree] = filter(None, DqSpark().parse(expression))
    return tree


def part_of(value: Value, name: str) -> Value:
    """As in `value.name`."""
    if value.type.kind == "MAP":
        return _called("[]", value, string(name))
    if value.type.kind == "ARRAY" and "STRUCT" in value.type.kinds:
        return constructors.mapped(value, lambda item: part_of(item, name))
    places = [at for at, own in enumerate(value.type.names) if own.lower() == name.lower()]
    if value.type.kind != "STRUCT" or len(places) != 1:
        advice = "Use from_json or get_json_object on JSON text." if value.type == STRING else "Check its name."
        raise Invalid(f'takes the field "{name}" of a {value.type}, which has no one such field. {advice}')
    return constructors.field(value, places[0])


def _called(name: str, *args: Value) -> Value:
    return labelled(called(name, args), f"{name} on ({', '.join(str(arg.type) for arg in args[:3])})")


def _name(node: exp.Expr, scope: Scope) -> Value:
    if node.is_star:
        raise Invalid("has a * where one value is needed. Name a column.")
    parts = [part.name for part in node.parts] if isinstance(node, exp.Column) else [node.name]
    if parts[0].lower() == "grouping__id" and parts[0].lower() not in scope.columns.by_name:
        return value_over("grouping_id()", {})
    return named(parts, scope)


def named(parts: Sequence[str], scope: Scope) -> Value:
    value, fields = scope.resolve(parts)
    for name in fields:
        value = part_of(value, name)
    return value


def _dot(node: exp.Expr, scope: Scope) -> Value:
    if not isinstance(node.expression, exp.Identifier):
        raise Unsupported(shown_sql(node))
    return part_of(value_of(node.this, scope), node.expression.name)


def _bracket(node: exp.Expr, scope: Scope) -> Value:
    only_with(node, "this", "expressions")
    value, *keys = (value_of(one, scope) for one in (node.this, *node.expressions))
    if keys[1:] or not keys:
        raise Unsupported(shown_sql(node))
    if value.type.kind == "STRUCT" and node.expressions[0].is_string:
        return part_of(value, node.expressions[0].name)
    return _called("[]", value, keys[0])


def _literal(node: exp.Expr, scope: Scope) -> Value:
    return string(node.name) if node.is_string or isinstance(node, exp.RawString) else number_literal(node.name)


def _bytes(node: exp.Expr, scope: Scope) -> Value:
    if not re.fullmatch("[0-9a-fA-F]*", node.name):
        raise Invalid(f"has the bytes X'{node.name}', which are not in hexadecimal. Correct them.")
    return literal(bytes.fromhex("0" * (len(node.name) % 2) + node.name), BINARY)


def _cast(node: exp.Expr, scope: Scope) -> Value:
    only_with(node, "this", "to", "safe", "requires_string")
    value, to = value_of(node.this, scope), from_tree(node.args["to"])
    converted = labelled(
        asked_cast(value, to, lenient=isinstance(node, exp.TryCast)), f"a cast of {value.type} to {to}"
    )
    if to.is_integer and converted.is_literal and SUFFIXED not in node.this.meta:
        # Beside a decimal it has all the digits of its type, which a literal has not.
        return constructors.sql(to, "a", converted, cluster=constructors.SAME, is_typed=True)
    return as_letters(converted) if to == STRING else converted


def _chain(name: str) -> Callable[[exp.Expr, Scope], Value]:
    def joined(node: exp.Expr, scope: Scope) -> Value:
        waiting, operands = [node.expression, node.this], []
        group = select.args.get("group") if isinstance(node, exp.DPipe) and (select := node.parent_select) else None
        keys = group.expressions if group else []
        while waiting:
            if type(part := waiting.pop()) is exp.Paren:
                waiting.append(part.this)
            elif type(part) is type(node) and part not in keys:
                waiting += [part.expression, part.this]
            else:
                operands.append(value_of(part, scope))
        return _called(name, *operands)

    return joined


def _negated_if(node: exp.Expr, test: Value) -> Value:
    return constructors.negated(test) if node.args.get("negate") else test


def _is(node: exp.Expr, scope: Scope) -> Value:
    value = value_of(node.this, scope)
    if isinstance(node.expression, exp.Null):
        return _negated_if(node, _called("isnull", value))
    if not isinstance(node.expression, exp.Boolean):
        raise Unsupported(shown_sql(node))
    return _negated_if(node, _called("<=>", test_of(node.this, scope), value_of(node.expression, scope)))


def _in(node: exp.Expr, scope: Scope) -> Value:
    only_with(node, "this", "expressions", "query", "negate")
    if node.args.get("query"):
        return _negated_if(node, subqueries.among(node, node.args["query"], scope))
    if [type(one) for one in node.expressions] == [exp.Values]:
        return _negated_if(node, subqueries.among(node, node.expressions[0], scope))
    return _negated_if(node, _called("in", *(value_of(one, scope) for one in (node.this, *node.expressions))))


def _between(node: exp.Expr, scope: Scope) -> Value:
    only_with(node, "this", "low", "high", "negate")
    return _negated_if(node, _called("between", *(value_of(node.args[key], scope) for key in ("this", "low", "high"))))


def _like(node: exp.Expr, scope: Scope) -> Value:
    like, escape = (node.this, [value_of(node.expression, scope)]) if isinstance(node, exp.Escape) else (node, [])
    if not isinstance(like, exp.Like | exp.ILike):
        raise Unsupported(shown_sql(node))
    given = like.expression
    is_listed = isinstance(given, exp.Any | exp.All) and isinstance(given.this, exp.Tuple | exp.Paren)
    patterns = [value_of(one, scope) for one in (given.this.iter_expressions() if is_listed else [given])]

    def matches(text: Value) -> Value:
        tests = (_negated_if(like, _called(like.key, text, pattern, *escape)) for pattern in patterns)
        return (constructors.any_of if isinstance(given, exp.Any) else constructors.all_of)(*tests)

    text = written(value_of(like.this, scope))
    return once(matches, text) if patterns[1:] else matches(text)


def _case(node: exp.Expr, scope: Scope) -> Value:
    branches = node.args["ifs"]
    results = [value_of(branch.args["true"], scope) for branch in branches]
    last = [value_of(node.args["default"], scope)] if node.args.get("default") else []

    def chosen(tests: Sequence[Value]) -> Value:
        return _called("when", *(one for pair in zip(tests, results, strict=True) for one in pair), *last)

    if not node.this:
        return chosen([test_of(branch.this, scope) for branch in branches])
    listed = [value_of(branch.this, scope) for branch in branches]
    return once(lambda key: chosen([_called("=", key, one) for one in listed]), value_of(node.this, scope))


def _tuple(node: exp.Expr, scope: Scope) -> Value:
    names = [one.output_name if isinstance(one, _NAMED) else "" for one in node.expressions]
    values = (value_of(one.unalias(), scope) for one in node.expressions)
    return constructors.struct(
        (name or f"col{at}", one) for at, (name, one) in enumerate(zip(names, values, strict=True), 1)
    )


def _refused(node: exp.Expr) -> Value:
    raise Invalid(f"has {shown_sql(node)}, but an interval is a constant. Multiply one, as in n * INTERVAL 1 DAY.")


def _exists(node: exp.Expr, scope: Scope) -> Value:
    only_with(node, "this")
    return subqueries.exists(node.this, scope)


def _distinct_from(node: exp.Expr, scope: Scope) -> Value:
    return constructors.negated(_called("<=>", value_of(node.this, scope), value_of(node.expression, scope)))


_NAMED = (exp.Column, exp.Alias, exp.Identifier, exp.Dot)
_QUERIES = (exp.Subquery, exp.Select, exp.Union, exp.Except, exp.Intersect)
_FORMS: dict[type[exp.Expr], Callable[[exp.Expr, Scope], Value]] = {
    **dict.fromkeys((exp.Column, exp.Identifier), _name),
    **dict.fromkeys((exp.Literal, exp.RawString), _literal),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _like),
    **dict.fromkeys((exp.Anonymous, *MODIFIERS), lambda node, scope: calls.value_of_call(node, scope)),
    **dict.fromkeys(_QUERIES, lambda node, scope: subqueries.scalar(node, scope)),
    exp.Window: lambda node, scope: calls.value_of_call(node, scope.for_aggregate()),
    exp.Null: lambda node, scope: null(VOID),
    exp.Boolean: lambda node, scope: literal(bool(node.this), BOOLEAN),
    exp.HexString: _bytes,
    exp.Interval: lambda node, scope: interval_literal(node.text("unit")) if not node.this else _refused(node),
    exp.Paren: lambda node, scope: value_of(node.this, scope),
    exp.Dot: _dot,
    exp.Bracket: _bracket,
    exp.Slice: lambda node, scope: _called(":", value_of(node.this, scope), string(node.expression.name)),
    exp.And: _chain("and"),
    exp.Or: _chain("or"),
    exp.DPipe: _chain("concat"),
    exp.Is: _is,
    exp.NullSafeNEQ: _distinct_from,
    exp.In: _in,
    exp.Between: _between,
    exp.Case: _case,
    exp.Tuple: _tuple,
    exp.Exists: _exists,
}
FORMS = (*OPERATORS, *_FORMS)
