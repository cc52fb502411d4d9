"""The events that open and close an update, which is one run's work on some tables."""

from collections.abc import Iterator, Sequence
from typing import Literal

from dq_assets.pipeline.records.events import Row, pipeline_event, user_of
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Kind, Table

Cause = Literal["USER_ACTION", "API_CALL", "JOB_TASK"]
State = Literal["RUNNING", "STOPPING", "COMPLETED", "FAILED", "CANCELED"]


def opening_events(
    run: Run, tables: Sequence[Table], cause: Cause, full_refresh: bool, is_continuous: bool
) -> Iterator[Row]:
    project, names = run.project, [table.name for table in tables]
    if cause == "USER_ACTION":
        action = {"action": "START", "user_name": user_of(run)}
        yield pipeline_event(run, "user_action", f"{action['user_name']} started an update.", action)
    is_whole = len(tables) == len(project.stored)
    details = {
        "cause": cause,
        "full_refresh": full_refresh and is_whole,
        "refresh_selection": [] if is_whole or full_refresh else names,
        "full_refresh_selection": names if full_refresh and not is_whole else [],
        "config": {"id": project.name, "name": project.name, "continuous": is_continuous},
    }
    yield pipeline_event(run, "create_update", f"The update {run.id} has started.", details)
    views = project.views(name for table in tables for name in table.reads)
    for table in (*views, *tables):
        yield from _definitions(run, table)
    yield state_event(run, "RUNNING")


def state_event(run: Run, state: State, error: str | None = None) -> Row:
    level = "ERROR" if state == "FAILED" else "INFO"
    return pipeline_event(run, "update_progress", f"The update {run.id} is {state}.", {"state": state}, level, error)


def _definitions(run: Run, table: Table) -> Iterator[Row]:
    """One for each flow. They have neither its query nor its source, which may quote a secret."""
    flows = [(flow.name, flow.reads, flow.once) for flow in table.flows] or [(table.name, table.queried, False)]
    for flow, reads, once in flows:
        details = {
            "output_dataset": table.name,
            "input_datasets": [{"name": name} for name in reads],
            "flow_type": _flow_type(table),
            "comment": table.comment,
            "once": once,
        }
        row = pipeline_event(run, "flow_definition", f"The flow {flow} writes {table.name}.", details)
        yield row | {"origin": row["origin"] | {"flow_name": flow, "dataset_name": table.name}}


def _flow_type(table: Table) -> str:
    if table.kind in (Kind.TEMPORARY, Kind.MATERIALIZED):
        return "VIEW" if table.kind is Kind.TEMPORARY else "MATERIALIZED_VIEW"
    return "SNAPSHOT_CHANGE" if table.is_from_snapshots else "CHANGE" if table.keys else "APPEND"
