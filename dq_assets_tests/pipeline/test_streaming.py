import pyarrow as pa
import pytest
from deltalake import write_deltalake

from dq_assets_tests.folders import remove_tree
from dq_assets_tests.projects import counts, failures, files_with

POSITIVE = 'expect_or_quarantine("positive", "n > 0")'


def test_a_new_key_twice_in_one_batch(shop):
    shop.silver(keys=["id"])
    shop.land("id,v / 1,first / 1,second")
    assert counts(shop.update()["silver.t"]) == {"rows_in": 2, "written": 1, "superseded": 1}
    assert shop.rows("silver.t", "v") == ["second"]


def test_the_highest_sequence_wins_and_then_the_latest_arrival(shop):
    shop.silver(schema="id INT, seq INT, v STRING", keys="ID", sequence_by="seq")
    shop.land("id,seq,v / 1,10,a / 1,9,b / 2,5,c / 3,5,d")
    shop.update()
    shop.land("id,seq,v / 1,2,late / 2,5,tie / 3,6,newer / 4,1,new / ,1,no key / 5,,no sequence")
    silver = shop.update()["silver.t"]
    assert counts(silver) == {"rows_in": 6, "written": 3, "quarantined": 2, "superseded": 1, "replaced": 2}
    assert shop.rows("silver.t", "id v") == [(1, "a"), (2, "tie"), (3, "newer"), (4, "new")]
    assert shop.held("_failed_rules") == [["id_not_null"], ["seq_not_null"]]


def test_a_batch_that_changes_no_key_still_moves_the_cursor(shop):
    shop.silver(schema="id STRING, seq INT", keys="id", sequence_by="seq")
    shop.land("id,seq / a,5")
    shop.update()
    shop.land("id,seq / a,4")
    assert counts(shop.update()["silver.t"]) == {"rows_in": 1, "superseded": 1}
    assert shop.update()["silver.t"].status == "unchanged"


@pytest.mark.slow
def test_awkward_column_names_survive_a_merge_and_a_replay(shop):
    header = 'Order ID,a.b,Größe,"say ""hi""",select,c0'
    shop.silver('expect_or_quarantine("r", "`Größe` > 0")', keys=["order id", "a.b"])
    shop.land(f"{header} / 1,k,1,x,s,z / 2,k,0,x,s,z / 3,k,1,x,s,z")
    shop.update()
    shop.land(f"{header},More / 1,k,2,y,s,z,m")
    shop.update()
    shop.silver(keys=["order id", "a.b"])
    shop.replay()
    rows = [[row[name] for name in ("Order ID", "Größe", 'say "hi"', "More")] for row in shop.rows("silver.t")]
    assert sorted(rows) == [["1", "2", "y", "m"], ["2", "0", "x", None], ["3", "1", "x", None]]


def test_updates_flow_on_to_a_keyed_reader(shop):
    shop.silver(keys="id", more='@dq.table(name="silver.u", keys="id")\ndef u(): return "SELECT * FROM silver.t"')
    for lines in ("id,v / 1,a / 2,b", "id,v / 1,c"):
        shop.land(lines)
        outcome = shop.update()["silver.u"]
    assert counts(outcome) == {"rows_in": 1, "written": 1, "replaced": 1}
    assert shop.rows("silver.u", "id v _source_file") == [("1", "c", "landing/002.csv"), ("2", "b", "landing/001.csv")]


def test_a_required_column_that_is_null_throughout_fails_every_row(shop):
    shop.silver(schema="id INT, note STRING NOT NULL")
    shop.land("id,note / 1, / 2,")
    assert failures(shop.update()["silver.t"]) == {"note_not_null": 2}


def test_when_every_row_is_held_the_cursor_moves_on(shop):
    shop.silver(POSITIVE)
    shop.land("n / -1 / -2")
    shop.update()
    assert shop.update()["silver.t"].status == "unchanged"
    assert shop.held("n") == ["-1", "-2"]


@pytest.mark.slow
def test_two_days_in_a_table_partitioned_by_a_text_date(shop):
    shop.silver(partition_cols=["day"])
    for lines in ("day,n / 2025-01-01,1", "day,n / 2025-01-02,2 / a/b=[c|%20,3 / ,4"):
        shop.land(lines)
        shop.update()
    assert shop.rows("silver.t", "n day") == [
        ("1", "2025-01-01"),
        ("2", "2025-01-02"),
        ("3", "a/b=[c|%20"),
        ("4", None),
    ]
    assert shop.delta("silver.t").metadata().partition_columns == ["day"]


def test_text_that_delta_would_read_back_as_null_is_not_made_a_partition(shop):
    shop.silver(partition_cols="p")
    shop.land_parquet(p=["", "__HIVE_DEFAULT_PARTITION__", "a"], n=[1, 2, 3])
    shop.update()
    assert (shop.rows("silver.t", "p"), shop.held("n")) == (["a"], [1, 2])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * FROM bronze.t WHERE n > 1", {"rows_in": 2, "written": 2, "filtered": 1}),
        ("WITH a AS (SELECT n FROM bronze.t) SELECT * FROM (SELECT * FROM a)", {"rows_in": 3, "written": 3}),
        (
            "SELECT explode(sequence(1, int(n))) AS i FROM bronze.t WHERE n > 1",
            {"rows_in": 5, "written": 5, "filtered": 1},
        ),
        (
            "SELECT s.n FROM VALUES (1), (3) AS v(n) JOIN STREAM(bronze.t) s ON s.n = v.n",
            {"rows_in": 2, "written": 2, "filtered": 1},
        ),
    ],
)
def test_the_ledger_explains_the_source_and_the_table(shop, query, expected):
    shop.silver(query=query)
    shop.land("n / 1 / 2 / 3")
    silver = shop.update()["silver.t"]
    assert (counts(silver), silver.counts.source_rows) == (expected, 3)
    assert len(set(shop.rows("silver.t", "_row_id"))) == expected["written"]
    assert set(shop.rows("silver.t", "_source_row_id")) <= set(shop.rows("bronze.t", "_row_id"))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [(None, {}), ("add", {"extra": "x"}), ("rescue", {"_rescued_data": '{"extra":"x"}'})],
)
def test_a_column_that_the_schema_lacks_is_named(shop, mode, expected):
    shop.silver(schema="ID INT", on_new_columns=mode)
    shop.land("id,extra / 1,x")
    assert shop.update()["silver.t"].verdict.new_columns == ["extra"]
    [row] = shop.rows("silver.t")
    assert {k: v for k, v in row.items() if not k.startswith(("_row", "_source", "_origin"))} == {"ID": 1, **expected}


def test_on_new_columns_fail(shop):
    shop.silver(schema="id INT", on_new_columns="fail")
    shop.land("id,extra / 1,x")
    error = shop.run()["silver.t"].error
    assert error.exit_status == 1 and "extra" in str(error)


@pytest.mark.slow
def test_a_wider_type_needs_no_refresh_and_another_type_asks_for_one(shop):
    shop.silver(POSITIVE, schema="n INT")
    shop.land("n / 1 / -1")
    shop.update()
    shop.silver(POSITIVE, schema="n BIGINT")
    shop.land("n / 5000000000 / -5000000000")
    shop.update()
    assert (shop.rows("silver.t", "n"), shop.held("n")) == ([1, 5000000000], [-5000000000, -1])
    shop.silver(schema="n DOUBLE")
    assert "--full-refresh" in str(shop.run()["silver.t"].error)
    assert counts(shop.update(full_refresh=True)["silver.t"]) == {"rows_in": 4, "written": 4, "deleted": 2}
    assert shop.rows("silver.t", "n") == [-5e9, -1.0, 1.0, 5e9]
    assert shop.held("_status") == ["replayed"] * 2


def test_a_refresh_rebuilds_streaming_readers_and_leaves_bronze(shop):
    shop.silver(more='@dq.table(name="silver.u")\ndef u(): return "SELECT * FROM silver.t"')
    shop.land("n / 1 / 2").rename(shop.root / "landing/gone.csv")
    shop.update()
    (shop.root / "landing/gone.csv").unlink()
    shop.update("bronze.t", "silver.t", full_refresh=True)
    shop.update()
    assert shop.rows("silver.u", "n") == shop.rows("bronze.t", "n") == ["1", "2"]


def test_new_keys_ask_for_a_refresh(shop):
    shop.silver()
    shop.land("id / 1 / 1")
    shop.update()
    shop.silver(keys="id")
    assert "--full-refresh" in str(shop.run()["silver.t"].error)


def test_a_deleted_table_is_built_again_without_holding_rows_twice(shop):
    shop.silver(POSITIVE)
    shop.land("n / 1 / -1")
    shop.update()
    remove_tree(shop.lake / "silver")
    shop.update()
    assert (shop.rows("silver.t", "n"), shop.held("_status")) == (["1"], ["open"])
    assert shop.held("_row_id _batch") == [(2, 1)]


def test_rows_from_another_writer_are_not_skipped_in_silence(shop):
    shop.silver()
    shop.land("n / 1")
    shop.update()
    write_deltalake(shop.delta("bronze.t"), pa.table({"n": ["2"]}), mode="append", schema_mode="merge")
    assert "no _row_id" in str(shop.run()["silver.t"].error)


def test_someone_elses_delta_table_is_not_replaced(shop):
    shop.silver()
    shop.land("n / 1")
    write_deltalake(str(shop.lake / "silver/t"), pa.table({"mine": [1]}))
    assert "did not write" in str(shop.run()["silver.t"].error)
    assert shop.rows("silver.t") == [{"mine": 1}]


def test_a_value_that_stops_the_query_commits_nothing(shop):
    shop.silver(query="SELECT 1.5 / CAST(n AS INT) AS n FROM bronze.t")
    shop.land("n / 1 / 0")
    error = shop.run()["silver.t"].error
    assert error.exit_status == 1 and "1.5" in str(error) and "try_cast" in str(error)
    assert shop.rows("silver.t") == []


@pytest.mark.slow
@pytest.mark.parametrize("versions", [("9", "10"), ("2025-01-01T12:00:00+05:00", "2025-01-01 08:00:00"), ("va", "vb")])
def test_a_sequence_that_no_schema_types_is_in_its_natural_order(shop, versions):
    older, newer = versions
    shop.silver(keys="id", sequence_by="v")
    for lines in (f"id,v / 1,{newer} / 1,{older} / 2,{older} / 3,{newer}", f"id,v / 2,{newer} / 3,{older}"):
        shop.land(lines)
        shop.update()
    assert shop.rows("silver.t", "v") == [newer] * 3


def test_stored_numbers_never_become_text_unasked(shop):
    shop.silver()
    shop.land_parquet(n=[9, 10])
    shop.update()
    shop.land_parquet(n=[1.5])
    assert "--full-refresh" in str(shop.run()["silver.t"].error) and shop.rows("silver.t", "n") == [9, 10]


def test_a_function_that_multiplies_rows_gives_each_its_own_id(shop):
    shop.silver(query="SELECT explode(split(n, '-')) AS part FROM bronze.t")
    shop.land("n / a-b")
    assert counts(shop.update()["silver.t"]) == {"rows_in": 2, "written": 2}
    assert shop.rows("silver.t", "_row_id") == [1, 2]


@pytest.mark.slow
def test_new_versions_of_rows_in_every_file_are_written_without_a_merge(shop):
    shop.silver(
        keys="id",
        partition_cols=["half"],
        table_properties={"team": "sales"},
        more='@dq.table(name="silver.u", keys="id")\ndef u(): return "SELECT * FROM silver.t"',
    )
    ids = range(6000)
    shop.land_parquet(id=ids, half=[id % 2 for id in ids], n=pa.array([0] * 6000, pa.int32()))
    shop.update()
    ids = range(3000, 7000)
    shop.land_parquet(id=ids, half=[0] * 4000, n=[2**40] * 4000, note=["new"] * 4000)
    assert counts(shop.update()["silver.t"]) == {"rows_in": 4000, "written": 4000, "replaced": 3000}
    expected = [(id, id % 2, 0, None) if id < 3000 else (id, 0, 2**40, "new") for id in range(7000)]
    assert shop.rows("silver.t", "id half n note") == shop.rows("silver.u", "id half n note") == expected
    assert not files_with(shop.lake / "silver/t/_delta_log", '"merge"')
    assert (shop.delta("silver.t").metadata().configuration["team"], shop.differences()) == ("sales", [])
