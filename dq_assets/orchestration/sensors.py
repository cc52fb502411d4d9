"""The sensors that launch an update when files land, and a replay when a quarantine is due."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from dagster import (
    DagsterRunStatus,
    DefaultSensorStatus,
    RunRequest,
    RunsFilter,
    SensorDefinition,
    SensorEvaluationContext,
    SkipReason,
    sensor,
)

from dq_assets.declare.loading import load_project
from dq_assets.lake.staging import settle
from dq_assets.lake.storage import Busy
from dq_assets.orchestration.checks import update_check_keys
from dq_assets.orchestration.naming import REPLAYED_TAG, asset_keys, prefixed, step_name
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind
from dq_assets.triage.triggers import Due, is_watched, replay_due
from dq_assets.update.recognition import unread_files
from dq_assets.update.runs import Run

TRIES = 3
_QUIET_NS = 2 * 10**9
_SUBJECT_TAG, _KEY_TAG = "dq/subject", "dq/trigger"
_UNDER_WAY = [getattr(DagsterRunStatus, name) for name in ("NOT_STARTED", "QUEUED", "STARTING", "STARTED", "CANCELING")]


def new_files_sensor(project: Project, job: Any) -> SensorDefinition:
    @sensor(
        name=prefixed(project, "new_files"),
        job=job,
        minimum_interval_seconds=project.sensor_interval,
        default_status=DefaultSensorStatus.STOPPED if project.is_scheduled else DefaultSensorStatus.RUNNING,
        description="Launches an update when a file lands, changes, or stops being refused.",
    )
    def evaluate(context: SensorEvaluationContext) -> RunRequest | SkipReason:
        run, unread = Run.start(project), []
        for table in project.stored:
            if table.kind is Kind.INGESTED:
                try:
                    with run.lake.lock(table.name, wait=False):
                        _, standing = settle(run.lake, table)
                        keys = unread_files(project, run.lake, table, standing, time.time_ns() - _QUIET_NS)
                except Busy:
                    return SkipReason(f"{table.name} is being updated.")
                unread += [(table.name, standing.position.attempt, standing.refused, keys)] if keys else []
        if not unread:
            return SkipReason("No new file.")
        return _next_try(context, prefixed(project, "files"), digest(unread))

    return evaluate


def replay_sensor(project: Project, job: Any) -> SensorDefinition:
    @sensor(
        name=prefixed(project, "replay_quarantine"),
        job=job,
        minimum_interval_seconds=project.sensor_interval,
        default_status=DefaultSensorStatus.RUNNING,
        description="Launches a replay when a quarantine crosses its threshold, or what judged its rows changes.",
    )
    def evaluate(context: SensorEvaluationContext) -> Iterator[RunRequest | SkipReason]:
        # The code server may be older than the rules, and a run would use today's.
        run = Run.start(load_project(project.root))
        requests: list[RunRequest | SkipReason] = []
        skipped = []
        for table in run.project.stored:
            if not is_watched(table) or table.name not in project.tables:
                continue
            try:
                due = replay_due(run, table, datetime.now(UTC))
            except Busy:
                skipped.append(f"{table.name}, or a table above it, is being updated.")
                continue
            answer = due and _next_try(context, table.name, due.key, **_replay_of(project, table.name, due))
            if due and isinstance(answer, RunRequest):
                context.log.info(f"Replaying {table.name}: {due.reason}.")
                requests.append(answer)
            elif isinstance(answer, SkipReason):
                skipped.append(str(answer.skip_message))
        yield from requests or [SkipReason(" ".join(skipped) or "No quarantine is due for a replay.")]

    return evaluate


def _replay_of(project: Project, name: str, due: Due) -> dict[str, Any]:
    """With no schedule, nothing else would take the rows downstream before the next file lands."""
    table = project.tables[name]
    changed, readers = {table.name, table.quarantine_name}, []
    for one in () if project.is_scheduled else project.stored:
        if one is not table and changed.intersection(project.inputs(one.reads)):
            changed |= {one.name, one.quarantine_name}
            readers.append(one)
    asked = {step_name("update", table): {"config": {"where": due.where, "reason": due.reason}}}
    return {
        "asset_selection": [key for one in (table, *readers) for key in asset_keys(one)],
        "asset_check_keys": update_check_keys(project, [table, *readers]),
        "run_config": {"ops": asked} if due.where else None,
        "tags": {REPLAYED_TAG: name},
    }


def _next_try(context: SensorEvaluationContext, subject: str, key: str, **request: Any) -> RunRequest | SkipReason:
    """Work is due only while it has not committed, so an earlier run with the same key must have failed first."""
    instance, tags = context.instance, {_SUBJECT_TAG: subject, _KEY_TAG: key}
    if instance.get_run_records(RunsFilter(tags=tags, statuses=_UNDER_WAY), limit=1):
        return SkipReason(f"A run for {subject} is under way.")
    tries = len(instance.get_run_records(RunsFilter(tags=tags), limit=TRIES))
    if tries >= TRIES:
        return SkipReason(
            f"{TRIES} runs for {subject} did not commit. Nothing more is launched until something changes."
        )
    return RunRequest(run_key=f"{subject}:{key}:{tries + 1}", tags=tags | request.pop("tags", {}), **request)
