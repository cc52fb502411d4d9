"""Recording the deliveries that a run did not load: those that it refused, skipped or found again."""

import json
from collections.abc import Collection, Sequence

from dq_assets.declare.sql.wording import in_words_of
from dq_assets.pipeline.records import events
from dq_assets.pipeline.start import Start
from dq_assets.sources.base import Deliveries, Listed, Skip
from dq_assets.sources.cut_off import CUT_OFF, place_key
from dq_assets.storage.state import Cause
from dq_assets.storage.system_tables import EVENT_LOG, FILES


def file_row(start: Start, batch: int, generation: int, file: Listed, status: str, **facts: object) -> events.Row:
    identity = {
        "path": file.name,
        "size": file.size,
        "modified_ns": file.modified_ns,
        "changed_ns": file.changed_ns or None,
    }
    return events.batch_row(start.run, start.table, batch, generation=generation, status=status, **identity, **facts)


def record_sightings(start: Start, deliveries: Deliveries, sequence: int) -> None:
    """Known files that have a new time or place. `sequence` is higher than in any earlier run."""
    rows = [_row(start, file, "touched", sha256=own, sequence=sequence) for file, own in deliveries.touched]
    for file, before in deliveries.still_skipped:
        rows.append(_row(start, file, "skipped", sha256=before.sha256, details=before.details, sequence=sequence))
    start.run.lake.log(FILES, rows)


def record_skips(start: Start, skips: Sequence[Skip], sequence: int) -> None:
    """The event comes first, so that a crash can repeat the report but not lose it."""
    run, batch = start.run, start.state.checkpoint.batch
    rows, logged = [], []
    for skip in skips:
        details = {"arrival": skip.how, "reason": skip.message}
        details |= (
            {"resaved" if skip.place.name in skip.twins[:1] else "content": skip.own_sha256} if skip.own_sha256 else {}
        )
        rows.append(
            _row(start, skip.place, "skipped", sha256=skip.sha256, details=json.dumps(details), sequence=sequence)
        )
        about = {"path": skip.place.name, "arrival": skip.how}
        logged.append(events.event(run, start.table, batch, "file_skipped", skip.message, about, "WARN"))
    run.lake.log(EVENT_LOG, logged)
    run.lake.log(FILES, rows)


def record_refusals(start: Start, refused: dict[Listed, str], retrying: set[str], cut_off: Collection[Listed]) -> None:
    """Closes the gate before the other files commit. A refusal is logged once, and stands while it is retried."""
    run, table, state = start.run, start.table, start.state
    causes = {
        file: Cause(key=file.key, file=file.name, message=f"{file.name} is refused: {in_words_of(table, why)}")
        for file, why in sorted(refused.items(), key=lambda refusal: refusal[0].name)
    }
    for file in causes.keys() & cut_off:
        causes[file].key += CUT_OFF
        causes[file].command = f'dq gate open {table.name} --reason "..."'
    now = [*causes.values(), *(cause for cause in state.refused if place_key(cause) in retrying)]
    if now == state.refused:
        return
    known = {(cause.key, cause.message) for cause in state.refused}
    state.refused = now
    run.lake.save_state(table.name, state)
    batch, rows, logged = state.checkpoint.batch, [], []
    for file, cause in causes.items():
        if (cause.key, cause.message) not in known:
            rows.append(_row(start, file, "refused", details=json.dumps({"reason": refused[file]})))
            logged.append(events.event(run, table, batch, "file_refused", cause.message, {"path": file.name}, "ERROR"))
    run.lake.log(FILES, rows)
    run.lake.log(EVENT_LOG, logged)


def _row(start: Start, file: Listed, status: str, **facts: object) -> events.Row:
    checkpoint = start.state.checkpoint
    return file_row(start, checkpoint.batch, checkpoint.generation, file, status, **facts)
