"""The operators of arithmetic."""

from functools import partial

from dq_assets.sparksql.building import SAME, sql
from dq_assets.sparksql.casts import cast
from dq_assets.sparksql.coercion import numbers
from dq_assets.sparksql.datatypes import DOUBLE, decimal
from dq_assets.sparksql.functions.entries import Family
from dq_assets.sparksql.untyped import whole_if
from dq_assets.sparksql.values import Value

ARITHMETIC = Family()
_NAMES = {"+": "add", "-": "subtract", "*": "multiply"}


def _computed(operator: str, left: Value, right: Value) -> Value:
    x, y = numbers(left, right)
    if x.type.is_decimal:
        scale = x.type.scale + y.type.scale if operator == "*" else max(x.type.scale, y.type.scale)
        return sql(decimal(38, scale), f"a {operator} b", x, y, cluster=SAME)
    if x.type.is_float:
        return whole_if(sql(x.type, f"a {operator} b", x, y, cluster=SAME, is_typed=True), left, right)
    # Given the operator, DuckDB turns `i + 1 > 0` into `i > -1`, and misses the overflow.
    name = _NAMES[operator]
    return sql(x.type, f"{name}(a, b)", x, y, cluster=f"try_{name}(a, b)", fails="overflows its type in a calculation")


for _operator in _NAMES:
    ARITHMETIC.built(f"{_operator}(NUMERAL, NUMERAL)")(partial(_computed, _operator))
ARITHMETIC.sql("negative(NUMBER) SAME", "subtract(a)", cluster="-a")


@ARITHMETIC.built("/(NUMERAL, NUMERAL)")
def _divided(left: Value, right: Value) -> Value:
    x, y = (cast(one, DOUBLE) for one in numbers(left, right))
    return sql(DOUBLE, "a / b", x, y, cluster="a / nullif(b, 0)", fails="is divided by zero")
