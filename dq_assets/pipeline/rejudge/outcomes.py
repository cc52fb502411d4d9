"""What became of the quarantine's rows that a batch met, as changes to the quarantine."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import is_true
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.split import Split
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.records.audit_entries import entries
from dq_assets.pipeline.rejudge.base import Outcomes
from dq_assets.pipeline.runs import Replayed
from dq_assets.pipeline.strategies.base import Change
from dq_assets.spec import columns as c
from dq_assets.spec.values import conform_table
from dq_assets.storage import held

_HISTORY = (c.QUARANTINED_AT, c.BATCH, c.REPLAYS, c.REPAIRS, c.REOPENED_AT)
_NONE = np.empty(0, np.int64)


class MetRows:
    """The rows of a batch that the quarantine knows. Each is followed by a number, and then by its new `_row_id`."""

    def __init__(self, known: pa.Table) -> None:
        self._known = known
        self._of = _NONE
        """For each met row, its position among the known ones. One known row may have become several."""
        self._rows: list[pa.Table] = []
        self._mended: list[pa.Table] = []
        """The same, with their repairs."""

    def add(self, of: np.ndarray, rows: pa.Table, mended: pa.Table) -> pa.Array:
        """Gives the rows their numbers, for `HELD_AS`."""
        self._of = np.concatenate([self._of, of])
        self._rows.append(rows)
        self._mended.append(mended)
        return pa.array(np.arange(len(self._of) - len(of), len(self._of)))

    @property
    def unmet(self) -> np.ndarray:
        """Whether each known row is one for which the query has returned nothing."""
        return np.isin(np.arange(self._known.num_rows), self._of, invert=True)

    def known_among(self, split: Split, rows: pa.Table) -> np.ndarray:
        """For each of the batch's rows, its position among the known ones, or -1."""
        return np.asarray(pc.fill_null(pa.array(self._of).take(self._numbers(split, rows)), -1))

    def outcomes(
        self,
        batch: Batch,
        split: Split,
        change: Change,
        stopped: pa.Table,
        if_unmet: np.ndarray,
        sources: pa.Array,
        lost: np.ndarray,
    ) -> Outcomes:
        """A row that was not met takes its source row from `sources` and, if it is open, its status from `if_unmet`.

        Those whose decision is `lost` are superseded, by whichever row the query returned in their place.
        """
        known, of = self._known, self._of
        rows, mended = (
            pa.concat_tables([stopped.slice(0, 0), *(conform_table(part, stopped.schema) for part in parts)])
            for parts in (self._rows, self._mended)
        )
        was = known[c.STATUS].to_numpy()
        status = np.where(lost, "superseded", np.where(was == "open", if_unmet, was))
        found = self._numbers(split, stopped)
        numbers = found.drop_null().to_numpy()
        written = np.setdiff1d(split.met[c.HELD_AS].to_numpy(), numbers)
        for kind in ("dropped", "superseded"):
            events = (event for event in (*split.events, *change.superseded) if event.kind == kind)
            ended = np.concatenate([_NONE, *(self._numbers(split, one.rows).drop_null().to_numpy() for one in events)])
            # A row that closed earlier keeps its word for that, unless it is only now written.
            status[of[ended][was[of[ended]] == "open"]] = kind
            written = np.setdiff1d(written, ended)
        status[of[written]], status[of[numbers]] = "replayed", "open"
        again = self._held_again(batch, rows.take(numbers), stopped.filter(found.is_valid()), of[numbers])
        # The met row that stands for each known one, if any.
        latest = np.full(known.num_rows, -1)
        latest[of], latest[of[numbers][::-1]] = np.arange(len(of)), numbers[::-1]
        met, statuses = pa.array(latest, mask=latest < 0), pa.array(status, pa.string())
        others = self._closed(batch, statuses, pc.coalesce(rows[c.SOURCE_ROW_ID].take(met), sources), lost)
        changed = held.together(held.together(stopped.filter(found.is_null()), again), others)
        closed = {
            one: int(np.sum((status == one) & (was == "open")))
            for one in ("replayed", "superseded", "dropped", "filtered")
        }
        reasons = again[c.FAILED_RULES].take(pc.index_in(known[c.ROW_ID], again[c.ROW_ID].combine_chunks()))
        after = held.with_values(mended.take(met), {c.STATUS: statuses, c.FAILED_RULES: reasons})
        return Outcomes(
            Replayed(**closed, still_open=again.num_rows), changed, self._entries(batch, after), latest < 0, lost
        )

    def _numbers(self, split: Split, rows: pa.Table) -> pa.ChunkedArray:
        """NULL for a row that the quarantine does not know."""
        return split.met[c.HELD_AS].take(pc.index_in(rows[c.ROW_ID], split.met[c.ROW_ID].combine_chunks()))

    def _held_again(self, batch: Batch, rows: pa.Table, stopped: pa.Table, of: np.ndarray) -> pa.Table:
        """With their values as the query gave them, fresh reasons, and the history of the rows that they were."""
        history = self._known.take(of)
        # Where one source row now yields several that fail, the first keeps the old id and the rest are new rows.
        is_first = np.zeros(len(of), dtype=bool)
        is_first[np.unique(of, return_index=True)[1]] = True
        was_open = pc.equal(history[c.STATUS], "open")
        # A row whose successor is withdrawn is again a share of the batch that it came in.
        has_its_batch = pc.or_(was_open, pc.equal(history[c.STATUS], "superseded"))
        values = {name: history[name] for name in _HISTORY} | {
            c.ROW_ID: pc.if_else(is_first, history[c.ROW_ID], stopped[c.ROW_ID]),
            c.FAILED_RULES: stopped[c.FAILED_RULES],
            c.REASON: stopped[c.REASON],
            c.STATUS: "open",
            c.BATCH: pc.if_else(has_its_batch, history[c.BATCH], stopped[c.BATCH]),
            c.REPLAYS: pc.add(history[c.REPLAYS], int(batch.kind == "replay")),
            c.REOPENED_AT: pc.if_else(was_open, history[c.REOPENED_AT], stopped[c.QUARANTINED_AT]),
        }
        return held.with_values(rows, values)

    def _closed(self, batch: Batch, status: pa.Array, sources: pa.ChunkedArray, lost: np.ndarray) -> pa.Table:
        """The known rows that are not open now, and have another status or source row."""
        known = self._known
        has_closed = pc.not_equal(status, known[c.STATUS])
        has_moved = pc.not_equal(pc.fill_null(sources, 0), pc.fill_null(known[c.SOURCE_ROW_ID], 0))
        closed_at = pc.if_else(has_closed, pa.scalar(batch.at, known[c.CLOSED_AT].type), known[c.CLOSED_AT])
        values = {c.STATUS: status, c.CLOSED_AT: closed_at, c.SOURCE_ROW_ID: sources}
        rows = held.with_values(known, {**values, c.REPAIRS: pc.if_else(lost, None, known[c.REPAIRS])})
        return rows.filter(pc.and_(pc.not_equal(status, "open"), pc.or_(pc.or_(has_closed, has_moved), lost)))

    def _entries(self, batch: Batch, after: pa.Table) -> pa.Table:
        known, start = self._known, batch.start
        rules = [pc.binary_join(rows[c.FAILED_RULES], "\n") for rows in (known, after)]
        differs = pc.or_(pc.not_equal(known[c.STATUS], after[c.STATUS]), is_true(pc.not_equal(*rules)))
        with Session.of(start.run.project, redacted=bool(start.run.project.sensitive_in(start.table))) as session:
            return entries(session, start.run.project, start.table, known.filter(differs), after.filter(differs))
