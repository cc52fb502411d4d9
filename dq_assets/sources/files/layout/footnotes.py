"""Knowing the words around a table by their look: footnotes, closing balances, and more rows of names."""

import re
from collections.abc import Sequence

from dq_assets.sources.files.layout.blocks import FOOT, NEAR, Block
from dq_assets.sources.files.layout.cells import Row, Shape, is_year, kind_of

_NOTE = re.compile(
    r"([*†‡#©¹²³]+|\(?\w{1,2}\)|\[[\w ]{1,8}\]|\d\d?\.?) ?\w+ \w|\w[\w ()]{0,24}:( \S|$)|(?i:notes?|sources?)$"
)
_BALANCE = re.compile(
    r"(?i)\W*((opening|beginning|starting|closing|ending) balance( (as of|on|at) .*)?|balance (brought|carried) forward"
    r"|(anfangs|end)saldo|(alter|neuer) (kontostand|saldo)|solde (initial|final)|saldo (inicial|anterior|final))\W*"
)
_RULE = re.compile(r":?[-=*]{2,}:?")
_NO_VALUE = re.compile(r"(?i)\W*|n/?a|null|none|nan|nil|missing|unknown|#.*")


def is_a_rule(row: Row) -> bool:
    """A line of dashes or stars."""
    return len(row.filled) > 1 and all(map(_RULE.fullmatch, row.filled))


def is_a_remark(row: Row) -> bool:
    """Of a table's only row, which may just say that there are none."""
    return row.span == 1 < len(row.cells) - 1 and len(row.cells[0].split()) > 2


def is_a_balance(row: Row, table: Shape) -> bool:
    """It says so, or has none of the values that all the other rows have."""
    if any(_BALANCE.fullmatch(cell) for cell in row.cells if 7 < len(cell) < 64):
        return "number" in row.kinds
    is_sparse = 2 * len(row.filled) <= len(row.cells) and bool(row.filled) and len(table.rows) > 1
    return is_sparse and len(table.gaps(row)) == len(table.always_filled) > 2


def leading_notes(rows: Sequence[Row]) -> int:
    """How many of a table's first rows are a rule, an opening balance, or labelled lines above its dates."""
    if not rows:
        return 0
    if rows[0].kind(0) == "text" and rows[-1].kind(0) == "date":
        count = next(at for at, row in enumerate(rows) if row.kind(0) != "text" or re.match(r"\W*\d", row.cells[0]))
        is_worded = count > 1 and any(Shape(rows[count:]).misfits(row)[1:] for row in rows[:count])
        if is_worded and all(row.kind(0) == "date" for row in rows[count:]):
            return count
    return int(is_a_rule(rows[0]) or is_a_balance(rows[0], Shape(rows[1:-1])))


def _first_balance(block: Block, end: int, shape: Shape) -> int:
    """A bank's closing lines have gaps, and an empty line above them or a word where the others have a date."""
    last = block.some(end - FOOT, end)
    start = next((row.line for row in last[::-1] if block.after_blank[row.line]), None)
    is_set_apart = start is not None and block.after_blank.mean() < 0.4
    closing = [row for row in last if row.line >= start] if start and is_set_apart else last[-1:]
    table = Shape([row for row in shape.rows[:20] if row.line < block.numbers[closing[0].line]])
    is_worded = table.typed.get(0) == "date" and closing[0].kind(0) == "text" and bool(table.gaps(closing[0]))
    is_sparse = is_set_apart and all(len(table.gaps(row)) > 1 for row in closing)
    return closing[0].line if table.rows[1:] and (is_worded or is_sparse) else end


def first_note(block: Block, end: int, shape: Shape, is_the_start: bool) -> int:
    """Notes are the last rows, have fewer cells than the table's, and start with one that shows itself a note."""
    [last] = block.some(end - 1, end)
    if len(last.filled) == len(last.cells) or not shape.rows:
        return end
    end = _first_balance(block, end, shape)
    usual = max(len(row.filled) for row in shape.rows[:5])
    above = [row for row in shape.rows[:20] if row.line < block.numbers[end - 1]]
    table = Shape([row for row in above if len(row.filled) > 2 or len(row.filled) == usual])
    is_spaced, found = block.after_blank.mean() > 0.4 and len(block.numbers) > 4, end
    for row in reversed(block.some(end - NEAR, end)):
        is_first = row.line == 0 and is_the_start
        is_short = len(row.filled) < usual and (len(row.filled) <= 2 or table.misfits(row))
        if is_first or not is_short or "text" not in row.kinds:
            break
        if _is_a_note(row, table, is_set_apart=block.after_blank[row.line] and not is_spaced):
            found = row.line
    return found


def _is_a_note(row: Row, table: Shape, is_set_apart: bool) -> bool:
    text, misfits = row.filled[0], table.misfits(row)
    at, is_alone, has_gaps = row.kinds.index(kind_of(text)), len(row.filled) == 1, len(table.gaps(row)) > 1
    if is_set_apart and (is_alone or misfits or has_gaps):
        return True
    is_worded = " " in text or text.endswith(":")
    if at in misfits and (is_alone or has_gaps) and (is_worded or (table.typed[at] == "date" and has_gaps)):
        return True
    column = [one.cells[at] for one in table.rows]
    if _NOTE.match(text) and (is_alone or text.endswith(":")) and not any(map(_NOTE.match, column)):
        return True
    most_words = max((len(cell.split()) for cell in column), default=0)
    return is_alone and len(text.split()) > max(2 * most_words, 3 if table.rows[2:] else 5)


def is_more_header(row: Row, shape: Shape) -> bool:
    """Units, or years and answers under some of the names."""
    if not all(kind in ("text", "blank") or is_year(cell) for kind, cell in zip(row.kinds, row.cells, strict=False)):
        return False
    has_years = any(is_year(cell) for one in shape.rows for cell in one.filled)
    is_named = all(kind_of(cell) == "text" or (is_year(cell) and not has_years) for cell in row.filled)
    gaps = shape.gaps(row)
    is_under_some = 0 in gaps and (len(gaps) > 2 or all(map(is_year, row.filled))) and len(shape.rows) > 1
    return is_names_over(row, shape, 2) or (is_named and is_under_some and len(row.filled) > 1)


def is_names_over(row: Row, shape: Shape, least: int) -> bool:
    """Whether it has different words in so many columns of numbers or dates, and no such value of its own."""
    words = {row.cells[at] for at in shape.misfits(row) if not _NO_VALUE.fullmatch(row.cells[at].strip())}
    return len(words) >= least and set(row.kinds) <= {"text", "blank"}
