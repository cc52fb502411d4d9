"""Recovering one table: finding the rows that its checksums call for, and committing them as one batch."""

import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.split import RowEvent
from dq_assets.maintenance.recovery.bronze import Bronze, ids_of
from dq_assets.maintenance.recovery.decisions import with_decisions
from dq_assets.maintenance.recovery.landing import Row
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.ingestion.load import PROVENANCE
from dq_assets.pipeline.integrity.checksums import checksum_of_log, own_rows, read_log
from dq_assets.pipeline.integrity.expected import Expected, own_parts, take_logs_as_they_are
from dq_assets.pipeline.integrity.first_checksums import expected_of
from dq_assets.pipeline.records import events
from dq_assets.pipeline.records.held_counts import Tally, tally
from dq_assets.pipeline.records.ledger import expected_held, generation_lines, since_recount
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import some
from dq_assets.spec.values import conform, conform_table
from dq_assets.storage import held
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.external_files import remove_folder
from dq_assets.storage.delta.salvage import Rows, earlier_versions, mend_log, readable_files, rows_in
from dq_assets.storage.delta.table import ATTEMPT, Snapshot
from dq_assets.storage.staging import BATCH, last_on_ledger, recover_commit
from dq_assets.storage.state import NEXT_REFRESH, Contents, Shape, TableState, Unlabelled
from dq_assets.storage.system_tables import CONVENTIONS, FILES, LEDGER

_ADDED_COLUMNS = held.quarantine_schema(PROVENANCE)
_NO_ROWS = Rows(pa.schema([]), lambda: iter(()))


@dataclass
class Restoration:
    """What one batch is to put right. A part that is None is left as it is."""

    state: TableState
    rows: Rows | None = None
    held: pa.Table | None = None
    deleted: pa.Table | None = None
    loads: list[Row] | None = None
    gone: dict[str, np.ndarray] = field(default_factory=dict)
    """By its event in the row log, the ids of a bronze table's rows that are no longer there."""
    is_to_rebuild: bool = False
    losses: list[str] = field(default_factory=list)
    """What cannot be brought back."""


def make_readable(run: Run, table: Table) -> None:
    """Its own Delta tables open afterwards, perhaps at earlier versions, and no batch waits to be published."""
    for part in own_parts(table):
        mend_log(run.lake.path(part))
    try:
        recover_commit(run.lake, table)
    except Damaged:
        # Whatever that batch had yet to publish is then found missing, like any other part.
        remove_folder(run.lake.staging(table.name))
        remove_folder(run.lake.scratch(table.name))


def plan_restoration(run: Run, table: Table) -> Restoration | None:
    """Changes nothing. None for a table that has yet to be built."""
    lake, target = run.lake, run.lake.open(table.name)
    state = max(lake.state(table.name), last_on_ledger(lake, table), key=lambda one: one.checkpoint.batch)
    is_unknown = bool(
        target and target.app_transaction(ATTEMPT) and (target.app_transaction(BATCH) or 0) > state.checkpoint.batch
    )
    if not (state.checkpoint.batch or is_unknown):
        return None
    if target and is_unknown:
        state = _read_off_the_table(run, table, target, state)
    plan, expected = Restoration(state), expected_of(lake, table, state)
    rows, held_rows, deleted = (_find(expected, part, is_unknown) for part in own_parts(table))
    # Rows that are not right stay as they are, until the table is built again.
    plan.rows = rows.rows if rows.is_changed and rows.is_right else None
    plan.deleted = _as_table(deleted.rows) if deleted.is_changed and len(deleted.rows.schema) else None
    if held_rows.is_changed:
        plan.held = conform_table(_as_table(held_rows.rows), held.quarantine_schema(held_rows.rows.schema))
    if table.kind is Kind.INGESTED:
        _plan_bronze(Start(run, table, target, state, {}), expected, plan, rows, held_rows.is_right)
        return plan
    if plan.held is not None and not held_rows.is_right:
        plan.held, plan.losses = with_decisions(run, table, state, plan.held)
        if table.kind is Kind.STREAMING:
            state.contents.held_anew.setdefault(NEXT_REFRESH, state.checkpoint.generation)
    if is_unknown:
        plan.losses += _read_flows_off_the_rows(table, state, rows.rows, held_rows.rows)
    if not rows.is_right:
        state.contents.checksums.setdefault(table.name, 0)
    formats = read_log(lake, CONVENTIONS, table, state.checkpoint.generation)
    # With no line for its last batch, nothing shows that its source is still the one that it has read.
    is_on_ledger = last_on_ledger(lake, table).checkpoint.attempt == state.checkpoint.attempt
    are_right = target is not None and rows.is_right and held_rows.is_right and deleted.is_right
    plan.is_to_rebuild = not (are_right and is_on_ledger and expected.are_logged(CONVENTIONS, formats))
    return plan


def restore(run: Run, table: Table, plan: Restoration, reason: str | None, problems: list[str]) -> None:
    """Commits the plan. From then on the checksums are those of what it leaves."""
    lake, state, name = run.lake, plan.state, table.name
    generation = state.checkpoint.generation
    if plan.loads is not None:
        records = [events.batch_row(run, table, generation=generation, status="loaded", **load) for load in plan.loads]
        lake.replace_logged(
            FILES, records, f"table_name = '{name}' AND generation = {generation} AND status = 'loaded'"
        )
    if (target := lake.open(name)) is None:
        schema = plan.rows.schema if plan.rows and len(plan.rows.schema) else PROVENANCE
        target = lake.create(name, schema, (), table.comment, table.table_properties)
    batch = Batch(Start(run, table, target, state, {}), "recover")
    contents = batch.contents
    contents.is_to_rebuild |= plan.is_to_rebuild
    batch.state.is_to_bind |= plan.rows is not None
    take_logs_as_they_are(lake, table, batch.state)
    for part, given in zip(own_parts(table), (plan.rows, plan.held, plan.deleted), strict=True):
        if given is not None:
            contents.checksums.pop(part, None)
    if plan.held is not None:
        batch.attempt.rewrite(plan.held)
        batch.held_on_ledger = _held_on_ledger(run, table) or Counter()
    if plan.deleted is not None:
        batch.attempt.add_versions([plan.deleted], are_all=True)
    for event, ids in plan.gone.items():
        batch.log_rows(RowEvent(event, pa.table({c.ROW_ID: ids, c.ORIGIN_ROW_ID: ids})))
    batch.counts.deleted = len(plan.gone.get("lost", ()))
    batch.audit("recover", reason, {"problems": problems, "lost": plan.losses})
    if plan.rows is None:
        batch.commit_aside()
    else:
        schema = plan.rows.schema or target.schema
        rows = chain(own_rows(plan.rows.scan()), _rows_of_others(target.as_it_is()))
        batch.commit_aside((conform(one, schema) for one in rows), schema=schema)
    recover_commit(lake, table)


def recount(run: Run, table: Table) -> None:
    """For a bronze table whose ledger no longer adds up: a line that counts its rows, and stands for all before."""
    batch = Batch(start := Start(run, table, *recover_commit(run.lake, table), {}), "recount")
    assert start.target is not None
    lines = run.lake.read_system(LEDGER, table.name, ["written", "replaced", "deleted"]).to_pylist()
    batch.counts.deleted = sum(line["written"] - line["replaced"] - line["deleted"] for line in lines)
    batch.counts.rows_in = batch.counts.written = sum(map(len, own_rows(start.target.scan([c.ROW_ID]))))
    batch.commit_aside()
    recover_commit(run.lake, table)


@dataclass(frozen=True)
class _Found:
    rows: Rows
    is_right: bool
    """Otherwise they are the most that its folder has."""
    is_changed: bool = True


def _find(expected: Expected, part: str, is_unknown: bool) -> _Found:
    """Where nothing says what the part must have, it is right if it can be read."""
    stored = expected.lake.open(part)
    is_readable = not (stored and stored.damaged_files())
    if is_readable and (is_unknown or expected.is_stored(part, stored)):
        return _Found(Rows(stored.schema, stored.scan) if stored else _NO_ROWS, is_right=True, is_changed=False)
    files, schema = readable_files(expected.lake.path(part), _ADDED_COLUMNS), stored.schema if stored else None
    key = None if part == expected.table.name and expected.table.kind is Kind.MATERIALIZED else [c.ROW_ID]
    newest = rows_in(files, schema, key)

    def candidates() -> Iterator[Rows]:
        yield from earlier_versions(stored) if stored else ()
        yield newest
        # Another writer's files are the newest, and a view's last refresh is its newest file alone.
        yield rows_in(files[::-1], schema, key)
        yield rows_in(files[:1], schema, key)

    # Counts alone cannot tell the right rows from others.
    for rows in candidates() if expected.has_checksums else ():
        with suppress(Damaged):
            if expected.are_rows(part, rows.scan()):
                return _Found(rows, is_right=True)
    return _Found(newest, is_right=False)


def _plan_bronze(start: Start, expected: Expected, plan: Restoration, found: _Found, are_lines_right: bool) -> None:
    run, table = start.run, start.table
    bronze = Bronze(start, expected, found.rows)
    if unsure := bronze.find_records(start.target, held.read(run.lake, table) if plan.held is None else plan.held):
        plan.losses.append(f"the record of how much was loaded of {_listed(unsure)}, so each will count as changed")
    logged = read_log(run.lake, FILES, table, plan.state.checkpoint.generation)
    if checksum_of_log(FILES, bronze.records) != checksum_of_log(FILES, logged):
        plan.loads = bronze.records
    if plan.held is not None and not are_lines_right:
        plan.held, losses = with_decisions(run, table, plan.state, bronze.with_held_lines(plan.held))
        counts = _held_on_ledger(run, table)
        lacking = (+counts).total() - tally(plan.held).total() if counts else 0
        plan.losses += [*losses, *([some(lacking, "held line")] if lacking > 0 else [])]
    lines = held.read(run.lake, table) if plan.held is None else plan.held
    rows, is_right = found.rows, found.is_right
    if not is_right:
        # With no checksum, a file that is read again is more to be trusted than the rows that are left.
        candidates = list(bronze.candidates(lines))[0 if expected.has_checksums else 1 :]
        right = next((one for one in candidates if expected.are_rows(table.name, one.scan())), None)
        rows, differing = (right, []) if right else bronze.nearest(candidates)
        plan.rows, is_right = rows, right is not None
        plan.losses += [f"the values that batch {batch} loaded, which have been changed" for batch in differing[:5]]
    absent = bronze.absent(rows, lines)
    ids = np.concatenate([np.empty(0, np.int64), *absent.values()])
    if is_right and plan.state.contents.has_erasure:
        # They were held lines, or the row log is lost.
        plan.gone = {"forgotten": ids} if absent else {}
    elif absent:
        plan.gone = {"lost": ids}
        plan.losses.append(f"{some(len(ids), 'row')} from {_listed(list(absent))}, which cannot be read again")
    elif not is_right:
        plan.losses.append("some of its rows or their values, as those that can be found have another checksum")


def _rows_of_others(stored: Snapshot) -> Iterator[pa.RecordBatch]:
    """Those that other writers have added. A file of ours that is damaged is passed over, by its statistics."""
    if c.ROW_ID in stored.schema.names:
        with suppress(Damaged):
            yield from stored.scan(where=f"{c.ROW_ID} IS NULL")


def _read_off_the_table(run: Run, table: Table, target: Snapshot, last: TableState) -> TableState:
    """For a table whose last batch neither its state nor the ledger knows."""
    checkpoint = last.checkpoint.model_copy(
        update={"batch": target.app_transaction(BATCH), "attempt": target.app_transaction(ATTEMPT)}
    )
    loads = run.lake.read_system(FILES, table.name, ["batch", "generation"], "status = 'loaded'").sort_by("batch")
    checkpoint.generation = (
        loads["generation"][-1].as_py() if loads else checkpoint.generation or secrets.randbits(52) + 1
    )
    checkpoint.shape = checkpoint.shape if checkpoint.shape.kind else Shape(kind=table.kind.value)
    for part in own_parts(table)[:2] if table.kind is not Kind.MATERIALIZED else ():
        ids = ids_of(rows_in(readable_files(run.lake.path(part), _ADDED_COLUMNS), None, [c.ROW_ID]))
        checkpoint.next_row_id = max(checkpoint.next_row_id, int(ids.max(initial=0)) + 1)
    with suppress(Damaged):
        highest = pc.max(target.read([c.ROW_ID])[0]).as_py() if c.ROW_ID in target.schema.names else 0
        checkpoint.next_row_id = max(checkpoint.next_row_id, (highest or 0) + 1)
    return last.model_copy(
        update={"checkpoint": checkpoint, "contents": Contents(has_erasure=last.contents.has_erasure)}
    )


def _read_flows_off_the_rows(table: Table, state: TableState, rows: Rows, held_rows: Rows) -> list[str]:
    """Where no record says which flows the table has had, its labels do. Gives what a rebuild would then lose."""
    checkpoint = state.checkpoint
    if c.FLOW not in rows.schema.names or checkpoint.unlabelled:
        return []

    def labels_in(part: Rows) -> set[str | None]:
        batches = (one for one in part.scan() if one.num_rows)
        return {
            label
            for one in batches
            for label in (pc.unique(one[c.FLOW]).to_pylist() if c.FLOW in one.schema.names else [None])
        }

    # A row with no label is then of no flow and no bronze table, so that it is not taken for another's.
    checkpoint.unlabelled, checkpoint.flows = Unlabelled(flow="unknown", origin_table="unknown"), {}
    labels, declared = labels_in(rows), {flow.name for flow in table.flows}
    losses = [
        f'the rows of the flow "{one}", unless it has a new name' for one in sorted(filter(None, labels - declared))
    ]
    if None in labels | labels_in(held_rows):
        losses.append("the decisions on the rows from before its second flow, and those rows if their flow was removed")
    return losses


def _held_on_ledger(run: Run, table: Table) -> Tally | None:
    return expected_held(since_recount(generation_lines(run.lake, table)))


def _as_table(rows: Rows) -> pa.Table:
    return pa.Table.from_batches(list(rows.scan()), rows.schema)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more files" if names[5:] else "")
