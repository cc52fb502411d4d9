"""The steps that keep some of the rows, or put them in order."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyspark.sql.connect import plan as spark
from pyspark.sql.connect.expressions import ColumnReference, LiteralExpression

from dq_assets.sql.dataframes import expressions, trees
from dq_assets.sql.dataframes.calls import is_drawn_seed
from dq_assets.sql.dataframes.errors import FrameError, unsupported
from dq_assets.sql.dataframes.rows import Rows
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
    test = expressions.sql_of(plan.filter._expr, translation.scope(rows, reaches_back=True))
    if trees.has_aggregate(test) or trees.has_window(test):
        raise FrameError(
            "The DataFrame has an aggregate or a window in a filter.", fix="Make it a column first, and filter by that."
        )
    return rows.then(rows.block.filtered(translation.placed(test)))


def ordered(plan: Any, translation: "Translation") -> Rows:
    rows = translation.rows_of(plan._child)
    scope, block, order = translation.scope(rows, reaches_back=True), rows.block, []
    for node in (column._expr for column in plan.columns):
        item = _at_position(node._child, rows) or expressions.sort_key(node, scope)
        if not item.field and trees.has_aggregate(item.sql):
            raise FrameError("The DataFrame sorts by an aggregate.", fix="Give it an alias in agg, and sort by that.")
        block, field = projections.computed(block, item if item.field else Item(item.sql, ["_key"]), translation)
        order.append(f"{field.sql} {expressions.direction(node)}")
    return replace(rows.then(block), order=order)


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
