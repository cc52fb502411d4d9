"""How far the harm of a stray or missing quote reaches.

A value may span lines, so the lines beside a broken one may be parts of its record and not rows. The first half of a
value, once its opening quote is lost, even makes a well-formed line. Such lines are held with the broken one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from dq_assets.sources.files.formats.csv_layouts import Layout
from dq_assets.sources.files.layout.cells import Row, Shape
from dq_assets.sources.files.text_lines import Lines

REACH = 20
"""How many lines to either side are looked at."""


def _go_on_from(first: Row, rows: Sequence[Row | None], shape: Shape) -> bool:
    """Whether their first number or date is about as long as its own. A list of items is not, in an order's field."""
    at = min(shape.typed)
    return all(row and abs(len(row.cells[at]) - len(first.cells[at])) < 2 for row in rows)


@dataclass(frozen=True)
class Neighbourhood:
    lines: Lines
    layout: Layout

    def swallows(self, at: int, end: int) -> Literal["surely", "perhaps"] | None:
        """Of a well-formed record of several lines: whether it is rows between two stray quotes."""
        width, delimiter = len(self.layout.header), self.layout.syntax.delimiter
        texts = [text for one in range(at + 1, min(end, at + REACH)) if (text := self._text(one)).strip()]
        if width == 1 or not any(text.count(delimiter) >= width - 1 for text in texts):
            return None
        first, rows = self._as_row(self._text(at)), [self._as_row(text) for text in texts]
        shape = self.layout.shape if self.layout.shape.typed or not first else Shape([first])
        confirmed = [row is not None and shape.confirms(row) for row in rows]
        if first and rows[1:] and all(confirmed) and width > 2 and _go_on_from(first, rows, shape):
            return "surely"
        # The last line of a value in the first column has all the other fields, and so proves nothing by itself.
        between = confirmed if first or end > at + REACH else confirmed[:-1]
        are_alike = (
            first
            and all(row and shape.allows(row) for row in rows)
            and not (shape.typed or width == len(rows) + 1 == 2)
        )
        return "perhaps" if are_alike or (any(between) and 2 * sum(between) >= len(between)) else None

    def rows_follow(self, at: int) -> bool:
        """Whether a quote that is still open is a stray one, to judge by the lines after it."""
        following = range(at + 1, at + REACH)
        return (
            len(self.layout.header) > 1
            and following.stop < len(self.lines)
            and all(self._as_row(self._text(one)) for one in following)
        )

    def broken_record(self, at: int, earlier: Iterator[tuple[int, int, bool]]) -> tuple[int, int]:
        """The lines to hold for a broken one.

        `earlier` has the start and end of each record above, nearest first, and whether its quotes are broken.
        """
        if not (quote := self.layout.syntax.quote):
            return at, at + 1
        end = self._end(at, quote)
        rest = self.layout.syntax.cells(quote + self.lines.text(at, end))
        if rest and end > at + 1 and self._as_row(self.lines.text(at, end)) and not self._as_row(self._text(at)):
            return self._start(at, earlier, rest, is_a_row=True), end
        return self._start(at, earlier, rest, self._as_row(self._text(at)) is not None), self._last(at)

    def _start(self, at: int, earlier: Iterator[tuple[int, int, bool]], rest: list[str] | None, is_a_row: bool) -> int:
        """`rest` has the cells of the broken line, if it can be read as the end of a quoted value and what follows."""
        syntax, shape, found = self.layout.syntax, self.layout.shape, at
        column, is_likely = max(self.layout.fields) - len(rest or ()), False
        for start, end, is_broken in earlier if rest and column >= 0 else ():
            text = self.lines.text(start, end)
            if is_broken:
                return start if text.count(syntax.quote) % 2 and not is_a_row else found
            row = Row(start, syntax.cells(text) or ())
            is_sound = self.layout.fits(row) and shape.allows(row)
            if is_sound and is_a_row:
                break
            before = Row(start, row.cells[:column])
            if not is_likely and len(row.cells) > column and shape.allows(before):
                # Few values start with a line break.
                is_likely = any(row.cells[column:])
                found = start if is_likely or found == at else found
            if (is_sound and shape.confirms(row)) or (found == start and shape.confirms(before)):
                break
        return found

    def _last(self, at: int) -> int:
        """Lines that are no rows, after one that opens a value, are the rest of that value."""
        syntax, shape, found, start = self.layout.syntax, self.layout.shape, at + 1, at + 1
        is_open = syntax.is_open(self._text(at))
        while is_open and start < min(at + REACH, len(self.lines)):
            cells = syntax.cells(self.lines.text(start, end := self._end(start, "")))
            row = Row(start, cells or ())
            if cells is None:
                if self._as_row(self._text(start)):
                    break
                found = end = start + 1
                is_open = not self._text(start).count(syntax.quote) % 2
            elif not (self.layout.fits(row) and shape.allows(row)):
                found = end if row.filled else found
            elif shape.confirms(row):
                break
            start = end
        return found

    def _as_row(self, line: str) -> Row | None:
        """The row that a line would be, but for one quote too many or too few."""
        syntax = self.layout.syntax
        pieces = syntax.pieces(line)
        broken = [at for at, piece in enumerate(pieces) if syntax.quote in piece]
        spare = max(len(pieces) - max(self.layout.fields), 0) if broken else 0
        for first in (broken[0], broken[-1] - spare) if spare else (0,):
            if 0 <= first < len(pieces) - spare:
                value = syntax.delimiter.join(pieces[first : first + spare + 1])
                cells = [*pieces[:first], value, *pieces[first + spare + 1 :]]
                row = Row(0, [cell.replace(syntax.quote, "") for cell in cells])
                if self.layout.fits(row) and self.layout.shape.allows(row):
                    return row
        return None

    def _end(self, at: int, before: str) -> int:
        """The line after the record that starts here, within reach."""
        syntax, end = self.layout.syntax, at + 1
        if syntax.is_open(before + self._text(at)):
            while end < min(at + REACH, len(self.lines)) and syntax.is_open(syntax.quote + self._text(end)):
                end += 1
            return min(end + 1, len(self.lines))
        return end

    def _text(self, at: int) -> str:
        return self.lines.text(at, at + 1)
