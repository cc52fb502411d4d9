"""What is refused when a project loads, before the types of the columns are known."""

from sqlglot import exp

from dq_assets.sparksql.functions import is_call, table
from dq_assets.sparksql.functions.calls import accepts, unknown_function
from dq_assets.sparksql.java_regex import RegexError
from dq_assets.sparksql.python_regex import verify_regex


def refusal(node: exp.Expr) -> str | None:
    """The problem with this node and how to mend it, to follow the name of the rule or query."""
    if isinstance(node, exp.Anonymous):
        name = node.name.lower()
        if name not in table():
            return str(unknown_function(node.name))
        is_counted = not any(isinstance(one, exp.Distinct) or one.is_star for one in node.expressions)
        if is_counted and not any(accepts(entry, len(node.expressions)) for entry in table()[name]):
            return f'calls "{name}" with the wrong number of arguments. Check the call.'
    regex = _regex_in(node)
    if isinstance(regex, exp.RawString) or (regex and regex.is_string):
        try:
            verify_regex(regex.name)
        except RegexError as error:
            return f"has a regex with {error}."
    return None


def _regex_in(node: exp.Expr) -> exp.Expr | None:
    operands = [node.this, node.expression] if isinstance(node, exp.RegexpLike) else []
    given: list[exp.Expr] = node.expressions if is_call(node, "regex") else operands
    return given[1].unnest() if given[1:] else None
