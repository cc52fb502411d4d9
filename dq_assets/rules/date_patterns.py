"""The patterns of `formats=`: checking them, and reading text by them."""

import re

from dq_assets.sql.duckdb.quoting import text

_COUNTS = {"unix_seconds": 1_000_000, "unix_millis": 1000}
_NAMED = ("excel", *_COUNTS)
_LETTERS = {
    "%Y": ("yyyy", "YYYY", "y"),
    "%y": ("yy", "YY"),
    "%B": ("MMMM",),
    "%b": ("MMM",),
    "%m": ("MM", "M"),
    "%d": ("dd", "d", "DD"),
    "%A": ("EEEE",),
    "%a": ("EEE", "E"),
    "%H": ("HH", "H"),
    "%I": ("hh", "h"),
    "%M": ("mm", "m"),
    "%S": ("ss", "s"),
    "%f": tuple("S" * count for count in range(1, 7)),
    "%p": ("a",),
    "%z": ("XXX", "XX", "X", "Z"),
    "T": ("T",),
}
_DIRECTIVES = {letters: directive for directive, spellings in _LETTERS.items() for letters in spellings}
_AS_ISO = "'%Y-%m-%d %H:%M:%S.%f'"


def read_pattern(written: str) -> str:
    """A Spark or strptime pattern as strptime has it. Raises `ValueError`, saying what it should be."""
    if written in _NAMED:
        return written
    pattern = written.replace("%-", "%") if "%" in written else re.sub(r"'([^']*)'|([A-Za-z])\2*", _directive, written)
    used = re.findall(r"%.?", pattern)
    if unknown := [one for one in used if one not in (*_LETTERS, "%j", "%%")]:
        raise ValueError(f'should not have "{unknown[0]}"')
    has_month = {"%m", "%b", "%B", "%j"} & set(used)
    if not {"%Y", "%y"} & set(used) or not has_month:
        raise ValueError('should have a year and a month, as "dd/MM/yyyy" has (mm is minutes)')
    if ("%I" in used) != ("%p" in used):
        raise ValueError("should have either HH, or hh with a for AM and PM")
    return pattern


def parse_sql(value: str, pattern: str) -> str:
    """SQL for the ISO 8601 text of a value that fits the pattern, or else NULL."""
    if pattern == "excel":
        # A serial's fraction is good to a millisecond at best. Before March 1900 Excel's calendar is wrong.
        count = f"CASE WHEN regexp_full_match({value}, '\\d{{2,7}}(\\.\\d+)?') THEN TRY_CAST({value} AS DOUBLE) END"
        moment = f"epoch_ms(CAST(round(({count} - 25569) * 86400000) AS BIGINT))"
        return f"CASE WHEN {count} BETWEEN 61 AND 2958465 THEN strftime({moment}, {_AS_ISO}) END"
    if unit := _COUNTS.get(pattern):
        digits, places = (10, 6) if unit > 1000 else (13, 3)
        moment = f"make_timestamp(CAST(TRY_CAST({value} AS DECIMAL(24, 6)) * {unit} AS BIGINT))"
        form = f"-?\\d{{1,{digits}}}(\\.\\d{{1,{places}}})?"
        return f"CASE WHEN regexp_full_match({value}, '{form}') THEN strftime({moment}, {_AS_ISO}) || 'Z' END"
    moment, zone = f"try_strptime({value}, {text(pattern)})", ""
    if "%z" in pattern:
        moment, zone = f"timezone('UTC', {moment})", " || 'Z'"
    # DuckDB takes "25" for the year 25, and words such as "epoch" for any pattern.
    is_sound = f"regexp_matches({value}, '\\d') AND year({moment}) >= 1000"
    if re.search("%[ymdHIMS]%[YymdHIMS]|%Y%[md]", pattern) and not re.search("%[fzBA]", pattern):
        # With nothing between them, fields need all their digits: 2025111 is two dates.
        is_sound += f" AND length({value}) = length(strftime({moment}, {text(pattern)}))"
    return f"CASE WHEN {is_sound} THEN strftime({moment}, {_AS_ISO}){zone} END"


def _directive(match: re.Match[str]) -> str:
    if match[1] is not None:
        return match[1] or "'"
    if match[0] not in _DIRECTIVES:
        named = ", ".join(f'"{name}"' for name in _NAMED)
        raise ValueError(f'should be a pattern such as "dd/MM/yy", with no "{match[0]}" in it, or one of {named}')
    return _DIRECTIVES[match[0]]
