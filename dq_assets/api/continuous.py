"""A continuous run: starting it, starting it again after an edit, and stopping it."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from dq_assets.api.context import Context
from dq_assets.errors import DqError, ProjectError
from dq_assets.operations import runs
from dq_assets.operations.continuous.edits import Edits
from dq_assets.operations.continuous.rounds import Rounds
from dq_assets.operations.updates import logging_update
from dq_assets.orchestration.continuous import shown_in_dagster
from dq_assets.pipeline.runs import Request, Run
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table

GRACE_SECONDS = 8.0
"""For how long the batch in hand may go on after a stop."""
_PAUSE_SECONDS = 0.04

OnUpdate = Callable[[runs.RunResult], None] | None


class _Abandoned(KeyboardInterrupt):
    """The batch in hand is given up. It commits whole or not at all."""


class _Stop:
    """In the main thread, a first signal lets the batch in hand finish, and a second abandons it."""

    def __init__(self, event: threading.Event | None) -> None:
        self.event = event or threading.Event()
        self._signals, self._may_abandon = 0, False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """`isolated` puts the earlier handlers back."""
        is_over = threading.Event()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # As under nohup.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, self._on_signal)
            threading.Thread(target=self._end_grace, args=[is_over], daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    @contextmanager
    def abandoning(self) -> Iterator[None]:
        with suppress(_Abandoned):
            try:
                self._may_abandon = True
                yield
            finally:
                self._may_abandon = False

    def _on_signal(self, *_: object) -> None:
        self._signals += 1
        if self._signals == 1 and not self.event.is_set():
            self.event.set()
        elif self._may_abandon:
            self._may_abandon = False
            raise _Abandoned
        elif self._signals > 3:
            raise KeyboardInterrupt

    def _end_grace(self, is_over: threading.Event) -> None:
        while not is_over.wait(0.5):
            if self.event.is_set() and not is_over.wait(GRACE_SECONDS) and self._may_abandon:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def update_continuously(
    context: Context, names: Sequence[str], request: Request, on_update: OnUpdate, stop: threading.Event | None
) -> runs.RunResult:
    if request != Request():
        problem = "--continuous takes no --full-refresh, --quarantine-failures, --drop-decisions or --reason."
        raise ProjectError(problem, fix="Do that in a dq run of its own, before it or beside it.", code="bad_argument")
    # A reload must not leave the earlier version's alerts to be waited for at the very end.
    return _Continuous(replace(context, deliveries=None), names, on_update, _Stop(stop)).run()


class _Continuous:
    def __init__(self, context: Context, names: Sequence[str], on_update: OnUpdate, stop: _Stop) -> None:
        self._context, self._names, self._on_update, self._stop = context, names, on_update, stop
        self._edits = Edits(context.root)
        self._loaded: tuple[Project, list[Table]] | None = self._load()
        """What is to run next."""

    def run(self) -> runs.RunResult:
        result = runs.RunResult(None, [], {})
        with self._stop.listening():
            while self._loaded and not self._stop.event.is_set():
                (project, tables), self._loaded = self._loaded, None
                result = self._until_edited(Run.start(project), tables)
        return result

    def _until_edited(self, run: Run, tables: list[Table]) -> runs.RunResult:
        """Each version of the project has a run in Dagster, and an update in the event log, of its own."""
        context, stop = self._context, self._stop
        with (
            context.delivering(run.project) as courier,
            logging_update(run, context.warn) as update,
            shown_in_dagster(run, tables, stop.event, context.warn) as recorder,
        ):
            update.open(tables, "USER_ACTION", continuous=True)
            rounds = Rounds(update, tables, courier, context.warn)
            with stop.abandoning():
                while not stop.event.is_set() and not self._has_reloaded(run.project):
                    if visits := rounds.go(recorder.is_idle.clear, stop.event.is_set):
                        recorder.show(visits)
                        if self._on_update:
                            self._on_update(_result(run, [rounds.latest[one.table] for one in visits]))
                    rounds.do_chores()
                    if not visits:
                        recorder.is_idle.set()
                        # A signal's handler could not set the event while this thread was waiting on it.
                        time.sleep(_PAUSE_SECONDS)
            result = _result(run, list(rounds.latest.values()))
            update.is_canceled, recorder.failures = True, result.failures
        return result

    def _has_reloaded(self, project: Project) -> bool:
        if not self._edits.are_finished(project):
            return False
        try:
            self._loaded = self._load()
        except DqError as error:
            self._context.warn(f"the edited project does not load, so the updates go on as it was before. {error}")
            return False
        self._context.warn("the project was edited, so a new run goes on with it.")
        return True

    def _load(self) -> tuple[Project, list[Table]]:
        project = self._context.load_with_warnings()
        return project, runs.tables_to_update(project, self._names, Request())


def _result(run: Run, tables: list[runs.TableRun]) -> runs.RunResult:
    return runs.RunResult(run.id, tables, {}, runs.withdrawing(run.project, tables))
