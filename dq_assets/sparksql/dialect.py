"""Spark SQL as sqlglot should read it here."""

import re
from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.dialects.dialect import DialectType
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ParseError
from sqlglot.parsers.spark import SparkParser
from sqlglot.parsers.spark2 import build_as_cast
from sqlglot.tokenizer_core import Token

from dq_assets.sparksql import limits
from dq_assets.sparksql.functions import signatures
from dq_assets.sparksql.ready_made import READY_MADE
from dq_assets.sparksql.result_types import RESULT_TYPES
from dq_assets.sparksql.trees import balanced

Builder = Callable[[list[exp.Expr]], exp.Expr]
_BRACKETS = (TokenType.L_PAREN, TokenType.R_PAREN)


def _from_json(args: list[exp.Expr], dialect: Spark) -> exp.Expr:
    """Inside a cast to its schema, by which the rest of the query knows its type."""
    if len(args) != 2 or not args[1].is_string:
        raise ParseError("from_json takes JSON text and a schema in quotes, such as 'ARRAY<STRUCT<sku: STRING>>'")
    schema = args[1].name.strip()
    schema = schema if re.match(r"(?i)(array|struct|map)\s*<", schema) else f"STRUCT<{schema}>"
    return exp.Cast(this=exp.FromJson(this=args[0], expression=args[1]), to=exp.DataType.build(schema, dialect=dialect))


def _date_diff(args: list[exp.Expr]) -> exp.Expr:
    if len(args) == 3:
        return exp.TimestampDiff(this=args[2], expression=args[1], unit=exp.var(args[0].name.upper()))
    builder: Builder = SparkParser.FUNCTIONS["DATEDIFF"]
    return builder(args)


def _for_all(items: exp.Expr, test: exp.Expr) -> exp.Expr:
    if not isinstance(test, exp.Lambda):
        raise ParseError("forall takes an array and a test, such as x -> x > 0")
    test.set("this", exp.not_(exp.paren(test.this)))
    return exp.paren(exp.not_(exp.Exists(this=items, expression=test)))


def _spelled(name: str, count: int, build: Callable[..., exp.Expr]) -> Builder:
    """A function that is another way to write something."""

    def builder(args: list[exp.Expr]) -> exp.Expr:
        if len(args) != count:
            raise ParseError(f"{name.lower()} takes {count} argument{'s' * (count != 1)}")
        given, args[:] = list(args), []  # sqlglot would count them against what the result takes.
        return build(*given)

    return builder


def _attempt(operator: type[exp.Binary]) -> Callable[..., exp.Expr]:
    def whole(operand: exp.Expr) -> exp.Expr:
        return exp.paren(operand) if isinstance(operand, exp.Binary) else operand

    return lambda a, b: exp.Try(this=operator(this=whole(a), expression=whole(b)))


_SPELLINGS: dict[str, tuple[int, Callable[..., exp.Expr]]] = {
    "NOW": (0, exp.CurrentTimestamp),
    "NULLIFZERO": (1, lambda a: exp.Nullif(this=a, expression=exp.Literal.number(0))),
    "ZEROIFNULL": (1, lambda a: exp.Coalesce(this=a, expressions=[exp.Literal.number(0)])),
    "REGEXP": (2, lambda a, b: exp.RegexpLike(this=a, expression=b)),
    "FORALL": (2, _for_all),
    "DATE_PART": (2, lambda a, b: exp.Extract(this=exp.var(a.name.upper()) if a.is_string else a, expression=b)),
    "TRY_ADD": (2, _attempt(exp.Add)),
    "TRY_SUBTRACT": (2, _attempt(exp.Sub)),
    "TRY_MULTIPLY": (2, _attempt(exp.Mul)),
}
_SPELLINGS["DATEPART"] = _SPELLINGS["DATE_PART"]


def _not_ours(builders: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    return {name: builder for name, builder in builders.items() if name.lower() not in signatures()}


class DqSpark(Spark):
    """Spark SQL, in which a doubled quote inside a string is a quote and, as in ANSI mode, CAST can raise."""

    EXPRESSION_METADATA = RESULT_TYPES

    class Parser(SparkParser):
        STRICT_CAST = True
        FUNCTION_PARSERS: ClassVar = _not_ours(SparkParser.FUNCTION_PARSERS)
        FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {
            **_not_ours(SparkParser.FUNCTIONS),
            **{name: _spelled(name, *spelling) for name, spelling in _SPELLINGS.items()},
            **{name: build_as_cast(name) for name in ("TINYINT", "SMALLINT", "DECIMAL")},
            **{name.upper(): expand for name, expand in READY_MADE.items()},
            "FROM_JSON": _from_json,
            "DATEDIFF": _date_diff,
            "DATE_DIFF": _date_diff,
        }

        def _parse(
            self, parse_method: Callable[..., exp.Expr | None], raw_tokens: list[Token], sql: str | None = None
        ) -> list[exp.Expr | None]:
            limits.verify_tokens(raw_tokens)
            try:
                trees = super()._parse(parse_method, raw_tokens, sql)
            except ParseError as error:
                raise limits.too_deep() if isinstance(error.__cause__, RecursionError) else error from None
            for tree in filter(None, trees):
                limits.verify_depth(balanced(tree))
            return trees

        def _parse_types(self, check_func: bool = False, *args: Any, **options: Any) -> exp.Expr | None:
            """In `date(f(x))`, sqlglot would parse f(x) as a type's size and then again, at each level of nesting."""
            if check_func and self._next.token_type is TokenType.L_PAREN:
                later = (self._tokens[at].token_type for at in range(self._index + 2, len(self._tokens)))
                if next((one for one in later if one in _BRACKETS), None) is TokenType.L_PAREN:
                    return None
            return super()._parse_types(check_func, *args, **options)

    def tokenize(self, sql: str, dialect: DialectType = None) -> list[Token]:
        limits.verify_text(sql)
        return super().tokenize(sql, dialect)

    class Tokenizer(Spark.Tokenizer):
        STRING_ESCAPES = ["\\", "'"]  # noqa: RUF012
