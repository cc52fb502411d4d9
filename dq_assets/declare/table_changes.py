"""`table_changes(...)`, as the name of the table that has those changes."""

from sqlglot import TokenType
from sqlglot.errors import SqlglotError

from dq_assets.declare.sql_edits import Edit, edited
from dq_assets.spec.copies import CHANGE_FEED
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import DqSpark, Subject

_FUNCTION = "table_changes"


def with_feed_names(sql: str, subject: Subject) -> str:
    """The query with the name of a change feed for each `table_changes('name', 0)`."""
    try:
        tokens, edits = DqSpark().tokenize(sql) if _FUNCTION in sql.lower() else [], list[Edit]()
    except SqlglotError:
        # The parser says what is wrong.
        return sql
    for at, token in enumerate(tokens[:-2]):
        if token.text.lower() != _FUNCTION or tokens[at + 1].token_type is not TokenType.L_PAREN:
            continue
        name, rest = tokens[at + 2], [one.text for one in tokens[at + 3 : at + 6]]
        if name.token_type is not TokenType.STRING or rest not in ([",", "0", ")"], [",", "1", ")"]):
            raise subject.error(
                f"calls {_FUNCTION} for only some of a table's versions, which have other numbers here.",
                line=token.line,
                fix=f"Write {_FUNCTION}('name', 0), and filter by _commit_timestamp.",
            )
        parts = (name.text.replace("`", "") + CHANGE_FEED).split(".")
        edits.append((token.start, tokens[at + 5].end + 1, ".".join(map(backticked, parts))))
    return edited(sql, edits)
