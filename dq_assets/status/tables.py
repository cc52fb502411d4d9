"""Each table's state, for someone who wants to know whether all is well."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from dq_assets.pipeline.gates.gate import Gate, read_gate
from dq_assets.pipeline.runs import Run
from dq_assets.spec.columns import STATUS
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.lake import Busy


@dataclass(frozen=True)
class TableStatus:
    table: str
    kind: str
    rows: int | None
    """None until the table is built, and while it cannot be read."""
    open: int
    expired: int
    batch: int
    judged_at: datetime | None
    gate: Gate | None
    """None while the table is being updated."""
    blocked_by: list[str]


def project_status(run: Run) -> list[TableStatus]:
    statuses, closed = [], set()
    for table in run.project.stored:
        gate = None
        try:
            with run.lake.lock(table.name, wait=False):
                gate = read_gate(run, table, with_logs=True)
        except Busy:
            pass
        if gate and gate.is_closed:
            closed.add(table.name)
        state, rows, counts = run.lake.state(table.name), None, Counter[str]()
        # Its gate says so, if it cannot be read.
        with suppress(Damaged):
            snapshot, quarantine = run.lake.open(table.name), run.lake.open(table.quarantine_name)
            rows = snapshot.row_count if snapshot and state.checkpoint.batch else None
            for batch in quarantine.scan([STATUS], f"{STATUS} IN ('open', 'expired')") if quarantine else ():
                counts.update({one["values"]: one["counts"] for one in batch[0].value_counts().to_pylist()})
        statuses.append(
            TableStatus(
                table=table.name,
                kind=table.kind.value,
                rows=rows,
                open=counts["open"],
                expired=counts["expired"],
                batch=state.checkpoint.batch,
                judged_at=state.verdict.at,
                gate=gate,
                blocked_by=[ancestor.name for ancestor in run.project.gated(table.reads) if ancestor.name in closed],
            )
        )
    return statuses
