"""Keeping out the files that were recalled before their table was deleted and loaded afresh.

Their deliveries have gone with that table, so the audit log alone still knows of them.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from dq_assets.errors import Refused
from dq_assets.sources.base import Context, Deliveries, Skip
from dq_assets.sources.delta import DeltaSource
from dq_assets.sources.files.content import measure
from dq_assets.sources.files.listing import DeltaFolder, LandedFile
from dq_assets.spec.files import Files
from dq_assets.spec.tables import Table
from dq_assets.storage.lake import Lake
from dq_assets.storage.system_tables import AUDIT_LOG

RECALL, UNDO = "recall", "recall_undo"


@dataclass(frozen=True)
class RecalledFile:
    """A delivery, as the details of the audit log have it under "files"."""

    delivery: str
    generation: int
    path: str
    sha256: str
    size: int
    modified_ns: int
    first_row_id: int
    length: int | None
    is_partial: bool
    """Whether the file has other parts, which were not recalled."""


def earlier_recalls(lake: Lake, table: Table, generation: int) -> list[RecalledFile]:
    """Those of other generations than this one, which have not been undone."""
    return [file for file, stands in logged_recalls(lake, table).items() if stands and file.generation != generation]


def logged_recalls(lake: Lake, table: Table) -> dict[RecalledFile, bool]:
    """Each delivery that has ever been recalled, and whether it still is."""
    columns, where = ["batch", "action", "details"], f"action IN ('{RECALL}', '{UNDO}')"
    entries = lake.read_system(AUDIT_LOG, table.name, columns, where).to_pylist()
    found: dict[tuple[int, str], tuple[RecalledFile, bool]] = {}
    # An undo with no batch is of an earlier generation, whose recalls all came before it.
    for entry in sorted(entries, key=lambda one: (one["batch"] is None, one["batch"] or 0)):
        for file in (RecalledFile(**one) for one in json.loads(entry["details"] or "{}").get("files", ())):
            found[file.generation, file.delivery] = file, entry["action"] == RECALL
    return dict(found.values())


def set_aside_recalled(places: Sequence[LandedFile | DeltaFolder], context: Context, options: Files) -> Deliveries:
    """Skips or refuses those of the places that have a recalled delivery."""
    found, history = Deliveries(), context.history
    unknown = [place for place in places if not history.knows(place, options)]
    if not (unknown and context.lake) or any(load.batch == 1 for load in history.in_order[:1]):
        return found
    for recalled in earlier_recalls(context.lake, context.table, context.generation):
        for place in unknown:
            is_named = place.name == recalled.path
            # The bytes of a recalled snapshot may also be those of another day's.
            is_alike = place.size == recalled.size and (
                place.modified_ns == recalled.modified_ns or not options.snapshot
            )
            if (is_named or is_alike) and all(skip.place != place for skip in found.skipped):
                with found.refusing(place):
                    _set_aside(place, recalled, context, options, found)
    return found


def _set_aside(
    place: LandedFile | DeltaFolder, recalled: RecalledFile, context: Context, options: Files, found: Deliveries
) -> None:
    if isinstance(place, DeltaFolder):
        is_same = DeltaSource(place, context.project.timezone).sha256 == recalled.sha256
        has_it = is_same or place.name == recalled.path
    else:
        content = measure(place.path, place.size, member=options.member)
        is_same = content.sha256 == recalled.sha256
        has_it = is_same or measure(place.path, recalled.length or 0, member=options.member).sha256 == recalled.sha256
    undo = f'dq recall {recalled.delivery} --undo --reason "..."'
    goes_on = options.growing or (isinstance(place, LandedFile) and place.name == recalled.path)
    if has_it and (recalled.is_partial or (goes_on and not is_same)):
        raise Refused(f"a part of it was recalled as {recalled.delivery}. Take that part out, or load it all: {undo}")
    if is_same:
        message = f"{place.name} was recalled as {recalled.delivery}, and is not loaded again. To load it: {undo}"
        found.skipped.append(Skip(place, recalled.sha256, "recalled", message))
