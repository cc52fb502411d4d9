"""Sending one notice through Apprise, as a process of its own.

Apprise says only whether it succeeded, logs addresses, and cannot be stopped. Here it can be killed, its log goes
nowhere, and its HTTP calls can be watched for `Retry-After` without touching those of a user's code.
"""

import json
import logging
import pickle
import sys
from typing import Any

import apprise
import requests
from apprise.conversion import text_to_markdown

from dq_assets.alerts.failures import Undelivered, refused_with, stopped_by
from dq_assets.alerts.notices import Notice


class _Troubles(logging.Handler):
    """Apprise logs each failure while it handles the exception, which is then still to be had."""

    def __init__(self, timeout: float) -> None:
        super().__init__()
        self.found: list[Undelivered] = []
        self._timeout = timeout

    def emit(self, record: logging.LogRecord) -> None:
        if error := sys.exc_info()[1]:
            self.found.append(stopped_by(error, self._timeout))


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
    troubles, plain_send = _Troubles(timeout), requests.Session.send

    def watched_send(session: requests.Session, *arguments: Any, **options: Any) -> requests.Response:
        response = plain_send(session, *arguments, **options)
        if not response.ok:
            troubles.found.append(refused_with(response.status_code, response.headers.get("Retry-After")))
        return response

    requests.Session.send = watched_send  # type: ignore[method-assign,assignment]
    logging.getLogger("apprise").addHandler(troubles)
    sender = apprise.Apprise(service, asset=asset)
    if sender.notify(notice.text(room), title, notice.tone, body_format=apprise.NotifyFormat.TEXT):
        return None
    return troubles.found[0] if troubles.found else Undelivered("the service did not take it")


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
