"""The window that follows OVER."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from sqlglot import exp

from dq_assets.sql.analysis import expressions
from dq_assets.sql.analysis.scopes import Scope, only_with, shown_sql
from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.aggregates.primitives import Frame, held, unsigned_zero
from dq_assets.sql.functions.calls import labelled
from dq_assets.sql.functions.entries import call, spark
from dq_assets.sql.typed.coercion import as_double
from dq_assets.sql.typed.constants import constant
from dq_assets.sql.typed.constructors import case, checked, either, field, literal, once, sql, string, struct
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    DATE,
    DAY_TIME,
    DAYS,
    INT,
    MOST_DIGITS,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    Type,
    as_decimal,
    decimal,
)
from dq_assets.sql.typed.ordering import grouping_keys, sort_key
from dq_assets.sql.typed.values import HAS_WINDOW, Aggregate, Over, Value

_DAY = 86_400_000_000
_PLACES = {"UNBOUNDED PRECEDING": -math.inf, "CURRENT ROW": 0, "UNBOUNDED FOLLOWING": math.inf}
_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_SLIDE_ON_SAIL = {"count", "sum", "avg", "min", "max", "first", "last", "nth_value", "collect_list"}
_SKIP_NULLS = {"count", "sum", "avg", "min", "max", "bool_and", "bool_or", "covar_pop", "quantile_disc"}


@dataclass(frozen=True)
class Window:
    partition: Sequence[Value]
    order: Sequence[Value]
    directions: tuple[str, ...]
    bounds: str
    """The SQL of its frame."""
    frame: Frame

    def over(self, function: Aggregate, dtype: Type, args: Sequence[Value]) -> Value:
        name = function.duckdb.partition("(")[0]
        if name.endswith("_value") and function.distinct:
            raise Invalid("has DISTINCT in a window, which Spark does not allow. Use a subquery.")
        skips_nulls = name in _SKIP_NULLS or "IGNORE NULLS" in function.duckdb or name == "nth_value"
        if function.has_filter and skips_nulls:
            # Sail has no FILTER in a window, and DuckDB has none for these that take a row's value.
            kept = [case(args[-1], arg) if arg == args[0] else arg for arg in args[:-1]]
            function, args = replace(function, has_filter=False), kept
        elif function.has_filter and name.endswith("_value"):
            skipping, boxed = (
                replace(function, duckdb=f"{name}(a IGNORE NULLS)", cluster=None),
                struct([("v", args[0])]),
            )
            return field(self.over(skipping, boxed.type, [boxed, args[-1]]), 0)
        if function.has_filter or function.distinct or function.order:
            function = replace(function, cluster=None, label="FILTER, DISTINCT or WITHIN GROUP in a window")
        elif any(key.type.is_nested for key in [*self.order, *args[1:]]):
            function = replace(function, cluster=None, label="an array or a struct as a key in a window")
        elif self.frame == Frame.SLIDING and (function.cluster or "").partition("(")[0] not in _SLIDE_ON_SAIL:
            function = replace(function, cluster=None, label=f"{function.label} over a frame that slides")
        op = Over(function, len(self.partition), self.directions, self.bounds)
        return Value(op, dtype, [*args, *self.partition, *self.order])


def direction(key: exp.Expr) -> str:
    only_with(key, "this", "desc", "nulls_first")
    return f"{'DESC' if key.args.get('desc') else 'ASC'} NULLS {'FIRST' if key.args.get('nulls_first') else 'LAST'}"


def has_window(values: Iterable[Value]) -> bool:
    return any(isinstance(part.op, Over) for value in values if value.traits & HAS_WINDOW for part in value.walk())


def window_of(node: exp.Expr, scope: Scope, takes_frame: bool) -> Window:
    parts = _clauses(node, scope)
    grouped = (key for one in parts.get("partition_by", ()) for key in grouping_keys(expressions.value_of(one, scope)))
    keys = parts["order"].expressions if "order" in parts else []
    order, bounds = [expressions.value_of(key.this, scope) for key in keys], ""
    frame = Frame.GROWING if keys else Frame.WHOLE
    if "spec" in parts:
        bounds, order = _frame(parts["spec"], order, any(key.args.get("desc") for key in keys), scope)
        is_whole = bounds.endswith("UNBOUNDED FOLLOWING")
        frame = Frame.SLIDING if "UNBOUNDED PRECEDING" not in bounds else Frame.WHOLE if is_whole else Frame.GROWING
    if not takes_frame:
        if bounds not in ("", _SO_FAR):
            raise Invalid(f"has the frame {shown_sql(parts['spec'])} for a function that takes none. Remove it.")
        bounds, frame = "", Frame.GROWING
    order = [unsigned_zero(labelled(sort_key(value), "that kind of key in a window")) for value in order]
    return Window(list(map(unsigned_zero, grouped)), order, tuple(map(direction, keys)), bounds, frame)


def _clauses(node: exp.Expr, scope: Scope) -> dict[str, exp.Expr]:
    """Its own, and those of the windows that it names."""
    parts, seen = dict[str, exp.Expr](), set[str]()
    while True:
        only_with(node, "this", "partition_by", "order", "spec", "alias", "over")
        parts = {key: given for key, given in node.args.items() if given} | parts
        if not (name := node.alias.lower()):
            return parts
        if name not in scope.windows or name in seen:
            raise Invalid(f'uses the window "{node.alias}", which it does not define. Add it in a WINDOW clause.')
        node, seen = scope.windows[name], seen | {name}


def _frame(spec: exp.Expr, order: list[Value], is_descending: bool, scope: Scope) -> tuple[str, list[Value]]:
    """Its SQL, and the keys to order by."""
    only_with(spec, "kind", "start", "start_side", "end", "end_side")
    if (kind := str(spec.args["kind"]).upper()) not in ("ROWS", "RANGE"):
        raise Unsupported(f"a frame of {kind}")
    ends = [(spec.args.get(key) or "CURRENT ROW", spec.args.get(f"{key}_side") or "") for key in ("start", "end")]
    distances = [expressions.value_of(given, scope) for given, _ in ends if isinstance(given, exp.Expr)]
    unit = ""
    if kind == "ROWS":
        if not all(one.type.is_integer for one in distances):
            raise Invalid(f"has the frame {shown_sql(spec)}, which counts rows. Give it whole numbers.")
    elif (distances and len(order) != 1) or (not order and any(given != "UNBOUNDED" for given, _ in ends)):
        raise Invalid(f"has the frame {shown_sql(spec)}, which needs one key in ORDER BY. Add that, or use ROWS.")
    elif distances:
        key, distances, unit = _on_a_line(order[0], distances)
        order = [_in_utc_on_a_cluster(key) if unit and key.type == TIMESTAMP else key]
    bounds, places, waiting = [], list[float | Decimal](), iter(distances)
    for given, side in ends:
        if isinstance(given, exp.Expr):
            place = _number(next(waiting)) * (-1 if side.upper() == "PRECEDING" else 1)
            if unit == "DAY" and (place < 0) != is_descending:
                order = [_taken_back_alike(order[0], abs(int(place)))]
            way = "PRECEDING" if place < 0 else "FOLLOWING"
            bounds.append(f"{_distance(abs(place), unit)} {way}" if place else "CURRENT ROW")
            places.append(place)
        else:
            bounds.append(f"{given} {side}".strip().upper())
            places.append(_PLACES[bounds[-1]])
    if places[0] == math.inf or places[1] == -math.inf or places[0] > places[1]:
        raise Invalid(f"has the frame {shown_sql(spec)}, which ends before it starts. Swap its bounds.")
    # Sail needs keys even for a RANGE that has every row.
    kind = "ROWS" if places == [-math.inf, math.inf] else kind
    return f"{kind} BETWEEN {bounds[0]} AND {bounds[1]}", order


def _number(distance: Value) -> Decimal:
    number = constant(held(distance), "a bound of a frame")
    if not isinstance(number, int | float | Decimal) or not math.isfinite(number):
        raise Invalid("has a frame with a bound that is no number. Give it one, or write UNBOUNDED.")
    return Decimal(str(number))


def _distance(size: Decimal, unit: str) -> str:
    if unit != "DAY":
        return f"INTERVAL '{size}' {unit}" if unit else format(size, "f")
    days, micros = divmod(size, _DAY)
    return f"INTERVAL '{days} days {micros} microseconds'" if micros else f"INTERVAL '{days}' DAY"


def _in_utc_on_a_cluster(time: Value) -> Value:
    """Sail counts a frame's days and months in UTC."""
    problem = string('a RANGE frame of days or months needs UTC on a cluster. Give the table engine="duckdb"')
    return either(time, checked(time, case(spark("current_timezone() <> 'UTC'"), problem)))


def _taken_back_alike(time: Value, distance: int) -> Value:
    """Spark goes back by the days and then by the hours, and DuckDB the other way round."""
    days, rest = (literal(part, DAY_TIME) for part in (distance - distance % _DAY, distance % _DAY))
    if not distance % _DAY or distance < _DAY:
        return time
    problem = string("a RANGE frame of days and hours crosses a change of the clocks. Use whole days, or unix_seconds")
    return once(lambda x: checked(x, case(spark("a - b - c <> a - c - b", x, days, rest), problem)), time)


def _on_a_line(key: Value, distances: Sequence[Value]) -> tuple[Value, list[Value], str]:
    """The key of a RANGE frame, its distances, and their unit if the engine must count by the calendar."""
    kinds = {one.type.kind for one in distances}
    if key.type == STRING and key.is_untyped:
        key = as_double(key) if all(one.type.is_number for one in distances) else cast(key, TIMESTAMP)
    dtype = key.type
    if dtype.is_number and all(one.type.is_number or one.type == STRING for one in distances):
        # An engine would raise or wrap around where a bound is beyond the key's type.
        own = as_decimal(dtype)
        is_short = dtype.is_integer and dtype != BIGINT
        wide = BIGINT if is_short else decimal(min(own.precision + 1, MOST_DIGITS), own.scale)
        return key if dtype.is_float else cast(key, wide), [cast(one, dtype) for one in distances], ""
    if dtype == DATE and all(one.type.is_integer or one.type == DAYS for one in distances):
        return cast(call("unix_date", key), BIGINT), [cast(one, INT) for one in distances], ""
    if dtype.is_datetime and kinds == {"YEAR_MONTH"}:
        return cast(key, TIMESTAMP_NTZ) if dtype == DATE else key, list(distances), "MONTH"
    if dtype.is_datetime and kinds == {"DAY_TIME"}:
        # Spark counts whole days by the clock on the wall.
        if dtype == TIMESTAMP and any(abs(_number(one)) >= _DAY for one in distances):
            return key, list(distances), "DAY"
        micros = sql(BIGINT, "epoch_us(a)", key, cluster="unix_micros(a)" if dtype == TIMESTAMP else None)
        return micros, list(distances), ""
    if kinds == {dtype.kind} and dtype.kind in ("DAY_TIME", "YEAR_MONTH"):
        return cast(held(key), BIGINT), list(distances), ""
    raise Unsupported(f"a RANGE frame of {distances[0].type} over {dtype}", "Order by a number, a date or a time.")
