"""Which row each key keeps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import Earlier
from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.comparison import INTERNAL, mask_of, matching_rows, numbered
from dq_assets.engines.duckdb.ranking import Ranking
from dq_assets.engines.layout import Layout
from dq_assets.rules.dialects import DUCKDB
from dq_assets.spec.columns import ORIGIN_ROW_ID, ROW_ID, SOURCE_ROW_ID
from dq_assets.spec.tables import Table
from dq_assets.sql.duckdb.quoting import duckdb_type
from dq_assets.storage.delta.table import Snapshot

_REPLACED = pa.schema([(name, pa.int64()) for name in ("position", ROW_ID, ORIGIN_ROW_ID)])


@dataclass(frozen=True)
class Winners:
    mask: pa.Array
    """For each row, whether it is the latest of its key."""
    replaced: pa.Table
    """The table's rows that give way: the `position` of their winner, their ids and their labels.

    Another writer's rows have no ids.
    """


@dataclass(frozen=True)
class Places:
    """Where each row of a batch stands among the versions of its key."""

    key: np.ndarray
    """The position of the key's first row in the batch."""
    order: np.ndarray
    """Higher for a newer version."""
    stored: np.ndarray
    """The order of the key's row or delete from before the batch, or 0."""


@dataclass(frozen=True)
class Versions:
    """One row a key, among the batch, the table and its deletes: the highest sequence, then the latest arrival."""

    catalog: Catalog
    table: Table
    layout: Layout
    rows: pa.Table
    earlier: Earlier

    def winners(self) -> Winners:
        latest = pc.invert(mask_of(self.rows.num_rows, self._overtaken()))
        deleted, stored = self._stored(self.earlier.deleted), self._stored(self.earlier.rows)
        labels = self._ranking.labels
        schema = pa.schema([*_REPLACED, *((name, pa.string()) for name in labels)])
        if not (deleted or stored):
            return Winners(latest, schema.empty_table())
        same = " AND ".join(f"s.{column} = t.{column}" for column in self._key)
        best = f"SELECT * FROM {self._batch(only=latest)}"
        if deleted:
            best = f"SELECT s.* FROM ({best}) s ANTI JOIN {deleted} t ON {same} AND t.rank > s.rank"
        nulls = (f"CAST(NULL AS {duckdb_type(dtype)})" for dtype in schema.types[1:])
        sql = f"SELECT position, {', '.join(nulls)}, false FROM ({best})"
        if stored:
            theirs = ", ".join(f"t.{name}" for name in ("row_id", "origin", *labels.values()))
            sql = (
                f"SELECT s.position, {theirs}, t.c0 IS NOT NULL FROM ({best}) s "
                f"LEFT JOIN {stored} t ON {same} WHERE t.c0 IS NULL OR s.rank >= t.rank"
            )
        found = self.catalog.session.read(sql, INTERNAL, spool_in=self.catalog.session).rename_columns(
            [*schema.names, "replaces"]
        )
        replaced = found.filter(found["replaces"]).drop_columns("replaces")
        return Winners(mask_of(self.rows.num_rows, found["position"]), replaced)

    def _overtaken(self) -> pa.ChunkedArray:
        """The positions of the rows that have a newer one in the batch. Only keys that may repeat are ranked."""
        key, session = ", ".join(self._key), self.catalog.session
        order = ", ".join(f"{one} DESC" for one in [*self._ranks, "position"])
        hashes, done = np.empty(self.rows.num_rows, np.uint64), 0
        with session.lent(self._compared.select(range(len(self._key)))) as name:
            for batch in session.stream(f"SELECT hash({key}) FROM {name}", INTERNAL):
                hashes[done : done + batch.num_rows] = batch[0].to_numpy()
                done += batch.num_rows
        ordered = np.sort(hashes)
        if not (ordered[1:] == ordered[:-1]).any():
            return pa.chunked_array([], pa.int64())
        may_repeat = _are_among(hashes, ordered[1:][ordered[1:] == ordered[:-1]])
        del hashes, ordered
        ranked = f"row_number() OVER (PARTITION BY {key} ORDER BY {order})"
        return session.read(f"SELECT position FROM {self._batch(may_repeat)} QUALIFY {ranked} > 1", INTERNAL)[0]

    @cached_property
    def places(self) -> Places:
        key = ", ".join(self._key)
        sides = [f"SELECT {key}, rank, position FROM {self._batch()}"]
        sides += [
            f"SELECT {key}, rank, NULL FROM {one}"
            for one in map(self._stored, (self.earlier.rows, self.earlier.deleted))
            if one
        ]
        ordered = (
            f"SELECT *, dense_rank() OVER (PARTITION BY {key} ORDER BY rank) AS nth FROM ({' UNION ALL '.join(sides)})"
        )
        sql = (
            f"SELECT min(position) OVER own, nth, coalesce(max(nth) FILTER (position IS NULL) OVER own, 0) "
            f"FROM ({ordered}) WINDOW own AS (PARTITION BY {key}) QUALIFY position IS NOT NULL ORDER BY position"
        )
        return Places(*(column.to_numpy() for column in self.catalog.session.read(sql, INTERNAL).columns))

    @property
    def _key(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.table.keys))]

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.catalog.project, self.table, self.layout, self.rows.schema)

    @cached_property
    def _compared(self) -> pa.Table:
        return self.rows.select(self._ranking.compared)

    @cached_property
    def _ranks(self) -> list[str]:
        ranking, session = self._ranking, self.catalog.session
        if ranking.texts:
            listed = ", ".join(f"c{at}" for at in range(len(self._key) + len(self.table.sequence_by)))
            sides = filter(None, [session.register_table(self._compared), *self._matching.values()])
            ranking.verify_order(session, DUCKDB, " UNION ALL ".join(f"SELECT {listed} FROM {one}" for one in sides))
        return ranking.ranks(DUCKDB)

    def _batch(self, only: pa.Array | None = None) -> str:
        position, name = f"c{self._compared.num_columns}", numbered(self.catalog.session, self._compared, only)
        return f"(SELECT *, row({', '.join(self._ranks)}) AS rank, {position} AS position FROM {name})"

    def _stored(self, stored: Snapshot | None) -> str | None:
        """Its rows that have one of the batch's keys, if there are any."""
        if not (name := self._matching.get(id(stored))):
            return None
        at = self._compared.num_columns
        return f"(SELECT *, row({', '.join(self._ranks)}) AS rank, c{at} AS row_id, c{at + 1} AS origin FROM {name})"

    @cached_property
    def _matching(self) -> dict[int, str]:
        """By the id of each of the `earlier` that has such rows, their name."""
        compared, session, found = self._compared, self.catalog.session, {}
        like = pa.table(
            [*compared.columns, *[self.rows[SOURCE_ROW_ID]] * 2], [*compared.column_names, ROW_ID, ORIGIN_ROW_ID]
        )
        for stored in filter(None, (self.earlier.deleted, self.earlier.rows) if compared else ()):
            if are_deletes := stored is self.earlier.deleted:
                self._ranking.verify_deletes(stored)
            only = self.earlier.only_deletes if are_deletes else None
            if matching := matching_rows(session, stored, like, len(self._key), self.earlier.going, only):
                found[id(stored)] = session.register_table(matching)
        return found


def _are_among(hashes: np.ndarray, wanted: np.ndarray) -> pa.Array:
    """True of a few others too, for only the leading bits are compared."""
    seen, shift = np.zeros(1 << 24, bool), np.uint64(40)
    seen[wanted >> shift] = True
    return pa.array(seen[hashes >> shift])
