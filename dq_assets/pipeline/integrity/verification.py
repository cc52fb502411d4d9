"""Verifying that a table, its quarantine and its bookkeeping are what its last deciding commit says.

Rows are compared with their checksum only when a file of their Delta table has changed since they last were, other
than by a commit of ours. So an update reads no more than it did, unless something else has touched the lake.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from dq_assets.errors import DqError
from dq_assets.pipeline.integrity.checksums import SUMMED_COLUMNS, read_log
from dq_assets.pipeline.integrity.expected import Expected, count_logged, own_parts
from dq_assets.pipeline.integrity.first_checksums import Unmigrated, expected_of
from dq_assets.pipeline.runs import Run
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.places import Place
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.delta.damage import LAST_CHECKPOINT, LOG, Damaged, Stat, damaged, list_files
from dq_assets.storage.delta.log import DamagedEntry, read_commit, verify_entries
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.snapshot import OURS
from dq_assets.storage.delta.table import ATTEMPT, Snapshot
from dq_assets.storage.staging import BATCH, last_on_ledger, recover_commit
from dq_assets.storage.state import TableState
from dq_assets.storage.system_tables import BOOKKEEPING, CONVENTIONS, LEDGER

Listing = Mapping[str, Stat]
_FINDINGS = TypeAdapter(dict[str, tuple[str, str | None]])
"""By part, a fingerprint of its files and of what was expected of them, and what was wrong with them."""


class Mend(IntEnum):
    """The least that mends a fault."""

    UPDATE, REFRESH, RECOVER = range(3)


@dataclass(frozen=True)
class Fault:
    part: str
    """The name of a Delta table."""
    problem: str
    mend: Mend = Mend.RECOVER


@dataclass(frozen=True)
class Examined:
    target: Snapshot | None
    state: TableState
    faults: list[Fault]
    sound: dict[str, Listing]
    """The files of those of the table's own parts that have no fault."""

    def verify(self, table: Table, mends: Mend | None = None) -> None:
        """Raises `Damaged` for any fault that takes more than `mends`."""
        if faults := [fault for fault in self.faults if mends is None or fault.mend > mends]:
            worst = max(faults, key=lambda fault: fault.mend)
            if worst.mend is Mend.UPDATE:
                raise Damaged(worst.problem, command=f"dq run {table.name}")
            raise Damaged(worst.problem)


def recover_verified(run: Run, table: Table, with_logs: bool = False) -> tuple[Snapshot | None, TableState]:
    """As `recover_commit`, but raises `Damaged`. Hold the table's lock."""
    (examined := examine(run, table, with_logs)).verify(table)
    return examined.target, examined.state


@contextmanager
def changing_verified(run: Run, table: Table, mends: Mend | None = None) -> Iterator[Examined]:
    """The table under its lock, for work that may commit. Raises `Damaged` for any fault beyond what that `mends`."""
    with run.lake.lock(table.name, on_wait=lambda: run.progress(table.name, "waiting for another run")):
        (examined := examine(run, table, with_logs=True)).verify(table, mends)
        with keeping_verified(run, table, examined):
            yield examined


@contextmanager
def keeping_verified(run: Run, table: Table, examined: Examined) -> Iterator[None]:
    """What was sound is so afterwards, if only finished commits of ours have changed its files."""
    yield
    if run.is_dry:
        return
    # The work is done. Without this note, the next update merely compares the rows again.
    with suppress(DqError, OSError):
        lake, state, found = run.lake, run.lake.state(table.name), {}
        for part, before in examined.sound.items():
            after = list_files(lake.path(part))
            if (after != before or state.checkpoint != examined.state.checkpoint) and _is_ours(
                run, part, before, after
            ):
                found[part] = _fingerprint(part, state, after), None
        if found:
            _keep(lake.verified(table.name), _recall(lake.verified(table.name)) | found)


def examine(run: Run, table: Table, with_logs: bool, afresh: Collection[str] = ()) -> Examined:
    """Finishes the table's last commit first, and raises `Damaged` only if that cannot be done.

    The parts in `afresh` are compared with their checksums although no file has changed.
    """
    lake = run.lake
    target, state = recover_commit(lake, table)
    if not state.checkpoint.batch:
        faults = list(_faults_of_unbuilt(run, table, target))
        return Examined(target, state, faults, {part: {} for part in own_parts(table) if not lake.path(part).is_dir()})
    expected = expected_of(lake, table, state)
    logs = [log for log in BOOKKEEPING if log in state.contents.last_writes] if with_logs else []
    known, found, faults, sound = _recall(file := lake.verified(table.name)), {}, [], dict[str, Listing]()
    for part in (*own_parts(table), *(logs if expected.has_checksums else BOOKKEEPING)):
        files = list_files(lake.path(part))
        fingerprint, (earlier, problem) = _fingerprint(part, state, files), known.get(part, (None, None))
        if part in afresh or fingerprint != earlier or not expected.has_checksums:
            problem = _problem_of(expected, part, target, files, part in afresh)
        found[part] = fingerprint, problem
        if problem:
            faults.append(Fault(part, problem, _mend_of(run, table, part)))
        elif part not in BOOKKEEPING:
            sound[part] = files
    if state.contents.is_to_rebuild:
        faults = [fault for fault in faults if fault.mend is Mend.RECOVER]
        faults.append(Fault(table.name, f"A recovery could not restore {table.name}", Mend.UPDATE))
    if isinstance(expected, Unmigrated) and not (run.is_dry or faults):
        expected.migrate()
        found = {part: (_fingerprint(part, state, files), None) for part, files in sound.items()}
    if not run.is_dry and known | found != known:
        _keep(file, known | found)
    return Examined(target, state, faults, sound)


def _faults_of_unbuilt(run: Run, table: Table, target: Snapshot | None) -> Iterator[Fault]:
    """It may have been deleted. It is then simply built again, if that can lose nothing."""
    lake = run.lake
    if target and target.app_transaction(ATTEMPT):
        yield Fault(LEDGER, _unknown_batch(table, target))
    elif not (last := last_on_ledger(lake, table)).checkpoint.batch:
        return
    elif table.kind is Kind.INGESTED:
        afresh = "if you deleted it to load its files afresh, run dq run --full-refresh"
        yield Fault(table.name, f"The Delta table {lake.path(table.name)} is gone ({afresh})", Mend.REFRESH)
    elif lake.read_system(LEDGER, table.name, ["batch"], one_of("kind", ["repair", "discard", "expire"])):
        expected, name = expected_of(lake, table, last), table.quarantine_name
        if problem := _problem_of(expected, name, None, list_files(lake.path(name)), afresh=True):
            yield Fault(name, problem)


def _problem_of(expected: Expected, part: str, target: Snapshot | None, files: Listing, afresh: bool) -> str | None:
    lake, table = expected.lake, expected.table
    try:
        stored = target if part == table.name else lake.open(part) if files else None
        if stored:
            verify_entries(stored.folder, stored.version)
            _verify_sizes(stored, files)
        if part in BOOKKEEPING:
            return _problem_of_log(expected, part, stored, afresh)
        if part == table.name and (problem := _problem_of_commits(expected, stored)):
            return problem
        return None if expected.is_stored(part, stored) else _other_rows(expected, part, stored)
    except Damaged as error:
        return error.problem
    except DamagedEntry as error:
        return damaged({error.entry: error.problem}).problem


def _verify_sizes(stored: Snapshot, files: Listing) -> None:
    """A system table may have got a file since it was listed."""
    wrong: dict[Place, str] = {}
    for path, size in stored.file_sizes.items():
        try:
            if (found := files[path].size if path in files else (stored.folder / path).stat().st_size) != size:
                wrong[stored.folder / path] = f"has {found:,} bytes in place of {size:,}" if found else "is empty"
        except FileNotFoundError:
            wrong[stored.folder / path] = "is gone"
    if wrong:
        raise damaged(wrong)


def _problem_of_commits(expected: Expected, target: Snapshot | None) -> str | None:
    table, checkpoint = expected.table, expected.state.checkpoint
    if target is None:
        return f"The Delta log of {table.name}, {expected.lake.path(table.name) / LOG}, is gone"
    if target.app_transaction(ATTEMPT) == checkpoint.attempt:
        return None
    if (target.app_transaction(BATCH) or 0) > checkpoint.batch:
        return _unknown_batch(table, target)
    return (
        f"{table.name} has lost the commit of its batch {checkpoint.batch}, as after a partial restore: "
        f"the log {target.folder / LOG} ends at version {target.version}"
    )


def _unknown_batch(table: Table, target: Snapshot) -> str:
    return f"{LEDGER} has no line for batch {target.app_transaction(BATCH)} of {table.name}, as after a partial restore"


def _other_rows(expected: Expected, part: str, stored: Snapshot | None) -> str:
    table, place = expected.table, expected.lake.path(part)
    what = f"the record of the keys deleted from {table.name}" if part == table.versions_name else part
    if stored is None:
        return f"The Delta table {place}, which is {what}, is gone"
    by_others = stored.commits_by_others()
    cause = f"Another writer has changed it: {', '.join(by_others[:5])}"
    cause = cause if by_others else f"A commit in {place / LOG} is lost, or a file in {place} has been changed"
    return f"The rows of {what} are not those that batch {expected.state.checkpoint.batch} left there. {cause}"


def _problem_of_log(expected: Expected, log: str, stored: Snapshot | None, afresh: bool) -> str | None:
    """Its rows are counted only if that is asked for, or another writer was there last, since they grow with age."""
    lake, table, state = expected.lake, expected.table, expected.state
    attempt = state.checkpoint.attempt if log == LEDGER else state.contents.last_writes.get(log)
    if log in SUMMED_COLUMNS:
        has_rows = expected.are_logged(log, read_log(lake, log, table, state.checkpoint.generation))
    else:
        is_counted = afresh or (stored and stored.commits_by_others())
        has_rows = not is_counted or count_logged(lake, log, table) >= state.contents.logged.get(log, 0)
    if has_rows and attempt in (None, stored and stored.app_transaction(f"dq.{table.name}")):
        return None
    if stored is None:
        return f"The Delta table {lake.path(log)} is gone, and with it what {log} had on record of {table.name}"
    return f"What {log} has on record of {table.name} is not what its batches left in {stored.folder}"


def _mend_of(run: Run, table: Table, part: str) -> Mend:
    """All of these follow from the table's source. A view follows from its query alone, under any rules."""
    if table.kind is Kind.INGESTED or part not in (table.name, table.versions_name, CONVENTIONS):
        return Mend.RECOVER
    try:
        stored = run.lake.open(part)
    except Damaged:
        return Mend.RECOVER
    if stored is None and any(run.lake.path(part).rglob("*.parquet")):
        return Mend.RECOVER
    return Mend.UPDATE if table.kind is Kind.MATERIALIZED and part == table.name else Mend.REFRESH


def _is_ours(run: Run, part: str, before: Listing, after: Listing) -> bool:
    if any(after.get(path, stat) != stat for path, stat in before.items() if path != f"{LOG}/{LAST_CHECKPOINT}"):
        return False
    folder, new = run.lake.path(part), after.keys() - before.keys()
    for name in (path.removeprefix(f"{LOG}/") for path in new if path.startswith(LOG) and path.endswith(".json")):
        if not (name[:-5].isdigit() and (commit := read_commit(folder, int(name[:-5]))) and OURS in commit.about):
            return False
    if any(not path.startswith(LOG) for path in before.keys() - after.keys()):
        return bool((stored := run.lake.open(part)) and not stored.missing_files)
    return True


def _fingerprint(part: str, state: TableState, files: Listing) -> str:
    contents = state.contents
    expected = state.checkpoint.attempt, contents.checksums.get(part), contents.last_writes.get(part)
    return digest(expected, sorted(files.items()))


def _recall(file: Place) -> dict[str, tuple[str, str | None]]:
    try:
        return _FINDINGS.validate_json(file.read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}


def _keep(file: Place, findings: dict[str, tuple[str, str | None]]) -> None:
    """It needs no flush and no fence, since a finding stays true of the files that it was made of."""
    if isinstance(file, Path):
        file.parent.mkdir(exist_ok=True)
        # A backup may have a hard link to it.
        file.unlink(missing_ok=True)
    file.write_bytes(_FINDINGS.dump_json(findings))
