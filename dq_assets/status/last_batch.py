"""A table's latest batch of new rows, read from the system tables once a replay or an idle run has come after it."""

import json

import pyarrow.compute as pc

from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.lake import Lake
from dq_assets.storage.state import Counts, RuleResult, Verdict
from dq_assets.storage.system_tables import EVENT_LOG, LEDGER, METRICS

_OF_NEW_ROWS = "kind IN ('update', 'refresh')"
_RESULT_COLUMNS = ["name", "action", "passed", "failed"]


def last_counts(lake: Lake, table: Table) -> tuple[int, Counts] | None:
    """The batch's number and counts. The replay of a view is such a batch, as it judges all the view's rows."""
    where = f"{_OF_NEW_ROWS} OR kind = 'replay'" if table.kind is Kind.MATERIALIZED else _OF_NEW_ROWS
    lines = lake.read_system(LEDGER, table.name, ["batch", *Counts.model_fields], where)
    if not lines.num_rows:
        return None
    batch = pc.max(lines["batch"]).as_py()
    flows = lines.filter(pc.field("batch") == batch).drop_columns("batch").to_pylist()
    return batch, sum((Counts.on_ledger(line) for line in flows), Counts())


def last_verdict(lake: Lake, table: Table, has_failed: bool) -> Verdict:
    """Without samples, which the system tables do not keep. With `has_failed`, an update that failed counts too."""
    batch = found[0] if (found := last_counts(lake, table)) else 0
    where = f"{_OF_NEW_ROWS} AND ((batch = {batch} AND committed) OR (batch > {batch} AND {has_failed}))"
    rows = lake.read_system(METRICS, table.name, ["batch", "flow", *_RESULT_COLUMNS], where).to_pylist()
    latest = max((row["batch"] for row in rows), default=batch)
    rules: dict[str, RuleResult] = {}
    # A batch that failed may have been tried several times, and each flow counts as it was judged last.
    for row in {(row["flow"], row["name"]): row for row in rows if row["batch"] == latest}.values():
        total = rules.setdefault(row["name"], RuleResult(name=row["name"], action=row["action"]))
        total.passed, total.failed = total.passed + row["passed"], total.failed + row["failed"]
    verdict = Verdict(batch=latest, rules=list(rules.values()))
    if log := lake.open(EVENT_LOG):
        for event in log.read(["origin", "details"], "event_type = 'schema_change'").to_pylist():
            if (event["origin"]["dataset_name"], event["origin"]["batch_id"]) == (table.name, batch):
                details = json.loads(event["details"])["schema_change"]
                verdict.new_columns, verdict.schema_changes = details["new_columns"], details["changes"]
    return verdict
