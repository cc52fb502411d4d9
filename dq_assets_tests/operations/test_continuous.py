"""The rounds of a continuous run, on a clock that the test moves."""

import json
import os
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from dq_assets.alerts.background_delivery import Courier
from dq_assets.operations.continuous import agenda, arrivals, edits, pace, rounds
from dq_assets.operations.updates import logging_update
from dq_assets.sources.files import fresh_files
from dq_assets.spec.files import Files
from dq_assets.storage.reader_leases import is_idle

GOLD = '@dq.materialized_view(name="gold.t")\ndef total(): return "SELECT sum(n) AS n FROM silver.t"\n'
OTHER = 'dq.ingest("bronze.other", "other")\n'


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(ahead=0.0, thread_time=lambda: 0)
    clock.monotonic, clock.time = lambda: time.monotonic() + clock.ahead, time.time
    for module in (agenda, arrivals, pace, rounds, fresh_files):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def start(shop, clock):
    """Gives a function that lets time pass, goes round until there is no news, and gives each table's last status."""

    def started(*names):
        run = shop.start()
        update = stack.enter_context(logging_update(run, pytest.fail))
        tables = [table for table in run.project.stored if not names or table.name in names]
        going = rounds.Rounds(update, tables, stack.enter_context(Courier(run.project)), pytest.fail)

        def wait(seconds=1):
            clock.ahead += seconds
            going.do_chores()
            told = {}
            for _ in range(3):
                if not (visits := going.go(lambda: None, lambda: False)):
                    return told
                told |= {visit.table: visit.outcome.status for visit in visits}
            raise AssertionError("It never comes to rest.")

        return wait

    with ExitStack() as stack:
        yield started


def events(shop):
    return len(shop.rows("system.event_log"))


@pytest.mark.slow
def test_a_file_goes_all_the_way_and_an_idle_run_writes_nothing_and_holds_nothing(shop, start):
    log = '@dq.materialized_view(name="gold.log")\ndef log(): return "SELECT count(*) AS n FROM event_log(\'shop\')"\n'
    stamped = GOLD.replace(" AS n ", " AS n, current_timestamp() AS at ")
    shop.silver('expect_or_quarantine("positive", "n > 0")', schema="n INT", more=stamped + log + OTHER)
    wait, twin = start(), start("gold.log", "gold.t")
    wait(), twin()
    shop.land("n / 1 / -2")
    assert wait() == dict.fromkeys(["bronze.t", "silver.t", "gold.t", "gold.log"], "updated")
    twin(), wait()
    logged = events(shop)
    assert [wait(40), twin(40), wait(400)] == [{}] * 3 and events(shop) == logged and is_idle(shop.lake)
    shop.repair("n = -2", "n = 2")
    shop.replay()
    assert wait()["gold.t"] == "updated" and shop.rows("gold.t", "n") == [3] and shop.differences() == []


def test_a_table_that_fails_stops_its_readers_alone_and_goes_on_when_its_cause_is_gone(shop, start):
    shop.silver('expect_or_fail("positive", "n > 0")', schema="n INT", more=GOLD + OTHER)
    shop.land("n / -1")
    wait = start()
    assert wait() == {"bronze.t": "updated", "bronze.other": "unchanged", "silver.t": "failed", "gold.t": "blocked"}
    shop.run("silver.t")
    logged = events(shop)
    assert [wait(), wait(400)] == [{}, {}] and events(shop) == logged
    shop.land("n / 7", "other")
    assert wait() == {"bronze.other": "updated"}
    shop.land("n / 5")
    shop.update("bronze.t", "silver.t", quarantine_failures=True, reason="known")
    assert wait()["gold.t"] == "updated" and shop.rows("gold.t", "n") == [5]


@pytest.mark.slow
def test_a_refused_file_closes_the_gate_and_raises_an_alert_until_it_is_removed(shop, start, hook):
    shop.silver()
    shop.alert("when: gate_closed")
    shop.land("n / 1")
    wait = start()
    wait()
    (bad := shop.write("landing/bad.parquet", b"PAR1 is not all that it takes PAR1"))
    assert wait() == {"bronze.t": "unchanged", "silver.t": "blocked"}
    assert shop.rows("system.alerts", "table_name") == ["bronze.t"] and wait(400) == {}
    bad.unlink()
    assert wait() == {"bronze.t": "unchanged", "silver.t": "unchanged"}


def test_a_source_that_is_down_is_tried_ever_less_often_and_read_when_it_is_back(shop, start):
    shop.declare(
        """
        import json, pyarrow as pa, pydantic
        from dq_assets.sources.base import Deliveries, Delivery, Source

        class Offset(pydantic.BaseModel):
            read: int = 0

        class Journal(Source):
            address = "journal"
            def checkpoint(self, history): return history.last_checkpoint(Offset) or Offset()
            def deliveries(self, since, context):
                entries = json.loads((context.project.root / "journal.json").read_text())
                rows = pa.table({"n": entries[since.read:]})
                return Deliveries([Delivery.of("journal", rows, Offset(read=len(entries)))] if len(rows) else [])

        dq.ingest("bronze.t", Journal())
        """,
        prelude="import dq_assets as dq\n",
    )
    wait = start()
    assert wait() == {"bronze.t": "failed"}
    assert [wait() for _ in range(20)] == [{}] * 20 and 3 <= events(shop) <= 6
    for entries in ([1], [1, 2]):
        shop.write("journal.json", json.dumps(entries))
        assert wait(40) == {"bronze.t": "updated"}
    assert shop.rows("bronze.t", "n") == [1, 2]


def test_no_part_of_a_file_is_read_while_it_is_open_or_ends_within_a_line(shop, start, clock):
    shop.ingest()
    shop.land("n / 1")
    wait = start()
    wait()
    clock.time = lambda: (shop.root / "landing/slow.csv").stat().st_ctime + 1
    with shop.write("landing/slow.csv", "n\n20\n").open("a") as file:
        assert wait() == {}
        file.write("3")
    assert wait() == {}
    shop.land("n / 4")
    assert wait() == {"bronze.t": "updated"} and "3" not in shop.rows("bronze.t", "n")
    shop.append("landing/slow.csv", "0")
    clock.time = lambda: time.time() + fresh_files.QUIET_SECONDS
    wait()
    assert shop.rows("bronze.t", "n") == ["1", "20", "30", "4"]


@pytest.mark.parametrize(
    ("name", "content", "options", "is_whole"),
    [
        ("a.csv", "n\n1\n", {}, True),
        ("a.csv", "n\n1", {}, False),
        ("a.csv", "n\n1\n", {"snapshot": True}, False),
        ("a.csv", "n\n1\n", {"on_changed_file": "replace"}, False),
        ("a.json", '{"n": 1}\n{"n": {"m": 2}}', {}, True),
        ("a.json", '{"n": 1}\n{"n": {"m": 2}', {}, False),
        ("a.json", '[\n  {"n": 1}\n', {}, False),
        ("a.json", '[\n  {"n": 1}\n]\n', {}, True),
        ("a.parquet", "PAR1", {}, False),
        ("a.parquet", "PAR1...PAR1", {"snapshot": True}, True),
        ("a.xml", "<a>\n", {}, False),
    ],
)
def test_a_file_that_was_just_closed_must_show_that_it_is_whole(shop, clock, name, content, options, is_whole):
    file, now, clock.time = shop.write(name, content), 10**18, lambda: 10**9
    assert not fresh_files.may_go_on(file, now, now)
    with fresh_files.doubting_fresh_files(Files(".", **options)):
        assert fresh_files.may_go_on(file, now, now) != is_whole
        # It was renamed into place.
        assert not fresh_files.may_go_on(file, now - 1, now)


@pytest.mark.slow
def test_small_files_are_joined_as_it_goes(shop, start, monkeypatch):
    monkeypatch.setattr(rounds, "BATCHES_A_COMPACTION", 2)
    shop.silver()
    wait = start()
    for n in range(2):
        shop.land(f"n / {n}")
        wait()
    assert wait(2) == {} and shop.rows("silver.t", "n") == ["0", "1"] and shop.differences() == []
    assert [len(shop.delta(name).file_uris()) for name in ("bronze.t", "silver.t", "system.ledger")] == [1, 1, 1]


def test_an_edit_counts_once_it_is_finished_and_so_does_one_to_an_imported_module(shop, clock):
    shop.write("lib/limits.py", "MOST = 1")
    shop.declare("from lib.limits import MOST")
    watch, project = edits.Edits(shop.root), shop.start().project

    def looks():
        found = []
        for _ in range(3):
            clock.ahead += 2
            found.append(watch.are_finished(project))
        return found

    assert looks() == [False] * 3
    for path in ("lib/limits.py", "pipelines/more.sql", "dq.yaml"):
        os.utime(shop.write(path, "-- edited"), (1, 1))
        assert looks() == [False, True, False]
    shop.write("pipelines/notes.txt", "no code")
    assert looks() == [False] * 3


@pytest.mark.slow
def test_messages_are_taken_in_as_they_come(shop, start, kafka):
    kafka.create("in")
    shop.declare(f"dq.ingest('bronze.t', dq.kafka({kafka.servers!r}, 'in'))", "import dq_assets as dq\n")
    wait = start()
    wait()
    kafka.send("in", {"n": 1}, {"n": 2})
    assert (wait(40), wait(40), shop.rows("bronze.t", "n")) == ({"bronze.t": "updated"}, {}, ["1", "2"])
