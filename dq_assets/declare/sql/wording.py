"""A message that is shared with Python pipelines, in the words of a SQL file."""

import re

from dq_assets.declare.sql.properties import OF_FILES, OF_TABLES

_ABOUT_SQL = re.compile(r"[^\n:]*\.sql:\d+: ", re.IGNORECASE)
_PHRASES = {
    "Declare it with @dq.materialized_view": "Make it a MATERIALIZED VIEW",
    "declare it with @dq.materialized_view": "make it a MATERIALIZED VIEW",
    "with @dq.materialized_view": "as a MATERIALIZED VIEW",
    ". @dq.materialized_view": ". A MATERIALIZED VIEW",
    "@dq.materialized_view": "a MATERIALIZED VIEW",
    "@dq.table": "a STREAMING TABLE",
    "@dq.expect_or_quarantine or EXPECT": "EXPECT",
    "dq.references": "a FOREIGN KEY",
    "dq.ingest": "read_files",
    "dq.check": "a materialized view with EXPECT",
    "partition_cols=": "PARTITIONED BY",
    "columns=[...]": "header => false with a schema",
    "schema=": "a column list",
    "Give it keys=": "Fill it with AUTO CDC INTO",
}
_OPTION = re.compile(rf"\b({'|'.join(sorted(OF_FILES | OF_TABLES))})=(?=[ .,]|$)")


def in_sql_words(message: str) -> str:
    """A message about any other file comes back as it is."""
    if not _ABOUT_SQL.match(message):
        return message
    for python, sql in _PHRASES.items():
        message = message.replace(python, sql)
    return _OPTION.sub(r"'dq.\1'", message)
