"""Keeping system.rules abreast of the rules in code, so that each batch can name all that judged it."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dq_assets.errors import ProjectError, StorageError
from dq_assets.lake.delta import Snapshot
from dq_assets.lake.records import Standing
from dq_assets.lake.rulebook import TAG, Entry, Rulebook, read_rulebook, write_entries
from dq_assets.lake.system_tables import RULES
from dq_assets.rules.texts import condition_of, kind_of
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Constraint, PanderaCheck
from dq_assets.spec.tables import Kind, Table
from dq_assets.update.constraints import as_stored
from dq_assets.update.events import user_of
from dq_assets.update.runs import Run
from dq_assets.update.stored_rules import with_stored_rules


def with_rules_on_record(run: Run, table: Table, target: Snapshot | None, standing: Standing) -> tuple[Run, int | None]:
    """The run under the stored rules of this moment, and the version of system.rules that has all the table's."""
    with run.lake.lock(RULES):
        book = read_rulebook(run.lake)
        run = replace(run, project=with_stored_rules(run.project, book))
        verify_governable(run, table, book, standing)
        if table.kind is Kind.INGESTED or run.is_dry:
            return run, None
        changes = [*of_tables_gone(run.project, book), *unrecorded(run.project, book, table, target)]
        return run, write_entries(run.lake, book, signed(run, changes)).version


def verify_governable(run: Run, table: Table, book: Rulebook, standing: Standing) -> None:
    """No row may pass for want of a rule that somebody stored."""
    if clash := run.project.clashes.get(table.name):
        raise ProjectError(clash)
    if lost := lost_rules(book, standing):
        raise StorageError(
            f'The last batch of {table.name} was judged by the stored rule "{lost[0]}", of which {RULES} has no '
            f"record, as after a partial restore. Restore {run.lake.path(RULES)}, set the rule again, or give it up: "
            f'dq rules retire {shlex.quote(lost[0])} --table {table.name} --reason "..."'
        )


def lost_rules(book: Rulebook, standing: Standing) -> list[str]:
    judged = [result.name for result in standing.verdict.rules if result.is_stored]
    known = {entry.name for entry in book.entries if entry.is_stored} if judged else set()
    return [name for name in judged if name not in known]


def unrecorded(project: Project, book: Rulebook, table: Table, target: Snapshot | None) -> list[Entry]:
    """How the table's code differs from its record."""
    recorded = {entry.key: entry for entry in book.from_code.get(table.name, ())}
    changes = []
    for entry in _in_code(project, project.tables[table.name], target):
        before = recorded.pop(entry.key, None)
        if not entry.says_the_same(before):
            changes.append(replace(entry, change="changed" if before else "added"))
    return [*(replace(entry, change="retired", reason=None) for entry in recorded.values()), *changes]


def signed(run: Run, changes: Iterable[Entry]) -> list[Entry]:
    return [replace(entry, user=user_of(run), project=run.project.name, run_id=run.id) for entry in changes]


def _in_code(project: Project, table: Table, target: Snapshot | None) -> Iterator[Entry]:
    for tag in table.tags:
        yield Entry(tag, table.name, tag, "code", TAG, None, None, location=str(table.location))
    for rule in project.declared_rules(table):
        # Nothing else shows that the Python of a custom check is another.
        is_opaque = isinstance(rule.test, PanderaCheck) and condition_of(rule, table) == rule.description
        stated = (kind_of(rule), condition_of(rule, table), rule.action.value, rule.fingerprint if is_opaque else "")
        yield Entry(rule.name, table.name, None, "code", *stated, location=str(rule.location))
    for rule in as_stored(project, table, target).rules[len(table.rules) :]:
        assert isinstance(rule.test, Constraint)
        yield Entry(rule.name, table.name, None, "delta", kind_of(rule), rule.test.stored, rule.action.value)


def of_tables_gone(project: Project, book: Rulebook) -> list[Entry]:
    """Another project may keep its tables in the same lake."""
    return [
        replace(entry, change="retired", reason="The table is no longer declared.")
        for name, entries in book.from_code.items()
        if project.owner(name) is None
        for entry in entries
        if entry.project == project.name
    ]
