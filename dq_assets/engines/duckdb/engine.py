"""The stages of a batch in DuckDB and Arrow. Rows stream through them, and are spooled only where a stage needs all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import (
    MATCHED,
    Added,
    Earlier,
    Engine,
    Latest,
    Order,
    Withdrawn,
    ranking_columns,
    with_first_keys,
)
from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.across_rows import judge_whole_batch
from dq_assets.engines.duckdb.keys import Versions
from dq_assets.engines.duckdb.session import BATCH_ROWS
from dq_assets.engines.duckdb.split import DuckDbSplitter
from dq_assets.engines.layout import Layout
from dq_assets.engines.split import Splitting, ids_of
from dq_assets.engines.verdicts import Judged
from dq_assets.spec.columns import ARRIVAL, DELETES, ORIGIN_ROW_ID, PROVENANCE, ROW_ID, SOURCE_FILE
from dq_assets.spec.tables import Table
from dq_assets.spec.types import union
from dq_assets.spec.values import conform, most_of
from dq_assets.storage.delta.row_ids import RowIds
from dq_assets.storage.delta.table import Snapshot


@dataclass(frozen=True)
class DuckDbEngine(Engine[Judged]):
    catalog: Catalog
    shows_rows: ClassVar[bool] = True

    def compute(self, judged: Judged) -> Judged:
        return judged

    def divert(self, rows: Judged, origins: pa.Array, through: Callable[[pa.Table], pa.Table]) -> Judged:
        schema = union(rows.schema, MATCHED)

        def batches() -> Iterator[pa.RecordBatch]:
            diverted = []
            for batch in (conform(batch, schema) for batch in rows.batches):
                if (is_diverted := pc.is_in(batch[ORIGIN_ROW_ID], origins)).true_count:
                    diverted.append(batch.filter(is_diverted))
                    batch = batch.filter(pc.invert(is_diverted))
                yield batch
            # The query has ended, so the session is free again.
            if diverted:
                yield from through(pa.Table.from_batches(diverted, schema)).to_batches(BATCH_ROWS)

        return replace(rows, schema=schema, batches=batches())

    def gather(self, parts: Sequence[Judged], order: Order) -> Judged:
        if len(parts) == 1:
            return parts[0]
        schema = reduce(union, (part.schema for part in parts))
        batches = (conform(batch, schema) for part in parts for batch in part.batches)
        pending = sorted({at for part in parts for at in part.pending})
        return replace(parts[0], schema=schema, batches=batches, pending=pending)

    def judge_across_rows(self, table: Table, rows: Judged, layout: Layout, earlier: Earlier) -> Judged:
        return judge_whole_batch(self.catalog, table, rows, layout, earlier)

    def number(self, rows: Judged, ids: RowIds | None) -> Judged:
        batches = (
            one.append_column(ROW_ID, ids.for_rows(one.num_rows) if ids else one[ARRIVAL]) for one in rows.batches
        )
        return replace(rows, schema=rows.schema.append(pa.field(ROW_ID, pa.int64())), batches=batches)

    def splitter(self, splitting: Splitting) -> DuckDbSplitter:
        return DuckDbSplitter(splitting)

    def latest(self, table: Table, rows: Judged, layout: Layout, earlier: Earlier) -> Latest[Judged]:
        wanted = {*layout.stored.names, *PROVENANCE, DELETES}
        schema = pa.schema([field for field in rows.schema if field.name in wanted])
        batch = self.catalog.session.spool(schema, (one.select(schema.names) for one in rows.batches))
        deletes = batch[DELETES].combine_chunks() if table.apply_as_deletes else pa.repeat(False, batch.num_rows)
        winners = Versions(self.catalog, table, layout, batch, earlier).winners()
        # The ledger knows no other writer's rows.
        own = winners.replaced.filter(winners.replaced[ROW_ID].is_valid())
        are_deleted, positions = deletes.take(own["position"]), pc.unique(winners.replaced["position"])
        keys = [layout.spelling(key) for key in table.keys]
        without_successor = batch.select(keys).take(positions.filter(deletes.take(positions)))
        ranked = batch.select(ranking_columns(table, layout))
        return Latest(
            rows=Judged((), schema, _where(batch, pc.and_not(winners.mask, deletes))),
            superseded=ranked.filter(pc.invert(winners.mask)),
            deletes=ranked.filter(pc.and_(winners.mask, deletes)),
            newest=partial(
                with_first_keys, ranked.append_column(SOURCE_FILE, batch[SOURCE_FILE]), keys[0], among=winners.mask
            ),
            replaced=ids_of(own).filter(pc.invert(are_deleted)),
            deleted=ids_of(own).filter(are_deleted),
            withdrawn=Withdrawn(winners.replaced[ROW_ID], keys, without_successor) if positions else None,
        )

    def write(
        self,
        rows: Judged,
        schema: pa.Schema,
        partitions: Sequence[str],
        stored: Snapshot | None,
        gone: Withdrawn | None,
    ) -> Added:
        return rows.batches


def _where(rows: pa.Table, mask: pa.Array) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in rows.to_batches(BATCH_ROWS):
        yield most_of(batch, mask.slice(done, batch.num_rows))
        done += batch.num_rows
