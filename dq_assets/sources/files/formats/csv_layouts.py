"""Working out a CSV file's dialect and header from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from dq_assets.errors import Refused
from dq_assets.sources.files.formats.csv_syntax import Syntax, syntax_of
from dq_assets.sources.files.layout import headers
from dq_assets.sources.files.layout.cells import Row, Shape, kind_of
from dq_assets.sources.files.layout.column_names import column_names
from dq_assets.sources.files.reader import Ask, text_schema

_DELIMITERS = ",;\t|"
_RARE_DELIMITERS = "~^\x01\x1f"
_HINT = re.compile(r'"?sep=([\t -~])"?[\s,;]*', re.IGNORECASE)
_UNSPLIT = re.compile(r"[;\t|](?! )|,(?![ \d])|^'.*'$")
"""In a cell: a sign that its line is split in the wrong places, or quoted in another way."""


@dataclass(frozen=True)
class Layout:
    syntax: Syntax
    header: Sequence[str]
    """The columns' names, as written."""
    header_line: int
    first_line: int
    """The first that may be data."""
    fields: tuple[int, ...]
    """How many fields a row may have. Those past the last column are empty."""
    below: Sequence[Row]
    """The first records, less those with a quote out of place."""
    fit: float
    """The share of the first lines that have as many fields as it expects."""
    most_trusted: int
    """A row with more fields is held, although they are empty. It still counts towards the totals."""
    titles: Sequence[Row] = ()
    details: dict[str, Any] = field(default_factory=dict)
    refusal: Refused | None = None
    """Why the file cannot be read, if this is its dialect."""

    def fits(self, row: Row) -> bool:
        """A row whose last column has a value may lack the empty fields that others have after it."""
        width, count = len(self.header), len(row.cells)
        return row.span <= width and (count in self.fields or (row.span == width and count <= max(self.fields)))

    @cached_property
    def schema(self) -> pa.Schema:
        return text_schema(column_names(self.header))

    @cached_property
    def shape(self) -> Shape:
        return Shape([row for row in self.below if self.fits(row)])


def lay_out(top: Sequence[str], ask: Ask, tabs: bool) -> Layout | None:
    """None if the lines hold nothing. With `tabs`, the file's name says that it is tab-separated."""
    start = int(ask.earlier["header_line"]) - 1 if "header_line" in ask.earlier else ask.options.skip_rows or 0
    filled = [at for at, line in enumerate(top) if line.strip(f" \r\n\0\x1a{_DELIMITERS}")]
    declared = ask.earlier.get("delimiter") or ask.options.delimiter
    if filled and (hint := _HINT.fullmatch(top[filled[0]])):
        declared, start = declared or hint[1], max(start, filled.pop(0) + 1)
    lines = [top[at] for at in filled if at >= start]
    if not lines:
        if filled:
            raise Refused(f"it has nothing below line {start}, and skip_rows={start}. Check the file and that number.")
        return None
    dialects = [
        one for mark in ([declared] if declared else _delimiters(lines, tabs)) for one in _dialects(mark, lines, ask)
    ]
    layout = _best([_split_by(top, start, syntax, ask) for syntax in dialects], top, ask)
    if layout.refusal:
        raise layout.refusal
    if ask.options.columns and ask.options.skip_rows == start == 1:
        for skipped in _rows(top[:1], 0, layout.syntax)[0]:
            headers.verify_replaced(skipped, layout.below)
    return replace(layout, titles=[*(Row(at + 1, [top[at]]) for at in filled if at < start), *layout.titles])


def _delimiters(lines: Sequence[str], tabs: bool) -> list[str]:
    is_one_column, text = not re.search(f"[{_DELIMITERS}]", lines[0]), "".join(lines)
    if tabs and is_one_column and "\t" not in text:
        return ["\t"]
    if is_one_column and all(re.fullmatch(r"-?[\d.]+(,\d+)?[ \r\n]*", line) for line in lines[1:]):
        return [";" if _has_decimal_commas([line.strip().partition(",") for line in lines[1:]]) else ","]
    rare = [mark for mark in _RARE_DELIMITERS if is_one_column and all(mark in line for line in lines[:2])]
    return [",", *(mark for mark in _DELIMITERS[1:] if mark in text), *rare]


def _has_decimal_commas(numbers: Sequence[tuple[str, str, str]]) -> bool:
    """Of one column. A lone comma may be a stray one, and two columns may be under a header that has lost its own."""
    places = [fraction for _, comma, fraction in numbers if comma]
    if len(places) < len(numbers):
        return len(places) > 1 or 2 * len(places) >= len(numbers)
    counts_up = len(numbers) > 1 and all(one[0].isdecimal() and int(one[0]) == at for at, one in enumerate(numbers, 1))
    is_uneven = len(set(map(len, places))) > 1 and any(one.endswith("0") for one in places)
    return bool(places) and not (counts_up or is_uneven or max(map(len, places)) > 3)


def _dialects(delimiter: str, lines: Sequence[str], ask: Ask) -> list[Syntax]:
    """The usual one first. A delimiter with a space after it is one that an earlier read found to be spaced."""
    quote = ask.earlier.get("quote", ask.options.quote)
    escape = ask.earlier.get("escape", ask.options.escape)
    quotes = ['"' if quote is None else quote]
    opening = [line for line in lines if line.startswith("'") or f"{delimiter}'" in line]
    # An apostrophe that is never closed keeps a spreadsheet from taking a code for a number.
    if (
        quote is None
        and not ask.earlier
        and any(re.search(rf"\S'({re.escape(delimiter)}|\s*$)", one) for one in opening)
    ):
        quotes.append("'")
    return [
        syntax_of(delimiter[0], one, len(delimiter) > 1, escapes, ask.options.trust_quotes)
        for one in quotes
        for escapes in (False, True)
        if escapes == (escape == "\\") or (escape is None and one and any(f"\\{one}" in line for line in lines))
    ]


class _Rank(NamedTuple):
    """How well a dialect fits, with what weighs most first."""

    has_columns: bool
    known_names: int
    fits_most_lines: bool
    has_clean_names: bool
    fits_every_line: bool
    fit: float
    has_plain_header: bool

    @classmethod
    def of(cls, layout: Layout, ask: Ask) -> "_Rank":
        header, needs_rows = (
            Row(0, layout.header),
            ask.options.columns or layout.refusal or not ask.options.spark.has_header,
        )
        # Apostrophes around values, as around an account number, are no proof of quoting.
        values = [Row(0, [cell.strip("'") for cell in row.cells]) for row in layout.below[:20]]
        is_clean, is_plain = _clean_share([header]) == 1, not (layout.titles or layout.refusal)
        return cls(
            len(layout.header) > 1 and (layout.fit > 0 or not needs_rows or not layout.below),
            header.shares(ask.known),
            layout.fit >= 0.5,
            is_clean,
            is_clean and is_plain and layout.fit == 1 and bool(layout.below),
            layout.fit * _clean_share(values),
            is_plain,
        )


def _best(layouts: Sequence[Layout], top: Sequence[str], ask: Ask) -> Layout:
    """The dialect that fits the table's columns, the quotes and the values, whether or not it then finds a header."""
    if len(layouts) == 1:
        return layouts[0]
    ranked = [(_Rank.of(layout, ask), layout) for layout in layouts]
    highest, winner = max(ranked, key=itemgetter(0))
    if not highest.has_columns:
        return layouts[0]
    by_delimiter: dict[str, Layout] = {}
    for rank, layout in sorted(ranked, key=itemgetter(0), reverse=True):
        # A header with two kinds of delimiter in it is split by neither for sure, whatever its values are like.
        is_a_rival = not highest.has_clean_names and rank[:4] == highest[:4] and layout.fit == winner.fit
        if rank == highest or is_a_rival:
            by_delimiter.setdefault(layout.syntax.delimiter, layout)
    best = list(by_delimiter.values())
    # Tabs are rare in names and values, and a comma with a space after it is punctuation.
    tight = [one for one in best if one.syntax.delimiter != "," or re.search(r",\S", top[one.header_line - 1])]
    likely = [layout for layout in best if layout.syntax.delimiter == "\t"] or tight or best
    if len(likely) > 1 and not all(one.refusal for one in likely):
        first, second = sorted(layout.syntax.delimiter for layout in likely[:2])
        raise Refused(f'its lines split as well at "{first}" as at "{second}". Pass delimiter= to dq.ingest.')
    return likely[0]


def _clean_share(rows: Sequence[Row]) -> float:
    """Of the cells, those that are whole values, and not several run together."""
    cells = [cell for row in rows for cell in row.filled]
    return 1 - sum(bool(_UNSPLIT.search(cell)) and kind_of(cell) == "text" for cell in cells) / max(len(cells), 1)


def _split_by(top: Sequence[str], start: int, syntax: Syntax, ask: Ask) -> Layout:
    if not ask.earlier and _is_spaced(top[start:], syntax):
        syntax = _spaced(syntax)
    rows, misquoted = _rows(top, start, syntax)
    if columns := ask.options.columns or headers.unnamed_columns(rows, ask):
        return _fitted(syntax, headers.placed(columns, ask), start + 1, start + 1, rows, misquoted, may_trail=True)
    try:
        if not rows:
            raise Refused(f"it has no header on line {start + 1}. Add one, or remove the file.")
        header = headers.find_header(rows, ask)
        titles, line = header.titles, header.rows[0].line
        if titles and not syntax.spaced and _is_spaced(top[line - 1 :], syntax):
            syntax = _spaced(syntax)
            (rows, misquoted), height = _rows(top, line - 1, syntax), len(header.rows)
            header = headers.Header(titles, rows[:height], rows[height:])
        if any(row.line in misquoted or _takes_in_a_row(row, header.below) for row in header.rows):
            raise Refused(
                f"its header on line {line} has a quote out of place. Correct it. If the quote is part of a name, "
                'pass trust_quotes=True or, if the file quotes nothing, quote="". If the header is further down, pass '
                "skip_rows=."
            )
    except Refused as refusal:
        return replace(_widest_block(syntax, rows, misquoted), refusal=refusal)
    last, may_trail = header.rows[-1], ask.options.trailing_delimiter
    names = headers.renamed(header.names, ask)
    layout = _fitted(syntax, names, line, last.line + last.height, header.below, misquoted, may_trail)
    # A last line that splits, with all above it taken for titles, is more likely a row that has that character.
    fit = 0.5 if titles and not header.below else layout.fit
    return replace(layout, titles=titles, details=header.details, fit=fit)


def _takes_in_a_row(header: Row, below: Sequence[Row]) -> bool:
    """A name may have a line break in it, but not one that is followed by a row."""
    return header.height > 1 and any(re.search(r"[\r\n].*\d[,;\t|]|[\r\n].*[,;\t|]\d", name) for name in header.cells)


def _widest_block(syntax: Syntax, rows: Sequence[Row], misquoted: set[int]) -> Layout:
    """How well a dialect fits a file in which it finds no header."""
    [(usual, _)] = Counter(len(row.cells) for row in rows[::-1]).most_common(1) or [(0, 0)]
    at = next((at for at, row in enumerate(rows) if len(row.cells) == usual), 0)
    first = rows[at] if rows else Row(1, [""])
    layout = _fitted(syntax, [cell or "_" for cell in first.cells], first.line, first.line, rows[at:], misquoted, False)
    is_split = sum(len(row.cells) > 1 for row in rows[:at]) * 2 >= at
    return (
        layout
        if is_split and rows[at + 1 :]
        else replace(layout, fit=layout.fit * (len(rows) - at) / max(len(rows), 1))
    )


def _fitted(
    syntax: Syntax,
    names: Sequence[str],
    line: int,
    first_line: int,
    below: Sequence[Row],
    misquoted: set[int],
    may_trail: bool,
) -> Layout:
    """Rows with more fields than the header, though empty ones, may be those of a header that has lost a delimiter."""
    sound = [row for row in below if row.line not in misquoted]
    width = max([Row(0, names).span, *(row.span for row in sound if len(row.cells) == len(names))])
    counts = [len(row.cells) for row in sound if row.span <= width <= len(row.cells)]
    usual = max(sorted({len(names), *counts}, key=lambda count: count != len(names)), key=counts.count)
    most = max(len(names), usual if may_trail else 0)
    layout = Layout(syntax, names[:width], line, first_line, tuple({len(names), usual}), sound, 1, most)
    fitting = sum(layout.fits(row) and len(row.cells) <= most for row in sound)
    trailing = sum(len(row.cells) > most and row.span <= width for row in sound)
    return replace(layout, fit=(fitting + 0.9 * trailing) / len(below) if below else 1)


def _rows(top: Sequence[str], start: int, syntax: Syntax) -> tuple[list[Row], set[int]]:
    """The records that are not blank, and the lines among them that had to be split regardless of quotes."""
    rows: list[Row] = []
    misquoted, at = set(), start
    while at < len(top) and len(rows) < headers.SAMPLE_ROWS:
        end, is_open = at + 1, syntax.quote in top[at] and syntax.is_open(top[at])
        while is_open and end < len(top):
            is_open, end = syntax.is_open(syntax.quote + top[end]), end + 1
        cells = syntax.cells("".join(top[at:end]))
        if cells is None:
            cells, end = [piece.replace(syntax.quote, "") for piece in syntax.pieces(top[at])], at + 1
            misquoted.add(at + 1)
        if at + 1 in misquoted and not "".join(cells).strip():
            cells[0] = top[at].strip()
        if "".join(cells).strip().strip("\0\x1a"):
            rows.append(Row(at + 1, cells, end - at))
        at = end
    return rows, misquoted


def _spaced(syntax: Syntax) -> Syntax:
    return syntax_of(syntax.delimiter, syntax.quote, True, syntax.escapes, syntax.trusts_quotes)


def _is_spaced(lines: Sequence[str], syntax: Syntax) -> bool:
    if syntax.delimiter == " " or f"{syntax.delimiter} " not in next(filter(str.strip, lines), ""):
        return False
    unquoted = re.sub(f"{syntax.opened}{syntax.quote}", '"', "".join(lines)).lstrip("\r\n")
    tight = re.search(rf'{syntax.mark}[^ "\r\n]|(?:^|[\r\n]) +\S', unquoted)
    return f"{syntax.delimiter} " in unquoted.splitlines()[0] and not tight
