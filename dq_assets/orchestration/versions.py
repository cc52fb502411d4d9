"""The versions from which Dagster works out whether an asset is in sync.

Left to itself, Dagster takes any materialization to have read all its inputs, which a replay, an erasure or an
overridden failure has not. So each one says what the lake shows.
"""

from dataclasses import replace

from dq_assets.errors import DqError
from dq_assets.lake.storage import Lake
from dq_assets.orchestration.naming import asset_key
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table
from dq_assets.triage.staleness import Staleness, read_staleness
from dq_assets.update.runs import Run

DATA_VERSION = "dagster/data_version"
_NOT_BUILT, _NOT_READ = "not built", "not read"
_OF_A_FOREIGN_TABLE = "INITIAL"
"""What Dagster calls the version of an asset that is given none."""


def parents(project: Project, table: Table) -> list[str]:
    reads = [name for name in project.inputs(table.reads) if project.owner(name)]
    return list(dict.fromkeys([*reads, *project.feeding(table.name)]))


def code_version(project: Project, table: Table) -> str:
    """Without the stored rules, which change while the definitions stay loaded."""
    return project.definition(replace(table, rules=tuple(rule for rule in table.rules if not rule.is_stored)))


def data_version(lake: Lake, name: str) -> str:
    snapshot = lake.open(name)
    return snapshot.stamp if snapshot else _NOT_BUILT


def table_tags(run: Run, table: Table, was_updated: bool) -> dict[str, str]:
    # First, so that a batch which commits meanwhile makes this version an old one, and not its inputs' too new.
    version = data_version(run.lake, table.name)
    try:
        found = read_staleness(run, table, was_updated)
    except DqError:
        found = Staleness(True, {})

    def version_read(name: str) -> str:
        if not run.project.owner(name):
            return _OF_A_FOREIGN_TABLE
        return _NOT_READ if found.is_stale else found.inputs.get(name) or data_version(run.lake, name)

    inputs = {name: version_read(name) for name in parents(run.project, table)}
    return _tags(version, code_version(run.project, table), inputs)


def quarantine_tags(run: Run, table: Table) -> dict[str, str]:
    inputs = {table.name: data_version(run.lake, table.name)}
    return _tags(data_version(run.lake, table.quarantine_name), code_version(run.project, table), inputs)


def _tags(version: str, code: str, inputs: dict[str, str]) -> dict[str, str]:
    tags = {DATA_VERSION: version, "dagster/data_version_is_user_provided": "true", "dagster/code_version": code}
    for name, read in inputs.items():
        key = asset_key(name).to_user_string()
        tags |= {f"dagster/input_data_version/{key}": read, f"dagster/input_event_pointer/{key}": "NULL"}
    return tags
