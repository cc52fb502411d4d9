"""The functions that need a window: ranks, and the values of other rows."""

from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family, spark
from dq_assets.sql.lineage.untyped_text import whole_if
from dq_assets.sql.typed.coercion import is_assignable
from dq_assets.sql.typed.constructors import SAME, TRUE, aggregate, case, either, is_null
from dq_assets.sql.typed.datatypes import BOOLEAN, INT, VOID
from dq_assets.sql.typed.values import Value

RANKING = Family("window")

RANKING.sql("row_number() INT", "row_number()", SAME)
RANKING.sql("cume_dist() DOUBLE", "cume_dist()", SAME)
for _name, _result in (("rank", "INT"), ("dense_rank", "INT"), ("percent_rank", "DOUBLE")):
    # Spark takes arguments here, and ignores them.
    RANKING.sql(f"{_name}(ANY...) {_result}", f"{_name}()", SAME)


def _positive(number: int | None, name: str) -> int:
    if number is None or number < 1:
        raise Invalid(f"calls {name} with {'NULL' if number is None else number}. Give it a number from 1 up.")
    return number


@RANKING.built("ntile(const INT = 1)")
def _ntile(count: int | None) -> Value:
    return aggregate(INT, f"ntile({_positive(count, 'ntile')})", cluster=SAME)


@RANKING.built("nth_value(ANY, const INT)", traits="ignore_nulls framed")
def _nth_value(value: Value, place: int | None, ignore_nulls: bool = False) -> Value:
    start, nulls = f"nth_value(a, {_positive(place, 'nth_value')}", " IGNORE NULLS" if ignore_nulls else ""
    return whole_if(aggregate(value.type, f"{start}{nulls})", value, cluster=None if nulls else SAME), value)


def _shifted(sign: int, value: Value, offset: int | None, default: Value, ignore_nulls: bool = False) -> Value:
    if offset is None:
        raise Invalid("calls lag or lead with an offset of NULL. Give it a number.")
    if not is_assignable(default.type, value.type):
        raise Invalid(f"gives lag or lead of a {value.type} a default that is a {default.type}. Cast the default.")
    start = f"{'lead' if sign * offset > 0 else 'lag'}(a, {abs(offset)}"
    nulls, cluster = (" IGNORE NULLS", None) if ignore_nulls else ("", SAME)
    found = aggregate(value.type, f"{start}{nulls})", value, cluster=cluster)
    if default.type != VOID and offset:
        # Sail takes only a literal as the default, and DuckDB would compute one that can fail on every row.
        is_there = found if ignore_nulls else aggregate(BOOLEAN, f"{start})", TRUE, cluster=SAME)
        fallback = cast(default, value.type)
        found = case(is_null(is_there), fallback, found)
        if fallback.is_literal:
            found = either(aggregate(value.type, f"{start}, b{nulls})", value, fallback), found)
    return whole_if(found, value, default)


RANKING.built("lag(ANY, const INT = 1, ANY = NULL)", traits="ignore_nulls")(partial(_shifted, -1))
RANKING.built("lead(ANY, const INT = 1, ANY = NULL)", traits="ignore_nulls")(partial(_shifted, 1))


@RANKING.built("counter_diff(NUMBER, TIMESTAMP = NULL)")
def _counter_diff(counter: Value, start: Value) -> Value:
    before = aggregate(counter.type, "lag(a, 1 IGNORE NULLS)", counter)
    started = spark("CASE WHEN a IS NOT NULL THEN array(b) END", counter, start)
    started = spark("a[0]", aggregate(started.type, "lag(a, 1 IGNORE NULLS)", started))
    change = spark(
        "CASE WHEN a IS NULL THEN NULL WHEN a < 0 THEN raise_error('counter_diff was given a negative counter') "
        "WHEN c < d THEN raise_error('counter_diff was given a start that is before the previous one') "
        "WHEN a < b OR c > d THEN NULL ELSE a - b END",
        *(counter, before, start, started),
    )
    return cast(change, counter.type)
