"""A stream that leaves out the updates or the deletes of a table with keys, as a view of that table's change feed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from sqlglot import exp

from dq_assets.declare.sql_edits import edited
from dq_assets.spec.bodies import Query
from dq_assets.spec.copies import CHANGE_COLUMNS, CHANGE_FEED, CHANGE_TYPE
from dq_assets.spec.tables import Flow, Kind, Table
from dq_assets.sql.backticks import backticked, backticked_parts
from dq_assets.sql.parse.parser import IGNORES_CHANGES, Subject, full_name, parse_query, stored_tables

Owner = TypeVar("Owner", Table, Flow)
_KEPT = {"SKIPCHANGECOMMITS": "'insert'", "IGNORECHANGES": "'insert', 'update_postimage'"}


def with_skipped_changes(tables: Sequence[Table], default_schema: str) -> list[Table]:
    """Each view has its table's name in a schema of its own, so that a query can still qualify a column by that."""
    keyed, views = {table.name for table in tables if table.keys}, dict[str, Table]()

    def redirected(owner: Owner) -> Owner:
        if not (isinstance(owner.body, Query) and keyed.intersection(owner.reads)):
            return owner
        own: dict[str, Table] = {}
        for _node, name, option in _skipping(owner.body.sql, keyed, default_schema):
            schema, _, table = name.partition(".")
            feed = backticked_parts(name + CHANGE_FEED)
            kept = f"{CHANGE_TYPE} IN ({_KEPT[option]})"
            query = Query(
                f"SELECT * EXCEPT ({', '.join(CHANGE_COLUMNS.names)}) FROM {feed} WHERE {kept}", owner.location
            )
            view = f"{schema}_{option.lower()}.{table}"
            own[view] = Table(view, Kind.TEMPORARY, query, owner.location, (name + CHANGE_FEED,))
        if not own:
            return owner
        views.update(own)
        body = owner.body.edited(partial(_through_views, keyed=keyed, default_schema=default_schema))
        return replace(owner, body=body, reads=(*owner.reads, *own))

    def whole(table: Table) -> Table:
        flows = tuple(map(redirected, table.flows))
        reads = dict.fromkeys([*table.reads, *(name for flow in flows for name in flow.reads)])
        return replace(table, flows=flows, reads=tuple(reads), body=table.body and flows[0].body)

    found = [whole(table) if table.flows else redirected(table) for table in tables]
    return [*found, *views.values()]


def _skipping(sql: str, keyed: Collection[str], default_schema: str) -> Iterator[tuple[exp.Table, str, str]]:
    for node in stored_tables(parse_query(sql, Subject("The query", None))):
        name, option = full_name(node, default_schema), node.meta.get(IGNORES_CHANGES, "").upper()
        if name in keyed and option in _KEPT:
            yield node, name, option


def _through_views(sql: str, keyed: Collection[str], default_schema: str) -> str:
    edits = [
        (
            node.parts[0].meta["start"],
            node.this.meta["start"],
            backticked(f"{name.partition('.')[0]}_{option.lower()}") + ".",
        )
        for node, name, option in _skipping(sql, keyed, default_schema)
    ]
    return edited(sql, edits)
