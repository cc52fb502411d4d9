"""The bronze rows behind a condition on a table, wherever they ended: written, held, dropped, replaced or unread."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from dq_assets.engines.catalog import Rows
from dq_assets.engines.duckdb.selection import WHERE, columns_in, matching
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import ProjectError, suggest
from dq_assets.pipeline.commit import Input, Start
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.plans import catalog_for, make_plan
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.selection import Quarantine
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Kind, Query, Table
from dq_assets.sql.lineage.copied_columns import copied_from
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.storage.delta.table import Snapshot

NOTHING = np.empty(0, np.int64)
_LOOKUP = (exp.EQ, exp.In, exp.And, exp.Or, exp.Paren, exp.Column, exp.Identifier, exp.Literal)


def origins_of(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
    """The id of each row's bronze row or held line; 0 for one from another writer, and below 0 once that was held."""
    ids = [rows[name] for name in (c.ORIGIN_ROW_ID, c.ROW_ID) if name in rows.schema.names]
    return np.asarray(pc.coalesce(*ids, 0).to_numpy())


def lineage_columns(schema: pa.Schema) -> list[str]:
    return [name for name in (c.ROW_ID, c.ORIGIN_ROW_ID) if name in schema.names]


@dataclass(frozen=True)
class Search:
    run: Run
    session: Session

    def stored(self, table: Table, where: exp.Expr) -> np.ndarray:
        """Those that match in the table or its quarantine, with or without their repairs."""
        snapshot, quarantine = self.run.lake.open(table.name), Quarantine(self.run, table, self.session)
        rows, used = quarantine.read(None), columns_in(where)
        known = [*(snapshot.schema.names if snapshot else ()), *quarantine.repaired(rows.slice(0, 0)).column_names]
        known += [column.name for column in table.columns or ()]
        if not (snapshot or table.columns):
            raise ProjectError(f"{table.name} has not been built yet. Name a table that it reads, or run: dq run")
        if unknown := sorted(used - set(map(str.lower, known))):
            hint = suggest(unknown[0], [name for name in known if not c.is_reserved(name)], "columns")
            raise WHERE.error(f'uses the column "{unknown[0]}", which {table.name} does not have. {hint}')
        parts: list[Iterable[pa.Table]] = []
        if snapshot:
            columns = [name for name in snapshot.schema.names if name.lower() in used]
            parts.append(map(pa.table, snapshot.scan([*{*columns, *lineage_columns(snapshot.schema)}])))
        if quarantine.has_lines:
            # A line's columns are NULL because they are unknown, and must not match as if they were empty.
            repaired = quarantine.repaired(rows.filter(rows[c.REPAIRS].is_valid()))
            parts.append([repaired, rows] if all(map(c.is_reserved, used)) else [repaired])
        else:
            parts.append([rows, quarantine.repaired(rows)])
        return self._matching((one for part in parts for one in part), where, quarantine.has_lines)[0]

    def anywhere(self, table: Table, where: exp.Expr) -> np.ndarray:
        """As `stored`, and those for which today's query gives a row that matches.

        For a plain look-up of columns that the query only copies, rows that never came out of it are found upstream.
        """
        found = self.stored(table, where)
        if table.kind is not Kind.STREAMING:
            return found
        matched, yielded = self._matching(self._output(table), where, False)
        source, above = self.run.project.chain(table)[-2], self._in_source(table, where)
        unseen = np.setdiff1d(self.anywhere(source, above), yielded) if above else NOTHING
        return np.unique(np.concatenate([found, matched, unseen]))

    def with_other_versions(self, table: Table, where: exp.Expr, origins: np.ndarray) -> np.ndarray:
        """And the rows with the same key as one of these that is now in a table with keys."""
        project, chain = self.run.project, self.run.project.chain(table)
        meant: np.ndarray | None = None
        for at, keyed in reversed(list(enumerate(chain))):
            is_needed = any(one.keys for one in chain[: at + 1])
            if not (is_needed and len(origins) and (snapshot := self.run.lake.open(keyed.name))):
                continue
            rows = _with_origins(snapshot, origins)
            if not all(project.streams[one.name].one_to_one for one in chain[1 : at + 1]):
                # Rows that merely share a bronze row with one that matches have keys of their own.
                if meant is not None:
                    rows = rows.filter(np.isin(rows[c.ROW_ID].to_numpy(), meant))
                elif columns_in(where) <= set(map(str.lower, rows.column_names)):
                    rows = rows.filter(matching(self.session, rows, where))
                meant = rows[c.SOURCE_ROW_ID].to_numpy()
            if not keyed.keys:
                continue
            wanted = _keys_of(keyed, rows).drop_columns(c.ORIGIN_ROW_ID)
            for part in self._keys_as_repaired(keyed) if wanted.num_rows else ():
                origins = np.union1d(origins, origins_of(part.join(wanted, wanted.column_names, join_type="left semi")))
        return origins

    def returns(self, table: Table, source_rows: pa.Table) -> np.ndarray:
        """The origins of those of its source's rows for which the table's query returns something today."""
        return np.concatenate([NOTHING, *map(origins_of, self._output(table, Rows.in_memory(source_rows)))])

    def _keys_as_repaired(self, table: Table) -> Iterator[pa.Table]:
        """Of all that the table has read or will. A row whose key was repaired belongs to the new key alone."""
        quarantine = Quarantine(self.run, table, self.session)
        stored = quarantine.read(None)
        if stored.num_rows:
            was, now = _keys_of(table, stored), _keys_of(table, quarantine.repaired(stored))
            yield now
            moved = was.join(now, was.column_names, join_type="left anti")
        for rows in self._output(table):
            keys = _keys_of(table, rows)
            yield keys.join(moved, keys.column_names, join_type="left anti") if stored.num_rows else keys

    def lines_with(self, table: Table, where: exp.Expr) -> pa.Table:
        """The held lines of the table's bronze that have all the values which a look-up asks for."""
        rows = Quarantine(self.run, self.run.project.chain(table)[0], self.session).read(None)
        if not _is_lookup(where) or any(map(c.is_reserved, columns_in(where))):
            return rows.slice(0, 0)
        return rows.filter(pc.fill_null(_has_values(rows[c.RAW], where), False))

    def _matching(self, parts: Iterable[pa.Table], where: exp.Expr, are_lines: bool) -> tuple[np.ndarray, np.ndarray]:
        """The origins of the rows that match, and of all."""
        matched, seen = [NOTHING], [NOTHING]
        for rows in parts:
            if rows.num_rows and columns_in(where) <= set(map(str.lower, rows.column_names)):
                seen.append(origins_of(rows))
                matched.append(seen[-1][matching(self.session, rows, where, are_lines)])
        return np.unique(np.concatenate(matched)), np.concatenate(seen)

    def _output(self, table: Table, source: Rows | None = None) -> Iterator[pa.Table]:
        """Today's query over all of the source, cast to the schema. No gate is in its way, for nothing is written."""
        project, lake = self.run.project, self.run.lake
        inputs = {}
        for name in project.inputs(table.queried):
            if (snapshot := lake.open(name)) is None:
                return
            inputs[name] = Input(snapshot, lake.state(name).position)
        start = Start(self.run, table, lake.open(table.name), lake.state(table.name), inputs)
        with Session.of(project, redacted=self.session.redacted) as session:
            source = source or Rows.of(inputs[project.streams[table.name].source].snapshot)
            plan = make_plan(catalog_for(start, session, source), table, None, InferredFormats(start))
            yield from map(pa.table, plan.judged.batches)

    def _in_source(self, table: Table, where: exp.Expr) -> exp.Expr | None:
        """Other comparisons could mean something else of text than of the values that it is cast to."""
        project, stream = self.run.project, self.run.project.streams[table.name]
        source, moved = self.run.lake.open(stream.source), where.copy()
        if source is None or not _is_lookup(where):
            return None
        for column in moved.find_all(exp.Column):
            name: str | None = column.name
            for step in (table, *(project.tables[view] for view in reversed(stream.views))):
                if name is None or not isinstance(step.body, Query):
                    return None
                name = copied_from(parse_query(step.body.sql, Subject(step.name, None)), name)
            if name is None or c.is_reserved(name) or name not in map(str.lower, source.schema.names):
                return None
            column.set("this", exp.to_identifier(name, quoted=True))
        return moved


def field_pattern(texts: Iterable[str]) -> str:
    """A regex for any of these as a whole field of a line. Its first and last groups are what stands around it."""
    edge = r"""[,;|\t"'\r\n:\[\]{}]"""
    return rf"((?:^|{edge}) *)(?:{'|'.join(re.escape(text) for text in texts)})( *(?:{edge}|$))"


def _is_lookup(where: exp.Expr) -> bool:
    tests = list(where.find_all(exp.EQ, exp.In))
    is_plain = all(isinstance(node, _LOOKUP) for node in where.walk())
    return is_plain and bool(tests) and all(len(list(test.find_all(exp.Column))) == 1 for test in tests)


def _has_values(lines: pa.ChunkedArray, where: exp.Expr) -> pa.ChunkedArray:
    node = where.unnest()
    if isinstance(node, exp.And | exp.Or):
        return (pc.and_ if isinstance(node, exp.And) else pc.or_)(
            *(_has_values(lines, one) for one in (node.left, node.right))
        )
    texts = [literal.name for literal in node.find_all(exp.Literal) if literal.name.strip()]
    return pc.match_substring_regex(lines, field_pattern(texts) if texts else r"[^\s\S]")


def _with_origins(snapshot: Snapshot, origins: np.ndarray) -> pa.Table:
    batches = [rows.filter(np.isin(origins_of(rows), origins)) for rows in snapshot.scan()]
    return pa.Table.from_batches(batches, snapshot.schema)


def _spelled(table: Table, schema: pa.Schema) -> list[str]:
    return [name for key in table.keys for name in schema.names if name.lower() == key.lower()]


def _keys_of(table: Table, rows: pa.Table) -> pa.Table:
    keys = {f"key{at}": rows[name].cast(pa.string()) for at, name in enumerate(_spelled(table, rows.schema))}
    return pa.table({**keys, c.ORIGIN_ROW_ID: rows[c.ORIGIN_ROW_ID]})
