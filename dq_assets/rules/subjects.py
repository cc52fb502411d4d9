"""How an error names a rule or a query."""

from dq_assets.spec.bodies import Query
from dq_assets.spec.rules import Rule
from dq_assets.spec.tables import Table
from dq_assets.sql.parse.parser import Subject


def subject_of(rule: Rule, table: str) -> Subject:
    return Subject(f'rule "{rule.name}" on {table}', rule.location)


def subject_of_body(table: Table) -> Subject:
    if isinstance(table.body, Query):
        return Subject(f"The query of {table.title}", table.body.location, table.body.lines)
    return Subject(f"The function of {table.title}", table.flows[0].location if table.flows else table.location)
