"""Recounting the tables themselves against the ledger, and recomputing their checksums."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from dq_assets.audit.files import mismatched_loads
from dq_assets.audit.foreign_edits import foreign_edits, quarantine_edits
from dq_assets.engines.split import id_columns
from dq_assets.pipeline.integrity.expected import own_parts
from dq_assets.pipeline.integrity.verification import Examined, examine
from dq_assets.pipeline.records.held_counts import COUNTED, Tally, tally
from dq_assets.pipeline.records.ledger import (
    REMOVED,
    Line,
    batches_of,
    expected_held,
    expected_rows,
    generation_lines,
    last_afresh,
    line_of,
    logged_ids,
    since_recount,
    sums_by_batch,
)
from dq_assets.pipeline.runs import Run
from dq_assets.sources.history import read_history
from dq_assets.sources.live_rows import live_rows
from dq_assets.spec.columns import ORIGIN_ROW_ID, ROW_ID, SOURCE_ROW_ID
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage import held
from dq_assets.storage.checksums import row_hashes, sum_of
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.log import DamagedEntry
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.state import Checkpoint, FlowCheckpoint, TableState
from dq_assets.storage.system_tables import BOOKKEEPING, FILES

About = Literal["table", "quarantine", "bookkeeping", "source", "files", "other writers"]


@dataclass(frozen=True)
class Difference:
    batch: int
    expected: int
    found: int
    message: str
    about: About = "table"


@dataclass
class Account:
    table: str
    rows: int = 0
    expected_rows: int = 0
    batches: int = 0
    held: dict[str, int] = field(default_factory=dict)
    """The quarantine's rows by status."""
    differences: list[Difference] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What the audit could not check, and why."""
    notes: list[str] = field(default_factory=list)

    @property
    def balanced(self) -> bool:
        return not self.differences


def reconcile(run: Run, table: Table) -> Account:
    """Reads every row from the data files, and trusts no count in a Delta log."""
    account, examined = Account(table.name), None
    with run.lake.lock(table.name, on_wait=lambda: run.progress(table.name, "waiting for another run")):
        try:
            # The table's own rows are read once, below.
            examined = examine(run, table, with_logs=True, afresh=(*own_parts(table)[1:], *BOOKKEEPING))
            _recount(run, table, examined, account)
        except Damaged as error:
            batch = run.lake.state(table.name).checkpoint.batch
            account.differences.append(Difference(batch, 1, 0, _as_clause(error.problem)))
            account.unchecked.append("its counts and values, until it can be read")
        if examined and not examined.faults and any(one.about == "table" for one in account.differences):
            # Its files looked as they were. This has its gate close all the same.
            examined = examine(run, table, with_logs=False, afresh=[table.name])
    if examined:
        account.differences += _further_faults(table, examined, account.differences)
    account.differences.sort(key=lambda difference: difference.batch)
    return account


def _further_faults(table: Table, examined: Examined, found: list[Difference]) -> Iterator[Difference]:
    """Those of which the recount has not told already, with the batch."""
    abouts: dict[str, About] = {table.name: "table", table.quarantine_name: "quarantine", FILES: "files"}
    for fault in examined.faults:
        about, message = abouts.get(fault.part, "bookkeeping"), _as_clause(fault.problem)
        batch = min((one.batch for one in found if one.about == about), default=examined.state.checkpoint.batch)
        if all(one.message != message for one in found):
            yield Difference(batch, 1, 0, message, about)


def _as_clause(sentence: str) -> str:
    first, _, rest = sentence.partition(" ")
    return f"{first.lower()} {rest}"


def _recount(run: Run, table: Table, examined: Examined, account: Account) -> None:
    target, checkpoint = examined.target, examined.state.checkpoint
    every = generation_lines(run.lake, table)
    lines = since_recount(every)
    account.batches, account.expected_rows = len(every), expected_rows(lines)
    if not (target and checkpoint.batch):
        gone = f"the ledger has {account.expected_rows:,} rows, and the table is gone"
        account.differences += [Difference(line["batch"], account.expected_rows, 0, gone) for line in lines[-1:]]
        return
    if all(line["attempt"] != checkpoint.attempt for line in lines):
        account.differences.append(Difference(checkpoint.batch, 1, 0, "the ledger has no line for it", "bookkeeping"))
        account.unchecked.append("its counts and values, for want of that line")
        return
    found = tally(held.read(run.lake, table, columns=COUNTED))
    for (_, status), count in sorted(found.items()):
        account.held[status] = account.held.get(status, 0) + count
    ids, hashes = _read(target)
    account.rows = len(hashes)
    account.differences += [*_in_ledger(lines), *_in_quarantine(lines, found, account)]
    if table.kind is Kind.MATERIALIZED:
        latest = last_afresh(table, lines)["batch"]
        counted = list(_unless_equal(latest, account.expected_rows, account.rows, "rows", "the table"))
        account.differences += counted or _in_total(table, examined.state, latest, hashes)
    else:
        _compare_rows(run, table, examined.state, lines, ids, hashes, account)
    if table.kind is Kind.INGESTED:
        mismatches = mismatched_loads(run.lake, table, target, checkpoint.generation)
        account.differences += [Difference(*one, "files") for one in mismatches]
    for label in checkpoint.flows:
        account.differences += _in_source(run, table, label, checkpoint, lines, account)
    account.unchecked += _unproven(table, lines)
    account.notes += _notes(run, table, target, lines)


def _read(target: Snapshot) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Each row's id, if it has one, and its hash."""
    ids, hashes = [], [np.empty(0, np.uint64)]
    for rows in target.scan():
        ids += [rows[ROW_ID]] if ROW_ID in rows.schema.names else []
        hashes.append(row_hashes(rows))
    return pa.chunked_array(ids, pa.int64()), np.concatenate(hashes)


def _unless_equal(
    batch: int, expected: int, found: int, what: str, where: str, about: About = "table"
) -> Iterator[Difference]:
    if expected != found:
        message = f"{what}: the ledger has {expected:,}, and {where} has {found:,}"
        yield Difference(batch, expected, found, message, about)


def _in_ledger(lines: list[Line]) -> Iterator[Difference]:
    counts, first = Counter(line["batch"] for line in lines), lines[0]
    if first["kind"] != "recount" and first["attempt"] != first["generation"]:
        yield Difference(first["batch"], 1, 0, "the ledger lacks the lines before it", "bookkeeping")
    for batch in range(first["batch"], lines[-1]["batch"] + 1):
        if counts[batch] != 1:
            yield Difference(batch, 1, counts[batch], f"the ledger has {counts[batch]} lines for it", "bookkeeping")
    for line in (own for batch in lines for own in batch["flows"].values()):
        accounted = sum(line[name] for name in ("written", "dropped", "quarantined", "superseded"))
        sums = line["batch"], line["rows_in"], accounted
        yield from _unless_equal(*sums, "rows in", "the sum of their fates", "bookkeeping")


def _compare_rows(
    run: Run,
    table: Table,
    state: TableState,
    lines: list[Line],
    ids: pa.ChunkedArray,
    hashes: np.ndarray,
    account: Account,
) -> None:
    last, present, what = lines[-1]["batch"], ids.drop_null().to_numpy(), f"rows with no {ROW_ID}, from another writer"
    account.differences += _unless_equal(last, 0, ids.null_count, what, "the table", "other writers")
    hashes, batches = hashes[ids.is_valid().to_numpy()], batches_of(lines, present)
    in_order, found = np.sort(present), list[Difference]()
    for batch, count in _by_batch(batches_of(lines, in_order[1:][np.diff(in_order) == 0])).items():
        found += _unless_equal(batch, 0, count, "repeated rows", "the table")
    removed_ids = logged_ids(run.lake, table, lines[0]["generation"], REMOVED, after=lines[0]["batch"])
    removed, counted = _by_batch(batches_of(lines, removed_ids)), _by_batch(batches)
    expected = Counter({line["batch"]: line["written"] + line["rewritten"] for line in lines})
    expected.subtract(removed)
    if expected.total() != account.expected_rows:
        account.unchecked.append("the rows of each batch, as system.row_log lacks some that were replaced or deleted")
        found += _unless_equal(last, account.expected_rows, len(present), "rows up to this batch", "the table")
    else:
        for batch in sorted(expected.keys() | counted.keys()):
            found += _unless_equal(batch, expected[batch], counted[batch], "rows", "the table")
        # A batch's own checksum holds until one of its rows is removed or retyped. The table's holds always.
        amiss, sums = {one.batch for one in found}, sums_by_batch(batches, hashes)
        for line in lines:
            is_as_written = not removed[line["batch"]] and line["batch"] >= state.contents.retyped_in
            if is_as_written and line["checksum"] is not None and line["batch"] not in amiss:
                found += _unless_same(line["batch"], line["checksum"], sums.get(line["batch"], 0), "its rows")
    account.differences += found or _in_total(table, state, last, hashes)


def _by_batch(batches: np.ndarray) -> Counter[int]:
    numbers, counts = np.unique(batches, return_counts=True)
    return Counter(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))


def _in_total(table: Table, state: TableState, batch: int, hashes: np.ndarray) -> list[Difference]:
    recorded = state.contents.checksums.get(table.name)
    return [] if recorded is None else _unless_same(batch, recorded, sum_of(hashes), "the rows up to this batch")


def _unless_same(batch: int, recorded: int, found: int, what: str) -> list[Difference]:
    message = f"{what} have other values than were written, as their checksum shows"
    return [] if recorded == found else [Difference(batch, recorded, found, message)]


def _in_quarantine(lines: list[Line], found: Tally, account: Account) -> Iterator[Difference]:
    if (expected := expected_held(lines)) is None:
        account.unchecked.append("the held rows of each batch, which its first lines in the ledger do not count")
        return
    for key in sorted(expected.keys() | found.keys()):
        yield from _unless_equal(key[0], expected[key], found[key], f"{key[1]} rows", "the quarantine", "quarantine")


def _in_source(
    run: Run, table: Table, label: str, checkpoint: Checkpoint, lines: list[Line], account: Account
) -> Iterator[Difference]:
    """A flow must have read all that lies between two of its cursors, and may have read what has since gone."""
    flow = checkpoint.flows[label]
    source, what = run.project.tables.get(flow.source or ""), f"that it has read every row of {flow.source}"
    if not (flow.source and flow.has_run):
        return
    if source is None:
        account.unchecked.append(f"{what}, which is no longer declared")
        return
    try:
        with run.lake.lock(source.name):
            snapshot, state = recover_commit(run.lake, source)
            if snapshot is None or state.checkpoint.epoch != flow.source_epoch:
                account.unchecked.append(f"{what}, which has been deleted or built again since")
                return
            ids = np.sort(snapshot.read([ROW_ID])[ROW_ID].drop_null().to_numpy())
            gone = np.sort(logged_ids(run.lake, source, state.checkpoint.generation, REMOVED))
            withdrawn = _withdrawn_from(run, table, source, state.checkpoint, flow, ids)
    except Damaged:
        account.unchecked.append(f"{what}, which cannot be read")
        return
    cursor = 0
    reads = (line_of(line, label, checkpoint.first_flow) for line in lines if line["kind"] in ("update", "refresh"))
    for line in filter(None, reads):
        present, erased = (
            int(np.diff(np.searchsorted(one, [cursor, line["cursor"]], "right"))[0]) for one in (ids, gone)
        )
        if not present <= (new := line["source_rows"] - line["reread"] + line["passed_over"]) <= present + erased:
            yield from _unless_equal(line["batch"], new, present, "source rows", source.name, "source")
        cursor = line["cursor"]
    if withdrawn and not (flow.once or flow.is_removed) and (stored := run.lake.open(table.name)):
        rows = held.with_labels(stored.read(id_columns(stored.schema).names), checkpoint.unlabelled)
        column = ORIGIN_ROW_ID if source.kind is Kind.INGESTED else SOURCE_ROW_ID
        if stale := int(np.sum(held.of_flow(rows, label) & are_in(rows, withdrawn, column))):
            yield Difference(
                checkpoint.batch, 0, stale, f"{stale:,} of its rows were withdrawn from {source.name}", "source"
            )


def _withdrawn_from(
    run: Run, table: Table, source: Table, now: Checkpoint, flow: FlowCheckpoint, ids: np.ndarray
) -> IdSet:
    """The source rows of which the table must have nothing, as far as the flow has followed its source."""
    if source.kind is Kind.INGESTED:
        live = live_rows(read_history(run.lake, source, now.generation), flow.recalled, flow.source_batch)
        return live.recalled if table.is_from_snapshots else live.withdrawn
    later = logged_ids(run.lake, source, now.generation, REMOVED, after=flow.source_batch)
    return IdSet.of(range(1, flow.cursor + 1)) - IdSet.of(ids) - IdSet.of(later)


def _unproven(table: Table, lines: list[Line]) -> Iterator[str]:
    if lines[0]["kind"] == "recount":
        yield f"the batches before {lines[0]['batch']} one by one, whose lines a recovery could not restore"
    written = [line for line in lines if line["batch"] >= last_afresh(table, lines)["batch"] and line["written"]]
    if earlier := [line["batch"] for line in written if line["checksum"] is None]:
        yield (
            f"what became of the values up to batch {earlier[-1]} before the lake was upgraded, as those batches had "
            "no checksums. A change since the upgrade would show"
        )


def _notes(run: Run, table: Table, target: Snapshot, lines: list[Line]) -> Iterator[str]:
    try:
        if edits := foreign_edits(run, table, target, lines):
            yield f"Something else has written to it: {', '.join(edits[:5])}."
        if edits := quarantine_edits(run, table):
            yield f"Something else has written to its quarantine: {', '.join(edits[:5])}."
    except DamagedEntry as error:
        yield f"The log entry {error.entry} {error.problem}. Only earlier versions of the table need it."
    if exposed := target.exposed_columns:
        yield (
            f"Its Delta log has values of {', '.join(exposed)}, from another writer or from before that was sensitive. "
            f'To remove them, and all earlier versions: dq forget {table.name} --where false --reason "..."'
        )
