"""What every reader of a file gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from dq_assets.spec.columns import RESCUED, is_reserved


class Refused(Exception):
    """The file cannot be read. The message gives the cause and the fix."""


@dataclass(frozen=True)
class BadLine:
    number: int
    text: str
    reason: str


@dataclass(frozen=True)
class Chunk:
    rows: pa.RecordBatch
    lines: pa.Array
    """The line on which each row starts; in Parquet, its position."""
    bad_lines: Sequence[BadLine] = ()


@dataclass(frozen=True)
class Reader:
    schema: pa.Schema
    chunks: Callable[[], Iterator[Chunk]]
    details: dict[str, str] = field(default_factory=dict)
    """How the file is being read."""


def column_names(written: Sequence[str]) -> list[str]:
    """A file's names as columns: trimmed, never blank, never one that dq-assets keeps, and distinct."""
    names: dict[str, tuple[str, str]] = {}
    for position, original in enumerate(written):
        name = original.strip() or f"_c{position}"
        name = f"in_file{name}" if is_reserved(name) or name.lower() == RESCUED else name
        if earlier := names.get(name.lower()):
            raise Refused(
                f'its columns "{earlier[1]}" and "{original}" have the same name, letter case aside. Rename one.'
            )
        names[name.lower()] = (name, original)
    return [name for name, _ in names.values()]
