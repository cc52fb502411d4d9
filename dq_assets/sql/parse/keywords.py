"""Spark lets nearly any keyword be a name, and has some clauses that sqlglot lacks. This rewrites their tokens."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from sqlglot import TokenType as T
from sqlglot.tokenizer_core import Token

from dq_assets.sql.parse.tokens import ENDS_AN_OPERAND, MARK, keywords, kind_at, like, outermost, word_at, word_of

LEVELS = f"{MARK}levels "
"""Starts a comment on the name of a WITH clause, which has its MAX RECURSION LEVEL."""
WRAPPED = f"{MARK}wrapped"
"""A call that stands for its argument."""

_NAMES = (T.VAR, T.IDENTIFIER)
_RESERVED_BY_SQLGLOT = {
    *("ALTER", "ANY", "CREATE", "CUBE", "DROP", "EXCEPT", "FETCH", "FOR", "GLOB", "GRANT", "ILIKE", "INTERSECT"),
    *("INTERVAL", "INTO", "JOIN", "LATERAL", "LIKE", "LIMIT", "MINUS", "NOTNULL", "OFFSET", "QUALIFY", "REGEXP"),
    *("RETURNING", "REVOKE", "RLIKE", "ROLLBACK", "ROLLUP", "TABLESAMPLE", "UNCACHE", "UNION", "USING", "VALUES"),
    *("WINDOW", "XOR", "CURRENT_DATETIME", "CURRENT_ROLE", "CURRENT_USER", "SESSION_USER", "INNER", "OUTER"),
}
_OPERATORS = {T.EQ, T.NEQ, T.NULLSAFE_EQ, T.LT, T.LTE, T.GT, T.GTE, T.PLUS, T.DASH, T.STAR, T.SLASH, T.MOD, T.DPIPE}
_AROUND_A_VALUE = {*_OPERATORS, T.COMMA, T.AND, T.OR, T.WHEN, T.THEN, T.ELSE, T.ALIAS, T.WHERE, T.HAVING, T.NOT}
_AROUND_A_VALUE |= {T.ORDER_BY, T.GROUP_BY, T.BETWEEN, T.ARROW}
_BEFORE_A_VALUE = {*_AROUND_A_VALUE, T.SELECT, T.DISTINCT, T.L_PAREN, T.ON, T.CASE, T.PARTITION_BY}
_AFTER_A_VALUE = {*_AROUND_A_VALUE, T.R_PAREN, T.FROM, T.IS, T.IN, T.ASC, T.DESC, T.END, T.DCOLON, T.SEMICOLON, None}
_OF_SETS = ("ROLLUP", "CUBE", "GROUPING SETS")
_SET_OPERATORS = {T.UNION, T.EXCEPT, T.INTERSECT}
_BEFORE_A_QUERY = {*_SET_OPERATORS, None, T.L_PAREN, T.R_PAREN, T.ALL, T.DISTINCT}
_AFTER_A_ROW = {*_SET_OPERATORS, T.ALIAS, T.WHERE, T.GROUP_BY, T.ORDER_BY, T.LIMIT, T.JOIN, T.PIPE_GT, T.SEMICOLON}


def with_names(tokens: Sequence[Token]) -> Iterator[Token]:
    """With each keyword that stands where only a name can as a name."""
    for at, token in enumerate(tokens):
        yield like(token, T.VAR, MARK + token.text) if token.token_type is not T.VAR and _is_name(tokens, at) else token


def _is_name(tokens: Sequence[Token], at: int) -> bool:
    word, before, after = word_of(tokens[at]), kind_at(tokens, at - 1), kind_at(tokens, at + 1)
    if not word.isidentifier():
        return False
    if before is T.DOT:
        return kind_at(tokens, at - 2) is not T.NUMBER
    if before is T.ALIAS and word in ("FROM", "SELECT", "WHERE"):
        return after in (T.COMMA, T.R_PAREN, T.FROM)
    if word not in _RESERVED_BY_SQLGLOT:
        return False
    if after is T.DOT:
        return kind_at(tokens, at + 2) is not T.NUMBER
    is_type = word == "INTERVAL" and (before is T.ALIAS or (before, after) == (T.LT, T.GT))
    takes_a_number = word in ("VALUES", "LIKE") and after in (T.PLUS, T.DASH) and before in (T.L_PAREN, T.NOT, T.ALIAS)
    return before in _BEFORE_A_VALUE and after in _AFTER_A_VALUE and not is_type and not takes_a_number


def with_known_clauses(tokens: Sequence[Token]) -> list[Token]:
    """With each clause in a form that sqlglot reads."""
    found, at = list(tokens), 0
    while at < len(found):
        if rewrite := _REWRITES.get(word_of(found[at])):
            rewrite(found, at)
        at += 1
    return found


def _table(tokens: list[Token], at: int) -> None:
    """TABLE t."""
    is_named = kind_at(tokens, at + 1) is T.IDENTIFIER or word_at(tokens, at + 1).isidentifier()
    is_column = kind_at(tokens, at + 1) in _AFTER_A_VALUE or kind_at(tokens, at - 2) is T.SELECT
    if kind_at(tokens, at - 1) in _BEFORE_A_QUERY and is_named and not is_column:
        tokens[at : at + 1] = keywords(tokens[at], T.SELECT, T.STAR, T.FROM)


def _identifier(tokens: list[Token], at: int) -> None:
    """IDENTIFIER('a.b'), also of strings that are joined by ||."""
    inside = [tokens[place] for place in outermost(tokens, at + 2)] if kind_at(tokens, at + 1) is T.L_PAREN else []
    if {one.token_type for one in inside[::2]} == {T.STRING} and all(one.token_type is T.DPIPE for one in inside[1::2]):
        from dq_assets.sql.parse.dialect import DqSpark

        parts = DqSpark().tokenize("".join(one.text for one in inside[::2]))
        if len(parts) % 2 and all(one.token_type is T.DOT for one in parts[1::2]):
            names = [like(tokens[at], T.DOT if n % 2 else T.IDENTIFIER, one.text) for n, one in enumerate(parts)]
            tokens[at : at + len(inside) + 3] = names


def _values(tokens: list[Token], at: int) -> None:
    """VALUES 1, 2 AS v (n), where sqlglot would give the alias to the last value."""
    if tokens[at].token_type is not T.VALUES or kind_at(tokens, at + 1) is T.L_PAREN:
        return
    rows, end = keywords(tokens[at], T.L_PAREN), at + 1
    for place in outermost(tokens, at + 1):
        kind = tokens[place].token_type
        if kind in _AFTER_A_ROW or (kind in _NAMES and kind_at(tokens, place - 1) in ENDS_AN_OPERAND):
            break
        rows += keywords(tokens[place], T.R_PAREN, kind, T.L_PAREN) if kind is T.COMMA else tokens[end : place + 1]
        end = place + 1
    tokens[at + 1 : end] = [*rows, *keywords(tokens[at], T.R_PAREN)]


def _view(tokens: list[Token], at: int) -> None:
    """LATERAL VIEW explode(items) v item, with no AS."""
    if kind_at(tokens, at - 1) is T.LATERAL:
        end = next((place for place in outermost(tokens, at) if tokens[place].token_type is T.R_PAREN), at)
        if kind_at(tokens, end + 1) in _NAMES and kind_at(tokens, end + 2) in _NAMES:
            tokens[end + 2 : end + 2] = keywords(tokens[end], T.ALIAS)


def _pivot(tokens: list[Token], at: int) -> None:
    """PIVOT (sum(a) + 1 AS b FOR ...), where older versions of sqlglot take only a call."""
    inside = list(outermost(tokens, at + 2)) if kind_at(tokens, at + 1) is T.L_PAREN else []
    last = next((place for place in inside if tokens[place].token_type is T.FOR), 0)
    ends = [place for place in inside if place == last or (place < last and tokens[place].token_type is T.COMMA)]
    for before, end in reversed(list(pairwise([at + 1, *ends]))):
        if kind_at(tokens, end - 2) is T.ALIAS:
            end -= 2
        elif kind_at(tokens, end - 2) in ENDS_AN_OPERAND and kind_at(tokens, end - 1) not in (
            T.END,
            T.R_PAREN,
            T.R_BRACKET,
        ):
            end -= 1
        _wrap(tokens, before + 1, end)


def _struct(tokens: list[Token], at: int) -> None:
    """struct(amount total), whose fields are written as the columns of a SELECT are. `dialect` takes that off again."""
    is_call = kind_at(tokens, at + 1) is T.L_PAREN and kind_at(tokens, at - 1) not in (T.ALIAS, T.WITH, T.R_PAREN)
    if is_call and kind_at(tokens, at + 2) is not T.R_PAREN:
        tokens[at + 2 : at + 2] = keywords(tokens[at], T.SELECT, T.ALL)


def _sets(tokens: list[Token], at: int) -> None:
    """ROLLUP (a > 1), where sqlglot takes no comparison."""
    inside = list(outermost(tokens, at + 2)) if kind_at(tokens, at + 1) is T.L_PAREN else []
    ends = [place for place in inside if tokens[place].token_type is T.COMMA] + [place + 1 for place in inside[-1:]]
    for before, end in reversed(list(pairwise([at + 1, *ends]))):
        own = [word_of(tokens[place]) for place in inside if before < place < end]
        if own[1:] and own != ["(", ")"] and own[0] not in _OF_SETS:
            _wrap(tokens, before + 1, end)


def _wrap(tokens: list[Token], start: int, end: int) -> None:
    near = tokens[start - 1]
    call = [like(near, T.VAR, WRAPPED), *keywords(near, T.L_PAREN)]
    tokens[start:end] = [*call, *tokens[start:end], *keywords(near, T.R_PAREN)]


def _max(tokens: list[Token], at: int) -> None:
    """MAX RECURSION LEVEL 10."""
    words = [word_at(tokens, at + ahead) for ahead in (1, 2, 3)]
    if at and words[:2] == ["RECURSION", "LEVEL"] and words[2].isdecimal():
        name = tokens[at - 1 - (kind_at(tokens, at - 1) is T.R_PAREN)]
        name.comments.append(LEVELS + words[2])
        del tokens[at : at + 4]


_REWRITES = {"TABLE": _table, "IDENTIFIER": _identifier, "VALUES": _values, "VIEW": _view, "MAX": _max, "PIVOT": _pivot}
_REWRITES |= {"STRUCT": _struct, **dict.fromkeys(_OF_SETS, _sets)}
