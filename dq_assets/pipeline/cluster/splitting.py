"""Counting a batch's verdicts on a cluster, and sending each row where its strictest failed rule says."""

from collections.abc import Sequence

import pyarrow as pa

from dq_assets.engines.spark.session import Cluster, Frame, conformed
from dq_assets.engines.verdicts import verdict_column
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.outcomes import Fates
from dq_assets.pipeline.splitting import SAMPLE_ROWS, Splitter, reason_of
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Rule
from dq_assets.spec.tables import Kind
from dq_assets.spec.types import TIMESTAMP
from dq_assets.sql.spark.quoting import literal, text
from dq_assets.storage.delta.external_files import ForeignFile, with_rows

IDS = pa.schema([(c.ROW_ID, pa.int64()), (c.ORIGIN_ROW_ID, pa.int64())])


class ClusterSplitter:
    """It tells `splitter` what it counts. Of the rows, only samples and the ids for the row log come to this machine.

    So do the held ones, if they have to be matched with the quarantine's.
    """

    def __init__(self, batch: Batch, cluster: Cluster, splitter: Splitter, fates: Fates | None) -> None:
        """`fates` is given if the quarantine has rows that may be met."""
        self._batch, self._cluster, self._splitter, self._fates = batch, cluster, splitter, fates
        self._held: list[str] = []
        self._counted: list[str] = []

    def split(self, rows: Frame, rules: Sequence[Rule], is_view: bool = False) -> Frame:
        """Gives the good rows. Those of a view are counted later, as the table's own."""
        passes = {action: _all_of(rules, action) for action in Action}
        not_held = f"({passes[Action.FAIL]} AND {passes[Action.QUARANTINE]})"
        kept = f"({not_held} AND {passes[Action.DROP]})"
        *failed, held, stopped = self.count(rows, rules, f"NOT {not_held}", f"NOT {kept}")
        counts = self._batch.counts
        counts.rows_in += stopped if is_view else rows.count
        counts.quarantined += held
        counts.dropped += stopped - held
        self._counted.append(f"{rows.name} WHERE NOT {kept}" if is_view else rows.name)
        if held:
            self._note_hints(rows)
            self._held.append(f"SELECT {self._as_held(rows, rules)} FROM {rows.name} WHERE NOT {not_held}")
        elif any(failed):
            self._note_hints(rows)
        if c.ROW_ID in rows.schema.names:
            if stopped > held:
                dropped = self.log("dropped", f"{rows.name} WHERE {not_held} AND NOT {kept}")
                for some in dropped.to_batches() if self._fates else ():
                    self._splitter.dropped(some)
            for at, rule in enumerate(rules):
                if failed[at] and rule.action in (Action.WARN, Action.DROP):
                    self.log("failed", f"{rows.name} WHERE {not_held} AND NOT {verdict_column(at)}", rule.name)
        return Frame(self._cluster.view(f"SELECT * FROM {rows.name} WHERE {kept}"), rows.schema, rows.count - stopped)

    def count(self, rows: Frame, rules: Sequence[Rule], *more: str) -> list[int]:
        """Adds to each rule's counts. Gives its failures, and then the rows that meet each of the other conditions."""
        tests = [*(f"NOT {verdict_column(at)}" for at in range(len(rules))), *more]
        counted = ", ".join(f"count(CASE WHEN {test} THEN 1 END) AS n{at}" for at, test in enumerate(tests))
        found = self._cluster.numbers(f"SELECT {counted} FROM {rows.name}") if rows.count else [0] * len(tests)
        for at, rule in enumerate(rules):
            failing = f"{rows.name} WHERE NOT {verdict_column(at)}"
            self._splitter.record(
                rule, rows.count - found[at], found[at], self._excused(rows, rule, failing, found[at])
            )
            if found[at]:
                first = f"{failing} ORDER BY {c.POSITION} LIMIT {SAMPLE_ROWS}"
                self._splitter.show(rule, self._cluster.fetch(first, rows.schema))
        return found

    def log(self, event: str, source: str, rule: str | None = None) -> pa.Table:
        ids = self._cluster.fetch(source, IDS).sort_by(c.ROW_ID)
        self._batch.log_rows(event, ids, rule)
        return ids

    def stage_held(self) -> None:
        if not self._held:
            return
        attempt, schema, sql = self._batch.attempt, self._splitter.held_schema, " UNION ALL ".join(self._held)
        if self._fates or self._batch.start.table.kind is Kind.MATERIALIZED:
            for rows in self._cluster.fetch(f"({sql})", schema).sort_by(c.ROW_ID).to_batches():
                attempt.hold(rows)
        else:
            files = with_rows(map(ForeignFile, self._cluster.write(sql, attempt.shared / "held")))
            self._cluster.verify_count(files, self._batch.counts.quarantined)
            if not self._batch.start.run.is_dry:
                attempt.hold_files(files)

    def count_sources(self) -> int:
        """How many source rows the rows that were counted come from."""
        sources = [*self._counted, self._cluster.lend(pa.table({c.SOURCE_ROW_ID: self._splitter.sources}))]
        all_of = " UNION ALL ".join(f"SELECT {c.SOURCE_ROW_ID} FROM {one}" for one in sources)
        return self._cluster.numbers(f"SELECT count(DISTINCT {c.SOURCE_ROW_ID}) FROM ({all_of})")[0]

    def _excused(self, rows: Frame, rule: Rule, failing: str, failed: int) -> int:
        """The failing rows that are in quarantine for this rule already."""
        if not (failed and self._fates and rule.action is Action.FAIL and c.HELD_AS in rows.schema.names):
            return 0
        met = self._cluster.fetch(f"{failing} AND {c.HELD_AS} IS NOT NULL", pa.schema([rows.schema.field(c.HELD_AS)]))
        return sum(self._fates.is_held_for(some, rule.name).true_count for some in met.to_batches())

    def _note_hints(self, rows: Frame) -> None:
        if c.HINTS in rows.schema.names:
            found = self._cluster.read(
                f"SELECT {c.HINTS}, min({c.POSITION}) AS p FROM {rows.name} WHERE {c.HINTS} IS NOT NULL GROUP BY 1"
            )
            self._splitter.note_hints(found.sort_by("p")[0].cast(pa.string()))

    def _as_held(self, rows: Frame, rules: Sequence[Rule]) -> str:
        def of_failed(texts: list[str]) -> str:
            return ", ".join(f"CASE WHEN NOT {verdict_column(at)} THEN {text(one)} END" for at, one in enumerate(texts))

        hints = f", replace({c.HINTS}, {text(chr(10))}, '; ')" * (c.HINTS in rows.schema.names)
        values = {
            c.FAILED_RULES: f"array_compact(array({of_failed([rule.name for rule in rules])}))",
            c.REASON: f"concat_ws('; ', {of_failed(list(map(reason_of, rules)))}{hints})",
            c.QUARANTINED_AT: literal(self._batch.at, TIMESTAMP),
            c.STATUS: "'open'",
            c.BATCH: str(self._batch.position.batch),
            c.REPLAYS: "0",
        }
        return conformed(rows.schema, self._splitter.held_schema, values)


def _all_of(rules: Sequence[Rule], action: Action) -> str:
    return " AND ".join(verdict_column(at) for at, rule in enumerate(rules) if rule.action is action) or "true"
