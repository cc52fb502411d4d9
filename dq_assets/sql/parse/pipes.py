"""Pipe syntax, as nested SELECTs. sqlglot lacks some of its operators, and merges others in a wrong order."""

from collections.abc import Sequence

from sqlglot import TokenType as T
from sqlglot.tokenizer_core import Token

from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.parse import limits
from dq_assets.sql.parse.tokens import MARK, keywords, kind_at, like, outermost, word_at, word_of

PIPED = f"{MARK}|>"
"""The alias of the steps so far, through which the aliases of their tables can still be seen."""


def without_pipes(tokens: Sequence[Token]) -> list[Token]:
    if not any(token.token_type is T.PIPE_GT for token in tokens):
        return list(tokens)
    opened: list[list[Token]] = [[]]
    for token in tokens:
        if token.token_type is T.R_PAREN and opened[1:]:
            inside = _nested(opened.pop())
            opened[-1] += inside
        opened[-1].append(token)
        if token.token_type is T.L_PAREN:
            opened.append([])
    statements = _split([token for part in opened for token in part], T.SEMICOLON)
    return _joined([_nested(statement) for statement in statements], keywords(tokens[-1], T.SEMICOLON))


def _nested(tokens: list[Token]) -> list[Token]:
    first, *steps = _split(tokens, T.PIPE_GT)
    if not steps:
        return tokens
    if len(steps) > limits.DEEPEST:
        raise limits.too_deep()
    if not first or not all(steps):
        raise Invalid("has a |> with nothing on one side. Remove it.")
    # The WITH clauses are those of all the steps.
    starts = (at for at in outermost(first) if first[at].token_type in (T.SELECT, T.FROM, T.VALUES))
    start = next(starts, 0) if first[0].token_type is T.WITH else 0
    query = first[start:]
    if query[0].token_type is T.FROM and all(query[at].token_type is not T.SELECT for at in outermost(query)):
        query = [*keywords(query[0], T.SELECT, T.STAR), *query]
    for step in steps:
        query = _step(query, step[0], step[1:])
    return [*first[:start], *query]


def _step(query: list[Token], operator: Token, given: list[Token]) -> list[Token]:
    def words(*kinds: T) -> list[Token]:
        return keywords(operator, *kinds)

    def select(columns: list[Token], *rest: Token, is_named: bool = False) -> list[Token]:
        alias = [] if is_named else [like(operator, T.IDENTIFIER, PIPED)]
        return [*words(T.SELECT), *columns, *words(T.FROM, T.L_PAREN), *query, *words(T.R_PAREN), *alias, *rest]

    match word_of(operator).removeprefix(MARK):
        case "SELECT":
            return select(given)
        case "EXTEND":
            return select([*words(T.STAR, T.COMMA), *given])
        case "DROP":
            return select([*words(T.STAR, T.EXCEPT, T.L_PAREN), *given, *words(T.R_PAREN)])
        case "AS":
            return select(words(T.STAR), operator, *given, is_named=True)
        case "SET":
            for change in _split(given, T.COMMA):
                if kind_at(change, 1) is not T.EQ:
                    raise Invalid("has a |> SET that is not of the form name = value. Correct it.")
                replaced = [*words(T.STAR, T.REPLACE, T.L_PAREN), *change[2:], *words(T.ALIAS), change[0]]
                query = select([*replaced, *words(T.R_PAREN)])
            return query
        case "AGGREGATE":
            totals, *grouped = _split(given, T.GROUP_BY)
            keys = [key for clause in grouped for key in _split(clause, T.COMMA)]
            if any(len(key) == 1 and word_at(key, 0).isdigit() for key in keys):
                raise Unsupported("a position in the GROUP BY of |> AGGREGATE", "Name the column.")
            places = _joined([[like(operator, T.NUMBER, str(at + 1))] for at in range(len(keys))], words(T.COMMA))
            columns = _joined([*keys, totals] if totals else keys, words(T.COMMA))
            return select(columns, *words(T.GROUP_BY), *places) if keys else select(columns)
    return select(words(T.STAR), operator, *given)


def _split(tokens: list[Token], kind: T) -> list[list[Token]]:
    places = [at for at in outermost(tokens) if tokens[at].token_type is kind]
    return [tokens[start + 1 : end] for start, end in zip([-1, *places], [*places, len(tokens)], strict=True)]


def _joined(parts: Sequence[list[Token]], between: list[Token]) -> list[Token]:
    return [token for part in parts for token in (*between, *part)][len(between) :]
