"""Rows that are held for want of a parent, and whether one may have come since they were judged."""

from collections.abc import Mapping
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.start import Input
from dq_assets.spec.columns import REASON
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Action, References, Rule
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.parse.parser import DqSpark

_OWN_ROWS = "own rows"


def holding_references(table: Table) -> list[Rule]:
    """A materialized view is refreshed whenever a parent changes, and needs no replay."""
    holding = [rule for rule in table.rules if rule.action in (Action.QUARANTINE, Action.FAIL)]
    return [rule for rule in holding if isinstance(rule.test, References) and table.kind is Kind.STREAMING]


def orphans_condition(table: Table) -> str:
    return " OR ".join(
        f"instr(lower({REASON}), {exp.Literal.string(words).sql(DqSpark)}) > 0" for words in _reasons(table)
    )


def count_orphans(table: Table, held: pa.Table) -> int:
    found = [pc.match_substring(pc.utf8_lower(held[REASON]), words) for words in _reasons(table)]
    return int(pc.sum(reduce(pc.or_, found)).as_py() or 0) if found else 0


def parents_fingerprint(table: Table, inputs: Mapping[str, Input]) -> str:
    return digest([inputs[name].fingerprint for name in table.parents if name in inputs])


def note_parents(batch: Batch, judges_all: bool) -> None:
    """Once the batch is counted. `judges_all` says that it had every orphan in it."""
    table, state = batch.start.table, batch.state
    if not (names := [rule.name for rule in holding_references(table)]):
        return
    waiting = None if judges_all else state.orphans_under
    if waiting and batch.counts.written and table.name in table.parents:
        state.orphans_under = _OWN_ROWS
    elif not waiting:
        has_orphans = any(rule.failed for rule in batch.verdict.rules if rule.name in names)
        state.orphans_under = parents_fingerprint(table, batch.start.inputs) if has_orphans else None


def _reasons(table: Table) -> list[str]:
    """Unlike their rules' names, these stay when a rule is renamed."""
    return [f" ({rule.description.lower()})" for rule in holding_references(table)]
