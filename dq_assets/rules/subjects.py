"""How an error names a rule."""

from dq_assets.spec.rules import Rule
from dq_assets.sql.parse.parser import Subject


def subject_of(rule: Rule, table: str) -> Subject:
    return Subject(f'rule "{rule.name}" on {table}', rule.location)
