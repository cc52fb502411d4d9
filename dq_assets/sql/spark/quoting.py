"""Names, values and types as Spark SQL, such that a user's text can only ever be a name or a value."""

import re
from collections.abc import Callable
from datetime import date, datetime

import pyarrow as pa

from dq_assets.spec.fingerprints import digest
from dq_assets.spec.types import sql_name
from dq_assets.sql.backticks import backticked

_LONG = 300

ident = backticked


def text(value: str) -> str:
    """Spark and Sail read a doubled quote differently, and Spark may fill in `${...}`."""
    escaped = re.sub(r"[\\']", r"\\\g<0>", value)
    return "'" + re.sub(r"[\x00-\x1f]|\$(?=\{)", lambda found: f"\\u{ord(found[0]):04x}", escaped) + "'"


def literal(value: object, dtype: pa.DataType) -> str:
    if value is None:
        return f"CAST(NULL AS {sql_name(dtype)})"
    written = value.isoformat() if isinstance(value, date | datetime) else str(value)
    return text(written) if dtype == pa.string() else f"CAST({text(written)} AS {sql_name(dtype)})"


def let(value: str, body: Callable[[str], str]) -> str:
    """A long value is computed once and named. Repeating it would multiply the SQL at each level of nesting."""
    if len(value) <= _LONG:
        return body(value)
    name = f"_dq_{digest(value)[:8]}"
    return f"transform(array({value}), {name} -> {body(name)})[0]"
