"""Recomputing a materialized view."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.across_rows import judge_whole_batch
from dq_assets.engines.duckdb.keys import Earlier
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import DataError
from dq_assets.pipeline.clock import clock_uses, is_stamp
from dq_assets.pipeline.commit import Batch, Start
from dq_assets.pipeline.current_files import refuse_no_files
from dq_assets.pipeline.engines import on_engine
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.partitioning import Partitioning, partitioning_of
from dq_assets.pipeline.partitions import Partitions
from dq_assets.pipeline.plans import Plan, built_from, make_plan
from dq_assets.pipeline.runs import Outcome, Replayed, Request
from dq_assets.pipeline.splitting import Splitter
from dq_assets.spec import columns as c
from dq_assets.spec.project import SYSTEM_TABLES
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage import held
from dq_assets.storage.staging import LIVE_ROWS


def update_materialized(start: Start, request: Request, replay: bool = False) -> Outcome:
    run, table, built, contents = start.run, start.table, start.built, start.state.contents
    refuse_no_files(run.project, table)
    if awaited := next(filter(None, (one.shown.awaited for one in start.inputs.values())), None):
        waits = f"{awaited} has not been read yet, and may replace a file that is gone, so the view stays as it was."
        if request.full_refresh or replay:
            raise DataError(f"{waits} Read it first: dq run")
        return Outcome(table.name, "unchanged", notes=[waits])
    stamp = built_from(run.project, table, start.inputs)
    is_current = built and stamp == start.state.position.built_from and not start.state.failure
    # Once a held row is resolved, a view that kept its earlier rows is to show the present ones.
    is_current = is_current and (not contents.is_withheld or bool(contents.all_held))
    is_current = is_current and not (request.full_refresh or replay or start.inputs.keys() & SYSTEM_TABLES)
    aged_by = clock_uses(run.project, table, start.state.verdict.at) if is_current else []
    if is_current and not aged_by:
        return Outcome(table.name, "unchanged")
    live = held.read(run.lake, table, LIVE_ROWS)
    if is_current and live.num_rows and all(map(is_stamp, aged_by)):
        # Held rows are known by their content, so a new stamp alone would undo what was decided of them.
        return Outcome(table.name, "unchanged")
    with on_engine(start) as catalog:
        session, stored = catalog.session, built.schema if built and not request.full_refresh else None
        is_whole = not built or request.full_refresh or replay or contents.is_withheld
        by: Partitioning | str | None = None
        if table.partition_cols:
            by = partitioning_of(start, catalog, stored) if catalog.is_local else "it runs on a cluster"
        partitions = Partitions.compare(start, by, session, is_whole) if isinstance(by, Partitioning) else None
        if partitions and partitions.changed == set():
            partitions.remember(start.state.position.built_from)
            return Outcome(table.name, "unchanged")
        # Those in other partitions stay as they are.
        all_open, live = _open_among(live), partitions.among(live) if partitions else live
        earlier, conventions = live.filter(pc.field(c.STATUS) != "discarded"), InferredFormats(start, afresh=True)
        plan = make_plan(partitions.narrowed(catalog) if partitions else catalog, table, stored, conventions)
        batch = Batch(start, "replay" if replay else "refresh", from_nothing=not built or request.full_refresh)
        batch.position.shape, batch.position.built_from = json.dumps({"kind": table.kind.value}), stamp
        batch.verdict.new_columns = list(plan.layout.new_columns)
        conventions.record(batch)
        splitter = Splitter(batch, plan.schema, may_hold_failures=request.quarantine_failures or live.num_rows > 0)
        counts, result = batch.counts, Replayed()

        def finish() -> None:
            splitter.refuse_failures()
            now = _known_by_content(batch.attempt.take_held(), plan.layout.schema)
            batch.let_by = [name for name in splitter.failed if not _were_accepted(now, live, name)]
            if splitter.failed and request.quarantine_failures:
                batch.audit("quarantine_failures", request.reason, {"rules": list(splitter.failed)})
            elif batch.let_by:
                raise splitter.failure()
            gone = earlier.filter(pc.invert(pc.is_in(earlier[c.ROW_ID], now[c.ROW_ID].combine_chunks())))
            kept_out = live.filter(pc.field(c.STATUS) != "open")[c.ROW_ID].combine_chunks()
            now = now.filter(pc.invert(pc.is_in(now[c.ROW_ID], kept_out)))
            batch.attempt.change(
                held.together(_with_history(now, earlier, replay), held.closed(gone, "superseded", batch.at))
            )
            batch.state.held_under = stamp if now.num_rows or all_open > _open_among(live) else None
            counts.source_rows, batch.newly_open = counts.rows_in, now.num_rows
            result.superseded, result.still_open = gone.num_rows, now.num_rows
            if built and (replay or request.full_refresh):
                sizes = {"before": {"rows": counts.deleted}, "after": {"rows": counts.written}}
                batch.audit("replay" if replay else "full_refresh", request.reason, asdict(result), None, **sizes)

        part = partitions.part if partitions else None
        outcome = _write(batch, plan, splitter, partitions, finish)
    if partitions and not batch.contents.is_withheld:
        partitions.remember(stamp)
        outcome.notes += [partitions.note] if part else []
    elif isinstance(by, str) and not is_whole:
        outcome.notes.append(f"All its partitions are recomputed, as {by}.")
    outcome.replayed = result if replay else None
    return outcome


def _write(
    batch: Batch, plan: Plan, splitter: Splitter, partitions: Partitions | None, finish: Callable[[], None]
) -> Outcome:
    if not plan.catalog.is_local:
        from dq_assets.pipeline.cluster.batches import ClusterBatch

        return ClusterBatch(batch, plan, splitter).write(Earlier(), finish)
    for view in plan.views:
        splitter.split_view(view.judged, view.in_ledger, view.can_hold)
    judged = judge_whole_batch(plan.catalog, batch.start.table, plan.judged, plan.layout, Earlier())
    judged = replace(judged, batches=partitions.counting(judged.batches)) if partitions else judged
    part = partitions.part if partitions else None
    return batch.commit(plan.schema, splitter.split(judged), finish, overwrite=True, part=part)


def _open_among(rows: pa.Table) -> int:
    return int(rows.filter(pc.field(c.STATUS) == "open").num_rows)


def _known_by_content(rows: pa.Table, own: pa.Schema) -> pa.Table:
    """A view's rows have no source row. Their id comes from their values, and from which copy of them each is."""
    if not rows.num_rows:
        return rows
    content = rows.select([*own.names, c.RAW])
    values = f"CAST(json_array({', '.join(f'c{at}' for at in range(content.num_columns))}) AS VARCHAR)"
    with Session("UTC") as session:
        numbered = (
            f"SELECT {values} AS content, row_number() OVER () AS position FROM {session.register_table(content)}"
        )
        copy = "row_number() OVER (PARTITION BY content ORDER BY position)"
        sql = f"SELECT CAST('0x' || left(md5(content || {copy}), 13) AS BIGINT) FROM ({numbered}) ORDER BY position"
        return held.with_values(rows, {c.ROW_ID: session.read(sql, Subject("Naming held rows", None)).column(0)})


def _with_history(now: pa.Table, earlier: pa.Table, replay: bool) -> pa.Table:
    found = pc.index_in(now[c.ROW_ID], earlier[c.ROW_ID].combine_chunks())
    history = (c.QUARANTINED_AT, c.BATCH, c.REPLAYS, c.REOPENED_AT)
    kept = {name: pc.coalesce(earlier[name].take(found), now[name]) for name in history}
    return held.with_values(now, {**kept, c.REPLAYS: pc.add(kept[c.REPLAYS], int(replay))})


def _were_accepted(now: pa.Table, earlier: pa.Table, rule: str) -> bool:
    """Whether each row that fails a fail rule is already held for that rule."""

    def failing(rows: pa.Table) -> set[int]:
        names = rows[c.FAILED_RULES].combine_chunks()
        owners = pc.list_parent_indices(names).filter(pc.equal(pc.list_flatten(names), rule))
        return set(rows[c.ROW_ID].take(owners).to_pylist())

    return failing(now) <= failing(earlier)
