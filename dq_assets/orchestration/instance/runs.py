"""Looking up the runs that Dagster has on record."""

from typing import Any

import dagster as dg

IN_PROGRESS = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def find_runs(instance: dg.DagsterInstance, limit: int | None = None, **conditions: Any) -> list[dg.DagsterRun]:
    """Returns the latest first. The conditions are those of `dagster.RunsFilter`."""
    return [record.dagster_run for record in instance.get_run_records(dg.RunsFilter(**conditions), limit)]
