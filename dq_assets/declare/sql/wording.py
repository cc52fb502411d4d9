"""A message that is shared with Python pipelines, in the words of a SQL file."""

import re

from dq_assets.declare.sql.properties import OF_FILES, OF_TABLES
from dq_assets.errors import DqError
from dq_assets.spec.tables import Table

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
    " with sheet= in dq.ingest": " with sheet=",
    "= to dq.ingest": "=",
    "encoding in dq.ingest": "encoding",
    "dq.ingest": "read_files",
    "dq.check": "a materialized view with EXPECT",
    "partition_cols=": "PARTITIONED BY",
    "columns=[...]": "header => false with a schema",
    "schema=": "a column list",
    "scd_type=2": "STORED AS SCD TYPE 2",
    "track_history=": "TRACK HISTORY ON",
    "track_history_except=": "TRACK HISTORY ON * EXCEPT",
    "apply_as_truncates=": "APPLY AS TRUNCATE WHEN",
    "Give it keys=": "Fill it with AUTO CDC INTO",
}
_NAMES = "|".join(sorted(OF_FILES | OF_TABLES))
_OPTION = re.compile(rf'\b({_NAMES})=(?:"([^"]*)"|(True|False|\d+)|(?=[ .,]|$))')


def in_sql_words(message: str) -> str:
    """A message about any other file comes back as it is."""
    return _reworded(message) if _ABOUT_SQL.match(message) else message


def reword_for_sql(error: DqError) -> None:
    """An error about any other file stays as it is."""
    if _ABOUT_SQL.match(str(error)):
        error.reword(_reworded)


def in_words_of(table: Table, note: str) -> str:
    """For a note that does not begin with its place."""
    if not table.location.is_sql or not _OPTION.search(note):
        return note
    return f"{_reworded(note)} The 'dq.' options go in TBLPROPERTIES."


def _reworded(message: str) -> str:
    for python, sql in _PHRASES.items():
        message = message.replace(python, sql)
    return _OPTION.sub(_as_property, message)


def _as_property(option: re.Match[str]) -> str:
    name, text, other = option.groups()
    value = other.lower() if other else text
    return f"'dq.{name}'" if value is None else f"'dq.{name}' = '{value}'"
