"""Failing the runs whose process ended with no word to Postgres, because that was down or the process was killed.

Dagster would show them as started for good. Each would take a place in its queue, and keep its sensor from retrying.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from dq_assets.jobs.run_if import Result
from dq_assets.orchestration.naming import LOCATION, RESULT_TAG

_FOLDER = "under_way"
_STARTED = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
_LOCAL_TAG = ".dagster/grpc_info"
"""On a run that Dagster's default launcher started, beside the process that launched it."""


@contextmanager
def marked(home: Path, run_id: str) -> Iterator[None]:
    """For a command's run. The mark stays unless the block ends well, and is locked while its process lives."""
    mark = home / _FOLDER / f"{run_id}.run"
    with FileLock(mark.with_suffix(".lock")):
        mark.touch()
        yield
        _remove(mark)


def fail_abandoned_commands(instance: dg.DagsterInstance, home: Path) -> None:
    for mark in (home / _FOLDER).glob("*.run"):
        with suppress(Timeout, PermissionError), FileLock(mark.with_suffix(".lock"), blocking=False):
            _fail(instance, mark.stem)
            _remove(mark)


def fail_abandoned_launches(instance: dg.DagsterInstance, since: float) -> None:
    """For the database's only daemon, which began at `since`. An earlier daemon's runs ended with it."""
    for run in instance.get_runs(dg.RunsFilter(statuses=_STARTED)):
        origin = run.remote_job_origin
        if not (origin and origin.location_name == LOCATION and _LOCAL_TAG in run.tags):
            continue
        # Without the queue, it is the webserver that launches a run, and perhaps on another machine.
        if not instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_ENQUEUED):
            continue
        for entry in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ENGINE_EVENT):
            if pid := entry.get_dagster_event().engine_event_data.metadata.get("pid"):
                if entry.timestamp < since or not _is_alive(int(str(pid.value))):
                    _fail(instance, run.run_id)
                break


def _fail(instance: dg.DagsterInstance, run_id: str) -> None:
    if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
        if run.tags.get(RESULT_TAG) == "RUNNING":
            instance.add_run_tags(run_id, {RESULT_TAG: Result.FAILED.value})
        instance.report_run_failed(run, "Its process is gone. Each table is as its last commit left it.")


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
