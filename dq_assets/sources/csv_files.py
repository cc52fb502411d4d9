"""CSV, read as text.

Arrow's and DuckDB's readers each mend some malformed lines in silence, and lose the rest of a file to one open
quote. So a regex first proves each line a whole, well-formed record. Python looks only at the others, to join
those of a quoted line break and set the rest aside. Arrow then parses records that can be read only one way.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dq_assets.sources.reading import BadLine, Chunk, Reader, Refused, column_names
from dq_assets.sources.text_lines import encoding_of, read_lines
from dq_assets.spec.tables import Files

_DELIMITERS = ",;\t|"
_LONGEST_RECORD = 2000
"""Lines. A quote still open after so many is taken to be a stray one."""
_QUOTED = r'"[^"]*(?:""[^"]*)*'


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    names: list[str]
    first_line: int
    spaced: bool
    """Whether a space follows every delimiter, and so is no part of the values."""

    @cached_property
    def mark(self) -> str:
        return f"\\x{ord(self.delimiter):02x}"

    @cached_property
    def separator(self) -> str:
        return f"{self.mark} *" if self.spaced else self.mark

    @cached_property
    def field(self) -> str:
        return rf'(?:{_QUOTED}"|[^"{" " * self.spaced}{self.mark}\r\n][^{self.mark}\r\n]*|)'

    @cached_property
    def record(self) -> str:
        return rf"^{self.separator.join([self.field] * len(self.names))}\r?\n?$"

    @cached_property
    def blank(self) -> str:
        return rf'^(?:[ \t\x1a]|{self.mark}|""{self.mark})*(?:"")?\r?\n?$'

    @cached_property
    def unfinished(self) -> re.Pattern[str]:
        """Text that ends inside a quoted field."""
        return re.compile(rf"(?:{self.field}{self.separator})*+{_QUOTED}")

    @cached_property
    def well_formed(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{self.field}{self.separator})*+{self.field}\r?\n?")


def open_csv(path: Path, options: Files) -> Reader:
    encoding = encoding_of(path, options.encoding)
    top = next(read_lines(path, encoding, block=1 << 20), pa.array([], pa.string()))[:200].to_pylist()
    layout = _read_header(top, options.delimiter)
    if layout is None:
        return Reader(pa.schema([]), lambda: iter(()))
    schema = pa.schema([(name, pa.string()) for name in layout.names])
    details = {"encoding": encoding, "delimiter": layout.delimiter + " " * layout.spaced}
    return Reader(schema, partial(_chunks, path, encoding, layout, schema), details)


def _read_header(top: list[str], declared: str | None) -> _Layout | None:
    start = next((at for at, line in enumerate(top) if line.strip(f" \r\n{_DELIMITERS}")), None)
    if start is None:
        if len(top) < 200:
            return None
        raise Refused("its first 200 lines are empty. Remove them.")
    if hint := re.fullmatch(r'"?sep=([\t -~])"?\s*', top[start]):
        return _read_header(["\n"] * (start + 1) + top[start + 1 :], declared or hint[1])
    readings = []
    for delimiter in declared or _DELIMITERS:
        records = csv.reader(top[start:], delimiter=delimiter, strict=True)
        try:
            header, height = next(records), records.line_num
            widths = [len(row) for row in csv.reader(top[start + height :][:50], delimiter=delimiter) if any(row)]
        except csv.Error:
            continue
        readings.append(((len(header) > 1, widths.count(len(header)), len(header)), delimiter, header, height, widths))
    if not readings:
        raise Refused(f"its header on line {start + 1} has a quote out of place. Correct it.")
    _, delimiter, header, height, widths = max(readings, key=lambda reading: reading[0])
    if sum(bool(name.strip()) for name in header) == 1 and (len(header) > 2 or _is_wider(readings)):
        raise Refused(
            f'line {start + 1} ("{top[start].strip()[:60]}") looks like a title, not a header: the lines below have '
            "more fields. Remove the lines above the header or, if there is one column, pass delimiter=."
        )
    spaced = len(header) > 1 and _is_spaced(top[start:], delimiter)
    if spaced:
        header = next(csv.reader(top[start:], delimiter=delimiter, skipinitialspace=True))
    return _Layout(delimiter, column_names(header), start + height + 1, spaced)


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    unquoted = re.sub(f'{_QUOTED}"', '"', "".join(lines))
    tight = re.search(rf'{re.escape(delimiter)}[^ "\r\n]|(?:^|\n) ', unquoted)
    return delimiter != " " and f"{delimiter} " in unquoted.partition("\n")[0] and not tight


def _is_wider(readings: list[tuple[tuple[bool, int, int], str, list[str], int, list[int]]]) -> bool:
    """Whether, by some delimiter, most lines have more fields than the header."""
    return any(
        len(widths) > 1 and 2 * sum(w > len(header) for w in widths) > len(widths)
        for _, _, header, _, widths in readings
    )


def _chunks(path: Path, encoding: str, layout: _Layout, schema: pa.Schema) -> Iterator[Chunk]:
    blocks = read_lines(path, encoding)
    waiting, number = pa.array([], pa.string()), 1
    following = next(blocks, None)
    while following is not None:
        lines = pa.concat_arrays([waiting, following])
        following = next(blocks, None)
        header = min(max(layout.first_line - number, 0), len(lines))
        lines, number = lines[header:], number + header
        kept, starts, bad_lines, used = _sort_lines(lines, number, layout, last=following is None)
        rows = _parse(lines.filter(kept), layout, schema)
        numbers = np.flatnonzero(starts) + number
        if rows.num_rows != len(numbers):
            raise Refused(f"the records from line {number} on cannot be told apart. Check their quotes.")
        yield Chunk(rows, pa.array(numbers), bad_lines)
        waiting, number = lines[used:], number + used


def _sort_lines(
    lines: pa.Array, number: int, layout: _Layout, last: bool
) -> tuple[np.ndarray, np.ndarray, list[BadLine], int]:
    """Which lines belong to a record, which start one, the bad lines, and how many lines are settled."""
    whole = pc.match_substring_regex(lines, layout.record).to_numpy(zero_copy_only=False)
    blank = pc.match_substring_regex(lines, layout.blank).to_numpy(zero_copy_only=False)
    starts = whole & ~blank
    kept = starts.copy()
    bad_lines: list[BadLine] = []
    settled = 0
    for at in map(int, np.flatnonzero(~whole & ~blank)):
        if at < settled:
            continue
        text, end = lines[at].as_py(), at + 1
        is_open = bool(layout.unfinished.fullmatch(text))
        while is_open and end < len(lines) and end - at < _LONGEST_RECORD:
            more = lines[end].as_py()
            text, end = text + more, end + 1
            is_open = '"' not in more or bool(layout.unfinished.fullmatch(text))
        if is_open and end == len(lines) and not last:
            kept[at:] = starts[at:] = False
            return kept, starts, bad_lines, at
        width = _width(text, layout)
        if width == len(layout.names):
            kept[at:end], starts[at:end], starts[at] = True, False, True
        else:
            if width is None:
                # Only the first line is to blame; those after it get their own chance.
                text, end = lines[at].as_py(), at + 1
            kept[at:end] = starts[at:end] = False
            fields = f"it has {width} field{'s' * (width != 1)}, where the header has {len(layout.names)}"
            reason = "a quote is not closed, or text follows it" if width is None else fields
            bad_lines.append(BadLine(number + at, text.rstrip("\r\n"), reason))
        settled = end
    return kept, starts, bad_lines, len(lines)


def _width(text: str, layout: _Layout) -> int | None:
    if not layout.well_formed.fullmatch(text):
        return None
    return len(re.findall(f"{layout.field}{layout.separator}", text.rstrip("\r\n") + layout.delimiter))


def _parse(records: pa.Array, layout: _Layout, schema: pa.Schema) -> pa.RecordBatch:
    if not len(records):
        return pa.RecordBatch.from_pylist([], schema)
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(records)], records), "")
    if layout.spaced:
        text = pc.replace_substring_regex(text, rf"({layout.field})(?:({layout.mark}) *|([\r\n]|$))", r"\1\2\3")
    data = text[0].as_buffer()
    table = pyarrow.csv.read_csv(
        # The line end in front keeps Arrow from taking a first value's U+FEFF for a byte order mark.
        io.BytesIO(b"\n" + data.to_pybytes()),
        pyarrow.csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(data) + 2),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
    )
    return pa.concat_batches(table.to_batches())
