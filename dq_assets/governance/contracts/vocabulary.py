"""What an export and an import must agree on."""

import pyarrow as pa

from dq_assets.spec.types import TIMESTAMP, is_number

API_VERSION = "v3.1.0"

# Custom properties, for what the standard has no word for.
ACTION = "dqAction"
CONSTRAINT = "dqConstraint"
NAME = "dqName"
PARENT = "dqParent"
REPLACES = "dqReplacesByKey"
"""That the primary key is `keys=`: a repeat replaces the earlier row, and is not held."""
SEQUENCE_BY = "dqSequenceBy"
SCD_TYPE = "dqScdType"
TRACK_HISTORY, TRACK_HISTORY_EXCEPT = "dqTrackHistory", "dqTrackHistoryExcept"
TRACK_SEQUENCE = "dqTrackSequence"
IGNORE_NULL_UPDATES = "dqIgnoreNullUpdates"
FROM_SNAPSHOTS = "dqFromSnapshots"
SCHEMA_ACTION = "dqSchemaAction"
UNTYPED = "dqUntyped"
"""The columns that a table has, and whose type it does not declare."""

COUNTING = ("SELECT count(*) FROM {object} WHERE NOT coalesce((", "), false)")
"""Around a condition, the query for the rows that fail it."""
SENSITIVE = "restricted"


def logical_type(dtype: pa.DataType) -> str:
    kinds = pa.types
    if is_number(dtype):
        return "integer" if kinds.is_integer(dtype) else "number"
    if kinds.is_nested(dtype):
        return "array" if kinds.is_list(dtype) else "object"
    return {pa.bool_(): "boolean", pa.date32(): "date", TIMESTAMP: "timestamp"}.get(dtype, "string")
