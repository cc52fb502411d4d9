"""Rows for the system tables."""

import getpass
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Table
from dq_assets.spec.text import to_json
from dq_assets.storage.state import Counts, Verdict

Row = dict[str, Any]


def batch_row(run: Run, table: Table | str, batch: int | None, **columns: Any) -> Row:
    name = table if isinstance(table, str) else table.name
    return {"table_name": name, "batch": batch, "run_id": run.id, "timestamp": datetime.now(UTC), **columns}


def event(
    run: Run,
    table: Table,
    batch: int,
    event_type: str,
    message: str,
    details: Row,
    level: str = "INFO",
    error: str | None = None,
) -> Row:
    row = pipeline_event(run, event_type, message, details, level, error)
    return row | {"origin": row["origin"] | {"batch_id": batch, "flow_name": table.name, "dataset_name": table.name}}


def pipeline_event(
    run: Run, event_type: str, message: str, details: Row, level: str = "INFO", error: str | None = None
) -> Row:
    """One that is about no table."""
    return {
        "id": str(uuid.uuid4()),
        "sequence": time.time_ns() // 1000,
        "origin": {"pipeline_name": run.project.name, "update_id": run.id},
        "timestamp": datetime.now(UTC),
        "message": message,
        "level": level,
        "error": error,
        "details": to_json({event_type: details}),
        "event_type": event_type,
    }


def progress_events(
    run: Run,
    table: Table,
    kind: str,
    flows: Mapping[str, Counts],
    verdict: Verdict,
    error: str | None = None,
    deleted: int = 0,
) -> Iterator[Row]:
    """One for each flow. The first has the rows that the batch `deleted`, which belong to none."""
    for at, (flow, counts) in enumerate(flows.items()):
        expectations = [
            {"name": rule.name, "dataset": table.name, "passed_records": rule.passed, "failed_records": rule.failed}
            for rule in verdict.by_flow.get(flow, verdict.rules)
        ]
        quality = {
            "dropped_records": counts.dropped,
            "quarantined_records": counts.quarantined,
            "expectations": expectations,
        }
        metrics = {"num_output_rows": counts.written}
        if table.keys:
            metrics |= {"num_upserted_rows": counts.written, "num_deleted_rows": 0 if at else deleted}
        details = {
            "status": "FAILED" if error else "COMPLETED",
            "kind": kind,
            "metrics": metrics,
            "data_quality": quality,
        }
        ending = "failed" if error else f"wrote {counts.written} of {counts.rows_in} rows"
        message = f"The {kind} of {table.name} {ending}{'' if flow == table.name else f' from the flow {flow}'}."
        row = event(run, table, verdict.batch, "flow_progress", message, details, "ERROR" if error else "INFO", error)
        yield row | {"origin": row["origin"] | {"flow_name": flow}}


def schema_event(run: Run, table: Table, verdict: Verdict) -> Row:
    new, changes = verdict.new_columns, verdict.schema_changes
    message = " ".join([f"{table.name} met new columns: {', '.join(new)}." if new else f"{table.name}:", *changes])
    details = {"new_columns": new, "on_new_columns": table.on_new_columns, "changes": changes}
    return event(run, table, verdict.batch, "schema_change", message, details, "WARN")


def metric_rows(run: Run, table: Table, kind: str, verdict: Verdict, committed: bool) -> list[Row]:
    shared = batch_row(run, table, verdict.batch, kind=kind, committed=committed, **judged_by(verdict))
    return [
        {**shared, **rule.model_dump(exclude={"sample", "note"}), "failure_rate": rule.failure_rate, "flow": flow}
        for flow, rules in (verdict.by_flow or {table.name: verdict.rules}).items()
        for rule in rules
    ]


def judged_by(verdict: Verdict) -> Row:
    return {"rule_set": verdict.rule_set, "rules_version": verdict.rules_version}


def user_of(run: Run) -> str:
    try:
        return run.user or os.environ.get("DQ_USER") or getpass.getuser()
    except (OSError, KeyError):
        return "unknown"


def audit_row(
    run: Run, table: Table | str, batch: int | None, action: str, reason: str | None, details: object, **states: object
) -> Row:
    """`states` are `before` and `after`."""
    texts = {name: to_json(value) for name, value in {"details": details, **states}.items()}
    return batch_row(run, table, batch, user=user_of(run), action=action, reason=reason, **texts)
