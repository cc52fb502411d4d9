"""Setting and retiring stored rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from dq_assets.declare.histories import verify_fits_history
from dq_assets.declare.names import read_tag
from dq_assets.errors import ProjectError, suggest
from dq_assets.governance.rule_validation import (
    WHY_ALL_FAIL,
    judged_columns,
    read_rule,
    rejects_all,
    slips_in,
    takes_rules,
    verify_runs,
)
from dq_assets.pipeline.rules.history import lost_rules, signed, unrecorded
from dq_assets.pipeline.rules.stored_rules import as_arguments, bound_to, name_key, names_in_code, stored_rule
from dq_assets.pipeline.runs import Run
from dq_assets.rules.texts import kind_of
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Table
from dq_assets.storage.rule_log import TAG, Entry, Rulebook, read_rulebook, write_entries
from dq_assets.storage.state import RuleResult
from dq_assets.storage.system_tables import RULES


@dataclass(frozen=True)
class Draft:
    """A rule as asked for. What is None stays as the stored rule of that name has it."""

    name: str
    table: str | None = None
    tag: str | None = None
    condition: str | None = None
    action: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Change:
    entry: Entry
    before: Entry | None
    tables: Sequence[str]
    """Those that it judges."""
    notes: Sequence[str] = ()

    @property
    def status(self) -> str:
        is_same = self.entry.change != "retired" and self.entry.says_the_same(self.before)
        return "unchanged" if is_same else self.entry.change


@dataclass
class Store:
    run: Run
    columns: dict[str, pa.Schema | None] = field(default_factory=dict)
    """By table, those that its rules see, as far as they have been asked for."""

    def set(self, drafts: Sequence[Draft]) -> list[Change]:
        """All in one commit, or none."""
        # Finding a table's columns may read files, and every update needs the lock.
        changes = self.tried(drafts)
        if self.run.is_dry:
            return changes
        doubts = [list(self._doubts(change)) for change in changes]
        with self.run.lake.lock(RULES):
            changes = self._commit(self.tried(drafts))
        return [replace(change, notes=[*change.notes, *more]) for change, more in zip(changes, doubts, strict=True)]

    def tried(self, drafts: Sequence[Draft]) -> list[Change]:
        """What setting these would do. Raises for one that cannot be set."""
        book, changes = read_rulebook(self.run.lake), list[Change]()
        for draft in drafts:
            changes.append(self._change(book, self._scoped(book, draft)))
            book = book.extended([changes[-1].entry])
        return changes

    def retire(self, draft: Draft) -> Change:
        with self.run.lake.lock(RULES):
            book = read_rulebook(self.run.lake)
            draft = self._scoped(book, draft, is_new_allowed=False)
            before = book.in_force.get((True, draft.table, draft.tag, draft.name)) or self._lost(book, draft)
            tables = [table.name for table in self._bound(before)]
            [change] = self._commit([Change(replace(before, change="retired", reason=draft.reason), before, tables)])
        return change

    def _commit(self, changes: Sequence[Change]) -> list[Change]:
        """What is new in the tables' code goes on record first, so that no name ever has two owners there."""
        if not all((change.entry.reason or "").strip() for change in changes):
            raise ProjectError(f"A reason is needed, for {RULES}.", fix='Add --reason "...".')
        run, book = self.run, read_rulebook(self.run.lake)
        real = [change for change in changes if change.status != "unchanged"]
        names = dict.fromkeys(name for change in real for name in change.tables)
        tags = {change.entry.tag for change in real}
        # One that has given the tag up must not seem, on record, to have had this rule.
        names |= {str(one.table_name): None for one in book.in_force.values() if one.kind == TAG and one.tag in tags}
        tables = [one for one in run.project.ruled if one.name in names and one.name not in run.project.clashes]
        in_code = [one for table in tables for one in unrecorded(run.project, book, table, run.lake.open(table.name))]
        entries = [change.entry for change in real]
        written = {entry.key: entry for entry in write_entries(run.lake, book, signed(run, in_code + entries)).entries}
        return [replace(change, entry=written[change.entry.key]) for change in changes]

    def _scoped(self, book: Rulebook, draft: Draft, is_new_allowed: bool = True) -> Draft:
        """With one of a table's full name and a tag."""
        project = self.run.project
        if draft.table is not None and draft.tag is not None:
            raise ProjectError("A rule is bound to a table or to a tag.", fix="Give --table or --tag, not both.")
        if draft.tag is not None:
            return replace(draft, tag=read_tag(draft.tag))
        if draft.table is not None:
            is_stranded = not is_new_allowed and any(one.table_name == draft.table for one in book.stored)
            return draft if is_stranded else replace(draft, table=takes_rules(project, draft.table).name)
        namesakes = [entry for entry in book.stored if entry.name == draft.name]
        if len(namesakes) == 1:
            return replace(draft, table=namesakes[0].table_name, tag=namesakes[0].tag)
        if namesakes:
            places = " and ".join(map(bound_to, namesakes))
            raise ProjectError(f'"{draft.name}" is stored for {places}.', fix="Say which, with --table or --tag.")
        _refuse_if_in_code(project, project.stored, draft.name)
        hint = suggest(draft.name, [entry.name for entry in book.stored], "stored rules")
        new = " For a new one, give --table TABLE or --tag TAG." * is_new_allowed
        raise ProjectError(f'There is no stored rule "{draft.name}".', fix=f"{hint}{new}")

    def _change(self, book: Rulebook, draft: Draft) -> Change:
        project, before = self.run.project, book.in_force.get((True, draft.table, draft.tag, draft.name))
        entry = Entry(draft.name, draft.table, draft.tag, "store", "", None, None, reason=draft.reason)
        tables = self._bound(entry)
        _refuse_if_in_code(project, tables, draft.name)
        _refuse_namesake(book, tables, entry)
        condition = before.condition if before and draft.condition is None else draft.condition
        if condition is None:
            raise ProjectError(f'"{draft.name}" is new to {bound_to(entry)}.', fix="Give its --condition.")
        lost = self._forgotten(book, entry)
        action = (
            (str(last.action) if (last := lost or before) else Action.WARN) if draft.action is None else draft.action
        )
        rule = read_rule(draft.name, condition, action)
        notes = slips_in(rule)
        for table in tables:
            verify_fits_history(rule, table)
            if table.name not in self.columns:
                self.columns[table.name] = judged_columns(self.run, table)
            if columns := self.columns[table.name]:
                verify_runs(project, table, rule, columns)
            else:
                notes.append(f"The columns of {table.name} are not known yet, and are checked when it first runs.")
        notes += self._about_takers(book, draft, tables)
        stated = {"kind": kind_of(rule), "condition": condition.strip(), "action": rule.action.value}
        entry = replace(entry, **stated, change="changed" if before else "added")  # type: ignore[arg-type]
        before = None if lost else before
        return Change(entry, before, [table.name for table in tables], notes)

    def _about_takers(self, book: Rulebook, draft: Draft, tables: Sequence[Table]) -> Iterator[str]:
        project = self.run.project
        takings = [one for one in book.in_force.values() if one.kind == TAG and one.tag == draft.tag]
        if others := [f"{one.table_name} of {one.project}" for one in takings if one.project != project.name]:
            yield f"Other projects in this lake take up the tag too, and were not checked: {', '.join(others)}."
        elif not tables:
            hint = suggest(str(draft.tag), [tag for table in project.stored for tag in table.tags], "tags in use")
            yield f'No table takes up this tag yet, with @dq.governed("{draft.tag}"), so no column is checked. {hint}'

    def _doubts(self, change: Change) -> Iterator[str]:
        for name in change.tables if change.status != "unchanged" else ():
            if rejects_all(self.run, self.run.project.tables[name], stored_rule(change.entry)):
                yield f'None of the first rows of {name} passes "{change.entry.name}". {WHY_ALL_FAIL}'

    def _forgotten(self, book: Rulebook, entry: Entry) -> RuleResult | None:
        """What it said of a table's last batch, if that was in a form that system.rules no longer has."""
        lake, tables = self.run.lake, [table.name for table in self.run.project.stored]
        wanted = tables if entry.tag else [str(entry.table_name)]
        lost = (one for table in wanted for one in lost_rules(book, table, lake.state(table)))
        return next((one for one in lost if (one.name, one.tag) == (entry.name, entry.tag)), None)

    def _bound(self, entry: Entry) -> list[Table]:
        return [table for table in self.run.project.ruled if table.name == entry.table_name or entry.tag in table.tags]

    def _lost(self, book: Rulebook, draft: Draft) -> Entry:
        """A rule to retire that is not in force. Raises, unless system.rules has forgotten it."""
        entry = Entry(draft.name, draft.table, draft.tag, "store", "expectation", None, None)
        if self._forgotten(book, entry):
            return entry
        _refuse_if_in_code(self.run.project, self._bound(entry), draft.name)
        _refuse_namesake(book, self._bound(entry), entry)
        known = [one.name for one in book.stored if (one.table_name, one.tag) == (draft.table, draft.tag)]
        hint = suggest(draft.name, known, "stored rules")
        raise ProjectError(f'There is no stored rule "{draft.name}" for {bound_to(entry)}.', fix=hint)


def _refuse_if_in_code(project: Project, tables: Sequence[Table], name: str) -> None:
    for table in tables:
        if owner := names_in_code(project, table).get(name_key(name)):
            raise ProjectError(
                f"{table.name} has {owner}, and a name has one owner.",
                fix="Change or remove it there, or store a rule of another name.",
            )


def _refuse_namesake(book: Rulebook, tables: Sequence[Table], entry: Entry) -> None:
    beside = [one for one in book.stored if (one.table_name, one.tag) == (entry.table_name, entry.tag)]
    for other in (*beside, *(one for table in tables for one in book.stored_for(table.name, table.tags))):
        if other.key != entry.key and name_key(other.name) == name_key(entry.name):
            raise ProjectError(
                f'"{other.name}" is stored for {bound_to(other)}, and a table has one rule of a name.',
                fix=f"Choose another name, or mean that rule: {as_arguments(other.name, other.table_name, other.tag)}",
            )
