"""Rows that a streaming table judges again, followed from what its quarantine knows of them to how they end.

A replay and a full refresh both work through this, so that a repair, a discard or an expiry holds in either.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.matching import is_kept_out, pair, sole_sources
from dq_assets.engines.duckdb.repairs import is_true, keys_in, replacing, with_repairs
from dq_assets.engines.duckdb.session import BATCH_ROWS
from dq_assets.engines.unconverted import under
from dq_assets.engines.verdicts import Judged, judge_repaired, verdict_column
from dq_assets.errors import ProjectError
from dq_assets.pipeline.commit import Batch, Start
from dq_assets.pipeline.decisions import LostDecisions
from dq_assets.pipeline.outcomes import Fates, Met, Settled
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.splitting import Splitter
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Casts
from dq_assets.spec.types import sql_name, union
from dq_assets.spec.values import conform, conform_table
from dq_assets.storage import held
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.table import Snapshot

_WORKING = pa.schema([(c.RAW, pa.string()), (c.HELD_AS, pa.int64())])
_NO_SOURCES = held.HELD.empty_table().select([c.SOURCE_ROW_ID, c.ORIGIN_ROW_ID, c.SOURCE_FILE])


class Reunion:
    def __init__(self, batch: Batch, plan: Plan, known: pa.Table, splitter: Splitter) -> None:
        """`known` are the quarantine's rows that may be met. The splitter has its `number` already."""
        self._batch, self._plan, self._known, self._splitter = batch, plan, known, splitter
        self.origins = pc.unique(known[c.ORIGIN_ROW_ID])
        self._is_kept_out = is_kept_out(known)
        self._yielded = [np.empty(0, np.int64)]
        """Those of the origins for which the query returned a row."""
        project, table = batch.start.run.project, batch.start.table
        self._by_origin = all(project.streams[above.name].one_to_one for above in project.chain(table)[1:-1])
        self._lost = LostDecisions(batch.start, known)
        self.fates = Fates(batch, known, held.quarantine_schema(plan.schema))
        if known.num_rows:
            assert splitter.number is not None
            splitter.number, splitter.on_dropped = self._numbering(splitter.number), self.fates.on_dropped
            splitter.is_held_for = self.fates.is_held_for

    def split_views(self) -> None:
        for view in self._plan.views:
            judged = self._joined(view.judged, is_view=True) if view.in_ledger else view.judged
            self._splitter.split_view(judged, view.in_ledger, view.can_hold)

    def joined(self, judged: Judged, is_view: bool = False) -> Judged:
        """With repairs applied, and without the rows that were discarded or have expired.

        A row that has `HELD_AS` is the quarantine's row with that id. The others are looked for there.
        """
        return self._joined(judged, is_view)

    def settle_replay(self, if_unmet: np.ndarray) -> Settled:
        lost = self._lost.settle(self.fates.unmet, may_drop=False, is_replay=True)
        return self.fates.settle(self._plan.catalog.session, if_unmet, self._known[c.SOURCE_ROW_ID], lost)

    def settle_update(
        self, source: Snapshot, cursor: int, is_rebuild: bool, has_new_source: bool, may_drop: bool
    ) -> Settled:
        """Settles a batch that has read the source's rows above the cursor.

        A row that was not met has a source row afterwards only if replaying that can repeat no other row.
        """
        known, session = self._known, self._plan.catalog.session
        found = self._sources_in(source, cursor) if self.fates.unmet.any() else _NO_SOURCES
        yielded = pa.array(np.concatenate(self._yielded))
        silent = found.filter(pc.invert(pc.is_in(found[c.ORIGIN_ROW_ID], yielded)))
        sources = sole_sources(known, silent if self._by_origin else _NO_SOURCES)
        if is_rebuild:
            is_present = pc.is_in(known[c.ORIGIN_ROW_ID], found[c.ORIGIN_ROW_ID].combine_chunks())
            if_unmet = np.where(is_present, "filtered", "superseded")
        else:
            if_unmet = np.where(sources.is_valid(), "filtered", "open")
        if not has_new_source:
            may_be_rejudged = pc.and_(is_true(known[c.ONE_OF_MANY]), pc.is_in(known[c.ORIGIN_ROW_ID], yielded))
            sources = pc.coalesce(sources, pc.if_else(may_be_rejudged, None, known[c.SOURCE_ROW_ID]))
        # Another writer's rows are in no source, and are replayed from their held values.
        is_foreign = known[c.ORIGIN_ROW_ID].to_numpy() < 0
        if_unmet, sources = (
            np.where(is_foreign, "open", if_unmet),
            pc.if_else(is_foreign, known[c.SOURCE_ROW_ID], sources),
        )
        if has_new_source and known.num_rows:
            self._lost.note_reload()
        # An update sees only some of what a bronze row gives, and the row that is missed may yet come.
        lost = self._lost.settle(self.fates.unmet & is_rebuild, may_drop, is_replay=False)
        return self.fates.settle(session, if_unmet.astype(object), sources, lost)

    def _sources_in(self, source: Snapshot, cursor: int) -> pa.Table:
        """Those that have a known row's origin."""
        ids = [name for name in (c.ORIGIN_ROW_ID, c.ROW_ID) if name in source.schema.names]
        found = []
        for rows in source.scan([*ids, c.SOURCE_FILE], f"{c.ROW_ID} > {cursor}"):
            origins = pc.coalesce(*rows.select(ids).columns)
            sources = pa.record_batch([rows[c.ROW_ID], origins, rows[c.SOURCE_FILE]], _NO_SOURCES.schema)
            found.append(sources.filter(pc.is_in(origins, self.origins)))
        return pa.Table.from_batches(found, _NO_SOURCES.schema)

    def _joined(self, judged: Judged, is_view: bool) -> Judged:
        if not self._known.num_rows:
            return judged
        schema = union(judged.schema, _WORKING)

        def batches() -> Iterator[pa.RecordBatch]:
            familiar = []
            for rows in (conform(rows, schema) for rows in judged.batches):
                may_be_known = pc.is_in(rows[c.ORIGIN_ROW_ID], self.origins)
                if is_view:
                    may_be_known = pc.and_(may_be_known, _are_stopped(judged, rows))
                if may_be_known.true_count:
                    familiar.append(rows.filter(may_be_known))
                    rows = rows.filter(pc.invert(may_be_known))
                yield rows
            if familiar:
                yield from self._met(judged, pa.Table.from_batches(familiar, schema), is_view).to_batches(BATCH_ROWS)

        return replace(judged, schema=schema, batches=batches())

    def _met(self, judged: Judged, rows: pa.Table, is_view: bool) -> pa.Table:
        known, rows = self._known, rows.sort_by(c.SOURCE_ROW_ID)
        self._yielded.append(rows[c.ORIGIN_ROW_ID].to_numpy())
        of, may_be_known = self._pair(rows)
        if not is_view:
            doubtful = rows.filter(may_be_known)
            self._lost.note_strangers(
                doubtful[c.ORIGIN_ROW_ID],
                pa.chunked_array([_are_stopped(judged, one) for one in doubtful.to_batches()], pa.bool_()),
            )
        if not is_view and self._batch.kind != "update":
            renamed = self._lost.note_renamed(self._plan.catalog.session, rows.schema)
            of[np.isin(of, np.flatnonzero(renamed))] = -1
        is_known = of >= 0
        strangers, rows, of = rows.filter(~is_known), rows.filter(is_known), of[is_known]
        repairs = known[c.REPAIRS].take(of)
        mended = rows if is_view or repairs.null_count == len(of) else self._repaired(rows, repairs)
        numbers = self.fates.meet(Met(of, rows, mended))
        stays_out = self._is_kept_out[of]
        self._splitter.keep_out(rows.filter(stays_out))
        numbered = replacing(mended, {c.HELD_AS: pa.chunked_array([numbers])}).filter(~stays_out)
        return pa.concat_tables([strangers, numbered]).sort_by(c.SOURCE_ROW_ID).combine_chunks()

    def _pair(self, rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The known row that each is, and whether it is one of the `strangers` of `Pairs`."""
        known, session, keys = self._known, self._plan.catalog.session, self._batch.start.table.keys
        of = np.array(pc.fill_null(pc.index_in(rows[c.HELD_AS], known[c.ROW_ID].combine_chunks()), -1), np.int64)
        others, sought = np.flatnonzero(np.isin(np.arange(known.num_rows), of, invert=True)), of < 0
        strangers = np.zeros(rows.num_rows, bool)
        if len(others) and sought.any():
            had_siblings = with_siblings_above(self._batch.start)
            pairs = pair(
                session, known.take(others), rows.filter(sought), keys, self._by_origin, had_siblings, self._written
            )
            of[sought], strangers[sought] = np.where(pairs.of < 0, -1, others[pairs.of]), pairs.strangers
        return of, strangers

    def _written(self, origins: np.ndarray) -> pa.Table:
        # The table's own handle is busy with the write.
        start = self._batch.start
        stored = start.run.lake.open(start.table.name) if len(origins) and start.built else None
        if stored is None:
            return _NO_SOURCES
        wanted = pa.array(np.unique(origins))
        batches = stored.scan(where=f"{c.ORIGIN_ROW_ID} >= {wanted[0]} AND {c.ORIGIN_ROW_ID} <= {wanted[-1]}")
        # The rebuild of a damaged table does without them, as that of a deleted one does.
        with suppress(*[Damaged] if start.fault else ()):
            found = [one.filter(pc.is_in(one[c.ORIGIN_ROW_ID], wanted)) for one in batches]
            return pa.Table.from_batches(found, stored.schema)
        return _NO_SOURCES

    def _repaired(self, rows: pa.Table, repairs: pa.ChunkedArray) -> pa.Table:
        catalog, layout, table = self._plan.catalog.local, self._plan.layout, self._batch.start.table
        given = rows.append_column(c.REPAIRS, repairs)
        mended = with_repairs(catalog.session, given, catalog.project.forms_of(table)).drop_columns(c.REPAIRS)
        guarded = {rule.test.column.lower() for rule in table.rules if isinstance(rule.test, Casts)}
        for lowered, name in keys_in(catalog.session, mended[c.RAW]).items():
            if lowered not in guarded and not lowered.startswith(c.UNCONVERTED):
                raise ProjectError(
                    f'A repair of "{name}" on {table.name} does not convert to its present type, '
                    f"{sql_name(mended.field(name).type)}. Declare the column in schema=, which holds such a row "
                    "until it is repaired again.",
                    table.location,
                )
        verdicts = judge_repaired(catalog, under(table, self._plan.judged.rules), layout, mended)
        columns = {
            verdict_column(at): pc.if_else(pc.is_valid(repairs), passed, mended[verdict_column(at)])
            for at, passed in enumerate(verdicts)
        }
        if c.HINTS in mended.column_names:
            columns[c.HINTS] = pc.if_else(pc.is_valid(mended[c.RAW]), mended[c.HINTS], None)
        return conform_table(replacing(mended, columns), rows.schema)

    def _numbering(self, number: Callable[[pa.RecordBatch], pa.Array]) -> Callable[[pa.RecordBatch], pa.Array]:
        def numbered(rows: pa.RecordBatch) -> pa.Array:
            ids = number(rows)
            self.fates.on_numbered(rows[c.HELD_AS], ids)
            return ids

        return numbered


def with_siblings_above(start: Start) -> np.ndarray:
    """The origins of lines that were repaired into several rows, and of rows held upstream as one of several."""
    lake, (bronze, *between, _) = start.run.lake, start.run.project.chain(start.table)
    found = [np.empty(0, np.int64)]
    if (lines := lake.open(bronze.name)) and c.ORIGIN_ROW_ID in lines.schema.names:
        ids = lines.read([c.ORIGIN_ROW_ID], f"{c.ORIGIN_ROW_ID} IS NOT NULL")[0].to_numpy()
        origins, counts = np.unique(ids, return_counts=True)
        found.append(origins[counts > 1])
    found += [held.read(lake, table, c.ONE_OF_MANY, [c.ORIGIN_ROW_ID])[0].to_numpy() for table in between]
    return np.concatenate(found)


def _are_stopped(judged: Judged, rows: pa.RecordBatch) -> pa.Array:
    """A row that a view lets by is met later, as the table's own."""
    stopping = [rows[verdict_column(at)] for at, rule in enumerate(judged.rules) if rule.action is not Action.WARN]
    return pc.invert(reduce(pc.and_, stopping, pa.repeat(True, rows.num_rows)))
