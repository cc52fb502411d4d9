"""Telling which of the files and Delta tables under a path are new snapshots. Their names give their order."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from dq_assets.errors import Refused
from dq_assets.sources.base import Context, Deliveries, Delivery, Listed, Skip
from dq_assets.sources.delta import DeltaSource
from dq_assets.sources.files.content import measure
from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.files.formats.detection import open_file
from dq_assets.sources.files.layout.folder_columns import are_of_one_partition
from dq_assets.sources.files.listing import DeltaFolder, LandedFile, in_name_order
from dq_assets.sources.files.reader import OPTIONS, Ask
from dq_assets.sources.history import SNAPSHOT
from dq_assets.sources.recalled_growth import grown_refusal, refuse_whole
from dq_assets.storage.s3.paths import S3Path


def find_snapshots(places: Sequence[LandedFile | DeltaFolder], context: Context, ask: Ask) -> Deliveries:
    return _Sorter(places, context, ask).sort()


def outdated(place: Listed, sha256: str, newer: str) -> Skip:
    """Of a snapshot that was taken for a cut-off export, or that still has the rows of a recalled one."""
    return Skip(place, sha256, "outdated", f"{place.name} was refused, and is skipped now that {newer} is loaded.")


class _Sorter:
    def __init__(self, places: Sequence[LandedFile | DeltaFolder], context: Context, ask: Ask) -> None:
        self._places, self._context, self._ask, self._history = places, context, ask, context.history
        self._found = Deliveries()
        seen = (self._history.latest[one.name] for one in places if self._history.looks_known(one, ask.options))
        self._in_place = Counter((one.sha256, one.modified_ns) for one in seen if one.status != "skipped")
        """By checksum and time, how many loaded files are still there."""
        standing = (one for one in reversed(self._history.in_order) if not self._history.is_recalled(one))
        self._newest = next((one.path for one in standing if one.is_snapshot), None)

    def sort(self) -> Deliveries:
        for place in (one for one in self._places if not self._history.knows(one, self._ask.options)):
            if isinstance(place, LandedFile) and not place.size:
                self._found.notes.append(f"{place.name} is empty, and will be read once it is not.")
            elif place.is_being_written():
                # The later ones wait too, or this one would be out of date when it is whole.
                self._found.refuse(place, None)
                break
            else:
                with self._found.refusing(place):
                    self._place(place)
        return self._found

    def _place(self, place: LandedFile | DeltaFolder) -> None:
        last = self._history.load_at(place)
        if isinstance(place, DeltaFolder):
            source = DeltaSource(place, self._ask.timezone)
            if self._is_new(place, source.sha256):
                if last and self._history.is_recalled(last) and source.has_only_grown(last):
                    if source.has_same_rows(last):
                        return
                    raise grown_refusal(self._history, last)
                self._add(source.delivery(source.table.scan, "new"))
            return
        beginnings = self._history.beginnings if last and self._history.is_recalled(last) else None
        content = measure(place.path, place.size, beginnings, self._ask.options.member)
        if self._is_new(place, content.sha256):
            refuse_whole(self._history, last, content)
            reader = open_file(content, replace(self._ask, name=place.name))
            facts = {"length": content.length, "anchor": content.anchor, OPTIONS: self._ask.options.reading}
            self._add(FileDelivery(place, reader, content.sha256, "new", facts, content))

    def _add(self, delivery: Delivery) -> None:
        self._found.new.append(replace(delivery, facts={**delivery.facts, SNAPSHOT: True}))

    def _is_new(self, place: LandedFile | DeltaFolder, sha256: str) -> bool:
        """If it is not, this accounts for it."""
        seen, load, newest = self._history.latest.get(place.name), self._history.load_at(place), self._newest
        if seen and seen.sha256 == sha256 and seen.facts.get("arrival") == "outdated":
            self._found.still_skipped.append((place, seen))
        elif self._history.is_incomplete(place, self._ask.options):
            return True
        elif (load and load.sha256 == sha256) or self._is_moved(place, sha256):
            self._in_place[sha256, place.modified_ns] += 1
            self._found.touched.append((place, sha256))
        elif newest is None or in_name_order(place.name) >= in_name_order(newest):
            if load and self._history.is_recalled(load):
                self._found.after_recall[place] = sha256
            return True
        elif place.key in self._context.cut_off:
            self._found.skipped.append(outdated(place, sha256, newest))
        else:
            raise Refused(
                f"by its name it is an older snapshot than {newest}, which is loaded. Remove it or, if it is the "
                "newest, give it a name that comes after that one."
            )
        return False

    def _is_moved(self, place: LandedFile | DeltaFolder, sha256: str) -> bool:
        """While every loaded file of this content and time is still there, one more is a new snapshot."""
        loads, name = self._history.loads.get(sha256, []), place.path.name
        if not loads or loads[-1].path == place.name:
            return False
        if isinstance(place, DeltaFolder):
            return True
        if isinstance(place.path, S3Path) and re.search(r"\d", name):
            # A move gives an object a new time, so only a name with a day or a number in it tells it again.
            gone = (one.path for one in loads if not self._in_place[sha256, one.modified_ns])
            return any(path.endswith(f"/{name}") and are_of_one_partition(path, place.name) for path in gone)
        count = max(1, sum(one.modified_ns == place.modified_ns for one in loads))
        return self._history.has_seen(place, sha256) and self._in_place[sha256, place.modified_ns] < count
