"""A call of a function, with what may follow it: FILTER, WITHIN GROUP, IGNORE NULLS and OVER."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from dq_assets.sql.analysis import expressions, stars, windows
from dq_assets.sql.analysis.scopes import MODIFIERS, Scope, only_with, shown_sql
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions import entries_of, is_call
from dq_assets.sql.functions.aggregates.primitives import unsigned_zero
from dq_assets.sql.functions.calls import Argument, labelled, resolved, typed_or_as_text
from dq_assets.sql.functions.entries import Entry, Function
from dq_assets.sql.typed.constructors import TRUE, all_of, case, integer
from dq_assets.sql.typed.values import (
    CAN_FAIL,
    HAS_AGGREGATE,
    HAS_COLUMN,
    HAS_SUBQUERY,
    IS_UNBOUND,
    Aggregate,
    Value,
    rewritten,
)

_MAY_FOLLOW: dict[str, set[type[exp.Expr]]] = {
    "aggregate": {exp.Distinct, exp.Filter, exp.Window},
    "window": {exp.Window},
}


@dataclass
class _Call:
    node: exp.Expr
    arguments: list[exp.Expr] = field(default_factory=list)
    modifiers: dict[type[exp.Expr], exp.Expr] = field(default_factory=dict)

    @classmethod
    def of(cls, node: exp.Expr) -> "_Call":
        modifiers: dict[type[exp.Expr], exp.Expr] = {}
        while isinstance(node, MODIFIERS) and type(node) not in modifiers:
            modifiers[type(node)], node = node, node.this
        if not isinstance(node, exp.Anonymous):
            raise Invalid(f"has OVER, FILTER or the like after {shown_sql(node)}, which is no function. Move it.")
        arguments, waiting = [], list(reversed(node.expressions))
        while waiting:
            if isinstance(given := waiting.pop(), exp.Distinct):
                only_with(given, "expressions")
                modifiers[exp.Distinct] = given
                waiting += reversed(given.expressions)
            elif isinstance(given, exp.IgnoreNulls | exp.RespectNulls) and not is_call(given.this, "ignore_nulls"):
                modifiers[type(given)] = given
                waiting.append(given.this)
            else:
                arguments.append(given)
        return cls(node, arguments, modifiers)

    @property
    def name(self) -> str:
        return self.node.name.lower()


def value_of_call(node: exp.Expr, scope: Scope) -> Value:
    if scope.known and node in scope.known:
        return scope.known[node]
    entry, value = built(node, scope)
    if entry.kind == "generator":
        raise Invalid(f"has {shown_sql(node)} inside an expression. Make it a column by itself, or use LATERAL VIEW.")
    return value


def built(node: exp.Expr, scope: Scope) -> tuple[Entry, Value]:
    """Of a generator, the value is an array of its rows."""
    call = _Call.of(node)
    inner = scope.for_aggregate() if is_call(call.node, "aggregate") and exp.Window not in call.modifiers else scope
    names, args, named = _arguments(call, inner)
    return typed_or_as_text(lambda given: _built(node, call, scope, inner, names, given, named), args)


def _built(
    node: exp.Expr,
    call: _Call,
    scope: Scope,
    inner: Scope,
    names: Sequence[str | None],
    args: Sequence[Argument],
    named: Mapping[str, Value],
) -> tuple[Entry, Value]:
    entry, given = resolved(call.name, args, named)
    modifiers, keywords = dict(call.modifiers), dict[str, object]({"names": names} if "names" in entry.traits else {})
    if "distinct" in entry.traits:
        keywords["distinct"] = bool(modifiers.pop(exp.Distinct, None))
    if "ignore_nulls" in entry.traits and not modifiers.keys().isdisjoint((exp.IgnoreNulls, exp.RespectNulls)):
        keywords["ignore_nulls"] = bool(modifiers.pop(exp.IgnoreNulls, None))
        modifiers.pop(exp.RespectNulls, None)
    if "within" in entry.traits and (within := modifiers.pop(exp.WithinGroup, None)):
        keys = within.expression.expressions
        keywords["within"] = [(expressions.value_of(key.this, inner), windows.direction(key)) for key in keys]
    if not modifiers.keys() <= _MAY_FOLLOW.get(entry.kind, set()):
        raise Unsupported(shown_sql(node))
    if entry.kind == "window" and exp.Window not in modifiers:
        raise Invalid(f'calls "{call.name}" with no window. Add OVER (ORDER BY ...).')
    takes_frame = entry.kind == "aggregate" or "framed" in entry.traits
    window = windows.window_of(modifiers[exp.Window], scope, takes_frame) if exp.Window in modifiers else None
    if "frame" in entry.traits and window:
        keywords["frame"] = window.frame
    value = labelled(entry.build(*given, **keywords), f"the function {call.name}")
    if value.traits & IS_UNBOUND:
        value = _bound(value, replace(call, modifiers=modifiers), window, inner)
    return entry, value


def _arguments(call: _Call, scope: Scope) -> tuple[list[str | None], list[Argument], dict[str, Value]]:
    """Their names, those that are given by position, and those that are given by name."""
    names, args, named = list[str | None](), list[Argument](), dict[str, Value]()
    if call.name == "count" and len(call.arguments) == 1 and exp.Distinct not in call.modifiers:
        [counted] = call.arguments
        if isinstance(counted, exp.Star) and not counted.args.get("except_"):
            return [None], [integer(1)], {}
        if isinstance(counted, exp.Column) and counted.is_star:
            raise Invalid(f"has {shown_sql(call.node)}, which Spark does not allow. Write count(*), or name columns.")
    takes_names = any("names" in entry.traits for entry in entries_of(call.node))
    for node in call.arguments:
        if isinstance(node, exp.Kwarg):
            named[node.name.lower()] = expressions.value_of(node.expression, scope)
        elif stars.is_star(node):
            columns = stars.expanded(node, scope)
            names += [column.name for column in columns]
            args += [column.value for column in columns]
        else:
            is_named = isinstance(node, exp.Column | exp.Alias | exp.Dot | exp.Identifier)
            is_keyed = call.name == "struct" and isinstance(node, exp.Bracket) and node.expressions[0].is_string
            names.append(node.expressions[0].name if is_keyed else node.output_name if is_named else None)
            node = node.unalias() if takes_names else node
            args.append(_function(node, scope) if isinstance(node, exp.Lambda) else expressions.value_of(node, scope))
    return names, args, named


def _function(node: exp.Lambda, scope: Scope) -> Function:
    names = [one.name.lower() for one in node.expressions]

    def body(*given: Value) -> Value:
        if len(given) != len(names):
            raise Invalid(f"has the lambda {shown_sql(node)}, which must take {len(given)} there. Correct its names.")
        parameters = {**scope.parameters, **dict(zip(names, given, strict=True))}
        value = expressions.value_of(node.this, replace(scope, parameters=parameters))
        if value.traits & HAS_SUBQUERY:
            raise Unsupported("a subquery in a lambda", "Make it a column first.")
        return value

    return Function(len(names), body)


def _bound(value: Value, call: _Call, window: "windows.Window | None", scope: Scope) -> Value:
    """Gives the call's DISTINCT, FILTER and OVER to each of the engine's aggregates that it is built from."""
    clause, label = call.modifiers.get(exp.Filter), f"the function {call.name}"
    tests = [expressions.test_of(clause.expression.this, scope)] if clause else []

    def bind(node: Value) -> Value | None:
        if not node.traits & IS_UNBOUND:
            return node
        if not isinstance(op := node.op, Aggregate):
            return None
        given = [rewritten(arg, bind) for arg in node.args]
        own, kept = given[: len(given) - op.has_filter], given[len(given) - op.has_filter :]
        is_distinct = op.distinct or exp.Distinct in call.modifiers
        own = list(map(unsigned_zero, own)) if is_distinct else own
        if tests:
            own = [_filtered(arg, tests[0]) for arg in own]
        test = all_of(*tests, *kept)
        args = [*own, *([] if test is TRUE else [test])]
        # Sail takes the distinct values of one argument alone, and fails at those of bit_xor.
        cluster = None if is_distinct and (own[1:] or call.name == "bit_xor") else op.cluster
        op = replace(op, cluster=cluster, distinct=is_distinct, has_filter=test is not TRUE, is_bound=True, label=label)
        if window:
            return window.over(op, node.type, args)
        if any(arg.traits & HAS_AGGREGATE for arg in args) or windows.has_window(args):
            raise Invalid(f'has an aggregate or a window inside "{call.name}". Compute the inner one in a subquery.')
        return Value(op, node.type, args)

    return rewritten(value, bind)


def _filtered(argument: Value, test: Value) -> Value:
    """An engine computes an aggregate's argument also on the rows that its filter drops, and might raise there."""
    return case(test, argument) if argument.traits & CAN_FAIL and argument.traits & HAS_COLUMN else argument
