"""Lines whose fields have the declared numbers of characters, read as text without their padding."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.files.encodings import NOT_DECODED
from dq_assets.sources.files.formats.csv_records import matches
from dq_assets.sources.files.layout import headers
from dq_assets.sources.files.layout.blocks import Block
from dq_assets.sources.files.layout.cells import Row, Shape
from dq_assets.sources.files.layout.column_names import column_names
from dq_assets.sources.files.layout.non_data_rows import without_non_data
from dq_assets.sources.files.reader import Ask, ending, no_rows, text_schema, waiting
from dq_assets.sources.files.text_lines import Lines, Text
from dq_assets.sources.rows import BadLine, Chunk, Reader

_BLANK = r"^[\s\x00\x1a]*$|^[-=+| ]{3,}\s*$"
"""Or a line that is drawn under the header."""


@dataclass(frozen=True)
class _Layout:
    names: Sequence[str]
    first_line: int
    shortest: int
    """Lines may be cut after their last value, unless the file pads them."""
    shape: Shape


def split_fixed(line: str, widths: Sequence[int]) -> list[str]:
    return [line[start:end].strip() for start, end in pairwise([0, *accumulate(widths)])]


def wrong_length(line: str, widths: Sequence[int]) -> str:
    return f"it has {len(line):,} characters, where widths= adds up to {sum(widths):,}"


def open_fixed_width(text: Text, ask: Ask) -> Reader:
    widths, start = ask.options.widths, int(ask.earlier.get("header_line", (ask.options.skip_rows or 0) + 1)) - 1
    top, damaged = text.first_lines(headers.SAMPLE_ROWS, start)
    lines = {at: line.rstrip("\r\n") for at, line in enumerate(top, 1) if at > start and not re.match(_BLANK, line)}
    if not lines or (ask.patient and len(top) == 1 and not top[0].endswith(("\n", "\r"))):
        return no_rows(ending(1, "waiting") if lines else {})
    rows = [Row(at, split_fixed(line, widths)) for at, line in lines.items() if line[: sum(widths)].strip()]
    names, first_line, details, remarks = ask.options.columns, start + 1, dict[str, Any](), list[str]()
    if not names and rows:
        header = headers.find_header(rows, ask)
        text.verify_header(damaged.intersection(row.line for row in header.rows))
        titles, remarks = headers.about_titles([Row(row.line, [lines[row.line]]) for row in header.titles], ask)
        names, first_line, rows, details = (
            tuple(header.names),
            header.rows[-1].line + 1,
            [*header.below],
            header.details | titles,
        )
    is_padded = 2 * sum(len(lines[row.line]) >= sum(widths) for row in rows) >= len(rows) and any(
        lines[row.line].endswith(" ") or lines[row.line][sum(widths[:-1]) :].startswith((" ", "0")) for row in rows
    )
    layout = _Layout(
        names, first_line, sum(widths) if is_padded else 0, Shape([r for r in rows if r.line not in damaged])
    )
    schema = text_schema(column_names(names))
    return Reader(
        schema, partial(_chunks, text, ask, layout, schema), details, remarks, [row.cells for row in rows[:8]]
    )


def _chunks(text: Text, ask: Ask, layout: _Layout, schema: pa.Schema) -> Iterator[Chunk]:
    last: list[Lines] = []

    def blocks(first_line: int) -> Iterator[Block]:
        for lines in text.lines(max(layout.first_line, first_line)):
            last[:] = [lines] if lines.is_last else last
            yield _block(lines.part(0, len(lines) - 1) if ask.patient and lines.is_bare else lines, ask, layout, schema)

    for chunk, is_last in without_non_data(blocks, layout.names, ask, layout.shape):
        yield replace(chunk, details={**chunk.details, **_ending(last[0], chunk, ask)}) if is_last else chunk


def _block(lines: Lines, ask: Ask, layout: _Layout, schema: pa.Schema) -> Block:
    widths, texts = ask.options.widths, pc.utf8_rtrim(lines.texts(), "\r\n")
    blank, numbers = matches(texts, _BLANK), np.arange(len(lines)) + lines.first
    is_damaged = np.isin(numbers, list(lines.damaged))
    is_long = pc.utf8_length(pc.utf8_rtrim_whitespace(texts)).to_numpy() > sum(widths)
    is_bad = ~blank & (is_damaged | is_long | (pc.utf8_length(texts).to_numpy() < layout.shortest))
    bad_lines = [
        BadLine(int(numbers[at]), line, NOT_DECODED if is_damaged[at] else wrong_length(line, widths))
        for at, line in zip(np.flatnonzero(is_bad), texts.filter(is_bad).to_pylist(), strict=True)
    ]
    kept = ~(blank | is_bad)
    texts, bounds = texts.filter(kept), pairwise([0, *accumulate(widths)])
    cells = (pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(texts, start, end)) for start, end in bounds)
    rows = pa.record_batch([pc.if_else(pc.equal(one, ""), None, one) for one in cells], schema)
    flaws = dict.fromkeys(lines.damaged, NOT_DECODED)
    return Block(rows, texts, numbers[kept], np.concatenate([[False], blank])[:-1][kept], bad_lines, flaws)


def _ending(lines: Lines, chunk: Chunk, ask: Ask) -> dict[str, Any]:
    number = lines.first + len(lines) - lines.is_bare
    if not lines.is_bare or re.match(_BLANK, line := lines.text(len(lines) - 1, len(lines))):
        return ending(number, None)
    if ask.patient:
        return waiting(number, line)
    return ending(number, "row" if number in chunk.lines[-1:].to_pylist() else "held")
