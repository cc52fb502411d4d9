"""Sending one notice through Apprise, as a process of its own.

Apprise says only whether it succeeded, logs addresses, and cannot be stopped. Here it can be killed, its log goes
nowhere, and its calls can be watched for the cause and for `Retry-After`, without touching those of a user's code.
"""

import json
import pickle
import smtplib
import sys
from collections.abc import Callable
from typing import Any

import apprise
import requests
from apprise.conversion import text_to_markdown

from dq_assets.alerts.failures import Undelivered, refused_with, stopped_by
from dq_assets.alerts.notices import Notice

EXCHANGES = [
    (requests.Session, "send"),
    *((smtplib.SMTP, name) for name in ("__init__", "starttls", "login", "sendmail")),
]


def _watch(exchanges: list[Any]) -> None:
    """From now on, what each HTTP or SMTP exchange of this process gives or raises is added to the list."""

    def watched(exchange: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                exchanges.append(exchange(*arguments, **options))
            except Exception as error:
                exchanges.append(error)
                raise
            return exchanges[-1]

        return call

    for owner, name in EXCHANGES:
        setattr(owner, name, watched(getattr(owner, name)))


def _cause(exchanges: list[Any], timeout: float) -> Undelivered:
    errors = [one for one in exchanges if isinstance(one, Exception)]
    # Only sendmail gives a dict, once it has sent. To try again would send those who got the mail one more each time.
    is_mailed = any(isinstance(one, dict) for one in exchanges)
    if is_mailed and all(isinstance(error, smtplib.SMTPRecipientsRefused) for error in errors):
        return Undelivered("the mail server refused some of the recipients", "partial")
    for answer in exchanges:
        if isinstance(answer, requests.Response) and not answer.ok:
            return refused_with(answer.status_code, answer.headers.get("Retry-After"))
    return stopped_by(errors[0], timeout) if errors else Undelivered("the service did not take it")


def send(url: str, id: str, notice: Notice, timeout: float) -> Undelivered | None:
    asset = apprise.AppriseAsset(
        app_id="dq-assets", app_desc="dq-assets", app_url="", image_url_mask="", image_url_logo="", async_mode=False
    )
    service: Any = apprise.Apprise.instantiate(url, asset)
    if service is None:
        return Undelivered("Apprise does not know its URL, or a part of that is missing", "unset")
    service.socket_connect_timeout = service.socket_read_timeout = timeout
    title = _fitted(service, id, notice)
    room = service.body_maxlen - (0 if service.title_maxlen else len(title) + 2)
    exchanges: list[Any] = []
    _watch(exchanges)
    sender = apprise.Apprise(service, asset=asset)
    if sender.notify(notice.text(room), title, notice.tone, body_format=apprise.NotifyFormat.TEXT):
        return None
    return _cause(exchanges, timeout)


def _fitted(service: Any, id: str, notice: Notice) -> str:
    """Tells a service what only it can use, and gives the title as it needs it. Apprise escapes just the body."""
    kind = type(service).__name__
    if kind == "NotifyPagerDuty":
        service.action, service.dedup = "map", service.dedup or notice.condition_key
        service.click = service.click or notice.url
    if kind == "NotifyEmail":
        service.headers["X-DQ-Alert-ID"] = id
        # A mail program decodes "=?utf-8?q?...?=", unless the subject is itself encoded, as one that is not ASCII is.
        return notice.subject.replace("=?", "=\N{WORD JOINER}?")
    if kind == "NotifyWorkflows":
        return str(text_to_markdown(notice.subject))  # type: ignore[no-untyped-call]
    return notice.subject


if __name__ == "__main__":
    answer, sys.stdout = sys.stdout, sys.stderr
    problem = send(*pickle.load(sys.stdin.buffer))
    json.dump(problem and [str(problem), problem.failure, problem.pause], answer)
