"""Rows that a streaming table judges again, followed from what its quarantine knows of them to how they end.

A replay and a full refresh both work through this, so that a repair, a discard or an expiry holds in either.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.judging import Judged, judge_repaired, verdict_column
from dq_assets.engines.pairing import pair
from dq_assets.engines.repairs import keys_in, replacing, with_repairs
from dq_assets.engines.session import BATCH_ROWS
from dq_assets.errors import ProjectError
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Casts
from dq_assets.spec.types import sql_name, union
from dq_assets.spec.values import conform, conform_table
from dq_assets.update import held
from dq_assets.update.commit import Batch
from dq_assets.update.fates import Fates, Met
from dq_assets.update.plans import Plan
from dq_assets.update.splitting import Splitter

_WORKING = pa.schema([(c.RAW, pa.string()), (c.HELD_AS, pa.int64())])


class Reunion:
    def __init__(self, batch: Batch, plan: Plan, known: pa.Table, splitter: Splitter) -> None:
        """`known` are the quarantine's rows that may be met. The splitter has its `number` already."""
        self._batch, self._plan, self._known, self._splitter = batch, plan, known, splitter
        self._origins = pc.unique(known[c.ORIGIN_ROW_ID])
        self._is_kept_out = np.isin(known[c.STATUS].to_numpy(), held.KEPT_OUT_STATUSES)
        self.fates = Fates(batch, known, held.quarantine_schema(plan.schema))
        if known.num_rows:
            assert splitter.number is not None
            splitter.number, splitter.on_dropped = self._numbering(splitter.number), self.fates.on_dropped
            splitter.is_held_for = self.fates.is_held_for

    def split_views(self) -> None:
        for view in self._plan.views:
            judged = self._joined(view.judged, is_view=True) if view.in_ledger else view.judged
            self._splitter.split_view(judged, view.in_ledger, view.can_hold)

    def joined(self, judged: Judged) -> Judged:
        """With repairs applied, and without the rows that were discarded or have expired.

        A row that has `HELD_AS` is the quarantine's row with that id. The others are looked for there.
        """
        return self._joined(judged, is_view=False)

    def _joined(self, judged: Judged, is_view: bool) -> Judged:
        if not self._known.num_rows:
            return judged
        schema = union(judged.schema, _WORKING)

        def batches() -> Iterator[pa.RecordBatch]:
            familiar = []
            for rows in (conform(rows, schema) for rows in judged.batches):
                may_be_known = pc.is_in(rows[c.ORIGIN_ROW_ID], self._origins)
                if is_view:
                    may_be_known = pc.and_(may_be_known, _are_stopped(judged, rows))
                if may_be_known.true_count:
                    familiar.append(rows.filter(may_be_known))
                    rows = rows.filter(pc.invert(may_be_known))
                yield rows
            if familiar:
                yield from self._met(pa.Table.from_batches(familiar, schema), is_view).to_batches(BATCH_ROWS)

        return replace(judged, schema=schema, batches=batches())

    def _met(self, rows: pa.Table, is_view: bool) -> pa.Table:
        known, rows = self._known, rows.sort_by(c.SOURCE_ROW_ID)
        of = self._pair(rows)
        is_known = of >= 0
        strangers, rows, of = rows.filter(~is_known), rows.filter(is_known), of[is_known]
        repairs = known[c.REPAIRS].take(of)
        mended = rows if is_view or repairs.null_count == len(of) else self._repaired(rows, repairs)
        numbers = self.fates.meet(Met(of, rows, mended))
        stays_out = self._is_kept_out[of]
        self._splitter.keep_out(rows.filter(stays_out))
        judged = replacing(mended, {c.HELD_AS: pa.chunked_array([numbers])}).filter(~stays_out)
        return pa.concat_tables([strangers, judged]).sort_by(c.SOURCE_ROW_ID).combine_chunks()

    def _pair(self, rows: pa.Table) -> np.ndarray:
        known, project, table = self._known, self._batch.start.run.project, self._batch.start.table
        of = np.array(pc.fill_null(pc.index_in(rows[c.HELD_AS], known[c.ROW_ID].combine_chunks()), -1), np.int64)
        others, sought = np.flatnonzero(np.isin(np.arange(known.num_rows), of, invert=True)), of < 0
        if len(others) and sought.any():
            by_origin = all(project.streams[above.name].one_to_one for above in project.chain(table)[1:-1])
            found = pair(self._plan.catalog.session, known.take(others), rows.filter(sought), table.keys, by_origin)
            of[sought] = np.where(found < 0, -1, others[found])
        return of

    def _repaired(self, rows: pa.Table, repairs: pa.ChunkedArray) -> pa.Table:
        catalog, layout, table = self._plan.catalog, self._plan.layout, self._batch.start.table
        given = rows.append_column(c.REPAIRS, repairs)
        mended = with_repairs(catalog.session, given, catalog.project.forms_of(table)).drop_columns(c.REPAIRS)
        guarded = {rule.test.column.lower() for rule in table.rules if isinstance(rule.test, Casts)}
        for lowered, name in keys_in(catalog.session, mended[c.RAW]).items():
            if lowered not in guarded:
                raise ProjectError(
                    f'A repair of "{name}" on {table.name} does not convert to its present type, '
                    f"{sql_name(mended.field(name).type)}. Declare the column in schema=, which holds such a row "
                    "until it is repaired again.",
                    table.location,
                )
        verdicts = judge_repaired(catalog, table, layout, mended)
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


def _are_stopped(judged: Judged, rows: pa.RecordBatch) -> pa.Array:
    """A row that a view lets by is met later, as the table's own."""
    stopping = [rows[verdict_column(at)] for at, rule in enumerate(judged.rules) if rule.action is not Action.WARN]
    return pc.invert(reduce(pc.and_, stopping, pa.repeat(True, rows.num_rows)))
