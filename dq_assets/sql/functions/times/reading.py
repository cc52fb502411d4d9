"""Reading dates and timestamps from text by a pattern.

DuckDB's strptime takes more than Spark does, such as spaces, fewer digits and the word "epoch". So a regex tests the
text, and then hands strptime its fields alone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import count, product
from zoneinfo import available_timezones

from dq_assets.sql.casts import asked_cast, cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.times.epochs import NOW
from dq_assets.sql.functions.times.formatting import pattern_in
from dq_assets.sql.functions.times.parts import as_timestamp
from dq_assets.sql.lineage.untyped_text import written
from dq_assets.sql.parse.time_patterns import USUAL_PATTERN, Token, forms_of, tokens_of
from dq_assets.sql.typed.constructors import (
    PORTED,
    case,
    checked,
    conversion,
    either,
    joined,
    leniently,
    null,
    once,
    sql,
    string,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, DATE, STRING, TIMESTAMP, TIMESTAMP_NTZ, Type
from dq_assets.sql.typed.epoch_time import SECOND, micros_of, moment_at, quotient
from dq_assets.sql.typed.values import Value
from dq_assets.sql.typed.zones import instant_in

READING = Family()


@dataclass(frozen=True)
class _Piece:
    regex: str
    code: str = ""
    """That of strptime, if it is a field."""
    gives: str = "{}"
    """What strptime gets, where the braces are the regex's group."""
    half: str = ""
    """The half of the day that it implies."""


_HOURS, _MINUTES = r"[+-](?:0\d|1[0-7])", r"[0-5]\d"
_OFFSETS = (f"{_HOURS}(?:{_MINUTES})?", f"{_HOURS}{_MINUTES}", f"{_HOURS}:{_MINUTES}")
_UTC = _Piece("Z", "z", "+00")
_ZONE_ID = r"(?:[a-z]{4,}|[a-z]+/)[\w/+-]*|(?:UTC|UT|GMT)?[+-]\d\d:\d\d|UTC?|GMT|Z|[CEMW]ET"
_ZONE = _Piece(f"({_ZONE_ID}|[a-z]{{3}})", "Z")
_PIECES = {
    **{"y": [_Piece(r"0*(\d{1,4})", "Y")], "yy": [_Piece(r"(\d\d)", "Y", "20{}")]},
    **{"yyy": [_Piece(r"0*(\d{3,4})", "Y")], "yyyy": [_Piece(r"(\d{4})", "Y")]},
    **{letter: [_Piece(r"0*(\d\d?)", code)] for letter, code in zip("MLdHms", "mmdHMS", strict=True)},
    **{letter * 2: [_Piece(r"(\d\d)", code)] for letter, code in zip("MLdHms", "mmdHMS", strict=True)},
    **{"h": [_Piece("0*(1[0-2]|[1-9])", "I")], "hh": [_Piece("(1[0-2]|0[1-9])", "I")]},
    "K": [_Piece("0*(1[01]|[1-9])", "I"), _Piece("0+", "I", "12")],
    "KK": [_Piece("(1[01]|0[1-9])", "I"), _Piece("00", "I", "12")],
    "k": [_Piece(r"0*(2[0-3]|1\d|[1-9])", "H"), _Piece("0*24", "H", "0")],
    "kk": [_Piece(r"(2[0-3]|1\d|0[1-9])", "H"), _Piece("24", "H", "0")],
    **{"D": [_Piece(r"0*(\d{1,3})", "j")], "DD": [_Piece(r"(\d{2,3})", "j")], "DDD": [_Piece(r"(\d{3})", "j")]},
    **{"S" * n: [_Piece(rf"(\d{{1,{min(n, 6)}}})\d{{0,{max(n - 6, 0)}}}", "f")] for n in range(1, 10)},
    **dict.fromkeys(("MMM", "LLL"), (_Piece("([a-z]{3})", "b"),)),
    **dict.fromkeys(("MMMM", "LLLL"), (_Piece("([a-z]{4,}|may)", "B"),)),
    "a": [_Piece("([ap]m)", "p")],
    **{"X" * n: [_Piece(f"({form})", "z"), _UTC] for n, form in enumerate(_OFFSETS, 1)},
    **{"x" * n: [_Piece(f"({form})", "z")] for n, form in enumerate(_OFFSETS, 1)},
    **{"Z" * n: [_Piece(f"({_OFFSETS[1]})", "z")] for n in (1, 2, 3)},
    "ZZZZZ": [_Piece(f"({_OFFSETS[2]})", "z"), _UTC],
    "VV": [_Piece(f"({_ZONE_ID})", "Z")],
    **dict.fromkeys(("z", "zz", "zzz"), (_ZONE,)),
}
"""The forms that each run of letters may have."""
_WITH_A_HALF = {
    "a": [_Piece("am", half="am"), _Piece("pm", half="pm")],
    "H": [_Piece(r"0*(1[01]|\d)", "H", half="am"), _Piece(r"0*(1[2-9]|2\d)", "H", half="pm")],
    "HH": [_Piece(r"(1[01]|0\d)", "H", half="am"), _Piece(r"(1[2-9]|2\d)", "H", half="pm")],
}
"""Where AM or PM only has to agree with the hour."""
_zone_names = cache(available_timezones)
_SAME_FIELD = {"b": "m", "B": "m", "j": "md", "I": "H", "Z": "z"}
_IN_DIGITS = re.compile(r"y+|D+|S+|([MLdHhKkms])\1?")
_OF_FIXED_WIDTH = re.compile(r"S|DDD|([yMLdHhKkms])\1")


def _converted(to: Type, lenient: bool, value: Value, given: Value | None = None) -> Value:
    if given is None:
        return asked_cast(
            value if value.type.is_datetime or (to, value.type.is_number) == (TIMESTAMP, True) else cast(value, STRING),
            to,
            lenient,
        )
    if (value := written(value)).type.is_datetime:
        # Spark ignores the pattern, and takes the count since 1970 of either kind of timestamp as that of the other.
        moment, kind = as_timestamp(value), TIMESTAMP if to == DATE else to
        return cast(moment if moment.type == kind else moment_at(micros_of(moment), kind), to)
    if (pattern := pattern_in(given)) is None:
        return null(to)
    forms = [form for tokens in forms_of(tokens_of(pattern)) for form in _forms(tokens, pattern)]
    if not any(map(len, forms)):
        raise Unsupported(
            f'the date pattern "{pattern}", with one field twice or none', "MM is the month, and mm the minute."
        )

    def read(text: Value) -> Value:
        found = case(*(one for form in forms for one in (_fits(text, _regex(form)), _read(text, form, to))))
        if "z" in re.sub("'[^']*'", "", pattern):
            found = _without_abbreviations(found, text, forms)
        return found if lenient else conversion(found, text, f"is not of the form {pattern}")

    return once(read, cast(value, STRING))


for _name, _to, _lenient in (
    ("to_date", DATE, False),
    ("try_to_date", DATE, True),
    ("to_timestamp to_timestamp_ltz", TIMESTAMP, False),
    ("try_to_timestamp", TIMESTAMP, True),
    ("to_timestamp_ntz", TIMESTAMP_NTZ, False),
):
    READING.built(f"{_name}(ANY)", f"{_name}(ANY, STRING)")(partial(_converted, _to, _lenient))


@READING.built("unix_timestamp to_unix_timestamp(ANY)", "unix_timestamp to_unix_timestamp(ANY, STRING)")
def _unix_timestamp(value: Value, pattern: Value | None = None) -> Value:
    if value.type.is_datetime and (pattern is None or written(value) is value):
        return quotient(micros_of(as_timestamp(value)), SECOND)
    return quotient(micros_of(_converted(TIMESTAMP, False, value, pattern or string(USUAL_PATTERN.strip("'")))), SECOND)


READING.built("unix_timestamp()", traits="clock")(partial(_unix_timestamp, NOW))


def _forms(tokens: Sequence[Token], pattern: str) -> Iterator[tuple[_Piece, ...]]:
    runs = [token.text for token in tokens if not token.is_literal]
    if wrong := next((run for run in runs if run[0] in "EFQq"), None):
        raise Invalid(f'reads by "{pattern}", but Spark can only write "{wrong}". Cut that part from the text first.')
    table = _PIECES | _WITH_A_HALF if "a" in runs and {"H", "HH"} & {*runs} else _PIECES
    if wrong := next((run for run in runs if run not in table), None):
        raise Unsupported(f'"{wrong}" in a date pattern that is read')
    fields = "".join(_SAME_FIELD.get(code := table[run][0].code, code) for run in runs)
    if len(set(fields)) < len(fields) or ("a" in runs and {"k", "kk"} & {*runs}):
        return iter(())
    _verify_widths(tokens, pattern)
    choices = ([_Piece(_escaped(one.text))] if one.is_literal else table[one.text] for one in tokens)
    return (form for form in product(*choices) if len({one.half for one in form} - {""}) < 2)


def _escaped(text: str) -> str:
    return "".join(f"\\x{{{ord(one):x}}}" for one in text)


def _verify_widths(tokens: Sequence[Token], pattern: str) -> None:
    """Of fields with nothing between, Java leaves room only for those of a fixed width, and a regex would for any."""
    kinds = "".join(
        "-"
        if one.is_literal or not _IN_DIGITS.fullmatch(one.text)
        else "2"
        if _OF_FIXED_WIDTH.fullmatch(one.text)
        else "y"
        if one.text == "yyyy"
        else "n"
        for one in tokens
    )
    if re.search("[yn]2*[yn]", kinds):
        raise Unsupported(
            f'the date pattern "{pattern}", in which fields of no fixed width meet', "Part them in the text first."
        )


def _regex(form: Sequence[_Piece], captured: str | None = None) -> str:
    """If a code is `captured`, no other field has a group."""
    parts = (one.regex if captured in (None, one.code) else re.sub(r"\((?!\?)", "(?:", one.regex) for one in form)
    return f"(?i)^{''.join(parts)}$"


def _fits(text: Value, regex: str) -> Value:
    return sql(BOOLEAN, "regexp_full_match(a, b)", text, string(regex), cluster=PORTED)


def _read(text: Value, form: Sequence[_Piece], to: Type) -> Value:
    groups = count(1)
    fields = {
        one.code: one.gives.format(f"\\{next(groups)}") if "{}" in one.gives else one.gives for one in form if one.code
    }
    has_zone = fields.pop("Z", None) is not None
    if to == TIMESTAMP_NTZ:
        fields.pop("z", None)
    if "I" in fields or "p" in fields:
        fields = {"I": "12", "p": "AM"} | fields
    fields = {"Y": "1970"} | fields
    args = map(string, (_regex(form), "|".join(fields.values()), "|".join(f"%{code}" for code in fields)))
    dtype = TIMESTAMP if "z" in fields else TIMESTAMP_NTZ
    found = sql(dtype, "try_strptime(regexp_replace(a, b, c), d)", text, *args, cluster=PORTED)
    if "1970" not in fields.values() and (direct := _direct_format(form)):
        found = either(sql(dtype, "try_strptime(a, b)", text, string(direct)), found)
    if has_zone:
        placed = leniently(instant_in(found, _zone_in(text, form)))
        found = sql(dtype, "CASE WHEN b IS NOT NULL THEN a END", found, placed) if to == TIMESTAMP_NTZ else placed
    return cast(found, to)


def _direct_format(form: Sequence[_Piece]) -> str | None:
    """Text that has only fields of a fixed width and plain signs needs no rewriting, which takes most of the time."""
    signs = {_escaped(sign): sign for sign in "-/.: "}
    parts = [
        f"%{one.code}" if one.regex in (r"(\d{4})", r"(\d\d)") and one.gives == "{}" else signs.get(one.regex, "")
        for one in form
    ]
    return "".join(parts) if all(parts) and form[0].code and form[-1].code else None


def _zone_in(text: Value, form: Sequence[_Piece]) -> Value:
    def normalized(name: Value) -> Value:
        is_usual = sql(BOOLEAN, "regexp_full_match(a, '|UTC|[A-Z][a-z]+/[A-Z][a-z]+(_[A-Z][a-z]{2,})?')", name)
        return case(is_usual, name, in_python(STRING, _in_its_own_case, name, fails=None))

    return once(normalized, sql(STRING, "regexp_extract(a, b, 1)", text, string(_regex(form, "Z"))))


@lru_cache(maxsize=1024)
def _in_its_own_case(zone: str) -> str:
    """A pattern reads a zone in any case of letters."""
    return next((name for name in _zone_names() if name.lower() == zone.lower()), zone.upper())


def _without_abbreviations(found: Value, text: Value, forms: Sequence[Sequence[_Piece]]) -> Value:
    """What Java takes such as IST for depends on its version."""
    zones = [_zone_in(text, form) for form in forms if _ZONE in form]
    name = sql(
        STRING,
        "nullif(regexp_extract(upper(coalesce(...)), '^[A-Z]{3,5}$'), '')",
        *(sql(STRING, "nullif(a, '')", one) for one in zones),
    )
    problem = joined(text, " has a zone's abbreviation, which dq-assets does not read. Replace it with an offset.")
    return checked(found, case(sql(BOOLEAN, "a NOT IN ('UTC', 'GMT')", name), problem))
