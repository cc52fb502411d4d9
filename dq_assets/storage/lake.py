"""A project's lake: where each table and each piece of bookkeeping lives."""

import errno
import json
import os
import re
import secrets
import shutil
import threading
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import ValidationError

from dq_assets.errors import ProjectError, StorageError
from dq_assets.spec.places import Place
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import VERSIONS
from dq_assets.spec.values import conform_table
from dq_assets.storage.delta.compaction import SHORT_HISTORY, merge_small_files
from dq_assets.storage.delta.damage import damaged
from dq_assets.storage.delta.fencing import fence
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.files import make_folder, stands, write_durably
from dq_assets.storage.migration import read_state
from dq_assets.storage.reader_leases import Lease, lease
from dq_assets.storage.s3 import leases
from dq_assets.storage.s3.client import Unavailable
from dq_assets.storage.s3.paths import S3Path
from dq_assets.storage.scratch import process_scratch
from dq_assets.storage.state import TableState
from dq_assets.storage.stored_columns import LakeColumns
from dq_assets.storage.system_tables import EVENT_LOG, SCHEMAS, UNINDEXED

FORMAT_VERSION = 4
"""A lake gets it with its first lock. That shuts out an earlier program, which would write rows with no checksum."""
MONITORS = "monitors"
"""The lock of all that monitors write. Its holder waits for no table's lock."""


class Busy(Exception):
    """Another process holds the table's lock."""


class DiskFull(StorageError):
    """A write found no room."""

    code = "disk_full"


OUT_OF_SERVICE = (DiskFull, Unavailable)
"""After one of these, whatever else is written to the lake would fail too."""


class Lake:
    def __init__(
        self, root: Place, sensitive: Mapping[str, Sensitive] | None = None, columns: LakeColumns | None = None
    ) -> None:
        if odd := re.search(r"[\[\]|\\]|%[0-9A-Fa-f]{2}", root.as_posix()):
            raise ProjectError(
                f'The lake would be at {root}, and delta-rs cannot use a path with "{odd[0]}" in it.',
                fix='Rename that folder, or set "storage" in dq.yaml to another.',
            )
        self.root = root
        self._sensitive = sensitive or {}
        self.columns = columns or LakeColumns(root)
        self._own = root / "_dq"
        self._locks: dict[str, BaseFileLock] = {}
        self._writers: dict[str, tuple[Snapshot, object]] = {}
        self._lease: Lease | None = None
        self._leased: set[tuple[int, str]] = set()
        """On S3, the locks that each thread holds."""
        self._id = secrets.token_hex(8)
        self._has_format = self._verify_format() == FORMAT_VERSION

    def path(self, name: str) -> Place:
        return self.root.joinpath(*name.split("."))

    def staging(self, name: str) -> Place:
        return self._own / "staging" / name

    def scratch(self, name: str) -> Path:
        """A folder on this machine for the work on a table. Settling the table removes it."""
        staging = self.staging(name)
        return staging if isinstance(staging, Path) else process_scratch() / f"{self._id}.{name}"

    def open(self, name: str) -> Snapshot | None:
        """On a disk, its files stay for as long as this lake is referred to, whoever else writes or maintains it."""
        if isinstance(self.root, Path):
            self._lease = self._lease or lease(self.root)
        snapshot = Snapshot.open(self.path(name), self._unindexed(name))
        self.columns.notice(name, snapshot)
        return snapshot

    def stop_reading(self) -> None:
        """No table that was opened so far will be read again."""
        self._lease = None
        self._writers.clear()

    def create(
        self,
        name: str,
        schema: pa.Schema,
        partition_by: Sequence[str] = (),
        description: str | None = None,
        properties: Mapping[str, str] | None = None,
    ) -> Snapshot:
        return Snapshot.create(self.path(name), schema, partition_by, description, properties, self._unindexed(name))

    @property
    def names(self) -> list[str]:
        """Of all the Delta tables that are here, declared or not."""
        return sorted(f"{log.parent.parent.name}.{log.parent.name}" for log in self.root.glob("*/*/_delta_log"))

    @property
    def candidates(self) -> list[str]:
        """The names that have a folder or a state here, and that a project's table could have."""
        schemas = (one for one in self.root.glob("*") if one.name not in ("_dq", "system", "quarantine"))
        names = {f"{schema.name}.{one.name}" for schema in schemas for one in schema.glob("*") if one.is_dir()}
        names |= {file.name.removesuffix(".json") for file in self._state_file("*").parent.glob("*.json")}
        return sorted(name for name in names if re.fullmatch(r"[a-z]\w*\.[a-z]\w*", name))

    @property
    def move_file(self) -> Place:
        """The journal of a `dq rename` or a `dq drop` that has work left."""
        return self._own / "move.json"

    def move_under_way(self) -> bytes:
        """What is in that file, if anything."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.move_file.read_bytes()
        return b""

    def records_of(self, name: str) -> list[Place]:
        """A table's state, and the other files that are of no use without it."""
        return [self._state_file(name), self.verified(name), self.staging(name)]

    @property
    def erasure_file(self) -> Place:
        """It stands while a `dq forget` has work left."""
        return self._own / "erasure.json"

    @property
    def is_erasing(self) -> bool:
        return stands(self.erasure_file)

    def monitoring(self, name: str) -> Place:
        """A folder for what a table's monitors remember."""
        return self._own / "monitoring" / name

    def partitions(self, name: str) -> Place:
        """A file for what a materialized view remembers of its input."""
        return self._own / "partitions" / f"{name}.json"

    def verified(self, name: str) -> Place:
        """A file for what was found when a table's rows were last compared with their checksums."""
        return self._own / "verified" / f"{name}.json"

    @property
    def rule_changes(self) -> Place:
        """A file for when the stored rules of each table and tag last changed, in case system.rules loses that."""
        return self._own / "rule_changes.json"

    def under_way(self, name: str) -> Place:
        """A file that is there from the start of a job or a run to its end, or until someone finds that it died."""
        return self._own / "under_way" / name

    def lock(
        self, name: str, wait: bool = True, on_wait: Callable[[], None] | None = None
    ) -> AbstractContextManager[None]:
        """One process at a time, again and again. That of a process which dies is freed, on S3 after a while."""
        file = self._own / "locks" / f"{name}.lock"
        if isinstance(file, S3Path):
            return self._leasing(name, file, wait, on_wait)
        return self._locking(name, file, wait, on_wait)

    @contextmanager
    def _locking(self, name: str, file: Path, wait: bool, on_wait: Callable[[], None] | None) -> Iterator[None]:
        lock = self._locks.setdefault(name, FileLock(file))
        with self.writing():
            if not (self._has_format and self._own.exists()):
                self._raise_format()
            with suppress(Timeout):
                lock.acquire(blocking=False)
        if not lock.is_locked:
            if not wait:
                raise Busy(name)
            if on_wait:
                on_wait()
            lock.acquire()
        try:
            with self.writing():
                yield
        finally:
            lock.release()

    @contextmanager
    def _leasing(self, name: str, file: S3Path, wait: bool, on_wait: Callable[[], None] | None) -> Iterator[None]:
        if (key := (threading.get_ident(), name)) in self._leased:
            yield
            return
        leases.verify_conditional_writes(file.with_name("probe"))
        if not self._has_format:
            self._raise_format()
        if not (lock := leases.Lease(file)).take():
            if not wait:
                raise Busy(name)
            if on_wait:
                on_wait()
            lock.wait()
        with lock.held():
            if lock.is_inherited:
                self._shut_out_last_holder(name)
                lock.is_inherited = False
            self._leased.add(key)
            try:
                yield
            finally:
                self._leased.remove(key)

    def _shut_out_last_holder(self, name: str) -> None:
        """It may be only paused, with a write on its way. That write expects what is changed here."""
        moved = json.loads(self.move_under_way() or "{}").get("tables", {})
        # A table that is half copied or half removed must get no commit.
        is_whole = name not in (*moved, *moved.values())
        for table in (name, f"quarantine.{name.replace('.', '_')}", f"{VERSIONS}{name}") if is_whole else ():
            fence(self.path(table))
        if isinstance(file := self._state_file(name), S3Path):
            while found := file.fetch():
                leases.verify_held()
                if file.swap(found.etag, _unlike_any_other(found.content)):
                    break

    def _raise_format(self) -> None:
        marker, content = format_file(self.root), json.dumps({"format_version": FORMAT_VERSION}).encode()
        if isinstance(marker, S3Path):
            while True:
                found = marker.fetch()
                if self._verify_format() == FORMAT_VERSION or marker.swap(found.etag if found else None, content):
                    break
        else:
            make_folder(marker.parent)
            with FileLock(marker.parent / "locks" / "format.lock"):
                if self._verify_format() < FORMAT_VERSION:
                    write_durably(marker, content)
        self._has_format = True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Names a lake that may not be written, and a full disk, which delta-rs tells of last, if at all."""
        try:
            yield
        except (StorageError, OSError) as error:
            if isinstance(error, OSError) and _is_forbidden(self.root, error):
                raise StorageError(
                    f"This user cannot write {error.filename}: {error.strerror}. Whatever takes a lock must be able "
                    "to write the lake, even `dq status`. With the right to read it, use `dq sql`."
                ) from error
            if isinstance(error, DiskFull) or not _is_full(self.root, error):
                raise
            raise DiskFull(
                f"The disk of the lake {self.root} is full.", fix="No row is lost: free some space, and run again."
            ) from error

    def state(self, name: str) -> TableState:
        """Empty if its file is lost or damaged. Settling the table then reads it back from the ledger."""
        try:
            return read_state(name, self._state_file(name).read_bytes())
        except (FileNotFoundError, ValidationError):
            return TableState()

    def save_state(self, name: str, state: TableState) -> None:
        file, content = self._state_file(name), state.model_dump_json().encode()
        write_durably(file, _unlike_any_other(content) if isinstance(file, S3Path) else content)

    def read_system(self, name: str, table: str, columns: Sequence[str] | None = None, where: str = "true") -> pa.Table:
        """One table's rows in a system table."""
        snapshot, schema = self.open(name), SCHEMAS[name]
        wanted = pa.schema([schema.field(column) for column in columns or schema.names])
        if snapshot is None:
            return wanted.empty_table()
        # A system table gains a new column when it is next written, and until then that is NULL.
        present = [column for column in wanted.names if column in snapshot.schema.names]
        return conform_table(snapshot.read(present, f"table_name = '{table}' AND ({where})"), wanted)

    def log(self, name: str, rows: Sequence[Mapping[str, Any]] | pa.Table, once: tuple[str, int] | None = None) -> None:
        """Appends to a system table. With `once`, a table and an attempt, a second call adds nothing."""
        schema = SCHEMAS[name]
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema)
        if not table.num_rows:
            return
        app_transactions = {f"dq.{once[0]}": once[1]} if once else {}
        with self.lock(name), self._writer(name, {}) as snapshot:
            if not any(snapshot.app_transaction(mark) == attempt for mark, attempt in app_transactions.items()):
                table = _after_the_last(table, snapshot) if name == EVENT_LOG else table
                snapshot.append(schema, table.to_batches(), app_transactions)

    def replace_logged(self, name: str, rows: Sequence[Mapping[str, Any]], in_place_of: str) -> None:
        """In a system table, for a recovery. The condition is DataFusion SQL."""
        schema = SCHEMAS[name]
        with self.lock(name), self._writer(name, {}) as snapshot:
            if snapshot.schema_with(schema) != snapshot.schema:
                snapshot.append(schema, (), {})
            snapshot.replace(snapshot.schema, pa.Table.from_pylist(rows, schema).to_batches(), in_place_of)

    def keep(self, name: str, rows: Sequence[Mapping[str, Any]] | pa.Table, in_place_of: str | None = None) -> None:
        """As `log`, for a system table that is written so often that it compacts itself.

        `in_place_of` is a condition in DataFusion SQL, for rows that go in the same commit.
        """
        schema = SCHEMAS[name]
        batches = (rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema)).to_batches()
        with self.lock(name), self._writer(name, SHORT_HISTORY) as snapshot:
            snapshot.replace(schema, batches, in_place_of) if in_place_of else snapshot.append(schema, batches, {})
            merge_small_files(snapshot)

    @contextmanager
    def _writer(self, name: str, properties: Mapping[str, str]) -> Iterator[Snapshot]:
        """A system table, under its lock. The last handle that wrote serves again, unless another has written since."""
        snapshot, head = self._writers.pop(name, (None, None))
        if snapshot is None or head is None or snapshot.head != head:
            snapshot = self.open(name) or self.create(name, SCHEMAS[name], properties=properties)
        yield snapshot
        if (head := snapshot.head) is not None:
            self._writers[name] = snapshot, head

    def _state_file(self, name: str) -> Place:
        return self._own / "standing" / f"{name}.json"

    def _unindexed(self, name: str) -> Container[str]:
        return UNINDEXED if name in SCHEMAS else self._sensitive.get(name.removeprefix(VERSIONS), Sensitive())

    def _verify_format(self) -> int:
        """Gives it, or 0 for a lake that has none yet."""
        marker = format_file(self.root)
        try:
            version = int(json.loads(marker.read_bytes())["format_version"])
        except (FileNotFoundError, NotADirectoryError):
            return 0
        except (ValueError, KeyError, TypeError) as error:
            raise damaged({marker: "is damaged"}) from error
        if version > FORMAT_VERSION:
            raise ProjectError(
                f"The lake {self.root} has format {version}, and this dq-assets reads up to {FORMAT_VERSION}.",
                fix="Upgrade dq-assets.",
            )
        return version


def format_file(root: Place) -> Place:
    return root / "_dq" / "format.json"


def _after_the_last(events: pa.Table, log: Snapshot) -> pa.Table:
    """An event's `sequence` is a time, but never less than an earlier one's, even if the clock was set back."""
    files = log.file_statistics
    last = pc.max(files["max.sequence"]).as_py() if "max.sequence" in files.column_names else None
    numbers = accumulate(events["sequence"].to_pylist(), lambda before, own: max(before + 1, own), initial=last or 0)
    return events.set_column(events.schema.get_field_index("sequence"), "sequence", pa.array(list(numbers)[1:]))


def _unlike_any_other(content: bytes) -> bytes:
    """The same JSON with another ETag, which is a digest of the bytes: spaces and tabs at random follow it."""
    return content.rstrip() + bytes(secrets.choice(b" \t") for _ in range(64))


def _is_forbidden(root: Place, error: OSError) -> bool:
    is_local = isinstance(root, Path) and isinstance(error.filename, str | Path)
    return is_local and error.errno in (errno.EACCES, errno.EROFS) and Path(error.filename).is_relative_to(str(root))


def _is_full(root: Place, error: Exception) -> bool:
    if isinstance(root, S3Path):
        return False
    return os.strerror(errno.ENOSPC) in str(error) or (root.is_dir() and not shutil.disk_usage(root).free)
