"""What a history's declaration may say of `__START_AT` and `__END_AT`, which the table works out for itself."""

from dataclasses import replace

from dq_assets.errors import ProjectError
from dq_assets.rules.deletions import columns_of
from dq_assets.rules.schemas import column_rules
from dq_assets.spec.columns import END_AT, START_AT
from dq_assets.spec.rules import Action, Casts, Condition, NotNull, PanderaCheck, References, Rule, Unique
from dq_assets.spec.tables import Column, Table
from dq_assets.sql.parse.parser import Subject

PERIOD = frozenset({START_AT.lower(), END_AT.lower()})


def without_period(table: Table, action: Action) -> Table:
    """Their declared type is that of the sequence, so a sequence that is not stored takes it."""
    if table.scd_type != 2:
        return table
    period = [column for column in table.columns or () if column.name.lower() in PERIOD]
    columns = [column for column in table.columns or () if column not in period]
    implied = {rule.name for column in period for rule in column_rules(column, action, table.location)}
    rules = [rule for rule in table.rules if rule.name not in implied and not _is_met(rule, table)]
    for rule in rules:
        verify_fits_history(rule, table)
    dtype = next((column.dtype for column in period if column.dtype is not None), None)
    untyped = {name.lower() for name in table.unstored} - {column.name.lower() for column in columns}
    if dtype is not None and len(table.sequence_by) == 1 and table.sequence_by[0].lower() in untyped:
        columns.append(Column(table.sequence_by[0], dtype))
        rules += column_rules(columns[-1], action, table.location)
    return replace(table, columns=tuple(columns) or None, rules=tuple(rules))


def _is_met(rule: Rule, table: Table) -> bool:
    """A key has one version that starts, or ends, at each sequence."""
    names, keys = _columns_of(rule), {key.lower() for key in table.keys}
    if isinstance(rule.test, Unique):
        return bool(names & PERIOD) and names - PERIOD == keys
    return isinstance(rule.test, Casts | NotNull) and names <= PERIOD


def verify_fits_history(rule: Rule, table: Table) -> None:
    """Any rule fits a table that is no history."""
    if table.scd_type != 2:
        return
    if isinstance(rule.test, Unique):
        raise ProjectError(
            f'rule "{rule.name}" asks for unique values, but {table.name} is a history, whose versions repeat them.',
            rule.location,
            fix=f"Put it on a materialized view of the rows whose {END_AT} IS NULL.",
        )
    if used := _columns_of(rule) & PERIOD:
        raise ProjectError(
            f'rule "{rule.name}" on {table.name} uses {min(used).upper()}, which a row gets only after it is judged.',
            rule.location,
            fix="Test the sequence's own column, or use dq.check.",
        )


def _columns_of(rule: Rule) -> set[str]:
    test = rule.test
    if isinstance(test, Condition):
        return columns_of(test.sql, Subject(rule.name, rule.location))
    if isinstance(test, Unique | References):
        return {name.lower() for name in test.columns}
    return {(test.column or "").lower()} if isinstance(test, Casts | NotNull | PanderaCheck) else set()
