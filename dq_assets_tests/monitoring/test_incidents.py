"""Incidents, their alerts, and the monitors as a job's task."""

import pyarrow as pa
import pytest

from dq_assets.jobs.tasks import perform
from dq_assets_tests.monitoring.histories import Theirs, day, look, orders

BELOW = """
dq.ingest("bronze.t", "theirs")
dq.monitor("bronze.t", timestamp="at", profile=False)
"""


@pytest.fixture
def theirs(shop):
    """Its days 21, 22 and 24 are thin."""
    table = Theirs(shop, timestamp="at", profile=False)
    table.write(pa.concat_tables([orders(range(21)), orders([21, 22, 24], size=30), orders([23])]))
    return table


def listed(shop, *more):
    return [
        (one["id"], one["check_name"], one["status"]) for one in shop.dq("incidents", "--json", *more).json["incidents"]
    ]


def test_an_incident_opens_once_alerts_and_resolves_by_itself(shop, theirs, hook):
    theirs.declare(BELOW, timestamp="at", profile=False)
    shop.update()
    shop.alert("when: unhealthy")
    for number in (21, 22, 23):
        look(shop, day(number))
        shop.look()
    assert listed(shop) == [(1, "completeness", "open"), (2, "completeness", "open")]
    [told] = [request.body for request in hook.requests]
    assert (told["table"], told["downstream"], told["details"]["incidents"]) == ("crm.t", ["bronze.t"], [1])
    assert told["message"].startswith("Incident 1: It is thin, with 30 rows in the 24 hours to Tue 2025-01-28 00:00;")
    assert "2 open incidents, on crm.t, bronze.t" in shop.dq("status").out
    look(shop, day(24))
    shop.look()
    assert (listed(shop), hook.requests[-1].body["title"]) == ([], "Cleared: crm.t is healthy")
    first, second = shop.dq("incidents", "list", "--all", "--json").json["incidents"]
    assert [first[key][:10] for key in ("opened_at", "last_seen_at", "resolved_at")] == [
        "2025-01-28",
        "2025-01-29",
        "2025-01-30",
    ]
    assert (first["status"], second["root_cause"]) == ("resolved", "crm.t")


@pytest.mark.slow
def test_assigning_and_dismissing(shop, instance, theirs, hook):
    shop.alert("when: unhealthy")
    assert shop.dq("monitor", "run", "--as-of", "2025-01-28").status == 1
    assert shop.dq("incidents", "assign", 1, "O'Neil").status == 0
    assert [
        shop.dq("incidents", *words).status for words in (["dismiss", 1], ["assign", 7, "x"], ["dismiss", 1, "--undo"])
    ] == [2] * 3
    assert shop.dq("incidents", "dismiss", 1, "--reason", "a holiday", "--json").json["assignee"] == "O'Neil"
    assert [request.body["state"] for request in hook.requests] == ["firing", "resolved"]
    assert hook.requests[-1].body["message"].startswith("Incident 1 was marked as not an issue: a holiday")
    assert [theirs.look(day(number)).status for number in (23, 24, 25)] == ["healthy", "healthy", "unhealthy"]
    assert listed(shop, "--all") == [(1, "completeness", "not_an_issue"), (2, "completeness", "open")]
    assert shop.audit_log("action reason") == [("incident_assign", None), ("incident_dismiss", "a holiday")]


@pytest.mark.slow
def test_a_look_at_the_past_leaves_the_present_alone_and_a_task_fails_on_it(shop, theirs):
    shop.write("dq.yaml", "name: shop\njobs: {j: {tasks: [{task_key: m, monitor: crm.*}]}}\n")
    run = shop.start()
    ending = perform(run, run.project.jobs["j"].tasks["m"])
    assert ending.state == "FAILED" and ending.message.startswith("crm.t is unhealthy. Incident 1: It is late.")
    past = theirs.look(day(21))
    assert (past.status, len(past.notes)) == ("healthy", 1)
    assert listed(shop) == [(1, "freshness", "open"), (2, "completeness", "open")]
