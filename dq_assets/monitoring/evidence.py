"""All that the checks know of a table, and that as one value for each day."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from dq_assets.monitoring import hourly_counts as counting
from dq_assets.monitoring.arrivals import Arrival, Ledger, foreign_arrivals, usual_manner
from dq_assets.monitoring.clock import HOUR, Clock
from dq_assets.monitoring.hourly_counts import HourlyCounts
from dq_assets.monitoring.monitored_table import Watched
from dq_assets.spec.monitors import Monitor
from dq_assets.spec.tables import Kind
from dq_assets.spec.text import some

Measure = Literal["dated", "arrived", "held"]
"""The rows of a day: those whose timestamp is in it, those that came in it, or all that the table then had."""
_APART_DAYS, _STRAY_SHARE, _EMPTY_DAYS_KEPT = 100, 0.005, 28


@dataclass(frozen=True)
class Evidence:
    monitor: Monitor
    clock: Clock
    columns: list[str]
    arrivals: list[Arrival]
    measure: Measure
    volume: tuple[np.ndarray, np.ndarray]
    """Hours in order, and their rows."""
    hourly: HourlyCounts
    are_counts_whole: bool = False
    notes: list[str] = field(default_factory=list)

    @cached_property
    def arrival_times(self) -> np.ndarray:
        """On the wall clock."""
        return np.sort(self.clock.wall(np.array([one.at for one in self.arrivals])))

    def span(self, end: int) -> tuple[int, int] | None:
        """The first and last hour with rows before `end`, but for a few strays that lie months from the rest."""
        hours, rows = (values[self.volume[0] < end] for values in self.volume)
        if not len(hours):
            return None
        runs = np.split(np.arange(len(hours)), np.flatnonzero(np.diff(hours) > _APART_DAYS * 24) + 1)
        kept = [run for run in runs if rows[run].sum() >= _STRAY_SHARE * rows.sum()] or runs
        return int(hours[kept[0][0]]), int(hours[kept[-1][-1]])


def gather(watched: Watched, ledger: Ledger) -> Evidence:
    monitor, clock = watched.monitor, watched.clock
    arrivals = foreign_arrivals(watched) if monitor.path else ledger.arrivals(watched.name)
    is_view = not monitor.path and watched.run.project.tables[watched.name].kind is Kind.MATERIALIZED
    # A view may be empty and up to date.
    known = (monitor, clock, watched.columns, [one for one in arrivals if one.is_timely or is_view])
    if monitor.timestamp:
        hourly = counting.count_by_timestamp(watched)
        return Evidence(*known, "dated", hourly.total(), hourly, notes=_untimed_notes(watched, hourly))
    manner = "overwrite" if is_view else usual_manner(arrivals)
    standing = _as_sizes([one for one in arrivals if not one.is_recalled]) if manner == "overwrite" else arrivals
    counted = ledger.sizes(watched.name) if is_view else standing
    hours = clock.wall(np.array([one.at for one in counted])) // HOUR
    order = np.argsort(hours, kind="stable")
    volume = hours[order], np.array([one.rows for one in counted], np.int64)[order]
    if manner == "append":
        return Evidence(*known, "arrived", volume, counting.count_by_arrival(watched, arrivals))
    change = watched.table.last_change if monitor.path else None
    hourly = counting.count_whole(watched, change.seconds if change else counted[-1].at if counted else time.time())
    if manner == "overwrite" and monitor.path:
        # The log does not say how many rows a delete left, and a count does.
        sizes = sorted((dict(zip(*volume, strict=True)) | dict(zip(*hourly.total(), strict=True))).items())
        volume = np.array([hour for hour, _ in sizes], np.int64), np.array([rows for _, rows in sizes], np.int64)
    return Evidence(*known, "held" if manner == "overwrite" else "arrived", volume, hourly, are_counts_whole=True)


def _as_sizes(arrivals: list[Arrival]) -> list[Arrival]:
    """Of a table that is mostly overwritten, and now and then appended to."""
    sizes: list[Arrival] = []
    for one in arrivals:
        before = sizes[-1].rows if sizes and one.manner != "overwrite" else 0
        sizes.append(Arrival(one.at, before + one.rows, one.number))
    return sizes


def _untimed_notes(watched: Watched, hourly: HourlyCounts) -> list[str]:
    untimed, timed = hourly.untimed, int(hourly.total()[1].sum())
    if untimed > timed:
        raise watched.expressions.subject("timestamp").error(
            f"gives no time for {untimed:,} of {some(untimed + timed, 'row')}.",
            fix="Name another column or, for text that "
            "is not ISO 8601, give its form, as in \"to_timestamp(sold_at, 'd/M/yyyy H:mm')\".",
        )
    return [f"Left out, for want of a timestamp: {some(untimed, 'row')}."] if untimed else []


@dataclass(frozen=True)
class Days:
    """Windows of 24 hours, each known by the hour at which it ends."""

    ends: np.ndarray

    @classmethod
    def up_to(cls, end: int, evidence: Evidence, history: int | None = counting.HISTORY_DAYS) -> "Days":
        """With a `history`, only so many days before the last rows. Whole weeks of a long silence are then cut out."""
        if (span := evidence.span(end)) is None:
            return cls(np.zeros(0, np.int64))
        last = int(evidence.volume[0][evidence.volume[0] < end][-1])
        first_back, last_back = (end - 1 - span[0]) // 24, (end - 1 - last) // 24
        back = np.arange(min(first_back, last_back + history) if history else first_back, -1, -1)
        if history and (cut := (last_back - _EMPTY_DAYS_KEPT) // 7 * 7) > 0:
            back = back[(back >= last_back) | (back < last_back - cut)]
        return cls(end - 24 * back)

    def sums(self, hours: np.ndarray, counts: np.ndarray) -> np.ndarray:
        totals = np.concatenate([[0], np.cumsum(counts)])
        return np.asarray(totals[np.searchsorted(hours, self.ends)] - totals[np.searchsorted(hours, self.ends - 24)])

    def latest(self, hours: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The last count before each end."""
        return np.asarray(np.concatenate([[0], counts])[np.searchsorted(hours, self.ends)])
