"""Kafka as a source, against librdkafka's mock cluster."""

import json
import random
import shutil
import signal
import time
from datetime import UTC, datetime

import pytest

from dq_assets.erasure.forget import forget
from dq_assets.errors import ProjectError
from dq_assets.maintenance.moves import rename
from dq_assets.pipeline.gates.gate import open_gate
from dq_assets.pipeline.ingestion.recall import recall_deliveries
from dq_assets.pipeline.validation.project import validate
from dq_assets.sources.kafka import source
from dq_assets.sources.kafka.client import Extent, Partition
from dq_assets.sources.kafka.positions import Position, find_gap
from dq_assets_tests.projects import counts, files_with

STREAM = "STREAM read_kafka(bootstrapServers => secret('', 'brokers'), subscribe => 'clicks'{})"
NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


def ingest(shop, arguments="'clicks'", code="", more=""):
    shop.declare(code, f"import dq_assets as dq\ndq.ingest('bronze.t', dq.kafka('${{BROKERS}}', {arguments}){more})\n")


def in_sql(shop, kafka, statements, options=""):
    stream = f"STREAM read_kafka(bootstrapServers => '{kafka.servers}', subscribe => 'clicks'{options})"
    shop.write("pipelines/p.sql", statements.replace("KAFKA", stream))


def go_on(shop):
    open_gate(*shop.on("bronze.t"), "they are lost")
    assert shop.has_waiting("bronze.t")
    return shop.update()["bronze.t"]


def test_each_message_becomes_one_row_with_its_json_as_columns(shop, kafka):
    kafka.create("clicks", 2)
    ingest(shop, code="@dq.table(name='silver.t', schema='id INT, key STRING')\ndef t(): return 'FROM bronze.t'")
    shop.update()
    assert not shop.has_waiting("bronze.t")
    kafka.send("clicks", '{"id": 1, "key": "own", "n": 1.50}', key=b"\xff", timestamp=int(NOON.timestamp() * 1000))
    kafka.send("clicks", {"id": 2, "_kafka_offset": "x", "tags": ["a"]}, partition=1)
    assert shop.has_waiting("bronze.t")
    shop.update()
    kafka.send("clicks", {"id": 3})
    shop.update()

    first, second, _ = shop.rows("bronze.t")
    assert {name: value for name, value in first.items() if name not in ("_row_id", "_ingested_at") and value} == {
        **{"id": "1", "key": "own", "n": "1.50", "_kafka_key": b"\xff", "_kafka_topic": "clicks"},
        **{"_kafka_timestamp": NOON, "_source_file": "kafka:clicks:0:0-0"},
    }
    assert (second["in_message_kafka_offset"], second["tags"]) == ("x", '["a"]')
    assert shop.rows("bronze.t", "id _kafka_partition _kafka_offset") == [("1", 0, 0), ("2", 1, 0), ("3", 0, 1)]
    assert shop.rows("silver.t", "id key") == [(1, "own"), (2, None), (3, None)]
    assert not shop.has_waiting("bronze.t") and shop.update()["bronze.t"].status == "unchanged"
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", "id") == [1, 2, 3] and shop.differences() == []


def test_a_message_that_does_not_parse_is_held_and_comes_back_with_its_key(shop, kafka):
    kafka.create("clicks")
    deep, wide = '{"id":' + "[" * 300 + "]" * 300 + "}", {f"c{n}": n for n in range(5000)}
    kafka.send("clicks", {"id": 1}, '{"id": 2', b'{"id": "\xff"}', "[3]", "", deep, wide, None, {"id": 4}, key="k")
    kafka.send("clicks", {"_raw": 1, "in_file_raw": 2})
    ingest(shop)
    assert counts(shop.update()["bronze.t"]) == {"rows_in": 10, "written": 3, "quarantined": 7}
    assert shop.rows("bronze.t", "_kafka_offset id _kafka_tombstone") == [
        (0, "1", False),
        (7, None, True),
        (8, "4", False),
    ]
    assert [reason.partition(": ")[2] for reason in shop.rows("quarantine.bronze_t", "_reason")] == [
        "it is not valid JSON",
        "it has bytes that are not text in UTF-8",
        "it is not a JSON object",
        "it is not valid JSON",
        "it is nested over the limit of 200 levels",
        "with it the table would have over 4,096 columns",
        "it has a key that is blank, or that would get the column of another",
    ]
    shop.repair("_kafka_offset = 1", "_raw = _raw || '}'", table="bronze.t")
    shop.repair("_kafka_offset = 2", "id = '3'", table="bronze.t")
    shop.replay("bronze.t")
    assert shop.rows("bronze.t", "_kafka_offset id _kafka_key")[1:3] == [(1, "2", b"k"), (2, "3", b"k")]
    assert shop.differences() == []


def test_a_range_whose_messages_lack_a_key_is_no_different_from_a_longer_one(shop, kafka):
    kafka.create("clicks")
    ingest(shop, code="@dq.table(name='silver.t', keys='id')\ndef t(): return 'SELECT id, city FROM bronze.t'")
    for message in ({"id": 1, "city": "Oslo"}, {"id": 1}):
        kafka.send("clicks", message)
        shop.update()
    assert shop.rows("silver.t", "id city") == [("1", None)]


def test_read_kafka_gives_the_columns_of_spark(shop, kafka):
    kafka.create("clicks")
    kafka.send(
        "clicks", b"\x00\xff", key="k", headers=[("a", b"1"), ("a", None)], timestamp=int(NOON.timestamp() * 1000)
    )
    kafka.send("clicks", None, timestamp=1 << 60)
    in_sql(shop, kafka, "CREATE STREAMING TABLE bronze.t AS SELECT * FROM KAFKA", ", includeHeaders => true")
    assert "has 1 message whose timestamp is outside" in shop.update()["bronze.t"].notes[0]
    assert [list(row.items())[:8] for row in shop.rows("bronze.t")] == [
        [
            *{"key": key, "value": value, "topic": "clicks", "partition": 0, "offset": offset}.items(),
            *{"timestamp": at, "timestampType": 0, "headers": headers}.items(),
        ]
        for offset, key, value, at, headers in [
            (0, b"k", b"\x00\xff", NOON, [{"key": "a", "value": b"1"}, {"key": "a", "value": None}]),
            (1, None, None, None, None),
        ]
    ]


@pytest.mark.parametrize(
    ("statements", "held"),
    [
        ("{} SELECT offset, from_json(CAST(value AS STRING), 'id INT').id FROM KAFKA", [1, 2]),
        (
            "{} SELECT offset, j.* FROM "
            "(SELECT *, from_json(t, 'id INT') j FROM (SELECT *, string(value) t FROM KAFKA))",
            [1, 2],
        ),
        ("{} SELECT offset, value::string:id::int AS id FROM KAFKA", [1, 2]),
        ("{} SELECT offset, int(get_json_object(decode(value, 'utf-8'), '$.id')) AS id FROM KAFKA", [1, 2]),
        ("{} SELECT offset, int(id) id FROM KAFKA LATERAL VIEW json_tuple(string(value), 'id') AS id", [1, 2]),
        ("{} SELECT offset, parse_json(string(value)):id::int AS id FROM KAFKA", [1, 2]),
        ("{} SELECT offset, from_json(string(value), 'id INT', map('mode', 'PERMISSIVE')).id FROM KAFKA", [2]),
        (
            "CREATE STREAMING TABLE text AS SELECT offset, CAST(value AS STRING) AS json FROM KAFKA;"
            "{} SELECT offset, from_json(json, 'id INT').id FROM STREAM text",
            [1],
        ),
        (
            "CREATE VIEW text AS SELECT offset, CAST(value AS STRING) AS json FROM KAFKA;"
            "{} SELECT offset, from_json(json, 'id INT').id FROM STREAM text",
            [1, 2],
        ),
    ],
)
def test_a_query_holds_a_message_that_it_cannot_parse(shop, kafka, statements, held):
    kafka.create("clicks")
    kafka.send("clicks", {"id": 1}, '{"id": 2', b'{"id": 3, "name": "\xff"}', None)
    in_sql(shop, kafka, statements.format("CREATE STREAMING TABLE silver.t AS"))
    shop.update()
    assert shop.held("offset") == held
    assert {(0, 1), (3, None)} <= set(shop.rows("silver.t", "offset id"))


@pytest.mark.slow
def test_a_query_may_join_two_topics_and_files(shop, kafka):
    for topic in ("clicks", "views"):
        kafka.create(topic)
        kafka.send(topic, topic, key="1")
    shop.land("id,city / a,Oslo")
    views = f"STREAM read_kafka(bootstrapServers => '{kafka.servers}', subscribe => 'views')"
    query = f"SELECT c.value || v.value AS both, city FROM KAFKA c JOIN {views} v USING (key), read_files('landing')"
    in_sql(shop, kafka, f"CREATE STREAMING TABLE silver.t AS {query}")
    assert {"silver.t_clicks_messages", "silver.t_views_messages"} < shop.update().keys()
    assert shop.rows("silver.t", "both city") == [(b"clicksviews", "Oslo")]


@pytest.mark.slow
def test_a_large_topic_is_loaded_in_batches_up_to_where_it_ended(shop, kafka, monkeypatch):
    kafka.create("clicks", 2)
    for partition in (0, 1):
        kafka.send("clicks", *({"id": n} for n in range(partition, 50, 2)), partition=partition)
    monkeypatch.setattr(source, "BATCH_BYTES", 2000)
    read = source.KafkaSource._read
    monkeypatch.setattr(source.KafkaSource, "_read", lambda *given: kafka.send("clicks", {"id": -1}) or read(*given))
    ingest(shop)
    assert counts(shop.update()["bronze.t"]) == {"rows_in": 50, "written": 50}
    assert sorted(map(int, shop.rows("bronze.t", "id"))) == list(range(50))
    assert shop.rows("system.ledger", "batch") == [1, 2, 3] and shop.differences() == []


def test_the_first_run_starts_where_it_is_told_and_no_later_run_skips_a_message(shop, kafka):
    for topic in ("clicks_eu", "other"):
        kafka.create(topic)
        kafka.send(topic, {"id": "old"})
    ingest(shop, "pattern='clicks_.*', starting_offsets='latest'")
    shop.update()
    kafka.create("clicks_us")
    for topic in ("clicks_eu", "clicks_us", "other"):
        kafka.send(topic, {"id": topic})
    shop.update()
    assert shop.rows("bronze.t", "id") == ["clicks_eu", "clicks_us"]


def test_partitions_and_offsets_can_be_chosen_and_a_partition_added(shop, kafka):
    kafka.create("clicks", 2)
    kafka.send("clicks", {"id": 1}, {"id": 2})
    kafka.send("clicks", {"id": 3}, partition=1)
    ingest(shop, "{'clicks': [0]}, starting_offsets={'clicks': {0: 1}}")
    shop.update()
    assert shop.rows("bronze.t", "id") == ["2"]
    ingest(shop)
    shop.update()
    assert shop.rows("bronze.t", "id") == ["2", "3"]
    ingest(shop, "'clicks', format='raw'")
    assert "has read another source so far" in str(shop.run()["bronze.t"].error)


def test_offsets_that_the_brokers_have_deleted_close_the_gate_until_the_gap_is_accepted(shop, kafka):
    kafka.create("clicks", 2)
    kafka.send("clicks", {"id": 0})
    ingest(shop, code="@dq.table(name='silver.t')\ndef t(): return 'SELECT id FROM bronze.t'")
    shop.update()
    kafka.send("clicks", *({"id": n} for n in range(1, 5)))
    kafka.send("clicks", {"id": 9}, partition=1)
    kafka.expire("clicks", before=3)
    assert shop.run()["silver.t"].status == "blocked"
    assert "the brokers have deleted the offsets 1 to 2, which were never read" in shop.refusals()[0]
    assert shop.rows("bronze.t", "id") == ["0", "9"] and not shop.has_waiting("bronze.t")

    [note] = go_on(shop).notes
    assert note == (
        "kafka:clicks:0:from-1 is a gap: the brokers have deleted the offsets 1 to 2, which were never read. "
        "The table goes on at offset 3."
    )
    assert ("source_gap", note) in shop.rows("system.event_log", "event_type message")
    assert shop.rows("silver.t", "id") == ["0", "3", "4", "9"] and shop.differences() == []
    assert shop.gate("bronze.t").overridden == [] and not shop.has_waiting("bronze.t")
    kafka.send("clicks", {"id": 5}, {"id": 6})
    kafka.expire("clicks", before=6)
    assert shop.run()["silver.t"].status == "blocked"


def test_without_fail_on_data_loss_a_gap_is_only_recorded(shop, kafka):
    kafka.create("clicks")
    in_sql(shop, kafka, "CREATE STREAMING TABLE bronze.t AS SELECT * FROM KAFKA", ", failOnDataLoss => 'false'")
    shop.update()
    kafka.send("clicks", "a", "b")
    kafka.expire("clicks", before=1)
    assert "deleted the offsets 0 to 0" in shop.update()["bronze.t"].notes[0]
    assert shop.rows("bronze.t", "value") == [b"b"] and shop.refusals() == []


@pytest.mark.parametrize(("sent", "has_ids"), [(1, False), (3, False), (2, True)])
def test_a_topic_that_was_created_again_closes_the_gate_and_is_then_read_from_its_start(shop, kafka, sent, has_ids):
    if has_ids:
        kafka.give_topic_ids()
    kafka.create("clicks")
    kafka.send("clicks", {"id": "a"}, {"id": "b"})
    ingest(shop)
    shop.update()
    kafka.create_again("clicks")
    kafka.send("clicks", *({"id": n} for n in range(sent)))
    assert shop.has_waiting("bronze.t")
    shop.update()
    assert "this is not the partition that was read so far" in shop.refusals()[0]
    assert not shop.has_waiting("bronze.t")
    go_on(shop)
    assert shop.rows("bronze.t", "id") == [*map(str, range(sent)), "a", "b"]
    assert shop.refusals() == [] and shop.differences() == []


@pytest.mark.parametrize(
    ("extent", "has_last", "goes_on"),
    [
        (Extent(0, 20, "mirror", "other id"), True, None),
        (Extent(10, 20, "cluster", "id"), None, None),
        (Extent(10, 20, "cluster", "other id"), None, 10),
        (Extent(2, 7, "cluster", "id"), None, 7),
        (Extent(2, 20, "cluster", "id"), False, 9),
        (Extent(2, 7, "cluster", None), None, 2),
        (None, None, 0),
    ],
)
def test_where_a_table_goes_on_that_has_read_up_to_offset_9(extent, has_last, goes_on):
    position = Position.at(Partition("clicks", 0), 10, Extent(0, 10, "cluster", "id"), last=(9, 123))
    gap = find_gap(position, extent, has_last)
    assert (gap and gap.then.offset) == goes_on


@pytest.mark.slow
def test_brokers_that_are_down_fail_the_update_and_neither_validate_nor_a_message_has_a_secret(
    shop, kafka, monkeypatch
):
    monkeypatch.setenv("KAFKA_PASSWORD", "hunter22")
    jaas = "'org.ScramLoginModule required username=\"me\" password=\"' || secret('kafka', 'password') || '\";'"
    options = f", `kafka.sasl.jaas.config` => {jaas}, `kafka.ssl.key.password` => 'hunter33'"
    in_sql(shop, kafka, "CREATE STREAMING TABLE t AS SELECT vlaue FROM KAFKA", options)
    kafka.control("broker_set_down", 1)
    assert 'Did you mean "value"?' in validate(shop.start()).errors[0]
    error = next(iter(shop.run().values())).error
    assert "Kafka at ${BROKERS}, for main.t_messages, cannot be reached: Connection refused." in str(error)
    assert error.exit_status == 3
    assert "hunter" not in repr(shop.start().project) and files_with(shop.lake, "hunter") == []


def test_a_topic_that_is_not_there_is_named(shop, kafka):
    ingest(shop)
    assert "does not give the topic clicks (Broker: Unknown topic" in str(shop.run()["bronze.t"].error)


def test_an_update_is_due_after_a_failure_and_not_while_a_range_is_refused(shop, kafka, monkeypatch):
    kafka.create("clicks")
    kafka.send("clicks", {"id": 1})
    ingest(shop, more=", on_new_columns='fail'")
    shop.update()
    with monkeypatch.context() as patch:
        patch.delenv("BROKERS")
        assert "the variable BROKERS, which is not in the environment" in str(shop.run()["bronze.t"].error)
    assert shop.has_waiting("bronze.t")
    kafka.send("clicks", {"id": 2, "new": 1})
    shop.update()
    assert 'it has the new column "new"' in shop.refusals()[0] and not shop.has_waiting("bronze.t")


@pytest.mark.slow
def test_a_range_can_be_recalled_and_is_not_read_again(shop, kafka):
    kafka.create("clicks")
    ingest(shop, code="@dq.table(name='silver.t')\ndef t(): return 'SELECT id FROM bronze.t'")
    for message in ({"id": 1}, {"id": 2}):
        kafka.send("clicks", message)
        shop.update()
    recall_deliveries(shop.start(), "kafka:clicks:0:1-1", "a test", undo=False)
    kafka.send("clicks", {"id": 3})
    shop.update()
    assert shop.rows("silver.t", "id") == ["1", "3"] and shop.differences() == []


@pytest.mark.slow
def test_an_erased_message_is_not_read_again_and_others_with_its_values_are_named(shop, kafka):
    kafka.create("clicks")
    kafka.send("clicks", '{"email": "zoë@example.com', {"email": "bob@example.com"}, '{"email": "zoë@example.com"}')
    query = "SELECT value::string:email FROM KAFKA"
    in_sql(shop, kafka, f"CREATE STREAMING TABLE silver.t TBLPROPERTIES ('dq.sensitive' = 'email') AS {query}")
    shop.update()
    notes = forget(*shop.on(), "email = 'zoë@example.com'", "asked", lambda _: []).notes
    assert notes[0] == "The brokers may still have their messages, in clicks. Erase them there too."
    assert notes[1].endswith('dq forget silver.t_messages --where "_row_id IN (1)" ...')
    forget(*shop.on("silver.t_messages"), "_row_id IN (1)", "asked", lambda _: [])
    kafka.send("clicks", {"email": "cy@example.com"})
    shop.update(full_refresh=True)
    assert shop.rows("silver.t", "email") == ["bob@example.com", "cy@example.com"]
    assert files_with(shop.lake, '@example.com"}') != [] == files_with(shop.lake, "zoë", "zo\\xc3")
    assert shop.differences() == []


@pytest.mark.slow
def test_a_table_that_is_renamed_or_has_lost_its_records_goes_on_where_it_was(shop, kafka):
    kafka.create("bronze.t")
    kafka.send("bronze.t", {"id": 1}, "{")
    ingest(shop, "'bronze.t'")
    shop.update()
    shop.declare("dq.ingest('bronze.new', dq.kafka('${BROKERS}', 'bronze.t'))", "import dq_assets as dq\n")
    rename(shop.start(), "bronze.t", "bronze.new", "a test")
    kafka.send("bronze.t", {"id": 2})
    shop.update()
    for log in ("files", "ledger"):
        shutil.rmtree(shop.lake / "system" / log)
    assert shop.dq("recover", "--reason", "a test").status == 0
    kafka.send("bronze.t", {"id": 3})
    shop.update()
    assert shop.rows("bronze.new", "id") == ["1", "2", "3"] and len(shop.rows("quarantine.bronze_new")) == 1


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (", startingOffset => 'latest'", 'Did you mean "startingOffsets"?'),
        (", startingOffsets => 'first'", "The starting offsets cannot be read."),
        (", startingTimestamp => 5", "filter on the column timestamp"),
        (", subscribePattern => 'c.*'", "just one of subscribe"),
        (", `kafka.sasl.mechanism` => 'GSSAPI'", "Use PLAIN or SCRAM-SHA-256"),
        (
            ", `kafka.sasl.jaas.config` => 'Krb5LoginModule required password=\"hunter22\";'",
            "is not a PlainLoginModule",
        ),
        (", `kafka.sasl.jaas.config` => upper('hunter22')", "cannot be read"),
        (", `kafka.sasl.jaas.config` 'hunter22'", "takes only named options"),
        (", `kafka.ssl.truststore.location` => 'trust.jks'", "JKS file"),
        (", `kafka.isolation.level` => 'read_uncommitted'", "Use READ_COMMITTED"),
        (", `kafka.enable.auto.commit` => 'true'", "is not supported"),
    ],
)
def test_an_option_that_cannot_be_followed_is_refused_at_its_line(shop, options, problem):
    shop.write("pipelines/p.sql", f"\nCREATE STREAMING TABLE t AS SELECT * FROM {STREAM.format(options)}")
    with pytest.raises(ProjectError) as raised:
        shop.start()
    assert str(raised.value).startswith("pipelines/p.sql:2: ") and problem in str(raised.value)
    assert "hunter" not in str(raised.value)


def test_a_topic_is_not_read_as_a_batch(shop):
    shop.write("pipelines/p.sql", f"CREATE MATERIALIZED VIEW t AS SELECT * FROM {STREAM.format('')[7:]}")
    with pytest.raises(ProjectError, match="reads Kafka as a batch"):
        shop.start()


def test_the_options_of_java_become_those_of_librdkafka(monkeypatch):
    from dq_assets.declare.kafka.settings import client_settings, read_brokers

    monkeypatch.setenv("KEY", "a=b;c")
    options = {
        "kafka.security.protocol": "sasl_ssl",
        "kafka.sasl.mechanism": "PLAIN",
        "kafka.sasl.jaas.config": r'kafkashaded.org.PlainLoginModule required username="$Conn\"" password="${KEY}";',
        "kafka.ssl.truststore.type": "PEM",
        "kafka.ssl.truststore.location": "ca.pem",
        "kafka.ssl.endpoint.identification.algorithm": "",
        "kafka.session.timeout.ms": 5,
    }
    assert client_settings(read_brokers(["a:1", "b:2"], options)) == {
        **{"bootstrap.servers": "a:1,b:2", "security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"},
        **{"sasl.username": '$Conn"', "sasl.password": "a=b;c", "ssl.ca.location": "ca.pem"},
        "ssl.endpoint.identification.algorithm": "none",
    }


_LOADING = """
import sys
from pathlib import Path
from dq_assets.declare.loader import load_project
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.sources.kafka import source

source.BATCH_BYTES = 60_000
run = Run.start(load_project(Path(sys.argv[1])), progress=lambda table, what: print(what, flush=True))
assert update_table(run, run.project.find("bronze.t"), Request()).error is None
"""


@pytest.mark.slow
def test_kills_and_a_second_writer_lose_and_repeat_no_message(shop, kafka):
    kafka.create("clicks", 3)
    sent, chance = [json.dumps({"id": n})[: -1 if n % 97 == 0 else None] for n in range(9000)], random.Random(1)
    for partition in range(3):
        kafka.send("clicks", *sent[partition::3], partition=partition)
    ingest(shop)
    for _ in range(5):
        with shop.spawn(_LOADING) as loading:
            assert any("rows" in line for line in loading.stdout)
            time.sleep(chance.uniform(0, 0.3))
            loading.kill()
        assert loading.returncode == -signal.SIGKILL
    with shop.spawn(_LOADING) as first, shop.spawn(_LOADING) as second:
        first.communicate(), second.communicate()
    assert (first.returncode, second.returncode) == (0, 0)
    assert sorted(map(int, shop.rows("bronze.t", "id"))) == [n for n in range(9000) if n % 97]
    assert shop.rows("quarantine.bronze_t", "_raw") == sorted(sent[::97]) and shop.differences() == []


@pytest.mark.slow
def test_the_way_out_for_a_message_that_stops_an_aggregate_loses_no_message(shop, kafka):
    read = f"STREAM read_kafka(bootstrapServers => '{kafka.servers}', subscribe => 'in')"
    parsed = f"SELECT from_json(string(value), 'k STRING').k AS k FROM {read}"
    totals = "CREATE STREAMING TABLE gold.t AS SELECT k, count(*) AS n FROM {} GROUP BY k;"
    shop.write("pipelines/p.sql", totals.format(f"({parsed})"))
    kafka.create("in")
    kafka.send("in", {"k": "a"}, "{")
    assert "dq rename gold.t_messages NEW_messages" in str(shop.run()["gold.t"].error)
    kafka.expire("in", 2)
    kafka.send("in", {"k": "a"})
    shop.write("pipelines/p.sql", f"{totals.format('STREAM(silver.t)')} CREATE STREAMING TABLE silver.t AS {parsed}")
    assert "dq rename gold.t_messages silver.t_messages" in str(shop.run()["silver.t_messages"].error)
    assert shop.dq("rename", "gold.t_messages", "silver.t_messages", "--reason", "moved").status == 0
    shop.update()
    assert (shop.rows("gold.t", "k n"), shop.held("_origin_row_id"), shop.differences()) == ([("a", 2)], [2], [])
