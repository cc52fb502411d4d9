"""Recomputing a materialized view."""

from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import Earlier
from dq_assets.errors import DataError
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.plans import built_from, make_plan
from dq_assets.pipeline.rejudge.base import Outcomes
from dq_assets.pipeline.rejudge.by_content import ByContent
from dq_assets.pipeline.runs import Outcome, Request
from dq_assets.pipeline.stages import Work, run_batch
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.views.clock import clock_uses, is_computed_at
from dq_assets.pipeline.views.current_files import refuse_no_files
from dq_assets.pipeline.views.partition_columns import Partitioning, partitioning_of
from dq_assets.pipeline.views.partitions import Partitions
from dq_assets.spec import columns as c
from dq_assets.spec.project import SYSTEM_TABLES
from dq_assets.storage import held
from dq_assets.storage.staging import LIVE_ROWS
from dq_assets.storage.state import Shape


def update_materialized(start: Start, request: Request, replay: bool = False) -> Outcome:
    run, table, built, contents = start.run, start.table, start.built, start.state.contents
    refuse_no_files(run.project, table)
    if awaited := next(filter(None, (one.shown.awaited for one in start.inputs.values())), None):
        waits = f"{awaited} has not been read yet, and may replace a file that is gone, so the view stays as it was."
        if request.full_refresh or replay:
            raise DataError(f"{waits} Read it first: dq run")
        return Outcome(table.name, "unchanged", notes=[waits])
    fingerprint = built_from(run.project, table, start.inputs)
    is_current = built and fingerprint == start.state.checkpoint.built_from and not start.state.failure
    # Once a held row is resolved, a view that kept its earlier rows is to show the present ones.
    is_current = is_current and (not contents.is_withheld or bool(contents.all_held))
    is_current = is_current and not (request.full_refresh or replay or start.inputs.keys() & SYSTEM_TABLES)
    aged_by = clock_uses(run.project, table, start.state.verdict.at) if is_current else []
    if is_current and not aged_by:
        return Outcome(table.name, "unchanged")
    live = held.read(run.lake, table, LIVE_ROWS)
    if is_current and live.num_rows and all(map(is_computed_at, aged_by)):
        # Held rows are known by their content, so a new time of computing alone would undo what was decided of them.
        return Outcome(table.name, "unchanged")
    with start.engine() as engine:
        catalog, stored = engine.catalog, built.schema if built and not request.full_refresh else None
        is_whole = not built or request.full_refresh or replay or contents.is_withheld
        by: Partitioning | str | None = None
        if table.partition_cols:
            by = partitioning_of(start, catalog, stored) if engine.shows_rows else "it runs on a cluster"
        partitions = Partitions.compare(start, by, catalog.session, is_whole) if isinstance(by, Partitioning) else None
        if partitions and partitions.changed == set():
            partitions.remember(start.state.checkpoint.built_from)
            return Outcome(table.name, "unchanged")
        # Those in other partitions stay as they are.
        known, formats = partitions.among(live) if partitions else live, InferredFormats(start, afresh=True)
        plan = make_plan(partitions.narrowed(catalog) if partitions else catalog, table, stored, formats)
        batch = Batch(start, "replay" if replay else "refresh", from_nothing=not built or request.full_refresh)
        checkpoint = batch.checkpoint
        checkpoint.shape, checkpoint.built_from = Shape(kind=table.kind.value), fingerprint
        checkpoint.flows, checkpoint.unlabelled = {}, None
        formats.record(batch)

        def record(outcomes: Outcomes) -> None:
            result = outcomes.result
            batch.state.held_under = (
                fingerprint if result.still_open or _open_among(live) > _open_among(known) else None
            )
            batch.newly_open[plan.flow], batch.replayed = result.still_open, result if replay else None
            if built and (replay or request.full_refresh):
                sizes = {"before": {"rows": batch.counts.deleted}, "after": {"rows": batch.counts.written}}
                batch.audit("replay" if replay else "full_refresh", request.reason, asdict(result), None, **sizes)

        work = Work([plan], Earlier(), request, rejudge=ByContent(known, plan.layout.schema), partitions=partitions)
        outcome = run_batch(batch, engine, work, record)
    if partitions and not batch.contents.is_withheld:
        partitions.remember(fingerprint)
        outcome.notes += [partitions.note] if partitions.where else []
    elif isinstance(by, str) and not is_whole:
        outcome.notes.append(f"All its partitions are recomputed, as {by}.")
    return outcome


def _open_among(rows: pa.Table) -> int:
    return int(rows.filter(pc.field(c.STATUS) == "open").num_rows)
