"""Following each column declared `sensitive=` back to bronze and on to gold."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from dq_assets.errors import ProjectError, suggest
from dq_assets.sparksql.derivation import Derivation, derivations
from dq_assets.sparksql.parsing import Subject, parse_query
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Check, References
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Query, Table


def with_sensitive(project: Project) -> Project:
    """Columns are followed by name, so a namesake in another input of the same query is covered too.

    An ingested table and the monitors of the folder that it reads have the same ones.
    """
    tables = list(project.tables.values())
    theirs = {name: {*map(str.lower, one.sensitive)} for name, one in project.monitors.items() if one.path}
    readers = {source: [one.name for one in tables if source in project.feeding(one.name)] for source in theirs}
    declared = {table.name: {name.lower() for name in table.sensitive} for table in tables}
    for source, own in theirs.items():
        for name in readers[source]:
            declared[name] |= own
    if not any((*declared.values(), *theirs.values())):
        return project
    found = _followed(project, declared)
    while more := [(name, column) for name, column in _referring(project, found) if column not in found[name]]:
        for name, column in more:
            declared[name].add(column.lower())
        found = _followed(project, declared)
    for table in tables:
        _verify(table, found[table.name])
    for source, own in theirs.items():
        found[source] = Sensitive(frozenset(own).union(*(found[name].names for name in readers[source])))
    found |= {table.quarantine_name: found[table.name] for table in project.stored}
    return replace(project, sensitive=found, checks=tuple(discreet(check, found) for check in project.checks))


def discreet(check: Check, sensitive: Mapping[str, Sensitive]) -> Check:
    """The check, knowing which of its columns are sensitive."""
    return replace(check, sensitive=_in_query(check.sql, [sensitive.get(name, Sensitive()) for name in check.reads]))


def _followed(project: Project, declared: Mapping[str, set[str]]) -> dict[str, Sensitive]:
    tables = list(project.tables.values())
    made = {table.name: _derivations(table) for table in tables}
    names = {name: set(columns) for name, columns in declared.items()}
    # A column of JSON that has a sensitive value in it is masked, but not all else that is taken out of it.
    holders: dict[str, set[str]] = {table.name: set() for table in tables}
    for table in reversed(tables):
        own, holding = _upstream(names[table.name], holders[table.name], made[table.name])
        for parent in _parents(project, table.queried):
            names[parent] |= own
            holders[parent] |= holding
    for table in tables:
        parents, steps = _parents(project, table.queried), made[table.name]
        names[table.name] = _downstream(names[table.name].union(*(names[one] for one in parents)), steps)
        holding = holders[table.name].union(*(holders[one] for one in parents))
        holders[table.name] = _downstream(holding, [step for step in steps if step.is_copy])
    return {name: Sensitive(frozenset(names[name] | holders[name])) for name in names}


def _referring(project: Project, found: Mapping[str, Sensitive]) -> Iterator[tuple[str, str]]:
    """Both ends of each reference that has a sensitive end, for they have the same values."""
    for table in project.tables.values():
        for test in (rule.test for rule in table.rules if isinstance(rule.test, References)):
            for own, theirs in zip(test.columns, test.parent_columns, strict=True):
                if own in found[table.name] or theirs in found[test.table]:
                    yield from ((table.name, own), (test.table, theirs))


def _derivations(table: Table) -> list[Derivation]:
    if not isinstance(table.body, Query):
        return []
    return list(derivations(parse_query(table.body.sql, Subject(table.name, None))))


def _in_query(sql: str, inputs: list[Sensitive]) -> Sensitive:
    names = {name for one in inputs for name in one.names}
    holders = {"_raw", "_repairs", "_rescued_data"} if names else set()
    return Sensitive(frozenset(_downstream(names | holders, list(derivations(parse_query(sql, Subject("", None)))))))


def _parents(project: Project, reads: Iterable[str]) -> list[str]:
    return [table.name for name in reads if (table := project.tables.get(name) or project.owner(name))]


def _upstream(names: set[str], holders: set[str], steps: list[Derivation]) -> tuple[set[str], set[str]]:
    while True:
        whole = [step for step in steps if step.name in names and not step.is_part]
        parts = [step for step in steps if step.name in names | holders and step not in whole]
        more = names.union(*(step.sources for step in whole)), holders.union(*(step.sources for step in parts))
        if more == (names, holders):
            return more
        names, holders = more


def _downstream(names: set[str], steps: list[Derivation]) -> set[str]:
    while more := {step.name for step in steps if step.sources & names} - names:
        names = names | more
    return names


def _verify(table: Table, sensitive: Sensitive) -> None:
    declared = [column.name for column in table.columns or ()]
    for name in table.sensitive if declared and table.on_new_columns != "add" else ():
        if name.lower() not in map(str.lower, declared):
            problem = f'sensitive= of {table.name} has "{name}", which its schema lacks.'
            raise ProjectError(f"{problem} {suggest(name, declared, 'columns')}", table.location)
    for name in table.partition_cols:
        if name in sensitive:
            raise ProjectError(
                f'partition_cols= of {table.name} has "{name}", which is sensitive or made from a column that is. '
                "Its values would be in the names of folders and in the Delta log. Partition by another column.",
                table.location,
            )
