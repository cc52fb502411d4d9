"""How far one column's values are from those of another window."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dq_assets.monitoring.profiling.summaries import Distribution, Summary

SIGNIFICANT_PSI = 0.2
SIGNIFICANT_JS = 0.15
"""About the distance of a shift whose index is 0.2."""
_BY_CHANCE = 0.001
_EMPTY_BIN = 0.0001
_ROWS_A_CATEGORY, _ALL_BUT_UNIQUE, _DENSE = 10, 95, 5
_STRAYS = 0.01
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|key|no)$|[a-z](Id|ID|Key|No)$")
_DELTAS = ("count", "avg", "percent_null", "percent_zeros", "percent_distinct")


def compare(now: Summary, before: Summary, integer_column: str | None = None) -> dict[str, Any]:
    """`drifted` needs an effect of some size, which more rows do not bring about, and one that chance would not give.

    It is None for a column of identifiers, which are new in every window. Only one of integers is given by name.
    """
    found: dict[str, Any] = {
        f"{name}_delta": now.statistics[name] - before.statistics[name]
        for name in _DELTAS
        if now.statistics.get(name) is not None and before.statistics.get(name) is not None
    }
    first, second = now.distribution, before.distribution
    if first is None or second is None or first.is_numeric != second.is_numeric:
        return found
    if not first.is_numeric:
        return found | _of_categories(first, second)
    is_an_id = integer_column is not None and _are_ids(first, second, integer_column)
    return found | _of_numbers(first, second) | ({"drifted": None} if is_an_id else {})


def _are_ids(now: Distribution, before: Distribution, name: str) -> bool:
    """They hardly repeat, and are named as ids are, or lie a step apart, or go on from where the others stopped."""
    if 100 * len(now.counts) < _ALL_BUT_UNIQUE * now.counts.sum():
        return False
    new, old = now.values.to_numpy(), before.values.to_numpy()
    step = min((np.diff(one).min() for one in (new, old) if len(one) > 1), default=1)
    spans = (np.ptp(np.quantile(one, [_STRAYS, 1 - _STRAYS])) for one in (new, old))
    is_dense = all(span <= _DENSE * step * one.counts.sum() for span, one in zip(spans, (now, before), strict=True))
    return bool(_ID_NAME.search(name) or is_dense or 0 < new[0] - old[-1] < 3 * (old[-1] - old[0]))


def _of_numbers(now: Distribution, before: Distribution) -> dict[str, Any]:
    from scipy.stats import kstwo

    n, m = int(now.counts.sum()), int(before.counts.sum())
    points = np.concatenate([now.values.to_numpy(), before.values.to_numpy()])
    # A stable sort merges two sorted runs in one pass. Whole numbers keep the sums exact.
    order = np.argsort(points, kind="stable")
    lead = np.cumsum(np.concatenate([now.counts * m, before.counts * -n])[order])
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.diff(points[order])
        gaps = np.abs(lead[:-1]) / (n * m) * (steps > 0)
        statistic, moved = float(gaps.max()), float(np.sum(gaps * steps))
    pvalue = float(np.clip(kstwo.sf(statistic, max(round(n * m / (n + m)), 1)), 0, 1))
    index = _stability_index(now, before)
    return {
        "ks_test": {"statistic": statistic, "pvalue": pvalue},
        "wasserstein_distance": moved,
        "population_stability_index": index,
        "drifted": index >= SIGNIFICANT_PSI and pvalue < _BY_CHANCE,
    }


def _stability_index(now: Distribution, before: Distribution) -> float:
    """Over the deciles of `before`, each bin closed at the top. If the least value is one, a bin lies below it too."""
    values, ends = before.values.to_numpy(), np.cumsum(before.counts)
    edges = np.unique(values[np.searchsorted(ends * 10, np.arange(1, 10) * ends[-1])])
    edges = np.insert(edges, 0, np.nextafter(edges[0], -np.inf)) if edges[0] == values[0] else edges
    p, q = (np.maximum(np.diff(_share_up_to(one, edges), prepend=0, append=1), _EMPTY_BIN) for one in (now, before))
    return float(np.sum((p - q) * np.log(p / q)))


def _share_up_to(distribution: Distribution, points: np.ndarray) -> np.ndarray:
    ends = np.concatenate([[0], np.cumsum(distribution.counts)])
    return np.asarray(ends[np.searchsorted(distribution.values.to_numpy(), points, side="right")] / ends[-1])


def _of_categories(now: Distribution, before: Distribution) -> dict[str, Any]:
    from scipy.special import chdtrc, rel_entr

    places = pc.index_in(now.values, before.values).fill_null(-1).to_numpy()
    is_new, is_gone = places < 0, np.ones(len(before.counts), bool)
    is_gone[places[~is_new]] = False
    new, gone = now.counts[is_new], before.counts[is_gone]
    # The categories that only one side has count in each sum as one category would, and there may be millions.
    table = np.stack([now.counts[~is_new], before.counts[places[~is_new]]]).astype(float)
    sizes, freedom = np.array([[now.counts.sum()], [before.counts.sum()]], float), len(new) + len(before.counts) - 1
    shares = table / sizes
    furthest = max(
        np.abs(shares[0] - shares[1]).max(initial=0),
        new.max(initial=0) / sizes[0, 0],
        gone.max(initial=0) / sizes[1, 0],
    )
    alone = np.diag([new.sum(), gone.sum()])
    table = np.hstack([table, alone[:, alone.any(axis=0)]])
    expected = sizes * table.sum(axis=0) / sizes.sum()
    statistic = float(np.sum((table - expected) ** 2 / expected))
    pvalue = float(chdtrc(freedom, statistic)) if freedom else 1.0
    p, q = table / sizes
    divergence = max(float(np.sum(rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2))) / 2, 0)
    by_chance = freedom * float(np.sum(1 / sizes)) / 8
    has_drifted = divergence - by_chance >= SIGNIFICANT_JS**2 and pvalue < _BY_CHANCE
    return {
        "chi_squared_test": {"statistic": statistic, "pvalue": pvalue},
        "js_distance": divergence**0.5,
        "tv_distance": float(np.abs(p - q).sum() / 2),
        "l_infinity_distance": float(furthest),
        "drifted": has_drifted if freedom * _ROWS_A_CATEGORY <= sizes.sum() else None,
    }
