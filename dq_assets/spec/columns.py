"""The columns that dq-assets adds to tables."""

from collections.abc import Collection

ROW_ID = "_row_id"
SOURCE_ROW_ID = "_source_row_id"
ORIGIN_ROW_ID = "_origin_row_id"
FLOW, ORIGIN_TABLE = "_dq_flow", "_dq_origin_table"
LABELS = (FLOW, ORIGIN_TABLE)
"""A table has these once it, or a table that it streams from, has had several flows."""
SOURCE_FILE = "_source_file"
SOURCE_LINE = "_source_line"
INGESTED_AT = "_ingested_at"
SNAPSHOT_VERSION = "_dq_snapshot"
RESCUED = "_rescued_data"

FAILED_RULES = "_failed_rules"
REASON = "_reason"
RAW = "_raw"
UNCONVERTED = "_unconverted"
"""Starts each key of `RAW` that stands for text which a query could not convert."""
QUARANTINED_AT = "_quarantined_at"
STATUS = "_status"
BATCH = "_batch"
CLOSED_AT = "_closed_at"
REPLAYS = "_replays"
ONE_OF_MANY = "_one_of_many"
REPAIRS = "_repairs"
REOPENED_AT = "_reopened_at"

RECOMPUTED = range(-(2**62) + 1, -(2**32))
"""The origins of the rows of a flow that is recomputed. Those of another writer's rows are nearer to zero."""

IDS = (ROW_ID, SOURCE_ROW_ID, ORIGIN_ROW_ID)
PROVENANCE = (*IDS, *LABELS, SOURCE_FILE, SOURCE_LINE, INGESTED_AT, SNAPSHOT_VERSION)
"""Where a row came from. `SELECT *` in a table's query leaves these out."""
ONLY_INGESTED = (SOURCE_LINE, INGESTED_AT)
"""Any other table has these only from its query. Pipelines often give such a name to a column of their own."""

BOOKKEEPING = (
    FAILED_RULES,
    REASON,
    RAW,
    QUARANTINED_AT,
    STATUS,
    BATCH,
    CLOSED_AT,
    REPLAYS,
    ONE_OF_MANY,
    REPAIRS,
    REOPENED_AT,
)
"""What a quarantine knows about a held row."""

ABOUT = {
    ROW_ID: "Unique in this table.",
    SOURCE_ROW_ID: "The id of its row in the source table.",
    ORIGIN_ROW_ID: "The id of its row in bronze.",
    FLOW: "The flow that brought it. NULL stands for the table's first flow.",
    ORIGIN_TABLE: "The bronze table that has that row. NULL stands for the first that the table read.",
    SOURCE_FILE: "The file that the row came from.",
    SOURCE_LINE: "Its line in that file.",
    INGESTED_AT: "When it was taken in.",
    SNAPSHOT_VERSION: "The version of the snapshot that first had it.",
    RESCUED: "The values of unexpected columns, as JSON.",
    FAILED_RULES: "Every rule that the row failed.",
    REASON: "Why it is held, in words.",
    RAW: "The original text of what did not cast or parse.",
    QUARANTINED_AT: "When it was first held.",
    STATUS: "Open, or how it closed.",
    BATCH: "The batch that first held it.",
    CLOSED_AT: "When it closed.",
    REPLAYS: "How many replays it has failed.",
    ONE_OF_MANY: "Whether its source row yielded other rows too.",
    REPAIRS: "The values that it was repaired with, as JSON.",
    REOPENED_AT: "When it was last opened again.",
}

INTERNAL_PREFIX = "_dq_"
"""Starts the names of the `LABELS`, and of working columns, which are never stored."""
HELD_AS = "_dq_held_as"
"""For a row that is judged again: which of the quarantine's rows it is."""
DELETES = "_dq_deletes"
"""Whether a row meets its table's `apply_as_deletes`."""
TRUNCATES = "_dq_truncates"
"""Whether it meets `apply_as_truncates`. Such a row counts among the `DELETES` too."""
FATE = "_dq_fate"
"""In a table's versions, what each is: an event of some kind, or one of the following. NULL is a delete."""
LOST, HELD, DROPPED = "lost", "held", "dropped"
"""A good row that lost to a newer one of its key, a held row that did, and a row that a rule dropped."""
SEQUENCE = "_dq_sequence_"
"""Starts the name of each part of a sequence that is computed."""
START_AT, END_AT = "__START_AT", "__END_AT"
"""The sequence at which a version in a history begins, and that at which it ends."""
ARRIVAL = "_dq_arrival"
"""Orders the rows of a batch as they came. Those from one source row have the same."""
POSITION = "_dq_position"
"""On a cluster, where rows have no order: a number that no other row of the batch has."""
HINTS = "_dq_hints"
"""For a row with values that did not cast: a line for each that an option might mend."""


def lineage_in(source_columns: Collection[str]) -> tuple[str, str, str]:
    """The columns of a source that become its reader's `_source_row_id`, `_source_file` and `_origin_row_id`.

    Where the last is NULL, as in bronze but for a line that was replayed, the first stands in for it.
    """
    return ROW_ID, SOURCE_FILE, ORIGIN_ROW_ID if ORIGIN_ROW_ID in source_columns else ROW_ID


def is_reserved(name: str) -> bool:
    lowered = name.lower()
    return lowered in PROVENANCE or lowered in BOOKKEEPING or lowered.startswith(INTERNAL_PREFIX)


KEPT_OUT_STATUSES = ("discarded", "expired")
"""Those of a held row that no replay or refresh writes."""
