"""Dates and times. Sail counts some in nanoseconds, which end in 2262, and takes a day for 24 hours."""

from sqlglot import exp

from dq_assets.sparksql.casting import INSTANTS, T
from dq_assets.sparksql.native.pieces import Piece, Write
from dq_assets.sparksql.native.porting import NotPortable

_UNITS = {"DD": "DAY", "MM": "MONTH", "MON": "MONTH", "YY": "YEAR", "YYYY": "YEAR"}
_MICROS = {"MICROSECOND": 1, "MILLISECOND": 10**3, "SECOND": 10**6, "MINUTE": 60 * 10**6}
_WHOLE_DAYS = ("DAY", "WEEK", "MONTH", "YEAR")
_PARTS = {name: name.lower() for name in ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE")}
_PARTS |= {"DOW": "dayofweek", "DAYOFWEEK": "dayofweek", "DOY": "dayofyear", "WEEK": "weekofyear"}


def time_piece(node: exp.Expr, write: Write) -> Piece | None:
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc):
        unit, x = _UNITS.get(written := node.text("unit").upper(), written), write(node.this)
        if isinstance(node, exp.DateTrunc):
            return Piece(_first_day(f"CAST({x} AS DATE)", unit))
        return Piece(_first_instant(f"CAST({x} AS TIMESTAMP)", unit))
    if isinstance(node, exp.Extract):
        if (function := _PARTS.get(node.name.upper())) is None:
            raise NotPortable(f"the part {node.name.upper()} of a time")
        return Piece(f"{function}({write(node.expression)})")
    if isinstance(node, exp.Anonymous) and node.name.lower() == "weekday":
        return Piece(_weekday(write(node.expressions[0])))
    if isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval):
        return _shifted(node, write)
    if isinstance(node, exp.Sub) and node.this.is_type(T.DATE, *INSTANTS) and not node.expression.is_type(T.INT):
        raise NotPortable("the difference of two times, for which there is datediff")
    return None


def wall_time(instant: str) -> str:
    """As text, in the session's zone."""
    return _as_text(in_zone(instant))


def in_zone(instant: str) -> str:
    """In Sail a time has a zone of its own, such as that of its file, until it is cast."""
    return f"CAST({instant} AS TIMESTAMP)"


def _as_text(time: str) -> str:
    return f"date_format({time}, 'yyyy-MM-dd HH:mm:ss.SSSSSS')"


def _shifted(node: exp.Expr, write: Write) -> Piece:
    x, by = write(node.this), f"{'+' if isinstance(node, exp.Add) else '-'} {write(node.expression)}"
    if node.expression.text("unit").upper().rstrip("S") not in _WHOLE_DAYS:
        return Piece(f"(CAST({x} AS TIMESTAMP) {by})")
    if node.this.is_type(T.DATE):
        return Piece(f"CAST(({x}) {by} AS DATE)")
    return Piece(f"CAST({_as_text(f'CAST({wall_time(x)} AS TIMESTAMP_NTZ) {by}')} AS TIMESTAMP)")


def _weekday(day: str) -> str:
    return f"((dayofweek({day}) + 5) % 7)"


def _first_day(day: str, unit: str) -> str:
    if unit in ("DAY", "WEEK"):
        return day if unit == "DAY" else f"date_sub({day}, {_weekday(day)})"
    month = {"MONTH": f"month({day})", "QUARTER": f"quarter({day}) * 3 - 2", "YEAR": "1"}[unit]
    return f"make_date(year({day}), {month}, 1)"


def _first_instant(instant: str, unit: str) -> str:
    if unit not in (*_MICROS, "HOUR"):
        return f"CAST({_first_day(f'CAST({instant} AS DATE)', unit)} AS TIMESTAMP)"
    micros, minute = f"unix_micros({instant})", _MICROS["MINUTE"]
    spare = f"pmod({micros}, {_MICROS.get(unit, minute)})" + f" + minute({instant}) * {minute}L" * (unit == "HOUR")
    return in_zone(f"timestamp_micros({micros} - ({spare}))")
