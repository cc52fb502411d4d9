"""Spark SQL as sqlglot should read it here. Each call stays an `Anonymous` node, as it was written.

sqlglot's parser and generators may be compiled, and then cannot be subclassed. So the tokens are prepared before it,
and the tree is mended after it.
"""

from functools import cache
from typing import Any

from sqlglot import exp
from sqlglot.dialects.dialect import DialectType
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ParseError
from sqlglot.generators.spark import SparkGenerator
from sqlglot.parsers.spark import SparkParser
from sqlglot.tokenizer_core import Token

from dq_assets.sql.parse import limits, tokens
from dq_assets.sql.parse.call_tokens import with_calls_marked
from dq_assets.sql.parse.keywords import WRAPPED, with_known_clauses, with_names
from dq_assets.sql.parse.pipes import PIPED, without_pipes
from dq_assets.sql.parse.precedence import regrouped
from dq_assets.sql.parse.trees import balanced, swap
from dq_assets.sql.ready_made_rules import READY_MADE, WRITTEN


class DqSpark(Spark):
    """Spark SQL, in which a doubled quote inside a string is a quote and, as in ANSI mode, CAST can raise."""

    Parser = SparkParser
    Generator = SparkGenerator

    class Tokenizer(Spark.Tokenizer):
        STRING_ESCAPES = ["\\", "'"]  # noqa: RUF012

    def tokenize(self, sql: str, dialect: DialectType = None) -> list[Token]:
        limits.verify_text(sql)
        return super().tokenize(sql, dialect)

    def parse(self, sql: str, **options: Any) -> list[exp.Expr | None]:
        written = self.tokenize(sql)
        limits.verify_tokens(written)
        try:
            known = with_known_clauses(list(with_names(list(tokens.with_literals(written, sql)))))
            trees = self.parser(**options).parse(with_calls_marked(without_pipes(known), _functions()), sql)
        except RecursionError:
            raise limits.too_deep() from None
        except ParseError as error:
            raise limits.too_deep() if isinstance(error.__cause__, RecursionError) else error from None
        except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
            # sqlglot trips over some text in place of refusing it.
            raise ParseError("a part is not as expected") from error
        return [tree and _mended(tree) for tree in trees]


def parse_type(sql: str) -> exp.Expr:
    """Of such as `ARRAY<INT>`, or of a list of fields such as `a INT, b STRING`, which is a struct."""
    errors = []
    for written in (sql, f"STRUCT<{sql}\n>"):
        try:
            [tree] = DqSpark().parse_into(exp.DataType, written)
        except ParseError as error:
            errors.append(error)
        else:
            if tree and not tree.is_type("UNKNOWN", "USERDEFINED"):
                return tree
    raise errors[0] if errors else ParseError(f"{sql} is no type")


def as_written(node: exp.Expr) -> str:
    """On one line, as Spark names a column that has no alias."""
    short = node.transform(lambda part: exp.var(part.meta[WRITTEN]) if WRITTEN in part.meta else part)
    return short.sql(DqSpark, normalize_functions="lower", comments=False)


@cache
def _functions() -> frozenset[str]:
    """What sqlglot would not read as a plain call."""
    keywords = (word for word, kind in DqSpark.tokenizer_class.KEYWORDS.items() if kind in SparkParser.FUNC_TOKENS)
    known = (*SparkParser.FUNCTIONS, *SparkParser.FUNCTION_PARSERS, *SparkParser.NO_PAREN_FUNCTION_PARSERS, *keywords)
    reserved = {"UNION", "EXCEPT", "INTERSECT", "TABLE", "PRIMARY KEY", "ROW", "INDEX", "OFFSET", "MERGE", "XOR"}
    return frozenset({*known, "IN", "REGEXP", "EXTRACT", "TIMEDIFF", "ANY", "SOME"} - reserved)


def _mended(tree: exp.Expr) -> exp.Expr:
    holder = exp.Paren(this=balanced(tree))
    limits.verify_depth(holder.this)
    for node in reversed(list(holder.walk(bfs=False))):
        if (mended := _mended_node(node)) is not node:
            swap(node, mended)
    for shift in reversed(list(regrouped(holder).find_all(exp.BitwiseRightShift, bfs=False))):
        if isinstance(first := shift.this, exp.BitwiseRightShift) and first.expression.name == tokens.UNSIGNED:
            swap(shift, exp.Anonymous(this="shiftrightunsigned", expressions=[first.this, shift.expression]))
    return holder.this.pop()  # type: ignore[no-any-return]


def _mended_node(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Identifier | exp.Var) and node.name.startswith(tokens.MARK) and node.name != PIPED:
        node.set("this", node.name[1:])
    elif isinstance(node, exp.TryCast) and not node.args.get("safe"):
        return exp.Cast(**node.args)
    elif isinstance(node, exp.Neg) and (signed := _signed(node.this)):
        return signed
    elif isinstance(node, exp.Bracket) and [one.name for one in node.expressions] == [tokens.PATH]:
        return exp.Slice(this=node.this, expression=exp.var(node.expressions[0].expressions[0].name))
    elif isinstance(node, exp.Anonymous) and node.name == tokens.SUFFIXED:
        number = exp.Literal(this=node.expressions[0].name, is_string=False)
        number.meta[tokens.SUFFIXED] = True
        return number
    elif isinstance(node, exp.Anonymous) and node.name == WRAPPED and node.expressions:
        return node.expressions[0]  # type: ignore[no-any-return]
    elif isinstance(node, exp.Anonymous) and node.name == tokens.INTERVAL:
        return exp.Interval(unit=exp.var(node.expressions[0].name))
    elif isinstance(node, exp.Anonymous) and node.name not in (tokens.PATH, tokens.UNSIGNED):
        node.set("this", node.name.removeprefix(tokens.MARK))
        if node.name.lower() == "struct" and node.expressions:
            node.set("expressions", _fields(*node.expressions))
        if expand := READY_MADE.get(node.name.lower()):
            return expand(node.expressions)
    elif node.key == "pos":
        return node.this  # type: ignore[no-any-return]
    return node


def _fields(listed: exp.Expr, *more: exp.Expr) -> list[exp.Expr]:
    if more or not isinstance(listed, exp.Select) or [*filter(listed.args.get, listed.args)] != ["expressions"]:
        raise ParseError("struct takes only values and their names")
    return listed.expressions


def _signed(operand: exp.Expr) -> exp.Expr | None:
    """A minus is a part of the number after it, so that the least of a type can be written."""
    number = operand.this if isinstance(operand, exp.Cast) and tokens.SUFFIXED in operand.this.meta else operand
    if not isinstance(number, exp.Literal) or number.is_string or number.name.startswith("-"):
        return None
    number.set("this", f"-{number.name}")
    return operand
