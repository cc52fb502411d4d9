"""Working out a CSV file's delimiter and header from its first lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import median_low

from dq_assets.sources import headers
from dq_assets.sources.csv_syntax import Syntax
from dq_assets.sources.headers import Row
from dq_assets.sources.reading import Ask, Refused

_DELIMITERS = ",;\t|"
_HINT = re.compile(r'"?sep=([\t -~])"?[\s,;]*', re.IGNORECASE)

_syntax = cache(Syntax)


@dataclass(frozen=True)
class Layout:
    syntax: Syntax
    header: Sequence[str]
    """The columns' names, as written."""
    header_line: int
    first_line: int
    """The first that may be data."""
    padded: bool
    """Whether empty fields may follow the last column."""
    titles: Sequence[Row]
    fit: float
    """The share of the first lines that have as many fields as it expects."""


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
    layout = _best(top, start, [declared] if declared else _candidates(lines, tabs), ask)
    return replace(layout, titles=[*(Row(at + 1, [top[at]]) for at in filled if at < start), *layout.titles])


def _candidates(lines: Sequence[str], tabs: bool) -> list[str]:
    is_one_column = not re.search(f"[{_DELIMITERS}]", lines[0])
    if tabs and is_one_column and not any("\t" in line for line in lines):
        return ["\t"]
    if is_one_column and all(re.fullmatch(r"-?[\d.]+(,\d+)?\s*", line) for line in lines[1:]):
        # One column, with decimal commas if any.
        return [";" if any("," in line for line in lines) else ","]
    return [mark for mark in _DELIMITERS if mark == "," or any(mark in line for line in lines)]


def _best(top: Sequence[str], start: int, delimiters: Sequence[str], ask: Ask) -> Layout:
    layouts, refusals = [], []
    for delimiter in delimiters:
        try:
            layouts.append(_split_by(top, start, delimiter, ask))
        except Refused as refusal:
            refusals.append((sum(delimiter[0] in line for line in top), refusal))

    def rank(layout: Layout) -> tuple[bool, int, bool, float, bool]:
        several = len(layout.header) > 1 and (layout.fit > 0 or not ask.options.columns)
        is_plain = layout.fit > 0.5 and not layout.titles
        return several, Row(0, layout.header).shares(ask.known), is_plain, layout.fit, not layout.titles

    best = [layout for layout in layouts if rank(layout) == max(map(rank, layouts))]
    if refusals and not (best and rank(best[0])[0] and best[0].fit > 0):
        raise max(refusals, key=lambda refusal: refusal[0])[1]
    if len(best) == 1 or not rank(best[0])[0]:
        return best[0]
    # Tabs are rare in names and values, and a comma with a space after it is punctuation.
    tight = [one for one in best if one.syntax.delimiter != "," or re.search(r",\S", top[one.header_line - 1])]
    likely = [layout for layout in best if layout.syntax.delimiter == "\t"] or tight
    if len(likely) > 1:
        first, second = (layout.syntax.delimiter for layout in likely[:2])
        raise Refused(f'its lines split as well at "{first}" as at "{second}". Pass delimiter= to dq.ingest.')
    return likely[0]


def _split_by(top: Sequence[str], start: int, delimiter: str, ask: Ask) -> Layout:
    """A delimiter with a space after it is one that an earlier read found to be spaced."""
    syntax = _syntax(delimiter[0], ask.options.quote, len(delimiter) > 1)
    if not ask.earlier and _is_spaced(top[start:], syntax):
        syntax = _syntax(delimiter, syntax.quote, True)
    rows, misquoted = _rows(top, start, syntax)
    if columns := ask.options.columns:
        return _fitted(syntax, Row(start + 1, columns), start + 1, [], rows, misquoted)
    if not rows:
        raise Refused(f"it has no header on line {start + 1}. Add one, or remove the file.")
    at = headers.find_header(rows, ask)
    titles, line = rows[:at], rows[at].line
    if titles and not syntax.spaced and _is_spaced(top[line - 1 :], syntax):
        syntax, at = _syntax(delimiter, syntax.quote, True), 0
        rows, misquoted = _rows(top, line - 1, syntax)
    if line in misquoted:
        raise Refused(f'its header on line {line} has a quote out of place. Correct it, or pass quote="".')
    height = 1 + len(re.findall(r"\r\n?|\n", "\0".join(rows[at].cells)))
    return _fitted(syntax, rows[at], line + height, titles, rows[at + 1 :], misquoted)


def _fitted(
    syntax: Syntax, header: Row, first_line: int, titles: Sequence[Row], below: Sequence[Row], misquoted: set[int]
) -> Layout:
    width = headers.named_width(header, [row for row in below if len(row.cells) == len(header.cells)])
    usual = median_low(len(row.cells) if row.span <= width else 0 for row in below) if below else 0
    padded = max(len(header.cells), usual) > width
    fitting = sum(
        row.line not in misquoted and (len(row.cells) == width or (padded and row.span <= width < len(row.cells)))
        for row in below
    )
    # A last line that splits, with all above it taken for titles, is more likely a row that has that character.
    fit = fitting / len(below) if below else 0.5 if titles else 1
    return Layout(syntax, header.cells[:width], header.line, first_line, padded, titles, fit)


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
            cells, end = top[at].rstrip("\r\n").split(syntax.delimiter), at + 1
            misquoted.add(at + 1)
        if any(cell.strip().strip("\0\x1a") for cell in cells):
            rows.append(Row(at + 1, cells))
        at = end
    return rows, misquoted


def _is_spaced(lines: Sequence[str], syntax: Syntax) -> bool:
    if syntax.delimiter == " " or f"{syntax.delimiter} " not in next(filter(str.strip, lines), ""):
        return False
    unquoted = re.sub(f"{syntax.opened}{syntax.quote}", '"', "".join(lines)).lstrip("\r\n")
    tight = re.search(rf'{syntax.mark}[^ "\r\n]|(?:^|[\r\n]) +\S', unquoted)
    return f"{syntax.delimiter} " in unquoted.splitlines()[0] and not tight
