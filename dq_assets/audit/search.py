"""The bronze rows behind a condition on a table, wherever they ended: written, held, dropped, replaced or unread."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from dq_assets.engines.catalog import Rows
from dq_assets.engines.duckdb.repairs import is_true
from dq_assets.engines.duckdb.selection import WHERE, columns_in, matching
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import ProjectError, suggest
from dq_assets.pipeline.flows.inputs import FlowRead, awaited_by, plan_flows, through, with_flows
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.ingestion.counting_columns import as_counted
from dq_assets.pipeline.lineage import Lineage, origin_columns
from dq_assets.pipeline.plans import Plan
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.start import Input, Start
from dq_assets.quarantine.selection import Quarantine
from dq_assets.sources.live_rows import LiveRows, read_live_rows
from dq_assets.spec import columns as c
from dq_assets.spec.bodies import Query
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.lineage.copied_columns import copied_from
from dq_assets.sql.parse.parser import Subject, parse_query
from dq_assets.storage import held

NOTHING = np.empty(0, np.int64)
_LOOKUP = (exp.EQ, exp.In, exp.And, exp.Or, exp.Paren, exp.Column, exp.Identifier, exp.Literal)


@dataclass(frozen=True)
class Search:
    """It gives origins as the keys of its `lineage`."""

    run: Run
    session: Session
    lineage: Lineage
    may_skip_recalled: bool = False
    """Whether to do without the recalled rows, if a query cannot run on the types that those have brought."""

    def stored(self, table: Table, where: exp.Expr) -> np.ndarray:
        """Those that match in the table or its quarantine, with or without their repairs."""
        snapshot, quarantine = self.run.lake.open(table.name), Quarantine(self.run, table, self.session)
        rows, used = quarantine.read(None), columns_in(where)
        known = [*(snapshot.schema.names if snapshot else ()), *quarantine.repaired(rows.slice(0, 0)).column_names]
        known += [column.name for column in table.columns or ()]
        if not (snapshot or table.columns):
            raise ProjectError(
                f"{table.name} has not been built yet.", fix="Name a table that it reads, or run: dq run"
            )
        if unknown := sorted(used - set(map(str.lower, known))):
            hint = suggest(unknown[0], [name for name in known if not c.is_reserved(name)], "columns")
            raise WHERE.error(f'uses the column "{unknown[0]}", which {table.name} does not have. {hint}')
        parts: list[Iterable[pa.Table]] = []
        if snapshot:
            columns = [name for name in snapshot.schema.names if name.lower() in used]
            parts.append(map(pa.table, snapshot.scan([*{*columns, *origin_columns(snapshot.schema)}])))
        if quarantine.has_lines:
            # A line's columns are NULL because they are unknown, and must not match as if they were empty.
            repaired = quarantine.repaired(rows.filter(rows[c.REPAIRS].is_valid()))
            parts.append([repaired, rows] if all(map(c.is_reserved, used)) else [repaired])
        else:
            parts.append([rows, quarantine.repaired(rows)])
        return self._matching(table, (one for part in parts for one in part), where, quarantine.has_lines)[0]

    def anywhere(self, table: Table, where: exp.Expr) -> np.ndarray:
        """As `stored`, and those for which today's query gives a row that matches.

        For a plain look-up of columns that the query only copies, rows that never came out of it are found upstream.
        """
        found = self.stored(table, where)
        if table.kind is not Kind.STREAMING:
            return found
        matched, yielded = self._matching(table, self.output(table), where, False)
        unseen = [
            np.setdiff1d(self.anywhere(self.run.project.tables[one.streams[0].source], above), yielded)
            for one in table.by_flow
            if one.streams and (above := self._in_source(one, where))
        ]
        return np.unique(np.concatenate([found, matched, *unseen]))

    def with_other_versions(self, table: Table, where: exp.Expr, origins: np.ndarray) -> np.ndarray:
        """And the rows with the same key as one of these that is now in a table with keys."""
        project, meant = self.run.project, dict[str, np.ndarray]()
        for keyed in reversed([*project.streaming_ancestors(table), table]):
            is_needed = any(one.keys for one in (*project.streaming_ancestors(keyed), keyed))
            if not (is_needed and len(origins) and (snapshot := self.run.lake.open(keyed.name))):
                continue
            batches = [rows.filter(np.isin(self.lineage.keys(keyed.name, rows), origins)) for rows in snapshot.scan()]
            rows = pa.Table.from_batches(batches, snapshot.schema)
            if not project.has_one_row_per_origin(keyed):
                # Rows that merely share a bronze row with one that matches have keys of their own.
                if keyed.name in meant:
                    rows = rows.filter(np.isin(rows[c.ROW_ID].to_numpy(), meant[keyed.name]))
                elif columns_in(where) <= set(map(str.lower, rows.column_names)):
                    rows = rows.filter(matching(self.session, rows, where))
                checkpoint = self.lineage.checkpoint(keyed.name)
                labelled = held.with_labels(rows, checkpoint.unlabelled)
                for label, flow in checkpoint.flows.items():
                    own = rows[c.SOURCE_ROW_ID].filter(held.of_flow(labelled, label)).to_numpy()
                    meant[flow.source or ""] = np.concatenate([meant.get(flow.source or "", NOTHING), own])
            if not keyed.keys:
                continue
            wanted = self._keys_of(keyed, rows).drop_columns(c.ORIGIN_ROW_ID)
            for part in self._keys_as_repaired(keyed) if wanted.num_rows else ():
                found = part.join(wanted, wanted.column_names, join_type="left semi")
                origins = np.union1d(origins, found[c.ORIGIN_ROW_ID].to_numpy())
        return origins

    def returns(self, table: Table, flow: str, source_rows: pa.Table) -> bool:
        """Whether a flow's query returns something today for these rows of its source."""
        return any(rows.num_rows for rows in self.output(table, {flow: Rows.in_memory(source_rows)}))

    def _keys_as_repaired(self, table: Table) -> Iterator[pa.Table]:
        """Of all that the table has read or will. A row whose key was repaired belongs to the new key alone."""
        quarantine = Quarantine(self.run, table, self.session)
        stored = quarantine.read(None)
        if stored.num_rows:
            was, now = self._keys_of(table, stored), self._keys_of(table, quarantine.repaired(stored))
            yield now
            moved = was.join(now, was.column_names, join_type="left anti")
        for rows in self.output(table):
            keys = self._keys_of(table, rows)
            yield keys.join(moved, keys.column_names, join_type="left anti") if stored.num_rows else keys

    def lines_with(self, table: Table, where: exp.Expr, unless_replayed: bool = False) -> np.ndarray:
        """The held lines of the table's bronze that have all the values which a look-up asks for."""
        found = [NOTHING]
        if _is_lookup(where) and not any(map(c.is_reserved, columns_in(where))):
            for bronze in filter(None, map(self.run.project.tables.get, self.lineage.roots(table.name))):
                lines = Quarantine(self.run, bronze, self.session).read(
                    f"{c.STATUS} <> 'replayed'" if unless_replayed else None
                )
                found.append(self.lineage.keys(bronze.name, lines.filter(is_true(_has_values(lines[c.RAW], where)))))
        return np.concatenate(found)

    def _keys_of(self, table: Table, rows: pa.Table) -> pa.Table:
        keys = {f"key{at}": rows[name].cast(pa.string()) for at, name in enumerate(_spelled(table, rows.schema))}
        return pa.table({**keys, c.ORIGIN_ROW_ID: self.lineage.keys(table.name, rows)})

    def _matching(
        self, table: Table, parts: Iterable[pa.Table], where: exp.Expr, are_lines: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The origins of the rows that match, and of all."""
        matched, seen = [NOTHING], [NOTHING]
        for rows in parts:
            if rows.num_rows and columns_in(where) <= set(map(str.lower, rows.column_names)):
                seen.append(self.lineage.keys(table.name, rows))
                matched.append(seen[-1][matching(self.session, rows, where, are_lines)])
        return np.unique(np.concatenate(matched)), np.concatenate(seen)

    def output(self, table: Table, only: Mapping[str, Rows] | None = None) -> Iterator[pa.Table]:
        """Today's queries over all of their sources, or `only` some rows of some flows, cast to the schema.

        No gate is in their way, for nothing is written.
        """
        project, lake = self.run.project, self.run.lake
        opened = ((name, lake.open(name)) for name in project.inputs(table.queried))
        inputs = {name: Input(snapshot, self.lineage.checkpoint(name)) for name, snapshot in opened if snapshot}
        with Session.of(project, redacted=self.session.redacted) as session:
            try:
                plans = self._plans(table, inputs, only, session)
            except ProjectError as error:
                # Only a recalled delivery's types may be at fault, and then its rows cannot go through the query.
                counted = {name: self._without_recalled(name, one) for name, one in inputs.items()}
                if all(one.snapshot.has_stored_types for one in counted.values()):
                    raise
                if not self.may_skip_recalled:
                    raise ProjectError(
                        f"{table.name} cannot be searched whole, as its query does not run on the types of a recalled "
                        "delivery. Nothing was changed.",
                        table.location,
                        fix=f"Name the rows in {' or '.join(self.lineage.roots(table.name))} instead.",
                    ) from error
                plans = self._plans(table, counted, only, session)
            for plan in plans:
                yield from map(pa.table, plan.judged.batches)

    def _without_recalled(self, name: str, stored: Input) -> Input:
        lake, table, checkpoint = self.run.lake, self.run.project.tables.get(name), stored.checkpoint
        if not (table and checkpoint.recalled):
            return stored
        snapshot = as_counted(lake, table, stored.snapshot, checkpoint, lambda _: True)
        return replace(stored, snapshot=snapshot, live=LiveRows(read_live_rows(lake, table, checkpoint).recalled))

    def _plans(
        self, table: Table, inputs: dict[str, Input], only: Mapping[str, Rows] | None, session: Session
    ) -> list[Plan]:
        lake = self.run.lake
        start, flows = with_flows(Start(self.run, table, lake.open(table.name), lake.state(table.name), inputs))
        reads = [
            FlowRead(
                flow,
                only[flow.name] if only else inputs[flow.stream.source].rows,
                range(0),
                InferredFormats(through(start, flow)),
            )
            for flow in flows.declared
            if flow.stream and not awaited_by(start, flow) and (not only or flow.name in only)
        ]
        stored = start.built if len(flows.checkpoints) > 1 else None
        return plan_flows(start, start.catalog(session), flows, reads, stored, 0) if reads else []

    def _in_source(self, table: Table, where: exp.Expr) -> exp.Expr | None:
        """Of a table with one flow. Other comparisons could mean something else of text than of its cast values."""
        project, [stream] = self.run.project, table.streams
        source, moved = self.run.lake.open(stream.source), where.copy()
        if source is None or not _is_lookup(where):
            return None
        for column in moved.find_all(exp.Column):
            name: str | None = column.name
            for step in (table, *(project.tables[view] for view in reversed(stream.views))):
                if name is None or not isinstance(step.body, Query):
                    return None
                name = copied_from(
                    parse_query(step.body.sql, Subject(step.name, None)), stream.branches[step.name], name
                )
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


def _spelled(table: Table, schema: pa.Schema) -> list[str]:
    return [name for key in table.keys for name in schema.names if name.lower() == key.lower()]
