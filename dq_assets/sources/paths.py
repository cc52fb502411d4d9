"""The source that `dq.ingest` makes of a path: the files under it, and the commits of the Delta tables under it."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from dq_assets.sources.base import Context, Deliveries, Delivery, Source, Waiting
from dq_assets.sources.change_feeds import ChangeCopy
from dq_assets.sources.copies import SnapshotCopy
from dq_assets.sources.delta import DeltaTables
from dq_assets.sources.earlier_recalls import set_aside_recalled
from dq_assets.sources.files.deduplication.files import find_new_files
from dq_assets.sources.files.deduplication.last_lines import may_finish
from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.files.listing import DeltaFolder, LandedFile, in_name_order, list_path
from dq_assets.sources.files.loader import FileLoader
from dq_assets.sources.files.reader import Ask
from dq_assets.sources.history import History
from dq_assets.sources.kafka.source import KafkaSource
from dq_assets.sources.snapshot_functions import FunctionSource
from dq_assets.sources.snapshots import find_snapshots
from dq_assets.spec.columns import PROVENANCE
from dq_assets.spec.copies import ChangeFeed, SnapshotFunction, TableSnapshots
from dq_assets.spec.files import Files
from dq_assets.spec.kafka import Topics
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Table


def source_of(table: Table) -> Source[Any]:
    """Of an ingested table."""
    if isinstance(table.body, Files):
        return PathSource(table.body)
    if isinstance(table.body, Topics):
        return KafkaSource(table.body)
    if isinstance(table.body, SnapshotFunction):
        return FunctionSource(table.body)
    if isinstance(table.body, TableSnapshots | ChangeFeed):
        return (SnapshotCopy if table.has_snapshots else ChangeCopy)(table.body.table)
    assert isinstance(table.body, Source)
    return table.body


@dataclass(frozen=True)
class PathSource(Source[History]):
    """Its checkpoint is the whole history, since any file may come again, under any name."""

    options: Files

    @property
    def address(self) -> str:
        return posixpath.normpath(self.options.path)

    def checkpoint(self, history: History) -> History:
        return history

    def poll(self, context: Context) -> Deliveries:
        """A file is known by its content, wherever it is, and one that cannot be read is refused by itself."""
        return self.deliveries(context.history, context)

    def places(self, project: Project) -> list[LandedFile | DeltaFolder]:
        return list_path(project.root, self.options.path, project.storage)

    def deliveries(self, since: History, context: Context) -> Deliveries:
        places, columns = self.places(context.project), context.stored.schema.names if context.stored else []
        known = frozenset(name.lower() for name in columns if name not in PROVENANCE) - context.recalled_columns
        ask = Ask(self.options, context.project.timezone, known)
        recalled = set_aside_recalled(places, context, self.options)
        aside = {*recalled.refused, *(skip.place for skip in recalled.skipped)}
        others = [place for place in places if place not in aside]
        if self.options.snapshot:
            found, landmarks = find_snapshots(others, context, ask), None
        else:
            found, landmarks = find_new_files([one for one in others if isinstance(one, LandedFile)], context, ask)
            DeltaTables(self.options, context, found).sort([one for one in others if isinstance(one, DeltaFolder)])
        found.skipped += recalled.skipped
        found.refused |= recalled.refused
        if not places and not since.latest:
            found.notes.append(f'No file is at "{self.options.path}" yet.')
        found.new.sort(key=_order_of_writing)
        found.loader = partial(FileLoader, context, landmarks)
        return found

    def waiting(self, context: Context, refused: Collection[str]) -> Waiting:
        """It opens no file, and does not ask the clock. A file that keeps growing need not be still."""
        history, options, keys, changing = context.history, self.options, set[str](), {}
        for place in self.places(context.project):
            load = history.load_at(place)
            if history.knows(place, options):
                is_due = (
                    load is not None and isinstance(place, LandedFile) and may_finish(place, load, history, options)
                )
            else:
                is_due = bool(place.size or load) or isinstance(place, DeltaFolder)
                keeps_growing = options.growing or (load and load.facts.get("arrival") == "grown")
                if is_due and isinstance(place, LandedFile) and not keeps_growing:
                    changing[place.name] = place.key
            keys.update([place.key] if is_due else [])
        return Waiting(sorted(keys.symmetric_difference(refused)), changing)


def _order_of_writing(delivery: Delivery) -> tuple[bool, bool, Any]:
    """The rest of a file that is known was written before any file that is new."""
    file = delivery if isinstance(delivery, FileDelivery) else None
    return not (file and file.after), not (file and file.is_gone), in_name_order(delivery.place.name)
