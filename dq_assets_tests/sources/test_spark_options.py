"""The options of `read_files` and Auto Loader have the meanings that Databricks documents."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets.declare.loader import load_project
from dq_assets.operations.runs import tables_to_update
from dq_assets.pipeline.runs import Request


def declare(shop, options):
    read = f"read_files('landing', inferColumnTypes => false, {options})"
    shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE bronze.t AS SELECT * FROM STREAM {read}")


def own_rows(shop):
    added = ("_row_id", "_source_file", "_source_line", "_ingested_at")
    return [{name: row[name] for name in row if name not in added} for row in shop.rows("bronze.t")]


@pytest.mark.parametrize(
    ("options", "name", "content", "rows"),
    [
        ("header => false", "a.csv", "id;name\n1;Al\n", [{"_c0": "id", "_c1": "name"}, {"_c0": "1", "_c1": "Al"}]),
        (
            "comment => '#', lineSep => '\\n', multiLine => true, mode => 'DROPMALFORMED'",
            "a.csv",
            '# it"s a note\nid,text\n#2,no\n1,"a\n# b"\n3\n',
            [{"id": "1", "text": "a\n# b"}],
        ),
        (
            "ignoreLeadingWhiteSpace => true, ignoreTrailingWhiteSpace => true",
            "a.csv",
            'a,b,c,d\n x y ,"  z, ", ,\tw \r\n',
            [{"a": "x y", "b": "  z, ", "c": None, "d": "w"}],
        ),
        ("ignoreTrailingWhiteSpace => true", "a.csv", "a,b\n x , y \n", [{"a": " x", "b": " y"}]),
        ("format => 'text'", "a.log", '{"a"\r\n\n b,c', [{"value": '{"a"'}, {"value": ""}, {"value": " b,c"}]),
        ("partitionColumns => 'Y, z'", "x=1/y=2/a.csv", "a,b\n3,4\n", [{"a": "3", "b": "4", "y": "2", "z": None}]),
        ("partitionColumns => ''", "x=1/a.csv", "a,b\n3,4\n", [{"a": "3", "b": "4"}]),
        ("format => 'json'", "a.json", '{"n": 1, "results": [{"a": 1}]}', [{"n": "1", "results": '[{"a":1}]'}]),
    ],
)
def test_an_option_for_reading_files(shop, options, name, content, rows):
    declare(shop, options)
    shop.write(f"landing/{name}", content)
    shop.update()
    assert own_rows(shop) == rows


@pytest.mark.parametrize(("options", "column"), [("format => 'text'", "value"), ("header => false", "_c0")])
def test_a_file_with_no_header_grows(shop, options, column):
    declare(shop, options)
    shop.write("landing/a.csv", "one\n")
    shop.update()
    shop.append("landing/a.csv", "two\nthr")
    shop.update()
    shop.append("landing/a.csv", "ee\n")
    shop.update()
    assert (shop.rows("bronze.t", column), shop.differences()) == (["one", "three", "two"], [])


@pytest.mark.slow
def test_failfast_refuses_a_file_with_a_bad_line_and_stops_at_a_bad_value(shop):
    declare(shop, "mode => 'FAILFAST', schemaHints => 'n INT'")
    shop.land("id,n / 1,x")
    assert "n_type" in str(shop.run()["bronze.t"].error)
    shop.land("id,n / 2,1 / 3")
    shop.run("bronze.t_files")
    assert "its line 3 cannot be read" in shop.gate("bronze.t_files").causes[0].message


def test_tuning_and_notifications_get_no_warning(shop):
    options = ["maxFilesPerTrigger", "schemaLocation", "useNotifications", "clientSecret", "resourceTag.team"]
    pairs = ", ".join(f"'cloudFiles.{name}', 'x'" for name in options)
    shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE t AS SELECT * FROM cloud_files('in', 'csv', map({pairs}))")
    assert load_project(shop.root).warnings == ()


@pytest.mark.slow
def test_a_query_reads_files_in_several_places_and_their_order_decides_nothing(shop):
    reads = [f"SELECT id, _metadata.file_name FROM STREAM read_files('{name}/in')" for name in "ab"]
    lookup = (
        "SELECT t.id, k.name, k._metadata.file_name FROM read_files('kinds') k JOIN read_files('a/in') t USING (id)"
    )
    shop.land("id / 1", "a/in")
    shop.land("id / 2", "b/in")
    shop.land("id,name / 1,one", "kinds")
    for order in (reads, reads[::-1]):
        sql = f"CREATE STREAMING TABLE t AS {' UNION ALL '.join(order)}; CREATE MATERIALIZED VIEW v AS {lookup}"
        shop.write("pipelines/p.sql", sql)
        shop.update()
    assert shop.rows("main.t", "id file_name") == [(1, "001.csv"), (2, "002.csv")]
    assert (shop.rows("main.v", "id name file_name"), shop.differences()) == ([(1, "one", "003.csv")], [])
    run_with_it = {table.name for table in tables_to_update(load_project(shop.root), ["v"], Request())}
    assert run_with_it == {"main.v_kinds_files", "main.v_kinds_typed", "main.v_in_files", "main.v_in_typed", "main.v"}


@pytest.mark.slow
def test_a_stream_looks_up_the_files_that_are_there_now(shop):
    joined = "STREAM read_files('landing') t LEFT JOIN read_files('kinds') k USING (id)"
    shop.write("pipelines/p.sql", f"CREATE STREAMING TABLE t AS SELECT *, k._metadata.file_name FROM {joined}")
    for n, name in ((1, "old"), (2, "new")):
        shop.write("kinds/k.csv", f"id,name\n7,{name}\n")
        shop.land(f"id,n / 7,{n}")
        shop.update()
    assert shop.rows("main.t", "n name file_name") == [(1, "old", "k.csv"), (2, "new", "k.csv")]


def commit(shop, *ids):
    rows = pa.table({"id": ids, "n": [0] * len(ids)})
    write_deltalake(shop.root / "landing", rows, mode="append", configuration={"delta.enableChangeDataFeed": "true"})
    return DeltaTable(shop.root / "landing")


@pytest.mark.parametrize(
    ("option", "after_delete", "after_update"),
    [
        ("skipChangeCommits", [1, 2, 3], [1, 2, 3]),
        ("ignoreChanges", [1, 2, 3], [1, 2, 2, 3]),
        ("ignoreDeletes", [1, 2, 3], None),
    ],
)
def test_changes_in_a_delta_table(shop, option, after_delete, after_update):
    declare(shop, f"{option} => true")
    source = commit(shop, 1, 2)
    shop.update()
    source.delete("id = 1")
    source = commit(shop, 3)
    shop.update()
    assert shop.rows("bronze.t", "id") == after_delete
    source.update({"n": "1"}, predicate="id = 2")
    shop.update()
    assert (None if shop.refusals() else shop.rows("bronze.t", "id")) == after_update


@pytest.mark.parametrize(("version", "ids"), [("0", [1, 2, 3]), ("1", [2, 3]), ("'latest'", [3])])
def test_a_delta_table_is_read_from_its_starting_version(shop, version, ids):
    declare(shop, f"startingVersion => {version}")
    commit(shop, 1)
    commit(shop, 2)
    shop.update()
    commit(shop, 3)
    shop.update()
    assert shop.rows("bronze.t", "id") == ids


@pytest.mark.parametrize(("start", "first"), [("", 1), (", startingVersion => 0", 0)])
def test_the_change_feed_of_a_delta_table(shop, start, first):
    declare(shop, f"readChangeFeed => true{start}")
    commit(shop, 1)
    source = commit(shop, 2)
    shop.update()
    source.update({"n": "5"}, predicate="id = 2")
    source.optimize.compact()
    source.delete("id = 1")
    shop.update()
    rows = shop.rows("bronze.t")
    changes = [(row["id"], row["n"], row["_change_type"], row["_commit_version"]) for row in rows]
    assert sorted(changes[:2]) == [(1, 0, "insert", first), (2, 0, "insert", 1)]
    assert changes[2:] == [(2, 0, "update_preimage", 2), (2, 5, "update_postimage", 2), (1, 0, "delete", 4)]
    assert all(row["_commit_timestamp"] for row in rows) and shop.update()["bronze.t"].status == "unchanged"
