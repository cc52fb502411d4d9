"""Locks between hosts that share nothing but a bucket.

A lease only spares two writers from wasting their work. Its holder may be paused, lose it and never notice, so no
write may rest on it. A safe write reads what it replaces, then calls `verify_held`, and is then made on condition
that what it read is unchanged.
"""

import json
import math
import os
import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from dq_assets.errors import DqError, ProjectError
from dq_assets.storage.s3.client import Unavailable
from dq_assets.storage.s3.paths import Fetched, S3Path

SECONDS_VARIABLE = "DQ_LEASE_SECONDS"
_SECONDS, _BEATS = 30.0, 5
_LONGEST_PAUSE = 1.0

_first_seen: dict[S3Path, tuple[str, float]] = {}
_left_free: dict[S3Path, str] = {}
"""The ETag with which this process last released each. Taking it again then needs no look."""


class _Held(threading.local):
    def __init__(self) -> None:
        self.leases: list[Lease] = []


_held = _Held()


class LockLost(Unavailable):
    """Another process has taken over."""


class Lease:
    """An object that names its holder, who writes it again and again. One that stands still may be taken over."""

    def __init__(self, path: S3Path) -> None:
        self.path, self._seconds = path, _lease_seconds()
        self.is_inherited = False
        """Whether an earlier holder may yet write. Clear it once that is fenced off, or the next holder is told too."""
        self._token, self._etag = secrets.token_hex(16), ""
        self._ended, self._writing = threading.Event(), threading.Lock()

    def take(self) -> bool:
        """Without waiting."""
        if (etag := _left_free.pop(self.path, None)) and self._claim(etag):
            return True
        while True:
            found = self.path.fetch()
            state = _state(found)
            if found and state.get("holder") == self._token:
                self._etag = found.etag
                return True
            if found and _is_alive(self.path, found):
                return False
            self.is_inherited = found is not None and not state.get("is_clean")
            if self._claim(found.etag if found else None):
                return True

    def wait(self) -> None:
        pause = 0.02
        while not self.take():
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    @contextmanager
    def renewed(self) -> Iterator[None]:
        """Once it is taken. If it cannot be released, it runs out."""
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            yield
        finally:
            with suppress(DqError):
                self._release()

    @contextmanager
    def held(self) -> Iterator[None]:
        """As `renewed`, and all that this thread writes meanwhile depends on it.

        So does all that it reads, such as a gate and its table. Leaving raises, unless the lease was ours throughout.
        """
        leases = _held.leases
        with self.renewed():
            leases.append(self)
            try:
                yield
            finally:
                leases.remove(self)
            if not self._release():
                raise self._lost()

    def verify(self) -> None:
        if _state(self.path.fetch()).get("holder") != self._token:
            raise self._lost()

    def _lost(self) -> LockLost:
        return LockLost(
            f"Another process has taken over the lock {self.path}, as this one was silent for {self._seconds:g} "
            "seconds.",
            fix=f"No row is lost: run again and, if it recurs, raise {SECONDS_VARIABLE}.",
        )

    def _release(self) -> bool:
        """Whether it was still ours. Only the first call tries."""
        if self._ended.is_set():
            return False
        self._ended.set()
        with self._writing:
            was_ours = self._rewrite({"released_by": self._token, "is_clean": not self.is_inherited})
        if was_ours and not self.is_inherited:
            _left_free[self.path] = self._etag
        return was_ours

    @property
    def _mine(self) -> dict[str, Any]:
        return {"holder": self._token, "seconds": self._seconds}

    def _claim(self, etag: str | None) -> bool:
        self._etag = self.path.swap(etag, _encoded(self._mine)) or ""
        return bool(self._etag)

    def _beat(self) -> None:
        while not self._ended.wait(self._seconds / _BEATS):
            with suppress(DqError), self._writing:
                if self._ended.is_set() or not self._rewrite(self._mine):
                    return

    def _rewrite(self, state: dict[str, Any]) -> bool:
        """Whether it was still ours. A write whose answer was lost leaves it so, under an ETag that we do not know."""
        while not (etag := self.path.swap(self._etag, _encoded(state))):
            found = self.path.fetch()
            now = _state(found)
            if not found or self._token not in (now.get("holder"), now.get("released_by")):
                return False
            self._etag = found.etag
        self._etag = etag
        return True


def verify_held() -> None:
    """If this returns, no other process has had any of this thread's locks between their taking and this call."""
    for lease in _held.leases:
        lease.verify()


def is_held(path: S3Path) -> bool:
    found = path.fetch()
    return found is not None and _is_alive(path, found)


@cache
def verify_conditional_writes(probe: S3Path) -> None:
    """Once in a process. Some servers take the conditions, and write whether or not they are met."""
    # After refusing an empty write, MinIO hangs up without saying so, which costs the next request an attempt.
    content = b"probe"
    try:
        is_new = probe.swap(None, content)
        ignores = bool((is_new and probe.swap(None, content)) or probe.swap(f'"{"0" * 32}"', content))
    except Unavailable as error:
        if not (ignores := "NotImplemented" in str(error)):
            raise
    if ignores:
        raise Unavailable(
            f"The server of s3://{probe.bucket} does not honour conditional writes (If-None-Match and If-Match), so "
            "two writers could overwrite each other's commits.",
            fix="Upgrade it, or keep the lake on one that does.",
        )


def _is_alive(path: S3Path, found: Fetched) -> bool:
    """Its age is by the server's clock, which serves a caller who looks just once, or else by how long we watched."""
    state, now = _state(found), time.monotonic()
    if not state.get("holder"):
        return False
    if _first_seen.get(path, ("", 0))[0] != found.etag:
        _first_seen[path] = found.etag, now
    return max(found.age - 1, now - _first_seen[path][1]) < float(state.get("seconds", _SECONDS))


def _state(found: Fetched | None) -> dict[str, Any]:
    with suppress(ValueError):
        if found and isinstance(state := json.loads(found.content), dict):
            return state
    return {}


def _encoded(state: dict[str, Any]) -> bytes:
    """An ETag is a digest of the content, so no two writes may have the same."""
    return json.dumps({**state, "write": secrets.token_hex(8)}).encode()


def _lease_seconds() -> float:
    given = os.environ.get(SECONDS_VARIABLE) or _SECONDS
    with suppress(ValueError):
        if 1 <= float(given) < math.inf:
            return float(given)
    raise ProjectError(f'{SECONDS_VARIABLE} is "{given}".', fix="Give a number of seconds, 1 or more.")
