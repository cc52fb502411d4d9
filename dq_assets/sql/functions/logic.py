"""Comparisons, tests for NULL, and choices among values."""

from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.lineage.untyped_text import has_declared_type, may_be_values, roughly, unless_blank, written
from dq_assets.sql.typed.coercion import chosen, comparable, unified
from dq_assets.sql.typed.constructors import (
    SAME,
    all_of,
    any_of,
    case,
    checked,
    coalesce,
    is_null,
    joined,
    negated,
    not_null,
    null,
    once,
    sql,
    string,
)
from dq_assets.sql.typed.datatypes import BOOLEAN, STRING, VOID
from dq_assets.sql.typed.ordering import compared, is_day_for, verify_orderable, with_constants
from dq_assets.sql.typed.values import Dual, Value

LOGIC = Family()

for _operator in ("=", "<>", "<=>", "<", "<=", ">", ">="):
    LOGIC.built(f"{_operator}(ANY, ANY)")(partial(lambda sign, left, right: compared(left, sign, right), _operator))
LOGIC.built("and(BOOLEAN, BOOLEAN...)")(all_of)
LOGIC.built("or(BOOLEAN, BOOLEAN...)")(any_of)
LOGIC.built("not(BOOLEAN)")(negated)
LOGIC.spelled("equal_null(ANY, ANY)", "a <=> b")
LOGIC.spelled("between(ANY, ANY, ANY)", "a >= b AND a <= c")
LOGIC.spelled("nvl2(ANY, ANY, ANY)", "if(a IS NOT NULL, b, c)")
LOGIC.spelled("nullifzero(ANY)", "nullif(a, 0)")
LOGIC.spelled("zeroifnull(ANY)", "coalesce(a, 0)")
LOGIC.built("typeof(ANY)")(lambda value: string(value.type.simple))


@LOGIC.built("isnull(ANY)")
def _is_null(value: Value) -> Value:
    """Text that does not convert to its declared type is there, and blank text is not."""
    return is_null(unless_blank(written(value)) if has_declared_type(value) else roughly(value))


LOGIC.built("isnotnull(ANY)")(lambda value: negated(_is_null(value)) if isinstance(value.op, Dual) else not_null(value))


@LOGIC.built("in(ANY, ANY, ANY...)")
def _among(tested: Value, *listed: Value) -> Value:
    if has_declared_type(tested) and all(one.is_literal and one.type == STRING for one in listed):
        return with_constants(_is_listed, tested, listed)
    if has_declared_type(tested) and any(one.type == STRING for one in listed):
        return any_of(*(compared(tested, "=", one) for one in listed))
    return _is_listed(tested, *listed)


def _is_listed(*values: Value) -> Value:
    tested, *listed = comparable(values) if values[2:] or not values[0].type.is_decimal else unified(values)
    verify_orderable(tested, "compares")
    if tested.type.is_nested or any(is_day_for(tested, one) for one in listed):
        return once(lambda x: any_of(*(compared(x, "=", one) for one in listed)), tested)
    places = ", ".join(f"_{at}_" for at in range(1, len(values)))
    # DuckDB repeats the tested value for each item of a short list.
    return once(lambda x: sql(BOOLEAN, f"a IN ({places})", x, *listed, cluster=SAME), tested)


@LOGIC.built("coalesce(ANY, ANY...)", "nvl ifnull(ANY, ANY)")
def _coalesce(*choices: Value) -> Value:
    return chosen(choices, coalesce)


@LOGIC.built("if iff(BOOLEAN, ANY, ANY)", "when(ANY, ANY, ANY...)")
def choice(*parts: Value) -> Value:
    """Pairs of a test and a result, and perhaps a result for where no test is true."""
    parts = parts if len(parts) % 2 else (*parts, null(VOID))
    tests = [_test(part) for part in parts[:-1:2]]

    def build(*results: Value) -> Value:
        return case(*(one for pair in zip(tests, results, strict=False) for one in pair), results[-1])

    return chosen([*parts[1::2], parts[-1]], build)


def _test(value: Value) -> Value:
    return unified([value, null(BOOLEAN)])[0]


@LOGIC.built("nullif(ANY, ANY)")
def _null_if(value: Value, other: Value) -> Value:
    return once(lambda x: choice(compared(x, "=", other), null(VOID), x), value)


def _extreme(operator: str, *values: Value) -> Value:
    def build(*given: Value) -> Value:
        verify_orderable(given[0], "compares")
        if not given[0].type.is_nested and not any(map(may_be_values, given)):
            return sql(given[0].type, f"{'greatest' if operator == '>' else 'least'}(...)", *given, cluster=SAME)
        best = given[0]
        for other in given[1:]:
            best = once(lambda x, y: case(any_of(is_null(x), compared(y, operator, x)), y, x), best, other)
        return best

    picked = chosen(values, build)
    return picked.args[0] if isinstance(picked.op, Dual) else picked


LOGIC.built("greatest(ANY, ANY, ANY...)")(partial(_extreme, ">"))
LOGIC.built("least(ANY, ANY, ANY...)")(partial(_extreme, "<"))


@LOGIC.built("raise_error(STRING)")
def _raise_error(message: Value) -> Value:
    return checked(null(VOID), coalesce(message, string("raise_error")))


@LOGIC.built("assert_true(BOOLEAN, STRING = 'a condition of assert_true is not true')")
def _assert_true(test: Value, message: Value) -> Value:
    return checked(null(VOID), case(test, null(STRING), joined(coalesce(cast(message, STRING), string("")))))
