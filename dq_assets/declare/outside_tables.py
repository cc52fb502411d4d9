"""The tables that a pipeline reads and does not declare, ingested from where `paths:` says that they are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dq_assets.declare.declarations import Call, Site
from dq_assets.declare.flows import ignored_changes
from dq_assets.declare.names import RESERVED_SCHEMAS
from dq_assets.declare.paths import canonical_key, is_name
from dq_assets.declare.tables import TableReader
from dq_assets.declare.yaml.document import Document
from dq_assets.errors import ProjectError
from dq_assets.spec.files import Files
from dq_assets.spec.rules import Check
from dq_assets.spec.tables import Table

_ON_CHANGE = {"SKIPCHANGECOMMITS": "skip", "IGNORECHANGES": "load", "IGNOREDELETES": "load"}
"""What a table's readers can ask for, if they all do."""


def outside_tables(
    tables: Sequence[Table], checks: Sequence[Check], reader: TableReader, document: Document
) -> Iterator[Table]:
    declared, seen = {table.name: table for table in tables}, set[str]()
    for key in filter(is_name, reader.paths.given):
        name = canonical_key(key).partition(".")[2]
        if (table := declared.get(name)) and reader.names.in_full(name) == canonical_key(key):
            raise ProjectError(
                f'"paths" says where {key} is, but {table.name} is declared at {table.location}.',
                document.at("paths", key),
                fix="Remove this line, or give the declared table another schema or name.",
            )
    readers: list[Table | Check] = [*tables, *checks]
    for one in readers:
        for name in one.reads:
            if name in declared or name in seen or name.partition(".")[0] in RESERVED_SCHEMAS:
                continue
            seen.add(name)
            if place := reader.paths.table(reader.names.in_full(name)):
                options = ignored_changes(tables, name, reader.names.default_schema)
                action = _ON_CHANGE.get(options.pop(), "replace") if len(options) == 1 else "replace"
                arguments = {"name": name, "path": ".", "on_changed_file": action, "on_duplicate_file": "load"}
                table = reader.ingested(Call("ingest", arguments, Site(one.location.path, one.location.line)))
                assert isinstance(table.body, Files)
                yield replace(table, body=replace(table.body, path=place, is_table=True), location=document.at("paths"))
