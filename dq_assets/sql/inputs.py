"""The stored tables and views that a query reads, as the scans of its plan."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
from sqlglot import exp

from dq_assets.spec.columns import ORIGIN_TABLE
from dq_assets.sql.analysis.scopes import Column, Compilation, Rows
from dq_assets.sql.failed_conversions import Cause, Flags
from dq_assets.sql.functions.entries import call
from dq_assets.sql.lineage.columns import Lineage, lineage_of
from dq_assets.sql.lineage.computed_text import Foreign
from dq_assets.sql.lineage.partitions import Cut
from dq_assets.sql.lineage.stamps import Made
from dq_assets.sql.lineage.untyped_text import declared
from dq_assets.sql.typed.constructors import case, coalesce, integer
from dq_assets.sql.typed.datatypes import BIGINT, BOOLEAN, DATE, DOUBLE, STRING, TIMESTAMP, Type, from_arrow
from dq_assets.sql.typed.plans import Scan
from dq_assets.sql.typed.values import Origin, Ref, Value

LINEAGE = ("_dq_source_row", "_dq_source_file", "_dq_origin_row", "_dq_origin_label")
"""The columns that a streaming relation carries after its own. The last is NULL for a source with no labels."""


@dataclass(frozen=True)
class Unconverted:
    """A column of flags that follows a query's own: whether text did not convert, so that the row is to be held."""

    flag: str
    source: str
    """What the user calls that text."""
    to: Type
    position: int | None
    """Of the column that is wrong for it. With none, it is not known whether the row belongs in the result."""
    is_copy: bool = False
    """Whether that column is the text itself, which a filter could not judge."""


@dataclass(frozen=True)
class Relation:
    """Something that a query can read."""

    schema: pa.Schema
    bind: Callable[[list[str]], str]
    """Given the columns that are needed, the name of a view that has them in lower case."""
    foreign: Mapping[str, Foreign] = field(default_factory=dict)
    cuts: Mapping[str, Cut] = field(default_factory=dict)
    origins: Mapping[str, tuple[Origin, ...]] = field(default_factory=dict)
    """Of its columns of text, by name in lower case."""
    untyped: Collection[str] = ()
    """Those of them that nothing has given a type."""
    unconverted: Sequence[Unconverted] = ()
    place: Sequence[str] = ()
    """The column that has a row's file, and then those of which the first that is not NULL has its row in bronze."""
    has_messages: bool = False
    """Whether it is, or is made from, a table that has a topic's messages as they were sent."""
    own: Collection[str] = ()
    """Columns that a query has given it, and that `*` therefore has whatever their names."""
    arrival: Sequence[str] = ()
    """Further columns of a view, which put its rows in the order in which they came."""
    stamps: Collection[str] = ()


@dataclass
class Inputs:
    resolve: Callable[[exp.Table, bool], Relation]
    """Gets each table reference, and whether it is the one that streams."""
    source: exp.Table | None
    unseen: Collection[str]
    stream: Scan | None = None
    lineage: Sequence[Value] = ()
    names: dict[str, str] = field(default_factory=dict)
    """What the user calls each column of a scan. This and the next four go by its name in the plan."""
    cuts: dict[str, Cut] = field(default_factory=dict)
    foreign: dict[str, Foreign | None] = field(default_factory=dict)
    stamps: dict[str, Made] = field(default_factory=dict)
    column_flags: dict[str, Flags] = field(default_factory=dict)
    row_flags: list[Flags] = field(default_factory=list)
    _copies: dict[tuple[str, str], tuple[str, Type]] = field(default_factory=dict)

    def declare(self, query: exp.Query, types: Mapping[str, pa.DataType]) -> None:
        """Has each column that the query copies into a column with one of these types be seen as that type."""

        def columns(node: exp.Table) -> Lineage:
            relation = self.resolve(node, node is self.source)
            names = [name.lower() for name in relation.schema.names if not self._is_hidden(name, relation)]
            return Lineage.of_table(_key(node), names)

        lineage = lineage_of(query, columns)
        for name, dtype in types.items():
            sources = lineage.named.get(name, ())
            if all(one.is_copy and not one.path for one in sources):
                for source in sources:
                    self._copies.setdefault((source.table, source.column or ""), (name, from_arrow(dtype)))

    def read(self, node: exp.Table, compilation: Compilation) -> Rows:
        streams = node is self.source
        relation, prefix = self.resolve(node, streams), tuple(part.name.lower() for part in node.parts)
        columns, refs, names, place = [], dict[int, str](), {}, None
        if streams:
            self.lineage = [Value(Ref(compilation.new_name()), dtype) for dtype in (BIGINT, STRING, BIGINT, STRING)]
            names = {ref.name: name for ref, name in zip(self.lineage, LINEAGE, strict=True)}
            place = self.lineage[1], self.lineage[2]
        elif relation.place:
            file, *ids = (
                Value(Ref(compilation.new_name()), BIGINT if at else STRING) for at in range(len(relation.place))
            )
            names = {ref.name: name for ref, name in zip([file, *ids], relation.place, strict=True)}
            place = file, coalesce(*ids)
            # Origins tell no order if they are in several bronze tables, or in none.
            origin = [] if ORIGIN_TABLE in relation.schema.names else [case(call(">", place[1], integer(0)), place[1])]
            compilation.arrival += [*origin, ids[-1]]
        for name in relation.arrival:
            compilation.arrival.append(Value(Ref(compilation.new_name()), BIGINT))
            names[compilation.arrival[-1].name] = name
        for at, column in enumerate(relation.schema):
            if self._is_hidden(column.name, relation):
                continue
            name, own = column.name.lower(), compilation.new_name()
            columns.append(Column(column.name, self._value(node, relation, column, own, place), prefix))
            refs[at], names[own], self.names[own] = own, column.name, column.name
            self.foreign[own] = relation.foreign.get(name) if streams else "joined"
            if name in relation.stamps:
                self.stamps[own] = Made.STAMP
            if name in relation.cuts:
                self.cuts[own] = relation.cuts[name]
        for one in relation.unconverted:
            flag, own = (
                Value(Ref(compilation.new_name()), BOOLEAN),
                refs.get(-1 if one.position is None else one.position, ""),
            )
            names[flag.name], flags = one.flag, {Cause(one.source, one.to, own if one.is_copy else None): flag}
            if own and not one.is_copy:
                self.column_flags[own] = {**self.column_flags.get(own, {}), **flags}
            else:
                self.row_flags.append(flags)
        stored = set(relation.schema.names)
        scan = Scan(lambda needed: relation.bind([name for name in dict.fromkeys(needed) if name in stored]), names)
        self.stream = scan if streams else self.stream
        return Rows(scan, columns)

    def _is_hidden(self, name: str, relation: Relation) -> bool:
        return name in self.unseen and name not in relation.own

    def _value(
        self, node: exp.Table, relation: Relation, column: pa.Field, own: str, place: tuple[Value, Value] | None
    ) -> Value:
        name, dtype = column.name.lower(), from_arrow(column.type)
        copy, to = self._copies.get((_key(node), name), ("", dtype))
        is_typed = dtype == STRING and (to.is_number or to in (DATE, TIMESTAMP, BOOLEAN))
        if name not in relation.untyped and not is_typed:
            return Value(Ref(own, is_message=relation.has_messages), dtype)
        origins = tuple(
            replace(
                one,
                place=place if one.streams or relation.place else None,
                copy=copy,
                is_text=one.is_text or (bool(copy) and to == STRING),
            )
            for one in relation.origins.get(name, ())
        )
        text = Value(Ref(own, origins=origins, is_message=relation.has_messages), dtype)
        # As a FLOAT, 0.1 would not equal the 0.1 of a filter.
        return declared(text, DOUBLE if to.is_float else to) if is_typed else text


def _key(node: exp.Table) -> str:
    return ".".join(part.name.lower() for part in node.parts)
