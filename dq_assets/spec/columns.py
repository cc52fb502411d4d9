"""The columns that dq-assets adds to tables."""

ROW_ID = "_row_id"
SOURCE_ROW_ID = "_source_row_id"
SOURCE_FILE = "_source_file"
SOURCE_LINE = "_source_line"
INGESTED_AT = "_ingested_at"
RESCUED = "_rescued_data"

FAILED_RULES = "_failed_rules"
REASON = "_reason"
RAW = "_raw"
QUARANTINED_AT = "_quarantined_at"
STATUS = "_status"
BATCH = "_batch"
CLOSED_AT = "_closed_at"
REPLAYS = "_replays"
ONE_OF_MANY = "_one_of_many"

PROVENANCE = (ROW_ID, SOURCE_ROW_ID, SOURCE_FILE, SOURCE_LINE, INGESTED_AT)
"""Where a row came from. `SELECT *` in a table's query leaves these out."""

BOOKKEEPING = (FAILED_RULES, REASON, RAW, QUARANTINED_AT, STATUS, BATCH, CLOSED_AT, REPLAYS, ONE_OF_MANY)
"""What a quarantine knows about a held row."""

INTERNAL_PREFIX = "_dq_"
"""Starts the names of working columns, which are never stored."""
HELD_AS = "_dq_held_as"


def is_reserved(name: str) -> bool:
    lowered = name.lower()
    return lowered in PROVENANCE or lowered in BOOKKEEPING or lowered.startswith(INTERNAL_PREFIX)
