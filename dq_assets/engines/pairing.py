"""Which of the rows that a query yields are the rows that a quarantine knows."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.repairs import HELD_VALUES, as_texts, from_text, is_true, own_columns
from dq_assets.engines.session import Session
from dq_assets.rules.casts import as_text
from dq_assets.spec import columns as c

_Values = tuple[str | None, ...]


def pair(session: Session, known: pa.Table, rows: pa.Table, keys: Sequence[str], by_origin: bool) -> np.ndarray:
    """For each row, the position of the known row that it is, or -1.

    A known row that was all that its source row yielded is whatever that yields now. `by_origin` says that a bronze
    row can have become only one source row. Rows that had siblings are told apart by their values, or else their keys.
    """
    alone = pc.invert(is_true(known[c.ONE_OF_MANY])).to_numpy()
    found = _by_id(known, alone, rows, c.SOURCE_ROW_ID)
    if by_origin:
        is_sole = alone & _once(known, c.ROW_ID) & _unpaired(known, found)
        found = np.where(
            (found < 0) & _once(rows, c.SOURCE_ROW_ID), _by_id(known, is_sole, rows, c.ORIGIN_ROW_ID), found
        )
    left, waiting = np.flatnonzero(_unpaired(known, found)), np.flatnonzero(found < 0)
    if len(left) and len(waiting):
        by_values = _by_values(session, known.take(left), rows.take(waiting), keys)
        found[waiting] = np.where(by_values < 0, -1, left[by_values])
    return found


def sole_sources(known: pa.Table, sources: pa.Table) -> pa.ChunkedArray:
    """For each known row, the id of the one source row that has its bronze row, or null."""
    found = _by_id(sources, _once(sources, c.SOURCE_ROW_ID), known, c.ORIGIN_ROW_ID)
    return sources[c.SOURCE_ROW_ID].take(pa.array(found, mask=found < 0))


def _unpaired(known: pa.Table, found: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(known.num_rows), found, invert=True)


def _once(rows: pa.Table, column: str) -> np.ndarray:
    """Whether each row's origin has only one value in this column."""
    counts = rows.group_by(c.ORIGIN_ROW_ID).aggregate([(column, "count_distinct")])
    single = counts.filter(pc.equal(counts[f"{column}_count_distinct"], 1))[c.ORIGIN_ROW_ID]
    return np.asarray(pc.is_in(rows[c.ORIGIN_ROW_ID], single.combine_chunks()).to_numpy())


def _by_id(known: pa.Table, eligible: np.ndarray, rows: pa.Table, column: str) -> np.ndarray:
    """Ids from another source could be the same, so the bronze row and its file must be too."""
    positions = pa.array(np.flatnonzero(eligible))
    found = positions.take(pc.index_in(rows[column], known[column].take(positions).combine_chunks()))
    same = [pc.equal(known[name].take(found), rows[name]) for name in (c.ORIGIN_ROW_ID, c.SOURCE_FILE)]
    return np.array(pc.if_else(is_true(pc.and_(*same)), found, -1).to_numpy())


def _by_values(session: Session, known: pa.Table, rows: pa.Table, keys: Sequence[str]) -> np.ndarray:
    spellings = {name.lower(): name for name in own_columns(known.schema)}
    fields = [rows.field(name) for name in own_columns(rows.schema) if name.lower() in spellings]
    old = _values(session, known, [spellings[field.name.lower()] for field in fields], fields)
    new = _values(session, rows, [field.name for field in fields], fields)
    families: dict[tuple[object, ...], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, table in enumerate((known, rows)):
        origins = zip(table[c.ORIGIN_ROW_ID].to_pylist(), table[c.SOURCE_FILE].to_pylist(), strict=True)
        for at, origin in enumerate(origins):
            families[origin][side].append(at)
    key = [at for at, field in enumerate(fields) if field.name.lower() in map(str.lower, keys)]
    found = np.full(rows.num_rows, -1)
    for held, yielded in families.values():
        # A column that the query gained since is NULL in all that was held before.
        filled = [at for at in range(len(fields)) if any(old[row][at] is not None for row in held)]
        for compared, is_strict in ((list(range(len(fields))), False), (filled, False), (key, True)):
            if compared and held:
                held = _match(held, yielded, found, old, new, _picker(compared), is_strict)
    return found


def _picker(columns: list[int]) -> Callable[[_Values], _Values]:
    return lambda values: tuple(values[at] for at in columns)


def _match(
    held: list[int],
    yielded: list[int],
    found: np.ndarray,
    old: list[_Values],
    new: list[_Values],
    pick: Callable[[_Values], _Values],
    is_strict: bool,
) -> list[int]:
    """Pairs twins one for one, and gives the held rows that are left. If `is_strict`, there may be no twins."""
    free: dict[_Values, list[int]] = defaultdict(list)
    for at in reversed(yielded):
        if found[at] < 0:
            free[pick(new[at])].append(at)
    left = []
    for at in held:
        values = pick(old[at])
        if free[values] and not (is_strict and (len(free[values]) > 1 or None in values)):
            found[free[values].pop()] = at
        else:
            left.append(at)
    return left


def _values(session: Session, rows: pa.Table, names: list[str], fields: list[pa.Field]) -> list[_Values]:
    """As text, in today's types where it casts to those, so that 1.50 and 1.500 are the same."""
    if not names:
        return [()] * rows.num_rows
    columns = {
        name: f"coalesce({as_text(from_text(f'c{at}', field.type, session.timezone), field.type)}, c{at})"
        for at, (name, field) in enumerate(zip(names, fields, strict=True))
    }
    texts = session.mapped(as_texts(session, rows, names), columns, HELD_VALUES)
    return list(zip(*(column.to_pylist() for column in texts.columns), strict=True))
