"""One batch on a cluster, from its query to its commit."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from dq_assets.engines.duckdb.keys import Earlier
from dq_assets.engines.spark.across_rows import judge_on_cluster
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.session import Frame, conformed
from dq_assets.engines.unconverted import under
from dq_assets.engines.verdicts import Judged
from dq_assets.pipeline.cluster import numbering
from dq_assets.pipeline.cluster.splitting import ClusterSplitter
from dq_assets.pipeline.cluster.writing import choose_winners, write_files
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.rejudge import Reunion
from dq_assets.pipeline.runs import Outcome
from dq_assets.pipeline.splitting import Splitter
from dq_assets.spec import columns as c
from dq_assets.spec.rules import References, Unique
from dq_assets.spec.types import union
from dq_assets.spec.values import conform


class ClusterBatch:
    def __init__(self, batch: Batch, plan: Plan, splitter: Splitter, reunion: Reunion | None = None) -> None:
        """A materialized view has no `reunion`."""
        assert isinstance(plan.catalog, ClusterCatalog)
        self._batch, self._plan, self._catalog, self._cluster = batch, plan, plan.catalog, plan.catalog.cluster
        self._streams, self._reunion = reunion is not None, reunion if reunion and len(reunion.origins) else None
        self._tally = splitter
        self._splitter = ClusterSplitter(batch, self._cluster, splitter, self._reunion.fates if self._reunion else None)

    def write(self, earlier: Earlier, finish: Callable[[], None], restarted: Judged | None = None) -> Outcome:
        """`restarted` are held rows that this machine has judged."""
        batch, plan, splitter = self._batch, self._plan, self._splitter
        table = under(batch.start.table, plan.judged.rules)
        batch.make_table(plan.stored_schema)
        for view in plan.views:
            rows = numbering.computed(self._cluster, view.judged)
            if view.in_ledger:
                splitter.split(self._numbered(self._joined(rows, view.judged, True)), view.judged.rules, is_view=True)
            else:
                splitter.count(rows, view.judged.rules)
            self._tally.end_view(view.judged.rules, view.can_hold)
        rows = numbering.computed(self._cluster, plan.judged)
        rows = self._joined(rows, plan.judged, False, restarted)
        judged = judge_on_cluster(self._catalog, table, self._numbered(rows), plan.layout, earlier)
        good, replacing = splitter.split(judged, table.rules), None
        batch.start.run.progress(table.name, f"{batch.counts.rows_in:,} rows")
        self._tally.refuse_failures()
        if self._tally.counts_sources:
            self._tally.source_count = splitter.count_sources()
        splitter.stage_held()
        if self._reunion:
            list(self._reunion.fates.passing(self._met_among(good)))
        if table.keys:
            good, replacing = choose_winners(batch, plan, good, earlier)
        for met in self._met_among(good):
            assert self._reunion is not None
            self._reunion.fates.on_written(met)
        return write_files(batch, plan, good, earlier.rows, finish, replacing)

    def _joined(self, rows: Frame, judged: Judged, is_view: bool, restarted: Judged | None = None) -> Frame:
        """The rows that the quarantine may know come here, to be matched and repaired, and then go back."""
        if not (reunion := self._reunion):
            return rows
        cluster, origins = self._cluster, self._cluster.lend(pa.table({"_dq_origin": reunion.origins}))
        joined = f"{rows.name} r LEFT {{}} JOIN {origins} o ON r.{c.ORIGIN_ROW_ID} = o._dq_origin"
        familiar = cluster.fetch(joined.format("SEMI"), rows.schema)
        familiar = familiar.sort_by([(c.ARRIVAL, "ascending"), (c.POSITION, "ascending")])
        schema = union(judged.schema, restarted.schema) if restarted else judged.schema
        batches = (conform(one, schema) for one in chain(familiar.to_batches(), restarted.batches if restarted else ()))
        met = reunion.joined(replace(judged, schema=schema, batches=batches), is_view)
        back = pa.Table.from_batches(list(met.batches), met.schema)
        back = back.append_column(c.ARRIVAL, back[c.SOURCE_ROW_ID])
        back = back.append_column(c.POSITION, pa.array(np.arange(-back.num_rows, 0)))
        schema = numbering.with_positions(met.schema)
        sql = (
            f"SELECT {conformed(rows.schema, schema)} FROM {joined.format('ANTI')} "
            f"UNION ALL SELECT * FROM {cluster.lend(back)}"
        )
        return Frame(cluster.view(sql), schema, rows.count - familiar.num_rows + back.num_rows)

    def _numbered(self, rows: Frame) -> Frame:
        if not self._streams:
            needs_order = any(isinstance(rule.test, Unique | References) for rule in self._batch.start.table.rules)
            return numbering.in_order(self._cluster, rows, 0, are_ids=False) if needs_order else rows
        if (shift := self._tally.shift) is not None:
            rows = numbering.shifted(self._cluster, rows, shift)
        else:
            rows = numbering.in_order(self._cluster, rows, self._batch.position.next_row_id, are_ids=True)
            self._batch.position.next_row_id += rows.count
        for met in self._met_among(rows):
            assert self._reunion is not None
            self._reunion.fates.on_numbered(met[c.HELD_AS], met[c.ROW_ID])
        return rows

    def _met_among(self, rows: Frame) -> list[pa.RecordBatch]:
        """The ids of those that the quarantine knows."""
        if not self._reunion:
            return []
        ids = pa.schema([rows.schema.field(c.HELD_AS), rows.schema.field(c.ROW_ID)])
        return list(self._cluster.fetch(f"{rows.name} WHERE {c.HELD_AS} IS NOT NULL", ids).to_batches())
