"""Keeping Dagster's daemon going when the clock is set back.

It times its sensors and its queue by the clock, so both would stand still until that had caught up.
"""

import time

from dagster import DagsterInstance

from dq_assets.orchestration import internals

_TOLERANCE_SECONDS = 10


class ClockWatch:
    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def has_gone_back(self) -> bool:
        """At any time since this was made, and without catching up again."""
        offset = time.time() - time.monotonic()
        self._offset = max(self._offset, offset)
        return offset < self._offset - _TOLERANCE_SECONDS


def forget_future_ticks(instance: DagsterInstance) -> None:
    """A sensor is next evaluated an interval after the time of its last tick, which the instance keeps."""
    internals.forget_ticks_after(instance, time.time() + _TOLERANCE_SECONDS)
