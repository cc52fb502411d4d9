"""A monitored table at one version, whoever writes it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import ProjectError, Refused, StorageError
from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.expressions import Expression, Expressions
from dq_assets.monitoring.state import Memory
from dq_assets.pipeline.integrity.verification import recover_verified
from dq_assets.pipeline.runs import Run
from dq_assets.sources.live_rows import read_live_rows
from dq_assets.spec.columns import ORIGIN_ROW_ID, PROVENANCE, ROW_ID
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.monitors import Monitor
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import storable_schema
from dq_assets.spec.values import conform
from dq_assets.sql.duckdb.quoting import ident
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.delta.foreign_table import ForeignTable
from dq_assets.storage.delta.row_ids import ranges_around
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Busy

Scan = Callable[[Sequence[str]], Iterable[pa.RecordBatch]]
"""Gives those columns of some rows."""
_AT_ONCE = 1 << 16


@dataclass
class Watched:
    run: Run
    monitor: Monitor
    table: ForeignTable
    session: Session
    withdrawn: IdSet = field(default_factory=IdSet)
    """Of an ingested table, the origins of the rows that it stores and that no longer count."""
    rows_read: int = 0

    @property
    def name(self) -> str:
        return self.monitor.table

    @property
    def clock(self) -> Clock:
        return Clock(self.run.project.timezone)

    @property
    def memory(self) -> Memory:
        return Memory(self.run.lake, self.name)

    @property
    def subject(self) -> Subject:
        return Subject(f"The monitor of {self.name}", self.monitor.location)

    @property
    def sensitive(self) -> Sensitive:
        return self.run.project.sensitive.get(self.name, Sensitive())

    @property
    def masked(self) -> frozenset[str]:
        """In lower case."""
        return self.sensitive.names.union(name.lower() for name in self.columns if name in self.sensitive)

    @cached_property
    def schema(self) -> pa.Schema:
        return storable_schema(self.table.schema)

    @property
    def columns(self) -> list[str]:
        """Those that are the user's."""
        return [name for name in self.schema.names if name not in PROVENANCE]

    @property
    def expressions(self) -> Expressions:
        return Expressions(self.session, self.monitor, self.schema, self.sensitive)

    @property
    def fingerprint(self) -> str:
        """Changes when the rows that count may have."""
        return digest(self.table.fingerprint, self.withdrawn.text) if self.withdrawn else self.table.fingerprint

    def scan(self, columns: Sequence[str], where: str | None = None) -> Iterable[pa.RecordBatch]:
        """The rows that count."""
        return self.without(self.withdrawn, partial(self.table.scan, where=where))(columns)

    def without(self, origins: IdSet, scan: Scan) -> Scan:
        return partial(self._sifted, scan, origins, False) if origins else scan

    def only(self, origins: IdSet) -> Scan:
        """The stored rows that have these."""
        where = " OR ".join(ranges_around(origins, name) for name in self._origin_columns)
        return partial(self._sifted, partial(self.table.scan, where=where), origins, True)

    @property
    def _origin_columns(self) -> list[str]:
        """Only a row that came from a repaired line has the first."""
        return [name for name in (ORIGIN_ROW_ID, ROW_ID) if name in self.schema.names]

    def _sifted(self, scan: Scan, origins: IdSet, keep: bool, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for rows in scan(list(dict.fromkeys([*columns, *self._origin_columns]))):
            own = pc.coalesce(*(rows[name] for name in self._origin_columns), 0).to_numpy()
            yield conform(rows, storable_schema(rows.schema)).select(columns).filter(origins.has(own) == keep)

    def select(self, wanted: Mapping[str, Expression], scan: Scan, added: str | None = None) -> str:
        """DuckDB SQL for these values of the rows. `added` is a column of integers that the scan brings."""
        reads = {name for expression in wanted.values() for name in expression.reads}
        fields = [one for one in self.schema if one.name.lower() in reads] or list(self.schema)[:1]
        schema = pa.schema([*fields, *([(added, pa.int64())] if added else [])])
        name = self.session.register(schema, lambda: self._gathered(scan([one.name for one in fields]), schema))
        named = ", ".join(f"c{at} AS {ident(column.lower())}" for at, column in enumerate(schema.names))
        listed = [f"{one.sql} AS {ident(key)}" for key, one in wanted.items()]
        return f"SELECT {', '.join([*listed, *([ident(added)] if added else [])])} FROM (SELECT {named} FROM {name})"

    def _gathered(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        pending: list[pa.RecordBatch] = []
        for batch in batches:
            self.rows_read += batch.num_rows
            for at, column in enumerate(batch.schema):
                if pa.types.is_timestamp(column.type) and column.type.tz is None:
                    zoned = pc.assume_timezone(batch[at], self.clock.zone, ambiguous="earliest", nonexistent="latest")
                    batch = batch.set_column(at, column.name, zoned)
            pending.append(conform(batch, schema))
            if sum(map(len, pending)) >= _AT_ONCE:
                yield pa.concat_batches(pending)
                pending = []
        if pending:
            yield pa.concat_batches(pending)


def _withdrawn(run: Run, table: Table) -> IdSet:
    if table.kind is not Kind.INGESTED:
        return IdSet()
    return read_live_rows(run.lake, table, run.lake.state(table.name).checkpoint).withdrawn


@contextmanager
def watching(run: Run, monitor: Monitor) -> Iterator[Watched | None]:
    """None for a table of the project that has not been built."""
    path, is_redacted = monitor.path or run.lake.path(monitor.table), bool(run.project.sensitive.get(monitor.table))
    if monitor.path and not (path / "_delta_log").is_dir():
        problem = f"path= of the monitor of {monitor.table} is {path}, where there is no Delta table."
        raise ProjectError(problem, monitor.location, fix="Give the folder that has _delta_log in it.")
    if not monitor.path and not (run.lake.state(monitor.table).checkpoint.batch and (path / "_delta_log").is_dir()):
        yield None
        return
    withdrawn = IdSet() if monitor.path else _withdrawn(run, run.project.tables[monitor.table])
    try:
        with Session.of(run.project, redacted=is_redacted) as session:
            yield Watched(run, monitor, ForeignTable(path), session, withdrawn)
    except Refused as error:
        if not monitor.path:
            # This names the damaged file, and the way out.
            with suppress(Busy), run.lake.lock(monitor.table, wait=False):
                recover_verified(run, run.project.tables[monitor.table])
        raise StorageError(f"{monitor.table} cannot be monitored: {error.cause}") from error
