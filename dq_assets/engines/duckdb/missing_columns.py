"""Holding a row that would wipe its key's value, only because its file lacks the column."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.comparison import INTERNAL, mask_of, matching_rows, numbered
from dq_assets.engines.duckdb.keys import Versions
from dq_assets.rules.dialects import DUCKDB, Dialect
from dq_assets.spec.columns import FLOW, LABELS, ORIGIN_ROW_ID, ORIGIN_TABLE
from dq_assets.spec.rules import KeepsValues, OriginRange

BATCH_COLUMNS = ("position", "own_key", "nth", "stored", "origin", "passes", "deletes")
"""What `wiping_sql` needs of each row, beside any labels. The middle ones are its `Places`."""


def lacking(test: KeepsValues, names: list[str], dialect: Dialect, first: int, last: int) -> Iterator[tuple[str, str]]:
    """Each of these columns that a row with an origin from `first` to `last` may lack, and SQL for whether it does."""

    def is_in(one: OriginRange) -> str:
        labels = (f"{name} = {dialect.text(own)}" for name, own in ((FLOW, one.flow), (ORIGIN_TABLE, one.table)) if own)
        return " AND ".join([f"origin BETWEEN {one.first} AND {one.last}", *labels])

    for name in names:
        if ranges := [one for one in test.origins.get(name.lower(), ()) if one.first <= last and one.last >= first]:
            yield name, " OR ".join(map(is_in, ranges))


def wiping_sql(rows: str, lacks: str) -> str:
    """The positions of the rows that would wipe a value, in SQL for both engines.

    Beside the `BATCH_COLUMNS`, `rows` says whether each `has` a value, and whether its key's stored row `had` one.
    Twice a version's place, plus one if it has a value, tells in one number which is the latest and what it holds.
    """
    is_silent = f"(({lacks}) AND NOT has AND NOT deletes)"
    told = f"CASE WHEN passes AND NOT {is_silent} THEN 2 * nth + CASE WHEN has AND NOT deletes THEN 1 ELSE 0 END END"
    in_batch = f"max({told}) OVER (PARTITION BY own_key ORDER BY nth)"
    stored = "CASE WHEN stored <= nth THEN 2 * stored + CASE WHEN had THEN 1 ELSE 0 END ELSE 0 END"
    before = f"SELECT *, greatest(coalesce({in_batch}, 0), {stored}) AS latest FROM {rows}"
    return f"SELECT position FROM ({before}) AS versions WHERE {is_silent} AND stored <= nth AND latest % 2 = 1"


def keeping_values(
    test: KeepsValues, versions: Versions, passing: Callable[[], pa.Array], deletes: pa.Array
) -> pa.Array:
    """Whether each row passes."""
    rows, session, layout = versions.rows, versions.catalog.session, versions.layout
    keys, passed = [layout.spelling(name) for name in versions.table.keys], pa.repeat(True, rows.num_rows)
    for name, lacks in lacking(test, layout.stored.names, DUCKDB, *pc.min_max(rows[ORIGIN_ROW_ID]).as_py().values()):
        if not rows[name].null_count:
            continue
        own = [*vars(versions.places).values(), rows[ORIGIN_ROW_ID], passing(), deletes, rows[name].is_valid()]
        labels = [label for label in LABELS if label in rows.column_names]
        own += rows.select(labels).columns
        batch = numbered(
            session, pa.table([*rows.select(keys).columns, *own], [*map(str, range(len(keys) + len(own)))])
        )
        names = (*BATCH_COLUMNS[1:], "has", *labels, BATCH_COLUMNS[0])
        had = "false"
        if stored := versions.earlier.rows:
            found = matching_rows(session, stored, rows.select([*keys, name]), len(keys), versions.earlier.going)
            same = " AND ".join(f"t.c{at} = s.c{at}" for at in range(len(keys)))
            had = (
                f"EXISTS (SELECT 1 FROM {session.register_table(found)} t WHERE {same} AND t.c{len(keys)} IS NOT NULL)"
            )
        listed = ", ".join(f"s.c{at} AS {one}" for at, one in enumerate(names, len(keys)))
        wiping = session.read(wiping_sql(f"(SELECT {listed}, {had} AS had FROM {batch} s)", lacks), INTERNAL)[0]
        passed = pc.and_not(passed, mask_of(rows.num_rows, wiping))
    return passed
