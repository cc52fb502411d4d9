"""The steps that choose, add, rename and drop columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyspark.sql.connect.expressions import ColumnReference
from sqlglot import exp

from dq_assets.sql.dataframes import expressions, structs, trees
from dq_assets.sql.dataframes.blocks import Block
from dq_assets.sql.dataframes.datatypes import from_spark
from dq_assets.sql.dataframes.errors import FrameError
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import Item, Scope, name_parts
from dq_assets.sql.dataframes.steps import aggregates
from dq_assets.sql.spark.quoting import text

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation


def select(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    nodes = [column._expr for column in plan._columns]
    columns = _columns(
        rows, [lambda scope, node=node: expressions.items_of(node, scope) for node in nodes], translation
    )  # type: ignore[misc]
    if columns is None:
        return aggregates.grouped(rows, [], nodes, translation)
    return rows.then(columns[0], [one for fields in columns[1] for one in fields])


def with_columns(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    makers = [
        lambda scope, name=name, node=column._expr: [expressions.item_of(node, scope).aliased(name)]
        for name, column in zip(plan._columnNames, plan._columns, strict=True)
    ]
    if (columns := _columns(rows, makers, translation)) is None:  # type: ignore[arg-type]
        raise FrameError("The DataFrame has an aggregate in withColumn.", fix="Give it .over(window), or use groupBy.")
    fields = list(rows.fields)
    for [new] in columns[1]:
        is_there = any(one.is_named(new.name) for one in fields)
        fields = [new if one.is_named(new.name) else one for one in fields] if is_there else [*fields, new]
    return rows.then(columns[0], fields)


def _columns(
    rows: Rows, makers: Sequence[Callable[[Scope], list[Item]]], translation: "Translation"
) -> tuple[Block, list[list[Field]]] | None:
    """The fields that each maker gives, or None if one is an aggregate. Each may name the aliases before it."""
    aliases: dict[str, str] = {}
    scope, planned = replace(translation.scope(rows), aliases=aliases), list[list[Item]]()
    for make in makers:
        planned.append(make(scope))
        if any(not item.field and trees.has_aggregate(item.sql) for item in planned[-1]):
            return None
        aliases |= {item.names[0].lower(): item.sql for item in planned[-1] if item.is_aliased}
    block, made = rows.block, dict[int, list[Field]]()
    items = [item for own in planned for item in own]
    # As in Spark, a window sees the rows that a generator of the same step gives.
    for item in sorted(items, key=lambda item: bool(item.field) or not trees.is_generator(item.sql)):
        if not item.field and trees.is_generator(item.sql):
            block, made[id(item)] = generated(replace(rows, block=block), item, translation)
        else:
            block, field = computed(block, item, translation)
            made[id(item)] = [field]
    return block, [[field for item in own for field in made[id(item)]] for own in planned]


def computed(block: Block, item: Item, translation: "Translation") -> tuple[Block, Field]:
    if item.field:
        return block, item.field
    if item.names[1:]:
        raise FrameError(f"The DataFrame gives one column the names {', '.join(item.names)}.", fix="Give it one.")
    field, sql = Field.new(item.names[0] if item.names else trees.made_up_name(item.sql)), translation.placed(item.sql)
    if trees.has_time_window(item.sql):
        # It may give a row several windows, and so has a SELECT to itself.
        return Block.over(Block.over(block).computing(field.slot, sql)), field
    return block.computing(field.slot, sql, trees.has_window(item.sql)), field


def generated(rows: Rows, item: Item, translation: "Translation") -> tuple[Block, list[Field]]:
    names = item.names if item.is_aliased else translation.names_of(rows, item.sql) or ["col"]
    fields = [Field.new(name) for name in names]
    call = item.sql if isinstance(trees.parsed_item(item.sql), exp.Anonymous) else item.sql[1:-1]
    return rows.block.generating(translation.placed(call), [one.slot for one in fields]), fields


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
    entries = (
        f"named_struct('name', {text(one.names[0] if one.names else trees.made_up_name(one.sql))}, 'value', {one.sql})"
        for one in values or [Item("NULL")]
    )
    call = Item(f"inline(array({', '.join(entries)}))").aliased(plan.variable_column_name, plan.value_column_name)
    block, fields = generated(replace(rows, block=block), call, translation)
    return Rows(block, [*ids, *fields], inputs=[rows])
