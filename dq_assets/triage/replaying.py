"""Sending a table's open rows through today's query and rules again."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.across_rows import judge_whole_batch
from dq_assets.engines.catalog import Rows
from dq_assets.errors import ProjectError
from dq_assets.lake.delta import Snapshot, one_of
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import union
from dq_assets.spec.values import conform
from dq_assets.triage.restarting import judge_held_rows
from dq_assets.update import held
from dq_assets.update.commit import Batch, Start
from dq_assets.update.conventions import Conventions
from dq_assets.update.materialized import update_materialized
from dq_assets.update.plans import built_from, catalog_for, make_plan
from dq_assets.update.runner import with_table
from dq_assets.update.runs import Outcome, Replayed, Request, Run
from dq_assets.update.splitting import Splitter
from dq_assets.update.streaming import must_rebuild, write_rows


def replay_table(run: Run, table: Table) -> Outcome:
    return with_table(run, table, "replay", _replay)


def _replay(start: Start) -> Outcome:
    table = start.table
    earlier = held.open_rows(start.run.lake, table).sort_by(c.ROW_ID)
    if not earlier.num_rows or not start.built:
        return Outcome(table.name, "unchanged", replayed=Replayed(still_open=earlier.num_rows))
    if table.kind is Kind.INGESTED:
        note = "Lines that did not parse are not replayed. Land them, corrected, in a new file."
        return Outcome(table.name, "unchanged", replayed=Replayed(still_open=earlier.num_rows), notes=[note])
    if table.kind is Kind.MATERIALIZED:
        return update_materialized(start, Request(), replay=True)
    if must_rebuild(start):
        raise ProjectError(f"The source of {table.name} was rebuilt, so it must be too. Run: dq run {table.name}")
    return _replay_streaming(start, start.built, earlier)


def _replay_streaming(start: Start, stored: Snapshot, earlier: pa.Table) -> Outcome:
    """A row that had siblings starts from its held values, for the query would yield those siblings again."""
    project, table = start.run.project, start.table
    has_siblings = pc.fill_null(earlier[c.ONE_OF_MANY], False)
    from_held, from_source = earlier.filter(has_siblings), earlier.filter(pc.invert(has_siblings))
    source = start.inputs[project.streams[table.name].source].snapshot
    sources = _source_rows(source, from_source[c.SOURCE_ROW_ID])
    conventions = Conventions(start, evidence=_rows_of_files(source, earlier, start.standing.position.cursor))
    with start.session() as session:
        plan = make_plan(catalog_for(start, session, Rows.in_memory(sources)), table, stored.schema_in_use, conventions)
        judged = plan.judged
        if from_held.num_rows:
            restarted = judge_held_rows(plan, table, from_held, conventions)
            schema = union(judged.schema, restarted.schema)
            batches = (conform(rows, schema) for rows in chain(judged.batches, restarted.batches))
            judged = replace(judged, schema=schema, batches=batches)
        batch = Batch(start, "replay")
        batch.position.built_from = built_from(project, table, start.inputs)
        # A replay does not mend an update that failed.
        batch.standing.failure = start.standing.failure
        batch.verdict.new_columns = list(plan.layout.new_columns)
        conventions.record(batch)
        fates, result = _Fates(batch, earlier, from_source), Replayed()
        splitter = Splitter(batch, plan.schema, may_hold_failures=True)
        splitter.number, splitter.on_dropped = fates.number, fates.on_dropped

        def finish() -> None:
            changed = fates.settle(batch.attempt.take_held(), sources[c.ROW_ID], result)
            batch.attempt.change(changed)
            batch.counts.source_rows, batch.counts.filtered = earlier.num_rows, fates.without_output
            batch.standing.held_under = batch.position.built_from if result.still_open else None
            batch.audit("replay", None, asdict(result))

        plan.split_views(splitter)
        good = splitter.split(judge_whole_batch(plan.catalog, table, judged, plan.layout, stored))
        outcome = write_rows(batch, plan, fates.passing(good), stored, finish, fates.on_written)
    outcome.replayed = result
    if from_held.num_rows:
        outcome.notes.append(
            f"{from_held.num_rows:,} of the rows were replayed from their held values and not through the query, "
            "because the query made several rows from their source row."
        )
    return outcome


def _source_rows(source: Snapshot, ids: pa.ChunkedArray) -> pa.Table:
    if not len(ids):
        return source.schema.empty_table()
    low, high = pc.min_max(ids).as_py().values()
    wanted = ids.combine_chunks()
    scanned = source.scan(where=f"{c.ROW_ID} >= {low} AND {c.ROW_ID} <= {high}")
    batches = [rows.filter(pc.is_in(rows[c.ROW_ID], wanted)) for rows in scanned]
    return pa.Table.from_batches(batches, source.schema).sort_by(c.ROW_ID)


def _rows_of_files(source: Snapshot, held_rows: pa.Table, cursor: int) -> Rows:
    """All that has been read of the held rows' files, which may settle a column that had no type at the time."""
    files = pc.unique(held_rows[c.SOURCE_FILE]).drop_null().to_pylist()
    return Rows.of(source, f"{c.ROW_ID} <= {cursor} AND {one_of(c.SOURCE_FILE, files)}")


class _Fates:
    """Follows each open row through the replay, by the new `_row_id` of each row that it yields."""

    def __init__(self, batch: Batch, earlier: pa.Table, from_source: pa.Table) -> None:
        self._batch, self._earlier, self._from_source = batch, earlier, from_source
        self._first = batch.position.next_row_id
        self._origins: list[np.ndarray] = [np.empty(0, np.int64)]
        self._ids: dict[str, list[np.ndarray]] = {"dropped": [], "superseded": [], "replayed": []}
        self.without_output = 0

    def number(self, rows: pa.RecordBatch) -> pa.Array:
        found = pc.index_in(rows[c.SOURCE_ROW_ID], self._from_source[c.SOURCE_ROW_ID].combine_chunks())
        origin = self._from_source[c.ROW_ID].combine_chunks().take(found)
        origin = pc.coalesce(rows[c.HELD_AS], origin) if c.HELD_AS in rows.schema.names else origin
        self._origins.append(np.searchsorted(self._earlier[c.ROW_ID].to_numpy(), origin.to_numpy()))
        return self._batch.take_ids(rows)

    def on_dropped(self, rows: pa.RecordBatch) -> None:
        self._ids["dropped"].append(rows[c.ROW_ID].to_numpy())

    def passing(self, good: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """A row that passes every rule is superseded, unless it is then written."""
        for rows in good:
            self._ids["superseded"].append(rows[c.ROW_ID].to_numpy())
            yield rows

    def on_written(self, rows: pa.RecordBatch) -> None:
        self._ids["replayed"].append(rows[c.ROW_ID].to_numpy())

    def settle(self, again: pa.Table, present: pa.ChunkedArray, result: Replayed) -> pa.Table:
        """The quarantine's changed rows: those held again, with fresh reasons, and those that close."""
        earlier, origins = self._earlier, np.concatenate(self._origins)
        # A source row is missing where a newer row with its key has replaced it.
        status = np.where(pc.is_in(earlier[c.SOURCE_ROW_ID], present.combine_chunks()), "filtered", "superseded")
        for fate, ids in self._ids.items():
            if ids:
                status[origins[np.concatenate(ids) - self._first]] = fate
        origin = origins[again[c.ROW_ID].to_numpy() - self._first]
        status[origin] = "open"
        history = earlier.take(pa.array(origin))
        # Where one source row now yields several that fail, the first keeps the old id and the rest are new rows.
        is_first = np.zeros(len(origin), dtype=bool)
        is_first[np.unique(origin, return_index=True)[1]] = True
        again = held.with_values(
            again,
            {
                c.ROW_ID: pc.if_else(is_first, history[c.ROW_ID], again[c.ROW_ID]),
                c.QUARANTINED_AT: history[c.QUARANTINED_AT],
                c.BATCH: history[c.BATCH],
                c.REPLAYS: pc.add(history[c.REPLAYS], 1),
            },
        )
        for fate in ("replayed", "superseded", "dropped", "filtered"):
            setattr(result, fate, int(np.sum(status == fate)))
        result.still_open, self.without_output = again.num_rows, earlier.num_rows - len(np.unique(origins))
        closing = status != "open"
        return held.together(
            again, held.closed(earlier.filter(closing), pa.array(status[closing], pa.string()), self._batch.at)
        )
