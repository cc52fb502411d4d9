"""Joins, by a condition or by the names of columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyspark.sql.connect import plan as spark
from pyspark.sql.connect.proto import Join

from dq_assets.sql.dataframes import expressions
from dq_assets.sql.dataframes.blocks import Block, Source
from dq_assets.sql.dataframes.rows import Field, Rows
from dq_assets.sql.dataframes.scopes import Item
from dq_assets.sql.dataframes.steps import projections

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation

_WORDS = {
    **{Join.JOIN_TYPE_INNER: "JOIN", Join.JOIN_TYPE_CROSS: "JOIN", Join.JOIN_TYPE_FULL_OUTER: "FULL JOIN"},
    **{Join.JOIN_TYPE_LEFT_OUTER: "LEFT JOIN", Join.JOIN_TYPE_RIGHT_OUTER: "RIGHT JOIN"},
    **{Join.JOIN_TYPE_LEFT_SEMI: "LEFT SEMI JOIN", Join.JOIN_TYPE_LEFT_ANTI: "LEFT ANTI JOIN"},
}


def joined(plan: Any, translation: "Translation") -> Rows:
    left, words = translation.rows_of(plan.left), _WORDS[plan.how]
    other: Source | Block
    if isinstance(plan, spark.LateralJoin):
        right, other = _lateral(translation.within(translation.scope(left), plan.right))
    else:
        right = translation.rows_of(plan.right)
        other = right.block
    on = plan.on if isinstance(plan.on, list) else [] if plan.on is None else [plan.on]
    both = Rows(
        left.block.joined(other, "JOIN", "TRUE", None),
        [*left.fields, *right.fields],
        [*left.hidden, *right.hidden],
        inputs=[left, right],
    )
    pairs = [(_key(left, name, translation), _key(right, name, translation)) for name in on if isinstance(name, str)]
    tests = [f"{ours.sql} = {theirs.sql}" for ours, theirs in pairs]
    tests += [expressions.sql_of(one._expr, translation.scope(both)) for one in on if not isinstance(one, str)]
    if words == "JOIN" and not tests:
        block = left.block.joined(other, "CROSS JOIN", "", translation.line)
    else:
        block = left.block.joined(other, words, " AND ".join(tests) or "TRUE", translation.line)
    rows = replace(both, block=block)
    if "SEMI" in words or "ANTI" in words:
        rows = replace(rows, fields=left.fields, hidden=left.hidden)
    return _with_keys_first(rows, pairs, words, translation) if pairs else rows


def _lateral(rows: Rows) -> tuple[Rows, Source]:
    read = rows.read_from(query := rows.with_unique_names().query())
    source = read.block.parts[0].source
    assert isinstance(source, Source)
    source.sql, source.clauses = f"LATERAL (\n{query}\n)", ()
    return replace(read, plan_id=rows.plan_id), source


def _key(rows: Rows, name: str, translation: "Translation") -> Item:
    item = translation.scope(rows).column([name])
    own = (one for one in rows.fields if item.field and one.identity is item.field.identity and not one.unknown)
    return Item.of(field) if (field := next(own, None)) else item


def _with_keys_first(rows: Rows, pairs: Sequence[tuple[Item, Item]], words: str, translation: "Translation") -> Rows:
    """Each key comes once. Either side's own can still be named with its DataFrame or its alias."""
    block, keys = rows.block, list[Field]()
    for ours, theirs in pairs:
        either = Item(f"coalesce({ours.sql}, {theirs.sql})", ours.names)
        block, key = projections.computed(
            block, {"FULL JOIN": either, "RIGHT JOIN": theirs}.get(words, ours), translation
        )
        keys.append(key)
    own = [item.field for pair in pairs for item in pair if item.field]
    others = [one for one in rows.fields if not any(one.slot == key.slot and one.is_named(key.name) for key in own)]
    sides = [] if "SEMI" in words or "ANTI" in words else [replace(one, needs_table=True) for one in own]
    return replace(rows, block=block, fields=[*keys, *others], hidden=[*sides, *rows.hidden])
