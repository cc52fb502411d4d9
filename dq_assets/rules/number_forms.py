"""Numbers as people write them, normalized in DuckDB SQL as plain ones."""

from dataclasses import dataclass

from dq_assets.rules.inference import AMBIGUOUS_CURRENCY, AS_SECOND, CURRENCIES, DOUBTFUL, JUDGED, SYMBOLS, Sign
from dq_assets.sql.duckdb.quoting import text

_SPACES = r"\s\x{a0}\x{202f}\x{2009}"
_GAP = r"[ \x{a0}\x{202f}\x{2009}'\x{2019}]"
_LEAD = r"[1-9]\d{0,2}"
_SPACED = rf"{_LEAD}({_GAP}\d{{3}})+"
_EXPONENT = r"([eE][+-]?\d+)?"
_COMMAS = rf"({_LEAD}(,\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
_POINTS = rf"{_LEAD}(\.\d{{3}})+"
_FORMS = {
    Sign.LIKELY_POINT | Sign.PADDED: rf"{_LEAD}\.\d\d0",
    Sign.LIKELY_POINT: rf"{_LEAD}\.\d{{3}}",
    Sign.EITHER: rf"{_LEAD},\d{{3}}",
    Sign.WHOLE: rf"\d+{_EXPONENT}|{_SPACED}",
    Sign.POINT: rf"(\d+\.\d*|\.\d+){_EXPONENT}",
    Sign.SECOND: rf"\d*,\d+{_EXPONENT}|{_POINTS}(,\d+)?|{_SPACED},\d+",
    Sign.FIRST: rf"{_COMMAS}(\.\d*)?|{_SPACED}\.\d+",
}
_ANY = "|".join(_FORMS.values())
_SYMBOL = f"[{''.join(CURRENCIES)}]"
_IN_A_CURRENCY = rf"^([+(-]?)[{_SPACES}]*{_SYMBOL}[{_SPACES}]*([\d.,(+-].*)$|^(.*[\d)-])[{_SPACES}]*{_SYMBOL}(\)?)$"
_ZERO = rf"[{_SPACES}]*({_SYMBOL}[{_SPACES}]*-|-\?*[{_SPACES}]*{_SYMBOL})[?{_SPACES}]*| +-(  +|\?\? *)"
"""As a spreadsheet's accounting formats show it."""
_WITH_UNIT = rf"\(?{_SYMBOL}\s*[(+-]?\d[\d.,]*\)?|\d[\d.,]*\s*({_SYMBOL}|%)"
MEANT_AS_NUMBER = rf"[{_SPACES}]*([+\-\x{{2212}}]?({_ANY}|{_WITH_UNIT})|\(({_ANY})\)|({_ANY})-)[{_SPACES}]*|{_ZERO}"
"""Even if it is in doubt, or has a unit and so is not read."""


@dataclass(frozen=True)
class NumberText:
    value: str
    prefix: str
    """Starts the names of its working columns."""
    has_money: bool = True
    """Whether a currency's symbol is looked for. That doubles the SQL, which a query has for each use of a column."""

    def stages(self) -> list[dict[str, str]]:
        """Columns to compute in turn. The last is `sign`. Plain values are done with after the first."""
        v, p = self.value, self.prefix
        tidy = f"replace(regexp_replace({v}, '^[{_SPACES}]+|[{_SPACES}]+$', '', 'g'), chr(8722), '-')"
        bare = rf"regexp_replace({tidy}, {text(_IN_A_CURRENCY)}, '\1\2\3\4')" if self.has_money else tidy
        signed = rf"regexp_replace({bare}, '^\(([\d.,][^()]*)\)$|^([\d.,][^-]*)-$|^- +', '-\1\2')"
        if self.has_money:
            signed = f"CASE WHEN regexp_full_match({v}, {text(_ZERO)}) THEN '0' ELSE {signed} END"
        symbol = " ".join(f"WHEN contains({v}, {text(one)}) THEN {sign:d}" for one, sign in CURRENCIES.items())
        signs = " ".join(
            f"WHEN regexp_full_match({p}tidy, {text(f'[+-]?({form})')}) THEN {sign:d}" for sign, form in _FORMS.items()
        )
        is_aligned = f"{v} LIKE ' % ' OR contains({v}, ')') OR ({p}tidy = '0' AND contains({v}, '-'))"
        aligned = f"CASE WHEN {is_aligned} THEN {Sign.ALIGNED:d} ELSE 0 END"
        currency = f"coalesce(CASE {symbol} END | {aligned}, 0)" if self.has_money else "0"
        plain = (
            rf"CASE WHEN {v} IS NULL THEN 0 WHEN contains({v}, '.') THEN "
            rf"CASE WHEN regexp_full_match({v}, '-?\d+\.(\d\d?|\d{{4,}})') THEN {Sign.POINT:d} END "
            rf"WHEN regexp_full_match({v}, '-?\d+') THEN {Sign.WHOLE:d} END"
        )
        return [
            {f"{p}plain": plain},
            {f"{p}tidy": f"CASE WHEN {p}plain IS NULL THEN {signed} END"},
            {f"{p}sign": f"coalesce({p}plain, {Sign.UNUSUAL:d} | CASE {signs} ELSE {Sign.UNKNOWN:d} END | {currency})"},
        ]

    def spelled(self, reading: str) -> str:
        """The plain number, or NULL if the reading does not allow it."""
        sign, tidy = f"{self.prefix}sign", f"regexp_replace({self.prefix}tidy, {text(_GAP)}, '', 'g')"
        has_comma = f"{sign} & {Sign.SECOND:d} > 0 OR ({sign} & {DOUBTFUL:d} > 0 AND {reading} & {AS_SECOND} > 0)"
        return (
            f"CASE WHEN {sign} & {JUDGED:d} & ~{reading} > 0 OR {self._has_ambiguous_currency(reading)} THEN NULL "
            f"WHEN {sign} & {Sign.UNUSUAL:d} = 0 OR {sign} & {Sign.UNKNOWN:d} > 0 THEN {self.value} "
            f"WHEN {has_comma} THEN replace(replace({tidy}, '.', ''), ',', '.') ELSE replace({tidy}, ',', '') END"
        )

    def hint(self, reading: str, column: str, declared: bool) -> str:
        """Why a value that did not convert might yet, or NULL."""
        sign, unread = f"{self.prefix}sign", f"{self.prefix}sign & ~{reading}"
        choose = 'Pass decimal="." or decimal=","'
        doubt = f"{column} has a mark that could be decimal or group thousands, and nothing settles which. {choose}"
        if declared:
            doubt = (
                f"{column} has a mark that could be decimal or group thousands, and its file has numbers at odds "
                "with decimal=. Change that for a replay, or convert the text in the query"
            )
        contrary = f"{column} has another decimal mark than the rest of its file. To accept it, name it in decimal="
        is_assumed = f"{sign} & {Sign.LIKELY_POINT:d} > 0 AND {reading} & {Sign.EITHER:d} = 0"
        grouped = f'{column} is taken to have a decimal point. If that groups thousands, pass decimal=","'
        alone = "" if declared else " or, if all its values have it, pass decimal="
        mixed = f"{column} has a currency that its column does not confirm. Remove it in the query{alone}"
        return (
            f"CASE WHEN {self._has_ambiguous_currency(reading)} THEN {text(mixed)} "
            f"WHEN {unread} & {DOUBTFUL:d} > 0 THEN {text(doubt)} WHEN {unread} & {JUDGED:d} > 0 THEN "
            f"{text(contrary)} WHEN {is_assumed} THEN {text(grouped)} END"
        )

    def _has_ambiguous_currency(self, reading: str) -> str:
        has_symbol = f"{self.prefix}sign & {SYMBOLS:d} > 0"
        return f"({has_symbol} AND {reading} & {AMBIGUOUS_CURRENCY} > 0)" if self.has_money else "false"
