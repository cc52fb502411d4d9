"""What becomes of a file that is new, grown, changed or a copy: a delivery, a skip or a refusal."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dq_assets.errors import Refused
from dq_assets.sources.base import Context, Deliveries, How, Skip
from dq_assets.sources.files.content import Content, Prefix
from dq_assets.sources.files.deduplication.doubtful_overlaps import doubt_about
from dq_assets.sources.files.deduplication.earlier_rows import EarlierRows, Load, name_of
from dq_assets.sources.files.deduplication.known_files import KnownFiles
from dq_assets.sources.files.deduplication.last_lines import last_row_of
from dq_assets.sources.files.deduplication.overlaps import Overlap
from dq_assets.sources.files.deduplication.repeated_rows import find_repeats
from dq_assets.sources.files.deduplication.row_digests import SAMPLED, with_first_rows
from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.files.formats.detection import open_file
from dq_assets.sources.files.layout.folder_columns import are_of_one_partition
from dq_assets.sources.files.listing import LandedFile
from dq_assets.sources.files.reader import OPTIONS, Ask
from dq_assets.sources.history import APPENDED, LEFT_OUT, REPEATS, RESTATES, WITHDRAWS, Record, link_to
from dq_assets.sources.recalled_growth import refuse_whole


class Arrivals:
    def __init__(self, ask: Ask, context: Context, known: KnownFiles, earlier: EarlierRows, reads_ends: bool) -> None:
        self.deliveries = Deliveries()
        self._ask, self._options, self._reading = ask, ask.options, ask.options.reading
        self._history, self._known, self._earlier, self._reads_ends = context.history, known, earlier, reads_ends
        self._has_keys = any(one.keys for one in context.project.with_streaming_descendants([context.table]))
        """Whether some table below keeps the latest row of each key."""

    def new(self, delivery: FileDelivery) -> None:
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
        self.add(replace(delivery, repeat=same or None))

    def rewritten(self, file: LandedFile, content: Content, before: Record) -> None:
        """A file that was saved again under its name has not changed, and one with more rows has grown."""
        options, found, own = self._options, None, self._known.own_prefix(file, content)
        if not (options.view or options.on_changed_file == options.on_duplicate_file == "load"):
            with suppress(Refused):
                delivery, found = find_repeats(self.delivery(file, content, "changed"), self._earlier, True, before)
        if (
            isinstance(found, Overlap)
            and found.is_whole
            and self._is_a_repeat(found)
            and (own or found.is_all or options.on_changed_file != "skip")
            and (own or not doubt_about(found, delivery))
        ):
            self._repeating(delivery, found)
        elif own and (twin := self._known.twin(content.sha256, file)):
            self.duplicate(file, content, twin)
        elif own:
            self.grown(file, content, content.prefixes[0])
        else:
            self._changed(file, content)

    def after_recall(self, file: LandedFile, content: Content, recalled: Record) -> None:
        """It is taken as if the recalled delivery had never come, whose place it takes if that is undone."""
        loads = [load for last in self._known.own_loads(file) for load in self._history.loads_of(last.origin)]
        if twin := self._known.twin(content.sha256, file):
            self.duplicate(file, content, twin)
        elif standing := [load for load in loads if not self._history.is_recalled(load)]:
            self.rewritten(file, content, standing[-1])
        elif recalled.path != file.name and self._history.was_skipped(file):
            self.new(self.delivery(file, content, "new"))
        else:
            delivery = self.delivery(file, content, "new")
            self.new(replace(delivery, facts={**delivery.facts, "origin": recalled.origin, RESTATES: []}))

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
            self.add(delivery, found.loads)
        elif "open" in delivery.facts:
            self.deliveries.refuse(file, None)
        elif delivery.how == "changed":
            message = f"{file.name} was saved again with rows that are loaded already, and is not loaded again."
            self.deliveries.skipped.append(Skip(file, last.sha256, "duplicate", message, [file.name], delivery.sha256))
        else:
            self.deliveries.as_duplicate(
                file, last.sha256, list(map(name_of, found.ends)), self._options, delivery.sha256
            )

    def replacement(self, file: LandedFile, content: Content, own: Sequence[Record] = ()) -> None:
        own = own or self._known.own_loads(file)
        self._known.present.update(load.origin for load in own)
        if file.is_being_written():
            self.deliveries.refuse(file, None)
        elif not file.size:
            self.deliveries.notes.append(f"{file.name} is empty, and will be read once it is not.")
        else:
            loads = self._history.loads.get(content.sha256, []) if self._options.on_duplicate_file != "load" else []
            twins = [load for load in loads if are_of_one_partition(load.path, file.name)]
            delivery = self.delivery(file, content, "changed")
            self.add(replace(delivery, facts={**delivery.facts, "origin": own[-1].origin}, replaces=own, twins=twins))

    def grown(self, file: LandedFile, content: Content, prefix: Prefix, repeat: str | None = None) -> None:
        load = self._history.load_of(prefix.sha256, file)
        assert load is not None
        was_cut = load.facts.get("tail") == "row" and prefix.then.lstrip(b"\0")[:1] not in (b"\r", b"\n")
        if was_cut and self._options.view:
            self._changed(file, content)
            return
        if APPENDED in load.facts and (was_cut or load.facts.get("tail") == "held"):
            # Its last line may be one that an earlier delivery gave.
            self.replacement(file, content, [load])
            return
        self._known.present.add(load.origin)
        if self._history.is_recalled(load):
            recalled = self._history.id_of(load)
            repeat = (
                f"{file.name} goes on from {recalled}, which is recalled, so only its new lines are loaded. "
                f'To have the earlier ones too: dq recall {recalled} --undo --reason "..."'
            )
        delivery = replace(self.delivery(file, content, "grown", load), repeat=repeat, rereads_tail=was_cut)
        if was_cut:
            cut = f"line {load.facts['next_line']} had no line end when it was loaded, and has grown since"
            facts = {**delivery.facts, WITHDRAWS: last_row_of(load, self._history).text}
            delivery = replace(delivery, facts=facts, repeat=f"In {file.name}, {cut}. The whole line replaces its row.")
        self.add(delivery)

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
            self.load(file, content, "changed", repeat=repeat)

    def duplicate(self, file: LandedFile, content: Content, twin: str) -> None:
        loads = self._history.loads.get(content.sha256, [])
        if loads and all(map(self._history.is_recalled, loads)) and self._options.on_duplicate_file != "load":
            recalled = self._history.id_of(loads[-1])
            message = f"{file.name} has the same content as {recalled}, which is recalled, and so it is skipped."
            self.deliveries.skipped.append(Skip(file, content.sha256, "duplicate", message, [twin]))
        elif repeat := self.deliveries.as_duplicate(file, content.sha256, [twin], self._options):
            self.load(file, content, "duplicate", repeat=repeat)

    def load(
        self, file: LandedFile, content: Content, how: How, after: Record | None = None, repeat: str | None = None
    ) -> None:
        self.add(replace(self.delivery(file, content, how, after), repeat=repeat))

    def delivery(self, file: LandedFile, content: Content, how: How, after: Record | None = None) -> FileDelivery:
        if not after:
            refuse_whole(self._history, self._known.load_at(file), content)
        # A writer that has ended its lines so far will end this one. One that was caught in the act may not.
        ends_lines = after is not None and after.facts.get("tail") != "row" and "open" not in after.facts
        is_open = file.is_being_written()
        patient = is_open or (ends_lines if self._options.growing is None else self._options.growing)
        origin = {"origin": after.origin} if after else {}
        if not after and self._known.follows_moves and self._known.homes.get((file.name, 0), file.name) != file.name:
            # The first file of this name lives on under another. The number is negative, so as to be no row's id.
            origin = {"origin": (file.name, -len(self._history.in_order))}
        after, how = (after, how) if after is None or after.gave_rows else (None, "new")
        reader = open_file(
            content, replace(self._ask, earlier=after.facts if after else {}, patient=patient, name=file.name)
        )
        facts = {"length": content.length, "anchor": content.anchor, **origin, **({"open": True} if is_open else {})}
        facts |= link_to(after, self._options) | {OPTIONS: self._reading}
        if after and self._history.last_loads[after.origin] is not after:
            facts["after"] = [after.path, after.batch]
        delivery = FileDelivery(file, reader, content.sha256, how, facts, content, after)
        return delivery if after else with_first_rows(delivery)

    def add(self, delivery: FileDelivery, repeated: Sequence[Load] = ()) -> None:
        self.deliveries.new.append(delivery)
        self._earlier.add(delivery, repeated)
        self._known.names.setdefault(delivery.sha256, []).append(delivery.file.name)
