"""Sinks: a Delta table gets each row exactly once, and Kafka and a function at least once."""

import json
import shutil
from dataclasses import replace

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from dq_assets.erasure.forget import forget
from dq_assets.errors import ProjectError
from dq_assets.maintenance.moves import rename
from dq_assets.operations.recall import recall
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.pipeline.sinks import sent_rows
from dq_assets.pipeline.validation.project import validate
from dq_assets_tests.projects import files_with

DELTA = "dq.sink('out', 'delta', {'path': 'out'})"
FUNCTION = """
import json, pathlib
HERE = pathlib.Path(__file__).parent.parent

@dq.foreach_batch_sink
def out(frame, batch_id):
    with (HERE / "calls").open("a") as calls:
        print(json.dumps([batch_id, frame["id"].tolist()]), file=calls)
    if (HERE / "down").exists():
        raise ConnectionError("no route")
"""


def declare(shop, sink=DELTA, query="SELECT id FROM bronze.t", more="", target="out"):
    shop.declare(f"{sink}\n@dq.append_flow(target={target!r})\ndef flow(): return {query!r}\n{more}")


def arrived(shop, columns="id", folder="out"):
    rows = pa.table(DeltaTable(shop.root / folder).scan()).select(columns.split()).to_pylist()
    return sorted(tuple(row.values()) if len(row) > 1 else row[columns] for row in rows)


def calls(shop):
    return [json.loads(line) for line in (shop.root / "calls").read_text().splitlines()]


def test_a_delta_table_gets_each_row_once_and_only_the_columns_of_the_query(shop):
    declare(shop, query="SELECT id, current_timestamp() AS at FROM bronze.t")
    shop.land("id / 1 / 1 / 2")
    assert shop.update()["main.out"].notes == ["It has sent 3 rows to the Delta table out."]
    assert shop.update()["main.out"].notes == []
    shop.land("id / 3")
    assert shop.update(full_refresh=True)["main.out"].notes == [
        "It does not send again the 3 rows that the Delta table out has had, although 3 of them now have other values.",
        "It has sent 1 row to the Delta table out.",
    ]
    assert arrived(shop) == ["1", "1", "2", "3"] and shop.differences() == []
    assert pa.schema(DeltaTable(shop.root / "out").schema()).names == ["id", "at"]

    shutil.rmtree(shop.root / "out")
    shop.update(full_refresh=True)
    assert arrived(shop) == ["1", "1", "2", "3"]


def test_a_batch_that_arrived_before_a_crash_is_not_written_again(shop, monkeypatch):
    declare(shop)
    shop.land("id / 1 / 2 / 3")
    monkeypatch.setattr(sent_rows, "BATCH_ROWS", 2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(sent_rows.SentRows, "mark_sent", lambda *_: 1 / 0)
        shop.update()
    assert arrived(shop) == ["1", "2"]
    shop.update(full_refresh=True)
    assert arrived(shop) == ["1", "2", "3"] and not shop.gate("out").is_closed


def test_a_function_gets_a_failed_batch_again_under_its_id(shop):
    declare(shop, FUNCTION)
    shop.land("id / 1 / 2")
    down = shop.write("down", "")
    error = str(shop.run()["main.out"].error)
    assert "ConnectionError: no route\nThe rows wait in main.out, and the next run sends them." in error
    assert shop.gate("out").is_closed
    down.unlink()
    shop.land("id / 3")
    shop.update(full_refresh=True)
    shop.update()
    assert calls(shop) == [[0, ["1", "2"]], [0, ["1", "2"]], [1, ["3"]]] and not shop.gate("out").is_closed


@pytest.mark.slow
def test_a_withdrawal_takes_nothing_back_and_a_row_that_returns_is_not_sent_again(shop):
    declare(shop, FUNCTION)
    shop.land("id / 1")
    shop.update()
    shop.land("id / 2")
    down = shop.write("down", "")
    shop.run()
    down.unlink()
    recall(replace(shop.start(), is_dry=True), "001.csv", None, False, None)
    for undo in (False, True):
        for file in ("001.csv", "002.csv"):
            recall_deliveries(shop.start(), file, "a test", undo)
        shop.update()
    assert calls(shop) == [[0, ["1"]], [1, ["2"]], [2, ["2"]]] and shop.differences() == []


@pytest.mark.slow
def test_each_change_of_a_row_is_sent(shop):
    silver = "@dq.table(name='silver.t', keys='id')\ndef t(): return 'SELECT * FROM bronze.t'"
    declare(shop, query="SELECT id, city FROM silver.t", more=silver)
    for city in ("Oslo", "Rome"):
        shop.land(f"id,city / 1,{city}")
        shop.update()
    for city in ("Bern", "Rome"):
        assert (
            shop.dq("correct", "silver.t", "--where", "id = '1'", "--set", f"city = '{city}'", "--reason", "x").status
            == 0
        )
        shop.update()
    assert arrived(shop, "city") == ["Bern", "Oslo", "Rome", "Rome"]


@pytest.mark.slow
def test_each_version_of_a_total_is_sent_if_asked_and_a_joined_row_once(shop):
    joined = "SELECT id, current_timestamp() AS at FROM STREAM(bronze.t) JOIN STREAM(bronze.t) b USING (id, n)"
    totals = """
dq.sink('totals', 'delta', {'path': 'totals'})
@dq.append_flow(target='totals', updates=True)
def sums(): return 'SELECT sum(int(n)) AS total FROM STREAM(bronze.t)'"""
    declare(shop, query=joined, more=totals)
    for id, n in enumerate((5, 1, -1)):
        shop.land(f"id,n / {id},{n}")
        shop.update()
    shop.update(full_refresh=True)
    assert (arrived(shop), arrived(shop, "total", "totals")) == (["0", "1", "2"], [5, 5, 6])


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM STREAM(gold.t)", "gold.t uses an aggregate"),
        ("SELECT id FROM STREAM(bronze.t) LEFT JOIN STREAM(bronze.t) b USING (id)", "main.out uses a LEFT JOIN"),
        ("SELECT id FROM STREAM(bronze.t) WHERE id NOT IN (SELECT n FROM STREAM(bronze.t))", "uses a subquery"),
        ("SELECT DISTINCT id FROM STREAM(bronze.t) JOIN gold.t USING (id)", "is recomputed when gold.t changes"),
    ],
)
def test_rows_that_may_be_replaced_are_not_appended_to_a_sink(shop, query, cause):
    totals = "@dq.table(name='gold.t')\ndef t(): return 'SELECT id, count(*) n FROM STREAM(bronze.t) GROUP BY id'"
    declare(shop, query=query, more=totals)
    with pytest.raises(ProjectError, match=f"a further row whenever one changes, because .*{cause}"):
        shop.start()


def test_a_joined_row_that_would_be_new_in_each_update_is_refused(shop):
    joined = "SELECT id, current_timestamp() AS at FROM STREAM(bronze.t) JOIN STREAM(bronze.t) b USING (id)"
    declare(shop, query=f"SELECT to_json(struct(*)) AS value FROM ({joined})")
    shop.land("id / 1")
    assert 'makes "value" anew from the clock' in validate(shop.start()).errors[0]


def test_a_refresh_does_not_send_again_the_rows_of_a_flow_that_runs_once(shop):
    query = "SELECT id, current_timestamp() AS at FROM VALUES (1), (1) AS t(id)"
    shop.declare(f"{DELTA}\n@dq.append_flow(target='out', once=True)\ndef flow(): return {query!r}")
    shop.update()
    shop.update(full_refresh=True)
    assert (arrived(shop), shop.differences()) == ([1, 1], [])


def test_a_second_flow_sends_rows_that_look_like_those_of_the_first(shop):
    declare(shop)
    shop.land("id / 1")
    shop.update()
    shop.write("pipelines/more.sql", "CREATE FLOW again AS INSERT INTO out BY NAME SELECT id FROM STREAM bronze.t")
    shop.update()
    shop.update(full_refresh=True)
    assert arrived(shop) == ["1", "1"]


def test_another_writers_table_keeps_its_types_and_gains_a_column_only_if_asked(shop):
    write_deltalake(shop.root / "out", pa.table({"ID": [0], "own": ["x"]}))
    shop.land("id,city / 1,Oslo")
    for query, problem in (
        ("id", 'column "id" is BIGINT, and cannot take a STRING'),
        ("int(id) id, city", 'has no column "city"'),
    ):
        declare(shop, query=f"SELECT {query} FROM bronze.t")
        assert problem in validate(shop.start()).errors[0]
    declare(shop, DELTA.replace("}", ", 'mergeSchema': True}"), "SELECT int(id) id, city FROM bronze.t")
    shop.update()
    assert arrived(shop, "ID own city") == [(0, "x", None), (1, None, "Oslo")]


@pytest.mark.slow
def test_a_renamed_sink_goes_on_and_an_erasure_says_what_has_left(shop):
    sink = "dq.sink('{}', 'delta', {{'tableName': 'shop.export.t'}})"
    declare(shop, sink.format("out"))
    shop.land("id / ann@example.com / 2")
    shop.update()
    declare(shop, sink.format("renamed"), target="renamed")
    assert "dq rename main.out main.renamed" in str(shop.run()["main.renamed"].error)
    rename(shop.start(), "out", "renamed", "a test")
    result = forget(*shop.on("bronze.t"), "id = 'ann@example.com'", "asked", lambda _: [])
    assert (
        "The sink main.renamed may have sent their values to the Delta table export.t. Erase them there too."
        in result.notes
    )
    assert {file.partition("/")[0] for file in files_with(shop.lake, "ann@example.com")} == {"export"}
    shop.land("id / 3")
    shop.update(full_refresh=True)
    assert shop.rows("export.t", "id") == ["2", "3", "ann@example.com"] and shop.differences() == []


def test_a_sink_stops_where_it_cannot_know_what_it_has_sent(shop):
    declare(shop)
    shop.land("id / 1")
    shop.update()
    earlier = shop.copy(shop.root.parent / "earlier")
    shop.land("id / 2")
    shop.update()
    declare(earlier, DELTA.replace("'out'}", f"{str(shop.root / 'out')!r}}}"))
    assert "later rows from main.out in the Delta table" in str(earlier.run()["main.out"].error)
    shutil.rmtree(earlier.lake / "_dq" / "sent")
    assert "no record" in str(earlier.run()["main.out"].error)
    shutil.copytree(shop.lake / "_dq" / "sent", earlier.lake / "_dq" / "sent")
    earlier.write("landing/002.csv", "id\n2\n3\n")
    assert "has sent rows that it no longer has" in str(earlier.run()["main.out"].error)
    earlier.update(full_refresh=True)
    assert arrived(shop) == ["1", "2", "3"]


@pytest.mark.slow
def test_kafka_gets_the_key_the_value_and_the_headers_once_it_is_there(shop, kafka):
    headers = "array(named_struct('key', 'from', 'value', binary('dq'))) AS headers"
    query = f"SELECT id AS key, if(id = 'gone', NULL, to_json(struct(id))) AS value, topic, {headers} FROM bronze.t"
    declare(shop, "dq.sink('out', 'kafka', {'kafka.bootstrap.servers': '${BROKERS}'})", query)
    kafka.create("a")
    kafka.create("b")
    shop.land("id,topic / 1,a / gone,a / 3,b")
    kafka.control("broker_set_down", 1)
    assert validate(shop.start()).errors == []
    assert "Kafka at ${BROKERS}, for main.out, cannot be reached" in str(shop.run()["main.out"].error)
    kafka.control("broker_set_up", 1)
    shop.update()
    shop.update()
    assert [(one.key(), one.value(), one.headers()) for one in kafka.messages("a")] == [
        (b"1", b'{"id":"1"}', [("from", b"dq")]),
        (b"gone", None, [("from", b"dq")]),
    ]
    assert len(kafka.messages("b")) == 1


@pytest.mark.parametrize(
    ("sink", "query", "problem"),
    [
        ("'kafka', {'kafka.bootstrap.servers': '127.0.0.1:1', 'topic': 'a'}", "id", 'gets no column "value"'),
        ("'kafka', {'kafka.bootstrap.servers': '127.0.0.1:1'}", "id AS value", "has no topic"),
        ("'kafka', {'kafka.bootstrap.servers': '127.0.0.1:1', 'topic': 'a'}", "1 AS value", "Cast it to STRING or"),
        ("'delta', {'tableName': 'bronze.t'}", "id", "which dq-assets keeps itself"),
        ("'delta', {'path': 'landing'}", "id", "whose folder has other files"),
    ],
)
def test_validate_finds_rows_that_could_not_be_sent(shop, sink, query, problem):
    shop.land("id / 1")
    declare(shop, f"dq.sink('out', {sink})", f"SELECT {query} FROM bronze.t")
    [error] = validate(shop.start()).errors
    assert error.startswith("pipelines/p.py:3: ") and problem in error


@pytest.mark.parametrize(
    ("sink", "problem"),
    [
        ("dq.sink('out', 'parquet', {'path': 'out'})", 'cannot have the format "parquet"'),
        ("dq.sink('out', 'delta')", 'either the option "path" or "tableName"'),
        ("dq.sink('out', 'delta', {'path': 'out', 'replaceWhere': 'x'})", '"replaceWhere" of a delta sink is not'),
        ("dq.sink('out', 'delta', {'path': 'dbfs:/mnt/out'})", "Say where it is here"),
        ("dq.sink('out', 'kafka', {'topic': 'a'})", "brokers are not given"),
        (f"dq.sink('idle', 'delta', {{'path': 'x'}}); {DELTA}", "No flow goes into the sink main.idle"),
        (f"dq.materialized_view('v')(lambda: 'FROM out'); {DELTA}", "main.v reads main.out, which is a sink"),
        ("@dq.expect('a', 'id > 0')\n@dq.foreach_batch_sink\ndef out(frame, id): pass", "takes no other decorator"),
        ("@dq.foreach_batch_sink\ndef out(frame): pass", "Give it the parameters (frame, batch_id)"),
        ("@dq.foreach_batch_sink\nasync def out(frame, id): pass", "would send nothing"),
    ],
)
def test_a_mistake_in_a_sink_is_refused_at_its_line(shop, sink, problem):
    declare(shop, sink)
    with pytest.raises(ProjectError) as raised:
        shop.start()
    assert str(raised.value).startswith("pipelines/p.py:3: ") and problem in str(raised.value)
