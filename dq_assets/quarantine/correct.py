"""Giving written rows other values, through their table's rules and on record."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dq_assets.engines.catalog import Rows
from dq_assets.engines.duckdb.repairs import as_texts, own_columns, with_repairs
from dq_assets.engines.duckdb.selection import columns_in, matching, parse_where
from dq_assets.errors import ProjectError
from dq_assets.pipeline.correction import correct_rows
from dq_assets.pipeline.runner import update_table, with_table
from dq_assets.pipeline.runs import Outcome, Request, Run
from dq_assets.pipeline.start import Start
from dq_assets.quarantine.repair import PREVIEWED, Repaired, Values, assigned, in_plain_form, merged_repairs
from dq_assets.quarantine.selection import Quarantine, redacted_sql, verify_reason, without_literals
from dq_assets.rules.deletions import ordering_columns
from dq_assets.spec import columns as c
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.id_sets import IdSet


@dataclass
class Corrected:
    corrected: int = 0
    changes: list[dict[str, Any]] = field(default_factory=list)
    """For the first rows, each column that was set, with its value before and after."""
    notes: list[str] = field(default_factory=list)

    def masked(self, sensitive: Sensitive) -> "Corrected":
        return replace(self, changes=Repaired(changes=self.changes).masked(sensitive).changes)


def correct(run: Run, table: Table, where: str, assignments: Sequence[str], reason: str | None) -> Corrected:
    """Each assignment is "COLUMN = SQL". Either all the rows that match are corrected, or none is."""
    _verify_correctable(run, table)
    verify_reason(reason, run)
    result = Corrected()

    def work(start: Start) -> Outcome:
        if not start.built:
            raise ProjectError(f"{table.name} has not been built yet.", fix="Run: dq run")
        with start.session() as session:
            quarantine = Quarantine(start.run, start.table, session)
            rows = _matching_rows(start, quarantine, where)
            editable = [
                name for name in own_columns(rows.schema) if table.scd_type == 1 or name not in (c.START_AT, c.END_AT)
            ]
            by_row, _ = in_plain_form(quarantine, rows.schema, assigned(quarantine, rows, assignments, editable))
            if not rows.num_rows:
                return Outcome(table.name, "unchanged")
            _verify_effective(table, by_row)
            result.corrected, result.changes = rows.num_rows, _preview(quarantine, rows, by_row[:PREVIEWED])
        shown = [redacted_sql(sql, quarantine.sensitive) for sql in (where, *assignments)]

        def merge(earlier: Sequence[str | None], owners: np.ndarray) -> pa.Array:
            return merged_repairs(earlier, [by_row[at] for at in owners])

        return correct_rows(start, rows, merge, reason, {"where": shown[0], "set": shown[1:]})

    if error := with_table(run, table, "correct", work).error:
        raise error
    # Other rows may now be the newest of their key, or the first with their value.
    is_unfinished = result.corrected and not run.is_dry and run.lake.state(table.name).checkpoint.has_rows_due
    outcome = update_table(run, table, Request()) if is_unfinished else Outcome(table.name, "unchanged")
    if outcome.error:
        result.notes.append(f"The next update of {table.name} finishes the correction. {outcome.error}")
    elif outcome.counts.reread and outcome.counts.written:
        result.notes.append(
            f"Other rows that are written now, as the newest of their key or the first with their value: "
            f"{outcome.counts.written:,}. Rows that they take the place of: {outcome.counts.replaced:,}."
        )
    return result


def _verify_correctable(run: Run, table: Table) -> None:
    if table.kind is Kind.MATERIALIZED:
        problem = f"{table.name} is a materialized view, whose rows are computed afresh each time."
        raise ProjectError(problem, fix="Correct the table that it reads.")
    if table.kind is Kind.INGESTED:
        readers = [one.name for one in run.project.with_streaming_descendants([table])[1:]]
        fix = f"Correct the rows in {readers[0] if readers else 'a table that streams from it'}, or use dq recall."
        raise ProjectError(f"{table.name} keeps its rows as they were sent.", fix=fix)


def _matching_rows(start: Start, quarantine: Quarantine, where: str) -> pa.Table:
    stored = start.built
    assert stored is not None
    with without_literals([where], quarantine.sensitive):
        tree = parse_where(where)
        matching(quarantine.session, stored.schema.empty_table(), tree)
        names = [name for name in stored.schema.names if name.lower() in {c.ROW_ID, *columns_in(tree)}]
        found = (
            rows[c.ROW_ID].filter(matching(quarantine.session, pa.table(rows), tree)) for rows in stored.scan(names)
        )
        ids = IdSet.union(IdSet.of(one.drop_null().to_numpy()) for one in found)
    return Rows.among(stored, ids).read(stored.schema.names).sort_by(c.ROW_ID)


def _verify_effective(table: Table, by_row: Sequence[Values]) -> None:
    placing = {*map(str.lower, table.keys), *ordering_columns(table)} if table.keeps_events else ()
    for name in by_row[0]:
        if name.lower() in placing:
            problem = f'"{name}" places a row among the events of {table.name}, and cannot be corrected.'
            raise ProjectError(problem, fix="Have the delivery sent again, and take the wrong one back: dq recall")
        if table.ignore_null_updates and any(one[name] is None for one in by_row):
            problem = f'In {table.name} a NULL keeps the earlier value, so "{name}" cannot be set to NULL.'
            raise ProjectError(problem, fix="Set another value.")


def _preview(quarantine: Quarantine, rows: pa.Table, by_row: Sequence[Values]) -> list[dict[str, Any]]:
    session, rows, names = quarantine.session, rows.slice(0, len(by_row)), list(by_row[0])
    rows = rows.append_column(c.RAW, pa.nulls(rows.num_rows, pa.string()))
    rows = rows.append_column(c.REPAIRS, merged_repairs([None] * len(by_row), by_row))
    after = with_repairs(session, rows, quarantine.run.project.forms_of(quarantine.table))
    sides = (as_texts(session, one, names).to_pylist() for one in (rows, after))
    return [
        {c.ROW_ID: row_id, "column": name, "before": was[name], "after": now[name]}
        for row_id, was, now in zip(rows[c.ROW_ID].to_pylist(), *sides, strict=True)
        for name in names
    ]
