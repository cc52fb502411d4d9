"""A writer is stopped at one of its writes, loses its locks, and goes on as if nothing had happened."""

import os
import signal
import threading
from datetime import timedelta
from urllib.parse import unquote

import pytest

from dq_assets.erasure.forget import forget
from dq_assets.maintenance import upkeep
from dq_assets_tests.pipeline.cases import CASES, INGEST, UPDATE, lines
from dq_assets_tests.pipeline.workers import STAGED, Command, Worker, committed

PATIENCE = 120
LOST_ITS_LOCK = 3


class Paused:
    """A worker that is stopped at the first request which `is_due`, before that lands or just after."""

    def __init__(self, shop, command, proxy, is_due, has_landed=False):
        self._reached, self._resumed = threading.Event(), threading.Event()

        def meddle(request):
            if self._reached.is_set() or not is_due(request):
                return proxy.forward(request)
            answer = has_landed and proxy.forward(request)
            self.worker.signal(signal.SIGSTOP)
            self._reached.set()
            self._resumed.wait(PATIENCE)
            return answer or proxy.forward(request)

        proxy.meddle = meddle
        self.worker = Worker(shop.root, command, environment=proxy.environment | {"DQ_LEASE_SECONDS": "1"})
        assert self._reached.wait(PATIENCE)

    def resume(self):
        self._resumed.set()
        self.worker.signal(signal.SIGCONT)
        return self.worker.finish()


def is_step(request):
    return request.is_write and not request.is_of_a_lock


def nth_step(number):
    steps = iter(range(number + 1))
    return lambda request: is_step(request) and next(steps) == number


@pytest.mark.parametrize(
    ("turn", "name", "has_landed", "meanwhile"),
    [(0, "append", False, STAGED), (1, "append", True, committed("silver.t")), (2, "merge", False, None)],
    ids=["while the winner has rows staged", "before the winner has published", "after the winner's next batch"],
)
def test_a_writer_that_resumes_at_any_step_does_no_harm(s3_shop, proxy, tmp_path, turn, name, has_landed, meanwhile):
    """All three stop at the seal, the commit and the state. Without DQ_EVERY_KILL, they share half the rest."""
    case = CASES[name]
    case.prepare(s3_shop)
    assert Worker(s3_shop.copy(tmp_path / "whole").root, UPDATE, environment=proxy.environment).finish() == 0
    steps = [request for request in proxy.requests if is_step(request)]
    decisive = next(at for at, request in enumerate(steps) if request.commits_to("silver/t"))
    billing = next(at for at, request in enumerate(steps) if "/system/usage/" in request.key)
    bookkeeping = {"sealed.tar", "silver.t.json"}
    assert bookkeeping <= {request.key.rpartition("/")[2] for request in steps[:billing]}
    for at, step in enumerate(steps[:billing]):
        is_crucial = at == decisive or step.key.rpartition("/")[2] in bookkeeping
        if not (is_crucial or at % 6 == turn * 2 or os.environ.get("DQ_EVERY_KILL")):
            continue
        print(f"paused at step {at}: {step.method} {step.key}")
        shop = s3_shop.copy(tmp_path / str(at))
        stale = Paused(shop, UPDATE, proxy, nth_step(at), has_landed)
        is_decided = at + has_landed > decisive
        assert UPDATE.perform(shop.root).status == ("unchanged" if is_decided else "updated")
        case.verify(shop)
        shop.write("landing/999.csv", "id,n\n11,11\n12,-12\n")
        INGEST.perform(shop.root)
        winner = Worker(shop.root, UPDATE, waits_at=meanwhile, environment={"DQ_LEASE_SECONDS": "60"})
        assert winner.reaches(meanwhile) if meanwhile else winner.finish() == 0
        assert stale.resume() in ((0, LOST_ITS_LOCK) if is_decided else (LOST_ITS_LOCK,))
        if meanwhile:
            winner.release()
            assert winner.finish() == 0
        assert shop.start().lake.state("silver.t").checkpoint.batch == 3
        assert (shop.rows("silver.t", "n"), shop.held("n")) == ([*case.rows, 11], [-12, -5, -3, -2])
        assert lines(shop, "system.ledger", "silver.t", "batch") == [(1,), (2,), (3,)]
        assert (shop.differences(), shop.gate().causes) == ([], [])


def test_a_commit_that_is_on_its_way_cannot_land_once_its_staged_rows_are_gone(s3_shop, proxy):
    """The one who takes over here only reads the gate, and commits no batch to be in the way."""
    CASES["append"].prepare(s3_shop)
    stale = Paused(s3_shop, UPDATE, proxy, lambda request: request.commits_to("silver/t"))
    assert s3_shop.gate().causes == [] and not list((s3_shop.lake / "_dq/staging").rglob("*"))
    assert (stale.resume(), s3_shop.rows("silver.t", "n")) == (LOST_ITS_LOCK, [1, 2])
    UPDATE.perform(s3_shop.root)
    CASES["append"].verify(s3_shop)


@pytest.mark.parametrize("folder", ["silver/t", "quarantine/silver_t", "system/rules"])
@pytest.mark.parametrize("version", [0, 1])
def test_a_writer_that_resumes_in_a_table_s_first_commits_does_no_harm(s3_shop, proxy, folder, version):
    s3_shop.silver('expect_or_quarantine("positive", "n > 0")', schema="n INT")
    s3_shop.land("n / 1 / -1")
    INGEST.perform(s3_shop.root)
    commits = iter(range(9))
    stale = Paused(s3_shop, UPDATE, proxy, lambda request: request.commits_to(folder) and next(commits) == version)
    s3_shop.update()
    before = s3_shop.delta(name := folder.replace("/", ".")).version()
    assert (stale.resume(), s3_shop.delta(name).version()) == (LOST_ITS_LOCK, before)
    assert (s3_shop.rows("silver.t", "n"), s3_shop.held("n"), s3_shop.differences()) == ([1], [-1], [])
    assert s3_shop.rows("system.rules", "version name") == [(1, "n_type"), (2, "positive")]


def test_a_stale_standing_does_not_open_a_gate_that_has_closed_since(s3_shop, proxy):
    s3_shop.silver('expect_or_fail("positive", "n > 0")')
    s3_shop.land("n / 1")
    INGEST.perform(s3_shop.root)
    stale = Paused(s3_shop, UPDATE, proxy, lambda request: request.is_write and "/standing/" in request.key)
    s3_shop.land("n / -1")
    assert s3_shop.run()["silver.t"].status == "failed"
    assert (stale.resume(), s3_shop.gate().is_closed) == (LOST_ITS_LOCK, True)


@pytest.mark.parametrize(
    "is_due",
    [
        lambda request: request.commits_to("silver/t"),
        lambda request: request.is_write and request.key.endswith(".checkpoint.parquet"),
        lambda request: request.method == "DELETE",
    ],
    ids=["its compaction", "its checkpoint", "its vacuum"],
)
def test_maintenance_that_resumes_takes_nothing_that_is_newer(s3_shop, proxy, monkeypatch, is_due):
    s3_shop.silver(schema="id INT, n INT", keys="id")
    for n in (1, 2):
        s3_shop.land(f"id,n / {n},{n}")
        s3_shop.update()
    stale = Paused(s3_shop, Command("maintain"), proxy, is_due)
    s3_shop.land("id,n / 1,10 / 3,3")
    s3_shop.update()
    monkeypatch.setattr(upkeep, "WHILE_IN_USE", timedelta())
    assert [one.error for one in upkeep.maintain(s3_shop.start(), ["silver.t"], timedelta()).tables] == [None] * 3
    stale.resume()
    s3_shop.land("id,n / 4,4")
    s3_shop.update()
    assert (s3_shop.rows("silver.t", "n"), s3_shop.differences()) == ([2, 3, 4, 10], [])


def test_a_reader_that_found_a_gate_open_does_not_go_on_to_the_batch_that_closed_it(s3_shop, proxy):
    gold = '@dq.materialized_view(name="gold.g")\ndef g(): return "SELECT count(*) AS n FROM silver.t"'
    s3_shop.silver('expect_or_quarantine("positive", "n > 0")', "quarantine(max_rate=0.1)", more=gold)
    s3_shop.land("n / 1")
    s3_shop.update("bronze.t", "silver.t")
    # It settles silver.t once to read its gate, and once more to open it.
    looks = iter(range(9))
    stale = Paused(
        s3_shop,
        Command("update", "gold.g"),
        proxy,
        lambda one: "staging/silver.t" in unquote(one.target) and next(looks),
    )
    s3_shop.land("n / 2 / -2")
    s3_shop.update("bronze.t", "silver.t")
    assert (stale.resume(), s3_shop.gate().is_closed, (s3_shop.lake / "gold").exists()) == (LOST_ITS_LOCK, True, False)


def test_a_commit_that_lands_in_a_log_which_was_cleared_is_not_taken_for_done(s3_shop, proxy):
    s3_shop.silver('expect_or_quarantine("positive", "n > 0")', schema="n INT")
    s3_shop.land("n / 1 / 2 / -1")
    s3_shop.update()
    stale = Paused(s3_shop, Command("discard", where="n = -1"), proxy, lambda request: request.commits_to("silver/t"))
    forget(*s3_shop.on(), "n = 2", "asked", lambda secrets: [])
    assert (stale.resume(), s3_shop.held("_status")) == (LOST_ITS_LOCK, ["open"])
    s3_shop.land("n / 3")
    s3_shop.update()
    assert (s3_shop.rows("silver.t", "n"), s3_shop.differences()) == ([1, 3], [])
