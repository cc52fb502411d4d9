"""Marks in unfinished SQL, for columns, aliases and lines. SQL with them still parses.

A column's mark becomes a name only when its SELECT is written, so no step has to know what the later ones call it.
The marks have control characters, which are escaped wherever a user's text has them.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes.reads import Line

RESERVED = re.compile("[\x01-\x03]")
_SLOT = re.compile("`\x01(\\d+)\x01((?:[^`]|``)*)`")
_ALIAS = re.compile("`\x02\\d+`")
_LINE = re.compile("/\\*\x03(\\d+) (\\w*)\\*/")
_NUMBERS = count()


@dataclass(frozen=True)
class Slot:
    """One column of a table, or one computed value, whatever it is called on its way."""

    name: str = field(compare=False)
    is_rest: bool = field(default=False, compare=False)
    """Whether it stands for the columns of an input that are not known yet."""
    number: int = field(default_factory=_NUMBERS.__next__)

    def called(self, name: str) -> str:
        return backticked(f"\x01{self.number}\x01{name}")

    def __str__(self) -> str:
        return self.called(self.name)


def slots_in(sql: str) -> list[Slot]:
    return [_slot(found) for found in _SLOT.finditer(sql)]


def as_slot(sql: str) -> Slot | None:
    return _slot(found) if (found := _SLOT.fullmatch(sql)) else None


def with_slots(sql: str, written: Callable[[Slot], str | None]) -> str:
    return _SLOT.sub(lambda found: written(_slot(found)) or found[0], sql)


def shown_name(identifier: str) -> str:
    """Of a parsed name, which may be the mark of a column."""
    return identifier.rpartition("\x01")[2]


def new_alias() -> str:
    return f"`\x02{next(_NUMBERS)}`"


def line_mark(line: Line | None) -> str:
    """What follows it came from this line, up to the next such mark."""
    return f"/*\x03{line.number} {os.fsencode(line.file).hex()}*/" if line else ""


def finished(sql: str) -> tuple[str, list[Line | None]]:
    """The SQL with no marks, and for each of its lines the Python that it came from."""
    aliases: dict[str, str] = {}
    sql = _ALIAS.sub(lambda found: aliases.setdefault(found[0], f"_t{len(aliases) + 1}"), sql)
    lines: list[Line | None] = []
    current = None
    for text in sql.split("\n"):
        if found := _LINE.search(text):
            current = Line(os.fsdecode(bytes.fromhex(found[2])), int(found[1]))
        lines.append(current)
    return with_slots(_LINE.sub("", sql), lambda slot: backticked(slot.name)), lines


def _slot(found: re.Match[str]) -> Slot:
    return Slot(found[2].replace("``", "`"), number=int(found[1]))
