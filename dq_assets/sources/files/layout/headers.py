"""Which rows of a CSV file or a sheet are the header.

A wrong guess would pass over rows, so a row is taken for a title only on evidence. Without that the file is refused.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median_low
from typing import Any

from dq_assets.errors import Refused
from dq_assets.sources.files.layout.cells import Row, Shape, is_year, kind_of
from dq_assets.sources.files.layout.folder_columns import folder_values
from dq_assets.sources.files.reader import Ask
from dq_assets.spec.columns import RESCUED

SAMPLE_ROWS = 60

_MOST_TITLES = 40


@dataclass(frozen=True)
class Header:
    titles: Sequence[Row]
    rows: Sequence[Row]
    below: Sequence[Row]

    @property
    def names(self) -> Sequence[str]:
        """Under "Sales", the column "Q1" is "Sales Q1"."""
        if len(self.rows) == 1:
            return self.rows[0].cells
        levels = [*(_spread(upper, lower) for upper, lower in pairwise(self.rows)), self.rows[-1].cells]
        columns = ([level[at].strip() for level in levels if at < len(level)] for at in range(max(map(len, levels))))
        return [" ".join(dict.fromkeys(filter(None, parts))) for parts in columns]

    @property
    def details(self) -> dict[str, Any]:
        return {"header_line": self.rows[0].line, **({"header_rows": len(self.rows)} if self.rows[1:] else {})}


def unnamed_columns(rows: Sequence[Row], ask: Ask) -> tuple[str, ...]:
    """Spark's names for the columns of a file that is declared to have no header. The first row says how many."""
    width = len(rows[0].cells) if rows and not ask.options.spark.has_header else 0
    return tuple(f"_c{at}" for at in range(width))


def renamed(names: Sequence[str], ask: Ask) -> Sequence[str]:
    """Spark applies a schema by position. A header that has one of its names in another place goes by name."""
    wanted = ask.options.spark.renames_to
    places = {name.lower(): at for at, name in enumerate(wanted)}
    is_in_order = all(places.get(name.strip().lower(), at) == at for at, name in enumerate(names))
    return placed(wanted, ask) if len(wanted) == len(names) and is_in_order else names


def placed(names: Sequence[str], ask: Ask) -> Sequence[str]:
    """The earlier files keep the names that they were loaded under, so a new name would be NULL in all their rows."""
    own = {name.lower() for name in (*names, *folder_values(ask.name), *(ask.options.spark.partition_columns or ()))}
    lost, new = sorted(ask.known - own - {RESCUED}), [name for name in names if name.lower() not in ask.known]
    if ask.options.spark.renames_to and lost and new:
        raise Refused(
            f'the schema has "{new[0]}", and the earlier files were loaded with "{lost[0]}". Keep that name in the '
            "schema and rename the column in the query, or give the table a new name."
        )
    return names


def find_header(rows: Sequence[Row], ask: Ask) -> Header:
    """Among the first rows that are not blank."""
    is_first = ask.options.skip_rows is not None or "header_line" in ask.earlier
    height = ask.earlier.get("header_rows", 1) if "header_line" in ask.earlier else ask.options.header_rows
    if height is None:
        for at, row in enumerate(rows[: 1 if is_first else _MOST_TITLES]):
            if rows[at + 2 :] and _is_upper_row(row, rows[at + 1], rows[at + 2 :]) and not _is_a_table(rows[:at]):
                return Header(rows[:at], rows[at : at + 2], rows[at + 2 :])
            if len(row.filled) > 2 or len(row.filled) == len(row.cells) > 1 or not row.is_names:
                break
        height = 1
    if is_first:
        at = 0
    elif height > 1:
        at = next((at for at, row in enumerate(rows) if row.span > 1), 0)
    else:
        at = _header_at(rows, ask.known)
        at = next(own for own, row in enumerate(rows) if row.filled == rows[at].filled)
        _verify_titles(rows[:at], rows[at], rows[at + 1 :])
        _verify_no_rival(rows[at], rows[at + 1 :], ask.known)
    return Header(rows[:at], rows[at : at + height], rows[at + height :])


def wrong_width(found: int, expected: int) -> str:
    return f"it has {found} field{'s' * (found != 1)}, where the header has {expected}"


def about_titles(titles: Sequence[Row], ask: Ask) -> tuple[dict[str, list[str]], list[str]]:
    """The details and remarks that account for the rows above a header."""
    details = {"titles": [", ".join(row.filled)[:1000] for row in titles]} if titles else {}
    is_guess = titles and ask.options.skip_rows is None
    return details, ["has lines above its header, which are not loaded; system.files has them"] if is_guess else []


def _header_at(rows: Sequence[Row], known: frozenset[str]) -> int:
    first = rows[0]
    shares = [row.shares(known) for row in rows[:_MOST_TITLES]]
    best = shares.index(max(shares))
    if shares[0] == len(first.filled) >= shares[best] or (shares[0] > 1 and shares[0] * 2 > shares[best]):
        return 0
    is_one_column = best and max(row.span for row in rows[best:]) == 1 and not rows[best].follows(rows[best - 1])
    if 2 * shares[best] > len(rows[best].filled) > (0 if is_one_column else 1) and not _is_a_table(rows[:best]):
        return best
    is_one_block = all(len(row.cells) <= len(first.filled) and row.follows(above) for above, row in pairwise(rows))
    if not is_one_block and (at := _below_labels(rows) or _below_titles(rows)) is not None:
        return at
    if len(first.filled) == 1 and first.cells[0].strip() and rows[1:]:
        if median_low(len(row.cells) if len(first.cells) == 1 else row.span for row in rows[1:]) > 1:
            raise _in_doubt(first, None)
        if rows[2:] and not rows[1].follows(first) and rows[2].follows(rows[1]) and _names_values(rows[1], rows[2:]):
            raise _in_doubt(first, rows[1])
    if _is_data(first, rows[1:]):
        raise Refused(
            f"{first} looks like data, so the file has no header. Name its columns with columns=[...]. "
            f"If that is the header, pass skip_rows={first.line - 1}."
        )
    return 0


def _verify_titles(titles: Sequence[Row], header: Row, below: Sequence[Row]) -> None:
    """Lines that start with a date or a number, and are of the very form of the rows, are no titles."""
    if below and below[0].kind(0) != "text" and sum(row.kinds == below[0].kinds for row in titles if row.span > 1) > 1:
        raise _in_doubt(titles[0], header)


def _verify_no_rival(header: Row, below: Sequence[Row], known: frozenset[str]) -> None:
    """A summary may stand above the table proper, which is wider and no shorter."""
    width = max(header.span, 2)
    for at, row in enumerate(below[:_MOST_TITLES]):
        if row.span > width and len(row.filled) > width and row.is_names and not header.shares(known):
            own = list(takewhile(lambda one: one.span > width, _first_block(below[at + 1 :])))
            fitting = sum(one.span == header.span > 1 for one in below[:at])
            if len(own) >= max(fitting, 2) and _names_values(row, own):
                raise _in_doubt(header, row)


def verify_replaced(skipped: Row, below: Sequence[Row]) -> None:
    """Of the line that `columns=` takes the place of."""
    if below and skipped.kinds == below[0].kinds and _is_data(skipped, below):
        raise Refused(
            f"{skipped} looks like data, which skip_rows=1 would drop. Add the header above it, or move the file to "
            "a table with no skip_rows=."
        )


def _first_block(rows: Sequence[Row]) -> Sequence[Row]:
    """As far as an empty line, since another table may follow that."""
    end = next((at for at, (above, row) in enumerate(pairwise(rows), 1) if not row.follows(above)), len(rows))
    return rows[:end] if end > 1 else rows


def _is_upper_row(upper: Row, lower: Row, below: Sequence[Row]) -> bool:
    """Whether one row names groups of the columns that the next one names."""
    is_words = all(kind_of(cell) == "text" or is_year(cell) for cell in (*upper.filled, *lower.filled))
    if not (lower.follows(upper) and is_words) or upper.span == 1 or len(upper.cells) != len(lower.cells):
        return False
    if any(
        value and not own
        for value, own, over in zip(lower.merged, lower.cells, upper.merged, strict=False)
        if value is over
    ):
        # A cell is merged down over both.
        return True
    spread = [cell.strip() for cell in _spread(upper, lower) if cell.strip()]
    is_whole = len(set(lower.filled)) == max(lower.span, upper.span)
    if len(set(spread)) == len(spread) or (is_whole and 2 * len(upper.filled) <= len(lower.filled)):
        return False
    named = [at for at in Shape(below[:20]).typed if lower.kind(at) != "blank" and not _has_years(below, at)]
    return len(named) > 1 or (bool(upper.merged) and not is_whole)


def _spread(upper: Row, lower: Row) -> Sequence[str]:
    """A group's name stands for the columns to its right too."""
    if any(left and left is right for left, right in pairwise(upper.merged)):
        return upper.merged
    cells = list(upper.merged or upper.cells)
    for at in range(1, len(cells)):
        if not cells[at].strip() and "blank" not in (lower.kind(at), lower.kind(at - 1)):
            cells[at] = cells[at - 1]
    return cells


def _below_labels(rows: Sequence[Row]) -> int | None:
    """The header below lines of label and value, as a bank statement has."""
    widest = 0
    for at, row in enumerate(rows[:_MOST_TITLES]):
        above, below = rows[:at], rows[at + 1 :]
        is_wider = len(row.filled) > max(widest, 2)
        if at and row.is_names and len(row.filled) >= widest > 1 and _names_values(row, below) and _heads(row, below):
            first, is_set_apart = above[0], not row.follows(above[-1])
            is_labelled = not first.is_names or any(one.filled[0].endswith(":") for one in above)
            is_narrower = is_set_apart or len(first.cells) < len(row.cells) or (at > 1 and widest == 2)
            if (is_wider and (is_labelled or is_narrower)) or (is_set_apart and is_labelled):
                return None if _is_a_table(above) else at
        widest = max(widest, len(row.filled))
        if kind_of(row.filled[0]) != "text" and (not at or len(row.filled) > 2):
            return None
    return None


def _below_titles(rows: Sequence[Row]) -> int | None:
    first = rows[0]
    for at in range(1, min(len(rows), _MOST_TITLES)):
        above, row, below = rows[:at], rows[at], rows[at + 1 :]
        if not (len(row.filled) > 1 and row.is_names and _heads(row, below)):
            continue
        is_set_apart = not row.follows(above[-1])
        is_padded, is_typed = len(first.cells) == len(row.cells), _names_values(row, below)
        widest = max(len(title.filled) for title in above)
        if len(row.filled) <= widest:
            has_data = first.is_names and above[2:] and _names_values(first, above[1:])
            starts_a_block = is_set_apart and len(below) > 1 and below[0].follows(row)
            if starts_a_block and is_typed and len(row.filled) == widest and row.cells != first.cells and not has_data:
                raise _in_doubt(first, row)
            continue
        if not below and not (is_set_apart and widest == 1):
            continue
        if not below and at > 2:
            raise _in_doubt(first, row)
        if is_padded and not is_set_apart and _usual_fill(below) <= widest:
            continue
        if is_padded and 2 * len(first.filled) > len(row.filled) and not (is_set_apart and is_typed):
            if is_typed and len(below) > 1 and "blank" in [*first.kinds, "blank"][1 : row.span]:
                raise _in_doubt(first, row)
            return None
        # A line with one field less could be the header itself, with a delimiter missing.
        is_a_phrase = (
            widest == 1
            and first.cells[0].strip()
            and len(row.cells) != len(first.cells) + 1
            and (len(row.filled) > 2 or ((at == 1 or is_padded) and " " in first.filled[0]))
        )
        is_prose = any(cell.startswith(" ") for cell in row.cells)
        is_apart = is_set_apart and (not below or below[0].follows(row))
        if (is_apart or is_typed or (is_a_phrase and not is_prose)) and not _is_a_table(above):
            return at
        if is_padded and first.span > 1:
            return None
        raise _in_doubt(first, row)
    return None


def _heads(row: Row, below: Sequence[Row]) -> bool:
    """Whether most of the rows below are as wide as this one."""
    below = _first_block(below)
    has_a_rival = any(len(other.filled) > len(row.filled) and other.is_names for other in below[:5])
    width = row.span if has_a_rival else len(row.cells)
    return not below or 2 * sum(other.span <= width and row.span <= len(other.cells) for other in below) > len(below)


def _names_values(row: Row, below: Sequence[Row]) -> bool:
    """Whether some cell of text stands above numbers or dates. Notes under the table do not count."""
    body = [other for other in _first_block(below[:20]) if 2 * len(other.cells) > len(row.cells)]
    return any(row.kind(at) == "text" for at in Shape(body).typed)


def _is_a_table(rows: Sequence[Row]) -> bool:
    """Whether rows are a header and data, which no one would call titles. The values of labels differ in form."""
    width = max((len(row.filled) for row in rows), default=0)
    alike = [row for row in rows if len(row.filled) == width and not row.filled[0].endswith(":")]
    forms = {re.sub(r"^-?[\d.,' ]*?\d(?=([.,]\d\d?)?$)|\d", "0", row.filled[-1]) for row in alike[1:]}
    is_large = len(alike) * width >= 6 and width > 1
    return is_large and (width > 2 or len(forms) == 1 or len(alike) > 12) and _names_values(alike[0], alike[1:])


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    counts_up = row.filled == [str(number) for number in range(len(row.filled))] and len(row.filled) > 1
    has_values = not row.is_names or (bool(below) and "date" in row.kinds)
    has_values = has_values or any(is_year(cell) and _has_years(below, at) for at, cell in enumerate(row.cells))
    return has_values and not counts_up and (not below or any(other.is_like(row) for other in below[:5]))


def _has_years(rows: Sequence[Row], at: int) -> bool:
    return bool(rows) and all(at < row.span and is_year(row.cells[at]) for row in rows[:20])


def _usual_fill(rows: Sequence[Row]) -> int:
    return median_low(len(row.filled) for row in rows)


def _in_doubt(first: Row, rival: Row | None) -> Refused:
    other = f", and so could {rival}" if rival else ", but the lines below have more fields"
    count = f" ({first.line - 1} or {rival.line - 1})" if rival else ""
    return Refused(
        f"{first} could be the header{other}. Pass skip_rows= with the number of lines above the header{count} or, if "
        "a CSV file's values are split in the wrong place, delimiter=."
    )
