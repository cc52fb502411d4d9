"""Capital and small letters. DuckDB changes a letter for a letter, where Spark has all of Unicode's rules."""

from functools import cache

from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.typed.constructors import case, once, sql, string
from dq_assets.sql.typed.datatypes import BOOLEAN, STRING
from dq_assets.sql.typed.values import Value

CASES = Family()
CASES.built("collation(STRING)")(lambda _: string("SYSTEM.BUILTIN.UTF8_BINARY"))

_CASED = r"\p{Lu}\p{Ll}\p{Lt}ªºⅠ-ⅿⒶ-ⓩ"
_PASSED_OVER = r"\p{Mn}\p{Me}\p{Cf}\p{Lm}\p{Sk}\x27.:\xb7\x{387}\x{2018}\x{2019}\x{2024}\x{2027}"
_FINAL_SIGMA = rf"([{_CASED}][{_PASSED_OVER}]*)\x{{3a3}}([{_PASSED_OVER}]*(?:[^{_CASED}{_PASSED_OVER}]|$))"


@CASES.built("lower lcase(STRING)")
def lower(text: Value) -> Value:
    """The dotted I keeps its dot, and a sigma that ends a word has a form of its own."""
    sigmas = r"CASE WHEN contains(a, chr(931)) THEN regexp_replace(a, b, '\1' || chr(962) || '\2', 'g') ELSE a END"
    duckdb = f"lower(CASE WHEN strlen(a) = length(a) THEN a ELSE replace({sigmas}, chr(304), 'i' || chr(775)) END)"
    return sql(STRING, duckdb, text, string(_FINAL_SIGMA), cluster="lower(a)", is_typed=True)


@CASES.built("upper ucase(STRING)")
def _upper(text: Value) -> Value:
    """The capital of some letters is several, as that of ß is."""
    each = "coalesce(string_split(c, ',')[instr(b, _dq_v)], _dq_v)"
    duckdb = (
        "upper(CASE WHEN strlen(a) = length(a) THEN a WHEN regexp_matches(a, '[' || b[2:] || ']') "
        f"THEN array_to_string(list_transform(string_split(a, ''), lambda _dq_v: {each}), '') "
        "ELSE replace(a, chr(223), 'SS') END)"
    )
    letters = _with_long_capitals()
    return sql(
        STRING,
        duckdb,
        text,
        string(letters),
        string(",".join(letters).upper()),
        cluster="upper(a)",
        is_typed=True,
    )


@cache
def _with_long_capitals() -> str:
    return "".join(one for one in map(chr, (*range(0x2000), *range(0xFB00, 0xFB18))) if one.upper()[1:])


@CASES.built("initcap(STRING)")
def _initcap(text: Value) -> Value:
    """Only a space starts a word."""
    words = "list_transform(string_split(a, ' '), lambda _dq_v: upper(left(_dq_v, 1)) || lower(substr(_dq_v, 2)))"

    def build(x: Value) -> Value:
        is_rare = sql(BOOLEAN, r"regexp_matches(a, '[^\x00-\x{12f}]|(^| )\xdf')", x)
        return case(
            is_rare, in_python(STRING, _titled, x, fails=None), sql(STRING, f"array_to_string({words}, ' ')", x)
        )

    return once(build, text)


def _titled(text: str) -> str:
    return " ".join(word[:1].title() + word.lower()[len(word[:1].lower()) :] for word in text.split(" "))
