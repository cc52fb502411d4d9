"""What an attempt will publish if its commit succeeds, and publishing it.

Delta has no transaction over two tables. So the target's commit decides, and names the attempt whose staged
files then follow it into the quarantine and the system tables, each guarded by its own app transaction.
"""

import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from dq_assets.errors import StorageError
from dq_assets.lake.delta import ATTEMPT, Snapshot
from dq_assets.lake.records import Position, Standing
from dq_assets.lake.storage import Lake, flush, write_durably
from dq_assets.lake.system_tables import LEDGER, SCHEMAS
from dq_assets.spec.columns import ROW_ID, STATUS
from dq_assets.spec.tables import Kind, Table

BATCH, CURSOR = "dq.batch", "dq.cursor"
OPEN_ROWS = f"{STATUS} = 'open'"
KEPT_OUT = f"{STATUS} IN ('discarded', 'expired')"
LIVE_ROWS = f"({OPEN_ROWS} OR {KEPT_OUT})"
"""Those that stand for a row which is in no other place."""

_ADDED, _CHANGED, _STANDING = "quarantine.added.arrow", "quarantine.changed.arrow", "standing.json"
_WHOLE = "quarantine.whole.arrow"
_MORE_KEYS, _ALL_KEYS = "deleted.added.arrow", "deleted.whole.arrow"


class Attempt:
    """One try at a batch. Make it while holding the table's lock."""

    def __init__(self, lake: Lake, table: Table) -> None:
        # Small enough for a JSON reader that knows only doubles.
        self.id = secrets.randbits(52) + 1
        self.folder = lake.staging(table.name) / str(self.id)
        self.folder.mkdir(parents=True)
        self._held: pa.RecordBatchFileWriter | None = None

    def hold(self, rows: pa.RecordBatch) -> None:
        """Stages rows to add to the quarantine. The first call, even with no rows, sets its columns."""
        self._held = self._held or pa.ipc.new_file(str(self.folder / _ADDED), rows.schema)
        if rows.num_rows:
            self._held.write_batch(rows)

    def take_held(self) -> pa.Table:
        """Takes back the rows given to `hold`."""
        self.close()
        with pa.OSFile(str(self.folder / _ADDED)) as file:
            rows = pa.ipc.open_file(file).read_all()
        (self.folder / _ADDED).unlink()
        return rows

    def change(self, rows: pa.Table) -> None:
        """Stages rows that replace the quarantine's rows with the same `_row_id`, or else are added."""
        self._stage(_CHANGED, rows)

    def rewrite(self, rows: pa.Table) -> None:
        """Stages all that the quarantine is to have."""
        self._stage(_WHOLE, rows)

    def keep_deleted(self, keys: pa.Table, are_all: bool) -> None:
        """Stages the deletes that later rows must be newer than."""
        self._stage(_ALL_KEYS if are_all else _MORE_KEYS, keys)

    def staged(self, columns: Sequence[str] | None = None) -> tuple[pa.Table | None, pa.Table | None, pa.Table | None]:
        """These columns of what was given to `hold`, to `change` and to `rewrite`."""

        def read(file: Path) -> pa.Table | None:
            rows = pa.ipc.open_file(pa.memory_map(str(file))).read_all() if file.exists() else None
            return rows if rows is None or columns is None else rows.select(columns)

        self.close()
        return read(self.folder / _ADDED), read(self.folder / _CHANGED), read(self.folder / _WHOLE)

    def seal(self, standing: Standing, logs: Mapping[str, pa.Table]) -> None:
        """Makes all that is staged durable. The target may commit only after this."""
        self.close()
        for name, rows in logs.items():
            self._stage(f"{name}.arrow", rows)
        for file in self.folder.iterdir():
            if file.is_file():
                flush(file)
        write_durably(self.folder / _STANDING, standing.model_dump_json().encode())
        flush(self.folder.parent)

    def close(self) -> None:
        if self._held:
            self._held.close()
            self._held = None

    def _stage(self, name: str, rows: pa.Table) -> None:
        with pa.ipc.new_file(str(self.folder / name), rows.schema) as writer:
            writer.write_table(rows)


def settle(lake: Lake, table: Table) -> tuple[Snapshot | None, Standing]:
    """Finishes the committed attempt, forgets any other, and gives the table as it then stands. Hold its lock."""
    target, standing = lake.open(table.name), lake.standing(table.name)
    committed = (target and target.mark(ATTEMPT)) or 0
    staging = lake.staging(table.name)
    if standing.position.attempt != committed:
        folder = staging / str(committed)
        with lake.writing():
            if (folder / _STANDING).exists():
                standing = _publish(lake, table, folder, committed)
            else:
                standing = _from_ledger(lake, table, committed)
            lake.save_standing(table.name, standing)
    if staging.exists():
        shutil.rmtree(staging)
    return target, standing


def _publish(lake: Lake, table: Table, folder: Path, attempt: int) -> Standing:
    for name in (_ADDED, _CHANGED, _WHOLE):
        if (folder / name).exists():
            with pa.OSFile(str(folder / name)) as file:
                _publish_held(lake, table, pa.ipc.open_file(file), name, attempt)
    for name in (_MORE_KEYS, _ALL_KEYS):
        if (folder / name).exists():
            with pa.OSFile(str(folder / name)) as file:
                _publish_deleted(lake, table, pa.ipc.open_file(file).read_all(), name == _ALL_KEYS, attempt)
    for name in SCHEMAS:
        if (folder / f"{name}.arrow").exists():
            with pa.memory_map(str(folder / f"{name}.arrow")) as file:
                lake.log(name, pa.ipc.open_file(file).read_all(), once=(table.name, attempt))
    return Standing.model_validate_json((folder / _STANDING).read_bytes())


def _publish_held(lake: Lake, table: Table, staged: pa.RecordBatchFileReader, how: str, attempt: int) -> None:
    name = table.quarantine_name
    quarantine = lake.open(name) or lake.create(name, staged.schema, (), f"Rows held from {table.name}")
    if quarantine.mark(ATTEMPT) == attempt:
        return

    def rows() -> Iterator[pa.RecordBatch]:
        return (staged.get_batch(at) for at in range(staged.num_record_batches))

    marks = {ATTEMPT: attempt}
    if how == _WHOLE:
        quarantine.overwrite(staged.schema, rows(), marks, ())
    elif not any(batch.num_rows for batch in rows()):
        return
    elif how == _CHANGED:
        quarantine.upsert(staged.schema, rows(), marks, [ROW_ID], replaceable_rows(table))
    else:
        quarantine.append(staged.schema, rows(), marks)


def _publish_deleted(lake: Lake, table: Table, keys: pa.Table, are_all: bool, attempt: int) -> None:
    deleted = lake.open(table.deleted_name) or lake.create(table.deleted_name, keys.schema)
    if deleted.mark(ATTEMPT) == attempt:
        return
    if are_all:
        deleted.overwrite(keys.schema, keys.to_batches(), {ATTEMPT: attempt}, ())
    else:
        deleted.append(keys.schema, keys.to_batches(), {ATTEMPT: attempt})


def replaceable_rows(table: Table) -> str | None:
    """A view's ids come from content, so a row that is held again has the id of one that closed."""
    return f"{STATUS} IN ('open', 'discarded', 'expired')" if table.kind is Kind.MATERIALIZED else None


def _from_ledger(lake: Lake, table: Table, attempt: int) -> Standing:
    """The standing of a table that was deleted, or whose bookkeeping was."""
    if not attempt:
        return Standing()
    lines = lake.read_system(LEDGER, table.name).to_pylist()
    latest = max(lines, key=lambda line: line["timestamp"], default=None)
    if latest is None or latest["attempt"] != attempt:
        raise StorageError(
            f"{table.name} and system.ledger disagree about the table's last batch, as after a partial restore. "
            f"Restore all of {lake.root} from one moment."
        )
    return Standing(position=Position.model_validate({**latest, "withdrawal": latest["withdrawal"] or 0}))
