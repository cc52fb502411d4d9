"""Reading a table's lines in the ledger."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dq_assets.pipeline.tallies import Tally, read_changes
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.checksums import sum_of
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.lake import Lake
from dq_assets.storage.system_tables import LEDGER, ROW_LOG, SCHEMAS

Line = dict[str, Any]
GONE = ("forgotten", "lost")
"""The events of system.row_log by which a row leaves a table, although others may have read it."""
REMOVED = ("replaced", "deleted", "withdrawn", *GONE)
_COLUMNS = [name for name in SCHEMAS[LEDGER].names if name not in ("loads", "state")]


def generation_lines(lake: Lake, table: Table) -> list[Line]:
    """Those since the table was last built from nothing, in the order of their batches."""
    lines: list[Line] = lake.read_system(LEDGER, table.name, _COLUMNS).sort_by("batch").to_pylist()
    generation = lake.state(table.name).position.generation or (lines and lines[-1]["generation"])
    return [line for line in lines if line["generation"] == generation]


def since_recount(lines: list[Line]) -> list[Line]:
    """A recovery that cannot restore the ledger counts the table afresh, in a line that stands for all before it."""
    return lines[max((at for at, line in enumerate(lines) if line["kind"] == "recount"), default=0) :]


def last_afresh(table: Table, lines: Sequence[Line]) -> Line:
    """That of the last batch to write all the table's rows."""
    rebuilds = [line for line in lines if line["kind"] in ("refresh", "replay")]
    return rebuilds[-1] if rebuilds and table.kind is Kind.MATERIALIZED else lines[0]


def expected_rows(lines: Sequence[Line]) -> int:
    later = sum(line["written"] - line["replaced"] - line["deleted"] for line in lines[1:])
    return int(lines[0]["written"] + later) if lines else 0


def expected_held(lines: Sequence[Line]) -> Tally | None:
    """None if a line does not say."""
    expected: Tally = Counter()
    for line in lines:
        if line["quarantine_changes"] is None:
            return None
        expected.update(read_changes(line["quarantine_changes"]))
    return expected


def logged_ids(lake: Lake, table: Table, generation: int, events: Sequence[str], after: int = 0) -> np.ndarray:
    """The rows that met with one of these events, in a batch `after` that one."""
    where = f"generation = {generation} AND batch > {after} AND {one_of('event', events)}"
    return np.asarray(pc.list_flatten(lake.read_system(ROW_LOG, table.name, ["row_ids"], where)[0]).to_numpy())


def batches_of(lines: Sequence[Line], ids: np.ndarray) -> np.ndarray:
    """The batch that gave out each id, or the one after the last for an id that none did."""
    numbers = np.array([*(line["batch"] for line in lines), lines[-1]["batch"] + 1])
    return np.asarray(numbers[np.searchsorted([line["next_row_id"] for line in lines], ids, side="right")])


def sums_by_batch(batches: np.ndarray, hashes: np.ndarray) -> dict[int, int]:
    """The checksum of each batch's rows, from the batch and the hash of each row."""
    sums = np.zeros(batches.max(initial=0) + 1, np.uint64)
    np.add.at(sums, batches, hashes)
    return {int(batch): sum_of(sums[batch : batch + 1]) for batch in np.flatnonzero(sums)}
