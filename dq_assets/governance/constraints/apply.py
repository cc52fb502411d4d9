"""Checking a table's history against its constraints, and then applying or dropping them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

import pyarrow.compute as pc

from dq_assets.engines.samples import SAMPLE_ROWS, sample_of
from dq_assets.errors import ProjectError, suggest
from dq_assets.governance.constraints.violations import withdraw
from dq_assets.pipeline.integrity.verification import Mend, changing_verified
from dq_assets.pipeline.rules.constraints import Binding, State, bindings
from dq_assets.pipeline.rules.delta_constraints import bind_checks, judge_history, unbind
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.pipeline.start import Start
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.delta.constraints import Upgrade, upgrade_for_checks
from dq_assets.storage.staging import recover_commit


@dataclass
class Finding:
    """What the table's rows say to one constraint."""

    name: str
    state: State
    text: str | None
    violations: int = 0
    sample: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Preflight:
    table: str
    status: Literal["not built", "clean", "dirty", "applied", "unchanged"]
    rows: int = 0
    violating_rows: int = 0
    constraints: list[Finding] = field(default_factory=list)
    protocol_upgrade: Upgrade | None = None
    rewrites_files: bool = False
    """To take rows out, or to make a column NOT NULL, delta-rs has to write the table again."""
    applied: list[str] = field(default_factory=list)
    quarantined: int = 0
    notes: list[str] = field(default_factory=list)


def verify_constraints(run: Run, table: Table) -> None:
    """Raises for one that cannot be written for the table's columns. Reads no row."""
    with _holding(run, table) as start:
        _declared(start)


def check_constraints(run: Run, table: Table) -> Preflight:
    with _holding(run, table) as start:
        return _preflight(start, _declared(start))


def apply_constraints(run: Run, table: Table, quarantine_history: bool, reason: str | None) -> Preflight:
    """Changes nothing while a row violates one of them, unless such rows may be moved to the quarantine."""
    with _holding(run, table) as start:
        declared = _declared(start)
        found = _preflight(start, declared)
        due = [one for one in declared if one.is_due]
        if not start.built or (found.violating_rows and not quarantine_history):
            return found
        if found.violating_rows and table.kind is Kind.MATERIALIZED:
            if error := update_table(run, table, Request(full_refresh=True, reason=reason)).error:
                raise error
            found.notes.append("It was refreshed, which holds the rows that violate a constraint.")
            start = Start(run, table, *recover_commit(run.lake, table), {})
            if not start.built or _preflight(start, _declared(start)).violating_rows:
                return found
        elif found.rewrites_files:
            withdraw(start, declared, found.violating_rows > 0, reason)
            recover_commit(run.lake, table)
        assert start.built is not None
        if checks := [one for one in _declared(start) if one.is_due and not one.column]:
            bind_checks(run, table, start.built, checks, reason)
    found.applied, found.quarantined = [one.name for one in due], found.violating_rows
    for finding in found.constraints:
        finding.state = "applied"
    found.status = "applied" if due or found.quarantined else "unchanged"
    if found.quarantined and (readers := run.project.with_streaming_descendants([table])[1:]):
        found.notes.append(
            f"The next run takes those rows out of what streams from it: {', '.join(one.name for one in readers)}."
        )
    return found


def drop_constraint(run: Run, table: Table, name: str, reason: str) -> Binding:
    with _holding(run, table) as start:
        stored = [one for one in bindings(run.project, table, start.target) if one.stored]
        binding = next((one for one in stored if one.name.lower() == name.lower()), None)
        if binding is None or start.target is None:
            hint = suggest(name, [one.name for one in stored], "constraints in it")
            raise ProjectError(f'The Delta table {table.name} has no constraint "{name}".', fix=hint)
        unbind(run, table, start.target, binding, reason)
    return binding


@contextmanager
def _holding(run: Run, table: Table) -> Iterator[Start]:
    # A view may have another writer's rows, which these commands are there to look at.
    with changing_verified(run, table, Mend.UPDATE) as examined:
        yield Start(run, table, examined.target, examined.state, {})


def _declared(start: Start) -> list[Binding]:
    declared = [one for one in bindings(start.run.project, start.table, start.built) if one.rule]
    for one in declared:
        if one.problem:
            raise ProjectError(
                f"{one.problem}\nIf its columns are new, they come with the table's next batch or a full refresh."
            )
    return declared


def _preflight(start: Start, declared: list[Binding]) -> Preflight:
    run, table, target = start.run, start.table, start.built
    found = Preflight(table.name, "not built", constraints=[Finding(one.name, one.state, one.text) for one in declared])
    if target is None:
        return found
    run.progress(table.name, "checking its rows")
    for rows, verdicts in judge_history(run, table, target, declared, target.schema) if declared else ():
        found.violating_rows += reduce(pc.and_, verdicts).false_count
        for finding, passed in zip(found.constraints, verdicts, strict=True):
            finding.violations += passed.false_count
            first = pc.indices_nonzero(pc.invert(passed))[: SAMPLE_ROWS - len(finding.sample)]
            finding.sample += sample_of(rows.take(first), run.project.sensitive_in(table))
    due = [one for one in declared if one.is_due]
    found.status, found.rows = "dirty" if found.violating_rows else "clean", target.row_count
    found.protocol_upgrade = upgrade_for_checks(target) if any(not one.column for one in due) else None
    found.rewrites_files = bool(found.violating_rows) or any(one.column for one in due)
    return found
