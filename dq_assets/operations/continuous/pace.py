"""How often to look for a change, so that looking takes only a small share of a core."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_REST = 50
"""A look is followed by this many times its processor time."""


class Pace:
    def __init__(self, seconds: float, peers: int = 1) -> None:
        """`seconds` is the least time between two looks. All the `peers` together get the one share."""
        self._seconds, self._peers = seconds, peers
        self._next = self._last_cost = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def hurry(self) -> None:
        self._next = 0

    def rest(self, seconds: float) -> None:
        self._next = max(self._next, time.monotonic() + seconds)

    @contextmanager
    def looking(self) -> Iterator[None]:
        """One slow look, as when garbage was collected in it, does not slow the pace."""
        start = time.thread_time()
        try:
            yield
        finally:
            cost = time.thread_time() - start
            self.rest(max(self._seconds, min(cost, self._last_cost) * _REST * self._peers))
            self._last_cost = cost
