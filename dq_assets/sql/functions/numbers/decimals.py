"""Exact arithmetic on decimals, rounded half away from zero.

Where the types show that every step fits in 38 digits, it is the engine's own. Otherwise DuckDB takes the quickest way
that a row's values allow, of which the last is Python, and a cluster takes the long way of `native.decimals`.
"""

from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction
from math import ceil, trunc

from dq_assets.sql.duckdb.python_calls import python_template
from dq_assets.sql.duckdb.writer import raising
from dq_assets.sql.spark.decimals import long_product, long_quotient, long_remainder, long_sum, opaque
from dq_assets.sql.typed.constructors import literal, sql
from dq_assets.sql.typed.datatypes import MOST_DIGITS, Type, decimal
from dq_assets.sql.typed.values import Literal, Sql, Value

OVERFLOWS, BY_ZERO = "overflows its type in a calculation", "is divided by zero"
SHORT = 18
"""DuckDB holds so many digits in a BIGINT, and divides those some forty times faster than longer ones."""
_LEAST_SCALE = 6
Way = tuple[str, str]
"""A test of a and b in DuckDB, and SQL that is exact where it is true."""


@dataclass(frozen=True)
class _Bounded(Sql):
    """Spark's type gains a digit with each term of a sum, but the value does not, and so needs no checks."""

    largest: Fraction = Fraction()


def result_type(operator: str, x: Type, y: Type) -> Type:
    """Past 38 digits it gives up decimal places, down to six."""
    if operator == "*":
        whole, scale = _whole(x) + _whole(y) + 1, x.scale + y.scale
    elif operator == "/":
        whole, scale = _whole(x) + y.scale, max(_LEAST_SCALE, x.scale + y.precision + 1)
    else:
        whole = min(_whole(x), _whole(y)) if operator == "%" else max(_whole(x), _whole(y)) + 1
        scale = max(x.scale, y.scale)
    return decimal(min(whole + scale, MOST_DIGITS), min(scale, max(MOST_DIGITS - whole, _LEAST_SCALE)))


def total(x: Value, operator: str, y: Value, to: Type) -> Value:
    """A sum or a difference."""
    scale, largest = max(x.type.scale, y.type.scale), _largest(x) + _largest(y)
    room, plain = MOST_DIGITS - scale, f"a {operator} b"
    usual = result_type("+", x.type, y.type)
    # A cast around each term would double the depth of a long sum.
    is_typed = to == usual and to.scale == scale and max(x.type.precision, y.type.precision) > SHORT
    if largest < 10 ** min(room, _whole(to)) and to.scale <= usual.scale:
        return _plain(plain, plain, x, y, scale, largest, to, is_typed)
    on_cluster = long_sum(x.type, y.type, to, operator)
    if scale == to.scale and max(_whole(x.type), _whole(y.type)) <= room:
        return sql(to, plain, x, y, cluster=on_cluster, fails=OVERFLOWS, is_typed=is_typed)
    ways = [(_below(room - 1, room - 1, x, y), plain)] if room else []
    return sql(to, _first_of(ways, operator, x, y, to), x, y, cluster=on_cluster, fails=OVERFLOWS)


def product(x: Value, y: Value, to: Type) -> Value:
    scale, largest = x.type.scale + y.type.scale, _largest(x) * _largest(y)
    # DuckDB keeps the product of two short decimals short, and raises beyond that.
    wide = f"CAST(a AS DECIMAL(38, {x.type.scale})) * b"
    if scale <= MOST_DIGITS and largest < 10 ** min(MOST_DIGITS - scale, _whole(to)):
        return _plain("a * b" if largest * 10**scale < 10**SHORT else wide, "a * b", x, y, scale, largest, to)
    ways, kept = list[Way](), max(x.type.scale, y.type.scale, to.scale + 1)
    if scale <= MOST_DIGITS:
        ways.append((_below(*_shared(MOST_DIGITS - scale, x, y), x, y), wide))
    if kept < scale <= MOST_DIGITS:
        # Only the product of the two fractions has all the decimal places, and rounding needs few of them.
        fractions = f"trunc(CAST(a - trunc(a) AS DECIMAL(38, {x.type.scale})) * (b - trunc(b)), {kept})"
        parts = f"CAST(trunc(a) AS HUGEINT) * b + (a - trunc(a)) * CAST(trunc(b) AS HUGEINT) + {fractions}"
        ways.append((_below(*_shared(MOST_DIGITS - kept, x, y), x, y), parts))
    on_cluster = long_product(x.type, y.type, to)
    return sql(to, _first_of(ways, "*", x, y, to), x, y, cluster=on_cluster, fails=OVERFLOWS)


def quotient(dividend: Value, divisor: Value, to: Type, rounds: bool = True) -> Value:
    """Unless it `rounds`, further digits are dropped. It raises if the divisor is zero or the result does not fit."""
    x, y, places = dividend, divisor, to.scale + rounds
    least = abs(Fraction(str(y.op.value))) if is_not_zero(y) and isinstance(y.op, Literal) else _unit(y.type.scale)
    fits = _largest(x) / least + _unit(to.scale) / 2 < 10 ** _whole(to)
    if rounds and fits and (factor := _reciprocal(y)) and x.type.precision + factor.type.precision < MOST_DIGITS:
        return product(x, factor, to)
    shift, ways = places + y.type.scale - x.type.scale, _short_divisions(x, y, to, rounds)
    if abs(shift) < MOST_DIGITS:
        up, down = max(shift, 0), max(-shift, 0)
        dividing = f"{_digits('a', up)} // {_digits('b', down)}"
        test = _below(MOST_DIGITS - 1 - up - x.type.scale, MOST_DIGITS - down - y.type.scale, x, y)
        found = f"CAST(CAST({dividing} AS DECIMAL(38, 0)) * 0.1 AS HUGEINT)" if rounds else dividing
        ways.append((test, f"{found} * {power(-to.scale)}"))
    needed = max(_whole(x.type), _whole(y.type)) + max(x.type.scale, y.type.scale + places) + y.type.scale
    if needed <= MOST_DIGITS - 6:
        # Sail cuts a quotient short and Spark rounds it. They agree on one that comes out exactly.
        exact = f"(a - a % (nullif(b, 0) * {power(-places)})) / nullif(b, 0)"
        on_cluster = opaque(f"try_cast({exact} AS {to})")
    else:
        on_cluster = long_quotient(x.type, y.type, to, rounds)
    on_duckdb = _first_of(ways, "/" if rounds else "div", x, y, to)
    return divided(to, on_duckdb, on_cluster, x, y, fits)


def remainder(x: Value, y: Value, to: Type) -> Value:
    room = MOST_DIGITS - to.scale
    if max(_whole(x.type), _whole(y.type)) <= room:
        return divided(to, "a % b", "a % nullif(b, 0)", x, y)
    # DuckDB would take doubles.
    ways = [(_below(room, room, x, y), " % ".join(f"CAST({one} AS DECIMAL(38, {to.scale}))" for one in "ab"))]
    return divided(to, _first_of(ways, "%", x, y, to), long_remainder(x.type, y.type, to), x, y)


def divided(to: Type, duckdb: str, cluster: str, x: Value, y: Value, fits: bool = True) -> Value:
    """Of templates that divide a by b. DuckDB's own error for a zero would show its names for the columns."""
    if is_not_zero(y):
        return sql(to, duckdb, x, y, cluster=cluster, fails=None if fits else OVERFLOWS)
    refusal = raising(f"CAST(a AS VARCHAR) || ' {BY_ZERO}'")
    duckdb = f"CASE WHEN b = 0 THEN CASE WHEN {refusal} THEN NULL END ELSE {duckdb} END"
    return sql(to, duckdb, x, y, cluster=cluster, fails=BY_ZERO if fits else f"{BY_ZERO}, or {OVERFLOWS}")


def is_not_zero(value: Value) -> bool:
    return isinstance(value.op, Literal) and bool(float(str(value.op.value or 0)))


def power(exponent: int, digit: int = 1) -> str:
    """A digit times a power of ten, as SQL that is exact on both engines."""
    to = decimal(max(exponent + 1, -exponent), max(-exponent, 0))
    return f"CAST('{Decimal(f'{digit}e{exponent}'):f}' AS {to})"


def _plain(
    duckdb: str, cluster: str, x: Value, y: Value, scale: int, largest: Fraction, to: Type, is_typed: bool = False
) -> Value:
    if scale > to.scale:
        cluster, largest = opaque(f"CAST({cluster} AS {to})"), ceil(largest * 10**to.scale) * _unit(to.scale)
    return Value(_Bounded(duckdb, cluster, is_typed=is_typed, largest=largest), to, [x, y])


def _short_divisions(x: Value, y: Value, to: Type, rounds: bool) -> list[Way]:
    """Long division in BIGINTs: in one step for small amounts, and else in two that each give some of the digits."""
    shift = to.scale + rounds + y.type.scale - x.type.scale
    if not 0 <= shift <= 24 or max(x.type.scale, y.type.scale) > 8:
        return []

    def digits(name: str, dtype: Type) -> str:
        short = f"CAST({name} AS DECIMAL({SHORT}, {dtype.scale})) * {10**dtype.scale}"
        return f"CAST({short if dtype.scale else name} AS BIGINT)"

    def last(step: str) -> str:
        whole = f"CAST({step} AS DECIMAL({SHORT}, 0))"
        return f"{f'CAST({whole} * 0.1 AS DECIMAL({SHORT}, 0))' if rounds else whole} * {power(-to.scale)}"

    later, ways = min(shift, to.scale + rounds, max(shift // 2 + 1, SHORT - y.type.precision)), []
    for places in [0, later] if later and shift + x.type.scale < SHORT - 3 else [later]:
        dividend, divisor = f"{digits('a', x.type)} * {10 ** (shift - places)}", digits("b", y.type)
        first = f"CAST(_dq_n // _dq_d AS DECIMAL({SHORT}, 0)) * {power(places - rounds - to.scale)}"
        rest = last(f"_dq_n % _dq_d * {10**places} // _dq_d")
        in_two = f"invoke(lambda _dq_n, _dq_d: {first} + {rest}, {dividend}, {divisor})"
        room = [
            SHORT - dtype.scale - max(zeros, dtype.scale)
            for zeros, dtype in ((shift - places, x.type), (places, y.type))
        ]
        if min(room) >= 0:
            ways.append((_below(room[0], room[1], x, y), in_two if places else last(f"{dividend} // {divisor}")))
    return ways


def _reciprocal(divisor: Value) -> Value | None:
    """Of a constant such as 100, by which it is much quicker to multiply."""
    if not (isinstance(divisor.op, Literal) and is_not_zero(divisor)):
        return None
    exact = 1 / Fraction(str(divisor.op.value))
    scale = next((places for places in range(SHORT) if (exact * 10**places).denominator == 1), None)
    if scale is None:
        return None
    digits = int(exact * 10**scale)
    return literal(Decimal(f"{digits}e-{scale}"), decimal(max(len(str(abs(digits))), scale), scale))


def _first_of(ways: list[Way], operator: str, x: Value, y: Value, to: Type) -> str:
    """The first way that a row allows. An empty test is true of all."""
    whens = ""
    for test, way in ways:
        if not test:
            return f"CASE{whens} ELSE CAST({way} AS {to}) END" if whens else way
        whens += f" WHEN {test} THEN CAST({way} AS {to})"
    return (
        f"CASE{whens} WHEN a IS NOT NULL AND b IS NOT NULL THEN {python_template(to, _Exactly(operator, to), x, y)} END"
    )


@dataclass(frozen=True)
class _Exactly:
    operator: str
    to: Type

    def __call__(self, x: Decimal, y: Decimal) -> Decimal:
        context = Context(prec=4 * MOST_DIGITS, rounding="ROUND_DOWN")
        ways = {"+": context.add, "-": context.subtract, "*": context.multiply, "%": context.remainder}
        exact = ways.get(self.operator, context.divide)(x, y)
        rounding = "ROUND_DOWN" if self.operator == "div" else "ROUND_HALF_UP"
        result = exact.quantize(Decimal(f"1e-{self.to.scale}"), rounding, context)
        if result.copy_abs() >= 10 ** _whole(self.to):
            raise ValueError(f"{x:f} {self.operator} {y:f} is too large for {self.to}")
        return result


def _below(first: int, second: int, x: Value, y: Value) -> str:
    """A test that a and b have at most so many whole digits. It is empty if their types show that."""
    limits = {"a": (first, x), "b": (second, y)}
    return " AND ".join(
        f"{name} > -{limit} AND {name} < {limit}"
        for name, (digits, value) in limits.items()
        if _largest(value) >= _unit(-digits) and (limit := power(max(digits, -value.type.scale)))
    )


def _shared(digits: int, x: Value, y: Value) -> tuple[int, int]:
    """Each factor has half of the whole digits, and any that the other cannot need."""
    needed = [len(str(trunc(_largest(one))).lstrip("0")) for one in (x, y)]
    first = min(needed[0], max(digits // 2, digits - needed[1]))
    return first, digits - first


def _digits(name: str, zeros: int) -> str:
    return f"CAST(replace(CAST({name} AS VARCHAR), '.', '') || '{'0' * zeros}' AS HUGEINT)"


def _largest(value: Value) -> Fraction:
    if isinstance(value.op, Literal):
        return abs(Fraction(str(value.op.value or 0)))
    return value.op.largest if isinstance(value.op, _Bounded) else 10 ** _whole(value.type) - _unit(value.type.scale)


def _unit(scale: int) -> Fraction:
    return Fraction(10) ** -scale


def _whole(dtype: Type) -> int:
    return dtype.precision - dtype.scale
