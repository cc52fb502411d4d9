"""`session_window`. Each row opens a session of its own, and `analysis.generators` merges those that overlap."""

from dq_assets.sql.functions.entries import Family, call, spark
from dq_assets.sql.typed.constructors import struct
from dq_assets.sql.typed.intervals import interval_literal
from dq_assets.sql.typed.values import Value

SESSIONS = Family("generator")


@SESSIONS.built("session_window(TIMESTAMP, const STRING)", traits="time_window session")
def _session(time: Value, gap: str | None) -> Value:
    end = call("+", time, interval_literal(f"'{gap}'"))
    row = struct([("session_window", struct([("start", time), ("end", end)]))])
    return spark("filter(array(a), x -> x.session_window.end > x.session_window.start)", row)
