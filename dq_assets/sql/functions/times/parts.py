"""The parts of a date, a timestamp or an interval."""

from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.casts.intervals import seconds_in
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import NATIVE, Family, call
from dq_assets.sql.typed.constructors import case, not_null, null, once, sql
from dq_assets.sql.typed.datatypes import (
    CALENDAR,
    DATE,
    DOUBLE,
    INT,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    TINYINT,
    VOID,
    decimal,
)
from dq_assets.sql.typed.epoch_time import MICROS, MONTHS, excess, micros_of, plain, quotient, remainder
from dq_assets.sql.typed.intervals import LIMITS, SIZES, calendar_parts, fields_of
from dq_assets.sql.typed.values import Value
from dq_assets.sql.typed.zones import wall_time

PARTS = Family()
PARTS.sql("year(DATE) INT", "year(a)", NATIVE)
PARTS.sql("quarter(DATE) INT", "quarter(a)", NATIVE)
PARTS.sql("month(DATE) INT", "month(a)", NATIVE)
PARTS.sql("day dayofmonth(DATE) INT", "day(a)", NATIVE)
PARTS.sql("dayofweek(DATE) INT", "dayofweek(a) + 1", NATIVE)
PARTS.sql("weekday(DATE) INT", "isodow(a) - 1", "(dayofweek(a) + 5) % 7")
PARTS.sql("dayofyear(DATE) INT", "dayofyear(a)", NATIVE)
PARTS.sql("weekofyear(DATE) INT", "weekofyear(a)", NATIVE)
PARTS.sql("dayname(DATE) STRING", "strftime(a, '%a')", NATIVE)
PARTS.sql("monthname(DATE) STRING", "strftime(a, '%b')", NATIVE)

_FIELDS = {
    "YEAR": "Y YEARS YR YRS",
    "YEAROFWEEK": "",
    "QUARTER": "QTR",
    "MONTH": "MON MONS MONTHS",
    "WEEK": "W WEEKS",
    "DAY": "D DAYS",
    "DAYOFWEEK": "DOW",
    "DAYOFWEEK_ISO": "DOW_ISO",
    "DOY": "",
    "HOUR": "H HOURS HR HRS",
    "MINUTE": "M MIN MINS MINUTES",
    "SECOND": "S SEC SECONDS SECS",
}
"""Each with its other names."""
_SECONDS = decimal(8, 6)


def as_timestamp(value: Value) -> Value:
    """Where a function takes either kind of timestamp."""
    if not value.type.is_datetime and value.type not in (STRING, VOID):
        raise Invalid(f"has a {value.type} where a timestamp is needed. Convert it, as with timestamp_seconds.")
    return value if value.type == TIMESTAMP_NTZ else cast(value, TIMESTAMP)


def _of_the_clock(name: str, moment: Value) -> Value:
    return plain(INT, f"{name}(a)", wall_time(as_timestamp(moment)))


for _name in ("hour", "minute", "second"):
    PARTS.built(f"{_name}(ANY)")(partial(_of_the_clock, _name))


@PARTS.built("extract date_part datepart(const STRING, ANY)")
def _extract(written: str | None, source: Value) -> Value:
    if written is None:
        return null(DOUBLE)
    unit = next((unit for unit, others in _FIELDS.items() if written.upper() in (unit, *others.split())), "")
    dtype = source.type
    known = fields_of(dtype) if dtype.is_interval and dtype != CALENDAR else tuple(_FIELDS)
    if dtype == CALENDAR:
        known = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")
    if unit not in known:
        raise Invalid(f'extracts "{written}" from a {dtype}, which has no such field. Use {", ".join(known)}.')
    if dtype == CALENDAR:
        return once(lambda x: case(not_null(x), _of_calendar(unit, *calendar_parts(x))), source)
    if dtype.is_interval:
        return _of_interval(unit, source)
    if unit == "SECOND":
        return plain(_SECONDS, "a", seconds_in(excess(micros_of(wall_time(as_timestamp(source))), MICROS["MINUTE"])))
    if unit == "YEAROFWEEK":
        day = cast(source, DATE)
        return sql(INT, "isoyear(a)", day, cluster="year(date_add(a, 3 - (dayofweek(a) + 5) % 7))")
    if unit == "DAYOFWEEK_ISO":
        return plain(INT, "a + 1", call("weekday", source))
    return call({"WEEK": "weekofyear", "DOY": "dayofyear"}.get(unit, unit.lower()), source)


def _of_calendar(unit: str, months: Value, days: Value, micros: Value) -> Value:
    if unit == "DAY":
        return plain(INT, "a + b", days, quotient(micros, MICROS["DAY"]))
    return _of_interval(unit, months if unit in MONTHS else micros)


def _of_interval(unit: str, amount: Value) -> Value:
    if unit == "SECOND":
        return plain(_SECONDS, "a", seconds_in(remainder(amount, MICROS["MINUTE"])))
    whole = quotient(amount, SIZES[unit])
    return plain(TINYINT, "a", remainder(whole, LIMITS[unit])) if unit in LIMITS else plain(INT, "a", whole)
