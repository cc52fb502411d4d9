"""Ready-made queries for `dq.check`. Each returns the rows that are wrong.

The SQL is one line, so that an error in it points at the line of the check.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal

from dq_assets.declare.declarations import BadArgument
from dq_assets.sql.backticks import backticked

Allowance = Literal["quarantined", "dropped", "superseded"]

_TABLE = re.compile(r"(?:[^.\n]+\.\w+\.|\w+\.)?\w+", re.ASCII)
_LEDGER_COUNTS = {"dropped": "dropped", "superseded": "superseded + replaced"}


def count_mismatch(source: str, target: str, *, allow: Allowance | Sequence[Allowance] = ()) -> str:
    """One row, with the counts, if `target` has more or fewer rows than `source`.

    `allow` names the rows that `target` may lack: those that are "quarantined", those that its rules have "dropped",
    and those "superseded" by a newer row with their key.
    """
    tables = [_table("count_mismatch", "source", source), _table("count_mismatch", "target", target)]
    allowed = [allow] if isinstance(allow, str) else allow
    if not isinstance(allowed, list | tuple) or any(one not in ("quarantined", *_LEDGER_COUNTS) for one in allowed):
        raise _bad("count_mismatch", "allow", 'a list of "quarantined", "dropped" and "superseded"', allow)
    counts = {f"{role}_rows": f"count(*) FROM {name}" for role, name in zip(("source", "target"), tables, strict=True)}
    if allowed and "." not in target:
        raise _bad("count_mismatch", "target", '"schema.table" when there is allow=', target)
    name = ".".join(target.lower().split(".")[-2:])
    lines = f"FROM system.ledger WHERE table_name = '{name}'"
    for one in allowed:
        if one == "quarantined":
            held = f"quarantine.{backticked(name.replace('.', '_'))}"
            counts[one] = f"count(*) FROM {held} WHERE _status IN ('open', 'discarded', 'expired')"
        else:
            # A materialized view starts afresh with each refresh, and a streaming table with each generation.
            since = (
                f"generation = (SELECT max_by(generation, timestamp) {lines}) "
                f"AND batch >= (SELECT coalesce(max(batch), 0) {lines} AND kind = 'refresh')"
            )
            counts[one] = f"CAST(coalesce(sum({_LEDGER_COUNTS[one]}), 0) AS BIGINT) {lines} AND {since}"
    columns = ", ".join(f"(SELECT {count}) AS {column}" for column, count in counts.items())
    return f"SELECT * FROM (SELECT {columns}) counts WHERE source_rows <> {' + '.join(list(counts)[1:])}"


def missing_records(source: str, target: str, *, keys: str | Sequence[str] | Mapping[str, str]) -> str:
    """Each key that `source` has and `target` lacks, once.

    A dict maps the source's columns to the target's. Keys are compared as text, so that one that does not cast is
    missing and not an error. NULL matches NULL.
    """
    tables = _table("missing_records", "source", source), _table("missing_records", "target", target)
    own = _columns("missing_records", "keys", list(keys) if isinstance(keys, Mapping) else keys)
    theirs = _columns("missing_records", "keys", list(keys.values())) if isinstance(keys, Mapping) else own
    same = " AND ".join(f"CAST(s.{a} AS STRING) <=> CAST(t.{b} AS STRING)" for a, b in zip(own, theirs, strict=True))
    found = ", ".join(f"s.{column}" for column in own)
    return f"SELECT DISTINCT {found} FROM {tables[0]} s LEFT ANTI JOIN {tables[1]} t ON {same}"


def duplicate_keys(table: str, *, keys: str | Sequence[str]) -> str:
    """Each key that more than one row has, with their number as `row_count`. NULL matches NULL."""
    name = _table("duplicate_keys", "table", table)
    columns = ", ".join(f"t.{column}" for column in _columns("duplicate_keys", "keys", keys))
    return f"SELECT {columns}, count(*) AS row_count FROM {name} t GROUP BY {columns} HAVING count(*) > 1"


def outliers(
    table: str, *, column: str, timestamp: str, sigmas: float = 3, days: int = 30, min_history: int = 7
) -> str:
    """The values of the latest day that are over `sigmas` standard deviations from the mean of the `days` before it.

    With fewer than `min_history` values in those days, there are none. If those never vary, any other value is one.
    """
    name = _table("outliers", "table", table)
    value, time = _column("outliers", "column", column), _column("outliers", "timestamp", timestamp)
    if isinstance(sigmas, bool) or not isinstance(sigmas, int | float) or not 0 < sigmas < math.inf:
        raise _bad("outliers", "sigmas", "a number over 0", sigmas)
    for argument, given, least in (("days", days, 1), ("min_history", min_history, 2)):
        if isinstance(given, bool) or not isinstance(given, int) or not least <= given <= 1_000_000:
            raise _bad("outliers", argument, f"a whole number from {least} to 1,000,000", given)
    number, day = f"CAST(t.{value} AS DOUBLE)", f"CAST(t.{time} AS DATE)"
    # A date in the future is judged, but must not move the window away from the rows that have just come.
    latest = f"SELECT max({day}) AS day FROM {name} t WHERE {day} <= current_date()"
    # The mean of equal doubles can differ from them in the last digit.
    baseline = (
        "SELECT count(*) AS n, if(min(x) = max(x), min(x), avg(x)) AS mean, "
        f"if(min(x) = max(x), 0, stddev_samp(x)) * {float(sigmas)!r} AS reach "
        f"FROM (SELECT {number} AS x FROM {name} t CROSS JOIN _latest l "
        f"WHERE datediff(l.day, {day}) BETWEEN 1 AND {int(days)}) history WHERE abs(x) < CAST('Infinity' AS DOUBLE)"
    )
    return (
        f"WITH _latest AS ({latest}), _baseline AS ({baseline}) "
        f"SELECT t.{time}, t.{value}, b.mean - b.reach AS lower_bound, b.mean + b.reach AS upper_bound "
        f"FROM {name} t CROSS JOIN _latest l CROSS JOIN _baseline b WHERE {day} >= l.day "
        f"AND b.n >= {int(min_history)} AND NOT {number} BETWEEN b.mean - b.reach AND b.mean + b.reach"
    )


def _table(function: str, argument: str, name: object) -> str:
    if not isinstance(name, str) or not _TABLE.fullmatch(name):
        raise _bad(function, argument, 'a table\'s name, such as "silver.orders"', name)
    return ".".join(map(backticked, name.split(".")))


def _columns(function: str, argument: str, given: object) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not names:
        raise _bad(function, argument, "a column's name, or a list of one or more", given)
    columns = [_column(function, argument, name) for name in names]
    if len({column.lower() for column in columns}) < len(columns):
        raise _bad(function, argument, "a list that has each column once", given)
    return columns


def _column(function: str, argument: str, name: object) -> str:
    if not isinstance(name, str) or not name:
        raise _bad(function, argument, "a column's name", name)
    return backticked(name)


def _bad(function: str, argument: str, wanted: str, given: object) -> BadArgument:
    return BadArgument(f"{argument}= of dq.{function} should be {wanted}, but is {given!r}. Correct the value.")
