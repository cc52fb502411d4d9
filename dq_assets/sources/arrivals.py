"""What a run is to do with each landed file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from dq_assets.errors import Refused
from dq_assets.sources.files.content import Content
from dq_assets.sources.files.listing import LandedFile
from dq_assets.sources.files.open_writers import is_being_written
from dq_assets.sources.files.reader import Chunk, Reader
from dq_assets.sources.history import LEFT_OUT, REPEATS, Record
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Files

How = Literal["new", "grown", "changed", "duplicate"]


@dataclass(frozen=True)
class Arrival:
    """A file to load."""

    file: LandedFile
    reader: Reader
    sha256: str
    how: How = "new"
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What a later run needs, to go on from this load."""
    content: Content | None = None
    after: Record | None = None
    """The load that this one goes on from."""
    repeat: str | None = None
    """Why its rows may be ones that the table has."""
    rereads_tail: bool = False
    mends: Sequence[int] = ()
    """The ids of open lines that this file has in a better form."""

    @property
    def new_rows(self) -> Reader:
        """Its reader, less what an earlier file gave."""
        return _leaving_out(self.reader, self.facts[LEFT_OUT]) if LEFT_OUT in self.facts else self.reader

    @property
    def is_gone(self) -> bool:
        """Whether this is only the waiting line of a file that is no longer there."""
        return "gone" in self.reader.details


@dataclass(frozen=True)
class Skip:
    file: LandedFile
    sha256: str
    how: How
    message: str
    twins: Sequence[str] = ()
    own_sha256: str | None = None
    """If it has the rows of its twins, by the first of whose checksums it goes, in other bytes."""


@dataclass(frozen=True)
class Landmarks:
    """Of the files that are loaded."""

    edges: frozenset[tuple[int, ...]]
    """The digests of each one's first rows, and of its last."""
    rows: Sequence[pa.RecordBatch]
    """The first and last rows of the latest ones."""


@dataclass
class Arrivals:
    new: list[Arrival] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    refused: dict[LandedFile, str] = field(default_factory=dict)
    touched: list[tuple[LandedFile, str]] = field(default_factory=list)
    """Loaded files with a new time or place, and the same content."""
    still_skipped: list[tuple[LandedFile, Record]] = field(default_factory=list)
    """Skipped files that were looked at again, and are as they were."""
    notes: list[str] = field(default_factory=list)
    landmarks: Landmarks | None = None
    """None unless a new file is to be stopped when it turns out to have them."""

    @contextmanager
    def refusing(self, file: LandedFile) -> Iterator[None]:
        try:
            yield
        except (Refused, OSError) as error:
            self.refuse(file, why_refused(error))

    def refuse(self, file: LandedFile, reason: str | None) -> None:
        """A file that is still being written is not to blame."""
        if reason and not is_being_written(file):
            self.refused[file] = reason
        else:
            self.notes.append(f"{file.name} is still being written, and is left for the next run.")

    def leave_out(self, file: LandedFile, reason: str | None) -> None:
        """Refuses a file that was to be loaded, and with it any whose rows were left out in its favour."""
        gone = [[one.file.name, one.sha256] for one in self.new if one.file == file]
        self.new = [arrival for arrival in self.new if arrival.file != file]
        copies = [skip for skip in self.skipped if file.name in skip.twins]
        self.skipped = [skip for skip in self.skipped if file.name not in skip.twins]
        for one in (file, *(copy.file for copy in copies)):
            self.refuse(one, reason)
        for later in [one.file for one in self.new if any(end in gone for end in one.facts.get(REPEATS, ()))]:
            self.leave_out(later, reason)

    def as_duplicate(
        self, file: LandedFile, sha256: str, twins: Sequence[str], options: Files, own_sha256: str | None = None
    ) -> str | None:
        """Refuses or skips a file that was sent again. If it is to be loaded, gives the report of that."""
        twin = twins[0] + f" and {len(twins) - 1:,} more" * (len(twins) > 1)
        same = f"has only rows that {twin} gave" if own_sha256 else f"has the same content as {twin}"
        if options.on_duplicate_file == "refuse":
            raise Refused(f'it {same}. Remove it, or pass on_duplicate_file="load" or "skip".')
        if options.on_duplicate_file == "load":
            return f"{file.name} {same}. Both are loaded."
        message = f'{file.name} {same}, and is skipped. on_duplicate_file="load" would load it.'
        self.skipped.append(Skip(file, sha256, "duplicate", message, twins, own_sha256))
        return None

    def remarks(self) -> list[str]:
        """What the readers chose, with each choice told once."""
        files: dict[str, list[str]] = {}
        for arrival in self.new:
            for remark in arrival.reader.remarks:
                files.setdefault(remark, []).append(arrival.file.name)
        return [
            f"{first}{f' (like {len(more):,} more)' if more else ''} {remark}."
            for remark, [first, *more] in files.items()
        ]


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


def refusal_key(file: LandedFile) -> str:
    return f"file:{digest(file.name, file.size, file.modified_ns, *filter(None, [file.changed_ns]))}"


def why_refused(error: Exception) -> str:
    return (
        f"it cannot be opened ({error.strerror}). Check its permissions." if isinstance(error, OSError) else str(error)
    )


def without_quoted_rows(reason: str) -> str:
    """A refusal may quote a first line, or the columns of a header that is really a row."""
    reason = re.sub(r'\(".*?"\)(?= looks| could|[.,] | are none)', f"({MASK})", reason, flags=re.DOTALL)
    reason = re.sub(r'(the keys?) ".*"(?= twice|, which are)', rf"\1 {MASK}", reason, flags=re.DOTALL)
    return re.sub(r'its columns ".*" have the same', "two of its columns have the same", reason, flags=re.DOTALL)


def waiting_note(file: LandedFile, facts: Mapping[str, Any]) -> str:
    return (
        f"Line {facts['next_line']} of {file.name} may be half written, and waits for its end. "
        "If it is whole, end it with a line break, or pass growing=False."
    )
