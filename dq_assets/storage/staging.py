"""What an attempt will publish if its commit succeeds, and publishing it.

Delta has no transaction over two tables. So the target's commit decides, and names the attempt whose staged
files then follow it into the quarantine and the system tables, each guarded by its own app transaction.

For a lake on S3 they are staged on this machine, and sealing uploads them as one archive.
"""

import json
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from dq_assets.spec.columns import ROW_ID, STATUS
from dq_assets.spec.places import Place
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import union
from dq_assets.spec.values import conform
from dq_assets.storage.delta.damage import damaged
from dq_assets.storage.delta.external_files import ForeignFile, Written, adopt, make_durable
from dq_assets.storage.delta.fencing import fence
from dq_assets.storage.delta.table import ATTEMPT, Snapshot, offered
from dq_assets.storage.files import flush, remove_files, write_durably
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Lake
from dq_assets.storage.migration import read_state, state_on_ledger
from dq_assets.storage.s3.paths import S3Path
from dq_assets.storage.state import Cause, TableState
from dq_assets.storage.system_tables import LEDGER, SCHEMAS

BATCH = "dq.batch"
LOST = "lost"
"""The kind of cause that closes a gate from the loss of a state to the next update."""
OPEN_ROWS = f"{STATUS} = 'open'"
KEPT_OUT = f"{STATUS} IN ('discarded', 'expired')"
LIVE_ROWS = f"({OPEN_ROWS} OR {KEPT_OUT})"
"""Those that stand for a row which is in no other place."""

_ADDED, _CHANGED, _STATE = "quarantine.added.arrow", "quarantine.changed.arrow", "standing.json"
_WHOLE, _SEALED = "quarantine.whole.arrow", "sealed.tar"
_FILES = "quarantine.files.json"
_MORE_KEYS, _ALL_KEYS, _GONE_KEYS = "deleted.added.arrow", "deleted.whole.arrow", "deleted.gone.arrow"


class Attempt:
    """One try at a batch. Make it while holding the table's lock."""

    def __init__(self, lake: Lake, table: Table) -> None:
        # Small enough for a JSON reader that knows only doubles.
        self.id = secrets.randbits(52) + 1
        self.folder = lake.scratch(table.name) / str(self.id)
        """On this machine."""
        self.shared: Place = lake.staging(table.name) / str(self.id)
        """In the lake, where other machines may write folders of their own. Settling removes them."""
        self.folder.mkdir(parents=True)
        self.held_files: Sequence[ForeignFile] = ()
        self._held: pa.RecordBatchFileWriter | None = None
        self._held_schema = pa.schema([])

    def hold(self, rows: pa.RecordBatch) -> None:
        """Stages rows to add to the quarantine. The first call, even with no rows, sets its columns."""
        if self._held is None:
            self._held, self._held_schema = pa.ipc.new_file(str(self.folder / _ADDED), rows.schema), rows.schema
        if rows.num_rows:
            self._held.write_batch(rows)

    def hold_files(self, files: Sequence[ForeignFile]) -> None:
        """In place of `hold`, for rows that a cluster wrote in `shared`. `hold` still sets their columns."""
        make_durable(file.path for file in files)
        (self.folder / _FILES).write_text(json.dumps([str(file.path)[len(str(self.shared)) + 1 :] for file in files]))
        self.held_files = files

    def take_held(self) -> pa.Table:
        """Takes back the `held_rows`."""
        rows = pa.Table.from_batches(list(self.held_rows()), self._held_schema)
        (self.folder / _ADDED).unlink()
        (self.folder / _FILES).unlink(missing_ok=True)
        self.held_files = ()
        return rows

    def held_rows(self) -> Iterator[pa.RecordBatch]:
        """Those given to `hold` or `hold_files`. No more can be given afterwards."""
        self.close()
        yield from batches_in(self.folder / _ADDED)
        yield from (rows for file in self.held_files for rows in file.scan(self._held_schema))

    def change(self, rows: pa.Table) -> None:
        """Stages rows that replace the quarantine's rows with the same `_row_id`, or else are added."""
        self._stage(_CHANGED, rows)

    def rewrite(self, rows: pa.Table) -> None:
        """Stages all that the quarantine is to have."""
        self._stage(_WHOLE, rows)

    def add_versions(self, parts: Sequence[pa.Table], are_all: bool, going: np.ndarray | None = None) -> None:
        """Stages rows for the table's versions, and the sorted ids of any that go from there."""
        schema = reduce(union, (part.schema for part in parts))
        with pa.ipc.new_file(str(self.folder / (_ALL_KEYS if are_all else _MORE_KEYS)), schema) as writer:
            for rows in (rows for part in parts for rows in part.to_batches()):
                writer.write_batch(conform(rows, schema))
        if going is not None and len(going):
            self._stage(_GONE_KEYS, pa.table({ROW_ID: going}))

    def staged(self) -> tuple[pa.Table | None, pa.Table | None, pa.Table | None]:
        """What was given to `hold`, to `change` and to `rewrite`."""
        self.close()
        return self._read(_ADDED), self._read(_CHANGED), self._read(_WHOLE)

    def staged_versions(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch], np.ndarray | None] | None:
        """What was given to `add_versions`. There are no ids if they are all."""
        return _staged_versions(self.folder)

    def seal(self, state: TableState, logs: Mapping[str, pa.Table]) -> None:
        """Makes all that is staged durable. The target may commit only after this."""
        self.close()
        for name, rows in logs.items():
            self._stage(f"{name}.arrow", rows)
        if isinstance(self.shared, S3Path):
            (self.folder / _STATE).write_bytes(state.model_dump_json().encode())
            return _upload(self.folder, self.shared / _SEALED)
        for file in self.folder.iterdir():
            if file.is_file():
                flush(file)
        write_durably(self.folder / _STATE, state.model_dump_json().encode())
        for folder in self.folder.parents[:3]:
            flush(folder)

    def close(self) -> None:
        if self._held:
            self._held.close()
            self._held = None

    def _read(self, name: str) -> pa.Table | None:
        file = self.folder / name
        return pa.ipc.open_file(pa.memory_map(str(file))).read_all() if file.exists() else None

    def _stage(self, name: str, rows: pa.Table) -> None:
        with pa.ipc.new_file(str(self.folder / name), rows.schema) as writer:
            writer.write_table(rows)


def recover_commit(lake: Lake, table: Table) -> tuple[Snapshot | None, TableState]:
    """Finishes the committed attempt, forgets any other, and gives the table as it then stands. Hold its lock."""
    staging, scratch = lake.staging(table.name), lake.scratch(table.name)
    # Listed first: what a later holder of the lock stages must not be among them.
    uploaded = list(staging.objects()) if isinstance(staging, S3Path) else []
    sealed = {file.parent.name: file for file in uploaded if file.name == _SEALED and file.parent.parent == staging}
    target = lake.open(table.name)
    if target and any(_may_yet_commit(attempt, target, scratch) for attempt in sealed):
        fence(target.folder)
        target = lake.open(table.name)
    state, committed = lake.state(table.name), (target and target.app_transaction(ATTEMPT)) or 0
    if state.checkpoint.attempt != committed:
        folder = scratch / str(committed)
        if str(committed) in sealed and not (folder / _SEALED).exists():
            _download(sealed[str(committed)], folder)
        with lake.writing():
            if target and (folder / _STATE).exists():
                target.flush_log()
                state = _publish(lake, table, folder, committed)
                lake.save_state(table.name, state)
            elif (derived := _derive(lake, table, target, state)) is not None:
                lake.save_state(table.name, state := derived)
    remove_files(uploaded)
    offered.difference_update(int(attempt) for attempt in sealed if attempt.isdigit())
    if scratch.exists():
        shutil.rmtree(scratch)
    return target, state


def _may_yet_commit(attempt: str, target: Snapshot, scratch: Path) -> bool:
    """Its writer may be paused, or its request delayed. Were that to land later, its held rows would be gone."""
    was_dry = (scratch / attempt / _SEALED).exists() and int(attempt) not in offered
    return attempt != str(target.app_transaction(ATTEMPT)) and not was_dry


def _upload(folder: Path, sealed: S3Path) -> None:
    import tarfile

    files = [file for file in folder.iterdir() if file.is_file()]
    with tarfile.open(archive := folder / _SEALED, "w") as packed:
        for file in files:
            packed.add(file, file.name)
    sealed.upload(archive)
    # It stays, to say that all the files are here.
    archive.write_bytes(b"")


def _download(sealed: S3Path, folder: Path) -> None:
    import tarfile

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with sealed.open("rb") as content, tarfile.open(fileobj=content, mode="r:") as packed:
            for member in packed:
                if source := packed.extractfile(member):
                    with (folder / Path(member.name).name).open("wb") as file:
                        shutil.copyfileobj(source, file)
    except tarfile.TarError as error:
        raise damaged({sealed: "has the last batch's held rows, and is damaged"}) from error


def _publish(lake: Lake, table: Table, folder: Path, attempt: int) -> TableState:
    state = _verify_staged(table, folder)
    for name in (_ADDED, _CHANGED, _WHOLE):
        if (folder / name).exists():
            with pa.OSFile(str(folder / name)) as file:
                _publish_held(lake, table, pa.ipc.open_file(file), name, attempt)
    if (folder / _FILES).exists():
        shared, names = lake.staging(table.name) / str(attempt), json.loads((folder / _FILES).read_text())
        with pa.OSFile(str(folder / _ADDED)) as file:
            schema = pa.ipc.open_file(file).schema
        _publish_files(lake, table, Written(schema, [ForeignFile(shared / name) for name in names]), attempt)
    _publish_versions(lake, table, folder, attempt)
    for name in SCHEMAS:
        if (folder / f"{name}.arrow").exists():
            with pa.memory_map(str(folder / f"{name}.arrow")) as file:
                lake.log(name, pa.ipc.open_file(file).read_all(), once=(table.name, attempt))
    return state


def _verify_staged(table: Table, folder: Path) -> TableState:
    """Gives the state that is staged."""
    file = folder
    try:
        for file in folder.glob("*.arrow"):
            for rows in batches_in(file):
                rows.validate()
        return read_state(table.name, (file := folder / _STATE).read_bytes())
    except (pa.ArrowException, ValidationError) as error:
        raise damaged({file: "has a part of the last batch, and is damaged"}) from error


def _publish_held(lake: Lake, table: Table, staged: pa.RecordBatchFileReader, how: str, attempt: int) -> None:
    name = table.quarantine_name
    quarantine = lake.open(name) or lake.create(name, staged.schema, (), f"Rows held from {table.name}")
    if quarantine.app_transaction(ATTEMPT) == attempt:
        return

    def rows() -> Iterator[pa.RecordBatch]:
        return (staged.get_batch(at) for at in range(staged.num_record_batches))

    app_transactions = {ATTEMPT: attempt}
    if how == _WHOLE:
        quarantine.overwrite(staged.schema, rows(), app_transactions, ())
    elif not any(batch.num_rows for batch in rows()):
        return
    elif how == _CHANGED:
        quarantine.upsert(staged.schema, rows(), app_transactions, [ROW_ID], replaceable_rows(table))
    else:
        quarantine.append(staged.schema, rows(), app_transactions)


def _publish_files(lake: Lake, table: Table, held: Written, attempt: int) -> None:
    quarantine = lake.open(table.quarantine_name)
    assert quarantine is not None
    if quarantine.app_transaction(ATTEMPT) == attempt:
        return
    schema = quarantine.schema_with(held.schema)
    if all(field in schema for field in (*quarantine.schema, *held.schema)):
        adopt(quarantine, replace(held, schema=schema), {ATTEMPT: attempt}, ())
    else:
        # A column has changed its type or its spelling, and so rows have to be converted.
        quarantine.append(
            held.schema, (rows for file in held.new for rows in file.scan(held.schema)), {ATTEMPT: attempt}
        )


def batches_in(file: Path | str) -> Iterator[pa.RecordBatch]:
    """Those of an Arrow file, which is not mapped, so that none stays in memory."""
    with pa.OSFile(str(file)) as content:
        staged = pa.ipc.open_file(content)
        yield from map(staged.get_batch, range(staged.num_record_batches))


def _staged_versions(folder: Path) -> tuple[pa.Schema, Iterator[pa.RecordBatch], np.ndarray | None] | None:
    for file in (one for one in (folder / _MORE_KEYS, folder / _ALL_KEYS) if one.exists()):
        gone = batches_in(folder / _GONE_KEYS) if (folder / _GONE_KEYS).exists() else ()
        going = np.concatenate([np.empty(0, np.int64), *(rows[0].to_numpy() for rows in gone)])
        with pa.OSFile(str(file)) as content:
            return pa.ipc.open_file(content).schema, batches_in(file), going if file.name == _MORE_KEYS else None
    return None


def _publish_versions(lake: Lake, table: Table, folder: Path, attempt: int) -> None:
    if (staged := _staged_versions(folder)) is None:
        return
    schema, rows, going = staged
    versions = lake.open(table.versions_name) or lake.create(table.versions_name, schema)
    if versions.app_transaction(ATTEMPT) == attempt:
        return
    if going is None:
        versions.overwrite(schema, rows, {ATTEMPT: attempt}, ())
    elif len(going):
        coming = IdSet.union(IdSet.of(one[ROW_ID].to_numpy()) for one in batches_in(folder / _MORE_KEYS))
        versions.swap(schema, rows, {ATTEMPT: attempt}, going, coming)
    else:
        versions.append(schema, rows, {ATTEMPT: attempt})


def replaceable_rows(table: Table) -> str | None:
    """A view's ids come from content, so a row that is held again has the id of one that closed."""
    return f"{STATUS} IN ('open', 'discarded', 'expired')" if table.kind is Kind.MATERIALIZED else None


def last_on_ledger(lake: Lake, table: Table) -> TableState:
    """As the table's last batch left it, or empty. What a failure or a refused file has added since is not there."""
    batches = lake.read_system(LEDGER, table.name, ["batch"])["batch"].to_pylist()
    lines = lake.read_system(LEDGER, table.name, where=f"batch = {max(batches)}").to_pylist() if batches else []
    return state_on_ledger(max(reversed(lines), key=lambda line: bool(line["state"]))) if lines else TableState()


def _derive(lake: Lake, table: Table, target: Snapshot | None, state: TableState) -> TableState | None:
    """For a table that was deleted, or whose state is lost or out of date. None if the table is what is behind."""
    if target is None and not any(lake.path(table.name).rglob("*.parquet")):
        return TableState()
    if (last := last_on_ledger(lake, table)).checkpoint.batch <= state.checkpoint.batch:
        return None
    last.failure = Cause(
        key=f"{LOST}:{last.checkpoint.attempt}",
        message="the record of its last run was lost, so it is not known whether that failed or refused a file.",
        fix=f"Its next update finds out: dq run {table.name}",
        command=f"dq run {table.name}",
    )
    return last
