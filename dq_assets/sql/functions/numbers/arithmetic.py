"""The operators of arithmetic, and their forms that give NULL in place of an error."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.duckdb.python_calls import python_template
from dq_assets.sql.errors import Invalid
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.functions.numbers import decimals
from dq_assets.sql.functions.numbers.decimals import OVERFLOWS, divided, is_not_zero, result_type
from dq_assets.sql.lineage.untyped_text import is_whole, whole_if
from dq_assets.sql.spark.decimals import SIGNED_DIGITS, long_signed, opaque
from dq_assets.sql.spark.numbers import plain_nan
from dq_assets.sql.typed.coercion import numbers
from dq_assets.sql.typed.constructors import SAME, attempt, case, literal, once, sql
from dq_assets.sql.typed.datatypes import BIGINT, BITS, BOOLEAN, DOUBLE, INT, MOST_DIGITS, STRING, Type, decimal
from dq_assets.sql.typed.epoch_time import known
from dq_assets.sql.typed.values import BY_CHANCE, CAN_FAIL, HAS_WINDOW, Literal, Sql, Value

ARITHMETIC = Family()
_NAMES = {"+": "add", "-": "subtract", "*": "multiply"}
_DIVISOR = "CASE WHEN b <> 0 THEN b END"
"""Sail's nullif tells -0.0 from 0."""


def _computed(operator: str, left: Value, right: Value) -> Value:
    x, y = numbers(left, right)
    if x.type.is_decimal:
        to = result_type(operator, x.type, y.type)
        return decimals.product(x, y, to) if operator == "*" else decimals.total(x, operator, y, to)
    if x.type.is_float:
        plain = f"a {operator} b"
        on_cluster = plain if is_not_zero(x) or is_not_zero(y) else plain_nan(plain, x.type.kind)
        return whole_if(sql(x.type, plain, x, y, cluster=on_cluster, is_typed=True), left, right)
    name = _NAMES[operator]
    # Sail's functions take no integers narrower than INT.
    narrow = opaque(f"try_cast(CAST(a AS INT) {operator} CAST(b AS INT) AS {x.type})")
    on_cluster = f"try_{name}(a, b)" if x.type in (INT, BIGINT) else narrow
    # Given the operator, DuckDB turns `i + 1 > 0` into `i > -1`, and misses the overflow.
    return sql(x.type, f"{name}(a, b)", x, y, cluster=on_cluster, fails=OVERFLOWS, is_typed=True)


@ARITHMETIC.built("/(NUMERAL, NUMERAL)")
def _quotient(left: Value, right: Value) -> Value:
    x, y = numbers(left, right)
    if x.type.is_decimal:
        return decimals.quotient(x, y, result_type("/", x.type, y.type))
    divisor = "b" if is_not_zero(y) else _DIVISOR
    return divided(DOUBLE, "a / b", plain_nan(f"a / {divisor}"), cast(x, DOUBLE), cast(y, DOUBLE))


@ARITHMETIC.built("% mod(NUMERAL, NUMERAL)")
def _remainder(left: Value, right: Value) -> Value:
    x, y = numbers(left, right)
    if x.type.is_decimal:
        return decimals.remainder(x, y, result_type("%", x.type, y.type))
    plain = f"a % {'b' if is_not_zero(y) else _DIVISOR}"
    return whole_if(divided(x.type, "a % b", plain_nan(plain) if x.type.is_float else plain, x, y), left, right)


@ARITHMETIC.built("pmod(NUMERAL, NUMERAL)")
def _positive_remainder(left: Value, right: Value) -> Value:
    """Spark adds the divisor to a negative remainder, and takes the remainder of that."""

    def build(x: Value, y: Value) -> Value:
        return once(
            lambda rest: case(sql(BOOLEAN, "a < 0", rest, cluster=SAME), raised(rest, y), rest), _remainder(x, y)
        )

    def raised(rest: Value, y: Value) -> Value:
        if y.type.is_float:
            return sql(y.type, "(a + b) % b", rest, y, cluster=plain_nan(f"(a + b) % {_DIVISOR}"))
        is_positive = sql(BOOLEAN, "a > 0", y, cluster=SAME)
        if y.type.is_decimal:
            return case(is_positive, decimals.total(rest, "+", y, rest.type), rest)
        # The sum of two negative INTs or BIGINTs wraps around.
        added = wrapped(
            sql(decimal(21, 0), "a + b", *(cast(one, decimal(20, 0)) for one in (rest, y)), cluster=SAME), y.type
        )
        wraps = sql(y.type, "a % b", added, y, cluster=f"a % {_DIVISOR}") if y.type in (INT, BIGINT) else rest
        summed = sql(y.type, "a + b", rest, y, cluster=SAME)
        is_known = isinstance(y.op, Literal) and float(str(y.op.value or 0)) > 0
        return summed if is_known else case(is_positive, summed, wraps)

    return whole_if(once(build, *numbers(left, right)), left, right)


@ARITHMETIC.built("div(NUMERAL, NUMERAL)")
def _whole_quotient(left: Value, right: Value) -> Value:
    x, y = numbers(*(cast(one, BIGINT) if one.type == STRING or is_whole(one) else one for one in (left, right)))
    if x.type.is_decimal:
        digits = min(max(x.type.precision - x.type.scale + y.type.scale, 1), MOST_DIGITS)
        return wrapped(decimals.quotient(x, y, decimal(digits, 0), rounds=False), BIGINT)
    if x.type.is_float and not (x.is_null and y.is_null):
        raise Invalid(f"uses div on a {x.type}, which Spark does not allow. Cast it to a DECIMAL or a BIGINT.")
    fits = x.type != BIGINT or (isinstance(y.op, Literal) and y.op.value != -1)
    test = "b <> 0" if fits else f"b <> 0 AND (b <> -1 OR a >= {1 - 2**63})"
    return divided(BIGINT, "a // b", f"a DIV CASE WHEN {test} THEN b END", cast(x, BIGINT), cast(y, BIGINT), fits)


def wrapped(whole: Value, to: Type) -> Value:
    """The integer that has the last bits of a decimal, as Java narrows one."""
    half = 2 ** (BITS[to.kind] - 1)
    if 10**whole.type.precision <= half:
        return sql(to, "a", whole, cluster=SAME)
    template = f"(a % {2 * half} + {3 * half}) % {2 * half} - {half}"
    on_duckdb = f"coalesce(TRY_CAST(a AS {to}), {template.replace('a', 'CAST(a AS HUGEINT)')})"
    return sql(to, on_duckdb, whole, cluster=template)


def _tried(build: Callable[[Value, Value], Value], divides: bool, left: Value, right: Value) -> Value:
    def without_zero(x: Value, y: Value) -> Value:
        """DuckDB computes a chunk again, row by row, if any of its rows raises."""
        if divides and y.type.is_number and not y.is_literal and not is_whole(y):
            y = sql(y.type, "nullif(a, 0)", y, cluster="a", is_typed=True)
        return build(x, y)

    return attempt(without_zero, left, right)


def _tried_chain(operator: str, left: Value, right: Value) -> Value:
    """Spark gathers the constants of a chain of integers such as `try_add(i + 1, 1)`, and then tries every step."""
    build, template = partial(_computed, operator), f"{_NAMES[operator]}(a, b)"

    def terms(value: Value) -> list[Value]:
        is_link = isinstance(value.op, Sql) and value.op.duckdb == template
        return [one for arg in value.args for one in terms(arg)] if is_link else [value]

    if operator != "-" and left.type.is_integer and right.type.is_integer:
        whole = build(left, right)
        others = [one for one in terms(whole) if (known(one) or 0) <= 0]
        # With positive constants, the order of the steps makes no difference.
        if len(others) == 1 and not others[0].traits & (CAN_FAIL | BY_CHANCE | HAS_WINDOW):
            return attempt(lambda: whole)
    return _tried(build, False, left, right)


for _operator, _name in _NAMES.items():
    ARITHMETIC.built(f"{_operator}(NUMERAL, NUMERAL)")(partial(_computed, _operator))
    ARITHMETIC.built(f"try_{_name}(NUMERAL, NUMERAL)")(partial(_tried_chain, _operator))
ARITHMETIC.built("try_divide(NUMERAL, NUMERAL)")(partial(_tried, _quotient, True))
ARITHMETIC.built("try_mod(NUMERAL, NUMERAL)")(partial(_tried, _remainder, True))
ARITHMETIC.built("positive(NUMBER)")(lambda value: value)


def _signed(name: str, value: Value) -> Value:
    """The least integer of a type has no opposite."""
    source, on_cluster = value.type, "abs({})" if name == "abs" else "-({})"
    if source.is_integer:
        least = literal(-(2 ** (BITS[source.kind] - 1)), source)
        return sql(source, f"{name}(a)", value, least, cluster=on_cluster.format("nullif(a, b)"), fails=OVERFLOWS)
    on_duckdb, on_cluster = f"{name}(a)", on_cluster.format("a")
    if source.is_float:
        return whole_if(sql(source, on_duckdb, value, cluster=plain_nan(on_cluster)), value)
    if source.precision <= SIGNED_DIGITS:
        return sql(source, on_duckdb, value, cluster=on_cluster)
    limit = decimals.power(SIGNED_DIGITS - source.scale)
    is_long = f"a < -{limit}" if name == "abs" else f"a < -{limit} OR a > {limit}"
    on_duckdb = f"CASE WHEN {is_long} THEN {python_template(source, _Opposite(source), value)} ELSE {on_duckdb} END"
    return sql(source, on_duckdb, value, cluster=long_signed(source, name != "abs"), fails=OVERFLOWS)


@dataclass(frozen=True)
class _Opposite:
    to: Type

    def __call__(self, number: Decimal) -> Decimal:
        if (opposite := Context(SIGNED_DIGITS).minus(number)).adjusted() >= self.to.precision - self.to.scale:
            raise ValueError(f"{number:f} {OVERFLOWS}")
        return opposite


ARITHMETIC.built("abs(NUMBER)")(partial(_signed, "abs"))
ARITHMETIC.built("negative(NUMBER)")(partial(_signed, "subtract"))
