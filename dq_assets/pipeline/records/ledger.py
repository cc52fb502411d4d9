"""A table's lines in the ledger. A batch has one for each flow, and the last has all that is about the table."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dq_assets.pipeline.records.held_counts import Tally, read_changes
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.checksums import sum_of
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import Checkpoint, Counts, FlowCheckpoint
from dq_assets.storage.system_tables import LEDGER, ROW_LOG, SCHEMAS

Line = dict[str, Any]
GONE = ("forgotten", "lost")
"""The events of system.row_log by which a row leaves a table, although others may have read it."""
REMOVED = ("replaced", "rewritten", "deleted", "retracted", "withdrawn", *GONE)
"""All those by which a written row leaves it."""
OF_THE_TABLE = ("replaced", "deleted", "rewritten")
"""The counts that belong to no one flow."""
_COLUMNS = [name for name in SCHEMAS[LEDGER].names if name not in ("loads", "state")]


def new_lines(
    checkpoint: Checkpoint, total: Counts, flows: Mapping[str, Counts], shared: Line, whole: Line
) -> list[Line]:
    """A batch's. Each has the columns that are `shared`. A batch that has judged no rows has one line, of no flow."""
    shared = shared | checkpoint.model_dump(
        include={"attempt", "generation", "withdrawal", "next_row_id", "built_from"}
    )
    shared["shape"] = checkpoint.shape.model_dump_json(exclude_defaults=True)

    def line(flow: str | None, counts: Counts) -> Line:
        read = checkpoint.flows.get(flow or checkpoint.first_flow or "", FlowCheckpoint())
        return (
            shared | counts.model_dump() | {"flow": flow, "cursor": read.cursor, "source_generation": read.source_epoch}
        )

    *others, last = [line(flow, counts) for flow, counts in flows.items()] or [line(None, total)]
    return [*others, last | total.model_dump(include=set(OF_THE_TABLE)) | whole]


def by_batch(lines: Iterable[Line]) -> list[Line]:
    """One line for each batch, in order, with the sums of its flows. Under "flows" it has their own lines."""
    batches: list[Line] = []
    for line in sorted(lines, key=lambda line: (line["batch"], line.get("quarantine_changes") is not None)):
        before = batches[-1] if batches else None
        line = line | {name: line[name] or 0 for name in Counts.model_fields if name in line}
        if before and before["batch"] == line["batch"] and line["flow"] and line["flow"] not in before["flows"]:
            sums = {name: before[name] + line[name] for name in Counts.model_fields if name in line}
            batches[-1] = line | sums | {"flows": before["flows"] | {line["flow"]: line}}
        else:
            batches.append(line | {"flows": {line["flow"]: line}})
    return batches


def read_batches(lake: Lake, table: Table, where: str = "true") -> list[Line]:
    """The table's lines, `by_batch`."""
    return by_batch(lake.read_system(LEDGER, table.name, _COLUMNS, where).to_pylist())


def line_of(batch: Line, flow: str | None, first_flow: str | None) -> Line | None:
    """A flow's own line in a batch. One that names no flow is of the table's first."""
    own: Line | None = batch["flows"].get(flow)
    return own or (batch["flows"].get(None) if flow == first_flow else None)


def generation_lines(lake: Lake, table: Table) -> list[Line]:
    """Those since the table was last built from nothing, in the order of their batches."""
    lines = read_batches(lake, table)
    generation = lake.state(table.name).checkpoint.generation or (lines and lines[-1]["generation"])
    return [line for line in lines if line["generation"] == generation]


def since_recount(lines: list[Line]) -> list[Line]:
    """A recovery that cannot restore the ledger counts the table afresh, in a line that stands for all before it."""
    return lines[max((at for at, line in enumerate(lines) if line["kind"] == "recount"), default=0) :]


def last_afresh(table: Table, lines: Sequence[Line]) -> Line:
    """That of the last batch to write all the table's rows."""
    rebuilds = [line for line in lines if line["kind"] in ("refresh", "replay")]
    return rebuilds[-1] if rebuilds and table.kind is Kind.MATERIALIZED else lines[0]


def expected_rows(lines: Sequence[Line]) -> int:
    gone = sum(line["replaced"] + line["deleted"] for line in lines[1:])
    return int(sum(line["written"] + line["rewritten"] for line in lines) - gone)


def expected_held(lines: Sequence[Line]) -> Tally | None:
    """None if a line does not say."""
    expected: Tally = Counter()
    for line in lines:
        if line["quarantine_changes"] is None:
            return None
        expected.update(read_changes(line["quarantine_changes"]))
    return expected


def logged_ids(
    lake: Lake, table: Table, generation: int, events: Sequence[str], after: int = 0, last: int = 2**62
) -> np.ndarray:
    """The rows that met with one of these events, in a batch `after` that one and up to the `last`."""
    where = f"generation = {generation} AND batch > {after} AND batch <= {last} AND {one_of('event', events)}"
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
