"""Numbers to text and back, where Spark, Sail and DuckDB each have their own way."""

from dq_assets.sql.spark.quoting import let, text
from dq_assets.sql.spark.regexes import extracted, matches, replaced

_SCIENTIFIC = r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d{1,3}"


def trimmed(value: str) -> str:
    return f"btrim({value}, {text(' ' + ''.join(map(chr, range(9, 14))))})"


def read_decimal(value: str, to: str) -> str:
    """Text as a decimal, rounded half away from zero, or NULL. Sail reads no exponent."""

    def read(x: str) -> str:
        has_exponent = f"contains({x}, 'e') OR contains({x}, 'E')"
        written = f"CASE WHEN {matches(x, _SCIENTIFIC)} THEN {_without_exponent(x)} END"
        return f"try_cast(CASE WHEN {has_exponent} THEN {written} ELSE {x} END AS {to})"

    return let(trimmed(value), read)


def as_java_prints(value: str) -> str:
    def printed(x: str) -> str:
        figures = _figures(x)
        fraction = f"coalesce(nullif(substr({figures}, 2), ''), '0')"
        return (
            f"CASE WHEN isnan({x}) THEN 'NaN' WHEN {x} = 0 OR (abs({x}) >= 1e-3 AND abs({x}) < 1e7) "
            f"THEN CAST({x} AS STRING) ELSE {_sign(x)} || CASE WHEN {is_infinite(x)} THEN 'Infinity' "
            f"ELSE left({figures}, 1) || '.' || {fraction} || 'E' || CAST({_magnitude(x)} AS STRING) END END"
        )

    return let(value, printed)


def as_duckdb_prints(value: str) -> str:
    def printed(x: str) -> str:
        figures, power = _figures(x), _magnitude(x)
        mantissa = f"left({figures}, 1) || CASE WHEN length({figures}) > 1 THEN '.' ELSE '' END || substr({figures}, 2)"
        exponent = f"CASE WHEN abs({power}) < 10 THEN '0' ELSE '' END || CAST(abs({power}) AS STRING)"
        fixed = (
            f"CASE WHEN {power} < 0 THEN '0.000' || {figures} ELSE rpad({figures}, {power} + 1, '0') || '.' || "
            f"coalesce(nullif(substr({figures}, {power} + 2), ''), '0') END"
        )
        return (
            f"CASE WHEN isnan({x}) THEN 'nan' WHEN {x} = 0 OR (abs({x}) >= 1e-3 AND abs({x}) < 1e7) "
            f"THEN CAST({x} AS STRING) ELSE {_sign(x)} || CASE WHEN {is_infinite(x)} THEN 'inf' "
            f"WHEN {power} BETWEEN -4 AND 15 THEN {fixed} "
            f"ELSE {mantissa} || CASE WHEN {power} < 0 THEN 'e-' ELSE 'e+' END || {exponent} END END"
        )

    return let(value, printed)


def is_infinite(value: str) -> str:
    return f"(abs({value}) = CAST('Infinity' AS DOUBLE))"


def is_finite(value: str) -> str:
    """NaN is above every number."""
    return f"(abs({value}) < CAST('Infinity' AS DOUBLE))"


def _sign(number: str) -> str:
    return f"CASE WHEN {number} < 0 THEN '-' ELSE '' END"


def _figures(number: str) -> str:
    return f"btrim({_digits(f'CAST({number} AS STRING)')}, '0')"


def _magnitude(number: str) -> str:
    """The power of ten of its first figure."""
    written = f"CAST({number} AS STRING)"
    return f"({_point(written)} - 1 - length({extracted(_digits(written), '^0*')}))"


def _digits(written: str) -> str:
    return replaced(written, r"[eE].*|\D", "")


def _point(written: str) -> str:
    """How many of its digits come before the decimal point."""
    exponent = f"coalesce(try_cast({extracted(written, '[eE]([+-]?[0-9]+)', 1)} AS INT), 0)"
    return f"(length({extracted(written, '^[+-]?([0-9]*)', 1)}) + {exponent})"


def _without_exponent(written: str) -> str:
    digits, point = _digits(written), _point(written)
    padded = f"repeat('0', greatest(-{point}, 0)) || {digits} || repeat('0', greatest({point}, 0))"
    pointed = f"'0' || left({padded}, greatest({point}, 0)) || '.' || substr({padded}, greatest({point}, 0) + 1, 39)"
    return f"CASE WHEN startswith({written}, '-') THEN '-' ELSE '' END || {pointed}"


def read_boolean(value: str) -> str:
    def read(x: str) -> str:
        true, false = f"{x} IN ('true', 't', 'yes', 'y', '1')", f"{x} IN ('false', 'f', 'no', 'n', '0')"
        return f"CASE WHEN {true} THEN true WHEN {false} THEN false END"

    return let(f"lower({value})", read)


def plain_nan(number: str, kind: str = "DOUBLE") -> str:
    """In Sail a NaN that was computed may have a sign, and is then below every number."""
    return f"nanvl({number}, CAST('NaN' AS {kind}))"
