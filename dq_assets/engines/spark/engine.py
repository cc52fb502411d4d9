"""The stages of a batch on a Spark cluster, where the rows stay in Parquet files from one stage to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import MATCHED, Added, Earlier, Engine, Latest, Order, Withdrawn, ranking_columns
from dq_assets.engines.layout import Layout
from dq_assets.engines.spark.across_rows import judge_on_cluster
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.files import WithdrawnOnCluster, write_files
from dq_assets.engines.spark.keys import WINNER, ClusterVersions
from dq_assets.engines.spark.session import Cluster, Frame, conformed, listed
from dq_assets.engines.spark.split import ClusterSplitter, JudgedFrame
from dq_assets.engines.split import Splitting, id_columns, ids_of
from dq_assets.engines.unconverted import under
from dq_assets.engines.verdicts import Judged
from dq_assets.spec.columns import ARRIVAL, DELETES, ORIGIN_ROW_ID, POSITION, ROW_ID, SOURCE_FILE, SOURCE_ROW_ID
from dq_assets.spec.tables import Table
from dq_assets.spec.types import union
from dq_assets.spec.values import conform_table
from dq_assets.sql.spark.quoting import ident
from dq_assets.storage.delta.row_ids import RowIds
from dq_assets.storage.delta.table import Snapshot

_POSITION, _BUCKET = pa.field(POSITION, pa.int64()), 1 << 20


@dataclass(frozen=True)
class ClusterEngine(Engine[JudgedFrame]):
    catalog: ClusterCatalog
    shows_rows: ClassVar[bool] = False

    @property
    def _cluster(self) -> Cluster:
        return self.catalog.cluster

    def compute(self, judged: Judged) -> JudgedFrame:
        """The positions only order the rows of one arrival. In Sail, two tasks may give the same."""
        if not judged.sql:
            return JudgedFrame(self._lent(pa.Table.from_batches(list(judged.batches), judged.schema)), judged.rules)
        sql = f"SELECT *, monotonically_increasing_id() AS {POSITION} FROM ({judged.sql})"
        return JudgedFrame(self._cluster.save(sql, judged.schema.append(_POSITION), judged.subject), judged.rules)

    def divert(self, rows: JudgedFrame, origins: pa.Array, through: Callable[[pa.Table], pa.Table]) -> JudgedFrame:
        frame, wanted = rows.frame, self._cluster.lend(pa.table({"_dq_origin": origins}))
        joined = f"{frame.name} r LEFT {{}} JOIN {wanted} o ON r.{ORIGIN_ROW_ID} = o._dq_origin"
        diverted = self._cluster.fetch(joined.format("SEMI"), frame.schema)
        diverted = diverted.sort_by([(ARRIVAL, "ascending"), (POSITION, "ascending")]).drop_columns(POSITION)
        diverted = conform_table(diverted, union(diverted.schema, MATCHED))
        others = self._cluster.view(f"SELECT {listed(frame.schema, 'r')} FROM {joined.format('ANTI')}")
        back = self._lent(through(diverted) if diverted.num_rows else diverted)
        return replace(rows, frame=self._union([Frame(others, frame.schema, frame.count - diverted.num_rows), back]))

    def gather(self, parts: Sequence[JudgedFrame], order: Order) -> JudgedFrame:
        rows = self._union([part.frame for part in parts])
        own = pa.schema([field for field in rows.schema if field.name != POSITION])
        if order is Order.ARRIVALS_DIFFER:
            name = self._cluster.view(f"SELECT {listed(own)}, {ARRIVAL} AS {POSITION} FROM {rows.name}")
            rows = Frame(name, own.append(_POSITION), rows.count)
        elif order is Order.BY_ARRIVAL:
            rows = self._in_order(rows, own)
        return JudgedFrame(rows, parts[0].rules)

    def judge_across_rows(self, table: Table, rows: JudgedFrame, layout: Layout, earlier: Earlier) -> JudgedFrame:
        return replace(
            rows, frame=judge_on_cluster(self.catalog, under(table, rows.rules), rows.frame, layout, earlier)
        )

    def number(self, rows: JudgedFrame, ids: RowIds | None) -> JudgedFrame:
        frame = rows.frame
        own = f"{POSITION} + {ids.take(frame.count)}L" if ids else ARRIVAL
        name = self._cluster.view(f"SELECT *, {own} AS {ROW_ID} FROM {frame.name}")
        return replace(rows, frame=Frame(name, frame.schema.append(pa.field(ROW_ID, pa.int64())), frame.count))

    def splitter(self, splitting: Splitting) -> ClusterSplitter:
        return ClusterSplitter(self._cluster, splitting)

    def latest(self, table: Table, rows: JudgedFrame, layout: Layout, earlier: Earlier) -> Latest[JudgedFrame]:
        cluster, good, ids = self._cluster, rows.frame, id_columns(rows.frame.schema)
        ranked = pa.schema([good.schema.field(name) for name in ranking_columns(table, layout)])
        superseded, deletes, withdrawn = ranked.empty_table(), ranked.empty_table(), None
        ids = ids.remove(ids.get_field_index(SOURCE_ROW_ID))
        gone = ids.append(good.schema.field(DELETES)).empty_table()
        versions = ClusterVersions(self.catalog, table, layout, good.name, good.schema, earlier)
        if good.count and (contested := versions.contested()).count:
            joined = f"{good.name} g LEFT {{}} JOIN {contested.name} s ON g.{POSITION} = s.{{}}"
            superseded = cluster.fetch(f"(SELECT g.* FROM {joined.format('SEMI', POSITION)})", ranked)
            pairs = f"{good.name} g JOIN {contested.name} s ON g.{POSITION} = s.{WINNER}"
            gone = cluster.fetch(f"(SELECT {listed(ids, 's')}, g.{DELETES} FROM {pairs})", gone.schema)
            if gone.num_rows:
                keys, winners = (
                    [*map(layout.spelling, table.keys)],
                    f"(SELECT g.* FROM {joined.format('SEMI', WINNER)})",
                )
                withdrawn = WithdrawnOnCluster(gone[ROW_ID], keys, ranked.empty_table().select(keys), winners)
            name = cluster.view(f"SELECT g.* FROM {joined.format('ANTI', POSITION)}")
            good = Frame(name, good.schema, good.count - superseded.num_rows)
        newest = partial(self._with_first_keys, good, ranked.append(good.schema.field(SOURCE_FILE)))
        if good.count and table.apply_as_deletes:
            deletes = cluster.fetch(f"{good.name} WHERE {DELETES}", ranked)
            name = cluster.view(f"SELECT * FROM {good.name} WHERE NOT {DELETES}")
            good = Frame(name, good.schema, good.count - deletes.num_rows)
        # The ledger knows no other writer's rows.
        own = gone.filter(gone[ROW_ID].is_valid()).sort_by(ROW_ID)
        return Latest(
            rows=replace(rows, frame=good),
            superseded=superseded.sort_by(ROW_ID),
            deletes=deletes.sort_by(ROW_ID),
            newest=newest,
            replaced=ids_of(own.filter(pc.invert(own[DELETES]))),
            deleted=ids_of(own.filter(own[DELETES])),
            withdrawn=withdrawn,
        )

    def write(
        self,
        rows: JudgedFrame,
        schema: pa.Schema,
        partitions: Sequence[str],
        stored: Snapshot | None,
        gone: Withdrawn | None,
    ) -> Added:
        return write_files(self.catalog, rows.frame, schema, partitions, stored, gone)

    def _with_first_keys(self, rows: Frame, wanted: pa.Schema, values: pa.Array) -> pa.Table:
        lent = self._cluster.lend(pa.table({"_dq_value": values}))
        return self._cluster.fetch(
            f"{rows.name} r LEFT SEMI JOIN {lent} v ON r.{ident(wanted.names[0])} = v._dq_value", wanted
        )

    def _lent(self, rows: pa.Table) -> Frame:
        rows = rows.append_column(_POSITION, pa.array(np.arange(-rows.num_rows, 0)))
        return Frame(self._cluster.lend(rows), rows.schema, rows.num_rows)

    def _union(self, parts: Sequence[Frame]) -> Frame:
        if len(parts) == 1:
            return parts[0]
        schema = reduce(union, (part.schema for part in parts))
        sql = " UNION ALL ".join(f"SELECT {conformed(part.schema, schema)} FROM {part.name}" for part in parts)
        return Frame(self._cluster.view(sql), schema, sum(part.count for part in parts))

    def _in_order(self, rows: Frame, own: pa.Schema) -> Frame:
        """Positions from 0, with no gap. Each bucket of arrivals is sorted apart, so that no task has all the rows."""
        cluster, bucket = self._cluster, f"greatest(coalesce({ARRIVAL}, 0), -1) DIV {_BUCKET}"
        sizes = cluster.read(f"SELECT {bucket} AS _dq_bucket, count(*) AS n FROM {rows.name} GROUP BY 1")
        sizes = sizes.sort_by("_dq_bucket")
        counts = sizes["n"].to_numpy()
        starts = cluster.lend(sizes.select([0]).append_column("_dq_start", pa.array(np.cumsum(counts) - counts)))
        place = f"_dq_start - 1 + row_number() OVER (PARTITION BY _dq_bucket ORDER BY {ARRIVAL}, {POSITION})"
        joined = f"{rows.name} JOIN {starts} ON _dq_bucket = {bucket}"
        sql = f"SELECT {listed(own)}, CAST({place} AS BIGINT) AS {POSITION} FROM {joined}"
        return cluster.save(sql, own.append(_POSITION))
