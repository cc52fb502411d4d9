"""`apply_as_deletes=`."""

import random

import pytest

from dq_assets.audit.trace import trace
from dq_assets.erasure.forget import forget
from dq_assets.errors import ProjectError
from dq_assets_tests.projects import counts, fates, files_with

FEED = {
    "schema": "id STRING, seq INT, amount INT NOT NULL",
    "keys": "id",
    "sequence_by": "seq",
    "apply_as_deletes": "op = 'D'",
}


def send(shop, lines):
    shop.land(f"op,id,seq,amount / {lines}")
    return shop.update()["silver.t"]


def test_a_late_older_row_does_not_bring_a_deleted_one_back(shop):
    shop.silver("constraint('positive', 'amount > 0')", **FEED)
    first = send(shop, "I,a,1,10 / I,b,1,20 / D,c,5,")
    assert (first.verdict.new_columns, list(shop.rows("silver.t")[0])[:4]) == ([], ["id", "seq", "amount", "_row_id"])
    assert counts(send(shop, "D,a,5, / U,b,2,21")) == {
        "rows_in": 2,
        "written": 1,
        "superseded": 1,
        "replaced": 1,
        "deleted": 1,
    }
    assert counts(send(shop, "U,a,4,11 / I,c,1,30 / D,b,1,")) == {"rows_in": 3, "superseded": 3}
    steps = [journey.steps[-1].status for journey in trace(*shop.on(), "id = 'a'", 9).rows]
    assert steps == ["deleted", "applied", "superseded"]
    send(shop, "I,a,6,12")
    assert (shop.rows("silver.t", "id amount"), shop.differences()) == ([("a", 12), ("b", 21)], [])


@pytest.mark.slow
def test_nor_does_a_replay_and_a_held_delete_deletes_once_it_is_repaired(shop):
    shop.silver("quarantine(close_superseded=False)", **FEED)
    send(shop, "I,a,1,ten / I,b,1,20")
    send(shop, "D,a,2, / D,b,two,")
    assert shop.held("op id _failed_rules") == [("D", "b", ["seq_type"]), ("I", "a", ["amount_type"])]
    shop.repair("id = 'a'", "amount = 10")
    shop.repair("id = 'b'", "seq = 2")
    assert (fates(shop.replay()), shop.rows("silver.t")) == ({"replayed": 1, "superseded": 1}, [])
    shop.update(full_refresh=True)
    assert (shop.rows("silver.t"), shop.differences()) == ([], [])


def test_a_delete_is_judged_only_by_the_rules_of_its_key_and_sequence(shop):
    shop.silver("constraint('sane', 'seq < 100')", "expect_or_fail('paid', 'amount > 0')", **FEED)
    send(shop, "I,a,1,1 / I,b,1,1 / D,a,999, / D,b,2,")
    assert (shop.rows("silver.t", "id"), shop.held("id _failed_rules")) == (["a"], [("a", ["sane"])])


@pytest.mark.slow
def test_a_row_that_may_be_a_delete_is_held_and_a_new_column_comes_with_deletes(shop):
    shop.silver(keys="id", apply_as_deletes="gone > 0", except_column_list="gone")
    shop.land("id,gone / a, / b,0 / c,perhaps")
    shop.update()
    shop.land("id,gone,note / a,1, / b,0,new")
    shop.update()
    assert (shop.rows("silver.t", "id note"), shop.held("gone")) == ([("b", "new")], ["perhaps"])
    assert "gone" not in shop.rows("silver.t")[0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_any_order_of_arrival_ends_with_each_keys_latest_change(shop, seed):
    chance = random.Random(seed)
    changes = [(chance.choice("UUD"), f"k{chance.randrange(12)}", seq) for seq in range(60)]
    latest = {key: (op, seq) for op, key, seq in changes}
    chance.shuffle(changes)
    shop.silver(**FEED)
    for at in range(0, 60, 15):
        send(shop, " / ".join(f"{op},{key},{seq},1" for op, key, seq in changes[at : at + 15]))
    expected = sorted((key, seq) for key, (op, seq) in latest.items() if op == "U")
    assert (shop.rows("silver.t", "id seq"), shop.differences()) == (expected, [])


@pytest.mark.slow
def test_a_full_refresh_forgets_the_deletes_that_are_none_now(shop):
    shop.silver(**FEED)
    send(shop, "D,a,5,1")
    shop.silver(**{**FEED, "apply_as_deletes": "op = 'X'"}, query="SELECT * FROM bronze.t WHERE op <> 'D'")
    shop.update(full_refresh=True)
    send(shop, "I,a,1,1")
    assert shop.rows("silver.t", "id") == ["a"]


@pytest.mark.slow
def test_another_sequence_needs_a_full_refresh_once_there_are_deletes(shop):
    shop.silver(**FEED)
    send(shop, "D,a,5,1")
    shop.silver(**FEED | {"sequence_by": "amount"})
    shop.land("op,id,seq,amount / I,a,1,0")
    assert "--full-refresh" in str(shop.run()["silver.t"].error)


@pytest.mark.slow
def test_forget_reaches_the_deleted_keys(shop):
    shop.silver(**FEED, sensitive="id")
    send(shop, "I,ann@example.org,1,1 / D,ann@example.org,2, / D,bob@example.org,2,")
    forget(*shop.on(), "id = 'ann@example.org'", "asked", lambda _: [])
    assert files_with(shop.lake, "ann@example.org") == []
    assert counts(send(shop, "I,bob@example.org,1,1")) == {"rows_in": 1, "superseded": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": None, "sequence_by": None}, "has apply_as_deletes= but no keys="),
        ({"except_column_list": "id"}, "has to store it"),
        ({"apply_as_deletes": "opp = 'D'"}, 'Did you mean "op"'),
        ({"apply_as_deletes": "op"}, "not true or false|cannot run"),
    ],
)
def test_mistakes(shop, options, message):
    shop.silver(**FEED | options)
    shop.land("op,id,seq,amount / I,a,1,1")
    with pytest.raises(ProjectError, match=message):
        raise shop.run()["silver.t"].error


@pytest.mark.slow
def test_a_sequence_that_is_declared_with_no_type_is_in_the_order_of_its_numbers(shop):
    shop.write(
        "pipelines/p.sql",
        """
        CREATE STREAMING TABLE silver.t (id, seq) TBLPROPERTIES ('dq.keys' = 'id', 'dq.sequence_by' = 'seq')
        AS SELECT * FROM STREAM read_files('landing', inferColumnTypes => false)""",
    )
    shop.land("id,seq / a,10 / a,9")
    shop.update()
    assert shop.rows("silver.t", "seq") == ["10"]


@pytest.mark.slow
@pytest.mark.parametrize("day", ["31/12/2024 10:00", "31-Dec-2024"])
def test_a_sequence_of_dates_that_no_schema_reads_stops_the_update(shop, day):
    shop.silver(keys="id", sequence_by="at")
    shop.write(
        "pipelines/p.sql",
        "CREATE STREAMING TABLE s TBLPROPERTIES ('dq.keys' = 'id', 'dq.sequence_by' = 'at') AS FROM STREAM bronze.t",
    )
    shop.land(f"id,at / a,{day}")
    outcomes = shop.run()
    assert all("a DATE or a TIMESTAMP" in str(outcomes[name].error) for name in ("silver.t", "main.s"))
