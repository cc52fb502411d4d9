"""Exports of the last so many days: each starts inside the one before, and goes on past its end."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dq_assets.update.earlier_rows import NO_HASHES, Load, Part
from dq_assets.update.history import Record
from dq_assets.update.row_digests import SAMPLED

_MOST_PLACES = 20


class Window(NamedTuple):
    shared: np.ndarray
    """Which of the new file's rows are in it."""
    is_exact: bool
    """Whether those are the earlier file's latest rows, with none changed, added or missing."""
    first: int
    """The part in which it starts."""


def latest_of(lineage: Sequence[Load], count: int) -> Sequence[Load]:
    """The loads that gave its latest rows, as many as `count` if it has them."""
    counts = np.cumsum([one.rows or 0 if isinstance(one, Record) else 0 for one in reversed(lineage)])
    return lineage[-int(counts.searchsorted(count)) - 1 :]


def find_window(own: np.ndarray, parts: Sequence[Part]) -> Window | None:
    """Either both files have their newest rows last, or both have them first."""
    return max(_windows(own, parts), key=lambda one: (one.is_exact, one.shared.sum()), default=None)


def _windows(own: np.ndarray, parts: Sequence[Part]) -> Iterator[Window]:
    for step in (1, -1):
        rows, theirs = own[::step], np.concatenate([NO_HASHES, *(part.rows[::step] for part in parts)])
        for start in np.flatnonzero(theirs == rows[0])[-_MOST_PLACES:]:
            length = min(len(rows), len(theirs) - start)
            is_same = np.logical_and.accumulate(rows[:length] == theirs[start : start + length])
            if len(np.unique(rows[:length][is_same][:1000])) >= SAMPLED:
                is_exact = is_same.sum() == len(theirs) - start
                shared = np.arange(len(rows)) < length if is_exact else np.isin(rows, theirs[start:])
                first = np.cumsum([len(part.rows) for part in parts]).searchsorted(start, "right")
                yield Window(shared[::step], bool(is_exact), int(first))
