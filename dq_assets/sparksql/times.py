"""Spark's date and time functions, where DuckDB's would give another answer."""

import re

from sqlglot import exp

from dq_assets.sparksql.casting import INSTANTS, TIMES, T, cast, is_text
from dq_assets.sparksql.functions import signature_of
from dq_assets.sparksql.parsing import Subject
from dq_assets.sparksql.templates import duckdb, typed
from dq_assets.sparksql.time_patterns import PatternError, reader, writer

_UNITS = {"DD": "DAY", "MM": "MONTH", "MON": "MONTH", "YY": "YEAR", "YYYY": "YEAR"}
_DATE_UNITS = ("WEEK", "MONTH", "QUARTER", "YEAR")
_CLOCK_UNITS = ("MICROSECOND", "MILLISECOND", "SECOND", "MINUTE", "HOUR", "DAY")
_WHOLE_DAYS = ("DAY", "WEEK", "MONTH", "YEAR")
_MONTHS_IN = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_PARTS = {
    **dict.fromkeys(("DAYOFWEEK", "DOW"), "isodow(x) % 7 + 1"),
    **dict.fromkeys(("DAYOFWEEK_ISO", "DOW_ISO"), "isodow(x)"),
    **dict.fromkeys(("S", "SEC", "SECS", "SECOND", "SECONDS"), "CAST(microsecond(x) AS DECIMAL(8, 0)) * 0.000001"),
}
_SECONDS = "epoch_us(x) // 1000000"


def rewrite_time(node: exp.Expr, subject: Subject) -> exp.Expr:
    if signature := signature_of(node):
        try:
            return _with_pattern(node, signature.gives)
        except PatternError as error:
            what = f'has "{error}"' if str(error) else "is not a literal"
            raise subject.error(
                f"uses a date pattern that {what}. Write it with y, M, d, D, E, H, h, m, s, S, a, punctuation and "
                "quoted text, or cast ISO 8601 text with no pattern.",
                node,
            ) from None
    if isinstance(node, exp.TsOrDsToDate) and is_text(node.this):
        return cast(node.this, "DATE")
    if isinstance(node, exp.FromTimeZone | exp.AtTimeZone):
        return _in_zone(node)
    if isinstance(node, exp.Extract) and node.expression.is_type(*INSTANTS):
        # The wall time in the project's zone, which is what Spark reads the part from.
        node.set("expression", duckdb("CAST(x AS TIMESTAMP)", x=node.expression))
    if isinstance(node, exp.Extract) and node.name.upper() in _PARTS:
        return duckdb(_PARTS[node.name.upper()], x=node.expression)
    if isinstance(node, exp.DayOfWeek):
        return duckdb(_PARTS["DOW"], x=node.this)
    if isinstance(node, exp.TimestampDiff):
        return _whole_units_between(node, subject)
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc):
        return _truncated(node, subject)
    if isinstance(node, exp.TimestampFromParts | exp.TimestampAdd):
        return duckdb("CAST(x AS TIMESTAMPTZ)", x=node)
    if isinstance(node, exp.TsOrDsAdd | exp.AddMonths) or _shifts_a_date(node):
        return duckdb("CAST(x AS DATE)", x=node)
    if isinstance(node, exp.Sub) and node.this.is_type(*INSTANTS) and node.expression.is_type(*INSTANTS):
        # Spark subtracts the wall times, so a change of the clocks does not count.
        between = duckdb("CAST(x AS TIMESTAMP) - CAST(y AS TIMESTAMP)", x=node.this, y=node.expression)
        return typed(between, "INTERVAL")
    if isinstance(node, exp.Sub) and _is_days_beside_an_interval(node):
        return duckdb("to_days(CAST(x AS INT))", x=node)
    return node


def _shifts_a_date(node: exp.Expr) -> bool:
    if not isinstance(node, exp.Add | exp.Sub) or not isinstance(node.expression, exp.Interval):
        return False
    return node.this.is_type(T.DATE) and node.expression.text("unit").upper().rstrip("S") in _WHOLE_DAYS


def _is_days_beside_an_interval(difference: exp.Sub) -> bool:
    """Between two dates Spark has an interval, and DuckDB a number."""
    user = difference.parent
    while isinstance(user, exp.Paren):
        user = user.parent
    are_dates = difference.this.is_type(T.DATE) and difference.expression.is_type(T.DATE)
    return are_dates and isinstance(user, exp.Predicate) and bool(user.find(exp.Interval))


def _in_zone(node: exp.Expr) -> exp.Expr:
    value, zone = cast(node.this, "TIMESTAMPTZ"), node.args["zone"]
    is_to_utc = isinstance(node, exp.FromTimeZone)
    if zone.is_string and (offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?", zone.name)):
        minutes = int(f"{offset[1]}1") * (int(offset[2]) * 60 + int(offset[3] or 0))
        return duckdb(f"x + to_minutes({-minutes if is_to_utc else minutes})", x=value)
    return duckdb(
        "timezone(z, timezone('UTC', x))" if is_to_utc else "timezone('UTC', timezone(z, x))", x=value, z=zone
    )


def _unit(node: exp.Expr, known: tuple[str, ...], subject: Subject) -> str:
    unit = _UNITS.get(written := node.text("unit").upper(), written)
    if unit not in known:
        raise subject.error(f'uses the unit "{written}", which Spark lacks there. Use {", ".join(known)}.', node)
    return unit


def _truncated(node: exp.Expr, subject: Subject) -> exp.Expr:
    if isinstance(node, exp.DateTrunc):
        return duckdb(f"CAST(date_trunc('{_unit(node, _DATE_UNITS, subject)}', x) AS DATE)", x=node.this)
    unit = _unit(node, (*_CLOCK_UNITS, *_DATE_UNITS), subject)
    value = cast(node.this, "TIMESTAMPTZ")
    if unit in (*_DATE_UNITS, "DAY"):
        return duckdb(f"date_trunc('{unit}', x)", x=value)
    # In an hour that the clocks repeat, DuckDB would move to its second passing.
    spare = f"epoch_us(CAST(x AS TIMESTAMP)) - epoch_us(date_trunc('{unit}', CAST(x AS TIMESTAMP)))"
    return duckdb(f"make_timestamptz(epoch_us(x) - ({spare}))", x=value)


def _whole_units_between(node: exp.Expr, subject: Subject) -> exp.Expr:
    """DuckDB's date_diff counts the boundaries crossed."""
    unit = _unit(node, (*_CLOCK_UNITS, *_DATE_UNITS), subject)
    start, end = (duckdb("CAST(x AS TIMESTAMP)", x=side) for side in (node.expression, node.this))
    if unit not in _MONTHS_IN:
        return duckdb(f"date_sub('{unit}', x, y)", x=start, y=end)
    # No month has 32 days, so this is in order of month and then of the time into it.
    place = "((year({0}) * 12 + month({0})) * 2764800000000 + epoch_us({0}) - epoch_us(date_trunc('month', {0})))"
    return duckdb(f"({place.format('y')} - {place.format('x')}) // {2764800000000 * _MONTHS_IN[unit]}", x=start, y=end)


def _with_pattern(call: exp.Expr, gives: str) -> exp.Expr:
    name = call.name.lower()
    value, *given = call.expressions or [typed(exp.CurrentTimestamp(), "TIMESTAMPTZ")]
    if given and not (given[0].is_string or isinstance(given[0], exp.RawString)):
        raise PatternError
    pattern = given[0].name if given else "yyyy-MM-dd HH:mm:ss"
    if gives == "STRING":
        instant = "to_timestamp(x)" if name == "from_unixtime" else "x"
        return duckdb(writer(pattern), x=duckdb(f"CAST({instant} AS TIMESTAMP)", x=value))
    lenient = name.startswith("try_")
    if (given or gives == "BIGINT") and not value.is_type(*TIMES):
        value = duckdb(reader(pattern, lenient), x=cast(value, "TEXT"))
    result = cast(value, "DATE" if gives == "DATE" else "TIMESTAMPTZ", lenient)
    return duckdb(_SECONDS, x=result) if gives == "BIGINT" else result
