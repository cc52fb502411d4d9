"""What a new file may have in common with earlier ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dq_assets.update.earlier_rows import Load, name_of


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
