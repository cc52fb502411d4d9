"""What a column list adds to a query: the columns that are `GENERATED ALWAYS AS`, and a view's names for its own."""

from dataclasses import replace
from itertools import pairwise

from sqlglot import exp

from dq_assets.declare.sql.statements import Dataset
from dq_assets.declare.sql.token_reader import Words
from dq_assets.declare.sql_edits import edited
from dq_assets.errors import ProjectError
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.bodies import Query
from dq_assets.spec.types import sql_name
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import Subject


def with_generated(query: Query, table: Dataset | None) -> Query:
    """The query of that table, or of a flow into it."""
    if not (table and table.generated):
        return query
    if clause := table.options.get("ignore_null_updates") or table.options.get("scd_type"):
        problem = f"{table.name} has a generated column, which {clause.label} would take for data that was sent."
        raise ProjectError(problem, clause.location, fix="Compute it in a materialized view that reads the table.")
    added = ", ".join(f"{_over_types(name, table)} AS {backticked(name)}" for name in table.generated)
    return query.edited(lambda sql: f"SELECT *, {added} FROM ({sql})")


def with_view_names(view: Dataset) -> None:
    """A view's list names the columns of its query by their positions."""
    if typed := next((one for one in view.columns if one.column.dtype or not one.column.nullable), None):
        problem = f"{view.name} is a view, whose types are those of its query. Name and cast them there."
        raise ProjectError(problem, typed.location)
    assert view.query is not None
    names = ", ".join(backticked(one.column.name) for one in view.columns)
    view.query, view.columns = replace(view.query, sql=f"SELECT * FROM ({view.query.sql}) AS listed ({names})"), []


def _over_types(name: str, table: Dataset) -> str:
    """It is computed from the values that the table stores. On one line, it leaves the query's lines as they are."""
    given = table.generated[name]
    words = Words.of(given.sql, given.location).words
    gaps = ((left.end, right.start) for left, right in pairwise(words) if left.end < right.start)
    sql = given.sql
    for start, end in reversed(list(gaps)):
        sql = f"{sql[:start]} {sql[end:]}"
    types = {one.column.name.lower(): one.column.dtype for one in table.columns}
    tree = parse_condition(sql, Subject(f'The column "{name}" of {table.name}', given.location))
    used = (column.parts[0] for column in tree.find_all(exp.Column))
    casts = [
        (part.meta["start"], part.meta["end"] + 1, f"CAST({backticked(part.name)} AS {sql_name(dtype)})")
        for part in used
        if (dtype := types.get(part.name.lower())) is not None
    ]
    return edited(sql, casts)
