"""Profiles in the system tables, and what is computed again."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from scipy import stats

from dq_assets.erasure.forget import forget
from dq_assets.monitoring.profiling import profiles
from dq_assets.monitoring.state import Memory
from dq_assets_tests.folders import remove_tree, write_file
from dq_assets_tests.monitoring.histories import Theirs, alarms, day, look, orders, query
from dq_assets_tests.projects import files_with

KEYS = ("granularity", "window_id", "slice_key", "slice_value", "model_id", "column_name", "drift_type")


def stored(shop, name, **wanted):
    rows = [row for row in shop.rows(f"system.{name}_metrics") if all(row[key] == one for key, one in wanted.items())]
    return sorted(rows, key=lambda row: [row.get(key) or "" for key in KEYS])


def test_a_time_series_by_slice_agrees_with_pandas_and_scipy(shop):
    metrics = {"total": "sum(amount)", "dear": "count_if(amount > 105) / count(*) -- a share"}
    theirs = Theirs(
        shop, timestamp="at", slices=["country", "amount > 100"], granularity=["1d", "month"], metrics=metrics
    )
    theirs.write(rows := orders([0, 1, 400]))
    assert theirs.look(day(2)).windows_profiled == 5
    frame = rows.to_pandas()
    days = frame[frame["country"] == "FR"].groupby(frame["at"].dt.floor("D"))["amount"]
    where = {"granularity": "1 day", "slice_value": "FR"}
    found = stored(shop, "profile", column_name="amount", **where)
    assert [row["window"] for row in found] == [{"start": day(n), "end": day(n + 1)} for n in (0, 1, 400)]
    assert [row["avg"] for row in found] == pytest.approx(days.mean().tolist())
    found = [dict(row["custom_metrics"]) for row in stored(shop, "profile", column_name=":table", **where)]
    assert found == [pytest.approx({"total": own.sum(), "dear": (own > 105).mean()}) for _, own in days]
    _, last = stored(shop, "drift", column_name="amount", **where)
    assert (last["drift_type"], last["window_cmp"]["start"]) == ("CONSECUTIVE", day(1))
    assert last["wasserstein_distance"] == pytest.approx(
        stats.wasserstein_distance(*map(days.get_group, (day(400), day(1))))
    )
    sql = "SELECT count, custom_metrics['total'] AS total FROM system.profile_metrics WHERE column_name = ':table' AND "
    dear = frame[(frame["amount"] > 100) & (frame["at"] < day(9))]["amount"]
    assert query(shop, sql + "granularity = '1 month' AND slice_value = 'true' AND window.start < '2025-02-01'") == [
        {"count": len(dear), "total": pytest.approx(dear.sum())}
    ]
    theirs.declare(timestamp="at", granularity="1 year")
    theirs.look(day(2))
    assert {row["granularity"] for name in ("profile", "drift") for row in stored(shop, name)} == {"1 year"}


@pytest.mark.slow
def test_only_windows_that_changed_are_computed_and_the_result_is_that_of_a_fresh_start(shop, monkeypatch):
    def computed():
        found = theirs.look()
        assert found.error is None
        days = [
            {(row["window"]["start"] - day(0)).days for row in stored(shop, name, run_id=found.run_id)}
            for name in ("profile", "drift")
        ]
        return [sorted(own) for own in days]

    def everything():
        return [{**row, "run_id": 0, "computed_at": 0} for name in ("profile", "drift") for row in stored(shop, name)]

    monkeypatch.setattr(profiles, "_WINDOWS_AT_ONCE", 3)
    theirs = Theirs(shop, timestamp="at", slices="country")
    for number in range(7):
        theirs.write(orders([number], size=30))
    assert (computed(), computed()) == ([[0, 1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6]], [[], []])
    theirs.write(orders([7], size=30))
    assert computed() == [[7], [7]]
    assert query(shop, "SELECT kind, rows FROM system.usage ORDER BY timestamp DESC LIMIT 2") == [
        {"kind": "profile", "rows": 60},
        {"kind": "monitor", "rows": 30},
    ]
    theirs.write(orders([2], size=3, seed=1))
    assert computed() == [[2], [2, 3]]
    theirs.delta.update({"amount": "amount + 1"}, predicate="id = 40001")
    assert computed() == [[4], [4, 5]]
    theirs.delta.optimize.compact()
    assert computed() == [[], []]
    theirs.delta.delete("id < 10000 OR id BETWEEN 50000 AND 59999")
    theirs.delta.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert computed() == [[], [6]]
    stepwise = everything()
    remove_tree(shop.lake)
    computed()
    assert everything() == stepwise


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [pa.timestamp("us"), pa.date32(), pa.string()])
def test_a_time_with_no_zone_is_in_the_projects(shop, dtype):
    shop.write("dq.yaml", "name: shop\ntimezone: America/New_York\n")
    theirs, times = Theirs(shop, timestamp="Sold At"), pa.array([datetime(2025, 3, 9, 0), datetime(2025, 3, 9, 23)])
    theirs.write(pa.table({"Sold At": times.cast(dtype)}))
    assert theirs.look().error is None
    [row] = stored(shop, "profile", column_name=":table")
    assert (row["count"], row["window"]) == (
        2,
        {"start": datetime(2025, 3, 9, 5, tzinfo=UTC), "end": datetime(2025, 3, 10, 4, tzinfo=UTC)},
    )


def test_drift_alarms_on_a_shift_and_not_in_a_column_that_always_moves(shop):
    theirs = Theirs(shop, timestamp="at")
    rows = pa.concat_tables(
        [orders(range(20)), orders([20], size=60, amount=lambda values: values * 1.3), orders([21], size=5)]
    )
    theirs.write(rows.append_column("day", rows["at"].cast(pa.date32()).cast(pa.string())))
    assert [alarms(theirs.look(day(number))) for number in (3, 20, 21)] == [[], [], ["drift amount"]]


@pytest.mark.slow
def test_snapshots_are_compared_with_the_one_before_and_with_a_baseline(shop):
    theirs = Theirs(shop, 'dq.monitor("crm.base", path="base", profile=False)', baseline="crm.base", slices="country")
    write_deltalake(shop.root / "base", base := orders([0], size=3000).select(["amount"]))
    theirs.write(orders([1], size=500))
    assert [(found.windows_profiled, alarms(found)) for found in (theirs.look(), theirs.look())] == [(1, []), (0, [])]
    theirs.write(rows := orders([2], size=500, amount=lambda values: values + 10), mode="overwrite")
    assert alarms(theirs.look()) == ["drift amount", "drift amount against crm.base"]
    found = stored(shop, "drift", column_name="amount", slice_key=None, drift_type="BASELINE")[-1]
    assert found["ks_test"]["statistic"] == pytest.approx(
        stats.ks_2samp(rows["amount"], base["amount"]).statistic, abs=0.001
    )
    assert len(stored(shop, "profile", column_name=":table", slice_key=None, profile_type="snapshot")) == 2
    assert alarms(theirs.look(day(0))) == []
    theirs.write(rows)
    theirs.look()
    theirs.delta.optimize.compact()
    assert theirs.look().windows_profiled == 0
    theirs.write(pa.table({":table": [1]}), mode="overwrite", schema_mode="overwrite")
    theirs.declare('dq.monitor("crm.base", path="base", profile=False)', baseline="crm.base")
    assert (alarms(theirs.look()), shop.dq("report").status) == ([], 0)


def test_what_bronze_has_as_sensitive_is_so_in_its_source_and_no_value_is_kept_during_an_erasure(shop):
    theirs = Theirs(shop, 'dq.ingest("bronze.t", "theirs", sensitive="email")', slices="country")
    theirs.write(orders([0]))
    write_file(shop.lake / "_dq/erasure.json", "{}")
    assert (theirs.look().windows_profiled, files_with(shop.lake, "'uk'", '"uk"')) == (0, [])
    (shop.lake / "_dq/erasure.json").unlink()
    assert (theirs.look().windows_profiled, files_with(shop.lake, "@example.com")) == (1, [])


@pytest.mark.slow
def test_what_a_source_has_as_sensitive_is_so_downstream(shop):
    more = """dq.ingest("bronze.t", "theirs")
@dq.materialized_view(name="gold.g")
@dq.monitor()
def g(): return "SELECT upper(email) AS contact FROM bronze.t"
"""
    Theirs(shop, more, sensitive="email").write(orders([0]))
    shop.update()
    assert look(shop)["gold.g"].windows_profiled == 1
    assert files_with(shop.lake / "system", "@example.com", "@EXAMPLE.COM") == []


@pytest.mark.slow
def test_a_slice_that_is_no_longer_declared_is_not_remembered(shop):
    theirs = Theirs(shop, slices="email", profile=False)
    theirs.write(orders([0], size=20), day(0, 2), "overwrite")
    theirs.look()
    assert files_with(shop.lake / "_dq", "@example.com")
    theirs.declare(sensitive="email", profile=False)
    theirs.write(orders([1], size=20), day(1, 2), "overwrite")
    assert (theirs.look().error, files_with(shop.lake / "_dq", "@example.com")) == (None, [])


@pytest.mark.slow
def test_an_erasure_takes_its_own_slices_out_of_the_past_and_leaves_the_rest(shop):
    view = '@dq.materialized_view(name="gold.g")\n@dq.monitor(slices="town", profile=False)\n'
    shop.silver(sensitive="email", more=view + 'def g(): return "SELECT * FROM silver.t"')
    shop.land("email,town / a@example.com,Llanfairpwll / b@example.com,Aberystwyth")
    shop.update()
    look(shop)
    assert shop.dq("forget", "silver.t", "--where", "email = 'a@example.com'", "--reason", "asked").status == 0
    lines, _ = Memory(shop.start().lake, "gold.g").recall_rows("census")
    assert lines["value"].drop_null().to_pylist() == ["Aberystwyth"]


def test_a_slip_in_a_sensitive_name_keeps_nothing(shop):
    theirs = Theirs(shop, sensitive="emial")
    theirs.write(orders([0]))
    assert theirs.look().error.endswith('has "emial", which the table lacks. Did you mean "email"?')
    assert (shop.dq("validate").status, files_with(shop.lake, "@example.com")) == (2, [])


def test_inference_by_model_with_labels_that_come_late(shop):
    theirs = Theirs(shop, timestamp="on", prediction="said", label="was", model_id="model")
    columns = {"on": [date(2025, 1, 1)] * 4, "model": ["v1", "v1", "v2", "v2"], "said": [1, 0, 1, 1]}
    theirs.write(pa.table({**columns, "was": [1.0, 1.0, None, None]}))
    theirs.look()
    assert [row["accuracy_score"] for row in stored(shop, "profile", column_name=":table")] == [0.5, 0.5, None]
    theirs.delta.update({"was": "1.0"}, predicate="model = 'v2'")
    theirs.look()
    found = [(row["model_id"], row["accuracy_score"]) for row in stored(shop, "profile", column_name=":table")]
    assert found == [(None, 0.75), ("v1", 0.5), ("v2", 1)]


@pytest.mark.slow
@pytest.mark.parametrize("timestamp", [None, "at"])
def test_no_sensitive_value_is_kept_and_forget_takes_out_the_others(shop, timestamp):
    shop.silver(f"monitor(timestamp={timestamp!r}, slices='town')", sensitive="email")
    shop.land("at,email,town / 2025-01-01,ann@example.com,Annville / 2025-01-01,bob@example.com,Bobton")
    shop.update()
    look(shop)
    kept = [shop.lake / "system", shop.lake / "_dq"]
    assert [files_with(folder, "@example.com") for folder in kept] == [[], []] and files_with(kept[0], "annville")
    forget(*shop.on(), "email = 'ann@example.com'", "asked", lambda secrets: [])
    assert files_with(shop.lake, "annville") == []
    assert look(shop)["silver.t"].windows_profiled == 1
    assert stored(shop, "profile", column_name="town", slice_key=None)[-1]["frequent_items"] == [
        {"item": "Bobton", "count": 1}
    ]
