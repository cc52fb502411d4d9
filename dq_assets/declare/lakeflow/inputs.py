"""The table that stands for each thing that a DataFrame reads."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from dq_assets.declare.declarations import Call
from dq_assets.declare.lakeflow.dataframes import Body
from dq_assets.declare.lakeflow.readers import reader_sql
from dq_assets.declare.lakeflow.statements import table_name
from dq_assets.declare.names import NO_SCOPE, Names, Scope
from dq_assets.declare.paths import Paths
from dq_assets.declare.sql.calls import calls_of
from dq_assets.declare.sql.file_metadata import metadata_fields
from dq_assets.declare.sql.file_reads import with_ingestion
from dq_assets.declare.sql.read_names import names_by_path
from dq_assets.declare.sql.statements import Dataset
from dq_assets.errors import Location, ProjectError
from dq_assets.spec.bodies import Query
from dq_assets.spec.columns import SOURCE_FILE
from dq_assets.spec.copies import CHANGE_FEED
from dq_assets.sql.dataframes.reads import Input, Read

_IGNORING = ("skipchangecommits", "ignorechanges", "ignoredeletes")
_OF_THE_PAST = (
    *("versionasof", "timestampasof", "startingversion", "startingtimestamp", "endingversion", "endingtimestamp"),
)
_READS_CHANGES = "readchangefeed"


@dataclass
class InputTables:
    names: Names
    paths: Paths
    views: Collection[str]
    """The names of the temporary views that belong to no schema."""
    warnings: list[str]
    calls: list[list[Call]] = field(default_factory=list)
    """Those of each table that it has made for files or a topic."""

    def query_of(self, body: Body, owner: Dataset, scope: Scope) -> Query:
        """The tables for its files take their names and their options from `owner`."""
        reads = {read: self._as_delta(read, body.locate(read.line), scope) for read in body.reads}
        places = [_place(read) for read in reads.values() if not read.table]
        names, inputs = iter(names_by_path(owner.name, places)), dict[Read, Input]()
        for given, read in reads.items():
            location = body.locate(read.line)
            if read.table:
                inputs[given] = self._table(read, location, scope)
            else:
                stand_in = replace(owner, name=next(names), options=dict(owner.options), location=location)
                inputs[given] = self._ingested(read, stand_in, len(places) > 1)
        owner.has_flows |= bool(places)
        return body.query(inputs)

    def qualified(self, written: str, location: Location, scope: Scope) -> str:
        name = table_name(written)
        is_view = name.lower().removeprefix("live.") in self.views
        return self.names.qualified(name, location, NO_SCOPE if is_view else scope)

    def _as_delta(self, read: Read, location: Location, scope: Scope) -> Read:
        """An outside table that is read with Delta's options is read as its folder would be."""
        options = tuple(one for one in read.options if one[0].lower() in (*_IGNORING, *_OF_THE_PAST, _READS_CHANGES))
        if not (read.table and options):
            return read
        name = self.qualified(read.table, location, scope)
        is_declared = any(self.names.qualified(one, location) == name for one in self.names.declared)
        place = None if is_declared else self.paths.table(self.names.in_full(name))
        return replace(read, table=None, format="delta", paths=(place,), options=options) if place else read

    def _table(self, read: Read, location: Location, scope: Scope) -> Input:
        assert read.table is not None
        name, options = self.qualified(read.table, location, scope), {key.lower(): value for key, value in read.options}
        for key, value in read.options:
            if key.lower() in _OF_THE_PAST and (key.lower(), value) not in (("startingversion", one) for one in "01"):
                problem = f"The option {key} is not supported on {name}, which is always read from its first row."
                raise ProjectError(problem, location, fix="Remove it, and filter by a column.")
        if options.get(_READS_CHANGES, "").lower() == "true":
            return Input(name + CHANGE_FEED, None)
        ignoring = next((key.upper() for key in _IGNORING if options.get(key, "").lower() == "true"), None)
        return Input(name, None, stream_option=ignoring)

    def _ingested(self, read: Read, stand_in: Dataset, are_several: bool) -> Input:
        location = stand_in.location
        sql = reader_sql(read, location)
        if read.streams or (stand_in.kind == "materialized_view" and not are_several):
            reader = replace(stand_in, query=Query(f"SELECT *, 1 FROM {sql}", location))
            tables = with_ingestion(reader, self.warnings)[:-1]
        else:
            # What is read whole shows the files as they are now.
            view = Dataset("materialized_view", f"{stand_in.name}_read", location, NO_SCOPE)
            query = Query(f"SELECT * EXCEPT ({SOURCE_FILE}), {SOURCE_FILE} FROM {sql}", location)
            tables = with_ingestion(replace(view, query=query), self.warnings)
        self.calls += [calls_of(table, {}) for table in tables]
        return Input(tables[-1].name, None, metadata=metadata_fields(tables[0].name))


def _place(read: Read) -> str:
    return next(iter([*read.paths, *(value for key, value in read.options if key in ("subscribe", "path"))]), "")
