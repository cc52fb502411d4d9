"""The Dagster run that shows a continuous run for as long as that lasts.

Dagster takes longer to record a batch than a small batch takes. So its job runs in a thread of its own, gives way to
the updates, and records only the latest batch of a table that has had several meanwhile.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

import dagster as dg

from dq_assets.operations.runs import Visit
from dq_assets.orchestration import internals
from dq_assets.orchestration.assets.events import Reporter
from dq_assets.orchestration.instance.abandoned_runs import fail_abandoned_commands, fail_run
from dq_assets.orchestration.instance.runs import IN_PROGRESS, find_runs
from dq_assets.orchestration.instance.session import recording
from dq_assets.orchestration.names import ACTION_TAG, QUIET, prefixed
from dq_assets.pipeline.runs import Run
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table

_ACTION, _SOURCES_TAG = "continuous", "dq/sources"
_LOOK_SECONDS = 1.0
_GIVING_WAY_SECONDS = 5.0
"""The longest that the record of one batch waits for updates."""
_LAST_SECONDS = 5.0
"""For recording what is left at the end. The sensor or the next run records the rest."""


class Recorder:
    def __init__(self, run: Run, stop: threading.Event, warn: Callable[[str], None]) -> None:
        self.is_idle = threading.Event()
        """Clear it while an update is in hand."""
        self.failures: Sequence[object] = ()
        """Any makes the run end as failed."""
        self._run, self._stop, self._warn = run, stop, warn
        self._news = threading.Condition()
        self._waiting: dict[str, tuple[float, Visit]] = {}
        self._ends_at: float | None = None
        self._has_warned = False

    def show(self, visits: Sequence[Visit]) -> None:
        with self._news:
            for visit in visits:
                since, earlier = self._waiting.get(visit.table, (time.monotonic(), None))
                if earlier and earlier.outcome and visit.outcome and visit.outcome.status == "unchanged":
                    visit = replace(visit, outcome=earlier.outcome) if not earlier.outcome.error else visit
                self._waiting[visit.table] = since, visit
            self._news.notify()

    def finish(self) -> None:
        self.is_idle.set()
        with self._news:
            self._ends_at = time.monotonic() + _LAST_SECONDS
            self._news.notify()

    def serve(self, context: dg.OpExecutionContext) -> None:
        """The work of the run's one step. What it yielded would stay in memory until the run ended."""
        while self._ends_at is None or (self._waiting and time.monotonic() < self._ends_at):
            with self._news:
                if not self._waiting and self._ends_at is None:
                    self._news.wait(_LOOK_SECONDS)
            try:
                if self._is_terminated(context.instance):
                    self._stop.set()
                if self._waiting:
                    self._record_next(context)
            except Exception as error:
                if not self._has_warned:
                    self._warn(f"The updates go on, but Dagster may not show them. {error}")
                self._has_warned = True
                time.sleep(_LOOK_SECONDS)
        if self._is_terminated(context.instance):
            raise dg.DagsterExecutionInterruptedError
        if self.failures:
            raise dg.Failure("\n".join(map(str, self.failures)), allow_retries=False)

    def _is_terminated(self, instance: dg.DagsterInstance) -> bool:
        """The UI cannot reach a process that it did not launch, but it does mark the run."""
        recorded = instance.get_run_by_id(self._run.id)
        return recorded is None or recorded.status is not dg.DagsterRunStatus.STARTED

    def _record_next(self, context: dg.OpExecutionContext) -> None:
        with self._news:
            name = next(iter(self._waiting))
            overdue_at = self._waiting[name][0] + _GIVING_WAY_SECONDS
        self.is_idle.wait(max(0, overdue_at - time.monotonic()))
        with self._news:
            visit = self._waiting.pop(name)[1]
        run, outcome = Run.start(self._run.project, self._run.id), visit.outcome
        assert outcome is not None
        try:
            if outcome.status == "blocked":
                return context.log.warning(str(outcome.error))
            reporter, verdict = Reporter(context.instance, run), outcome.verdict
            # The samples of an earlier batch may have values that have since been erased.
            is_outdated = verdict and not outcome.error and run.lake.state(name).checkpoint.batch > verdict.batch
            events = reporter.afresh(run.project.tables[name]) if is_outdated else reporter.visit(visit)
        finally:
            run.lake.stop_reading()
        (context.log.error if outcome.error else context.log.info)(str(outcome.error or outcome.summary))
        target = cache(partial(internals.check_target, context.instance))
        for event in events:
            self.is_idle.wait(max(0, overdue_at - time.monotonic()))
            if isinstance(event, dg.AssetMaterialization):
                internals.report_materialization(context, event)
            else:
                # Dagster keeps one result of a check for each run, so each batch's are recorded outside it.
                key, about = event.asset_key, (event.severity, event.description)
                context.instance.report_runless_asset_event(
                    dg.AssetCheckEvaluation(key, event.check_name, event.passed, event.metadata, target(key), *about)
                )


@contextmanager
def shown_in_dagster(
    run: Run, tables: Sequence[Table], stop: threading.Event, warn: Callable[[str], None]
) -> Iterator[Recorder]:
    """`stop` is set when the run is terminated in the UI."""
    recorder, has_begun, errors = Recorder(run, stop, warn), threading.Event(), list[BaseException]()

    @dg.op(out=dg.Out(dg.Nothing), description="Records the batches of dq run --continuous.")
    def keep_updated(context: dg.OpExecutionContext) -> None:
        has_begun.set()
        recorder.serve(context)

    @dg.job(name=prefixed(run.project, _ACTION))
    def job() -> None:
        keep_updated()

    def execute(instance: dg.DagsterInstance) -> None:
        tags = {ACTION_TAG: _ACTION, _SOURCES_TAG: " ".join(one.name for one in tables if one.kind is Kind.INGESTED)}
        try:
            job.execute_in_process(QUIET, instance, raise_on_error=False, tags=tags, run_id=run.id)
        except BaseException as error:
            errors.append(error)
        finally:
            has_begun.set()

    with recording(run.project.root, run.id) as instance:
        thread = threading.Thread(target=execute, args=[instance], daemon=True)
        thread.start()
        has_begun.wait()
        if errors:
            raise errors[0]
        try:
            yield recorder
        except BaseException as error:
            recorder.failures = [f"It stopped unexpectedly, with {type(error).__name__}."]
            raise
        finally:
            recorder.finish()
            # It may be waiting for the lock of a table that another process is updating.
            thread.join(3 * _LAST_SECONDS)
            fail_run(instance, run.id)


def continuously_ingested(instance: dg.DagsterInstance, project: Project) -> set[str]:
    """The ingested tables whose sources a continuous run is watching."""
    fail_abandoned_commands(instance, internals.home_of(instance))
    runs = find_runs(instance, job_name=prefixed(project, _ACTION), statuses=IN_PROGRESS)
    return {name for run in runs for name in run.tags.get(_SOURCES_TAG, "").split()}
