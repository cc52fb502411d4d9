"""What a refresh that will not commit has staged for the quarantine, set against the rows that are open now."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.comparing import INTERNAL, numbered
from dq_assets.engines.session import Session
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Kind
from dq_assets.spec.values import conform_table
from dq_assets.update import held
from dq_assets.update.commit import Batch, Start
from dq_assets.update.splitting import SAMPLE_ROWS, sample_of


@dataclass
class Fates:
    newly_held: int = 0
    newly_held_by_others: int = 0
    """Those of them that another rule holds."""
    released: int = 0
    still_open: int = 0
    closed: dict[str, int] = field(default_factory=dict)
    newly_held_sample: list[dict[str, Any]] = field(default_factory=list)
    released_sample: list[dict[str, Any]] = field(default_factory=list)


class PassedRows:
    """Of a materialized view, whose held rows close as superseded whether or not they are then written."""

    def __init__(self, start: Start, session: Session) -> None:
        self._session, self._path = session, str(session.scratch / "passed.arrow")
        self._writer: pa.RecordBatchFileWriter | None = None
        is_view = start.table.kind is Kind.MATERIALIZED
        self._is_needed = is_view and held.open_rows(start.run.lake, start.table, [c.ROW_ID]).num_rows > 0

    def add(self, rows: pa.RecordBatch) -> None:
        if self._is_needed:
            own = rows.select([name for name in rows.schema.names if not c.is_reserved(name)])
            self._writer = self._writer or pa.ipc.new_file(self._path, own.schema)
            self._writer.write_batch(own)

    def among(self, gone: pa.Table) -> pa.Table:
        """Those that have the values of a row that passed."""
        if self._writer is None or not gone.num_rows:
            return gone.slice(0, 0)
        self._writer.close()
        passed, gone = pa.ipc.open_file(pa.memory_map(self._path)).read_all(), gone.filter(gone[c.RAW].is_null())
        types = {one.name.lower(): one.type for one in gone.schema}
        passed = passed.select([one.name for one in passed.schema if types.get(one.name.lower()) == one.type])
        if not passed.num_columns:
            return gone.slice(0, 0)
        ours, theirs = numbered(self._session, conform_table(gone, passed.schema)), self._session.register_table(passed)
        same = " AND ".join(f"s.c{at} IS NOT DISTINCT FROM t.c{at}" for at in range(passed.num_columns))
        sql = f"SELECT s.c{passed.num_columns} FROM {ours} s SEMI JOIN {theirs} t ON {same} ORDER BY 1"
        return gone.take(self._session.read(sql, INTERNAL)[0])


def fates_of(batch: Batch, rule: str, passed: PassedRows) -> Fates:
    run, table = batch.start.run, batch.start.table
    sensitive, is_view = run.project.sensitive_in(table), table.kind is Kind.MATERIALIZED
    waiting = held.open_rows(run.lake, table).sort_by(c.ROW_ID)
    staged = next((rows for rows in batch.attempt.staged() if rows), held.HELD.empty_table())
    was_open = pc.is_in(staged[c.ROW_ID], waiting[c.ROW_ID].combine_chunks())
    is_open = pc.equal(staged[c.STATUS], "open")
    new, closing = staged.filter(pc.and_not(is_open, was_open)), staged.filter(pc.and_not(was_open, is_open))
    released = passed.among(closing) if is_view else closing.filter(pc.field(c.STATUS) == "replayed")
    others = closing.filter(pc.invert(pc.is_in(closing[c.ROW_ID], released[c.ROW_ID].combine_chunks())))
    holding = [one.name for one in batch.verdict.rules if one.action in (Action.QUARANTINE, Action.FAIL)]
    names = new[c.FAILED_RULES].combine_chunks()
    by_others = pc.is_in(pc.list_flatten(names), pa.array([name for name in holding if name != rule], pa.string()))
    return Fates(
        newly_held=new.num_rows,
        newly_held_by_others=len(pc.unique(pc.list_parent_indices(names).filter(by_others))),
        released=released.num_rows,
        still_open=waiting.num_rows - closing.num_rows,
        closed=dict(Counter(others[c.STATUS].to_pylist())),
        newly_held_sample=sample_of(_first(new), sensitive),
        released_sample=sample_of(_first(released), sensitive),
    )


def _first(rows: pa.Table) -> pa.Table:
    return rows.take(pc.sort_indices(rows[c.ROW_ID])[:SAMPLE_ROWS])
