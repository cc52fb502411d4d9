"""Keeping the sensitive values that are typed into the Launchpad out of Dagster's storage.

Dagster stores a run's config before any code of ours sees it, and cannot edit one. So a step that starts masks the
stored JSON, and goes on with the config that it has in memory.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from dq_assets.orchestration import internals
from dq_assets.orchestration.instance.runs import find_runs
from dq_assets.orchestration.names import step_name
from dq_assets.quarantine.selection import redacted_sql
from dq_assets.spec.project import Project
from dq_assets.spec.sensitive import MASK, Sensitive

_ENDED_EARLY = [dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE]
_LOOKED_BACK = 100


def mask_stored_config(instance: dg.DagsterInstance, run: dg.DagsterRun, project: Project) -> None:
    """Also that of the job's latest runs that ended early, as no step may have done it for them."""
    if _masked(run.run_config, project) == run.run_config:
        return
    ended = find_runs(instance, _LOOKED_BACK, job_name=run.job_name, statuses=_ENDED_EARLY)
    internals.edit_run_configs(instance, [one.run_id for one in (run, *ended)], lambda typed: _masked(typed, project))


def refuse_masked(config: Mapping[str, Any]) -> None:
    """A run that is executed again has the masked config, which would match no row or write the mask into one."""
    if any(f"'{MASK}'" in sql for sql in typed_sql(config)):
        raise dg.Failure(
            f"The config has '{MASK}' where a sensitive value was typed for an earlier run. Type it again in the "
            "Launchpad. To use those three characters themselves, run the dq command.",
            allow_retries=False,
        )


def typed_sql(config: Mapping[str, Any]) -> Iterator[str]:
    yield from filter(None, [config.get("where"), *config.get("set", ())])


def _masked(run_config: Mapping[str, Any], project: Project) -> Mapping[str, Any]:
    steps = dict(run_config.get("ops") or {})
    for name, step in steps.items():
        if isinstance(config := (step or {}).get("config"), dict) and any(typed_sql(config)):
            of_step = next((one.name for one in project.stored if step_name("update", one) == name), "")
            sensitive = project.sensitive.get(config.get("table", of_step), Sensitive())
            shown: dict[str, Any] = {"where": redacted_sql(config["where"], sensitive)} if config.get("where") else {}
            shown |= {"set": [redacted_sql(sql, sensitive) for sql in config["set"]]} if config.get("set") else {}
            steps[name] = {**step, "config": config | shown}
    return {**run_config, "ops": steps} if steps else run_config
