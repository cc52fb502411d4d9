"""Declare tables and rules; get bronze, silver, gold and quarantine Delta tables in Dagster.

The names in `__all__`, and `dq_assets.testing`, are the whole Python interface. Every subpackage is private.
"""

import os
from typing import TYPE_CHECKING

# Python names a subpackage here when it is first imported. Imported later, this one would replace `dq.quarantine`.
import dq_assets.quarantine as _quarantine_package  # noqa: F401
from dq_assets.declare.garbage_collection import collecting_later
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
    governed,
    ingest,
    materialized_view,
    monitor,
    quarantine,
    references,
    table,
    temporary_view,
    unique,
    view,
)
from dq_assets.errors import DataError, DqError, ProjectError, StorageError

if TYPE_CHECKING:
    from dagster import Definitions

__all__ = [
    "DataError",
    "DqError",
    "ProjectError",
    "StorageError",
    "check",
    "constraint",
    "count_mismatch",
    "duplicate_keys",
    "expect",
    "expect_all",
    "expect_all_or_drop",
    "expect_all_or_fail",
    "expect_all_or_quarantine",
    "expect_or_drop",
    "expect_or_fail",
    "expect_or_quarantine",
    "governed",
    "ingest",
    "is_country_code",
    "is_currency_code",
    "is_email",
    "is_ip_address",
    "is_json",
    "is_url",
    "is_uuid",
    "load_definitions",
    "materialized_view",
    "missing_records",
    "monitor",
    "not_blank",
    "not_in_future",
    "outliers",
    "quarantine",
    "references",
    "table",
    "temporary_view",
    "unique",
    "view",
]


def load_definitions(project: str | os.PathLike[str]) -> "Definitions":
    """A project's assets, checks, jobs, schedule and sensors, to merge with your own.

    `project` is the folder that holds dq.yaml. Raises `ProjectError` for a mistake in the project.
    """
    with collecting_later():
        from dq_assets.orchestration.definitions import definitions_at

        return definitions_at(project)
