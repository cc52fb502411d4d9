"""`t`, `LIVE.t` and `catalog.schema.t` as the `schema.table` that they mean."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from dq_assets.declare.event_log import with_event_log
from dq_assets.declare.sql_edits import Edit, edited
from dq_assets.declare.table_changes import with_feed_names
from dq_assets.declare.yaml.config import PLAIN_NAME
from dq_assets.errors import Location, ProjectError
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.parser import Subject, parse_query, stored_tables

RESERVED_SCHEMAS = ("system", "quarantine")
_FILE_FORMATS = ("csv", "json", "parquet", "delta", "text")


@dataclass(frozen=True)
class Scope:
    """What USE CATALOG and USE SCHEMA have set."""

    catalog: str = ""
    schema: str = ""


NO_SCOPE = Scope()


@dataclass
class Names:
    default_schema: str
    declared: Collection[str]
    """As they were written. A project that has a schema called live keeps it."""
    project: str
    logged: list[tuple[str, Subject, int]] = field(default_factory=list)
    """Each table that is named in `event_log(TABLE(...))`, with its query and its line there."""
    outside: Collection[str] = field(default=(), kw_only=True)
    """The keys of `paths:`. A table there that has the schema and name of another goes by `catalog_schema.table`."""
    _apart: dict[str, str] = field(default_factory=dict)
    _catalogs: dict[str, tuple[str, Location]] = field(default_factory=dict)

    def qualified(self, name: str, location: Location, scope: Scope = NO_SCOPE) -> str:
        """What is no name at all comes back as it is, for the caller to refuse."""
        parts = name.lower().split(".")
        if len(parts) > 3 or not all(parts):
            return name.lower()
        catalog, schema, table = ["", "", *parts][-3:]
        if not schema or (schema == "live" and not catalog and not self._has_live_schema()):
            schema = scope.schema or self.default_schema
        full, catalog = f"{schema}.{table}", catalog or scope.catalog
        is_outside = f"{catalog}.{full}" in self.outside
        if (is_outside and self._has_namesake(catalog, full)) or self._is_declared_in_several(catalog, full):
            apart = apart_name(f"{catalog}.{full}")
            self._apart[apart] = f"{catalog}.{full}"
            return apart
        if catalog:
            first, where = self._catalogs.setdefault(full, (catalog, location))
            if first != catalog:
                raise ProjectError(
                    f"{catalog}.{full} and {first}.{full}, at {where}, would both be {full}, since a project has one "
                    "catalog.",
                    location,
                    fix="Give one of them another schema or name or, if one is from outside, its whole name under "
                    "paths: in dq.yaml.",
                )
        return full

    def in_full(self, name: str) -> str:
        """A table's name with its catalog, if the code has given it one."""
        return self._apart.get(name) or (f"{self._catalogs[name][0]}.{name}" if name in self._catalogs else name)

    def own(self, name: str, location: Location, scope: Scope = NO_SCOPE) -> str:
        """The name of a table that is being declared."""
        full = self.qualified(name, location, scope)
        parts = full.split(".")
        if (
            len(parts) != 2
            or not PLAIN_NAME.fullmatch(parts[0])
            or not PLAIN_NAME.fullmatch(parts[1].removeprefix("_"))
        ):
            raise ProjectError(
                f'"{name}" cannot name a table.',
                location,
                fix='Write "schema.table", where each part starts with a letter and has '
                "only ASCII letters, digits and underscores.",
            )
        if parts[0] in RESERVED_SCHEMAS:
            raise ProjectError(f'The schema "{parts[0]}" is reserved.', location, fix=f'Put "{parts[1]}" in another.')
        return full

    def resolved(self, sql: str, subject: Subject, scope: Scope = NO_SCOPE, views: Collection[str] = ()) -> str:
        """The query with no catalog and no LIVE in it. `views` are the names that belong to no schema in use."""
        assert subject.location is not None
        sql, logged = with_event_log(with_feed_names(sql, subject), subject, self.project)
        self.logged += [(self.qualified(name, subject.location, scope), subject, line) for name, line in logged]
        tree, edits = parse_query(sql, subject), set[Edit]()
        for table in stored_tables(tree):
            if table.db.lower() in _FILE_FORMATS and "/" in table.name:
                problem = f"reads the path {table.name}. Declare its files with dq.ingest, and read that table."
                raise subject.error(problem, table)
            written = ".".join(part.name for part in table.parts).lower()
            location = Location(subject.location.path, subject.location.line + table.this.meta.get("line", 1) - 1)
            own = NO_SCOPE if written.removeprefix("live.") in views else scope
            schema = self.qualified(written, location, own).partition(".")[0]
            if table.catalog or schema != (table.db.lower() or self.default_schema):
                edits.update(_requalified(tree, table, schema))
        return edited(sql, edits)

    def _has_namesake(self, catalog: str, full: str) -> bool:
        """Whether another table from outside, or one that is declared without that catalog, has this name."""
        names = (name.lower() for name in self.declared)
        declared = {name if "." in name else f"{self.default_schema}.{name}" for name in names}
        others = {*declared, *(key for key in self.outside if key.count(".") == 2)} - {f"{catalog}.{full}"}
        return any(name.split(".")[-2:] == full.split(".") for name in others)

    def _is_declared_in_several(self, catalog: str, full: str) -> bool:
        """As where each layer has a catalog of its own."""
        names = (name.lower().partition(".") for name in self.declared) if catalog else ()
        catalogs = {own for own, _, rest in names if rest == full}
        return catalog in catalogs and len(catalogs) > 1

    def _has_live_schema(self) -> bool:
        return any(name.lower().split(".")[-2:-1] == ["live"] for name in self.declared)


def apart_name(name: str) -> str:
    """`catalog.schema.table` as `catalog_schema.table`."""
    catalog, _, rest = name.partition(".")
    return f"{re.sub(r'[^a-z0-9]+', '_', catalog)}_{rest}"


def read_tag(tag: str, location: Location | None = None) -> str:
    if not re.fullmatch(r"\w[\w.:/-]*", tag):
        raise ProjectError(f'"{tag}" cannot be a tag.', location, fix="Write one word, such as pii or finance.eu.")
    return tag.lower()


def _requalified(tree: exp.Expr, table: exp.Table, schema: str) -> Iterator[Edit]:
    prefix = f"{schema if exp.SAFE_IDENTIFIER_RE.match(schema) else backticked(schema)}."
    yield table.parts[0].meta["start"], table.this.meta["start"], prefix
    for column in tree.find_all(exp.Column):
        if table.db and (column.db.lower(), column.table.lower()) == (table.db.lower(), table.name.lower()):
            yield column.parts[0].meta["start"], column.args["table"].meta["start"], prefix
