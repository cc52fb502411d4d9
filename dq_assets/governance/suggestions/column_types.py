"""The type that a column of text can be given, such that no value changes and few rows are held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dq_assets.engines.catalog import Output
from dq_assets.engines.duckdb.comparison import INTERNAL
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.normalization import Written, staged, tally_sql
from dq_assets.governance.suggestions.names import Name
from dq_assets.governance.suggestions.number_types import IN_DOUBT, Digits, number_type
from dq_assets.rules.casts import exact_cast
from dq_assets.rules.inference import CURRENCIES, DOUBTFUL, Inferred, Sign, Tally, infer, reading
from dq_assets.spec.types import TIMESTAMP, is_number
from dq_assets.spec.value_formats import Form
from dq_assets.sql.duckdb.quoting import text

_TEXT = pa.string()
_NO_FORM = Form(None, None, (), False)
_NO_VALUE = ("na", "n/a", "#n/a", "null", "none", "nan", "nat", "nil", "-", "--", "?", "\\n", "missing", "unknown")
_GLANCE_ROWS = 2000
_OVERWHELMING = 50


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
    form: Form = _NO_FORM
    """What the project already says of it."""
    inferred: Inferred | None = None
    is_first: bool | None = None
    """What the table has to say, for files that settle nothing: a decimal point, or the day first, or not."""

    @property
    def needs_cleaning(self) -> bool:
        return bool(self.no_value)

    def cleaned(self, value: str, quoted: Callable[[str], str]) -> str:
        """SQL, the same in both dialects but for its strings."""
        for word in self.no_value:
            value = f"nullif({value}, {quoted(word)})"
        return value

    @property
    def written(self) -> Written | None:
        is_normalized = is_number(self.dtype) or self.dtype in (pa.date32(), TIMESTAMP)
        return Written(self.name, self.dtype, 0, self.form, None) if is_normalized else None

    @property
    def reading(self) -> int:
        declared = self.written.declared_first if self.written and self.is_first is None else self.is_first
        return reading(self.inferred, declared)


def guess_type(session: Session, name: str, texts: pa.ChunkedArray, form: Form = _NO_FORM) -> Guess:
    # A count of days or seconds, if it is given for all columns, is not meant for every number.
    formats = tuple(one for one in form.formats if "%" in one or Name(name).is_time)
    plain = Guess(name, name, _TEXT, form=replace(form, formats=formats))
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
        is_word, symbol = f"lower(trim(c0)) IN ({', '.join(map(text, _NO_VALUE))})", f"'[{''.join(CURRENCIES)}]'"
        words, self.unfilled, self.filled, symbols = self._totals(
            self._sql,
            f"list(DISTINCT c0) FILTER ({is_word})",
            f"count(*) FILTER ({is_word})",
            f"count(*) FILTER (NOT {is_word})",
            f"list(DISTINCT regexp_extract(c0, {symbol})) FILTER (regexp_matches(c0, {symbol}))",
        )
        self._guess = replace(plain, no_value=tuple(sorted(words or ())))
        self._symbols: list[str] = sorted(symbols or ())
        self._sql += f" AND NOT {is_word}"

    def as_boolean(self) -> Guess | None:
        """F alone may be a sex, and NO a country."""
        cast = exact_cast("c0", _TEXT, pa.bool_(), "UTC")
        counted = cast if self._name.is_flag else f"CASE WHEN trim(c0) NOT IN ('0', '1') THEN {cast} END"

        def values(rows: str) -> str:
            return f"SELECT {counted} AS value, lower(trim(c0)) IN ('true', 'false') AS is_plain FROM ({rows})"

        if not self._totals(values(f"{self._sql} LIMIT {_GLANCE_ROWS}"), "count(value)")[0]:
            return None
        count, kinds, is_plain = self._totals(
            values(self._sql), "count(value)", "count(DISTINCT value)", "bool_or(is_plain)"
        )
        is_sure = _is_mostly(count, self.filled) and (kinds == 2 or is_plain or self._name.is_flag)
        return replace(self._guess, dtype=pa.bool_()) if is_sure else None

    def as_time(self) -> Guess | None:
        source = self._sql if self._name.is_time else f"{self._sql} AND NOT regexp_full_match(c0, '\\s*\\d+\\s*')"
        if not (read := self._read(replace(self._guess, dtype=TIMESTAMP), source)):
            return None
        guess, sql = read
        # A format gives a time of day whether or not its value has one.
        has_clock = "contains(plain, ':') AND (contains(c0, ':') OR NOT regexp_matches(plain, ' 00:00:00[.0]*$'))"
        count, doubtful, with_clock = self._totals(
            sql,
            f"count({exact_cast('plain', _TEXT, TIMESTAMP, 'UTC')})",
            "count(*) FILTER (is_doubtful)",
            f"bool_or({has_clock})",
        )
        if not _is_mostly(count, self.filled):
            why = "dates whose day could be their month: give it a type, and day_first="
            return replace(guess, dtype=_TEXT, why=why) if _is_mostly(count + doubtful, self.filled) else None
        return replace(guess, dtype=TIMESTAMP if with_clock else pa.date32())

    def as_number(self) -> Guess | None:
        if self._symbols[1:] or not (read := self._read(replace(self._guess, dtype=pa.float64()), self._sql)):
            return None
        guess, sql = read
        digits = Digits.of(self._session, sql)
        if not _is_mostly(digits.numbers + digits.doubtful, self.filled):
            return None
        found = number_type(
            self._name, digits, self.filled, bool(self._symbols), _is_mostly(digits.numbers, self.filled)
        )
        if isinstance(found, str):
            return replace(guess, dtype=_TEXT, why=found)
        if guess.inferred is Inferred.ASSUMED and guess.form.decimal is None:
            if pa.types.is_integer(found):
                return replace(guess, dtype=_TEXT, why=IN_DOUBT)
            guess = replace(guess, why='its point is taken for a decimal one; if it groups thousands, give decimal=","')
        # A plain 12.5 needs no telling.
        is_plain = guess.is_first and not (digits.grouped or self._symbols)
        return replace(guess, dtype=found, is_first=None if is_plain else guess.is_first)

    def _read(self, guess: Guess, source: str) -> tuple[Guess, str] | None:
        """What the values settle, and SQL that adds `plain` and `is_doubtful`. None if the first are not such."""
        written = guess.written
        assert written is not None
        sign = f"{written.sql.prefix}sign"

        def stages(sql: str) -> str:
            return staged(Output(sql, pa.schema([]), False, INTERNAL), [written])

        def with_sign(signs: Sign) -> str:
            return f"count(*) FILTER ({sign} & {signs:d} > 0)"

        seen, unknown = self._totals(stages(f"{source} LIMIT {_GLANCE_ROWS}"), "count(*)", with_sign(Sign.UNKNOWN))
        if (seen - unknown) * 2 < min(self.filled, _GLANCE_ROWS):
            return None
        signs, first, second, *others = self._totals(stages(source), *tally_sql(written))
        tally = Tally(Sign(signs), first, second, *others)
        # 1.234 beside 980 may well be a thousand.
        inferred = infer(tally.signs, None, written.is_date, may_assume=Sign.WHOLE not in tally.signs)
        is_all_points = first and not written.is_date and Sign.EITHER not in tally.signs
        if tally.is_outweighed and not is_all_points and written.declared_first is None:
            inferred, first, second = Inferred.DOUBT, 0, 0
        is_plain = max(first, second) > _OVERWHELMING * min(first, second) and written.declared_first is None
        guess = replace(guess, inferred=inferred, is_first=first > second if is_plain else None)
        is_doubtful = f"{sign} & {int(DOUBTFUL) & ~guess.reading} > 0"
        sql = f"SELECT c0, {written.sql.spelled(str(guess.reading))} AS plain, {is_doubtful} AS is_doubtful"
        return guess, f"{sql} FROM ({stages(source)})"

    def _totals(self, rows: str, *totals: str) -> Sequence[Any]:
        found = self._session.read(f"SELECT {', '.join(totals)} FROM ({rows})", INTERNAL)
        return [column[0].as_py() for column in found.columns]


def _is_mostly(count: int, of: int) -> bool:
    return count >= 0.9 * of or (count == of - 1 >= 3)
