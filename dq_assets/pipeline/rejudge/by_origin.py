"""The held rows of a streaming table, which are known again by their flow, their source row and their origin."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.matching import is_decided, is_kept_out, pair, sole_sources
from dq_assets.engines.duckdb.repairs import is_true, keys_in, replacing, with_repairs
from dq_assets.engines.split import Split
from dq_assets.engines.unconverted import under
from dq_assets.engines.verdicts import Judged, judge_repaired, verdict_column
from dq_assets.errors import ProjectError
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.lineage import Lineage, origin_columns, origin_ids
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.rejudge.base import Outcomes, Rejudge
from dq_assets.pipeline.rejudge.lost_decisions import LostDecisions
from dq_assets.pipeline.rejudge.outcomes import MetRows
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.strategies.base import Change
from dq_assets.sources.live_rows import read_live_rows
from dq_assets.spec import columns as c
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Casts
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import sql_name
from dq_assets.spec.values import conform_table
from dq_assets.storage import held
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.held import failed_rule
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.state import Unlabelled

_NO_SOURCES = held.HELD.empty_table().select([c.SOURCE_ROW_ID, c.ORIGIN_ROW_ID, c.SOURCE_FILE])


@dataclass(frozen=True)
class Reread:
    """What a flow reads of its source: the rows above a cursor."""

    source: Snapshot
    cursor: int
    is_whole: bool
    """Whether the flow starts from nothing, so that a row which it does not meet is no longer there."""
    has_new_ids: bool
    """Whether the source has been built again since the known rows were held."""
    again: IdSet = field(default_factory=IdSet)
    """The earlier rows that it reads too."""
    passed_over: IdSet = field(default_factory=IdSet)
    """The origins of the rows that it does not read, as they no longer count."""
    gone: IdSet = field(default_factory=IdSet)
    """The earlier rows that have been withdrawn."""


class ByOrigin(Rejudge):
    """Wherever origins are compared here, `_origin_row_id` stands for the bronze table as well."""

    def __init__(
        self,
        start: Start,
        known: pa.Table,
        kind: str,
        unlabelled: Unlabelled | None,
        rereads: Mapping[str, Reread] | None = None,
        present: np.ndarray | None = None,
        may_drop: bool = False,
    ) -> None:
        """An update or a refresh gives its `rereads`. A replay says whose source rows are `present`."""
        super().__init__(held.with_labels(known, unlabelled))
        self._start, self._kind, self._unlabelled, self._lineage = start, kind, unlabelled, Lineage(start.run)
        self._rereads, self._present, self._may_drop = rereads or {}, present, may_drop
        self._keyed = self._with_keys(self.known)
        self._met = MetRows(self.known)
        self._claimed = np.zeros(known.num_rows, bool)
        """Whether each known row has come back from its held values."""
        self._yielded: dict[str, list[np.ndarray]] = defaultdict(lambda: [np.empty(0, np.int64)])
        """By flow, the origins for which its query returned a row."""
        self._lost = LostDecisions(start, self._keyed)

    def origins(self, flow: str) -> pa.Array:
        """A refresh also looks out for rows that were decided upon in one flow, and now come through another."""
        is_watched = held.of_flow(self.known, flow) | (is_decided(self.known) & (self._kind == "refresh"))
        return pc.unique(self.known[c.ORIGIN_ROW_ID].filter(is_watched))

    def match(self, plan: Plan, judged: Judged, rows: pa.Table, is_view: bool) -> pa.Table:
        """A row that has `HELD_AS` is the quarantine's row with that id. The others are looked for there."""
        known, is_own = self.known, held.of_flow(self.known, plan.flow)
        # A row that a view lets by is met later, as the table's own.
        passing = rows.filter(pc.invert(_are_stopped(judged, rows))) if is_view else rows.slice(0, 0)
        rows = (rows.filter(_are_stopped(judged, rows)) if is_view else rows).sort_by(c.SOURCE_ROW_ID)
        keyed = self._with_keys(rows)
        self._yielded[plan.flow].append(keyed[c.ORIGIN_ROW_ID].to_numpy())
        of, may_be_known = self._pair(plan, keyed, is_own)
        if not is_view:
            doubtful = keyed.filter(may_be_known)
            self._lost.note_strangers(is_own, doubtful[c.ORIGIN_ROW_ID], _are_stopped(judged, doubtful))
        if not is_view and self._kind != "update":
            renamed = self._lost.note_renamed(plan.catalog.session, rows.schema)
            of[np.isin(of, np.flatnonzero(renamed))] = -1
        is_known = of >= 0
        strangers, rows, of = rows.filter(~is_known), rows.filter(is_known), of[is_known]
        repairs = known[c.REPAIRS].take(of)
        mended = rows if is_view or repairs.null_count == len(of) else _repaired(plan, judged, rows, repairs)
        numbers, stays_out = self._met.add(of, rows, mended), is_kept_out(known)[of]
        kept_out = rows.select([c.SOURCE_ROW_ID]).filter(stays_out)
        self.kept_out[plan.flow] = pa.concat_tables([self.kept_out.get(plan.flow, kept_out[:0]), kept_out])
        numbered = replacing(mended, {c.HELD_AS: pa.chunked_array([numbers])}).filter(~stays_out)
        return pa.concat_tables([passing, strangers, numbered]).sort_by(c.SOURCE_ROW_ID).combine_chunks()

    def count_excused(self, split: Split, stopped: pa.Table) -> Counter[str]:
        of = self._met.known_among(split, stopped)
        was, now = self.known.take(of[of >= 0]), stopped.filter(of >= 0)
        was_open = np.asarray(pc.equal(was[c.STATUS], "open"))
        return Counter(
            {rule: int(np.sum(was_open & failed_rule(was, rule) & failed_rule(now, rule))) for rule in split.stopping}
        )

    def close(self, batch: Batch, split: Split, change: Change, stopped: pa.Table) -> Outcomes:
        known, unmet = self.known, self._met.unmet
        sources = pc.fill_null(known[c.SOURCE_ROW_ID], 0).to_numpy().copy()
        if self._present is not None:
            # A source row is missing where a newer row with its key has replaced it.
            if_unmet, is_final = np.where(self._present, "filtered", "superseded").astype(object), unmet
        else:
            # These are of flows that have no source, or that a full refresh no longer has.
            if_unmet, is_final = np.full(known.num_rows, "superseded", object), unmet.copy()
            for flow, reread in self._rereads.items():
                own = held.of_flow(known, flow)
                if_unmet[own], sources[own] = self._where_unmet(flow, reread, own)
                if_unmet[own & are_in(known, reread.again, c.SOURCE_ROW_ID)] = "filtered"
                if (is_gone := own & are_in(known, reread.gone, c.SOURCE_ROW_ID)).any():
                    # Should its bronze row come back, it is known by that.
                    if_unmet[is_gone], sources[is_gone] = self._how_withdrawn(known.filter(is_gone)), 0
                is_left = is_gone | (own & are_in(known, reread.again, c.SOURCE_ROW_ID))
                batch.notes += _withdrawn_notes(known.filter(is_left & unmet), known.filter(~unmet))
                # An update sees only some of what a bronze row gives, and the row that is missed may yet come.
                is_final[own] &= reread.is_whole | are_in(
                    known.filter(own), reread.again | reread.gone, c.SOURCE_ROW_ID
                )
            for one in (one for one in self._start.table.flows if one.is_recomputed and self._kind == "update"):
                is_left = held.of_flow(known, one.name) & unmet
                batch.notes += _withdrawn_notes(known.filter(is_left), known.filter(~unmet))
        if self._kind == "refresh":
            self._note_moves()
        lost = self._lost.close(is_final, self._may_drop, is_replay=self._present is not None)
        return self._met.outcomes(batch, split, change, stopped, if_unmet, pa.array(sources, mask=sources == 0), lost)

    def _how_withdrawn(self, rows: pa.Table) -> np.ndarray:
        """The status for each of these known rows, once its source row is gone."""
        run, table, is_recalled = self._start.run, self._start.table, np.zeros(rows.num_rows, bool)
        for bronze in run.project.roots(table) if rows.num_rows else ():
            if (checkpoint := self._lineage.checkpoint(bronze.name)).recalled:
                is_its = np.asarray(pc.equal(rows[c.ORIGIN_TABLE], bronze.name)) if self._unlabelled else True
                is_recalled |= is_its & are_in(
                    rows, read_live_rows(run.lake, bronze, checkpoint).recalled, c.ORIGIN_ROW_ID
                )
        return np.where(is_recalled, "recalled", "superseded")

    def _note_moves(self) -> None:
        """A decision holds only in its own flow and, where that has no source, for the very same values."""
        known, origins = self.known, self._keyed[c.ORIGIN_ROW_ID].to_numpy()
        if self._unlabelled:
            self._lost.note_other_bronze(known)
        for flow in self._start.table.flows:
            is_own = held.of_flow(known, flow.name)
            has_moved = ~is_own & np.isin(origins, np.concatenate(self._yielded[flow.name]))
            self._lost.note(f'their bronze rows now come only through another flow, "{flow.name}"', has_moved)
            if flow.stream is None and flow.once:
                self._lost.note(f'the flow "{flow.name}" no longer gives rows with the same values', is_own)

    def _where_unmet(self, flow: str, reread: Reread, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The status and the source row of each of the flow's known rows, should it not have been met.

        It has a source row afterwards only if replaying that can repeat no other row.
        """
        known, table = self._keyed.filter(own), self._through(flow)
        found = self._sources_in(table, reread, known) if self._met.unmet[own].any() else _NO_SOURCES
        yielded = pa.array(np.concatenate(self._yielded[flow]))
        silent = found.filter(pc.invert(pc.is_in(found[c.ORIGIN_ROW_ID], yielded)))
        sources = sole_sources(known, silent if is_known_by_origin(self._start.run.project, table) else _NO_SOURCES)
        if reread.is_whole:
            is_present = pc.is_in(known[c.ORIGIN_ROW_ID], found[c.ORIGIN_ROW_ID].combine_chunks())
            is_present = np.asarray(is_present) & ~reread.passed_over.has(
                self.known[c.ORIGIN_ROW_ID].filter(own).to_numpy()
            )
            if_unmet = np.where(is_present, "filtered", self._how_withdrawn(self.known.filter(own)))
        else:
            if_unmet = np.where(sources.is_valid(), "filtered", "open")
        if reread.has_new_ids:
            self._lost.note_reloads(table, self.known, own)
        else:
            may_be_rejudged = pc.and_(is_true(known[c.ONE_OF_MANY]), pc.is_in(known[c.ORIGIN_ROW_ID], yielded))
            sources = pc.coalesce(sources, pc.if_else(may_be_rejudged, None, known[c.SOURCE_ROW_ID]))
        # Another writer's rows are in no source, and are replayed from their held values.
        is_foreign = pc.fill_null(known[c.SOURCE_ROW_ID], 0).to_numpy() < 0
        sources = pc.if_else(is_foreign, known[c.SOURCE_ROW_ID], sources)
        return np.where(is_foreign, "open", if_unmet), pc.fill_null(sources, 0).to_numpy()

    def _sources_in(self, table: Table, reread: Reread, known: pa.Table) -> pa.Table:
        """Those that have a known row's origin."""
        found, origins = [], pc.unique(known[c.ORIGIN_ROW_ID])
        columns = [*origin_columns(reread.source.schema), c.SOURCE_FILE]
        for rows in reread.source.scan(columns, f"{c.ROW_ID} > {reread.cursor}"):
            keys = pa.array(self._keys(table.streams[0].source, rows))
            sources = pa.record_batch([rows[c.ROW_ID], keys, rows[c.SOURCE_FILE]], _NO_SOURCES.schema)
            found.append(sources.filter(pc.is_in(keys, origins)))
        return pa.Table.from_batches(found, _NO_SOURCES.schema)

    def _pair(self, plan: Plan, rows: pa.Table, is_own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The known row that each is, and whether it is one of the `strangers` of `Pairs`."""
        known, project = self._keyed, self._start.run.project
        of = np.array(pc.fill_null(pc.index_in(rows[c.HELD_AS], known[c.ROW_ID].combine_chunks()), -1), np.int64)
        self._claimed[of[of >= 0]] = True
        others, sought, strangers = np.flatnonzero(is_own & ~self._claimed), of < 0, np.zeros(rows.num_rows, bool)
        if len(others) and sought.any():
            pairs = pair(
                plan.catalog.session,
                known.take(others),
                rows.filter(sought),
                plan.table.keys,
                is_known_by_origin(project, plan.table),
                with_siblings_above(self._start.run, plan.table, self._keys),
                partial(self._written, plan.flow),
            )
            of[sought], strangers[sought] = np.where(pairs.of < 0, -1, others[pairs.of]), pairs.strangers
        return of, strangers

    def _written(self, flow: str, keys: np.ndarray) -> pa.Table:
        # The table's own handle is busy with the write.
        start = self._start
        stored = start.run.lake.open(start.table.name) if len(keys) and start.built else None
        if stored is None:
            return _NO_SOURCES
        ids = self.known[c.ORIGIN_ROW_ID].to_numpy()[np.isin(self._keyed[c.ORIGIN_ROW_ID].to_numpy(), keys)]
        batches = stored.scan(where=f"{c.ORIGIN_ROW_ID} >= {ids.min()} AND {c.ORIGIN_ROW_ID} <= {ids.max()}")
        # The rebuild of a damaged table does without them, as that of a deleted one does.
        with suppress(*[Damaged] if start.fault else ()):
            found = [one.filter(np.isin(one[c.ORIGIN_ROW_ID].to_numpy(), ids)) for one in batches]
            rows = self._with_keys(held.with_labels(pa.Table.from_batches(found, stored.schema), self._unlabelled))
            return rows.filter(held.of_flow(rows, flow) & np.isin(rows[c.ORIGIN_ROW_ID].to_numpy(), keys))
        return _NO_SOURCES

    def _through(self, flow: str) -> Table:
        return next(one for one in self._start.table.by_flow if one.flows[0].name == flow)

    def _keys(self, table: str, rows: pa.Table | pa.RecordBatch) -> np.ndarray:
        """A table with no labels has one bronze table above it."""
        return self._lineage.keys(table, rows) if self._unlabelled else origin_ids(rows)

    def _with_keys(self, rows: pa.Table) -> pa.Table:
        if not self._unlabelled:
            return rows
        return replacing(rows, {c.ORIGIN_ROW_ID: pa.chunked_array([self._keys(self._start.table.name, rows)])})


def is_known_by_origin(project: Project, table: Table) -> bool:
    """Whether no two rows of the source of a table's one flow have the same origin."""
    return all(project.has_one_row_per_origin(project.tables[stream.source]) for stream in table.streams)


def with_siblings_above(run: Run, table: Table, keys: Callable[[str, pa.Table], np.ndarray]) -> np.ndarray:
    """The origins of lines that were repaired into several rows, and of rows held upstream as one of several."""
    found = [np.empty(0, np.int64)]
    for above in run.project.streaming_ancestors(table):
        if above.kind is not Kind.INGESTED:
            found.append(keys(above.name, held.read(run.lake, above, c.ONE_OF_MANY, [c.ORIGIN_ROW_ID, c.ORIGIN_TABLE])))
        elif (lines := run.lake.open(above.name)) and c.ORIGIN_ROW_ID in lines.schema.names:
            repaired = lines.read([c.ORIGIN_ROW_ID], f"{c.ORIGIN_ROW_ID} IS NOT NULL")
            origins, counts = np.unique(keys(above.name, repaired), return_counts=True)
            found.append(origins[counts > 1])
    return np.concatenate(found)


def _withdrawn_notes(rows: pa.Table, met: pa.Table) -> list[str]:
    """A row that was `met` may have inherited the repair of one of them."""
    repairs = Counter(rows[c.REPAIRS].drop_null().to_pylist()) - Counter(met[c.REPAIRS].drop_null().to_pylist())
    counts = {
        "Held rows that close, as their source rows were withdrawn or no longer give them": int(
            np.sum(rows[c.STATUS].to_numpy() == "open")
        ),
        "Repairs and corrections that apply to no row now, and stay on record": repairs.total(),
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count]


def _repaired(plan: Plan, judged: Judged, rows: pa.Table, repairs: pa.ChunkedArray) -> pa.Table:
    catalog, layout, table = plan.catalog.local, plan.layout, plan.table
    given = rows.append_column(c.REPAIRS, repairs)
    mended = with_repairs(catalog.session, given, catalog.project.forms_of(table)).drop_columns(c.REPAIRS)
    guarded = {rule.test.column.lower() for rule in table.rules if isinstance(rule.test, Casts)}
    for lowered, name in keys_in(catalog.session, mended[c.RAW]).items():
        if lowered not in guarded and not lowered.startswith(c.UNCONVERTED):
            raise ProjectError(
                f'A repair of "{name}" on {table.name} does not convert to its present type, '
                f"{sql_name(mended.field(name).type)}.",
                table.location,
                fix="Declare the column in schema=, which holds such a row until it is repaired again.",
            )
    verdicts = judge_repaired(catalog, under(table, judged.rules), layout, mended)
    columns = {
        verdict_column(at): pc.if_else(pc.is_valid(repairs), passed, mended[verdict_column(at)])
        for at, passed in enumerate(verdicts)
    }
    if c.HINTS in mended.column_names:
        columns[c.HINTS] = pc.if_else(pc.is_valid(mended[c.RAW]), mended[c.HINTS], None)
    return conform_table(replacing(mended, columns), rows.schema)


def _are_stopped(judged: Judged, rows: pa.Table) -> pa.ChunkedArray:
    stopping = [rows[verdict_column(at)] for at, rule in enumerate(judged.rules) if rule.action is not Action.WARN]
    return pc.invert(reduce(pc.and_, stopping, pa.chunked_array([pa.repeat(True, rows.num_rows)])))
