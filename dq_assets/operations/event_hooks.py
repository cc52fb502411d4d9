"""Calling a project's hooks with the events that they have not had.

The event log is their queue, and a file has each hook's place in it. So a hook gets only what has committed, in order,
whichever process wrote it. Nothing here raises, for no update may fail over a hook.
"""

import json
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from dq_assets.alerts.secrets import masker
from dq_assets.errors import is_own_file, own_traceback
from dq_assets.pipeline.records.events import Row, pipeline_event
from dq_assets.pipeline.runs import Run
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.hooks import EventHook
from dq_assets.spec.project import Project
from dq_assets.storage.files import stands, withdraw, write_durably
from dq_assets.storage.lake import Busy, Lake
from dq_assets.storage.system_tables import EVENT_LOG

PATIENCE_SECONDS = 30.0
"""How long the end of a run waits for one call."""
HURRIED_SECONDS = 3.0
_OWN_EVENT = "hook_progress"
_PLACES = TypeAdapter(dict[str, int])


class HookCaller:
    """Calls them in a thread, so that none holds up an update. On leaving, it waits until they have had all."""

    def __init__(self, run: Run, warn: Callable[[str], None]) -> None:
        self._project, self._run_id, self._warn = run.project, run.id, warn
        self.is_hurried = False
        """Whether it leaves the events that wait to the next run, if they take more than a few seconds."""
        self._name = f"hooks.{digest(run.project.name)}"
        self._file = run.project.storage / "_dq" / "hooks" / f"{self._name}.json"
        self._failures: Counter[str] = Counter()
        self._told: set[tuple[str, str]] = set()
        self._mutex = threading.Lock()
        self._thread: threading.Thread | None = None
        self._is_due = self._is_given_up = False
        self._call: tuple[EventHook, float] | None = None

    def __enter__(self) -> Self:
        if not self._project.hooks:
            # Or a hook that is declared again would get all the events of the time between.
            with suppress(Exception):
                if stands(self._file):
                    withdraw(self._file)
        return self

    def __exit__(self, *_: object) -> None:
        self.nudge()
        ends_at = time.monotonic() + HURRIED_SECONDS
        try:
            while thread := self._thread:
                thread.join(min(1, PATIENCE_SECONDS))
                self._is_given_up = self.is_hurried and time.monotonic() > ends_at
                if (call := self._call) and time.monotonic() - call[1] > PATIENCE_SECONDS:
                    late = f'{call[0].location}: the event hook "{call[0].name}" has not returned'
                    return self._warn(f"{late}. The next run gives the hooks the events that are left.")
        finally:
            self._is_given_up = True

    def nudge(self) -> None:
        """The event log may have something new."""
        with self._mutex:
            self._is_due = True
            if self._project.hooks and self._thread is None:
                self._thread = threading.Thread(target=self._serve, daemon=True)
                self._thread.start()

    def _serve(self) -> None:
        while True:
            with self._mutex:
                if not self._is_due or self._is_given_up:
                    self._thread = None
                    return
                self._is_due = False
            try:
                # Whoever has the lock looks again after it, and so finds these events too.
                with suppress(Busy):
                    self._catch_up(Run(self._project, Lake(self._project.storage), self._run_id, lambda *_: None))
            except Exception as error:
                self._warn(f"The event hooks could not be called, and get their events later. {error}")

    def _catch_up(self, run: Run) -> None:
        while not self._is_given_up:
            with run.lake.lock(self._name, wait=False):
                stored = self._stored_places()
                # An event's sequence is its time, or a little more. A new hook begins when its file was loaded.
                first = int(self._project.loaded_at.timestamp() * 1e6)
                places = {hook.name: stored.get(hook.name, first) for hook in self._project.hooks}
                try:
                    for row in _events_after(run, min(places.values())):
                        self._give(run, row, places)
                finally:
                    if places != stored:
                        write_durably(self._file, _PLACES.dump_json(places))
            if not _events_after(run, min(places.values())):
                return

    def _stored_places(self) -> dict[str, int]:
        try:
            return _PLACES.validate_json(self._file.read_bytes())
        except (FileNotFoundError, ValidationError):
            return {}

    def _give(self, run: Run, row: Row, places: dict[str, int]) -> None:
        for hook in self._project.hooks:
            if places[hook.name] < row["sequence"] and not self._is_given_up:
                error = None if self._is_disabled(hook) else self._try(hook, row)
                places[hook.name] = row["sequence"]
                if error:
                    self._report(run, hook, row, error)

    def _try(self, hook: EventHook, row: Row) -> BaseException | None:
        try:
            self._call = hook, time.monotonic()
            hook.call(as_lakeflow_event(row))
        except BaseException as error:
            self._failures[hook.name] += 1
            return error
        finally:
            self._call = None
        self._failures[hook.name] = 0
        return None

    def _is_disabled(self, hook: EventHook) -> bool:
        return hook.most_failures is not None and self._failures[hook.name] > hook.most_failures

    def _report(self, run: Run, hook: EventHook, row: Row, error: BaseException) -> None:
        """A run tells of each kind of failure once. The lake gets no error's message, which may have a secret."""
        state = "DISABLED" if self._is_disabled(hook) else "FAILED"
        if (key := (hook.name, f"{state} {type(error).__name__}")) in self._told:
            return
        self._told.add(key)
        failed = f'the event hook "{hook.name}" raised {type(error).__name__} on a {row["event_type"]} event'
        said = (
            f"{hook.location}: {failed}{', and is disabled for the rest of this run' if state == 'DISABLED' else ''}."
        )
        self._warn(f"{said}\n{_trace(self._project, error)}")
        run.lake.log(EVENT_LOG, [pipeline_event(run, _OWN_EVENT, said, {"name": hook.name, "state": state}, "WARN")])


def call_hooks(run: Run, warn: Callable[[str], None]) -> None:
    """After work outside an update that may have logged events."""
    if run.project.hooks and not run.is_dry:
        with HookCaller(run, warn):
            pass


def as_lakeflow_event(row: Row) -> dict[str, Any]:
    """It has the values that `event_log(...)` gives. As in JSON, its time is text, and what is NULL is left out."""
    own, sequence = row["origin"], row["sequence"]
    same = {"pipeline_id": own["pipeline_name"], "table_name": own["dataset_name"], "flow_id": own["flow_name"]}
    return {
        "id": row["id"],
        "sequence": {"data_plane_id": {"seq_no": sequence}, "control_plane_seq_no": sequence},
        "origin": {name: value for name, value in (own | same).items() if value is not None},
        "timestamp": row["timestamp"].isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "message": row["message"],
        "level": row["level"],
        "maturity_level": "STABLE",
        **({"error": {"fatal": True, "exceptions": [{"message": row["error"]}]}} if row["error"] else {}),
        "details": json.loads(row["details"]),
        "event_type": row["event_type"],
    }


def _events_after(run: Run, sequence: int) -> list[Row]:
    """Without those about the hooks themselves, on which a hook that fails would never end."""
    log = run.lake.open(EVENT_LOG)
    rows = log.read(where=f"sequence > {sequence}").sort_by("sequence").to_pylist() if log else []
    return [
        row for row in rows if row["origin"]["pipeline_name"] == run.project.name and row["event_type"] != _OWN_EVENT
    ]


def _trace(project: Project, error: BaseException) -> str:
    """Without the message of an error that a library raised, as an HTTP client's quotes its address."""
    is_own = is_own_file(traceback.extract_tb(error.__traceback__)[-1].filename, project.root)
    return masker(project.destinations.values())(project.masked(own_traceback(error, project.root, not is_own)))
