"""Restoring the system tables from the files that they have left."""

from dq_assets.storage.delta.compaction import SHORT_HISTORY
from dq_assets.storage.delta.damage import LOG, Damaged, damaged, damaged_log_files
from dq_assets.storage.delta.salvage import mend_log, readable_files, rows_in
from dq_assets.storage.lake import Lake
from dq_assets.storage.rule_log import lost_changes, read_rulebook
from dq_assets.storage.system_tables import (
    ALERTS,
    BOOKKEEPING,
    DRIFT_METRICS,
    EVENT_LOG,
    FILES,
    INCIDENTS,
    METRICS,
    PROFILE_METRICS,
    RULES,
    SCHEMAS,
)

_KEYS = {
    ALERTS: ["sequence"],
    INCIDENTS: ["id"],
    RULES: ["version"],
    FILES: ["table_name", "generation", "batch", "path", "status", "sha256", "modified_ns", "sequence"],
}
"""Of those whose rows are not told apart by all their values."""
_COMPUTED = (PROFILE_METRICS, DRIFT_METRICS)
"""Their earlier files have rows that were replaced, and the monitors compute again whatever they lack."""


def damaged_system_tables(lake: Lake) -> dict[str, str]:
    """What is wrong with each that has a file which cannot be read, or has lost a stored rule."""
    found = {name: problem for name in SCHEMAS if lake.path(name).is_dir() and (problem := _problem_of(lake, name))}
    if RULES not in found and (lost := lost_changes(lake, read_rulebook(lake))):
        found[RULES] = f"It has lost the last change of a stored rule of {', '.join(lost)}"
    return found


def _problem_of(lake: Lake, name: str) -> str | None:
    folder = lake.path(name)
    try:
        with lake.lock(name):
            if (stored := lake.open(name)) is None:
                return f"The Delta log {folder / LOG} is gone" if readable_files(folder, SCHEMAS[name]) else None
            files = damaged_log_files(folder) or stored.damaged_files()
            return damaged(files).problem if files else None
    except Damaged as error:
        return error.problem


def restore_system_table(lake: Lake, name: str) -> bool:
    """Gives it each row that any of its files has, once. Whether that changed it."""
    folder = lake.path(name)
    with lake.lock(name):
        was_mended, stored = bool(mend_log(folder)), lake.open(name)
        files = readable_files(folder, SCHEMAS[name])
        if name in _COMPUTED:
            files = [file for file in files if stored and file.name in stored.file_sizes]
        if not (stored or files):
            return was_mended
        rows = rows_in(files, SCHEMAS[name], _KEYS.get(name))
        if stored and not stored.damaged_files() and stored.row_count == sum(map(len, rows.scan())):
            return was_mended
        has_history = name in (*BOOKKEEPING, EVENT_LOG, METRICS)
        stored = stored or lake.create(name, SCHEMAS[name], properties={} if has_history else SHORT_HISTORY)
        stored.overwrite(rows.schema, rows.scan(), {}, ())
        return True
