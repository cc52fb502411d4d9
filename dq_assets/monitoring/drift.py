"""Whether the latest whole window of a profile has drifted, and by more than that column usually does."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from dq_assets.monitoring.findings import Finding, Health, Point, Watch
from dq_assets.monitoring.monitored_table import Watched
from dq_assets.monitoring.profiling.distances import SIGNIFICANT_JS, SIGNIFICANT_PSI
from dq_assets.monitoring.profiling.slices import BASELINE, TABLE, judged_rows
from dq_assets.storage.system_tables import DRIFT_METRICS, PROFILE_METRICS

_COLUMNS = [
    "window",
    "drift_type",
    "column_name",
    "population_stability_index",
    "js_distance",
    "drifted",
]
_REMEMBERED, _FEWEST_WINDOWS = 28, 7
_QUIET_END = timedelta(hours=12)
"""A window that is over counts as whole although its last hours, up to this many, have brought nothing yet."""


def judge_drift(watched: Watched, at: datetime, end: int) -> list[Finding]:
    """Of the whole table, at its first granularity. Its rows are in up to the hour `end`."""
    monitor, series = watched.monitor, defaultdict(list)
    whole_by = at + timedelta(seconds=1)
    whole_by = min(whole_by, watched.clock.start_of(end) + _QUIET_END) if monitor.timestamp else whole_by
    lake, judged = watched.run.lake, judged_rows(monitor)
    windows = lake.read_system(PROFILE_METRICS, watched.name, ["window"], f"{judged} AND column_name = '{TABLE}'")
    latest = max((one["end"] for one in windows["window"].to_pylist() if one["end"] <= whole_by), default=None)
    where = f"{judged} AND drifted IS NOT NULL" + f" AND drift_type <> '{BASELINE}'" * (not monitor.baseline)
    rows = lake.read_system(DRIFT_METRICS, watched.name, _COLUMNS, where).to_pylist()
    for row in sorted(rows, key=lambda row: row["window"]["end"]):
        if latest and row["window"]["end"] <= latest:
            series[row["drift_type"] == BASELINE, row["column_name"]].append(row)
    return [_finding(watched, own) for _, own in sorted(series.items()) if own[-1]["window"]["end"] == latest]


def _finding(watched: Watched, rows: list[dict[str, Any]]) -> Finding:
    rows, monitor = rows[-2 * _REMEMBERED :], watched.monitor
    column, is_baseline = rows[-1]["column_name"], rows[-1]["drift_type"] == BASELINE
    is_number = rows[-1]["population_stability_index"] is not None
    key, name, least = (
        ("population_stability_index", "stability index", SIGNIFICANT_PSI)
        if is_number
        else ("js_distance", "JS distance", SIGNIFICANT_JS)
    )
    sizes, past = [row[key] or 0.0 for row in rows], list[Point]()
    for at, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        earlier = [] if is_baseline else [one.observed for one in past if not one.is_alarm][-_REMEMBERED:]
        is_learned = len(earlier) >= _FEWEST_WINDOWS
        # An index grows with the square of a shift, and a distance with the shift.
        high = max(least, float(np.quantile(earlier, 0.9)) * (3 if is_number else 1.7)) if is_learned else least
        if monitor.timestamp and not is_baseline and at < _FEWEST_WINDOWS:
            past.append(Point(at=row["window"]["end"], observed=size))
        else:
            usual, is_alarm = float(np.median(earlier)) if is_learned else 0, row["drifted"] and size >= high
            past.append(
                Point(at=row["window"]["end"], observed=size, expected=usual, low=0, high=high, is_alarm=is_alarm)
            )
    point = past[-1]
    other = monitor.baseline if is_baseline else "the window before" if monitor.timestamp else "the snapshot before"
    when = f" in the {monitor.granularity[0][2:]} to {watched.clock.spoken(point.at)}" if monitor.timestamp else ""
    verb = "has drifted" if point.is_alarm else "has not drifted"
    message = f'"{column}" {verb} from {other}{when}: its {name} is {point.observed:.2f}'
    message += f", and the limit {point.high:.2f}." if point.high else "."
    return Finding(
        check=Watch.DRIFT,
        status=Health.TRAINING if point.high is None else Health.UNHEALTHY if point.is_alarm else Health.HEALTHY,
        message=message if point.high else f"It needs {_FEWEST_WINDOWS + 2} windows to learn how much they differ.",
        subject=f"{column} against {other}" if is_baseline else column,
        column=column,
        point=point,
        past=past[-_REMEMBERED:],
    )
