"""Which tables `dq run` may leave out, because they have nothing new and Dagster has all that there is to say of them.

Dagster takes longer to record a table's checks than a small update takes. So a run notes a fingerprint of each table
that it left in good order, which covers the table, all that is above it, and Dagster's record of it. The next run
leaves the table out if that fingerprint still holds. Nothing here updates a table, or evaluates a gate or a check.
"""

import re
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version

import dagster as dg
from pydantic import TypeAdapter, ValidationError

from dq_assets.errors import DqError
from dq_assets.orchestration import internals
from dq_assets.orchestration.assets.versions import latest_materializations
from dq_assets.orchestration.automation.alerts import lookout, lookout_keys
from dq_assets.orchestration.names import asset_key, asset_keys, prefixed
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.gates.gate import Gate
from dq_assets.pipeline.integrity.verification import recover_verified
from dq_assets.pipeline.rules.history import verify_governable
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.pipeline.views.clock import clock_uses, varies_by_itself
from dq_assets.sources.paths import source_of
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.rules import GATE, slug
from dq_assets.spec.tables import Kind, Table
from dq_assets.status.dependencies import reads_system_tables, reads_with_checks, with_all_above
from dq_assets.status.waiting import waiting_deliveries
from dq_assets.storage.files import write_durably
from dq_assets.storage.lake import Busy
from dq_assets.storage.rule_log import read_rulebook
from dq_assets.storage.state import CheckResult, TableState

_NOTES = TypeAdapter(dict[str, str])
_PASSED = CheckResult(rows=0, fingerprint="", run_id="", content="")


class UnchangedTables:
    """Make it before the run, so that whatever changes during the run is news to the next one."""

    def __init__(self, run: Run, instance: dg.DagsterInstance, tables: Sequence[Table]) -> None:
        self._run, self._instance, self._tables = run, instance, tables
        self._file = run.lake.root / "_dq" / "unchanged.json"
        self._needs = {table.name: with_all_above(run.project, table.name) for table in tables}
        self._declared: dict[str, str] = {}
        self._stored: dict[str, str] = {}
        # The update meets the same error, and reports it.
        with suppress(DqError, OSError):
            for name in {name for names in self._needs.values() for name in names}:
                self._declared[name] = _declared(run, run.project.tables[name])
                self._stored[name] = _stored(run, name, run.lake.state(name))

    def leave_out(self, observer: Observer) -> list[Table]:
        """Returns the tables that the run must have, and tells the observer that the others are as they were."""
        run, unchanged = self._run, set[str]()
        with suppress(DqError, OSError):
            notes, is_quiet = self._read_notes(), cache(lambda name: _is_quiet(run, run.project.tables[name]))
            same = {name for name, found in self._fingerprints(self._tables).items() if found == notes.get(name)}
            changed = self._needs.keys() - same
            unchanged = {
                name for name in same if changed.isdisjoint(self._needs[name]) and all(map(is_quiet, self._needs[name]))
            }
        for table in (table for table in self._tables if table.name in unchanged):
            checks = run.project.checks_on(table)
            observer.outcomes[table.name] = Outcome(table.name, "unchanged")
            observer.gates[table.name] = Gate(table.name, [], [], {one.name: _PASSED for one in checks if one.blocking})
            observer.checks |= {(table.name, check.name): _PASSED for check in checks}
        return [table for table in self._tables if table.name not in unchanged]

    def note(self, tables: Sequence[Table], observer: Observer) -> None:
        """Call it after the run, with the tables that were in it."""
        lake = self._run.lake
        with suppress(DqError, OSError):
            for name, outcome in observer.outcomes.items():
                # After another process's batch the earlier value stays, and the next run finds that it differs.
                verdict = outcome.verdict if outcome.status == "updated" else None
                if verdict and (state := lake.state(name)).checkpoint.batch == verdict.batch:
                    self._stored[name] = _stored(self._run, name, state)
            if found := self._fingerprints([one for one in tables if _is_in_order(self._run.project, one, observer)]):
                with lake.lock("unchanged"):
                    write_durably(self._file, _NOTES.dump_json(self._read_notes() | found))

    def _fingerprints(self, tables: Sequence[Table]) -> dict[str, str]:
        tables = [table for table in tables if all(name in self._stored for name in self._needs[table.name])]
        checks = {table.name: _check_keys(self._run.project, table) for table in tables}
        made = latest_materializations(self._instance, [key for table in tables for key in asset_keys(table)])
        evaluated = internals.latest_check_ids(self._instance, [key for keys in checks.values() for key in keys])
        return {
            table.name: digest(
                [(self._declared[name], self._stored[name]) for name in self._needs[table.name]],
                [made[key].timestamp if key in made else None for key in asset_keys(table)],
                [evaluated.get(key) for key in checks[table.name]],
            )
            for table in tables
        }

    def _read_notes(self) -> dict[str, str]:
        try:
            return _NOTES.validate_json(self._file.read_bytes())
        except (FileNotFoundError, ValidationError):
            return {}


def idle_job(project: Project, observer: Observer, tables: Sequence[Table]) -> dg.JobDefinition:
    """Puts a run on record that left every table out."""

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


def _is_in_order(project: Project, table: Table, observer: Observer) -> bool:
    """Whether the run had nothing to say of the table that the next one would have to say again."""
    outcome, gate = observer.outcomes.get(table.name), observer.gates.get(table.name)
    if not (outcome and gate) or outcome.error or outcome.notes or gate.causes or gate.overridden:
        return False
    results = (observer.checks.get((table.name, check.name)) for check in project.checks_on(table))
    return all(result and result.passed for result in results)


def _is_quiet(run: Run, table: Table) -> bool:
    """Whether the table is free of what no fingerprint shows: the clock, chance, damage, and work left unfinished."""
    project, lake = run.project, run.lake
    if reads_system_tables(project, table):
        return False
    if any(varies_by_itself(project, check) for check in project.checks_on(table)):
        return False
    with suppress(Busy, DqError), lake.lock(table.name, wait=False):
        state = lake.state(table.name)
        if state == TableState() or state.failure or state.refused or lake.staging(table.name).is_dir():
            return False
        recover_verified(run, table, with_logs=True)
        if table.kind is Kind.INGESTED:
            return not waiting_deliveries(run, table)
        verify_governable(run, table, read_rulebook(lake), state)
        return table.kind is not Kind.MATERIALIZED or not clock_uses(project, table, state.verdict.at)
    return False


def _declared(run: Run, table: Table) -> str:
    """A digest of all that the project says of the table, and of the files that have landed for it."""
    project = run.project
    places = source_of(table).places(project) if table.kind is Kind.INGESTED else []
    return digest(
        _release(),
        list(project.tables),
        project.definition(table),
        project.cluster_of(table),
        _plain(
            [
                table,
                project.views(reads_with_checks(project, table)),
                project.checks_on(table),
                project.sensitive_in(table),
            ]
        ),
        [place.key for place in places],
    )


def _stored(run: Run, name: str, state: TableState) -> str:
    """A digest of the table in the lake. Each run that reads the gate stores the checks' results anew."""
    snapshot = run.lake.open(name)
    return digest(state.model_dump_json(exclude={"checks"}), snapshot and (snapshot.version, snapshot.fingerprint))


def _plain(value: object) -> object:
    """Every field of a spec, in a form that is the same in each process."""
    if is_dataclass(value):
        return [_plain(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, Mapping):
        return _plain(list(value.items()))
    if isinstance(value, Set):
        return sorted(map(repr, value))
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str) else re.sub(r" at 0x\w+", "", repr(value))


@cache
def _release() -> str:
    return version("dq-assets")


def _check_keys(project: Project, table: Table) -> list[dg.AssetCheckKey]:
    names = (GATE, *(slug(check.name) for check in project.checks_on(table)))
    return [dg.AssetCheckKey(asset_key(table.name), name) for name in names]
