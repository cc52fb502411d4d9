"""What is decided with the whole batch in view: deletes, uniqueness, references, and what other libraries judge."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.base import Earlier
from dq_assets.engines.catalog import Catalog
from dq_assets.engines.duckdb.comparison import in_order_of
from dq_assets.engines.duckdb.constraints import judge_constraints
from dq_assets.engines.duckdb.keys import Versions
from dq_assets.engines.duckdb.memory import too_large
from dq_assets.engines.duckdb.missing_columns import keeping_values
from dq_assets.engines.duckdb.ranking import with_sequence
from dq_assets.engines.duckdb.references import Reference
from dq_assets.engines.duckdb.session import BATCH_ROWS
from dq_assets.engines.duckdb.uniqueness import Uniqueness
from dq_assets.engines.layout import Layout
from dq_assets.engines.unconverted import under
from dq_assets.engines.verdicts import Judged, verdict_column
from dq_assets.errors import own_traceback
from dq_assets.rules.deletions import deletes_rule, deletes_subject, judges_deletes
from dq_assets.spec.columns import ARRIVAL, DELETES, ORIGIN_ROW_ID, SOURCE_FILE, TRUNCATES
from dq_assets.spec.rules import Action, Constraint, KeepsValues, PanderaCheck, References, Unique
from dq_assets.spec.tables import Table


def judge_whole_batch(catalog: Catalog, table: Table, judged: Judged, layout: Layout, earlier: Earlier) -> Judged:
    """Fills in the pending verdicts, and adds any `DELETES`, `TRUNCATES` and computed sequences."""
    has_deletes = table.apply_as_deletes or table.apply_as_truncates
    if not (judged.pending or has_deletes or table.sequence_sql):
        return judged
    table, rows = under(table, judged.rules), catalog.session.spool(judged.schema, judged.batches)
    tests = {at: judged.rules[at].test for at in judged.pending if rows.num_rows}
    needs_order = not all(isinstance(test, References | Constraint | KeepsValues) for test in tests.values())
    if needs_order and ARRIVAL in rows.column_names and not _ascends(rows[ARRIVAL]):
        rows = in_order_of(catalog.session, rows, ARRIVAL)
    rows = with_sequence(catalog, table, layout, rows)
    deletes, truncates = (_deletes(catalog, table, layout, rows, truncates) for truncates in (False, True))
    batch, failures = _Verdicts(table, rows, pc.or_(deletes, truncates), truncates), dict[int, str]()
    for at, passed in judge_constraints(catalog, table, rows, layout, earlier.rows):
        batch.narrow(at, passed)
    for at, test in tests.items():
        if isinstance(test, PanderaCheck) and (judged_rows := rows.filter(among := batch.judged_by(at))):
            passed, failure = _in_pandera(catalog, table, test, judged_rows)
            batch.narrow(at, pc.replace_with_mask(pa.repeat(True, rows.num_rows), among, passed))
            failures |= {at: failure} if failure else {}
    _judge_among_rows(batch, tests, Versions(catalog, table, layout, rows, earlier))
    rows = batch.rows.append_column(DELETES, batch.deletes) if has_deletes else batch.rows
    rows = rows.append_column(TRUNCATES, truncates) if table.apply_as_truncates else rows
    return replace(judged, schema=rows.schema, batches=rows.to_batches(BATCH_ROWS), pending=(), batch_failures=failures)


class _Verdicts:
    """A batch whose verdicts are being completed. A delete passes each rule that does not judge deletes."""

    def __init__(self, table: Table, rows: pa.Table, deletes: pa.Array, truncates: pa.Array) -> None:
        self.table, self.rows, self.deletes, self._truncates = table, rows, deletes, truncates
        for at in range(len(table.rules)) if deletes.true_count else ():
            self.narrow(at, pa.repeat(True, rows.num_rows))

    def judged_by(self, at: int) -> pa.Array:
        for spared, truncates in ((self.deletes, False), (self._truncates, True)):
            if spared.true_count and not judges_deletes(self.table.rules[at], self.table, truncates):
                return pc.invert(spared)
        return pa.repeat(True, self.rows.num_rows)

    def narrow(self, at: int, passed: pa.Array) -> None:
        name = verdict_column(at)
        verdict = pc.or_(pc.and_(self.rows[name], passed), pc.invert(self.judged_by(at)))
        self.rows = self.rows.set_column(self.rows.column_names.index(name), name, verdict)

    def passing(self) -> pa.Array:
        """Whether each row is one that no rule has stopped so far."""
        stopping = [verdict_column(at) for at, rule in enumerate(self.table.rules) if rule.action is not Action.WARN]
        everyone = pa.chunked_array([pa.repeat(True, self.rows.num_rows)])
        return reduce(pc.and_, self.rows.select(stopping).columns, everyone).combine_chunks()


def _judge_among_rows(batch: _Verdicts, tests: Mapping[int, object], versions: Versions) -> None:
    """References come first, for an orphan takes no unique value. But a row that repeats one is no parent either."""
    table, rows, within = batch.table, batch.rows, {}
    for at, test in tests.items():
        if isinstance(test, References):
            reference = Reference.of(versions.catalog, table, table.rules[at], versions.layout)
            if test.table == table.name:
                within[at] = reference
            else:
                batch.narrow(at, reference.passes(rows, reference.parent))
    for at, test in tests.items():
        if isinstance(test, KeepsValues):
            batch.narrow(at, keeping_values(test, versions, batch.passing, batch.deletes))
    _judge_within(batch, within, versions)
    if unique := {at: table.rules[at] for at, test in tests.items() if isinstance(test, Unique)}:
        is_past = versions.earlier.is_past
        gone = pc.or_(batch.deletes, is_past(rows[ORIGIN_ROW_ID].to_numpy())) if is_past else batch.deletes
        found = Uniqueness(versions, unique, batch.passing(), gone).verdicts()
        for at, passed in found.items():
            batch.narrow(at, passed)
        _judge_within(batch, within, versions)


def _judge_within(batch: _Verdicts, references: Mapping[int, Reference], versions: Versions) -> None:
    """A row that one such rule stops is no parent for another."""
    before = None
    while references and batch.passing() != before:
        before = batch.passing()
        for at, reference in references.items():
            stops, parents = batch.table.rules[at].action is not Action.WARN, _lasting(batch, reference, versions)
            batch.narrow(at, reference.passes_within(batch.rows, versions.earlier.staying, parents, stops))


def _lasting(batch: _Verdicts, reference: Reference, versions: Versions) -> np.ndarray:
    """The rows whose values in the parent columns the table is set to have after the batch."""
    passing, deletes = (one.to_numpy(zero_copy_only=False) for one in (batch.passing(), batch.deletes))
    keys = {name.lower() for name in batch.table.keys}
    if not keys:
        return np.asarray(passing)
    places = versions.places
    # Any version of a row has its key. Only the newest one has its other values.
    overtaking = passing & deletes if keys.issuperset(map(str.lower, reference.parent_columns)) else passing
    newest = places.stored.copy()
    np.maximum.at(newest, places.key[overtaking], places.order[overtaking])
    return np.asarray(passing & ~deletes & (places.order >= newest[places.key]))


def _deletes(catalog: Catalog, table: Table, layout: Layout, rows: pa.Table, truncates: bool) -> pa.Array:
    if not ((table.apply_as_truncates if truncates else table.apply_as_deletes) and rows.num_rows):
        return pa.repeat(False, rows.num_rows)
    seen, subject = rows.select([*layout.schema.names, SOURCE_FILE]), deletes_subject(table)
    test = catalog.condition(deletes_rule(table, truncates), table.name, seen.schema, subject)
    return catalog.session.evaluated(seen, [test], subject)[0].combine_chunks()


def _in_pandera(catalog: Catalog, table: Table, test: PanderaCheck, rows: pa.Table) -> tuple[pa.Array, str | None]:
    from dq_assets.rules.custom_checks import run_check

    try:
        with catalog.project.own_modules():
            judgement = run_check(test, rows, table.columns or (), catalog.session.timezone)
    except MemoryError as error:
        raise too_large(f"A Pandera check of {table.name}", table, catalog.project, "ran out of memory") from error
    except Exception as error:
        trace = catalog.project.masked(own_traceback(error, catalog.project.root, catalog.session.redacted))
        return pa.repeat(False, rows.num_rows), f"The check raised an error.\n{trace}"
    return judgement.passed, "The check gave one verdict for the whole batch." if judgement.whole_batch else None


def _ascends(ids: pa.ChunkedArray) -> bool:
    return bool(np.all(np.diff(ids.to_numpy()) >= 0))
