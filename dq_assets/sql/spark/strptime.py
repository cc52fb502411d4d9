"""DuckDB's `try_strptime`, from regexes. Spark's own parser is stricter in places, and Sail's is another again."""

import re
from itertools import count

from dq_assets.sql.spark.quoting import let, text
from dq_assets.sql.spark.regexes import extracted, matches

MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_FORMS = {
    **dict.fromkeys("ymdHIMS", r"\d\d?"),
    "Y": r"\d{1,4}",
    "j": r"\d{1,3}",
    "f": r"\d{1,6}",
    "n": r"\d{1,9}",
    "B": "|".join(MONTHS.split()),
    "b": "|".join(name[:3] for name in MONTHS.split()),
    "A": "|".join(_DAYS.split()),
    "a": "|".join(name[:3] for name in _DAYS.split()),
    "p": "[ap]m",
    "z": r"[+-]\d\d(?::?\d\d)?|z",
}
_WIDTHS = {"Y": 4, "j": 3, "b": 3, "a": 3, "%": 1}


def read_by_pattern(value: str, pattern: str) -> str:
    """A TIMESTAMP if the pattern has an offset, and else a TIMESTAMP_NTZ. NULL where the text does not fit."""
    groups, numbers, regex = dict[str, int](), count(1), ""
    for token in re.findall(r"%-?.|\s+|.", pattern, re.DOTALL):
        if token[0] == "%" and token[-1] in _FORMS:
            groups[token[-1]] = next(numbers)
            regex += f"({_FORMS[token[-1]]})"
        else:
            regex += r"\s+" if token.isspace() else f"\\x{{{ord(token[-1]):x}}}"
    letters = "(?i:{})"
    for form in (_FORMS[code] for code in "BbAapz"):
        regex = regex.replace(f"({form})", f"({letters.format(form)})")
    whole = rf"^\s*{regex}\s*$"

    def read(x: str) -> str:
        parts = {code: f"lower({extracted(x, whole, group)})" for code, group in groups.items()}
        to = "TIMESTAMP" if "z" in parts else "TIMESTAMP_NTZ"
        iso = f"{_day(parts)} || ' ' || {_clock(parts)}"
        return f"CASE WHEN {matches(x, whole)} THEN try_cast({iso} AS {to}) END"

    return let(value, read)


def width_of(pattern: str) -> int:
    """Of any moment that is written by a pattern whose fields all have one width."""
    return sum(_WIDTHS.get(token[1], 2) if len(token) > 1 else 1 for token in re.findall(r"%.|.", pattern, re.DOTALL))


def _day(parts: dict[str, str]) -> str:
    if "y" in parts:
        short = f"lpad({parts['y']}, 2, '0')"
        year = f"CASE WHEN {short} < '69' THEN '20' ELSE '19' END || {short}"
    else:
        year = f"lpad({parts['Y']}, 4, '0')" if "Y" in parts else "'1900'"
    if "j" in parts:
        day = f"CAST(date_add(try_cast({year} || '-01-01' AS DATE), try_cast({parts['j']} AS INT) - 1) AS STRING)"
        return f"CASE WHEN left({day}, 4) = {year} THEN {day} END"
    month = parts.get("m", "'1'")
    if name := parts.get("b") or parts.get("B"):
        known = ", ".join(text(one[:3]) for one in MONTHS.split())
        month = f"CAST(array_position(array({known}), left({name}, 3)) AS STRING)"
    return f"{year} || '-' || lpad({month}, 2, '0') || '-' || lpad({parts.get('d', text('1'))}, 2, '0')"


def _clock(parts: dict[str, str]) -> str:
    hour = parts.get("H", "'0'")
    if "I" in parts:
        given, later = f"try_cast({parts['I']} AS INT)", f"CASE {parts.get('p', text(''))} WHEN 'pm' THEN 12 ELSE 0 END"
        hour = f"CASE WHEN {given} BETWEEN 1 AND 12 THEN CAST({given} % 12 + {later} AS STRING) END"
    fields = [f"lpad({one}, 2, '0')" for one in (hour, parts.get("M", "'0'"), parts.get("S", "'0'"))]
    is_sound = " AND ".join(f"{one} < '{most}'" for one, most in zip(fields, (24, 60, 60), strict=True))
    clock = " || ':' || ".join(fields)
    if fraction := parts.get("f") or parts.get("n"):
        clock += f" || '.' || left({fraction}, 6)"
    if "z" in parts:
        shift = f"rpad(replace(replace({parts['z']}, 'z', '+'), ':', ''), 5, '0')"
        clock += f" || left({shift}, 3) || ':' || substr({shift}, 4)"
    return f"CASE WHEN {is_sound} THEN {clock} END"
