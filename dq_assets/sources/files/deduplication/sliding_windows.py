"""Exports of the last so many days: each starts inside the one before, and goes on past its end."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dq_assets.errors import Refused
from dq_assets.sources.files.deduplication.doubtful_overlaps import has_own_ids, has_varied_amounts, is_dated
from dq_assets.sources.files.deduplication.earlier_rows import NO_HASHES, EarlierRows, Load, Part, name_of
from dq_assets.sources.files.deduplication.overlaps import (
    Overlap,
    Resemblance,
    leeway_between_formats,
    runs_of,
    same_lines,
    shares_of,
)
from dq_assets.sources.files.deduplication.row_digests import OUTER_ROWS, SAMPLED, Leeway
from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.history import Record

_MOST_PLACES = 20


class Window(NamedTuple):
    shared: np.ndarray
    """Which of the new file's rows are in it."""
    parts: slice
    """Those that have the same rows."""
    goes_on: bool
    """Whether it reaches the latest of the earlier rows."""


def as_a_window(
    delivery: FileDelivery, own: Part, earlier: EarlierRows, found: Overlap | Resemblance | None, before: Load | None
) -> Overlap | Resemblance | None:
    """Or else what was found before, if that accounts for as many of its rows."""
    hashes, doubtful = {Leeway.NONE: own.rows}, list[tuple[Load, np.ndarray]]()
    has_ids = has_own_ids(delivery)
    is_telling, are_varied = has_ids or is_dated(delivery), has_ids or has_varied_amounts(delivery)
    for series in earlier.latest_series(delivery) if len(own.rows) >= SAMPLED else ():
        loads = _latest_of(series, len(own.rows))
        leeway = leeway_between_formats([delivery, *loads]) or Leeway.NONE
        rows = hashes[leeway] = hashes[leeway] if leeway in hashes else earlier.read(delivery.reader, leeway).rows
        with suppress(Refused, OSError):
            parts = earlier.parts(loads, leeway)
            if (window := _find_window(rows, parts)) and (window.goes_on or is_telling):
                if _outdoes(window.shared, loads[window.parts][-1], found):
                    same = replace(own, rows=rows)
                    found = _overlap_in(window.shared, same, loads[window.parts], parts[window.parts], earlier, before)
                doubtful.append((loads[-1], window.shared))
            elif is_telling:
                doubtful.append((loads[-1], _roughly_shared(rows, parts, are_varied)))
    if isinstance(found, Resemblance):
        return found
    for load, shared in doubtful:
        if (shared & ~_left_out(found, len(shared))).sum() >= SAMPLED:
            return Resemblance(name_of(load), int(shared.sum()))
    return found


def _outdoes(shared: np.ndarray, last: Load, found: Overlap | Resemblance | None) -> bool:
    """A row or two of another sender's file may come again by chance, as a fee does in two accounts."""
    if not isinstance(found, Overlap):
        return not found or shared.sum() >= found.count
    least = 1 if any(one is last for one in found.loads) else SAMPLED
    return bool(shared[_left_out(found, len(shared))].all() and shared.sum() >= found.count + least)


def _left_out(found: Overlap | None, count: int) -> np.ndarray:
    mask = np.zeros(count, bool)
    for start, end in found.left_out["rows"] if found else ():
        mask[start:end] = True
    return mask


def _overlap_in(
    shared: np.ndarray,
    own: Part,
    loads: Sequence[Load],
    parts: Sequence[Part],
    earlier: EarlierRows,
    before: Load | None,
) -> Overlap:
    lines, _ = same_lines(own.lines, [line for part in parts for line in part.lines])
    if len(new := own.numbers[~shared]):
        lines &= np.array([line.number < new[0] if shared[0] else line.number > new[-1] for line in own.lines], bool)
    is_latest, is_own = (any(one is load for one in loads) for load in (earlier.latest, before))
    return Overlap(
        earlier.in_order(one for load in earlier.ends_of(loads) for one in earlier.lineage(load)),
        earlier.ends_of(loads),
        int(shared.sum()),
        is_all=bool(shared.all() and lines.all()),
        is_latest=is_latest,
        is_recent=is_latest,
        is_in_order=True,
        is_whole=is_own and isinstance(before, Record) and (not shared.all() or len(shared) >= before.rows_in_file),
        has_other_notes=False,
        left_out={"rows": runs_of(shared), "lines": runs_of(lines)},
        mended=(),
        shares=shares_of(own, shared, lines, loads, parts),
        is_a_window=True,
    )


def _latest_of(lineage: Sequence[Load], count: int) -> Sequence[Load]:
    """The loads that gave its latest rows, as many as `count` if it has them."""
    counts = np.cumsum([one.rows or 0 if isinstance(one, Record) else 0 for one in reversed(lineage)])
    return lineage[-int(counts.searchsorted(count)) - 1 :]


def _find_window(own: np.ndarray, parts: Sequence[Part]) -> Window | None:
    """A stretch of earlier rows with none changed, added or missing, in files with their newest rows last or first."""
    was_held = np.isin(own, np.concatenate([part.replayed for part in parts]))
    windows = _windows(own[~was_held], parts) if not was_held.all() else ()
    if not (window := max(windows, key=lambda one: one.shared.sum(), default=None)):
        return None
    was_held[~was_held] = window.shared
    return window._replace(shared=was_held)


def _roughly_shared(own: np.ndarray, parts: Sequence[Part], are_varied: bool) -> np.ndarray:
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
