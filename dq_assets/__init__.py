"""Declare tables and rules; get bronze, silver, gold and quarantine Delta tables in Dagster.

The whole Python interface is the names in `__all__`, the types in `dq_assets.api.results`, and `dq_assets.testing`.
All else is private.
"""

import os
from typing import TYPE_CHECKING

# Python names a subpackage here when it is first imported. Imported later, this one would replace `dq.quarantine`.
import dq_assets.quarantine as _quarantine_package  # noqa: F401
from dq_assets.api.new_projects import demo, init
from dq_assets.api.project import Project, open_project
from dq_assets.declare.kafka.topics import kafka
from dq_assets.declare.python.checks import count_mismatch, duplicate_keys, missing_records, outliers
from dq_assets.declare.python.conditions import (
    is_country_code,
    is_currency_code,
    is_email,
    is_ip_address,
    is_json,
    is_url,
    is_uuid,
    not_blank,
    not_in_future,
)
from dq_assets.declare.python.decorators import (
    append_flow,
    check,
    constraint,
    expect,
    expect_all,
    expect_all_or_drop,
    expect_all_or_fail,
    expect_all_or_quarantine,
    expect_or_drop,
    expect_or_fail,
    expect_or_quarantine,
    foreach_batch_sink,
    governed,
    ingest,
    materialized_view,
    monitor,
    on_event_hook,
    quarantine,
    references,
    sink,
    table,
    temporary_view,
    unique,
    view,
)
from dq_assets.declare.python_gc import collecting_later
from dq_assets.errors import DataError, DqError, ProjectError, StorageError
from dq_assets.process_state import borrowed_process

if TYPE_CHECKING:
    from dagster import Definitions

__all__ = [
    "DataError",
    "DqError",
    "Project",
    "ProjectError",
    "StorageError",
    "append_flow",
    "check",
    "constraint",
    "count_mismatch",
    "demo",
    "duplicate_keys",
    "expect",
    "expect_all",
    "expect_all_or_drop",
    "expect_all_or_fail",
    "expect_all_or_quarantine",
    "expect_or_drop",
    "expect_or_fail",
    "expect_or_quarantine",
    "foreach_batch_sink",
    "governed",
    "ingest",
    "init",
    "is_country_code",
    "is_currency_code",
    "is_email",
    "is_ip_address",
    "is_json",
    "is_url",
    "is_uuid",
    "kafka",
    "load_definitions",
    "materialized_view",
    "missing_records",
    "monitor",
    "not_blank",
    "not_in_future",
    "on_event_hook",
    "open_project",
    "outliers",
    "quarantine",
    "references",
    "sink",
    "table",
    "temporary_view",
    "unique",
    "view",
]


def load_definitions(project: str | os.PathLike[str]) -> "Definitions":
    """A project's assets, checks, jobs, schedule and sensors, to merge with your own.

    Args:
        project: The folder that holds dq.yaml.

    Returns:
        Dagster's definitions.

    Raises:
        ProjectError: There is a mistake in the project.
    """
    with borrowed_process, collecting_later():
        from dq_assets.orchestration.definitions import definitions_at

        return definitions_at(project)
