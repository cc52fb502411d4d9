"""What a table cannot have if it runs on a cluster, beside SQL that is not sure to mean the same there."""

from contextlib import AbstractContextManager

from sqlglot import exp

from dq_assets.engines.spark.connection import verify_installed
from dq_assets.errors import ProjectError
from dq_assets.rules.builtin_checks import compile_check
from dq_assets.rules.subjects import subject_of
from dq_assets.spec.engines import shown
from dq_assets.spec.project import Project
from dq_assets.spec.rules import PanderaCheck, Unique
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.compiler import explaining
from dq_assets.sql.parse.parser import Subject, parse_query

_STAY = 'give the table engine="duckdb"'


def refuse_on_cluster(project: Project, table: Table, address: str) -> None:
    """It needs no column's type."""
    verify_installed(address, table.location)
    engine = shown(address)
    if table.has_function:
        problem = f"{table.name} has a body in Python, which cannot run on {engine}."
        raise ProjectError(problem, table.location, fix=f"Write it in SQL, or {_STAY}.")
    columns = {column.name: column for column in table.columns or ()}
    for rule in table.rules:
        if isinstance(test := rule.test, PanderaCheck):
            column = columns.get(test.column or "")
            if column is None or compile_check(test.check, column, "value", project.timezone) is None:
                problem = f"is a check that only Pandera can run, and so cannot run on {engine}."
                raise subject_of(rule, table.name).error(problem, fix=f"Write it as an expectation, or {_STAY}.")
    has_unique = table.kind is Kind.MATERIALIZED and any(isinstance(rule.test, Unique) for rule in table.rules)
    orders = parse_query(table.queries[0].sql, Subject(table.name, None)).find_all(exp.Order) if has_unique else ()
    if any(isinstance(order.parent, exp.Query) for order in orders):
        problem = f"{table.name} has a unique rule that goes by its ORDER BY, an order which {engine} does not keep."
        raise ProjectError(problem, table.location, fix=f"Pick the rows with row_number(), or {_STAY}.")


def refusing(table: Table) -> AbstractContextManager[None]:
    """For what is found as the table's casts are written."""
    return explaining(Subject(f"The schema of {table.name}", table.location))
