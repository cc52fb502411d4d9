"""The ingested tables that a pipeline implies, and that copy another of its tables: change feeds and snapshots."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from dq_assets.declare import graph
from dq_assets.declare.declarations import Written
from dq_assets.declare.flows import streams_from_snapshots
from dq_assets.declare.implied_rules import parsing_rule
from dq_assets.errors import Location
from dq_assets.spec.bodies import Query
from dq_assets.spec.copies import CHANGE_FEED, ChangeFeed, TableSnapshots
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.sql.backticks import backticked


def change_feeds(tables: Sequence[Table], is_outside: Callable[[str], bool]) -> Iterator[Table]:
    """Those that the tables read. Each is of a stored table, or of one that `paths` names."""
    declared = {table.name: table for table in tables}
    readers = {name: table for table in reversed(tables) for name in table.reads if name not in declared}
    for name, reader in readers.items():
        original = declared.get(own := name.removesuffix(CHANGE_FEED))
        if own != name and (original.kind is not Kind.TEMPORARY if original else is_outside(own)):
            feed = _copy(name, ChangeFeed(own), reader.location, f"The changes of {own}.")
            yield replace(feed, forms=original.forms) if original else feed


def with_snapshot_copies(project: Project, clauses: Mapping[str, Written]) -> Project:
    """A table that is filled from snapshots needs them stored. `clauses` has, by table, what says that it is."""
    tables = dict(project.tables)
    for table in (project.tables[name] for name, clause in clauses.items() if clause.value):
        if len(table.flows) == 1 and not streams_from_snapshots(project, table):
            tables.pop(table.name)
            added = list(_through_snapshots(project, table))
            tables = graph.in_order([*tables.values(), *added])
    return replace(project, tables=tables)


def _through_snapshots(project: Project, table: Table) -> Iterator[Table]:
    """Only a stored table can be copied, so any other query becomes a materialized view."""
    [flow], location = table.flows, table.location
    original = project.tables.get(flow.reads[0]) if len(flow.reads) == 1 else None
    is_bare = isinstance(flow.body, Query) and re.fullmatch(r"(?i)\s*SELECT \* FROM [\w.`]+\s*", flow.body.draft.sql)
    if not (is_bare and original and original.kind in (Kind.STREAMING, Kind.MATERIALIZED)):
        comment, forms = f"What {table.name} takes its snapshots of.", table.forms
        original = Table(f"{table.name}_source", Kind.MATERIALIZED, flow.body, flow.location, flow.reads, comment)
        yield replace(original, forms=forms, engine=table.engine, private=table.private)
    copy = _copy(f"{table.name}_snapshots", TableSnapshots(original.name), location, f"Snapshots of {original.name}.")
    yield replace(copy, forms=project.forms_of(table), private=table.private)
    query = Query(f"SELECT * FROM {'.'.join(map(backticked, copy.name.split('.')))}", flow.location)
    flow = replace(flow, body=query, reads=(copy.name,))
    yield replace(table, flows=(flow,)).through(flow)


def _copy(name: str, body: ChangeFeed | TableSnapshots, location: Location, comment: str) -> Table:
    return Table(name, Kind.INGESTED, body, location, (body.table,), comment, rules=(parsing_rule(location),))
