"""PySpark's functions and operators. Most are SQL's, under the same name and with the same arguments."""

import re
from typing import TYPE_CHECKING, Any

from pyspark.sql.connect import expressions as spark

from dq_assets.sql.dataframes import expressions, texts
from dq_assets.sql.dataframes.datatypes import is_json, parsed_type
from dq_assets.sql.dataframes.errors import FrameError, unsupported
from dq_assets.sql.dataframes.rows import Rows
from dq_assets.sql.dataframes.scopes import METADATA, Scope
from dq_assets.sql.functions import table
from dq_assets.sql.functions.calls import accepts
from dq_assets.sql.spark.quoting import text

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation

_CHAINS = {"and": "AND", "or": "OR", "+": "+", "-": "-", "*": "*"}
"""Written without brackets around the left side, since a loop may make a long chain of them."""
_OPERATORS = {
    **{sign: sign for sign in ("/", "%", "<", "<=", ">", ">=", "<=>", "&", "|", "^")},
    **{"==": "=", "like": "LIKE", "ilike": "ILIKE", "rlike": "RLIKE"},
}
_TEMPLATES = {
    **{"not": "(NOT {})", "~": "(~{})", "isnull": "({} IS NULL)", "isnotnull": "({} IS NOT NULL)"},
    "product": "aggregate(collect_list(CAST({} AS DOUBLE)), CAST(NULL AS DOUBLE), (_p, _x) -> coalesce(_p, 1D) * _x)",
}
_SEEDED = {"rand": 0, "randn": 0, "uuid": 0, "shuffle": 1, "randstr": 1, "uniform": 2}
"""The place of the seed among the arguments of each."""
_MOST_MISSING = 2
_COUNTERS = ("monotonically_increasing_id", "distributed_sequence_id")


def call_sql(node: Any, scope: Scope) -> str:
    name, args = scope.translation.names.functions.get(node._name.lower(), node._name.lower()), arguments_of(node)
    if name in _CHAINS:
        return f"({f' {_CHAINS[name]} '.join(expressions.sql_of(one, scope) for one in _chain(node))})"
    if name == "input_file_name" and scope.rows is not None:
        return scope.column([METADATA, "file_path"]).sql
    if name in _COUNTERS and scope.rows is not None:
        return _numbered(name, scope.rows, scope.translation)
    if name in _SEEDED and len(args) > _SEEDED[name]:
        raise unsupported("a seed for random numbers", "Leave it out or, for the same numbers each time, use hash.")
    is_distinct = isinstance(node, spark.UnresolvedFunction) and node._is_distinct
    if name == "count" and not is_distinct and [type(one) for one in args] == [spark.UnresolvedStar]:
        return "count(1)"
    given = _arguments(name, args, scope)
    if scope.translation.is_draft and (entries := table().get(name)):
        # It may have been given all the columns, which are not known yet.
        counts = range(len(given), len(given) + _MOST_MISSING + 1)
        enough = next((count for count in counts if any(accepts(entry, count) for entry in entries)), len(given))
        given += ["NULL"] * (enough - len(given))
    if name in _OPERATORS and len(given) == 2:
        return f"({given[0]} {_OPERATORS[name]} {given[1]})"
    if name == "in":
        return f"({given[0]} IN ({', '.join(given[1:])}))" if given[1:] else "FALSE"
    if name in _TEMPLATES:
        return _TEMPLATES[name].format(*given)
    if name == "nth_value" and given[2:]:
        return f"nth_value({given[0]}, {given[1]}){' IGNORE NULLS' if given[2] == 'TRUE' else ''}"
    if name in ("timestampdiff", "timestampadd"):
        given[0] = given[0].strip("'") if re.fullmatch(r"'\w+'", given[0]) else given[0]
    if not re.fullmatch(r"\w+", name):
        raise FrameError(f'The DataFrame calls "{node._name}", which is no function.', fix="Check its name.")
    return f"{name}({'DISTINCT ' if is_distinct else ''}{', '.join(given)})"


def arguments_of(node: Any) -> list[Any]:
    """Less the seed that PySpark draws for a call that was given none."""
    args = list(node._args)
    is_drawn = node._name in _SEEDED and args and isinstance(args[-1], spark.LiteralExpression)
    return args[:-1] if is_drawn and is_drawn_seed(args[-1]._value) else args


def is_drawn_seed(seed: object) -> bool:
    """PySpark draws from 63 bits, and people choose small numbers or dates."""
    return isinstance(seed, int) and seed >= 2**36


def _numbered(name: str, rows: Rows, translation: "Translation") -> str:
    """As Spark numbers the rows of one partition."""
    if translation.streams:
        raise unsupported(f"{name} on a stream", "Use a hash of the keys, such as xxhash64.")
    translation.verify_used_once(name)
    return f"(row_number() OVER ({rows.order_by or 'ORDER BY NULL'}) - 1L)"


def _chain(node: Any) -> list[Any]:
    name, operands = node._name, []
    while isinstance(node, spark.UnresolvedFunction) and node._name == name:
        node, right = node._args
        operands.append(right)
    return [node, *reversed(operands)]


def _arguments(name: str, args: list[Any], scope: Scope) -> list[str]:
    keeps_names = any("names" in entry.traits for entry in table().get(name, ()))
    given: list[str] = []
    for at, node in enumerate(args):
        if isinstance(node, spark.LambdaFunction):
            given.append(expressions.lambda_sql(node, scope, [f"{given[0]}[0]"]))
        elif (
            name in ("from_json", "from_xml", "from_csv")
            and at == 1
            and isinstance(node, spark.LiteralExpression)
            and _is_type(node)
        ):
            given.append(text(str(parsed_type(node._value))))
        elif keeps_names and isinstance(node, spark.UnresolvedExtractValue | spark.CastExpression):
            given.append(expressions.sql_of(node, scope))
        else:
            items = texts.known(expressions.items_of(node, scope))
            given += [texts.named(item) if keeps_names else item.sql for item in items]
    return given


def _is_type(literal: Any) -> bool:
    return isinstance(literal._value, str) and is_json(literal._value)
