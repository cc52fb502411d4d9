"""`apply_as_deletes=`: which rows delete, and which rules such a row must pass."""

from sqlglot import exp

from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.rules import Action, Casts, Condition, Constraint, Converts, NotNull, PanderaCheck, Rule
from dq_assets.spec.tables import Table
from dq_assets.sql.parse.parser import Subject

_DECIDABLE = "apply_as_deletes"


def deletes_subject(table: Table) -> Subject:
    return Subject(f"apply_as_deletes= of {table.name}", table.location)


def deletes_rule(table: Table) -> Rule:
    """Not one of the table's rules: the rows that pass it are the deletes."""
    assert table.apply_as_deletes is not None
    return Rule(_DECIDABLE, Action.WARN, Condition(table.apply_as_deletes), "", table.location)


def decidable_rule(table: Table) -> Rule:
    """Holds a row on which the condition raises, which would otherwise be written as if it were no delete."""
    sql = f"({table.apply_as_deletes}\n)"
    condition = Condition(f"CASE WHEN {sql} THEN true WHEN NOT {sql} THEN true ELSE {sql} IS NULL END")
    about = f"{' '.join(str(table.apply_as_deletes).split())} can be computed"
    return Rule(_DECIDABLE, Action.QUARANTINE, condition, about, table.location)


def deciding_columns(table: Table) -> set[str]:
    """In lower case."""
    return _columns_of(table.apply_as_deletes or "true", deletes_subject(table))


def judges_deletes(rule: Rule, table: Table) -> bool:
    """A delete often has nothing but its key and sequence, so rules about the other columns leave it be."""
    own, test = {name.lower() for name in (*table.keys, *table.sequence_by)}, rule.test
    if isinstance(test, Constraint) and test.is_outdated:
        return False
    if isinstance(test, Condition):
        return rule.name == _DECIDABLE or _columns_of(test.sql, Subject(rule.name, rule.location)) <= own
    if isinstance(test, Casts):
        return test.column.lower() in own | deciding_columns(table)
    if isinstance(test, Converts):
        return True
    return isinstance(test, NotNull | PanderaCheck) and (test.column or "").lower() in own


def _columns_of(sql: str, subject: Subject) -> set[str]:
    return {column.parts[0].name.lower() for column in parse_condition(sql, subject).find_all(exp.Column)}
