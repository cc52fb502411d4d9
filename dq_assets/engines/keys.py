"""Which row each key keeps."""

from dataclasses import dataclass

import pyarrow as pa

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.comparing import INTERNAL, mask_of, matching_rows, numbered
from dq_assets.engines.layout import Layout
from dq_assets.lake.delta import Snapshot
from dq_assets.rules.casts import exact_cast
from dq_assets.spec.columns import IDS, ORIGIN_ROW_ID, ROW_ID, SOURCE_ROW_ID
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.spec.types import TIMESTAMP


@dataclass(frozen=True)
class Winners:
    mask: pa.Array
    """For each row, whether it is the latest of its key."""
    replaced: pa.Table
    """The table's rows that give way: the `position` of their winner, their `_row_id` and `_origin_row_id`.

    Another writer's rows have no ids.
    """


@dataclass(frozen=True)
class Earlier:
    """What a batch is added to."""

    rows: Snapshot | None = None
    deleted: Snapshot | None = None
    """The key, sequence and ids of each delete."""


def ranking_columns(table: Table, layout: Layout) -> list[str]:
    return list(dict.fromkeys(layout.spelling(name) for name in (*table.keys, table.sequence_by, *IDS) if name))


def choose_winners(catalog: Catalog, table: Table, layout: Layout, rows: pa.Table, earlier: Earlier) -> Winners:
    """One row a key, among the batch, the table and its deletes: the highest sequence, then the latest arrival."""
    session, keys = catalog.session, [layout.spelling(key) for key in table.keys]
    sequence = [layout.spelling(table.sequence_by)] if table.sequence_by else []
    # A replay upstream gives an old row a new id. But where keys upstream chose among versions, that choice stands.
    arrival = [SOURCE_ROW_ID] if _follows_keys(catalog.project, table) else [ORIGIN_ROW_ID, SOURCE_ROW_ID]
    compared = rows.select([*keys, *sequence, *arrival])
    key = [f"c{at}" for at in range(len(keys))]
    ranks = [f"c{at}" for at in range(len(keys), compared.num_columns)]
    # Another writer's row may lack a sequence, and has no arrival. It is then the older one.
    ranks[len(sequence) :] = [f"coalesce({one}, {-(2**62)})" for one in ranks[len(sequence) :]]
    is_untyped = all(column.name not in sequence or column.dtype is None for column in table.columns or ())
    if sequence and is_untyped and rows[sequence[0]].type == pa.string():
        ranks[:1] = _natural_order(ranks[0], session.timezone)
    ranks[:0] = [f"c{len(keys)} IS NOT NULL"] * len(sequence)
    rank, position = f"row({', '.join(ranks)}) AS rank", f"c{compared.num_columns}"
    best = (
        f"SELECT *, {rank} FROM {numbered(session, compared)} QUALIFY row_number() OVER "
        f"(PARTITION BY {', '.join(key)} ORDER BY {', '.join(f'{c} DESC' for c in [*ranks, position])}) = 1"
    )
    names, same = [*compared.column_names, ROW_ID, ORIGIN_ROW_ID], " AND ".join(f"s.{c} = t.{c}" for c in key)
    like = pa.table([*compared.columns, *[rows[SOURCE_ROW_ID]] * 2], names)

    def ranked(stored: Snapshot) -> str:
        return f"(SELECT *, {rank} FROM {session.register_table(matching_rows(session, stored, like, len(keys)))})"

    if earlier.deleted and rows.num_rows:
        best = f"SELECT s.* FROM ({best}) s ANTI JOIN {ranked(earlier.deleted)} t ON {same} AND t.rank > s.rank"
    sql = f"SELECT {position}, CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), false FROM ({best})"
    if earlier.rows and rows.num_rows:
        sql = (
            f"SELECT s.{position}, t.c{len(names) - 2}, t.c{len(names) - 1}, t.c0 IS NOT NULL FROM ({best}) s "
            f"LEFT JOIN {ranked(earlier.rows)} t ON {same} WHERE t.c0 IS NULL OR s.rank >= t.rank"
        )
    found = session.read(sql, INTERNAL).rename_columns(["position", ROW_ID, ORIGIN_ROW_ID, "replaces"])
    return Winners(mask_of(rows.num_rows, found["position"]), found.filter(found["replaces"]).drop_columns("replaces"))


def _follows_keys(project: Project, table: Table) -> bool:
    return bool(project.tables[project.streams[table.name].source].keys)


def _natural_order(value: str, timezone: str) -> list[str]:
    """Text that no schema types: "10" comes after "9", times go by their instant, and other text by its letters."""
    number = exact_cast(value, pa.string(), pa.decimal128(38, 12), timezone)
    typed = f"coalesce({number}, epoch_us({exact_cast(value, pa.string(), TIMESTAMP, timezone)}))"
    return [f"{typed} IS NOT NULL", f"coalesce({typed}, 0)", f"CASE WHEN {typed} IS NULL THEN {value} ELSE '' END"]
