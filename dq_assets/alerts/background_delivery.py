"""Delivering in the background, a thread for each destination, so that none holds up a run or another."""

import math
import threading
import time
from datetime import UTC, datetime
from typing import Self

from dq_assets.alerts.delivery import Urge, deliver
from dq_assets.alerts.outbox import Outbox
from dq_assets.alerts.sender import STARTING_SECONDS
from dq_assets.spec.alerts import Destination
from dq_assets.spec.project import Project
from dq_assets.storage.lake import Busy

_RETRY_SECONDS, _SENDING_SECONDS, _BUSY_SECONDS = 4, 15, 0.2


class Courier:
    """On leaving, it waits for what can be delivered soon. The rest stays in the outbox."""

    def __init__(self, project: Project, urge: Urge = Urge.UNLESS_IT_HUNG) -> None:
        """The default is for a command, after which nothing may come by for a long time."""
        self.problems: list[str] = []
        self._project, self._urge = project, urge
        self._threads: dict[str, threading.Thread] = {}
        self._news = threading.Condition()
        self._nudges = 0
        self._retries_end = self._sending_ends = math.inf

    def __enter__(self) -> Self:
        self.nudge()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        now = time.monotonic()
        with self._news:
            self._retries_end = now + _RETRY_SECONDS * (self._urge is not Urge.WHEN_DUE and kind is None)
            self._sending_ends = now + _SENDING_SECONDS
            self._news.notify_all()
        for name, thread in self._threads.items():
            last_try = self._project.destinations[name].timeout.total_seconds() + STARTING_SECONDS
            thread.join(self._sending_ends + last_try + 1 - time.monotonic())

    def nudge(self) -> None:
        """The outbox may have something new."""
        with self._news:
            self._nudges += 1
            self._news.notify_all()
            for name, destination in self._project.destinations.items():
                if name not in self._threads:
                    self._threads[name] = threading.Thread(target=self._serve, args=[destination], daemon=True)
                    self._threads[name].start()

    def _serve(self, destination: Destination) -> None:
        urge = self._urge
        while True:
            seen, due = self._nudges, math.inf
            try:
                next_try = deliver(Outbox(self._project), destination, self.problems, urge, self._has_time)
                due = time.monotonic() + (next_try - datetime.now(UTC)).total_seconds() if next_try else due
                urge = Urge.WHEN_DUE
            except Busy:
                due = time.monotonic() + _BUSY_SECONDS
            except Exception as error:
                self.problems.append(f"The alerts for {destination.name} could not be sent. {error}")
                if self._sending_ends == math.inf:
                    due = time.monotonic() + _SENDING_SECONDS
            if not self._wait(seen, due):
                return

    def _has_time(self) -> bool:
        return time.monotonic() < self._sending_ends

    def _wait(self, seen: int, due: float) -> bool:
        """Whether to go through the outbox again."""
        with self._news:
            while self._nudges == seen:
                if due > self._retries_end:
                    return False
                if (left := due - time.monotonic()) <= 0:
                    break
                self._news.wait(min(left, 3600))
        return self._has_time()
