"""What a query can read on a cluster, and the query's output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa

from dq_assets.engines.catalog import Catalog, Rows, Selection, lineage_sql
from dq_assets.engines.duckdb.session import Reads
from dq_assets.engines.file_text import FileReader
from dq_assets.engines.spark.session import Cluster, listed
from dq_assets.errors import ProjectError
from dq_assets.rules.dialects import Dialect, spark
from dq_assets.spec.columns import ROW_ID, lineage_in
from dq_assets.sql.parse.parser import Subject
from dq_assets.sql.spark.from_duckdb import port
from dq_assets.sql.spark.quoting import ident
from dq_assets.sql.spark.writer import ClusterWriter
from dq_assets.sql.writer.steps import Writer
from dq_assets.storage.delta.data_files import DataFile, data_files
from dq_assets.storage.delta.external_files import was_adopted
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet

_MOST_RUNS = 32


@dataclass(frozen=True)
class ClusterCatalog(Catalog):
    cluster: Cluster = field(kw_only=True)
    views: dict[int, tuple[Rows, str]] = field(default_factory=dict, kw_only=True)
    dialect: ClassVar[Dialect] = spark()

    @classmethod
    def of(cls, local: Catalog, cluster: Cluster) -> "ClusterCatalog":
        return cls(local.session, local.project, local.inputs, local.increment, cluster=cluster)

    @property
    def local(self) -> Catalog:
        return Catalog(
            self.session, self.project, self.inputs, self.increment, reader=self.reader, placement=self.placement
        )

    @property
    def engine(self) -> Reads:
        return self.cluster

    def writer(self, names: Mapping[str, str] | None = None) -> Writer:
        return ClusterWriter(FileReader(self), names)

    def view_of(self, rows: Rows) -> str:
        """With their columns under their own names."""
        if id(rows) not in self.views:
            view = self._selected(rows.selection) if rows.selection else self.cluster.lend(rows.read(rows.schema.names))
            self.views[id(rows)] = rows, view
        return self.views[id(rows)][1]

    def view_of_files(self, table: Snapshot, files: Sequence[DataFile]) -> str:
        if not table.has_plain_columns:
            raise ProjectError(
                f"{table.folder} has renamed columns or other Delta features from another writer, and a cluster is "
                "given its files as they are.",
                fix='Give the tables that read it engine="duckdb".',
            )
        whole = [file for file in files if file.kept is None]
        if len(whole) < len(files):
            # A cluster knows no deletion vector, so it gets copies of those files without the deleted rows.
            rows = (pa.Table.from_batches(f.scan(table.schema), table.schema) for f in files if f.kept is not None)
            views = [self.view_of_files(table, whole), self.cluster.lend_all(rows, table.schema)]
            return self.cluster.view(" UNION ALL ".join(f"SELECT {listed(table.schema)} FROM {one}" for one in views))
        groups: dict[tuple[object, ...], list[DataFile]] = {}
        for file in (one for one in files if one.rows != 0):
            # Sail names the parts of a map otherwise than delta-rs, and cannot read both kinds of file at once.
            groups.setdefault((was_adopted(file), *file.values.values()), []).append(file)
        counts = [file.rows for file in files]
        return self.cluster.files(
            [([file.path for file in group], group[0].values) for group in groups.values()],
            table.schema,
            None if None in counts else sum(filter(None, counts)),
            Subject(f"Reading {table.folder}", None),
        )

    def count(self, rows: Rows) -> int:
        return self.cluster.numbers(f"SELECT count(*) FROM {self.view_of(rows)}")[0]

    def rows_among(self, table: Snapshot, sorted_ids: np.ndarray, where: str) -> pa.Table:
        rows, wanted = self.view_of(Rows.of(table, where)), self.cluster.lend(pa.table({"_dq_id": sorted_ids}))
        return self.cluster.fetch(f"{rows} r LEFT SEMI JOIN {wanted} w ON r.{ROW_ID} = w._dq_id", table.schema)

    def with_ids(self, rows: str, value: str, ids: IdSet, are_kept: bool = True) -> str:
        """For a FROM clause: the rows whose value is among the ids or, unless those `are_kept`, the others."""
        runs = ids.edges.reshape(-1, 2)
        if len(runs) <= _MOST_RUNS:
            test = " OR ".join(f"({value} >= {first} AND {value} < {end})" for first, end in runs.tolist()) or "false"
            return f"(SELECT * FROM {rows} WHERE {'' if are_kept else 'NOT '}coalesce({test}, false))"
        lent = self.cluster.lend(pa.table({"_dq_id": ids.ids}))
        return f"(SELECT r.* FROM {rows} r LEFT {'SEMI' if are_kept else 'ANTI'} JOIN {lent} w ON {value} = w._dq_id)"

    def _selected(self, selection: Selection) -> str:
        table, where = selection.table, selection.where
        if not table.has_stored_types:
            return self.cluster.lend_all(map(pa.table, selection.scan(table.schema.names)), table.schema)
        rows = f"{self.view_of_files(table, data_files(table, where))} WHERE {port(where) if where else 'true'}"
        row, _, origin = lineage_in(table.schema.names)
        if selection.among is not None:
            rows = self.with_ids(f"(SELECT * FROM {rows})", row, selection.among)
        if selection.without:
            rows = self.with_ids(f"(SELECT * FROM {rows})", f"coalesce({origin}, {row})", selection.without, False)
        if not selection.copies:
            return self.cluster.view(f"SELECT * FROM {rows}")
        steps = (f"WHEN coalesce({origin}, {row}, 0) >= {first} THEN {n}" for first, n in reversed(selection.copies))
        counted = f"SELECT *, CASE {' '.join(steps)} ELSE 1 END AS _dq_times FROM {rows}"
        return self.cluster.view(
            f"SELECT {listed(table.schema)} FROM (SELECT * FROM ({counted}) WHERE _dq_times > 0) "
            "LATERAL VIEW explode(sequence(1, _dq_times)) _dq_copies AS _dq_copy"
        )

    def _view(self, sql: str, subject: Subject) -> str:
        return self.cluster.view(sql, subject)

    def _bind(self, name: str, rows: Rows, streaming: bool, needed: list[str]) -> str:
        names = needed or rows.schema.names[:1]
        columns = [f"{self._value(name, rows, one, ident(one))} AS {ident(one.lower())}" for one in names]
        columns += lineage_sql(rows.schema, str) if streaming else []
        return self.cluster.view(f"SELECT {', '.join(columns)} FROM {self.view_of(rows)}", Subject(name, None))
