"""Having a cluster write a batch's good rows as files, which one commit then makes the table's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.keys import Earlier, ranking_columns
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.keys import WINNER, ClusterVersions
from dq_assets.engines.spark.session import Frame, comparable, conformed, listed, same
from dq_assets.pipeline.cluster.splitting import IDS
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.contents import is_retyped
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.runs import Outcome
from dq_assets.spec.columns import DELETES, ORIGIN_ROW_ID, POSITION, ROW_ID
from dq_assets.spec.types import holds
from dq_assets.sql.spark.quoting import ident
from dq_assets.storage.delta.data_files import DataFile, data_files, files_with_ids
from dq_assets.storage.delta.external_files import ForeignFile, Written
from dq_assets.storage.delta.table import Snapshot

_PART = "_dq_part"


@dataclass(frozen=True)
class Replacing:
    """The table's rows that give way."""

    ids: pa.ChunkedArray
    keys: str
    """For a FROM clause."""


def choose_winners(batch: Batch, plan: Plan, good: Frame, earlier: Earlier) -> tuple[Frame, Replacing | None]:
    """The latest row of each key, deletes among them. A delete is never a row of the table, so it is superseded."""
    catalog, table = plan.catalog, batch.start.table
    assert isinstance(catalog, ClusterCatalog)
    cluster, replacing = catalog.cluster, None
    events = dict.fromkeys(("superseded", "applied", "replaced", "deleted"), IDS.empty_table())
    ranked = pa.schema([good.schema.field(name) for name in ranking_columns(table, plan.layout)])
    applied = ranked.empty_table()
    if good.count:
        versions = ClusterVersions(catalog, table, plan.layout, good.name, good.schema, earlier)
        standings = versions.standings()
        if standings.count:
            joined = f"{good.name} g LEFT {{}} JOIN {standings.name} s ON g.{POSITION} = s.{{}}"
            events["superseded"] = cluster.fetch(f"(SELECT g.* FROM {joined.format('SEMI', POSITION)})", IDS)
            gone = cluster.fetch(
                f"(SELECT s.{ROW_ID}, s.{ORIGIN_ROW_ID}, g.{DELETES} FROM {good.name} g "
                f"JOIN {standings.name} s ON g.{POSITION} = s.{WINNER})",
                IDS.append(good.schema.field(DELETES)),
            )
            if gone.num_rows:
                replacing = Replacing(gone[ROW_ID], f"(SELECT g.* FROM {joined.format('SEMI', WINNER)})")
            # The ledger knows no other writer's rows.
            own = gone.drop_null()
            events |= {"replaced": own.filter(pc.invert(own[DELETES])), "deleted": own.filter(own[DELETES])}
            winners = cluster.view(f"SELECT g.* FROM {joined.format('ANTI', POSITION)}")
            good = Frame(winners, good.schema, good.count - events["superseded"].num_rows)
        if table.apply_as_deletes:
            events["applied"] = applied = cluster.fetch(f"{good.name} WHERE {DELETES}", ranked)
    if applied or (not earlier.rows and batch.start.run.lake.open(table.tombstones_name)):
        batch.attempt.add_tombstones(applied, are_all=not earlier.rows)
    for event, ids in events.items():
        batch.log_rows(event, ids.sort_by(ROW_ID))
    batch.counts.superseded = events["superseded"].num_rows + applied.num_rows
    batch.counts.replaced, batch.counts.deleted = events["replaced"].num_rows, events["deleted"].num_rows
    return replace(good, count=good.count - applied.num_rows), replacing


def write_files(
    batch: Batch,
    plan: Plan,
    good: Frame,
    stored: Snapshot | None,
    finish: Callable[[], None],
    replacing: Replacing | None = None,
) -> Outcome:
    """With nothing `stored`, the rows replace what the table held. `good` does not count its deletes."""
    catalog, table = plan.catalog, batch.start.table
    assert isinstance(catalog, ClusterCatalog)
    schema = stored.schema_with(plan.stored_schema) if stored else plan.stored_schema
    spellings = {name.lower(): name for name in schema.names}
    by = batch.partitions_in(schema)
    sql = f"SELECT {conformed(good.schema, schema)} FROM {good.name} WHERE NOT {DELETES}"
    written = Written(schema, _files(catalog, sql, schema, by, good.count), is_whole=not stored)
    # Delta cannot widen a column in place, so the rows are written again with the wider type.
    widens = stored and is_retyped(stored, schema)
    if stored and (widens or replacing):
        # delta-rs can remove a file that has a deletion vector only by an overwrite.
        is_whole = bool(widens) or stored.has_vectors
        files = data_files(stored) if is_whole or not replacing else _files_with(stored, replacing.ids)
        keys = [spellings[key.lower()] for key in table.keys]
        sql, count = _staying(catalog, stored, files, schema, keys, replacing)
        written = replace(written, kept=_files(catalog, sql, schema, by, count), rewritten=files, is_whole=is_whole)
    return batch.commit(plan.stored_schema, written, finish, overwrite=not stored)


def _files_with(stored: Snapshot, ids: pa.ChunkedArray) -> list[DataFile]:
    return files_with_ids(stored, np.sort(ids.drop_null().to_numpy()), or_none=ids.null_count > 0)


def _staying(
    catalog: ClusterCatalog,
    stored: Snapshot,
    files: Sequence[DataFile],
    schema: pa.Schema,
    keys: Sequence[str],
    replacing: Replacing | None,
) -> tuple[str, int]:
    """The rows of these files that are not replaced, and how many there must be."""
    view = catalog.view_of_files(stored, files)
    # A column that takes a type which does not hold its own has no value.
    known = pa.schema([field for field in stored.schema if holds(schema.field(field.name).type, field.type)])
    sql = f"SELECT {conformed(known, schema)} FROM {view}"
    [count] = catalog.cluster.numbers(f"SELECT count(*) FROM {view}")
    if replacing is None:
        return sql, count
    on = " AND ".join(" <=> ".join(comparable(key, schema.field(key).type, side) for side in "ts") for key in keys)
    return f"SELECT t.* FROM ({sql}) t LEFT ANTI JOIN {replacing.keys} s ON {on}", count - len(replacing.ids)


def _files(catalog: ClusterCatalog, sql: str, schema: pa.Schema, by: Sequence[str], count: int) -> list[ForeignFile]:
    """Partitions go by number, since each engine has its own way to write a value as a folder's name."""
    cluster = catalog.cluster
    if not count:
        return []
    if by:
        columns = pa.schema([schema.field(name) for name in by])
        values = cluster.fetch(f"(SELECT DISTINCT {listed(columns)} FROM ({sql}))", columns)
        numbers = cluster.lend(values.append_column(_PART, pa.array(np.arange(values.num_rows))))
        others = listed(pa.schema([field for field in schema if field.name not in by]), "r")
        sql = f"SELECT {others}, p.{_PART} FROM ({sql}) r JOIN {numbers} p ON {same('r', 'p', list(map(ident, by)))}"
        partitions, paths = values.to_pylist(), cluster.write(sql, cluster.new_folder(), by=_PART)
        files = [ForeignFile(path, partitions[int(path.parent.name.partition("=")[2])]) for path in paths]
    else:
        files = list(map(ForeignFile, cluster.write(sql, cluster.new_folder())))
    cluster.verify_count(files, count)
    return files
