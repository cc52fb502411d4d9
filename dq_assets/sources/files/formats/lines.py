"""Text with a row for each line, in the one column `value`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.files.encodings import NOT_DECODED
from dq_assets.sources.files.reader import UNDECODED, Ask, ending, text_schema, waiting
from dq_assets.sources.files.text_lines import Text
from dq_assets.sources.rows import BadLine, Chunk, Reader

VALUE = "value"


def open_lines(text: Text, ask: Ask) -> Reader:
    return Reader(text_schema([VALUE]), partial(_chunks, text, ask))


def _chunks(text: Text, ask: Ask) -> Iterator[Chunk]:
    for lines in text.lines(ask.first_line):
        last = lines.first + len(lines) - lines.is_bare
        details: dict[str, Any] = {UNDECODED: True} if lines.damaged else {}
        if lines.is_bare and ask.patient:
            details |= waiting(last, lines.text(len(lines) - 1, len(lines)))
            lines = lines.part(0, len(lines) - 1)
        elif lines.is_last:
            details |= ending(last, None if not lines.is_bare else "held" if last in lines.damaged else "row")
        texts, numbers = pc.utf8_rtrim(lines.texts(), "\r\n"), np.arange(len(lines)) + lines.first
        is_sound = np.isin(numbers, list(lines.damaged), invert=True)
        bad_lines = [BadLine(at, texts[at - lines.first].as_py(), NOT_DECODED) for at in sorted(lines.damaged)]
        rows = pa.record_batch([texts.filter(is_sound)], text_schema([VALUE]))
        yield Chunk(rows, pa.array(numbers[is_sound], pa.int64()), bad_lines, details)
