"""Which row each key keeps, on a cluster: the highest sequence, then the latest arrival."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from dq_assets.engines.base import Earlier
from dq_assets.engines.duckdb.comparison import range_of
from dq_assets.engines.duckdb.ranking import Ranking
from dq_assets.engines.layout import Layout
from dq_assets.engines.spark.catalog import ClusterCatalog
from dq_assets.engines.spark.session import Frame, comparable, conformed, same
from dq_assets.spec.columns import ORIGIN_ROW_ID, POSITION, ROW_ID
from dq_assets.spec.tables import Table
from dq_assets.spec.types import holds
from dq_assets.sql.spark.quoting import ident, literal
from dq_assets.storage.delta.data_files import DataFile, data_files
from dq_assets.storage.delta.table import Snapshot

KEY, ORDER, STORED = "_dq_key", "_dq_order", "_dq_stored"
_PLACES = pa.schema([(name, pa.int64()) for name in (POSITION, KEY, ORDER, STORED)])
WINNER = "_dq_winner"
_CONTEST = pa.schema([(name, pa.int64()) for name in (POSITION, WINNER, ROW_ID, ORIGIN_ROW_ID)])


@dataclass(frozen=True)
class ClusterVersions:
    catalog: ClusterCatalog
    table: Table
    layout: Layout
    rows: str
    """For a FROM clause."""
    schema: pa.Schema
    earlier: Earlier

    def contested(self) -> Frame:
        """The batch's rows that lose, which have no `WINNER`; and the table's that give way, which have no position."""
        key = ", ".join(self._key)
        order = ", ".join(f"{one} DESC" for one in [*self._ranks, f"{POSITION} IS NOT NULL", POSITION])
        top = f"first_value({POSITION}) OVER (PARTITION BY {key} ORDER BY {order})"
        ranked = f"SELECT *, {top} AS _dq_top FROM ({self._sides})"
        loses = f"{POSITION} IS NOT NULL AND NOT (_dq_top <=> {POSITION})"
        wanted = f"({loses}) OR (_dq_is_row AND _dq_top IS NOT NULL)"
        columns = f"{POSITION}, CASE WHEN _dq_is_row THEN _dq_top END AS {WINNER}, {ROW_ID}, {ORIGIN_ROW_ID}"
        labels = self._ranking.labels
        columns = ", ".join([columns, *(f"{sql} AS {name}" for name, sql in labels.items())])
        schema = pa.schema([*_CONTEST, *((name, pa.string()) for name in labels)])
        return self.catalog.cluster.save(f"SELECT {columns} FROM ({ranked}) WHERE {wanted}", schema)

    @cached_property
    def places(self) -> Frame:
        """For each row, as `Places` has them."""
        key = ", ".join(self._key)
        nth = f"CAST(dense_rank() OVER (PARTITION BY {key} ORDER BY {', '.join(self._ranks)}) AS BIGINT)"
        own, ordered = f"OVER (PARTITION BY {key})", f"SELECT *, {nth} AS {ORDER} FROM ({self._sides})"
        stored = f"coalesce(max(CASE WHEN {POSITION} IS NULL THEN {ORDER} END) {own}, 0)"
        placed = f"SELECT {POSITION}, min({POSITION}) {own} AS {KEY}, {ORDER}, {stored} AS {STORED} FROM ({ordered})"
        return self.catalog.cluster.save(f"SELECT * FROM ({placed}) WHERE {POSITION} IS NOT NULL", _PLACES)

    def files_near(self, stored: Snapshot, name: str) -> list[DataFile]:
        """Those whose range of this column overlaps the batch's."""
        own = {field.name.lower(): field for field in stored.schema}.get(name.lower())
        dtype, value = self.schema.field(name).type, ident(name)
        if own is None or own.type != dtype or not (pa.types.is_integer(dtype) or dtype == pa.string()):
            return data_files(stored)
        bounds = self.catalog.cluster.read(
            f"SELECT min({value}) AS a, max({value}) AS b, count(*) - count({value}) AS c FROM {self.rows}"
        )
        low, high, nulls = (column[0].as_py() for column in bounds.columns)
        is_bounded = low is not None and not nulls
        return data_files(stored, range_of(own.name, pa.chunked_array([[low, high]], dtype)) if is_bounded else None)

    def stored_as(self, stored: Snapshot, names: Sequence[str]) -> str:
        """For a FROM clause: its values of these columns of the batch as c0, c1 and so on, and then its ids."""
        own = {field.name.lower(): field for field in stored.schema}
        rows = self.catalog.view_of_files(stored, self.files_near(stored, names[0]))
        if stored is self.earlier.versions and (only := self.earlier.only_deletes):
            rows = f"(SELECT * FROM {rows} WHERE {only})"
        if self.earlier.going:
            rows = self.catalog.with_ids(rows, ROW_ID, self.earlier.going, are_kept=False)

        def value(name: str, dtype: pa.DataType) -> str:
            field = own.get(name.lower())
            # Any other has no value yet, and is about to change its type.
            is_comparable = field is not None and (holds(field.type, dtype) or holds(dtype, field.type))
            return comparable(field.name, field.type) if field and is_comparable else literal(None, dtype)

        columns = [f"{value(name, self.schema.field(name).type)} AS c{at}" for at, name in enumerate(names)]
        ids = conformed(stored.schema, pa.schema([_CONTEST.field(ROW_ID), _CONTEST.field(ORIGIN_ROW_ID)]))
        return f"(SELECT {', '.join(columns)}, {ids} FROM {rows})"

    @property
    def _key(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.table.keys))]

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self.catalog.project, self.table, self.layout, self.schema)

    @cached_property
    def _ranks(self) -> list[str]:
        return [f"r{at}" for at in range(len(self._ranking.ranks(self.catalog.dialect)))]

    @cached_property
    def _sides(self) -> str:
        """The batch's rows, and the table's rows and deletes that have one of their keys."""
        names, no_id = self._ranking.compared, literal(None, pa.int64())
        values = [f"c{at}" for at in range(len(names))]
        own = (f"{comparable(name, self.schema.field(name).type)} AS c{at}" for at, name in enumerate(names))
        batch = f"SELECT {', '.join(own)}, {POSITION}"
        sides = [f"{batch}, {no_id} AS {ROW_ID}, {no_id} AS {ORIGIN_ROW_ID}, false AS _dq_is_row FROM {self.rows}"]
        if self.earlier.deleted:
            self._ranking.verify_deletes(self.earlier.deleted)
        for stored in filter(None, (self.earlier.rows, self.earlier.deleted)):
            sides.append(
                f"SELECT {', '.join(f't.{one}' for one in values)}, {no_id} AS {POSITION}, t.{ROW_ID}, "
                f"t.{ORIGIN_ROW_ID}, {stored is self.earlier.rows} AS _dq_is_row "
                f"FROM {self.stored_as(stored, names)} t "
                f"LEFT SEMI JOIN ({batch} FROM {self.rows}) s ON {same('t', 's', self._key)}"
            )
        if self._ranking.texts:
            self._ranking.verify_order(self.catalog.cluster, self.catalog.dialect, " UNION ALL ".join(sides))
        ranks = self._ranking.ranks(self.catalog.dialect)
        ranked = ", ".join(f"{sql} AS r{at}" for at, sql in enumerate(ranks))
        return f"SELECT *, {ranked} FROM ({' UNION ALL '.join(sides)})"
