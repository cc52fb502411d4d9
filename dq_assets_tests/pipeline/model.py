"""What the manual promises of tables and their quarantines, in lists. It imports nothing from the package.

A row is a dict. Its `tag` is its place in the order of arrival, and never changes. Text in `n` does not cast.
"""

from collections import Counter
from dataclasses import dataclass, field

KEPT_OUT = ("discarded", "expired")


@dataclass(frozen=True)
class Rules:
    floor: int = 0
    """A row is held unless `n` is above this."""
    unlucky: int = 7
    """A row with this `n` is dropped."""
    hidden: int = -1
    """The query leaves out the rows whose tag ends in this digit."""
    max_rate: float | None = None


@dataclass(eq=False)
class Batch:
    """What one flow brought to a batch."""

    rows_in: int


@dataclass(eq=False)
class Held:
    row: dict
    failed: set
    batch: Batch
    since: int
    status: str = "open"
    repairs: dict = field(default_factory=dict)

    @property
    def repaired(self):
        return self.row | self.repairs


class Bronze:
    has_keys = is_closed = False
    generation = 1

    def __init__(self):
        self.written = []

    @property
    def rows(self):
        return self.written


class Table:
    def __init__(self, source, has_keys, rules, flow_of=lambda row: None):
        self.source, self.has_keys, self.rules, self.flow_of = source, has_keys, rules, flow_of
        self.rows, self.held = [], []
        self.written = []
        """Every row that entered the table since it was last rebuilt, in order."""
        self.generation = self._source_generation = self._read = 0

    @property
    def is_closed(self):
        counts = Counter(one.batch for one in self.having("open", "expired"))
        limit = self.rules.max_rate
        return limit is not None and any(count / batch.rows_in > limit for batch, count in counts.items())

    @property
    def is_stale(self):
        return self._source_generation != self.source.generation

    @property
    def unread(self):
        return [row for row in self.source.written[self._read :] if row in self.source.rows]

    def having(self, *statuses):
        return [one for one in self.held if one.status in statuses]

    def update(self, now, full_refresh=False):
        """The batch's counts."""
        rebuilds = full_refresh or self.is_stale
        if rebuilds:
            self.rows, self.written, self._read = [], [], 0
            self.generation, self._source_generation = self.generation + 1, self.source.generation
        known = [one for one in self.held if one.status in ("open", *KEPT_OUT) or one.repairs]
        if not rebuilds:
            self._withdraw()
        new, self._read = self.unread, len(self.source.written)
        tags = {row["tag"] for row in new}
        return self._judge(new, [one for one in known if rebuilds or one.row["tag"] in tags], now)

    def _withdraw(self):
        """What the source has replaced goes."""
        present = {row["tag"] for row in self.source.rows}
        self.rows = [row for row in self.rows if row["tag"] in present]
        _mark([one for one in self.having("open") if one.row["tag"] not in present], status="superseded")

    def replay(self, where, now):
        """How many of the chosen rows have each status afterwards."""
        chosen = self.to_replay(where)
        tags = {one.row["tag"] for one in chosen}
        read = [row for row in self.source.written[: self._read] if row in self.source.rows]
        self._judge([row for row in read if row["tag"] in tags], chosen, now)
        return Counter(one.status for one in chosen)

    def to_replay(self, where):
        return [one for one in self.having("open") if where(one.row, one) or where(one.repaired, one)]

    def repair(self, where, column, value):
        chosen = [one for one in self.having("open") if where(one.repaired, one)]
        for one in chosen:
            one.repairs[column] = value(one.repaired)
        return len(chosen)

    def discard(self, where):
        return _mark([one for one in self.having("open", "expired") if where(one.repaired, one)], status="discarded")

    def reopen(self, where, now):
        return _mark([one for one in self.having(*KEPT_OUT) if where(one.repaired, one)], status="open", since=now)

    def expire(self, held_by):
        return _mark([one for one in self.having("open") if one.since <= held_by], status="expired")

    def _failed_rules(self, row):
        n, is_number = row["n"], isinstance(row["n"], int)
        passes = {
            "n_type": not isinstance(n, str),
            "above": is_number and n > self.rules.floor,
            "lucky": is_number and n != self.rules.unlucky,
            "id_not_null": not self.has_keys or row["id"] is not None,
            "seq_not_null": not self.has_keys or row["seq"] is not None,
        }
        return {name for name, passed in passes.items() if not passed}

    def _judge(self, sources, known, now):
        returned = [row for row in sources if row["tag"] % 10 != self.rules.hidden]
        batches = {flow: Batch(count) for flow, count in Counter(map(self.flow_of, returned)).items()}
        by_tag = {one.row["tag"]: one for one in known}
        assert len(by_tag) == len(known), "a row is in quarantine twice"
        fates = {row["tag"]: "filtered" for row in sources}
        good = []
        for row in returned:
            held = by_tag.get(row["tag"])
            repaired = row | (held.repairs if held else {})
            failed = self._failed_rules(repaired)
            if held and held.status in KEPT_OUT:
                fates[row["tag"]] = "quarantined"
            elif failed - {"lucky"}:
                fates[row["tag"]] = "quarantined"
                self._hold(held, row, failed, batches[self.flow_of(row)], now)
            elif failed:
                fates[row["tag"]] = "dropped"
            else:
                fates[row["tag"]] = "superseded"
                good.append(repaired)
        fates |= {row["tag"]: "written" for row in self._write(good)}
        for tag, held in by_tag.items():
            fate = fates.get(tag, "superseded")
            if fate == "written":
                held.status = "replayed"
            elif held.status == "open" and fate != "quarantined":
                held.status = fate
        return Counter(fates.values()) + Counter(rows_in=len(returned))

    def _hold(self, held, row, failed, batch, now):
        if held is None:
            self.held.append(Held(row, failed, batch, now))
        elif held.status == "open":
            _mark([held], row=row, failed=failed)
        else:
            _mark([held], row=row, failed=failed, status="open", batch=batch, since=now)

    def _write(self, good):
        rows = self.rows + good
        if self.has_keys:
            rows = list({row["id"]: row for row in sorted(rows, key=self._rank)}.values())
        written = [row for row in good if row in rows]
        self.rows, self.written = rows, self.written + written
        return written

    def _rank(self, row):
        return row["seq"], row["tag"]


def _mark(rows, **values):
    for one in rows:
        vars(one).update(values)
    return len(rows)
