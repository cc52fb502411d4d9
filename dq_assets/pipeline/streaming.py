"""Updating a streaming table with the rows that are new in its source.

Every write gives its rows higher `_row_id`s than any before, a replay or a merge too. So "new" is
`_row_id` above the cursor, which file statistics answer cheaply and which no compaction or vacuum disturbs.
"""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Rows
from dq_assets.errors import DataError, ProjectError
from dq_assets.pipeline.commit import Batch, Start
from dq_assets.pipeline.engines import on_engine, write_streamed
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.orphans import note_parents
from dq_assets.pipeline.outcomes import Settled
from dq_assets.pipeline.plans import built_from, make_plan
from dq_assets.pipeline.rejudge import Reunion
from dq_assets.pipeline.rule_notes import new_rule_notes, reordering_notes
from dq_assets.pipeline.runs import Outcome, Request
from dq_assets.pipeline.splitting import Splitter
from dq_assets.spec import columns as c
from dq_assets.spec.columns import ROW_ID, SOURCE_ROW_ID
from dq_assets.spec.tables import Function, Kind
from dq_assets.storage import held
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.staging import OPEN_ROWS


@dataclass(frozen=True)
class _Increment:
    rows: int
    first: int
    last: int


def update_streaming(start: Start, request: Request) -> Outcome:
    run, table = start.run, start.table
    stream = run.project.streams[table.name]
    source = start.inputs[stream.source]
    rebuild = request.full_refresh or must_rebuild(start)
    stored = None if rebuild else start.built
    cursor = 0 if rebuild else start.state.position.cursor
    increment = _measure(start, source.snapshot, cursor)
    notes = new_rule_notes(run.project, table, start.state) if stored else []
    # With no rows, the plan is made only to find mistakes, and one that has run has none.
    has_run = start.state.position.built_from == (stamp := built_from(run.project, table, start.inputs))
    if not increment.rows and stored and (has_run or isinstance(table.body, Function)):
        return Outcome(table.name, "unchanged", notes=notes)
    with on_engine(start, Rows.of(source.snapshot, f"{ROW_ID} > {cursor}" if cursor else None)) as catalog:
        conventions = InferredFormats(start, afresh=rebuild) if increment.rows else None
        plan = make_plan(catalog, table, stored.schema_in_use if stored else None, conventions)
        if not increment.rows and stored:
            return Outcome(table.name, "unchanged", notes=notes)
        batch = Batch(start, "refresh" if rebuild and start.built else "update", from_nothing=rebuild)
        position = batch.position
        position.cursor, position.source_generation = increment.last, source.position.epoch
        position.shape, position.built_from = _shape(start), stamp
        batch.verdict.new_columns = list(plan.layout.new_columns)
        batch.notes += notes
        if conventions:
            conventions.record(batch)
        splitter = Splitter(batch, plan.schema, request.quarantine_failures)
        if stream.one_to_one:
            _number_in_source_order(batch, splitter, increment)
        else:
            splitter.number, splitter.counts_sources = batch.take_ids, True

        known = _known_rows(start, rebuild)
        reunion = Reunion(batch, plan, known, splitter)

        def finish() -> None:
            splitter.refuse_failures()
            counts = batch.counts
            yielding = (splitter.source_count or len(splitter.sources)) if splitter.counts_sources else counts.rows_in
            counts.source_rows, counts.filtered = increment.rows, increment.rows - yielding
            if splitter.failed:
                batch.let_by = list(splitter.failed)
                batch.audit("quarantine_failures", request.reason, {"rules": list(splitter.failed)})
            has_new_source = rebuild and position.source_generation != start.state.position.source_generation
            settled = reunion.settle_update(source.snapshot, cursor, rebuild, has_new_source, request.drop_decisions)
            if rebuild:
                batch.state.held_under = None
                _report_refresh(batch, request, known, settled)
            elif settled.entries:
                batch.audit("rejudge", None, {"by": "update"}, settled.entries)
            if counts.quarantined and batch.state.held_under is None:
                batch.state.held_under = position.built_from
            note_parents(batch, judges_all=rebuild)

        return write_streamed(batch, plan, splitter, reunion, start.earlier(from_nothing=rebuild), finish)


def must_rebuild(start: Start) -> bool:
    """Whether the table has yet to be built from its source as that now is. Raises if only a user may decide so."""
    table, position = start.table, start.state.position
    if not start.built:
        return True
    source = start.run.project.tables[start.run.project.streams[table.name].source]
    same_source = start.inputs[source.name].position.epoch == position.source_generation
    if position.shape != _shape(start):
        was, now = json.loads(position.shape), json.loads(_shape(start))
        changed = next(key for key in now if was.get(key) != now[key])
        cause = f"was built with {changed} {was.get(changed)}, and now has {now[changed]}"
    elif not same_source and source.kind is Kind.INGESTED:
        cause = f"was built from an earlier {source.name}, which has since been deleted"
    elif same_source and position.cursor >= start.inputs[source.name].position.next_row_id:
        raise Damaged(f"{table.name} has read rows that {source.name} does not have, as after a partial restore")
    else:
        return not same_source
    message = f"{table.name} {cause}. Undo that, or rebuild it from its source: dq run {table.name} --full-refresh"
    raise ProjectError(message, table.location)


def _shape(start: Start) -> str:
    table = start.table
    return json.dumps(
        {
            "kind": table.kind.value,
            "source": start.run.project.streams[table.name].source,
            "keys": sorted(key.lower() for key in table.keys),
            "partition_cols": [name.lower() for name in table.partition_cols],
        }
    )


def _measure(start: Start, source: Snapshot, cursor: int) -> _Increment:
    if known := source.ids_above(cursor):
        return _Increment(*known)
    rows, first, last = 0, None, cursor
    for batch in source.scan([ROW_ID], f"{ROW_ID} > {cursor} OR {ROW_ID} IS NULL"):
        if batch[ROW_ID].null_count:
            name = start.run.project.streams[start.table.name].source
            raise DataError(
                f"{name} has rows with no {ROW_ID}, written by something other than dq-assets, and "
                f"{start.table.name} cannot tell which are new. Delete them there, and land them as a file."
            )
        if batch.num_rows:
            low, high = pc.min_max(batch[ROW_ID]).as_py().values()
            rows, first, last = rows + batch.num_rows, min(low, first or low), max(last, high)
    return _Increment(rows, first or cursor + 1, last)


def _number_in_source_order(batch: Batch, splitter: Splitter, increment: _Increment) -> None:
    """A scan gives rows in no order. Shifting the source's ids keeps that of arrival without a sort."""
    shift = splitter.shift = batch.position.next_row_id - increment.first
    batch.position.next_row_id = increment.last + shift + 1
    splitter.number = lambda rows: pc.add(rows[SOURCE_ROW_ID], shift)


def _known_rows(start: Start, rebuild: bool) -> pa.Table:
    """The quarantine's rows that a batch may meet.

    New rows meet only those whose source row a rebuild upstream held back, and a replay there has now let by.
    """
    lake, table = start.run.lake, start.table
    if not rebuild and len(start.run.project.chain(table)) < 3:
        return held.HELD.empty_table()
    known = f"({OPEN_ROWS} OR {held.decided(lake, table)})"
    return held.read(lake, table, known if rebuild else f"{SOURCE_ROW_ID} IS NULL AND {known}").sort_by(ROW_ID)


def _report_refresh(batch: Batch, request: Request, known: pa.Table, settled: Settled) -> None:
    counts, status = batch.counts, known[c.STATUS].to_numpy()
    decisions = {"repaired": known[c.REPAIRS].is_valid().to_numpy(), **{s: status == s for s in c.KEPT_OUT_STATUSES}}
    kept = {name: int(np.sum(made & ~settled.unmet)) for name, made in decisions.items()}
    if any(kept.values()):
        batch.notes.append(
            f"Rows that stay as they were: {', '.join(f'{n:,} {name}' for name, n in kept.items() if n)}."
        )
    if dropped := int(settled.lost.sum()):
        batch.notes.append(
            f"{dropped:,} of the repairs, discards and expiries fit no row any more, and are dropped. "
            "What the query returned in their place was judged as new."
        )
    if absent := int(np.sum(np.any(list(decisions.values()), axis=0) & settled.unmet & ~settled.lost)):
        batch.notes.append(
            f"The query no longer returns {absent:,} of the rows that were repaired, discarded or expired. "
            f"They stay on record in {batch.start.table.quarantine_name}."
        )
    if batch.start.built:
        batch.notes += reordering_notes(batch)
        details = {"rows_before": counts.deleted, "kept": kept, "dropped": dropped}
        batch.audit(
            "full_refresh", request.reason, details, before={"rows": counts.deleted}, after={"rows": counts.written}
        )
    if settled.entries:
        batch.audit("rejudge", request.reason, {"by": "full_refresh"}, settled.entries)
