"""What reaches each service. Those whose host is fixed have their requests turned to a server on loopback."""

import pytest
import requests
from markdown_it import MarkdownIt

from dq_assets.alerts import apprise_sender
from dq_assets.alerts.notices import Notice, as_message

MARKUP = "<b>x</b> <!channel> <at>ann</at> [a](http://b) *y*"
SLACK = "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"


@pytest.fixture
def send(hook, monkeypatch):
    plain = requests.adapters.HTTPAdapter.send

    def to_loopback(adapter, request, **options):
        request.url = hook.url
        return plain(adapter, request, **{**options, "proxies": {}})

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", to_loopback)
    for owner, name in apprise_sender.EXCHANGES:
        monkeypatch.setattr(owner, name, getattr(owner, name))

    def sending(url, state="firing", message=MARKUP):
        notice = Notice("shop", "alerts.gate_closed", state, "the-key", MARKUP, message, next_command="dq status")
        return apprise_sender.send(url, "the-id", notice, 5)

    return sending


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


def test_a_url_that_apprise_does_not_know(send):
    assert send("nosuchservice://s3cr3t").failure == "unset"
