"""Finding plain text or a LIKE pattern in text, and cutting it there."""

import re
from functools import partial

from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import NATIVE, Family, call, spark
from dq_assets.sql.functions.texts.letter_case import lower
from dq_assets.sql.functions.texts.strings import alike, known, strung
from dq_assets.sql.typed.constructors import PORTED, SAME, any_of, case, checked, joined, once, sql, string
from dq_assets.sql.typed.datatypes import BINARY, BOOLEAN, INT, STRING, array_of
from dq_assets.sql.typed.values import Value

SEARCHES = Family()

SEARCHES.sql("instr(STRING, STRING) INT", "instr(a, b)", NATIVE)
SEARCHES.spelled("locate position charindex(STRING, STRING)", "instr(b, a)")
_LOCATE = (
    "CASE WHEN c IS NULL THEN 0 WHEN a IS NULL OR b IS NULL THEN NULL WHEN c < 1 THEN 0 WHEN a = '' THEN 1 "
    "WHEN instr(substr(b, c), a) = 0 THEN 0 ELSE instr(substr(b, c), a) + c - 1 END"
)
SEARCHES.sql("locate position charindex(STRING, STRING, INT) INT", _LOCATE, _LOCATE)
SEARCHES.sql(
    "find_in_set(STRING, STRING) INT",
    "CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN coalesce(list_position(string_split(b, ','), a), 0) END",
    NATIVE,
)


@SEARCHES.python("instr(STRING, STRING, INT, INT = 1) INT", fails="cannot be searched for that occurrence")
def _occurrence(text: str, sought: str, start: int, occurrence: int) -> int:
    """A negative start counts from the end, and the search then goes backwards."""
    if occurrence < 1:
        raise ValueError(f"{occurrence} is no occurrence for instr, which counts them from 1")
    if not start or not sought:
        return int(not sought)
    places = range(start - 1, len(text)) if start > 0 else range(len(text) + start, -1, -1)
    found = [at + 1 for at in places if text.startswith(sought, at)]
    return found[occurrence - 1] if occurrence <= len(found) else 0


def _has(name: str, duckdb: str, whole: Value, part: Value) -> Value:
    whole, part = alike(whole, part)
    if whole.type == BINARY:
        whole, part = (spark("regexp_replace(hex(a), '(..)', '$1 ')", one) for one in (whole, part))
    return sql(BOOLEAN, f"{duckdb}(a, b)", whole, part, cluster=f"{name}(a, b)")


for _name, _duckdb in (("contains", "contains"), ("startswith", "starts_with"), ("endswith", "ends_with")):
    SEARCHES.built(f"{_name}(ANY, ANY)")(partial(_has, _name, _duckdb))


@SEARCHES.built("split_part(STRING, STRING, INT)")
def _split_part(text: Value, separator: Value, place: Value) -> Value:
    parts = "string_split(a, b)" if known(separator) else "(CASE WHEN b = '' THEN [a] ELSE string_split(a, b) END)"
    duckdb = f"CASE WHEN a IS NOT NULL AND b IS NOT NULL AND c <> 0 THEN coalesce({parts}[c], '') END"

    def build(*args: Value) -> Value:
        part = sql(STRING, duckdb, *args, cluster="split_part(a, b, CASE WHEN c <> 0 THEN c END)")
        is_zero = sql(BOOLEAN, "a IS NOT NULL AND b IS NOT NULL AND c = 0", *args, cluster=SAME)
        return (
            part
            if known(place)
            else checked(part, case(is_zero, string("0 is no part for split_part, which counts from 1")))
        )

    return once(build, text, separator, place)


@SEARCHES.built("substring_index(STRING, STRING, INT)")
def _substring_index(text: Value, separator: Value, count: Value) -> Value:
    """Spark also counts separators that overlap, as the two :: in ::: do."""

    def build(x: Value, between: Value, n: Value) -> Value:
        ends = "CASE WHEN c > 0 THEN string_split(a, b)[:c] WHEN c < 0 THEN string_split(a, b)[c:] END"
        is_missing = "a IS NULL OR b IS NULL OR c IS NULL"
        duckdb = f"CASE WHEN {is_missing} THEN NULL WHEN c = 0 OR b = '' THEN '' ELSE {strung(ends, between)} END"
        plain = sql(STRING, duckdb, x, between, n, cluster="substring_index(a, b, c)")
        if isinstance(word := known(between), str):
            overlaps = [word[:at] + word for at in range(1, len(word)) if word.startswith(word[at:])]
            tests = [call("contains", x, string(one)) for one in overlaps]
        else:
            tests = [sql(BOOLEAN, "length(b) > 1 AND contains(a, b)", x, between, cluster=SAME)]
        return case(any_of(*tests), _at_any_place(x, between, n), plain) if tests else plain

    return once(build, text, separator, count)


def _at_any_place(text: Value, separator: Value, count: Value) -> Value:
    is_there = "substr(a, _dq_i, length(b)) = b"
    places = sql(
        array_of(INT),
        f"list_filter(generate_series(1, length(a)), lambda _dq_i: {is_there})",
        text,
        separator,
        cluster=f"filter(sequence(1, greatest(length(a), 1)), _dq_i -> {is_there})",
    )
    place = sql(INT, "a[b]", places, count, cluster="try_element_at(a, CASE WHEN b <> 0 THEN b END)")
    cut = (
        "CASE WHEN c = 0 THEN '' WHEN c > 0 THEN coalesce(left(a, d - 1), a) "
        "WHEN c < 0 THEN coalesce(substr(a, d + length(b)), a) END"
    )
    return sql(STRING, cut, text, separator, count, place, cluster=SAME)


@SEARCHES.built(r"like(STRING, STRING, const STRING = '\\')")
def _like(text: Value, pattern: Value, escape: str | None) -> Value:
    if escape is None or len(escape) != 1:
        raise Invalid(f"has ESCAPE {escape!r}. Give one character.")
    if isinstance(written := known(pattern), str):
        plain = _with_backslashes(written, escape)
        return sql(
            BOOLEAN, r"a LIKE b ESCAPE '\'" if "\\" in plain else "a LIKE b", text, string(plain), cluster="a LIKE b"
        )
    if not escape.isascii():
        raise Unsupported(f"ESCAPE '{escape}' with a pattern that varies by row", "Use an ASCII character.")

    def build(x: Value, given: Value) -> Value:
        code = f"\\x{{{ord(escape):x}}}"
        is_valid = sql(
            BOOLEAN, "regexp_full_match(a, b)", given, string(f"(?:[^{code}]|{code}[_%{code}])*"), cluster=PORTED
        )
        there = "a LIKE b" if escape == "\\" else None
        matches = sql(BOOLEAN, "a LIKE b ESCAPE c", x, case(is_valid, given), string(escape), cluster=there)
        is_wrong = sql(BOOLEAN, "a IS NOT NULL AND NOT b", x, is_valid, cluster=SAME)
        return checked(matches, case(is_wrong, joined(given, f" is no pattern for LIKE. {_advice(escape)}")))

    return once(build, text, pattern)


@SEARCHES.built(r"ilike(STRING, STRING, const STRING = '\\')")
def _ilike(text: Value, pattern: Value, escape: str | None) -> Value:
    written = known(pattern)
    return _like(lower(text), string(written.lower()) if isinstance(written, str) else lower(pattern), escape)


def _with_backslashes(pattern: str, escape: str) -> str:
    """The same pattern with a backslash for its escape, which every engine takes."""

    def changed(found: re.Match[str]) -> str:
        if found[1] not in (None, "_", "%", escape):
            raise Invalid(f"has the LIKE pattern {pattern!r}, which Spark does not allow. {_advice(escape)}.")
        meant = found[1] or "\\"
        return f"\\{meant}" if meant in "_%\\" else meant

    return re.sub(rf"{re.escape(escape)}(.?)|\\", changed, pattern, flags=re.DOTALL)


def _advice(escape: str) -> str:
    return f"After {escape} write _, % or another {escape}"
