"""Which rows of a batch have values that no earlier row has."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.comparing import INTERNAL, mask_of, matching_rows, numbered
from dq_assets.engines.keys import Earlier, choose_winners
from dq_assets.engines.layout import Layout
from dq_assets.spec.rules import Action, PanderaUnique, Rule, Unique
from dq_assets.spec.tables import Table

_ROUNDS = 20

Verdicts = dict[int, pa.Array]


@dataclass(frozen=True)
class Uniqueness:
    catalog: Catalog
    table: Table
    layout: Layout
    rows: pa.Table
    """In order of arrival."""
    rules: Mapping[int, Rule]
    earlier: Earlier
    pass_others: pa.Array
    """Whether each row is one that no other rule stops."""
    deletes: pa.Array

    def verdicts(self) -> Verdicts:
        cautious = self._by_arrival()
        if not (self.table.keys and any(passed.false_count for passed in cautious.values())):
            return cautious
        final = self._by_outcome()
        is_milder = final and not any(pc.and_not(cautious[at], final[at]).true_count for at in final)
        return final if final and is_milder else cautious

    def _by_arrival(self) -> Verdicts:
        """A row that one unique rule stops takes no value from another, so they are judged until they agree."""

        def judge(before: Verdicts) -> Verdicts:
            written = pc.and_not(self._passing(before), self.deletes)
            return {at: claims.first(written) for at, claims in self._claims.items()}

        cautious = verdicts = judge({})
        for _ in range(_ROUNDS if len(self.rules) > 1 else 0):
            before, verdicts = verdicts, judge(verdicts)
            if verdicts == before:
                return verdicts
        return cautious

    def _by_outcome(self) -> Verdicts | None:
        """With keys, a value is free again once its row is replaced or deleted, even by this same batch.

        A row that fails leaves its key's earlier row in place, whose value is then taken after all.
        """
        verdicts = dict.fromkeys(self.rules, pa.repeat(True, self.rows.num_rows))
        for _ in range(_ROUNDS):
            passing = self._passing(verdicts)
            positions = pc.indices_nonzero(passing)
            chosen = choose_winners(self.catalog, self.table, self.layout, self.rows.take(positions), self.earlier)
            latest = mask_of(self.rows.num_rows, pa.chunked_array([positions.filter(chosen.mask)]))
            verdicts = {at: pc.and_(verdicts[at], one.last(passing, latest)) for at, one in self._claims.items()}
            if self._passing(verdicts) == passing:
                return verdicts
        return None

    def _passing(self, verdicts: Verdicts) -> pa.Array:
        stopping = [passed for at, passed in verdicts.items() if self.rules[at].action is not Action.WARN]
        return reduce(pc.and_, stopping, self.pass_others)

    @cached_property
    def _claims(self) -> dict[int, "_Claims"]:
        return {at: _Claims(self, rule.test) for at, rule in self.rules.items() if isinstance(rule.test, Unique)}


class _Claims:
    """One rule's values in the batch, and the table's rows that have them."""

    def __init__(self, batch: Uniqueness, test: Unique) -> None:
        self._session, rows = batch.catalog.session, batch.rows
        columns = [batch.layout.spelling(name) for name in test.columns]
        names = [*columns, *map(batch.layout.spelling, batch.table.keys)]
        values = [_nan_as_null(rows[name]) for name in columns]
        has_values = reduce(pc.or_ if isinstance(test, PanderaUnique) else pc.and_, [one.is_valid() for one in values])
        self._is_claim = pc.and_not(has_values, batch.deletes)
        self._compared = pa.table([*values, *(rows[name] for name in names[len(columns) :])], names)
        self._values = [f"c{at}" for at in range(len(columns))]
        self._key = [f"c{at}" for at in range(len(columns), len(names))]
        claims, stored = self._compared.filter(self._is_claim), batch.earlier.rows
        taken = matching_rows(self._session, stored, claims, len(columns)) if stored and claims else claims.slice(0, 0)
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

    def last(self, passing: pa.Array, latest: pa.Array) -> pa.Array:
        """Only the values that keys would end with are taken, each by the key that had it first."""
        batch, both = self._batch(passing=passing, latest=latest), [*self._values, *self._key]
        listed, ending = ", ".join(both), f"(SELECT * FROM {batch} WHERE latest AND is_claim)"
        stored = f"(SELECT {listed}, -1 AS position FROM {self._stored})"
        seen = f"(SELECT {listed}, position FROM {batch} WHERE passing AND is_claim UNION ALL FROM {stored})"
        claims = (
            f"SELECT s.* FROM {seen} s SEMI JOIN {ending} t ON {_same(both)} UNION ALL "
            f"SELECT s.* FROM {stored} s ANTI JOIN (SELECT * FROM {batch} WHERE latest) t ON {_same(self._key)}"
        )
        since = f"SELECT {listed}, min(position) AS since FROM ({claims}) GROUP BY ALL"
        alike = f"PARTITION BY {', '.join(self._values)}"
        # Where the table has a value twice already, neither may claim it anew.
        loses = f"rank() OVER ({alike} ORDER BY since) > 1 OR count(*) FILTER (since < 0) OVER ({alike}) > 1"
        losers = f"(SELECT * FROM ({since}) QUALIFY {loses})"
        return self._all_but(f"SELECT position FROM {batch} s SEMI JOIN {losers} t ON {_same(both)} WHERE is_claim")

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
