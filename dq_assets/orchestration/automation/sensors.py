"""The sensors that launch an update when files land and a replay when one is due, and that report other changes."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from dq_assets.declare.loader import load_project
from dq_assets.errors import DqError
from dq_assets.operations.event_hooks import call_hooks
from dq_assets.operations.runs import readers_of
from dq_assets.orchestration import internals
from dq_assets.orchestration.assets.checks import update_check_keys
from dq_assets.orchestration.assets.events import Reporter
from dq_assets.orchestration.assets.versions import tables_behind
from dq_assets.orchestration.continuous import continuously_ingested
from dq_assets.orchestration.instance.abandoned_runs import (
    fail_abandoned_commands,
    fail_abandoned_launches,
    fail_run,
    was_cut_short,
    was_interrupted,
)
from dq_assets.orchestration.instance.runs import IN_PROGRESS, find_runs
from dq_assets.orchestration.names import REPLAYED_TAG, asset_keys, prefixed, step_name
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.replay_triggers import Due, is_watched, replay_due
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind
from dq_assets.status.waiting import Pending, changed_since, waiting_deliveries
from dq_assets.storage.lake import Busy

TRIES = 3
QUIET_SECONDS = 2
LAUNCH_SECONDS = 10
"""How long the daemon may take to hand a run that is starting to a code server."""
_SUBJECT_TAG, _KEY_TAG = "dq/subject", "dq/trigger"
_NO_TABLE = "-"
_UNDER_WAY = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.QUEUED, *IN_PROGRESS]


def new_files_sensor(project: Project, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=prefixed(project, "new_files"),
        job=job,
        minimum_interval_seconds=project.sensor_interval,
        default_status=dg.DefaultSensorStatus.STOPPED if project.is_scheduled else dg.DefaultSensorStatus.RUNNING,
        description="Launches an update when a file lands, changes, or stops being refused.",
    )
    def evaluate(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        subject = prefixed(project, "files")
        if _is_under_way(context.instance, subject):
            return dg.SkipReason(f"A run for {subject} is under way.")
        run, waiting, said = Run.start(project), dict[str, Pending](), list[str]()
        if watched := continuously_ingested(context.instance, project):
            said.append(f"A continuous run takes in {', '.join(sorted(watched))}.")
        for table in (table for table in project.stored if table.kind is Kind.INGESTED and table.name not in watched):
            try:
                if found := waiting_deliveries(run, table):
                    waiting[table.name] = found
            except Busy:
                return dg.SkipReason(f"{table.name} is being updated.")
            except (DqError, OSError) as error:
                said.append(_passed_over(context, table.name, error))
        ready = _still(context, run, waiting, said)
        if ready:
            return _next_try(context.instance, subject, digest(ready))
        if not waiting and (key := _cut_short(context.instance, subject)):
            return _next_try(context.instance, subject, key)
        return dg.SkipReason(" ".join(said) or "No new file.")

    return evaluate


def _still(
    context: dg.SensorEvaluationContext, run: Run, waiting: dict[str, Pending], said: list[str]
) -> dict[str, str]:
    """The keys of the tables that can be updated. The cursor has the files that were being written at the last tick.

    A table waits for such a file. But where it is another file each time, there will never be a quiet moment.
    """
    if any(one.changing for one in waiting.values()):
        time.sleep(QUIET_SECONDS)
    before, changing, ready = json.loads(context.cursor or "{}"), {}, {}
    for name, one in waiting.items():
        if names := changed_since(run, run.project.tables[name], one) if one.changing else []:
            changing[name] = list(map(digest, names))
        is_a_stream = name in before and set(before[name]).isdisjoint(changing.get(name, ()))
        if not names or (is_a_stream and one.count > len(names)):
            ready[name] = one.key
        else:
            said.append(f"{names[0]} is still being written. If it always grows, pass growing=True to dq.ingest.")
    context.update_cursor(json.dumps(changing))
    return ready


def replay_sensor(project: Project, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=prefixed(project, "replay_quarantine"),
        job=job,
        minimum_interval_seconds=project.sensor_interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Launches a replay when a quarantine crosses its threshold, or what judged its rows changes.",
    )
    def evaluate(context: dg.SensorEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        # The code server may be older than the rules, and a run would use today's.
        run, instance = Run.start(load_project(project.root)), context.instance
        requests: list[dg.RunRequest | dg.SkipReason] = []
        skipped = []
        for table in run.project.stored:
            if not is_watched(table) or table.name not in project.tables:
                continue
            if _is_under_way(instance, table.name):
                skipped.append(f"A run for {table.name} is under way.")
                continue
            try:
                due = replay_due(run, table, datetime.now(UTC))
            except Busy:
                skipped.append(f"{table.name}, or a table above it, is being updated.")
                continue
            except (DqError, OSError) as error:
                skipped.append(_passed_over(context, table.name, error))
                continue
            key = due.key if due else _cut_short(instance, table.name)
            if key is None or (due is None and project.is_scheduled):
                continue
            answer = _next_try(instance, table.name, key, **_replay_of(project, table.name, due))
            if isinstance(answer, dg.RunRequest):
                context.log.info(f"Replaying {table.name}: {due.reason if due else 'the last run was cut short'}.")
                requests.append(answer)
            else:
                skipped.append(str(answer.skip_message))
        yield from requests or [dg.SkipReason(" ".join(skipped) or "No quarantine is due for a replay.")]

    return evaluate


def changes_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(
        name=prefixed(project, "changes"),
        minimum_interval_seconds=project.sensor_interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Records the tables that have changed or fallen behind unknown to Dagster. It launches no run.",
    )
    def evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        fail_abandoned_commands(context.instance, internals.home_of(context.instance))
        if project.hooks:
            # For the events of jobs that update nothing. The code server may be older than the hooks.
            with suppress(DqError):
                call_hooks(Run.start(load_project(project.root)), context.log.warning)
        reporter, before = Reporter(context.instance, Run.start(project)), json.loads(context.cursor or "{}")
        changed = reporter.differences()
        behind = _left_behind(context.instance, project, changed)
        found, reporter = changed | dict.fromkeys(behind, "behind"), replace(reporter, behind=behind)
        # A run records a table a moment after its commit, so a difference counts at its second sighting.
        names = [name for name, version in found.items() if before.get(name) == version]
        events = reporter.changes(names) if names and not _is_any_busy(reporter.run) else []
        events = events or reporter.damage()
        said = f"Not as Dagster shows: {', '.join(found)}." if found else "Dagster has every table's latest change."
        return dg.SensorResult(skip_reason=said, cursor=json.dumps(found), asset_events=list(events))

    return evaluate


def _left_behind(instance: dg.DagsterInstance, project: Project, changed: dict[str, str]) -> list[str]:
    """A run that is under way may yet come to them."""
    if not tables_behind(instance, project, changed) or find_runs(instance, 1, statuses=IN_PROGRESS):
        return []
    # The code server may be older than the code that the tables were updated with.
    return tables_behind(instance, load_project(project.root), changed)


def _is_any_busy(run: Run) -> bool:
    """A tick must not wait for a long update."""
    try:
        for table in run.project.stored:
            with run.lake.lock(table.name, wait=False):
                pass
    except Busy:
        return True
    return False


def _replay_of(project: Project, name: str, due: Due | None) -> dict[str, Any]:
    """With no schedule, nothing else would take the rows downstream before the next file lands.

    If none is `due`, the replay has committed, and only that is left.
    """
    table = project.tables[name]
    tables = [table, *(() if project.is_scheduled else readers_of(project, table))]
    asked = due and due.where and {step_name("update", table): {"config": {"where": due.where, "reason": due.reason}}}
    return {
        "asset_selection": [key for one in tables for key in asset_keys(one)],
        "asset_check_keys": update_check_keys(project, tables),
        "run_config": {"ops": asked} if asked else None,
        "tags": {REPLAYED_TAG: name if due else _NO_TABLE},
    }


def _passed_over(context: dg.SensorEvaluationContext, table: str, error: Exception) -> str:
    """One table that cannot be read holds up no other."""
    context.log.warning(said := f"{table} is passed over. {error}")
    return said


def _is_under_way(instance: dg.DagsterInstance, subject: str) -> bool:
    """First fails the runs that only seem to be."""
    tags = {_SUBJECT_TAG: subject}
    fail_abandoned_launches(instance, LAUNCH_SECONDS, tags)
    for run in find_runs(instance, tags=tags, statuses=[dg.DagsterRunStatus.NOT_STARTED]):
        # The tick that made it would have submitted it, and a sensor's ticks do not overlap.
        if not run.parent_run_id:
            fail_run(instance, run.run_id)
    return bool(find_runs(instance, 1, tags=tags, statuses=_UNDER_WAY))


def _cut_short(instance: dg.DagsterInstance, subject: str) -> str | None:
    """The key of the latest run, if that may have committed its first tables and never come to the others."""
    for run in find_runs(instance, 1, tags={_SUBJECT_TAG: subject}):
        if was_cut_short(run) and _failed_tries(_tries(instance, subject, run.tags[_KEY_TAG])) < TRIES:
            return run.tags[_KEY_TAG]
    return None


def _next_try(instance: dg.DagsterInstance, subject: str, key: str, **request: Any) -> dg.RunRequest | dg.SkipReason:
    """Work is due only while it has not committed, so an earlier run with the same key must have failed first."""
    earlier = _tries(instance, subject, key)
    if _failed_tries(earlier) >= TRIES:
        return dg.SkipReason(
            f"{TRIES} runs for {subject} did not commit. Nothing more is launched until something changes."
        )
    tags = {_SUBJECT_TAG: subject, _KEY_TAG: key} | request.pop("tags", {})
    return dg.RunRequest(run_key=f"{subject}:{key}:{earlier[0].run_id if earlier else 'first'}", tags=tags, **request)


def _tries(instance: dg.DagsterInstance, subject: str, key: str) -> list[dg.DagsterRun]:
    """The latest first."""
    return find_runs(instance, tags={_SUBJECT_TAG: subject, _KEY_TAG: key})


def _failed_tries(runs: list[dg.DagsterRun]) -> int:
    return sum(not was_interrupted(run) for run in runs)
