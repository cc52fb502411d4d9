"""Telling a new file from one that was loaded before: as it was, moved, grown, rewritten or sent again.

A name is free again only where files are declared to grow or to be replaced: an edit that keeps a backup looks just
like a rotation.
"""

from dataclasses import replace

from dq_assets.sources.base import Context, Deliveries
from dq_assets.sources.files.content import Content, Prefix, measure
from dq_assets.sources.files.deduplication.arrivals import Arrivals
from dq_assets.sources.files.deduplication.earlier_rows import EarlierRows
from dq_assets.sources.files.deduplication.edge_rows import Landmarks
from dq_assets.sources.files.deduplication.known_files import KnownFiles
from dq_assets.sources.files.deduplication.last_lines import abandoned_lines, may_finish
from dq_assets.sources.files.delivery import FileDelivery, waiting_note
from dq_assets.sources.files.layout.folder_columns import are_of_one_partition
from dq_assets.sources.files.listing import LandedFile, in_name_order
from dq_assets.sources.files.reader import Ask
from dq_assets.sources.history import LEFT_OUT, History, Record
from dq_assets.sources.live_rows import Members
from dq_assets.spec.files import Files
from dq_assets.storage.half_written_lines import WaitingLines


def find_new_files(files: list[LandedFile], context: Context, ask: Ask) -> tuple[Deliveries, Landmarks | None]:
    """Also gives the landmarks by which a new file is to be stopped, if it turns out to repeat rows.

    If the context `is_thorough`, each new file is read through first, since it may have earlier rows below its first.
    """
    project, table, history = context.project, context.table, context.history
    earlier = EarlierRows(context.lake, table, history, context.stored)
    reads_ends = context.is_thorough or any(map(_had_newest_first, history.in_order[-1:]))
    known = KnownFiles(history, ask.options)
    arrivals = Arrivals(ask, context, known, earlier, reads_ends)
    _Sorter(ask.options, history, known, earlier, arrivals).sort(files)
    found = arrivals.deliveries
    found.new += abandoned_lines(history, known.present, project.root, WaitingLines(project.storage, table))
    new = [one for one in found.new if isinstance(one, FileDelivery)]
    is_watched = new and not reads_ends and ask.options.on_duplicate_file != "load"
    return found, earlier.landmarks(new) if is_watched else None


def _had_newest_first(load: Record) -> bool:
    return LEFT_OUT in load.facts and all(start for start, _ in load.facts[LEFT_OUT]["rows"])


class _Sorter:
    def __init__(
        self, options: Files, history: History, known: KnownFiles, earlier: EarlierRows, arrivals: Arrivals
    ) -> None:
        self._options, self._history, self._known, self._earlier = options, history, known, earlier
        self._arrivals, self.deliveries = arrivals, arrivals.deliveries

    def sort(self, files: list[LandedFile]) -> None:
        others: dict[LandedFile, Content] = {}
        for file in files:
            with self.deliveries.refusing(file):
                if content := self._unless_in_place(file):
                    others[file] = content
        moves = [file for file, content in others.items() if self._known.is_moved(file, content)]
        self.deliveries.touched += [(file, others[file].sha256) for file in moves]
        if moves:
            first = f"{self._history.loads[others[moves[0]].sha256][0].path} to {moves[0].name}"
            self.deliveries.notes.append(f"Moved files are not loaded again: {len(moves)}, such as {first}.")
        # Files that go on from a loaded one come first, so that it is their copies that count as copies.
        waiting = sorted(others.keys() - moves, key=lambda file: in_name_order(file.name))
        for step in (self._as_grown, self._as_replacement, self._as_renamed, self._as_other):
            unplaced = []
            for file in waiting:
                with self.deliveries.refusing(file):
                    if not step(file, others[file]):
                        unplaced.append(file)
            waiting = unplaced
        self._load_copies_of_replaced(files)

    def _load_copies_of_replaced(self, files: list[LandedFile]) -> None:
        """A file that was skipped as a copy takes a share in its twin's rows, in the batch that would withdraw them."""
        history, found = self._history, self.deliveries
        replacing = {load.origin: one.sha256 for one in found.new for load in one.replaces}
        if not replacing:
            return
        standing = Members(history, history.recalled).files(len(history.in_order))
        parts = (history.in_order[number - 1] for origin in replacing for number in standing.get(origin, ()))
        twins = {load.sha256: load for load in parts if load.sha256 != replacing[load.origin]}
        still = {file for file, _ in found.still_skipped}
        skipped = {skip.place: skip.sha256 for skip in found.skipped if skip.how == "duplicate"}
        for file in (one for one in files if one in still or history.knows(one, self._options)):
            if history.was_skipped(file) and (seen := history.latest[file.name]).facts.get("arrival") == "duplicate":
                skipped[file] = seen.sha256
        for file in files:
            if (twin := twins.get(skipped.get(file, ""))) and not self._known.own_loads(file):
                found.skipped = [skip for skip in found.skipped if skip.place != file]
                with found.refusing(file):
                    content = self._measure(file)
                    # One that is not a copy byte for byte may have the rows of several files.
                    loads = [twin] if content.sha256 == twin.sha256 else [twin, *history.last_loads.values()]
                    repeat = f"{file.name} was a copy of {twin.path}, which has changed, and now counts by itself."
                    delivery = self._arrivals.delivery(file, content, "new")
                    self._arrivals.add(replace(delivery, twins=loads, repeat=repeat))

    def _unless_in_place(self, file: LandedFile) -> Content | None:
        """Opens only a file whose size or time is new."""
        history, load = self._history, self._known.load_at(file)
        if history.knows(file, self._options):
            if load and not history.was_skipped(file):
                self._unchanged(file, load)
            return None
        if not file.size and not load:
            self.deliveries.notes.append(f"{file.name} is empty, and will be read once it is not.")
            return None
        content = self._measure(file)
        is_apart = load is not None and not are_of_one_partition(load.path, file.name)
        if history.was_skipped(file) and history.looks_known(file, self._options) and not is_apart:
            before = history.latest[file.name]
            if content.sha256 == (before.facts.get("content") or before.facts.get("resaved") or before.sha256):
                self.deliveries.still_skipped.append((file, before))
                return None
        is_a_copy = history.was_skipped(file) and history.latest[file.name].facts.get("arrival") == "duplicate"
        if not load or load.sha256 != content.sha256 or is_a_copy or history.is_incomplete(file, self._options):
            return content
        self._unchanged(file, load)
        self.deliveries.touched.append((file, content.sha256))
        return None

    def _unchanged(self, file: LandedFile, load: Record) -> None:
        self._known.found(load)
        if may_finish(file, load, self._history, self._options):
            self._arrivals.load(file, self._measure(file), "grown", load)
        elif load.facts.get("tail") == "waiting" and not self._history.is_recalled(load):
            self.deliveries.notes.append(waiting_note(file, load.facts))

    def _measure(self, file: LandedFile) -> Content:
        return measure(file.path, file.size, self._history.beginnings, self._options.member)

    def _as_grown(self, file: LandedFile, content: Content) -> bool:
        before, was_skipped = self._known.load_at(file), self._history.was_skipped(file)
        own, twin = self._known.own_prefix(file, content), self._known.twin(content.sha256, file)
        if twin and before and was_skipped and (own or before.sha256 == content.sha256):
            self._arrivals.duplicate(file, content, twin)
        elif own and not (self._is_overtaken(own, file) or self._history.is_incomplete(file, self._options)):
            self._arrivals.grown(file, content, own)
        else:
            return False
        return True

    def _as_replacement(self, file: LandedFile, content: Content) -> bool:
        """Where a log may have been rotated, that is first to be seen."""
        if self._options.growing or not self._known.is_replaced(file):
            return False
        self._arrivals.replacement(file, content)
        return True

    def _as_renamed(self, file: LandedFile, content: Content) -> bool:
        """A file that begins with all of one that is gone."""
        if self._known.twin(content.sha256, file) or self._options.on_duplicate_file == "load":
            return False
        for prefix in content.prefixes:
            load = self._history.loads[prefix.sha256][-1]
            is_gone = load.origin not in self._known.present and self._history.last_loads[load.origin] is load
            # A recalled file that comes with more rows and another name is a corrected one, unless it is known to grow.
            is_gone = is_gone and bool(self._options.growing or self._known.standing(load))
            is_free = is_gone and are_of_one_partition(load.path, file.name) and not self._earlier.is_overtaken(load)
            if load.gave_rows and is_free:
                repeat = f"{file.name} goes on from what was {load.path}, so only its new lines are loaded."
                self._arrivals.grown(file, content, prefix, repeat)
                return True
        return False

    def _as_other(self, file: LandedFile, content: Content) -> bool:
        # A file that was skipped for having another's rows has never been loaded.
        is_a_copy = self._history.was_skipped(file) and "content" in self._history.latest[file.name].facts
        before = None if is_a_copy else self._known.load_at(file)
        if before and self._history.was_skipped(file) and not are_of_one_partition(before.path, file.name):
            before = None
        is_rotated = before and self._options.growing and before.origin in self._known.present
        if before and before.gave_rows and is_rotated and not self._known.own_prefix(file, content):
            # A log was rotated: what had this name goes on under another.
            if twin := self._known.twin(content.sha256, file):
                self._arrivals.duplicate(file, content, twin)
            else:
                self._arrivals.load(file, content, "changed")
        elif self._known.is_replaced(file):
            self._arrivals.replacement(file, content)
        elif before and self._history.is_recalled(before) and not self._known.own_prefix(file, content):
            self._arrivals.after_recall(file, content, before)
        elif before and before.gave_rows and self._options.on_changed_file != "replace":
            self._arrivals.rewritten(file, content, before)
        elif twin := self._known.twin(content.sha256, file):
            self._arrivals.duplicate(file, content, twin)
        else:
            self._arrivals.new(self._arrivals.delivery(file, content, "new"))
        return True

    def _is_overtaken(self, prefix: Prefix, file: LandedFile) -> bool:
        load = self._history.load_of(prefix.sha256, file)
        return load is not None and self._earlier.is_overtaken(load)
