"""Going round the tables, updating those that are due, and the chores between two rounds."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from dq_assets.alerts.background_delivery import Courier
from dq_assets.alerts.health import warning_checks
from dq_assets.alerts.review import EVERY_KIND, OF_ONE_TABLE, review
from dq_assets.errors import DqError
from dq_assets.maintenance.upkeep import join_small_files
from dq_assets.operations import runs
from dq_assets.operations.continuous.agenda import Agenda
from dq_assets.operations.updates import Update
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.runner import as_dq_error
from dq_assets.pipeline.runs import Outcome, Request, Run
from dq_assets.sources.files.fresh_files import doubting_fresh_files
from dq_assets.spec.tables import Table
from dq_assets.storage.lake import OUT_OF_SERVICE
from dq_assets.storage.reader_leases import end_unused_leases
from dq_assets.storage.system_tables import AUDIT_LOG, CONVENTIONS, EVENT_LOG, FILES, LEDGER, METRICS, ROW_LOG

BATCHES_A_COMPACTION = 50
_LOGS = (AUDIT_LOG, CONVENTIONS, EVENT_LOG, FILES, LEDGER, METRICS, ROW_LOG)
_TICKS_A_QUERY = 10
_CALM_SECONDS = 1.0


class Rounds:
    """Between two calls it holds no lock and has no table open."""

    def __init__(self, update: Update, tables: list[Table], courier: Courier, warn: Callable[[str], None]) -> None:
        self.latest: dict[str, runs.TableRun] = {}
        """How each table's last update ended."""
        self._update, self._run = update, update.run
        self._courier, self._warn = courier, warn
        self._agenda = Agenda(self._run, tables)
        self._batches: Counter[str] = Counter()
        """Since the last compaction, by table and by system table."""
        self._touched: set[str] = set()
        """The tables that have changed since all the alerts were last looked at."""
        self._ticks, self._next_tick, self._calm_at = 0, time.monotonic() + self._run.project.sensor_interval, 0.0
        self._warned: list[str] = []

    def go(self, on_work: Callable[[], None], is_stopping: Callable[[], bool]) -> list[runs.Visit]:
        """Updates each table that is due. Gives those that have had a batch, or of which there is other news."""
        run: Run | None = None
        visits = []
        for table in self._agenda.tables:
            if not is_stopping() and (seen := self._agenda.due(table)):
                on_work()
                try:
                    run = run or Run.start(self._run.project, self._run.id, self._run.progress).afresh()
                    with doubting_fresh_files(table.body):
                        outcome = runs.contained(runs.update, run, run.project.tables[table.name], Request())
                except (DqError, OSError) as error:
                    outcome = Outcome(table.name, "failed", error=as_dq_error(error))
                self._agenda.tried(table, seen, outcome)
                self._update.took(outcome)
                visits.append(runs.Visit(table.name, outcome))
        if not visits:
            return []
        # Only now, as a check may compare tables of which each has to be updated first.
        news = [visit for visit in visits if self._is_news(run or self._run, visit)]
        self._touched.update(names := [visit.table for visit in news])
        if run and names:
            self._tell(review(run, OF_ONE_TABLE, names, names))
        (run or self._run).lake.stop_reading()
        self._calm_at = time.monotonic() + _CALM_SECONDS
        return news

    def do_chores(self) -> None:
        """Most wait for a calm moment or, where data never stops coming, for the next tick."""
        now, project = time.monotonic(), self._run.project
        is_tick, is_calm = now >= self._next_tick, 0 < self._calm_at <= now
        if not (is_tick or is_calm):
            return
        self._calm_at = 0
        with suppress(DqError, OSError):
            run = Run.start(project, self._run.id, self._run.progress).afresh()
            if is_tick:
                self._ticks, self._next_tick = self._ticks + 1, now + project.sensor_interval
                recover_commits(run)
                self._agenda.pass_time()
                self._update.hooks.nudge()
            if project.destinations:
                has_queries = self._touched or not self._ticks % _TICKS_A_QUERY
                self._tell(review(run, EVERY_KIND if has_queries else OF_ONE_TABLE, touched=self._touched))
            self._touched = set()
            for name in [name for name, count in self._batches.items() if count >= BATCHES_A_COMPACTION]:
                del self._batches[name]
                join_small_files(run, name)
            run.lake.stop_reading()
        end_unused_leases()

    def _is_news(self, run: Run, visit: runs.Visit) -> bool:
        outcome, table = visit.outcome, run.project.tables[visit.table]
        assert outcome is not None
        if outcome.status != "blocked" and not isinstance(outcome.error, OUT_OF_SERVICE):
            try:
                visit.gate = read_gate(run, table)
                visit.checks = visit.gate.checks | ({} if outcome.error else warning_checks(run, table))
            except (DqError, OSError) as error:
                self._tell([f"The gate of {table.name} could not be read. {error}"])
        before, now = self.latest.get(table.name), runs.table_run(run.project, outcome, visit.gate, visit.checks)
        self.latest[table.name] = now
        # Its traceback has the tables that were open.
        visit.outcome = replace(outcome, error=now.error_details)
        if outcome.status == "updated":
            self._batches.update([table.name, *_LOGS])
        return before is None or outcome.status == "updated" or _differ(before, now)

    def _tell(self, problems: list[str]) -> None:
        """A problem that lasts is told once."""
        while self._courier.problems:
            problems.append(self._courier.problems.pop(0))
        for problem in (one for one in dict.fromkeys(problems) if one not in self._warned):
            self._warn(problem)
            self._warned = [*self._warned[-99:], problem]
        self._courier.nudge()


def _differ(before: runs.TableRun, now: runs.TableRun) -> bool:
    def health(one: runs.TableRun) -> object:
        return one.error, one.gate, [(check.name, check.rows, check.error) for check in one.checks]

    return health(before) != health(now) or not set(now.notes) <= set(before.notes)
