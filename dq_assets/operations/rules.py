"""Storing, retiring, listing and trying rules."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from dq_assets.governance import backtest as backtests
from dq_assets.governance.rule_history import changes_of, pending, rules_at
from dq_assets.governance.rule_store import Change, Draft, Store
from dq_assets.governance.rule_validation import store_findings
from dq_assets.monitoring.clock import Clock
from dq_assets.operations.results import NOT_IN_JSON, Result, as_json
from dq_assets.pipeline.rules.stored_rules import bound_to, stranded_rules
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Kind
from dq_assets.storage.rule_log import Entry, read_rulebook


@dataclass(frozen=True, kw_only=True)
class RuleEntry:
    """A rule as one change left it. One that is not on record yet has no version and no timestamp."""

    name: str
    condition: str | None
    action: str | None
    table: str | None
    tag: str | None
    owner: str
    kind: str
    change: str
    user: str | None
    reason: str | None
    location: str | None
    version: int | None
    timestamp: datetime | None


@dataclass(frozen=True)
class RuleList(Result):
    """The result of `dq rules list`. Its JSON form is the list of rules."""

    rules: list[RuleEntry]
    is_before_record: bool
    """Whether the time that was asked about is before system.rules begins, so that nothing is known of it."""
    record_begins: datetime | None

    def to_json(self) -> Any:
        return as_json(self.rules)


@dataclass(frozen=True)
class RuleHistory(Result):
    """The result of `dq rules history`. Its JSON form is the list of changes."""

    changes: list[RuleEntry]
    pending: int
    """How many changes in the code's rules the next run will record."""

    def to_json(self) -> Any:
        return as_json(self.changes)


@dataclass(frozen=True, kw_only=True)
class RuleChange(RuleEntry, Result):
    """The result of `dq rules set` and `dq rules retire`. Its `change` may also be "unchanged"."""

    tables: list[str]
    """Those that the rule judges."""
    notes: list[str]
    subject: str = field(metadata=NOT_IN_JSON)
    """Its table or its tag, in words."""
    before: RuleEntry | None = field(metadata=NOT_IN_JSON)
    next_steps: list[str] = field(metadata=NOT_IN_JSON)
    outdated: list[str] = field(metadata=NOT_IN_JSON)
    """The materialized views whose rows were judged by other rules."""


@dataclass(frozen=True)
class RuleBacktest(backtests.Backtest, Result):
    """The result of `dq rules backtest`."""


def set_rule(run: Run, draft: Draft) -> RuleChange:
    [change] = Store(run).set([draft])
    return _rule_change(run, change)


def retire(run: Run, draft: Draft) -> RuleChange:
    return _rule_change(run, Store(run).retire(draft))


def list_rules(
    run: Run, table: str | None, tag: str | None, as_of: str | None, batch: int | None, warn: Callable[[str], None]
) -> RuleList:
    moment = None if as_of is None else Clock(run.project.timezone).read(as_of, "--as-of")
    rules, book = rules_at(run, table, tag, moment, batch), read_rulebook(run.lake)
    for warning in (*store_findings(run).errors, *stranded_rules(run.project, book)):
        warn(warning)
    begins = book.entries[0].timestamp if book.entries else None
    return RuleList(list(map(_rule_entry, rules)), moment is not None and (begins is None or moment < begins), begins)


def history(run: Run, name: str | None, table: str | None, tag: str | None) -> RuleHistory:
    return RuleHistory(list(map(_rule_entry, changes_of(run, name, table, tag))), len(pending(run)))


def backtest(run: Run, table: str, trial: backtests.Trial) -> RuleBacktest:
    return RuleBacktest(**vars(backtests.backtest(run, table, trial)))


def _rule_entry(entry: Entry) -> RuleEntry:
    same = ("name", "condition", "action", "tag", "owner", "kind", "change", "user", "reason", "location")
    return RuleEntry(
        **{name: getattr(entry, name) for name in same},
        table=entry.table_name,
        version=entry.version or None,
        timestamp=entry.timestamp if entry.version else None,
    )


def _rule_change(run: Run, change: Change) -> RuleChange:
    is_changed = change.status != "unchanged"
    built = {name: run.project.tables[name].kind for name in change.tables if is_changed and run.lake.open(name)}
    streaming = [name for name, kind in built.items() if kind is Kind.STREAMING]
    return RuleChange(
        **vars(replace(_rule_entry(change.entry), change=change.status)),
        tables=list(change.tables),
        notes=list(change.notes),
        subject=bound_to(change.entry),
        before=_rule_entry(change.before) if change.before else None,
        next_steps=_next_steps(change, streaming) if is_changed and change.tables else [],
        outdated=[name for name, kind in built.items() if kind is Kind.MATERIALIZED],
    )


def _next_steps(change: Change, streaming: list[str]) -> list[str]:
    if not streaming:
        return ["That holds from the next update."]
    table, lines = streaming[0] if len(streaming) == 1 else "TABLE", ["That holds for new rows, from the next update."]
    if change.before and change.before.action in ("quarantine", "fail"):
        lines.append(f"To judge the held rows again: dq replay {table}")
    if change.status != "retired":
        name = shlex.quote(change.entry.name)
        lines.append(f"To see what it makes of earlier rows: dq rules backtest {table} --name {name}")
        lines.append(f"To have it judge them: dq run {table} --full-refresh")
    return lines
