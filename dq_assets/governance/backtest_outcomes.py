"""What a refresh that will not commit has staged for the quarantine, set against the rows that are open now."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.comparison import INTERNAL, numbered
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.samples import SAMPLE_ROWS, sample_of
from dq_assets.governance.suggestions.column_types import Guess
from dq_assets.governance.suggestions.typed_rows import typed_rows
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.start import Start
from dq_assets.rules.casts import exact_cast
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Kind
from dq_assets.sql.duckdb.quoting import json_pointer
from dq_assets.storage import held


@dataclass
class TrialOutcomes:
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
        self._built, self._forms = start.built, start.run.project.forms_of(start.table)
        self._writer: pa.RecordBatchFileWriter | None = None
        is_view = start.table.kind is Kind.MATERIALIZED
        self._is_needed = is_view and held.open_rows(start.run.lake, start.table, [c.ROW_ID]).num_rows > 0

    def add(self, rows: pa.RecordBatch) -> None:
        if self._is_needed:
            own = rows.select([name for name in rows.schema.names if not c.is_reserved(name)])
            self._writer = self._writer or pa.ipc.new_file(self._path, own.schema)
            self._writer.write_batch(own)

    def among(self, gone: pa.Table) -> pa.Table:
        """As many rows of each content as the view would have more than it has now."""
        session, built = self._session, self._built
        if self._writer is None or built is None or not gone.num_rows:
            return gone.slice(0, 0)
        self._writer.close()
        passed = pa.ipc.open_file(pa.memory_map(self._path)).read_all()
        ours, stored = self._casts(gone.schema, passed.schema), self._casts(built.schema, passed.schema)
        shared = [at for at in ours if at in stored]
        if not shared:
            return gone.slice(0, 0)
        keys = ", ".join(f"k{at}" for at in shared)
        recast = self._recast(gone, pa.schema([passed.schema.field(at) for at in shared]))
        ours = {at: f"coalesce({ours[at]}, c{gone.num_columns + place})" for place, at in enumerate(shared)}
        both = pa.table([*gone.columns, *recast.columns], [*gone.column_names, *recast.column_names])

        def side(casts: Mapping[int, str], more: str, rows: str) -> str:
            return f"SELECT {', '.join(f'{casts[at]} AS k{at}' for at in shared)}, {more} FROM {rows}"

        held_rows = side(ours, f"c{both.num_columns} AS position", numbered(session, both))
        after = side({at: f"c{at}" for at in shared}, "1 AS more", session.register_table(passed))
        before = side(stored, "-1", session.register(built.schema, built.scan))
        same = " AND ".join(f"s.k{at} IS NOT DISTINCT FROM t.k{at}" for at in shared)
        gains = (
            f"SELECT {keys}, sum(more) AS more FROM ({after} UNION ALL {before}) s SEMI JOIN g t ON {same} GROUP BY ALL"
        )
        copies = f"SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY position) AS copy FROM g"
        sql = f"WITH g AS ({held_rows}) SELECT position FROM ({copies}) s JOIN ({gains}) t ON {same} WHERE copy <= more"
        return gone.take(session.read(sql, INTERNAL)[0])

    def _recast(self, gone: pa.Table, wanted: pa.Schema) -> pa.Table:
        """Text that did not cast then, as today's types and options read it."""
        written = {name: f"json_extract_string(c0, {json_pointer(name)})" for name in wanted.names}
        guesses = [Guess(one.name, one.name, one.type, form=self._forms.of(one.name)) for one in wanted]
        return typed_rows(self._session, self._session.mapped(gone.select([c.RAW]), written, INTERNAL), guesses)

    def _casts(self, given: pa.Schema, wanted: pa.Schema) -> dict[int, str]:
        """By position in `wanted`, SQL for each of its columns that `given` has."""
        places, zone = {name.lower(): at for at, name in enumerate(given.names)}, self._session.timezone
        pairs = ((at, field.type, places.get(field.name.lower())) for at, field in enumerate(wanted))
        casts = {
            at: exact_cast(f"c{own}", given.types[own], dtype, zone) for at, dtype, own in pairs if own is not None
        }
        return {at: sql for at, sql in casts.items() if sql}


def outcomes_of(batch: Batch, rule: str, passed: PassedRows) -> TrialOutcomes:
    run, table = batch.start.run, batch.start.table
    sensitive, is_view = run.project.sensitive_in(table), table.kind is Kind.MATERIALIZED
    waiting = held.open_rows(run.lake, table, [c.ROW_ID])
    staged = next((rows for rows in batch.attempt.staged() if rows), held.HELD.empty_table())
    was_open = pc.is_in(staged[c.ROW_ID], waiting[c.ROW_ID].combine_chunks())
    is_open = pc.equal(staged[c.STATUS], "open")
    new, closing = staged.filter(pc.and_not(is_open, was_open)), staged.filter(pc.and_not(was_open, is_open))
    released = passed.among(closing) if is_view else closing.filter(pc.field(c.STATUS) == "replayed")
    others = closing.filter(pc.invert(pc.is_in(closing[c.ROW_ID], released[c.ROW_ID].combine_chunks())))
    holding = [one.name for one in batch.verdict.rules if one.action in (Action.QUARANTINE, Action.FAIL)]
    names = new[c.FAILED_RULES].combine_chunks()
    by_others = pc.is_in(pc.list_flatten(names), pa.array([name for name in holding if name != rule], pa.string()))
    return TrialOutcomes(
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
