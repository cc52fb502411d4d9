"""Rows that are held for want of a parent, and whether one may have come since they were judged."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from dq_assets.sparksql.parsing import DqSpark
from dq_assets.spec.columns import FAILED_RULES
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Action, References
from dq_assets.spec.tables import Kind, Table
from dq_assets.update.commit import Batch, Input

_OWN_ROWS = "own rows"


def holding_references(table: Table) -> list[str]:
    """The names of those rules. A materialized view is refreshed whenever a parent changes, and needs no replay."""
    holding = [rule for rule in table.rules if rule.action in (Action.QUARANTINE, Action.FAIL)]
    return [rule.name for rule in holding if isinstance(rule.test, References) and table.kind is Kind.STREAMING]


def orphans_condition(table: Table) -> str:
    names = (exp.Literal.string(name).sql(DqSpark) for name in holding_references(table))
    return " OR ".join(f"array_contains({FAILED_RULES}, {name})" for name in names)


def count_orphans(table: Table, held: pa.Table) -> int:
    failed = held[FAILED_RULES].combine_chunks()
    is_reference = pc.is_in(pc.list_flatten(failed), pa.array(holding_references(table), pa.string()))
    return len(pc.unique(pc.list_parent_indices(failed).filter(is_reference)))


def parents_stamp(table: Table, inputs: Mapping[str, Input]) -> str:
    return digest([inputs[name].snapshot.stamp for name in table.parents if name in inputs])


def note_parents(batch: Batch, judges_all: bool) -> None:
    """Once the batch is counted. `judges_all` says that it had every orphan in it."""
    table, standing = batch.start.table, batch.standing
    if not (names := holding_references(table)):
        return
    waiting = None if judges_all else standing.orphans_under
    if waiting and batch.counts.written and table.name in table.parents:
        standing.orphans_under = _OWN_ROWS
    elif not waiting:
        has_orphans = any(rule.failed for rule in batch.verdict.rules if rule.name in names)
        standing.orphans_under = parents_stamp(table, batch.start.inputs) if has_orphans else None
