"""Splitting a batch on a cluster. Of its rows, only samples and the ids for the row log come to this machine.

So do the held ones, if they have to be matched with the quarantine's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dq_assets.engines.samples import SAMPLE_ROWS, reason_of
from dq_assets.engines.spark.session import Cluster, Frame, conformed
from dq_assets.engines.split import RowEvent, Splitter, Splitting, id_columns
from dq_assets.engines.verdicts import verdict_column
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Rule
from dq_assets.spec.types import TIMESTAMP
from dq_assets.sql.spark.quoting import literal, text
from dq_assets.storage.delta.external_files import ForeignFile, with_rows
from dq_assets.storage.state import Counts


@dataclass(frozen=True)
class JudgedFrame:
    frame: Frame
    rules: Sequence[Rule]


class ClusterSplitter(Splitter[JudgedFrame]):
    def __init__(self, cluster: Cluster, splitting: Splitting) -> None:
        super().__init__(splitting)
        self._cluster = cluster
        self._held: list[str] = []
        self._counted: dict[str, list[str]] = {flow: [] for flow in splitting.flows}

    def count(self, rows: JudgedFrame, flow: str) -> None:
        self._count(flow, rows.frame, rows.rules)

    def split_view(self, rows: JudgedFrame, flow: str) -> None:
        self._sort(flow, rows.frame, rows.rules)
        self._counted[flow].append(f"{rows.frame.name} WHERE NOT {_is_kept(rows.rules)}")

    def split(self, rows: JudgedFrame) -> JudgedFrame:
        frame, good = rows.frame, 0
        for flow in self._splitting.flows:
            own = self._of_flow(frame, flow)
            passed = own.count - self._sort(flow, own, rows.rules)
            self._split.flows[flow].counts.rows_in += passed
            self._counted[flow].append(own.name)
            good += passed
        self._splitting.progress(sum(one.counts.rows_in for one in self._split.flows.values()))
        kept = "false" if self._has_ended else _is_kept(rows.rules)
        if self._held and not self._has_ended:
            self._stage_held()
        name = self._cluster.view(f"SELECT * FROM {frame.name} WHERE {kept}")
        return JudgedFrame(Frame(name, frame.schema, 0 if self._has_ended else good), ())

    def _of_flow(self, rows: Frame, flow: str) -> Frame:
        if len(self._splitting.flows) == 1:
            return rows
        name = self._cluster.view(f"SELECT * FROM {rows.name} WHERE {c.FLOW} = {text(flow)}")
        return Frame(name, rows.schema, self._cluster.numbers(f"SELECT count(*) FROM {name}")[0])

    def _sort(self, flow: str, rows: Frame, rules: Sequence[Rule]) -> int:
        """Holds or drops the rows that a rule stops, and gives how many those are."""
        not_held, kept = _all_of(rules, Action.FAIL, Action.QUARANTINE), _is_kept(rules)
        *failed, held, stopped = self._count(flow, rows, rules, f"NOT {not_held}", f"NOT {kept}")
        self._split.flows[flow].counts += Counts(rows_in=stopped, quarantined=held, dropped=stopped - held)
        if any(failed):
            self._fetch_hints(rows)
        if held:
            self._held.append(f"SELECT {self._as_held(rows, rules)} FROM {rows.name} WHERE NOT {not_held}")
        if c.HELD_AS in rows.schema.names:
            ids = pa.schema([rows.schema.field(c.HELD_AS), rows.schema.field(c.ROW_ID)])
            self._note_met(self._cluster.fetch(f"{rows.name} WHERE {c.HELD_AS} IS NOT NULL", ids))
        if c.ROW_ID in rows.schema.names:
            if stopped > held:
                self._log("dropped", rows, f"{not_held} AND NOT {kept}")
            for at, rule in enumerate(rules):
                if failed[at] and rule.action in (Action.WARN, Action.DROP):
                    self._log("failed", rows, f"{not_held} AND NOT {verdict_column(at)}", rule.name)
        return stopped

    def _count(self, flow: str, rows: Frame, rules: Sequence[Rule], *more: str) -> list[int]:
        """Adds to each rule's counts. Gives its failures, and then the rows that meet each of the other conditions."""
        tests = [*(f"NOT {verdict_column(at)}" for at in range(len(rules))), *more]
        counted = ", ".join(f"count(CASE WHEN {test} THEN 1 END) AS n{at}" for at, test in enumerate(tests))
        found = self._cluster.numbers(f"SELECT {counted} FROM {rows.name}") if rows.count else [0] * len(tests)
        for at, rule in enumerate(rules):
            self._record(flow, rule, rows.count - found[at], found[at])
            if found[at]:
                first = f"{rows.name} WHERE {tests[at]} ORDER BY {c.POSITION} LIMIT {SAMPLE_ROWS}"
                self._add_samples(flow, rule, self._cluster.fetch(first, rows.schema))
        return found

    def _log(self, kind: str, rows: Frame, where: str, rule: str | None = None) -> None:
        ids = self._cluster.fetch(f"{rows.name} WHERE {where}", id_columns(rows.schema))
        self._split.events.append(RowEvent(kind, ids.sort_by(c.ROW_ID), rule))

    def _stage_held(self) -> None:
        attempt, sql = self._splitting.attempt, " UNION ALL ".join(self._held)
        if self._splitting.reads_held:
            for rows in self._cluster.fetch(f"({sql})", self._splitting.held_schema).sort_by(c.ROW_ID).to_batches():
                attempt.hold(rows)
        else:
            files = with_rows(map(ForeignFile, self._cluster.write(sql, attempt.shared / "held")))
            self._cluster.verify_count(files, sum(one.counts.quarantined for one in self._split.flows.values()))
            attempt.hold_files(files)

    def _count_sources(self, flow: str) -> int:
        here = self._cluster.lend(pa.table({c.SOURCE_ROW_ID: np.concatenate(self._sources[flow])}))
        all_of = " UNION ALL ".join(f"SELECT {c.SOURCE_ROW_ID} FROM {one}" for one in (*self._counted[flow], here))
        return self._cluster.numbers(f"SELECT count(DISTINCT {c.SOURCE_ROW_ID}) FROM ({all_of})")[0]

    def _fetch_hints(self, rows: Frame) -> None:
        if c.HINTS in rows.schema.names:
            found = self._cluster.read(
                f"SELECT {c.HINTS}, min({c.POSITION}) AS p FROM {rows.name} WHERE {c.HINTS} IS NOT NULL GROUP BY 1"
            )
            self._note_hints(found.sort_by("p")[0].cast(pa.string()))

    def _as_held(self, rows: Frame, rules: Sequence[Rule]) -> str:
        def of_failed(texts: list[str]) -> str:
            return ", ".join(f"CASE WHEN NOT {verdict_column(at)} THEN {text(one)} END" for at, one in enumerate(texts))

        hints = f", replace({c.HINTS}, {text(chr(10))}, '; ')" if c.HINTS in rows.schema.names else ""
        values = {
            c.FAILED_RULES: f"array_compact(array({of_failed([rule.name for rule in rules])}))",
            c.REASON: f"concat_ws('; ', {of_failed(list(map(reason_of, rules)))}{hints})",
            c.QUARANTINED_AT: literal(self._splitting.at, TIMESTAMP),
            c.STATUS: "'open'",
            c.BATCH: str(self._splitting.batch),
            c.REPLAYS: "0",
        }
        return conformed(rows.schema, self._splitting.held_schema, values)


def _is_kept(rules: Sequence[Rule]) -> str:
    return _all_of(rules, Action.FAIL, Action.QUARANTINE, Action.DROP)


def _all_of(rules: Sequence[Rule], *actions: Action) -> str:
    return f"({' AND '.join(verdict_column(at) for at, rule in enumerate(rules) if rule.action in actions) or 'true'})"
