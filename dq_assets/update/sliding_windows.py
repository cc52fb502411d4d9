"""Exports of the last so many days: each starts inside the one before, and goes on past its end."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dq_assets.update.earlier_rows import NO_HASHES, Load, Part
from dq_assets.update.history import Record
from dq_assets.update.row_digests import OUTER_ROWS, SAMPLED

_MOST_PLACES = 20


class Window(NamedTuple):
    shared: np.ndarray
    """Which of the new file's rows are in it."""
    parts: slice
    """Those that have the same rows."""
    goes_on: bool
    """Whether it reaches the latest of the earlier rows."""


def latest_of(lineage: Sequence[Load], count: int) -> Sequence[Load]:
    """The loads that gave its latest rows, as many as `count` if it has them."""
    counts = np.cumsum([one.rows or 0 if isinstance(one, Record) else 0 for one in reversed(lineage)])
    return lineage[-int(counts.searchsorted(count)) - 1 :]


def find_window(own: np.ndarray, parts: Sequence[Part]) -> Window | None:
    """A stretch of earlier rows with none changed, added or missing, in files with their newest rows last or first."""
    was_held = np.isin(own, np.concatenate([part.replayed for part in parts]))
    windows = _windows(own[~was_held], parts) if not was_held.all() else ()
    if not (window := max(windows, key=lambda one: one.shared.sum(), default=None)):
        return None
    was_held[~was_held] = window.shared
    return window._replace(shared=was_held)


def roughly_shared(own: np.ndarray, parts: Sequence[Part], are_varied: bool) -> np.ndarray:
    """The rows that the earlier ones have too, if they are half of the stretch over which the two would overlap.

    Of rows that are varied, a few are enough anywhere, as in exports that are sorted by account.
    """
    shared = np.isin(own, _joined(parts, 1))
    if are_varied and len(np.unique(own[shared][:1000])) >= OUTER_ROWS:
        return shared
    for theirs in (_joined(parts, step) for step in (1, -1)) if _are_several(own[shared]) else ():
        here, there = np.flatnonzero(shared), np.flatnonzero(np.isin(theirs, own))
        if np.argmax(theirs == own[here[0]]) > np.argmax(theirs == own[here[-1]]):
            here = len(own) - 1 - here[::-1]
        around = min(here[0], there[0]) + min(len(own) - here[-1], len(theirs) - there[-1])
        if 2 * len(here) >= around + max(np.ptp(here), np.ptp(there)):
            return shared
    return np.zeros_like(shared)


def _windows(own: np.ndarray, parts: Sequence[Part]) -> Iterator[Window]:
    ends = np.cumsum([len(part.rows) for part in parts])
    for step in (1, -1):
        rows, theirs = own[::step], _joined(parts, step)
        # The next row may be one that `dq forget` has erased.
        is_cut = (len(parts[-1].rows) if step == 1 else 0) in parts[-1].erased
        for start in np.flatnonzero(theirs == rows[0])[-_MOST_PLACES:]:
            same = theirs[start : start + len(rows)]
            is_same = np.array_equal(same, rows[: len(same)]) and not (is_cut and len(same) < len(rows))
            if is_same and _are_several(same):
                first, last = ends.searchsorted([start, start + len(same) - 1], "right")
                shared = np.arange(len(rows)) < len(same)
                yield Window(shared[::step], slice(first, last + 1), start + len(same) == len(theirs))


def _joined(parts: Sequence[Part], step: int) -> np.ndarray:
    return np.concatenate([NO_HASHES, *(part.rows[::step] for part in parts)])


def _are_several(rows: np.ndarray) -> bool:
    return len(np.unique(rows[:1000])) >= SAMPLED
