"""Sorting a block of CSV lines into records, blank lines and lines that cannot be read.

Arrow's and DuckDB's readers each mend some malformed lines in silence, and lose the rest of a file to one open
quote. So a regex first proves each line a whole, well-formed record. Python looks only at the others, to join
those of a quoted line break and set the rest aside. What is left can be read only one way.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources import limits
from dq_assets.sources.csv_layouts import Layout
from dq_assets.sources.headers import Row
from dq_assets.sources.reading import BadLine
from dq_assets.sources.text_lines import NOT_UTF8, Lines

_MISQUOTED = "a quote is not closed, or text follows it"
_SWALLOWED = "its quotes take in lines that look like rows"
_SURELY_ROWS = 20


@dataclass(frozen=True)
class Records:
    texts: pa.Array
    numbers: np.ndarray
    """The line on which each starts."""
    bad_lines: list[BadLine]
    settled: int
    """How many lines these cover. The rest are a record that has yet to end."""
    last_start: int
    """The line on which the last of them starts, be it a record or not."""
    open_from: int | None
    """The first line of a quote that the file never closes."""


def sort_lines(lines: Lines, layout: Layout, is_final: bool) -> Records:
    """Unless `is_final`, more lines may follow."""
    syntax, texts = layout.syntax, lines.texts()
    odd = np.zeros(len(lines), bool)
    if syntax.quote and syntax.quote.encode() in lines.data:
        odd = ~_matches(texts, syntax.record)
    odd[[number - lines.first for number in lines.damaged if 0 <= number - lines.first < len(lines)]] = True
    starts, kept = np.ones(len(lines) + 1, bool), ~_blank(lines, texts, layout)
    bad_lines, settled, done, open_from = [], len(lines), 0, None
    failed_at: int | None = 0
    for at in map(int, np.flatnonzero(odd)):
        if at < done:
            continue
        # A quote that opens within the reach of one that failed ends where that did.
        is_hopeless = (failed_at is None or failed_at > at + _SURELY_ROWS) and syntax.is_open(lines.text(at, at + 1))
        end = failed_at if is_hopeless else _end_of_record(lines, at, layout)
        if end is None and not _rows_follow(lines, at, layout):
            if len(lines.data) - lines.offsets[at] > limits.LONGEST_RECORD:
                raise limits.too_long(lines.first + at)
            if not is_final:
                settled = at
                break
            open_from = open_from or lines.first + at
        reason = _MISQUOTED if end is None or is_hopeless else _problem(lines, at, end, layout)
        if end is None or reason == _MISQUOTED:
            # Only the first line is to blame; those after it get their own chance.
            failed_at, end = end if end != at + 1 else failed_at, at + 1
        if lines.damaged and not lines.damaged.isdisjoint(range(lines.first + at, lines.first + end)):
            reason = NOT_UTF8
        starts[at + 1 : end], kept[at], done = False, reason is None, end
        if reason:
            bad_lines.append(BadLine(lines.first + at, lines.text(at, end).rstrip("\r\n"), reason))
    bounds = np.flatnonzero(starts[: settled + 1])
    records, kept = lines.texts(lines.offsets[bounds]), kept[bounds[:-1]]
    numbers = bounds[:-1][kept] + lines.first
    last_start = lines.first + int(bounds[-2:][0])
    return Records(records if kept.all() else records.filter(kept), numbers, bad_lines, settled, last_start, open_from)


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False))


def _blank(lines: Lines, texts: pa.Array, layout: Layout) -> np.ndarray:
    openers = np.zeros(256, bool)
    openers[list(f" \t\r\n\0\x1a{layout.syntax.delimiter}{layout.syntax.quote}".encode())] = True
    blank: np.ndarray = openers[np.frombuffer(lines.data, np.uint8)[lines.offsets[:-1]]]
    if blank.any():
        blank[blank] = _matches(texts.filter(blank), layout.syntax.blank)
    return blank


def _end_of_record(lines: Lines, at: int, layout: Layout) -> int | None:
    """The line after the one that closes the quotes of this one, or None if none here does."""
    syntax, end = layout.syntax, at + 1
    is_open = syntax.is_open(lines.text(at, end))
    while is_open:
        found = lines.data.find(syntax.quote.encode(), lines.offsets[end])
        if found < 0:
            return None
        end = int(lines.offsets.searchsorted(found, "right"))
        is_open = syntax.is_open(syntax.quote + lines.text(end - 1, end))
    if lines.offsets[end] - lines.offsets[at] > limits.LONGEST_RECORD:
        raise limits.too_long(lines.first + at)
    return end


def _problem(lines: Lines, at: int, end: int, layout: Layout) -> str | None:
    """Two stray quotes make a legal field of the rows between them. Such lines each look like the others."""
    cells = layout.syntax.cells(lines.text(at, end))
    if cells is None or end == at + 1:
        return _MISQUOTED if cells is None else None
    last = min(end, at + _SURELY_ROWS)
    if len(cells) != len(layout.header) and not layout.padded:
        return _MISQUOTED if _regardless_of_quotes(lines, at + 1, last, layout) else None
    rows, width = _regardless_of_quotes(lines, at, last, layout), len(layout.header)
    are_twins = len(rows) == 2 < width and rows[0].kinds == rows[1].kinds and len(rows[0].filled) == width
    if (are_twins or len(rows) > 2) and all(row.is_like(rows[0]) for row in rows):
        return _MISQUOTED
    return _SWALLOWED if len(rows) >= (_SURELY_ROWS if width == 2 else 6) else None


def _rows_follow(lines: Lines, at: int, layout: Layout) -> bool:
    """Whether a quote that is still open is a stray one, to judge by the lines after it."""
    return at + _SURELY_ROWS < len(lines) and bool(_regardless_of_quotes(lines, at + 1, at + _SURELY_ROWS, layout))


def _regardless_of_quotes(lines: Lines, start: int, end: int, layout: Layout) -> list[Row]:
    """The lines as rows, if each has the header's number of fields; else none."""
    syntax, width, rows = layout.syntax, len(layout.header), []
    for at in range(start, end):
        row = Row(at, re.sub(f"[{syntax.quote}\r\n]", "", lines.text(at, at + 1)).split(syntax.delimiter))
        if width == 1 or not (len(row.cells) == width or (layout.padded and row.span <= width < len(row.cells))):
            return []
        rows.append(row)
    return rows
