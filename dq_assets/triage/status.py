"""Each table's state, for someone who wants to know whether all is well."""

from dataclasses import dataclass
from datetime import datetime

from dq_assets.lake.storage import Busy
from dq_assets.spec.columns import ROW_ID, STATUS
from dq_assets.update import held
from dq_assets.update.gates import Gate, read_gate
from dq_assets.update.runs import Run


@dataclass(frozen=True)
class TableStatus:
    table: str
    kind: str
    rows: int | None
    """None until the table is built."""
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
                gate = read_gate(run, table)
        except Busy:
            pass
        if gate and gate.is_closed:
            closed.add(table.name)
        snapshot, standing = run.lake.open(table.name), run.lake.standing(table.name)
        statuses.append(
            TableStatus(
                table=table.name,
                kind=table.kind.value,
                rows=snapshot.row_count if snapshot and standing.position.batch else None,
                open=held.open_rows(run.lake, table, [ROW_ID]).num_rows,
                expired=held.read(run.lake, table, f"{STATUS} = 'expired'", [ROW_ID]).num_rows,
                batch=standing.position.batch,
                judged_at=standing.verdict.at,
                gate=gate,
                blocked_by=[ancestor.name for ancestor in run.project.gated(table.reads) if ancestor.name in closed],
            )
        )
    return statuses
