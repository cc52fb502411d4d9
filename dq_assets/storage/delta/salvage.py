"""Making a damaged Delta table open again, and finding the rows that are still somewhere in its folder."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from dq_assets.errors import StorageError
from dq_assets.spec.places import Place
from dq_assets.spec.types import storable_schema, union
from dq_assets.storage.checksums import row_hashes
from dq_assets.storage.delta.damage import LAST_CHECKPOINT, LOG, damaged_log_files, list_files, parquet_problem
from dq_assets.storage.delta.data_files import DataFile
from dq_assets.storage.delta.errors import storage_errors
from dq_assets.storage.delta.handles import open_table
from dq_assets.storage.delta.table import ATTEMPT, Snapshot
from dq_assets.storage.files import remove_files, write_durably
from dq_assets.storage.lake import OUT_OF_SERVICE

SET_ASIDE = "_dq_damaged"
"""In a table's folder, where an erasure finds it too."""


@dataclass(frozen=True)
class Rows:
    """They can be read again and again."""

    schema: pa.Schema
    scan: Callable[[], Iterator[pa.RecordBatch]]


def mend_log(table: Place) -> list[str]:
    """Sets aside the files that keep the log from being read, and all later entries. Gives what was wrong.

    The table is then at an earlier version, or has no log. None of its data files is touched.
    """
    if not (damaged := damaged_log_files(table)):
        return []
    lost = min((file.name[:20] for file in damaged if file.suffix == ".json"), default=None)
    files = [file for file in (table / LOG).iterdir() if file.is_file()]
    is_later = (lambda name: name[:20].isdigit() and name[:20] >= lost) if lost else (lambda name: False)
    names = {LAST_CHECKPOINT, *(file.name for file in damaged)}
    going = sorted((file for file in files if file.name in names or is_later(file.name)), key=str, reverse=True)
    kept_in = table / SET_ASIDE / secrets.token_hex(4)
    for file in going:
        write_durably(kept_in / f"{file.name}.aside", file.read_bytes())
    remove_files(going, in_order=True)
    # What was behind a checkpoint is read now, and may be damaged too.
    return [*(f"The file {file} {problem}" for file, problem in damaged.items()), *(mend_log(table) if going else ())]


def earlier_versions(stored: Snapshot) -> Iterator[Rows]:
    """From before other writers' commits, newest first, for as long as they follow the same commit of ours."""
    attempt, fingerprints = stored.app_transaction(ATTEMPT), {stored.fingerprint}
    for version in range(stored.version - 1, -1, -1):
        try:
            with storage_errors(stored.folder):
                earlier = Snapshot(open_table(stored.folder, version))
        except StorageError as error:
            if isinstance(error, OUT_OF_SERVICE):
                raise
            return
        if earlier.app_transaction(ATTEMPT) != attempt:
            return
        if earlier.fingerprint not in fingerprints and not earlier.damaged_files():
            yield Rows(earlier.schema, earlier.scan)
        fingerprints.add(earlier.fingerprint)


def readable_files(table: Place, fixed: pa.Schema) -> list[Place]:
    """The Parquet files of a table with no partitions, whether or not its log names them. The newest come first.

    Their times are only a guess at their order, so whatever is made from them must be checked. One that has a column of
    `fixed` in another type is damaged, although it can be read.
    """
    files = [table / name for name in list_files(table) if name.endswith(".parquet") and "/" not in name]
    files = [file for file in files if not parquet_problem(file) and _agrees(_schema_of(file), fixed)]
    return sorted(files, key=lambda file: -file.stat().st_mtime_ns)


def rows_in(files: Sequence[Place], known: pa.Schema | None, key: Sequence[str] | None) -> Rows:
    """Each row from the first file that has its `key` or, with none, all its values. `known` is the table's schema."""
    schemas = [_schema_of(file) for file in files]
    schema = reduce(union, schemas, known or pa.schema([]))

    def scan() -> Iterator[pa.RecordBatch]:
        seen = np.empty(0, np.uint64)
        for file in files:
            own = [seen]
            for rows in DataFile(file, 0, {}).scan(schema):
                own.append(hashes := row_hashes(rows.select(key) if key else rows))
                is_seen = seen[np.searchsorted(seen[:-1], hashes)] == hashes if len(seen) else np.zeros(len(rows), bool)
                yield rows.filter(~is_seen)
            seen = np.sort(np.concatenate(own), kind="stable")

    return Rows(schema, scan)


def _agrees(schema: pa.Schema, fixed: pa.Schema) -> bool:
    return all(field.type == fixed.field(field.name).type for field in schema if field.name in fixed.names)


def _schema_of(file: Place) -> pa.Schema:
    import pyarrow.parquet as pq

    with file.open("rb") as content:
        return storable_schema(pq.read_schema(content))
