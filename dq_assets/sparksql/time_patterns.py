"""Spark's date patterns, such as dd/MM/yyyy, for reading text and for writing it."""

import re

from dq_assets.sparksql.quoting import text

_ONE_OR_TWO, _TWO = r"\d\d?", r"\d\d"
_FIELDS = {
    **dict.fromkeys(("y", "yyy", "yyyy"), ("%Y", r"\d{4}")),
    "yy": ("%y", _TWO),
    **{letter: (f"%-{code}", _ONE_OR_TWO) for letter, code in zip("MdHhms", "mdHIMS", strict=True)},
    **{letter * 2: (f"%{code}", _TWO) for letter, code in zip("MdHhms", "mdHIMS", strict=True)},
    **{"S" * places: ("%n", rf"\d{{1,{places}}}") for places in range(1, 10)},
    **{"E" * count: ("%a", "[a-z]{3}") for count in (1, 2, 3)},
    "EEEE": ("%A", "[a-z]+day"),
    "MMM": ("%b", "[a-z]{3}"),
    "MMMM": ("%B", "(?:[a-z]{4,}|may)"),
    "D": ("%-j", r"\d{1,3}"),
    "DDD": ("%j", r"\d{3}"),
    "a": ("%p", "[ap]m"),
}
"""For each run of letters, its strftime code and the text that Spark accepts for it."""
_OFFSETS = {
    "X": ("%z", r"(?:Z|[+-]\d\d(?:\d\d)?)"),
    "XX": ("%z", r"(?:Z|[+-]\d{4})"),
    "XXX": ("%z", r"(?:Z|[+-]\d\d:\d\d)"),
    "Z": ("%z", r"[+-]\d{4}"),
}
_TOKEN = re.compile(r"'(?:[^']|'')+'|''|([A-Za-z])\1*|.", re.DOTALL)


class PatternError(ValueError):
    """Its text is the part of the pattern that is not supported."""


def writer(pattern: str) -> str:
    """DuckDB SQL that writes the timestamp x."""
    parts, codes = [], ""
    for token, code, _ in _pieces(pattern, _FIELDS):
        if code == "%n":
            parts += [f"strftime(x, {text(codes)})"] * bool(codes) + [f"rpad(strftime(x, '%f'), {len(token)}, '0')"]
        codes = "" if code == "%n" else codes + code
    return " || ".join([*parts, f"strftime(x, {text(codes)})"] if codes else parts) or "left(CAST(x AS VARCHAR), 0)"


def reader(pattern: str, lenient: bool) -> str:
    """DuckDB SQL that reads the text x as a timestamp. Where it does not fit, that raises, or is NULL if `lenient`."""
    pieces = _pieces(pattern, _FIELDS | _OFFSETS)
    codes = [code for _, code, _ in pieces]
    value, layout = "regexp_replace(x, '[zZ]$', '+00')" if codes[-1:] == ["%z"] else "x", "".join(codes)
    if not {"%Y", "%y"} & set(codes):
        value, layout = f"'1970 ' || {value}", f"%Y {layout}"
    if {"%I", "%-I"} & set(codes) and "%p" not in codes:
        value, layout = f"{value} || ' AM'", f"{layout} %p"
    read = f"{'try_' * lenient}strptime({value}, {text(layout)})"
    if "%y" in codes:
        read = f"{read} + to_years(CASE WHEN year({read}) < 2000 THEN 100 ELSE 0 END)"
    # DuckDB would also take spaces, fewer digits, and words such as "epoch".
    fits = f"regexp_full_match(x, {text('(?i)' + ''.join(form for _, _, form in pieces))})"
    otherwise = "END"
    return f"CASE WHEN {fits} THEN CAST({read} AS TIMESTAMPTZ) {otherwise}"


def _pieces(pattern: str, fields: dict[str, tuple[str, str]]) -> list[tuple[str, str, str]]:
    pieces = []
    for match in _TOKEN.finditer(pattern):
        token = match[0]
        if token in fields:
            pieces.append((token, *fields[token]))
        elif match[1] or token in "'[]{}#":
            raise PatternError(token)
        else:
            literal = (token[1:-1].replace("''", "'") or "'") if len(token) > 1 else token
            pieces.append((token, literal.replace("%", "%%"), "".join(f"\\x{{{ord(one):x}}}" for one in literal)))
    return pieces
