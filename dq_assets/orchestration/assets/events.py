"""Keeping the UI's assets and checks true after work that their own steps did not do."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg

from dq_assets.alerts.health import warning_checks
from dq_assets.errors import DqError
from dq_assets.monitoring.findings import Examination
from dq_assets.operations.runs import Visit
from dq_assets.orchestration import internals
from dq_assets.orchestration.assets.checks import check_result, gate_result
from dq_assets.orchestration.assets.metadata import quarantine_metadata, table_metadata, with_storage
from dq_assets.orchestration.assets.monitor_checks import monitor_check_keys, monitor_results
from dq_assets.orchestration.assets.rule_checks import verdict_results
from dq_assets.orchestration.assets.versions import data_version, latest_materializations, quarantine_tags, table_tags
from dq_assets.orchestration.instance.home import explaining, home_folder, open_instance
from dq_assets.orchestration.names import asset_key, asset_keys
from dq_assets.pipeline.gates.gate import read_gate
from dq_assets.pipeline.integrity.verification import recover_verified
from dq_assets.pipeline.runs import Outcome, Run
from dq_assets.spec.rules import GATE, REPEATED_FILES
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.lake import Busy

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation

_LOG = logging.getLogger(__name__)
_UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Reporter:
    """Makes the events. The UI shows a check as not evaluated unless it is of its asset's latest materialization."""

    instance: dg.DagsterInstance
    run: Run
    behind: Collection[str] = ()
    """The tables to show as out of date although they have all that their own inputs give."""

    def table(self, table: Table, outcome: Outcome | None) -> dg.AssetMaterialization:
        was_updated = bool(outcome and not outcome.error and not outcome.replayed)
        metadata = with_storage(self.run.lake, table.name, table, table_metadata(self.run, table, outcome))
        tags = table_tags(self.run, table, was_updated, table.name in self.behind)
        return dg.AssetMaterialization(asset_key(table.name), metadata=metadata, tags=tags)

    def quarantine(self, table: Table) -> dg.AssetMaterialization:
        name, tags = table.quarantine_name, quarantine_tags(self.run, table)
        metadata = with_storage(self.run.lake, name, None, quarantine_metadata(self.run, table))
        return dg.AssetMaterialization(asset_key(name), metadata=metadata, tags=tags)

    def verdicts(self, table: Table, outcome: Outcome | None) -> list[dg.AssetCheckResult]:
        """Of the table's rules, columns and files."""
        results = list(verdict_results(self.run, table, outcome))
        met_files = outcome and (outcome.repeats or (outcome.status == "updated" and not outcome.replayed))
        for at, result in enumerate(results):
            key = dg.AssetCheckKey(asset_key(table.name), str(result.check_name))
            if key.name == REPEATED_FILES and not met_files:
                results[at] = next(iter(self._last_results([key])), result)
        return results

    def monitors_again(self, table: Table) -> list[dg.AssetCheckEvaluation]:
        """For after a materialization. What the monitors found stands until they next run."""
        keys = [key for key in monitor_check_keys(self.run.project) if key.asset_key == asset_key(table.name)]
        return self._evaluations(table.name, self._last_results(keys), follows_materialization=True)

    def monitors(self, found: Examination) -> list[dg.AssetCheckEvaluation]:
        return self._evaluations(found.table, monitor_results(self.run.project, found))

    def triage(self, table: Table) -> list[Event]:
        """After a change to the quarantine or the gate alone."""
        gate = self._evaluations(table.name, [gate_result(read_gate(self.run, table))])
        return [self.quarantine(table), *gate] if self.run.lake.open(table.quarantine_name) else list(gate)

    def visit(self, visit: Visit) -> list[Event]:
        """What the table's own steps would have reported, had they done a task's work."""
        table, outcome = self.run.project.tables[visit.table], visit.outcome
        is_done = outcome is not None and outcome.status in ("updated", "unchanged")
        if is_done and self.run.lake.open(table.name):
            return self._whole(table, visit)
        results = self.verdicts(table, outcome) if outcome and outcome.verdict else []
        events: list[Event] = [*self._evaluations(table.name, [*self._judged(table, visit), *results])]
        is_triage = not (outcome or visit.gate) and self.run.lake.open(table.quarantine_name)
        return [self.quarantine(table), *events] if is_triage else events

    def afresh(self, table: Table, outcome: Outcome | None = None) -> list[Event]:
        """The table, its quarantine and all its checks, as they are now."""
        gate = read_gate(self.run, table)
        return self._whole(table, Visit(table.name, outcome, gate, gate.checks | warning_checks(self.run, table)))

    def differences(self) -> dict[str, str]:
        """The version in the lake of each table and quarantine of which Dagster has another."""
        stored = self.run.project.stored
        names = {asset_key(name): name for table in stored for name in (table.name, table.quarantine_name)}
        keys, found = [key for table in stored for key in asset_keys(table)], {}
        for key, event in latest_materializations(self.instance, keys).items():
            if recorded := event.asset_materialization:
                version = _UNREADABLE
                with suppress(DqError, OSError):
                    version = data_version(self.run.lake, names[key])
                if version != (recorded.tags or {}).get(internals.DATA_VERSION_TAG):
                    found[names[key]] = version
        return found

    def changes(self, names: Iterable[str]) -> list[Event]:
        """For tables and quarantines that have changed. Of a table that cannot be read, only its gate is told."""
        changed, events = set(names), list[Event]()
        for table in self.run.project.stored:
            try:
                if table.name in changed:
                    events += self.afresh(table)
                elif table.quarantine_name in changed:
                    events += self.triage(table)
            except (DqError, OSError) as error:
                events += self._unreadable(table, error)
        return events

    def damage(self) -> list[Event]:
        """A damaged file changes no version. A table that is being updated is left to its update."""
        events = list[Event]()
        for table in self.run.project.stored:
            try:
                with suppress(Busy), self.run.lake.lock(table.name, wait=False):
                    recover_verified(self.run, table)
            except Damaged as error:
                events += self._unreadable(table, error)
            except (DqError, OSError) as error:
                _LOG.warning("%s could not be verified. %s", table.name, error)
        return events

    def _unreadable(self, table: Table, error: Exception) -> list[dg.AssetCheckEvaluation]:
        """Once, and not at every tick."""
        if not all(result.passed for result in self._last_results([dg.AssetCheckKey(asset_key(table.name), GATE)])):
            return []
        result = dg.AssetCheckResult(
            check_name=GATE, passed=False, description="The table cannot be read.", metadata={"error": str(error)}
        )
        return self._evaluations(table.name, [result])

    def _whole(self, table: Table, visit: Visit) -> list[Event]:
        results = [*self._judged(table, visit), *self.verdicts(table, visit.outcome)]
        checks = [*self._evaluations(table.name, results, follows_materialization=True), *self.monitors_again(table)]
        return [self.table(table, visit.outcome), self.quarantine(table), *checks]

    def _judged(self, table: Table, visit: Visit) -> list[dg.AssetCheckResult]:
        checks = [check for check in self.run.project.checks_on(table) if check.name in visit.checks]
        results = [check_result(check, visit.checks[check.name], visit.gate) for check in checks]
        return [gate_result(visit.gate), *results] if visit.gate else results

    def _last_results(self, keys: Sequence[dg.AssetCheckKey]) -> list[dg.AssetCheckResult]:
        return [
            dg.AssetCheckResult(
                asset_key=one.asset_key,
                check_name=one.check_name,
                passed=one.passed,
                metadata=one.metadata,
                severity=one.severity,
                description=one.description,
            )
            for one in internals.last_evaluations(self.instance, keys)
        ]

    def _evaluations(
        self, table: str, results: Iterable[dg.AssetCheckResult], follows_materialization: bool = False
    ) -> list[dg.AssetCheckEvaluation]:
        """Dagster ties a check to a materialization of the same run. For any other it would compare their times."""
        key = asset_key(table)
        target = None if follows_materialization else internals.check_target(self.instance, key)
        return [
            dg.AssetCheckEvaluation(
                key, str(one.check_name), one.passed, one.metadata, target, one.severity, one.description
            )
            for one in results
        ]


def report_monitors(run: Run, found: Examination) -> None:
    """After an incident was decided on."""
    _report(run, lambda reporter: reporter.monitors(found))


def report_triage(run: Run, table: Table) -> None:
    """After a command has changed a table's quarantine or gate, and perhaps its rows."""
    _report(run, lambda reporter: reporter.changes([*reporter.differences(), table.quarantine_name]))


def report_changes(run: Run, also: Sequence[str] = ()) -> None:
    """After a command that may have changed any table. Those in `also` are reported even if their rows are the same."""
    if not run.is_dry and home_folder(run.project.root).is_dir():
        _report(run, lambda reporter: reporter.changes([*reporter.differences(), *also]))


def _report(run: Run, read_events: Callable[[Reporter], Sequence[Event]]) -> None:
    """The change has committed. After an error it would be made again, and `n = n + 1` would then add two."""
    try:
        with open_instance(run.project.root) as instance, explaining(home_folder(run.project.root)):
            for event in read_events(Reporter(instance, run)):
                instance.report_runless_asset_event(event)
    except DqError as error:
        _LOG.warning("Warning: the change is made, but Dagster shows it only after the next run. %s", error)
