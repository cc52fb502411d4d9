"""Variances, skewness and kurtosis, correlation and linear regression."""

from collections.abc import Callable
from functools import partial

from dq_assets.sql.errors import Unsupported
from dq_assets.sql.functions.aggregates.primitives import Frame, count_of, listed
from dq_assets.sql.functions.aggregates.totals import average
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.typed.constructors import SAME, aggregate, all_of, case, either, not_null, sql
from dq_assets.sql.typed.datatypes import DOUBLE
from dq_assets.sql.typed.values import Value

MOMENTS = Family("aggregate")


def _double(template: str, *args: Value) -> Value:
    return sql(DOUBLE, template, *args, cluster=SAME)


def _spread(value: Value, frame: Frame) -> Value:
    """The variance of the population."""
    # DuckDB's var_pop raises at a NaN or an infinity.
    found = aggregate(DOUBLE, "covar_pop(a, a)", value, cluster="var_pop(a)")
    if frame == Frame.SLIDING:
        found = either(found, _central_moment(value, 2))
    least, most = (aggregate(DOUBLE, f"{name}(a)", value, cluster=SAME) for name in ("min", "max"))
    # Where an engine merges partial results, it can leave a trace of variance in a constant.
    return _double("CASE WHEN b = c AND NOT isnan(a) THEN 0 ELSE a END", found, least, most)


def _of_a_sample(moment: Value, value: Value) -> Value:
    return _double("a * b / nullif(b - 1, 0)", moment, count_of(value))


def _variance(is_sample: bool, is_root: bool, value: Value, frame: Frame = Frame.GROUP) -> Value:
    found = _of_a_sample(_spread(value, frame), value) if is_sample else _spread(value, frame)
    return _double("sqrt(a)", found) if is_root else found


for _names, _is_sample, _is_root in (
    ("var_samp variance", True, False),
    ("var_pop", False, False),
    ("stddev_samp stddev std", True, True),
    ("stddev_pop", False, True),
):
    MOMENTS.built(f"{_names}(DOUBLE)", traits="frame")(partial(_variance, _is_sample, _is_root))


def _central_moment(value: Value, power: int, frame: Frame = Frame.GROUP) -> Value:
    """In two passes. DuckDB's own skewness subtracts sums of powers, which loses every digit of large numbers."""
    term = " * ".join(["(_dq_item - _dq_mean)"] * power)
    if frame == Frame.WHOLE:
        mean = aggregate(DOUBLE, "avg(a)", value, cluster=SAME)
        each = _double(" * ".join(["(a - b)"] * power), value, mean)
        return aggregate(DOUBLE, "avg(a)", each, cluster=SAME)
    # The mean is named, or it would be computed again for each item.
    here = f"invoke(lambda _dq_mean: list_avg(list_transform(a, lambda _dq_item: {term})), list_avg(a))"
    mean_of = "aggregate(a, CAST(0 AS DOUBLE), (_dq_sum, _dq_item) -> _dq_sum + {}) / nullif(size(a), 0)".format
    there = f"transform(array({mean_of('_dq_item')}), _dq_mean -> {mean_of(term)})[0]"
    return sql(DOUBLE, here, listed(value), cluster=there)


def _shape(power: int, formula: str, value: Value, frame: Frame = Frame.GROUP) -> Value:
    spread = _double("nullif(a, 0)", _spread(value, frame))
    return _double(formula, _central_moment(value, power, frame), spread)


MOMENTS.built("skewness(DOUBLE)", traits="frame")(partial(_shape, 3, "a / sqrt(b * b * b)"))
MOMENTS.built("kurtosis(DOUBLE)", traits="frame")(partial(_shape, 4, "a / (b * b) - 3"))


class _Pairs:
    """The rows in which both values are given."""

    def __init__(self, y: Value, x: Value, frame: Frame) -> None:
        self.y, self.x = case(not_null(x), y), case(not_null(y), x)
        self.frame, self._given = frame, (y, x)

    @property
    def count(self) -> Value:
        return count_of(case(all_of(*map(not_null, self._given)), self._given[0]))

    @property
    def covariance(self) -> Value:
        found = aggregate(DOUBLE, "covar_pop(a, b)", *self._given, cluster=SAME)
        return _double("CASE WHEN (b = 0 OR c = 0) AND NOT isnan(a) THEN 0 ELSE a END", found, *self.spreads)

    @property
    def spreads(self) -> tuple[Value, Value]:
        return _spread(self.y, self.frame), _spread(self.x, self.frame)

    @property
    def slope(self) -> Value:
        return _double("a / nullif(b, 0)", self.covariance, self.spreads[1])

    @property
    def intercept(self) -> Value:
        return _double("a - b * c", average(self.y, self.frame), self.slope, average(self.x, self.frame))

    @property
    def correlation(self) -> Value:
        """Times the count, as Spark has them, so that the last digit is the same."""
        formula = "CASE WHEN b <> 0 AND c <> 0 THEN a * d / nullif(sqrt((b * d) * (c * d)), 0) END"
        return _double(formula, self.covariance, *self.spreads, self.count)

    @property
    def determination(self) -> Value:
        formula = "CASE WHEN c = 0 THEN NULL WHEN b = 0 THEN 1 ELSE a * a END"
        return _double(formula, self.correlation, *self.spreads)


_OF_PAIRS: dict[str, Callable[[_Pairs], Value]] = {
    "covar_pop(DOUBLE, DOUBLE)": lambda pairs: pairs.covariance,
    "covar_samp(DOUBLE, DOUBLE)": lambda pairs: _of_a_sample(pairs.covariance, pairs.x),
    "corr(DOUBLE, DOUBLE)": lambda pairs: pairs.correlation,
    "regr_slope(DOUBLE, DOUBLE)": lambda pairs: pairs.slope,
    "regr_intercept(DOUBLE, DOUBLE)": lambda pairs: pairs.intercept,
    "regr_r2(DOUBLE, DOUBLE)": lambda pairs: pairs.determination,
    "regr_syy(DOUBLE, DOUBLE)": lambda pairs: _double("a * b", pairs.spreads[0], pairs.count),
    "regr_sxx(DOUBLE, DOUBLE)": lambda pairs: _double("a * b", pairs.spreads[1], pairs.count),
    "regr_sxy(DOUBLE, DOUBLE)": lambda pairs: _double("a * b", pairs.covariance, pairs.count),
    "regr_count(NUMBER, NUMBER)": lambda pairs: pairs.count,
    "regr_avgy(NUMBER, NUMBER)": lambda pairs: average(pairs.y, pairs.frame),
    "regr_avgx(NUMBER, NUMBER)": lambda pairs: average(pairs.x, pairs.frame),
}


def _of_pairs(signature: str, y: Value, x: Value, frame: Frame = Frame.GROUP, distinct: bool = False) -> Value:
    if distinct:
        raise Unsupported(f"{signature.partition('(')[0]} with DISTINCT", "Select the distinct pairs in a subquery.")
    return _OF_PAIRS[signature](_Pairs(y, x, frame))


for _signature in _OF_PAIRS:
    MOMENTS.built(_signature, traits="frame distinct")(partial(_of_pairs, _signature))
