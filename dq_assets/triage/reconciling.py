"""Recounting the tables themselves against the ledger."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import StorageError
from dq_assets.lake.delta import Snapshot
from dq_assets.lake.staging import settle
from dq_assets.lake.storage import OUT_OF_SERVICE
from dq_assets.lake.system_tables import AUDIT_LOG, LEDGER, ROW_LOG
from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.tables import Kind, Table
from dq_assets.update import events, held
from dq_assets.update.runs import Run
from dq_assets.update.tallies import COUNTED, Tally, read_changes, tally

_OF_TABLE, _OF_QUARANTINE = "edited_elsewhere", "quarantine_edited_elsewhere"
Line = dict[str, Any]


@dataclass(frozen=True)
class Difference:
    batch: int
    expected: int
    found: int
    message: str


@dataclass
class Account:
    table: str
    rows: int = 0
    expected_rows: int = 0
    batches: int = 0
    held: dict[str, int] = field(default_factory=dict)
    """The quarantine's rows by status."""
    differences: list[Difference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def balanced(self) -> bool:
        return not self.differences


def reconcile(run: Run, table: Table) -> Account:
    """Reads the rows' ids from the data files, and trusts no count in a Delta log."""
    account = Account(table.name)
    try:
        _recount(run, table, account)
    except StorageError as error:
        if isinstance(error, OUT_OF_SERVICE) or not (gone := _missing_file(run, table)):
            raise
        batch = run.lake.standing(table.name).position.batch
        account.differences.append(
            Difference(batch, 1, 0, f"it cannot be recounted, since the data file {gone} is gone")
        )
    account.differences.sort(key=lambda difference: difference.batch)
    return account


def _missing_file(run: Run, table: Table) -> str | None:
    for name in (table.name, table.quarantine_name, *(one.name for one in run.project.chain(table)[-2:-1])):
        if (snapshot := run.lake.open(name)) and (gone := snapshot.missing_files):
            return f"{gone[0].name} of {name}"
    return None


def _recount(run: Run, table: Table, account: Account) -> None:
    lake = run.lake
    with lake.lock(table.name, on_wait=lambda: run.progress(table.name, "waiting for another run")):
        target, standing = settle(lake, table)
        lines, position = generation_lines(run, table), standing.position
        account.batches = len(lines)
        account.expected_rows = sum(line["written"] - line["replaced"] - line["deleted"] for line in lines[1:])
        account.expected_rows += lines[0]["written"] if lines else 0
        if not (target and position.batch):
            gone = f"the ledger has {account.expected_rows:,} rows, and the table is gone"
            account.differences += [Difference(line["batch"], account.expected_rows, 0, gone) for line in lines[-1:]]
            return
        if not lines or lines[-1]["attempt"] != position.attempt:
            account.differences.append(Difference(position.batch, 1, 0, "the ledger has no line for it"))
            return
        found = tally(held.read(lake, table, columns=COUNTED))
        for (_, status), count in sorted(found.items()):
            account.held[status] = account.held.get(status, 0) + count
        account.differences += _in_ledger(lines)
        if table.kind is Kind.MATERIALIZED:
            account.rows = sum(rows.num_rows for rows in target.scan(target.schema.names[:1]))
            latest = max(line["batch"] for line in lines if line["kind"] in ("refresh", "replay"))
            account.differences += _unless_equal(latest, account.expected_rows, account.rows, "rows", "the table")
        else:
            ids = target.read([ROW_ID])[ROW_ID]
            account.rows = len(ids)
            account.differences += _in_table(run, table, lines, ids, account.expected_rows)
        account.differences += [*_in_quarantine(lines, found), *_in_source(run, table, lines)]
        edits = foreign_edits(run, table, target, lines)
        changes = [edit for edit in edits if edit.startswith(("UPDATE", "MERGE"))]
        if changes:
            message = f"another writer has changed its rows, in this batch or an earlier one: {', '.join(changes[:5])}"
            account.differences.append(Difference(position.batch, 0, len(changes), message))
        account.notes += _notes(run, table, target, [edit for edit in edits if edit not in changes])


def foreign_edits(run: Run, table: Table, target: Snapshot, lines: list[Line]) -> list[str]:
    """Since its rows were last written afresh."""
    since = _last_afresh(table, lines)
    return list(
        dict.fromkeys([*_recorded_edits(run, table, _OF_TABLE, since["batch"]), *target.edits_since(since["attempt"])])
    )


def record_foreign_edits(run: Run, table: Table, before: float = math.inf) -> None:
    """Call it before the Delta log, in which an audit would find them, is cleared up to that version."""
    target = run.lake.open(table.name)
    # The ledger is long, and few tables have another writer.
    if target and target.edits_since(-1, before) and (lines := generation_lines(run, table)):
        since = _last_afresh(table, lines)
        known = _recorded_edits(run, table, _OF_TABLE, since["batch"])
        if commits := [edit for edit in target.edits_since(since["attempt"], before) if edit not in known]:
            entry = events.audit_row(run, table, lines[-1]["batch"], _OF_TABLE, None, {"commits": commits})
            run.lake.log(AUDIT_LOG, [entry])


def record_quarantine_edits(run: Run, table: Table, before: float = math.inf) -> None:
    """As `record_foreign_edits`."""
    if (quarantine := run.lake.open(table.quarantine_name)) and (edits := quarantine.edits_since(0, before)):
        known, batch = _recorded_edits(run, table, _OF_QUARANTINE), run.lake.standing(table.name).position.batch
        if commits := [edit for edit in edits if edit not in known]:
            run.lake.log(AUDIT_LOG, [events.audit_row(run, table, batch, _OF_QUARANTINE, None, {"commits": commits})])


def _last_afresh(table: Table, lines: list[Line]) -> Line:
    rebuilds = [line for line in lines if line["kind"] in ("refresh", "replay")]
    return rebuilds[-1] if rebuilds and table.kind is Kind.MATERIALIZED else lines[0]


def _recorded_edits(run: Run, table: Table, action: str, first_batch: int = 0) -> list[str]:
    where = f"action = '{action}' AND batch >= {first_batch}"
    earlier = run.lake.read_system(AUDIT_LOG, table.name, ["details"], where)[0].to_pylist()
    return [edit for details in earlier for edit in json.loads(details)["commits"]]


def generation_lines(run: Run, table: Table) -> list[Line]:
    """The ledger's lines since the table was last built from nothing."""
    lines = run.lake.read_system(LEDGER, table.name).sort_by("timestamp").to_pylist()
    generation = run.lake.standing(table.name).position.generation or (lines and lines[-1]["generation"])
    return sorted((line for line in lines if line["generation"] == generation), key=lambda line: line["batch"])


def batches_of(lines: list[Line], ids: np.ndarray) -> np.ndarray:
    """The batch that gave out each id, or the one after the last for an id that none did."""
    numbers = np.array([*(line["batch"] for line in lines), lines[-1]["batch"] + 1])
    return np.asarray(numbers[np.searchsorted([line["next_row_id"] for line in lines], ids, side="right")])


def _unless_equal(batch: int, expected: int, found: int, what: str, where: str) -> Iterator[Difference]:
    if expected != found:
        yield Difference(batch, expected, found, f"{what}: the ledger has {expected:,}, and {where} has {found:,}")


def _in_ledger(lines: list[Line]) -> Iterator[Difference]:
    counts = Counter(line["batch"] for line in lines)
    for batch in range(lines[0]["batch"], lines[-1]["batch"] + 1):
        if counts[batch] != 1:
            yield Difference(batch, 1, counts[batch], f"the ledger has {counts[batch]} lines for it")
    for line in lines:
        accounted = sum(line[name] for name in ("written", "dropped", "quarantined", "superseded"))
        yield from _unless_equal(line["batch"], line["rows_in"], accounted, "rows in", "the sum of their fates")


def _in_table(run: Run, table: Table, lines: list[Line], ids: pa.ChunkedArray, total: int) -> Iterator[Difference]:
    last, present = lines[-1]["batch"], np.sort(ids.drop_null().to_numpy())
    yield from _unless_equal(last, 0, ids.null_count, f"rows with no {ROW_ID}, from another writer", "the table")
    for batch, count in _by_batch(lines, present[1:][np.diff(present) == 0]).items():
        yield from _unless_equal(batch, 0, count, "repeated rows", "the table")
    where = f"generation = {lines[0]['generation']} AND event IN ('replaced', 'deleted', 'withdrawn', 'forgotten')"
    removed = pc.list_flatten(run.lake.read_system(ROW_LOG, table.name, ["row_ids"], where)["row_ids"]).to_numpy()
    expected = Counter({line["batch"]: line["written"] for line in lines})
    expected.subtract(_by_batch(lines, removed))
    if expected.total() != total:
        # Without the ids of the rows that were replaced, only the total can be known.
        yield from _unless_equal(last, total, len(present), "rows up to this batch", "the table")
        return
    found = _by_batch(lines, present)
    for batch in sorted(expected.keys() | found.keys()):
        yield from _unless_equal(batch, expected[batch], found[batch], "rows", "the table")


def _by_batch(lines: list[Line], ids: np.ndarray) -> Counter[int]:
    batches, counts = np.unique(batches_of(lines, ids), return_counts=True)
    return Counter(dict(zip(batches.tolist(), counts.tolist(), strict=True)))


def _in_quarantine(lines: list[Line], found: Tally) -> Iterator[Difference]:
    if any(line["quarantine_changes"] is None for line in lines):
        return
    expected: Tally = Counter()
    for line in lines:
        expected.update(read_changes(line["quarantine_changes"]))
    for key in sorted(expected.keys() | found.keys()):
        yield from _unless_equal(key[0], expected[key], found[key], f"{key[1]} rows", "the quarantine")


def _in_source(run: Run, table: Table, lines: list[Line]) -> Iterator[Difference]:
    """Each batch must have read all that lies between two cursors. A source with keys no longer has all of that."""
    stream = run.project.streams.get(table.name)
    if stream is None or (source := run.project.tables[stream.source]).keys:
        return
    with run.lake.lock(source.name):
        snapshot, standing = settle(run.lake, source)
        if snapshot is None or standing.position.edition != lines[-1]["source_generation"]:
            return
        ids = np.sort(snapshot.read([ROW_ID])[ROW_ID].drop_null().to_numpy())
        erasures = run.lake.read_system(
            ROW_LOG, source.name, ["timestamp", "row_ids"], "event = 'forgotten'"
        ).to_pylist()
    cursor = 0
    for line in (line for line in lines if line["kind"] in ("update", "refresh")):
        low, high = np.searchsorted(ids, [cursor, line["cursor"]], side="right")
        later = (one for erasure in erasures if erasure["timestamp"] > line["timestamp"] for one in erasure["row_ids"])
        present = int(high - low) + sum(cursor < one <= line["cursor"] for one in later)
        yield from _unless_equal(line["batch"], line["source_rows"], present, "source rows", source.name)
        cursor = line["cursor"]


def _notes(run: Run, table: Table, target: Snapshot, edits: list[str]) -> Iterator[str]:
    if edits:
        yield f"Something else has written to it, and may have changed values: {', '.join(edits[:5])}."
    logged = quarantine.edits_since(0) if (quarantine := run.lake.open(table.quarantine_name)) else []
    if edits := list(dict.fromkeys([*_recorded_edits(run, table, _OF_QUARANTINE), *logged])):
        yield f"Something else has written to its quarantine: {', '.join(edits[:5])}."
    if exposed := target.exposed_columns:
        yield (
            f"Its Delta log has values of {', '.join(exposed)}, from another writer or from before that was sensitive. "
            f'To remove them, and all earlier versions: dq forget {table.name} --where false --reason "..."'
        )
