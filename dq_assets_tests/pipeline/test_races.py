import signal

import pytest

from dq_assets.audit.reconcile import reconcile
from dq_assets_tests.pipeline.cases import INGEST, REPLAY, RULES, UPDATE, copy_of, lines
from dq_assets_tests.pipeline.workers import STAGED, WAITING, Worker, committed
from dq_assets_tests.projects import Shop

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def contested(tmp_path_factory):
    """Keys 1 and 2 each have a row that a replay would release. Bronze has a newer row for 1, and an older for 2."""
    shop, options = Shop(tmp_path_factory.mktemp("race")), {"keys": "id", "sequence_by": "seq"}
    shop.silver(*RULES, **options)
    shop.land("id,seq,n / 1,1,-1 / 2,2,-2")
    shop.update()
    shop.land("id,seq,n / 1,2,1 / 2,1,2")
    INGEST.perform(shop.root)
    shop.silver(**options)
    return shop


@pytest.mark.parametrize(
    ("first", "second", "is_killed", "batches", "statuses"),
    [
        (UPDATE, REPLAY, False, [("update", 2, 0), ("replay", 1, 1)], ["superseded", "replayed"]),
        (REPLAY, UPDATE, True, [("replay", 2, 0), ("update", 1, 1)], ["replayed", "replayed"]),
        (REPLAY, REPLAY, False, [("replay", 2, 0), ("update", 1, 1)], ["replayed", "replayed"]),
    ],
    ids=["a replay meets a run", "a run meets a replay, which dies", "two replays"],
)
def test_a_second_writer_waits_and_then_sees_all_that_the_first_did(
    contested, tmp_path, first, second, is_killed, batches, statuses
):
    shop, pause = copy_of(contested, tmp_path), committed("silver.t") if is_killed else STAGED
    ahead = Worker(shop.root, first, waits_at=pause)
    assert ahead.reaches(pause)
    behind = Worker(shop.root, second)
    assert behind.next_step() == WAITING
    ahead.kill() if is_killed else ahead.release()
    assert (ahead.finish(), behind.finish()) == (-signal.SIGKILL * is_killed, 0)
    shop.update("silver.t")
    assert shop.rows("silver.t", "id n") == [("1", "1"), ("2", "-2")]
    assert [status for _, status in shop.held("id _status")] == statuses
    assert [line[1:] for line in lines(shop, "system.ledger", "silver.t", "batch kind written replaced")[1:]] == batches
    run = shop.start()
    assert reconcile(run, run.project.find("silver.t")).differences == []
