"""CSV and TSV, read as text."""

import codecs
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dq_assets.sources import headers
from dq_assets.sources.content import Content
from dq_assets.sources.csv_layouts import Layout, lay_out
from dq_assets.sources.csv_records import Records, sort_lines
from dq_assets.sources.names import column_names
from dq_assets.sources.reading import Ask, BadLine, Chunk, Reader, Refused, ending, no_rows, text_schema, waiting
from dq_assets.sources.strays import find_strays, is_cut_short
from dq_assets.sources.text_lines import Lines, first_lines, read_lines

_SAMPLE_LINES = 200
_CUT = "it has no line end, and its last value looks cut short. If it is whole, end it with a line break"


def open_csv(content: Content, encoding: str, ask: Ask, tabs: bool = False) -> Reader:
    top = first_lines(content, encoding, _SAMPLE_LINES, ask.options.skip_rows or 0)
    if ask.patient and top and not top[-1].endswith(("\n", "\r")):
        if len(top) == 1:
            return no_rows(ending(1, "waiting"))
        top.pop()
    layout = lay_out(top, ask, tabs)
    if layout is None:
        return no_rows({})
    schema = text_schema(column_names(layout.header))
    titles, remarks = headers.about_titles([] if ask.earlier else layout.titles, ask)
    details = {"delimiter": layout.syntax.delimiter + " " * layout.syntax.spaced, "header_line": layout.header_line}
    return Reader(schema, partial(_chunks, content, encoding, ask, layout, schema), details | titles, remarks)


def _chunks(content: Content, encoding: str, ask: Ask, layout: Layout, schema: pa.Schema) -> Iterator[Chunk]:
    unfinished: Lines | None = None
    for block in read_lines(content, encoding, max(layout.first_line, ask.first_line)):
        lines = unfinished.then(block) if unfinished else block
        taken = lines.part(0, len(lines) - 1) if ask.patient and lines.is_bare else lines
        records = sort_lines(taken, layout, is_final=lines.is_last and not ask.patient)
        rows, texts, numbers, ragged = _parse(records, layout, schema)
        kept, strays = find_strays(rows, numbers, layout.header, ask.options.hold_totals, lines.is_last, texts)
        may_be_cut = lines.is_last and taken.is_bare and ask.options.growing is None and kept[-1:].any()
        if may_be_cut and numbers[-1] == records.last_start and len(kept) > 2 and is_cut_short(rows.columns[-1]):
            kept[-1] = False
            strays.append(BadLine(records.last_start, texts[-1].as_py(), _CUT))
        bad_lines = sorted([*records.bad_lines, *ragged, *strays], key=lambda line: line.number)
        rows, numbers = (rows.filter(kept), numbers[kept]) if strays else (rows, numbers)
        details = _ending(lines, records, numbers, bad_lines) if lines.is_last else {}
        yield Chunk(rows, pa.array(numbers, pa.int64()), bad_lines, details)
        unfinished = lines.part(records.settled, len(lines))


def _ending(lines: Lines, records: Records, rows: np.ndarray, bad_lines: list[BadLine]) -> dict[str, Any]:
    if records.settled < len(lines):
        rest, next_line = lines.text(records.settled, len(lines)), lines.first + records.settled
        return waiting(next_line, rest) if rest.strip(" \t\r\n\0\x1a") else ending(next_line, None)
    last_row, last_held = int(rows[-1]) if len(rows) else 0, bad_lines[-1].number if bad_lines else 0
    if records.open_from and records.open_from > last_row:
        return ending(records.open_from, "held")
    if not lines.is_bare:
        return ending(lines.first + len(lines), None)
    if records.last_start in (last_row, last_held):
        return ending(records.last_start, "row" if records.last_start == last_row else "held")
    return ending(records.last_start, None)


def _parse(
    records: Records, layout: Layout, schema: pa.Schema
) -> tuple[pa.RecordBatch, pa.Array, np.ndarray, list[BadLine]]:
    """The rows, their texts and lines, and the records that have too many or too few fields."""
    texts, numbers = records.texts, records.numbers
    if not layout.padded:
        try:
            return _rows(texts, layout, schema), texts, numbers, []
        except pa.ArrowInvalid:
            pass
    width, syntax = len(schema), layout.syntax
    widths, fitted = _widths(texts, layout), texts
    fits = widths == width
    if layout.padded:
        trimmed = pc.replace_substring_regex(texts, rf"(?:{syntax.mark} *{syntax.empty_field})*\r?\n?$", "")
        room = width - _widths(trimmed, layout)
        restored = pc.binary_repeat(syntax.delimiter, pa.array(np.maximum(room, 0)))
        fitted = pc.if_else(fits, texts, pc.binary_join_element_wise(trimmed, restored, "\n", ""))
        fits = (widths >= width) & (room >= 0)
        # Spaces in the last named columns are values, so there only the padding itself is taken off.
        lost_spaces = pc.not_equal(pc.count_substring(texts, " "), pc.count_substring(trimmed, " "))
        is_blank = lost_spaces.to_numpy(zero_copy_only=False) & (room > 0) & (widths > width)
        for padding in map(int, np.unique(widths[is_blank] - width)):
            exact = texts
            for count in (*[500] * (padding // 500), padding % 500):
                empties = rf"(?:{syntax.mark} *{syntax.empty_field}){{{count}}}\r?\n?$"
                exact = pc.replace_substring_regex(exact, empties, "\n", max_replacements=1)
            fitted = pc.if_else(is_blank & (widths == width + padding), exact, fitted)
    ragged = [
        BadLine(int(numbers[at]), texts[at].as_py().rstrip("\r\n"), headers.wrong_width(int(widths[at]), width))
        for at in map(int, np.flatnonzero(~fits))
    ]
    try:
        return _rows(fitted.filter(fits), layout, schema), texts.filter(fits), numbers[fits], ragged
    except pa.ArrowInvalid as error:
        raise Refused(f"the records from line {numbers[0]} on cannot be told apart. Check their quotes.") from error


def _widths(records: pa.Array, layout: Layout) -> np.ndarray:
    syntax = layout.syntax
    if syntax.quote:
        quoted = f"(^{' *' * syntax.spaced}|{syntax.separator}){syntax.opened}{syntax.quote}"
        records = pc.replace_substring_regex(records, quoted, r"\1")
    return np.asarray(pc.count_substring(records, syntax.delimiter).to_numpy() + 1)


def _rows(records: pa.Array, layout: Layout, schema: pa.Schema) -> pa.RecordBatch:
    if not len(records):
        return pa.RecordBatch.from_pylist([], schema)
    syntax = layout.syntax
    if syntax.spaced:
        records = pc.replace_substring_regex(records, rf"({syntax.field})(?:({syntax.mark}) *|([\r\n]|$))", r"\1\2\3")
    _, offsets, whole = records.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[records.offset, records.offset + len(records)]]
    data = whole[start:end]
    if data[:3] == pa.py_buffer(codecs.BOM_UTF8):
        # Arrow would take a first value's U+FEFF for a byte order mark.
        data = pa.py_buffer(b"\n" + data.to_pybytes())
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=syntax.delimiter, quote_char=syntax.quote or False, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False),
    )
    if table.num_rows != len(records):
        raise pa.ArrowInvalid("Arrow found other records")
    [rows] = table.combine_chunks().to_batches()
    return rows
