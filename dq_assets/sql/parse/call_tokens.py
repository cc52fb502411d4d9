"""Hides the names of functions from sqlglot's parser.

It turns a call into a node of its own, which forgets the function's name and changes its arguments. So each call is
given a name that sqlglot does not know, and `dialect` gives it its own name back.
"""

from collections.abc import Collection, Sequence

from sqlglot import TokenType as T
from sqlglot.tokenizer_core import Token

from dq_assets.sql.parse.tokens import ENDS_AN_OPERAND, MARK, QUERIES, kind_at, like, outermost, word_of

_STARTS_A_VALUE = {T.SELECT, T.COMMA, T.L_PAREN, T.L_BRACKET, T.WHERE, T.WHEN, T.THEN, T.ELSE, T.AND, T.OR, T.ON}
_STARTS_A_VALUE |= {T.ORDER_BY, T.GROUP_BY, T.PARTITION_BY, T.HAVING, T.EQ, T.NEQ, T.CASE, T.DISTINCT, T.ALL}
_BETWEEN_VALUES = {"LIKE", "ILIKE", "RLIKE", "REGEXP", "DIV", "AND", "OR", "IN", "BETWEEN"}
_SYNTAX = {"CAST", "TRY_CAST", "NOT", "CASE", "WHEN", "ALL", "VALUES", "ROLLUP", "CUBE", "INTERVAL"}
_SIZED_TYPES = {"DECIMAL", "DEC", "NUMERIC", "CHAR", "VARCHAR", "TIME"}
_SEPARATORS = {
    **dict.fromkeys(("SUBSTRING", "SUBSTR"), ("FROM", "FOR")),
    **{"OVERLAY": ("PLACING", "FROM", "FOR"), "POSITION": ("IN",), "EXTRACT": ("FROM",), "TRIM": ("FROM",)},
}
_TRIMS = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}
_TAKE_A_UNIT = {"DATEADD", "DATE_ADD", "TIMESTAMPADD", "DATEDIFF", "DATE_DIFF", "TIMESTAMPDIFF", "TIMEDIFF"}


def with_calls_marked(tokens: Sequence[Token], functions: Collection[str]) -> list[Token]:
    """`functions` has, in upper case, each name that sqlglot would not read as a plain call."""
    found = list(tokens)
    dropped: set[int] = set()
    for at, token in enumerate(found[:-1]):
        if found[at + 1].token_type is T.L_PAREN and word_of(token) in functions and _is_call(found, at):
            name = _with_commas(found, at, dropped) or token.text
            found[at] = like(token, T.VAR, MARK + name)
    return [token for at, token in enumerate(found) if at not in dropped]


def _is_call(tokens: Sequence[Token], at: int) -> bool:
    word, before = word_of(tokens[at]), tokens[at - 1].token_type if at else T.SELECT
    after = [token.token_type for token in tokens[at + 2 : at + 7]]
    if word in _SYNTAX or before in (T.DOT, T.DCOLON, T.ALIAS) or not word[:1].isalpha():
        return False
    if word in _BETWEEN_VALUES:
        return before in _STARTS_A_VALUE or (
            before is T.NOT and at > 1 and tokens[at - 2].token_type in _STARTS_A_VALUE
        )
    if word in _SIZED_TYPES and after[:1] == [T.NUMBER]:
        is_in_a_type = before in (T.COLON, T.LT, T.COMMA) and after[1:3] in ([T.R_PAREN, T.GT], [T.R_PAREN, T.COMMA])
        is_argument = before is T.COMMA and after[2:3] == [T.COMMA]
        return after[1:2] != [T.COMMA] and before not in ENDS_AN_OPERAND and not (is_in_a_type and not is_argument)
    if word in ("ANY", "SOME"):
        return before not in (T.LIKE, T.ILIKE) and kind_at(tokens, at + 2) not in QUERIES
    if word == "EXISTS":
        return next((kind for kind in after if kind is not T.L_PAREN), None) not in QUERIES
    return not ((word == "FILTER" and after[:1] == [T.WHERE]) or (word == "REPLACE" and _follows_star(tokens, at)))


def _follows_star(tokens: Sequence[Token], at: int) -> bool:
    return at > 1 and tokens[at - 1].token_type is T.STAR and tokens[at - 2].token_type in (T.SELECT, T.COMMA, T.DOT)


def _with_commas(tokens: list[Token], at: int, dropped: set[int]) -> str | None:
    """Changes a call such as `substring(a FROM b)` in place. Returns the function that it then is, if another."""
    word, first = word_of(tokens[at]), at + 2
    if word not in _SEPARATORS and word not in _TAKE_A_UNIT:
        return None
    own = list(outermost(tokens, first))
    commas = [place for place in own if tokens[place].token_type is T.COMMA]
    found = [p for p in own if word_of(tokens[p]) in _SEPARATORS.get(word, ()) and word_of(tokens[p - 1]) != "DISTINCT"]
    is_unit = commas[:1] == [first + 1] and len(commas) == 2 if word in _TAKE_A_UNIT else word == "EXTRACT" and found
    if is_unit:
        tokens[first] = like(tokens[first], T.STRING, tokens[first].text)
    if commas or not found:
        return None
    for place in found:
        tokens[place] = like(tokens[place], T.COMMA, ",")
    if word != "TRIM":
        return None
    name = _TRIMS.get(word_of(tokens[first]))
    dropped.update([first] if name else [], found if found[0] == first + bool(name) else [])
    return name
