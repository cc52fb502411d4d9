"""The steps that choose, add, rename and drop columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyspark.sql.connect.expressions import ColumnReference

from dq_assets.sql.dataframes import expressions, structs, trees
from dq_assets.sql.dataframes.blocks import Block
from dq_assets.sql.dataframes.datatypes import from_spark
from dq_assets.sql.dataframes.errors import FrameError
from dq_assets.sql.dataframes.marks import slots_in
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import Item, name_parts
from dq_assets.sql.dataframes.steps import aggregates
from dq_assets.sql.spark.quoting import text

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation


def select(plan: Any, translation: "Translation") -> Rows:
    rows, nodes = translation.rows_of(plan._child), [column._expr for column in plan._columns]
    if (columns := _columns(rows, nodes, translation)) is None:
        return aggregates.grouped(rows, [], nodes, translation)
    return rows.then(*columns)


def with_columns(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    nodes = [column._expr.alias(name) for name, column in zip(plan._columnNames, plan._columns, strict=True)]
    if (columns := _columns(rows, nodes, translation)) is None:
        raise FrameError("The DataFrame has an aggregate in withColumn.", fix="Give it .over(window), or use groupBy.")
    fields = list(rows.fields)
    for new in columns[1]:
        places = [at for at, one in enumerate(fields) if one.is_named(new.name)] or [len(fields)]
        for at in places:
            fields[at : at + 1] = [new]
    return rows.then(columns[0], fields)


def _columns(rows: Rows, nodes: Sequence[Any], translation: "Translation") -> tuple[Block, list[Field]] | None:
    """None if one is an aggregate. Each may name the aliases before it."""
    aliases, planned = dict[str, str](), list[tuple[Item, list[Field]]]()
    scope = replace(translation.scope(rows), aliases=aliases)
    for item in (item for node in nodes for item in expressions.items_of(node, scope)):
        if not item.field and trees.has_aggregate(item.sql):
            return None
        planned.append((item, fields := _fields_for(rows, item, translation)))
        aliases |= {one.name.lower(): one.sql for one in fields if item.is_aliased}
    own, block = {one.slot for item, fields in planned if not item.field for one in fields}, rows.block

    def comes_later(item: Item) -> bool:
        """As in Spark, a window sees the rows that a generator of the same step gives."""
        return bool(item.field) or not trees.is_generator(item.sql) or not own.isdisjoint(slots_in(item.sql))

    for item, fields in sorted(planned, key=lambda pair: comes_later(pair[0])):
        block = _with_item(block, item, fields, translation)
    return block, [one for _, fields in planned for one in fields]


def computed(block: Block, item: Item, translation: "Translation") -> tuple[Block, Field]:
    """Of an item that is one column."""
    field = item.field or Field.new(item.name)
    return _with_item(block, item, [field], translation), field


def generated(rows: Rows, item: Item, translation: "Translation") -> tuple[Block, list[Field]]:
    fields = _fields_for(rows, item, translation)
    return _with_item(rows.block, item, fields, translation), fields


def _fields_for(rows: Rows, item: Item, translation: "Translation") -> list[Field]:
    if item.field:
        return [item.field]
    if trees.is_generator(item.sql):
        return list(map(Field.new, item.names or translation.names_of(rows, item.sql) or ["col"]))
    if item.names[1:]:
        raise FrameError(f"The DataFrame gives one column the names {', '.join(item.names)}.", fix="Give it one.")
    return [Field.new(item.name)]


def _with_item(block: Block, item: Item, fields: Sequence[Field], translation: "Translation") -> Block:
    if item.field:
        return block
    if trees.is_generator(item.sql):
        return block.generating(translation.placed(item.sql), [one.slot for one in fields])
    if trees.has_time_window(item.sql):
        # It may give a row several windows, and so has a SELECT to itself.
        return Block.over(Block.over(block).computing(fields[0].slot, translation.placed(item.sql)))
    return block.computing(fields[0].slot, translation.placed(item.sql), trees.has_window(item.sql))


def replaced(rows: Rows, changes: dict[Field, str], translation: "Translation") -> Rows:
    """With this SQL in place of some columns."""
    block, fields = rows.block, []
    for field in rows.fields:
        block, new = computed(
            block, Item(changes[field], [field.name]) if field in changes else Item.of(field), translation
        )
        fields.append(new)
    return rows.then(block, fields)


def renamed(plan: Any, translation: "Translation") -> Rows:
    """A name that it lacks is passed over."""
    rows = translation.rows_of(plan._child)
    fields = list(rows.fields)
    for old, new in plan._colsMap.items():
        if not any(one.is_named(old) for one in fields):
            fields += [one.assuming(old) for one in fields if one.unknown][:1]
        fields = [one.renamed(new) if one.is_named(old) else one for one in fields]
    return rows.then(fields=fields)


def named(plan: Any, translation: "Translation") -> Rows:
    """Of `toDF`."""
    rows, names = translation.rows_of(plan._child), plan._cols
    if len(names) == len(rows.fields) and not rows.is_open:
        return rows.then(fields=list(map(Field.renamed, rows.fields, names)))
    if not translation.is_draft:
        raise FrameError(f"toDF gives {len(names)} name(s) to {len(rows.fields)} column(s).", fix="Give each a name.")
    block, fields = rows.block, []
    for name in names:
        block, field = computed(block, translation.scope(rows).column([name]), translation)
        fields.append(field)
    return rows.then(block, fields)


def dropped(plan: Any, translation: "Translation") -> Rows:
    """A name that it lacks is passed over. A string is a whole name, even if it has a dot."""
    rows = translation.rows_of(plan._child)
    fields = rows.fields
    for given in plan._columns:
        if isinstance(given, str):
            fields = [one for one in fields if not one.is_named(given)]
        elif isinstance(node := given._expr, ColumnReference):
            item = translation.scope(rows).find(name_parts(node._unparsed_identifier), node._plan_id)
            fields = [
                one
                for one in fields
                if one.unknown or not (item and item.field and item.field.identity is one.identity)
            ]
    return rows.then(fields=fields)


def aliased(plan: Any, translation: "Translation") -> Rows:
    rows, table = translation.rows_of(plan._child), (plan._alias.lower(),)
    fields = [replace(one, table=table) for one in rows.fields]
    hidden = [replace(one, table=table) for one in rows.hidden if not one.needs_table]
    return replace(rows.then(fields=fields), hidden=hidden, reaches_back=False)


def conformed(plan: Any, translation: "Translation") -> Rows:
    """Of `to`, which takes columns and fields by name."""
    rows = translation.rows_of(plan._child)
    scope, block, fields = translation.scope(rows), rows.block, []
    for wanted in plan._schema.fields:
        to = from_spark(wanted.dataType)
        item = scope.find([wanted.name]) or (Item("NULL") if wanted.nullable else scope.column([wanted.name]))
        types = translation.types_of(rows, [item.sql]) if "STRUCT" in to.kinds else []
        sql = structs.arranged(item.sql, types[0], to) if types else item.sql
        block, field = computed(block, Item(f"CAST({sql} AS {to})", [wanted.name]), translation)
        fields.append(field)
    return rows.then(block, fields)


def unpivoted(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    scope, block, ids = translation.scope(rows), rows.block, []
    for item in (item for column in plan.ids for item in expressions.items_of(column._expr, scope)):
        block, field = computed(block, item, translation)
        ids.append(field)
    if plan.values is None:
        values = [Item.of(one) for one in rows.known if all(one.slot != key.slot for key in ids)]
    else:
        values = [item for column in plan.values for item in expressions.items_of(column._expr, scope)]
    values = [one for one in values if not (one.field and one.field.unknown)]
    if not values and not translation.is_draft:
        raise FrameError("The DataFrame has no column to unpivot.", fix="Name some in values.")
    entries = (f"named_struct('name', {text(one.name)}, 'value', {one.sql})" for one in values or [Item("NULL")])
    call = Item(f"inline(array({', '.join(entries)}))").aliased(plan.variable_column_name, plan.value_column_name)
    block, fields = generated(replace(rows, block=block), call, translation)
    return Rows(block, [*ids, *fields], inputs=[rows])
