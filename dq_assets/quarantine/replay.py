"""Sending a table's open rows through today's query, their repairs and today's rules."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.errors import ProjectError
from dq_assets.pipeline.commit import Batch, Start
from dq_assets.pipeline.engines import on_engine, write_streamed
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.materialized import update_materialized
from dq_assets.pipeline.orphans import count_orphans, note_parents
from dq_assets.pipeline.plans import built_from, make_plan
from dq_assets.pipeline.rejudge import Reunion
from dq_assets.pipeline.runner import with_table
from dq_assets.pipeline.runs import Outcome, Replayed, Request, Run
from dq_assets.pipeline.splitting import Splitter
from dq_assets.pipeline.streaming import must_rebuild
from dq_assets.quarantine.held_values import judge_held_rows
from dq_assets.quarantine.replay_lines import replay_lines
from dq_assets.quarantine.selection import looking_into, redacted_sql
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage import held
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.row_ids import ranges_around
from dq_assets.storage.delta.table import Snapshot


def replay_table(run: Run, table: Table, request: Request | None = None) -> Outcome:
    return with_table(run, table, "replay", partial(_replay, request or Request()))


def _replay(request: Request, start: Start) -> Outcome:
    run, table = start.run, start.table
    if request.where is not None and table.kind is Kind.MATERIALIZED:
        raise ProjectError(f"{table.name} is a materialized view, whose replay is a whole refresh. Leave out --where.")
    earlier = waiting = held.open_rows(run.lake, table).sort_by(c.ROW_ID)
    details: dict[str, object] = {}
    if request.where is not None:
        with looking_into(run, table) as quarantine:
            # So that the condition which picked rows for a repair picks them here too.
            picks = [quarantine.matching(rows, request.where) for rows in (quarantine.repaired(waiting), waiting)]
            earlier, details["where"] = (
                waiting.filter(picks[0] | picks[1]),
                redacted_sql(request.where, quarantine.sensitive),
            )
    if not earlier.num_rows or not start.built:
        outcome = Outcome(table.name, "unchanged", replayed=Replayed(still_open=earlier.num_rows))
    elif table.kind is Kind.INGESTED:
        outcome = replay_lines(start, earlier, request.reason, details)
    elif table.kind is Kind.MATERIALIZED:
        outcome = update_materialized(start, Request(reason=request.reason), replay=True)
    elif must_rebuild(start):
        raise ProjectError(f"The source of {table.name} was rebuilt, so it must be too. Run: dq run {table.name}")
    else:
        outcome = _replay_streaming(start, start.built, earlier, request.reason, details, count_orphans(table, waiting))
    if others := waiting.num_rows - earlier.num_rows:
        outcome.notes.append(f"--where leaves out {others:,} of the open rows, which are not counted here.")
    return outcome


def _replay_streaming(
    start: Start, stored: Snapshot, earlier: pa.Table, reason: str | None, details: dict[str, object], orphans: int
) -> Outcome:
    """A row that had siblings starts from its held values, for the query would yield those siblings again.

    If it has lost its source row, it does not: that row has been judged anew, or will be if it comes back.
    """
    project, table = start.run.project, start.table
    has_siblings = pc.and_(pc.fill_null(earlier[c.ONE_OF_MANY], False), earlier[c.SOURCE_ROW_ID].is_valid())
    from_held, from_source = earlier.filter(has_siblings), earlier.filter(pc.invert(has_siblings))
    source = start.inputs[project.streams[table.name].source].snapshot
    conventions = InferredFormats(start, evidence=_rows_of_files(source, earlier, start.state.position.cursor))
    with on_engine(start) as catalog:
        sources = _source_rows(catalog, source, from_source[c.SOURCE_ROW_ID].drop_null())
        plan = make_plan(replace(catalog, increment=Rows.in_memory(sources)), table, stored.schema_in_use, conventions)
        restarted = judge_held_rows(plan, table, from_held, conventions) if from_held.num_rows else None
        batch = Batch(start, "replay")
        batch.position.built_from = built_from(project, table, start.inputs)
        # A replay does not mend an update that failed.
        batch.state.failure = start.state.failure
        batch.verdict.new_columns = list(plan.layout.new_columns)
        conventions.record(batch)
        splitter = Splitter(batch, plan.schema, may_hold_failures=True)
        splitter.number = batch.take_ids
        reunion, results = Reunion(batch, plan, earlier, splitter), []

        def finish() -> None:
            # A source row is missing where a newer row with its key has replaced it.
            is_present = pc.is_in(earlier[c.SOURCE_ROW_ID], sources[c.ROW_ID].combine_chunks())
            if_unmet = np.where(is_present, "filtered", "superseded").astype(object)
            settled = reunion.settle_replay(if_unmet)
            batch.counts.source_rows, batch.counts.filtered = earlier.num_rows, int(settled.unmet.sum())
            if "where" not in details:
                batch.state.held_under = batch.position.built_from if settled.result.still_open else None
            note_parents(batch, judges_all=count_orphans(table, earlier) == orphans)
            batch.audit("replay", reason, asdict(settled.result) | details, settled.entries)
            results.append(settled.result)

        outcome = write_streamed(batch, plan, splitter, reunion, start.earlier(), finish, restarted)
    [outcome.replayed] = results
    if from_held.num_rows:
        outcome.notes.append(
            f"{from_held.num_rows:,} of the rows were judged from their held values and not through the query, "
            "because the query made several rows from their source row, or another writer wrote them."
        )
    return outcome


def _source_rows(catalog: Catalog, source: Snapshot, ids: pa.ChunkedArray) -> pa.Table:
    if not len(ids):
        return source.schema.empty_table()
    wanted = np.unique(ids.to_numpy())
    return catalog.rows_among(source, wanted, ranges_around(wanted)).sort_by(c.ROW_ID)


def _rows_of_files(source: Snapshot, held_rows: pa.Table, cursor: int) -> Rows:
    """All that has been read of the held rows' files, which may settle a column that had no type at the time."""
    files = pc.unique(held_rows[c.SOURCE_FILE]).drop_null().to_pylist()
    return Rows.of(source, f"{c.ROW_ID} <= {cursor} AND {one_of(c.SOURCE_FILE, files)}")
