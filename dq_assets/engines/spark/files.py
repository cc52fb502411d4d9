"""Having a cluster write a batch's good rows as files, which one commit then makes the table's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dq_assets.engines.base import Withdrawn
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.session import Frame, comparable, conformed, listed, same
from dq_assets.spec.types import holds, spelled_as
from dq_assets.sql.spark.quoting import ident
from dq_assets.storage.delta.data_files import DataFile, data_files, files_with_ids
from dq_assets.storage.delta.external_files import ForeignFile, Written
from dq_assets.storage.delta.table import Snapshot

_PART = "_dq_part"


@dataclass(frozen=True)
class WithdrawnOnCluster(Withdrawn):
    rows: str
    """For a FROM clause: rows that have their values in the columns `by`."""


def write_files(
    catalog: ClusterCatalog,
    rows: Frame,
    schema: pa.Schema,
    partitions: Sequence[str],
    stored: Snapshot | None,
    gone: Withdrawn | None,
) -> Written:
    """With nothing `stored`, the rows replace what the table held."""
    schema = stored.schema_with(schema) if stored else schema
    by = spelled_as(schema, partitions)
    sql = f"SELECT {conformed(rows.schema, schema)} FROM {rows.name}"
    written = Written(schema, _files(catalog, sql, schema, by, rows.count), is_whole=not stored)
    # Delta cannot widen a column in place, so the rows are written again with the wider type.
    widens = stored and stored.is_retyped_by(schema)
    if not (stored and (widens or gone)):
        return written
    # delta-rs can remove a file that has a deletion vector only by an overwrite.
    is_whole = bool(widens) or stored.has_vectors
    files = data_files(stored) if is_whole or not gone else _files_with(stored, gone.ids)
    sql, count = _staying(catalog, stored, files, schema, gone)
    return replace(written, kept=_files(catalog, sql, schema, by, count), rewritten=files, is_whole=is_whole)


def _files_with(stored: Snapshot, ids: pa.ChunkedArray) -> list[DataFile]:
    return files_with_ids(stored, np.sort(ids.drop_null().to_numpy()), or_none=ids.null_count > 0)


def _staying(
    catalog: ClusterCatalog,
    stored: Snapshot,
    files: Sequence[DataFile],
    schema: pa.Schema,
    gone: Withdrawn | None,
) -> tuple[str, int]:
    """The rows of these files that are not replaced, and how many there must be."""
    view = catalog.view_of_files(stored, files)
    # A column that takes a type which does not hold its own has no value.
    known = pa.schema([field for field in stored.schema if holds(schema.field(field.name).type, field.type)])
    sql = f"SELECT {conformed(known, schema)} FROM {view}"
    [count] = catalog.cluster.numbers(f"SELECT count(*) FROM {view}")
    if gone is None:
        return sql, count
    others = gone.rows if isinstance(gone, WithdrawnOnCluster) else catalog.cluster.lend(gone.without_successor)
    keys = spelled_as(schema, gone.by)
    on = " AND ".join(" <=> ".join(comparable(key, schema.field(key).type, side) for side in "ts") for key in keys)
    return f"SELECT t.* FROM ({sql}) t LEFT ANTI JOIN {others} s ON {on}", count - len(gone.ids)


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
