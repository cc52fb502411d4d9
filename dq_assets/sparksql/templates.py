"""Putting parts of a typed tree into a piece of DuckDB SQL."""

import re

from sqlglot import exp
from sqlglot.generators.duckdb import DuckDBGenerator

_TEMPLATE = "_dq_template"
_WORD = re.compile(r"'[^']*'|\w+")


def duckdb(template: str, **parts: exp.Expr) -> exp.Expr:
    """Each bare name in the template that is a key of `parts` stands for that part. The rest is sent as written."""
    node = exp.Anonymous(this=_TEMPLATE, expressions=[part.copy() for part in parts.values()])
    node.meta[_TEMPLATE] = (template, *parts)
    return node


def typed(node: exp.Expr, dtype: exp.DataType | str) -> exp.Expr:
    node.type = exp.DataType.build(dtype)
    return node


def or_raise(problem: str) -> str:
    """The end of a CASE, which raises with this SQL text. DuckDB's error() is not allowed inside TRY."""
    return f"WHEN CAST('the text ' || {problem} AS INT) = 0 THEN NULL END"


class Writer(DuckDBGenerator):
    def anonymous_sql(self, expression: exp.Anonymous) -> str:
        if _TEMPLATE not in expression.meta:
            return super().anonymous_sql(expression)
        template, *names = expression.meta[_TEMPLATE]
        parts = {
            name: self.sql(part) if isinstance(part, exp.Lambda) else f"({self.sql(part)})"
            for name, part in zip(names, expression.expressions, strict=True)
        }
        return f"({_WORD.sub(lambda word: parts.get(word[0], word[0]), template)})"
