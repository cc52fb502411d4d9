"""Counting verdicts, and sending each row where its strictest failed rule says."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.verdicts import Judged, verdict_column
from dq_assets.errors import DataError
from dq_assets.pipeline.commit import Batch
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Rule
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.values import most_of, plain, to_json
from dq_assets.storage import held
from dq_assets.storage.state import RuleResult, Verdict

SAMPLE_ROWS = 5
_LONGEST_SAMPLE_TEXT = 500


class RuleFailed(DataError):
    """A fail rule stopped an update. The verdict is recorded although nothing commits."""

    code = "rule_failed"

    def __init__(self, message: str, rule: Rule, verdict: Verdict, rows_in: int) -> None:
        super().__init__(message, rule.location)
        self.verdict, self.rows_in = verdict, rows_in
        self.failed_rows = next(result.failed for result in verdict.rules if result.name == rule.name)


class Splitter:
    """Stages the held rows of a batch and passes the good ones on. A row that fails a fail rule is held too,
    and `refuse_failures` then decides whether the batch may commit.
    """

    def __init__(self, batch: Batch, target: pa.Schema, may_hold_failures: bool) -> None:
        self._batch, self._may_hold_failures = batch, may_hold_failures
        self._could_hold_failures = True
        self.held_schema = held.quarantine_schema(target)
        rules = batch.start.run.project.rules_of(batch.start.table)
        self._sensitive = batch.start.run.project.sensitive_in(batch.start.table)
        self._results = {
            rule.name: RuleResult(name=rule.name, action=rule.action.value, stored_at=rule.stored_at, tag=rule.tag)
            for rule in rules
        }
        batch.verdict.rules = list(self._results.values())
        batch.attempt.hold(pa.RecordBatch.from_pylist([], self.held_schema))
        self.failed: dict[str, Rule] = {}
        """The rules that would stop the batch."""
        self.number: Callable[[pa.RecordBatch], pa.Array] | None = None
        """Gives rows their `_row_id`."""
        self.is_held_for: Callable[[pa.RecordBatch, str], pa.Array] | None = None
        """Which rows are in quarantine for the named rule already. Those do not stop the batch again."""
        self.on_dropped: Callable[[pa.RecordBatch], None] | None = None
        self.shift: int | None = None
        """What `number` adds to the id of a row's source row, if that is all it does."""
        self.counts_sources = False
        self.source_count: int | None = None
        """How many source rows have yielded a row, where a cluster has counted that."""
        self._sources = [np.empty(0, np.int64)]

    @property
    def sources(self) -> np.ndarray:
        """The source rows of those counted on this machine, if it `counts_sources`."""
        return np.unique(np.concatenate(self._sources))

    @property
    def is_refused(self) -> bool:
        return bool(self.failed) and not self._may_hold_failures

    def split(self, judged: Judged) -> Iterator[pa.RecordBatch]:
        """The table's own rows. Yields those to write."""
        for rows in judged.batches:
            good, stopped = self._sort(judged, rows)
            self._counted(good)
            if observer := self._batch.start.observer:
                observer.on_passed(good)
            self._batch.counts.rows_in += stopped + good.num_rows
            self._batch.start.run.progress(self._batch.start.table.name, f"{self._batch.counts.rows_in:,} rows")
            # After a failure the rest is still judged, for the counts, but not written.
            if not self.is_refused:
                yield good

    def split_view(self, judged: Judged, in_ledger: bool, can_hold: bool) -> None:
        """A temporary view's rows. Those that pass are counted later, as the table's own."""
        for rows in judged.batches:
            if in_ledger:
                self._batch.counts.rows_in += self._sort(judged, rows)[1]
            else:
                self._count(judged, rows)
        self.end_view(judged.rules, can_hold)

    def end_view(self, rules: Sequence[Rule], can_hold: bool) -> None:
        if not can_hold and any(rule.name in self.failed for rule in rules):
            self._may_hold_failures = self._could_hold_failures = False

    def keep_out(self, rows: pa.Table) -> None:
        """Rows that were discarded or have expired. They count as held, and no rule judges them."""
        self._batch.counts.rows_in += rows.num_rows
        self._batch.counts.quarantined += rows.num_rows
        for batch in rows.to_batches():
            self._counted(batch)

    def record(self, rule: Rule, passed: int, failed: int, excused: int = 0, note: str | None = None) -> Action:
        """Adds to a rule's counts, and gives what is to become of the rows. Those `excused` do not stop the batch."""
        result = self._results.setdefault(rule.name, RuleResult(name=rule.name, action=rule.action.value))
        if failed and result not in self._batch.verdict.rules:
            # The rule of the query's conversions, which is reported only where a row fails it.
            self._batch.verdict.rules.append(result)
        result.passed += passed
        result.failed += failed
        result.note = note if failed else result.note
        action = Action.FAIL if note and rule.action is not Action.WARN else rule.action
        if action is Action.FAIL and failed > excused:
            self.failed[rule.name] = rule
        return action

    def show(self, rule: Rule, failing: pa.RecordBatch | pa.Table) -> None:
        """Takes what samples the rule still lacks."""
        sample = self._results[rule.name].sample
        sample += sample_of(failing.slice(0, SAMPLE_ROWS - len(sample)), self._sensitive)

    def note_hints(self, hints: pa.Array | pa.ChunkedArray) -> None:
        if hints.null_count < len(hints):
            found = pc.unique(pc.list_flatten(pc.split_pattern(hints.drop_null(), "\n"))).to_pylist()
            self._batch.notes += [note for hint in found if (note := f"A value of {hint}.") not in self._batch.notes]

    def dropped(self, rows: pa.RecordBatch) -> None:
        if self.on_dropped:
            self.on_dropped(rows)

    def refuse_failures(self) -> None:
        """Raises if a fail rule failed, unless its rows may be held."""
        if self.is_refused:
            raise self.failure()

    def failure(self) -> RuleFailed:
        rule = next(iter(self.failed.values()))
        result, table = self._results[rule.name], self._batch.start.table.name
        way_out = f', or hold those rows and go on: dq run {table} --quarantine-failures --reason "..."'
        message = (
            f'rule "{rule.name}" on {table} ({rule.description}) failed for {result.failed:,} of '
            f"{result.passed + result.failed:,} rows, so nothing was written.\n"
            f"{result.note or f'One of them: {to_json(result.sample[0])}'}\n"
            f"Correct the rule or the query{way_out if self._could_hold_failures else '.'}"
        )
        return RuleFailed(message, rule, self._batch.verdict, self._batch.counts.rows_in)

    def _sort(self, judged: Judged, rows: pa.RecordBatch) -> tuple[pa.RecordBatch, int]:
        """The good rows, and how many others there were."""
        if self.number:
            rows = rows.append_column(c.ROW_ID, self.number(rows))
        failing = self._count(judged, rows)
        if c.HINTS in rows.schema.names:
            self.note_hints(rows[c.HINTS])
        everyone = pa.repeat(True, rows.num_rows)
        not_held = reduce(pc.and_, failing[Action.FAIL] + failing[Action.QUARANTINE], everyone)
        kept = reduce(pc.and_, failing[Action.DROP], not_held)
        counts = self._batch.counts
        if not_held.false_count:
            counts.quarantined += not_held.false_count
            rows_held = self._counted(rows.filter(pc.invert(not_held)))
            rows_held = with_reasons(rows_held, judged.rules)
            self._batch.attempt.hold(
                held.opened(rows_held, self.held_schema, self._batch.position.batch, self._batch.at)
            )
        if kept.false_count > not_held.false_count:
            counts.dropped += kept.false_count - not_held.false_count
            dropped = self._counted(rows.filter(pc.and_not(not_held, kept)))
            self._batch.log_rows("dropped", dropped)
            self.dropped(dropped)
        for at, rule in enumerate(judged.rules if self.number and failing[Action.WARN] + failing[Action.DROP] else ()):
            if rows[verdict_column(at)].false_count:
                ids = rows.select([c.ROW_ID, c.ORIGIN_ROW_ID])
                self._batch.log_rows("failed", ids.filter(pc.and_not(not_held, rows[verdict_column(at)])), rule.name)
        good = rows.drop_columns([verdict_column(at) for at in range(len(judged.rules))])
        return most_of(good, kept), kept.false_count

    def _counted(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if self.counts_sources:
            self._sources.append(np.unique(rows[c.SOURCE_ROW_ID].to_numpy()))
        return rows

    def _count(self, judged: Judged, rows: pa.RecordBatch) -> dict[Action, list[pa.Array]]:
        """Adds to each rule's counts, and gives the verdicts of the rules that some row failed, by action."""
        failing: dict[Action, list[pa.Array]] = {action: [] for action in Action}
        if observer := self._batch.start.observer:
            observer.on_judged(judged.rules, rows)
        for at, rule in enumerate(judged.rules):
            passed, note = rows[verdict_column(at)], judged.batch_failures.get(at)
            may_stop = passed.false_count and (note or rule.action is Action.FAIL)
            held_for = self.is_held_for(rows, rule.name) if self.is_held_for and may_stop else None
            excused = 0 if held_for is None else pc.and_not(held_for, passed).true_count
            action = self.record(rule, passed.true_count, passed.false_count, excused, note)
            if passed.false_count:
                failing[action].append(passed)
                if len(self._results[rule.name].sample) < SAMPLE_ROWS:
                    self.show(rule, rows.take(pc.indices_nonzero(pc.invert(passed))[:SAMPLE_ROWS]))
        return failing


def sample_of(rows: pa.RecordBatch | pa.Table, sensitive: Sensitive) -> list[dict[str, Any]]:
    """Rows as a person wants to see them: a value that did not cast appears as its text."""
    shown = [name for name in rows.schema.names if not c.is_reserved(name) or name in (c.SOURCE_FILE, c.SOURCE_LINE)]
    samples = []
    for row in rows.select([name for name in rows.schema.names if name in (*shown, c.RAW)]).to_pylist():
        raw = json.loads(row.pop(c.RAW, None) or "{}")
        samples.append(sample_row({**row, **raw}, sensitive))
    return samples


def sample_row(row: dict[str, Any], sensitive: Sensitive) -> dict[str, Any]:
    return {name: shortened(plain(value)) for name, value in sensitive.row(row).items()}


def shortened(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > _LONGEST_SAMPLE_TEXT
    return f"{value[:_LONGEST_SAMPLE_TEXT]}..." if is_long else value


def reason_of(rule: Rule) -> str:
    return f"failed {rule.name} ({rule.description})"


def with_reasons(rows: pa.RecordBatch, rules: Sequence[Rule]) -> pa.RecordBatch:
    failed = np.column_stack([~rows[verdict_column(at)].to_numpy(zero_copy_only=False) for at in range(len(rules))])
    offsets = pa.array(np.concatenate([[0], np.cumsum(failed.sum(axis=1))]), pa.int32())
    which = pa.array(np.nonzero(failed)[1])

    def lists(texts: list[str]) -> pa.Array:
        return pa.ListArray.from_arrays(offsets, pa.array(texts).take(which))

    reasons = pc.binary_join(lists(list(map(reason_of, rules))), "; ")
    if c.HINTS in rows.schema.names:
        hinted = pc.binary_join_element_wise(reasons, pc.replace_substring(rows[c.HINTS], "\n", "; "), "; ")
        reasons = pc.coalesce(hinted, reasons)
    return rows.append_column(c.FAILED_RULES, lists([rule.name for rule in rules])).append_column(c.REASON, reasons)
