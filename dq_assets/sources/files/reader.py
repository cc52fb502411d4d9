"""What every reader of a file is asked, and the details that it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from dq_assets.sources.rows import Reader
from dq_assets.spec.files import Files

Tail = Literal["row", "held", "waiting"]
"""What became of a last record that may be unfinished."""

THOUSANDTHS = "thousandths"
"""The detail that a file has a number, as opposed to text, such as 1.234. Bronze cannot tell the two apart."""
UNDECODED = "undecoded"
"""The detail that some held lines have bytes spelled out."""
OPTIONS = "options"
"""The detail of the reading options that were set."""
STRINGS = "strings"
"""The detail of the columns, in lower case, in which a JSON file has strings. Bronze cannot tell "1" from 1."""
FROM_ENVELOPE = "from_envelope"
FROM_FOLDERS = "from_folders"
"""The detail of the columns that are not in the file itself."""


@dataclass(frozen=True)
class Ask:
    options: Files
    timezone: str = "UTC"
    known: frozenset[str] = frozenset()
    """The table's columns so far, in lower case."""
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """The details of the last load of a file that has grown since."""
    patient: bool = False
    """Whether to leave a last record that may be unfinished."""
    name: str = ""
    """The file's, with its folders."""

    @property
    def first_line(self) -> int:
        return int(self.earlier.get("next_line", 1))


def no_rows(details: Mapping[str, Any]) -> Reader:
    return Reader(pa.schema([]), lambda: iter(()), details)


def text_schema(names: Sequence[str]) -> pa.Schema:
    return pa.schema([(name, pa.string()) for name in names])


def ending(next_line: int, tail: Tail | None) -> dict[str, Any]:
    """The details from which a file that grows is read on."""
    return {"next_line": next_line, **({"tail": tail} if tail else {})}


def waiting(next_line: int, text: str) -> dict[str, Any]:
    """As `ending`, for a record that waits for its end. Its text is kept, in case the file goes before that comes."""
    return {**ending(next_line, "waiting"), "waiting_text": text}
