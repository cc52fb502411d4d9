"""A run of assets as one update in the event log."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from dq_assets.operations.updates import Update, logging_update
from dq_assets.orchestration import internals
from dq_assets.orchestration.names import ACTION_TAG, asset_key, prefixed, step_name
from dq_assets.orchestration.observer import Observer
from dq_assets.pipeline.runs import Request, Run
from dq_assets.spec.project import Project


def update_key(project: Project) -> str:
    return prefixed(project, "event_log")


def update_resource(project: Project, observer: Observer) -> dg.ResourceDefinition:
    """A resource lasts as long as its run, whichever steps that has and however it ends."""

    @dg.resource(description="Logs the start and the end of an update, and calls the event hooks.")
    def resource(context: dg.InitResourceContext) -> Iterator[Update]:
        def warn(problem: str) -> None:
            if context.log:
                context.log.warning(problem)
            if observer.courier:
                observer.courier.problems.append(problem)

        run = Run.start(project, context.run.run_id if context.run else None)
        try:
            with logging_update(run, warn) as update:
                yield update
                if update.is_open and context.instance:
                    _take_steps(update, context.instance)
        finally:
            # Dagster may refer to a step's resources for as long as the process lives.
            run.lake.stop_reading()

    return resource


@contextmanager
def in_update(context: dg.AssetExecutionContext, project: Project, request: Request) -> Iterator[Update]:
    """Around a table's work. A replay is no update, though the hooks get its events too."""
    update: Update = getattr(context.resources, update_key(project))
    if context.run.tags.get(ACTION_TAG) != "replay" and not update.is_open:
        keys = internals.selected_assets(context)
        tables = [table for table in update.run.project.stored if asset_key(table.name) in keys]
        is_automatic = not {"dagster/sensor_name", "dagster/schedule_name"}.isdisjoint(context.run.tags)
        update.open(tables, "API_CALL" if is_automatic else "USER_ACTION", request.full_refresh)
    try:
        yield update
    except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
        update.is_canceled = True
        raise


def _take_steps(update: Update, instance: dg.DagsterInstance) -> None:
    """A step may have crashed, or found a gate closed after its table's update went well.

    Where each step has a process, and so a resource, of its own, the last one closes the update.
    """
    statuses = internals.step_statuses(instance, update.run.id)
    for table in update.tables:
        if statuses.get(step_name("update", table)) == "FAILURE":
            update.errors.setdefault(table.name, f"The update of {table.name} stopped unexpectedly.")
        elif statuses.get(step_name("gate", table)) == "FAILURE":
            update.errors.setdefault(table.name, f"The gate of {table.name} is closed.")
    if any(statuses.get(step_name("update", table)) in (None, "IN_PROGRESS") for table in update.tables):
        if "FAILURE" in statuses.values():
            update.errors.setdefault("", "A step before it has failed.")
        update.is_open = bool(update.errors or update.is_canceled)
