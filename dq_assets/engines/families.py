"""Telling apart, by their values, the rows that came from one bronze row."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

Values = tuple[str | None, ...]


@dataclass
class Family:
    """Each part has rows by their position, and loses them as they are matched."""

    held: dict[int, Values] = field(default_factory=dict)
    written: dict[int, Values] = field(default_factory=dict)
    yielded: dict[int, Values] = field(default_factory=dict)
    """What the query returns now."""

    def match(self, key: Sequence[int], replayed: Collection[int]) -> dict[int, int]:
        """The held row that each yielded one is, where that is certain. The `replayed` ones are in `written` too."""
        columns = range(len(next(iter(self.yielded.values()))))
        # A column that the query gained since is NULL in all that was held before.
        filled = [at for at in columns if any(row[at] is not None for row in self.held.values())]
        # One that all the rows share, such as the time or something joined in, may have changed, and tells none apart.
        telling = [at for at in filled if len({row[at] for row in self.yielded.values()}) > 1]
        is_alone = len(self.held) == len(self.yielded) == 1 and len(self.written) <= len(self.held.keys() & replayed)
        found = self._match_on(columns, None)
        for compared in (filled, telling, key):
            if compared and self.held:
                found |= self._match_on(compared, replayed)
        if is_alone and self.held and self.yielded:
            [(known, was)], [(row, now)] = self.held.items(), self.yielded.items()
            if 2 * sum(was[at] == now[at] for at in filled) > len(filled):
                self.held, self.yielded = {}, {}
                return {row: known}
        return found

    def _match_on(self, compared: Sequence[int], replayed: Collection[int] | None) -> dict[int, int]:
        """With no `replayed`, all columns are compared, and any twin will do. Otherwise none may be left in doubt."""
        groups: dict[Values, tuple[list[int], ...]] = defaultdict(lambda: ([], [], []))
        for side, rows in enumerate((self.held, self.written, self.yielded)):
            for at, values in rows.items():
                groups[tuple(values[column] for column in compared)][side].append(at)
        found: dict[int, int] = {}
        for held, written, yielded in groups.values():
            if held and replayed is not None:
                earlier = len(held) + max(0, len(written) - sum(at in replayed for at in held))
                if len(yielded) < earlier or len({self.yielded[at] for at in yielded}) > 1:
                    continue
            found |= dict(zip(yielded, held, strict=False))
            for at, row in enumerate(yielded[: len(held) + len(written)]):
                del self.yielded[row]
                self.held.pop(held[at]) if at < len(held) else self.written.pop(written[at - len(held)])
        return found
