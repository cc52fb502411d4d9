"""Which of the rows that a query yields are the rows that a quarantine knows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import HELD_VALUES, as_texts, from_text, is_true, own_columns
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.duckdb.sibling_rows import Family, Values
from dq_assets.rules.casts import as_text
from dq_assets.spec import columns as c
from dq_assets.storage.delta.row_ids import are_in
from dq_assets.storage.id_sets import IdSet


@dataclass(frozen=True)
class Pairs:
    of: np.ndarray
    """For each row, the position of the known row that it is, or -1."""
    strangers: np.ndarray
    """Whether each row is neither known nor written before, while a known row of its origin is unaccounted for."""


def pair(
    session: Session,
    known: pa.Table,
    rows: pa.Table,
    keys: Sequence[str],
    by_origin: bool,
    had_siblings: np.ndarray,
    written: Callable[[np.ndarray], pa.Table],
) -> Pairs:
    """A known row that was all that its source row yielded is whatever that yields now. Others go by their values.

    `by_origin` says that no query above makes several rows of one. `had_siblings` are the origins that are known to
    have had several rows there all the same. `written` gives the table's rows that have some origins.
    """
    alone, decided = pc.invert(is_true(known[c.ONE_OF_MANY])).to_numpy(), is_decided(known)
    found = _by_id(known, alone, rows, c.SOURCE_ROW_ID)
    sole = alone & np.isin(known[c.ORIGIN_ROW_ID].to_numpy(), had_siblings, invert=True)
    if by_origin:
        is_sole = sole & _once(known, c.ROW_ID) & _unpaired(known, found)
        found = np.where(
            (found < 0) & _once(rows, c.SOURCE_ROW_ID), _by_id(known, is_sole, rows, c.ORIGIN_ROW_ID), found
        )
    # What was decided of one row does not spread to several.
    has_multiplied = np.bincount(found[found >= 0], minlength=known.num_rows) > 1
    found[np.isin(found, np.flatnonzero(has_multiplied & decided))] = -1
    left, waiting = np.flatnonzero(_unpaired(known, found)), np.flatnonzero(found < 0)
    strangers = np.zeros(rows.num_rows, bool)
    if len(left) and len(waiting):
        origins = known[c.ORIGIN_ROW_ID].take(left[decided[left]]).to_numpy()
        by_values = _by_values(session, known.take(left), written(origins), rows.take(waiting), keys, sole[left])
        found[waiting] = np.where(by_values.of < 0, -1, left[by_values.of])
        strangers[waiting] = by_values.strangers
    return Pairs(found, strangers)


def is_kept_out(known: pa.Table) -> np.ndarray:
    return np.isin(known[c.STATUS].to_numpy(), c.KEPT_OUT_STATUSES)


def is_decided(known: pa.Table) -> np.ndarray:
    """Whether each row was repaired or discarded, or has expired."""
    return np.asarray(is_kept_out(known) | known[c.REPAIRS].is_valid().to_numpy())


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
    # A row that was recomputed has no file, and an origin that only its own values give.
    same[1] = pc.or_kleene(same[1], are_in(rows, IdSet.of(c.RECOMPUTED), c.ORIGIN_ROW_ID))
    return np.array(pc.if_else(is_true(pc.and_(*same)), found, -1).to_numpy())


def _by_values(
    session: Session, known: pa.Table, written: pa.Table, rows: pa.Table, keys: Sequence[str], sole: np.ndarray
) -> Pairs:
    held_names = set(map(str.lower, own_columns(known.schema)))
    fields = [rows.field(name) for name in own_columns(rows.schema) if name.lower() in held_names]
    key = [at for at, field in enumerate(fields) if field.name.lower() in map(str.lower, keys)]
    families: dict[tuple[object, ...], Family] = defaultdict(Family)
    for side, table in (("held", known), ("written", written), ("yielded", rows)):
        origins = zip(table[c.ORIGIN_ROW_ID].to_pylist(), table[c.SOURCE_FILE].to_pylist(), strict=True)
        for at, (origin, values) in enumerate(zip(origins, _values(session, table, fields), strict=True)):
            getattr(families[origin], side)[at] = values
    replayed = set(pc.indices_nonzero(pc.equal(known[c.STATUS], "replayed")).to_pylist())
    times = {at for at, field in enumerate(fields) if pa.types.is_temporal(field.type)}
    only_ones = set(np.flatnonzero(sole).tolist())
    found, strangers = np.full(rows.num_rows, -1), np.zeros(rows.num_rows, bool)
    for family in (one for one in families.values() if one.held and one.yielded):
        for row, known_row in family.match(key, times, replayed, only_ones).items():
            found[row] = known_row
        strangers[list(family.yielded) if family.held else []] = True
    return Pairs(found, strangers)


def _values(session: Session, rows: pa.Table, fields: list[pa.Field]) -> list[Values]:
    """As text, in today's types where it casts to those, so that 1.50 and 1.500 are the same."""
    if not (fields and rows.num_rows):
        return [()] * rows.num_rows
    present = {name.lower() for name in rows.column_names}
    for name in (name for name in (c.RAW, *(field.name for field in fields)) if name.lower() not in present):
        rows = rows.append_column(name, pa.nulls(rows.num_rows, pa.string()))
    spellings = {name.lower(): name for name in rows.column_names}
    names = [spellings[field.name.lower()] for field in fields]
    columns = {
        name: f"coalesce({as_text(from_text(f'c{at}', field.type, session.timezone), field.type)}, c{at})"
        for at, (name, field) in enumerate(zip(names, fields, strict=True))
    }
    texts = session.mapped(as_texts(session, rows, names), columns, HELD_VALUES)
    return list(zip(*(column.to_pylist() for column in texts.columns), strict=True))
