"""Which tables are due for an update. A table that is due needlessly is only found to be unchanged."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from dq_assets.errors import DqError, StorageError
from dq_assets.operations.continuous.arrivals import Arrivals
from dq_assets.operations.continuous.pace import Pace
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.pipeline.views.clock import clock_uses, is_computed_at, varies_by_itself
from dq_assets.spec.files import Files
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Kind, Table
from dq_assets.status.dependencies import reads_system_tables, with_all_above
from dq_assets.storage.rule_log import read_rulebook
from dq_assets.storage.state import TableState

FIRST_DELAY, LONGEST_DELAY = 1.0, 60.0
"""The seconds before a table that got nowhere is tried again. They double each time."""
_LAKE_SECONDS = 0.5
_PASSING_CODES = ("source_failed", "sink_failed", "unexpected")


@dataclass(frozen=True)
class Seen:
    """What an update of a table goes by."""

    own: str
    """Its state and its stored rules, which only someone's decision or another run changes between two updates."""
    above: tuple[str, ...]
    waiting: str


@dataclass
class _Try:
    seen: Seen
    has_failed: bool
    delay: float
    not_before: float
    again_at: float
    """When it is due although nothing has changed."""


class Agenda:
    def __init__(self, run: Run, tables: list[Table]) -> None:
        project, ingested = run.project, [table for table in tables if table.kind is Kind.INGESTED]
        self._run, self._pace = run, Pace(_LAKE_SECONDS)
        self._arrivals = {table.name: Arrivals(table, len(ingested)) for table in ingested}
        needs = {table.name: with_all_above(project, table.name) for table in project.stored}
        # Each update writes the system tables, so their readers would otherwise keep each other busy for good.
        of_logs = {table.name for table in project.stored if reads_system_tables(project, table)}
        others = [name for name, needed in needs.items() if of_logs.isdisjoint(needed)]
        self.tables = sorted(tables, key=lambda table: table.name not in others)
        """In the order in which to take them."""
        self._above = {one.name: [*needs[one.name][1:], *(others if one.name in of_logs else ())] for one in tables}
        self._watched = [project.tables[name] for name in {*self._above}.union(*self._above.values())]
        self._states = {table.name: TableState() for table in self._watched}
        self._keys = dict.fromkeys(self._states, "")
        self._rules = dict.fromkeys(self._states, "")
        self._tries: dict[str, _Try] = {}
        self._blocked: set[str] = set()

    def due(self, table: Table) -> Seen | None:
        """Pass what it gives to `tried`."""
        if self._pace.is_due:
            with self._pace.looking():
                self._read(self._watched)
        name, now, last = table.name, time.monotonic(), self._tries.get(table.name)
        waiting = self._arrivals[name].key(self._run, self._states[name]) if name in self._arrivals else ""
        seen = Seen(self._keys[name], tuple(map(self._keys.__getitem__, self._above[name])), waiting)
        if last is None or seen.own != last.seen.own or now >= last.again_at:
            return seen
        if last.has_failed:
            return seen if seen != last.seen and now >= last.not_before else None
        is_new = waiting != last.seen.waiting or now >= last.not_before
        return seen if seen.above != last.seen.above or (waiting and is_new) else None

    def tried(self, table: Table, seen: Seen, outcome: Outcome) -> None:
        self._read([table])
        if table.name in self._arrivals:
            self._arrivals[table.name].forget()
        last, error = self._tries.get(table.name), outcome.error if outcome.status == "failed" else None
        is_stuck = bool(error or (seen.waiting and outcome.status == "unchanged"))
        delay = min(LONGEST_DELAY, max(FIRST_DELAY, 2 * last.delay if last else 0)) if is_stuck else 0
        may_pass = error and (error.exit_status == StorageError.exit_status or error.code in _PASSING_CODES)
        seen, at = Seen(self._keys[table.name], seen.above, seen.waiting), time.monotonic() + delay
        self._tries[table.name] = _Try(seen, bool(error), delay, at, at if may_pass else math.inf)
        (self._blocked.add if outcome.status == "blocked" else self._blocked.discard)(table.name)

    def pass_time(self) -> None:
        """Makes those due that time alone may have changed, as it may have opened a gate."""
        for table in self.tables:
            last = self._tries.get(table.name)
            if last and not last.has_failed and (table.name in self._blocked or self._has_aged(table)):
                last.again_at = 0

    def _has_aged(self, table: Table) -> bool:
        """A view is not computed again only to say when it was. A view of files may have lost one."""
        project, since = self._run.project, self._states[table.name].verdict.at or datetime.now(UTC)
        sources = (project.tables[name].body for name in project.inputs(table.reads) if name in project.tables)
        if any(isinstance(source, Files) and source.view == table.name for source in sources):
            return True
        calls = clock_uses(project, table, since) if table.kind is Kind.MATERIALIZED else []
        return not all(map(is_computed_at, calls)) or any(
            varies_by_itself(project, one) for one in project.checks_on(table)
        )

    def _read(self, tables: list[Table]) -> None:
        lake = self._run.lake
        with suppress(DqError, OSError):
            book = read_rulebook(lake)
            for table in tables:
                self._take(table, lake.state(table.name), repr(book.stored_for(table.name, table.tags)))
        lake.stop_reading()

    def _take(self, table: Table, state: TableState, rules: str) -> None:
        """Two continuous runs must not answer each other for good, with the same failure or the same view."""
        name, last, before = table.name, self._tries.get(table.name), self._states[table.name]
        rest = state.model_dump_json(exclude={"checks", "verdict", "failure"})
        key = digest(rest, state.failure and state.failure.key, rules)
        if key != self._keys[name] and name in self._arrivals:
            self._arrivals[name].forget()
        is_computed = table.kind is Kind.MATERIALIZED and state.verdict.at != before.verdict.at and not state.failure
        if is_computed and last and not last.has_failed and rules == self._rules[name]:
            last.seen = replace(last.seen, own=key) if last.seen.own == self._keys[name] else last.seen
        self._states[name], self._keys[name], self._rules[name] = state, key, rules
