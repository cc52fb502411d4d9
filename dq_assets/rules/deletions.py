"""Which rows delete or truncate, and which rules such a row must pass."""

from sqlglot import exp

from dq_assets.rules.conditions import parse_condition
from dq_assets.spec.rules import Action, Casts, Condition, Constraint, Converts, NotNull, PanderaCheck, Rule
from dq_assets.spec.tables import Table
from dq_assets.sql.parse.parser import Subject

_DECIDABLE = "apply_as_deletes"


def deletes_subject(table: Table) -> Subject:
    option = "apply_as_deletes" if table.apply_as_deletes else "apply_as_truncates"
    return Subject(f"{option}= of {table.name}", table.location)


def deletes_rule(table: Table, truncates: bool = False) -> Rule:
    """Not one of the table's rules: the rows that pass it are the deletes, or the truncates."""
    sql = table.apply_as_truncates if truncates else table.apply_as_deletes
    return Rule(_DECIDABLE, Action.WARN, Condition(sql or "false"), "", table.location)


def decidable_rule(table: Table) -> Rule:
    """Holds a row on which a condition raises, which would otherwise be written as if it were no delete."""
    given = [one for one in (table.apply_as_deletes, table.apply_as_truncates) if one]
    tests = (
        f"CASE WHEN {sql} THEN true WHEN NOT {sql} THEN true ELSE {sql} IS NULL END"
        for sql in map("({}\n)".format, given)
    )
    about = f"{' '.join(' and '.join(given).split())} can be computed"
    return Rule(_DECIDABLE, Action.QUARANTINE, Condition(" AND ".join(tests)), about, table.location)


def deciding_columns(table: Table) -> set[str]:
    """In lower case."""
    given = filter(None, (table.apply_as_deletes, table.apply_as_truncates))
    return {name for sql in given for name in columns_of(sql, deletes_subject(table))} | _computing_columns(table)


def ordering_columns(table: Table) -> set[str]:
    """Those that the sequence is made of, in lower case."""
    return {name.lower() for name in table.sequence_columns} | _computing_columns(table)


def _computing_columns(table: Table) -> set[str]:
    subject = Subject(f"sequence_by= of {table.name}", table.location)
    return {name for sql in table.sequence_sql.values() for name in columns_of(sql, subject)}


def judges_deletes(rule: Rule, table: Table, truncates: bool = False) -> bool:
    """A delete often has nothing but its key and sequence, so rules about the other columns leave it be.

    A truncate has only its sequence.
    """
    own, test = {name.lower() for name in (() if truncates else table.keys)} | ordering_columns(table), rule.test
    if isinstance(test, Constraint) and test.is_outdated:
        return False
    if isinstance(test, Condition):
        return rule.name == _DECIDABLE or columns_of(test.sql, Subject(rule.name, rule.location)) <= own
    if isinstance(test, Casts):
        return test.column.lower() in own | deciding_columns(table)
    if isinstance(test, Converts):
        return True
    return isinstance(test, NotNull | PanderaCheck) and (test.column or "").lower() in own


def columns_of(sql: str, subject: Subject) -> set[str]:
    return {column.parts[0].name.lower() for column in parse_condition(sql, subject).find_all(exp.Column)}
