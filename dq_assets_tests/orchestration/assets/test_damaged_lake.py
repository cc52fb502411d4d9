"""What the sensors, alerts, monitors and report make of a lake with a damaged file."""

import os
import random

import pytest

from dq_assets.errors import DqError
from dq_assets.monitoring.runner import scan
from dq_assets.orchestration.automation import sensors
from dq_assets.spec.jobs import job_id
from dq_assets.storage.files import write_durably
from dq_assets_tests.maintenance.test_damage import SEED, WAYS, damage
from dq_assets_tests.orchestration.dagster_ui import evaluate, launch, record_changes, shown_checks, tick
from dq_assets_tests.projects import Shop

pytestmark = [pytest.mark.slow, pytest.mark.local_lake("it damages files in place")]
GOLD = """
@dq.materialized_view(name="gold.g", partition_cols=["day"])
def g(): return "SELECT day, sum(n) AS total FROM silver.t GROUP BY day"
dq.monitor("silver.t", timestamp="day")
dq.ingest("bronze.other", "other")
"""
RULE = 'expect_or_quarantine("positive", "n > 0")'
SETTINGS = "alerts: {watch: {notify: ops, when: gate_closed}}\njobs: {all: {tasks: [{task_key: a, update: '*'}]}}"
HEADER = "day,n,email"


def declare(shop, more=""):
    shop.silver(RULE, schema="day DATE, n INT, email STRING", more=GOLD + more, ingest={"sensitive": "email"})
    shop.configure(SETTINGS)
    shop.land(f"{HEADER} / 2024-01-01,1,a@hush.org / 2024-01-02,2,b@hush.org / 2024-01-02,-2,c@hush.org")
    shop.land("k / 1", "other")


@pytest.mark.parametrize(
    "table, folder, kind, way",
    [
        ("bronze.t", "bronze/t", "data", "emptied"),
        ("silver.t", "quarantine/silver_t", "last entry", "cut"),
    ],
)
def test_a_damaged_table_shows_and_alerts_and_holds_up_no_other(
    shop, instance, hook, monkeypatch, table, folder, kind, way
):
    monkeypatch.setattr(sensors, "QUIET_SECONDS", 0)
    declare(shop)
    assert shop.dq("run").status == 0
    damage(shop, folder, kind, way, random.Random(SEED))
    record_changes(shop, instance)
    assert not shown_checks(shop, instance, table)["gate"][0]
    evaluate(shop, instance, "shop_alerts")
    assert [title for title in hook.news("title") if table in title]
    assert not tick(shop, instance, "shop_replay_quarantine")

    shop.land(f"{HEADER} / 2024-01-02,5,d@hush.org")
    shop.land("k / 2", "other")
    assert tick(shop, instance, "shop_new_files")
    assert not launch(shop, instance, "update").success
    assert shop.rows("bronze.other", "k") == ["1", "2"]
    assert not shown_checks(shop, instance, table)["gate"][0]
    for command in (("monitor", "run"), ("report",)):
        result = shop.dq(*command)
        assert result.status != 3 or "dq recover" in result.out + result.err

    assert shop.dq("recover", "--reason", "a test").status == 0
    assert tick(shop, instance, "shop_new_files") or table != "bronze.t"
    assert launch(shop, instance, "update").success
    assert shop.rows("gold.g", "total") == [1, 7] and shown_checks(shop, instance, table)["gate"][0]
    evaluate(shop, instance, "shop_alerts")
    assert [title for title in hook.news("title") if table in title and title.startswith("Cleared")]


def monitored(shop):
    run = shop.start()
    return scan(run, list(run.project.monitors.values()))


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """It has an incident, and an alert that no destination has taken."""
    shop = Shop(tmp_path_factory.mktemp("watched") / "shop")
    declare(shop, 'dq.monitor("bronze.other", timestamp="k")')
    shop.update()
    shop.land(f"{HEADER},E-Mail / 2024-01-03,3,e@hush.org,f@hush.org")
    shop.update()
    refused = shop.write("other/broken.parquet", "no")
    shop.run()
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OPS_URL", raising=False)
        shop.look()
    monitored(shop)
    write_durably(shop.start().lake.under_way(job_id("shop", "all")), b"a killed run")
    refused.unlink()
    shop.update()
    return shop


TABLES = ("alerts", "table_results", "incidents", "profile_metrics", "expectation_metrics")
KINDS = {f"system/{name}": ("data", "last entry") for name in TABLES}
KINDS |= {f"_dq/{name}": ("files",) for name in ("monitoring", "partitions", "first_columns", "under_way")}


def cases():
    """One for each folder, which the seed picks. DQ_EVERY_DAMAGE=1 tries all."""
    for folder, kinds in KINDS.items():
        every = [(folder, kind, way) for kind in kinds for way in WAYS]
        yield from every if os.environ.get("DQ_EVERY_DAMAGE") else [random.Random(f"{SEED} {folder}").choice(every)]


def stops_of(shop):
    stops = [str(outcome.error) for outcome in shop.run().values() if outcome.status == "failed"]
    try:
        stops += [one.error for name, one in monitored(shop).tables.items() if one.error and name != "bronze.other"]
    except DqError as error:
        stops.append(str(error))
    results = [shop.dq(*line.split()) for line in ("incidents", "alerts send", "report")]
    return stops + [result.out + result.err for result in results if result.status > 1 or result.err]


@pytest.mark.parametrize("folder, kind, way", list(cases()))
def test_what_watches_a_lake_works_or_names_the_file_and_the_way_out(watched, tmp_path, hook, folder, kind, way):
    shop = watched.copy(tmp_path / "shop")
    shop.configure(SETTINGS)
    if kind == "files":
        files = [file for file in (shop.lake / folder).rglob("*") if file.is_file()]
        for file in files:
            WAYS[way](file, file.read_bytes())
    else:
        damage(shop, folder, kind, way, random.Random(f"{SEED} {folder} {kind} {way}"))
    shop.write("landing/later.csv", f"{HEADER},E-Mail\n2024-01-02,5,d@hush.org,g@hush.org\n")
    if stops := stops_of(shop):
        for said in stops:
            assert "dq recover" in said and folder in said, stops
        assert shop.dq("recover", "--reason", "a test").status == 0
        assert stops_of(shop) == []
    assert shop.rows("gold.g", "total") == [1, 3, 7]
    run, table = shop.on("bronze.t")
    assert "E-Mail" in run.project.sensitive_in(table) and "n" not in run.project.sensitive_in(table)
