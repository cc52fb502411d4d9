"""A table's Parquet files, one by one."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa

from dq_assets.lake.delta import Snapshot, storage_errors
from dq_assets.lake.metering import count_read
from dq_assets.spec.places import Place
from dq_assets.spec.values import conform

_ROWS = 1 << 16


@dataclass(frozen=True)
class DataFile:
    """It never changes, and no other has its name."""

    path: Place
    size: int
    partition: dict[str, pa.Scalar]

    def scan(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Only of a table that `is_plain`."""
        import pyarrow.parquet as pq

        with storage_errors(self.path.parent), self.path.open("rb") as handle, pq.ParquetFile(handle) as file:
            for rows in file.iter_batches(_ROWS, use_threads=False):
                for name, value in self.partition.items():
                    rows = rows.append_column(name, pa.repeat(value, rows.num_rows))
                yield count_read(conform(rows, schema))


def data_files(table: Snapshot) -> list[DataFile]:
    files = pa.table(table.handle.get_add_actions(flatten=True))
    values = {name: files[f"partition.{name}"] for name in table.partition_columns if files.num_rows}
    return [
        DataFile(table.folder / unquote(path), size, {name: column[at] for name, column in values.items()})
        for at, (path, size) in enumerate(zip(files["path"].to_pylist(), files["size_bytes"].to_pylist(), strict=True))
    ]
