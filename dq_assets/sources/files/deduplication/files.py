"""Telling a new file from one that was loaded before: as it was, moved, grown, rewritten or sent again.

A name is free again only where files are declared to grow or to be replaced: an edit that keeps a backup looks just
like a rotation.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from dq_assets.errors import Refused
from dq_assets.sources.base import Context, Deliveries, How, Skip
from dq_assets.sources.files.content import Content, Prefix, measure
from dq_assets.sources.files.deduplication.doubtful_overlaps import doubt_about
from dq_assets.sources.files.deduplication.earlier_rows import EarlierRows, Load, name_of
from dq_assets.sources.files.deduplication.edge_rows import Landmarks
from dq_assets.sources.files.deduplication.overlaps import Overlap
from dq_assets.sources.files.deduplication.repeated_rows import find_repeats
from dq_assets.sources.files.deduplication.row_digests import SAMPLED, with_first_rows
from dq_assets.sources.files.delivery import FileDelivery, waiting_note
from dq_assets.sources.files.formats.detection import open_file
from dq_assets.sources.files.layout.folder_columns import are_of_one_partition
from dq_assets.sources.files.listing import LandedFile, in_name_order
from dq_assets.sources.files.reader import OPTIONS, Ask
from dq_assets.sources.history import (
    APPENDED,
    HEIRS,
    INCOMPLETE,
    LEFT_OUT,
    REPEATS,
    RESTATES,
    SNAPSHOT,
    UNCHANGED,
    WHILE_RECALLED,
    WITHDRAWS,
    History,
    Record,
    link_to,
)
from dq_assets.sources.live_rows import Members
from dq_assets.sources.rows import BadLine, Chunk, Reader
from dq_assets.spec.sensitive import MASK
from dq_assets.spec.tables import Files
from dq_assets.storage.half_written_lines import WaitingLines
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.s3.paths import S3Path

_OF_ONE_LOAD = (
    "waiting_text",
    "arrival",
    RESTATES,
    SNAPSHOT,
    WITHDRAWS,
    APPENDED,
    UNCHANGED,
    HEIRS,
    WHILE_RECALLED,
    INCOMPLETE,
)
"""The facts that the next load of a file does not take over."""


def find_new_files(files: list[LandedFile], context: Context, ask: Ask) -> tuple[Deliveries, Landmarks | None]:
    """Also gives the landmarks by which a new file is to be stopped, if it turns out to repeat rows.

    If the context `is_thorough`, each new file is read through first, since it may have earlier rows below its first.
    """
    project, table, history = context.project, context.table, context.history
    has_keys = any(one.keys for one in project.with_streaming_descendants([table]))
    earlier = EarlierRows(context.lake, table, history, context.stored)
    reads_ends = context.is_thorough or any(map(_had_newest_first, history.in_order[-1:]))
    sorter = _Sorter(ask, history, earlier, has_keys, reads_ends)
    sorter.sort(files)
    sorter.deliveries.new += sorter.abandoned_lines(project.root, WaitingLines(project.storage, table))
    new = [one for one in sorter.deliveries.new if isinstance(one, FileDelivery)]
    is_watched = new and not reads_ends and ask.options.on_duplicate_file != "load"
    return sorter.deliveries, earlier.landmarks(new) if is_watched else None


def _had_newest_first(load: Record) -> bool:
    return LEFT_OUT in load.facts and all(start for start, _ in load.facts[LEFT_OUT]["rows"])


def may_finish(file: LandedFile, load: Record, history: History, options: Files) -> bool:
    """Whether a last line that was left waiting can be taken, although the file is as it was."""
    if options.growing or not (load.facts.get("tail") == "waiting" or "gone" in load.facts):
        return False
    if options.snapshot or history.is_recalled(load):
        return False
    return (options.growing is False or "open" in load.facts) and not file.is_being_written()


class _Sorter:
    def __init__(self, ask: Ask, history: History, earlier: EarlierRows, has_keys: bool, reads_ends: bool) -> None:
        """With `has_keys`, some table below keeps the latest row of each key."""
        self.ask, self.deliveries = ask, Deliveries()
        self._options, self._history, self._earlier, self._has_keys = ask.options, history, earlier, has_keys
        self._reading, self._reads_ends = ask.options.reading, reads_ends
        self._in_place: Counter[str] = Counter()
        """By checksum, how many loaded files are still there."""
        self._present: set[tuple[str, int]] = set()
        """The origins of the loaded files that are still there, under any name and at any length."""
        self._names = {
            sha256: [one.path for one in loads] for sha256, loads in history.loads.items() if loads[0].gave_rows
        }
        """By checksum, those under which that content was loaded."""
        self._follows_moves = ask.options.on_changed_file == "replace" and not ask.options.growing
        """Whether a file that is moved takes its rows along, and leaves its name free."""
        self._homes = dict(history.homes)
        self._last_by_name: dict[str, list[Record]] = {}
        for load in history.last_loads.values():
            name = self._homes[load.origin] if self._follows_moves else load.path
            self._last_by_name.setdefault(name, []).append(load)

    def sort(self, files: list[LandedFile]) -> None:
        others: dict[LandedFile, Content] = {}
        for file in files:
            with self.deliveries.refusing(file):
                if content := self._unless_in_place(file):
                    others[file] = content
        moves = [file for file, content in others.items() if self._is_moved(file, content)]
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

    def abandoned_lines(self, root: Path, kept: WaitingLines) -> Iterator[FileDelivery]:
        """A last line that was waiting for its end is held, once its file is gone."""
        for origin, load in self._history.last_loads.items():
            if "waiting_text" in load.facts and origin not in self._present and not self._history.is_recalled(load):
                reason = "its file was removed or replaced before the line had an end"
                text = load.facts["waiting_text"]
                line = BadLine(load.facts["next_line"], kept.text_of(load.sha256) if text == MASK else text, reason)
                chunk = Chunk(pa.record_batch([], pa.schema([])), pa.array([], pa.int64()), [line])
                facts = {key: value for key, value in load.facts.items() if key not in _OF_ONE_LOAD}
                file = LandedFile(load.path, load.size, load.modified_ns, path=root / load.path)
                reader = Reader(pa.schema([]), partial(iter, [chunk]), {**facts, "tail": "held", "gone": True})
                yield FileDelivery(file, reader, load.sha256, "grown", after=load)

    def _load_at(self, file: LandedFile) -> Record | None:
        load = self._history.load_at(file)
        if not (load and self._follows_moves):
            return load
        return next((one for one in reversed(self._history.loads[load.sha256]) if self._is_at(one, file)), None)

    def _is_at(self, load: Record, file: LandedFile) -> bool:
        return not self._follows_moves or self._homes[load.origin] == file.name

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
            if (twin := twins.get(skipped.get(file, ""))) and not self._own_loads(file):
                found.skipped = [skip for skip in found.skipped if skip.place != file]
                with found.refusing(file):
                    content = self._measure(file)
                    # One that is not a copy byte for byte may have the rows of several files.
                    loads = [twin] if content.sha256 == twin.sha256 else [twin, *history.last_loads.values()]
                    repeat = f"{file.name} was a copy of {twin.path}, which has changed, and now counts by itself."
                    self._add(replace(self._delivery(file, content, "new"), twins=loads, repeat=repeat))

    def _unless_in_place(self, file: LandedFile) -> Content | None:
        """Opens only a file whose size or time is new."""
        history, load = self._history, self._load_at(file)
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
        self._found(load)
        if may_finish(file, load, self._history, self._options):
            self._load(file, self._measure(file), "grown", load)
        elif load.facts.get("tail") == "waiting" and not self._history.is_recalled(load):
            self.deliveries.notes.append(waiting_note(file, load.facts))

    def _measure(self, file: LandedFile) -> Content:
        return measure(file.path, file.size, self._history.beginnings, self._options.member)

    def _twin(self, sha256: str, file: LandedFile) -> str | None:
        return next((name for name in self._names.get(sha256, ()) if are_of_one_partition(name, file.name)), None)

    def _found(self, load: Record) -> None:
        self._in_place[load.sha256] += 1
        if self._history.last_loads[load.origin].sha256 == load.sha256:
            self._present.add(load.origin)

    def _is_moved(self, file: LandedFile, content: Content) -> bool:
        """While every loaded file of this content is still there, one more is a copy."""
        loads = self._history.loads.get(content.sha256, [])
        was_seen = self._history.has_seen(file, content.sha256)
        if self._is_replaced(file) and any(
            load.origin == one.origin for load in loads for one in self._own_loads(file)
        ):
            # It has been put back as it once was.
            return False
        if isinstance(file.path, S3Path):
            # A move gives an object a new time. Where copies are wanted, one with another name may be a new delivery.
            names = {load.path.rpartition("/")[2] for load in loads if load.path != file.name}
            is_wanted = file.path.name not in names and self._options.on_duplicate_file == "load"
            was_seen |= not is_wanted and any(are_of_one_partition(load.path, file.name) for load in loads)
        if not was_seen or self._in_place[content.sha256] >= len(loads):
            return False
        moved = self._history.moved_to(file.name, content.sha256, file.modified_ns) if self._follows_moves else None
        if moved:
            if moved.origin in self._present:
                return False
            self._homes[moved.origin] = file.name
        self._found(moved or loads[-1])
        self.deliveries.touched.append((file, content.sha256))
        return True

    def _as_grown(self, file: LandedFile, content: Content) -> bool:
        before, was_skipped = self._load_at(file), self._history.was_skipped(file)
        own, twin = self._own_prefix(file, content), self._twin(content.sha256, file)
        if twin and before and was_skipped and (own or before.sha256 == content.sha256):
            self._duplicate(file, content, twin)
        elif own and not (self._is_overtaken(own, file) or self._history.is_incomplete(file, self._options)):
            self._grown(file, content, own)
        else:
            return False
        return True

    def _own_prefix(self, file: LandedFile, content: Content) -> Prefix | None:
        """What it was when it was last loaded. A copy that was skipped goes on from as far as its twin has got."""
        before = self._load_at(file)
        ends = {load.sha256 for load in self._open_ends(before)} if before else set()
        own = next((prefix for prefix in content.prefixes if prefix.sha256 in ends), None)
        return content.prefixes[0] if own and self._history.was_skipped(file) else own

    def _open_ends(self, load: Record) -> list[Record]:
        """The loads that a file may go on from: this one and, if that is a recalled part, the one before."""
        if not self._history.is_recalled(load):
            return [load]
        if standing := self._standing(load):
            return [load, standing[-1]]
        # What a recalled rewrite replaced counts again, and may have the very lines that are appended to it.
        first = self._history.version_with(load)[0]
        is_a_rewrite = first.restates or (self._options.view and first.facts.get("arrival") == "changed")
        return [] if is_a_rewrite and not self._options.growing else [load]

    def _standing(self, load: Record) -> list[Record]:
        return [one for one in self._history.version_with(load) if not self._history.is_recalled(one)]

    def _own_loads(self, file: LandedFile) -> list[Record]:
        """The last load of each file that has had its name, the latest last. A copy that was skipped has none."""
        history, before = self._history, self._load_at(file)
        named = [load for load in self._last_by_name.get(file.name, ()) if load.gave_rows and self._is_at(load, file)]
        is_a_copy = history.was_skipped(file) and history.latest[file.name].facts.get("arrival") == "duplicate"
        if before and before.gave_rows and not is_a_copy:
            named = [*(load for load in named if load.origin != before.origin), history.last_loads[before.origin]]
        # The earlier files of a log's name have been rotated.
        return named[-1:] if self._options.growing else named

    def _is_replaced(self, file: LandedFile) -> bool:
        """Where all that it has given is recalled, there is nothing to replace."""
        lasts = self._own_loads(file) if self._options.on_changed_file == "replace" else []
        return not all(self._history.is_recalled(one) for last in lasts for one in self._history.loads_of(last.origin))

    def _as_replacement(self, file: LandedFile, content: Content) -> bool:
        """Where a log may have been rotated, that is first to be seen."""
        if self._options.growing or not self._is_replaced(file):
            return False
        self._replacement(file, content)
        return True

    def _replacement(self, file: LandedFile, content: Content, own: Sequence[Record] = ()) -> None:
        own = own or self._own_loads(file)
        self._present.update(load.origin for load in own)
        if file.is_being_written():
            self.deliveries.refuse(file, None)
        elif not file.size:
            self.deliveries.notes.append(f"{file.name} is empty, and will be read once it is not.")
        else:
            loads = self._history.loads.get(content.sha256, []) if self._options.on_duplicate_file != "load" else []
            twins = [load for load in loads if are_of_one_partition(load.path, file.name)]
            delivery = self._delivery(file, content, "changed")
            self._add(replace(delivery, facts={**delivery.facts, "origin": own[-1].origin}, replaces=own, twins=twins))

    def _is_overtaken(self, prefix: Prefix, file: LandedFile) -> bool:
        load = self._history.load_of(prefix.sha256, file)
        return load is not None and self._earlier.is_overtaken(load)

    def _as_renamed(self, file: LandedFile, content: Content) -> bool:
        """A file that begins with all of one that is gone."""
        if self._twin(content.sha256, file) or self._options.on_duplicate_file == "load":
            return False
        for prefix in content.prefixes:
            load = self._history.loads[prefix.sha256][-1]
            is_gone = load.origin not in self._present and self._history.last_loads[load.origin] is load
            # A recalled file that comes with more rows and another name is a corrected one, unless it is known to grow.
            is_gone = is_gone and bool(self._options.growing or self._standing(load))
            is_free = is_gone and are_of_one_partition(load.path, file.name) and not self._earlier.is_overtaken(load)
            if load.gave_rows and is_free:
                repeat = f"{file.name} goes on from what was {load.path}, so only its new lines are loaded."
                self._grown(file, content, prefix, repeat)
                return True
        return False

    def _as_other(self, file: LandedFile, content: Content) -> bool:
        # A file that was skipped for having another's rows has never been loaded.
        is_a_copy = self._history.was_skipped(file) and "content" in self._history.latest[file.name].facts
        before = None if is_a_copy else self._load_at(file)
        if before and self._history.was_skipped(file) and not are_of_one_partition(before.path, file.name):
            before = None
        is_rotated = before and self._options.growing and before.origin in self._present
        if before and before.gave_rows and is_rotated and not self._own_prefix(file, content):
            # A log was rotated: what had this name goes on under another.
            if twin := self._twin(content.sha256, file):
                self._duplicate(file, content, twin)
            else:
                self._load(file, content, "changed")
        elif self._is_replaced(file):
            self._replacement(file, content)
        elif before and self._history.is_recalled(before) and not self._own_prefix(file, content):
            self._after_recall(file, content, before)
        elif before and before.gave_rows and self._options.on_changed_file != "replace":
            self._rewritten(file, content, before)
        elif twin := self._twin(content.sha256, file):
            self._duplicate(file, content, twin)
        else:
            self._new(self._delivery(file, content, "new"))
        return True

    def _after_recall(self, file: LandedFile, content: Content, recalled: Record) -> None:
        """It is taken as if the recalled delivery had never come, whose place it takes if that is undone."""
        loads = [load for last in self._own_loads(file) for load in self._history.loads_of(last.origin)]
        if twin := self._twin(content.sha256, file):
            self._duplicate(file, content, twin)
        elif standing := [load for load in loads if not self._history.is_recalled(load)]:
            self._rewritten(file, content, standing[-1])
        elif recalled.path != file.name and self._history.was_skipped(file):
            self._new(self._delivery(file, content, "new"))
        else:
            delivery = self._delivery(file, content, "new")
            self._new(replace(delivery, facts={**delivery.facts, "origin": recalled.origin, RESTATES: []}))

    def _new(self, delivery: FileDelivery) -> None:
        """Of a file that has the rows of earlier ones, only the others are loaded."""
        delivery, found = find_repeats(delivery, self._earlier, self._reads_ends)
        is_wanted = self._options.on_duplicate_file == "load"
        if isinstance(found, Overlap) and self._is_a_repeat(found) and not is_wanted:
            if not (doubt := doubt_about(found, delivery)):
                self._repeating(delivery, found)
                return
            if not self._has_keys:
                raise Refused(
                    f"it has the rows that {found.path} gave, {doubt}. If they are the same events, take them "
                    'out. Otherwise pass on_duplicate_file="load".'
                )
        elif found and found.count >= SAMPLED and not (is_wanted or self._has_keys or self._options.view):
            raise Refused(
                f"it has {found.count:,} of the rows of {found.path}, but it is not plain which are new: rows "
                "are changed, missing or in another order, or the columns differ. Give the next table keys=, or have "
                "only the new rows sent. If each file is the whole of the data, pass snapshot=True. If each is to be "
                'loaded whole, as that of another account is, pass on_duplicate_file="load".'
            )
        same = found and f"{delivery.file.name} has {found.count:,} of the rows of {found.path}. Both are loaded whole."
        self._add(replace(delivery, repeat=same or None))

    def _rewritten(self, file: LandedFile, content: Content, before: Record) -> None:
        """A file that was saved again under its name has not changed, and one with more rows has grown."""
        options, found, own = self._options, None, self._own_prefix(file, content)
        if not (options.view or options.on_changed_file == options.on_duplicate_file == "load"):
            with suppress(Refused):
                delivery, found = find_repeats(self._delivery(file, content, "changed"), self._earlier, True, before)
        if (
            isinstance(found, Overlap)
            and found.is_whole
            and self._is_a_repeat(found)
            and (own or found.is_all or options.on_changed_file != "skip")
            and (own or not doubt_about(found, delivery))
        ):
            self._repeating(delivery, found)
        elif own and (twin := self._twin(content.sha256, file)):
            self._duplicate(file, content, twin)
        elif own:
            self._grown(file, content, content.prefixes[0])
        else:
            self._changed(file, content)

    def _is_a_repeat(self, found: Overlap) -> bool:
        """Under keys, rows that come again may be meant to undo others, and do no harm if they are not."""
        return not self._has_keys or (found.is_in_order and (found.is_all or found.is_latest))

    def _repeating(self, delivery: FileDelivery, found: Overlap) -> None:
        file, [last, *others] = delivery.file, found.ends
        is_kept = (found.is_whole and self._options.growing) or (others and self._options.view)
        if not found.is_all or is_kept:
            repeat = f"{file.name} has the rows that {found.path} gave, so only its others are loaded."
            ends = [[name_of(one), one.sha256] for one in found.ends]
            facts = {**delivery.facts, REPEATS: ends, LEFT_OUT: found.left_out}
            delivery = replace(delivery, facts=facts, repeat=repeat, mends=found.mended, shares=found.shares)
            self._add(delivery, found.loads)
        elif "open" in delivery.facts:
            self.deliveries.refuse(file, None)
        elif delivery.how == "changed":
            message = f"{file.name} was saved again with rows that are loaded already, and is not loaded again."
            self.deliveries.skipped.append(Skip(file, last.sha256, "duplicate", message, [file.name], delivery.sha256))
        else:
            self.deliveries.as_duplicate(
                file, last.sha256, list(map(name_of, found.ends)), self._options, delivery.sha256
            )

    def _grown(self, file: LandedFile, content: Content, prefix: Prefix, repeat: str | None = None) -> None:
        load = self._history.load_of(prefix.sha256, file)
        assert load is not None
        was_cut = load.facts.get("tail") == "row" and prefix.then.lstrip(b"\0")[:1] not in (b"\r", b"\n")
        if was_cut and self._options.view:
            self._changed(file, content)
            return
        if APPENDED in load.facts and (was_cut or load.facts.get("tail") == "held"):
            # Its last line may be one that an earlier delivery gave.
            self._replacement(file, content, [load])
            return
        self._present.add(load.origin)
        if self._history.is_recalled(load):
            recalled = self._history.id_of(load)
            repeat = (
                f"{file.name} goes on from {recalled}, which is recalled, so only its new lines are loaded. "
                f'To have the earlier ones too: dq recall {recalled} --undo --reason "..."'
            )
        delivery = replace(self._delivery(file, content, "grown", load), repeat=repeat, rereads_tail=was_cut)
        if was_cut:
            cut = f"line {load.facts['next_line']} had no line end when it was loaded, and has grown since"
            facts = {**delivery.facts, WITHDRAWS: self._last_row_of(load).text}
            delivery = replace(delivery, facts=facts, repeat=f"In {file.name}, {cut}. The whole line replaces its row.")
        self._add(delivery)

    def _last_row_of(self, load: Record) -> IdSet:
        """The id of the row on its file's last line. One that was left out is another file's row, and stays."""
        parts = self._history.version_with(load)
        last = next((one for one in reversed(parts) if one.batch <= load.batch and one.ids), load)
        is_left_out = any(end == last.rows_in_file for _, end in last.facts.get(LEFT_OUT, {}).get("rows", ()))
        return IdSet() if is_left_out else IdSet.of(last.ids[-1:])

    def _changed(self, file: LandedFile, content: Content) -> None:
        policy, changed = self._options.on_changed_file, f"{file.name} was loaded before with other content"
        if policy == "refuse":
            raise Refused(
                "a file of this name was loaded with other content, and loading this one could repeat rows. Pass "
                'on_changed_file="replace" to put it in the place of that one, "load" to load all of it beside that '
                'one, or "skip" to leave it out. Or restore the file.'
            )
        if policy == "skip":
            message = f'{changed}, and is skipped. on_changed_file="load" would load it.'
            self.deliveries.skipped.append(Skip(file, content.sha256, "changed", message))
        else:
            repeat = None if self._options.view else f"{changed}, and is loaded again whole."
            self._load(file, content, "changed", repeat=repeat)

    def _duplicate(self, file: LandedFile, content: Content, twin: str) -> None:
        loads = self._history.loads.get(content.sha256, [])
        if loads and all(map(self._history.is_recalled, loads)) and self._options.on_duplicate_file != "load":
            recalled = self._history.id_of(loads[-1])
            message = f"{file.name} has the same content as {recalled}, which is recalled, and so it is skipped."
            self.deliveries.skipped.append(Skip(file, content.sha256, "duplicate", message, [twin]))
        elif repeat := self.deliveries.as_duplicate(file, content.sha256, [twin], self._options):
            self._load(file, content, "duplicate", repeat=repeat)

    def _load(
        self, file: LandedFile, content: Content, how: How, after: Record | None = None, repeat: str | None = None
    ) -> None:
        self._add(replace(self._delivery(file, content, how, after), repeat=repeat))

    def _delivery(self, file: LandedFile, content: Content, how: How, after: Record | None = None) -> FileDelivery:
        # A writer that has ended its lines so far will end this one. One that was caught in the act may not.
        ends_lines = after is not None and after.facts.get("tail") != "row" and "open" not in after.facts
        is_open = file.is_being_written()
        patient = is_open or (ends_lines if self._options.growing is None else self._options.growing)
        origin = {"origin": after.origin} if after else {}
        if not after and self._follows_moves and self._homes.get((file.name, 0), file.name) != file.name:
            # The first file of this name lives on under another. The number is negative, so as to be no row's id.
            origin = {"origin": (file.name, -len(self._history.in_order))}
        after, how = (after, how) if after is None or after.gave_rows else (None, "new")
        reader = open_file(
            content, replace(self.ask, earlier=after.facts if after else {}, patient=patient, name=file.name)
        )
        facts = {"length": content.length, "anchor": content.anchor, **origin, **({"open": True} if is_open else {})}
        facts |= link_to(after, self._options) | {OPTIONS: self._reading}
        if after and self._history.last_loads[after.origin] is not after:
            facts["after"] = [after.path, after.batch]
        delivery = FileDelivery(file, reader, content.sha256, how, facts, content, after)
        return delivery if after else with_first_rows(delivery)

    def _add(self, delivery: FileDelivery, repeated: Sequence[Load] = ()) -> None:
        self.deliveries.new.append(delivery)
        self._earlier.add(delivery, repeated)
        self._names.setdefault(delivery.sha256, []).append(delivery.file.name)
