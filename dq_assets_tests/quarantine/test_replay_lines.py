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


CZECH = "id;name;n\n1;Dvořák \\xe9;10\n2;Bo;20\n3;Čapek;35\n;Součet;65\n".encode("cp1250")
JSON = '{"id": 1, "name": "Peña"}\n{"id": 2}\n'.encode("cp1252")


@pytest.mark.parametrize(
    ("name", "content", "options", "names"),
    [
        ("a.csv", CZECH, {"encoding": "cp1250"}, ["Dvořák \\xe9", "Bo", "Čapek"]),
        ("a.psv", "id|name\n1|ポ表\n2|Bo\n".encode("shift_jis"), {"encoding": "shift_jis"}, ["ポ表", "Bo"]),
        ("a.jsonl", JSON, {"encoding": "cp1252"}, ["Peña", None]),
        ("a.csv", 'id,name\n1,"Big" Al\n2,Bo\n', {"quote": ""}, ['"Big" Al', "Bo"]),
        ("a.csv", 'id,name\n1,5" nail\n2,"a, b"\n', {"trust_quotes": True}, ['5" nail', "a, b"]),
        ("a.csv", "id,name\n1;Ann\n2,Bo\n3,Cy\n", {"delimiter": ";"}, ["Ann", "Bo", "Cy"]),
        ("a.csv", "id,name\n1,Ann,\n2,NA,\n", {"trailing_delimiter": True, "null_values": "NA"}, ["Ann", None]),
        ("a.csv", "id,nname,note\n1,5,Ann,\n", {"columns": ["id", "n", "name", "note"], "skip_rows": 1}, ["Ann"]),
        ("a.csv", "name,id\nAnn,1\nBo,2\nTotal,3\n", {"hold_totals": False}, ["Ann", "Bo", "Total"]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_an_option_mends_the_lines_that_were_held_though_their_file_is_gone(shop, name, content, options, names):
    shop.ingest()
    file = shop.write(f"landing/{name}", content)
    shop.update()
    file.unlink()
    assert "replayed" not in fates(shop.replay("bronze.t"))
    shop.ingest(**options)
    shop.replay("bronze.t")
    assert ([name for _, name in shop.rows("bronze.t", "id name")], shop.differences()) == (names, [])


def test_an_option_leaves_the_lines_that_it_does_not_mend(shop):
    shop.ingest()
    shop.write("landing/a.csv", b"id,a,b\n1,x,y\n2,Le,eds,\n3,\x81,y\n")
    shop.write("landing/b.csv", b"\xef\xbb\xbfid,a,b\n4,\xe9,y\n")
    shop.update()
    shop.ingest(encoding="cp1252")
    assert (fates(shop.replay("bronze.t")), shop.rows("bronze.t", "id")) == ({"still_open": 3}, ["1"])
