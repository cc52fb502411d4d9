import base64
import hmac
import signal
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from unittest.mock import Mock

import pytest

from dq_assets.alerts import delivery
from dq_assets.alerts.background_delivery import Courier
from dq_assets.alerts.delivery import Urge, deliver, drop_pending
from dq_assets.alerts.notices import Notice
from dq_assets.alerts.outbox import Entry, Outbox
from dq_assets.declare.loader import load_settings
from dq_assets.storage.delta.table import Snapshot
from dq_assets_tests.folders import write_file
from dq_assets_tests.orchestration.automation.test_sensors import eventually
from dq_assets_tests.projects import files_with
from dq_assets_tests.receivers import HANG

MAIL = '{apprise: "${MAIL_URL}", timeout: 1s}'


def enqueue(shop, *titles, to="ops", state="firing"):
    """A title's first letter is its condition."""
    entries = [Entry(f"id-{title}", to, Notice("shop", "alerts.test", state, title[0], title)) for title in titles]
    Outbox(load_settings(shop.root)).write(entries)


def try_once(shop, is_eager=False):
    """Gives the seconds from the last try to the next."""
    project = load_settings(shop.root)
    next_try = deliver(
        Outbox(project), project.destinations["ops"], [], Urge.UNLESS_IT_HUNG if is_eager else Urge.WHEN_DUE
    )
    return next_try and round((next_try - max(filter(None, shop.rows("system.alerts", "tried_at")))).total_seconds())


def outbox(shop, columns):
    return shop.rows("system.alerts", columns)


def wait_out(shop):
    """As if the back-off had passed."""
    box = Outbox(load_settings(shop.root))
    box.write(changes={entry.sequence: {"next_try_at": None} for entry in box.pending()})


def test_a_500_backs_off_and_the_same_alerts_arrive_in_order_once_it_is_over(shop, hook):
    shop.configure()
    enqueue(shop, "a1", "b1", "a2")
    hook.usual = 500
    assert [try_once(shop, is_eager=True) for _ in range(10)] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300]
    hook.usual = 200
    assert (try_once(shop), len(hook.requests)) == (300, 10)
    assert outbox(shop, "title error")[0] == ("a1", "it answered HTTP 500 Internal Server Error")
    wait_out(shop)
    assert (try_once(shop), try_once(shop)) == (None, None)
    assert {request.headers["Idempotency-Key"] for request in hook.requests[:11]} == {"id-a1"}
    assert hook.news() == ["a1", "b1", "a2"]
    assert outbox(shop, "status attempts") == [("delivered", 1), ("delivered", 1), ("delivered", 11)]


@pytest.mark.parametrize("answer", [500, (429, {"Retry-After": "30"})])
def test_a_clock_set_back_an_hour_neither_holds_up_nor_reorders_alerts(shop, hook, monkeypatch, answer):
    shop.configure()
    hook.answers, ahead = [answer], datetime.now(UTC) + timedelta(hours=1)
    with monkeypatch.context() as before:
        before.setattr(time, "time_ns", lambda: int(ahead.timestamp() * 1e9))
        before.setattr(delivery, "datetime", Mock(now=lambda _: ahead))
        enqueue(shop, "a1")
        try_once(shop)
    enqueue(shop, "a2")
    assert (try_once(shop), hook.news()) == (None, ["a1", "a2"])


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_retry_after_is_respected_even_by_a_command(shop, hook, status, as_date):
    shop.configure()
    enqueue(shop, "a", "b")
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    hook.answers = [(status, {"Retry-After": later if as_date else "3600"})]
    assert 3500 < try_once(shop) <= 3600
    try_once(shop, is_eager=True)
    assert len(hook.requests) == 1


@pytest.mark.slow
def test_a_command_waits_out_a_short_retry_after(shop, hook):
    shop.configure()
    enqueue(shop, "a")
    hook.answers = [(429, {"Retry-After": "1.5"})]
    with Courier(load_settings(shop.root)):
        eventually(lambda: hook.taken)
    assert hook.requests[1].at - hook.requests[0].at >= 1.5


def test_an_alert_that_is_rejected_holds_up_only_those_about_the_same_thing(shop, hook):
    shop.configure()
    enqueue(shop, "a1", "b1", "a2", "b2")
    hook.usual = lambda body: 413 if body["title"] == "a1" else 200
    try_once(shop)
    assert hook.news() == ["b1", "b2"]
    assert shop.dq("alerts", "drop", "ops", "--json").json == {"destination": "ops", "dropped": 2}
    listed = shop.dq("alerts", "list", "--limit", "3", "--json").json["alerts"]
    assert [(one["title"], one["status"]) for one in listed] == [
        ("b1", "delivered"),
        ("a2", "dropped"),
        ("b2", "delivered"),
    ]


def test_events_that_are_rejected_hold_up_none(shop, hook):
    shop.configure()
    enqueue(shop, *(f"a{number}" for number in range(5)), state="event")
    hook.usual = lambda body: 200 if body["title"] > "a3" else 400
    try_once(shop)
    enqueue(shop, "a5", state="event")
    try_once(shop, is_eager=True)
    assert hook.news() == ["a4", "a5"]
    hook.usual = 200
    try_once(shop, is_eager=True)
    assert hook.news() == ["a0", "a1", "a2", "a3"]


@pytest.mark.slow
def test_what_changes_in_the_outbox_during_a_delivery_is_heeded(shop, hook):
    shop.configure()
    enqueue(shop, "a", "b")
    hook.answers = [lambda _: (drop_pending(load_settings(shop.root), "ops"), enqueue(shop, "c")) and 200]
    try_once(shop)
    assert hook.news() == ["a", "c"]


def test_a_delivery_that_cannot_be_recorded_is_not_repeated(shop, hook, monkeypatch):
    shop.configure()
    enqueue(shop, "unrecorded", "too")
    with monkeypatch.context() as patch:
        patch.setattr(Snapshot, "upsert", Mock(side_effect=OSError(28, "No space left on device")))
        assert (try_once(shop), try_once(shop), outbox(shop, "status")) == (None, None, ["pending"] * 2)
    try_once(shop)
    assert (hook.news(), outbox(shop, "status")) == (["unrecorded", "too"], ["delivered"] * 2)


@pytest.mark.slow
def test_a_destination_that_hangs_holds_up_neither_a_run_nor_another_destination(shop, instance, hook, mailbox):
    shop.silver('expect("w", "n > 0")')
    shop.configure(
        '  mail: {apprise: "${MAIL_URL}"}\nalerts:\n  watch: {when: failure_rate, notify: [ops, mail]}',
        '{webhook: "${OPS_URL}", timeout: 0.5s}',
    )
    shop.land("n / -1")
    hook.usual = HANG
    ran = shop.dq("run")
    assert (ran.status, shop.rows("silver.t", "n"), len(mailbox.messages)) == (0, ["-1"], 1)
    assert "1 alert for ops is not delivered" in ran.err
    status = shop.dq("status", "--json")
    assert [(one["name"], one["pending"], one["error"]) for one in status.json["destinations"]] == [
        ("ops", 1, "it did not answer within 0.5 s"),
        ("mail", 0, None),
    ]
    assert status.status == 0 and "1 alert for ops is not delivered" in shop.dq("status").out
    hook.usual = 200
    assert (shop.dq("alerts", "send").status, len(hook.taken), len(mailbox.messages)) == (0, 1, 1)
    assert len({request.body["id"] for request in hook.requests}) == 1
    assert files_with(shop.root, "s3cr3t", f":{hook.port}/", "ops@example.com") == []


@pytest.mark.slow
def test_alerts_outlive_a_restart_of_the_destination_and_a_kill_of_the_sender(shop, hook):
    shop.ingest()
    shop.configure()
    enqueue(shop, "a", "b")
    hook.stop()
    try_once(shop)
    assert outbox(shop, "error") == [None, "connection refused"]
    hook.answers = [200, HANG]
    hook.start()
    with shop.spawn(
        "import sys; from dq_assets.cli.app import invoke; invoke(['alerts', 'send', '--project', sys.argv[1]])"
    ) as sender:
        eventually(lambda: len(hook.requests) == 2)
        sender.send_signal(signal.SIGKILL)
    assert shop.dq("alerts", "send").status == 0
    assert [(request.body["id"], request.status) for request in hook.requests] == [
        ("id-a", 200),
        ("id-b", HANG),
        ("id-b", 200),
    ]


@pytest.mark.slow
def test_the_outbox_stays_a_few_files_and_keeps_every_row(shop):
    shop.configure()
    titles = [f"a{number:02}" for number in range(30)]
    for title in titles:
        enqueue(shop, title)
    assert len(shop.delta("system.alerts").file_uris()) <= 12
    assert [entry.notice.title for entry in Outbox(load_settings(shop.root)).pending()] == titles


@pytest.mark.slow
def test_two_senders_deliver_each_alert_once(shop, hook):
    shop.configure()
    enqueue(shop, *"abcdef")
    with Courier(load_settings(shop.root)), Courier(load_settings(shop.root)):
        pass
    assert hook.news() == list("abcdef")


def test_a_process_without_the_secret_does_not_delay_one_that_has_it(shop, hook, monkeypatch):
    shop.ingest()
    shop.configure()
    enqueue(shop, "a")
    with monkeypatch.context() as patch:
        patch.delenv("OPS_URL")
        assert (try_once(shop), outbox(shop, "attempts error")) == (None, [(0, "the environment has no OPS_URL")])
        assert "needs OPS_URL in the environment" in shop.dq("validate").err
        assert (shop.dq("alerts", "send").status, shop.dq("alerts", "test", "ops").status) == (3, 2)
    try_once(shop)
    assert hook.news() == ["a"]


@pytest.mark.slow
def test_an_outbox_that_cannot_be_written_fails_no_run_and_a_job_still_tells_of_its_failure(shop, instance, hook):
    shop.silver('expect("w", "n > 0")')
    shop.configure("""
        alerts:
          watch: {when: failure_rate, notify: ops}
        jobs:
          j: {notify: {on_failure: ops}, tasks: [{task_key: t, command: [false]}]}
        """)
    shop.land("n / -1")
    write_file(shop.lake / "system/alerts/_delta_log" / f"{0:020}.json", "damaged")
    ran = shop.dq("run")
    assert (ran.status, shop.rows("silver.t", "n")) == (0, ["-1"]) and "could not be checked" in ran.err
    assert (shop.dq("job", "run", "j").status, hook.news()) == (1, ["The job j failed"])
    assert "system/alerts" in shop.dq("status").err and shop.dq("status").status == 0


def test_a_webhook_is_signed_and_carries_its_headers_and_login(shop, hook, monkeypatch):
    monkeypatch.setenv("KEY", f"whsec_{base64.b64encode(bytes(range(24))).decode()}\n")
    monkeypatch.setenv("OPS_URL", hook.url.replace("//", "//ann:p%40ss@") + "/é?a=b c")
    shop.configure(ops='{webhook: "${OPS_URL}", secret: "${KEY}", headers: {X-Team: data}}')
    assert shop.dq("alerts", "test", "ops", "--json").json["delivered"]
    [request] = hook.requests
    headers = request.headers
    signed = f"{request.body['id']}.{headers['webhook-timestamp']}.".encode() + request.content
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(bytes(range(24)), signed, "sha256")).decode()
    )
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 300
    assert (headers["X-Team"], headers["Authorization"]) == ("data", "Basic YW5uOnBAc3M=")
    assert request.path == "/hooks/s3cr3t-t0ken/%C3%A9?a=b%20c"


@pytest.mark.parametrize(
    ("url", "answer", "status", "problem"),
    [
        ("{}", (302, {"Location": "/elsewhere"}), 3, "HTTP 302 Found, and redirects are not followed"),
        ("{}", 404, 3, "HTTP 404 Not Found"),
        ("file:///s3cr3t", 200, 2, "not a URL that starts with http"),
        ("http://127.0.0.1:s3cr3t/", 200, 2, "not a URL that starts with http"),
        ("https://127.0.0.1:{port}/s3cr3t", 200, 3, "no TLS connection"),
    ],
)
def test_what_is_wrong_with_a_destination_is_said_without_its_address(
    shop, hook, monkeypatch, url, answer, status, problem
):
    shop.configure()
    monkeypatch.setenv("OPS_URL", url.format(hook.url, port=hook.port))
    hook.usual = answer
    result = shop.dq("alerts", "test", "ops", "--debug")
    assert (result.status, problem in result.err, "s3cr3t" in result.err) == (status, True, False)


@pytest.mark.slow
def test_mail_is_tried_again_after_a_refusal_and_a_hang(shop, mailbox):
    shop.configure(ops=MAIL)
    enqueue(shop, "a")
    mailbox.answers, errors = ["451 Later", HANG], []
    for _ in range(3):
        wait_out(shop)
        try_once(shop)
        errors += outbox(shop, "error")
    assert errors == ["the mail server answered 451", "it did not answer within 1 s", None]
    assert [message["X-DQ-Alert-ID"] for message in mailbox.messages] == ["id-a"]
