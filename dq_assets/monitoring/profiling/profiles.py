"""Bringing a table's rows in system.profile_metrics and system.drift_metrics up to date.

Each row has a fingerprint of all that it was computed from, so a window is computed again only when that has changed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import pyarrow as pa

from dq_assets.monitoring.hourly_counts import HourlyCounts
from dq_assets.monitoring.monitored_table import Watched
from dq_assets.monitoring.profiling.baselines import read_baseline, without_values
from dq_assets.monitoring.profiling.distances import compare
from dq_assets.monitoring.profiling.slices import BASELINE, CONSECUTIVE, TABLE, WHOLE_ROWS, Part, Window, windows_of
from dq_assets.monitoring.profiling.stored_summaries import Kept
from dq_assets.monitoring.profiling.summaries import Summary
from dq_assets.monitoring.profiling.windows import Measured, measure
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.types import sql_name
from dq_assets.storage.delta.predicates import one_of
from dq_assets.storage.system_tables import DRIFT_METRICS, PROFILE_METRICS

_ROWS_AT_ONCE, _WINDOWS_AT_ONCE = 5_000_000, 400


def update_profile(watched: Watched, hourly: HourlyCounts) -> int:
    """Gives the number of windows that were computed."""
    monitor = watched.monitor
    options = [
        getattr(monitor, name) for name in ("timestamp", "slices", "prediction", "label", "model_id", "problem_type")
    ]
    columns = [str(watched.schema.field(name)) for name in watched.columns]
    definition = digest(options, dict(monitor.metrics), columns, sorted(watched.masked), watched.clock.zone)
    profile = _Profile(watched, definition, read_baseline(watched))
    profile.drop_other_series()
    if not monitor.timestamp:
        return profile.take_snapshot()
    return sum(profile.update_series(windows_of(hourly, one, watched.clock), one) for one in monitor.granularity)


@dataclass
class _Profile:
    watched: Watched
    definition: str
    baseline: Kept | None
    _rows: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: {DRIFT_METRICS: [], PROFILE_METRICS: []})

    def drop_other_series(self) -> None:
        """Those of a granularity that is no longer declared would never be brought up to date."""
        lake, monitor = self.watched.run.lake, self.watched.monitor
        declared = one_of("granularity", monitor.granularity if monitor.timestamp else ())
        others = f"granularity IS NOT NULL AND NOT ({declared})"
        if lake.read_system(PROFILE_METRICS, monitor.table, ["window_id"], others).num_rows:
            for name in self._rows:
                lake.keep(name, [], f"table_name = '{monitor.table}' AND {others}")

    def take_snapshot(self) -> int:
        watched, now = self.watched, datetime.now(UTC)
        fingerprint = digest(self.definition, watched.fingerprint, self.baseline and self.baseline.fingerprint)
        stored = self._fingerprints(PROFILE_METRICS, None)
        if stored and stored[max(stored)] == fingerprint:
            return 0
        before, window, kept = Kept.load(watched.memory, "snapshot"), Window(None, now, now), Kept(fingerprint, now)
        for one in measure(watched, [window]):
            self._add(PROFILE_METRICS, one, fingerprint, one.summary.statistics)
            if before and before.at:
                earlier = before.summaries.get((one.part, one.column.lower()))
                self._compare(one, fingerprint, earlier, Window(None, before.at, before.at))
            self._compare_with_baseline(one, fingerprint)
            kept.add(
                one.part, one.column, without_values(one.summary) if one.column in watched.sensitive else one.summary
            )
        self._write({name: [window.id] for name in self._rows})
        kept.save(watched.memory, "snapshot")
        return 1

    def update_series(self, windows: list[Window], granularity: str) -> int:
        previous = {later.id: earlier for earlier, later in pairwise(windows)}
        own = {one.id: digest(self.definition, one.content) for one in windows}
        compared = {
            id: digest(
                fingerprint,
                (earlier := previous.get(id)) and (earlier.id, own[earlier.id]),
                self.baseline and self.baseline.fingerprint,
            )
            for id, fingerprint in own.items()
            if id in previous or self.baseline
        }
        fingerprints, due = {PROFILE_METRICS: own, DRIFT_METRICS: compared}, dict[str, set[str]]()
        for name, wanted in fingerprints.items():
            stored = self._fingerprints(name, granularity)
            due[name] = {id for id, fingerprint in wanted.items() if stored.get(id) != fingerprint}
            self._write({name: sorted(stored.keys() - wanted.keys())})
        for chunk in _chunks([one for one in windows if any(one.id in ids for ids in due.values())]):
            ids = {name: [one.id for one in chunk if one.id in due[name]] for name in self._rows}
            needed = {*chunk, *(previous[id] for id in ids[DRIFT_METRICS] if id in previous)}
            self._compute(
                sorted(needed, key=lambda one: one.start),
                previous,
                {name: {id: fingerprints[name][id] for id in ids[name]} for name in ids},
            )
            self._write(ids)
        return len(due[PROFILE_METRICS])

    def _compute(
        self, windows: list[Window], previous: Mapping[str, Window], fingerprints: Mapping[str, Mapping[str, str]]
    ) -> None:
        latest: dict[tuple[str, Part], Measured] = {}
        for one in measure(self.watched, windows):
            if latest and next(iter(latest))[0] != one.column:
                latest = {}
            if fingerprint := fingerprints[PROFILE_METRICS].get(one.window.id):
                self._add(PROFILE_METRICS, one, fingerprint, one.summary.statistics)
            if fingerprint := fingerprints[DRIFT_METRICS].get(one.window.id):
                if (earlier := latest.get((one.column, one.part))) and earlier.window is previous.get(one.window.id):
                    self._compare(one, fingerprint, earlier.summary, earlier.window)
                self._compare_with_baseline(one, fingerprint)
            latest[one.column, one.part] = one

    def _compare_with_baseline(self, one: Measured, fingerprint: str) -> None:
        if self.baseline:
            self._compare(
                one,
                fingerprint,
                self.baseline.summaries.get((one.part._replace(model_id=None), one.column.lower())),
                None,
            )

    def _compare(self, one: Measured, fingerprint: str, other: Summary | None, window: Window | None) -> None:
        """With no window, `other` is of the baseline."""
        if other is None:
            return
        watched, monitor = self.watched, self.watched.monitor
        is_whole_number = one.column != TABLE and pa.types.is_integer(watched.schema.field(one.column).type)
        found = compare(one.summary, other, one.column if is_whole_number else None)
        table = watched.run.project.tables.get(watched.name)
        if one.column.lower() in {
            name.lower() for name in (*(table.keys if table else ()), monitor.timestamp or "", monitor.model_id or "")
        }:
            found["drifted"] = None
        now, before = (summary.statistics.get("custom_metrics") or {} for summary in (one.summary, other))
        deltas = {name: value - before[name] for name, value in now.items() if None not in (value, before.get(name))}
        about = {"window_cmp": window and window.bounds, "drift_type": CONSECUTIVE if window else BASELINE}
        self._add(DRIFT_METRICS, one, fingerprint, {**found, **about, "custom_metric_deltas": deltas or None})

    def _add(self, name: str, one: Measured, fingerprint: str, values: Mapping[str, Any]) -> None:
        watched, window = self.watched, one.window
        self._rows[name].append(
            {
                "table_name": watched.name,
                "window": window.bounds,
                "granularity": window.granularity,
                **one.part._asdict(),
                "column_name": one.column,
                "data_type": None if one.column == TABLE else sql_name(watched.schema.field(one.column).type),
                **values,
                "profile_type": watched.monitor.profile_type,
                "window_id": window.id,
                "stamp": fingerprint,
                "run_id": watched.run.id,
                "computed_at": datetime.now(UTC),
            }
        )

    def _fingerprints(self, name: str, granularity: str | None) -> dict[str, str]:
        which = one_of("granularity", [granularity]) if granularity else "granularity IS NULL"
        where = f"{WHOLE_ROWS} AND column_name = '{TABLE}' AND {which}"
        rows = self.watched.run.lake.read_system(name, self.watched.name, ["window_id", "stamp"], where)
        return dict(zip(*(column.to_pylist() for column in rows.columns), strict=True))

    def _write(self, ids: Mapping[str, Sequence[str]]) -> None:
        """The rows that were added take the place of those windows'."""
        for name, own in ids.items():
            if own:
                where = f"table_name = '{self.watched.name}' AND {one_of('window_id', own)}"
                self.watched.run.lake.keep(name, self._rows[name], where)
                self._rows[name] = []


def _chunks(windows: list[Window]) -> Iterator[list[Window]]:
    chunk: list[Window] = []
    for window in windows:
        if chunk and (sum(one.rows for one in chunk) + window.rows > _ROWS_AT_ONCE or len(chunk) == _WINDOWS_AT_ONCE):
            yield chunk
            chunk = []
        chunk.append(window)
    if chunk:
        yield chunk
