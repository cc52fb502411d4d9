"""What the cells of a file look like, before any schema gives them types."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

from dq_assets.sources.files.layout.column_names import tidied

Kind = Literal["blank", "text", "number", "date", "email"]

_UNIT = r"(?:[$€£¥₹]|EUR|USD|GBP|CHF)"
_NUMBER = re.compile(
    rf"[-+(\u2212]?{_UNIT}? *[-(]?[.,]?\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)? ?[-%)]? ?{_UNIT}?|{_UNIT} *-|- *{_UNIT}"
)
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d\d?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?, \d{{4}})([ T][\d:].*)?"
)
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(\.[\w-]+)+")
_YEAR = re.compile(r"(19|20)\d\d")


@lru_cache(maxsize=4096)
def _kind_of(value: str) -> Kind:
    if _DATE.fullmatch(value):
        return "date"
    return "number" if _NUMBER.fullmatch(value) else "email" if "@" in value and _EMAIL.fullmatch(value) else "text"


def kind_of(cell: str) -> Kind:
    value = cell.strip()
    return "blank" if not value else "text" if len(value) > 64 else _kind_of(value)


def is_year(cell: str) -> bool:
    return bool(_YEAR.fullmatch(cell.strip()))


@dataclass
class Row:
    line: int
    cells: Sequence[str]
    height: int = 1
    """How many lines it takes."""
    merged: Sequence[str] = field(default=(), compare=False)
    """Of a sheet's row with merged cells: its cells, where each has the value of its whole range."""
    span: int = field(init=False)
    """How many cells there are, up to the last that has a value."""

    @cached_property
    def filled(self) -> list[str]:
        return [value for cell in self.cells if (value := cell.strip())]

    def __post_init__(self) -> None:
        self.span = len(self.cells)
        while self.span and not self.cells[self.span - 1].strip():
            self.span -= 1

    @cached_property
    def kinds(self) -> list[Kind]:
        return [kind_of(cell) for cell in self.cells[: self.span]]

    def kind(self, at: int) -> Kind:
        return self.kinds[at] if at < self.span else "blank"

    @cached_property
    def is_names(self) -> bool:
        """Whether it could be a header. Columns may be named after years or days, but not the first."""
        first, *others = self.filled
        return kind_of(first) == "text" and all(kind_of(cell) in ("text", "date") or is_year(cell) for cell in others)

    def follows(self, other: "Row") -> bool:
        """Whether no line lies between them."""
        return self.line == other.line + other.height

    def is_like(self, other: "Row") -> bool:
        """Whether both have numbers, dates and text in the same places, blanks aside."""
        pairs = [pair for pair in zip(self.kinds, other.kinds, strict=False) if "blank" not in pair]
        return all(one == two for one, two in pairs) and any(one != "text" for one, _ in pairs)

    def shares(self, known: frozenset[str]) -> int:
        return sum(tidied(cell).lower() in known for cell in self.filled) if known else 0

    def __str__(self) -> str:
        return f'line {self.line} ("{", ".join(self.filled)[:60]}")'


@dataclass(frozen=True)
class Shape:
    """What some rows of a table have in common."""

    rows: Sequence[Row]

    @cached_property
    def typed(self) -> dict[int, Kind]:
        """The columns whose values are all of one kind other than text."""
        kinds = [{row.kind(at) for row in self.rows} - {"blank"} for at in range(self._width)]
        return {at: next(iter(own)) for at, own in enumerate(kinds) if len(own) == 1 and "text" not in own}

    @cached_property
    def always_filled(self) -> list[int]:
        return [at for at in range(self._width) if all(row.kind(at) != "blank" for row in self.rows)]

    def misfits(self, row: Row) -> list[int]:
        """The typed columns in which the row has a value of another kind."""
        return [at for at, kind in self.typed.items() if row.kind(at) not in (kind, "blank")]

    def gaps(self, row: Row) -> list[int]:
        return [at for at in self.always_filled if row.kind(at) == "blank"]

    def allows(self, row: Row) -> bool:
        """Whether nothing speaks against it. A space after a delimiter is a sign of prose."""
        return not self.misfits(row) and (self._has_spaces or not _starts_with_a_space(row))

    def confirms(self, row: Row) -> bool:
        """Whether its numbers or dates speak for it."""
        return self.allows(row) and any(row.kind(at) == kind for at, kind in self.typed.items())

    @cached_property
    def _width(self) -> int:
        return max((row.span for row in self.rows), default=0)

    @cached_property
    def _has_spaces(self) -> bool:
        return any(map(_starts_with_a_space, self.rows))


def _starts_with_a_space(row: Row) -> bool:
    return any(cell.startswith(" ") and cell.strip() for cell in row.cells[1:])
