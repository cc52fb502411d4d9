"""What the monitors count of deliveries that were replaced or recalled, and of snapshots."""

from datetime import timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets.monitoring.arrivals import Ledger
from dq_assets.monitoring.evidence import gather
from dq_assets.monitoring.hourly_counts import FILLED
from dq_assets.monitoring.monitored_table import watching
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.quarantine.correct import correct
from dq_assets_tests.monitoring.histories import alarms, look

pytestmark = pytest.mark.slow

BELOW = """
    @dq.table(name="silver.u")
    def u(): return "SELECT * FROM silver.t"
    @dq.materialized_view(name="gold.g")
    def g(): return "SELECT * FROM silver.u"
"""
STREAMED = ("bronze.t", "silver.t", "silver.u")


def evidence(shop, name):
    run = shop.start()
    with watching(run, run.project.monitors[name]) as watched:
        return gather(watched, Ledger(run))


def volumes(shop):
    return [evidence(shop, name).volume[1].tolist() for name in STREAMED]


def filled(shop, name, column):
    return int(evidence(shop, name).hourly.series(FILLED)[column, None][1].sum())


def send(shop, name, lines):
    shop.write(f"landing/{name}", lines.replace(" / ", "\n") + "\n")
    shop.update()


def recall(shop, name, undo=False):
    recall_deliveries(shop.start(), f"landing/{name}", "a test", undo)
    shop.update()


def test_a_recalled_file_stops_counting_and_no_decision_is_an_arrival(shop):
    shop.silver(more=BELOW)
    send(shop, "1.csv", "a,b / 1,x / 2,x")
    send(shop, "2.csv", "a,b / 3,x / 4,x / 5,")
    assert [filled(shop, name, "b") for name in STREAMED] == [4] * 3
    times = [one.at for one in evidence(shop, "gold.g").arrivals]
    recall(shop, "2.csv")
    assert (volumes(shop), [filled(shop, name, "b") for name in STREAMED]) == ([[2, 0]] * 3, [2] * 3)
    recall(shop, "2.csv", undo=True)
    correct(*shop.on(), "a = '1'", ["b = 'y'"], "a test")
    shop.update()
    assert (volumes(shop), filled(shop, "bronze.t", "b")) == ([[2, 3]] * 3, 4)
    assert [one.at for one in evidence(shop, "gold.g").arrivals] == times


def test_a_replaced_file_counts_once_and_on_its_own_day(shop):
    shop.silver(more=BELOW, ingest={"on_changed_file": "replace"})
    send(shop, "1.csv", "a / 10 / 20 / 30")
    send(shop, "2.csv", "a / 40 / 50")
    send(shop, "1.csv", "a / 10 / 25")
    assert volumes(shop) == [[2, 2, 0]] * 3
    send(shop, "2.csv", "a / 41 / 51 / 61")
    assert volumes(shop) == [[2, 2, 0, 1]] * 3
    assert [filled(shop, name, "a") for name in STREAMED] == [5] * 3


def test_days_and_profiles_of_bronze_have_only_the_rows_that_count(shop):
    def counted():
        assert look(shop)["bronze.t"].error is None
        profile = shop.rows("system.profile_metrics", "column_name count")
        return evidence(shop, "bronze.t").volume[1].tolist(), [n for column, n in profile if column == ":table"]

    shop.silver(more='dq.monitor("bronze.t", timestamp="day")', ingest={"on_changed_file": "replace"})
    send(shop, "1.csv", "a,day / 1,2025-03-01 / 2,2025-03-01 / 3,2025-03-02")
    assert counted() == ([2, 1], [1, 2])
    send(shop, "1.csv", "a,day / 1,2025-03-01 / 4,2025-03-03")
    assert counted() == ([1, 1], [1, 1])
    recall(shop, "1.csv@2")
    assert counted() == ([2, 1], [1, 2])


def test_a_snapshot_has_the_rows_of_its_file_and_is_fresh_when_unchanged(shop):
    shop.silver(keys="a", more=BELOW, ingest={"snapshot": True})
    for day, lines in enumerate(["a / 1 / 2 / 3", "a / 1 / 2 / 3 / 4", "a / 1 / 2 / 3 / 4", "a / 2 / 3 / 4"]):
        send(shop, f"{day}.csv", lines)
    assert volumes(shop) == [[3, 4, 4, 3]] * 3 and len(evidence(shop, "gold.g").arrivals) == 4
    recall(shop, "3.csv")
    assert (volumes(shop), filled(shop, "bronze.t", "a")) == ([[3, 4, 4]] * 3, 4)


def test_a_list_that_has_not_changed_for_weeks_raises_no_alarm(shop):
    shop.silver(keys="a", more=BELOW, ingest={"snapshot": True})
    for week in range(5):
        send(shop, f"{week}.csv", " / ".join(["a", *map(str, range(30))]))
    ledger = shop.delta("system.ledger")
    lines = pa.table(ledger.scan()).to_pylist()
    sent = [line["timestamp"] for line in lines if line["table_name"] == "bronze.t"]
    for line in lines:
        line["timestamp"] -= timedelta(weeks=sum(one > line["timestamp"] for one in sent))
    write_deltalake(ledger, pa.Table.from_pylist(lines, pa.schema(ledger.schema().to_arrow())), mode="overwrite")
    found = look(shop).values()
    assert [(one.status, alarms(one)) for one in found] == [("healthy", [])] * 4
