"""The names that a project has in Dagster. Each starts with the project's, so that projects can be merged."""

from dagster import AssetKey

from dq_assets.spec.project import Project
from dq_assets.spec.rules import slug
from dq_assets.spec.tables import Table

ACTION_TAG = "dq/action"
REPLAYED_TAG = "dq/replayed"
"""In a replay: the one table that is replayed. The others in the run are updated."""
DAEMON_VARIABLE = "DQ_IN_DAEMON"
LOCATION = "dq_assets.definitions"
"""The module that `dq ui` and `dq daemon` load, after which Dagster names the code location."""
RESULT_TAG = "dq/result"
"""On the run of a job of dq.yaml, from when it joins its queue."""
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
"""The config of a run in a command's own process, which keeps Dagster's log off the terminal."""


def asset_key(name: str) -> AssetKey:
    return AssetKey(name.split("."))


def asset_keys(table: Table) -> list[AssetKey]:
    return [asset_key(table.name), asset_key(table.quarantine_name)]


def system_key(project: Project, name: str) -> AssetKey:
    schema, table = name.split(".")
    return AssetKey([schema, slug(project.name), table])


def prefixed(project: Project, name: str) -> str:
    return f"{slug(project.name)}_{name}"


def step_name(role: str, table: Table) -> str:
    return f"{role}_{table.name.replace('.', '_')}"
