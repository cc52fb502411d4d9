"""A table's declared constraints, beside those that its Delta table has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from dq_assets.errors import ProjectError
from dq_assets.rules.constraints import constraint_key, constraint_text
from dq_assets.rules.subjects import subject_of
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Constraint, Rule
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.delta.constraints import stored_checks, upgrade_for_checks
from dq_assets.storage.delta.not_null import not_null_text
from dq_assets.storage.delta.table import Snapshot

State = Literal["applied", "pending", "changed", "undeclared"]


@dataclass(frozen=True)
class Binding:
    """One CHECK constraint or NOT NULL column."""

    name: str
    rule: Rule | None
    text: str | None
    """What the table should have. None if it is not declared, or cannot be written for the stored columns."""
    stored: str | None
    column: str | None = None
    """Of a NOT NULL."""
    problem: str | None = None
    """Why a declared one has no text."""

    @property
    def state(self) -> State:
        if self.rule is None:
            return "undeclared"
        return "pending" if self.stored is None else "applied" if self.stored == self.text else "changed"

    @property
    def is_due(self) -> bool:
        return self.state in ("pending", "changed")


def bindings(project: Project, table: Table, target: Snapshot | None) -> list[Binding]:
    return [*_not_nulls(table, target), *_checks(project, table, target)]


def as_stored(project: Project, table: Table, target: Snapshot | None) -> Table:
    """The table with a rule for all that its Delta table would refuse, so that no such row sinks a batch."""
    if target is None or table.kind is Kind.INGESTED:
        return table
    rules, taken = list(table.rules), {rule.name.lower() for rule in project.rules_of(table)}
    for one in _checks(project, table, target):
        if one.rule is None:
            name = f"{one.name}_constraint" if one.name in taken else one.name
            about = f"{one.stored}, a constraint of the Delta table"
            rules.append(Rule(name, Action.QUARANTINE, Constraint("true", one.stored, True), about, table.location))
        elif isinstance(one.rule.test, Constraint):
            test = replace(one.rule.test, stored=one.stored, is_outdated=one.state == "changed")
            about = one.rule.description + f", and the Delta table's {one.stored}" * test.is_outdated
            rules[rules.index(one.rule)] = replace(one.rule, test=test, description=about)
    return replace(table, rules=tuple(rules))


def binding_notes(project: Project, table: Table, target: Snapshot) -> list[str]:
    """Where the declarations and the Delta table differ."""
    found = bindings(project, table, target)
    notes = {
        "pending": "Other writers are not yet bound by {}: dq constraints apply {}",
        "changed": "The Delta table still has an earlier form of {}, which holds rows too: dq constraints apply {}",
        "undeclared": "The Delta table has {}, which is not declared and still holds rows: "
        'dq constraints drop {} NAME --reason "..."',
    }
    names = {
        state: [one.name for one in found if one.state == state and (one.rule or not one.column)] for state in notes
    }
    return [note.format(", ".join(names[state]), table.name) for state, note in notes.items() if names[state]]


def _checks(project: Project, table: Table, target: Snapshot | None) -> Iterator[Binding]:
    stored = stored_checks(target) if target else {}
    if target and stored and upgrade_for_checks(target):
        stored = {}
    for rule in table.rules:
        if isinstance(rule.test, Constraint):
            text = problem = None
            try:
                subject = subject_of(rule, table.name)
                text = constraint_text(rule.test.sql, target.schema, project.timezone, subject) if target else None
            except ProjectError as error:
                problem = str(error)
            yield Binding(rule.name, rule, text, stored.pop(constraint_key(rule.name), None), problem=problem)
    yield from (Binding(name, None, None, text) for name, text in stored.items())


def _not_nulls(table: Table, target: Snapshot | None) -> Iterator[Binding]:
    present = {name.lower(): name for name in (target.schema.names if target else ())}
    required = {name.lower(): name for name in (target.required if target else ())}
    for declared, rule in table.required.items():
        column, stored = present.get(declared.lower()), required.pop(declared.lower(), None)
        problem = None if column or not target else f'{table.name} has yet to get the column "{declared}".'
        yield Binding(
            rule.name,
            rule,
            column and not_null_text(column),
            stored and not_null_text(stored),
            column or declared,
            problem,
        )
    yield from (Binding(f"{name}_not_null", None, None, not_null_text(name), name) for name in required.values())
