"""Which partitions of a materialized view have changed, so that only those are recomputed.

For each file of the input, the view remembers how many rows have each value of the partition column, and the sum of
their hashes. A partition has changed when its totals have. Only new files are read for that, and none that is gone, so
it holds whatever rewrote them: a merge, a compaction, a refresh or another writer.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ValidationError

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.session import Session
from dq_assets.pipeline.plans import built_from
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.views.partition_columns import Partitioning
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Rule
from dq_assets.spec.tables import Table
from dq_assets.spec.text import plain
from dq_assets.storage.delta.data_files import DataFile, data_files
from dq_assets.storage.delta.predicates import has_one_of
from dq_assets.storage.delta.table import ATTEMPT
from dq_assets.storage.files import write_durably
from dq_assets.storage.lake import Lake

Value = str | int | bool | None
"""As in JSON."""
_Totals = list[tuple[Value, int, int]]
"""Each value, its rows, and the sum of their hashes."""

_MOST_CHANGED, _MOST_REMEMBERED = 1000, 500_000
_NO_PARTITION = {"", "__HIVE_DEFAULT_PARTITION__"}


class _Memory(BaseModel):
    basis: str = ""
    """All that decides the view's rows, but for the input's."""
    view: str = ""
    """The fingerprint of the view that it describes, and what that was built from."""
    files: dict[str, _Totals] = {}
    rows_in: list[tuple[Value, int]] = []
    """The rows that the query gave for each partition, whatever became of them."""
    checksum: str = ""


@dataclass
class Partitions:
    start: Start
    by: Partitioning
    memory: _Memory
    changed: set[Value] | None
    """None if all are to be recomputed."""
    _rows_in: Counter[Value] = field(default_factory=Counter)

    @classmethod
    def compare(cls, start: Start, by: Partitioning, session: Session, afresh: bool) -> "Partitions":
        source = start.inputs[by.source].snapshot
        others = {name: one for name, one in start.inputs.items() if name != by.source}
        basis = digest(built_from(start.run.project, start.table, others), start.table.fingerprint, str(source.schema))
        before = _recalled(start)
        before = before if before.basis == basis else _Memory()
        files = {file.path.name: file for file in data_files(source)}
        new = [file for name, file in files.items() if name not in before.files]
        totals = {name: before.files[name] for name in files.keys() & before.files.keys()}
        totals |= _totals(session, new, source.schema, by.input_column)
        changed = _differing(before.files.values(), totals.values())
        is_whole = (
            afresh or before.view != _view_fingerprint(start) or len(changed) > _MOST_CHANGED or changed & _NO_PARTITION
        )
        memory = _Memory(basis=basis, files=totals, rows_in=before.rows_in)
        return cls(start, by, memory, None if is_whole else changed)

    @property
    def where(self) -> str | None:
        """In DataFusion SQL, the partitions to recompute, if not all."""
        return None if self.changed is None else has_one_of(self.by.column.name, self._values)

    @property
    def carried(self) -> int:
        """The rows that the query gave for the others, when they were last computed."""
        return sum(self._carried.values())

    @property
    def note(self) -> str:
        assert self.changed is not None
        return f'Partitions of "{self.by.column.name}" recomputed: {len(self.changed):,}; kept: {len(self._carried):,}.'

    def narrowed(self, catalog: Catalog) -> Catalog:
        """With only the input's rows in the changed partitions."""
        if self.changed is None:
            return catalog
        rows = Rows.of(self.start.inputs[self.by.source].snapshot, has_one_of(self.by.input_column, self._values))
        return replace(catalog, inputs={**catalog.inputs, self.by.source: rows}, whole=catalog.inputs)

    def among(self, held: pa.Table) -> pa.Table:
        """The quarantine's rows in the changed partitions."""
        if self.changed is None or not held.num_rows:
            return held
        name = next(name for name in held.column_names if name.lower() == self.by.column.name.lower())
        return held.filter(pc.is_in(held[name], self._values.cast(held[name].type)))

    def on_judged(self, rules: Sequence[Rule], rows: pa.RecordBatch) -> None:
        counts = pc.value_counts(rows[self.by.column.name]).to_pylist()
        self._rows_in.update({plain(one["values"]): one["counts"] for one in counts})

    def on_passed(self, rows: pa.RecordBatch) -> None:
        """Only what the query gave is remembered."""

    def remember(self, fingerprint: str) -> None:
        """Once the view has that `fingerprint`. Without this, as after a crash, all partitions are refreshed next."""
        view, memory = self.start.run.lake.open(self.start.table.name), self.memory
        if view and not self.start.run.is_dry and sum(map(len, memory.files.values())) <= _MOST_REMEMBERED:
            # Another writer takes no lock, and may have been first.
            is_ours = not view.edits_since(view.app_transaction(ATTEMPT) or 0)
            memory.view = digest(view.fingerprint, fingerprint) if is_ours else ""
            memory.rows_in = list((self._carried | self._rows_in).items())
            memory.checksum = _checksum(memory)
            with suppress(OSError):
                write_durably(self.start.run.lake.partitions(self.start.table.name), memory.model_dump_json().encode())

    @property
    def _values(self) -> pa.Array:
        values = pa.array(sorted(self.changed or (), key=str))
        return values.cast(self.by.column.type)

    @property
    def _carried(self) -> dict[Value, int]:
        if self.changed is None:
            return {}
        return {value: rows for value, rows in self.memory.rows_in if value not in self.changed}


def forget_partitions(lake: Lake, table: Table) -> None:
    """What it remembers has the input's values."""
    file = lake.partitions(table.name)
    for one in (file, file.with_name(f".{file.name}.draft")):
        one.unlink(missing_ok=True)


def _view_fingerprint(start: Start) -> str | None:
    return digest(start.built.fingerprint, start.state.checkpoint.built_from) if start.built else None


def _recalled(start: Start) -> _Memory:
    try:
        memory = _Memory.model_validate_json(start.run.lake.partitions(start.table.name).read_bytes())
    except (FileNotFoundError, ValidationError):
        return _Memory()
    return memory if memory.checksum == _checksum(memory) else _Memory()


def _checksum(memory: _Memory) -> str:
    return digest(memory.model_dump_json(exclude={"checksum"}))


def _totals(session: Session, files: list[DataFile], schema: pa.Schema, column: str) -> dict[str, _Totals]:
    numbered = schema.append(pa.field("_dq_file", pa.int64()))

    def batches() -> Iterator[pa.RecordBatch]:
        for at, file in enumerate(files):
            for rows in file.scan(schema):
                yield pa.record_batch([*rows.columns, np.full(rows.num_rows, at)], numbered)

    hashed = ", ".join(_hashable(f"c{at}", dtype) for at, dtype in enumerate(schema.types))
    # DuckDB joins the hash of the last column to the others by XOR, and swaps could cancel out in a sum of those.
    totals = f"count(*), CAST(sum(hash(hash({hashed}))) % {2**62} AS BIGINT)"
    sql = f"SELECT c{len(schema)}, c{schema.names.index(column)}, {totals} FROM {session.register(numbered, batches)}"
    found: dict[str, _Totals] = {file.path.name: [] for file in files}
    groups = session.read(f"{sql} GROUP BY 1, 2", INTERNAL)
    for at, value, rows, hashes in zip(*(one.to_pylist() for one in groups.columns), strict=True):
        found[files[at].path.name].append((plain(value), rows, hashes))
    return found


def _hashable(value: str, dtype: pa.DataType) -> str:
    """DuckDB gives one hash to 0 and -0, to some wide decimals, and to nested values that differ in their NULLs."""
    if pa.types.is_decimal(dtype):
        return f"CAST({value} AS VARCHAR)"
    if pa.types.is_nested(dtype):
        return f"CAST(to_json({value}) AS VARCHAR)"
    return f"{value}, signbit({value})" if pa.types.is_floating(dtype) else value


def _differing(before: Iterable[_Totals], after: Iterable[_Totals]) -> set[Value]:
    rows, hashes = Counter[Value](), Counter[Value]()
    for sign, files in ((-1, before), (1, after)):
        for value, count, total in (line for file in files for line in file):
            rows[value] += sign * count
            hashes[value] += sign * total
    return {value for value in rows if rows[value] or hashes[value] % 2**62}
