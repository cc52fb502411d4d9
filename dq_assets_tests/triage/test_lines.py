import pytest

from dq_assets_tests.projects import fates


def mend(shop, where, *assignments):
    shop.repair(where, *assignments, table="bronze.t")
    return shop.replay("bronze.t")


def test_a_line_is_repaired_as_text_or_by_its_columns_and_flows_on(shop):
    shop.silver(schema="id INT, name STRING")
    shop.land("id;name / 1;ada / 2;ben;jr / 3 / 4;a;5;b / 6;x;y")
    shop.update()
    original = shop.rows("quarantine.bronze_t", "_row_id _raw")
    shop.repair("_source_line = 3", """_raw = '2;"ben;jr"'""", table="bronze.t")
    shop.repair("_raw = '3'", "id = 3", "name = 'cy'", table="bronze.t")
    replay = mend(shop, "_source_line = 5", r"_raw = '4;a\n5;b'")
    assert fates(replay) == {"replayed": 3, "still_open": 1} and "no repair yet" in replay.notes[0]
    assert fates(shop.replay("bronze.t")) == {"still_open": 1}
    shop.update()
    assert shop.rows("silver.t", "id name") == [(1, "ada"), (2, "ben;jr"), (3, "cy"), (4, "a"), (5, "b")]
    assert shop.rows("bronze.t", "id _source_line") == [("1", 2), ("2", 3), ("3", 4), ("4", 5), ("5", 5)]
    assert (shop.rows("quarantine.bronze_t", "_row_id _raw"), shop.differences()) == (original, [])


@pytest.mark.slow
def test_a_line_that_is_still_wrong_stays_open_with_the_new_reason(shop):
    shop.ingest()
    shop.land("id,name / 1,ada / 2,ben,jr")
    shop.update()
    assert fates(mend(shop, "true", "_raw = '2'")) == {"still_open": 1}
    [reason] = shop.rows("quarantine.bronze_t", "_reason")
    assert "as repaired" in reason and "1 field" in reason
    assert (shop.rows("bronze.t", "id"), shop.differences()) == (["1"], [])


@pytest.mark.slow
def test_a_repaired_line_replaces_no_row_that_came_after_it(shop):
    shop.silver(keys="id")
    shop.land("id,name / 1,first / 1,second,? / 2,old,? / 2,new")
    shop.update()
    mend(shop, "true", "_raw = replace(_raw, ',?', '')")
    shop.update()
    assert shop.rows("silver.t", "id name") == [("1", "second"), ("2", "new")]
    shop.update(full_refresh=True)
    assert (shop.rows("silver.t", "id name"), shop.differences()) == ([("1", "second"), ("2", "new")], [])


def test_a_json_line(shop):
    shop.ingest()
    shop.write("landing/a.jsonl", '{"id": 1}\n{"id": 2.50, "tags": ["a"]\n{"id": 3}\n')
    shop.update()
    assert fates(mend(shop, "true", "_raw = _raw || '}'")) == {"replayed": 1}
    assert shop.rows("bronze.t", "id tags") == [("1", None), ("2.50", '["a"]'), ("3", None)]


@pytest.mark.slow
def test_a_repaired_line_does_not_change_how_its_file_is_read(shop):
    shop.silver(schema="id INT, n DECIMAL(12,3)")
    shop.land("id;n / 1;12,5 / 2;1.234 / 3;x;y / 4;x;y")
    shop.update()
    assert "separates thousands" in shop.repair("_source_line = 4", "id = 3", "n = 1.125", table="bronze.t").notes[0]
    mend(shop, "_source_line = 5", "_raw = '4;7.5'")
    for refresh in (False, True):
        shop.update(full_refresh=refresh)
        assert (shop.rows("silver.t", "n"), shop.held("id")) == ([12.5, 1125, 1234], [4])


@pytest.mark.slow
def test_a_column_that_was_set_never_overrides_several_rows(shop):
    shop.ingest()
    shop.land("id,n / 1,1 / 2,23,3")
    shop.update()
    assert "still cannot be read" in shop.repair("true", "id = 2", table="bronze.t").notes[0]
    assert fates(mend(shop, "true", r"_raw = '2,2\n3,3'", "n = 9")) == {"still_open": 1}
    mend(shop, "true", "_raw = _raw")
    assert shop.rows("bronze.t", "id n") == [("1", "1"), ("2", "2"), ("3", "3")]
