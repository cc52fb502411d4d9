"""What the steps that prepare tokens for sqlglot's parser share, and the first step: literals that span several."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from sqlglot import TokenType as T
from sqlglot.tokenizer_core import Token

MARK = "\0"
"""Starts a name that no user wrote."""
INTERVAL, PATH, UNSIGNED, SUFFIXED = (MARK + name for name in ("interval", "path", "unsigned", "suffixed"))

STRINGS = (T.STRING, T.RAW_STRING)
ENDS_AN_OPERAND = {T.VAR, T.IDENTIFIER, T.NUMBER, *STRINGS, T.HEX_STRING, T.R_PAREN, T.R_BRACKET, T.END}
ENDS_AN_OPERAND |= {T.NULL, T.TRUE, T.FALSE}
QUERIES = (T.SELECT, T.WITH, T.VALUES, T.FROM)
_DEPTHS = {T.L_PAREN: 1, T.L_BRACKET: 1, T.R_PAREN: -1, T.R_BRACKET: -1}
_NESTED_TYPES = (T.STRUCT, T.ARRAY, T.MAP)
_NEGATED = {T.GT: (T.LTE, "<="), T.LT: (T.GTE, ">=")}
_UNITS = {
    f"{unit}{ending}"
    for unit in ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND")
    for ending in ("", "S")
}


def word_of(token: Token) -> str:
    return "" if token.token_type in (*STRINGS, T.IDENTIFIER, T.HEX_STRING) else token.text.upper()


def like(token: Token, kind: T, text: str) -> Token:
    return Token(kind, text, token.line, token.col, token.start, token.end, token.comments)


def keywords(token: Token, *kinds: T) -> list[Token]:
    """Tokens that stand at the place of this one."""
    return [like(token, kind, kind.name) for kind in kinds]


def call(token: Token, name: str, text: str) -> list[Token]:
    kinds = zip((T.VAR, T.L_PAREN, T.STRING, T.R_PAREN), (name, "(", text, ")"), strict=True)
    return [like(token, kind, written) for kind, written in kinds]


def kind_at(tokens: Sequence[Token], at: int) -> T | None:
    return tokens[at].token_type if 0 <= at < len(tokens) else None


def word_at(tokens: Sequence[Token], at: int) -> str:
    return word_of(tokens[at]) if 0 <= at < len(tokens) else ""


def outermost(tokens: Sequence[Token], start: int = 0) -> Iterator[int]:
    """The places from `start` that no further bracket encloses, up to the bracket that closes around `start`."""
    depth = 0
    for at in range(start, len(tokens)):
        before, depth = depth, depth + _DEPTHS.get(tokens[at].token_type, 0)
        if depth < 0:
            return
        if not (before and depth):
            yield at


def with_literals(tokens: Sequence[Token], sql: str) -> Iterator[Token]:
    """With each interval, path into JSON, run of strings and operator of several signs as one thing."""
    at, brackets, last = 0, 0, T.SELECT
    while at < len(tokens):
        token, end = tokens[at], at + 1
        kind, made = token.token_type, [token]
        after = [one.token_type for one in tokens[end : end + 3]]
        if kind is T.INTERVAL and (end := end_of_interval(tokens, at)) > at + 1:
            made = call(token, INTERVAL, sql[tokens[at + 1].start : tokens[end - 1].end + 1])
        elif kind is T.VAR and token.text in ("x", "X") and after[:1] == [T.STRING]:
            made, end = [like(token, T.HEX_STRING, tokens[end].text)], at + 2
        elif kind in STRINGS:
            while end < len(tokens) and tokens[end].token_type in STRINGS:
                end += 1
            made = [like(token, T.STRING, "".join(one.text for one in tokens[at:end]))] if end > at + 1 else made
        elif kind is T.NUMBER and after[:1] == [T.DCOLON] and after[1:] and tokens[at + 1].start == token.start:
            made, end = _suffixed(*tokens[at : at + 3]), at + 3
        elif kind is T.COLON and not brackets and _may_have_path(tokens, at):
            end = _end_of_path(tokens, at)
            path = call(token, PATH, sql[tokens[at + 1].start : tokens[end - 1].end + 1])
            made = [like(token, T.L_BRACKET, "["), *path, like(token, T.R_BRACKET, "]")]
        elif kind in _NESTED_TYPES and after[:1] == [T.LT] and not brackets and last not in (T.ALIAS, T.DCOLON):
            kind, made = T.VAR, [like(token, T.VAR, token.text)]
        elif kind is T.NOT and token.text == "!" and after and after[0] in _NEGATED:
            made, end = [like(token, *_NEGATED[after[0]])], at + 2
        elif [kind, *after[:2]] == [T.GT] * 3 and not brackets:
            # Two shifts have the precedence of one, and `dialect` makes one of them again.
            made, end = [token, token, *call(token, UNSIGNED, ""), token, token], at + 3
        elif kind is T.LT and (brackets or last in _NESTED_TYPES):
            brackets += 1
        elif kind is T.GT and brackets:
            brackets -= 1
        yield from made
        at, last = end, kind


def _suffixed(number: Token, colons: Token, suffix: Token) -> list[Token]:
    """The tokenizer gives such as 15L as a cast. A double or a float must keep the sign of a zero."""
    if suffix.token_type is T.DECIMAL:
        digits = format(Decimal(number.text), "f") if abs(Decimal(number.text).adjusted()) < 99 else "9" * 99
        return [like(number, T.NUMBER, digits if "." in digits else f"{digits}.")]
    if suffix.token_type is T.DOUBLE:
        return [like(number, T.NUMBER, number.text if "e" in number.text.lower() else f"{number.text}e0")]
    if suffix.token_type is T.FLOAT:
        return [like(number, T.STRING, number.text), colons, suffix]
    return [*call(number, SUFFIXED, number.text), colons, suffix]


def end_of_interval(tokens: Sequence[Token], at: int) -> int:
    end = at + 1
    while True:
        number = end + (word_at(tokens, end) in ("+", "-"))
        kind = kind_at(tokens, number)
        if kind in (T.NUMBER, T.STRING) and word_at(tokens, number + 1) in _UNITS:
            end = number + (4 if word_at(tokens, number + 2) == "TO" and word_at(tokens, number + 3) in _UNITS else 2)
        else:
            return number + 1 if kind is T.STRING and end == at + 1 else end


def _may_have_path(tokens: Sequence[Token], at: int) -> bool:
    if not 0 < at < len(tokens) - 1:
        return False
    before, after = tokens[at - 1], tokens[at + 1]
    is_name = before.token_type in (T.IDENTIFIER, T.R_PAREN, T.R_BRACKET) or before.end + 1 == tokens[at].start
    is_field = after.token_type in (T.IDENTIFIER, T.L_BRACKET) or word_of(after).isidentifier()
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
