"""Which row of a CSV file or a sheet is the header.

A wrong guess would pass over rows, so a row is taken for a title only on evidence. Without that the file is refused.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low

from dq_assets.sources.names import tidied
from dq_assets.sources.reading import Ask, Refused

SAMPLE_ROWS = 60

_MOST_TITLES = 40
_NUMBER = re.compile(r"[-+(]?[$€£]? ?[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)? ?[-%)€]?")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?")
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Row:
    line: int
    cells: Sequence[str]

    @cached_property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @cached_property
    def span(self) -> int:
        """How many cells there are, up to the last that has a value."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1].strip()), 0)

    @cached_property
    def kinds(self) -> list[str]:
        return [kind_of(cell) for cell in self.cells[: self.span]]

    @cached_property
    def is_names(self) -> bool:
        """Whether it could be a header. Columns may be named after years, but not the first."""
        first, *others = self.filled
        return kind_of(first) == "text" and all(kind_of(cell) != "number" or _YEAR.fullmatch(cell) for cell in others)

    def is_like(self, other: "Row") -> bool:
        """Whether both have numbers, dates and text in the same places, blanks aside."""
        pairs = [pair for pair in zip(self.kinds, other.kinds, strict=False) if "blank" not in pair]
        return all(one == two for one, two in pairs) and any(one != "text" for one, _ in pairs)

    def shares(self, known: frozenset[str]) -> int:
        return sum(tidied(cell).lower() in known for cell in self.filled)

    def __str__(self) -> str:
        return f'line {self.line} ("{", ".join(self.filled)[:60]}")'


def kind_of(cell: str) -> str:
    value = cell.strip()
    if len(value) > 64 or not value:
        return "text" if value else "blank"
    return "date" if _DATE.fullmatch(value) else "number" if _NUMBER.fullmatch(value) else "text"


def find_header(rows: Sequence[Row], ask: Ask) -> int:
    """The header's position among the first rows that are not blank."""
    first = rows[0]
    if ask.options.skip_rows is not None or "header_line" in ask.earlier:
        return 0
    shares = [row.shares(ask.known) for row in rows[:_MOST_TITLES]]
    best = shares.index(max(shares))
    if shares[0] > 1 or shares[0] == len(first.filled) >= shares[best]:
        return 0
    is_one_column = max(row.span for row in rows[best:]) == 1 and best and rows[best].line > rows[best - 1].line + 1
    if 2 * shares[best] > len(rows[best].filled) > (0 if is_one_column else 1) and not _is_a_table(rows[:best]):
        return best
    if (at := _below_titles(rows)) is not None:
        return at
    if len(first.filled) == 1 and first.cells[0].strip() and len(rows) > 2 and median_low(r.span for r in rows[1:]) > 1:
        raise _in_doubt(first, None)
    if _is_data(first, rows[1:]):
        raise Refused(
            f"{first} looks like data, not a header. If the file has none, name its columns with columns=[...]. "
            f"If that is the header, pass skip_rows={first.line - 1}."
        )
    return 0


def named_width(header: Row, below: Sequence[Row]) -> int:
    """The columns that count: the header's, less those at the end with neither a name nor a value."""
    return max([header.span, *(row.span for row in below if row.span <= len(header.cells))])


def wrong_width(found: int, expected: int) -> str:
    return f"it has {found} field{'s' * (found != 1)}, where the header has {expected}"


def about_titles(titles: Sequence[Row], ask: Ask) -> tuple[dict[str, list[str]], list[str]]:
    """The details and remarks that account for the rows above a header."""
    details = {"titles": [", ".join(row.filled)[:200] for row in titles]} if titles else {}
    is_guess = titles and ask.options.skip_rows is None
    return details, ["has lines above its header, which are not loaded; system.files has them"] if is_guess else []


def _below_titles(rows: Sequence[Row]) -> int | None:
    first = rows[0]
    for at in range(1, min(len(rows), _MOST_TITLES)):
        above, row, below = rows[:at], rows[at], rows[at + 1 :]
        if not (row.is_names and len(row.filled) > 1 and _heads(row, below)):
            continue
        is_set_apart = row.line > above[-1].line + 1 + "".join(above[-1].cells).count("\n")
        is_padded, is_typed = len(first.cells) == len(row.cells), _names_values(row, below)
        widest = max(len(title.filled) for title in above)
        if is_set_apart and is_typed and widest == 2 and above[-1].filled[0].endswith(":"):
            return at
        if len(row.filled) <= widest:
            has_data = first.is_names and _names_values(first, above[1:])
            starts_a_block = is_set_apart and len(below) > 1 and below[0].line == row.line + 1
            if starts_a_block and is_typed and len(row.filled) == widest and row.cells != first.cells and not has_data:
                raise _in_doubt(first, row)
            continue
        if not below and not (is_set_apart and widest == 1):
            continue
        if not below and at > 2:
            raise _in_doubt(first, row)
        if is_padded and not is_set_apart and _usual_fill(below) < 2:
            continue
        if is_padded and 2 * len(first.filled) > len(row.filled) and not (is_set_apart and is_typed):
            if is_typed and len(below) > 1 and "blank" in [*first.kinds, "blank"][1 : row.span]:
                raise _in_doubt(first, row)
            return None
        is_a_phrase = (
            widest == 1
            and first.cells[0].strip()
            and (len(row.filled) > 2 or ((at == 1 or is_padded) and " " in first.filled[0]))
        )
        is_prose = any(cell.startswith(" ") for cell in row.cells)
        if (is_set_apart or is_typed or (is_a_phrase and not is_prose)) and not _is_a_table(above):
            return at
        if is_padded and first.span > 1:
            return None
        raise _in_doubt(first, row)
    return None


def _heads(row: Row, below: Sequence[Row]) -> bool:
    """Whether most of the rows below are as wide as this one."""
    has_a_rival = any(other.is_names and len(other.filled) > len(row.filled) for other in below[:5])
    width = row.span if has_a_rival else len(row.cells)
    return not below or 2 * sum(other.span <= width and row.span <= len(other.cells) for other in below) > len(below)


def _names_values(row: Row, below: Sequence[Row]) -> bool:
    """Whether some cell of text stands above numbers or dates."""
    for at, kind in enumerate(row.kinds):
        kinds = {other.kinds[at] for other in below[:20] if at < other.span} - {"blank"}
        if kind == "text" and kinds and "text" not in kinds:
            return True
    return False


def _is_a_table(rows: Sequence[Row]) -> bool:
    """Whether rows are a header and data, which no one would call a title."""
    alike = [row for row in rows if len(row.filled) == len(rows[0].filled) and not row.filled[0].endswith(":")]
    return len(alike) * len(rows[0].filled) >= 6 and len(rows[0].filled) > 1 and _names_values(rows[0], alike[1:])


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    counts_up = row.filled == [str(number) for number in range(len(row.filled))] and len(row.filled) > 1
    is_alike = not below or any(other.is_like(row) for other in below[:5])
    has_values = not row.is_names or ("date" in row.kinds and bool(below))
    return has_values and is_alike and not counts_up


def _usual_fill(rows: Sequence[Row]) -> int:
    return median_low(len(row.filled) for row in rows)


def _in_doubt(first: Row, rival: Row | None) -> Refused:
    other = f", and so could {rival}" if rival else ", but the lines below have more fields"
    return Refused(
        f"{first} could be the header{other}. Pass skip_rows= with the number of lines above the header or, if a CSV "
        "file's values are split in the wrong place, delimiter=."
    )
