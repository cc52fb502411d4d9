"""Rows as a source reads them: in chunks, with the lines that could not be read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class BadLine:
    number: int
    text: str
    reason: str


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
