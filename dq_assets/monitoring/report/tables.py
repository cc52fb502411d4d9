"""What the report says of one table."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from dq_assets.monitoring.findings import Examination, Finding, Health, Watch
from dq_assets.monitoring.profiling.slices import TABLE, judged_rows
from dq_assets.monitoring.report.charts import PALETTE
from dq_assets.pipeline.records.events import Row
from dq_assets.pipeline.records.ledger import read_batches
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.summary import Summary, summarize
from dq_assets.spec.monitors import Monitor
from dq_assets.spec.sensitive import Sensitive
from dq_assets.spec.tables import Kind, Table
from dq_assets.status.tables import TableStatus
from dq_assets.storage.monitor_tables import OF_VALUES
from dq_assets.storage.state import Counts
from dq_assets.storage.system_tables import DRIFT_METRICS, METRICS, PROFILE_METRICS

_MOST_POINTS, _MOST_CHARTS = 60, 6


@dataclass
class Rates:
    labels: list[str] = field(default_factory=list)
    series: list[tuple[str, list[float | None]]] = field(default_factory=list)
    """Of the rules that failed most."""
    rules: list[Row] = field(default_factory=list)


@dataclass
class Section:
    monitor: Monitor
    found: Examination
    table: Table | None = None
    status: TableStatus | None = None
    flow: dict[str, int] = field(default_factory=dict)
    rates: Rates = field(default_factory=Rates)
    held: Summary = field(default_factory=Summary)
    profile: list[Row] = field(default_factory=list)
    """The columns of its latest window, each with its `drifts`. The first is that of the whole table."""

    @property
    def name(self) -> str:
        return self.monitor.table

    @property
    def state(self) -> str:
        if self.status and self.status.gate and self.status.gate.is_closed:
            return "gate closed"
        is_waiting = self.status and self.status.blocked_by and self.found.status is not Health.UNHEALTHY
        return "blocked" if is_waiting else self.found.status.value

    @property
    def charted(self) -> list[Finding]:
        """Volume and freshness always, and whatever else alarms."""
        always = [*self.found.of(Watch.COMPLETENESS), *self.found.of(Watch.FRESHNESS)]
        others = [one for one in self.found.findings if (one.is_alarm or one.is_dismissed) and one not in always]
        return [one for one in [*always, *others[:_MOST_CHARTS]] if len(one.past) > 1]


def section_of(run: Run, monitor: Monitor, found: Examination, status: TableStatus | None) -> Section:
    section = Section(monitor, found, run.project.tables.get(monitor.table), status)
    if table := section.table:
        section.flow, section.rates, section.held = _flow(run, table), _rates(run, table), summarize(run, table)
    if monitor.profile:
        section.profile = _profile(run, monitor)
    return section


def _flow(run: Run, table: Table) -> dict[str, int]:
    """Since it was last built from nothing; of a view, in its latest refresh."""
    lines = read_batches(run.lake, table)
    judging = [line for line in lines if line["kind"] in ("update", "refresh", "replay")]
    if not judging:
        return {}
    own = (
        judging[-1:]
        if table.kind is Kind.MATERIALIZED
        else [one for one in judging if one["generation"] == lines[-1]["generation"]]
    )
    replays = [] if table.kind is Kind.MATERIALIZED else [line for line in own if line["kind"] == "replay"]
    flow = {name: sum(line[name] for line in own if line not in replays) for name in Counts.model_fields}
    return flow | {"replayed": sum(line["written"] for line in replays), "batches": len(own) - len(replays)}


def _rates(run: Run, table: Table) -> Rates:
    """By day or, while there are few days, by batch. A replay judges only rows that failed before."""
    zone, where = ZoneInfo(run.project.timezone), "kind <> 'replay' AND passed + failed > 0"
    order = [(name, "ascending") for name in ("batch", "committed", "timestamp")]
    lines = run.lake.read_system(METRICS, table.name, where=where).sort_by(order).to_pylist()
    # A batch that failed is judged again by each run, and counts as it was judged last.
    lines = list({(line["batch"], line["flow"], line["name"]): line for line in lines}.values())
    is_by_day = len({line["timestamp"].astimezone(zone).date() for line in lines}) >= 3
    sums: dict[str, dict[Any, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    labels, actions = dict[Any, str](), dict[str, str]()
    for line in lines:
        day = line["timestamp"].astimezone(zone).date()
        key, actions[line["name"]] = day if is_by_day else line["batch"], line["action"]
        labels[key] = f"{day.day} {day:%b}" if is_by_day else f"batch {key}"
        sums[line["name"]][key][0] += line["failed"]
        sums[line["name"]][key][1] += line["failed"] + line["passed"]
    keys, rules = sorted(labels)[-_MOST_POINTS:], list[Row]()
    for name, own in sums.items():
        failed, judged = (sum(pair[side] for pair in own.values()) for side in (0, 1))
        values = [100 * own[key][0] / own[key][1] if key in own else None for key in keys]
        rules.append(
            {"name": name, "action": actions[name], "failed": failed, "rate": 100 * failed / judged, "values": values}
        )
    rules.sort(key=lambda rule: -rule["failed"])
    series = [(rule["name"], rule["values"]) for rule in rules if rule["failed"]][: len(PALETTE)]
    return Rates([labels[key] for key in keys], series, rules)


def _profile(run: Run, monitor: Monitor) -> list[Row]:
    where = judged_rows(monitor)
    windows = run.lake.read_system(
        PROFILE_METRICS, monitor.table, ["window_id", "window"], f"{where} AND column_name = '{TABLE}'"
    )
    begun = [one for one in windows.to_pylist() if one["window"]["start"] <= datetime.now(UTC)] or windows.to_pylist()
    if not begun:
        return []
    where += f" AND window_id = '{max(one['window_id'] for one in begun)}'"
    drifts = run.lake.read_system(DRIFT_METRICS, monitor.table, where=where).to_pylist()
    rows = run.lake.read_system(PROFILE_METRICS, monitor.table, where=where).sort_by("computed_at").to_pylist()
    # A column may have become sensitive since.
    sensitive = run.project.sensitive.get(monitor.table, Sensitive())
    rows = [row | dict.fromkeys(OF_VALUES if row["column_name"] in sensitive else ()) for row in rows]
    return [row | {"drifts": [one for one in drifts if one["column_name"] == row["column_name"]]} for row in rows]
