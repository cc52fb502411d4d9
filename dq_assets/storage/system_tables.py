"""The columns of the system tables."""

import pyarrow as pa

from dq_assets.spec.columns import FLOW, ORIGIN_TABLE
from dq_assets.spec.types import TIMESTAMP
from dq_assets.storage import monitor_tables
from dq_assets.storage.state import Counts

ALERTS = "system.alerts"
LEDGER = "system.ledger"
EVENT_LOG = "system.event_log"
METRICS = "system.expectation_metrics"
FILES = "system.files"
AUDIT_LOG = "system.audit_log"
CONVENTIONS = "system.conventions"
ROW_LOG = "system.row_log"
RULES = "system.rules"
USAGE = "system.usage"
TABLE_RESULTS = "system.table_results"
INCIDENTS = "system.incidents"
PROFILE_METRICS = "system.profile_metrics"
DRIFT_METRICS = "system.drift_metrics"

FREE_TEXT = frozenset({"message", "error", "details", "reason", "before", "after", "title", "next_command", "subject"})
"""The columns that may quote a value."""
UNINDEXED = FREE_TEXT | {"state", "loads"}
"""Those that get no statistics."""
BOOKKEEPING = (LEDGER, FILES, CONVENTIONS, ROW_LOG, AUDIT_LOG)
"""Those that account for a table's rows, and so must have all that its batches added."""

LABEL_COLUMNS = {FLOW: "flow", ORIGIN_TABLE: "origin_table"}
"""What the row log and the audit log call a row's labels."""
_TEXT, _NUMBER = pa.string(), pa.int64()
_BATCH = [("table_name", _TEXT), ("batch", _NUMBER), ("run_id", _TEXT), ("timestamp", TIMESTAMP)]
_JUDGED_BY = [("rule_set", _TEXT), ("rules_version", _NUMBER)]
_ORIGIN = [
    *((name, _TEXT) for name in ("pipeline_name", "update_id", "flow_name", "dataset_name")),
    ("batch_id", _NUMBER),
]

SCHEMAS = {
    TABLE_RESULTS: monitor_tables.RESULTS,
    INCIDENTS: monitor_tables.INCIDENTS,
    PROFILE_METRICS: monitor_tables.PROFILES,
    DRIFT_METRICS: monitor_tables.DRIFTS,
    USAGE: pa.schema(
        [
            ("timestamp", TIMESTAMP),
            *((name, _TEXT) for name in ("table_name", "run_id", "kind", "status")),
            *((name, pa.float64()) for name in ("seconds", "cpu_seconds")),
            *((name, _NUMBER) for name in ("rows", "bytes_read", "bytes_written")),
        ]
    ),
    LEDGER: pa.schema(
        [
            *_BATCH,
            ("kind", _TEXT),
            *((name, _NUMBER) for name in Counts.model_fields),
            *((name, _NUMBER) for name in ("attempt", "generation", "source_generation", "cursor", "next_row_id")),
            ("shape", _TEXT),
            ("built_from", _TEXT),
            ("quarantine_changes", _TEXT),
            ("withdrawal", _NUMBER),
            *_JUDGED_BY,
            ("carried", _NUMBER),
            ("checksum", _NUMBER),
            ("state", _TEXT),
            ("loads", _TEXT),
            ("flow", _TEXT),
            ("sequence", _NUMBER),
        ]
    ),
    RULES: pa.schema(
        [
            ("version", _NUMBER),
            ("timestamp", TIMESTAMP),
            *((name, _TEXT) for name in ("change", "name", "table_name", "tag", "owner", "kind", "condition")),
            *((name, _TEXT) for name in ("action", "user", "reason", "location", "project", "run_id", "fingerprint")),
        ]
    ),
    EVENT_LOG: pa.schema(
        [
            ("id", _TEXT),
            ("sequence", _NUMBER),
            ("origin", pa.struct(_ORIGIN)),
            ("timestamp", TIMESTAMP),
            *((name, _TEXT) for name in ("message", "level", "error", "details", "event_type")),
        ]
    ),
    METRICS: pa.schema(
        [
            *_BATCH,
            ("kind", _TEXT),
            ("committed", pa.bool_()),
            ("name", _TEXT),
            ("action", _TEXT),
            ("passed", _NUMBER),
            ("failed", _NUMBER),
            ("failure_rate", pa.float64()),
            *_JUDGED_BY,
            ("flow", _TEXT),
        ]
    ),
    FILES: pa.schema(
        [
            *_BATCH,
            ("generation", _NUMBER),
            ("path", _TEXT),
            ("status", _TEXT),
            *((name, _NUMBER) for name in ("size", "modified_ns", "rows", "bad_lines")),
            ("sha256", _TEXT),
            ("details", _TEXT),
            ("sequence", _NUMBER),
            ("changed_ns", _NUMBER),
        ]
    ),
    CONVENTIONS: pa.schema(
        [
            *_BATCH,
            ("generation", _NUMBER),
            ("path", _TEXT),
            ("first_row_id", _NUMBER),
            ("column_name", _TEXT),
            ("convention", _TEXT),
            ("flow", _TEXT),
        ]
    ),
    AUDIT_LOG: pa.schema(
        [
            *_BATCH,
            *((name, _TEXT) for name in ("user", "action", "reason", "details")),
            *((name, _NUMBER) for name in ("row_id", "origin_row_id")),
            *((name, _TEXT) for name in ("before", "after", "flow", "origin_table")),
        ]
    ),
    ALERTS: pa.schema(
        [
            ("id", _TEXT),
            ("sequence", _NUMBER),
            ("timestamp", TIMESTAMP),
            *((name, _TEXT) for name in ("project", "destination", "status", "event_type", "state", "alert")),
            *((name, _TEXT) for name in ("condition_key", "table_name", "job", "task_key", "run_id", "url")),
            *((name, _TEXT) for name in ("title", "message", "next_command", "details")),
            ("row_count", _NUMBER),
            ("downstream", pa.list_(_TEXT)),
            ("started_at", TIMESTAMP),
            ("standing", pa.bool_()),
            ("members", pa.list_(_TEXT)),
            ("attempts", _NUMBER),
            ("error", _TEXT),
            ("failure", _TEXT),
            *((name, TIMESTAMP) for name in ("tried_at", "next_try_at")),
        ]
    ),
    ROW_LOG: pa.schema(
        [
            *_BATCH,
            ("generation", _NUMBER),
            ("event", _TEXT),
            ("rule", _TEXT),
            *((name, pa.list_(_NUMBER)) for name in ("row_ids", "origin_row_ids")),
            *((name, _TEXT) for name in ("flow", "origin_table")),
        ]
    ),
}
