"""What a new file may have in common with earlier ones."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from dq_assets.sources.files.deduplication.earlier_rows import NO_HASHES, Line, Load, Part, facts_of, name_of
from dq_assets.sources.files.deduplication.row_digests import LOCAL_DATES, Leeway
from dq_assets.sources.files.reader import OPTIONS
from dq_assets.storage.id_sets import IdSet


@dataclass(frozen=True)
class Overlap:
    loads: Sequence[Load]
    """Those whose rows this file has, in order."""
    ends: Sequence[Load]
    count: int
    is_all: bool
    """Whether this file has nothing else."""
    is_latest: bool
    """Whether no other rows have been loaded since."""
    is_recent: bool
    """Whether none have, but those that the earlier file has grown by."""
    is_in_order: bool
    is_whole: bool
    """Whether it has all that an earlier file has grown to."""
    has_other_notes: bool
    left_out: Mapping[str, list[list[int]]]
    """The runs of the repeated among its rows, and among its held lines."""
    mended: Sequence[int]
    """The earlier open lines in whose place this file has others."""
    shares: Sequence[tuple[Load, IdSet]]
    """Which of each load's rows and held lines those that are left out stand for."""
    is_a_window: bool = False
    """Whether it starts in the middle of an earlier file."""

    @property
    def path(self) -> str:
        more = len(self.ends) - 1
        return name_of(self.ends[0]) + f" and {more:,} more" * bool(more)


@dataclass(frozen=True)
class Resemblance:
    """To an earlier file, most of whose rows this one has although it is no repeat of it."""

    path: str
    count: int


def leeway_between_formats(loads: Sequence[Load]) -> Leeway | None:
    if len(formats_of(loads)) == 1:
        return None
    return Leeway.FORM if any(LOCAL_DATES in one.facts or OPTIONS not in one.facts for one in loads) else Leeway.MARKS


def formats_of(loads: Iterable[Load]) -> set[str | None]:
    return {facts_of(one).get("format") for one in loads}


def same_lines(own: Iterable[Line], theirs: Sequence[Line]) -> tuple[np.ndarray, list[Line]]:
    """Which held lines are the earlier file's too, in any dialect; and those of that file that are not here."""

    def bare(line: Line) -> str:
        return re.sub(r"""[\s"']""", "", re.sub(r"[;|\t]", ",", line.text))

    left, is_same = Counter(map(bare, theirs)), []
    for text in map(bare, own):
        is_same.append(left[text] > 0)
        left[text] -= 1
    return np.array(is_same, bool), [line for line in theirs if left[bare(line)] > 0]


def shares_of(
    own: Part, rows: np.ndarray, lines: np.ndarray, loads: Sequence[Load], parts: Sequence[Part]
) -> list[tuple[Load, IdSet]]:
    """What these of a file's rows and held lines are in the earlier loads. Of several equal ones, the latest."""
    hashes = [np.concatenate([part.rows, part.replayed]) for part in parts]
    is_shared = among(np.concatenate([NO_HASHES, *hashes])[::-1], own.rows[rows])[::-1]
    theirs = [line for part in parts for line in part.lines]
    is_held = same_lines(theirs[::-1], list(compress(own.lines, lines)))[0][::-1]
    shares = []
    for load, part in zip(loads, parts, strict=True):
        offsets = np.concatenate([part.offsets, part.replayed_offsets])
        held = np.array([line.offset for line in part.lines], np.int64)
        shares.append(
            (load, IdSet.of(np.concatenate([offsets[is_shared[: len(offsets)]], held[is_held[: len(held)]]])))
        )
        is_shared, is_held = is_shared[len(offsets) :], is_held[len(held) :]
    return shares


def among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A row that is twice among the others matches its first two copies."""
    return np.isin(made_distinct(hashes), made_distinct(others), assume_unique=True)


def made_distinct(hashes: np.ndarray) -> np.ndarray:
    order = np.argsort(hashes, kind="stable")
    ordered, distinct = hashes[order], np.empty_like(hashes)
    distinct[order] = ordered + (np.arange(len(order)) - ordered.searchsorted(ordered)).astype(np.uint64)
    return distinct


def runs_of(mask: np.ndarray) -> list[list[int]]:
    return list(np.flatnonzero(np.diff(np.concatenate([[0], mask, [0]]))).reshape(-1, 2).tolist())
