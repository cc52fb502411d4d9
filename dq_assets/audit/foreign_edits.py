"""The commits that other writers have made to a table, kept on record beyond the life of its Delta log."""

import json
import math

from dq_assets.pipeline.records import events
from dq_assets.pipeline.records.ledger import Line, generation_lines, last_afresh
from dq_assets.pipeline.runs import Run
from dq_assets.spec.tables import Table
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.system_tables import AUDIT_LOG

_OF_TABLE, _OF_QUARANTINE = "edited_elsewhere", "quarantine_edited_elsewhere"


def foreign_edits(run: Run, table: Table, target: Snapshot, lines: list[Line]) -> list[str]:
    """Since its rows were last written afresh."""
    since = last_afresh(table, lines)
    return list(
        dict.fromkeys([*_recorded_edits(run, table, _OF_TABLE, since["batch"]), *target.edits_since(since["attempt"])])
    )


def quarantine_edits(run: Run, table: Table) -> list[str]:
    logged = quarantine.edits_since(0) if (quarantine := run.lake.open(table.quarantine_name)) else []
    return list(dict.fromkeys([*_recorded_edits(run, table, _OF_QUARANTINE), *logged]))


def record_foreign_edits(run: Run, table: Table, before: float = math.inf) -> None:
    """Call it before the Delta log, in which an audit would find them, is cleared up to that version."""
    target = run.lake.open(table.name)
    # The ledger is long, and few tables have another writer.
    if target and target.edits_since(-1, before) and (lines := generation_lines(run.lake, table)):
        since = last_afresh(table, lines)
        known = _recorded_edits(run, table, _OF_TABLE, since["batch"])
        if commits := [edit for edit in target.edits_since(since["attempt"], before) if edit not in known]:
            entry = events.audit_row(run, table, lines[-1]["batch"], _OF_TABLE, None, {"commits": commits})
            run.lake.log(AUDIT_LOG, [entry])


def record_quarantine_edits(run: Run, table: Table, before: float = math.inf) -> None:
    """As `record_foreign_edits`."""
    if (quarantine := run.lake.open(table.quarantine_name)) and (edits := quarantine.edits_since(0, before)):
        known, batch = _recorded_edits(run, table, _OF_QUARANTINE), run.lake.state(table.name).checkpoint.batch
        if commits := [edit for edit in edits if edit not in known]:
            run.lake.log(AUDIT_LOG, [events.audit_row(run, table, batch, _OF_QUARANTINE, None, {"commits": commits})])


def _recorded_edits(run: Run, table: Table, action: str, first_batch: int = 0) -> list[str]:
    where = f"action = '{action}' AND batch >= {first_batch}"
    earlier = run.lake.read_system(AUDIT_LOG, table.name, ["details"], where)[0].to_pylist()
    return [edit for details in earlier for edit in json.loads(details)["commits"]]
