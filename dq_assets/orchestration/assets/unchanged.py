"""Leaving out of a run the tables that have nothing new, and of which Dagster already knows all there is to say.

Dagster takes longer to record a table's checks than a small update takes. A fingerprint only tells which tables are
likely to be at rest. Each of those is then updated, and its gate and checks are judged, as in any run.
"""

from collections.abc import Sequence
from contextlib import suppress

import dagster as dg

from dq_assets.alerts.review import before_batch
from dq_assets.errors import DqError
from dq_assets.orchestration.assets.versions import data_version, parents
from dq_assets.orchestration.automation.alerts import lookout, lookout_keys
from dq_assets.orchestration.names import asset_key, asset_keys, prefixed
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.clock import clock_uses
from dq_assets.pipeline.gates import read_gate
from dq_assets.pipeline.queries import judge_check
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.sources.files.listing import list_files
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import SYSTEM_TABLES, Project
from dq_assets.spec.rules import GATE, slug
from dq_assets.spec.tables import Files, Kind, Table


class Rest:
    def __init__(self, run: Run, instance: dg.DagsterInstance, observer: Observer, tables: Sequence[Table]) -> None:
        self._run, self._instance, self._observer, self._tables = run, instance, observer, tables
        self._landed: dict[str, str] = {}
        """From before the run, so that a file which lands during it is news to the next."""

    def leave_out(self) -> list[Table]:
        """Gives the tables that are left for Dagster. The observer has the outcomes of the others."""
        with suppress(DqError, OSError):
            known = self._instance.run_storage.get_cursor_values({self._key(table) for table in self._tables})
            noted = {table.name: known.get(self._key(table), "").partition(" ") for table in self._tables}
            likely = {name for name, state in self._states(self._tables).items() if state == noted[name][0]}
            resting = self._with_all_they_read(likely)
            if all(self._rests(table, noted[table.name][2]) for table in resting):
                return [table for table in self._tables if table not in resting]
        for seen in (self._observer.outcomes, self._observer.gates, self._observer.checks):
            seen.clear()
        return list(self._tables)

    def note(self, tables: Sequence[Table]) -> None:
        """Of those that Dagster has just recorded."""
        observer = self._observer
        well = [
            table
            for table in tables
            if (outcome := observer.outcomes.get(table.name)) and not (outcome.error or outcome.repeats)
            if (gate := observer.gates.get(table.name)) and not gate.is_closed
        ]
        with suppress(DqError, OSError):
            states = self._states(well)
            notes = {self._key(one): f"{states[one.name]} {self._findings(one)}" for one in well if one.name in states}
            if notes:
                self._instance.run_storage.set_cursor_values(notes)

    def _rests(self, table: Table, findings: str) -> bool:
        run, observer = self._run, self._observer
        with before_batch(run, table):
            outcome = update_table(run, table, Request())
        if outcome.status != "unchanged" or outcome.repeats:
            observer.done[table.name] = outcome
            return False
        observer.outcomes[table.name] = outcome
        gate = observer.gates[table.name] = read_gate(run, table)
        for check in run.project.checks_on(table):
            observer.checks[table.name, check.name] = judge_check(run, check, gate.checks.get(check.name))
        return not gate.is_closed and self._findings(table) == findings

    def _with_all_they_read(self, likely: set[str]) -> list[Table]:
        """Those that read, also in their checks, no table that this run may yet change."""
        project, selected = self._run.project, {table.name for table in self._tables}
        needs = {name: {owner.name for owner in _read_by(project, project.tables[name])} & selected for name in likely}
        while waiting := {name for name in likely if not needs[name] <= likely}:
            likely = likely - waiting
        return [table for table in self._tables if table.name in likely]

    def _states(self, tables: Sequence[Table]) -> dict[str, str]:
        """Of each that can rest: its definition, its standing, what it reads, and Dagster's latest word on it."""
        run, project, storage = self._run, self._run.project, self._instance.event_log_storage
        tables = [project.tables[table.name] for table in tables if _can_rest(run, table)]
        checks = {table.name: _check_keys(project, table) for table in tables}
        made = storage.get_latest_materialization_events([key for table in tables for key in asset_keys(table)])
        judged = storage.get_latest_asset_check_execution_by_key([key for keys in checks.values() for key in keys])
        states = {}
        for table in tables:
            if isinstance(table.body, Files) and table.name not in self._landed:
                files = list_files(project.root, table.body.path, project.storage)
                self._landed[table.name] = digest(
                    [(file.name, file.size, file.modified_ns, file.changed_ns) for file in files]
                )
            if stored := run.lake.open(table.name):
                states[table.name] = digest(
                    project.definition(table),
                    [rule.name for rule in project.rules_of(table)],
                    [(check.name, check.sql, check.blocking) for check in project.checks_on(table)],
                    stored.fingerprint,
                    run.lake.state(table.name).model_dump_json(exclude={"checks"}),
                    [run.lake.state(owner.name).position.attempt for owner in _read_by(project, table)],
                    [data_version(run.lake, name) for name in parents(project, table) if project.owner(name)],
                    self._landed.get(table.name),
                    [(event := made.get(key)) and (event.timestamp, event.tags) for key in asset_keys(table)],
                    [(record := judged.get(key)) and record.id for key in checks[table.name]],
                )
        return states

    def _findings(self, table: Table) -> str:
        results = (self._observer.checks.get((table.name, one.name)) for one in self._run.project.checks_on(table))
        return digest([result and result.content for result in results])

    def _key(self, table: Table) -> str:
        return f"dq/resting/{digest(str(self._run.project.storage), table.name)}"


def idle_job(project: Project, observer: Observer, tables: Sequence[Table]) -> dg.JobDefinition:
    """Puts a run on record in which every table was at rest."""

    @dg.op(out=dg.Out(dg.Nothing), required_resource_keys=lookout_keys(project))
    def nothing_new(context: dg.OpExecutionContext) -> None:
        names = ", ".join(table.name for table in tables)
        context.log.info(f"These tables are unchanged, and their gates and checks are as last recorded: {names}.")

    @dg.job(
        name=prefixed(project, "update"), resource_defs=dict.fromkeys(lookout_keys(project), lookout(project, observer))
    )
    def job() -> None:
        nothing_new()

    return job


def _can_rest(run: Run, table: Table) -> bool:
    reads = [*table.reads, *(name for check in run.project.checks_on(table) for name in check.reads)]
    if not set(SYSTEM_TABLES).isdisjoint(run.project.inputs(reads)):
        return False
    return table.kind is not Kind.MATERIALIZED or not clock_uses(
        run.project, table, run.lake.state(table.name).verdict.at
    )


def _read_by(project: Project, table: Table) -> list[Table]:
    reads = [*table.reads, *(name for check in project.checks_on(table) for name in check.reads)]
    return [*filter(None, map(project.owner, project.inputs(reads))), *project.gated(table.reads)]


def _check_keys(project: Project, table: Table) -> list[dg.AssetCheckKey]:
    names = (GATE, *(slug(check.name) for check in project.checks_on(table)))
    return [dg.AssetCheckKey(asset_key(table.name), name) for name in names]
