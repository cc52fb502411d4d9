"""What becomes of a table's rows in the system tables when it is renamed or dropped. Each step can be repeated."""

import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.pipeline.moves.names import NewNames, with_column, with_texts
from dq_assets.pipeline.rules.history import signed
from dq_assets.pipeline.runs import Run
from dq_assets.sources.earlier_recalls import RECALL, UNDO
from dq_assets.storage import system_tables as s
from dq_assets.storage.delta.purge import purge
from dq_assets.storage.files import write_durably
from dq_assets.storage.lake import Lake
from dq_assets.storage.rule_log import read_rulebook, write_entries

RENAMED_IN = [name for name in s.SCHEMAS if name not in (s.ALERTS, s.RULES)]
"""An alert stays as it was sent."""
DROPPED_IN = [name for name in RENAMED_IN if name not in (s.EVENT_LOG, s.USAGE)]
"""What was done, and what it cost, stays on record."""

_NESTED = ("origin", "downstream", "downstream_impact", "root_cause_analysis")
_OF_A_ROW = ("batch", "row_id", "origin_row_id", "before", "after")


def rename_in(lake: Lake, log: str, names: NewNames, is_resumed: bool) -> None:
    with lake.lock(log):
        if stored := lake.open(log):
            marks = {f"dq.{new}": stored.app_transaction(f"dq.{old}") for old, new in names.tables.items()}
            _rewrite(lake, log, partial(_renamed, names), is_resumed, {name: at for name, at in marks.items() if at})


def drop_in(lake: Lake, log: str, table: str, is_resumed: bool) -> None:
    with lake.lock(log):
        _rewrite(lake, log, partial(_without, log, table), is_resumed, {})


def rename_rules(run: Run, names: NewNames, is_resumed: bool) -> None:
    """A rule may have been set or retired under both names. The one in force must then have the last entry."""
    lake = run.lake
    with lake.lock(s.RULES):
        book = read_rulebook(lake)
        for old, new in names.tables.items():
            last = {one.name: one for one in book.entries if one.is_stored and one.table_name in (old, new)}
            in_force = {one.name: one for name in (old, new) for one in book.stored if one.table_name == name}
            again = [replace(one, change="changed") for name, one in in_force.items() if one is not last[name]]
            book = write_entries(lake, book, signed(run, again))
        _note_changes(lake, names.tables, {})
        _rewrite(lake, s.RULES, partial(_renamed, names), is_resumed, {})
        stored = (one for one in read_rulebook(lake).entries if one.is_stored)
        moved = {str(one.table_name): one.timestamp for one in stored if one.table_name in names.tables.values()}
        _note_changes(lake, (), moved)


def retire_rules(run: Run, table: str) -> None:
    with run.lake.lock(s.RULES):
        book = read_rulebook(run.lake)
        own = (one for one in book.in_force.values() if one.table_name == table)
        retired = [replace(one, change="retired", reason="The table was dropped.") for one in own]
        write_entries(run.lake, book, signed(run, retired))


def _note_changes(lake: Lake, gone: Collection[str], moved: Mapping[str, datetime]) -> None:
    with suppress(FileNotFoundError, ValueError):
        noted = {name: at for name, at in json.loads(lake.rule_changes.read_bytes()).items() if name not in gone}
        noted |= {name: at.isoformat() for name, at in moved.items()}
        write_durably(lake.rule_changes, json.dumps(noted).encode())


def _rewrite(
    lake: Lake, log: str, change: Callable[[pa.RecordBatch], pa.RecordBatch], is_resumed: bool, marks: Mapping[str, int]
) -> None:
    """Its earlier versions go, or a recovery would bring their rows back."""
    if (stored := lake.open(log)) is None:
        return
    is_due = any(stored.app_transaction(name) != at for name, at in marks.items())
    if is_due := is_due or any(not change(rows).equals(rows) for rows in stored.scan()):
        stored.overwrite(stored.schema, map(change, stored.as_it_is().scan()), marks, ())
    if is_due or is_resumed:
        purge(lake.path(log), stored)


def _renamed(names: NewNames, rows: pa.RecordBatch) -> pa.RecordBatch:
    if "full_name" in rows.schema.names:
        rows = names.columns(rows, "full_name")
        for at, name in enumerate(("schema_name", "table_name")):
            rows = with_column(rows, name, pc.list_element(pc.split_pattern(rows["full_name"], ".", max_splits=1), at))
    for name in set(_NESTED).intersection(rows.schema.names):
        rows = with_column(rows, name, pa.array(names.value(rows[name].to_pylist()), rows[name].type))
    rows = names.columns(rows, "table_name", "root_cause", *s.LABEL_COLUMNS.values())
    return with_texts(rows, {"state": names.json, "shape": names.json})


def _without(log: str, table: str, rows: pa.RecordBatch) -> pa.RecordBatch:
    """The audit log keeps who did what and why, but no longer of which row. Incidents are resolved."""
    is_own = pc.fill_null(pc.equal(rows["full_name" if log == s.TABLE_RESULTS else "table_name"], table), False)
    values: dict[str, object] = {}
    if log == s.AUDIT_LOG:
        is_recall = pc.and_(is_own, pc.is_in(rows["action"], pa.array([RECALL, UNDO])))
        details = with_texts(
            pa.record_batch({"d": pc.if_else(is_recall, rows["details"], None)}), {"d": _without_files}
        )
        rows = with_column(rows, "details", pc.coalesce(details[0], rows["details"]))
        is_own = pc.and_(is_own, rows["batch"].is_valid())
        values = dict.fromkeys(set(_OF_A_ROW).intersection(rows.schema.names))
    elif log == s.INCIDENTS:
        is_own = pc.and_(is_own, rows["resolved_at"].is_null())
        values = {"status": "resolved", "resolved_at": datetime.now(UTC)}
    else:
        return rows.filter(pc.invert(is_own))
    for name, value in values.items():
        rows = with_column(rows, name, pc.if_else(is_own, pa.scalar(value, rows[name].type), rows[name]))
    return rows


def _without_files(details: str) -> str:
    """Of a recall. They would be kept out of a later table of the same name."""
    return json.dumps({key: value for key, value in json.loads(details).items() if key != "files"})
