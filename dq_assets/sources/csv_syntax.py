"""What a record is in one dialect of CSV, as regexes that mean the same to Python and to Arrow."""

import re
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Syntax:
    delimiter: str
    quote: str = '"'
    """Empty where nothing is quoted."""
    spaced: bool = False
    """Whether a space follows every delimiter, and so is no part of the values."""

    @cached_property
    def mark(self) -> str:
        return f"\\x{ord(self.delimiter):02x}"

    @cached_property
    def separator(self) -> str:
        return f"{self.mark} *" if self.spaced else self.mark

    @cached_property
    def opened(self) -> str:
        """A quoted field, less its closing quote."""
        q = self.quote
        return f"{q}[^{q}]*(?:{q}{q}[^{q}]*)*" if q else r"[^\s\S]"

    @cached_property
    def field(self) -> str:
        bare = rf"[^{self.quote}{' ' * self.spaced}{self.mark}\r\n][^{self.mark}\r\n]*"
        return f"(?:{self.opened}{self.quote}|{bare}|)"

    @cached_property
    def record(self) -> str:
        return rf"^(?:{self.field}{self.separator})*{self.field}\r?\n?$"

    @cached_property
    def empty_field(self) -> str:
        return f"(?:{self.quote * 2})?"

    @cached_property
    def blank(self) -> str:
        return rf"^(?:[ \t\x00\x1a]|{self.empty_field}{self.mark})*{self.empty_field}\r?\n?$"

    def is_open(self, text: str) -> bool:
        """Whether text ends inside a quoted field."""
        return bool(self._unfinished.fullmatch(text))

    def cells(self, text: str) -> list[str] | None:
        """The values of a record, or None if it has a quote out of place."""
        if not (self.quote and self.quote in text) and not self.spaced:
            return text.rstrip("\r\n").split(self.delimiter)
        if not self._well_formed.fullmatch(text):
            return None
        q, fields = self.quote, self._fields.findall(text.rstrip("\r\n") + self.delimiter)
        return [field[1:-1].replace(q * 2, q) if q and field.startswith(q) else field for field in fields]

    @cached_property
    def _unfinished(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{self.field}{self.separator})*+{self.opened}")

    @cached_property
    def _well_formed(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{self.field}{self.separator})*+{self.field}\r?\n?")

    @cached_property
    def _fields(self) -> re.Pattern[str]:
        return re.compile(f"({self.field}){self.separator}")
