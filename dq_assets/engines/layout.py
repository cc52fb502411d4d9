"""Which of a body's columns a table takes, and in which types."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from dq_assets.engines.arrival_order import ArrivalOrder
from dq_assets.engines.outputs import Output, refuse_repeats
from dq_assets.errors import DataError, ProjectError, suggest
from dq_assets.rules.dialects import DUCKDB, Dialect
from dq_assets.spec.columns import IDS, LABELS, PROVENANCE, RESCUED, SOURCE_FILE, is_reserved
from dq_assets.spec.tables import Column, Kind, Table
from dq_assets.spec.types import holds, is_number, sql_name, storable
from dq_assets.sql.typed.datatypes import VOID

_PARTITION_TYPES = (pa.types.is_string, pa.types.is_integer, pa.types.is_date, pa.types.is_boolean)


class Retyped(ProjectError):
    """A query gives a column in a type that cannot join the stored one."""


@dataclass(frozen=True)
class Layout:
    schema: pa.Schema
    """The table's own columns."""
    positions: Sequence[int | None]
    """Where the output has each of them."""
    new_columns: Sequence[str] = ()
    """The output's columns that the table did not expect."""
    rescued: Sequence[int] | None = None
    unstored: Sequence[str] = ()
    """Those of `schema` that only rules and the quarantine see."""
    lettered: Collection[str] = ()
    """In lower case, those that the query casts to STRING."""
    order: ArrivalOrder = dataclasses.field(default_factory=ArrivalOrder)

    @property
    def stored(self) -> pa.Schema:
        return pa.schema([field for field in self.schema if field.name not in self.unstored])

    def spelling(self, name: str) -> str:
        return next((own for own in self.schema.names if own.lower() == name.lower()), name)


def _lay_out(table: Table, output: Output, stored: pa.Schema | None, appending: bool, may_lack: bool = False) -> Layout:
    """`stored` has the columns that the table had so far, if they still count.

    A flow that is one of several `may_lack` a column that can be NULL, unless it has another that may be meant for it.
    """
    carried = (*IDS, *LABELS, SOURCE_FILE) if output.streaming else (*IDS, *LABELS)
    given = {name.lower(): at for at, name in enumerate(output.schema.names) if name not in carried}
    refuse_repeats([name for name in output.schema.names if name not in carried], output.subject)
    before = {field.name.lower(): field for field in stored or () if field.name not in carried}
    fields, positions = [], []
    expected = {*(column.name.lower() for column in table.columns or ()), *map(str.lower, table.unstored), RESCUED}
    may_lack = may_lack and expected.issuperset(given)
    for column in table.columns or ():
        if column.name not in carried:
            position = given.pop(column.name.lower(), None)
            column = dataclasses.replace(column, required=False) if may_lack and column.nullable else column
            fields.append(_declared_field(table, column, output, position))
            positions.append(position)
    expects_all = table.columns is None and stored is None
    new, rescued, unstored = [], [], {name.lower() for name in table.unstored}
    for lowered, position in given.items():
        field = output.schema.field(position)
        known = lowered in unstored or (table.columns is None and (expects_all or lowered in before))
        if not (known or field.name in (*PROVENANCE, RESCUED) or (lowered in before and table.on_new_columns == "add")):
            new.append(field.name)
        if field.name == RESCUED and table.on_new_columns == "rescue":
            rescued.append(position)
        elif field.name not in new or table.on_new_columns == "add":
            fields.append(field)
            positions.append(position)
        else:
            rescued.append(position)
    if new and table.on_new_columns == "fail":
        raise DataError(
            f"{table.name} does not expect the column {', '.join(f'`{name}`' for name in new)}, and has "
            'on_new_columns="fail".',
            table.location,
            fix="Declare it in the schema, leave it out of the query, or choose another mode.",
        )
    if table.columns is None or table.on_new_columns == "add":
        named = {*map(str.lower, output.schema.names), *(field.name.lower() for field in fields)}
        awaited = [one.column for name, one in table.inferred.items() if one.hinted and name not in named]
        fields += [pa.field(column.name, column.dtype) for column in awaited]
        positions += [None] * len(awaited)
    fields = [_as_inferred(table, field, output, at) for field, at in zip(fields, positions, strict=True)]
    if table.on_new_columns == "rescue" and all(field.name != RESCUED for field in fields):
        fields.append(pa.field(RESCUED, pa.string()))
        positions.append(None)
    for field, position in zip(fields, positions, strict=True):
        _verify_interval(table, output, position, field, before.get(field.name.lower()))
    if appending:
        fields = [_beside_stored(table, field, before.get(field.name.lower())) for field in fields]
    left_out = [field.name for field in fields if field.name.lower() in unstored]
    kept = rescued if table.on_new_columns == "rescue" else None
    return Layout(pa.schema(fields), positions, new, kept, left_out, output.lettered)


def lay_out_flows(flows: Sequence[tuple[Table, Output]], stored: pa.Schema | None, are_several: bool) -> list[Layout]:
    """For each flow of a batch, the same columns. `are_several` says that the table has, or had, other flows too."""
    if not are_several:
        [(table, output)] = flows
        return [_verified(table, _lay_out(table, output, stored, table.kind is Kind.STREAMING), output)]
    own = [_with_values(one, _lay_out(one, output, stored, False, may_lack=True), output) for one, output in flows]
    before = {field.name.lower(): field for field in stored or () if field.name not in (*IDS, *LABELS, SOURCE_FILE)}
    fields: dict[str, tuple[Table, pa.Field]] = {}
    for (table, _), layout in zip(flows, own, strict=True):
        for field in layout.schema:
            first, known = fields.setdefault(field.name.lower(), (table, field))
            if pa.types.is_null(known.type) or (holds(field.type, known.type) and field.type != known.type):
                fields[field.name.lower()] = table, known.with_type(field.type)
            elif not (pa.types.is_null(field.type) or holds(known.type, field.type)):
                raise ProjectError(
                    f'{table.name} gets "{known.name}" as {sql_name(known.type)} from the flow '
                    f'"{first.flows[0].name}", '
                    f'and as {sql_name(field.type)} from the flow "{table.flows[0].name}".',
                    table.flows[0].location,
                    fix="Declare its type in the table's schema, or cast it in one of the queries.",
                )
    table, shared = flows[0][0], dict[str, pa.Field]()
    for name, field in ({name: field for name, (_, field) in fields.items()} | before).items():
        given = fields[name][1] if name in fields else field
        given = field if pa.types.is_null(given.type) else _beside_stored(table, given, before.get(name))
        shared[name] = given.with_type(storable(given.type))
    unstored = list(dict.fromkeys(shared[name.lower()].name for layout in own for name in layout.unstored))
    unstored += [name for name in table.unstored if name.lower() not in shared]
    shared |= {name.lower(): pa.field(name, pa.string()) for name in unstored if name.lower() not in shared}
    layouts = []
    for (table, output), layout in zip(flows, own, strict=True):
        given_at = dict(zip(map(str.lower, layout.schema.names), layout.positions, strict=True))
        positions = [given_at.get(name) for name in shared]
        layout = dataclasses.replace(layout, schema=pa.schema(shared.values()), positions=positions, unstored=unstored)
        layouts.append(_verified(table, layout, output))
    return layouts


def _with_values(table: Table, layout: Layout, output: Output) -> Layout:
    """A column that a flow lacks, or gives as a bare NULL, takes the type that the other flows give it."""
    declared = {column.name for column in table.columns or () if column.dtype is not None}
    fields = list(layout.schema)
    for at, (field, position) in enumerate(zip(layout.schema, layout.positions, strict=True)):
        is_null = position is None or (bool(output.types) and output.types[position] == VOID)
        if is_null and field.name not in (*declared, RESCUED):
            fields[at] = field.with_type(pa.null())
    return dataclasses.replace(layout, schema=pa.schema(fields))


def rescue_sql(schema: pa.Schema, positions: Sequence[int], rows: str, dialect: Dialect = DUCKDB) -> str:
    """SQL for a JSON object of the values that `rows` has at these positions, or NULL if it has none."""
    parts: list[str | dict[str, str]] = [
        f"{rows}.c{at}"
        if schema.names[at] == RESCUED
        else {schema.names[at]: dialect.as_text(f"{rows}.c{at}", schema.types[at])}
        for at in positions
    ]
    return f"nullif({dialect.json_merged(parts)}, '{{}}')"


def _declared_field(table: Table, column: Column, output: Output, position: int | None) -> pa.Field:
    if position is None and column.required:
        unclaimed = {name.lower(): name for name in output.schema.names}
        for other in table.columns or ():
            unclaimed.pop(other.name.lower(), None)
        returner = "the query" if table.title == table.name else table.title
        hint = suggest(column.name, unclaimed.values() or output.schema.names, "columns left")
        raise ProjectError(
            f'The schema of {table.name} has the column "{column.name}", which {returner} does not return.',
            table.location,
            fix=hint,
        )
    given = pa.string() if position is None else output.schema.field(position).type
    return pa.field(column.name, given if column.dtype is None else column.dtype)


def _as_inferred(table: Table, field: pa.Field, output: Output, position: int | None) -> pa.Field:
    inferred = table.inferred.get(field.name.lower())
    is_text = position is None or output.schema.field(position).type == pa.string()
    return field.with_type(inferred.column.dtype) if inferred and (is_text or inferred.hinted) else field


def _verify_interval(
    table: Table, output: Output, position: int | None, field: pa.Field, stored: pa.Field | None
) -> None:
    """It is stored as its text, which is not what a column of numbers is to get."""
    if position is None or not output.types or output.schema.field(position).type != pa.string():
        return
    if output.types[position].is_interval and any(one and is_number(one.type) for one in (field, stored)):
        raise ProjectError(
            f'{table.name} has numbers in "{field.name}", for which its query gives an {output.types[position]}.',
            table.location,
            fix="Count days with datediff(later, earlier), and other units with timestampdiff.",
        )


def _beside_stored(table: Table, field: pa.Field, stored: pa.Field | None) -> pa.Field:
    if stored is None or pa.types.is_null(stored.type):
        return field
    if holds(stored.type, field.type) or holds(field.type, stored.type):
        return field
    raise Retyped(
        f'{table.name} stores "{stored.name}" as {sql_name(stored.type)}, and now gets it as {sql_name(field.type)}.',
        table.location,
        fix=f"Declare the old type in its schema, or rebuild it from its source: dq run {table.name} --full-refresh",
    )


def _verified(table: Table, layout: Layout, output: Output) -> Layout:
    names = layout.schema.names
    if not names:
        raise output.subject.error("returns none of its own columns.", fix="Select at least one.")
    for name in names:
        if (is_reserved(name) and name not in PROVENANCE) or "`" in name:
            problem = "has a backtick, which delta-rs cannot merge" if "`" in name else "dq-assets keeps for itself"
            raise output.subject.error(f'returns the column "{name}", whose name {problem}.', fix="Rename it with AS.")
    for name in table.unstored:
        if layout.spelling(name) not in names:
            problem = f'apply_as_deletes= or except_column_list= of {table.name} has "{name}", which the query lacks.'
            raise ProjectError(problem, table.location, fix=suggest(name, output.schema.names, "columns"))
    roles = {"keys": table.keys, "sequence_by": table.sequence_columns, "partition_cols": table.partition_cols}
    for role, columns in roles.items():
        for name in columns:
            if name not in names and name in (*IDS, SOURCE_FILE):
                problem = f'{role}= of {table.name} has "{name}", which dq-assets fills in as it writes.'
                fix = f'Return it under a name of your own, as in `{name} AS {name[1:]}`, and use "{name[1:]}".'
                raise ProjectError(problem, table.location, fix=fix)
            if layout.spelling(name) not in names:
                problem = f'{role}= of {table.name} has "{name}", which the table does not have.'
                raise ProjectError(problem, table.location, fix=suggest(name, names, "columns"))
            at = names.index(layout.spelling(name))
            if layout.positions[at] is None and table.title != table.name:
                problem = f'does not return "{name}", which {role}= of {table.name} has.'
                raise output.subject.error(problem, fix=suggest(name, output.schema.names, "columns"))
            dtype = layout.schema.field(at).type
            if pa.types.is_nested(dtype) or (role == "partition_cols" and not any(f(dtype) for f in _PARTITION_TYPES)):
                problem = f'{role}= of {table.name} has "{name}", which is a {sql_name(dtype)}.'
                raise ProjectError(problem, table.location, fix="Use a text, integer, date or boolean column.")
    if len({name.lower() for name in table.partition_cols}) == len(names) and not output.streaming:
        raise ProjectError(f"{table.name} is partitioned by all its columns.", table.location, fix="Leave one out.")
    return layout
