"""An ingested table as its readers see it: with the columns and types of the deliveries that are not recalled."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby

import pyarrow as pa

from dq_assets.pipeline.ingestion.columns import wider_type
from dq_assets.rules.schemas import read_type
from dq_assets.sources.column_types import NO_TYPE, recalled_columns, types_by_load
from dq_assets.sources.history import History, Record, read_history
from dq_assets.sources.live_rows import Members, live_rows
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.spec.types import storable
from dq_assets.spec.values import convert_back, fits
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.delta.recast import Recast
from dq_assets.storage.delta.row_ids import are_in, ranges_around
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import Checkpoint


def as_counted(
    lake: Lake, table: Table, stored: Snapshot, checkpoint: Checkpoint, is_named: Callable[[str], bool]
) -> Snapshot:
    """A column that the reader names stays, so that its query still runs, and can take the recalled rows out."""
    if not checkpoint.recalled:
        return stored
    history = read_history(lake, table, checkpoint.generation, recalled=checkpoint.recalled)
    loads = types_by_load(history, stored.schema)
    counting = [(load, types) for load, types in loads if not history.is_recalled(load)]
    if not any(types for _, types in counting):
        return stored
    recalled = [types for load, types in loads if history.is_recalled(load)]
    foreign, fields = recalled_columns(history, stored.schema), []
    misfits = cache(lambda: live_rows(history, checkpoint.recalled, checkpoint.batch).recalled)
    for field in stored.schema:
        name = field.name.lower()
        first = next((types[name] for _, types in counting if name in types), None)
        if all(types.get(name, first) == first for types in recalled) or _is_repaired(stored, field.name, misfits()):
            fields.append(field)
        elif name not in foreign:
            given = [(load, _parsed(types[name])) for load, types in counting if name in types]
            fields.append(field.with_type(_type_after(history, given, stored, field.name)))
        elif is_named(name):
            fields.append(field)
    return stored if (schema := pa.schema(fields)) == stored.schema else Recast(stored, schema, misfits())


def _is_repaired(stored: Snapshot, name: str, recalled: IdSet) -> bool:
    """Whether a repaired line that counts has a value there. That is text, whatever its load had."""
    if c.ORIGIN_ROW_ID not in stored.schema.names:
        return False
    found = stored.scan([name, c.ORIGIN_ROW_ID], f"{c.ORIGIN_ROW_ID} IS NOT NULL")
    return any(len(rows[name].filter(~are_in(rows, recalled, c.ORIGIN_ROW_ID)).drop_null()) for rows in found)


def _type_after(
    history: History, given: Sequence[tuple[Record, pa.DataType]], stored: Snapshot, name: str
) -> pa.DataType:
    """The one that the column would have, had only these loads come."""

    def all_fit(load: Record, own: pa.DataType, dtype: pa.DataType) -> bool:
        ids = members.of([history.number_of(load)]) if load.restates else IdSet.of(load.ids)
        found = stored.scan([name, c.ROW_ID], ranges_around(ids))
        return all(fits(convert_back(rows[name].filter(are_in(rows, ids)), own), dtype) for rows in found)

    dtype, members = pa.null(), Members(history, history.recalled)
    for _, batch in groupby(given, lambda one: one[0].batch):
        for load, own in batch:
            # Text stays text, which spares reading the rows.
            dtype = dtype if dtype == pa.string() else wider_type(dtype, own, partial(all_fit, load, own, dtype))
        dtype = storable(dtype)
    return dtype


@cache
def _parsed(sql: str) -> pa.DataType:
    return pa.null() if sql == NO_TYPE else read_type(sql, Subject("system.files", None))
