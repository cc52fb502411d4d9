"""Which rows of a batch have their parent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.duckdb.comparison import INTERNAL, compared_columns, mask_of, numbered, range_of
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.layout import Layout
from dq_assets.rules.dialects import DUCKDB, Dialect
from dq_assets.rules.subjects import subject_of
from dq_assets.spec.rules import References, Rule
from dq_assets.spec.tables import Table
from dq_assets.spec.types import is_number, sql_name
from dq_assets.sql.parse.parser import Subject


@dataclass(frozen=True)
class Reference:
    session: Session
    subject: Subject
    columns: list[pa.Field]
    parent_columns: Sequence[str]
    parent: Rows | None
    """None for the table itself, and for one that has yet to be built and so has no rows."""

    @classmethod
    def of(cls, catalog: Catalog, table: Table, rule: Rule, layout: Layout) -> "Reference":
        """Raises for columns that cannot be compared."""
        test, subject = rule.test, subject_of(rule, table.name)
        assert isinstance(test, References)
        parent, columns = catalog.inputs.get(test.table), compared_columns(test.columns, layout.schema, subject)
        schema = layout.stored if test.table == table.name else parent.schema if parent else None
        keys = compared_columns(test.parent_columns, schema, subject, test.table) if schema else []
        reference = cls(catalog.session, subject, columns, [key.name for key in keys], parent)
        reference.sides(keys)
        return reference

    def keys_in(self, parent: pa.Schema) -> list[pa.Field]:
        """None of them, if it has yet to get one."""
        stored = {field.name.lower(): field for field in parent}
        keys = [stored[name.lower()] for name in self.parent_columns if name.lower() in stored]
        return keys if len(keys) == len(self.parent_columns) else []

    def passes(self, rows: pa.Table, parent: Rows | None) -> pa.Array:
        """The parent is read as a stream, against the batch's values in memory."""
        values = rows.select([column.name for column in self.columns])
        has_null = reduce(pc.or_, [column.is_null() for column in values.columns])
        if parent is None or not (keys := self.keys_in(parent.schema)):
            return has_null.combine_chunks()
        own, theirs = self.sides(keys)
        size = parent.whole.row_count if parent.whole else 0
        if parent.whole and keys[0].type == values[0].type:
            parent = Rows.of(parent.whole, range_of(keys[0].name, values[0].drop_null()))
        names, scan = [key.name for key in keys], parent.scan
        with self.session.for_joining(size) as joining:
            read = joining.register(
                pa.schema(keys), lambda: (one.select(names) for one in scan([*dict.fromkeys(names)]))
            )
            batch = f"(SELECT {own}, c{len(keys)} AS position FROM {numbered(joining, values)})"
            listed = ", ".join(f"k{at}" for at in range(len(keys)))
            wanted = f"(SELECT DISTINCT {listed} FROM {batch})"
            found = f"(SELECT DISTINCT * FROM (SELECT {theirs} FROM {read}) SEMI JOIN {wanted} USING ({listed}))"
            positions = joining.read(f"SELECT position FROM {batch} SEMI JOIN {found} USING ({listed})", INTERNAL)[0]
        return pc.or_(has_null, mask_of(rows.num_rows, positions)).combine_chunks()

    def passes_within(self, rows: pa.Table, stored: Rows | None, may_be_written: np.ndarray, stops: bool) -> pa.Array:
        """Of a table that refers to itself. A parent in the batch counts only if it is written.

        `stops` says that a row which fails is not.
        """
        waiting = ~self.passes(rows, stored).to_numpy(zero_copy_only=False)
        offers, needs = self._groups(rows, may_be_written)
        suppliers = np.bincount(offers[offers >= 0], minlength=rows.num_rows + 1)
        passed = ~waiting | (suppliers[needs] > 0)
        dependants = np.flatnonzero(waiting & passed)
        dependants = dependants[np.argsort(needs[dependants], kind="stable")]
        starts = np.searchsorted(needs[dependants], np.arange(rows.num_rows + 1))
        failing = np.flatnonzero(~passed) if stops else np.empty(0, np.int64)
        # One round for each generation of rows whose parent has just failed.
        while len(failing):
            groups = offers[failing][offers[failing] >= 0]
            np.subtract.at(suppliers, groups, 1)
            gone = np.unique(groups[suppliers[groups] == 0])
            failing = np.concatenate([failing[:0], *(dependants[starts[one] : starts[one + 1]] for one in gone)])
            passed[failing] = False
        return pa.array(passed)

    def _groups(self, rows: pa.Table, may_be_written: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the first one with the key that it offers and with the key that it needs, or -1."""
        keys = [rows.field(name) for name in self.parent_columns]
        own, theirs = self.sides(keys)
        listed, position = ", ".join(f"k{at}" for at in range(len(keys))), f"c{len(keys)} AS position"
        children = numbered(self.session, rows.select([column.name for column in self.columns]))
        parents = f"(SELECT {theirs}, {position} FROM {numbered(self.session, rows.select(self.parent_columns))})"
        firsts = f"(SELECT {listed}, min(position) AS first FROM {parents} GROUP BY ALL)"
        offers, needs = (
            self.session.read(
                f"SELECT coalesce(min(first), -1) FROM {side} LEFT JOIN {firsts} USING ({listed}) "
                "GROUP BY position ORDER BY position",
                INTERNAL,
            )[0].to_numpy()
            for side in (parents, f"(SELECT {own}, {position} FROM {children})")
        )
        return np.where(may_be_written, offers, -1), needs

    def sides(self, keys: Sequence[pa.Field], dialect: Dialect = DUCKDB) -> tuple[str, str]:
        """Each side's columns as k0, k1 and so on. Text beside another type is cast to that, exactly or not at all."""
        own, theirs, zone = [], [], self.session.timezone
        for at, (column, key) in enumerate(zip(self.columns, keys, strict=False)):
            types, value = (column.type, key.type), f"c{at}"
            left: str | None = value
            right: str | None = value
            if column.type == pa.string():
                left = dialect.exact_cast(value, column.type, key.type, zone)
            elif key.type == pa.string() or all(map(is_number, types)) or all(map(pa.types.is_temporal, types)):
                right = dialect.exact_cast(value, key.type, column.type, zone)
            elif column.type != key.type:
                left = None
            if left is None or right is None:
                raise self.subject.error(
                    f'compares "{column.name}", a {sql_name(column.type)}, with "{key.name}", a {sql_name(key.type)}.',
                    fix="Give the two the same type.",
                )
            own.append(f"{left} AS k{at}")
            theirs.append(f"{right} AS k{at}")
        return ", ".join(own), ", ".join(theirs)
