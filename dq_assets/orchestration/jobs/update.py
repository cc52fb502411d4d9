"""The jobs that update and replay a project's assets."""

from typing import Any

from dagster import (
    AssetSelection,
    define_asset_job,
    in_process_executor,
)

from dq_assets.orchestration.assets.monitor_checks import monitor_check_keys
from dq_assets.orchestration.names import ACTION_TAG, asset_keys, prefixed
from dq_assets.spec.project import Project

_ABOUT = {
    "update": "Takes in new files, and updates each table whose inputs changed.",
    "replay": "Sends the open rows of each quarantine through today's query, their repairs and today's rules, "
    "and updates the tables downstream.",
}


def job_for(project: Project, action: str) -> Any:
    """Steps run in one process: each already uses every core, and starting a process costs more than most do."""
    tables = AssetSelection.assets(*(key for table in project.stored for key in asset_keys(table)))
    return define_asset_job(
        prefixed(project, action),
        tables - AssetSelection.checks(*monitor_check_keys(project)),
        description=_ABOUT[action],
        tags={ACTION_TAG: action},
        executor_def=in_process_executor,
    )
