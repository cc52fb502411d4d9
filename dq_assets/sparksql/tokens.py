"""Prepares tokens for sqlglot's parser, where it would lose what was written or not know Spark's form.

sqlglot turns a call into a node of its own, which forgets the function's name and changes its arguments. So each call is
given a name that sqlglot does not know, and `dialect` gives it its own name back.
"""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

from sqlglot import TokenType as T
from sqlglot.tokenizer_core import Token

MARK = "\0"
"""Starts the name of a call. No name that a user wrote has it."""
INTERVAL, PATH = f"{MARK}interval", f"{MARK}path"

_STRINGS = (T.STRING, T.RAW_STRING)
_ENDS_AN_OPERAND = {T.VAR, T.IDENTIFIER, T.NUMBER, *_STRINGS, T.HEX_STRING, T.R_PAREN, T.R_BRACKET, T.END}
_ENDS_AN_OPERAND |= {T.NULL, T.TRUE, T.FALSE}
_STARTS_A_VALUE = {T.SELECT, T.COMMA, T.L_PAREN, T.L_BRACKET, T.WHERE, T.WHEN, T.THEN, T.ELSE, T.AND, T.OR, T.ON}
_BETWEEN_VALUES = {"LIKE", "ILIKE", "RLIKE", "REGEXP", "DIV", "AND", "OR", "IN", "BETWEEN"}
_SYNTAX = {"CAST", "TRY_CAST", "NOT", "CASE", "WHEN", "ALL", "VALUES", "ROLLUP", "CUBE", "INTERVAL"}
_SIZED_TYPES = {"DECIMAL", "DEC", "NUMERIC", "CHAR", "VARCHAR", "TIME"}
_QUERIES = (T.SELECT, T.WITH, T.VALUES, T.FROM)
_SEPARATORS = {
    **dict.fromkeys(("SUBSTRING", "SUBSTR"), ("FROM", "FOR")),
    **{"OVERLAY": ("PLACING", "FROM", "FOR"), "POSITION": ("IN",), "EXTRACT": ("FROM",), "TRIM": ("FROM",)},
}
_TRIMS = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}
_TAKE_A_UNIT = {"DATEADD", "DATE_ADD", "TIMESTAMPADD", "DATEDIFF", "DATE_DIFF", "TIMESTAMPDIFF", "TIMEDIFF"}
_UNITS = {
    f"{unit}{ending}"
    for unit in ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND")
    for ending in ("", "S")
}


def prepared(tokens: Sequence[Token], sql: str, functions: Collection[str]) -> list[Token]:
    """`functions` has, in upper case, each name that sqlglot or the table of functions knows."""
    found = list(_literals(tokens, sql))
    dropped: set[int] = set()
    for at, token in enumerate(found[:-1]):
        if found[at + 1].token_type is T.L_PAREN and _word(token) in functions and _is_call(found, at):
            name = _with_commas(found, at, dropped) or token.text
            found[at] = _like(token, T.VAR, MARK + name)
    return [token for at, token in enumerate(found) if at not in dropped]


def _word(token: Token) -> str:
    return "" if token.token_type in (*_STRINGS, T.IDENTIFIER, T.HEX_STRING) else token.text.upper()


def _like(token: Token, kind: T, text: str) -> Token:
    return Token(kind, text, token.line, token.col, token.start, token.end, token.comments)


def _call(token: Token, name: str, text: str) -> list[Token]:
    kinds = zip((T.VAR, T.L_PAREN, T.STRING, T.R_PAREN), (name, "(", text, ")"), strict=True)
    return [_like(token, kind, written) for kind, written in kinds]


def _is_call(tokens: Sequence[Token], at: int) -> bool:
    word, before = _word(tokens[at]), tokens[at - 1].token_type if at else T.SELECT
    after = [token.token_type for token in tokens[at + 2 : at + 7]]
    if word in _SYNTAX or before in (T.DOT, T.DCOLON, T.ALIAS) or not word[:1].isalpha():
        return False
    if word in _BETWEEN_VALUES:
        return before in _STARTS_A_VALUE and not (at and before is T.END)
    if word in _SIZED_TYPES and after[:1] == [T.NUMBER]:
        is_in_a_type = before in (T.COLON, T.LT, T.COMMA) and after[1:3] in ([T.R_PAREN, T.GT], [T.R_PAREN, T.COMMA])
        is_argument = before is T.COMMA and after[2:3] == [T.COMMA]
        return after[1:2] != [T.COMMA] and before not in _ENDS_AN_OPERAND and not (is_in_a_type and not is_argument)
    if word in ("ANY", "SOME"):
        return before not in (T.LIKE, T.ILIKE) and after[0] not in _QUERIES
    if word == "EXISTS":
        return next((kind for kind in after if kind is not T.L_PAREN), None) not in _QUERIES
    return not ((word == "FILTER" and after[0] is T.WHERE) or (word == "REPLACE" and _follows_star(tokens, at)))


def _follows_star(tokens: Sequence[Token], at: int) -> bool:
    return at > 1 and tokens[at - 1].token_type is T.STAR and tokens[at - 2].token_type in (T.SELECT, T.COMMA, T.DOT)


def _with_commas(tokens: list[Token], at: int, dropped: set[int]) -> str | None:
    """Changes a call such as `substring(a FROM b)` in place. Returns the function that it then is, if another."""
    word, first = _word(tokens[at]), at + 2
    if word not in _SEPARATORS and word not in _TAKE_A_UNIT:
        return None
    own, depth = [], 0
    for place in range(first, len(tokens)):
        if (depth := depth + (tokens[place].token_type is T.L_PAREN) - (tokens[place].token_type is T.R_PAREN)) < 0:
            break
        own += [] if depth else [place]
    commas = [place for place in own if tokens[place].token_type is T.COMMA]
    found = [p for p in own if _word(tokens[p]) in _SEPARATORS.get(word, ()) and _word(tokens[p - 1]) != "DISTINCT"]
    is_unit = commas[:1] == [first + 1] and len(commas) == 2 if word in _TAKE_A_UNIT else word == "EXTRACT" and found
    if is_unit:
        tokens[first] = _like(tokens[first], T.STRING, tokens[first].text)
    if commas or not found:
        return None
    for place in found:
        tokens[place] = _like(tokens[place], T.COMMA, ",")
    if word != "TRIM":
        return None
    name = _TRIMS.get(_word(tokens[first]))
    dropped.update([first] if name else [], found if found[0] == first + bool(name) else [])
    return name


def _literals(tokens: Sequence[Token], sql: str) -> Iterator[Token]:
    """With each interval, path into JSON, signed number and run of strings as one thing."""
    at, brackets, last = 0, 0, T.SELECT
    while at < len(tokens):
        token, end = tokens[at], at + 1
        kind, made = token.token_type, [token]
        after = [one.token_type for one in tokens[end : end + 3]]
        if kind is T.INTERVAL and (end := _end_of_interval(tokens, at)) > at + 1:
            made = _call(token, INTERVAL, sql[tokens[at + 1].start : tokens[end - 1].end + 1])
        elif kind in _STRINGS:
            while end < len(tokens) and tokens[end].token_type in _STRINGS:
                end += 1
            made = [_like(token, T.STRING, "".join(one.text for one in tokens[at:end]))] if end > at + 1 else made
        elif kind is T.NUMBER and after[:2] == [T.DCOLON, T.DECIMAL] and tokens[at + 2].text.upper() == "BD":
            digits, end = format(Decimal(token.text), "f"), at + 3
            made = [_like(token, T.NUMBER, digits if "." in digits else f"{digits}.")]
        elif kind is T.COLON and not brackets and _may_have_path(tokens, at):
            end = _end_of_path(tokens, at)
            path = _call(token, PATH, sql[tokens[at + 1].start : tokens[end - 1].end + 1])
            made = [_like(token, T.L_BRACKET, "["), *path, _like(token, T.R_BRACKET, "]")]
        elif kind is T.LT and (brackets or last in (T.STRUCT, T.ARRAY, T.MAP)):
            brackets += 1
        elif kind is T.GT and brackets:
            brackets -= 1
        yield from made
        at, last = end, kind


def _end_of_interval(tokens: Sequence[Token], at: int) -> int:
    def word(place: int) -> str:
        return _word(tokens[place]) if place < len(tokens) else ""

    end = at + 1
    while True:
        number = end + (word(end) in ("+", "-"))
        kind = tokens[number].token_type if number < len(tokens) else None
        if kind in (T.NUMBER, T.STRING) and word(number + 1) in _UNITS:
            end = number + (4 if word(number + 2) == "TO" and word(number + 3) in _UNITS else 2)
        else:
            return number + 1 if kind is T.STRING and end == at + 1 else end


def _may_have_path(tokens: Sequence[Token], at: int) -> bool:
    if not 0 < at < len(tokens) - 1:
        return False
    before, after = tokens[at - 1], tokens[at + 1]
    is_name = before.token_type in (T.IDENTIFIER, T.R_PAREN, T.R_BRACKET) or before.end + 1 == tokens[at].start
    is_field = after.token_type in (T.IDENTIFIER, T.L_BRACKET) or _word(after).isidentifier()
    return is_field and (is_name or before.token_type is T.VAR) and before.token_type not in (T.L_PAREN, T.COMMA)


def _end_of_path(tokens: Sequence[Token], at: int) -> int:
    end = at + 1 + (tokens[at + 1].token_type is not T.L_BRACKET)
    while True:
        kinds = [token.token_type for token in tokens[end : end + 3]]
        if kinds[:1] == [T.DOT] and kinds[1:]:
            end += 2
        elif kinds[::2] == [T.L_BRACKET, T.R_BRACKET]:
            end += 3
        else:
            return max(end, at + 2)
