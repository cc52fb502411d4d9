"""The window that follows OVER."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from sqlglot import exp

from dq_assets.sparksql.analysis import expressions
from dq_assets.sparksql.analysis.scopes import Scope, only_with, shown_sql
from dq_assets.sparksql.building import retyped, sql
from dq_assets.sparksql.casts import cast
from dq_assets.sparksql.constants import constant
from dq_assets.sparksql.datatypes import BIGINT, DATE, INT, TIMESTAMP_NTZ, Type, as_decimal, decimal, held_as
from dq_assets.sparksql.functions.calls import labelled
from dq_assets.sparksql.functions.entries import spark
from dq_assets.sparksql.ordering import grouping_keys, sort_key
from dq_assets.sparksql.problems import Invalid, Unsupported
from dq_assets.sparksql.values import HAS_WINDOW, Aggregate, Over, Value

Windowed = Callable[[Aggregate, Type, Sequence[Value]], Value]


def direction(key: exp.Expr) -> str:
    only_with(key, "this", "desc", "nulls_first")
    return f"{'DESC' if key.args.get('desc') else 'ASC'} NULLS {'FIRST' if key.args.get('nulls_first') else 'LAST'}"


def has_window(values: Iterable[Value]) -> bool:
    return any(isinstance(part.op, Over) for value in values if value.traits & HAS_WINDOW for part in value.walk())


def window_of(node: exp.Expr, scope: Scope, takes_frame: bool) -> Windowed:
    parts, seen = dict[str, object](), set[str]()
    while True:
        only_with(node, "this", "partition_by", "order", "spec", "alias", "over")
        parts = {key: given for key, given in node.args.items() if given} | parts
        if not (name := node.alias.lower()):
            break
        if name not in scope.windows or name in seen:
            raise Invalid(f'uses the window "{node.alias}", which it does not define. Add it in a WINDOW clause.')
        node, seen = scope.windows[name], seen | {name}
    whole = exp.Window()
    whole.args.update(parts)
    partition = [
        key for one in whole.args.get("partition_by") or () for key in grouping_keys(expressions.value_of(one, scope))
    ]
    keys = whole.args["order"].expressions if "order" in parts else []
    order, frame = [expressions.value_of(key.this, scope) for key in keys], ""
    if "spec" in parts and takes_frame:
        frame, order = _frame(whole.args["spec"], order, scope)
    order = [labelled(sort_key(value), "that kind of key in a window") for value in order]

    def over(function: Aggregate, dtype: Type, args: Sequence[Value]) -> Value:
        if function.has_filter:
            function = replace(function, cluster=None, label="FILTER in a window")
        op = Over(function, len(partition), tuple(map(direction, keys)), frame)
        return Value(op, dtype, [*args, *partition, *order])

    return over


def _frame(spec: exp.Expr, order: list[Value], scope: Scope) -> tuple[str, list[Value]]:
    """Its SQL, and the keys to order by."""
    only_with(spec, "kind", "start", "start_side", "end", "end_side")
    kind, bounds = str(spec.args["kind"]).upper(), []
    if kind not in ("ROWS", "RANGE"):
        raise Unsupported(f"a frame of {kind}")
    keys = order
    for key in ("start", "end"):
        given, side = spec.args.get(key) or "CURRENT ROW", str(spec.args.get(f"{key}_side") or "").upper()
        if isinstance(given, exp.Expr):
            distance = expressions.value_of(given, scope)
            if kind == "RANGE":
                if len(order) != 1:
                    raise Invalid(f"has the frame {shown_sql(spec)}, which needs one key in ORDER BY. Use ROWS.")
                keys, distance = _on_a_line(order[0], distance)
            given = constant(cast(distance, INT) if kind == "ROWS" else distance, "a bound of a frame")
            if given is None:
                raise Invalid(f"has the frame {shown_sql(spec)}, with a bound that is NULL. Give it a number.")
            if str(given).startswith("-"):
                given, side = str(given)[1:], {"PRECEDING": "FOLLOWING", "FOLLOWING": "PRECEDING"}[side]
        bounds.append(f"{str(given).upper()} {side}".strip())
    return f"{kind} BETWEEN {bounds[0]} AND {bounds[1]}", keys


def _on_a_line(key: Value, distance: Value) -> tuple[list[Value], Value]:
    """The key of a RANGE frame and a distance from it, as numbers."""
    if key.type.is_number and distance.type.is_number:
        # DuckDB would raise where the bound is beyond the key's type.
        wide = decimal(38, key.type.scale) if key.type.is_decimal else key.type if key.type.is_float else BIGINT
        return [cast(key, as_decimal(BIGINT) if key.type == BIGINT else wide)], cast(distance, key.type)
    if key.type == DATE and distance.type.is_integer:
        return [spark("unix_date(a)", key)], distance
    if key.type.is_datetime and distance.type.kind == "DAY_TIME":
        micros, is_whole_days = retyped(distance, held_as(distance.type)), distance.type.names == ("DAY", "DAY")
        if key.type.kind == "TIMESTAMP" and not is_whole_days and abs(int(str(constant(micros)))) < 86_400_000_000:
            return [spark("unix_micros(a)", key)], micros
        # Spark counts days by the clock on the wall.
        return [sql(BIGINT, "epoch_us(a)", cast(key, TIMESTAMP_NTZ))], micros
    raise Unsupported(f"a RANGE frame of {distance.type} over {key.type}")
