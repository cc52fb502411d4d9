"""Finding the rows that a file has in common with earlier ones: it was saved again, or is a later export."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress, takewhile

import numpy as np

from dq_assets.errors import Refused
from dq_assets.sources.files.deduplication.doubtful_overlaps import is_dated
from dq_assets.sources.files.deduplication.earlier_rows import NO_HASHES, EarlierRows, Load, Part, facts_of, name_of
from dq_assets.sources.files.deduplication.overlaps import (
    Overlap,
    Resemblance,
    among,
    formats_of,
    leeway_between_formats,
    made_distinct,
    runs_of,
    same_lines,
    shares_of,
)
from dq_assets.sources.files.deduplication.row_digests import (
    ENVELOPE,
    FIRST_ROWS,
    LAST_ROWS,
    SAMPLED,
    Leeway,
    added_names,
    digests_of,
    own_names,
    with_first_rows,
)
from dq_assets.sources.files.deduplication.sliding_windows import as_a_window
from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.rows import Reader

_MOST_RUNS = 1000


def find_repeats(
    delivery: FileDelivery, earlier: EarlierRows, reads_end: bool, before: Load | None = None
) -> tuple[FileDelivery, Overlap | Resemblance | None]:
    """The file is given back with its last rows, if it was read. `before` is the load of what had its name."""
    if FIRST_ROWS not in delivery.facts:
        return delivery, None
    found: Overlap | Resemblance | None = None
    # The lookout knows a row only as it is written, and another format may write it otherwise.
    is_in_another_format = earlier.latest is not None and formats_of([earlier.latest]) != formats_of([delivery])
    if reads_end or before or is_in_another_format or earlier.alike(delivery):
        own = earlier.read(delivery.reader, Leeway.NONE)
        delivery = replace(delivery, facts={**delivery.facts, LAST_ROWS: own.details[LAST_ROWS]})
        found = _with_any_leeway(delivery, own, earlier, before)
        if before and isinstance(found, Overlap) and not found.is_whole:
            found = None
        if not (earlier.options.view or (isinstance(found, Overlap) and found.is_all)):
            found = as_a_window(delivery, own, earlier, found, before)
        if found and _in_other_envelopes(found, delivery, earlier):
            return delivery, Resemblance(found.path, found.count) if is_dated(delivery) else None
    known = [name for name in own_names(delivery.reader) if name.lower() in earlier.columns]
    if not found and earlier.table.on_new_columns == "add" and 0 < len(known) < len(own_names(delivery.reader)):
        narrow = with_first_rows(replace(delivery, reader=_narrowed(delivery.reader, known), facts={}))
        _, like = find_repeats(narrow, earlier, reads_end)
        found = Resemblance(like.path, like.count) if like else None
    return delivery, found


def _in_other_envelopes(found: Overlap | Resemblance, delivery: FileDelivery, earlier: EarlierRows) -> bool:
    """What an envelope says is in each row, so rows from two that differ are not the same."""
    loads = found.loads if isinstance(found, Overlap) else earlier.near(delivery.file.name)
    return any(facts_of(one).get(ENVELOPE) != delivery.facts.get(ENVELOPE) for one in loads)


def _with_any_leeway(
    delivery: FileDelivery, own: Part, earlier: EarlierRows, before: Load | None
) -> Overlap | Resemblance | None:
    lineages = [earlier.as_grown(one) for one in [*filter(None, [before]), *reversed(earlier.alike(delivery))]]
    if not lineages:
        return None
    exact = _Comparison(delivery, own, earlier, Leeway.NONE)
    found = exact.result(lineages, bool(before))
    if isinstance(found, Overlap) and found.is_whole and (found.is_all or all(map(exact.has_each, exact.tried))):
        return found
    leeway = leeway_between_formats([delivery, *chain(*exact.tried)]) or Leeway.PADDING
    levelled = earlier.read(delivery.reader, leeway)
    loosely = _Comparison(delivery, levelled, earlier, leeway).result(lineages, bool(before))
    if leeway is not Leeway.PADDING or np.array_equal(own.rows, levelled.rows):
        return loosely
    # Only another format adds zeros. Otherwise a 1.10 that was 1.1 has been changed.
    if loosely and loosely.count > (found.count if found else 0):
        return Resemblance(loosely.path, loosely.count)
    return found


class _Comparison:
    def __init__(self, delivery: FileDelivery, own: Part, earlier: EarlierRows, leeway: Leeway) -> None:
        self._delivery, self._own, self._earlier, self._leeway = delivery, own, earlier, leeway
        self._sorted, self._has = np.sort(made_distinct(own.rows)), dict[int, bool]()
        self.tried: list[Sequence[Load]] = []
        """The lineages that `result` has compared the file with."""

    def result(self, lineages: list[Sequence[Load]], needs_first: bool) -> Overlap | Resemblance | None:
        """With `needs_first`, the file is whole only if it has all of the first lineage."""
        own, earlier = self._own, self._earlier
        lineages = [one for one in lineages if self._can_read(one)]
        self.tried += lineages
        loads = earlier.in_order(load for one in lineages for load in takewhile(self._has_all_of, one))
        repeated = self._repeated(loads)
        if repeated.any() and not repeated.all():
            # A quarter's export has the rows of three months' files.
            more = (earlier.as_grown(one) for one in earlier.starting_among(self._delivery, self._digests(~repeated)))
            others = [one for one in more if self._can_read(one)]
            self.tried += others
            loads = earlier.in_order([*loads, *(load for one in others if self.has_each(one) for load in one)])
            repeated = self._repeated(loads)
        is_whole = any(map(self.has_each, lineages[:1] if needs_first else lineages))
        around = None if repeated.all() else next(filter(self._is_within, lineages), None)
        loads, repeated = (list(around), np.ones_like(repeated)) if around else (loads, repeated)
        parts, prefixes = self._parts(loads), self._delivery.content.prefixes if self._delivery.content else ()
        is_proven = bool(loads) and any(one.sha256 == loads[-1].sha256 for one in prefixes)
        is_told = _mark_erased(own.rows, parts, repeated, is_proven, name_of(loads[-1]) if loads else "")
        lines, unmet = same_lines(own.lines, [line for part in parts for line in part.lines])
        is_all = bool(repeated.all() and lines.all())
        is_evident = _is_evident(own.rows, repeated, len(unmet)) if repeated.any() else lines.any() and not unmet
        if not is_evident or (around and not is_all):
            return Resemblance(name_of(around[-1]), len(own.rows)) if around else self._likeness(lineages, [], own.rows)
        if (like := self._likeness(lineages, loads, own.rows[~repeated])) and like.count >= SAMPLED:
            return Resemblance(like.path, like.count + int(repeated.sum()))
        notes = [list(compress(own.lines, ~lines)), unmet]
        words = [{re.sub(r"[\W\d]", "", line.text) for line in some if line.is_a_note} for some in notes]
        # A last line that may be unfinished is held afresh, since its file is read on from there.
        lines[-1:] &= is_all or own.details.get("tail") != "held"
        runs = {"rows": runs_of(repeated), "lines": runs_of(lines)}
        if len(runs["rows"]) > _MOST_RUNS or len(runs["lines"]) > _MOST_RUNS:
            return Resemblance(name_of(loads[-1]), int(repeated.sum()))
        places = {*own.numbers[~repeated].tolist(), *(one.number for one in notes[0])} if unmet else ()
        theirs = np.concatenate([part.rows for part in parts])
        shared = own.rows[among(own.rows, theirs) & repeated]
        return Overlap(
            loads,
            earlier.ends_of(loads),
            int(repeated.sum()),
            is_all,
            is_latest=any(one is earlier.latest for one in loads),
            is_recent=any(one is earlier.latest for one in chain(loads, *lineages)),
            is_in_order=np.array_equal(shared, theirs[: len(shared)]),
            is_whole=is_whole and is_told,
            has_other_notes=all(words) and words[0] != words[1],
            left_out=runs,
            mended=[line.open_id for line in unmet if line.open_id is not None and line.number in places],
            shares=shares_of(own, repeated, lines, loads, parts),
        )

    def _parts(self, loads: Sequence[Load]) -> list[Part]:
        return self._earlier.parts(loads, self._leeway)

    def _rows(self, loads: Sequence[Load]) -> np.ndarray:
        return np.concatenate([NO_HASHES, *(one for part in self._parts(loads) for one in (part.rows, part.replayed))])

    def _can_read(self, lineage: Sequence[Load]) -> bool:
        with suppress(Refused, OSError):
            return bool(self._parts(lineage))
        return False

    def _has_all_of(self, load: Load) -> bool:
        if id(load) not in self._has:
            theirs = made_distinct(self._parts([load])[0].rows)
            self._has[id(load)] = bool(
                (self._sorted.searchsorted(theirs, "right") > self._sorted.searchsorted(theirs)).all()
            )
        return self._has[id(load)]

    def has_each(self, lineage: Sequence[Load]) -> bool:
        return all(map(self._has_all_of, lineage))

    def _repeated(self, loads: Sequence[Load]) -> np.ndarray:
        return among(self._own.rows, self._rows(loads))

    def _digests(self, wanted: np.ndarray) -> Iterator[int]:
        reader, done = self._delivery.reader, 0
        for rows in (chunk.rows.select(own_names(reader)) for chunk in reader.chunks()):
            yield from digests_of(rows.filter(wanted[done : (done := done + rows.num_rows)]))

    def _is_within(self, lineage: Sequence[Load]) -> bool:
        """Whether the file is an older export. Rows with no date must be the very start or end of the later one."""
        own, theirs = self._own.rows, self._rows(lineage)
        if self._earlier.options.view or not SAMPLED <= len(own) < len(theirs):
            return False
        if is_dated(self._delivery):
            return bool(among(own, theirs).all())
        newest_first = self._rows(lineage[::-1])
        return np.array_equal(own, theirs[: len(own)]) or np.array_equal(own, newest_first[-len(own) :])

    def _likeness(
        self, lineages: Iterable[Sequence[Load]], loads: Sequence[Load], rows: np.ndarray
    ) -> Resemblance | None:
        """To the first lineage that has most of its rows among these, leaving aside what `loads` gave."""
        ids = set(map(id, loads))
        for lineage in lineages:
            theirs = self._rows([one for one in lineage if id(one) not in ids])
            if 2 * (count := int(among(theirs, rows).sum())) > max(len(theirs), 2):
                return Resemblance(name_of(lineage[-1]), count)
        return None


def _narrowed(reader: Reader, names: list[str]) -> Reader:
    places = [own_names(reader).index(name) for name in names]
    kept = [name for name in reader.schema.names if name in names or name in added_names(reader.details)]
    return replace(
        reader,
        schema=reader.schema.empty_table().select(kept).schema,
        chunks=lambda: (replace(chunk, rows=chunk.rows.select(kept)) for chunk in reader.chunks()),
        sample=[[row[at] if at < len(row) else "" for at in places] for row in reader.sample or ()],
    )


def _is_evident(rows: np.ndarray, repeated: np.ndarray, mendable: int) -> bool:
    """Whether the repeated rows start the file. Anywhere else, a row or two may well be new events."""
    places = np.flatnonzero(repeated)
    is_its_end = places[0] + len(places) == len(rows)
    is_much = len(np.unique(rows[places[:1000]])) >= SAMPLED and (is_its_end or 2 * len(places) >= len(rows))
    return bool(places[-1] < len(places) + mendable or is_much)


def _mark_erased(own: np.ndarray, parts: Sequence[Part], repeated: np.ndarray, is_proven: bool, path: str) -> bool:
    """Gives whether each row in the place of an erased one is accounted for.

    Only the file's bytes can prove such a row the erased one, by starting with all those of the earlier file.
    """
    if not any(part.erased for part in parts):
        return True
    slots = np.concatenate([np.insert(part.rows, part.erased, 0) for part in parts])
    known = np.flatnonzero(slots)
    end = known[-1] + 1 if len(known) else 0
    if end <= len(own) and np.array_equal(own[known], slots[known]):
        repeated[: len(slots)] |= is_proven
        if not repeated[:end].all():
            raise Refused(
                f"it repeats {path}, and has a row where dq forget erased one. If it is that row, have the "
                'sender take it out. Otherwise send it in a file of its own, or pass on_duplicate_file="load".'
            )
    return bool(repeated.all() or (len(known) and slots[-1] and repeated[: len(known)].all()))
