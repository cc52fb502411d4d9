"""A file as a delivery."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dq_assets.sources.base import Delivery, Listed
from dq_assets.sources.files.content import Content
from dq_assets.sources.files.listing import LandedFile
from dq_assets.sources.history import LEFT_OUT, Record
from dq_assets.sources.rows import Chunk, Reader


@dataclass(frozen=True)
class FileDelivery(Delivery):
    place: LandedFile
    content: Content | None = None
    after: Record | None = None
    """The load that this one goes on from."""
    rereads_tail: bool = False
    mends: Sequence[int] = ()
    """The ids of open lines that this file has in a better form."""

    @property
    def file(self) -> LandedFile:
        return self.place

    @property
    def new_rows(self) -> Reader:
        """Its reader, less what an earlier file gave."""
        return _leaving_out(self.reader, self.facts[LEFT_OUT]) if LEFT_OUT in self.facts else self.reader

    @property
    def is_gone(self) -> bool:
        """Whether this is only the waiting line of a file that is no longer there."""
        return "gone" in self.reader.details


def _leaving_out(reader: Reader, runs: Mapping[str, list[list[int]]]) -> Reader:
    def is_new(kind: str, done: int, count: int) -> np.ndarray:
        return np.asarray(np.searchsorted(np.ravel(runs[kind]), np.arange(done, done + count), "right") % 2 == 0)

    def chunks() -> Iterator[Chunk]:
        rows = lines = 0
        for chunk in reader.chunks():
            kept, kept_lines = is_new("rows", rows, len(chunk.lines)), is_new("lines", lines, len(chunk.bad_lines))
            rows, lines = rows + len(kept), lines + len(kept_lines)
            bad_lines = [line for line, own in zip(chunk.bad_lines, kept_lines, strict=True) if own]
            yield replace(chunk, rows=chunk.rows.filter(kept), lines=chunk.lines.filter(kept), bad_lines=bad_lines)

    return replace(reader, chunks=chunks)


def waiting_note(file: Listed, facts: Mapping[str, Any]) -> str:
    return (
        f"Line {facts['next_line']} of {file.name} may be half written, and waits for its end. "
        "If it is whole, end it with a line break, or pass growing=False."
    )
