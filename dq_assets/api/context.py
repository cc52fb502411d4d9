"""What each method of a project starts from, and what it leaves behind."""

import logging
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeAlias, TypeVar

from dq_assets.api.arguments import verify_arguments
from dq_assets.errors import DqError, StorageError
from dq_assets.process_state import borrowed_process

if TYPE_CHECKING:
    from dq_assets.alerts.background_delivery import Courier
    from dq_assets.operations.results import Result
    from dq_assets.pipeline.runs import Run
    from dq_assets.spec.project import Project as Spec

Progress: TypeAlias = Callable[[str, str], None]
_P = ParamSpec("_P")
_T = TypeVar("_T")
_R = TypeVar("_R", bound="Result")


@dataclass(frozen=True)
class Context:
    """It holds nothing of the project or its lake, so threads can share it."""

    root: Path
    warn: Callable[[str], None]
    progress: Progress | None
    deliveries: ExitStack | None = None
    """Where given, a method leaves the wait for its alerts to this."""

    def load(self) -> "Spec":
        from dq_assets.declare.loader import load_project

        return load_project(self.root)

    def start(self, dry_run: bool = False) -> "Run":
        from dq_assets.pipeline.runs import Run

        return replace(Run.start(self.load(), progress=self.progress), is_dry=dry_run)

    def load_with_warnings(self) -> "Spec":
        """For a method that runs the project's tables or jobs."""
        from dq_assets.pipeline.rules.stored_rules import stranded_rules
        from dq_assets.storage.rule_log import read_rulebook

        run = self.start()
        warnings = list(run.project.warnings)
        with suppress(StorageError):
            warnings += stranded_rules(run.project, read_rulebook(run.lake))
        for warning in warnings:
            self.warn(warning)
        return run.project

    @contextmanager
    def delivering(self, project: "Spec") -> Iterator["Courier"]:
        """Sends alerts in the background. At its end it waits for them, and warns of any that were not delivered."""
        with ExitStack() as own:
            yield own.enter_context(self._delivering(project))
            if self.deliveries is not None:
                self.deliveries.enter_context(own.pop_all())

    @contextmanager
    def _delivering(self, project: "Spec") -> Iterator["Courier"]:
        from dq_assets.alerts.background_delivery import Courier
        from dq_assets.operations.alerts import destinations

        with Courier(project) as courier:
            yield courier
        for problem in dict.fromkeys(courier.problems):
            self.warn(problem)
        with suppress(DqError, OSError):
            for destination in destinations(project) if project.destinations else ():
                for failure in destination.failures:
                    self.warn(str(failure))

    def alert_on_change(self, run: "Run") -> None:
        """After what may have opened or closed a gate, or emptied a quarantine, outside any Dagster run."""
        if run.project.hooks:
            from dq_assets.operations.event_hooks import call_hooks

            call_hooks(run, self.warn)
        if run.project.destinations and not run.is_dry:
            with self.delivering(run.project) as courier:
                review_alerts(run, courier)

    def report_triage(self, run: "Run", changed: Iterable[str]) -> None:
        """Tells Dagster and the destinations, after a change to the quarantines or the gates of these tables."""
        for name in () if run.is_dry else changed:
            from dq_assets.orchestration.assets.events import report_triage

            report_triage(run, run.project.tables[name])
        self.alert_on_change(run)


@dataclass(frozen=True)
class Group:
    """The methods of one group of commands."""

    _context: Context


def public(method: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorates each method, which then checks its arguments, leaves the process as it found it, and no table open."""

    @wraps(method)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        verify_arguments(method, args, kwargs)
        with isolated():
            return method(*args, **kwargs)

    return call


@contextmanager
def isolated() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {one: signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main}
    try:
        with borrowed_process:
            yield
    except BaseException as error:
        _drop_locals(error)
        raise
    finally:
        # Dagster leaves SIGTERM with the handler of SIGINT, and a server has handlers of its own.
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)
        if not borrowed_process.is_borrowed:
            from dq_assets.storage.reader_leases import end_unused_leases

            end_unused_leases()


def _drop_locals(error: BaseException) -> None:
    """A notebook keeps its last error, whose frames would keep the tables open. The traceback still prints."""
    waiting, seen = [error], set[int]()
    while waiting:
        seen.add(id(one := waiting.pop()))
        traceback.clear_frames(one.__traceback__)
        waiting += [other for other in (one.__cause__, one.__context__) if other and id(other) not in seen]


def review_alerts(run: "Run", courier: "Courier") -> None:
    from dq_assets.alerts.review import review
    from dq_assets.jobs.queue import tell_of_deaths

    tell_of_deaths(run.project)
    courier.problems += review(run)
    courier.nudge()


def log_warning(text: str) -> None:
    logging.getLogger("dq_assets").warning("%s", text)


def checked(result: _R, check: bool) -> _R:
    return result.check() if check else result
