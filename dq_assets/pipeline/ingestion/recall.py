"""Taking deliveries back out of their ingested tables, and undoing that. Their rows stay stored, and do not count."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from dq_assets.errors import ProjectError, suggest
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.ingestion.file_log import file_row
from dq_assets.pipeline.ingestion.matching import is_among
from dq_assets.pipeline.ingestion.stored_rows import following_lines, stored_rows
from dq_assets.pipeline.integrity.verification import changing_verified
from dq_assets.pipeline.moves.own_files import refuse_before_handover
from dq_assets.pipeline.records import events
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.sources.base import Context, Listed
from dq_assets.sources.earlier_recalls import RECALL, UNDO, RecalledFile, earlier_recalls
from dq_assets.sources.history import WHILE_RECALLED, History, Record
from dq_assets.sources.live_rows import Members, live_rows
from dq_assets.spec import columns as c
from dq_assets.spec.files import Files
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import some
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.system_tables import AUDIT_LOG, FILES


@dataclass(frozen=True)
class BronzeRecall:
    table: str
    deliveries: list[str]
    """The id of each, such as landing/a.csv@3."""
    removed: int
    """The rows that no longer count."""
    restored: int
    """Those that count again."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Found:
    """What a name stands for in one table."""

    table: Table
    path: str
    number: int | None
    """That of the delivery, if the name had one."""
    numbers: Sequence[int] = ()
    earlier: Sequence[RecalledFile] = ()
    """For an undo: those that were recalled before the table was loaded afresh."""


def tables_of_delivery(run: Run, name: str, undo: bool) -> list[Table]:
    """The ingested tables that `recall_deliveries` would change. Raises as that does for a name that fits none."""
    return [found.table for found in find_deliveries(run, name, undo)]


def recall_deliveries(run: Run, name: str, reason: str | None, undo: bool) -> list[BronzeRecall]:
    """One batch in each table that has read the file. In a dry run, it only counts."""
    if not (run.is_dry or (reason or "").strip()):
        fix = 'Add --reason "...", or only look with --dry-run.'
        raise ProjectError("A reason is needed, for the audit log.", fix=fix, code="reason_needed")
    done = []
    for found in find_deliveries(run, name, undo):
        with changing_verified(run, found.table) as examined:
            start = Start(run, found.table, examined.target, examined.state, {})
            # It is looked up again, since another command may have had the lock meanwhile.
            now = _Lookup(start).find(found.path, found.number, undo)
            done += [_forget_earlier(start, now, reason) if now.earlier else _change(start, now, reason, undo)]
            recover_commit(run.lake, found.table)
    return done


def find_deliveries(run: Run, name: str, undo: bool) -> list[Found]:
    """The name is a file's path, its bare name, or the id of a delivery. It changes nothing."""
    refuse_before_handover(run)
    lookups = list(_lookups(run))
    known = {path for lookup in lookups for path in lookup.paths}
    given, number = (name, None) if _paths_named(run, name, known) else _parsed(name)
    paths = _paths_named(run, given, known)
    if number is not None:
        paths = [path for path in paths if any(lookup.has(path, number) for lookup in lookups)] or paths
    if not paths:
        for lookup in lookups:
            lookup.refuse_unloaded(given)
        bare = {path.rpartition("/")[2] for path in known}
        fix = suggest(given, sorted(known if "/" in given else bare), "loaded files")
        raise ProjectError(f'No table has loaded a file "{given}".', fix=fix, code="unknown_delivery")
    if len({_whole(run, path) for path in paths}) > 1:
        problem = f'"{name}" could be {" or ".join(paths[:5])}.'
        raise ProjectError(problem, fix="Give its whole path.", code="ambiguous_delivery")
    found, errors = [], []
    for lookup, path in ((lookup, path) for lookup in lookups for path in paths if path in lookup.paths):
        try:
            found.append(lookup.find(path, number, undo))
        except ProjectError as error:
            errors.append(error)
    if not found:
        raise min(errors, key=lambda error: error.code == "unknown_delivery")
    for lookup in lookups if undo else ():
        for one in (one for one in found if one.table is lookup.start.table):
            _refuse_doubling(lookup.start, lookup.history, one.numbers)
    return found


class _Lookup:
    def __init__(self, start: Start) -> None:
        run, self.start = start.run, start
        context = Context.of(run.project, run.lake, start.table, start.target, start.state)
        self.history = context.history
        self._earlier = earlier_recalls(run.lake, start.table, context.generation)
        moved = (one.path for one in self.history.latest.values() if one.status == "touched")
        self.paths = {*(load.path for load in self.history.in_order), *moved, *(one.path for one in self._earlier)}

    def refuse_unloaded(self, name: str) -> None:
        """Raises if the table has seen a file of this name, which it has never loaded."""
        start, latest = self.start, self.history.latest
        skipped = {path: one.facts.get("reason", "") for path, one in latest.items() if one.status == "skipped"}
        refused = {cause.file: cause.message for cause in start.state.refused if cause.file}
        for how, reasons in (("refused", refused), ("skipped", skipped)):
            for path in _paths_named(start.run, name, set(reasons)):
                problem = f"{start.table.name} has {how} {path}, so it has no rows of it to recall. {reasons[path]}"
                fix = "If the file is wrong, remove it."
                raise ProjectError(problem.strip(), fix=fix, code="unknown_delivery")

    def has(self, path: str, number: int) -> bool:
        return any(load.path == path for load in self.history.in_order[number - 1 : number])

    def find(self, path: str, number: int | None, undo: bool) -> Found:
        history, table = self.history, self.start.table
        if number is None:
            loads = self._latest(path, undo)
        else:
            loads = history.in_order[number - 1 : number] if self.has(path, number) else []
        if numbers := [history.number_of(load) for load in loads if history.is_recalled(load) == undo]:
            return Found(table, path, number, numbers)
        earlier = [one for one in self._earlier if one.path == path]
        earlier = [one for one in earlier if number is None or one.delivery == f"{path}@{number}"]
        if undo and earlier:
            return Found(table, path, number, earlier=earlier)
        own = [history.id_of(load) for load in history.in_order if load.path == path]
        if not (loads or earlier):
            problem, fix = f"{table.name} has no delivery {path}@{number}.", suggest("", own[-20:], "deliveries of it")
            raise ProjectError(problem, fix=fix, code="unknown_delivery")
        named = history.id_of(loads[0]) if loads else earlier[0].delivery
        if undo:
            raise ProjectError(f"{named} is not recalled, so there is nothing to undo.", code="not_recalled")
        fix = f'To take that back: dq recall {named} --undo --reason "..."'
        if others := [
            history.id_of(one) for one in history.in_order if one.path == path and not history.is_recalled(one)
        ]:
            fix = f"To recall an earlier delivery of that file, give its id, such as {others[-1]}. {fix}"
        raise ProjectError(f"{named} is already recalled.", fix=fix, code="already_recalled")

    def _latest(self, path: str, undo: bool) -> list[Record]:
        """The file's last whole delivery with its later parts. For an undo, the last of which any is recalled."""
        history = self.history
        loads = [load for load in history.in_order if load.path == path]
        if (seen := history.latest.get(path)) and seen.status == "touched":
            loads += filter(None, [history.load_at(Listed(path))])
        recalled = [load for load in loads if undo and any(map(history.is_recalled, history.version_with(load)))]
        return history.version_with((recalled or loads)[-1]) if loads else []


def _lookups(run: Run) -> Iterator[_Lookup]:
    for table in (table for table in run.project.stored if table.kind is Kind.INGESTED):
        with run.lake.lock(table.name, on_wait=lambda: run.progress("recall", "waiting for another run")):
            lookup = _Lookup(Start(run, table, *recover_commit(run.lake, table), {}))
        yield lookup


def _parsed(name: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(.+)@([1-9][0-9]*)", name)
    return (found[1], int(found[2])) if found else (name, None)


def _paths_named(run: Run, name: str, known: set[str]) -> list[str]:
    for whole in (_whole(run, name), os.path.normpath(Path(name).expanduser().absolute())):
        if paths := sorted(path for path in known if _whole(run, path) == whole):
            return paths
    return sorted(path for path in known if path.endswith(f"/{name.rstrip('/')}"))


def _whole(run: Run, path: str) -> str:
    return path.rstrip("/") if "://" in path else os.path.normpath(run.project.root / path)


def _change(start: Start, found: Found, reason: str | None, undo: bool) -> BronzeRecall:
    run, checkpoint = start.run, start.state.checkpoint
    history = Context.of(run.project, run.lake, start.table, start.target, start.state).history
    loads = [history.in_order[number - 1] for number in found.numbers]
    recalled = history.recalled.symmetric_difference(found.numbers)
    before, after = (live_rows(history, one, checkpoint.batch) for one in (history.recalled, recalled))
    removed, restored = (
        _count(start, one.withdrawn - other.withdrawn) for one, other in ((after, before), (before, after))
    )
    batch, ids = Batch(start, "recall"), list(map(history.id_of, loads))
    batch.checkpoint.recalled, batch.checkpoint.withdrawn_in = sorted(recalled), batch.number
    for cause in (cause for cause in batch.state.refused if cause.key not in batch.state.overrides):
        # A file that was refused may load now. Under another key, the sensor has it tried again.
        cause.key = cause.key.replace(":", f":{batch.number}:", 1)
    if lines := following_lines(start, history, before, after, batch.at):
        batch.attempt.change(lines)
    files = [
        RecalledFile(
            *(history.id_of(load), checkpoint.generation, load.path, load.sha256, load.size, load.modified_ns),
            first_row_id=load.ids.start,
            length=load.facts.get("length"),
            is_partial=any(history.number_of(one) not in recalled for one in history.version_with(load)),
        )
        for load in loads
    ]
    details = {"deliveries": ids, "removed": removed, "restored": restored, "files": list(map(asdict, files))}
    batch.audit(UNDO if undo else RECALL, reason, details)
    batch.commit_aside()
    own, notes = IdSet.union(IdSet.of(load.ids) for load in loads), []
    if undo and (replaced := _count(start, own & after.withdrawn)):
        notes.append(f"A later delivery has replaced {some(replaced, 'row')} of {found.path}, which stay out.")
    elif not undo and (staying := _count(start, own - after.withdrawn)):
        notes.append(f"Another delivery has {some(staying, 'row')} of {found.path} too, which stay.")
    return BronzeRecall(start.table.name, ids, removed, restored, notes)


def _forget_earlier(start: Start, found: Found, reason: str | None) -> BronzeRecall:
    """The table has none of their rows, so no batch is needed."""
    run, table, checkpoint = start.run, start.table, start.state.checkpoint
    ids = [one.delivery for one in found.earlier]
    if not run.is_dry:
        history = Context.of(run.project, run.lake, table, start.target, start.state).history
        # The files that were skipped for it are looked at again.
        facts = {"sha256": "", "details": '{"arrival": "recall_undone"}', "sequence": history.count}
        skipped = [Listed(one.path) for one in history.latest.values() if one.facts.get("arrival") == "recalled"]
        run.lake.log(
            FILES,
            [file_row(start, checkpoint.batch, checkpoint.generation, one, "skipped", **facts) for one in skipped],
        )
        details = {"deliveries": ids, "files": list(map(asdict, found.earlier))}
        run.lake.log(AUDIT_LOG, [events.audit_row(run, table, None, UNDO, reason, details)])
    note = f"{table.name} has been loaded afresh since, so the next run loads {found.path}, if it is still there."
    return BronzeRecall(table.name, ids, 0, 0, [note])


def _count(start: Start, ids: IdSet) -> int:
    return sum(len(own) for own, _ in stored_rows(start, ids, (), with_repaired=True))


def _refuse_doubling(start: Start, history: History, numbers: Sequence[int]) -> None:
    """A file that came while another was recalled was not compared with that one, and may be its correction."""
    body, last = start.table.body, len(history.in_order)
    if not (numbers and start.built) or (isinstance(body, Files) and body.on_duplicate_file == "load"):
        return
    before, after = (Members(history, one).as_of(last) for one in (history.recalled, history.recalled - {*numbers}))
    unseen = {number for own in numbers for number in history.in_order[own - 1].facts.get(WHILE_RECALLED, ())}
    others = [
        load
        for number, load in enumerate(history.in_order, 1)
        if number in unseen or not set(numbers).isdisjoint(load.facts.get(WHILE_RECALLED, ()))
    ]
    names = [name for name in start.built.schema.names if not c.is_reserved(name)]
    theirs = IdSet.union(IdSet.of(load.ids) for load in others) & before & after
    coming = stored_rows(start, after - before if theirs else IdSet(), names, with_repaired=True)
    hashes = np.unique(np.concatenate([np.empty(0, np.uint64), *(row_hashes(rows) for _, rows in coming)]))
    for ids, rows in stored_rows(start, theirs if len(hashes) else IdSet(), names, with_repaired=True):
        for shared in ids[is_among(row_hashes(rows), hashes)][:1].tolist():
            other = history.id_of(next(load for load in others if shared in load.ids))
            raise ProjectError(
                f"{other} has some of the rows of {history.id_of(history.in_order[numbers[0] - 1])}, "
                f"so undoing that recall would put them in {start.table.name} twice.",
                fix=f'Recall that one first: dq recall {other} --reason "..."',
                code="would_repeat_rows",
            )
