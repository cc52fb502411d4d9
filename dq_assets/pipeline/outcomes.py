"""What became of the quarantine's rows that a batch judged again, as changes to the quarantine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import is_true
from dq_assets.engines.duckdb.session import Session
from dq_assets.pipeline.audit_entries import entries
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.runs import Replayed
from dq_assets.spec import columns as c
from dq_assets.spec.values import conform_table
from dq_assets.storage import held

_HISTORY = (c.QUARANTINED_AT, c.BATCH, c.REPLAYS, c.REPAIRS, c.REOPENED_AT)


@dataclass(frozen=True)
class Met:
    """Rows of a batch that the quarantine knows."""

    of: np.ndarray
    """The position of each among the known rows. One known row may have become several."""
    rows: pa.Table
    mended: pa.Table
    """The same, with their repairs."""


@dataclass(frozen=True)
class Settled:
    result: Replayed
    entries: pa.Table | None
    """For the audit log: the rows whose status or failed rules changed."""
    unmet: np.ndarray
    """Whether each known row is one for which the query returned nothing."""
    lost: np.ndarray
    """Whether each has lost its repairs, its discard or its expiry."""


class Fates:
    """Each met row is followed by the new `_row_id` that it gets."""

    def __init__(self, batch: Batch, known: pa.Table, schema: pa.Schema) -> None:
        self._batch, self._known, self._schema = batch, known, schema
        self._met: list[Met] = []
        self._new_ids = np.empty(0, np.int64)
        self._ids: dict[str, list[np.ndarray]] = {"dropped": [], "superseded": [], "replayed": []}

    def meet(self, met: Met) -> pa.Array:
        """Gives each row a number, for `on_numbered`."""
        self._met.append(met)
        self._new_ids = np.concatenate([self._new_ids, np.zeros(len(met.of), np.int64)])
        return pa.array(np.arange(len(self._new_ids) - len(met.of), len(self._new_ids)))

    def on_numbered(self, numbers: pa.Array, ids: pa.Array) -> None:
        self._new_ids[numbers.drop_null().to_numpy()] = ids.filter(numbers.is_valid()).to_numpy()

    def is_held_for(self, rows: pa.RecordBatch, rule: str) -> pa.Array:
        if c.HELD_AS not in rows.schema.names:
            return pa.repeat(False, rows.num_rows)
        names = self._known[c.FAILED_RULES].combine_chunks()
        owners = pc.list_parent_indices(names).filter(pc.equal(pc.list_flatten(names), rule)).to_numpy()
        owners = owners[self._known[c.STATUS].to_numpy()[owners] == "open"]
        return pc.is_in(rows[c.HELD_AS], pa.array(np.flatnonzero(np.isin(self._known_of_met(), owners))))

    @property
    def unmet(self) -> np.ndarray:
        """Whether each known row is one for which the query has returned nothing."""
        return np.isin(np.arange(self._known.num_rows), self._known_of_met(), invert=True)

    def on_dropped(self, rows: pa.RecordBatch) -> None:
        self._note("dropped", rows)

    def passing(self, good: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """A row that passes every rule is superseded, unless it is then written."""
        for rows in good:
            self._note("superseded", rows)
            yield rows

    def on_written(self, rows: pa.RecordBatch) -> None:
        self._note("replayed", rows)

    def settle(self, session: Session, if_unmet: np.ndarray, sources: pa.ChunkedArray, lost: np.ndarray) -> Settled:
        """Stages the changes. A row that was not met takes its id from `sources` and, if open, `if_unmet`.

        Those whose decision is `lost` are superseded, by whichever row the query returned in their place.
        """
        known, batch = self._known, self._batch
        if not known.num_rows:
            return Settled(Replayed(), None, np.empty(0, bool), lost)
        of = self._known_of_met()
        rows, mended = (self._stacked([getattr(met, name) for met in self._met]) for name in ("rows", "mended"))
        was = known[c.STATUS].to_numpy()
        status = np.where(lost, "superseded", np.where(was == "open", if_unmet, was))
        for fate, ids in self._ids.items():
            ended = of[np.isin(self._new_ids, np.concatenate([np.empty(0, np.int64), *ids]))]
            # A row that closed earlier keeps its word for that, unless it is only now written.
            status[ended if fate == "replayed" else ended[was[ended] == "open"]] = fate
        stopped = batch.attempt.take_held()
        found = pc.index_in(stopped[c.ROW_ID], pa.array(self._new_ids))
        numbers = found.drop_null().to_numpy()
        again = self._held_again(rows.take(numbers), stopped.filter(found.is_valid()), of[numbers])
        status[of[numbers]] = "open"
        # The met row that stands for each known one, if any.
        latest = np.full(known.num_rows, -1)
        latest[of], latest[of[numbers][::-1]] = np.arange(len(of)), numbers[::-1]
        met = pa.array(latest, mask=latest < 0)
        others = self._closed(
            pa.array(status, pa.string()), pc.coalesce(rows[c.SOURCE_ROW_ID].take(met), sources), lost
        )
        batch.attempt.change(held.together(held.together(stopped.filter(found.is_null()), again), others))
        closed = {fate: int(np.sum((status == fate) & (was == "open"))) for fate in (*self._ids, "filtered")}
        reasons = again[c.FAILED_RULES].take(pc.index_in(known[c.ROW_ID], again[c.ROW_ID].combine_chunks()))
        after = held.with_values(mended.take(met), {c.STATUS: pa.array(status, pa.string()), c.FAILED_RULES: reasons})
        return Settled(Replayed(**closed, still_open=again.num_rows), self._entries(session, after), latest < 0, lost)

    def _known_of_met(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(met.of for met in self._met)])

    def _note(self, fate: str, rows: pa.RecordBatch) -> None:
        if self._met:
            self._ids[fate].append(rows[c.ROW_ID].to_numpy())

    def _stacked(self, parts: list[pa.Table]) -> pa.Table:
        return pa.concat_tables([self._schema.empty_table(), *(conform_table(part, self._schema) for part in parts)])

    def _held_again(self, rows: pa.Table, stopped: pa.Table, of: np.ndarray) -> pa.Table:
        """With their values as the query gave them, fresh reasons, and the history of the rows that they were."""
        batch, history = self._batch, self._known.take(of)
        # Where one source row now yields several that fail, the first keeps the old id and the rest are new rows.
        is_first = np.zeros(len(of), dtype=bool)
        is_first[np.unique(of, return_index=True)[1]] = True
        was_open = pc.equal(history[c.STATUS], "open")
        values = {name: history[name] for name in _HISTORY} | {
            c.ROW_ID: pc.if_else(is_first, history[c.ROW_ID], stopped[c.ROW_ID]),
            c.FAILED_RULES: stopped[c.FAILED_RULES],
            c.REASON: stopped[c.REASON],
            c.STATUS: "open",
            c.BATCH: pc.if_else(was_open, history[c.BATCH], stopped[c.BATCH]),
            c.REPLAYS: pc.add(history[c.REPLAYS], int(batch.kind == "replay")),
            c.REOPENED_AT: pc.if_else(was_open, history[c.REOPENED_AT], stopped[c.QUARANTINED_AT]),
        }
        return held.with_values(rows, values)

    def _closed(self, status: pa.Array, sources: pa.ChunkedArray, lost: np.ndarray) -> pa.Table:
        """The known rows that are not open now, and have another status or source row."""
        known = self._known
        has_closed = pc.not_equal(status, known[c.STATUS])
        has_moved = pc.not_equal(pc.fill_null(sources, 0), pc.fill_null(known[c.SOURCE_ROW_ID], 0))
        closed_at = pc.if_else(has_closed, pa.scalar(self._batch.at, known[c.CLOSED_AT].type), known[c.CLOSED_AT])
        values = {c.STATUS: status, c.CLOSED_AT: closed_at, c.SOURCE_ROW_ID: sources}
        rows = held.with_values(known, {**values, c.REPAIRS: pc.if_else(lost, None, known[c.REPAIRS])})
        return rows.filter(pc.and_(pc.not_equal(status, "open"), pc.or_(pc.or_(has_closed, has_moved), lost)))

    def _entries(self, session: Session, after: pa.Table) -> pa.Table:
        known, start = self._known, self._batch.start
        rules = [pc.binary_join(rows[c.FAILED_RULES], "\n") for rows in (known, after)]
        differs = pc.or_(pc.not_equal(known[c.STATUS], after[c.STATUS]), is_true(pc.not_equal(*rules)))
        return entries(session, start.run.project, start.table, known.filter(differs), after.filter(differs))
