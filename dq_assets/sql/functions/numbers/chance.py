"""Random numbers."""

from collections.abc import Sequence
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions.entries import Family, spark
from dq_assets.sql.typed.constants import is_constant
from dq_assets.sql.typed.constructors import sql
from dq_assets.sql.typed.datatypes import BITS, DOUBLE, FLOAT
from dq_assets.sql.typed.values import Value

CHANCE = Family()


def _drawn(duckdb: str, cluster: str, *seeds: Value) -> Value:
    _refuse(seeds)
    return sql(DOUBLE, duckdb, cluster=cluster, by_chance=True)


_NORMAL = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"
CHANCE.built("rand random(ANY...)", traits="chance")(partial(_drawn, "random()", "rand()"))
CHANCE.built("randn(ANY...)", traits="chance")(partial(_drawn, _NORMAL, "randn()"))


@CHANCE.built("uniform(NUMBER, NUMBER, ANY...)", traits="chance")
def _uniform(low: Value, high: Value, *seeds: Value) -> Value:
    _refuse(seeds)
    if not (is_constant(low) and is_constant(high)):
        raise Invalid("calls uniform with a limit that varies by row. Write low + rand() * (high - low).")
    types = [low.type, high.type]
    decimals = [one for one in types if one.is_decimal]
    floats = [one for one in (DOUBLE, FLOAT) if one in types]
    to = floats[0] if floats else decimals[-1] if decimals else max(types, key=lambda one: BITS[one.kind])
    return cast(spark("a + (b - a) * rand()", cast(low, DOUBLE), cast(high, DOUBLE)), to)


def _refuse(seeds: Sequence[Value]) -> None:
    """What Spark draws for a row depends on the partition that holds it, and on its place there."""
    if seeds:
        raise Unsupported("a seed for random numbers", "Leave it out or, for the same numbers each time, use hash(id).")
