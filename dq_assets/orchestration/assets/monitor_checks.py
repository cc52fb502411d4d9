"""What the monitors found, as asset checks on each table."""

import base64
from collections.abc import Iterator
from typing import Any

import dagster as dg

from dq_assets.monitoring.causes import explained
from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.findings import Examination, Finding, Health, Watch, worst
from dq_assets.monitoring.report.charts import band_chart
from dq_assets.monitoring.state import Memory
from dq_assets.orchestration.assets.metadata import escaped, rate, rows_table
from dq_assets.orchestration.names import ACTION_TAG, asset_key, prefixed, system_key
from dq_assets.pipeline.runs import Run
from dq_assets.spec.monitors import Monitor
from dq_assets.spec.project import Project
from dq_assets.spec.rules import slug
from dq_assets.storage.system_tables import TABLE_RESULTS

_ABOUT = {
    Watch.FRESHNESS: "New rows are no later than the table's own rhythm allows, and meet any deadline.",
    Watch.COMPLETENESS: "The last 24 hours have no fewer rows than the table's own past predicts.",
    Watch.PERCENT_NULL: "No column is null more often than its own past predicts.",
    Watch.SLICES: "No slice has fewer rows than its own past predicts.",
    Watch.DRIFT: "No column's values have moved far from those of the window before, or of the baseline table.",
}
_LISTED = 50


def monitor_check_keys(project: Project) -> list[dg.AssetCheckKey]:
    return [
        dg.AssetCheckKey(asset_key(one.table), name)
        for one in project.watched
        for name in _names(project, one).values()
    ]


def monitor_check_steps(project: Project) -> list[dg.AssetChecksDefinition]:
    after = [system_key(project, TABLE_RESULTS)]
    specs = [
        dg.AssetCheckSpec(name, asset=asset_key(monitor.table), description=_ABOUT[check], additional_deps=after)
        for monitor in project.watched
        for check, name in _names(project, monitor).items()
    ]
    if not specs:
        return []

    @dg.multi_asset_check(name=prefixed(project, "monitor_checks"), specs=specs, can_subset=True)
    def step(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        from dq_assets.monitoring.runner import scan

        run, selected = Run.start(project, context.run.run_id), context.selected_asset_check_keys
        monitors = [one for one in project.watched if any(key.asset_key == asset_key(one.table) for key in selected)]
        latest = filter(None, (Memory(run.lake, monitor.table).latest for monitor in monitors))
        found = [one for one in latest if one.run_id == run.id]
        if not found and ACTION_TAG not in context.run.tags:
            # The checks were launched without the monitors' own step.
            found = list(scan(run, monitors).tables.values())
        for result in (result for one in found for result in monitor_results(project, one)):
            if result.asset_key and dg.AssetCheckKey(result.asset_key, str(result.check_name)) in selected:
                yield result

    return [step]


def monitor_results(project: Project, found: Examination) -> Iterator[dg.AssetCheckResult]:
    for check, name in ({} if found.is_excluded else _names(project, project.monitors[found.table])).items():
        findings = sorted(found.of(check), key=_least_pressing)
        is_broken = bool(found.error and check in found.unjudged and not findings)
        status = Health.ERROR if is_broken else worst(findings) or Health.TRAINING
        metadata: dict[str, Any] = {"status": status.value, "as_of": dg.MetadataValue.timestamp(found.at)}
        said = [one.message for one in findings if one.is_alarm][:3] or [one.message for one in findings[:1]]
        if status is Health.UNHEALTHY:
            said += filter(None, [explained(found.cause, found.table)])
            metadata |= {"downstream": ", ".join(found.downstream)} if found.downstream else {}
        elif is_broken:
            said = [found.error or ""]
        yield dg.AssetCheckResult(
            asset_key=asset_key(found.table),
            check_name=name,
            passed=status in (Health.HEALTHY, Health.TRAINING),
            severity=dg.AssetCheckSeverity.WARN,
            description=escaped(" ".join(said)) or "There is nothing to judge yet.",
            metadata=metadata | _numbers(findings, Clock(project.timezone)),
        )


def _names(project: Project, monitor: Monitor) -> dict[Watch, str]:
    """A user's rule keeps its name. No slug ends in an underscore."""
    table = project.tables.get(monitor.table)
    taken = {slug(one.name) for one in (*project.declared_rules(table), *project.checks_on(table))} if table else set()  # type: ignore[attr-defined]
    wanted = {Watch.SLICES: bool(monitor.slices), Watch.DRIFT: monitor.profile}
    return {check: f"{check.value}_" if check in taken else check.value for check in Watch if wanted.get(check, True)}


def _least_pressing(finding: Finding) -> tuple[bool, bool, float]:
    point = finding.point
    is_charted = bool(finding.past and point and point.high)
    nearness = point.observed / point.high if point and point.high and finding.check is not Watch.SLICES else 0
    return not finding.is_alarm, not is_charted, -nearness


def _numbers(findings: list[Finding], clock: Clock) -> dict[str, Any]:
    """The chart has no text from the data, which `dq forget` could not find in it."""
    if not findings or (point := findings[0].point) is None:
        return {}
    first, values = findings[0], point.model_dump(exclude={"at", "is_alarm"}, exclude_none=True)
    metadata: dict[str, Any] = {
        name: float(round(value)) if value >= 1000 else rate(value) for name, value in values.items()
    }
    if len(first.past) > 1:
        picture = base64.b64encode(band_chart(first, clock, is_alone=True).encode()).decode()
        metadata["chart"] = dg.MetadataValue.md(
            f"![Observed values and the expected band](data:image/svg+xml;base64,{picture})"
        )
    if first.subject:
        metadata["about"] = first.subject
    if len(findings) > 1:
        metadata["findings"] = rows_table(
            [{"about": one.subject, "status": one.status.value, "finding": one.message} for one in findings[:_LISTED]]
        )
    return metadata
