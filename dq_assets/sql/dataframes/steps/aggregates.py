"""`groupBy`, `rollup`, `cube`, `groupingSets` and `pivot`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes import expressions, texts, trees
from dq_assets.sql.dataframes.blocks import Block, Query, Source
from dq_assets.sql.dataframes.errors import unsupported
from dq_assets.sql.dataframes.marks import Slot, slots_in, with_slots
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import Item, Scope
from dq_assets.sql.dataframes.steps.sorted_aggregates import in_order

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation


def aggregated(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    keys, measures = ([column._expr for column in own] for own in (plan._grouping_cols, plan._aggregate_cols))
    if plan._group_type == "pivot":
        return _pivoted(rows, keys, measures, plan, translation)
    sets = [[column._expr for column in own] for own in plan._grouping_sets or ()]
    return grouped(rows, keys, measures, translation, plan._group_type, sets)


def grouped(
    rows: Rows,
    key_nodes: Sequence[Any],
    measure_nodes: Sequence[Any],
    translation: "Translation",
    kind: str = "groupby",
    sets: Sequence[Sequence[Any]] = (),
) -> Rows:
    block, keys, measures = _prepared(rows, key_nodes, measure_nodes, translation)
    values, fields = dict[Slot, str](), []
    for item in [*keys, *measures]:
        field = _field_for(item)
        values[field.slot] = translation.placed(item.sql)
        fields.append(field)
    listed = ", ".join(key.sql for key in keys)
    if kind == "grouping_sets":
        each = (", ".join(expressions.sql_of(node, translation.scope(rows)) for node in own) for own in sets)
        listed += f" GROUPING SETS ({', '.join(f'({own})' for own in each)})"
    elif kind != "groupby" and keys:
        listed = f"{kind.upper()}({listed})"
    return Rows(
        block.grouped(translation.placed(f"GROUP BY {listed}") if listed else "", values), fields, inputs=[rows]
    )


def _prepared(
    rows: Rows, key_nodes: Sequence[Any], measure_nodes: Sequence[Any], translation: "Translation"
) -> tuple[Block, list[Item], list[Item]]:
    """The block to group, the keys and the aggregates."""
    block, scope, keys = rows.block, translation.scope(rows), []
    for item in texts.known([item for node in key_nodes for item in expressions.items_of(node, scope)]):
        if not slots_in(item.sql):
            # In GROUP BY, a constant could be taken for the number of a column.
            field = _field_for(item)
            block, item = block.computing(field.slot, translation.placed(item.sql)), Item.of(field)
        keys.append(item)

    def can_compare(sql: str) -> bool:
        return not any(one.kinds & {"MAP", "VARIANT"} for one in translation.types_of(rows, [sql]))

    measures, rank = _measures(measure_nodes, scope), Slot("_rank")
    if rows.order:
        measures = [replace(one, sql=in_order(one.sql, str(rank), can_compare)) for one in measures]
    if any(rank in slots_in(one.sql) for one in measures):
        block = block.computing(rank, translation.placed(f"row_number() OVER ({rows.order_by})"), over_window=True)
    return block, keys, measures


def _measures(nodes: Sequence[Any], scope: Scope) -> list[Item]:
    """Each may name the aliases before it."""
    aliases, found = dict[str, str](), list[Item]()
    for node in nodes:
        for item in texts.known(expressions.items_of(node, replace(scope, aliases=aliases))):
            aliases |= {item.name.lower(): item.sql} if item.is_aliased else {}
            found.append(replace(item, names=[item.name]))
    return found


def _field_for(item: Item) -> Field:
    """A key that is a column can still be named as `df["x"]` or by its table."""
    return replace(item.field, slot=Slot(item.name)) if item.field else Field.new(item.name)


def _pivoted(
    rows: Rows, key_nodes: Sequence[Any], measure_nodes: Sequence[Any], plan: Any, translation: "Translation"
) -> Rows:
    if not plan._pivot_values:
        raise unsupported(
            "pivot with no list of values, so that its columns would depend on its rows",
            'List them, as in pivot("status", ["new", "paid"]).',
        )
    block, keys, measures = _prepared(rows, key_nodes, measure_nodes, translation)
    scope = translation.scope(rows)
    turned = expressions.item_of(plan._pivot_col._expr, scope)
    # PIVOT groups by each column that it does not name, so it gets just these.
    own = {slot: f"_m{at}" for at, slot in enumerate(dict.fromkeys(slots_in(" ".join(one.sql for one in measures))))}
    columns = [(name, slot) for slot, name in own.items()]
    for at, item in enumerate([turned, *keys]):
        # PIVOT would take a plain copy for the column itself.
        sql = f"if({item.sql} IS NULL, NULL, {item.sql})" if item.field and item.field.slot in own else item.sql
        block = block.computing(slot := Slot("_key"), translation.placed(sql))
        columns.append((f"_k{at}", slot))
    source = Source.of(block.written(columns))
    values = [expressions.sql_of(column._expr, scope) for column in plan._pivot_values]
    listed = ", ".join(f"{with_slots(one.sql, own.get)} AS m{at}" for at, one in enumerate(measures))
    among = ", ".join(f"{sql} AS v{at}" for at, sql in enumerate(values))
    body = translation.placed(f"SELECT * FROM {source.sql} PIVOT ({listed} FOR {backticked('_k0')} IN ({among}))")
    result = Source.of(Query(source.clauses, body))
    fields = [replace(_field_for(key), slot=result.column(f"_k{at}")) for at, key in enumerate(keys, 1)]
    for at, sql in enumerate(values):
        label = "null" if sql == "NULL" else trees.made_up_name(sql)
        for place, measure in enumerate(measures):
            name, column = (f"{label}_{measure.names[0]}", f"v{at}_m{place}") if measures[1:] else (label, f"v{at}")
            fields.append(Field(name, result.column(column)))
    return Rows(Block.over(result), fields, inputs=[rows])
