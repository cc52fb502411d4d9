"""A table's Parquet files, one by one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake.exceptions import DeltaError

from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.places import Place
from dq_assets.spec.values import conform
from dq_assets.storage.delta.errors import storage_errors
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.metering import count_read

_ROWS = 1 << 16
_STATISTICS = ("null_count", "min", "max")


@dataclass(frozen=True)
class DataFile:
    """It never changes, and no other has its name."""

    path: Place
    size: int
    partition: dict[str, pa.Scalar]
    rows: int | None = None
    """If the log says. Those behind a deletion vector count too."""
    kept: np.ndarray | None = field(default=None, compare=False)
    """If it has a deletion vector, whether each row is still the table's."""

    @property
    def values(self) -> dict[str, object]:
        return {name: value.as_py() for name, value in self.partition.items()}

    def scan(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Only of a table that `has_plain_columns`."""
        import pyarrow.parquet as pq

        with storage_errors(self.path.parent), self.path.open("rb") as handle, pq.ParquetFile(handle) as file:
            kept = self.kept
            for rows in file.iter_batches(_ROWS, use_threads=False):
                if kept is not None:
                    # The mask may end with the last row that is deleted.
                    own, kept = kept[: rows.num_rows], kept[rows.num_rows :]
                    rows = rows.filter(np.pad(own, (0, rows.num_rows - len(own)), constant_values=True))
                for name, value in self.partition.items():
                    rows = rows.append_column(name, pa.repeat(value, rows.num_rows))
                yield count_read(conform(rows, schema))


def data_files(table: Snapshot, where: str | None = None) -> list[DataFile]:
    """Less those whose statistics rule out `where`, which is DataFusion SQL."""
    files, kept = table.file_statistics, _kept_rows(table)
    values = {name: files[f"partition.{name}"] for name in table.partition_columns if files.num_rows}
    facts = zip(*(files[name].to_pylist() for name in ("path", "size_bytes", "num_records")), strict=True)
    found = []
    for at, (path, size, rows) in enumerate(facts):
        place, partition = table.folder / unquote(path), {name: column[at] for name, column in values.items()}
        found.append(DataFile(place, size, partition, rows, kept.get(place.name)))
    # Not every condition can prune.
    with suppress(DeltaError, ValueError):
        if where and found:
            wanted = {unquote(uri.rpartition("/")[2]) for uri in table.handle.file_uris(file_pruning_predicate=where)}
            return [file for file in found if unquote(file.path.name) in wanted or file.path.name in wanted]
    return found


def _kept_rows(table: Snapshot) -> dict[str, np.ndarray]:
    """By the name of each file that has a deletion vector."""
    if not table.has_vectors:
        return {}
    with storage_errors(table.folder):
        masks = pa.table(table.handle.deletion_vectors())
    return {
        unquote(uri.rpartition("/")[2]): mask.values.to_numpy(zero_copy_only=False)
        for uri, mask in zip(masks["filepath"].to_pylist(), masks["selection_vector"], strict=True)
    }


def files_with_ids(table: Snapshot, sorted_ids: np.ndarray, or_none: bool) -> list[DataFile]:
    """Those that may have one of these `_row_id`s or, if `or_none`, a row that has no id."""
    files, names = table.file_statistics, [f"{one}.{ROW_ID}" for one in _STATISTICS]
    if not set(names) <= set(files.column_names):
        return data_files(table)

    def may_have(nulls: int | None, low: int | None, high: int | None) -> bool:
        if low is None or high is None or (or_none and nulls != 0):
            return True
        return bool(np.searchsorted(sorted_ids, high, side="right") > np.searchsorted(sorted_ids, low))

    statistics = zip(*(files[name].to_pylist() for name in names), strict=True)
    return [file for file, own in zip(data_files(table), statistics, strict=True) if may_have(*own)]
