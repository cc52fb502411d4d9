"""How alike two texts are, and what else looks at their letters and words."""

import re
from itertools import groupby

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.duckdb.python_regex import in_halves
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family, call
from dq_assets.sql.lineage.untyped_text import written
from dq_assets.sql.typed.constructors import PORTED, SAME, case, either, joined, null, once, sql, string
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, STRING, VOID
from dq_assets.sql.typed.values import Value

WORDS = Family()
_SOUNDS = {
    letter: str(sound)
    for sound, letters in enumerate(("BFPV", "CGJKQSXZ", "DT", "L", "MN", "R"), 1)
    for letter in letters + letters.lower()
}
_KINDS = {"A": r"\p{Lu}", "a": r"\p{Ll}", "0": r"\p{Nd}", "-": r"[^\p{Lu}\p{Ll}\p{Nd}]"}
"""The characters that `mask` tells apart, by one of each."""
_LETTER = "A-Za-zÀ-ÖØ-öø-ɏ"
_WORD = rf"[{_LETTER}]+(?:['-][{_LETTER}]+)*|[0-9]+"
_PROSE = re.compile(rf" *(?:(?:{_WORD})(?:[,;:]?(?: +|\Z)|[.!?]+(?: (?=[{_LETTER}])|\Z)))*")


@WORDS.built("levenshtein(STRING, STRING)")
def _levenshtein(first: Value, second: Value) -> Value:
    """DuckDB counts bytes."""

    def build(*pair: Value) -> Value:
        is_ascii = sql(BOOLEAN, "strlen(a) + strlen(b) = length(a) + length(b)", *pair)
        native = sql(INT, "levenshtein(a, b)", *pair, cluster=SAME)
        return either(case(is_ascii, native, in_python(INT, _edits, *pair, fails=None)), native)

    return once(build, first, second)


@WORDS.built("levenshtein(STRING, STRING, INT)")
def _levenshtein_up_to(first: Value, second: Value, most: Value) -> Value:
    """In Spark a threshold that is NULL in a row counts as 0."""
    within = "CASE WHEN a > coalesce(b, 0) THEN -1 ELSE a END"
    return null(INT) if most.is_null else sql(INT, within, _levenshtein(first, second), most, cluster=SAME)


def _edits(first: str, second: str) -> int:
    costs = list(range(len(second) + 1))
    for count, letter in enumerate(first, 1):
        before, costs = costs, [count]
        for at, other in enumerate(second):
            costs.append(min(costs[at] + 1, before[at + 1] + 1, before[at] + (letter != other)))
    return costs[-1]


@WORDS.python("jaro_winkler_similarity(STRING, STRING) DOUBLE")
def _jaro_winkler(first: str, second: str) -> float:
    if first == second:
        return 1.0
    short, long = sorted([in_halves(first), in_halves(second)], key=len)
    reach, paired = max(len(long) // 2 - 1, 0), dict[int, str]()
    for at, letter in enumerate(short):
        near = range(max(at - reach, 0), min(at + reach + 1, len(long)))
        if (place := next((one for one in near if long[one] == letter and one not in paired), None)) is not None:
            paired[place] = letter
    if not (count := len(paired)):
        return 0.0
    swaps = sum(long[place] != letter for place, letter in zip(sorted(paired), paired.values(), strict=True)) / 2
    jaro = (count / len(short) + count / len(long) + (count - swaps) / count) / 3
    return jaro + 0.1 * sum(long.startswith(short[:end]) for end in range(1, min(len(short), 4) + 1)) * (1 - jaro)


@WORDS.python("soundex(STRING) STRING")
def _soundex(text: str) -> str:
    if not re.match("[A-Za-z]", text):
        return text
    sounds = [_SOUNDS.get(letter, "") for letter in text[0] + re.sub("[HWhw]", "", text[1:])]
    return (text[0].upper() + "".join([sound for sound, _ in groupby(sounds)][1:]) + "000")[:4]


@WORDS.python("luhn_check(STRING) BOOLEAN")
def _luhn_check(text: str) -> bool:
    if not text.isdecimal() or max(text) > "\uffff":
        return False
    return not sum(sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(reversed(text))) % 10


@WORDS.built("quote(STRING)")
def _quote(text: Value) -> Value:
    return joined("'", call("replace", text, string("'"), string("\\'")), "'")


@WORDS.built(
    "mask(str: ANY, upperChar: const STRING = 'X', lowerChar: const STRING = 'x', digitChar: const STRING = 'n', "
    "otherChar: const STRING = NULL)"
)
def _mask(text: Value, *masks: str | None) -> Value:
    """Each kind first becomes one of its own, so that no mask is masked again."""
    if written(text).type not in (STRING, VOID):
        raise Invalid(f"masks a {text.type}. Cast it to STRING.")
    if any(one is not None and len(in_halves(one)) != 1 for one in masks):
        raise Invalid("gives mask a text that is not one character. Give one, or NULL to keep that kind.")
    text, given = cast(text, STRING), {kind: one for kind, one in zip(_KINDS, masks, strict=True) if one}
    for kind in given:
        text = sql(STRING, f"regexp_replace(a, b, '{kind}', 'g')", text, string(_KINDS[kind]), cluster=PORTED)
    return call("translate", text, string("".join(given)), string("".join(given.values())))


@WORDS.python(
    "sentences(STRING, STRING = '', STRING = '') ARRAY<ARRAY<STRING>>", takes_nulls=True, fails="is not plain prose"
)
def _sentences(text: str | None, language: str | None, country: str | None) -> list[list[str]] | None:
    """Java has many more rules for where words and sentences end. Text that would need them is an error."""
    if text is None:
        return None
    if not _PROSE.fullmatch(text):
        raise ValueError(
            f"{text} has more than plain words, spaces and stops, which sentences cannot divide. Use split"
        )
    words = [list[str]()]
    for word, stops, following in re.findall(rf"({_WORD})([.!?]*)(?= ?(.?))", text):
        words[-1].append(word)
        words += [[]] if following and (stops.strip(".") or (stops and not following.islower())) else []
    return words if text else []
