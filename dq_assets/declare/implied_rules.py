"""The rules that a table's keys, sequence, deletes and partitions imply."""

from dataclasses import replace

from sqlglot import exp

from dq_assets.errors import Location, ProjectError, suggest
from dq_assets.rules.deletions import decidable_rule, deciding_columns
from dq_assets.rules.schemas import not_null_rule
from dq_assets.spec.columns import is_reserved
from dq_assets.spec.rules import Action, Condition, NotNull, Parses, Rule
from dq_assets.spec.tables import Table


def with_implied_rules(table: Table) -> Table:
    return _with_partition_rules(_with_deletes(_with_sequence_rules(_with_key_rules(_with_names_yielded(table)))))


def _with_names_yielded(table: Table) -> Table:
    """`id_not_null` is a natural name for a rule of one's own, which then keeps it."""
    bounds = {Condition(column.bounds[1]) for column in table.columns or () if column.bounds}
    taken = {rule.name for rule in table.rules if isinstance(rule.test, Condition) and rule.test not in bounds}
    rules = list(table.rules)
    for at, rule in enumerate(rules):
        if rule.name in taken and isinstance(rule.test, NotNull):
            rules[at] = replace(rule, name=f"{rule.test.column}_required")
        elif rule.name in taken and isinstance(rule.test, Condition) and rule.test in bounds:
            rules[at] = replace(rule, name=f"{rule.name}_its_type")
    return replace(table, rules=tuple(rules))


def _with_deletes(table: Table) -> Table:
    """A column that only says which rows delete, or that a sequence is computed from, need not be in the schema."""
    if not (table.apply_as_deletes or table.apply_as_truncates or table.sequence_sql):
        return table
    unstored = list(table.unstored)
    if table.columns is not None and table.on_new_columns != "add":
        known = {name.lower() for name in (*unstored, *(column.name for column in table.columns))}
        unstored += [name for name in sorted(deciding_columns(table) - known) if not is_reserved(name)]
    deciding = [decidable_rule(table)] if table.apply_as_deletes or table.apply_as_truncates else []
    return replace(table, unstored=tuple(unstored), rules=(*table.rules, *deciding))


def _with_sequence_rules(table: Table) -> Table:
    rules = []
    for at, sql in enumerate(table.sequence_sql.values(), 1):
        name = f"sequence_{at}_has_a_value" if len(table.sequence_sql) > 1 else "sequence_has_a_value"
        about = f"{' '.join(sql.split())} is not null"
        rules.append(Rule(name, Action.QUARANTINE, Condition(f"({sql}) IS NOT NULL"), about, table.location))
    return replace(table, rules=(*table.rules, *rules))


def _with_key_rules(table: Table) -> Table:
    """A null key or sequence cannot be merged, whatever the schema says of it."""
    declared = {column.name.lower(): column.name for column in table.columns or ()}
    known, rules = {*declared, *map(str.lower, table.unstored)}, list(table.rules)
    for name in dict.fromkeys([*table.keys, *table.sequence_columns]):
        if declared and name.lower() not in known and table.on_new_columns != "add" and not is_reserved(name):
            hint = suggest(name, declared.values(), "columns")
            raise ProjectError(
                f'{table.name} is keyed or ordered by "{name}", which its schema lacks.', table.location, fix=hint
            )
        column = declared.get(name.lower(), name)
        implied = next((at for at, rule in enumerate(rules) if rule.test == NotNull(column)), None)
        if implied is None:
            rule = not_null_rule(column, Action.QUARANTINE, table.location)
            clash = any(other.name == rule.name for other in rules)
            rules.append(replace(rule, name=f"{column}_key_not_null") if clash else rule)
        elif rules[implied].action is Action.WARN:
            rules[implied] = replace(rules[implied], action=Action.QUARANTINE)
    return replace(table, rules=tuple(rules))


def _with_partition_rules(table: Table) -> Table:
    """Delta readers take these two texts, as partition values, for NULL."""
    rules = []
    for name in table.partition_cols:
        column = exp.column(name, quoted=True).sql("spark")
        condition = f"coalesce(CAST({column} AS STRING) NOT IN ('', '__HIVE_DEFAULT_PARTITION__'), true)"
        about = f"{name} is not empty text, which a partition would turn into NULL"
        rules.append(Rule(f"{name}_partitions", Action.QUARANTINE, Condition(condition), about, table.location))
    return replace(table, rules=(*table.rules, *rules))


def parsing_rule(location: Location) -> Rule:
    """The one rule of an ingested table."""
    return Rule("line_parses", Action.QUARANTINE, Parses(), "the line can be read as a row", location)
