"""What is refused when a project loads, before the types of the columns are known."""

import re

from sqlglot import exp

from dq_assets.sql.duckdb.java_regex import RegexError
from dq_assets.sql.duckdb.python_regex import verify_regex
from dq_assets.sql.errors import Problem
from dq_assets.sql.functions import is_call, table
from dq_assets.sql.functions.calls import accepts, unknown_function
from dq_assets.sql.parse.time_patterns import tokens_of

_TAKE_A_DATE_PATTERN = re.compile(
    "(try_)?to_(date|time|timestamp(_[ln]tz)?)|(to_)?unix_timestamp|date_format|from_unixtime", re.IGNORECASE
)


def refusal(node: exp.Expr) -> str | None:
    """The problem with this node and how to mend it, to follow the name of the rule or query."""
    if isinstance(node, exp.Anonymous):
        name = node.name.lower()
        if name not in table():
            return str(unknown_function(node.name))
        is_counted = not any(isinstance(one, exp.Distinct) or one.is_star for one in node.expressions)
        if is_counted and not any(accepts(entry, len(node.expressions)) for entry in table()[name]):
            return f'calls "{name}" with the wrong number of arguments. Check the call.'
    try:
        if isinstance(node, exp.RegexpLike) or is_call(node, "regex"):
            verify_regex(_second_text(node))
        elif isinstance(node, exp.Anonymous) and _TAKE_A_DATE_PATTERN.fullmatch(node.name):
            tokens_of(_second_text(node))
    except RegexError as error:
        return f"has a regex with {error}."
    except Problem as problem:
        return str(problem)
    return None


def _second_text(node: exp.Expr) -> str:
    """The second argument if it is written as a string, and else no text."""
    given = [node.expression] if isinstance(node, exp.RegexpLike) else node.expressions[1:2]
    return "".join(
        one.name for one in (one.unnest() for one in given) if isinstance(one, exp.RawString) or one.is_string
    )
