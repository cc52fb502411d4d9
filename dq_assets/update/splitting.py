"""Counting verdicts, and sending each row where its strictest failed rule says."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.judging import Judged, verdict_column
from dq_assets.errors import DataError
from dq_assets.lake.records import RuleResult, Verdict
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action, Rule
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.values import most_of, plain, to_json
from dq_assets.update import held
from dq_assets.update.commit import Batch

SAMPLE_ROWS = 5
_LONGEST_SAMPLE_TEXT = 500


class RuleFailed(DataError):
    """A fail rule stopped an update. The verdict is recorded although nothing commits."""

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
        self._schema = held.quarantine_schema(target)
        rules = batch.start.run.project.rules_of(batch.start.table)
        self._sensitive = batch.start.run.project.sensitive_in(batch.start.table)
        self._results = {
            rule.name: RuleResult(name=rule.name, action=rule.action.value, stored_at=rule.stored_at, tag=rule.tag)
            for rule in rules
        }
        batch.verdict.rules = list(self._results.values())
        batch.attempt.hold(pa.RecordBatch.from_pylist([], self._schema))
        self.failed: dict[str, Rule] = {}
        """The rules that would stop the batch."""
        self.number: Callable[[pa.RecordBatch], pa.Array] | None = None
        """Gives rows their `_row_id`."""
        self.is_held_for: Callable[[pa.RecordBatch, str], pa.Array] | None = None
        """Which rows are in quarantine for the named rule already. Those do not stop the batch again."""
        self.on_dropped: Callable[[pa.RecordBatch], None] | None = None
        self.on_counted: Callable[[pa.RecordBatch], None] | None = None

    def split(self, judged: Judged) -> Iterator[pa.RecordBatch]:
        """The table's own rows. Yields those to write."""
        for rows in judged.batches:
            good, stopped = self._sort(judged, rows)
            self._counted(good)
            if onlooker := self._batch.start.onlooker:
                onlooker.on_passed(good)
            self._batch.counts.rows_in += stopped + good.num_rows
            self._batch.start.run.progress(self._batch.start.table.name, f"{self._batch.counts.rows_in:,} rows")
            # After a failure the rest is still judged, for the counts, but not written.
            if self._may_hold_failures or not self.failed:
                yield good

    def split_view(self, judged: Judged, in_ledger: bool, can_hold: bool) -> None:
        """A temporary view's rows. Those that pass are counted later, as the table's own."""
        for rows in judged.batches:
            if in_ledger:
                self._batch.counts.rows_in += self._sort(judged, rows)[1]
            else:
                self._count(judged, rows)
        if not can_hold and any(rule.name in self.failed for rule in judged.rules):
            self._may_hold_failures = self._could_hold_failures = False

    def keep_out(self, rows: pa.Table) -> None:
        """Rows that were discarded or have expired. They count as held, and no rule judges them."""
        self._batch.counts.rows_in += rows.num_rows
        self._batch.counts.quarantined += rows.num_rows
        for batch in rows.to_batches():
            self._counted(batch)

    def refuse_failures(self) -> None:
        """Raises if a fail rule failed, unless its rows may be held."""
        if self.failed and not self._may_hold_failures:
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
        self._note_hints(rows)
        everyone = pa.repeat(True, rows.num_rows)
        not_held = reduce(pc.and_, failing[Action.FAIL] + failing[Action.QUARANTINE], everyone)
        kept = reduce(pc.and_, failing[Action.DROP], not_held)
        counts = self._batch.counts
        if not_held.false_count:
            counts.quarantined += not_held.false_count
            rows_held = self._counted(rows.filter(pc.invert(not_held)))
            rows_held = with_reasons(rows_held, judged.rules)
            self._batch.attempt.hold(held.opened(rows_held, self._schema, self._batch.position.batch, self._batch.at))
        if kept.false_count > not_held.false_count:
            counts.dropped += kept.false_count - not_held.false_count
            dropped = self._counted(rows.filter(pc.and_not(not_held, kept)))
            self._batch.log_rows("dropped", dropped)
            if self.on_dropped:
                self.on_dropped(dropped)
        for at, rule in enumerate(judged.rules if self.number and failing[Action.WARN] + failing[Action.DROP] else ()):
            if rows[verdict_column(at)].false_count:
                ids = rows.select([c.ROW_ID, c.ORIGIN_ROW_ID])
                self._batch.log_rows("failed", ids.filter(pc.and_not(not_held, rows[verdict_column(at)])), rule.name)
        good = rows.drop_columns([verdict_column(at) for at in range(len(judged.rules))])
        return most_of(good, kept), kept.false_count

    def _note_hints(self, rows: pa.RecordBatch) -> None:
        if c.HINTS in rows.schema.names and rows[c.HINTS].null_count < rows.num_rows:
            hints = pc.unique(pc.list_flatten(pc.split_pattern(rows[c.HINTS].drop_null(), "\n"))).to_pylist()
            self._batch.notes += [note for hint in hints if (note := f"A value of {hint}.") not in self._batch.notes]

    def _counted(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if self.on_counted:
            self.on_counted(rows)
        return rows

    def _count(self, judged: Judged, rows: pa.RecordBatch) -> dict[Action, list[pa.Array]]:
        """Adds to each rule's counts, and gives the verdicts of the rules that some row failed, by action."""
        failing: dict[Action, list[pa.Array]] = {action: [] for action in Action}
        if onlooker := self._batch.start.onlooker:
            onlooker.on_judged(judged.rules, rows)
        for at, rule in enumerate(judged.rules):
            passed, result = rows[verdict_column(at)], self._results[rule.name]
            result.passed += passed.true_count
            result.failed += passed.false_count
            if not passed.false_count:
                continue
            result.note = judged.batch_failures.get(at)
            action = Action.FAIL if result.note and rule.action is not Action.WARN else rule.action
            failing[action].append(passed)
            excused = self.is_held_for(rows, rule.name) if self.is_held_for and action is Action.FAIL else None
            if action is Action.FAIL and (excused is None or pc.or_(passed, excused).false_count):
                self.failed[rule.name] = rule
            if len(result.sample) < SAMPLE_ROWS:
                first = pc.indices_nonzero(pc.invert(passed))[: SAMPLE_ROWS - len(result.sample)]
                result.sample += sample_of(rows.take(first), self._sensitive)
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


def with_reasons(rows: pa.RecordBatch, rules: Sequence[Rule]) -> pa.RecordBatch:
    failed = np.column_stack([~rows[verdict_column(at)].to_numpy(zero_copy_only=False) for at in range(len(rules))])
    offsets = pa.array(np.concatenate([[0], np.cumsum(failed.sum(axis=1))]), pa.int32())
    which = pa.array(np.nonzero(failed)[1])

    def lists(texts: list[str]) -> pa.Array:
        return pa.ListArray.from_arrays(offsets, pa.array(texts).take(which))

    reasons = pc.binary_join(lists([f"failed {rule.name} ({rule.description})" for rule in rules]), "; ")
    if c.HINTS in rows.schema.names:
        hinted = pc.binary_join_element_wise(reasons, pc.replace_substring(rows[c.HINTS], "\n", "; "), "; ")
        reasons = pc.coalesce(hinted, reasons)
    return rows.append_column(c.FAILED_RULES, lists([rule.name for rule in rules])).append_column(c.REASON, reasons)
