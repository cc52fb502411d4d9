"""Splitting a batch on this machine, with Arrow's kernels, as its rows stream by."""

from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.samples import with_reasons
from dq_assets.engines.split import RowEvent, Splitter, ids_of
from dq_assets.engines.verdicts import Judged, verdict_column
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action
from dq_assets.spec.values import most_of
from dq_assets.storage import held
from dq_assets.storage.state import Counts


class DuckDbSplitter(Splitter[Judged]):
    def count(self, rows: Judged, flow: str) -> None:
        for batch in rows.batches:
            self._count(flow, rows, batch)

    def split_view(self, rows: Judged, flow: str) -> None:
        for batch in rows.batches:
            self._sort(flow, rows, batch)

    def split(self, rows: Judged) -> Judged:
        def good_rows() -> Iterator[pa.RecordBatch]:
            for flow, batch in (part for whole in rows.batches for part in self._by_flow(whole)):
                good = self._sort(flow, rows, batch)
                self._note_sources(flow, good)
                for observer in self._splitting.observers:
                    observer.on_passed(good)
                self._split.flows[flow].counts.rows_in += good.num_rows
                self._splitting.progress(sum(one.counts.rows_in for one in self._split.flows.values()))
                # After a failure the rest is still judged, for the counts, but not written.
                if not self._has_ended:
                    yield good

        verdicts = set(map(verdict_column, range(len(rows.rules))))
        return Judged((), pa.schema([field for field in rows.schema if field.name not in verdicts]), good_rows())

    def _by_flow(self, rows: pa.RecordBatch) -> Iterator[tuple[str, pa.RecordBatch]]:
        if len(self._splitting.flows) == 1:
            yield self._splitting.flows[0], rows
        else:
            for flow in pc.unique(rows[c.FLOW]).to_pylist():
                yield flow, most_of(rows, pc.equal(rows[c.FLOW], flow))

    def _sort(self, flow: str, judged: Judged, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Holds or drops the rows that a rule stops, counts those, and gives the others."""
        splitting, failing, has_ids = self._splitting, self._count(flow, judged, rows), c.ROW_ID in rows.schema.names
        if c.HINTS in rows.schema.names:
            self._note_hints(rows[c.HINTS])
        if c.HELD_AS in rows.schema.names and rows[c.HELD_AS].null_count < rows.num_rows:
            self._note_met(pa.table(rows))
        everyone = pa.repeat(True, rows.num_rows)
        not_held = reduce(pc.and_, failing[Action.FAIL] + failing[Action.QUARANTINE], everyone)
        kept = reduce(pc.and_, failing[Action.DROP], not_held)
        dropped = kept.false_count - not_held.false_count
        self._split.flows[flow].counts += Counts(
            rows_in=kept.false_count, quarantined=not_held.false_count, dropped=dropped
        )
        if kept.false_count and flow in splitting.multiplying:
            self._note_sources(flow, rows.select([c.SOURCE_ROW_ID]).filter(pc.invert(kept)))
        if not_held.false_count:
            stopped = with_reasons(rows.filter(pc.invert(not_held)), judged.rules)
            splitting.attempt.hold(held.opened(stopped, splitting.held_schema, splitting.batch, splitting.at))
        if dropped and has_ids:
            self._split.events.append(RowEvent("dropped", ids_of(rows).filter(pc.and_not(not_held, kept))))
        for at, rule in enumerate(judged.rules if has_ids and failing[Action.WARN] + failing[Action.DROP] else ()):
            if (passed := rows[verdict_column(at)]).false_count:
                self._split.events.append(
                    RowEvent("failed", ids_of(rows).filter(pc.and_not(not_held, passed)), rule.name)
                )
        return most_of(rows.drop_columns([verdict_column(at) for at in range(len(judged.rules))]), kept)

    def _count(self, flow: str, judged: Judged, rows: pa.RecordBatch) -> dict[Action, list[pa.Array]]:
        """Adds to each rule's counts, and gives the verdicts of the rules that some row failed, by action."""
        failing: dict[Action, list[pa.Array]] = {action: [] for action in Action}
        for observer in self._splitting.observers:
            observer.on_judged(judged.rules, rows)
        for at, rule in enumerate(judged.rules):
            passed = rows[verdict_column(at)]
            action = self._record(flow, rule, passed.true_count, passed.false_count, judged.batch_failures.get(at))
            if passed.false_count:
                failing[action].append(passed)
                if wanted := self._lacks_samples(flow, rule):
                    self._add_samples(flow, rule, rows.take(pc.indices_nonzero(pc.invert(passed))[:wanted]))
        return failing
