"""Each statistic against pandas or SciPy. Unless a test says otherwise, they agree to nine digits."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from scipy.spatial import distance

from dq_assets.monitoring.profiling import summaries
from dq_assets.monitoring.profiling.distances import compare
from dq_assets.monitoring.profiling.models import model_quality
from dq_assets.monitoring.profiling.summaries import Summary, summarize

CHANCE = np.random.default_rng(0)
NUMBERS = {
    "normal": (CHANCE.normal(0, 1, 30_000), CHANCE.normal(0.3, 1.2, 20_000)),
    "skewed": (CHANCE.lognormal(3, 1.5, 30_000), CHANCE.lognormal(3.2, 1.5, 9_000)),
    "few values": (CHANCE.poisson(2, 5_000), CHANCE.poisson(3, 400)),
    "mostly zero": tuple(CHANCE.exponential(50, 20_000) * (CHANCE.random(20_000) < share) for share in (0.3, 0.4)),
    "tiny": (np.array([1.0, 2.0]), np.array([1.5, 7.0, 7.0])),
}


def close(value):
    return pytest.approx(value, rel=1e-9, abs=1e-12)


def of(values):
    return summarize(pa.array(values))


def stability_index(now, before):
    edges = np.unique(np.quantile(before, np.arange(1, 10) / 10, method="inverted_cdf"))
    edges = [-np.inf, *[np.nextafter(edges[0], -np.inf)] * int(edges[0] == before.min()), *edges, np.inf]
    p, q = (
        pd.Series(np.searchsorted(edges, one))
        .value_counts(normalize=True)
        .reindex(range(1, len(edges)), fill_value=0)
        .clip(1e-4)
        for one in (now, before)
    )
    return ((p - q) * np.log(p / q)).sum()


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers(name):
    values = NUMBERS[name][0]
    series, found = pd.Series(values), of([*values.tolist(), None]).statistics
    assert found["quantiles"] == close(series.quantile(np.arange(101) / 100).tolist())
    expected = {
        **{"count": len(series), "num_nulls": 1, "num_zeros": (series == 0).sum(), "distinct_count": series.nunique()},
        **{"avg": series.mean(), "stddev": series.std(), "min": series.min(), "max": series.max()},
        **{"median": series.median(), "percent_null": 100 / (len(series) + 1), "num_nan": 0},
        **{"percent_zeros": 100 * (series == 0).mean(), "percent_distinct": 100 * series.nunique() / len(series)},
    }
    assert {key: found[key] for key in expected} == close(expected)


@pytest.mark.parametrize("many_rows", [1, 10**6])
def test_text_and_decimals_whoever_counts_them(monkeypatch, many_rows):
    monkeypatch.setattr(summaries, "_MANY_ROWS", many_rows)
    series = pd.Series([f"é{n}" for n in np.random.default_rng(1).zipf(1.5, 3000)] + [""])
    found, lengths = of(series.tolist()).statistics, series.str.len()
    top = series.value_counts().sort_index().sort_values(ascending=False, kind="stable").head(20)
    assert found["frequent_items"] == [{"item": item, "count": count} for item, count in top.items()]
    assert [found[key] for key in ("distinct_count", "min_length", "max_length", "avg_length")] == close(
        [series.nunique(), lengths.min(), lengths.max(), lengths.mean()]
    )
    found = of([Decimal("10.10"), Decimal("-0.07"), Decimal("2.50"), Decimal("2.50")]).statistics
    assert [found[key] for key in ("min", "median", "max", "distinct_count")] == [-0.07, 2.5, 10.1, 3]


def test_odd_values():
    found = of([1.0, 3.0, np.nan, np.nan, np.inf, None]).statistics
    assert [found[key] for key in ("count", "num_nan", "percent_nan", "distinct_count", "avg", "max")] == [
        5,
        2,
        40,
        3,
        2,
        3,
    ]
    assert of([2**62, 2**62 + 1]).statistics["distinct_count"] == 2
    assert of([1e308, -1e308, 1e308]).statistics["median"] == 1e308
    assert of([[1], None]).statistics == {"count": 1, "num_nulls": 1, "percent_null": 50}
    assert of([True, True, False]).statistics["frequent_items"][0] == {"item": "true", "count": 2}


@pytest.mark.parametrize("name", NUMBERS)
def test_drift_of_numbers(name):
    now, before = NUMBERS[name]
    found, test = compare(of(now), of(before)), stats.ks_2samp(now, before, method="asymp")
    exact = {
        "wasserstein_distance": stats.wasserstein_distance(now, before),
        "population_stability_index": stability_index(now, before),
        "avg_delta": now.mean() - before.mean(),
        "count_delta": len(now) - len(before),
    }
    assert found["ks_test"] == close({"statistic": test.statistic, "pvalue": test.pvalue})
    assert {key: found[key] for key in exact} == close(exact)

    # Against a snapshot or a baseline, which is kept as some thousands of points, the docs give these tolerances.
    kept = compare(of(now), Summary(of(before).statistics, of(before).distribution.compressed()))
    assert kept["ks_test"]["statistic"] == pytest.approx(test.statistic, abs=0.001)
    assert kept["wasserstein_distance"] == pytest.approx(exact["wasserstein_distance"], abs=np.ptp(before) / 2000)
    assert kept["population_stability_index"] == pytest.approx(exact["population_stability_index"], abs=0.005)


@pytest.mark.parametrize(("now", "before"), [("aaabbcxy", "abbbcczz"), ("ab", "ab"), ("aab", "cd"), ("aaaa", "aa")])
def test_drift_of_categories(now, before):
    now, before = list(now * 7), list(before * 5)
    table = pd.concat([pd.Series(one).value_counts() for one in (now, before)], axis=1).fillna(0)
    (p, q), test = (table / table.sum()).T.to_numpy(), stats.chi2_contingency(table, correction=False)
    found = compare(of(now), of(before))
    assert found["chi_squared_test"] == close({"statistic": test.statistic, "pvalue": test.pvalue})
    assert [found[key] for key in ("js_distance", "tv_distance", "l_infinity_distance")] == close(
        [distance.jensenshannon(p, q), distance.cityblock(p, q) / 2, distance.chebyshev(p, q)]
    )


def test_drift_goes_by_the_size_of_the_effect():
    def shifted(rows, by):
        return compare(of(chance.normal(by, 1, rows)), of(chance.normal(0, 1, rows)))

    def mixed(rows, share):
        return compare(*(of(chance.choice(["a", "b"], rows, p=[one, 1 - one])) for one in (share, 0.5)))

    chance = np.random.default_rng(5)
    slight, tilted = shifted(300_000, 0.03), mixed(300_000, 0.52)
    assert max(slight["ks_test"]["pvalue"], tilted["chi_squared_test"]["pvalue"]) < 1e-9
    assert [one["drifted"] for one in (slight, tilted, shifted(500, 0.8), mixed(500, 0.85))] == [
        False,
        False,
        True,
        True,
    ]
    assert not any(shifted(25, 0)["drifted"] or mixed(25, 0.5)["drifted"] for _ in range(40))
    for ids in (np.arange(2100), np.arange(2100) * 10, np.append(np.arange(2100) + 10**6, -(10**6))):
        assert compare(of(ids + 3000), of(ids), "n")["drifted"] is None
    sparse = np.cumsum(chance.integers(1, 100, 3000))
    names = ("id", "order_id", "InvoiceNo", "Customer ID", "paid", "PAID")
    assert [compare(of(sparse[900:]), of(sparse[:2100]), name)["drifted"] for name in names] == [None] * 4 + [True] * 2
    dollars = chance.integers(100, 100_000, 300)
    assert compare(of(dollars * 100), of(dollars), "price")["drifted"]
    assert compare(of(np.arange(300) * 100), of(range(300)), "price")["drifted"]
    assert compare(of([f"a{n}" for n in range(99)]), of([f"b{n}" for n in range(99)]))["drifted"] is None


def test_model_quality():
    chance = np.random.default_rng(6)
    frame = pd.DataFrame({"said": chance.choice(list("abd"), 500), "was": chance.choice(list("abc"), 500)})
    found = model_quality(pa.array([*frame["said"], "a"]), pa.array([*frame["was"], None]))
    table = pd.crosstab(frame["said"], frame["was"]).reindex(index=list("abcd"), columns=list("abcd"), fill_value=0)
    precision, recall = ((np.diag(table) / table.sum(axis=side)).fillna(0) for side in (1, 0))
    for name, scores in {
        "precision": precision,
        "recall": recall,
        "f1_score": (2 * precision * recall / (precision + recall)).fillna(0),
    }.items():
        assert found[name] == close({"macro": scores.mean(), "weighted": np.average(scores, weights=table.sum())})
    assert found["accuracy_score"] == close((frame["said"] == frame["was"]).mean())
    assert {
        (one["prediction"], one["label"]): one["count"] for one in found["confusion_matrix"]
    } == frame.value_counts().to_dict()

    was = pd.Series(chance.normal(50, 5, 500))
    errors = pd.Series(chance.normal(1, 2, 500))
    assert model_quality(pa.array(was + errors), pa.array(was)) == close(
        {
            "mean_squared_error": (errors**2).mean(),
            "root_mean_squared_error": (errors**2).mean() ** 0.5,
            "mean_absolute_error": errors.abs().mean(),
            "mean_absolute_percentage_error": 100 * (errors / was).abs().mean(),
            "r2_score": 1 - (errors**2).sum() / ((was - was.mean()) ** 2).sum(),
        }
    )
