"""Text that a SQL pipeline puts in order, where Lakeflow would have guessed that it is a number or a date."""

import re
from collections.abc import Iterator

import pyarrow as pa
from sqlglot import exp

from dq_assets.engines.catalog import Catalog
from dq_assets.rules.conditions import parse_condition
from dq_assets.sparksql.parsing import Subject, parse_query
from dq_assets.spec.columns import is_reserved
from dq_assets.spec.rules import Condition
from dq_assets.spec.tables import Query, Table

_COMPARES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.Greatest, exp.Least, exp.Min, exp.Max, exp.Ordered)
_PICKS = (exp.ArgMax, exp.ArgMin)
_NUMBER_OR_DATE = re.compile(r"-?\d*\.?\d+|\d{4}-\d\d?-\d\d?([ T].*)?")


def untyped_notes(catalog: Catalog, table: Table, own: pa.Schema) -> list[str]:
    """Columns go by name: one that a cast or a schema, here or above, gives a type is taken to have it."""
    if not (isinstance(table.body, Query) and table.location.is_sql):
        return []
    project, subject = catalog.project, Subject(table.name, None)
    above = [table, *project.gated(table.queried, with_parents=False)]
    typed = {column.name.lower() for one in above for column in one.columns or () if column.dtype is not None}
    read = [field for name in project.inputs(table.queried) for field in catalog.inputs[name].schema]
    found: dict[str, None] = {}
    for one in (*project.views(table.queried), table):
        assert isinstance(one.body, Query)
        query = parse_query(one.body.sql, subject)
        typed |= {cast.parent.alias.lower() for cast in query.find_all(exp.Cast) if cast.parent}
        found |= dict.fromkeys(_in_order(query, read, typed))
        for test in (rule.test for rule in one.rules if isinstance(rule.test, Condition)):
            found |= dict.fromkeys(_in_order(parse_condition(test.sql, subject), own if one is table else read, typed))
    if not found:
        return []
    return [
        f"It puts text in order, where '9' comes after '10': {', '.join(found)}. Files give text, and no type is "
        "guessed. Give each its type, STRING too, in a column list or schemaHints, or cast it."
    ]


def _in_order(tree: exp.Expr, fields: list[pa.Field], typed: set[str]) -> Iterator[str]:
    texts = {
        field.name.lower() for field in fields if field.type == pa.string() and not is_reserved(field.name)
    } - typed
    for node in tree.find_all(*_COMPARES, *_PICKS):
        compared = [node.expression] if isinstance(node, _PICKS) else node.iter_expressions()
        operands = [one.unnest() for one in compared]
        columns = [one for one in operands if not (one.is_string and _NUMBER_OR_DATE.fullmatch(one.name))]
        if all(isinstance(one, exp.Column) and one.name.lower() in texts for one in columns):
            yield from (one.name for one in columns)
