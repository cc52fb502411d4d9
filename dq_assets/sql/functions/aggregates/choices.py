"""Aggregates that give one of the values: the least, the greatest, the first, the last and the most frequent."""

from collections.abc import Sequence
from functools import partial

from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.aggregates.primitives import ASCENDING, Frame, Key, aggregate_of
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.lineage.untyped_text import whole_if
from dq_assets.sql.typed.constructors import SAME, aggregate, either, not_null
from dq_assets.sql.typed.datatypes import array_of
from dq_assets.sql.typed.ordering import sort_key, verify_orderable
from dq_assets.sql.typed.values import Value

CHOICES = Family("aggregate")
_MOST_CHOSEN = 100_000


def extreme(name: str, value: Value, frame: Frame = Frame.GROUP, distinct: bool = False) -> Value:
    """The name is min or max."""
    if sort_key(value) is not value:
        return _extreme_by(name, value, value)
    found = aggregate(value.type, f"{name}(a)", value, cluster=SAME)
    if value.type.is_float and frame == Frame.GROUP:
        # By groups, Sail's min and max lose their way at a NaN or an infinity.
        found = either(found, _extreme_by(name, value, value))
    return whole_if(found, value)


def _extreme_by(name: str, value: Value, key: Value, distinct: bool = False) -> Value:
    return aggregate(value.type, f"arg_{name}_null(a, b)", value, sort_key(key), cluster=f"{name}_by(a, b)")


def _extremes_by(name: str, value: Value, key: Value, count: int | None) -> Value:
    if count is None or not 1 <= count <= _MOST_CHOSEN:
        raise Invalid(f"asks {name}_by for {count} values. Give it a number from 1 to {_MOST_CHOSEN:,}.")
    template = f"arg_{name}_nulls_last(a, b, {count})"
    return aggregate_of(array_of(value.type), template, value, sort_key(key), cluster=None, where=not_null(key))


for _name in ("min", "max"):
    CHOICES.built(f"{_name}(ANY)", traits="frame distinct")(partial(extreme, _name))
    CHOICES.built(f"{_name}_by(ANY, ANY)", traits="distinct")(partial(_extreme_by, _name))
    CHOICES.built(f"{_name}_by(ANY, ANY, const INT)")(partial(_extremes_by, _name))


def _at_an_end(
    name: str, value: Value, skips: bool, ignore_nulls: bool = False, frame: Frame = Frame.GROUP, distinct: bool = False
) -> Value:
    """The name is first or last."""
    skips = skips or ignore_nulls
    cluster = f"{name}(a, true)" if skips else f"{name}(a)"
    if frame != Frame.GROUP:
        found = aggregate(value.type, f"{name}_value(a{' IGNORE NULLS' if skips else ''})", value, cluster=cluster)
    else:
        found = aggregate_of(value.type, f"{name}(a)", value, cluster=cluster, where=not_null(value) if skips else None)
    return whole_if(found, value)


for _names in ("first first_value any_value", "last last_value"):
    CHOICES.built(f"{_names}(ANY, const BOOLEAN = false)", traits="ignore_nulls frame distinct")(
        partial(_at_an_end, _names.split()[0])
    )


@CHOICES.built("mode(ANY, const BOOLEAN = false)")
def _mode(value: Value, is_least: bool, way: str = ASCENDING) -> Value:
    """Of values that are as frequent, DuckDB gives the one that it met first."""
    verify_orderable(value, "takes the mode of")
    order = [(sort_key(value), way)] if is_least else []
    return aggregate_of(value.type, "mode(a)", value, cluster=None, order=order)


@CHOICES.built("mode()", traits="within")
def _mode_within(within: Sequence[Key] = ()) -> Value:
    value, way = only_key(within, "mode()")
    return _mode(value, True, way)


def only_key(within: Sequence[Key], call: str) -> Key:
    if len(within) != 1:
        raise Invalid(f"has {call} without one key to order by. Write {call} WITHIN GROUP (ORDER BY column).")
    return within[0]
