"""The columns of the system tables that monitors write."""

import pyarrow as pa

from dq_assets.spec.types import TIMESTAMP

OF_VALUES = ("avg", "min", "max", "stddev", "median", "quantiles", "earliest", "latest", "frequent_items")
"""The statistics of a column that may give a value away."""

_TEXT, _NUMBER, _REAL = pa.string(), pa.int64(), pa.float64()


def _all(dtype: pa.DataType, names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, dtype) for name in names.split()]


_WINDOW = pa.struct(_all(TIMESTAMP, "start end"))
_BAND = [("status", _TEXT), *_all(_REAL, "last_value predicted_value min_predicted_value max_predicted_value")]
_TEST = pa.struct(_all(_REAL, "statistic pvalue"))
_AVERAGES = pa.struct(_all(_REAL, "macro weighted"))
_PLACE = [
    ("table_name", _TEXT),
    ("window", _WINDOW),
    *_all(_TEXT, "granularity slice_key slice_value model_id column_name data_type"),
]
_KEEPING = [*_all(_TEXT, "profile_type window_id stamp run_id"), ("computed_at", TIMESTAMP)]

RESULTS = pa.schema(
    [
        ("event_time", TIMESTAMP),
        *_all(_TEXT, "schema_name table_name full_name status message"),
        (
            "freshness",
            pa.struct([("status", _TEXT), *_all(TIMESTAMP, "last_value predicted_value max_predicted_value deadline")]),
        ),
        ("completeness", pa.struct([*_BAND, ("window", _WINDOW)])),
        ("percent_null", pa.list_(pa.struct([("column_name", _TEXT), *_BAND]))),
        ("slices", pa.list_(pa.struct([*_all(_TEXT, "slice_key slice_value"), *_BAND]))),
        ("drift", pa.struct([("status", _TEXT), ("columns", pa.list_(_TEXT))])),
        ("downstream_impact", pa.struct([("num_downstream_tables", _NUMBER), ("tables", pa.list_(_TEXT))])),
        ("root_cause_analysis", pa.struct([*_all(_TEXT, "table_name state"), ("path", pa.list_(_TEXT))])),
        ("run_id", _TEXT),
        ("computed_at", TIMESTAMP),
    ]
)

INCIDENTS = pa.schema(
    [
        ("id", _NUMBER),
        *_all(_TEXT, "table_name check_name subject status message root_cause"),
        ("downstream", pa.list_(_TEXT)),
        *_all(TIMESTAMP, "opened_at last_seen_at resolved_at"),
        *_all(_TEXT, "assignee reason run_id"),
    ]
)

PROFILES = pa.schema(
    [
        *_PLACE,
        *_all(_NUMBER, "count num_nulls num_zeros num_nan"),
        *_all(_REAL, "avg min max stddev median"),
        ("quantiles", pa.list_(_REAL)),
        *_all(TIMESTAMP, "earliest latest"),
        *_all(_NUMBER, "min_length max_length"),
        ("avg_length", _REAL),
        ("distinct_count", _NUMBER),
        ("frequent_items", pa.list_(pa.struct([("item", _TEXT), ("count", _NUMBER)]))),
        *_all(_REAL, "percent_null percent_zeros percent_nan percent_distinct"),
        ("custom_metrics", pa.map_(_TEXT, _REAL)),
        ("accuracy_score", _REAL),
        *_all(_AVERAGES, "precision recall f1_score"),
        ("confusion_matrix", pa.list_(pa.struct([*_all(_TEXT, "prediction label"), ("count", _NUMBER)]))),
        *_all(_REAL, "mean_squared_error root_mean_squared_error mean_absolute_error"),
        *_all(_REAL, "mean_absolute_percentage_error r2_score"),
        *_KEEPING,
    ]
)

DRIFTS = pa.schema(
    [
        *_PLACE,
        ("window_cmp", _WINDOW),
        ("drift_type", _TEXT),
        ("count_delta", _NUMBER),
        *_all(_REAL, "avg_delta percent_null_delta percent_zeros_delta percent_distinct_delta"),
        ("ks_test", _TEST),
        *_all(_REAL, "wasserstein_distance population_stability_index"),
        ("chi_squared_test", _TEST),
        *_all(_REAL, "js_distance tv_distance l_infinity_distance"),
        ("drifted", pa.bool_()),
        ("custom_metric_deltas", pa.map_(_TEXT, _REAL)),
        *_KEEPING,
    ]
)
