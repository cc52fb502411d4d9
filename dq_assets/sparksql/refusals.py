"""What is refused at load, because DuckDB would run it with another meaning or fail on every row."""

from sqlglot import exp

from dq_assets.sparksql.functions import signature_of, signatures
from dq_assets.sparksql.java_regex import RegexError
from dq_assets.sparksql.regexes import rewrite_regex

_OTHER_MEANING = {
    "hash": "Use md5 or sha2",
    "typeof": "Use try_cast to see whether a value fits a type",
    "make_interval": "Multiply an interval, as in n * INTERVAL 1 DAY",
    "convert_timezone": "Use from_utc_timestamp and to_utc_timestamp",
    "time_bucket": "Use date_trunc",
    "url_encode": "Use replace",
    "url_decode": "Use replace",
}


def refusal(node: exp.Expr) -> str | None:
    """The problem with this node and how to mend it, to follow the name of the rule or query."""
    if isinstance(node, exp.JSONFormat) and node.args.get("options"):
        return "gives options to to_json, which DuckDB would ignore. Format the values first."
    if not isinstance(node, exp.Func):
        return None
    name = (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
    if name in _OTHER_MEANING:
        return f'calls "{name}", to which DuckDB gives another meaning than Spark does. {_OTHER_MEANING[name]}.'
    if isinstance(node, exp.Anonymous) and name in signatures() and not signature_of(node):
        counts = " or ".join(sorted({str(len(signature.takes)) for signature in signatures()[name]}))
        return f'calls "{name}" with the wrong number of arguments. Give it {counts}.'
    try:
        rewrite_regex(node)
    except RegexError as error:
        return f"has a regex with {error}."
    return None
