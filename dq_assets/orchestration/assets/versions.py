"""The versions from which Dagster works out whether an asset is in sync.

Left to itself, Dagster takes any materialization to have read all its inputs, which a replay, an erasure or an
overridden failure has not. So each one says what the lake shows.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import dagster as dg

from dq_assets.errors import DqError
from dq_assets.orchestration import internals
from dq_assets.orchestration.names import asset_key
from dq_assets.pipeline.runs import Run
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.status.staleness import Staleness, read_staleness
from dq_assets.storage.lake import Lake

_NOT_BUILT, _NOT_READ = "not built", "not read"


def parents(project: Project, table: Table) -> list[str]:
    reads = [name for name in project.inputs(table.reads) if project.owner(name)]
    return list(dict.fromkeys([*reads, *project.feeding(table.name)]))


def code_version(project: Project, table: Table) -> str:
    """Without the stored rules, which change while the definitions stay loaded."""
    return project.definition(replace(table, rules=tuple(rule for rule in table.rules if not rule.is_stored)))


def data_version(lake: Lake, name: str) -> str:
    snapshot = lake.open(name)
    return _with_recalls(lake, name, snapshot.fingerprint) if snapshot else _NOT_BUILT


def _with_recalls(lake: Lake, name: str, fingerprint: str) -> str:
    """A recall changes which of an ingested table's rows count, and none of its files."""
    recalled = [] if name.startswith("quarantine.") else lake.state(name).checkpoint.recalled
    return digest(fingerprint, recalled) if recalled else fingerprint


def table_tags(run: Run, table: Table, was_updated: bool, is_behind: bool) -> dict[str, str]:
    # First, so that a batch which commits meanwhile makes this version an old one, and not its inputs' too new.
    version = data_version(run.lake, table.name)
    try:
        found = read_staleness(run, table, was_updated)
    except DqError:
        found = Staleness(True, {})

    def version_read(name: str) -> str:
        if not run.project.owner(name):
            return internals.DEFAULT_DATA_VERSION
        if found.is_stale or is_behind:
            return _NOT_READ
        read = found.inputs.get(name)
        return _with_recalls(run.lake, name, read) if read else data_version(run.lake, name)

    inputs = {asset_key(name): version_read(name) for name in parents(run.project, table)}
    return internals.version_tags(version, code_version(run.project, table), inputs)


def quarantine_tags(run: Run, table: Table) -> dict[str, str]:
    inputs = {asset_key(table.name): data_version(run.lake, table.name)}
    return internals.version_tags(
        data_version(run.lake, table.quarantine_name), code_version(run.project, table), inputs
    )


def latest_materializations(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, dg.EventLogEntry]:
    """Of those assets that have one. Dagster would take no keys to mean all."""
    entries = [record.asset_entry for record in instance.get_asset_records(keys)] if keys else []
    return {entry.asset_key: entry.last_materialization for entry in entries if entry.last_materialization}


def tables_behind(instance: dg.DagsterInstance, project: Project, changed: Collection[str]) -> list[str]:
    """Those that Dagster shows as in sync below one that it does not, for it looks no further than a table's inputs.

    What it has of the tables that have `changed` since is not gone by.
    """
    events = latest_materializations(instance, [asset_key(table.name) for table in project.stored])
    tags = {key: made.tags or {} for key, event in events.items() if (made := event.asset_materialization)}

    def is_unsynced(table: Table) -> bool:
        own = tags[asset_key(table.name)]
        inputs = (key for key in map(asset_key, parents(project, table)) if key in tags)
        return own.get(internals.CODE_VERSION_TAG) != code_version(project, table) or any(
            own.get(internals.input_version_tag(key)) != tags[key].get(internals.DATA_VERSION_TAG) for key in inputs
        )

    recorded = [table for table in project.stored if asset_key(table.name) in tags and table.name not in changed]
    unsynced = {table.name for table in recorded if is_unsynced(table)}
    return [
        table.name
        for table in recorded
        if table.name not in unsynced and any(above.name in unsynced for above in project.gated(table.reads))
    ]
