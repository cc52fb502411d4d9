"""The words by which a query says how it streams. They are blanked, since the parser does not know them."""

from collections.abc import Iterator, Sequence

from sqlglot import TokenType as T
from sqlglot.tokenizer_core import Token

from dq_assets.sql.errors import Unsupported
from dq_assets.sql.parse.dialect import DqSpark
from dq_assets.sql.parse.tokens import end_of_interval, kind_at, outermost, word_at

_IGNORING = ("SKIPCHANGECOMMITS", "IGNORECHANGES", "IGNOREDELETES")
_AFTER_A_TABLE = (T.FROM, T.JOIN, T.WHERE, T.ON, T.SEMICOLON)


def without_stream_marks(sql: str) -> tuple[str, dict[int, str]]:
    """The SQL without STREAM, its options and WATERMARK, and the offset of each name that was marked.

    With each offset goes the option, if any, by which the query asks not to get that table's updates or deletes.
    """
    lowered = sql.lower()
    tokens = DqSpark().tokenize(sql) if "stream" in lowered or "watermark" in lowered else []
    characters, marked = list(sql), dict[int, str]()
    for gone in _unknown_words(tokens, marked):
        characters[gone.start : gone.end + 1] = (one if one == "\n" else " " for one in sql[gone.start : gone.end + 1])
    return "".join(characters), marked


def _unknown_words(tokens: Sequence[Token], marked: dict[int, str]) -> Iterator[Token]:
    for at in range(1, len(tokens) - 1):
        word, after = word_at(tokens, at), kind_at(tokens, at + 1)
        if word == "STREAM" and kind_at(tokens, at - 1) in (T.FROM, T.JOIN) and after is not T.DOT:
            closing = next((later for later in tokens[at:] if later.token_type is T.R_PAREN), None)
            if after is not T.L_PAREN:
                marked[tokens[at + 1].start] = ""
                yield tokens[at]
            elif closing:
                marked[tokens[at + 2].start] = ""
                yield from (tokens[at], tokens[at + 1], closing)
        elif word == "WITH" and after is T.L_PAREN and marked and word_at(tokens, at + 2) in _IGNORING:
            words = [word_at(tokens, at + step) for step in range(3, 6)]
            size = 4 if words[0] == ")" else 6 if words in (["=", "TRUE", ")"], ["=", "FALSE", ")"]) else 0
            if size and words[:2] != ["=", "FALSE"]:
                marked[max(marked)] = tokens[at + 2].text
            yield from tokens[at : at + size]
        elif word == "WATERMARK":
            yield from _watermark(tokens, at)


def _watermark(tokens: Sequence[Token], start: int) -> Sequence[Token]:
    """Nothing, if the word is only a name."""
    for at in outermost(tokens, start + 1):
        if kind_at(tokens, at) in _AFTER_A_TABLE or (word_at(tokens, at) == "WATERMARK" and at > start + 1):
            break
        if at > start + 1 and [word_at(tokens, at + step) for step in range(3)] == ["DELAY", "OF", "INTERVAL"]:
            if kind_at(tokens, at - 2) is T.ALIAS:
                raise Unsupported("a WATERMARK that adds a column", "Compute that column in a subquery.")
            return tokens[start : end_of_interval(tokens, at + 2)]
    return ()
