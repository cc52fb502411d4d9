"""What an expression is, as its syntax shows: an aggregate, a window or a generator, and what Spark would call it."""

from collections.abc import Iterator
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_assets.sql.analysis.expressions import OPERATORS
from dq_assets.sql.analysis.scopes import MODIFIERS
from dq_assets.sql.dataframes.errors import SUBJECT, UNREADABLE, FrameError, as_frame_error
from dq_assets.sql.dataframes.marks import finished, shown_name
from dq_assets.sql.functions import is_call
from dq_assets.sql.functions.user_functions import as_named
from dq_assets.sql.parse.dialect import DqSpark, as_written
from dq_assets.sql.parse.parser import syntax_error
from dq_assets.sql.parse.tokens import SUFFIXED
from dq_assets.sql.typed.datatypes import from_tree

SELECT = "SELECT "
_SIGNS = {**OPERATORS, exp.And: "AND", exp.Or: "OR"}
_DEFAULTS = {
    **dict.fromkeys(("round", "bround"), (None, "0")),
    **dict.fromkeys(("lag", "lead"), (None, "1", "NULL")),
    **{"split": (None, None, "-1"), "regexp_replace": (None, None, None, "1"), "sort_array": (None, "true")},
}
"""The arguments that Spark shows in a name although they were left out."""
_SHOWN_AS = {"power": "POWER", "mean": "avg", "ceil": "CEIL", "floor": "FLOOR", "sqrt": "SQRT", "exp": "EXP"}


def parsed(sql: str) -> exp.Expr:
    with as_frame_error():
        try:
            trees = [tree for tree in DqSpark().parse(sql) if tree]
        except SqlglotError as error:
            raise syntax_error(error, SUBJECT) from None
    if len(trees) != 1:
        raise FrameError(f'The DataFrame has the SQL "{sql.strip()[:80]}".', fix="Give it one statement there.")
    if not all(select.expressions for select in trees[0].find_all(exp.Select)):
        raise FrameError("The DataFrame has SQL that is empty, or selects nothing.", fix="Correct it.", code=UNREADABLE)
    return trees[0]


def parsed_item(sql: str) -> exp.Expr:
    """Its places are counted from the start of `SELECT`."""
    tree = parsed(SELECT + sql)
    if not isinstance(tree, exp.Select) or len(tree.expressions) != 1 or sum(map(bool, tree.args.values())) > 1:
        raise FrameError(f'The DataFrame has "{sql.strip()[:80]}" where one expression is needed.', fix="Correct it.")
    return tree.expressions[0].pop()  # type: ignore[no-any-return]


@lru_cache(maxsize=16)
def tree_of(sql: str) -> exp.Expr:
    """Of SQL with marks."""
    try:
        return parsed_item(sql).unnest()
    except FrameError:
        # The same error, without the marks in its words.
        parsed_item(finished(sql)[0])
        raise


def has_window(sql: str) -> bool:
    return any(isinstance(node, exp.Window) for node in _own(sql))


def has_aggregate(sql: str) -> bool:
    return any(is_call(node, "aggregate") and not _is_over_window(node) for node in _own(sql))


def has_time_window(sql: str) -> bool:
    return any(is_call(node, "time_window") for node in _own(sql))


def is_generator(sql: str) -> bool:
    return is_call(tree_of(sql), "generator") and not has_time_window(sql)


def made_up_name(sql: str) -> str:
    """Such as `sum(amount)`."""
    return name_of(tree_of(sql))


def name_of(tree: exp.Expr) -> str:
    return tree.name.lower() if is_call(tree, "time_window") else as_named(_shown(tree))


def _own(sql: str) -> Iterator[exp.Expr]:
    return tree_of(sql).walk(prune=lambda node: isinstance(node, exp.Query))


def _is_over_window(call: exp.Expr) -> bool:
    while isinstance(call.parent, MODIFIERS) and call.arg_key == "this":
        if isinstance(call := call.parent, exp.Window):
            return True
    return False


def _shown(node: exp.Expr) -> str:
    match node:
        case exp.Paren() | exp.Ordered():
            return _shown(node.this)
        case exp.Column():
            return ".".join(shown_name(part.name) for part in node.parts)
        case exp.Literal() | exp.RawString() | exp.Identifier():
            return node.name.removesuffix("e0") if node.is_number else node.name
        case exp.Boolean():
            return str(node.this).lower()
        case exp.Alias():
            return _shown(node.this) if _shown(node.this) == node.alias else f"{_shown(node.this)} AS {node.alias}"
        case exp.Cast() if SUFFIXED in node.this.meta:
            return node.name
        case exp.Cast():
            return f"{'TRY_' if isinstance(node, exp.TryCast) else ''}CAST({_shown(node.this)} AS {from_tree(node.to)})"
        case exp.Dot():
            return f"{_shown(node.this)}.{node.name}"
        case exp.Bracket():
            return f"{_shown(node.this)}[{_listed(node.expressions)}]"
        case exp.Distinct():
            return f"DISTINCT {_listed(node.expressions)}"
        case exp.Anonymous():
            return _call(node.name.lower(), node.expressions)
        case exp.Case() if not node.this:
            branches = "".join(f" WHEN {_shown(one.this)} THEN {_shown(one.args['true'])}" for one in node.args["ifs"])
            return f"CASE{branches}{f' ELSE {_shown(last)}' if (last := node.args.get('default')) else ''} END"
        case exp.Is():
            return f"({_shown(node.this)} IS {'NOT ' if node.args.get('negate') else ''}{_shown(node.expression)})"
        case exp.Not() if isinstance(node.this, exp.Is):
            return f"({_shown(node.this.this)} IS NOT {_shown(node.this.expression)})"
        case exp.Not() | exp.Neg():
            return f"({'NOT' if isinstance(node, exp.Not) else '-'} {_shown(node.this)})"
        case exp.NEQ():
            return f"(NOT ({_shown(node.this)} = {_shown(node.expression)}))"
        case exp.In() if node.expressions and not node.args.get("negate"):
            return f"({_shown(node.this)} IN ({_listed(node.expressions)}))"
        case exp.Binary() if type(node) in _SIGNS:
            return f"({_shown(node.this)} {_SIGNS[type(node)]} {_shown(node.expression)})"
    plain = node.transform(lambda part: exp.var(_shown(part)) if isinstance(part, exp.Column) else part)
    return "scalarsubquery()" if isinstance(node, exp.Query) else as_written(plain)


def _call(name: str, arguments: list[exp.Expr]) -> str:
    if name == "count" and [type(one) for one in arguments] == [exp.Star]:
        return "count(1)"
    shown = [_shown(one) for one in (arguments[:1] if name in ("first", "last") else arguments)]
    return f"{_SHOWN_AS.get(name, name)}({', '.join([*shown, *filter(None, _DEFAULTS.get(name, ())[len(shown) :])])})"


def _listed(nodes: list[exp.Expr]) -> str:
    return ", ".join(map(_shown, nodes))
