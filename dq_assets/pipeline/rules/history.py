"""Keeping system.rules abreast of the rules in code, so that each batch can name all that judged it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from dq_assets.errors import ProjectError, StorageError
from dq_assets.pipeline.records.events import user_of
from dq_assets.pipeline.rules.constraints import as_stored
from dq_assets.pipeline.rules.stored_rules import retire_command, with_stored_rules
from dq_assets.pipeline.runs import Run
from dq_assets.rules.texts import condition_of, kind_of
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Casts, Constraint, PanderaCheck, Rule
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import has_scale, is_number
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.rule_log import TAG, Entry, Rulebook, RuleSet, lost_changes, read_rulebook, write_entries
from dq_assets.storage.state import RuleResult, TableState
from dq_assets.storage.system_tables import RULES


def with_rules_on_record(
    run: Run, table: Table, target: Snapshot | None, state: TableState
) -> tuple[Run, RuleSet | None]:
    """The run under the stored rules of this moment, and where system.rules has all of the table's."""
    if table.kind is Kind.INGESTED:
        return run, None
    with run.lake.lock(RULES):
        book = read_rulebook(run.lake)
        run = replace(run, project=with_stored_rules(run.project, book))
        verify_governable(run, table, book, state)
        if run.is_dry:
            return run, None
        changes = [*of_tables_gone(run.project, book), *unrecorded(run.project, book, table, target)]
        return run, write_entries(run.lake, book, signed(run, changes)).rule_set(table.name)


def verify_governable(run: Run, table: Table, book: Rulebook, state: TableState) -> None:
    """No row may pass for want of a rule that somebody stored."""
    if clash := run.project.clashes.get(table.name):
        raise ProjectError(clash)
    if losses := loss_messages(run, book, table.name, state):
        raise StorageError(losses[0])
    if not {table.name, *(f"#{tag}" for tag in table.tags)}.isdisjoint(lost_changes(run.lake, book)):
        raise Damaged(f"{RULES} has lost the last change of a stored rule of {table.name}")


def loss_messages(run: Run, book: Rulebook, table: str, state: TableState) -> list[str]:
    return [
        f'The last batch of {table} was judged by the stored rule "{one.name}" ({one.action}), of whose latest form '
        f"{RULES} has no record, as after a partial restore. Restore {run.lake.path(RULES)} as it was then, set the "
        f"rule again, or give it up: {retire_command(one.name, table, one.tag)}"
        for one in lost_rules(book, table, state)
    ]


def lost_rules(book: Rulebook, table: str, state: TableState) -> list[RuleResult]:
    """The stored rules of the last batch, but for those of which the store has that change or a later one."""

    def is_on_record(name: str, tag: str | None, since: datetime) -> bool:
        own = (one for one in book.entries if one.is_stored and one.name == name)
        return any((one.table_name == table or (tag and one.tag == tag)) and one.timestamp >= since for one in own)

    judged = state.verdict.rules
    return [one for one in judged if one.stored_at and not is_on_record(one.name, one.tag, one.stored_at)]


def unrecorded(project: Project, book: Rulebook, table: Table, target: Snapshot | None) -> list[Entry]:
    """How the table's code differs from its record."""
    recorded = {entry.key: entry for entry in book.from_code.get(table.name, ())}
    changes = []
    for entry in _in_code(project, project.tables[table.name], target):
        before = recorded.pop(entry.key, None)
        if not entry.says_the_same(before):
            changes.append(replace(entry, change="changed" if before else "added"))
    return [*(replace(entry, change="retired", reason=None) for entry in recorded.values()), *changes]


def of_tables_gone(project: Project, book: Rulebook) -> list[Entry]:
    """Another project may keep its tables in the same lake, and a table may be newer than this process."""
    return [
        replace(entry, change="retired", reason="The table is no longer declared.")
        for name, entries in book.from_code.items()
        if project.owner(name) is None
        for entry in entries
        if entry.project == project.name and entry.timestamp < project.loaded_at
    ]


def signed(run: Run, changes: Iterable[Entry]) -> list[Entry]:
    return [replace(entry, user=user_of(run), project=run.project.name, run_id=run.id) for entry in changes]


def _in_code(project: Project, table: Table, target: Snapshot | None) -> Iterator[Entry]:
    for tag in table.tags:
        yield Entry(tag, table.name, tag, "code", TAG, None, None, location=str(table.location))
    for rule in project.declared_rules(table):
        condition = condition_of(rule, table) + _options_of(project, table, rule)
        # Nothing else shows that the Python of a custom check is another.
        is_opaque = isinstance(rule.test, PanderaCheck) and condition == rule.description
        stated = (kind_of(rule), condition, rule.action.value, rule.fingerprint if is_opaque else "")
        yield Entry(rule.name, table.name, None, "code", *stated, location=str(rule.location))
    for at, rule in enumerate(as_stored(project, table, target).rules):
        if isinstance(rule.test, Constraint) and rule.test.is_outdated:
            name = f"{rule.name} (in Delta)" if at < len(table.rules) else rule.name
            yield Entry(name, table.name, None, "delta", kind_of(rule), rule.test.stored, rule.action.value)


def _options_of(project: Project, table: Table, rule: Rule) -> str:
    """Those that decide what converts to a column's type."""
    if not isinstance(test := rule.test, Casts):
        return ""
    dtype = next(column.dtype for column in table.columns or () if column.name == test.column)
    form, is_time = project.forms_of(table).of(test.column), pa.types.is_temporal(dtype)
    given = {
        "decimal": form.decimal if is_number(dtype) else None,
        "round_to_scale": (form.rounds and has_scale(dtype)) or None,
        "day_first": form.day_first if is_time else None,
        "formats": list(form.formats) if is_time and form.formats else None,
    }
    listed = ", ".join(f"{name}={value!r}" for name, value in given.items() if value is not None)
    return f", given {listed}" * bool(listed)
