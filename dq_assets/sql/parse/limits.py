"""How large and deep SQL may be. Past a limit it is refused, before it can exhaust the machine."""

import re
import sys
from collections.abc import Sequence

from sqlglot import TokenType, exp
from sqlglot.tokenizer_core import Token

from dq_assets.sql.errors import Problem

MOST_CHARACTERS = 2_000_000
MOST_TOKENS = 250_000
DEEPEST_BRACKETS = 100
DEEPEST = 400
"""Levels of the syntax tree. DuckDB's time grows with the square of this, and it stops at 1,000 of its own."""
DEEPEST_LAMBDAS = 14
"""DuckDB binds the body of a lambda twice, and so takes twice as long with each level."""
MOST_TERMS = 1_000_000
"""Parts of one expression, once its repeated arguments are written out."""
MOST_FIELDS = 50_000
"""Parts of one type."""
MOST_WRITTEN = 50_000_000
"""Characters that are sent to an engine."""
DEEPEST_VIEWS = 100
MOST_VIEW_READS = 2_000

# sqlglot's parser takes some 25 frames for a bracket, and the compiler a dozen for a level or a step.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 50 * DEEPEST))

_IN_STEPS = "Compute it in steps, each in a WITH clause or a table of its own."
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
_SCOPES = re.compile(r"""'[^']*'|"[^"]*"|[][(){},]|\blambda [\w, ]+:""")


class OverLimit(Problem):
    pass


def too_deep() -> OverLimit:
    return OverLimit(
        f"is nested over the limit of {DEEPEST} levels, where each operator of a chain such as a + b + c is one. "
        "Group the terms in brackets, as in (a + b) + (c + d), or compute it in steps, each in a WITH clause."
    )


def too_deep_for_duckdb() -> OverLimit:
    return OverLimit(
        "is nested over DuckDB's limit of 1,000 levels once it is translated, with the views that it reads. "
        "Compute a part of it in a table of its own."
    )


def too_repetitive() -> OverLimit:
    return OverLimit(
        f"grows over the limit of {MOST_TERMS:,} terms when its aliases and repeated arguments are written out. "
        f"{_IN_STEPS}"
    )


def too_many_fields() -> OverLimit:
    return OverLimit(f"makes a struct that is over the limit of {MOST_FIELDS:,} fields in all. Split it.")


def verify_text(sql: str) -> None:
    if len(sql) > MOST_CHARACTERS:
        raise _too_long(f"{MOST_CHARACTERS:,} characters")


def verify_tokens(tokens: Sequence[Token]) -> None:
    if len(tokens) > MOST_TOKENS:
        raise _too_long(f"{MOST_TOKENS:,} names, values and signs")
    depth = 0
    for token in tokens:
        depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
        if depth > DEEPEST_BRACKETS:
            raise OverLimit(f"has brackets nested over the limit of {DEEPEST_BRACKETS} levels. {_IN_STEPS}")


def verify_depth(tree: exp.Expr) -> None:
    level = [tree]
    for _ in range(DEEPEST):
        if not (level := [child for node in level for child in node.iter_expressions()]):
            return
    # A column and its name, under an alias in a SELECT, are no levels that the user wrote.
    if any(node.depth - tree.depth > DEEPEST + 4 for top in level for node in top.walk()):
        raise too_deep()


def verify_written(sql: str) -> str:
    if len(sql) > MOST_WRITTEN:
        raise OverLimit(f"is over the limit of {MOST_WRITTEN:,} characters once it is translated. {_IN_STEPS}")
    return sql


def verify_lambdas(sql: str) -> str:
    """Of DuckDB SQL, in which the body of a lambda ends with the argument that it is."""
    depth, open_at = 0, list[int]()
    for found in _SCOPES.findall(sql) if sql.count("lambda") > DEEPEST_LAMBDAS else ():
        if found in ",)]}" and open_at[-1:] == [depth]:
            open_at.pop()
        elif found.startswith("lambda"):
            open_at.append(depth)
        depth += (found in "([{") - (found in ")]}")
        if len(open_at) > DEEPEST_LAMBDAS:
            raise OverLimit(
                f"has lambdas, or levels of from_json, nested over the limit of {DEEPEST_LAMBDAS} once it is "
                f"translated. {_IN_STEPS}"
            )
    return sql


def size_of(tree: exp.Expr) -> int:
    return sum(1 for _ in tree.walk())


def _too_long(limit: str) -> OverLimit:
    return OverLimit(f"is over the limit of {limit}. Split it, or put a long list in a table and join that.")
