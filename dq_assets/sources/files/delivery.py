"""A file as a delivery."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dq_assets.sources.base import Delivery, Listed
from dq_assets.sources.files.content import Content
from dq_assets.sources.files.listing import LandedFile
from dq_assets.sources.history import APPENDED, LEFT_OUT, Record
from dq_assets.sources.rows import Chunk, Reader, only
from dq_assets.storage.id_sets import IdSet

_KINDS = ("rows", "lines")
_ALL = IdSet.of(range(1 << 62))


@dataclass(frozen=True)
class FileDelivery(Delivery):
    place: LandedFile
    content: Content | None = None
    after: Record | None = None
    """The load that this one goes on from."""
    rereads_tail: bool = False
    """Whether the last line of that load has grown since, so that its row is replaced."""
    mends: Sequence[int] = ()
    """The ids of open lines that this file has in a better form."""
    shares: Sequence[tuple["Record | FileDelivery", IdSet]] = ()
    """The earlier loads whose rows it leaves out, and which rows those are, counted from each load's first id."""

    @property
    def file(self) -> LandedFile:
        return self.place

    @property
    def new_rows(self) -> Reader:
        """Its reader, less what an earlier file gave."""
        return replace(self.reader, chunks=self._new_chunks)

    @property
    def is_gone(self) -> bool:
        """Whether this is only the waiting line of a file that is no longer there."""
        return "gone" in self.reader.details

    def _new_chunks(self) -> Iterator[Chunk]:
        chunks = self.reader.chunks()
        if left_out := self.facts.get(LEFT_OUT):
            return only(chunks, *(_ALL - IdSet(np.ravel(left_out[kind]).astype(np.int64)) for kind in _KINDS))
        if appended := self.facts.get(APPENDED):
            return only(chunks, *(IdSet.from_text(appended[kind]) for kind in _KINDS))
        if self.after and self.after.facts.get("tail") == "row" and not self.rereads_tail:
            # A last line with no line end is read again when its file grows.
            return (_without_line(chunk, self.after.facts["next_line"]) for chunk in chunks)
        return chunks


def _without_line(chunk: Chunk, number: int) -> Chunk:
    is_new, bad_lines = pc.not_equal(chunk.lines, number), [line for line in chunk.bad_lines if line.number != number]
    return replace(chunk, rows=chunk.rows.filter(is_new), lines=chunk.lines.filter(is_new), bad_lines=bad_lines)


def waiting_note(file: Listed, facts: Mapping[str, Any]) -> str:
    return (
        f"Line {facts['next_line']} of {file.name} may be half written, and waits for its end. "
        "If it is whole, end it with a line break, or pass growing=False."
    )
