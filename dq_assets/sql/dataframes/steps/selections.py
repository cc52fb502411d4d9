"""The steps that keep some of the rows, or put them in order."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyspark.sql.connect import plan as spark
from pyspark.sql.connect.expressions import ColumnReference, LiteralExpression

from dq_assets.sql.dataframes import expressions, trees
from dq_assets.sql.dataframes.blocks import Block
from dq_assets.sql.dataframes.calls import is_drawn_seed
from dq_assets.sql.dataframes.errors import FrameError, unsupported
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import Item
from dq_assets.sql.dataframes.steps import projections

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation


def unchanged(plan: Any, translation: "Translation") -> Rows:
    """Of a step that only tunes Spark."""
    rows = translation.rows_of(plan._child)
    return replace(rows.then(), whole=rows.whole)


def watermarked(plan: Any, translation: "Translation") -> Rows:
    """No late row is dropped."""
    rows = unchanged(plan, translation)
    expressions.sql_of(ColumnReference(plan._event_time), translation.scope(rows))
    return rows


def filtered(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    block, test = _read_back(plan.filter._expr, rows, rows.block, translation)
    if trees.has_window(test.sql):
        raise FrameError("The DataFrame has a window in a filter.", fix="Make it a column first, and filter by that.")
    return rows.then(block.filtered(translation.placed(test.sql)))


def ordered(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    block, keys, order = rows.block, [], []
    for column in plan.columns:
        key = _at_position(column._expr._child, rows)
        block, key = (block, key) if key else _read_back(column._expr._child, rows, block, translation)
        keys.append(key if key.field else Item(key.sql, ["_key"]))
    for column, key in zip(plan.columns, keys, strict=True):
        block, field = projections.computed(block, key, translation)
        order.append(f"{field.sql} {expressions.direction(column._expr)}")
    return replace(rows.then(block), order=order)


def _read_back(node: Any, rows: Rows, block: Block, translation: "Translation") -> tuple[Block, Item]:
    """It may name the columns that earlier steps left out. Right after `agg`, it may have a further aggregate."""
    if block.is_grouped and not rows.reaches_back:
        aliases = {one.name.lower(): block.values[one.slot] for one in rows.fields}
        with suppress(FrameError):
            sql = expressions.sql_of(node, replace(translation.scope(rows.inputs[0]), aliases=aliases))
            if _takes_aggregate(node, rows.inputs[0], aliases, translation):
                field = Field.new("_total")
                return replace(block, values={**block.values, field.slot: translation.placed(sql)}), Item.of(field)
    item = expressions.item_of(node, translation.scope(rows, reaches_back=True))
    if not item.field and trees.has_aggregate(item.sql):
        raise FrameError(
            "The DataFrame filters or sorts by an aggregate.", fix="Give it an alias in agg, and use that."
        )
    return block, item


def _takes_aggregate(node: Any, rows: Rows, aliases: Iterable[str], translation: "Translation") -> bool:
    """Apart from those that the aliases stand for."""
    scope = replace(translation.scope(rows), aliases=dict.fromkeys(aliases, "NULL"))
    return trees.has_aggregate(expressions.sql_of(node, scope))


def _at_position(node: Any, rows: Rows) -> Item | None:
    """Spark takes a constant integer for the number of a column."""
    is_number = isinstance(node, LiteralExpression) and type(node._value) is int and 0 < node._value <= len(rows.known)
    return Item.of(rows.known[node._value - 1]) if is_number else None


def limited(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    clause = f"LIMIT {int(plan.limit)}" if isinstance(plan, spark.Limit) else f"OFFSET {int(plan.offset)}"
    return rows.then(rows.block.ended(translation.placed(f"{rows.order_by} {clause}".strip())))


def sampled(plan: Any, translation: "Translation") -> Rows:
    if plan.with_replacement or plan.deterministic_order or not is_drawn_seed(plan.seed):
        raise unsupported(
            "randomSplit, or a sample with a seed or with replacement",
            'Filter by a hash of a key, as in pmod(xxhash64("id"), lit(100)) < 10.',
        )
    rows = translation.rows_of(plan._child)
    return rows.then(rows.block.filtered(translation.placed(f"(rand() < {float(plan.upper_bound)!r}D)")))


def deduplicated(plan: Any, translation: "Translation") -> Rows:
    if plan.within_watermark:
        raise unsupported("dropDuplicatesWithinWatermark", "Use dropDuplicates, which remembers each key for good.")
    rows = translation.rows_of(plan._child)
    if plan.all_columns_as_keys:
        return distinct(rows, translation)
    scope = translation.scope(rows)
    keys = [
        sql
        for name in plan.column_names
        for sql in [one.sql for one in rows.fields if one.is_named(name)] or [scope.column([name]).sql]
    ]
    window = f"PARTITION BY {', '.join(keys)} " if keys else ""
    clause = f"QUALIFY row_number() OVER ({window}{rows.order_by or 'ORDER BY NULL'}) = 1"
    return replace(rows.then(rows.block.ended(translation.placed(clause))), order=())


def distinct(rows: Rows, translation: "Translation") -> Rows:
    return rows.read_from(rows.with_unique_names().query(translation.placed("SELECT DISTINCT")))
