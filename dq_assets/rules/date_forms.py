"""Dates and times as people write them, normalized in DuckDB SQL as ISO 8601."""

from dataclasses import dataclass

from dq_assets.rules.date_patterns import parse_sql
from dq_assets.rules.inference import AS_SECOND, JUDGED, Sign
from dq_assets.sql.duckdb.quoting import text

_MONTHS = "january february march april may june july august september october november december"
_MONTH = "|".join(["sept", *_MONTHS.split(), *(name[:3] for name in _MONTHS.split())])
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_PART = rf"(\d{{1,4}}|{_MONTH})(?:st|nd|rd|th)?"
_GAP = "(?:[-/]|[.,]{1,2} ?| )"
_CLOCK = r"(?:(?:t|,? (?:at )?)(\d\d?):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([ap])\.?m\.?)?"
_ZONE = r" ?(z|utc|gmt)?([+-]\d\d(?::?\d\d)?)?)?"
_WRITTEN = f"^{_WEEKDAY}{_PART}{_GAP}{_PART}{_GAP}{_PART}{_CLOCK}{_ZONE}$"
_PARTS = "['a', 'b', 'c', 'hour', 'rest', 'half', 'utc', 'shift']"
_SHORT = rf"\d\d?|{_MONTH}"
_WHOLE_DAY = rf"\d{{4}}{_GAP}({_SHORT}){_GAP}\d\d?|({_SHORT})(st|nd|rd|th)?{_GAP}({_SHORT})(st|nd|rd|th)?{_GAP}\d{{4}}"
_IN_PART = rf"\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d|\d\d?[ -]({_MONTH})[ -]\d\d|\d\d?/\d{{4}}|({_MONTH})[ -]\d{{4}}"
MEANT_AS_DATE = rf"(?i)\s*{_WEEKDAY}({_WHOLE_DAY}|{_IN_PART}){_CLOCK}{_ZONE}\s*"
"""Even if it is in doubt, or has a year of two digits or no day and so is not read."""
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?"


@dataclass(frozen=True)
class DateText:
    value: str
    prefix: str
    """Starts the names of its working columns."""
    formats: tuple[str, ...]
    has_time: bool

    def stages(self) -> list[dict[str, str]]:
        """Columns to compute in turn. The last is `sign`. ISO values are done with after the first."""
        v, p = self.value, self.prefix
        tidy = rf"lower(trim(regexp_replace({v}, '[\s\x{{a0}}\x{{202f}}]+', ' ', 'g')))"
        dashed = rf"regexp_replace({tidy}, '^((?:19|20)\d\d)(\d\d)(\d\d)($|[ t])', '\1-\2-\3\4')"
        iso = _ISO if self.has_time else _ISO[: _ISO.index("(")]
        declared = f"coalesce({', '.join(parse_sql(f'trim({v})', one) for one in self.formats)})"
        a, b = f"TRY_CAST({p}parts.a AS INT)", f"TRY_CAST({p}parts.b AS INT)"
        sign = (
            f"CASE WHEN length({p}parts.a) = 4 AND {a} IS NOT NULL AND length({p}parts.c) < 3 THEN 0 "
            f"WHEN NOT regexp_full_match({p}parts.c, '\\d{{4}}') THEN {Sign.UNKNOWN:d} "
            f"WHEN {a} IS NULL OR {b} IS NULL OR {a} = {b} THEN 0 "
            f"WHEN least({a}, {b}) NOT BETWEEN 1 AND 12 OR greatest({a}, {b}) > 31 THEN 0 "
            f"WHEN {a} > 12 THEN {Sign.FIRST:d} WHEN {b} > 12 THEN {Sign.SECOND:d} ELSE {Sign.EITHER:d} END"
        )
        done = f"{p}ready IS NOT NULL OR {v} IS NULL"
        ready = f"CASE WHEN regexp_full_match({v}, '{iso}') THEN {v} END"
        return [
            {f"{p}ready": f"coalesce({declared}, {ready})" if self.formats else ready},
            {f"{p}parts": f"CASE WHEN NOT ({done}) THEN regexp_extract({dashed}, '{_WRITTEN}', {_PARTS}) END"},
            {f"{p}sign": f"CASE WHEN {done} THEN 0 ELSE {Sign.UNUSUAL:d} | {sign} END"},
        ]

    def spelled(self, reading: str) -> str:
        """The ISO text, or NULL if the reading does not allow it."""
        p = self.prefix
        sign, (a, b, c) = f"{p}sign", (f"{p}parts.{name}" for name in "abc")
        by_reading = f"{sign} & {Sign.EITHER:d} > 0 AND {reading} & {AS_SECOND} > 0"
        is_month_first = f"{a} >= 'a' OR {sign} & {Sign.SECOND:d} > 0 OR ({by_reading})"
        day = (
            f"CASE WHEN length({c}) < 3 THEN {a} || '-' || {_month(b)} || '-' || {c} "
            f"WHEN {is_month_first} THEN {c} || '-' || {_month(a)} || '-' || {b} "
            f"ELSE {c} || '-' || {_month(b)} || '-' || {a} END"
        )
        hour = f"TRY_CAST({p}parts.hour AS INT)"
        of_24 = (
            f"CASE WHEN {p}parts.half = '' THEN {hour} WHEN {hour} BETWEEN 1 AND 12 "
            f"THEN {hour} % 12 + CASE {p}parts.half WHEN 'p' THEN 12 ELSE 0 END END"
        )
        zone = f"CASE WHEN {p}parts.shift <> '' THEN {p}parts.shift WHEN {p}parts.utc <> '' THEN 'Z' ELSE '' END"
        clock = f"' ' || lpad(CAST({of_24} AS VARCHAR), 2, '0') || ':' || replace({p}parts.rest, ',', '.')"
        clock += f" || {zone}" if self.has_time else ""
        return (
            f"CASE WHEN {sign} = 0 THEN {p}ready WHEN {sign} & {Sign.UNKNOWN:d} > 0 THEN {self.value} "
            f"WHEN {sign} & {JUDGED:d} & ~{reading} = 0 "
            f"THEN {day} || CASE WHEN {p}parts.hour = '' THEN '' ELSE {clock} END END"
        )

    def hint(self, reading: str, column: str, declared: bool) -> str:
        """Why a value that did not convert might yet, or NULL."""
        sign, unread = f"{self.prefix}sign", f"{self.prefix}sign & ~{reading}"
        doubt = f"{column} could have its day or its month first, and "
        if declared:
            doubt += 'its file has dates at odds with day_first=. To insist, pass formats=, as in "dd/MM/yyyy"'
        else:
            doubt += "nothing settles which. Pass day_first=True or day_first=False"
        contrary = (
            f"{column} has its day and month in another order than the rest of its file. To accept it, name "
            "that order in day_first="
        )
        unknown = f'{column} is in no form that is read unasked. Name it in formats=, as in "dd/MM/yy" or "excel"'
        if self.formats and not declared:
            doubt = contrary = unknown = f"{column} fits none of formats=. Add its form to them"
        return (
            f"CASE WHEN {unread} & {Sign.EITHER:d} > 0 THEN {text(doubt)} WHEN {unread} & {JUDGED:d} > 0 THEN "
            f"{text(contrary)} WHEN {sign} & {Sign.UNKNOWN:d} > 0 AND regexp_matches({self.value}, '\\d') "
            f"THEN {text(unknown)} END"
        )


def _month(part: str) -> str:
    names = ", ".join(f"'{name[:3]}'" for name in _MONTHS.split())
    return f"CASE WHEN {part} >= 'a' THEN CAST(list_position([{names}], left({part}, 3)) AS VARCHAR) ELSE {part} END"
