"""Random numbers."""

from dq_assets.sparksql.casts import cast
from dq_assets.sparksql.constants import is_constant
from dq_assets.sparksql.datatypes import BITS, DOUBLE, FLOAT
from dq_assets.sparksql.functions.entries import Family, spark
from dq_assets.sparksql.problems import Invalid, Unsupported
from dq_assets.sparksql.values import Value

CHANCE = Family()
CHANCE.sql("rand random() DOUBLE", "random()", "rand()", traits="chance")
CHANCE.sql("randn() DOUBLE", "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())", "randn()", traits="chance")


@CHANCE.built("uniform(NUMBER, NUMBER)", traits="chance")
def _uniform(low: Value, high: Value) -> Value:
    if not (is_constant(low) and is_constant(high)):
        raise Invalid("calls uniform with a limit that varies by row. Write low + rand() * (high - low).")
    types = [low.type, high.type]
    decimals = [one for one in types if one.is_decimal]
    floats = [one for one in (DOUBLE, FLOAT) if one in types]
    to = floats[0] if floats else decimals[-1] if decimals else max(types, key=lambda one: BITS[one.kind])
    return cast(spark("a + (b - a) * rand()", cast(low, DOUBLE), cast(high, DOUBLE)), to)


@CHANCE.built("rand random randn(ANY)", "uniform(ANY, ANY, ANY)", traits="chance")
def _seeded(*_: Value) -> Value:
    """What Spark draws for a row depends on the partition that holds it, and on its place there."""
    raise Unsupported("a seed for random numbers", "Leave it out or, for the same numbers each time, use hash(id).")
