"""The casts that Spark adds where text is used as a number or a time, or the reverse."""

import re
from collections.abc import Collection

from sqlglot import exp
from sqlglot.optimizer.annotate_types import TypeAnnotator, annotate_types
from sqlglot.schema import Schema

from dq_assets.sparksql.casting import EXACT_NUMBER, FORM, INTEGERS, NUMBER, NUMBERS, SHORT_NUMBER, TIMES, T, is_text
from dq_assets.sparksql.dialect import DqSpark
from dq_assets.sparksql.flow import Flow
from dq_assets.sparksql.functions import signature_of
from dq_assets.sparksql.limits import MOST_REPEATED, size_of, too_repetitive
from dq_assets.sparksql.regexes import TAKE_A_REGEX
from dq_assets.sparksql.repeats import computed_once
from dq_assets.sparksql.trees import swap

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_TAKE_NUMBERS = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.SafeDivide, exp.Atan2),
    *(exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil, exp.Cbrt, exp.Exp, exp.Atan, exp.Degrees, exp.Radians),
    *(exp.Sum, exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.Median, exp.Quantile),
)
_TAKE_A_TIME = (exp.Hour, exp.Minute, exp.Second, exp.TimestampTrunc, exp.TimestampAdd)
_TAKE_A_DATE = (exp.Quarter, exp.DateTrunc, exp.LastDay, exp.NextDay, exp.AddMonths, exp.TsOrDsAdd)
_TAKE_TEXT = (
    *(exp.Length, exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Initcap, exp.Ascii),
    *(exp.Like, exp.ILike, exp.StartsWith, exp.EndsWith, exp.Contains, exp.StrPosition, exp.Replace, exp.Repeat),
    *(exp.Translate, exp.Levenshtein, *TAKE_A_REGEX),
)
_JOIN_TEXT = (exp.Concat, exp.DPipe)
_KEEP_TEXT = (*_TAKE_TEXT, *_JOIN_TEXT)
_TAKE_TWO_TEXTS = (exp.StartsWith, exp.EndsWith, exp.Contains, exp.Like, exp.ILike)
_CHOICES = (exp.Coalesce, exp.Case, exp.If)
_SMALL = 50
"""An operand of more nodes than this is not copied."""


def add_casts(tree: exp.Query, schema: Schema, declared: Collection[str]) -> None:
    """Annotates the tree's types too. `declared` names the columns of the result that a schema will cast.

    A cast changes the types of all that uses it. So each node gets its casts just before it gets its type.
    """
    flow, changed = Flow(tree, declared), []

    def coerce_first(annotator: TypeAnnotator, node: exp.Expr) -> None:
        if _coerce(node, flow):
            changed.append(node)
        usual = DqSpark.EXPRESSION_METADATA.get(type(node), {})
        if "annotator" in usual:
            usual["annotator"](annotator, node)
        else:
            annotator._set_type(node, usual.get("returns"))

    kinds = {type(node) for node in tree.walk()}
    if not kinds.isdisjoint(_CHOICES):
        # Their casts depend on the types around them.
        annotate_types(tree, schema, dialect=DqSpark)
    coercing = {**DqSpark.EXPRESSION_METADATA, **{kind: {"annotator": coerce_first} for kind in kinds}}
    annotate_types(tree, schema, expression_metadata=coercing, dialect=DqSpark)
    if changed:
        annotate_types(tree, schema, dialect=DqSpark)


def _coerce(node: exp.Expr, flow: Flow) -> bool:
    """Whether it changed anything."""
    if signature := signature_of(node):
        return sum(map(_cast_argument, list(node.expressions), signature.takes)) > 0
    if isinstance(node, exp.Connector | exp.Not):
        return _cast_texts(list(node.iter_expressions()), "BOOLEAN")
    if isinstance(node, exp.IsNan):
        return _cast_texts([node.this], "DOUBLE")
    if isinstance(node, _COMPARISONS):
        return _make_comparable([node.this, node.expression])
    if isinstance(node, exp.Between):
        return _make_comparable([node.this, node.args["low"], node.args["high"]])
    if isinstance(node, exp.In):
        inner = node.args["query"].unnest().selects if node.args.get("query") else []
        return _make_comparable([node.this, *node.expressions, *(column.unalias() for column in inner[:1])])
    if isinstance(node, exp.Nullif):
        return _compare_apart(node)
    if isinstance(node, exp.Greatest | exp.Least):
        return _make_comparable([node.this, *node.expressions], _form_for(node, flow))
    if isinstance(node, exp.Coalesce):
        return _choose_among(node, [node.this, *node.expressions], flow)
    if isinstance(node, exp.Case):
        branches = node.args["ifs"]
        compared = bool(node.this) and _make_comparable([node.this, *(branch.this for branch in branches)])
        choices = [*(branch.args["true"] for branch in branches), node.args.get("default")]
        return _choose_among(node, choices, flow) or compared
    if isinstance(node, exp.If) and node.arg_key != "ifs":
        return _choose_among(node, [node.args["true"], node.args.get("false")], flow)
    if isinstance(node, _TAKE_NUMBERS):
        first = node.this.expressions if isinstance(node.this, exp.Distinct) else [node.this]
        operands = [*first, *filter(None, [node.args.get("expression")])]
        if any(isinstance(operand, exp.Interval) for operand in operands):
            return _cast_texts(operands, "TIMESTAMPTZ")
        return _cast_texts(operands, "DOUBLE", SHORT_NUMBER) | _widen_floats(operands)
    if isinstance(node, _TAKE_A_DATE):
        return _cast_texts([node.this], "DATE")
    if isinstance(node, exp.TimestampDiff):
        return _cast_texts([node.this, node.expression], "TIMESTAMPTZ")
    if isinstance(node, (*_TAKE_A_TIME, exp.Extract)):
        return _cast_texts([node.expression if isinstance(node, exp.Extract) else node.this], "TIMESTAMPTZ")
    if (
        isinstance(node, exp.Lower | exp.Upper)
        and isinstance(node.this, exp.Lower | exp.Upper)
        and not _is_grouped(node)
    ):
        # Spark drops the inner call, which shows on a letter such as ß.
        node.set("this", node.this.this)
    if isinstance(node, (*_JOIN_TEXT, *_TAKE_TWO_TEXTS)):
        return _cast_to_text([one for one in node.iter_expressions() if not isinstance(one, exp.Any | exp.All)])
    return isinstance(node, _TAKE_TEXT) and _cast_to_text([node.this])


def _is_grouped(node: exp.Expr) -> bool:
    return bool(node.parent_select and node.parent_select.args.get("group"))


def _cast_argument(argument: exp.Expr, kind: str) -> bool:
    if kind == "STRING":
        return _cast_to_text([argument])
    if kind == "NUMBER":
        return _cast_texts([argument], "DOUBLE", SHORT_NUMBER)
    kind = kind.replace("TIMESTAMP", "TIMESTAMPTZ")
    related = NUMBERS if kind in ("INT", "BIGINT", "DOUBLE") else TIMES if kind in ("DATE", "TIMESTAMPTZ") else ()
    if argument.is_type(*related) or (is_text(argument) and kind not in ("ANY", "ARRAY", "MAP")):
        _wrap(argument, kind)
        return not argument.is_type(kind)
    return False


def _cast_to_text(operands: list[exp.Expr]) -> bool:
    others = [operand for operand in operands if operand.is_type(*NUMBERS, *TIMES, T.BOOLEAN)]
    for operand in others:
        _wrap(operand, "TEXT")
    return bool(others)


def _widen_floats(operands: list[exp.Expr]) -> bool:
    """Beside another kind of number, a float is a double in Spark. DuckDB would narrow the other."""
    floats = [operand for operand in operands if operand.is_type(T.FLOAT)]
    if len(floats) == len(operands):
        return False
    for operand in floats:
        _wrap(operand, "DOUBLE")
    return bool(floats)


def _compare_apart(nullif: exp.Nullif) -> bool:
    """`nullif` compares its arguments as numbers, but gives the first as it is."""
    value = exp.Identifier(this="value") if size_of(nullif.this) > _SMALL else nullif.this.copy()
    value.type = nullif.type = nullif.this.type
    same = exp.EQ(this=value, expression=nullif.expression.copy())
    if not _make_comparable([same.this, same.expression]):
        return False
    if size_of(nullif.this) > _SMALL:
        computed_once(nullif.this, nullif)
        if size_of(nullif.this) > MOST_REPEATED // 2:
            raise too_repetitive()
        swap(value, nullif.this.copy())
    choice = exp.Case(ifs=[exp.If(this=same, true=exp.null())], default=nullif.this)
    choice.type = nullif.type
    swap(nullif, choice)
    return True


def _choose_among(node: exp.Expr, choices: list[exp.Expr | None], flow: Flow) -> bool:
    """A choice between text and a number is a number, unless staying text loses no digit and changes no answer."""
    given = [choice for choice in choices if choice]
    typed = [choice for choice in given if choice.is_type(*NUMBERS, *TIMES, T.BOOLEAN)]
    if not typed or not any(map(is_text, given)):
        return False
    stored_text = any(is_text(choice) and not choice.is_string for choice in given)
    names_a_case = any(choice.is_string and not re.match(r"\s*[+-]?\.?\d", choice.name) for choice in given)
    if names_a_case or (stored_text and _can_stay_text(node, typed[0].is_type(*NUMBERS), flow)):
        for choice in typed:
            _wrap(choice, "TEXT")
        return True
    return _make_comparable(given, _form_for(node, flow))


def _can_stay_text(node: exp.Expr, is_number: bool, flow: Flow) -> bool:
    """Whether something wants the text, and all else that uses it would make a number of it anyway."""

    def wants_text(user: exp.Expr | str) -> bool:
        if isinstance(user, exp.Cast):
            is_direct = user is node.find_ancestor(exp.Cast, exp.Select)
            return is_direct or user.to.is_type(*exp.DataType.TEXT_TYPES, T.DECIMAL)
        return (
            user in flow.declared if isinstance(user, str) else isinstance(user, _KEEP_TEXT) or _takes(user, "STRING")
        )

    def is_indifferent(user: exp.Expr | str) -> bool:
        if isinstance(user, (*_COMPARISONS, exp.Between, exp.In)):
            sides = [side for side in user.iter_expressions() if not side.find(exp.Coalesce, exp.Case, exp.If)]
            return any(side.is_type(*NUMBERS, *TIMES) for side in sides)
        return is_number and (isinstance(user, (*_TAKE_NUMBERS, exp.Is, exp.IsNan)) or _takes(user, "DOUBLE"))

    found = list(flow.users(node))
    return any(map(wants_text, found)) and all(wants_text(user) or is_indifferent(user) for user in found)


def _takes(user: exp.Expr | str, kind: str) -> bool:
    signature = None if isinstance(user, str) else signature_of(user)
    return bool(signature and signature.takes[:1] == (kind,))


def _form_for(node: exp.Expr, flow: Flow) -> str:
    """The text that may become a double: where the value itself can reach the result, only what a double holds."""
    ends = (exp.Predicate, exp.Ordered, *_TAKE_NUMBERS)
    is_used_up = node.find_ancestor(exp.Predicate) or all(
        isinstance(user, ends) or _takes(user, "DOUBLE") for user in flow.users(node)
    )
    return SHORT_NUMBER if is_used_up else EXACT_NUMBER


def _make_comparable(operands: list[exp.Expr], form: str | None = None) -> bool:
    if numbers := [operand for operand in operands if operand.is_type(*NUMBERS)]:
        texts = [operand for operand in operands if is_text(operand)]
        if texts and all(text.is_string and re.fullmatch(r"[0-9]+(\.[0-9]+)?", text.name) for text in texts):
            for text in texts:
                text.set("is_string", False)
                annotate_types(text, dialect=DqSpark)
            return True
        # A double cannot tell long identifiers apart.
        if any(n.is_type(*INTEGERS) and not (n.is_number and len(n.sql()) < 16) for n in numbers):
            return _cast_texts(operands, "DECIMAL(38, 18)")
        # Spark reads '3d' as a double, but not as the integer that it would want here.
        form = form or (NUMBER if all(number.is_type(*INTEGERS) for number in numbers) else None)
        return _cast_texts(operands, "DOUBLE", form) | _widen_floats(operands)
    if times := [operand for operand in operands if operand.is_type(*TIMES)]:
        return _cast_texts(operands, "DATE" if all(time.is_type(T.DATE) for time in times) else "TIMESTAMPTZ")
    return any(operand.is_type(T.BOOLEAN) for operand in operands) and _cast_texts(operands, "BOOLEAN")


def _cast_texts(operands: list[exp.Expr], dtype: str, form: str | None = None) -> bool:
    texts = list(filter(is_text, operands))
    for operand in texts:
        _wrap(operand, dtype).meta[FORM] = form
    return bool(texts)


def _wrap(operand: exp.Expr, dtype: str) -> exp.Cast:
    wrapper = exp.Cast(to=exp.DataType.build(dtype))
    wrapper.type = wrapper.to.copy()
    swap(operand, wrapper)
    wrapper.set("this", operand)
    wrapper.type = wrapper.to
    return wrapper
