"""Upkeep: fewer files, shorter logs, and nothing left of crashes. No row changes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path

from dq_assets.audit.foreign_edits import record_foreign_edits, record_quarantine_edits
from dq_assets.errors import DqError
from dq_assets.pipeline.integrity.verification import examine, keeping_verified
from dq_assets.pipeline.runs import Run
from dq_assets.spec.durations import spoken
from dq_assets.spec.places import Place
from dq_assets.spec.tables import Table
from dq_assets.storage.delta import compaction
from dq_assets.storage.delta.damage import Damaged, damaged
from dq_assets.storage.delta.retention import retention_of
from dq_assets.storage.delta.table import ATTEMPT, Snapshot
from dq_assets.storage.delta.vacuum import Watermark, find_needless, remove
from dq_assets.storage.reader_leases import is_idle
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.system_tables import BOOKKEEPING, SCHEMAS

WHILE_IN_USE = timedelta(days=7)
"""What is kept at least, while another process has the lake open."""
_WAITING = "waiting for another run"
_UNFINISHED = timedelta(days=1)


@dataclass
class Upkeep:
    """Of one Delta table."""

    table: str
    files_before: int = 0
    files: int = 0
    checkpointed: bool = False
    removed_files: int = 0
    """Those of earlier versions, and what crashes left."""
    removed_log_files: int = 0
    freed_bytes: int = 0
    error: str | None = None


@dataclass
class Maintained:
    tables: list[Upkeep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class _Job:
    upkeep: Upkeep
    owner: Table | None
    """The table whose lock covers it. A system table has its own."""
    version: int | None = None
    """As compaction left it."""
    keep: timedelta = WHILE_IN_USE


def maintain(run: Run, names: Sequence[str] = (), keep: timedelta | None = None) -> Maintained:
    """Of these tables with their quarantines, or of all. One that fails stops no other.

    It holds one table's lock at a time, so it waits for an update, and an update for it.
    """
    jobs, result = _jobs(run, names), Maintained()
    first_log = next((job.upkeep.table for job in jobs if job.owner is None), None)
    for job in jobs:
        if job.upkeep.table == first_log:
            _spare_damaged_logs(run, jobs)
        if job.upkeep.error:
            continue
        with _turn(run, job, "compacting") as snapshot:
            if snapshot:
                job.keep = _kept_for(run, job, snapshot) if keep is None else keep
                _compact(run, job, snapshot)
    jobs = [job for job in jobs if job.version is not None or job.upkeep.removed_files or job.upkeep.error]
    run.lake.stop_reading()
    now, least = time.time(), timedelta()
    if any(job.keep < WHILE_IN_USE for job in jobs) and not is_idle(run.lake.root):
        least = WHILE_IN_USE
        result.notes.append(
            f"Another process is using the lake, and may be reading an earlier version. So those of the last "
            f"{spoken(least)} stay, until the lake is maintained while it is idle."
            if isinstance(run.lake.root, Path)
            else f"On S3 nothing shows who is reading an earlier version. So those of the last {spoken(least)} stay."
        )
    for job in (job for job in jobs if job.version is not None and not job.upkeep.error):
        since = now - max(job.keep, least).total_seconds()
        unfinished_since = now - min(job.keep, _UNFINISHED).total_seconds()
        with _turn(run, job, "removing earlier versions") as snapshot:
            if snapshot and job.version is not None:
                _vacuum(run, job, snapshot, Watermark(job.version, since, unfinished_since))
    result.tables = [job.upkeep for job in jobs]
    return result


def join_small_files(run: Run, name: str) -> None:
    """Of a table with its quarantine, or of a system table. It removes no earlier version, and no file."""
    for job in _jobs(run, [name]):
        with _turn(run, job, "compacting") as snapshot:
            if snapshot and len(snapshot.files) > 1 and not snapshot.missing_files:
                compaction.compact(snapshot, compaction.OFTEN_BYTES)


def _jobs(run: Run, names: Sequence[str]) -> list[_Job]:
    system = [name for name in SCHEMAS if not names or name in map(str.lower, names)]
    named = {run.project.find(name).name for name in names if name.lower() not in SCHEMAS}
    has_lake = run.lake.root.is_dir()
    own = [
        _Job(Upkeep(name), table)
        for table in run.project.stored
        if (not names or table.name in named) and has_lake
        for name in (table.name, table.quarantine_name, table.versions_name)
    ]
    return [*own, *(_Job(Upkeep(name), None) for name in sorted(system) if run.lake.path(name).is_dir())]


@contextmanager
def _turn(run: Run, job: _Job, doing: str) -> Iterator[Snapshot | None]:
    """The table under its lock, if it is there. What goes wrong becomes the job's error."""
    name, lock = job.upkeep.table, job.owner.name if job.owner else job.upkeep.table
    with ExitStack() as stack:
        snapshot = None
        try:
            stack.enter_context(run.lake.lock(lock, on_wait=partial(run.progress, name, _WAITING)))
            run.progress(name, doing)
            if job.owner and name == job.owner.name and job.version is None:
                _clear_staging(run, job.owner, job.upkeep)
            stack.enter_context(_verifying(run, job))
            snapshot = run.lake.open(name)
        except (DqError, OSError) as error:
            job.upkeep.error = str(error)
        try:
            with run.lake.writing():
                yield snapshot
        except (DqError, OSError) as error:
            job.upkeep.error = str(error)


@contextmanager
def _verifying(run: Run, job: _Job) -> Iterator[None]:
    """A recovery restores rows from the very files that maintenance would remove."""
    if job.owner is None or (run.is_dry and run.lake.staging(job.owner.name).exists()):
        yield
        return
    examined = examine(run, job.owner, with_logs=False)
    if fault := next((one for one in examined.faults if one.part == job.upkeep.table), None):
        raise Damaged(fault.problem)
    with keeping_verified(run, job.owner, examined):
        yield


def _spare_damaged_logs(run: Run, jobs: Sequence[_Job]) -> None:
    """As `_verifying`, for the system tables. No table's lock may be taken under one of theirs."""
    logs = {job.upkeep.table: job.upkeep for job in jobs if job.upkeep.table in BOOKKEEPING}
    for table in run.project.stored if logs and not run.is_dry else ():
        with suppress(Damaged), run.lake.lock(table.name, on_wait=partial(run.progress, table.name, _WAITING)):
            for fault in examine(run, table, with_logs=True, afresh=logs).faults:
                if fault.part in logs:
                    logs[fault.part].error = str(Damaged(fault.problem))


def _clear_staging(run: Run, table: Table, upkeep: Upkeep) -> None:
    """A batch that committed is finished first."""
    if (staging := run.lake.staging(table.name)).exists():
        left = [file for file in staging.rglob("*") if file.is_file()]
        upkeep.removed_files, upkeep.freed_bytes = len(left), _size_of(left)
        if not run.is_dry:
            recover_commit(run.lake, table)


def _compact(run: Run, job: _Job, snapshot: Snapshot) -> None:
    upkeep = job.upkeep
    if (
        job.owner
        and upkeep.table == job.owner.name
        and snapshot.app_transaction(ATTEMPT) is None
        and snapshot.row_count
    ):
        # It is someone else's, as an update says.
        return
    if gone := snapshot.missing_files:
        raise damaged(dict.fromkeys(gone, "is gone"))
    upkeep.files_before = upkeep.files = len(snapshot.files)
    if not run.is_dry:
        if compaction.is_scattered(snapshot):
            compaction.compact(snapshot)
        upkeep.files, upkeep.checkpointed = len(snapshot.files), compaction.checkpoint(snapshot)
    job.version = snapshot.version


def _vacuum(run: Run, job: _Job, snapshot: Snapshot, watermark: Watermark) -> None:
    upkeep, needless = job.upkeep, find_needless(snapshot, watermark)
    size = _size_of([*needless.data, *needless.log])
    if not run.is_dry:
        if job.owner and upkeep.table == job.owner.name and needless.log:
            record_foreign_edits(run, job.owner, before=needless.first_version)
        if job.owner and upkeep.table == job.owner.quarantine_name and needless.log:
            record_quarantine_edits(run, job.owner, before=needless.first_version)
        remove(snapshot, needless)
    upkeep.removed_files += len(needless.data)
    upkeep.removed_log_files, upkeep.freed_bytes = len(needless.log), upkeep.freed_bytes + size


def _kept_for(run: Run, job: _Job, snapshot: Snapshot) -> timedelta:
    declared = job.owner.table_properties if job.owner and job.upkeep.table == job.owner.name else {}
    keep = run.project.maintenance.keep
    own = retention_of(snapshot, declared, keep)
    return own if job.owner else max(own, keep)


def _size_of(files: Sequence[Place]) -> int:
    return sum(file.stat().st_size for file in files)
