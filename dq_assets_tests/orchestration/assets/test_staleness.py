"""Dagster shows a table as in sync only if it has all that its inputs give."""

import dagster as dg
import pytest

from dq_assets.status.staleness import read_staleness
from dq_assets_tests.orchestration.dagster_ui import (
    evaluate,
    launch,
    record_changes,
    shown_checks,
    shown_metadata,
    unsynced,
)

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'
TOTAL = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT sum(n) AS total FROM silver.t"\n'
COPY = '@dq.table(name="gold.s")\ndef s(): return "SELECT n FROM silver.t"\n'
COUNTS = ("batch", "rows_in", "written", "quarantined", "failure_rate", "failure_rate.positive")


def stale(shop):
    run = shop.start()
    return {table.name for table in run.project.stored if read_staleness(run, table).is_stale}


@pytest.fixture
def mended(shop, instance):
    """Dagster has recorded 1 and 2 as written. -3 is held, and repaired to 30."""
    shop.silver(POSITIVE, schema="n INT", more=TOTAL)
    shop.land("n / 1 / 2 / -3")
    assert shop.dq("run").status == 0
    shop.repair("n = -3", "n = 30")
    return shop


@pytest.mark.slow
def test_the_lake_shows_which_tables_lack_rows(shop):
    shop.silver(POSITIVE, schema="n INT", more=TOTAL + COPY)
    assert stale(shop) == {"silver.t", "gold.g", "gold.s"}
    shop.land("n / 1 / -3")
    shop.update()
    assert stale(shop) == set()
    shop.repair("n = -3", "n = 30")
    shop.replay()
    assert stale(shop) == {"gold.g", "gold.s"}
    shop.update()
    shop.land("n / -4")
    shop.update("bronze.t")
    shop.replay()
    assert stale(shop) == {"silver.t"}
    shop.update("silver.t")
    assert stale(shop) == set()
    shop.update("silver.t", full_refresh=True)
    assert stale(shop) == {"gold.g", "gold.s"}


def test_materializing_all_of_the_replay_job_updates_gold(mended, instance):
    assert launch(mended, instance, "replay").success
    assert (mended.rows("gold.g", "total"), unsynced(mended, instance)) == ([33], {})


def test_the_last_real_verdicts_and_counts_outlast_a_replay_and_a_run_with_nothing_new(mended, instance):
    assert mended.dq("monitor", "run").status == 0
    checks, counts = shown_checks(mended, instance), [shown_metadata(instance)[name] for name in COUNTS]
    assert checks["positive"] == (False, "1 of 3 rows failed in batch 1.") and "completeness" in checks
    assert counts == [1, 3, 2, 1, 0.3333, 0.3333]
    for job, steps in (("replay_table", {"replay": {"table": "silver.t"}}), ("update", {})):
        assert launch(mended, instance, job, **steps).success
        assert (mended.rows("gold.g", "total"), unsynced(mended, instance)) == ([33], {})
        assert shown_checks(mended, instance) == checks
        assert [shown_metadata(instance)[name] for name in COUNTS] == counts
    assert shown_metadata(instance, "bronze.t")["written"] == 3


@pytest.mark.slow
def test_a_replay_from_the_command_line_leaves_out_of_date_what_it_did_not_update(mended, instance):
    mended.land("n / 4")
    mended.dq("run", "bronze.t")
    assert mended.dq("replay", "silver.t").status == 0
    assert unsynced(mended, instance) == {"silver.t": "STALE", "gold.g": "STALE"}
    mended.dq("run")
    assert (mended.rows("gold.g", "total"), unsynced(mended, instance)) == ([37], {})


@pytest.mark.slow
def test_a_replay_can_fail_a_check_that_had_passed(mended, instance):
    mended.silver(POSITIVE, 'expect("small", "n < 10")', schema="n INT", more=TOTAL)
    mended.land("n / 4")
    mended.update()
    mended.dq("replay", "silver.t")
    checks = shown_checks(mended, instance)
    assert checks["small"] == (False, "1 of 1 rows failed in batch 4, a replay.")
    assert checks["positive"] == (True, "0 of 1 rows failed in batch 3.")


@pytest.mark.slow
def test_a_task_that_replays_does_not_pass_for_an_update(mended, instance):
    tasks = "{task_key: a, update: bronze.t}, {task_key: b, replay: silver.t, depends_on: [a]}"
    mended.write(
        "dq.yaml", f"name: shop\njobs:\n  some: {{tasks: [{tasks}]}}\n  all: {{tasks: [{{task_key: a, update: '*'}}]}}"
    )
    mended.land("n / 4")
    assert mended.dq("job", "run", "some").status == 0
    assert unsynced(mended, instance) == {"silver.t": "STALE", "gold.g": "STALE"}
    assert mended.dq("job", "run", "all").status == 0
    assert (mended.rows("gold.g", "total"), unsynced(mended, instance)) == ([37], {})


@pytest.mark.slow
def test_a_table_whose_failure_is_overridden_stays_out_of_date(shop, instance):
    shop.silver('expect_or_fail("positive", "n > 0")', schema="n INT", more=TOTAL)
    shop.land("n / 1")
    shop.update()
    shop.land("n / -1")
    shop.run()
    shop.dq("gate", "open", "silver.t", "--reason", "known")
    assert launch(shop, instance, "update").success
    assert unsynced(shop, instance) == {"silver.t": "STALE"}


@pytest.mark.slow
def test_a_view_is_out_of_date_once_its_query_or_a_stored_rule_changes(mended, instance):
    mended.silver(POSITIVE, schema="n INT", more=TOTAL.replace("sum", "max"))
    assert unsynced(mended, instance) == {"gold.g": "STALE"}
    mended.dq("run")
    assert unsynced(mended, instance) == {}
    rule = ("large", "--table", "gold.g", "--condition", "total > 9", "--action", "drop", "--reason", "why")
    assert mended.dq("rules", "set", *rule).status == 0
    assert unsynced(mended, instance) == {"gold.g": "STALE"}
    mended.dq("run")
    assert (mended.rows("gold.g"), unsynced(mended, instance)) == ([], {})


@pytest.mark.slow
def test_an_erasure_and_a_full_refresh_show_at_once(mended, instance):
    assert mended.dq("forget", "silver.t", "--where", "n = 2", "--reason", "asked").status == 0
    assert (shown_metadata(instance)["dagster/row_count"], mended.rows("gold.g", "total")) == (1, [1])
    assert unsynced(mended, instance) == {} and "positive" in shown_checks(mended, instance)
    assert mended.dq("run", "silver.t", "--full-refresh").status == 0
    assert unsynced(mended, instance) == {"gold.g": "STALE"}


@pytest.mark.slow
def test_a_replay_that_leaves_its_gate_closed_fails_and_gold_stays_out_of_date(mended, instance):
    mended.silver(POSITIVE, "quarantine(max_rate=0.4)", schema="n INT", more=TOTAL)
    mended.land("n / -5 / -6 / 7")
    mended.run()
    result = launch(mended, instance, "replay_table", replay={"table": "silver.t"})
    assert "is not published downstream" in result.get_step_failure_events()[0].step_failure_data.error.message
    assert unsynced(mended, instance)["gold.g"] == "STALE" and not shown_checks(mended, instance)["gate"][0]
    assert mended.rows("gold.g", "total") == [3]


@pytest.mark.slow
def test_a_sensor_records_what_a_killed_run_or_another_home_committed(mended, instance):
    def ticks():
        assert evaluate(mended, instance, "shop_changes").asset_events == []
        return record_changes(mended, instance)

    checks = shown_checks(mended, instance)
    mended.replay()
    assert ticks() and unsynced(mended, instance) == {"gold.g": "STALE"}
    assert shown_checks(mended, instance) == checks
    mended.update()
    assert ticks() and unsynced(mended, instance) == {}
    max((mended.lake / "silver/t/_delta_log").glob("*.json")).write_text("{ damaged")
    assert record_changes(mended, instance) and not shown_checks(mended, instance)["gate"][0]


@pytest.mark.slow
def test_a_sensor_marks_the_tables_below_one_that_is_out_of_date(mended, instance):
    mended.land("n / 4")
    mended.dq("run", "bronze.t")
    checks = shown_checks(mended, instance, "gold.g")
    under_way = instance.add_run(dg.DagsterRun("shop_update", status=dg.DagsterRunStatus.STARTED))
    record_changes(mended, instance)
    assert unsynced(mended, instance) == {"silver.t": "STALE"}
    instance.delete_run(under_way.run_id)
    assert record_changes(mended, instance) and unsynced(mended, instance) == {"silver.t": "STALE", "gold.g": "STALE"}
    assert not record_changes(mended, instance) and shown_checks(mended, instance, "gold.g") == checks
    mended.dq("run")
    assert not record_changes(mended, instance) and unsynced(mended, instance) == {}
