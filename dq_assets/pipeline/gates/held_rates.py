"""The causes that close a gate because too many rows of a batch are held."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.records.held_counts import tally, unresolved
from dq_assets.pipeline.records.ledger import Line, line_of, read_batches
from dq_assets.pipeline.runs import Run
from dq_assets.spec.columns import BATCH, FLOW, ROW_ID, SOURCE_ROW_ID, STATUS
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import some
from dq_assets.storage import held
from dq_assets.storage.state import Cause, TableState
from dq_assets.storage.system_tables import METRICS


def held_causes(run: Run, table: Table, state: TableState) -> list[Cause]:
    """With no `max_rate`, only a batch that is all held closes the gate."""
    causes, limit = _rate_causes(run, table, state), table.quarantine.max_rate
    for batch, rows in state.contents.all_held.items() if limit != 1 else ():
        flows = " and ".join(state.contents.all_held_flows.get(batch, ()))
        message = f"batch {batch} has {rows:,} rows in quarantine, and wrote none."
        message = (
            f"batch {batch} has {rows:,} rows of the flow {flows} in quarantine, and wrote none from it."
            if flows
            else message
        )
        or_allow = "" if table.kind is Kind.INGESTED else ". To let such a batch by: @dq.quarantine(max_rate=1)"
        fix = f"{_how_to_mend(table)}{or_allow}"
        if all(batch != other for other, _ in causes):
            causes.append((batch, _held_cause(table, f"held:{batch}", message, fix, rows)))
    return [cause for _, cause in causes]


def _rate_causes(run: Run, table: Table, state: TableState) -> list[tuple[int, Cause]]:
    limit = table.quarantine.max_rate
    quarantine = run.lake.open(table.quarantine_name) if limit is not None and limit < 1 else None
    if limit is None or quarantine is None:
        return []
    waiting = held.read(
        run.lake, table, f"{STATUS} IN ('open', 'expired')", [BATCH, ROW_ID, STATUS, SOURCE_ROW_ID, FLOW]
    )
    if not waiting.num_rows:
        return []
    # A row that a full refresh holds again still counts against the batch that first held it.
    batches, first = {line["batch"]: line for line in read_batches(run.lake, table)}, state.checkpoint.first_flow
    if table.kind is Kind.MATERIALIZED:
        latest = max((batch for batch, line in batches.items() if line["kind"] in ("refresh", "replay")), default=0)
        waiting = waiting.set_column(0, BATCH, pa.repeat(latest, waiting.num_rows))
    if state.checkpoint.unlabelled is None:
        return list(_over_the_rate(run, table, state, waiting, batches, None))
    # Each flow has its own rate, so that a large feed cannot hide a small one.
    causes, waiting = list[tuple[int, Cause]](), held.with_labels(waiting, state.checkpoint.unlabelled)
    for flow in sorted(pc.unique(waiting[FLOW]).to_pylist()):
        lines = {batch: line_of(line, flow, first) or line for batch, line in batches.items()}
        own = waiting.filter(held.of_flow(waiting, flow))
        causes += _over_the_rate(run, table, state, own, lines, flow)
    return causes


def _over_the_rate(
    run: Run, table: Table, state: TableState, waiting: pa.Table, lines: Mapping[int, Line], flow: str | None
) -> Iterator[tuple[int, Cause]]:
    for refresh, generation in sorted(state.contents.held_anew.items(), reverse=True):
        earlier = [line for line in lines.values() if line["generation"] == generation]
        earlier = [line for line in earlier if not flow or (line["flow"] or state.checkpoint.first_flow) == flow]
        waiting = waiting.set_column(0, BATCH, _first_held_in(waiting, refresh, earlier))
    counts, limit = tally(waiting), table.quarantine.max_rate or 0
    is_named = flow and len(state.checkpoint.flows) > 1
    # An override names its cause, and must still do so when the table gains a flow.
    label = [] if flow in (None, state.checkpoint.first_flow) else [flow]
    for batch in sorted({batch for batch, _ in counts}):
        count, fix = unresolved(counts, batch), _how_to_mend(table)
        if expired := counts[batch, "expired"]:
            fix += f". {expired:,} of them have expired, and count until they are discarded or reopened."
        line, whose = lines.get(batch), f"the flow {flow} in batch {batch}" if is_named else f"batch {batch}"
        if (size := _size_of(line) if line else _rows_judged(run, table, batch, flow)) is None:
            message = f"{whose} has {some(count, 'row')} in quarantine, and no record is left of how many it had."
            yield batch, _held_cause(table, ":".join(["rate", str(batch), *label]), message, fix, count)
        elif size and count / size > limit:
            is_view = table.kind is Kind.MATERIALIZED
            identity = sorted(waiting[ROW_ID].to_pylist()) if is_view else (line and line["generation"], batch, *label)
            message = (
                f"{whose} has {count:,} of its {size:,} rows ({count / size:.1%}) in quarantine, "
                f"over the max_rate of {limit * 100:g}%."
            )
            yield batch, _held_cause(table, f"rate:{digest(identity)}", message, fix, count)


def _first_held_in(rows: pa.Table, refresh: int, earlier: list[Line]) -> pa.ChunkedArray:
    """Each row's batch. One that the refresh held anew counts against the earlier batch which read its source row."""
    reads = [line for line in earlier if line["kind"] in ("update", "refresh")]
    firsts = np.array([*(line["batch"] if line["quarantined"] else refresh for line in reads), refresh])
    places = np.searchsorted([line["cursor"] for line in reads], pc.fill_null(rows[SOURCE_ROW_ID], 0).to_numpy())
    return pc.if_else(pc.equal(rows[BATCH], refresh), firsts[places], rows[BATCH])


def _size_of(line: Line) -> int:
    """Rows that a constraint took out of the table are a share of all that it had."""
    return int(line["source_rows" if line["kind"] == "constrain" else "rows_in"] + (line["carried"] or 0))


def _rows_judged(run: Run, table: Table, batch: int, flow: str | None) -> int | None:
    """For a batch whose line in the ledger is lost."""
    rules = run.lake.read_system(METRICS, table.name, ["passed", "failed", "flow"], f"batch = {batch} AND committed")
    own = (rule for rule in rules.to_pylist() if rule["failed"] and (not flow or rule["flow"] in (flow, None)))
    return min((rule["passed"] + rule["failed"] for rule in own), default=None)


def _how_to_mend(table: Table) -> str:
    return f"See why: dq quarantine list {table.name}. Once the cause is fixed: dq replay {table.name}"


def _held_cause(table: Table, key: str, message: str, fix: str, rows: int) -> Cause:
    return Cause(key=key, message=message, fix=fix, rows=rows, command=f"dq quarantine list {table.name}")
