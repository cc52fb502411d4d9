"""Failing the runs whose process ended with no word to Dagster, as after Ctrl-C, a kill or a power cut.

Dagster would show them as under way for good. Each would take a place in its queue, and keep its sensor from retrying.
"""

import json
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from dq_assets.jobs.run_if import Result
from dq_assets.orchestration import internals
from dq_assets.orchestration.instance.runs import IN_PROGRESS, find_runs
from dq_assets.orchestration.internals import CODE_SERVER_TAG, FAILURE_REASON_TAG
from dq_assets.orchestration.names import RESULT_TAG
from dq_assets.storage.files import write_durably

_FOLDER = "under_way"
_INTERRUPTED_TAG = "dq/interrupted"


@contextmanager
def marked(home: Path, run_id: str) -> Iterator[None]:
    """For a command's run. The mark stays unless the block ends well, and is locked while its process lives."""
    mark = home / _FOLDER / f"{run_id}.run"
    with FileLock(mark.with_suffix(".lock")):
        write_durably(mark, b"")
        yield
        _remove(mark)


def fail_abandoned_commands(instance: dg.DagsterInstance, home: Path) -> None:
    for mark in (home / _FOLDER).glob("*.run"):
        with suppress(Timeout, PermissionError), FileLock(mark.with_suffix(".lock"), blocking=False):
            fail_run(instance, mark.stem)
            _remove(mark)


def fail_abandoned_launches(
    instance: dg.DagsterInstance, patience: float | None = None, tags: Mapping[str, str] | None = None
) -> None:
    """Of the runs that a daemon launched. Call it on the daemon's machine.

    For a moment, a run that is starting names no code server. One that names none after `patience` seconds was left
    so. With no `patience`, such runs are passed over.
    """
    for run in find_runs(instance, statuses=IN_PROGRESS, tags=tags):
        if not _is_the_daemons(instance, run):
            continue
        if CODE_SERVER_TAG in run.tags:
            if not (path := json.loads(run.tags[CODE_SERVER_TAG]).get("socket")):
                continue
            if not _is_listening(path):
                fail_run(instance, run.run_id)
            elif (pid := internals.process_id(instance, run.run_id)) and not _is_alive(pid):
                fail_run(instance, run.run_id, is_interrupted=False)
        elif patience is not None and _stays_unlaunched(instance, run, patience):
            fail_run(instance, run.run_id)


def fail_run(instance: dg.DagsterInstance, run_id: str, is_interrupted: bool = True) -> None:
    """Unless it has finished. `is_interrupted` says that it was stopped from outside, and did not die by itself."""
    if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
        tags = {_INTERRUPTED_TAG: run_id} if is_interrupted else {}
        if run.tags.get(RESULT_TAG) == "RUNNING":
            tags[RESULT_TAG] = Result.FAILED.value
        if tags:
            internals.tag_run(instance, run_id, tags)
        internals.report_run_failed(instance, run, "Its process is gone. Each table is as its last commit left it.")


def mark_interrupted(instance: dg.DagsterInstance) -> None:
    """Before the daemon is stopped. A run that it is launching then fails as if the launch itself were at fault."""
    for run in find_runs(instance, statuses=[dg.DagsterRunStatus.QUEUED, *IN_PROGRESS]):
        if internals.is_launched(run):
            internals.tag_run(instance, run.run_id, {_INTERRUPTED_TAG: run.run_id})


def was_interrupted(run: dg.DagsterRun) -> bool:
    """A re-execution inherits the tags of the run before it, so ours has the run's id."""
    is_marked = (
        run.tags.get(_INTERRUPTED_TAG) == run.run_id or run.tags.get(FAILURE_REASON_TAG) == "UNEXPECTED_TERMINATION"
    )
    return run.status is dg.DagsterRunStatus.FAILURE and is_marked


def was_cut_short(run: dg.DagsterRun) -> bool:
    """Whether it failed for another cause than a step's own failure, and so may have left tables out."""
    return run.status is dg.DagsterRunStatus.FAILURE and run.tags.get(FAILURE_REASON_TAG) != "STEP_FAILURE"


def _is_the_daemons(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Without the queue, the webserver launches its own runs, and perhaps on another machine."""
    if not internals.is_launched(run):
        return False
    is_automatic = not run.parent_run_id and not {"dagster/sensor_name", "dagster/schedule_name"}.isdisjoint(run.tags)
    return is_automatic or internals.was_queued(instance, run.run_id)


def _stays_unlaunched(instance: dg.DagsterInstance, run: dg.DagsterRun, patience: float) -> bool:
    if not internals.has_default_launcher(instance):
        return False
    deadline = time.monotonic() + patience
    while (now := instance.get_run_by_id(run.run_id)) and now.status in IN_PROGRESS and CODE_SERVER_TAG not in now.tags:
        if time.monotonic() >= deadline:
            return True
        time.sleep(0.2)
    return False


def _is_listening(path: str) -> bool:
    """A code server stays up until its runs have ended. Unlike a process id, its path is never used again."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(path)
        except OSError as error:
            return not isinstance(error, FileNotFoundError | ConnectionRefusedError)
    return True


def _remove(mark: Path) -> None:
    mark.unlink(missing_ok=True)
    mark.with_suffix(".lock").unlink(missing_ok=True)


def _is_alive(pid: int) -> bool:
    """A code server that could not record one run's end collects no other's process, which then stays as a zombie."""
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):
        return False
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][:1] != "Z"
    return True
