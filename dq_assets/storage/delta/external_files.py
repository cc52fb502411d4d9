"""Parquet files that a cluster wrote in the lake, and making them a table's without reading their rows."""

import io
import json
import shutil
import time
import uuid
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from deltalake import Schema
from deltalake.transaction import AddAction, RemoveAction

from dq_assets.spec.places import Place
from dq_assets.spec.text import plain
from dq_assets.storage.delta.data_files import DataFile
from dq_assets.storage.delta.errors import storage_errors
from dq_assets.storage.delta.not_null import requiring
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.delta.writer import QUOTING
from dq_assets.storage.files import copy_file, flush, remove_files
from dq_assets.storage.s3.paths import S3Path

_AT_ONCE, _LONGEST_BOUND = 8, 64
_ADOPTED = "part-cluster-"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ForeignFile:
    path: Place
    partition: Mapping[str, object] = field(default_factory=dict)

    @cached_property
    def footer(self) -> Any:
        import pyarrow.parquet as pq

        with storage_errors(self.path.parent), self.path.open("rb") as file:
            return pq.read_metadata(file)

    def scan(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        partition = {name: pa.scalar(value, schema.field(name).type) for name, value in self.partition.items()}
        return DataFile(self.path, 0, partition).scan(schema)


@dataclass(frozen=True)
class Written:
    """A batch's rows, in the table's columns."""

    schema: pa.Schema
    new: Sequence[ForeignFile]
    kept: Sequence[ForeignFile] = ()
    """The rows of `rewritten` that stay."""
    rewritten: Sequence[DataFile] = ()
    is_whole: bool = False
    """Whether these are all the rows that the table is to have."""


def parquet_in(folder: Place) -> list[Place]:
    """Less what a writer had yet to finish."""
    found: Iterable[Place] = folder.rglob("*.parquet")
    return sorted((f for f in found if f.name[0] != "." and "/_temporary/" not in str(f)[len(str(folder)) :]), key=str)


def write_parquet(file: Place, rows: pa.Table) -> None:
    import pyarrow.parquet as pq

    pq.write_table(rows, content := io.BytesIO())
    if isinstance(file, Path):
        file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.getvalue())


def remove_folder(folder: Place) -> None:
    if isinstance(folder, S3Path):
        remove_files(list(folder.objects()))
    elif folder.exists():
        shutil.rmtree(folder)


def with_rows(files: Iterable[ForeignFile]) -> list[ForeignFile]:
    """It reads their footers, several at a time."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return [file for file, rows in pool.map(lambda file: (file, file.footer.num_rows), files) if rows]


def count_rows(files: Iterable[ForeignFile]) -> int:
    return sum(int(file.footer.num_rows) for file in with_rows(files))


def make_durable(files: Iterable[Place]) -> None:
    for path in {one for file in files if isinstance(file, Path) for one in (file, file.parent)}:
        flush(path)


def adopt(
    table: Snapshot,
    written: Written,
    app_transactions: Mapping[str, int],
    partition_by: Sequence[str],
    required: Collection[str] | None = None,
) -> None:
    """Copies the files into the table's folder, and commits them. Unless they are the whole, no type may change."""
    added = [one for one in written.schema if one.name not in table.schema.names]
    if added and not written.is_whole:
        with table.committing() as commit:
            table.handle.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields, commit_properties=commit)
    files, now = with_rows([*written.new, *written.kept]), int(time.time() * 1000)
    with ThreadPoolExecutor(_AT_ONCE) as pool, storage_errors(table.folder):
        actions: list[Any] = list(pool.map(lambda file: _copied(file, table, written.schema, now), files))
    for gone in () if written.is_whole else written.rewritten:
        values = {name: _as_written(value) for name, value in gone.values.items()}
        actions.append(RemoveAction(str(gone.path)[len(str(table.folder)) + 1 :], True, now, gone.size, values))
    schema = requiring(written.schema, table.required if required is None else required)
    with table.committing(app_transactions) as commit:
        mode = "overwrite" if written.is_whole else "append"
        table.handle.create_write_transaction(actions, mode, schema, list(partition_by), commit_properties=commit)
        table.handle.update_incremental()


def was_adopted(file: DataFile) -> bool:
    return file.path.name.startswith(_ADOPTED)


def _copied(file: ForeignFile, table: Snapshot, schema: pa.Schema, now: int) -> AddAction:
    values = {name: _as_written(value) for name, value in file.partition.items()}
    folders = [f"{name}={_NO_VALUE if value is None else quote(value, safe='')}" for name, value in values.items()]
    name = "/".join([*folders, f"{_ADOPTED}{uuid.uuid4()}.snappy.parquet"])
    copy_file(file.path, table.folder.joinpath(*name.split("/")))
    statistics = json.dumps(_statistics(file.footer, schema, values, table.unindexed))
    return AddAction(name, file.path.stat().st_size, values, now, True, statistics)


def _as_written(value: object) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _statistics(
    footer: Any, schema: pa.Schema, partitions: Collection[str], unindexed: Container[str]
) -> dict[str, Any]:
    """Bounds only where a footer's are sure to be Delta's: of integers, dates and short text."""
    found: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    # The quarantine may have columns that the table has no longer.
    absent = set(schema.names) - set(footer.schema.to_arrow_schema().names) - set(partitions)
    found["nullCount"] = {name: footer.num_rows for name in absent if not pa.types.is_nested(schema.field(name).type)}
    for at in range(footer.num_columns):
        name = footer.schema.column(at).path
        if name not in schema.names or pa.types.is_nested(dtype := schema.field(name).type):
            continue
        parts = [group.column(at).statistics for group in groups]
        if name.lower() in unindexed or name in QUOTING or not all(part and part.has_null_count for part in parts):
            continue
        found["nullCount"][name] = sum(part.null_count for part in parts)
        filled = [part for part in parts if part.num_values]
        is_exact = pa.types.is_integer(dtype) or pa.types.is_date(dtype) or dtype == pa.string()
        if is_exact and filled and all(part.has_min_max for part in filled):
            try:
                low, high = plain(min(part.min for part in filled)), plain(max(part.max for part in filled))
            except (OverflowError, ValueError):
                continue
            if max(len(str(low)), len(str(high))) < _LONGEST_BOUND:
                found["minValues"][name], found["maxValues"][name] = low, high
    return found
