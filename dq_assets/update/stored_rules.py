"""A project with the rules that system.rules binds to its tables."""

import shlex
from dataclasses import replace
from functools import lru_cache

from dq_assets.errors import Location, ProjectError
from dq_assets.lake.rulebook import Entry, Rulebook
from dq_assets.lake.system_tables import RULES
from dq_assets.rules.texts import read_text
from dq_assets.sparksql.parsing import Subject
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Rule, slug
from dq_assets.spec.tables import Kind, Table

IN_STORE = Location(RULES, 0)


def with_stored_rules(project: Project, book: Rulebook) -> Project:
    """In place of any that it had. A table that cannot take one is named in `clashes`, and the others go on."""
    if not (book.stored or project.clashes or any(rule.is_stored for one in project.stored for rule in one.rules)):
        return project
    tables, clashes = dict(project.tables), {}
    for table in project.stored:
        rules, taken = [rule for rule in table.rules if not rule.is_stored], names_in_code(project, table)
        for entry in book.stored_for(table.name, table.tags):
            try:
                _verify_free(entry, table, taken)
                rules.append(stored_rule(entry))
                taken[name_key(entry.name)] = f'the stored rule "{entry.name}" of {bound_to(entry)}'
            except ProjectError as error:
                clashes[table.name] = f"{error} {retire_command(entry)}"
        tables[table.name] = replace(table, rules=tuple(rules))
    return replace(project, tables=tables, clashes=clashes)


@lru_cache(maxsize=4096)
def stored_rule(entry: Entry) -> Rule:
    test, about = read_text(str(entry.condition), Subject(f'rule "{entry.name}" of {bound_to(entry)}', IN_STORE))
    return Rule(entry.name, Action(str(entry.action)), test, about, IN_STORE, is_stored=True, tag=entry.tag)


def names_in_code(project: Project, table: Table) -> dict[str, str]:
    """By `name_key`, what has each name, in words."""
    checks = {name_key(one.name): f'the check "{one.name}" at {one.location}' for one in project.checks_on(table)}
    return checks | {
        name_key(rule.name): f'the rule "{rule.name}" at {rule.location}' for rule in project.declared_rules(table)
    }


def name_key(name: str) -> str:
    """The same for names that a reader would take for one."""
    return slug(name).lower()


def bound_to(entry: Entry) -> str:
    return entry.table_name or f'the tag "{entry.tag}"'


def retire_command(entry: Entry) -> str:
    scope = f"--table {entry.table_name}" if entry.table_name else f"--tag {entry.tag}"
    return f'To retire the stored one: dq rules retire {shlex.quote(entry.name)} {scope} --reason "..."'


def idle_tags(project: Project) -> list[str]:
    return [
        f'{table.location}: {table.name} takes up the tag "{tag}", which has no rule yet: dq rules set NAME --tag {tag}'
        for table in project.stored
        for tag in table.tags
        if table.name not in project.clashes and all(rule.tag != tag for rule in table.rules)
    ]


def _verify_free(entry: Entry, table: Table, taken: dict[str, str]) -> None:
    what = f'the stored rule "{entry.name}" of {bound_to(entry)}'
    if table.kind is Kind.INGESTED:
        raise ProjectError(f"{table.name} keeps every row as it was written, and cannot have {what}.", table.location)
    if other := taken.get(name_key(entry.name)):
        raise ProjectError(f"{table.name} has both {other} and {what}. A name has one owner, so remove or rename one.")
