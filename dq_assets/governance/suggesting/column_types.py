"""The type that a column of text can be given, such that no value changes and few rows are held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dq_assets.engines.catalog import Output
from dq_assets.engines.comparing import INTERNAL
from dq_assets.engines.respelling import Written, staged
from dq_assets.engines.session import Session
from dq_assets.governance.suggesting.names import Name
from dq_assets.rules.casts import exact_cast
from dq_assets.rules.settling import DOUBTFUL, Settled, Sign, reading, settle
from dq_assets.sparksql.quoting import text
from dq_assets.spec.forms import Form
from dq_assets.spec.types import TIMESTAMP, is_number

_TEXT = pa.string()
_NO_VALUE = ("na", "n/a", "#n/a", "null", "none", "nan", "nat", "nil", "-", "--", "?", "\\n", "missing", "unknown")
_CURRENCIES = "$€£¥₹"
_GLANCE_ROWS = 2000
_MOST_PLACES, _DOUBLE_DIGITS, _BIGINT_DIGITS = 6, 15, 18


@dataclass(frozen=True)
class Guess:
    """How a column is to be read."""

    source: str
    name: str
    dtype: pa.DataType
    why: str = ""
    """What a reader might otherwise wonder at. It quotes no value."""
    no_value: tuple[str, ...] = ()
    """The words that stand for NULL."""
    symbol: str = ""
    """A currency's, which is taken off."""
    settled: Settled | None = None
    is_declared: bool = False
    """Whether later files need telling how these numbers or dates are written."""

    def cleaned(self, value: str, quoted: Callable[[str], str]) -> str:
        """SQL, the same in both dialects but for its strings."""
        for word in self.no_value:
            value = f"nullif({value}, {quoted(word)})"
        return f"replace({value}, {quoted(self.symbol)}, '')" if self.symbol else value

    def written(self, position: int) -> Written | None:
        is_respelled = is_number(self.dtype) or self.dtype in (pa.date32(), TIMESTAMP)
        return Written(self.name, self.dtype, position, Form(None, None, (), False), None) if is_respelled else None


def guess_type(session: Session, name: str, texts: pa.ChunkedArray) -> Guess:
    plain = Guess(name, name, _TEXT)
    with session.lent(pa.table([texts], ["text"])) as lent:
        column = _Column(session, lent, plain)
        if not column.filled:
            return replace(plain, why="no value yet")
        found = column.as_boolean() or column.as_time() or column.as_number() or plain
    # A word that is seldom there is a slip, and is held with its text.
    is_a_slip = column.unfilled < 3 and _is_mostly(column.filled, column.filled + column.unfilled)
    kept = replace(found, no_value=()) if is_a_slip else found
    return replace(plain, why=found.why) if found.dtype == _TEXT else kept


class _Column:
    def __init__(self, session: Session, lent: str, plain: Guess) -> None:
        self._session, self._name = session, Name(plain.name)
        self._sql = f"SELECT c0 FROM {lent} WHERE trim(c0) <> ''"
        is_word = f"lower(trim(c0)) IN ({', '.join(map(text, _NO_VALUE))})"
        words, self.unfilled, self.filled, symbols = self._totals(
            self._sql,
            f"list(DISTINCT c0) FILTER ({is_word})",
            f"count(*) FILTER ({is_word})",
            f"count(*) FILTER (NOT {is_word})",
            f"list(DISTINCT regexp_extract(c0, '[{_CURRENCIES}]')) FILTER (regexp_matches(c0, '[{_CURRENCIES}]'))",
        )
        self._guess = replace(plain, no_value=tuple(sorted(words or ())))
        self._symbol = symbols[0] if symbols and len(symbols) == 1 else ""
        self._sql += f" AND NOT {is_word}"

    def as_boolean(self) -> Guess | None:
        """F alone may be a sex, and NO a country."""
        cast = exact_cast("c0", _TEXT, pa.bool_(), "UTC")
        counted = cast if self._name.is_flag else f"CASE WHEN trim(c0) NOT IN ('0', '1') THEN {cast} END"
        sql = f"SELECT {counted} AS value, lower(trim(c0)) IN ('true', 'false') AS is_plain FROM ({{}})"
        if not self._totals(sql.format(f"{self._sql} LIMIT {_GLANCE_ROWS}"), "count(value)")[0]:
            return None
        count, kinds, is_plain = self._totals(
            sql.format(self._sql), "count(value)", "count(DISTINCT value)", "bool_or(is_plain)"
        )
        is_sure = _is_mostly(count, self.filled) and (kinds == 2 or is_plain or self._name.is_flag)
        return replace(self._guess, dtype=pa.bool_()) if is_sure else None

    def as_time(self) -> Guess | None:
        guess = replace(self._guess, dtype=TIMESTAMP)
        digits = "regexp_full_match(c0, '\\s*\\d+\\s*')"
        source = self._sql if self._name.is_time else f"{self._sql} AND NOT {digits}"
        if not (read := self._read(guess, source)):
            return None
        guess, sql = read
        is_time = f"{exact_cast('plain', _TEXT, TIMESTAMP, 'UTC')} IS NOT NULL"
        count, doubtful, with_clock = self._totals(
            sql, f"count(*) FILTER ({is_time})", "count(*) FILTER (is_doubtful)", "bool_or(contains(plain, ':'))"
        )
        if not _is_mostly(count + doubtful * (guess.settled is Settled.MIXED), self.filled):
            why = "dates whose day could be their month: give it a type, and day_first="
            return replace(guess, dtype=_TEXT, why=why) if _is_mostly(count + doubtful, self.filled) else None
        is_declared = guess.settled in (Settled.DAY, Settled.MONTH)
        return replace(guess, dtype=TIMESTAMP if with_clock else pa.date32(), is_declared=is_declared)

    def as_number(self) -> Guess | None:
        name, guess = self._name, replace(self._guess, dtype=pa.float64(), symbol=self._symbol)
        unsigned = f"SELECT {replace(guess, no_value=()).cleaned('c0', text)} AS c0 FROM ({self._sql})"
        if not (read := self._read(guess, unsigned)):
            return None
        guess, sql = read
        numbers = f"SELECT *, {exact_cast('plain', _TEXT, pa.float64(), 'UTC')} IS NOT NULL AS is_number FROM ({sql})"
        whole, fraction = "ltrim(regexp_extract(plain, '\\d*', 0), '0')", "regexp_extract(plain, '\\.(\\d*)', 1)"
        numbers = f"SELECT * REPLACE (ltrim(trim(plain), '+-') AS plain) FROM ({numbers})"
        count, doubtful, padded, lettered, grouped, exponents, shortest, digits, fewest, places, needed = self._totals(
            numbers,
            "count(*) FILTER (is_number)",
            "count(*) FILTER (is_doubtful)",
            "count(*) FILTER (regexp_matches(c0, '^\\s*(0\\d|\\+\\d{7})'))",
            "count(*) FILTER (regexp_full_match(c0, '[A-Za-z]+-?\\d+|\\d+-?[A-Za-z]+\\d*'))",
            "count(*) FILTER (is_number AND contains(c0, ','))",
            "count(*) FILTER (is_number AND regexp_matches(plain, '[eE]'))",
            f"min(length({whole})) FILTER (is_number)",
            f"max(length({whole})) FILTER (is_number)",
            f"min(length({fraction})) FILTER (is_number)",
            f"max(length({fraction})) FILTER (is_number)",
            f"max(length(rtrim({fraction}, '0'))) FILTER (is_number)",
        )

        def as_text(why: str) -> Guess:
            return replace(guess, dtype=_TEXT, why=why)

        if not _is_mostly(count + doubtful, self.filled):
            return None
        if padded and not (name.is_measure or (needed and not name.is_identifier)):
            return as_text("leading zeros or signs would be lost")
        if name.is_code or (name.is_identifier and (count < self.filled or needed or exponents or grouped)):
            return as_text("an identifier, and no quantity")
        if not _is_mostly(count + doubtful * (guess.settled is Settled.MIXED), self.filled) or not count:
            return as_text("numbers whose mark could be decimal or group thousands: give it a type, and decimal=")
        is_long = digits > _BIGINT_DIGITS or (shortest == digits > 10 and not (name.is_identifier or name.is_time))
        if not (places or name.is_measure) and (lettered or is_long):
            return as_text("its values look like codes")
        is_money = name.is_money or bool(guess.symbol)
        if not (needed or exponents or is_money) and digits <= _BIGINT_DIGITS:
            # A writer such as pandas gives whole numbers a ".0" where some are missing.
            dtype = pa.int64() if not places or name.is_identifier or name.is_count else pa.float64()
        else:
            dtype = _fractional(digits, places, is_money, is_fixed=fewest == places, has_exponents=bool(exponents))
        if dtype is None:
            return as_text("more digits than a number can have")
        if name.is_time and shortest == digits == 5:
            return as_text('if these are a spreadsheet\'s days, give it a type, and formats="excel"')
        is_declared = guess.settled is Settled.COMMA or (guess.settled is Settled.POINT and bool(grouped))
        return replace(guess, dtype=dtype, is_declared=is_declared)

    def _read(self, guess: Guess, source: str) -> tuple[Guess, str] | None:
        """What the values settle, and SQL that adds `plain` and `is_doubtful`. None if the first are not such."""
        written = guess.written(0)
        assert written is not None
        sign = f"{written.sql.prefix}sign"

        def stages(sql: str) -> str:
            return staged(Output(sql, pa.schema([]), False, INTERNAL), [written])

        known = f"count(*) FILTER ({sign} & {Sign.UNKNOWN:d} = 0)"
        if self._totals(stages(f"{source} LIMIT {_GLANCE_ROWS}"), known)[0] * 2 < min(self.filled, _GLANCE_ROWS):
            return None
        signs = Sign(self._totals(stages(source), f"bit_or({sign})")[0] or 0)
        # 1.234 beside 980 may well be a thousand.
        settled = settle(signs, None, written.is_date, may_assume=Sign.WHOLE not in signs)
        readable = reading(settled, None)
        is_doubtful = f"{sign} & {int(DOUBTFUL) & ~readable} > 0"
        sql = f"SELECT c0, {written.sql.spelled(str(readable))} AS plain, {is_doubtful} AS is_doubtful"
        return replace(guess, settled=settled), f"{sql} FROM ({stages(source)})"

    def _totals(self, rows: str, *totals: str) -> Sequence[Any]:
        found = self._session.read(f"SELECT {', '.join(totals)} FROM ({rows})", INTERNAL)
        return [column[0].as_py() for column in found.columns]


def _fractional(digits: int, places: int, is_money: bool, is_fixed: bool, has_exponents: bool) -> pa.DataType | None:
    """A decimal where the places are a convention. Where they vary, the next file may have more."""
    is_precise = digits + places > _DOUBLE_DIGITS + 2 and places <= 12
    if has_exponents or not (is_precise or (places <= _MOST_PLACES and (is_money or (is_fixed and places > 1)))):
        return pa.float64() if has_exponents or digits <= _DOUBLE_DIGITS else None
    scale = max(places, 2 * is_money)
    return next((pa.decimal128(width, scale) for width in (18, 38) if digits + scale + (width < 38) * 2 <= width), None)


def _is_mostly(count: int, of: int) -> bool:
    return count >= 0.9 * of or (count == of - 1 >= 3)
