import sys
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dq_assets.erasure.forget import forget
from dq_assets_tests.projects import Shop, counts
from dq_assets_tests.sources.live import live

LOG = "landing/log.csv"


def grow(shop, *parts, path=LOG):
    """Updates after each part, and gives the last outcome."""
    (shop.root / "landing").mkdir(exist_ok=True)
    for part in parts:
        shop.append(path, part)
        outcome = shop.update()["bronze.t"]
    return outcome


def test_only_the_new_lines_are_loaded_in_the_dialect_of_the_first(shop):
    shop.ingest()
    outcome = grow(shop, "Report\n\na;b\n1;x\n", "2;café, 5\nragged\n")
    assert counts(outcome) == {"rows_in": 2, "written": 1, "quarantined": 1}
    assert shop.rows("bronze.t", "a b _source_line") == [("1", "x", 4), ("2", "café, 5", 5)]


def test_a_half_written_line_waits_for_its_end(shop):
    shop.ingest()
    assert "Line 3 of landing/log.csv may be half written" in grow(shop, "a,b\n1,10\n", "2,2").notes[0]
    assert "half written" in shop.update()["bronze.t"].notes[0]
    grow(shop, '5\n3,"one\n')
    assert shop.rows("bronze.t", "b") == ["10", "25"]
    grow(shop, 'two"\n4,0')
    shop.ingest(growing=False)
    shop.update()
    assert (shop.rows("bronze.t", "b"), shop.rows("quarantine.bronze_t")) == (["0", "10", "25", "one\ntwo"], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "first", "rest"),
    [
        (LOG, "a,b\n1,x\n2", ",y\n"),
        (LOG, 'a,b\n1,x\n"2\n', '",y\n'),
        (LOG, 'a,b\n1,x\n2,"y', '"\n'),
        (LOG, b"a,b\n1,x\n2,\xc3", b"\xa9\n"),
        ("landing/log.jsonl", '{"a": 1}\n{"a": 2', "}"),
    ],
)
def test_a_first_read_holds_a_line_that_is_cut_short_until_it_is_whole(shop, path, first, rest):
    shop.ingest()
    assert counts(grow(shop, first, path=path)) == {"rows_in": 2, "written": 1, "quarantined": 1}
    grow(shop, rest, path=path)
    assert [value.strip() for value in shop.rows("bronze.t", "a")] == ["1", "2"]
    assert shop.rows("quarantine.bronze_t", "_status") == ["superseded"]


@pytest.mark.slow
def test_a_writer_that_ends_no_last_line(shop):
    shop.ingest()
    grow(shop, "a\n1", "\n2", "\r\n3\n")
    assert shop.rows("bronze.t", "a _source_line") == [("1", 2), ("2", 3), ("3", 4)]


def test_a_loaded_last_line_that_then_grows_is_replaced(shop):
    shop.ingest()
    grow(shop, "k,v\n2,7\n3,12", "5", "0\n4,20\n")
    assert live(shop, "k v") == [("2", "7"), ("3", "1250"), ("4", "20")]
    assert shop.refusals() == shop.differences() == []


@pytest.mark.slow
def test_the_rest_of_a_loaded_last_line_that_was_erased_stays_out(shop):
    shop.ingest()
    grow(shop, "k,v\nbob,7\nann,12")
    forget(*shop.on("bronze.t"), "k = 'ann'", "asked", lambda secrets: [])
    grow(shop, "50\ncy,20\n")
    assert live(shop, "k") == ["bob", "cy"]
    assert shop.rows("quarantine.bronze_t", "_raw") == ["***"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open")
def test_the_last_line_of_a_file_that_is_open_waits_until_it_is_closed(shop):
    def is_due():
        return shop.has_waiting("bronze.t")

    shop.ingest()
    with shop.write(LOG, "").open("wb", buffering=0) as log, shop.write("landing/b.json", "").open("wb", 0) as other:
        log.write(b"a\n1\n2")
        other.write(b'[{"a": 3}')
        assert "b.json is still being written" in " ".join(shop.update()["bronze.t"].notes)
        assert (shop.rows("bronze.t", "a"), shop.refusals()) == (["1"], [])
        other.write(b"]")
        log.write(b"5")
        shop.update()
        assert (shop.rows("bronze.t", "a"), is_due()) == (["1", "3"], False)
    assert is_due()
    shop.update()
    assert (shop.rows("bronze.t", "a"), is_due()) == (["1", "25", "3"], False)


@pytest.mark.slow
@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 100), min_size=3, max_size=3), encoding=st.sampled_from(["utf-8", "utf-16"]))
def test_a_file_cut_at_any_bytes_gives_the_rows_of_the_whole(tmp_path_factory, cuts, encoding):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.ingest(growing=True)
    data = 'id;note\r\n1;"é\r\n€"\r\n2\r\n30;45\r\n'.encode(encoding)
    bounds = [0, *sorted(len(data) * cut // 100 for cut in cuts), len(data)]
    grow(shop, *(data[start:end] for start, end in pairwise(bounds)))
    assert shop.rows("bronze.t", "id note _source_line") == [("1", "é\r\n€", 2), ("30", "45", 5)]
    assert shop.rows("quarantine.bronze_t", "_raw") == ["2"]


def test_a_log_that_is_rotated_twice(shop):
    shop.ingest(growing=True)
    log = shop.write("landing/app.jsonl", '{"id": 1}\n')
    shop.update()
    for number in (2, 4):
        shop.append("landing/app.jsonl", f'{{"id": {number}}}\n')
        if number == 4:
            log.with_name("app.jsonl.1").rename(log.with_name("app.jsonl.2"))
        log.rename(log.with_name("app.jsonl.1"))
        log.write_text(f'{{"id": {number + 1}}}\n')
        shop.update()
    assert ([row["id"] for row in shop.rows("bronze.t")], shop.refusals()) == (list("12345"), [])


@pytest.mark.slow
def test_a_waiting_line_is_held_once_its_file_is_gone(shop):
    shop.ingest()
    grow(shop, "a,b\n1,x\n", "2,y")
    (shop.root / LOG).unlink()
    shop.update()
    assert shop.update()["bronze.t"].status == "unchanged"
    assert shop.rows("quarantine.bronze_t", "_source_line _raw _status") == [(3, "2,y", "open")]


@pytest.mark.slow
def test_holding_a_line_of_a_file_that_is_gone_leaves_the_file_that_took_its_name(shop):
    shop.ingest(growing=True)
    grow(shop, "a,b\n1,x\n2,y")
    old = (shop.root / LOG).rename(shop.root / "landing/old.csv")
    grow(shop, "a,b\n7,x\n")
    away = old.rename(shop.root / "away.csv")
    shop.update()
    shop.ingest(growing=True, on_changed_file="load", on_duplicate_file="load")
    grow(shop, "8,y\n")
    assert (shop.rows("bronze.t", "a"), shop.rows("quarantine.bronze_t", "_raw")) == (["1", "7", "8"], ["2,y"])
    away.rename(old)
    shop.ingest(growing=False)
    shop.update()
    assert (shop.rows("bronze.t", "a"), shop.rows("quarantine.bronze_t", "_status")) == (list("1278"), ["superseded"])
