"""Which row each key keeps."""

from dataclasses import dataclass

import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.comparing import INTERNAL, mask_of, numbered, stored_rows
from dq_assets.engines.layout import Layout
from dq_assets.lake.delta import Snapshot
from dq_assets.rules.casts import exact_cast
from dq_assets.spec.columns import ORIGIN_ROW_ID, ROW_ID, SOURCE_ROW_ID
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP


@dataclass(frozen=True)
class Winners:
    mask: pa.Array
    """For each row, whether it is the one that its key keeps."""
    replaced: pa.Table
    """The `_row_id` and `_origin_row_id` of the table's rows that give way."""


def choose_winners(catalog: Catalog, table: Table, layout: Layout, rows: pa.Table, stored: Snapshot | None) -> Winners:
    """One row a key, among the batch and the table: the highest sequence, then the latest arrival."""
    session, keys = catalog.session, [layout.spelling(key) for key in table.keys]
    sequence = [layout.spelling(table.sequence_by)] if table.sequence_by else []
    # A replay upstream gives an old row a new id. But where keys upstream chose among versions, that choice stands.
    arrival = [SOURCE_ROW_ID] if _follows_keys(catalog.project, table) else [ORIGIN_ROW_ID, SOURCE_ROW_ID]
    compared = rows.select([*keys, *sequence, *arrival])
    key = [f"c{at}" for at in range(len(keys))]
    ranks = [f"c{at}" for at in range(len(keys), compared.num_columns)]
    is_untyped = all(column.name not in sequence for column in table.columns or ())
    if sequence and is_untyped and rows[sequence[0]].type == pa.string():
        ranks[:1] = _natural_order(ranks[0], session.timezone)
    rank, position = f"row({', '.join(ranks)}) AS rank", f"c{compared.num_columns}"
    best = (
        f"SELECT *, {rank} FROM {numbered(session, compared)} QUALIFY row_number() OVER "
        f"(PARTITION BY {', '.join(key)} ORDER BY {', '.join(f'{c} DESC' for c in [*ranks, position])}) = 1"
    )
    sql = f"SELECT {position}, CAST(NULL AS BIGINT), CAST(NULL AS BIGINT) FROM ({best})"
    if stored and rows.num_rows:
        wanted = compared.append_column(ROW_ID, rows[ROW_ID])
        wanted = wanted if ORIGIN_ROW_ID in arrival else wanted.append_column(ORIGIN_ROW_ID, rows[ORIGIN_ROW_ID])
        ids = ", ".join(f"t.c{wanted.column_names.index(name)}" for name in (ROW_ID, ORIGIN_ROW_ID))
        sql = (
            f"SELECT s.{position}, {ids} FROM ({best}) s "
            f"LEFT JOIN (SELECT *, {rank} FROM {stored_rows(session, stored, wanted)}) t "
            f"ON {' AND '.join(f's.{c} = t.{c}' for c in key)} WHERE t.c0 IS NULL OR s.rank >= t.rank"
        )
    found = session.read(sql, INTERNAL).rename_columns(["position", ROW_ID, ORIGIN_ROW_ID])
    return Winners(mask_of(rows.num_rows, found["position"]), found.drop_columns("position").drop_null())


def _follows_keys(project: Project, table: Table) -> bool:
    return bool(project.tables[project.streams[table.name].source].keys)


def _natural_order(value: str, timezone: str) -> list[str]:
    """Text that no schema types: "10" comes after "9", times go by their instant, and other text by its letters."""
    number = exact_cast(value, pa.string(), pa.decimal128(38, 12), timezone)
    typed = f"coalesce({number}, epoch_us({exact_cast(value, pa.string(), TIMESTAMP, timezone)}))"
    return [f"{typed} IS NOT NULL", f"coalesce({typed}, 0)", f"CASE WHEN {typed} IS NULL THEN {value} ELSE '' END"]
