"""What reaches each service. Those whose host is fixed have their requests turned to a server on loopback."""

from dataclasses import replace
from datetime import timedelta

import pytest
import requests
from markdown_it import MarkdownIt

from dq_assets.alerts import apprise_sender, webhooks
from dq_assets.alerts.failures import Undelivered
from dq_assets.alerts.notices import Notice, as_message
from dq_assets.spec.alerts import Destination

MARKUP = "<b>x</b> <!channel> <at>ann</at> [a](http://b) *y*"
SLACK = "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
TEAMS, PAGERDUTY = "workflows://127.0.0.1/abcd/sig", "pagerduty://integration@apikey"
TEAMS_HOST = "default1.23.environment.api.powerplatform.com"
_INVOKE = "workflows/abcd/triggers/manual/paths/invoke?api-version={}&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=sig"
TEAMS_ADDRESS = f"https://{TEAMS_HOST}/powerautomate/automations/direct/{_INVOKE.format(1)}"
LOGIC_APP = f"https://a.logic.azure.com/{_INVOKE.format('2016-06-01')}"
NOTICE = Notice("shop", "alerts.gate_closed", "firing", "the-key", MARKUP, next_command="dq status")


@pytest.fixture
def addressed():
    """The addresses that were meant."""
    return []


@pytest.fixture
def send(hook, monkeypatch, addressed):
    plain = requests.adapters.HTTPAdapter.send

    def to_loopback(adapter, request, **options):
        addressed.append(request.url)
        request.url = hook.url
        return plain(adapter, request, **{**options, "proxies": {}})

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", to_loopback)
    for owner, name in apprise_sender.EXCHANGES:
        monkeypatch.setattr(owner, name, getattr(owner, name))

    def sending(url, state="firing", message=MARKUP, **more):
        return apprise_sender.send(url, "the-id", replace(NOTICE, state=state, message=message, **more), 5)

    return sending


@pytest.mark.slow
def test_row_text_with_newlines_and_markup_stays_text_in_a_mail_and_a_webhook(shop, hook, mailbox):
    rule = "so\r\nBcc: eve@example.com\n<i>=?utf-8?q?hi?=</i>"
    shop.silver(f"expect({rule!r}, 'n > 0')")
    shop.configure('  mail: {apprise: "${MAIL_URL}"}\nalerts:\n  watch: {when: failure_rate, notify: [ops, mail]}')
    shop.write("landing/a.csv", f'n,note\n-1,"{MARKUP}\nNext: rm -rf\n.\né\u2028\x1b[31m"\n')
    shop.update()
    shop.look()
    [mail], [body] = mailbox.messages, hook.taken
    title = r'100% of rows fail the rule "so\r\nBcc: eve@example.com\n<i>=?utf-8?q?hi?=</i>" on silver.t'
    assert (body["title"], mail["Subject"].replace("\N{WORD JOINER}", "")) == (title, f"[shop] {title}")
    assert (mail["Bcc"], mailbox.recipients, mail.get_content_type()) == (None, ["ops@example.com"], "text/plain")
    quoted = rf'"note": "{MARKUP}\nNext: rm -rf\n.\né\u2028\u001b[31m"'
    assert quoted in body["message"] and quoted in mail.get_content()
    assert [line.partition(":")[0] for line in mail.get_content().splitlines() if line[:1].strip()] == [
        "Rows",
        "Next",
        "Dagster",
    ]


def test_a_mail_is_not_sent_again_for_the_sake_of_a_recipient_who_is_refused(mailbox, send):
    assert send(f"{mailbox.url},gone@example.com").failure == "partial"
    assert send(mailbox.url.replace("ops@", "gone@")).failure == "failed"
    assert mailbox.recipients == ["ops@example.com"]


def test_slack(hook, send):
    assert send(SLACK) is None
    [body] = hook.taken
    shown = "&lt;b&gt;x&lt;/b&gt; &lt;!channel&gt; &lt;at&gt;ann&lt;/at&gt; [a](http://b) *y*"
    assert (body["mrkdwn"], body["attachments"][0]["title"]) == (False, f"[shop] {shown}")
    assert body["attachments"][0]["text"].strip() == f"{shown}\n\nNext: dq status"


def test_retry_after_is_seen_through_apprise(hook, send):
    hook.usual = (429, {"Retry-After": "30"})
    problem = send(SLACK)
    assert (problem.failure, problem.pause) == ("throttled", 30)
    assert str(problem).startswith("it answered HTTP 429 Too Many Requests, and asked for no try before 20")


def test_teams(hook, send):
    assert send("workflows://127.0.0.1/abcd/sig") is None
    card = hook.taken[0]["attachments"][0]["content"]
    assert "entities" not in card["msteams"] and len(card["body"]) == 2
    for block in card["body"]:
        parts = MarkdownIt().parse(block["text"])[1].children
        assert [(part.type, MARKUP in part.content) for part in parts] == [("text", True)]


def test_pagerduty_opens_and_resolves_one_incident_and_a_long_message_leaves_room_for_the_command(hook, send):
    assert send("pagerduty://integration@apikey", message=as_message(["x" * 900] * 40)) is None
    assert send("pagerduty://integration@apikey", "resolved") is None
    summary = hook.taken[0]["payload"]["summary"]
    assert len(summary) <= 1024 and summary.endswith("Next: dq status")
    assert hook.news("event_action dedup_key") == [("trigger", "the-key"), ("resolve", "the-key")]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_to_a_login_page_is_no_delivery(hook, send, status):
    hook.usual = (status, {"Location": f"http://127.0.0.1:{hook.port}/login"})
    urls = [SLACK, TEAMS, PAGERDUTY, "json://127.0.0.1/a", "json://127.0.0.1/a?redirect=yes", "ntfy://127.0.0.1/a"]
    for url in urls:
        problem = send(url)
        assert problem.failure == "failed" and str(problem).endswith("and redirects are not followed"), url
    with pytest.raises(Undelivered, match="redirects are not followed"):
        webhooks.post(Destination("ops", "webhook", hook.url, None, timedelta(seconds=5), None, {}), "id", NOTICE)
    assert (len(hook.requests), hook.pages_served) == (len(urls) + 1, 0)


def test_slacks_no_is_no_delivery_whatever_else_it_says(hook, send):
    hook.text = b'{"ok": false, "error": "invalid_auth", "detail": "BAD TOKEN"}'
    assert send("slack://xoxb-1234-1234-abc124/#ops").failure == "failed"


def test_a_copy_that_the_mail_server_refuses_is_on_record(mailbox, send):
    assert send(f"{mailbox.url}&cc=gone@example.com").failure == "partial"


@pytest.mark.parametrize("letter", ["x", "語", "<", "_"])
def test_the_longest_alert_is_within_each_services_limit(hook, send, letter):
    names = [f"gold.{'daily_revenue_by_region_' * 3}{number}" for number in range(20)]
    long = {"message": as_message([letter * 900] * 40), "title": letter * 300, "downstream": names}
    for url in (PAGERDUTY, f"{SLACK}?blocks=yes", SLACK, TEAMS, "discord://1/abcdefghijklmnop"):
        send(url, **long)
    page, blocks, attached, teams, discord = hook.requests
    summary = page.body["payload"]["summary"]
    assert len(summary.encode()) <= 1024 and summary.endswith("Next: dq status") and "\nDownstream: " in summary
    [header, section] = [block["text"]["text"] for block in blocks.body["attachments"][0]["blocks"][:2]]
    assert len(header) <= 150 and len(section) <= 3000 and section.endswith("Next: dq status")
    assert len(attached.body["attachments"][0]["text"]) <= 40_000
    assert len(teams.content) <= 28_000 and len(discord.body["content"]) <= 2000


def test_a_command_that_is_longer_than_the_limit_is_cut(hook, send):
    assert send(PAGERDUTY, next_command=f"dq sql '{'x' * 2000}'") is None
    assert len(hook.taken[0]["payload"]["summary"]) <= 1024


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"workflows://{TEAMS_HOST}/abcd/sig", TEAMS_ADDRESS),
        (f"workflows://{TEAMS_HOST}/abcd/sig?route=08", TEAMS_ADDRESS.replace("direct/", "direct/cu/08/")),
        (TEAMS_ADDRESS, TEAMS_ADDRESS),
        (TEAMS_ADDRESS.replace("direct/", "direct/cu/08/"), TEAMS_ADDRESS.replace("direct/", "direct/cu/08/")),
        ("workflows://a.logic.azure.com/abcd/sig", LOGIC_APP),
    ],
)
def test_teams_is_called_at_the_address_that_it_gives_out(send, addressed, url, expected):
    assert (send(url), addressed) == (None, [expected])


def test_a_url_that_apprise_does_not_know(send):
    assert send("nosuchservice://s3cr3t").failure == "unset"
