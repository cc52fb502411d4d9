"""The rows that an erasure takes out of change feeds and of a table's snapshots.

A copy has earlier rows of its table, and no trace of their bronze rows. So they are found by their values: each column
is followed up to the tables that it was taken from, and a row goes if it has what only erased rows have there.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from dq_assets.audit.search import Search
from dq_assets.engines.duckdb.repairs import HELD_VALUES, own_columns
from dq_assets.erasure.scope import Scope, all_rows, scope_of, texts_of
from dq_assets.erasure.scrub import has_one
from dq_assets.errors import ProjectError
from dq_assets.rules.casts import as_text
from dq_assets.spec.copies import CHANGE_COLUMNS
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.duckdb.quoting import duckdb_type
from dq_assets.sql.lineage.columns import Column, Lineage, Source, lineage_of
from dq_assets.sql.parse.parser import Subject, full_name, parse_query
from dq_assets.storage.checksums import row_hashes

_TIDYING = ("lower", "upper", "trim")
Places = dict[str, str]
"""By table, its name for a column of the copy."""


def with_copies(search: Search, table: Table, where: exp.Expr, scope: Scope) -> tuple[Scope, list[str]]:
    """Gives notes too."""
    project, notes = search.run.project, []
    for one in (one for one in project.stored if one.copying and len(scope.origins)):
        if not (stored := search.run.lake.open(one.name)):
            continue
        names = [name for name in own_columns(stored.schema) if name not in CHANGE_COLUMNS.names]
        copy = _Copy(search, scope, one, {name.lower(): stored.schema.field(name).type for name in names})
        if one.name not in {name for root in scope.roots for name in project.downstream([root])}:
            if one.name in scope.roots:
                copy.refuse_if_copied_again()
            continue
        places = {name: found for name in copy.types if (found := copy.places(one.reads[0], name))}
        if len(found_now := copy.erased(places)):
            origins, roots = np.union1d(scope.origins, found_now), list(dict.fromkeys([*scope.roots, one.name]))
            scope = scope_of(search, table, where, origins, roots)
        if computed := [name for name in names if name.lower() not in places]:
            notes.append(
                f"{one.name} keeps the earlier values of {', '.join(computed)}, which are computed, unless they quote "
                f"an erased row. If others are to go too: dq forget {one.name} ..."
            )
    return scope, notes


@dataclass(frozen=True)
class _Copy:
    search: Search
    scope: Scope
    table: Table
    types: Mapping[str, pa.DataType]
    """Of its own columns, in lower case."""

    def erased(self, places: Mapping[str, Places]) -> np.ndarray:
        """The origins of its rows that have values of the erased rows, and of no other."""
        run, session = self.search.run, self.search.session
        theirs, others = ({key: list[np.ndarray]() for key in self._telling(places)} for _ in range(2))
        for above in (one for one in run.project.stored if any(one.name in own for own in places.values())):
            names = {name: own[above.name] for name, own in places.items() if above.name in own}
            for rows in self._ever_in(above):
                texts, goes = self._comparable(rows, names), self.scope.has(above, rows)
                for key in (key for key in theirs if set(key) <= set(texts.column_names)):
                    hashes = _hashes(texts.select(key))
                    theirs[key].append(hashes[goes])
                    others[key].append(np.unique(hashes[~goes]))
        nothing = _hashes(pa.table({"null": pa.nulls(1, pa.string())}))
        alone = {key: np.setdiff1d(_joined(theirs[key]), _joined([nothing, *others[key]])) for key in theirs}
        found, sought = [np.empty(0, np.int64)], {name: self._sought_in(name) for name in self.types.keys() - places}
        for rows in self._stored(self.table):
            texts, goes = self._comparable(rows, {name: name for name in places}), np.zeros(rows.num_rows, bool)
            for key, hashes in alone.items():
                goes |= np.isin(_hashes(texts.select(key)), hashes)
            for name, column in texts_of(run, session, self.table, rows):
                if values := sought.get(name.lower()):
                    goes |= np.asarray(has_one(column, values, whole=False))
            found.append(self.scope.lineage.keys(self.table.name, rows)[goes])
        return np.concatenate(found)

    def refuse_if_copied_again(self) -> None:
        original, names = self.search.run.project.tables[self.table.reads[0]], {name: name for name in self.types}
        erased = (rows.filter(self.scope.has(self.table, rows)) for rows in self._stored(self.table))
        theirs = _joined(_hashes(self._comparable(rows, names)) for rows in erased)
        if any(np.isin(_hashes(self._comparable(rows, names)), theirs).any() for rows in self._stored(original)):
            raise ProjectError(
                f"{original.name} still has some of the rows, so {self.table.name} would copy them again. Nothing was "
                "erased.",
                fix=f"Erase them in {original.name} or in a table that it reads, which erases them here too.",
            )

    def places(self, name: str, column: str) -> Places:
        """The tables that have this column's values in rows which lead back to bronze, if they have all."""
        project = self.search.run.project
        if (table := project.tables.get(name)) is None:
            return {}
        if table.kind is Kind.INGESTED:
            return {name: column}
        flows = [flow for one in (table, *project.streaming_ancestors(table)) for flow in one.flows]
        own = {name: column} if table.flows and all(flow.stream for flow in flows) else {}
        sources = self._lineage(table).sources_of(column) if not table.has_function else frozenset()
        are_copied = all(one.column and one.is_copy and one.is_certain and not one.path for one in sources)
        above = [(one.table, self.places(one.table, str(one.column))) for one in sources if are_copied]
        if not (above and all(found for _, found in above)):
            return own if table in self.scope.fed else {}
        # A value that is joined in is not its row's own, and would count as that of a row which stays.
        is_own = all(source in found and source in self.scope.lineage.sources(name) for source, found in above)
        return {place: one for _, found in above for place, one in found.items()} | (own if is_own else {})

    def _sought_in(self, column: str) -> frozenset[str]:
        """The texts that show a computed column to be made from an erased row."""
        is_sensitive = self.search.run.project.sensitive_in(self.table).is_known(column)
        others = self.scope.texts_alone if self._is_made_from_fed(self.table.reads[0], column) else ()
        return frozenset([*(self.scope.theirs_alone if is_sensitive else ()), *(one for one in others if len(one) > 4)])

    def _is_made_from_fed(self, name: str, column: str | None) -> bool:
        """Another table may have the same text for someone else."""
        table = self.search.run.project.tables.get(name)
        if not (table and column) or table.has_function or table.kind is Kind.INGESTED:
            return table in self.scope.fed
        sources = self._lineage(table).sources_of(column)
        return bool(sources) and all(self._is_made_from_fed(one.table, one.column) for one in sources)

    def _telling(self, places: Mapping[str, Places]) -> set[tuple[str, ...]]:
        """The sets of columns whose values tell a row.

        A single one does if bronze has every value that it has had, which is not so for a time of loading.
        """
        project = self.search.run.project
        sensitive, found = project.sensitive_in(self.table), set[tuple[str, ...]]()
        for table in project.stored:
            names = {own[table.name]: name for name, own in places.items() if table.name in own}
            if self.table.name in table.reads:
                names = {name: name for name in places}
            elif table.kind is Kind.INGESTED:
                found.update((name,) for name in names.values())
            found.add(tuple(names.values()))
            if all(key.lower() in names for key in table.keys):
                found.add(tuple(names[key.lower()] for key in table.keys))
        return {*found, *((name,) for name in places if sensitive.is_known(name))} - {()}

    def _lineage(self, table: Table) -> Lineage:
        """A value that is only cast or tidied counts as a copy."""
        project, lake = self.search.run.project, self.search.run.lake

        def read(node: exp.Table) -> Lineage:
            name = full_name(node, project.default_schema)
            if (view := project.tables.get(name)) and view.kind is Kind.TEMPORARY:
                return self._lineage(view)
            names = map(str.lower, own_columns(stored.schema) if (stored := lake.open(name)) else ())
            return Lineage(tuple(Column(one, frozenset([Source(name, one)])) for one in names))

        trees = [parse_query(query.sql, Subject(table.name, None)).copy() for query in table.queries]
        for node in (node for tree in trees for node in reversed(list(tree.find_all(exp.Cast, exp.Anonymous)))):
            if isinstance(node, exp.Cast):
                node.replace(node.this)
            elif node.name.lower() in _TIDYING and len(node.expressions) == 1:
                node.replace(node.expressions[0])
        return Lineage.by_name([lineage_of(tree, read) for tree in trees])

    def _stored(self, table: Table) -> Iterator[pa.Table]:
        return (rows for _, _, rows, _ in all_rows(self.search.run, self.search.session, [table]) if rows.num_rows)

    def _ever_in(self, table: Table) -> Iterator[pa.Table]:
        """Also the rows that later ones have replaced."""
        yield from self._stored(table)
        if table.flows and not table.has_function:
            yield from replace(self.search, may_skip_recalled=True).output(table)

    def _comparable(self, rows: pa.Table, names: Mapping[str, str]) -> pa.Table:
        """As text, under the copy's names for them. A column that the rows lack is NULL."""
        given = {field.name.lower(): (f"c{at}", field.type) for at, field in enumerate(rows.schema)}
        columns = {}
        for name, theirs in names.items():
            value, dtype = given.get(theirs, ("NULL", pa.string()))
            if not (pa.types.is_nested(dtype) or pa.types.is_nested(self.types[name])):
                value = f"TRY_CAST({value} AS {duckdb_type(self.types[name])})"
            columns[name] = f"lower(trim({as_text(value, dtype)}))"
        return self.search.session.mapped(rows, columns, HELD_VALUES) if columns else rows.select([])


def _hashes(texts: pa.Table) -> np.ndarray:
    return _joined(map(row_hashes, texts.to_batches()))


def _joined(hashes: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.uint64), *hashes])
