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

    def match(self, key: Sequence[int], times: Collection[int], replayed: set[int], sole: set[int]) -> dict[int, int]:
        """The held row that each yielded one is, where that is certain.

        `key` and `times` are columns. The `replayed` rows are in `written` too; the `sole` ones never had a sibling.
        """
        earlier, now = [*self.held.values(), *self.written.values()], list(self.yielded.values())
        columns = range(len(now[0]))
        # A column that all the rows share, such as something joined in, may have changed, and tells none apart.
        telling = [at for at in columns if len(_distinct(now, at)) > 1]
        told = [at for at in columns if len(_distinct(earlier, at)) > 1]
        told = [at for at in told if at not in times or _distinct(earlier, at) & _distinct(now, at)]
        are_twins = len(set(now)) == len(set(self.held.values())) == 1 and len(now) == len(self.held)
        is_all = len(self.written) <= len(self.held.keys() & replayed) and (len(now) > 1 or self.held.keys() <= sole)
        found = self._match_on(columns, None)
        for wanted in (columns, telling, told, key):
            # A column that the query gained since a row was held is NULL in that row.
            filled = {tuple(at for at in wanted if row[at] is not None) for row in self.held.values()}
            for compared in sorted(filled - {()}, key=lambda one: (-len(one), one)):
                if wanted is not key or len(compared) == len(key):
                    found |= self._match_on(compared, replayed)
        if are_twins and is_all and len(self.held) == len(self.yielded) == len(now):
            was = earlier[0]
            same = [was[at] == now[0][at] for at in columns if was[at] is not None and at not in times]
            if 2 * sum(same) > len(same) and all(was[at] in (None, now[0][at]) for at in key):
                found, self.held, self.yielded = dict(zip(self.yielded, self.held, strict=True)), {}, {}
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


def _distinct(rows: Sequence[Values], column: int) -> set[str | None]:
    return {row[column] for row in rows}
