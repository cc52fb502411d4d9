"""What a column's values say of how it is written, and so which of them can be read.

Numbers and dates pose the same question. There are two conventions: a decimal point or a comma; day first or month
first. Some values can only be in one of them, and those settle how to read the values that could be in either.
One value settles two others at most, so that a slip cannot turn a column.
"""

from dataclasses import astuple, dataclass, replace
from enum import IntFlag, StrEnum


class Sign(IntFlag):
    """What one value shows."""

    FIRST = 1
    """Only the first convention fits: 1,234.5 or 25/03/2025."""
    SECOND = 2
    """Only the second: 12,5 or 03/25/2025."""
    EITHER = 4
    """1,234 or 03/04/2025."""
    POINT = 8
    """12.5, which is also how a format with numbers of its own gives them, whatever its text is like."""
    LIKELY_POINT = 16
    """1.234."""
    WHOLE = 32
    UNUSUAL = 64
    """Not in the form that casts directly."""
    UNKNOWN = 128
    PADDED = 512
    """1.500, which a writer of decimals gives only if it pads 980 too."""
    ALIGNED = 1 << 16
    """With a currency's symbol, and the padding or brackets of an accounting format."""
    DOLLAR, EURO, POUND, YEN, RUPEE = 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14


DOUBTFUL = Sign.EITHER | Sign.LIKELY_POINT
JUDGED = Sign.FIRST | Sign.SECOND | Sign.POINT | DOUBTFUL
AS_SECOND = 256
"""In a reading: doubtful values are in the second convention."""
CURRENCIES = {"$": Sign.DOLLAR, "€": Sign.EURO, "£": Sign.POUND, "¥": Sign.YEN, "₹": Sign.RUPEE}
SYMBOLS = Sign(sum(CURRENCIES.values()))
AMBIGUOUS_CURRENCY = 1 << 15
"""In a reading: the column is not all in one currency, so that a number without its symbol may be another value."""

_DECIDED_BY_ONE = 2
_OVERWHELMING = 50


@dataclass(frozen=True)
class Tally:
    """Of a column's values in one file."""

    signs: Sign = Sign(0)  # noqa: RUF009
    first: int = 0
    """How many can only be in the first convention."""
    second: int = 0
    doubtful: int = 0
    with_symbols: int = 0
    values: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        counts = (own + more for own, more in zip(astuple(self)[1:], astuple(other)[1:], strict=True))
        return Tally(self.signs | other.signs, *counts)

    def has_ambiguous_currency(self, is_declared: bool) -> bool:
        """One $7 among plain numbers may well be in another currency than they are."""
        kinds = sum(sign in self.signs for sign in CURRENCIES.values())
        is_usual = Sign.ALIGNED in self.signs or 2 * self.with_symbols >= max(self.values, 0 if is_declared else 3)
        return kinds > 1 or (kinds == 1 and not is_usual)

    def without(self, is_first: bool) -> "Tally":
        if is_first:
            return replace(self, signs=self.signs & ~(Sign.FIRST | Sign.POINT), first=0)
        return replace(self, signs=self.signs & ~Sign.SECOND, second=0)

    @property
    def without_odd_values(self) -> "Tally":
        """A slip or two, among many values that say otherwise, does not make a column mixed."""
        few, many = sorted((self.first, self.second))
        is_odd = few and many >= (10 if few == 1 else _OVERWHELMING * few)
        return self.without(self.first == few) if is_odd else self

    @property
    def is_outweighed(self) -> bool:
        """Whether the values that show one convention are too few to settle the others."""
        return bool(self.first) != bool(self.second) and self.doubtful > _DECIDED_BY_ONE * (self.first + self.second)

    @property
    def is_slight(self) -> bool:
        """Whether they are so few that a declared convention overrules them."""
        count = self.first + self.second
        return self.is_outweighed and (count == 1 or self.doubtful > _OVERWHELMING * count)


class Inferred(StrEnum):
    POINT = "decimal point"
    COMMA = "decimal comma"
    DAY = "day first"
    MONTH = "month first"
    MIXED = "mixed"
    ASSUMED = "decimal point, assumed"
    CONTRADICTED = "decimal point, assumed and then contradicted"
    DOUBT = "in doubt"


_FIRST, _SECOND = (Inferred.POINT, Inferred.DAY), (Inferred.COMMA, Inferred.MONTH)


def infer(signs: Sign, earlier: Inferred | None, is_date: bool, may_assume: bool) -> Inferred | None:
    """What is settled stays so, since rows have been written by it."""
    first, second = bool(signs & (Sign.FIRST | Sign.POINT)), Sign.SECOND in signs
    if earlier is Inferred.ASSUMED and (first or second):
        return Inferred.CONTRADICTED if second else Inferred.POINT
    if earlier not in (None, Inferred.DOUBT):
        return earlier
    if first or second:
        return Inferred.MIXED if first and second else (_FIRST if first else _SECOND)[is_date]
    if earlier or Sign.EITHER in signs:
        return Inferred.DOUBT
    if Sign.LIKELY_POINT in signs:
        return Inferred.ASSUMED if may_assume else Inferred.DOUBT
    return None


def reading(inferred: Inferred | None, declared_first: bool | None) -> int:
    """The signs of the values that can be read, with `AS_SECOND` if it applies."""
    first, second = Sign.FIRST | Sign.POINT, Sign.SECOND
    shown_first = True if inferred in _FIRST else False if inferred in _SECOND else None
    readable = first if shown_first or inferred in (Inferred.ASSUMED, Inferred.CONTRADICTED) else first | second
    readable = second if shown_first is False else readable
    if declared_first is not None:
        readable |= first if declared_first else second
    sides = {shown_first, declared_first} - {None}
    if len(sides) == 1:
        return int(readable | DOUBTFUL) | (0 if sides == {True} else AS_SECOND)
    return int(readable | Sign.LIKELY_POINT if not sides and inferred in (None, Inferred.ASSUMED) else readable)
