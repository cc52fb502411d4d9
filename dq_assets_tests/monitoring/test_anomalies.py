"""Anomalies in real Delta tables: the project's own, and other writers'."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import write_deltalake

from dq_assets.monitoring.arrivals import Arrival, Ledger
from dq_assets.monitoring.clock import Clock
from dq_assets.monitoring.evidence import Evidence
from dq_assets.monitoring.findings import Watch
from dq_assets.monitoring.state import Memory
from dq_assets.monitoring.watermark import window_end
from dq_assets.spec.monitors import Monitor
from dq_assets.storage.lake import Lake
from dq_assets_tests.monitoring.histories import Theirs, alarms, day, look, look_back, orders, query


def blank(values):
    return pa.nulls(len(values), pa.string())


def test_timestamps_teach_on_the_first_day_and_each_kind_of_trouble_is_named(shop):
    theirs, no_france = Theirs(shop, timestamp="at", slices=["country"], profile=False), pc.field("country") != "FR"
    odd = [orders([28], size=40), orders([29]), orders([30], email=blank), orders([31], size=330).filter(no_france)]
    theirs.write(pa.concat_tables([orders(range(28)), *odd, orders([32])]))
    files = sorted(theirs.path.rglob("*"))
    assert [theirs.look(day(number)).status for number in (10, 28)] == ["training", "healthy"]
    assert [alarms(theirs.look(day(number + 1))) for number in range(28, 35)] == [
        ["completeness"],
        [],
        ["percent_null email"],
        ["slices country = FR"],
        [],
        ["freshness", "completeness"],
        ["freshness", "completeness"],
    ]
    assert sorted(theirs.path.rglob("*")) == files
    [row] = query(shop, "SELECT * FROM system.table_results WHERE event_time = '2025-02-04'")
    band = row["completeness"]
    assert (row["schema_name"], row["table_name"], row["status"], band["last_value"]) == ("crm", "t", "Unhealthy", 40)
    assert 120 < band["min_predicted_value"] < 190 < band["predicted_value"] < 210 < band["max_predicted_value"]
    assert row["root_cause_analysis"] == {"table_name": "crm.t", "state": "unhealthy", "path": ["crm.t"]}

    days = look_back(shop)
    assert [one.status for one in days[:28]] == ["training"] * 14 + ["healthy"] * 14
    assert [one.alarms for one in days[28:]] == [
        ["completeness"],
        [],
        ["percent_null: email"],
        ["slices: country = FR"],
        [],
    ]
    assert [(str(one.day), one.rows) for one in look_back(shop, as_of=day(35))[-2:]] == [
        ("2025-02-08", 0),
        ("2025-02-09", 0),
    ]


@pytest.mark.slow
def test_the_retail_files_through_to_silver(shop, public_data):
    for file in (public_data / "online-retail/by-day").glob("*.csv"):
        shutil.copy(file, shop.write(f"landing/{file.name}", ""))
    schema = "InvoiceNo STRING, Quantity INT, InvoiceDate TIMESTAMP, CustomerID BIGINT, Country STRING"
    shop.silver('monitor(timestamp="InvoiceDate", slices="Country", profile=False)', schema=schema)
    shop.update()
    days = look_back(shop, "silver.t")
    assert (len(days), sum(one.rows for one in days)) == (80, 95054)
    assert [(str(one.day), one.alarms) for one in days if one.rows and one.alarms] == [
        ("2010-12-19", ["completeness"]),
        ("2010-12-22", ["completeness"]),
        ("2011-02-06", ["completeness"]),
    ]


@pytest.mark.slow
def test_a_backtest_of_the_retail_year(shop, public_data):
    counts = pd.read_csv(public_data / "online-retail/daily_row_counts.csv", parse_dates=["date"])
    Theirs(shop, timestamp="on").write(
        pa.table({"on": counts["date"].repeat(counts["rows"]).to_numpy("datetime64[D]")})
    )
    days = shop.dq("monitor", "backtest", "crm.t", "--json").json["days"]
    assert (len(days), sum(one["rows"] for one in days), days[0]["status"]) == (374, 541909, "training")
    alarmed = [one for one in days[28:] if one["status"] == "unhealthy"]
    assert [one["day"] for one in alarmed if one["rows"]] == ["2011-02-06"]
    assert len(alarmed) == 13 and "Saturday" not in {pd.Timestamp(one["day"]).day_name() for one in alarmed}


@pytest.mark.slow
def test_without_a_timestamp_commits_are_the_arrivals(shop):
    theirs = Theirs(shop, slices="country", profile=False)
    for number in range(22):
        theirs.write(orders([number]), day(number, 2 + number % 3 / 10))
    assert [alarms(theirs.look(day(22, hours))) for hours in (0, 1, 2.1, 3)] == [[]] * 4
    theirs.delta.optimize.compact()
    theirs.date(day(22, 5))
    theirs.delta.delete("id = 3")
    theirs.date(day(22, 6))
    late = theirs.look(day(22, 9))
    assert alarms(late) == ["freshness", "completeness"]
    assert late.alarms[0].message.startswith(
        "It is late. Its last rows came on Mon 2025-01-27 02:00, and more were due"
    )
    theirs.write(orders([22]), day(22, 10))
    assert alarms(theirs.look(day(22, 10.5))) == []
    theirs.write(orders([23], size=50, email=blank), day(23, 2))
    # What the log has lost is remembered.
    theirs.delta.create_checkpoint()
    for file in sorted((theirs.path / "_delta_log").glob("*.json"))[:20]:
        file.unlink()
    assert alarms(theirs.look(day(23, 14))) == ["completeness", "percent_null email"]


@pytest.mark.slow
def test_a_table_that_is_overwritten_is_judged_by_its_size(shop):
    theirs = Theirs(shop, profile=False)
    for number in range(16):
        theirs.write(orders([number], size=100 + number), day(number, 2), "overwrite")
        assert alarms(theirs.look(day(number, 3))) == []
    theirs.write(orders([16], size=60, email=blank), day(16, 2), "overwrite")
    assert alarms(theirs.look(day(16, 3))) == ["completeness", "percent_null email"]
    theirs.declare(slices="country", profile=False)
    assert alarms(theirs.look(day(16, 4))) == ["completeness", "percent_null email"]
    sizes = []
    for number, rows in ((17, orders([0]).slice(0, 0)), (18, orders([0], size=110))):
        theirs.write(rows, day(number, 2), "overwrite")
        sizes += theirs.look(day(number, 3)).of(Watch.COMPLETENESS)
    theirs.delta.delete("id > 3")
    theirs.date(day(18, 5))
    sizes += theirs.look(day(18, 6)).of(Watch.COMPLETENESS)
    assert [(one.point.observed, one.is_alarm) for one in sizes] == [(0, True), (110, False), (4, True)]


def test_a_commit_that_takes_the_number_of_one_lost_to_a_backup_is_counted(shop):
    theirs, backup = Theirs(shop), shop.root / "backup"
    theirs.write(orders([0], size=100), mode="overwrite")
    shutil.copytree(theirs.path, backup)
    theirs.write(orders([1], size=200), mode="overwrite")
    theirs.look()
    shutil.rmtree(theirs.path)
    backup.rename(theirs.path)
    theirs.write(orders([2], size=7), mode="overwrite")
    found = theirs.look()
    assert (found.windows_profiled, found.of(Watch.COMPLETENESS)[0].point.observed) == (1, 7)


@pytest.mark.slow
def test_an_overwrite_that_only_adds_a_partition_is_an_append(shop):
    theirs = Theirs(shop, profile=False)
    for number in range(16):
        rows = pa.table({"n": range(200 if number < 15 else 10)})
        theirs.write(rows.append_column("d", pa.repeat(number, len(rows))), day(number, 2), partition_by=["d"])
    for file in (theirs.path / "_delta_log").glob("*.json"):
        assert '"mode": "Append"' in file.read_text()
        file.write_text(file.read_text().replace('"mode": "Append"', '"mode": "Overwrite"'))
    assert [one.point.observed for one in theirs.look(day(15, 14)).alarms] == [10]


@pytest.mark.slow
def test_one_overwrite_with_the_same_columns_keeps_the_past(shop):
    theirs = Theirs(shop, profile=False)
    for number in range(16):
        theirs.write(orders([number], size=200), day(number, 2), "overwrite" if number == 12 else "append")
    theirs.write(orders([16], size=200, email=blank), day(16, 2))
    assert alarms(theirs.look(day(16, 14))) == ["percent_null email"]


@pytest.mark.slow
def test_a_restore_or_a_new_type_leaves_the_counts_right(shop):
    theirs = Theirs(shop, 'dq.monitor("crm.u", path="theirs")', timestamp="at", profile=False)
    theirs.write(orders([0], size=10))
    look(shop)
    theirs.write(orders([1], size=20))
    theirs.delta.optimize.compact()
    theirs.delta.restore(1)
    assert [one.rows for one in look_back(shop)] == [10, 20]
    theirs.write(orders([2], size=5, country=lambda names: range(5)), mode="overwrite", schema_mode="overwrite")
    assert [one.error for one in look(shop).values()] == [None, None]


@pytest.mark.parametrize(("every", "missed"), [(1, range(30, 40)), (7, ()), (30, ())])
def test_the_judged_day_is_the_last_that_is_due_whatever_the_deliveries(shop, every, missed):
    """Each brings the days up to midnight, at 02:00. An outage does not teach that rows come late."""
    memory, arrivals, ends = Memory(Lake(shop.lake), "crm.t"), [], {}
    hours = int(day(-60).timestamp()) // 3600 + np.arange(24 * 220)
    for number in range(150 if every > 7 else 48):
        if number % every == 0 and number not in missed:
            arrivals.append(Arrival(day(number, 2).timestamp(), 1, number))
        known = hours[hours < arrivals[-1].at // 3600 - 2]
        evidence = Evidence(
            Monitor("crm.t", None, timestamp="at"), Clock("UTC"), [], arrivals, "dated", (known, known), None
        )
        ends[number] = window_end(evidence, memory, day(number, 12).timestamp()) / 24 - day(0).timestamp() / 86400
    assert {number: end for number, end in list(ends.items())[-18:] if end != number // every * every} == {}


@pytest.mark.slow
def test_rows_that_come_days_after_their_timestamp_are_not_missed_before_they_are_due(shop):
    theirs = Theirs(shop, timestamp="at", profile=False)
    theirs.write(orders(range(25)), day(27, 7))
    for number in range(25, 31):
        theirs.write(orders([number]), day(number + 3, 7))
        theirs.look(day(number + 3, 8))
    assert [alarms(theirs.look(day(33, hours))) for hours in (12, 23, 31.5)] == [[]] * 3
    theirs.write(orders([31], size=50), day(34, 8))
    assert alarms(theirs.look(day(34, 11))) == ["completeness"]


def test_todays_rows_by_date_are_not_judged_before_the_day_is_over(shop):
    theirs = Theirs(shop, timestamp="on", profile=False)
    theirs.write(
        pa.table({"on": [day(number).date() for number in range(21) for _ in range(100 if number < 20 else 40)]}),
        day(20, 9),
    )
    assert [alarms(theirs.look(at)) for at in (day(20, 10), day(21, 7))] == [[], ["completeness"]]


@pytest.mark.slow
def test_rows_that_trickle_in_are_waited_for(shop):
    theirs, chance = Theirs(shop, timestamp="at", profile=False), np.random.default_rng(0)
    hours = np.arange(0, 28 * 24, 0.05)
    came, found = hours + chance.exponential(6, len(hours)), []
    for number in range(22, 28):
        own = hours[(came <= number * 24 + 12) & ((came > number * 24 - 12) | (number == 22))]
        theirs.write(pa.table({"at": [day(0, one) for one in own]}), day(number, 12))
        found.append(alarms(theirs.look(day(number, 12.5))))
    assert found == [["completeness"]] * 3 + [[]] * 3


def judged_each_noon(shop, hours, came, days):
    """Which rows of the judged 24 hours were in, and the day of their end. A row has its hour, and when it came."""
    memory, start, judged = Memory(Lake(shop.lake), "crm.t"), int(day(0).timestamp()) // 3600, []
    for number in days:
        times = np.unique(came[(came <= number * 24 + 12) & (came >= (days[0] - 1) * 24)])
        arrivals = [Arrival(day(0, one).timestamp(), 1, at) for at, one in enumerate(times)]
        volume = np.unique(start + hours[came <= number * 24 + 12].astype(int), return_counts=True)
        evidence = Evidence(Monitor("crm.t", None, timestamp="at"), Clock("UTC"), [], arrivals, "dated", volume, None)
        end = window_end(evidence, memory, day(number, 12.5).timestamp()) - start
        judged.append((came[(hours >= end - 24) & (hours < end)] <= number * 24 + 12, end / 24))
    return judged


def test_a_backfill_is_no_trickle(shop):
    hours = np.arange(0, 40 * 24, 0.1)
    extra = hours[hours < 30 * 24][::10]
    came = np.concatenate([hours // 24 * 24 + 26, np.full(len(extra), 30 * 24 + 2)])
    assert [end for _, end in judged_each_noon(shop, np.append(hours, extra), came, range(20, 36))] == [*range(20, 36)]


def test_a_trickle_is_learned_over_weekends_too(shop):
    hours = np.arange(0, 50 * 24, 0.02)
    hours = hours[(hours % 24 > 8) & (hours % 24 < 18) & (hours // 24 % 7 < 5)]
    came = np.ceil(hours + np.random.default_rng(0).exponential(6, len(hours)))
    judged = judged_each_noon(shop, hours, came, range(21, 49))
    assert min(are_in.mean() for are_in, _ in judged[3:] if len(are_in) > 100) > 0.9


@pytest.mark.slow
def test_a_few_rows_a_day_may_skip_a_day(shop):
    counts = np.random.default_rng(1).poisson(3, 100)
    Theirs(shop, timestamp="at").write(pa.table({"at": [day(n, 12) for n in np.repeat(range(100), counts).tolist()]}))
    assert 0 in counts[20:] and [one.day for one in look_back(shop) if one.alarms] == []


def test_days_are_those_of_the_projects_zone_and_strays_are_left_out(shop):
    shop.write("dq.yaml", "name: shop\ntimezone: Asia/Kolkata\n")
    theirs = Theirs(shop, timestamp="at", profile=False)
    times = [datetime(2025, 1, 1, 18, 29), datetime(2025, 1, 1, 18, 30), datetime(2025, 1, 3, 20)] * 200
    strays = [None, datetime(1970, 1, 1), datetime(9999, 12, 31)]
    theirs.write(pa.table({"at": pa.array([*times, *strays], pa.timestamp("us", "UTC"))}))
    assert [(str(one.day), one.rows) for one in look_back(shop)] == [
        ("2025-01-01", 200),
        ("2025-01-02", 200),
        ("2025-01-03", 0),
        ("2025-01-04", 200),
    ]
    assert theirs.look().notes == ["Left out, for want of a timestamp: 2 rows."]


@pytest.mark.slow
def test_a_replay_or_a_refresh_is_no_arrival_here_or_downstream(shop):
    below = """
        @dq.table(name="silver.u")
        def u(): return "SELECT * FROM silver.t"
        @dq.materialized_view(name="gold.g")
        def g(): return "SELECT count(*) AS n FROM silver.u"
    """
    shop.silver('expect_or_quarantine("small", "a < 3")', schema="a INT", more=below)
    shop.land("a / 1 / 2 / 3 / 4 / 5")
    shop.update()
    shop.repair("a = 3", "a = 0")
    shop.replay()
    shop.update()
    shop.update(full_refresh=True)
    shop.repair("a = 4", "a = 0")
    shop.replay()
    shop.land("a / 1")
    shop.update()
    ledger = Ledger(shop.start())
    arrived = {
        name: [one.rows for one in ledger.arrivals(name)] for name in ("bronze.t", "silver.t", "silver.u", "gold.g")
    }
    assert arrived == {"bronze.t": [5, 1], "silver.t": [2, 1], "silver.u": [2, 1], "gold.g": [1, 1]}


@pytest.mark.slow
def test_every_table_is_monitored_and_the_cause_is_the_furthest_in_trouble(shop):
    gold = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT * FROM silver.t"'
    shop.silver('expect_or_fail("known", "a <> \'bad\'")', more=gold)
    for _ in range(5):
        shop.land("a / " + " / ".join(f"{_}{n}" for n in range(30)))
        shop.update()
    assert {found.status for found in look(shop).values()} == {"training"}
    # As if a file had come each week, and the last nine days ago.
    lines = pa.table(shop.delta("system.ledger").scan()).to_pylist()
    lines = [line | {"timestamp": line["timestamp"] - timedelta(days=9 + 7 * (5 - line["batch"]))} for line in lines]
    schema = pa.schema(shop.delta("system.ledger").schema().to_arrow())
    write_deltalake(shop.delta("system.ledger"), pa.Table.from_pylist(lines, schema), mode="overwrite")
    found = look(shop)
    assert [alarms(one) for one in found.values()] == [["freshness"]] * 3
    assert (found["gold.g"].cause.path, found["bronze.t"].downstream) == (list(found), ["silver.t", "gold.g"])
    shop.land("a / " + " / ".join(["bad"] * 30))
    shop.run()
    found = look(shop)
    assert (alarms(found["bronze.t"]), found["gold.g"].cause.table_name, found["gold.g"].cause.state) == (
        [],
        "silver.t",
        "failed",
    )


@pytest.mark.parametrize(
    ("deadline", "last_in_time", "first_late"), [("26h", day(5, 9), day(5, 11)), ("0 9 * * 1-5", day(7, 8), day(7, 9))]
)
def test_a_deadline_needs_no_training(shop, deadline, last_in_time, first_late):
    theirs = Theirs(shop, deadline=deadline, profile=False)
    theirs.write(orders([0]), day(4, 8))
    assert [alarms(theirs.look(at)) for at in (last_in_time, first_late)] == [[], ["freshness deadline"]]


def test_a_table_that_cannot_be_monitored_stops_no_other(shop):
    more = 'dq.monitor("crm.gone", path="nowhere")\ndq.monitor("crm.off", path="nowhere")'
    theirs = Theirs(shop, more, timestamp="at", profile=False)
    shop.write("dq.yaml", "name: shop\nmonitoring: {exclude: crm.off}\n")
    theirs.write(orders(range(20)))
    found = look(shop, day(20))
    assert [one.status for one in found.values()] == ["healthy", "error", "excluded"]
    assert found["crm.gone"].error.startswith("pipelines/p.py:3: path= of the monitor of crm.gone is ")
    for file in (shop.lake / "_dq/monitoring/crm.t").iterdir():
        file.write_bytes(b"damaged")
    assert theirs.look(day(20)).of(Watch.COMPLETENESS) == found["crm.t"].of(Watch.COMPLETENESS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["cdf-table", "checkpoint-v2-table", "table-with-dv-small", "table_with_column_mapping"]
)
def test_tables_that_spark_wrote(shop, public_data, name):
    theirs = Theirs(shop)
    shutil.copytree(public_data / "delta-tables" / name, theirs.path)
    assert theirs.look(datetime.now(UTC)).error is None
    counted = query(shop, "SELECT count FROM system.profile_metrics WHERE column_name = ':table'")
    assert counted == [{"count": pa.table(theirs.delta.scan()).num_rows}]
