"""A project with the rules that system.rules binds to its tables."""

import shlex
from dataclasses import replace
from functools import lru_cache

from dq_assets.errors import Location, ProjectError, StorageError
from dq_assets.rules.texts import read_text
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Rule, slug
from dq_assets.spec.tables import Table
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.lake import Lake
from dq_assets.storage.rule_log import Entry, Rulebook, read_rulebook
from dq_assets.storage.system_tables import RULES

IN_STORE = Location(RULES, 0)


def as_governed(project: Project, lake: Lake) -> Project:
    """A store that cannot be read stops each update that needs it, which reads it again, and nothing else."""
    try:
        return with_stored_rules(project, read_rulebook(lake))
    except StorageError:
        return project


def with_stored_rules(project: Project, book: Rulebook) -> Project:
    """In place of any that it had. A table that cannot take one is named in `clashes`, and the others go on."""
    if not (book.stored or project.clashes or any(rule.is_stored for one in project.stored for rule in one.rules)):
        return project
    tables, clashes = dict(project.tables), {}
    for table in project.ruled:
        rules, taken = [rule for rule in table.rules if not rule.is_stored], names_in_code(project, table)
        for entry in book.stored_for(table.name, table.tags):
            try:
                if other := taken.get(name_key(entry.name)):
                    problem = f"{table.name} has both {other} and {_called(entry)}."
                    raise ProjectError(f"{problem} A name has one owner, so remove or rename one.")
                rules.append(stored_rule(entry))
                taken[name_key(entry.name)] = _called(entry)
            except ProjectError as error:
                clashes[table.name] = f"{error} {_how_to_retire(entry)}"
        views = [view.name for view in project.views(table.reads)]
        for entry in (entry for entry in book.stored if entry.table_name in views):
            problem = f"{table.name} reads {entry.table_name}, which as a temporary view cannot keep {_called(entry)}."
            clashes[table.name] = f"{problem} Set it on {table.name}. {_how_to_retire(entry)}"
        tables[table.name] = replace(table, rules=tuple(rules))
    return replace(project, tables=tables, clashes=clashes)


@lru_cache(maxsize=4096)
def stored_rule(entry: Entry) -> Rule:
    test, about = read_text(str(entry.condition), Subject(f'rule "{entry.name}" of {bound_to(entry)}', IN_STORE))
    return Rule(entry.name, Action(str(entry.action)), test, about, IN_STORE, True, entry.tag, entry.timestamp)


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


def as_arguments(name: str, table: str | None, tag: str | None) -> str:
    """How `dq rules` is told a stored rule. One that came by a tag is the tag's."""
    return f"{shlex.quote(name)} {f'--tag {tag}' if tag else f'--table {table}'}"


def retire_command(name: str, table: str | None, tag: str | None) -> str:
    return f'dq rules retire {as_arguments(name, table, tag)} --reason "..."'


def stranded_rules(project: Project, book: Rulebook) -> list[str]:
    """A warning for each stored rule whose table is gone, as after it was renamed."""
    ruled = {table.name for table in project.ruled}
    return [
        f"{RULES}: {_called(entry)} judges nothing, as no table of that name takes rules now. If the table was "
        f"renamed, dq rename takes the rule along. {_how_to_retire(entry)}"
        for entry in book.stored
        if entry.table_name and entry.table_name not in ruled and entry.project == project.name
    ]


def idle_tags(project: Project) -> list[str]:
    return [
        f'{table.location}: {table.name} takes up the tag "{tag}", which has no rule yet: dq rules set NAME --tag {tag}'
        for table in project.stored
        for tag in table.tags
        if table.name not in project.clashes and all(rule.tag != tag for rule in table.rules)
    ]


def _called(entry: Entry) -> str:
    return f'the stored rule "{entry.name}" of {bound_to(entry)}'


def _how_to_retire(entry: Entry) -> str:
    return f"To retire the stored one: {retire_command(entry.name, entry.table_name, entry.tag)}"
