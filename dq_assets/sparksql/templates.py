"""Putting parts of a typed tree into a piece of DuckDB SQL."""

import re
from collections import Counter

from sqlglot import exp
from sqlglot.errors import ErrorLevel
from sqlglot.generators.duckdb import DuckDBGenerator

from dq_assets.sparksql.limits import Effort
from dq_assets.sparksql.trees import sharing

_TEMPLATE = "_dq_template"
_WORD = re.compile(r"'[^']*'|\w+")
_LONG = 400
"""A longer part is computed once and named. Repeating it would multiply the SQL at each level of nesting."""
_MACROS = {"nullif", "array_to_string", "split_part"}
"""DuckDB writes these out, and repeats their arguments."""
NOT_IN_A_LAMBDA = (exp.Query, exp.AggFunc, exp.Window)


def duckdb(template: str, **parts: exp.Expr) -> exp.Expr:
    """Each bare name in the template that is a key of `parts` stands for that part. The rest is sent as written."""
    node = sharing(exp.Anonymous, this=_TEMPLATE, expressions=list(parts.values()))
    node.meta[_TEMPLATE] = (template, *parts)
    return node


def template_of(node: exp.Expr) -> tuple[str, dict[str, exp.Expr]] | None:
    """What `duckdb` made this node from, if it did."""
    if not (isinstance(node, exp.Anonymous) and _TEMPLATE in node.meta):
        return None
    template, *names = node.meta[_TEMPLATE]
    return template, dict(zip(names, node.expressions, strict=True))


def typed(node: exp.Expr, dtype: exp.DataType | str) -> exp.Expr:
    node.type = exp.DataType.build(dtype)
    return node


def or_raise(problem: str) -> str:
    """The end of a CASE, which raises with this SQL text. DuckDB's error() is not allowed inside TRY."""
    return f"WHEN CAST('the text ' || {problem} AS INT) = 0 THEN NULL END"


class Writer(DuckDBGenerator):
    def __init__(self, tree: exp.Expr) -> None:
        super().__init__(dialect="duckdb", unsupported_level=ErrorLevel.RAISE, comments=False)
        self._effort = Effort(tree)

    def sql(self, expression: str | exp.Expr | None, key: str | None = None, comment: bool = True) -> str:
        return self._effort.spent_on(super().sql(expression, key, comment))

    def anonymous_sql(self, expression: exp.Anonymous) -> str:
        if not (made := template_of(expression)):
            return super().anonymous_sql(expression)
        template, given = made
        functions = {name: self.sql(part) for name, part in given.items() if isinstance(part, exp.Lambda)}
        parts = {name: self._operand(part) for name, part in given.items() if name not in functions}
        uses = Counter(_WORD.findall(template))
        has_macro = not _MACROS.isdisjoint(uses)
        named = {name: sql for name, sql in parts.items() if (uses[name] > 1 or has_macro) and len(sql) > _LONG}
        if named and (expression.find(exp.UDTF) or any(given[name].find(*NOT_IN_A_LAMBDA) for name in functions)):
            named = {}
        if named:
            named |= {name: sql for name, sql in parts.items() if given[name].find(*NOT_IN_A_LAMBDA)}
        parts |= functions | {name: f"struct_extract(_dq_parts, '{name}')" for name in named}
        sql = _WORD.sub(lambda word: parts.get(word[0], word[0]), template)
        fields = ", ".join(f"'{name}': {value}" for name, value in named.items())
        return f"(list_transform([{{{fields}}}], lambda _dq_parts: {sql})[1])" if named else f"({sql})"

    def _operand(self, part: exp.Expr) -> str:
        """Each bracket counts towards the depth at which DuckDB stops."""
        return self.sql(part) if template_of(part) else f"({self.sql(part)})"
