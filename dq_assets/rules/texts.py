"""Any rule's test as text, and that text as a test again."""

import re
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import Any

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_assets.rules.builtin_checks import COMPARISONS, compile_check
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.rules import Casts, Condition, Constraint, NotNull, PanderaCheck, Parses, References, Rule, Unique
from dq_assets.spec.tables import Column, Table
from dq_assets.sql.backticks import backticked
from dq_assets.sql.duckdb.quoting import spark_text
from dq_assets.sql.parse.parser import DqSpark, Subject

_KINDS = {
    Constraint: "constraint",
    Condition: "expectation",
    NotNull: "not null",
    Casts: "type",
    PanderaCheck: "pandera",
    References: "references",
    Parses: "parsing",
}
_UNIQUE = re.compile(r"\s*(?:dq\.)?unique\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)


def kind_of(rule: Rule) -> str:
    return _KINDS.get(type(rule.test), "unique")


def condition_of(rule: Rule, table: Table) -> str:
    """What a row must meet: as `storable_text` gives it or, failing that, in words."""
    return storable_text(rule, table) or rule.description


def storable_text(rule: Rule, table: Table) -> str | None:
    """Text from which `read_text` makes a test with the same verdicts, if there is such."""
    test = rule.test
    if isinstance(test, Condition):
        return test.sql.strip()
    if isinstance(test, Unique):
        return unique_text(test.columns)
    if isinstance(test, NotNull):
        return not_null_text(test.column)
    if isinstance(test, PanderaCheck):
        column = next((one for one in table.columns or () if one.name == test.column), None)
        return _pandera_text(test.check, column) if column else None
    return None


def read_text(text: str, subject: Subject) -> tuple[Condition | Unique, str]:
    """The test, and what it demands in words."""
    if columns := _unique_columns(text, subject):
        unique = Unique(columns)
        return unique, unique.description
    if re.match(r"\s*(dq\.)?references\s*\(", text, re.IGNORECASE):
        raise subject.error(
            "refers to another table, which changes the graph.", fix="Declare it in code, with dq.references."
        )
    parse_condition(text, subject)
    return Condition(text), " ".join(text.split())


def unique_text(columns: tuple[str, ...]) -> str:
    return f"unique({', '.join(map(spark_name, columns))})"


def not_null_text(column: str) -> str:
    return f"{spark_name(column)} IS NOT NULL"


@cache
def spark_name(column: str) -> str:
    """In backticks, unless it can be nothing but a column without them."""
    words = (DqSpark.tokenizer_class.KEYWORDS, DqSpark.parser_class.NO_PAREN_FUNCTION_PARSERS)
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", column) and not any(column.upper() in one for one in words)
    return column if is_plain else backticked(column)


def spark_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return f"TIMESTAMP '{value.isoformat(' ')}'"
    if isinstance(value, date):
        return f"DATE '{value.isoformat()}'"
    if isinstance(value, float) and not re.fullmatch(r"-?\d+\.\d{1,6}", repr(value)):
        return f"double('{value!r}')"
    if isinstance(value, Decimal):
        return format(value, "f")
    return spark_text(value) if isinstance(value, str) else str(value)


def _unique_columns(text: str, subject: Subject) -> tuple[str, ...]:
    if not (found := _UNIQUE.fullmatch(text)):
        return ()
    try:
        [tree] = DqSpark().parse(f"array({found[1]})")
    except (SqlglotError, ValueError):
        tree = None
    parts = tree.expressions if isinstance(tree, exp.Anonymous) else []
    if not parts or not all(part.is_string or (isinstance(part, exp.Column) and not part.table) for part in parts):
        raise subject.error("has unique, which stands alone and takes columns.", fix="Write unique(order_id, line).")
    if len({part.name.lower() for part in parts}) < len(parts):
        raise subject.error("names a column twice.", fix="Keep one.")
    return tuple(part.name for part in parts)


def _pandera_text(check: Any, column: Column) -> str | None:
    """Of a built-in check for which SQL is sure to give Pandera's verdict."""
    if compile_check(check, column, "value", "UTC") is None:
        return None
    name, given = spark_name(column.name), check.statistics
    if check.name in COMPARISONS:
        operator, key = COMPARISONS[check.name]
        test = f"{name} {operator} {spark_value(given[key])}"
    elif check.name == "in_range":
        above, below = ">=" if given["include_min"] else ">", "<=" if given["include_max"] else "<"
        test = (
            f"({name} {above} {spark_value(given['min_value'])} AND {name} {below} {spark_value(given['max_value'])})"
        )
    elif check.name in ("isin", "notin"):
        members = sorted(map(spark_value, given["allowed_values" if check.name == "isin" else "forbidden_values"]))
        test = f"{name} {'NOT ' * (check.name == 'notin')}IN ({', '.join(members)})"
        test = test if members else spark_value(check.name == "notin")
    elif check.name in ("str_startswith", "str_endswith"):
        test = f"{check.name.removeprefix('str_')}({name}, {spark_text(given['string'])})"
    elif check.name in ("str_matches", "str_contains"):
        pattern = getattr(given["pattern"], "pattern", given["pattern"])
        test = f"{name} RLIKE {spark_text(f'^(?:{pattern})' if check.name == 'str_matches' else pattern)}"
    elif (exact := given.get("exact_value")) is not None:
        test = f"length({name}) = {int(exact)}"
    else:
        low, high = int(given["min_value"] or 0), given["max_value"]
        test = f"length({name}) >= {low}" if high is None else f"length({name}) BETWEEN {low} AND {int(high)}"
    return f"{name} IS NULL OR {f'isnan({name}) OR ' * pa.types.is_floating(column.dtype)}{test}"
