"""An examination as a row of system.table_results."""

from datetime import UTC, datetime, timedelta
from typing import Any

from dq_assets.monitoring.causes import explained
from dq_assets.monitoring.findings import DEADLINE, Examination, Finding, Health, Watch, worst


def result_row(found: Examination) -> dict[str, Any]:
    schema, _, table = found.table.partition(".")
    window = found.window and dict(zip(("start", "end"), found.window, strict=True))
    drift, impact = found.of(Watch.DRIFT), found.downstream if found.status is Health.UNHEALTHY else []
    return {
        "event_time": found.at,
        "schema_name": schema,
        "table_name": table,
        "full_name": found.table,
        "status": found.status.title(),
        "message": " ".join(filter(None, [*found.messages, explained(found.cause, found.table)])) or None,
        "freshness": _freshness(found.of(Watch.FRESHNESS)),
        "completeness": next(({**_band(one), "window": window} for one in found.of(Watch.COMPLETENESS)), None),
        "percent_null": [{"column_name": one.column, **_band(one)} for one in found.of(Watch.PERCENT_NULL)],
        "slices": [{"slice_key": one.column, "slice_value": one.value, **_band(one)} for one in found.of(Watch.SLICES)],
        "drift": (status := worst(drift))
        and {"status": status.title(), "columns": sorted({one.column for one in drift if one.is_alarm and one.column})},
        "downstream_impact": {"num_downstream_tables": len(impact), "tables": impact},
        "root_cause_analysis": found.cause and found.cause.model_dump(exclude={"reason"}),
        "run_id": found.run_id,
        "computed_at": datetime.now(UTC),
    }


def _band(finding: Finding) -> dict[str, Any]:
    point = finding.point
    values = (point.observed, point.expected, point.low, point.high) if point else ()
    names = ("last_value", "predicted_value", "min_predicted_value", "max_predicted_value")
    return {"status": finding.status.title(), **dict(zip(names, values, strict=False))}


def _freshness(findings: list[Finding]) -> dict[str, Any] | None:
    if (status := worst(findings)) is None:
        return None
    row: dict[str, Any] = {"status": status.title()}
    for finding in reversed(findings):
        if point := finding.point:
            hours = {"last_value": 0, "predicted_value": point.expected}
            hours["deadline" if finding.subject == DEADLINE else "max_predicted_value"] = point.high
            row |= {name: point.at + timedelta(hours=one) for name, one in hours.items() if one is not None}
    return row
