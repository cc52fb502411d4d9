"""Rows as a source reads them: in chunks, with the lines that could not be read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from dq_assets.storage.id_sets import IdSet

BESIDE_LINES = "beside_lines"
"""The detail of the columns whose values come with a line and are not in it. A line that is held keeps them."""


@dataclass(frozen=True)
class BadLine:
    number: int
    text: str
    reason: str
    values: Mapping[str, Any] = field(default_factory=dict)
    """Of the columns that are `BESIDE_LINES`."""


@dataclass(frozen=True)
class Chunk:
    rows: pa.RecordBatch
    lines: pa.Array
    """The line on which each row starts; where there are no lines, its position."""
    bad_lines: Sequence[BadLine] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """What reading this far has shown."""


@dataclass(frozen=True)
class Reader:
    schema: pa.Schema
    chunks: Callable[[], Iterator[Chunk]]
    details: Mapping[str, Any] = field(default_factory=dict)
    """How it is being read."""
    remarks: Sequence[str] = ()
    """Choices that its owner should know of. Each completes a sentence that starts with the delivery's name."""
    sample: Sequence[Sequence[str]] | None = None
    """The cells of its first rows, if they are at hand without reading a chunk."""


def only(chunks: Iterable[Chunk], rows: IdSet, bad_lines: IdSet) -> Iterator[Chunk]:
    """The rows at these positions, from 0, and likewise the lines that could not be read."""
    row = line = 0
    for chunk in chunks:
        kept = rows.has(np.arange(row, row := row + len(chunk.lines)))
        held = list(compress(chunk.bad_lines, bad_lines.has(np.arange(line, line := line + len(chunk.bad_lines)))))
        yield replace(chunk, rows=chunk.rows.filter(kept), lines=chunk.lines.filter(kept), bad_lines=held)
