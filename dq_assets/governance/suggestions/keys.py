"""The column, or the two, that most likely tell one row from another."""

from collections.abc import Iterator
from itertools import combinations

import pyarrow as pa

from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.session import Session
from dq_assets.governance.suggestions.candidates import FEW, Candidate, is_few
from dq_assets.governance.suggestions.names import Name
from dq_assets.rules.texts import unique_text

_MOST_TRIED = 6
_FEW_IF_PAIRED = 0.001
_KINDS = (pa.types.is_string, pa.types.is_integer, pa.types.is_temporal)


def likely_keys(rows: pa.Table, table: str) -> Iterator[Candidate]:
    """The likeliest first. A name or a first place must say so, for in a small file any column may be unique."""
    usable = [one for one in rows.schema if any(kind(one.type) for kind in _KINDS) and rows.num_rows > 1]
    usable = [one for one in usable if is_few(rows[one.name].null_count, rows.num_rows)]
    names = [Name(one.name) for one in usable if not Name(one.name).is_measure]
    own = {"id", *(f"{stem}_id" for stem in (table, table.removesuffix("s")))}
    identifiers = sorted((name for name in names if name.is_identifier), key=lambda name: name.snake not in own)
    first = [name for name in names if name.text == rows.column_names[0]]
    for name in dict.fromkeys([*(one for one in identifiers if one.snake in own or one in first), *first]):
        yield _key([name], FEW if name.is_identifier else 0)
    times = [Name(one.name) for one in usable if pa.types.is_temporal(one.type)]
    # An identifier further along is more often another table's, which repeats once there are more rows.
    for name in identifiers[:_MOST_TRIED] if rows.num_rows >= 20 else ():
        yield _key([name], _FEW_IF_PAIRED)
    parts = dict.fromkeys([*first, *(name for name in names if name.is_position), *identifiers, *times])
    for pair in combinations(list(parts)[:_MOST_TRIED], 2):
        if any(name.is_position for name in pair) or (rows.num_rows >= 20 and any(name in times for name in pair)):
            yield _key(list(pair), _FEW_IF_PAIRED)
        elif rows.num_rows >= 20:
            yield _key(list(pair), 0)


def repeats(session: Session, rows: pa.Table) -> int:
    """How many rows have the values of an earlier one. As for `dq.unique`, none that has a NULL does."""
    listed = [f"c{at}" for at in range(rows.num_columns)]
    with session.lent(rows) as lent:
        filled = " AND ".join(f"{name} IS NOT NULL" for name in listed)
        groups = f"SELECT count(*) - 1 AS more FROM {lent} WHERE {filled} GROUP BY {', '.join(listed)}"
        return int(session.read(f"SELECT coalesce(sum(more), 0) FROM ({groups})", INTERNAL)[0][0].as_py())


def _key(names: list[Name], tolerance: float) -> Candidate:
    columns = tuple(name.text for name in names)
    name = f"{'_'.join(name.snake for name in names)}_unique"
    return Candidate(name, columns, unique_text(columns), "It is the likely key.", tolerance, skips_nulls=False)
