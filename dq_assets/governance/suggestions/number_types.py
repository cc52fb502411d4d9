"""Which type holds a column's numbers exactly, or why they are better left as text."""

from dataclasses import dataclass

import pyarrow as pa

from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.session import Session
from dq_assets.governance.suggestions.names import Name
from dq_assets.rules.casts import exact_cast

IN_DOUBT = "numbers whose mark could be decimal or group thousands: give it a type, and decimal="
_MOST_PLACES, _DOUBLE_DIGITS, _BIGINT_DIGITS = 6, 15, 18


@dataclass(frozen=True)
class Digits:
    """Counts of values, and then lengths."""

    numbers: int
    doubtful: int
    padded: int
    plus: int
    minus: int
    lettered: int
    grouped: int
    exponents: int
    beyond_double: int
    twins: int
    """Short values that have another's number, with a zero more at the end."""
    shortest: int
    longest: int
    fewest_places: int
    places: int
    needed_places: int

    @classmethod
    def of(cls, session: Session, rows: str) -> "Digits":
        """The rows have each value as `c0`, normalized as `plain`, and `is_doubtful`."""

        def significant(number: str) -> str:
            return f"trim(regexp_replace({number}, '[eE].*|\\D', '', 'g'), '0')"

        double = exact_cast("plain", pa.string(), pa.float64(), "UTC")
        # A double's writer gives its shortest form, or a fixed number of digits.
        again = "printf('%.' || least(length(own) - 1, 30) || 'e', value)"
        is_lost = f"own NOT IN ({significant('CAST(value AS VARCHAR)')}, {significant(again)})"
        is_short = r"regexp_full_match(plain, '\d{1,3}\.[1-9]\d?0?')"
        totals = [
            "count(value)",
            "count(*) FILTER (is_doubtful)",
            r"count(*) FILTER (regexp_matches(c0, '^\s*[+-]?0\d'))",
            "count(*) FILTER (starts_with(ltrim(c0), '+'))",
            "count(*) FILTER (value < 0)",
            r"count(*) FILTER (regexp_full_match(c0, '[A-Za-z]+-?\d+|\d+-?[A-Za-z]+\d*'))",
            "count(value) FILTER (contains(c0, ','))",
            "count(value) FILTER (regexp_matches(plain, '[eE]'))",
            f"count(value) FILTER (CASE WHEN length(own) > {_DOUBLE_DIGITS} THEN {is_lost} END)",
            f"count(DISTINCT plain) FILTER ({is_short}) - count(DISTINCT value) FILTER ({is_short})",
            *(f"{end}(length(whole)) FILTER (value IS NOT NULL)" for end in ("min", "max")),
            *(f"{end}(length(fraction)) FILTER (value IS NOT NULL)" for end in ("min", "max")),
            "max(length(rtrim(fraction, '0'))) FILTER (value IS NOT NULL)",
        ]
        parts = (
            f"{double} AS value, CASE WHEN length(plain) > {_DOUBLE_DIGITS} THEN {significant('plain')} END AS own, "
            r"regexp_extract(plain, '^\s*[+-]?0*(\d*)', 1) AS whole, regexp_extract(plain, '\.(\d*)', 1) AS fraction"
        )
        found = session.read(f"SELECT {', '.join(totals)} FROM (SELECT *, {parts} FROM ({rows}))", INTERNAL)
        return cls(*(column[0].as_py() or 0 for column in found.columns))


def number_type(name: Name, digits: Digits, values: int, has_symbol: bool, are_settled: bool) -> pa.DataType | str:
    """`values` counts those that are no numbers too."""
    is_whole, is_money = not (digits.needed_places or digits.exponents), name.is_money or has_symbol
    if (digits.padded or (digits.plus and not digits.minus)) and not name.is_plainly_an_amount:
        return "leading zeros or signs would be lost"
    if digits.places > max(digits.fewest_places, 1) and digits.twins and not (name.is_measure or name.is_signed):
        return "values such as 1.1 and 1.10 would become one"
    if name.is_code or (name.is_identifier and (digits.numbers < values or digits.grouped or not is_whole)):
        return "an identifier, and no quantity"
    if not are_settled:
        return IN_DOUBT
    is_even = digits.shortest == digits.longest
    if name.is_time and is_even and digits.longest == 5:
        return 'if these are a spreadsheet\'s days, give it a type, and formats="excel"'
    is_long = digits.longest > _BIGINT_DIGITS or (
        is_even and digits.longest > 10 and not (name.is_identifier or name.is_time)
    )
    if not (digits.places or name.is_measure) and (digits.lettered or is_long):
        return "its values look like codes"
    # A writer such as pandas gives whole numbers a ".0" where some are missing.
    is_counted = not digits.places or name.is_identifier or name.is_count
    if is_whole and is_counted and not is_money and digits.longest <= _BIGINT_DIGITS:
        return pa.int64()
    # Where the places vary, the next file may have more.
    is_fixed = digits.places <= _MOST_PLACES and (is_money or digits.fewest_places == digits.places > 1)
    if not digits.beyond_double and (digits.exponents or not is_fixed):
        return pa.float64()
    scale = max(digits.places, 2 * is_money)
    if digits.exponents or digits.longest + scale > 38:
        return "more digits than a number can have"
    return pa.decimal128(18 if digits.longest + scale <= 16 else 38, scale)
