"""Writing dates and timestamps by a pattern."""

from itertools import groupby

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.times.epochs import after
from dq_assets.sql.functions.times.parts import as_timestamp
from dq_assets.sql.parse.time_patterns import USUAL_PATTERN, Token, tokens_of
from dq_assets.sql.typed.constants import constant, is_constant
from dq_assets.sql.typed.constructors import either, joined, null, once, sql, string
from dq_assets.sql.typed.datatypes import BIGINT, DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ
from dq_assets.sql.typed.epoch_time import SECOND, micros_of, moment_at, plain, widened
from dq_assets.sql.typed.values import Value
from dq_assets.sql.typed.zones import SESSION_ZONE, wall_time

FORMATTING = Family()
_CODES = {
    **{letter: f"%-{code}" for letter, code in zip("MLdHhmsD", "mmdHIMSj", strict=True)},
    **{letter * 2: f"%{code}" for letter, code in zip("MLdHhms", "mmdHIMS", strict=True)},
    **{"MMM": "%b", "LLL": "%b", "MMMM": "%B", "LLLL": "%B", "DDD": "%j", "a": "%p"},
    **{"E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A", "SSS": "%g", "SSSSSS": "%f"},
}
"""Those of strftime."""
_NUMBERS = {
    **dict.fromkeys("Qq", "quarter(a)"),
    **{"D": "dayofyear(a)", "F": "(day(a) - 1) % 7 + 1", "K": "hour(a) % 12", "k": "(hour(a) + 23) % 24 + 1"},
}
_TEXTS = {
    **dict.fromkeys(("G", "GG", "GGG"), "CASE WHEN year(a) > 0 THEN 'AD' WHEN year(a) <= 0 THEN 'BC' END"),
    "GGGG": "CASE WHEN year(a) > 0 THEN 'Anno Domini' WHEN year(a) <= 0 THEN 'Before Christ' END",
    **dict.fromkeys(("QQQ", "qqq"), "'Q' || quarter(a)"),
    **dict.fromkeys(("QQQQ", "qqqq"), "['1st', '2nd', '3rd', '4th'][quarter(a)] || ' quarter'"),
}
_ON_SAIL = {*_CODES, "y", "yy", "yyy", "yyyy", "k", "kk", "K", "KK", "Q", "QQ", "QQQ", *("S" * n for n in range(1, 10))}
_OF_A_DAY = "GyDMLdQqEF[]"


def pattern_in(value: Value) -> str | None:
    if not is_constant(value):
        raise Unsupported("a date pattern that varies by row", "Choose among constant patterns with CASE.")
    return None if (pattern := constant(value)) is None else str(pattern)


@FORMATTING.built(
    "date_format(ANY, STRING)", *(f"to_char to_varchar({one}, STRING)" for one in (DATE, TIMESTAMP, TIMESTAMP_NTZ))
)
def _date_format(moment: Value, given: Value) -> Value:
    if (pattern := pattern_in(given)) is None:
        return null(STRING)
    tokens = [token for token in tokens_of(pattern) if token not in (Token("["), Token("]"))]
    letters = {token.text[0] for token in tokens if not token.is_literal}
    if moment.type.kind == "TIME":
        if not letters <= set("ahKkHmsS"):
            raise Invalid(f'writes a TIME as "{pattern}", but it has no date or zone. Use H, m, s, S and a.')
        return _written(moment_at(widened(moment), TIMESTAMP_NTZ), tokens)
    if moment.type != DATE or not letters <= set(_OF_A_DAY):
        moment = cast(as_timestamp(moment), TIMESTAMP)
    here = _written(moment, tokens)
    if not all(token.is_literal or token.text in _ON_SAIL for token in tokens) or not letters or "[" in pattern:
        return here
    there, fails = "date_format(CAST(a AS TIMESTAMP), b)", None
    if "y" in letters:
        there = f"CASE WHEN year(CAST(a AS TIMESTAMP)) BETWEEN 1 AND 9999 THEN {there} END"
        fails = "is outside the years 1 to 9999, which alone Sail writes as Spark does"
    return either(here, sql(STRING, "a", moment, string(pattern), cluster=there, fails=fails))


@FORMATTING.built(f"from_unixtime(BIGINT, STRING = {USUAL_PATTERN})")
def _from_unixtime(seconds: Value, pattern: Value) -> Value:
    return _date_format(after(SECOND, seconds), pattern)


def _written(moment: Value, tokens: list[Token]) -> Value:
    has_era = any(token.text[0] == "G" and not token.is_literal for token in tokens)

    def parts(x: Value, wall: Value) -> Value:
        found = []
        for has_code, run in groupby(tokens, lambda token: token.is_literal or token.text in _CODES):
            if has_code:
                codes = "".join(one.text.replace("%", "%%") if one.is_literal else _CODES[one.text] for one in run)
                found.append(sql(STRING, "strftime(a, b)", wall, string(codes), is_typed=True))
            else:
                found += [_field(token.text, x, wall, has_era) for token in run]
        return joined(*found) if found else sql(STRING, "left(CAST(a AS VARCHAR), 0)", x)

    return once(lambda x: once(lambda wall: parts(x, wall), x if x.type == DATE else wall_time(x)), moment)


def _field(letters: str, moment: Value, wall: Value, has_era: bool) -> Value:
    letter, width = letters[0], len(letters)
    if letters in _TEXTS:
        return sql(STRING, _TEXTS[letters], wall)
    if letter in _NUMBERS:
        return sql(STRING, f"printf('%0{width}d', {_NUMBERS[letter]})", wall)
    if letter == "S":
        return sql(STRING, f"rpad(strftime(a, '%f'), {width}, '0')", wall)
    if letter == "y":
        year = "CASE WHEN year(a) > 0 THEN year(a) ELSE 1 - year(a) END" if has_era else "year(a)"
        return sql(STRING, _year(width), sql(BIGINT, year, wall))
    if letter == "V":
        return sql(STRING, "CASE WHEN a IS NOT NULL THEN b END", wall, SESSION_ZONE)
    if letter == "z":
        raise Unsupported("the name of a zone (z) in a date pattern", "Write its offset with XXX, or its ID with VV.")
    return sql(STRING, _offset(letters), plain(BIGINT, f"(a - b) // {SECOND}", micros_of(wall), micros_of(moment)))


def _year(width: int) -> str:
    if width == 2:
        return "lpad(CAST(abs(a) % 100 AS VARCHAR), 2, '0')"
    plus = f"WHEN a >= {10**width} THEN '+' || a" if width > 3 else ""
    return (
        f"CASE WHEN a < 0 THEN printf('-%0{width}d', -a) {plus} WHEN a >= {10 ** (width - 1)} THEN CAST(a AS VARCHAR) "
        f"ELSE printf('%0{width}d', a) END"
    )


def _offset(letters: str) -> str:
    """Of a number of seconds."""
    letters = {"Z": "xx", "ZZ": "xx", "ZZZ": "xx", "ZZZZ": "OOOO", "ZZZZZ": "XXXXX"}.get(letters, letters)
    width, is_local = len(letters), letters[0] == "O"
    colon = ":" if is_local or width in (3, 5) else ""
    hours = f"CASE WHEN a < 0 THEN '-' ELSE '+' END || printf('{'%d' if letters == 'O' else '%02d'}', abs(a) // 3600)"
    minutes, seconds = (f"printf('{colon}%02d', {one} % 60)" for one in ("abs(a) // 60", "abs(a)"))
    if width == 1:
        minutes = f"CASE WHEN {'a % 3600' if is_local else 'a // 60 % 60'} = 0 THEN '' ELSE {minutes} END"
    text = f"{hours} || {minutes}"
    if is_local or width > 3:
        text += f" || CASE WHEN a % 60 = 0 THEN '' ELSE {seconds} END"
    if is_local:
        return f"'GMT' || CASE WHEN a = 0 THEN '' ELSE {text} END"
    return f"CASE WHEN a = 0 THEN 'Z' ELSE {text} END" if letters[0] == "X" else text
