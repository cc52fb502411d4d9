"""How an error names a rule."""

from dq_assets.sparksql.parsing import Subject
from dq_assets.spec.rules import Rule


def subject_of(rule: Rule, table: str) -> Subject:
    return Subject(f'rule "{rule.name}" on {table}', rule.location)
