"""Counting one rule's verdicts by day and by file, as a refresh that will not commit goes by."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.samples import SAMPLE_ROWS, sample_of
from dq_assets.engines.verdicts import verdict_column
from dq_assets.errors import ProjectError, suggest
from dq_assets.governance.backtest_outcomes import PassedRows, TrialOutcomes, outcomes_of
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.start import Start
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Rule
from dq_assets.spec.types import TIMESTAMP
from dq_assets.storage.system_tables import LEDGER


@dataclass
class Rate:
    rows: int = 0
    failed: int = 0

    @property
    def failure_rate(self) -> float:
        return self.failed / self.rows if self.rows else 0.0


class TrialCounts:
    """An `Observer` of the refresh."""

    def __init__(self, start: Start, session: Session, rule: str, day: str | None) -> None:
        self._start, self._session, self._rule, self._asked_day = start, session, rule, day
        self._sensitive = start.run.project.sensitive_in(start.table)
        self._passed = PassedRows(start, session)
        self.total, self.outcomes = Rate(), TrialOutcomes()
        self.by_day: dict[str | None, Rate] = defaultdict(Rate)
        self.by_file: dict[str | None, Rate] = defaultdict(Rate)
        self.day_column: str | None = None
        self.sample: list[dict[str, Any]] = []
        self.stopped_by: list[str] = []
        self.unread: list[str] = []
        """The sources that have rows which the table has yet to read."""

    def on_judged(self, rules: Sequence[Rule], rows: pa.RecordBatch) -> None:
        at = next((at for at, rule in enumerate(rules) if rule.name == self._rule), None)
        if at is None:
            return
        failed = pc.invert(rows[verdict_column(at)])
        self.total.rows += rows.num_rows
        self.total.failed += failed.true_count
        if failed.true_count and len(self.sample) < SAMPLE_ROWS:
            first = pc.indices_nonzero(failed)[: SAMPLE_ROWS - len(self.sample)]
            self.sample += sample_of(rows.take(first), self._sensitive)
        self.day_column = self._day_column(rows.schema)
        if self.day_column:
            _add(self.by_day, self._days(rows, self.day_column), failed)
        if c.SOURCE_FILE in rows.schema.names:
            _add(self.by_file, rows[c.SOURCE_FILE], failed)

    def on_passed(self, rows: pa.RecordBatch) -> None:
        self._passed.add(rows)

    def on_sealed(self, batch: Batch) -> None:
        self.stopped_by = batch.let_by
        before = {(one.source, one.source_epoch): one.cursor for one in self._start.state.checkpoint.flows.values()}
        now = (one for one in batch.checkpoint.flows.values() if one.source)
        self.unread = [
            str(one.source) for one in now if one.cursor > before.get((one.source, one.source_epoch), one.cursor)
        ]
        self.outcomes = outcomes_of(batch, self._rule, self._passed)

    def _day_column(self, schema: pa.Schema) -> str | None:
        """The one that was asked for, that is known to be the rows' time, or that alone could be; else arrival."""
        table, asked = self._start.table, self._asked_day
        own = (one for one in schema if not c.is_reserved(one.name) and one.name not in self._sensitive)
        times = {one.name.lower(): one.name for one in own if one.type in (TIMESTAMP, pa.date32())}
        arrival = {c.INGESTED_AT: c.INGESTED_AT} if c.ORIGIN_ROW_ID in schema.names else {}
        if asked is not None:
            if found := (times | arrival).get(asked.lower()):
                return str(found)
            hint = suggest(asked, (times | arrival).values(), "columns that would do")
            raise ProjectError(
                f'--day is "{asked}", which is no date or timestamp that the rule sees and may show.', fix=hint
            )
        monitor = self._start.run.project.monitors.get(table.name)
        known = [monitor and monitor.timestamp, *table.sequence_columns[:1], *(times if len(times) == 1 else ())]
        return next(
            (times[name.lower()] for name in known if name and name.lower() in times), arrival.get(c.INGESTED_AT)
        )

    def _days(self, rows: pa.RecordBatch, column: str) -> pa.Array:
        moments = self._times_of_loading(rows) if column == c.INGESTED_AT else rows[column]
        return self._session.mapped(
            pa.table([moments], ["at"]), {"day": "CAST(CAST(c0 AS DATE) AS VARCHAR)"}, INTERNAL
        )[0]

    def _times_of_loading(self, rows: pa.RecordBatch) -> pa.Array:
        ids, moments = pc.fill_null(rows[c.ORIGIN_ROW_ID], 0).to_numpy(), pa.nulls(rows.num_rows, TIMESTAMP)
        for bronze, (ends, times) in self._loads.items():
            places = np.searchsorted(ends, ids, side="right")
            is_its = np.asarray(pc.equal(rows[c.ORIGIN_TABLE], bronze)) if c.ORIGIN_TABLE in rows.schema.names else True
            moments = pc.coalesce(moments, times.take(pa.array(places, mask=~(is_its & (places < len(ends))))))
        return moments

    @cached_property
    def _loads(self) -> dict[str, tuple[np.ndarray, pa.Array]]:
        """For each batch of each bronze table, the id before which its rows end, and its time."""
        run, found = self._start.run, {}
        for bronze in run.project.roots(self._start.table):
            lines = run.lake.read_system(LEDGER, bronze.name, ["next_row_id", "timestamp"])
            lines = lines.sort_by([("next_row_id", "ascending"), ("timestamp", "ascending")])
            found[bronze.name] = lines["next_row_id"].to_numpy(), lines["timestamp"].combine_chunks()
        return found


def _add(rates: dict[Any, Rate], keys: pa.Array, failed: pa.Array) -> None:
    groups = pa.table({"key": keys, "failed": failed}).group_by("key").aggregate([([], "count_all"), ("failed", "sum")])
    for group in groups.to_pylist():
        rates[group["key"]].rows += group["count_all"]
        rates[group["key"]].failed += group["failed_sum"]
