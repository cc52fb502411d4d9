"""The type for a contract's column, whose physical type may be any database's."""

import re
from contextlib import suppress

import pyarrow as pa

from dq_assets.errors import ProjectError
from dq_assets.governance.contracts.vocabulary import logical_type
from dq_assets.rules.date_patterns import read_pattern
from dq_assets.rules.schemas import read_type
from dq_assets.spec.types import TIMESTAMP, sql_name
from dq_assets.sql.parse.parser import Subject

_BY_KIND = {
    "string": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": TIMESTAMP,
}
# Spark lacks these, or means something narrower by them.
_ELSEWHERE = {
    r"int2": pa.int16(),
    r"int4": pa.int32(),
    r"int8": pa.int64(),
    r"float.*|real|double precision": pa.float64(),
    r"(small)?money": pa.decimal128(19, 4),
    r"(small)?datetime.*|timestamp.*": TIMESTAMP,
}
_ANY_PLACES, _ROOMY = re.compile(r"(?i)dec|decimal|numeric|number"), pa.decimal128(38, 9)


def column_type(
    kind: str | None, physical: str | None, form: str | None
) -> tuple[pa.DataType | None, bool, str | None]:
    """Also whether the contract names that very type, and what of it is lost."""
    physical = (physical or "").strip()
    if _ANY_PLACES.fullmatch(physical) and kind in (None, "number"):
        return _ROOMY, False, f"physicalType {physical}, which is read as {sql_name(_ROOMY)}"
    exact = next((dtype for name, dtype in _ELSEWHERE.items() if re.fullmatch(name, physical.lower())), None)
    with suppress(ProjectError, ValueError, IndexError):
        if physical and (exact is None or form == "f32") and not _ANY_PLACES.fullmatch(physical):
            exact = read_type(physical, Subject("", None))
    # Before version 3.1, a timestamp was a date too.
    if exact and (
        kind is None or (kind, logical_type(exact)) in ((kind, kind), ("date", "timestamp"), ("number", "integer"))
    ):
        return exact, True, "the length in physicalType" if exact == pa.string() and "(" in physical else None
    dtype = TIMESTAMP if kind == "date" and re.search("[Hh]", form or "") else _BY_KIND.get(kind or "")
    if dtype is None:
        return None, False, f"the type {physical or kind}, which is left as it comes" if physical or kind else None
    return dtype, False, f"physicalType {physical}, which is read as {sql_name(dtype)}" if physical else None


def date_pattern(dtype: pa.DataType | None, form: str | None) -> str | None:
    """The format, if formats= can take it."""
    with suppress(ValueError):
        if form and dtype in (pa.date32(), TIMESTAMP) and "%" in read_pattern(form):
            return form
    return None
