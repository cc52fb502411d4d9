"""The functions that take a regex. RE2 runs them where it gives Java's answer, and Python does for the other rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from dq_assets.sql.duckdb.java_regex import (
    BREAKS,
    Regex,
    RegexError,
    finds,
    is_capturing,
    plain_text,
    translate_regex,
)
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.duckdb.python_regex import verify_regex
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.calls import labelled
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.functions.texts import java_matching
from dq_assets.sql.functions.texts.strings import known
from dq_assets.sql.typed.constants import constant, is_constant
from dq_assets.sql.typed.constructors import (
    PORTED,
    SAME,
    any_of,
    case,
    checked,
    coalesce,
    either,
    integer,
    joined,
    mapped,
    not_null,
    null,
    once,
    sql,
    string,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING, Type, array_of
from dq_assets.sql.typed.values import Literal, Value

REGEXES = Family()
_TEXTS = array_of(STRING)
_ONLY_IN_PYTHON = r"a regex that needs Python, such as one with \b, a lookahead or an empty match"
_MOST_GROUPS = 9
"""That DuckDB can refer to."""
_BREAKS = "\n\r\x85\u2028\u2029"


@dataclass(frozen=True)
class _Row:
    text: Value
    exact: Value
    """What Python gives for it."""

    def unless(self, is_rare: Value, native: Value) -> Value:
        """For the rare rows a cluster, which has no Python, raises."""
        problem = joined(
            self.text, r" ends in a line break, where a cluster cannot match this $ as Java does. Write \z"
        )
        return either(case(is_rare, self.exact, native), checked(native, case(is_rare, problem)))


def _matching(
    dtype: Type, compute: Callable[..., object], native: Callable[..., Value | None], text: Value, *given: Value
) -> Value:
    """`compute` gets a row's values. `native` gets a `_Row`, the `Regex` and the rest. It gives None if RE2 cannot."""
    args = [_folded(one) for one in given]
    if any(one.is_null for one in args):
        return null(dtype)
    regex = None
    if isinstance(java := known(args[0]), str):
        with _as_invalid():
            verify_regex(java)
        with suppress(RegexError):
            regex = translate_regex(java)

    def build(x: Value, *rest: Value) -> Value:
        fails = None if all(one.is_literal for one in args) else "cannot be matched"
        exact = labelled(in_python(dtype, compute, x, *rest, fails=fails), _ONLY_IN_PYTHON)
        with _as_invalid():
            value = regex and native(_Row(x, exact), regex, *rest[1:])
        if not regex or not value:
            return exact
        if regex.goes_past_the_end:
            value = _Row(x, exact).unless(_ends_in_a_break(x), value)
        elif _takes(regex, "\r"):
            # Java's $ does not match within this break.
            whole = replace(regex, re2=regex.re2.replace(f"|[{BREAKS}]|)", "|)"))
            value = case(call("endswith", x, string("\r\n")), native(_Row(x, exact), whole, *rest[1:]) or exact, value)
        has_boundary = not {r"\b", r"\B"}.isdisjoint(regex.tokens)
        return case(sql(BOOLEAN, "strlen(a) > length(a)", x), exact, value) if has_boundary else value

    return once(build, text, *args)


@contextmanager
def _as_invalid() -> Iterator[None]:
    try:
        yield
    except RegexError as error:
        raise Invalid(f"has a regex with {error}.") from None


def _folded(value: Value) -> Value:
    return Value(Literal(found := constant(value), repr(found)), value.type) if is_constant(value) else value


def _has(text: Value, re2: str) -> Value:
    return sql(BOOLEAN, "regexp_matches(a, b)", text, string(re2), cluster=PORTED)


def _ends_in_a_break(text: Value) -> Value:
    return sql(BOOLEAN, "a <> '' AND contains(b, right(a, 1))", text, string(_BREAKS), cluster=SAME)


def _takes(regex: Regex, characters: str) -> bool:
    """Whether it has a `$`, and another part that can match one of these."""
    return bool(regex.ends and regex.atoms) and finds("|".join(regex.atoms), characters)


def _all_of_group(text: Value, regex: Regex, group: int) -> Value:
    return sql(_TEXTS, f"regexp_extract_all(a, b, {group})", text, string(regex.re2), cluster=PORTED)


def _repeated(row: _Row, regex: Regex, groups: Sequence[int], native: Value) -> Value:
    """For a search that goes on after a match. Java's `$` leaves a break out of those groups, and to the next match."""
    if any(group in around for group in groups for _, around in regex.ends):
        return case(_ends_in_a_break(row.text), row.exact, native)
    if not _takes(regex, _BREAKS):
        return native
    has_text = partial(sql, BOOLEAN, "array_to_string(a, '') <> ''", cluster="array_join(a, '') <> ''")
    took_it = any_of(*(has_text(_all_of_group(row.text, regex, end)) for end, _ in regex.ends))
    return row.unless(case(_ends_in_a_break(row.text), took_it), native)


def _number_of(group: Value, regex: Regex) -> int | None:
    """In RE2, if DuckDB can take that group as Java does."""
    if not isinstance(number := known(group), int):
        return None
    number = regex.groups[java_matching.verified_group(number, len(regex.groups) - 1)]
    return None if regex.repeats_nothing or max([number, *dict(regex.ends)]) > _MOST_GROUPS else number


def _is_found(row: _Row, regex: Regex) -> Value:
    return _has(row.text, regex.re2)


def _place(row: _Row, regex: Regex) -> Value:
    place = "CASE WHEN regexp_matches(a, b) THEN length(regexp_extract(a, c, 1)) + 1 WHEN a IS NOT NULL THEN 0 END"
    return sql(INT, place, row.text, string(regex.re2), string(f"^((?s:.*?))(?:{regex.re2})"), cluster=PORTED)


def _first(row: _Row, regex: Regex, group: Value) -> Value | None:
    if (number := _number_of(group, regex)) is None:
        return None
    taken = f"regexp_extract(a, b, {number})"
    breaks = "".join(f" - length(regexp_extract(a, b, {end}))" for end, around in regex.ends if number in around)
    template = f"left({taken}, length({taken}){breaks})" if breaks else taken
    return sql(STRING, template, row.text, string(regex.re2), cluster=PORTED)


def _every(row: _Row, regex: Regex, group: Value) -> Value | None:
    """Right after another match, Java counts an empty one and RE2 does not."""
    if (number := _number_of(group, regex)) is None or regex.may_match_nothing:
        return None
    found = _all_of_group(row.text, regex, number)
    return _repeated(row, regex, [number], mapped(found, lambda one: coalesce(one, string(""))) if number else found)


def _count(row: _Row, regex: Regex) -> Value | None:
    if _number_of(integer(0), regex) is None or regex.may_match_nothing:
        return None
    return _repeated(row, regex, [], sql(INT, "len(a)", _all_of_group(row.text, regex, 0), cluster="array_size(a)"))


def _split(row: _Row, regex: Regex, limit: Value) -> Value | None:
    if not isinstance(most := known(limit), int):
        return None
    if not regex.tokens and most <= 0:
        cluster = "CASE WHEN a = '' THEN array('') ELSE regexp_extract_all(CAST(a AS STRING), '(?s).', 0) END"
        return sql(_TEXTS, "CASE WHEN a = '' THEN [''] ELSE string_split(a, '') END", row.text, cluster=cluster)
    # DuckDB searches the rest of the text as though it began there.
    if regex.may_match_nothing or regex.repeats_nothing or not {"^", r"\A", r"\b", r"\B"}.isdisjoint(regex.tokens):
        return None
    parts = sql(_TEXTS, "regexp_split_to_array(a, b)", row.text, string(regex.re2), cluster=PORTED)
    if not (separator := plain_text("".join(regex.tokens))):
        return None if most > 0 else _repeated(row, regex, [0], parts)
    parts = either(sql(_TEXTS, "string_split(a, b)", row.text, string(separator)), parts)
    duckdb = f"CASE WHEN len(a) > {most} THEN a[:{most - 1}] || [array_to_string(a[{most}:], b)] ELSE a END"
    rest = f"array(array_join(slice(a, {most}, size(a)), b))"
    cluster = f"CASE WHEN size(a) > {most} THEN concat(slice(a, 1, {most - 1}), {rest}) ELSE a END"
    return sql(_TEXTS, duckdb, parts, string(separator), cluster=cluster) if most > 0 else parts


def _replaced(row: _Row, regex: Regex, replacement: Value, start: Value) -> Value | None:
    written, groups, skipped = known(replacement), list[int](), int(str(known(start))) - 1
    if isinstance(written, str):
        names = tuple((opening[3:-1], at) for at, opening in enumerate(filter(is_capturing, regex.tokens), 1))
        pieces = java_matching.replacement_pieces(written, len(regex.groups) - 1, names)
        groups = [regex.groups[one] for one in pieces if isinstance(one, int)]
        parts = (one.replace("\\", "\\\\") if isinstance(one, str) else f"\\{regex.groups[one]}" for one in pieces)
        replacement = string("".join(parts))
    is_too_many = max([0, *groups, *dict(regex.ends)]) > _MOST_GROUPS
    if is_too_many or regex.repeats_nothing or (regex.may_match_nothing and written != ""):
        return None
    breaks = "".join(f"\\{end}" for end, _ in regex.ends)
    rest = sql(STRING, f"substr(a, {skipped + 1})", row.text, cluster=SAME) if skipped else row.text
    template = f"regexp_replace(a, b, c || '{breaks}', 'g')"
    value = sql(STRING, template, rest, string(regex.re2), replacement, cluster=PORTED)
    if skipped:
        both = f"CASE WHEN length(a) > {skipped} THEN left(a, {skipped}) || b WHEN b IS NOT NULL THEN a END"
        value = sql(STRING, both, row.text, value, cluster=SAME)
    value = _repeated(replace(row, text=rest), regex, groups, value)
    return value if replacement.is_literal else case(_has(replacement, r"[$\\]"), row.exact, value)


for _signature, _type, _compute, _native in (
    ("rlike regexp regexp_like(STRING, STRING)", BOOLEAN, java_matching.is_found, _is_found),
    ("regexp_extract(STRING, STRING, INT = 1)", STRING, java_matching.first, _first),
    ("regexp_extract_all(STRING, STRING, INT = 1)", _TEXTS, java_matching.every, _every),
    ("regexp_count(STRING, STRING)", INT, java_matching.count, _count),
    ("split(STRING, STRING, INT = -1)", _TEXTS, java_matching.split, _split),
):
    REGEXES.built(_signature, traits="regex")(partial(_matching, _type, _compute, _native))
REGEXES.spelled("regexp_substr(STRING, STRING)", "nullif(regexp_extract(a, b, 0), '')", traits="regex")


@REGEXES.built("regexp_instr(STRING, STRING, INT = 0)", traits="regex")
def _regexp_instr(text: Value, regex: Value, group: Value) -> Value:
    """Spark heeds no group, but for one that is NULL."""
    place = _matching(INT, java_matching.place, _place, text, regex)
    return place if known(group) is not None else case(not_null(group), place)


@REGEXES.built("regexp_replace(STRING, STRING, STRING, const INT = 1)", traits="regex")
def _regexp_replace(text: Value, regex: Value, replacement: Value, start: int | None) -> Value:
    if start is not None and start < 1:
        raise Invalid(f"starts regexp_replace at {start}. Give a position from 1.")
    place = null(INT) if start is None else integer(start)
    return _matching(STRING, java_matching.replaced, _replaced, text, regex, replacement, place)
