"""Reading the repairs, discards and expiries of a damaged quarantine back from the audit log."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.repairs import with_repairs
from dq_assets.pipeline.integrity.expected import count_logged
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.records.ledger import batches_of
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.selection import looking_into
from dq_assets.spec import columns as c
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import some
from dq_assets.spec.types import union
from dq_assets.spec.values import conform_table
from dq_assets.storage import held
from dq_assets.storage.state import TableState
from dq_assets.storage.system_tables import AUDIT_LOG, LABEL_COLUMNS, LEDGER

_DECIDING = ("repair", "discard", "expire", "reopen")


@dataclass
class _Decided:
    """A held row, as the audit log's entries leave it."""

    origin: int | None
    labels: dict[str, str | None]
    values: dict[str, Any]
    """As text, when it was first decided on."""
    since: datetime
    status: str = "open"
    closed_at: datetime | None = None
    repairs: dict[str, str | None] = field(default_factory=dict)
    masked_repairs: int = 0
    """How many of its repairs may have set a value that the log does not show."""

    def follow(self, entry: Mapping[str, Any]) -> None:
        before, after, details = (json.loads(entry[name] or "{}") for name in ("before", "after", "details"))
        if after[c.STATUS] != self.status:
            self.status, self.closed_at = after[c.STATUS], None if after[c.STATUS] == "open" else entry["timestamp"]
        if entry["action"] != "repair":
            return
        if details.get("revert"):
            self.repairs, self.masked_repairs = {}, 0
            return
        changed = {name.lower(): text for name, text in after.items() if text != before.get(name)}
        # A line that is accepted as it stands has a repair that changes nothing.
        changed = changed or {name: text for name, text in after.items() if name == c.RAW}
        self.repairs = ({} if c.RAW in changed else self.repairs) | changed
        masked = [name.lower() for name, text in after.items() if text == MASK]
        assignments = " ".join(details.get("set") or masked).lower()
        self.masked_repairs += any(name in assignments for name in masked)


def with_decisions(run: Run, table: Table, state: TableState, found: pa.Table) -> tuple[pa.Table, list[str]]:
    """The held rows that were `found`, with all that has been decided of them and of others. Also what is lost."""
    entries = run.lake.read_system(AUDIT_LOG, table.name, where="row_id IS NOT NULL").sort_by("batch").to_pylist()
    decided: dict[int, _Decided] = {}
    for entry in (entry for entry in entries if entry["before"] and entry["after"]):
        labels = {name: entry[column] for name, column in LABEL_COLUMNS.items()}
        first = _Decided(entry["origin_row_id"], labels, json.loads(entry["before"]), entry["timestamp"])
        decided.setdefault(entry["row_id"], first).follow(entry)
    if table.kind is not Kind.INGESTED and (stored := run.lake.open(table.name)):
        found = conform_table(found, union(found.schema, held.quarantine_schema(stored.schema)))
    is_decided = pc.is_in(found[c.ROW_ID], pa.array(list(decided), pa.int64()))
    rows = {row[c.ROW_ID]: row for row in found.filter(is_decided).to_pylist()}
    absent = {at: one for at, one in decided.items() if at not in rows and (one.repairs or one.status != "open")}
    if table.kind is not Kind.INGESTED:
        rows |= {row[c.ROW_ID]: row for row in _with_values(run, table, _made_again(run, table, absent), found.schema)}
    unknown = 0
    for row_id, one in ((row_id, one) for row_id, one in decided.items() if row_id in rows):
        row = rows[row_id]
        row |= {c.STATUS: one.status, c.CLOSED_AT: one.closed_at} if row[c.STATUS] != one.status else {}
        if not one.masked_repairs:
            row[c.REPAIRS] = json.dumps(one.repairs, ensure_ascii=False) if one.repairs else None
        elif not (one.masked_repairs == 1 and _has_masked_repair(row)):
            row[c.REPAIRS], unknown = None, unknown + 1
    losses = [f"the repairs of {some(unknown, 'row')}, whose sensitive values the audit log masks"] if unknown else []
    lines = run.lake.read_system(LEDGER, table.name, ["batch", "kind"]).to_pylist()
    if unlogged := {line["batch"] for line in lines if line["kind"] in _DECIDING} - {one["batch"] for one in entries}:
        losses.append(f"the repairs or discards of batch {min(unlogged)}, which the audit log no longer has")
    elif count_logged(run.lake, AUDIT_LOG, table) < state.contents.logged.get(AUDIT_LOG, 0):
        losses.append("any repairs and discards among the entries that the audit log has lost")
    kept = pa.Table.from_pylist(list(rows.values()), found.schema)
    return pa.concat_tables([found.filter(pc.invert(is_decided)), kept]), losses


def _has_masked_repair(row: Mapping[str, Any]) -> bool:
    """Whether the row was found as it was after that repair, and not as an earlier one left it."""
    return row[c.REPAIRS] is not None and MASK not in json.loads(row[c.REPAIRS]).values()


def _with_values(run: Run, table: Table, rows: list[dict[str, Any]], schema: pa.Schema) -> list[dict[str, Any]]:
    """The texts in their `_raw` are cast as repairs would be. Those that are masked, or do not cast, stay there."""
    plain = {one.name.lower() for one in schema if not (pa.types.is_nested(one.type) or pa.types.is_binary(one.type))}
    for row in rows:
        texts = json.loads(row[c.RAW]).items()
        row[c.REPAIRS] = json.dumps({k.lower(): text for k, text in texts if k.lower() in plain and text != MASK})
    with looking_into(run, table) as quarantine:
        typed = with_repairs(quarantine.session, pa.Table.from_pylist(rows, schema), run.project.forms_of(table))
    return list(held.with_values(typed, {c.REPAIRS: None}).to_pylist())


def _made_again(run: Run, table: Table, absent: Mapping[int, _Decided]) -> list[dict[str, Any]]:
    """Enough of each for a refresh to know it again. Its values are the texts in `_raw`."""
    lines = run.lake.read_system(LEDGER, table.name, ["batch", "next_row_id"]).sort_by("batch").to_pylist()
    lineage = Lineage(run)
    roots = {row_id: one.labels[c.ORIGIN_TABLE] or lineage.first_origin(table.name) for row_id, one in absent.items()}
    files = {
        root: _files_of(run, root, [one.origin for one in absent.values()]) if table.flows else {}
        for root in set(roots.values())
    }
    are_alone = all(flow.stream and flow.stream.one_to_one for flow in table.flows)
    last = [line["batch"] for line in lines[-1:]] or [0]
    batches = batches_of(lines, np.array(list(absent))).tolist() if table.flows and lines else last * len(absent)
    return [
        {
            c.ROW_ID: row_id,
            c.ORIGIN_ROW_ID: one.origin,
            c.SOURCE_FILE: files[roots[row_id]].get(one.origin),
            **one.labels,
            c.RAW: json.dumps({k: v for k, v in one.values.items() if v is not None and not c.is_reserved(k)}),
            c.FAILED_RULES: one.values.get(c.FAILED_RULES),
            c.REASON: "read back from the audit log",
            c.QUARANTINED_AT: one.since,
            c.STATUS: "open",
            c.BATCH: batch,
            c.REPLAYS: 0,
            c.ONE_OF_MANY: not (table.flows and are_alone),
        }
        for (row_id, one), batch in zip(absent.items(), batches, strict=True)
    ]


def _files_of(run: Run, name: str, origins: list[int | None]) -> dict[int | None, str]:
    """By bronze row. A line that was repaired has the id under which it was held."""
    bronze, names = run.project.tables.get(name), [c.ROW_ID, c.SOURCE_FILE]
    if bronze is None or not (wanted := pa.array(filter(None, origins), pa.int64())):
        return {}
    stored = run.lake.open(bronze.name)
    parts = [*(stored.scan(names) if stored else ()), *held.read(run.lake, bronze, columns=names).to_batches()]
    found = (row for rows in parts for row in rows.filter(pc.is_in(rows[c.ROW_ID], wanted)).to_pylist())
    return {row[c.ROW_ID]: row[c.SOURCE_FILE] for row in found}
