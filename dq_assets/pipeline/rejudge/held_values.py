"""Judging held rows from their held values, where they cannot go through the query again."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Output
from dq_assets.engines.layout import Layout
from dq_assets.engines.normalization import normalize, written_columns
from dq_assets.engines.unconverted import key_of
from dq_assets.engines.verdicts import Judged, judge
from dq_assets.errors import ProjectError
from dq_assets.pipeline.flows.inputs import FlowRead
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.plans import Plan
from dq_assets.rules.casts import as_text
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.sql.compiler import LINEAGE
from dq_assets.sql.duckdb.quoting import json_pointer
from dq_assets.sql.inputs import Unconverted
from dq_assets.sql.parse.parser import Subject


def judge_held_rows(plans: Sequence[Plan], reads: Sequence[FlowRead]) -> list[tuple[Plan, Judged]]:
    """For each flow that has such rows."""
    pairs = zip(plans, reads, strict=True)
    return [(plan, _judged(plan, one.held_rows, one.formats)) for plan, one in pairs if one.held_rows and one.formats]


def _judged(plan: Plan, rows: pa.Table, formats: InferredFormats) -> Judged:
    """The verdicts of today's schema and rules, with each row's id in the quarantine under `HELD_AS`."""
    table, catalog, session = plan.table, plan.catalog.local, plan.catalog.session
    at = {name.lower(): f"c{position}" for position, name in enumerate(rows.column_names)}
    types = {field.name.lower(): field.type for field in rows.schema}
    uncast = {name.lower(): name for raw in pc.unique(rows[c.RAW]).drop_null().to_pylist() for name in json.loads(raw)}
    declared = {column.name for column in table.columns or () if column.dtype is not None}
    values: list[str] = []
    positions: list[int | None] = []
    fields = []
    cast_before: dict[int, str] = {}
    for field, given in zip(plan.layout.schema, plan.layout.positions, strict=True):
        name = field.name.lower()
        if given is None and field.name != c.RESCUED:
            positions.append(None)
            continue
        value, dtype = (at[name], types[name]) if name in at else ("CAST(NULL AS VARCHAR)", pa.string())
        if name in uncast:
            if pa.types.is_nested(field.type) or (field.name not in declared and field.type != pa.string()):
                raise ProjectError(
                    f'Rows of {table.name} were held with text in "{field.name}", and cannot go through the query '
                    "again by themselves.",
                    fix=f"Rebuild the table from its source: dq run {table.name} --full-refresh",
                )
            cast_before[len(values)] = as_text(value, dtype)
            value, dtype = f"json_extract_string({at[c.RAW]}, {json_pointer(uncast[name])})", pa.string()
        positions.append(len(values))
        values.append(f"{value} AS c{len(values)}")
        fields.append((field.name, dtype))
    values += [
        f"{at[c.ROW_ID]} AS c{len(values)}",
        *(f"{value} AS _dq_cast_{position}" for position, value in cast_before.items()),
        f"{at[c.SOURCE_ROW_ID]} AS {LINEAGE[0]}",
        f"{at[c.SOURCE_FILE]} AS {LINEAGE[1]}",
        f"{at[c.ORIGIN_ROW_ID]} AS {LINEAGE[2]}",
        f"{at.get(c.ORIGIN_TABLE, 'CAST(NULL AS VARCHAR)')} AS {LINEAGE[3]}",
    ]
    flags = _still_unconverted(plan, table, [name for name, _ in fields], uncast)
    values += [
        f"coalesce(json_exists({at[c.RAW]}, {json_pointer(key)}), false) AS {one.flag}" for key, one in flags.items()
    ]
    held_as = pa.field(c.HELD_AS, pa.int64())
    sql = f"SELECT {', '.join(values)} FROM {session.register_table(rows)}"
    output = Output(
        sql, pa.schema([*fields, held_as]), True, Subject(f"The replay of {table.name}", table.location), plan.foreign
    )
    output = replace(output, unconverted=list(flags.values()))
    layout = Layout(plan.layout.schema.append(held_as), [*positions, len(fields)])
    columns = written_columns(output, layout, plan.catalog.project, table)
    if columns:
        output = normalize(output, columns, formats.read(catalog, output, columns, None))
    judged = judge(catalog, table, _with_cast_values(output, cast_before), layout)

    def marked() -> Iterator[pa.RecordBatch]:
        for batch in judged.batches:
            yield batch.append_column(c.ONE_OF_MANY, pa.repeat(True, batch.num_rows))

    return replace(judged, schema=judged.schema.append(pa.field(c.ONE_OF_MANY, pa.bool_())), batches=marked())


def _still_unconverted(plan: Plan, table: Table, names: Sequence[str], keys: Collection[str]) -> dict[str, Unconverted]:
    """By each of the `keys` of `_raw` that stands for it. The query does not run again, and so converts no more."""
    if not plan.output.unconverted:
        if any(key.startswith(c.UNCONVERTED) for key in keys):
            raise ProjectError(
                f"Rows of {table.name} were held for text that its query could not convert, and cannot go through the "
                "query again by themselves.",
                fix=f"Rebuild the table from its source: dq run {table.name} --full-refresh",
            )
        return {}
    like = {one.position: one for one in plan.output.unconverted}
    given = dict(zip(plan.layout.schema.names, plan.layout.positions, strict=True))
    places = {key_of(None): None} | {key_of(name): at for at, name in enumerate(names) if key_of(name) in keys}
    return {
        key: replace(
            like.get(None if at is None else given[names[at]], plan.output.unconverted[0]),
            flag=f"_dq_u{number}",
            position=at,
            is_copy=False,
        )
        for number, (key, at) in enumerate(places.items())
    }


def _with_cast_values(output: Output, positions: Collection[int]) -> Output:
    """Where a row's value did cast, it is plain text now, and must not be read by its file's convention again."""
    filled = [
        f"CASE WHEN c{at} IS NULL THEN _dq_cast_{at} ELSE {name}{at} END AS {name}{at}"
        for at in positions
        for name in ("cn" if at in output.normalized else "c")
    ]
    return replace(output, sql=f"SELECT * REPLACE ({', '.join(filled)}) FROM ({output.sql})") if filled else output
