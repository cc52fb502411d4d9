"""Which rows of a batch have values that no earlier row has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.comparison import INTERNAL, mask_of, matching_rows, numbered
from dq_assets.engines.duckdb.keys import Places, Versions
from dq_assets.spec.rules import Action, PanderaUnique, Rule, Unique

ROUNDS = 20

Verdicts = dict[int, pa.Array]


@dataclass(frozen=True)
class Uniqueness:
    versions: Versions
    """Its rows are in order of arrival."""
    rules: Mapping[int, Rule]
    pass_others: pa.Array
    """Whether each row is one that no other rule stops."""
    deletes: pa.Array

    def verdicts(self) -> Verdicts:
        verdicts = self._all_at_once()
        has_clash = any(passed.false_count for passed in verdicts.values())
        return self._one_by_one() if self.versions.table.keys and has_clash else verdicts

    def _all_at_once(self) -> Verdicts:
        """A row that one unique rule stops takes no value from another, so they are judged until they agree."""

        def judge(before: Verdicts) -> Verdicts:
            written = pc.and_not(self._passing(before), self.deletes)
            return {at: claims.first(written) for at, claims in self._claims.items()}

        cautious = verdicts = judge({})
        for _ in range(ROUNDS if len(self.rules) > 1 else 0):
            before, verdicts = verdicts, judge(verdicts)
            if verdicts == before:
                return verdicts
        return cautious

    def _one_by_one(self) -> Verdicts:
        """With keys, a row gives its value up when it is replaced or deleted, and so each verdict rests on the last.

        They are as if each row were a batch of its own. Only the keys that have a value in dispute are gone through.
        """
        places, rules = self.versions.places, list(self.rules)
        holdings = [self._claims[at].holdings(places.key) for at in rules]
        stops = [self.rules[at].action is not Action.WARN for at in rules]
        passed = in_turn(places, holdings, stops, self.pass_others.to_numpy(zero_copy_only=False))
        return dict(zip(rules, map(pa.array, passed), strict=True))

    def _passing(self, verdicts: Verdicts) -> pa.Array:
        stopping = [passed for at, passed in verdicts.items() if self.rules[at].action is not Action.WARN]
        return reduce(pc.and_, stopping, self.pass_others)

    @cached_property
    def _claims(self) -> dict[int, "_Claims"]:
        return {
            at: _Claims(self.versions, rule.test, self.deletes)
            for at, rule in self.rules.items()
            if isinstance(rule.test, Unique)
        }


@dataclass(frozen=True)
class Holdings:
    """Which keys have each of one rule's values. Both go by number."""

    wanted: np.ndarray
    """Each row's value, if that is in dispute, or else 0."""
    disputed: np.ndarray
    """The keys that have or want a value which another key does too."""
    holders: defaultdict[int, set[int]]
    held: dict[int, int]

    @classmethod
    def of(cls, value: np.ndarray, owner: np.ndarray, position: np.ndarray, rows: int) -> "Holdings":
        """From each claim to a disputed value. One by a row of the table has the position -1."""
        holdings, is_stored = cls(np.zeros(rows, np.int64), owner, defaultdict(set), {}), position < 0
        holdings.wanted[position[~is_stored]] = value[~is_stored]
        for one, key in zip(value[is_stored].tolist(), owner[is_stored].tolist(), strict=True):
            holdings.holders[one].add(key)
            holdings.held[key] = one
        return holdings

    def is_free(self, row: int, key: int) -> bool:
        return not self.wanted[row] or self.holders[int(self.wanted[row])] <= {key}

    def take(self, row: int, key: int) -> None:
        self.holders[self.held.get(key, 0)].discard(key)
        self.held[key] = int(self.wanted[row])
        self.holders[self.held[key]].add(key)


def in_turn(
    places: Places, holdings: Sequence[Holdings], stops: Sequence[bool], may_be_written: np.ndarray
) -> np.ndarray:
    """Each rule's verdict on each row. `stops` says of each rule whether a row that fails it is kept out."""
    disputed = np.concatenate([one.disputed for one in holdings])
    passed, newest = np.ones((len(holdings), len(places.key)), bool), places.stored.copy()
    for row in np.flatnonzero(np.isin(places.key, disputed)).tolist():
        key = int(places.key[row])
        if places.order[row] < newest[key]:
            continue
        passed[:, row] = free = [one.is_free(row, key) for one in holdings]
        if may_be_written[row] and all(compress(free, stops)):
            newest[key] = places.order[row]
            for one in holdings:
                one.take(row, key)
    return passed


class _Claims:
    """One rule's values in the batch, and the table's rows that have them."""

    def __init__(self, batch: Versions, test: Unique, deletes: pa.Array) -> None:
        self._session, rows = batch.catalog.session, batch.rows
        columns = [batch.layout.spelling(name) for name in test.columns]
        names = [*columns, *map(batch.layout.spelling, batch.table.keys)]
        values = [_nan_as_null(rows[name]) for name in columns]
        has_values = reduce(pc.or_ if isinstance(test, PanderaUnique) else pc.and_, [one.is_valid() for one in values])
        self._is_claim = pc.and_not(has_values, deletes)
        self._compared = pa.table([*values, *(rows[name] for name in names[len(columns) :])], names)
        self._values = [f"c{at}" for at in range(len(columns))]
        self._key = [f"c{at}" for at in range(len(columns), len(names))]
        claims, stored = self._compared.filter(self._is_claim), batch.earlier.rows
        taken = (
            matching_rows(self._session, stored, claims, len(columns), batch.earlier.going)
            if stored and claims
            else claims.slice(0, 0)
        )
        self._stored = self._session.register_table(taken)

    def first(self, written: pa.Array) -> pa.Array:
        """A value is taken once a row that has it is written. A later version of that same row may repeat it."""
        batch = self._batch(written=written)
        owner, window = f"row({', '.join(self._key or ['position'])})", f"OVER (PARTITION BY {', '.join(self._values)})"
        other_row = f"NOT ({_same(self._key)})" if self._key else "true"
        return self._all_but(
            f"SELECT position FROM {batch} WHERE is_claim QUALIFY min(position) FILTER (written) {window} < position "
            f"AND arg_min({owner}, position) FILTER (written) {window} IS DISTINCT FROM {owner} UNION ALL "
            f"SELECT position FROM {batch} s SEMI JOIN {self._stored} t ON {_same(self._values)} AND {other_row} "
            "WHERE is_claim"
        )

    def holdings(self, keys: np.ndarray) -> Holdings:
        """`keys` numbers each row's key. One that is only in the table is -1."""
        batch, values = self._batch(owner=pa.array(keys)), ", ".join(self._values)
        owners = f"(SELECT DISTINCT {', '.join(self._key)}, owner FROM {batch})"
        claims = (
            f"SELECT {values}, owner, position FROM {batch} WHERE is_claim UNION ALL "
            f"SELECT {', '.join(f't.{one}' for one in self._values)}, coalesce(owner, -1), -1 "
            f"FROM {self._stored} t LEFT JOIN {owners} s ON {_same(self._key)}"
        )
        alike = f"OVER (PARTITION BY {values})"
        sql = f"SELECT dense_rank() OVER (ORDER BY {values}), owner, position FROM ({claims}) "
        found = self._session.read(f"{sql} QUALIFY min(owner) {alike} < max(owner) {alike}", INTERNAL)
        value, owner, position = (column.to_numpy() for column in found.columns)
        return Holdings.of(value, owner, position, len(keys))

    def _batch(self, **flags: pa.Array) -> str:
        rows, width = self._compared, self._compared.num_columns
        for name, flag in {"is_claim": self._is_claim, **flags}.items():
            rows = rows.append_column(f"_dq_{name}", flag)
        named = [f"c{at} AS {name}" for at, name in enumerate(["is_claim", *flags, "position"], start=width)]
        return f"(SELECT {', '.join([*self._values, *self._key, *named])} FROM {numbered(self._session, rows)})"

    def _all_but(self, sql: str) -> pa.Array:
        return pc.invert(mask_of(self._compared.num_rows, self._session.read(sql, INTERNAL).column(0)))


def _same(columns: list[str]) -> str:
    return " AND ".join(f"s.{column} IS NOT DISTINCT FROM t.{column}" for column in columns)


def _nan_as_null(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values
