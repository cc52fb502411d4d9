"""The functions that take a regex. RE2 runs them where it gives Java's answer, and Python does for the other rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from dq_assets.sparksql.building import (
    PORTED,
    SAME,
    all_of,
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
from dq_assets.sparksql.constants import constant, is_constant
from dq_assets.sparksql.datatypes import BOOLEAN, INT, STRING, Type, array_of
from dq_assets.sparksql.functions.entries import Family
from dq_assets.sparksql.functions.texts import java_matching
from dq_assets.sparksql.functions.texts.strings import known
from dq_assets.sparksql.java_regex import (
    BREAKS,
    Regex,
    RegexError,
    finds,
    is_capturing,
    plain_text,
    translate_regex,
)
from dq_assets.sparksql.problems import Invalid
from dq_assets.sparksql.python_calls import in_python
from dq_assets.sparksql.python_regex import verify_regex
from dq_assets.sparksql.values import Literal, Value

REGEXES = Family()
_TEXTS = array_of(STRING)
_MOST_GROUPS = 9
"""That DuckDB can refer to."""
_ASTRAL = r"[\x{10000}-\x{10ffff}]"
_Native = tuple[Value, Sequence[Value]] | None
"""What RE2 gives, and tests for the rows in which that may be wrong. None if it may be in any."""


def _matching(
    dtype: Type, compute: Callable[..., object], native: Callable[..., _Native], text: Value, *given: Value
) -> Value:
    """`native` gets the text, the `Regex` and the other arguments. `compute` gets a row's values."""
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
        is_safe = all(one.is_literal for one in args)
        exact = in_python(dtype, compute, x, *rest, fails=None if is_safe else "cannot be matched")
        with _as_invalid():
            found = regex and native(x, regex, *rest[1:])
        if not regex or not found:
            return exact
        value, doubts = found[0], [*found[1], *([_ends_in(x, f"[{BREAKS}]")] if regex.goes_past_the_end else [])]
        if doubts:
            problem = joined(x, " cannot be matched on a cluster as Spark matches it. Run this table on DuckDB")
            value = either(case(any_of(*doubts), exact, value), checked(value, case(any_of(*doubts), problem)))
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


def _ends_in(text: Value, re2: str) -> Value:
    return _has(text, rf"{re2}\z")


def _takes(regex: Regex, characters: str) -> bool:
    return bool(regex.atoms) and finds("|".join(regex.atoms), characters)


def _all_of_group(text: Value, regex: Regex, group: int) -> Value:
    return sql(_TEXTS, f"regexp_extract_all(a, b, {group})", text, string(regex.re2), cluster=PORTED)


def _took_a_break(text: Value, regex: Regex, ending: str = f"[{BREAKS}]") -> list[Value]:
    """Whether a `$` did, in text with such an ending."""
    if not regex.ends:
        return []
    if regex.ends[-1][0] > _MOST_GROUPS:
        return [_ends_in(text, ending)]
    has_text = partial(sql, BOOLEAN, "array_to_string(a, '') <> ''", cluster="array_join(a, '') <> ''")
    return [
        all_of(_ends_in(text, ending), any_of(*(has_text(_all_of_group(text, regex, end)) for end, _ in regex.ends)))
    ]


def _split_a_break(text: Value, regex: Regex) -> list[Value]:
    r"""Java's `$` does not match between \r and \n."""
    return _took_a_break(text, regex, r"\r\n") if regex.ends and _takes(regex, "\r") else []


def _lost_a_break(text: Value, regex: Regex, groups: Sequence[int]) -> list[Value]:
    """For a search that goes on after a match. Java's may find the break itself, and has it in no group."""
    is_taken = any(group in around for group in groups for _, around in regex.ends)
    return _took_a_break(text, regex) if is_taken or (regex.ends and _takes(regex, "\n\r\x85\u2028\u2029")) else []


def _number_of(group: Value, regex: Regex) -> int | None:
    """In RE2, if DuckDB can take that group as Java does."""
    if not isinstance(number := known(group), int):
        return None
    number = regex.groups[java_matching.verified_group(number, len(regex.groups) - 1)]
    return None if regex.repeats_nothing or max([number, *dict(regex.ends)]) > _MOST_GROUPS else number


def _is_found(text: Value, regex: Regex) -> _Native:
    return _has(text, regex.re2), _split_a_break(text, regex)


def _place(text: Value, regex: Regex) -> _Native:
    place = "CASE WHEN regexp_matches(a, b) THEN length(regexp_extract(a, c, 1)) + 1 WHEN a IS NOT NULL THEN 0 END"
    value = sql(INT, place, text, string(regex.re2), string(f"^((?s:.*?))(?:{regex.re2})"), cluster=PORTED)
    return value, _split_a_break(text, regex)


def _first(text: Value, regex: Regex, group: Value) -> _Native:
    if (number := _number_of(group, regex)) is None:
        return None
    taken = f"regexp_extract(a, b, {number})"
    breaks = "".join(f" - length(regexp_extract(a, b, {end}))" for end, around in regex.ends if number in around)
    template = f"left({taken}, length({taken}){breaks})" if breaks else taken
    return sql(STRING, template, text, string(regex.re2), cluster=PORTED), _split_a_break(text, regex)


def _every(text: Value, regex: Regex, group: Value) -> _Native:
    """Right after another match, Java counts an empty one and RE2 does not."""
    if (number := _number_of(group, regex)) is None or regex.may_match_nothing:
        return None
    found = _all_of_group(text, regex, number)
    return mapped(found, lambda one: coalesce(one, string(""))) if number else found, _lost_a_break(
        text, regex, [number]
    )


def _split(text: Value, regex: Regex, limit: Value) -> _Native:
    if not isinstance(most := known(limit), int):
        return None
    if not regex.tokens and most <= 0:
        return sql(
            _TEXTS,
            "CASE WHEN a = '' THEN [''] ELSE string_split(a, '') END",
            text,
            cluster="split(CAST(a AS STRING), '')",
        ), []
    # DuckDB searches the rest of the text as though it began there.
    if regex.may_match_nothing or regex.repeats_nothing or not {"^", r"\A", r"\b", r"\B"}.isdisjoint(regex.tokens):
        return None
    parts = sql(_TEXTS, "regexp_split_to_array(a, b)", text, string(regex.re2), cluster=PORTED)
    if not (separator := plain_text("".join(regex.tokens))):
        return None if most > 0 else (parts, _took_a_break(text, regex))
    parts = either(sql(_TEXTS, "string_split(a, b)", text, string(separator)), parts)
    if most <= 0:
        return parts, []
    duckdb = f"CASE WHEN len(a) > {most} THEN a[:{most - 1}] || [array_to_string(a[{most}:], b)] ELSE a END"
    rest = f"array(array_join(slice(a, {most}, size(a)), b))"
    cluster = f"CASE WHEN size(a) > {most} THEN concat(slice(a, 1, {most - 1}), {rest}) ELSE a END"
    return sql(_TEXTS, duckdb, parts, string(separator), cluster=cluster), []


def _replaced(text: Value, regex: Regex, replacement: Value, start: Value) -> _Native:
    written, groups, doubts = known(replacement), list[int](), list[Value]()
    if regex.repeats_nothing or (regex.may_match_nothing and written != ""):
        return None
    if isinstance(written, str):
        openings = enumerate(filter(is_capturing, regex.tokens), 1)
        names = tuple((opening[3:-1], number) for number, opening in openings)
        pieces = java_matching.replacement_pieces(written, len(regex.groups) - 1, names)
        groups = [regex.groups[one] for one in pieces if isinstance(one, int)]
        parts = (one.replace("\\", "\\\\") if isinstance(one, str) else f"\\{regex.groups[one]}" for one in pieces)
        replacement = string("".join(parts))
    else:
        doubts.append(_has(replacement, r"[$\\]"))
    if max([0, *groups, *dict(regex.ends)]) > _MOST_GROUPS:
        return None
    breaks = "".join(f"\\{end}" for end, _ in regex.ends)
    skipped = int(str(known(start))) - 1
    rest = sql(STRING, f"substr(a, {skipped + 1})", text, cluster=SAME) if skipped else text
    value = sql(
        STRING, f"regexp_replace(a, b, c || '{breaks}', 'g')", rest, string(regex.re2), replacement, cluster=PORTED
    )
    if skipped:
        value = sql(
            STRING,
            f"CASE WHEN length(a) > {skipped} THEN left(a, {skipped}) || b ELSE a END",
            text,
            value,
            cluster=SAME,
        )
    if regex.may_match_nothing:
        doubts.append(_has(text, _ASTRAL))
    return value, [*doubts, *_lost_a_break(rest, regex, groups)]


for _signature, _type, _compute, _native in (
    ("rlike regexp regexp_like(STRING, STRING)", BOOLEAN, java_matching.is_found, _is_found),
    ("regexp_extract(STRING, STRING, INT = 1)", STRING, java_matching.first, _first),
    ("regexp_extract_all(STRING, STRING, INT = 1)", _TEXTS, java_matching.every, _every),
    ("split(STRING, STRING, INT = -1)", _TEXTS, java_matching.split, _split),
):
    REGEXES.built(_signature, traits="regex")(partial(_matching, _type, _compute, _native))
REGEXES.spelled("regexp_substr(STRING, STRING)", "nullif(regexp_extract(a, b, 0), '')", traits="regex")
REGEXES.spelled("regexp_count(STRING, STRING)", "size(regexp_extract_all(a, b, 0))", traits="regex")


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
