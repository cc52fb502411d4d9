"""Keeping the checksums of a table and of what follows it up to date, from what one batch adds and removes."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from dq_assets.spec.columns import ROW_ID
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Table
from dq_assets.spec.values import conform
from dq_assets.storage.checksums import MODULUS, checksum
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.row_ids import is_among, ranges_around
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.lake import Lake
from dq_assets.storage.staging import Attempt, replaceable_rows
from dq_assets.storage.system_tables import CONVENTIONS, FILES

Row = Mapping[str, Any]
SUMMED_COLUMNS = {
    FILES: ("batch", "path", "size", "modified_ns", "rows", "bad_lines", "sha256", "details"),
    CONVENTIONS: ("batch", "path", "first_row_id", "column_name", "convention"),
}
"""The system tables whose rows decide what later batches do, and the columns that do."""
_QUOTING_DETAILS = ("titles", "waiting_text")


def own_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Another writer's rows have no id, and are in no checksum."""
    for rows in batches:
        has_others = ROW_ID in rows.schema.names and rows[ROW_ID].null_count
        yield rows.filter(rows[ROW_ID].is_valid()) if has_others else rows


def checksum_of(stored: Snapshot | None, where: str | None = None) -> int:
    return checksum(own_rows(stored.scan(where=where))) if stored else 0


def checksum_of_kept(
    stored: Snapshot, recorded: int | None, schema: pa.Schema, going: np.ndarray, where: str | None = None
) -> int:
    """Of the stored rows in `schema`, less those that have one of the sorted ids `going` and meet `where`."""
    total = 0 if recorded is None else recorded
    if recorded is None or stored.is_retyped_by(schema):
        before = total = 0
        for rows in own_rows(stored.scan()):
            before, total = before + checksum([rows]), total + checksum([conform(rows, schema)])
        if recorded not in (None, before % MODULUS):
            raise Damaged(f"The rows of {stored.folder} are not those that dq-assets wrote there")
    if len(going):
        among = stored.scan(where=f"({ranges_around(going)}) AND ({where or 'true'})")
        total -= checksum(conform(rows.filter(is_among(rows, going)), schema) for rows in among)
    return total % MODULUS


def checksum_of_rewritten(stored: Snapshot | None, recorded: int | None, written: int) -> int:
    """Whatever was wrong with the stored rows is carried over, so that writing them again does not vouch for them."""
    return written if recorded is None else (written + recorded - checksum_of(stored)) % MODULUS


def follow_staged(lake: Lake, table: Table, attempt: Attempt, checksums: dict[str, int]) -> None:
    """Sets those of the quarantine and the deleted keys to what they will be once the attempt is published."""
    added, changed, whole = attempt.staged()
    name, none = table.quarantine_name, np.empty(0, np.int64)

    def add(name: str, schema: pa.Schema, rows: Iterable[pa.RecordBatch], going: np.ndarray = none) -> None:
        schema = stored.schema_with(schema) if (stored := lake.open(name)) else schema
        kept = checksum_of_kept(stored, checksums.get(name), schema, going, replaceable_rows(table)) if stored else 0
        checksums[name] = (kept + checksum(conform(one, schema) for one in rows)) % MODULUS

    if whole is not None:
        checksums[name] = checksum_of_rewritten(lake.open(name), checksums.get(name), checksum(whole.to_batches()))
    elif changed:
        add(name, changed.schema, changed.to_batches(), np.sort(changed[ROW_ID].to_numpy()))
    elif added is not None and attempt.held_files:
        add(name, added.schema, (rows for file in attempt.held_files for rows in file.scan(added.schema)))
    elif added:
        add(name, added.schema, added.to_batches())
    if versions := attempt.staged_versions():
        name, (schema, rows, going) = table.versions_name, versions
        if going is None:
            checksums[name] = checksum_of_rewritten(lake.open(name), checksums.get(name), checksum(rows))
        else:
            add(name, schema, rows, going)
    for name in (table.quarantine_name, table.versions_name):
        if name not in checksums:
            checksums[name] = checksum_of(lake.open(name))


def essentials(log: str, rows: Iterable[Row]) -> list[dict[str, Any]]:
    """Their `SUMMED_COLUMNS`, without any text from a file, which an erasure may have to change."""
    kept: list[dict[str, Any]] = [{name: row.get(name) for name in SUMMED_COLUMNS[log]} for row in rows]
    for row in kept if log == FILES else ():
        details = json.loads(row["details"])
        row["details"] = json.dumps(details | {key: MASK for key in _QUOTING_DETAILS if key in details}, sort_keys=True)
    return kept


def checksum_of_log(log: str, rows: Iterable[Row]) -> int:
    """These rows are few, and `dq status` is quicker without the libraries that `checksum` would load for them."""
    texts = (json.dumps(list(row.values())).encode() for row in essentials(log, rows))
    return sum(int.from_bytes(hashlib.sha256(text).digest()[:8]) for text in texts) % MODULUS


def read_log(lake: Lake, log: str, table: Table, generation: int) -> list[dict[str, Any]]:
    """The rows that a generation's batches committed there."""
    where = f"generation = {generation}" + (" AND status = 'loaded'" if log == FILES else "")
    return list(lake.read_system(log, table.name, SUMMED_COLUMNS[log], where).to_pylist())
