"""Exact arithmetic on a cluster's decimals a and b, where a step would need over 38 digits.

Sail computes in 128 bits and raises beyond them, and Spark rounds a wide step. Both keep whole numbers of 38 digits,
and read text of any length as a decimal. So these templates compute with parts of the digits, and join them as text.
Each gives NULL where the result does not fit its type. None uses abs or a minus sign, which in Spark keep 34 digits.
"""

from dq_assets.sql.spark.regexes import replaced
from dq_assets.sql.typed.datatypes import MOST_DIGITS, Type

SIGNED_DIGITS = 34
"""Where Spark changes the sign of a decimal, it rounds it to so many digits, half to even."""
_WHOLE = f"DECIMAL({MOST_DIGITS}, 0)"
_SIGN = "CASE WHEN startswith(v.x, '-') <> startswith(v.y, '-') THEN '-' ELSE '' END"


def opaque(cast: str) -> str:
    """Sail moves a bare cast to the other side of a comparison, though it rounds or overflows."""
    return f"nullif({cast}, NULL)"


def long_sum(first: Type, second: Type, to: Type, operator: str) -> str:
    """The digits that the result keeps are added as whole numbers, and the others as fractions."""
    scale = max(first.scale, second.scale)
    cut, texts = scale - to.scale, {"x": _unscaled("a", scale - first.scale), "y": _unscaled("b", scale - second.scale)}
    if operator == "-":
        texts["y"] = f"replace(concat('-', {texts['y']}), '--', '')"
    total = _added(*(f"try_cast(left(v.{one}, length(v.{one}) - {cut}) AS {_WHOLE})" for one in texts))
    if not cut:
        return _over(texts, _scaled(total, to))
    fractions = (replaced(f"v.{one}", rf"^(-?)\d*(\d{{{cut}}})$", r"\1.\2") for one in texts)
    rest = " + ".join(f"CAST({one} AS DECIMAL({cut + 1}, {cut}))" for one in fractions)
    # A half is rounded away from zero, which is towards the whole part if their signs differ.
    carry = "CASE WHEN (w.y = -0.5 AND w.x > 0) OR (w.y = 0.5 AND w.x < 0) THEN 0 ELSE round(w.y, 0) END"
    return _over(texts, _over({"x": total, "y": rest}, _scaled(_added("w.x", carry), to), "w"))


def long_product(first: Type, second: Type, to: Type) -> str:
    """Each factor is two halves of 19 digits."""

    def high(digits: str) -> str:
        return f"CAST(left(lpad({digits}, 38, '0'), 19) AS DECIMAL(19, 0))"

    def low(digits: str) -> str:
        return f"right(lpad({digits}, 38, '0'), 19)"

    x, y = _magnitude("v.x"), _magnitude("v.y")
    low_x, low_y = (f"CAST({low(one)} AS DECIMAL(19, 0))" for one in (x, y))
    last = f"CAST({low_x} * {low_y} AS STRING)"
    crossed = f"CAST({high(x)} * {low_y} + {high(last)} AS STRING)"
    middle = f"CAST({low_x} * {high(y)} + CAST({low(crossed)} AS DECIMAL(19, 0)) AS STRING)"
    top = f"lpad(CAST({high(x)} * {high(y)} + {high(crossed)} + {high(middle)} AS STRING), 39, '0')"
    point = str(77 - first.scale - second.scale)
    return _over(_OPERANDS, _pointed(f"concat({top}, {low(middle)}, {low(last)})", point, to, rounds=True))


def long_quotient(first: Type, second: Type, to: Type, rounds: bool) -> str:
    """Both are padded to 38 digits. Each of three steps divides by the first 25, and then allows for the other 13."""
    x, y = _magnitude("v.x"), f"nullif({_magnitude('v.y')}, '')"
    divisor = f"rpad({y}, 38, '0')"
    start = {
        "digits": "CAST('' AS STRING)",
        "rest": f"CAST(rpad({x}, 38, '0') AS {_WHOLE})",
        "divisor": f"CAST({divisor} AS {_WHOLE})",
        "head": f"CAST(left({divisor}, 25) AS DECIMAL(25, 0))",
        "tail": f"CAST(right({divisor}, 13) AS DECIMAL(13, 0))",
    }
    # Sail cannot divide 38 digits. This quotient is whole and short, so the leading digits settle it.
    multiple, head = (f"CAST({one} * 0.00001 AS DECIMAL(34, 0))" for one in ("(s.rest - s.rest % s.head)", "s.head"))
    guess = f"CAST(round({multiple} / {head}, 0) AS DECIMAL(15, 0))"
    rest = f"CAST(s.rest % s.head * {10**13} - {guess} * s.tail AS {_WHOLE})"
    digits = f"CAST(CAST({guess} AS BIGINT) - CAST({rest} < 0 AS BIGINT) AS STRING)"
    step = {name: f"s.{name}" for name in start} | {
        "digits": f"CAST(concat(s.digits, lpad({digits}, width, '0')) AS STRING)",
        "rest": f"CAST({rest} + s.divisor * CAST({rest} < 0 AS INT) AS {_WHOLE})",
    }
    found = f"aggregate(array(14, 13, 13), {_struct(start)}, (s, width) -> {_struct(step)}).digits"
    point = f"{81 + second.scale - first.scale} + length({x}) - length({y})"
    return _over(_OPERANDS, _pointed(f"concat(repeat('0', 80), {found}, repeat('0', 120))", point, to, rounds))


def long_remainder(first: Type, second: Type, to: Type) -> str:
    """The dividend gains its decimal places by doubling and adding, with the divisor taken away at each step."""
    x, y = f"CAST(replace(v.x, '-', '') AS {_WHOLE})", f"nullif(try_cast(replace(v.y, '-', '') AS {_WHOLE}), 0)"
    texts = {"x": _unscaled("a"), "y": _unscaled("b", to.scale - second.scale)}
    doubles = [flag for bit in f"{10 ** (to.scale - first.scale):b}" for flag in ("true", "false")[: 1 + int(bit)]]
    added = "CASE WHEN doubles THEN s.rest ELSE s.x END"
    rest = f"s.rest - (s.y - {added}) + s.y * CAST(s.rest < s.y - {added} AS INT)"
    start, step = (
        _struct({name: f"CAST({part} AS {_WHOLE})" for name, part in zip(("rest", "x", "y"), parts, strict=True)})
        for parts in (("0", f"{x} % {y}", y), (rest, "s.x", "s.y"))
    )
    found = f"aggregate(array({', '.join(doubles)}), {start}, (s, doubles) -> {step}).rest"
    signed = f"CAST(sign(CAST(v.x AS {_WHOLE})) AS INT) * {found}"
    is_larger = f"length({_magnitude('v.y')}) > {MOST_DIGITS}"
    return _over(texts, _scaled(f"CASE WHEN {is_larger} THEN CAST(v.x AS {_WHOLE}) ELSE {signed} END", to))


def long_signed(to: Type, is_opposite: bool) -> str:
    """The opposite of a, or else its size. Neither has more digits than Spark keeps, unless it is a itself."""
    size = f"CAST(replace(v.x, '-', '') AS {_WHOLE})"
    digits = _magnitude("v.x") if is_opposite else f"repeat({_magnitude('v.x')}, CAST(startswith(v.x, '-') AS INT))"
    unit = f"CAST(rpad('1', greatest(length({digits}) - {SIGNED_DIGITS - 1}, 1), '0') AS INT)"
    is_away = f"{size} % {unit} * 2 + CAST({size} % ({unit} * 2) >= {unit} AS INT) > {unit}"
    rounded = f"{size} - {size} % {unit} + {unit} * CAST({is_away} AS INT)"
    sign = "(CAST(startswith(v.x, '-') AS INT) * 2 - 1)" if is_opposite else "1"
    fits = f"{size} < {10**MOST_DIGITS - 5000} OR {unit} = 1"
    return _over({"x": _unscaled("a")}, _scaled(f"CASE WHEN {fits} THEN ({rounded}) * {sign} END", to))


def _added(x: str, y: str) -> str:
    most, least = (f"CAST('{sign}{'9' * MOST_DIGITS}' AS {_WHOLE})" for sign in ("", "-"))
    return f"CASE WHEN {x} <= {most} - greatest({y}, 0) AND {x} >= {least} - least({y}, 0) THEN {x} + {y} END"


def _unscaled(value: str, zeros: int = 0) -> str:
    return f"concat(replace(CAST({value} AS STRING), '.', ''), '{'0' * zeros}')"


_OPERANDS = {"x": _unscaled("a"), "y": _unscaled("b")}


def _magnitude(digits: str) -> str:
    return f"trim(LEADING '-0' FROM {digits})"


def _scaled(whole: str, to: Type) -> str:
    zeros = "0" * (to.scale + 1)
    padded = f"replace(concat('{zeros}', CAST({whole} AS STRING)), '{zeros}-', '-{zeros}')"
    pointed = replaced(padded, rf"(\d{{{to.scale}}})$", r".\1") if to.scale else padded
    return f"try_cast({pointed} AS {to})"


def _pointed(digits: str, point: str, to: Type, rounds: bool) -> str:
    """The digits, with so many before the decimal point and the sign of a product."""
    kept = f"left({digits}, {point} + {to.scale + rounds})"
    return f"try_cast(concat({_SIGN}, overlay({kept} PLACING '.' FROM {point} + 1 FOR 0)) AS {to})"


def _struct(fields: dict[str, str]) -> str:
    return "named_struct(" + ", ".join(f"'{name}', {part}" for name, part in fields.items()) + ")"


def _over(fields: dict[str, str], body: str, name: str = "v") -> str:
    """Each field is computed once."""
    return f"transform(array({_struct(fields)}), {name} -> {body})[0]"
