"""How good a model's predictions are, over the rows that have a label."""

from typing import Any

import numpy as np
import pyarrow as pa

_MOST_CELLS = 400


def model_quality(predictions: pa.Array, labels: pa.Array) -> dict[str, Any]:
    """Doubles are of a regression, and text of a classification."""
    pairs = pa.table({"prediction": predictions, "label": labels}).drop_null()
    if not pa.types.is_floating(labels.type):
        return _of_classes(pairs) if pairs.num_rows else {}
    predicted, actual = (column.to_numpy() for column in pairs.columns)
    known = np.isfinite(predicted) & np.isfinite(actual)
    with np.errstate(over="ignore", invalid="ignore"):
        return _of_numbers(predicted[known], actual[known]) if known.any() else {}


def _of_numbers(predicted: np.ndarray, actual: np.ndarray) -> dict[str, Any]:
    errors, variance, nonzero = np.abs(predicted - actual), float(np.var(actual)), actual != 0
    squared = float(np.mean(errors**2))
    return {
        "mean_squared_error": squared,
        "root_mean_squared_error": squared**0.5,
        "mean_absolute_error": float(errors.mean()),
        "mean_absolute_percentage_error": 100 * float(np.mean(errors[nonzero] / np.abs(actual[nonzero])))
        if nonzero.any()
        else None,
        "r2_score": 1 - squared / variance if variance else None,
    }


def _of_classes(pairs: pa.Table) -> dict[str, Any]:
    cells = (
        pairs.group_by(["prediction", "label"]).aggregate([([], "count_all")]).rename_columns({"count_all": "count"})
    )
    cells = cells.sort_by([("count", "descending"), ("label", "ascending"), ("prediction", "ascending")])
    names = np.concatenate([cells[side].to_numpy() for side in ("prediction", "label")])
    classes, places = np.unique(names, return_inverse=True)
    (said, was), counts = places.reshape(2, -1), cells["count"].to_numpy()
    predicted, actual = (np.bincount(side, counts, len(classes)) for side in (said, was))
    right = np.bincount(was, counts * (said == was), len(classes))

    def averages(wholes: np.ndarray) -> dict[str, float]:
        """A class that was never predicted, or never true, scores 0."""
        scores = right / np.where(wholes > 0, wholes, 1)
        return {"macro": float(scores.mean()), "weighted": float(np.average(scores, weights=actual))}

    return {
        "accuracy_score": float(right.sum() / counts.sum()),
        "precision": averages(predicted),
        "recall": averages(actual),
        "f1_score": averages((predicted + actual) / 2),
        "confusion_matrix": cells.slice(0, _MOST_CELLS).to_pylist(),
    }
