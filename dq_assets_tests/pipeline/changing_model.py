"""What the manual promises of data that changes. It imports nothing from the package.

It keeps the deliveries and the decisions, and works every table out from them afresh. A row is a dict. Its `origin`
stands for its row in bronze, to which decisions belong, and its `tag` tells it from the other rows of its file.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count

_origins = count(1)


@dataclass(eq=False)
class Delivery:
    name: str
    number: int
    rows: list
    is_recalled: bool = False


@dataclass
class Bronze:
    has_snapshots: bool = False
    deliveries: list = field(default_factory=list)

    @property
    def counting(self):
        return [one for one in self.deliveries if not one.is_recalled]

    @property
    def present(self):
        """The last snapshot, or the last content of each file."""
        return self.counting[-1:] if self.has_snapshots else list({one.name: one for one in self.counting}.values())

    @property
    def rows(self):
        return [row for one in self.present for row in one.rows]

    def deliver(self, name, rows):
        """A row that is restated as it was remains the same row."""
        restated = [row for one in self.present if self.has_snapshots or one.name == name for row in one.rows]
        rows = [next((old for old in restated if sent(old) == row), row | {"origin": next(_origins)}) for row in rows]
        self.deliveries.append(Delivery(name, len(self.deliveries) + 1, rows))


def sent(row):
    return {name: value for name, value in row.items() if name != "origin"}


def passes(row):
    """The rule of each table that has one."""
    return row["n"] > 0


def is_delete(row):
    return row["op"] == "D"


def newest(rows):
    return list({row["id"]: row for row in sorted(rows, key=lambda row: row["seq"])}.values())


def versions(events):
    """From (sequence, key, row or None for a delete), in order. Only a change of `n` begins a version."""
    closed, current = [], {}
    for sequence, key, row in events:
        before = current.pop(key, None)
        if before and row and before["n"] == row["n"]:
            current[key] = before | row
            continue
        if before:
            closed.append(before | {"__END_AT": sequence})
        if row:
            current[key] = row | {"__START_AT": sequence, "__END_AT": None}
    return [*closed, *current.values()]


class Model:
    def __init__(self, **bronze):
        self.bronze = bronze
        self.changes = defaultdict(dict)
        """By table and origin, the values that repairs and corrections gave."""
        self.discarded = set()

    def decided(self, table, rows):
        return [row | self.changes[table, row["origin"]] for row in rows]

    def held(self, table, rows):
        return [row for row in rows if not passes(row) and (table, row["origin"]) not in self.discarded]


class Feeds(Model):
    """No two rows that count have the same `seq`."""

    def __init__(self):
        super().__init__(a=Bronze(), b=Bronze(), p=Bronze())

    def tables(self):
        events = [row for row in self._events() if passes(row)]
        latest = [row for row in newest(self.decided("latest", events)) if not is_delete(row)]
        names = {row["c"]: row["name"] for row in self.bronze["p"].rows}
        named = [row | {"name": names[row["c"]]} for row in events if row["c"] in names]
        direct = newest(row for row in self._direct() if passes(row) or is_delete(row))
        in_order = sorted(events, key=lambda row: row["seq"])
        return {
            "events": events,
            "latest": latest,
            "even": [row for row in latest if row["n"] % 2 == 0],
            "named": named,
            "parts": [row | {"part": part} for row in named for part in row["parts"].split("-")],
            "history": versions((row["seq"], row["id"], None if is_delete(row) else row) for row in in_order),
            "direct": [row for row in direct if not is_delete(row)],
            "totals": [{"id": key, "n": n} for key, n in Counter(row["id"] for row in self.bronze["a"].rows).items()],
        }

    def open_rows(self):
        """Of a table with keys, only the held rows that no newer row could have closed."""
        direct = [row for row in newest(self._direct()) if not is_delete(row)]
        return {"events": self.held("events", self._events()), "direct": self.held("direct", direct)}

    def _events(self):
        return self.decided("events", [row for name in "ab" for row in self.bronze[name].rows if row["tag"] % 7])

    def _direct(self):
        return self.decided("direct", self.bronze["a"].rows)


class Snapshots(Model):
    def __init__(self):
        super().__init__(s=Bronze(has_snapshots=True))

    def tables(self):
        stock = [row for row in versions(self._events("stock")) if row["__END_AT"] is None]
        return {
            "stock": stock,
            "ample": [row for row in stock if row["n"] > 3],
            "levels": versions(self._events("levels")),
        }

    def open_rows(self):
        """A history holds the rows of earlier snapshots too."""
        ever = {row["origin"]: row for one in self.bronze["s"].counting for row in one.rows}
        rows = {"stock": self.bronze["s"].rows, "levels": ever.values()}
        return {table: self.held(table, self.decided(table, own)) for table, own in rows.items()}

    def _events(self, table):
        """A held row is no event, and no delete either."""
        keys = set()
        for snapshot in self.bronze["s"].counting:
            rows = {row["id"]: row for row in self.decided(table, snapshot.rows)}
            yield from ((snapshot.number, key, None) for key in keys - rows.keys())
            yield from ((snapshot.number, key, row) for key, row in rows.items() if passes(row))
            keys = set(rows)
