"""Spark's date and time functions, where DuckDB's would give another answer."""

import re

from sqlglot import exp

from dq_assets.sparksql.casting import TIMES, T, cast, is_text
from dq_assets.sparksql.parsing import Subject
from dq_assets.sparksql.templates import duckdb

_PARSE = (exp.StrToTime, exp.StrToDate, exp.TsOrDsToDate)
_UNITS = {"DD": "DAY", "MM": "MONTH", "MON": "MONTH", "YY": "YEAR", "YYYY": "YEAR"}
_WHOLE_DAYS = ("DAY", "WEEK", "MONTH", "YEAR")


def rewrite_time(node: exp.Expr, subject: Subject) -> exp.Expr:
    if isinstance(node, exp.StrToUnix) and node.this.is_type(*TIMES):
        return duckdb("CAST(floor(epoch(x)) AS BIGINT)", x=cast(node.this, "TIMESTAMPTZ"))
    if isinstance(node, (*_PARSE, exp.StrToUnix, exp.TimeToStr, exp.UnixToStr)) and node.args.get("format"):
        return _with_pattern(node, subject)
    if isinstance(node, exp.TsOrDsToDate | exp.TimeStrToTime) and is_text(node.this):
        return cast(node.this, "DATE" if isinstance(node, exp.TsOrDsToDate) else "TIMESTAMPTZ")
    if isinstance(node, exp.FromTimeZone):
        return duckdb("timezone(z, timezone('UTC', x))", x=cast(node.this, "TIMESTAMPTZ"), z=node.args["zone"])
    if isinstance(node, exp.AtTimeZone):
        return duckdb("timezone('UTC', timezone(z, x))", x=cast(node.this, "TIMESTAMPTZ"), z=node.args["zone"])
    if isinstance(node, exp.Extract) and node.expression.is_type(T.TIMESTAMPTZ, T.TIMESTAMPLTZ):
        # The wall time in the project's zone, which is what Spark reads the part from.
        node.set("expression", duckdb("CAST(x AS TIMESTAMP)", x=node.expression))
    if isinstance(node, exp.DayOfWeek):
        return duckdb("isodow(x) % 7 + 1", x=node.this)
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and (unit := _UNITS.get(node.text("unit").upper())):
        node.set("unit", exp.Literal.string(unit))
    if isinstance(node, exp.TsOrDsAdd | exp.AddMonths | exp.DateTrunc) or _shifts_a_date(node):
        return cast(node, "DATE")
    return node


def _shifts_a_date(node: exp.Expr) -> bool:
    if not isinstance(node, exp.Add | exp.Sub) or not isinstance(node.expression, exp.Interval):
        return False
    return node.this.is_type(T.DATE) and node.expression.text("unit").upper().rstrip("S") in _WHOLE_DAYS


def _with_pattern(node: exp.Expr, subject: Subject) -> exp.Expr:
    """sqlglot has turned the letters that it knows into strftime's, and left the rest as they were."""
    given = node.args["format"]
    pattern = re.sub(r"'([T ])'", r"\1", given.name)
    unknown = re.search(r"[A-SU-Za-z']+", re.sub(r"%-?[A-Za-z](strict|_[a-z]+)?", "", pattern).replace("'Z'", ""))
    if not given.is_string or unknown:
        what = f'has "{unknown[0]}"' if unknown and given.is_string else "is not a literal"
        raise subject.error(
            f"uses a date pattern that {what}. Write it with y, M, d, E, H, h, m, s, S, a and punctuation, "
            "or cast ISO 8601 text with no pattern."
        )
    node.set("format", exp.Literal.string(pattern.replace("'Z'", "Z")))
    if node.args.get("safe"):
        node.set("safe", False)
    if isinstance(node, exp.StrToUnix):
        return cast(node, "BIGINT")
    if not isinstance(node, _PARSE) or not is_text(node.this):
        return node
    kind = "TIMESTAMPTZ" if isinstance(node, exp.StrToTime) else "DATE"
    parsed = cast(node, kind)
    if "%y" in pattern:
        return cast(duckdb("CASE WHEN year(r) < 2000 THEN r + INTERVAL 100 YEAR ELSE r END", r=parsed), kind)
    # DuckDB would take "24" for the year 24.
    return duckdb(f"CASE WHEN year(r) >= 1000 THEN r ELSE CAST('the text ' || x AS {kind}) END", r=parsed, x=node.this)
