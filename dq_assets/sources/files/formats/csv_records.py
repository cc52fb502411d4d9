"""Sorting a block of CSV lines into records, blank lines and lines that cannot be read.

Arrow's and DuckDB's readers each mend some malformed lines in silence, and lose the rest of a file to one open
quote. So a regex first proves each line a whole, well-formed record. Python looks only at the others, to join
those of a quoted line break and set the rest aside. What is left can be read only one way.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.files import limits
from dq_assets.sources.files.formats.csv_layouts import Layout
from dq_assets.sources.files.formats.csv_quotes import REACH, Neighbourhood
from dq_assets.sources.files.text_lines import Lines
from dq_assets.sources.rows import BadLine

MISQUOTED = (
    "it has a quote that is not closed, or one in the middle of a field. If the latter is part of the value, pass "
    'trust_quotes=True or, if the file quotes nothing, quote=""'
)
SWALLOWED = "its quotes take in lines that look like rows. If they are one value, pass trust_quotes=True"


@dataclass(frozen=True)
class Records:
    texts: pa.Array
    numbers: np.ndarray
    """The line on which each starts."""
    after_blank: np.ndarray
    """Whether the line above each is blank."""
    bad_lines: list[BadLine]
    undecoded: frozenset[int]
    """The first lines of the records and bad lines that have bytes which did not decode."""
    settled: int
    """How many lines these cover. The rest wait for the next block, or are a record that has yet to end."""
    last_start: int
    """The line on which the last of them starts, be it a record or not."""
    open_from: int | None
    """The first line of a quote that the file never closes."""


def sort_lines(lines: Lines, layout: Layout, is_final: bool, comment: str = "") -> Records:
    """Unless `is_final`, more lines may follow. A line that starts with `comment` is as a blank one."""
    syntax, texts, near = layout.syntax, lines.texts(), Neighbourhood(lines, layout)
    odd = np.zeros(len(lines), bool)
    if (syntax.quote and syntax.quote.encode() in lines.data) or syntax.escapes:
        odd = ~matches(texts, syntax.record)
    blank = _blank(lines, texts, layout)
    if comment:
        is_comment = pc.starts_with(texts, comment).to_numpy(zero_copy_only=False)
        odd, blank = odd & ~is_comment, blank | is_comment
    starts, held = np.ones(len(lines) + 1, bool), dict[int, str]()
    # The last lines of a block are judged with the next, which may show them to be part of a broken record.
    margin = 0 if lines.is_last or len(lines.data) > 8 * limits.MIB else REACH
    settled, done, open_from = max(len(lines) - 2 * margin, 0), 0, None
    failed_at: int | None = 0

    def earlier(end: int) -> Iterator[tuple[int, int, bool]]:
        for start in range(end - 1, max(end - 1 - REACH, -1), -1):
            if starts[start]:
                yield from [(start, end, start in held)] if not blank[start] else ()
                end = start

    for at in map(int, np.flatnonzero(odd[: max(len(lines) - margin, 0)])):
        if at < done:
            continue
        # A quote that opens within the reach of one that failed ends where that did.
        is_hopeless = (failed_at is None or failed_at > at + REACH) and syntax.is_open(lines.text(at, at + 1))
        end = failed_at if is_hopeless else _end_of_record(lines, at, layout)
        if end is None and not near.rows_follow(at):
            if len(lines.data) - lines.offsets[at] > limits.LONGEST_RECORD:
                raise limits.too_long(lines.first + at)
            if not is_final:
                settled = min(settled, max(at - margin, 0))
                break
            open_from = open_from or lines.first + at
        if end is None or is_hopeless or syntax.cells(lines.text(at, end)) is None:
            failed_at = end if end != at + 1 else failed_at
            start, end = near.broken_record(at, earlier(at))
            held[start] = MISQUOTED
        elif swallows := not syntax.trusts_quotes and near.swallows(at, end):
            # Where the lines are surely rows, only the first is to blame, and those after it get their own chance.
            start, end = at, at + 1 if swallows == "surely" else end
            held[start] = MISQUOTED if swallows == "surely" else SWALLOWED
        else:
            start = at
        starts[start + 1 : end], done = False, end
    while not starts[settled]:
        settled -= 1
    bounds = np.flatnonzero(starts[: settled + 1])
    records, firsts = lines.texts(lines.offsets[bounds]), bounds[:-1]
    is_held = np.isin(firsts, list(held)) if held else np.zeros(len(firsts), bool)
    bad_lines = [
        BadLine(lines.first + int(firsts[at]), records[at].as_py().rstrip("\r\n"), held[firsts[at]])
        for at in map(int, np.flatnonzero(is_held))
    ]
    kept = ~(blank[firsts] | is_held)
    damaged = np.array([number - lines.first for number in lines.damaged if number - lines.first < settled], int)
    return Records(
        records if kept.all() else records.filter(kept),
        firsts[kept] + lines.first,
        np.concatenate([[False], blank])[firsts[kept]],
        bad_lines,
        frozenset((firsts[firsts.searchsorted(damaged, "right") - 1] + lines.first).tolist()),
        settled,
        lines.first + int(bounds[-2:][0]),
        open_from,
    )


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False))


def _blank(lines: Lines, texts: pa.Array, layout: Layout) -> np.ndarray:
    openers = np.zeros(256, bool)
    openers[list(f" \t\r\n\0\x1a{layout.syntax.delimiter}".encode())] = True
    blank: np.ndarray = openers[np.frombuffer(lines.data, np.uint8)[lines.offsets[:-1]]]
    if blank.any():
        blank[blank] = matches(texts.filter(blank), layout.syntax.blank)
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
