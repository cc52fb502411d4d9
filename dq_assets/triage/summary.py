"""What is in a table's quarantine."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.lake.staging import OPEN_ROWS
from dq_assets.lake.storage import Lake
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Table
from dq_assets.update.held import HELD
from dq_assets.update.splitting import SAMPLE_ROWS, sample_row


@dataclass(frozen=True)
class Summary:
    open: int
    oldest: datetime | None
    by_status: dict[str, int]
    by_rule: dict[str, int]
    """The open rows that fail each rule, most first."""
    by_file: dict[str, int]


def summarize(lake: Lake, table: Table) -> Summary:
    columns = [c.STATUS, c.FAILED_RULES, c.SOURCE_FILE, c.QUARANTINED_AT]
    quarantine = lake.open(table.quarantine_name)
    rows = quarantine.read(columns) if quarantine else HELD.empty_table()
    waiting = rows.filter(pc.equal(rows[c.STATUS], "open"))
    return Summary(
        open=waiting.num_rows,
        oldest=pc.min(waiting[c.QUARANTINED_AT]).as_py(),
        by_status=_tally(rows[c.STATUS]),
        by_rule=_tally(pc.list_flatten(waiting[c.FAILED_RULES])),
        by_file=_tally(waiting[c.SOURCE_FILE]),
    )


def open_sample(lake: Lake, table: Table) -> list[dict[str, Any]]:
    quarantine = lake.open(table.quarantine_name)
    if quarantine is None:
        return []
    own = [name for name in quarantine.schema.names if not c.is_reserved(name) or name == c.SOURCE_LINE]
    shown = [c.FAILED_RULES, c.RAW, *own, c.SOURCE_FILE]
    first = next((batch for batch in quarantine.scan(shown, OPEN_ROWS) if batch.num_rows), None)
    rows = first.slice(0, SAMPLE_ROWS).to_pylist() if first is not None else []
    return [sample_row(row) for row in rows]


def _tally(values: pa.ChunkedArray) -> dict[str, int]:
    counts = [(count["values"], count["counts"]) for count in pc.value_counts(values.drop_null()).to_pylist()]
    return dict(sorted(counts, key=lambda count: (-count[1], count[0])))
