"""Which rows of a batch on a cluster have values that no earlier row has."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dq_assets.engines.duckdb.keys import Places
from dq_assets.engines.duckdb.uniqueness import ROUNDS, Holdings, in_turn
from dq_assets.engines.spark.keys import KEY, ORDER, STORED, ClusterVersions
from dq_assets.engines.spark.session import comparable, same
from dq_assets.engines.spark.verdicts import Verdicts
from dq_assets.spec.columns import DELETES, POSITION
from dq_assets.spec.rules import Action, PanderaUnique, Unique


def judge_unique(batch: Verdicts, tests: Mapping[int, Unique], versions: ClusterVersions) -> Verdicts:
    claims = {at: _Claims(versions, test) for at, test in tests.items()}
    return (_one_by_one if batch.table.keys else _all_at_once)(batch, claims, versions)


def _all_at_once(batch: Verdicts, claims: Mapping[int, "_Claims"], versions: ClusterVersions) -> Verdicts:
    """A row that one unique rule stops takes no value from another, so they are judged until they agree."""

    def judge(before: Verdicts) -> Verdicts:
        after = batch
        for at, one in claims.items():
            after = after.failed_by(at, one.repeats(before))
        return after

    def agree(before: Verdicts, after: Verdicts) -> bool:
        pairs = [(before.failing[at], after.failing[at]) for at in claims]
        differing = "SELECT count(*) FROM {} a LEFT ANTI JOIN {} b ON " + same("a", "b", [POSITION])
        count = batch.cluster.numbers
        return all(
            a.count == b.count and not (a.count and count(differing.format(a.name, b.name))[0]) for a, b in pairs
        )

    cautious = verdicts = judge(batch)
    for _ in range(ROUNDS if len(claims) > 1 and cautious.failures > batch.failures else 0):
        before, verdicts = verdicts, judge(verdicts)
        if agree(before, verdicts):
            return verdicts
    return cautious


def _one_by_one(batch: Verdicts, claims: Mapping[int, "_Claims"], versions: ClusterVersions) -> Verdicts:
    """Each verdict rests on the last. So the keys and values in dispute are numbered, and gone through here."""
    cluster = batch.cluster
    found = [[column.to_numpy() for column in cluster.read(one.disputes()).columns] for one in claims.values()]
    disputed = np.unique(np.concatenate([owner for _, owner, _ in found]))
    if not len(disputed):
        return batch
    rows = cluster.read(
        f"SELECT p.{POSITION}, p.{KEY}, p.{ORDER}, p.{STORED}, {batch.passing} AS passes FROM {versions.places.name} p "
        f"JOIN {cluster.lend(pa.table({KEY: disputed}))} d ON d.{KEY} = p.{KEY} "
        f"JOIN {batch.rows} b ON b.{POSITION} = p.{POSITION}"
    ).sort_by(POSITION)
    positions, keys, order, stored, passes = (column.to_numpy() for column in rows.columns)

    def among(numbers: np.ndarray) -> np.ndarray:
        return np.where(numbers < 0, -1, np.searchsorted(positions, numbers))

    holdings = [Holdings.of(value, among(owner), among(position), len(positions)) for value, owner, position in found]
    stops = [batch.table.rules[at].action is not Action.WARN for at in claims]
    for at, passed in zip(claims, in_turn(Places(among(keys), order, stored), holdings, stops, passes), strict=True):
        batch = batch.failed_by(at, f"SELECT * FROM {cluster.lend(pa.table({POSITION: positions[~passed]}))}")
    return batch


@dataclass(frozen=True)
class _Claims:
    """One rule's values in the batch, and the table's rows that have them."""

    versions: ClusterVersions
    test: Unique

    def repeats(self, batch: Verdicts) -> str:
        """A value is taken once a row that has it is written."""
        claims = self._claims(batch.rows, f"{batch.passing} AS written")
        first = f"min(CASE WHEN written THEN {POSITION} END) OVER (PARTITION BY {', '.join(self._values)})"
        sql = f"SELECT {POSITION} FROM (SELECT {POSITION}, {first} AS taken FROM {claims}) WHERE taken < {POSITION}"
        if self._stored:
            taken = f"{claims} s LEFT SEMI JOIN {self._stored} t ON {same('s', 't', self._values)}"
            sql += f" UNION ALL SELECT {POSITION} FROM {taken}"
        return sql

    def disputes(self) -> str:
        """A number for each value that two keys have or want, with each such key and position. The table's are -1."""
        versions, values = self.versions, ", ".join(self._values)
        key = [f"c{at}" for at in range(len(self._values), len(self._names))]
        placed = (
            f"(SELECT b.*, p.{KEY} FROM {versions.rows} b JOIN {versions.places.name} p ON b.{POSITION} = p.{POSITION})"
        )
        claims = self._claims(placed, KEY)
        sql = f"SELECT {values}, {KEY}, {POSITION} FROM {claims}"
        if self._stored:
            own = (versions.schema.field(name) for name in self._names[len(self._values) :])
            named = ", ".join(f"{comparable(of.name, of.type)} AS {one}" for of, one in zip(own, key, strict=True))
            sql += (
                f" UNION ALL SELECT {', '.join(f't.{one}' for one in self._values)}, coalesce(o.{KEY}, -1) AS {KEY}, "
                f"-1L AS {POSITION} FROM {self._stored} t LEFT SEMI JOIN {claims} s ON {same('s', 't', self._values)} "
                f"LEFT JOIN (SELECT DISTINCT {named}, {KEY} FROM {placed}) o ON {same('o', 't', key)}"
            )
        alike = f"OVER (PARTITION BY {values})"
        ranged = f"SELECT *, min({KEY}) {alike} AS low, max({KEY}) {alike} AS high, max({POSITION}) {alike} AS last"
        return f"SELECT last + 1 AS value, {KEY}, {POSITION} FROM ({ranged} FROM ({sql})) WHERE low < high"

    @cached_property
    def _names(self) -> list[str]:
        return [self.versions.layout.spelling(name) for name in (*self.test.columns, *self.versions.table.keys)]

    @property
    def _values(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.test.columns))]

    @cached_property
    def _stored(self) -> str | None:
        stored = self.versions.earlier.rows
        return self.versions.stored_as(stored, self._names) if stored else None

    def _claims(self, rows: str, more: str) -> str:
        def value(name: str) -> str:
            own = comparable(name, dtype := self.versions.schema.field(name).type)
            return f"CASE WHEN NOT isnan({own}) THEN {own} END" if pa.types.is_floating(dtype) else own

        values = ", ".join(f"{value(name)} AS {one}" for name, one in zip(self._names, self._values, strict=False))
        has_values = (" OR " if isinstance(self.test, PanderaUnique) else " AND ").join(
            f"{one} IS NOT NULL" for one in self._values
        )
        return (
            f"(SELECT * FROM (SELECT {values}, {POSITION}, {more} FROM {rows} WHERE NOT {DELETES}) WHERE {has_values})"
        )
