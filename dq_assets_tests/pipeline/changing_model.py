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
    completes: dict | None = None
    """If it is only the rest of its file, the row of the half-written line."""


@dataclass
class Bronze:
    has_snapshots: bool = False
    deliveries: list = field(default_factory=list)

    @property
    def counting(self):
        return [one for one in self.deliveries if not one.is_recalled]

    @property
    def files(self):
        """The rows of the last snapshot, or of the last content of each file."""
        files = {}
        for one in self.counting[-1:] if self.has_snapshots else self.counting:
            before = files.get(one.name, []) if one.completes else []
            files[one.name] = [*(row for row in before if row is not one.completes), *one.rows]
        return files

    @property
    def rows(self):
        return [row for rows in self.files.values() for row in rows]

    def deliver(self, name, rows, completes=None):
        """A row that is restated as it was remains the same row."""
        restated = self.rows if self.has_snapshots else self.files.get(name, [])
        rows = [next((old for old in restated if sent(old) == row), row | {"origin": next(_origins)}) for row in rows]
        self.deliveries.append(Delivery(name, len(self.deliveries) + 1, rows, completes=completes))


def sent(row):
    return {name: value for name, value in row.items() if name != "origin"}


def passes(row):
    """The rule of each table that has one."""
    return row["n"] is None or row["n"] > 0


def is_delete(row):
    return row["op"] == "D"


def is_truncate(row):
    return row["op"] == "T"


def in_order(rows):
    return sorted(rows, key=lambda row: row["seq"])


def newest(rows):
    return list({row["id"]: row for row in in_order(rows)}.values())


def standing(rows):
    return in_order(row for row in newest(rows) if not is_delete(row))


def after_truncates(rows):
    """A truncate deletes the rows with an earlier sequence, and is no row itself."""
    last = max((row["seq"] for row in rows if is_truncate(row)), default=0)
    return [row for row in rows if not is_truncate(row) and row["seq"] >= last]


def filled(rows):
    """A NULL keeps the value that its key had just before, and a deleted key has none."""
    current = {}
    for row in in_order(rows):
        before = current.pop(row["id"], {})
        if not is_delete(row):
            row = current[row["id"]] = {name: before.get(name) if one is None else one for name, one in row.items()}
        yield row


def history(rows):
    return versions((row["seq"], row["id"], None if is_delete(row) else row) for row in in_order(rows))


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

    def features(self):
        """The options without which a table would now have other rows."""
        return set()

    def drop(self, table):
        """A later table of that name starts from nothing."""
        self.changes = defaultdict(dict, {key: values for key, values in self.changes.items() if key[0] != table})
        self.discarded = {key for key in self.discarded if key[0] != table}

    def held(self, table, rows):
        return [row for row in rows if not passes(row) and (table, row["origin"]) not in self.discarded]


class Feeds(Model):
    """No two rows that count have the same `seq`."""

    def __init__(self):
        super().__init__(a=Bronze(), b=Bronze(), p=Bronze())

    def tables(self):
        events = [row for row in self._events() if passes(row)]
        latest = standing(self.decided("latest", events))
        names = {row["c"]: row["name"] for row in self.bronze["p"].rows}
        named = [row | {"name": names[row["c"]]} for row in events if row["c"] in names]
        return {
            "events": events,
            "latest": latest,
            "even": [row for row in latest if row["n"] % 2 == 0],
            "named": named,
            "parts": [row | {"part": part} for row in named for part in row["parts"].split("-")],
            "history": history(events),
            "direct": standing(row for row in self._direct() if passes(row) or is_delete(row)),
            "totals": [{"id": key, "n": n} for key, n in Counter(row["id"] for row in self.bronze["a"].rows).items()],
        }

    def open_rows(self):
        """Of a table with keys, only the held rows that no newer row could have closed."""
        return {"events": self.held("events", self._events()), "direct": self.held("direct", standing(self._direct()))}

    def _events(self):
        return self.decided("events", [row for name in "ab" for row in self.bronze[name].rows if row["tag"] % 7])

    def _direct(self):
        return self.decided("direct", self.bronze["a"].rows)


class Patches(Model):
    """No two rows that count have the same `seq`, but for a truncate, which has that of another row."""

    def __init__(self):
        super().__init__(a=Bronze(), b=Bronze())

    def tables(self):
        patched = standing(filled(after_truncates(self._good("patched", "ab"))))
        return {
            "patched": patched,
            "known": [row for row in patched if row["c"] is not None],
            "emptied": standing(after_truncates(self._good("emptied", "a"))),
            "trail": history(filled(row for row in self._good("trail", "a") if not is_truncate(row))),
        }

    def open_rows(self):
        """Where a NULL keeps a value, no newer row closes a held one."""
        patched = [row for row in self._read("patched", "ab") if row["op"] == "U"]
        emptied = standing(after_truncates(self._read("emptied", "a")))
        return {"patched": self.held("patched", patched), "emptied": self.held("emptied", emptied)}

    def features(self):
        rows = self._good("patched", "ab")
        without = {
            "apply_as_truncates": filled(row for row in rows if not is_truncate(row)),
            "ignore_null_updates": after_truncates(rows),
        }
        return {name for name, others in without.items() if standing(others) != self.tables()["patched"]}

    def _read(self, table, sources):
        return self.decided(table, [row for name in sources for row in self.bronze[name].rows])

    def _good(self, table, sources):
        return [row for row in self._read(table, sources) if passes(row) or row["op"] != "U" or table == "trail"]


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
