"""Numbers and booleans from text and to text, as Spark and Java read and print them."""

import re
import unicodedata
from array import array
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cache

from dq_assets.sql.duckdb.python_calls import python_template
from dq_assets.sql.lineage.untyped_text import is_whole
from dq_assets.sql.spark import numbers
from dq_assets.sql.spark.decimals import opaque
from dq_assets.sql.spark.quoting import let, text
from dq_assets.sql.spark.regexes import matches, replaced
from dq_assets.sql.typed.constructors import sql
from dq_assets.sql.typed.datatypes import BOOLEAN, FLOAT, MOST_DIGITS, STRING, Type
from dq_assets.sql.typed.values import Value

_SPACE = "[[:space:]]*"
_PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)"
_SCIENTIFIC = rf"{_PLAIN}([eE][+-]?\d+)?"
NUMBER = f"regexp_full_match(a, '(?i){_SPACE}({_SCIENTIFIC}|[+-]?(inf|infinity|nan)){_SPACE}')"
_FLOAT = f"{_SCIENTIFIC}[dDfF]?|[+-]?([iI][nN][fF]([iI][nN][iI][tT][yY])?|NaN)|[nN][aA][nN]"
_HEXADECIMAL = r"[+-]?0[xX]([0-9a-fA-F]+\.?[0-9a-fA-F]*|\.[0-9a-fA-F]+)[pP][+-]?\d+[dDfF]?"
_BLANKS = "".join(map(chr, range(33)))
"""Java trims control characters along with spaces. Spark's own reader of integers and booleans also trims DEL."""

SIGN = "CASE WHEN a < 0 THEN '-' ELSE '' END"
_WRITTEN = "CAST(abs(a) AS VARCHAR)"
_FIGURES = rf"trim(regexp_replace({_WRITTEN}, 'e.*|\.', '', 'g'), '0')"
_EXPONENT = (
    f"coalesce(TRY_CAST(split_part({_WRITTEN}, 'e', 2) AS INT), "
    f"CASE WHEN abs(a) < 1 THEN -4 ELSE instr({_WRITTEN}, '.') - 2 END)"
)
_AS_JAVA_PRINTS = (
    "CASE WHEN a = 0 OR (abs(a) >= 1e-3 AND abs(a) < 1e7) THEN CAST(a AS VARCHAR) WHEN isnan(a) THEN 'NaN' "
    "WHEN isinf(a) THEN replace(CAST(a AS VARCHAR), 'inf', 'Infinity') "
    f"ELSE {SIGN} || left({_FIGURES}, 1) || '.' || "
    f"coalesce(nullif(substr({_FIGURES}, 2), ''), '0') || 'E' || {_EXPONENT} END"
)
_ENDS_IN_A_HALF = (
    rf"abs(a) < 1e7 AND regexp_full_match({_WRITTEN}, '[\d.]{{8,}}5') AND CAST({_WRITTEN} AS DOUBLE) = abs(a)"
)


def printed(value: Value) -> Value:
    source = value.type
    if source.is_float:
        is_long, (digits, there) = long_whole(source)
        choice = f"CASE WHEN {is_long} THEN {SIGN} || {{}} || 'E' || CAST(length({{}}) - 1 AS STRING) ELSE {{}} END"
        figures, pointed = r"^(\d)(\d\d*?)0*$", r"\1.\2"
        templates = [
            choice.format(f"regexp_replace({digits}, '{figures}', '{pointed}')", digits, _AS_JAVA_PRINTS),
            choice.format(replaced(there, figures, pointed), there, numbers.as_java_prints("a")),
        ]
        if source == FLOAT:
            shorter = python_template(STRING, _without_last_five, value)
            templates[0] = f"CASE WHEN {_ENDS_IN_A_HALF} THEN {shorter} ELSE {templates[0]} END"
        if is_whole(value):
            whole = "CASE WHEN abs(a) < 9e18 AND a % 1 = 0 THEN CAST(CAST(a AS BIGINT) AS STRING) ELSE {} END"
            templates = [whole.format(one) for one in templates]
        return sql(STRING, templates[0], value, cluster=templates[1])
    # DuckDB prints no zero before the point if the type has no digit there.
    lacks_zero = source.is_decimal and source.precision == source.scale
    on_duckdb = "replace(CAST(a AS VARCHAR), '.', '0.')" if lacks_zero else "a"
    return sql(STRING, on_duckdb, value, cluster="CAST(a AS STRING)")


def _without_last_five(number: float) -> str:
    """DuckDB prints a float in full if it is halfway between two shorter numbers. Java takes the even one."""
    exact = Decimal(number)
    shorter = round(exact, -int(exact.as_tuple().exponent) - 1)
    return f"{shorter if array('f', [float(shorter)])[0] == number else exact:f}"


def long_whole(source: Type) -> tuple[str, list[str]]:
    """A test that a is a BIGINT with more bits than its type keeps, and the digits of its size, for each engine.

    Java 17 prints more of those than the fewest that tell it apart: all but the ones below a quarter of its last bit.
    """
    bits, size = 24 if source == FLOAT else 53, "CAST(abs(a) AS BIGINT)"
    unit = f"CAST(pow(1e1, floor(greatest(length(bin({size})) - {bits + 2}, 0) * 30103e-5)) AS BIGINT)"
    digits = [f"CAST(({size} + {unit} {div} 2) {div} {unit} * {unit} AS STRING)" for div in ("//", "DIV")]
    return f"abs(a) >= {2**bits}e0 AND abs(a) < {2**63}e0", digits


def read(value: Value, to: Type) -> Value:
    """NULL where it is no such value. DuckDB reads more forms than Spark does, so a regex comes first."""
    blanks = r"[\x00-\x20\x7f]" if to.is_integer or to == BOOLEAN else r"[\x00-\x20]"
    bare = f"regexp_replace(a, '^{blanks}+|{blanks}+$', '', 'g')"
    there = replaced("a", f"^{blanks}+|{blanks}+$", "")

    def where(form: str, result: str, padded: bool = True) -> str:
        return f"WHEN regexp_full_match(a, '{f'{blanks}*({form}){blanks}*' if padded else form}') THEN {result}"

    if to == BOOLEAN:
        on_duckdb = f"coalesce(TRY_CAST(a AS BOOLEAN), TRY_CAST({bare} AS BOOLEAN))"
        return sql(to, on_duckdb, value, cluster=numbers.read_boolean(there))
    usual = where(
        r"[+-]?\d+" if to.is_integer else _SCIENTIFIC if to.is_float else _PLAIN, f"TRY_CAST(a AS {to})", False
    )
    if to.is_integer:
        others = where(r"[+-]?\d+", f"TRY_CAST({bare} AS {to})")
        on_cluster = (
            f"""CASE WHEN {matches("a", f"{blanks}*[+-]?[0-9]+{blanks}*")} THEN try_cast({there} AS {to}) END"""
        )
        return sql(to, f"CASE {usual} {others} END", value, cluster=on_cluster)
    rare = python_template(to, _Reader(to), value)
    if to.is_float:
        suffix = r"([\d.])[dDfF]$|^[+-](NaN)"
        number = rf"TRY_CAST(regexp_replace({bare}, '{suffix}', '\1\2') AS {to})"
        others = f"{where(_FLOAT, number)} {where(_HEXADECIMAL, rare)}"
        number = replaced(there, suffix, r"\1\2")
        on_cluster = f"CASE WHEN {matches('a', f'{blanks}*({_FLOAT}){blanks}*')} THEN try_cast({number} AS {to}) END"
    else:
        # DuckDB fails on some exponents, and Java knows the digits of every script.
        any_digits = _SCIENTIFIC.replace(r"\d", r"\p{Nd}")
        others = f"{where(_PLAIN, f'TRY_CAST({bare} AS {to})')} {where(any_digits, rare)}"
        on_cluster = opaque(let(f"translate({there}, {_digits()})", lambda x: _decimal_on_cluster(x, to)))
    return sql(to, f"CASE {usual} {others} END", value, cluster=on_cluster)


def _decimal_on_cluster(written: str, to: Type) -> str:
    return f"CASE WHEN {matches(written, _SCIENTIFIC)} THEN {numbers.read_decimal(written, str(to))} END"


@cache
def _digits() -> str:
    """The arguments with which `translate` makes ASCII digits of all that Java knows."""
    others = re.findall(r"\d", "".join(map(chr, range(0x80, 0x10000))))
    return f"{text(''.join(others))}, '{''.join(str(unicodedata.digit(one)) for one in others)}'"


@dataclass(frozen=True)
class _Reader:
    to: Type

    def __call__(self, written: str) -> float | Decimal | None:
        written = written.strip(_BLANKS)
        try:
            if self.to.is_float:
                return float.fromhex(written.rstrip("dDfF"))
            number = Decimal(written)
            if (number and number.adjusted() >= MOST_DIGITS) or max(written) > "\uffff":
                return None
            number = number.quantize(Decimal(f"1e-{self.to.scale}"), "ROUND_HALF_UP", Context(self.to.precision))
        except OverflowError:
            return float("-inf" if written.startswith("-") else "inf")
        except ArithmeticError:
            return None
        return number
