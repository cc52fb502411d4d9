"""What a record is in one dialect of CSV, as regexes that mean the same to Python and to Arrow."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.files import SparkReading


@dataclass(frozen=True)
class Syntax:
    delimiter: str
    quote: str = '"'
    """Empty where nothing is quoted."""
    spaced: bool = False
    """Whether a space follows every delimiter, and so is no part of the values."""
    escapes: bool = False
    """Whether a backslash makes text of a quote, a delimiter or a backslash. Otherwise a quote is doubled."""
    trusts_quotes: bool = False
    """Whether a quote in the middle of a field is text."""

    @cached_property
    def mark(self) -> str:
        return f"\\x{ord(self.delimiter):02x}"

    @cached_property
    def separator(self) -> str:
        return f"{self.mark} *" if self.spaced else self.mark

    @cached_property
    def escaped(self) -> str:
        return rf"\\([\\{self.quote}{self.mark}])"

    @cached_property
    def opened(self) -> str:
        """A quoted field, less its closing quote."""
        q = self.quote
        if not q:
            return r"[^\s\S]"
        return rf"{q}[^{q}\\]*(?:\\[\s\S][^{q}\\]*)*" if self.escapes else f"{q}[^{q}]*(?:{q}{q}[^{q}]*)*"

    @cached_property
    def field(self) -> str:
        q, ends = self.quote, rf"{self.mark}\r\n" + r"\\" * self.escapes
        # An apostrophe is common in words. Nor are the quotes stray in JSON, or in ="007", which guards its zeros.
        inner = "" if self.trusts_quotes or q == "'" else q
        first, rest = f"[^{q}{' ' * self.spaced}{ends}]", f"[^{inner}{ends}]*"
        bare = rf"(?:{first}|\\[^\r\n]){rest}(?:\\[^\r\n]{rest})*" if self.escapes else first + rest
        plain = f'[^"{ends}]*'
        whole = rf'="{plain}"|[\[{{](?:{plain}"{plain}")+{plain}[\]}}]|' if inner else ""
        return f"(?:{self.opened}{q}|{whole}{bare}|)"

    @cached_property
    def record(self) -> str:
        return rf"^(?:{self.field}{self.separator})*{self.field}\r?\n?$"

    @cached_property
    def blank(self) -> str:
        """A line of quoted empty cells is not blank: its writer meant a row."""
        return rf"^[ \t\x00\x1a{self.mark}]*\r?\n?$"

    def is_open(self, text: str) -> bool:
        """Whether text ends inside a quoted field."""
        return bool(self._unfinished.fullmatch(text))

    def is_special(self, text: str) -> bool:
        """Whether text has a character that a plain split would misread."""
        return bool(self.quote and self.quote in text) or (self.escapes and "\\" in text)

    def cells(self, text: str) -> list[str] | None:
        """The values of a record, or None if it has a quote out of place."""
        if not (self.is_special(text) or self.spaced):
            return text.rstrip("\r\n").split(self.delimiter)
        if not self._well_formed.fullmatch(text):
            return None
        return [self._value(field) for field in self._fields.findall(text.rstrip("\r\n") + self.delimiter)]

    def pieces(self, line: str) -> list[str]:
        """A line with a quote out of place, split as far as it can be. Only that field and its parts keep quotes."""
        found = self._pieces.findall(line.rstrip("\r\n") + self.delimiter)
        return [broken or self._value(field).replace(self.quote, "") for field, broken in found]

    def trimmed(self, records: pa.Array, options: SparkReading) -> pa.Array:
        """Without the space at the ends of their fields that the options name. Space in quotes stays."""
        if not (options.trims_start or options.trims_end):
            return records
        space = "[ ]*" if self.delimiter == "\t" else "[ \t]*" if self.delimiter != " " else ""
        start, end = (space if is_trimmed else "" for is_trimmed in (options.trims_start, options.trims_end))
        letter = rf"(?:\\.|[^{self.mark}\r\n])" if self.escapes else rf"[^{self.mark}\r\n]"
        field = rf"(?:( *{self.opened}{self.quote})|{start}({letter}*?){end})({self.mark}|[\r\n]|$)"
        return pc.replace_substring_regex(records, field, r"\1\2\3")

    def _value(self, field: str) -> str:
        q = self.quote
        is_quoted = q and field.startswith(q)
        if self.escapes:
            return re.sub(self.escaped, r"\1", field[1:-1] if is_quoted else field)
        return field[1:-1].replace(q * 2, q) if is_quoted else field

    @cached_property
    def _unfinished(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{self.field}{self.separator})*+{self.opened}")

    @cached_property
    def _well_formed(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{self.field}{self.separator})*+{self.field}\r?\n?")

    @cached_property
    def _fields(self) -> re.Pattern[str]:
        return re.compile(f"({self.field}){self.separator}")

    @cached_property
    def _pieces(self) -> re.Pattern[str]:
        return re.compile(f"({self.field}){self.separator}|([^{self.mark}]*){self.separator}")


syntax_of = cache(Syntax)
"""Each dialect's regexes are compiled once."""
