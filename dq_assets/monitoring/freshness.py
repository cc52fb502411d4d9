"""Whether a table is late, by its own rhythm and by its declared deadline."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from dq_assets.monitoring.clock import HOUR
from dq_assets.monitoring.evidence import Evidence
from dq_assets.monitoring.findings import DEADLINE, Finding, Health, Point, Watch
from dq_assets.monitoring.learning.baseline import MEMORY_DAYS, TRAINING_DAYS
from dq_assets.monitoring.learning.rhythm import learn_rhythm
from dq_assets.spec.durations import spoken
from dq_assets.spec.monitors import Deadline

_DAY = 24 * HOUR
_UNLIKELY = 8
"""Where this many rows are expected, chance gives none once in 3,000 times."""


def judge_freshness(evidence: Evidence, at: datetime, end: int) -> list[Finding]:
    """Until the arrivals show a rhythm, that of the timestamps stands in. Those are due only up to the hour `end`."""
    clock, deadline = evidence.clock, evidence.monitor.deadline
    now = clock.seconds(at)
    came = evidence.arrival_times[evidence.arrival_times <= now]
    dated = (evidence.volume[0][evidence.volume[0] < end] + 1) * HOUR if evidence.measure == "dated" else came[:0]
    learned = _learned(evidence, came, now, is_dated=False)
    if learned.status is Health.TRAINING and len(dated):
        # By whole days, for the hour of a day's last row varies far more than that of a load.
        days = np.unique((dated - HOUR) // _DAY) * _DAY
        learned = _learned(evidence, days, min(end * HOUR, now + 1) // _DAY * _DAY, is_dated=True)
    latest = came if len(came) else dated
    if deadline is None or not len(latest):
        return [learned]
    return [learned, _by_deadline(evidence, deadline, clock.moment(min(latest[-1], now)), at)]


def _learned(evidence: Evidence, times: np.ndarray, now: float, is_dated: bool) -> Finding:
    clock, rhythm = evidence.clock, learn_rhythm(times)
    if rhythm is None:
        message = f"It needs {TRAINING_DAYS} days of arrivals to learn their rhythm."
        waited = [Point(at=clock.moment(last), observed=max(now - last, 0) / HOUR) for last in times[-1:].tolist()]
        return Finding(check=Watch.FRESHNESS, status=Health.TRAINING, message=message, point=next(iter(waited), None))
    waits = np.maximum(np.diff(np.append(rhythm.times, now)), 0)
    allowed = rhythm.allowed + (_days_by_chance(evidence, now) * _DAY if is_dated else 0)
    past = [
        Point(
            at=clock.moment(at),
            observed=wait / HOUR,
            expected=usual / HOUR,
            low=0,
            high=most / HOUR,
            is_alarm=wait > most,
        )
        for at, wait, usual, most in list(zip(rhythm.times, waits, rhythm.expected, allowed, strict=True))[
            -MEMORY_DAYS:
        ]
    ]
    point = past[-1]
    last, due = clock.spoken(point.at), clock.spoken(clock.moment(rhythm.times[-1] + allowed[-1]))
    if is_dated:
        next_day = clock.spoken(clock.moment(rhythm.times[-1] + rhythm.expected[-1]))[:-6]
        message = f"Its newest rows are dated {last[:-6]}"
        message = f"It is late. {message}, and it should have some of {next_day}." if point.is_alarm else f"{message}."
    elif point.is_alarm:
        message = f"It is late. Its last rows came on {last}, and more were due by {due}."
    else:
        message = f"Its last rows came on {last}. More are due by {due}."
    status = Health.UNHEALTHY if point.is_alarm else Health.HEALTHY
    return Finding(check=Watch.FRESHNESS, status=status, message=message, point=point, past=past)


def _days_by_chance(evidence: Evidence, now: float) -> int:
    """How many in a row may be empty where a day has few rows, and not always as many."""
    hours, rows = evidence.volume
    known = hours * HOUR < now
    counts = np.bincount(np.unique(hours[known] // 24, return_inverse=True)[1], rows[known])[-MEMORY_DAYS:]
    return int(_UNLIKELY / counts.mean()) if len(counts) and counts.std() > 0 else 0


def _by_deadline(evidence: Evidence, deadline: Deadline, last: datetime, at: datetime) -> Finding:
    clock, due = evidence.clock, at
    if deadline.cron:
        from croniter import croniter

        due = croniter(deadline.cron, (at + timedelta(seconds=1)).astimezone(ZoneInfo(clock.zone))).get_prev(datetime)
    is_late = last.timestamp() < due.timestamp() - deadline.window.total_seconds()
    wanted = (
        f"in the {spoken(deadline.window)} before {clock.spoken(due)}"
        if deadline.cron
        else f"every {spoken(deadline.window)}"
    )
    verb = "missed" if is_late else "meets"
    message = f"It {verb} its deadline of new rows {wanted}. The last came on {clock.spoken(last)}."
    hours = (at - last).total_seconds() / HOUR
    most = (due - last).total_seconds() / HOUR if deadline.cron else deadline.window.total_seconds() / HOUR
    return Finding(
        check=Watch.FRESHNESS,
        subject=DEADLINE,
        status=Health.UNHEALTHY if is_late else Health.HEALTHY,
        message=message,
        point=Point(at=last, observed=hours, high=most, is_alarm=is_late),
    )
