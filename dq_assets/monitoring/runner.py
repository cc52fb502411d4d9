"""One run of the monitors: look at each table, and record what was found."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from dq_assets.errors import WITHHELD, DqError
from dq_assets.monitoring import anomalies
from dq_assets.monitoring.arrivals import Ledger
from dq_assets.monitoring.causes import Lineage
from dq_assets.monitoring.drift import judge_drift
from dq_assets.monitoring.evidence import gather
from dq_assets.monitoring.findings import Examination, Health, Scan, Watch
from dq_assets.monitoring.incidents import apply_dismissals, follow, read_incidents
from dq_assets.monitoring.monitored_table import Watched, watching
from dq_assets.monitoring.profiling.profiles import update_profile
from dq_assets.monitoring.results import result_row
from dq_assets.monitoring.state import Memory
from dq_assets.monitoring.watermark import window_end
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.records.events import Row
from dq_assets.pipeline.records.usage import record_usage, usage_row
from dq_assets.pipeline.runs import Run
from dq_assets.spec.monitors import Monitor
from dq_assets.storage import metering
from dq_assets.storage.lake import MONITORS
from dq_assets.storage.system_tables import TABLE_RESULTS

_IS_PAST = "This is before the monitors last ran, so no incident was opened or resolved."


def scan(run: Run, monitors: Sequence[Monitor], as_of: datetime | None = None, profiles: bool = True) -> Scan:
    """A table that cannot be monitored is an outcome, and stops no other. A dry run records nothing."""
    with run.lake.lock(MONITORS, on_wait=lambda: run.progress("monitors", "waiting for another run")):
        recover_commits(run)
        scanner, now = _Scanner(run, profiles and not run.is_dry, Ledger(run)), datetime.now(UTC)
        result = Scan(at=as_of or now)
        active = read_incidents(run.lake, only_active=True)
        for monitor in monitors:
            found = Examination(table=monitor.table, at=result.at, run_id=run.id, is_live=as_of is None)
            scanner.examine(monitor, found)
            apply_dismissals(found, active)
            result.tables[monitor.table] = found
        lineage = Lineage(run, lambda name: result.tables.get(name) or Memory(run.lake, name).latest)
        for found in result.tables.values():
            found.downstream = run.project.fed_by(found.table)
            found.cause = lineage.root_cause(found.table) if found.status is Health.UNHEALTHY else None
        if not run.is_dry:
            _record(run, result, now)
            record_usage(run, scanner.usage)
    return result


def _record(run: Run, result: Scan, now: datetime) -> None:
    """A look at the past is kept as a result, but does not undo what is known of the present."""
    current = []
    for found in result.tables.values():
        latest = Memory(run.lake, found.table).latest
        if latest and latest.is_live and not found.is_live and found.at < latest.at:
            found.notes.append(_IS_PAST)
        else:
            current.append(found)
    run.lake.keep(TABLE_RESULTS, [result_row(found) for found in result.tables.values()])
    result.opened, result.resolved = follow(run, current, now)
    for found in current:
        Memory(run.lake, found.table).keep_latest(found)


@dataclass
class _Scanner:
    run: Run
    profiles: bool
    ledger: Ledger
    """Read before any table is opened, or it might name rows that the table's version does not have."""
    usage: list[Row] = field(default_factory=list)

    def examine(self, monitor: Monitor, found: Examination) -> None:
        if monitor.is_excluded:
            found.is_excluded = True
            return
        if (monitor.slices or monitor.profile) and self.run.lake.is_erasing:
            monitor = replace(monitor, slices=(), profile=False)
            found.unjudged += [Watch.SLICES, Watch.DRIFT]
            found.notes.append("Its slices and profile wait for an unfinished dq forget, as they would keep values.")
        self.run.progress(monitor.table, "monitoring")
        with self._guarded(found, list(Watch)), watching(self.run, monitor) as watched:
            if watched is None:
                found.findings.append(anomalies.untrained("It has not been built yet."))
                return
            with self._metered(watched, found, "monitor"):
                found.notes += watched.expressions.verify_sensitive()
                evidence = gather(watched, self.ledger)
                end = window_end(evidence, watched.memory, watched.clock.seconds(found.at))
                anomalies.judge(evidence, found.at, end, found)
            if monitor.profile:
                with self._guarded(found, [Watch.DRIFT]):
                    if self.profiles:
                        with self._metered(watched, found, "profile"):
                            found.windows_profiled = update_profile(watched, evidence.hourly)
                    found.findings += judge_drift(watched, datetime.now(UTC) if found.is_live else found.at, end)

    @contextmanager
    def _metered(self, watched: Watched, found: Examination, kind: str) -> Iterator[None]:
        start, rows, status = metering.now(), watched.rows_read, "failed"
        try:
            yield
            status = "done"
        finally:
            self.usage.append(usage_row(self.run, found.table, kind, status, start, watched.rows_read - rows))

    @contextmanager
    def _guarded(self, found: Examination, checks: list[Watch]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            what = WITHHELD if self.run.project.sensitive.get(found.table) else str(error)
            unforeseen = f"The monitor of {found.table} stopped unexpectedly: {type(error).__name__}: {what}"
            found.error = str(error) if isinstance(error, DqError) else unforeseen
            found.exit_status = error.exit_status if isinstance(error, DqError) else 3
            found.unjudged += checks
