"""What each update, replay and monitor cost."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from dq_assets.errors import DqError
from dq_assets.pipeline.records.events import Row
from dq_assets.pipeline.runs import Run
from dq_assets.storage import metering
from dq_assets.storage.system_tables import USAGE


def usage_row(run: Run, table: str, kind: str, status: str, start: metering.Used, rows: int) -> Row:
    about = {"timestamp": datetime.now(UTC), "table_name": table, "run_id": run.id, "kind": kind, "status": status}
    return {**about, **metering.since(start)._asdict(), "rows": rows}


def record_usage(run: Run, rows: Sequence[Row]) -> None:
    """Work that has committed does not fail for want of its bill."""
    with suppress(DqError, OSError):
        run.lake.keep(USAGE, rows)
