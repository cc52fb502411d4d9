"""The columns that a lake's tables have, and those that each ingested table began with."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import StorageError
from dq_assets.spec.columns import ROW_ID, SOURCE_FILE, is_reserved
from dq_assets.spec.places import Place
from dq_assets.spec.sensitive import StoredColumns
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.files import write_durably


class LakeColumns(StoredColumns):
    """Each table is looked at once, and again when `notice` shows that it has changed."""

    def __init__(self, root: Place) -> None:
        self._root = root
        self._schemas: dict[str, pa.Schema | None] = {}
        self._first: dict[str, list[str] | None] = {}

    def schema(self, table: str) -> pa.Schema | None:
        if table not in self._schemas:
            self._schemas[table] = _schema(self._open(table))
        return self._schemas[table]

    def of(self, table: str) -> Sequence[str] | None:
        schema = self.schema(table)
        return [name.lower() for name in schema.names] if schema else self._recorded(table)

    def first(self, table: str) -> Sequence[str] | None:
        """With no record of them, they are those that have a value in each file that was the first to fill one."""
        if self._recorded(table) is None and self.of(table):
            self._first[table] = []
            with suppress(StorageError):
                self._first[table] = _of_earliest_files(self._open(table))
        return self._first[table]

    def notice(self, table: str, snapshot: Snapshot | None) -> None:
        """Rows are read only from a table that was opened, so no proof is older than the rows that it is about."""
        if table in self._schemas and self._schemas[table] != _schema(snapshot):
            self._schemas[table] = _schema(snapshot)
            self._first.pop(table, None)
            self.changes += 1

    def record_first(self, table: str, names: Collection[str]) -> None:
        """Hold the table's lock."""
        lowered = [name.lower() for name in names]
        if self._read(table) != lowered:
            write_durably(self.file(table), json.dumps(lowered).encode())
        if self._first.get(table) != lowered:
            self._first[table] = lowered
            self.changes += 1

    def _recorded(self, table: str) -> list[str] | None:
        if table not in self._first:
            self._first[table] = self._read(table)
        return self._first[table]

    def _read(self, table: str) -> list[str] | None:
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            names = json.loads(self.file(table).read_bytes())
            return names if isinstance(names, list) else None
        return None

    def file(self, table: str) -> Place:
        return self._root / "_dq" / "first_columns" / f"{table}.json"

    def _open(self, table: str) -> Snapshot | None:
        return Snapshot.open(self._root.joinpath(*table.split(".")))


def _schema(snapshot: Snapshot | None) -> pa.Schema | None:
    return snapshot.schema if snapshot else None


def _of_earliest_files(snapshot: Snapshot | None) -> list[str]:
    """A file that brings a column may have renamed any of those that it lacks."""
    if snapshot is None or not {ROW_ID, SOURCE_FILE} <= set(snapshot.schema.names):
        return []
    starts: dict[str, tuple[int, str]] = {}
    for rows in snapshot.scan():
        for name in (name for name in rows.schema.names if name == ROW_ID or not is_reserved(name)):
            if (lowest := pc.min(rows[ROW_ID].filter(rows[name].is_valid()))).is_valid:
                start = lowest.as_py(), rows[SOURCE_FILE][pc.index(rows[ROW_ID], lowest).as_py()].as_py() or ""
                starts[name] = min(start, starts.get(name, start))
    first = [name for name in snapshot.schema.names if name in starts and not is_reserved(name)]
    for file in {file for _, file in starts.values()}:
        filled = set[str]()
        for rows in snapshot.scan(where=one_of(SOURCE_FILE, [file])):
            filled.update(name for name in rows.schema.names if rows[name].null_count < rows.num_rows)
        first = [name for name in first if name in filled]
    return [name.lower() for name in first]
