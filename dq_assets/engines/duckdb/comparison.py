"""A batch and its table's rows, set side by side in SQL."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import BATCH_ROWS, Session
from dq_assets.errors import suggest
from dq_assets.spec.columns import ROW_ID, is_reserved
from dq_assets.spec.types import holds, spelled_as, sql_name, union
from dq_assets.spec.values import conform, conform_table, most_of
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.delta.predicates import quoted
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet

INTERNAL = Subject("A query across the batch's rows", None)


def matching_rows(
    session: Session, stored: Snapshot, like: pa.Table, on: int, going: IdSet | None = None, where: str | None = None
) -> pa.Table:
    """The table's values for these columns, in the rows that agree with one of the batch on the first `on` of them.

    Only the rows that meet `where` count, and none with an id that is `going`.
    """
    with session.for_joining(stored.row_count) as joining:
        table, batch = _stored_rows(joining, stored, like, going, where), joining.register_table(like.select(range(on)))
        same = " AND ".join(f"t.c{at} IS NOT DISTINCT FROM s.c{at}" for at in range(on))
        return joining.read(f"SELECT t.* FROM {table} t SEMI JOIN {batch} s ON {same}", INTERNAL, spool_in=session)


def ids_with_keys(
    session: Session, stored: Snapshot, keys: Sequence[str], parts: Iterable[pa.Table], where: str | None = None
) -> IdSet:
    """Of the table's rows that meet `where`, and have the key of a row in one of the parts."""
    wanted = {key.lower() for key in keys}
    found = [
        one.select(spelled_as(one.schema, keys))
        for one in parts
        if one and wanted <= set(map(str.lower, one.column_names))
    ]
    if not (found and wanted <= set(map(str.lower, stored.schema.names))):
        return IdSet()
    schema = reduce(union, (one.schema for one in found))
    like = pa.concat_tables(conform_table(one, schema) for one in found)
    like = like.append_column(ROW_ID, pa.nulls(like.num_rows, pa.int64()))
    return IdSet.of(matching_rows(session, stored, like, len(keys), None, where)[len(keys)].drop_null().to_numpy())


def _stored_rows(session: Session, stored: Snapshot, like: pa.Table, going: IdSet | None, only: str | None) -> str:
    """From only the files whose range of the first column overlaps the batch's."""
    own = {field.name.lower(): field for field in stored.schema}
    wanted = [own.get(name.lower(), like.field(at).with_name(name)) for at, name in enumerate(like.column_names)]
    present = (
        list(dict.fromkeys(field.name for field in wanted if field.name.lower() in own)) or stored.schema.names[:1]
    )
    schema = pa.schema(
        [f if holds(f.type, t) else f.with_type(t) for f, t in zip(wanted, like.schema.types, strict=True)]
    )
    first = like.column(0)
    comparable = wanted[0].name.lower() in own and wanted[0].type == first.type and not first.null_count
    where = range_of(wanted[0].name, first) if comparable else None
    where = " AND ".join(filter(None, [where, only])) or None

    def batches() -> Iterator[pa.RecordBatch]:
        for rows in stored.scan(list(dict.fromkeys([*present, ROW_ID])) if going else present, where):
            yield conform(most_of(rows, pa.array(~are_in(rows, going))) if going else rows, schema)

    return session.register(schema, batches)


def range_of(name: str, values: pa.ChunkedArray) -> str | None:
    """A condition for a scan, which holds of all these values."""
    if not len(values) or not (pa.types.is_integer(values.type) or values.type == pa.string()):
        return None
    low, high = pc.min_max(values).as_py().values()
    if not all(re.fullmatch(r"[\w .:-]{1,30}", str(bound), re.ASCII) for bound in (low, high)):
        return None
    return f"{quoted(name)} >= {low!r} AND {quoted(name)} <= {high!r}"


def compared_columns(
    names: Sequence[str], schema: pa.Schema, subject: Subject, of: str = "the table"
) -> list[pa.Field]:
    """The columns that a rule across rows names, whatever their letter case."""
    fields = {field.name.lower(): field for field in schema}
    for name in names:
        if name.lower() not in fields:
            hint = suggest(name, [own for own in schema.names if not is_reserved(own)], "columns")
            raise subject.error(f'uses the column "{name}", which {of} does not have.', fix=hint)
        if pa.types.is_nested(dtype := fields[name.lower()].type):
            raise subject.error(
                f'compares "{name}", which is a {sql_name(dtype)}.', fix="Give its parts columns of their own."
            )
    return [fields[name.lower()] for name in names]


def numbered(session: Session, rows: pa.Table, only: pa.Array | None = None) -> str:
    """Registers the rows, or `only` some, each with its position as a last column."""
    schema = rows.schema.append(pa.field("_dq_position", pa.int64()))

    def batches() -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in rows.to_batches(BATCH_ROWS):
            placed = pa.record_batch([*batch.columns, np.arange(done, done + batch.num_rows)], schema)
            yield placed if only is None else most_of(placed, only.slice(done, batch.num_rows))
            done += batch.num_rows

    return session.register(schema, batches)


def in_order_of(session: Session, rows: pa.Table, column: str) -> pa.Table:
    """A stable sort. That of many rows spills to disk, and is mapped from there."""
    if rows.num_rows <= BATCH_ROWS:
        return rows.sort_by(column)
    listed, last = ", ".join(f"c{at}" for at in range(rows.num_columns)), f"c{rows.num_columns}"
    sql = f"SELECT {listed} FROM {numbered(session, rows)} ORDER BY c{rows.column_names.index(column)}, {last}"
    ordered = (conform(batch.rename_columns(rows.column_names), rows.schema) for batch in session.stream(sql, INTERNAL))
    return session.spool(rows.schema, ordered)


def mask_of(length: int, positions: pa.ChunkedArray) -> pa.Array:
    mask = np.zeros(length, dtype=bool)
    mask[positions.to_numpy()] = True
    return pa.array(mask)
