"""CSV and TSV, read as text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dq_assets.errors import Refused
from dq_assets.sources.files.encodings import NOT_DECODED
from dq_assets.sources.files.formats.csv_layouts import Layout, lay_out
from dq_assets.sources.files.formats.csv_records import Records, matches, sort_lines
from dq_assets.sources.files.formats.csv_syntax import Syntax
from dq_assets.sources.files.layout import headers
from dq_assets.sources.files.layout.blocks import Block
from dq_assets.sources.files.layout.non_data_rows import is_cut_short, without_non_data
from dq_assets.sources.files.reader import Ask, ending, no_rows, text_schema, waiting
from dq_assets.sources.files.text_lines import Lines, Text
from dq_assets.sources.rows import BadLine, Chunk, Reader

_SAMPLE_LINES = 200
_FEW, _MANY = 50, 2000
_ESCAPED = b"\\'\"/nrtuN0Z\r"
_CUT = "it has no line end, and its last value looks cut short. If it is whole, end it with a line break"
_TRAILING = ". The header may have lost a delimiter. If rows just end in one, pass trailing_delimiter=True"
_NO_HEADER = ". No row fits that header. To name the columns yourself, pass columns=[...]"


def open_csv(text: Text, ask: Ask, tabs: bool = False) -> Reader:
    top, damaged = text.first_lines(_SAMPLE_LINES, ask.options.skip_rows or 0)
    if ask.patient and top and not top[-1].endswith(("\n", "\r")):
        if len(top) == 1:
            return no_rows(ending(1, "waiting"))
        top.pop()
    if comment := ask.options.spark.comment:
        top = ["\n" if line.startswith(comment) else line for line in top]
    with text.blaming_the_encoding(min(damaged, default=None) == 1):
        layout = lay_out(top, ask, tabs)
    if layout is None:
        return no_rows({})
    text.verify_header(damaged.intersection(range(layout.header_line, layout.first_line)))
    if ask.options.escape is None and "escape" not in ask.earlier and text.content.has_backslashes:
        layout = replace(layout, syntax=_with_escapes_settled(text, ask, layout))
    schema, syntax = layout.schema, layout.syntax
    titles, remarks = headers.about_titles([] if ask.earlier else layout.titles, ask)
    details = {"delimiter": syntax.delimiter + " " * syntax.spaced, "header_line": layout.header_line, **layout.details}
    details |= {"quote": syntax.quote} if syntax.quote != '"' else {}
    details |= {"fields": layout.most_trusted} if layout.most_trusted > len(schema) else {}
    details |= {"escape": "\\"} if syntax.escapes else {}
    sample = [row.cells for row in layout.below[:8] if layout.fits(row)]
    return Reader(schema, partial(_chunks, text, ask, layout), details | titles, remarks, sample)


def _with_escapes_settled(text: Text, ask: Ask, layout: Layout) -> Syntax:
    """The first backslash may come late, so the whole file decides: by which way leaves fewer lines unread."""
    plain, escaping = (replace(layout.syntax, escapes=escapes) for escapes in (False, True))
    pairs = {pair for lines in text.lines(layout.first_line) for pair in re.findall(rb"\\(.)", lines.data)}
    quote, delimiter = plain.quote.encode(), plain.delimiter.encode()
    # A writer that escapes doubles the backslash of C:\data. Where that is not done, \\server has two.
    has_plain_ones = not pairs <= {quote, delimiter, *(bytes([one]) for one in _ESCAPED)}
    if pairs.isdisjoint({quote, delimiter}) or (has_plain_ones and (b"\\" in pairs or quote not in pairs)):
        return plain

    def failures(syntax: Syntax) -> tuple[int, int]:
        """Where both ways fail often, the one that gets further is the better."""
        count = 0
        with suppress(Refused):
            for block, lines, _ in _blocks(text, ask, replace(layout, syntax=syntax), 1):
                if (count := count + len(block.bad_lines)) >= _MANY:
                    return _MANY, count - lines.first * _MANY
            return count, 0
        return _MANY + 1, 0

    return escaping if (without := failures(plain))[0] and failures(escaping) < without else plain


def _blocks(text: Text, ask: Ask, layout: Layout, first_line: int) -> Iterator[tuple[Block, Lines, Records]]:
    unfinished: Lines | None = None
    for more in text.lines(max(layout.first_line, first_line)):
        lines = unfinished.then(more) if unfinished else more
        taken = lines.part(0, len(lines) - 1) if ask.patient and lines.is_bare else lines
        spark = ask.options.spark
        records = sort_lines(taken, layout, lines.is_last and not ask.patient, spark.comment)
        records = replace(records, texts=layout.syntax.trimmed(records.texts, spark))
        block = _parse(records, layout, layout.schema)
        may_be_cut = lines.is_last and taken.is_bare and records.last_start in block.numbers[-1:]
        if (
            may_be_cut
            and ask.options.growing is None
            and len(block.numbers) > 2
            and is_cut_short(block.rows.columns[-1])
        ):
            block.flaws[records.last_start] = _CUT
        yield block, lines, records
        unfinished = lines.part(records.settled, len(lines))


def _chunks(text: Text, ask: Ask, layout: Layout) -> Iterator[Chunk]:
    last: list[tuple[Lines, Records]] = []

    def blocks(first_line: int) -> Iterator[Block]:
        for block, lines, records in _blocks(text, ask, layout, first_line):
            last.extend([(lines, records)] if lines.is_last else ())
            yield block

    for chunk, is_last in without_non_data(blocks, layout.header, ask, layout.shape):
        yield replace(chunk, details={**chunk.details, **_ending(*last[0], chunk)}) if is_last else chunk


def _ending(lines: Lines, records: Records, chunk: Chunk) -> dict[str, Any]:
    if records.settled < len(lines):
        rest, next_line = lines.text(records.settled, len(lines)), lines.first + records.settled
        return waiting(next_line, rest) if rest.strip(" \t\r\n\0\x1a") else ending(next_line, None)
    last_row = chunk.lines[-1].as_py() if len(chunk.lines) else 0
    last_held = chunk.bad_lines[-1].number if chunk.bad_lines else 0
    if records.open_from and records.open_from > last_row:
        return ending(max(line.number for line in chunk.bad_lines if line.number <= records.open_from), "held")
    if not lines.is_bare:
        return ending(lines.first + len(lines), None)
    if records.last_start in (last_row, last_held):
        return ending(records.last_start, "row" if records.last_start == last_row else "held")
    return ending(records.last_start, None)


def _parse(records: Records, layout: Layout, schema: pa.Schema) -> Block:
    """Records with too many or too few fields join the bad lines."""
    texts, numbers, width, most = records.texts, records.numbers, len(schema), max(layout.fields)
    bad_lines, fits = list(records.bad_lines), np.ones(len(texts), bool)
    try:
        rows, widths = _rows(texts, layout.syntax, most), np.full(len(texts), most)
    except pa.ArrowInvalid:
        widths = _widths(texts, layout.syntax)
        fits = (widths >= width) & (widths <= most)
        padding = pc.binary_repeat(layout.syntax.delimiter, pa.array(most - widths[fits]))
        padded = pc.binary_join_element_wise(pc.utf8_rtrim(texts.filter(fits), "\r\n"), padding, "\n", "")
        try:
            rows = _rows(padded, layout.syntax, most)
        except pa.ArrowInvalid as error:
            raise Refused(f"the records from line {numbers[0]} on cannot be told apart. Check their quotes.") from error
    if most > width:
        is_whole = np.isin(widths[fits], layout.fields) | _is_filled(rows.column(width - 1))
        is_whole &= ~np.any([_is_filled(column) for column in rows.columns[width:]], axis=0)
        rows, fits[fits.copy()] = rows.filter(is_whole), is_whole
    rows = pa.RecordBatch.from_arrays(rows.columns[:width], schema=schema)
    for at in map(int, np.flatnonzero(~fits)):
        line = texts[at].as_py().rstrip("\r\n")
        bad_lines.append(BadLine(int(numbers[at]), line, _misfit(line, int(widths[at]), layout)))
    bad_lines = [replace(one, reason=NOT_DECODED) if one.number in records.undecoded else one for one in bad_lines]
    trailing = np.flatnonzero(fits & (widths > layout.most_trusted))
    flaws = {int(numbers[at]): headers.wrong_width(int(widths[at]), width) + _TRAILING for at in trailing}
    kept = (
        (texts, numbers, records.after_blank)
        if fits.all()
        else (texts.filter(fits), numbers[fits], records.after_blank[fits])
    )
    split = ((line.number, layout.syntax.pieces(line.text)) for line in records.bad_lines if "\n" not in line.text)
    likely = {number: cells[:width] for number, cells in split if len(cells) in layout.fields}
    flaws |= dict.fromkeys(records.undecoded, NOT_DECODED)
    return Block(rows, *kept, bad_lines, flaws, likely_cells=likely)


def _misfit(line: str, found: int, layout: Layout) -> str:
    width = len(layout.header)
    if width <= found <= layout.most_trusted:
        return (
            "it has a value under no header"
            if found in layout.fields
            else headers.wrong_width(found, layout.most_trusted)
        )
    trails = found > width and not "".join((layout.syntax.cells(line) or ())[width:]).strip()
    return headers.wrong_width(found, width) + (
        _TRAILING if trails else _NO_HEADER * (layout.fit == 0 and len(layout.below) > 1)
    )


def _is_filled(column: pa.Array) -> np.ndarray:
    return matches(pc.fill_null(column, ""), r"\S")


def _widths(records: pa.Array, syntax: Syntax) -> np.ndarray:
    if syntax.escapes:
        records = pc.replace_substring_regex(records, syntax.escaped, "_")
    if syntax.quote:
        quoted = f"(^{' *' * syntax.spaced}|{syntax.separator}){syntax.opened}{syntax.quote}"
        records = pc.replace_substring_regex(records, quoted, r"\1")
    return np.asarray(pc.count_substring(records, syntax.delimiter).to_numpy() + 1)


def _rows(records: pa.Array, syntax: Syntax, width: int) -> pa.RecordBatch:
    schema, conversion = _as_text(width)
    if not len(records):
        return pa.RecordBatch.from_pylist([], schema)
    if len(records) < _FEW and not (syntax.spaced or syntax.is_special("".join(lines := records.to_pylist()))):
        # Arrow's reader takes longer to start than these take to split.
        cells = [line.rstrip("\r\n").split(syntax.delimiter) for line in lines]
        if set(map(len, cells)) == {width}:
            return pa.record_batch([[cell or None for cell in column] for column in zip(*cells, strict=True)], schema)
    if syntax.spaced:
        records = pc.replace_substring_regex(records, rf"({syntax.field})(?:({syntax.mark}) *|([\r\n]|$))", r"\1\2\3")
    if syntax.escapes:
        # Arrow would drop a backslash before any character, as in C:\temp.
        records = pc.replace_substring_regex(records, rf"({syntax.escaped})|(\\)", r"\1\3\3")
    _, offsets, whole = records.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[records.offset, records.offset + len(records)]]
    data = whole[start:end]
    if data[:3] == pa.py_buffer(codecs.BOM_UTF8):
        # Arrow would take a first value's U+FEFF for a byte order mark.
        data = pa.py_buffer(b"\n" + data.to_pybytes())
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=syntax.delimiter,
            quote_char=syntax.quote or False,
            escape_char="\\" if syntax.escapes else False,
            newlines_in_values=True,
        ),
        conversion,
    )
    if table.num_rows != len(records):
        raise pa.ArrowInvalid("Arrow found other records")
    [rows] = table.combine_chunks().to_batches()
    return rows


@lru_cache(maxsize=16)
def _as_text(width: int) -> tuple[pa.Schema, pyarrow.csv.ConvertOptions]:
    schema = text_schema([str(at) for at in range(width)])
    return schema, pyarrow.csv.ConvertOptions(
        column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False
    )
