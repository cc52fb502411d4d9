"""Sending one notice through Apprise, as a process of its own.

Apprise says only whether it succeeded, logs addresses, and cannot be stopped. Here it can be killed, its log goes
nowhere, and its calls can be watched for the cause and for `Retry-After`, without touching those of a user's code.
"""

import html
import json
import pickle
import smtplib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

import apprise
import requests
from apprise.conversion import convert_between, text_to_markdown

from dq_assets.alerts.failures import Undelivered, refused_with, stopped_by
from dq_assets.alerts.notices import Notice, cut

_TITLE_MARKUP = 16
"""The most that Apprise puts around a title that it joins to the body."""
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


def _problem(exchanges: list[Any], is_sent: bool, timeout: float) -> Undelivered | None:
    """`is_sent` is Apprise's word, and some of its services take a redirect, or any "OK" in an answer, for a yes."""
    errors = [one for one in exchanges if isinstance(one, Exception)]
    answers = [one for one in exchanges if isinstance(one, requests.Response)]
    # Only sendmail gives a dict, of those it could not send to. To try again would send the others one more each time.
    mailed = [one for one in exchanges if isinstance(one, dict)]
    is_partial = any(mailed) or not is_sent
    if mailed and is_partial and all(isinstance(error, smtplib.SMTPRecipientsRefused) for error in errors):
        return Undelivered("the mail server refused some of the recipients", "partial")
    for answer in answers:
        # A service may recover from an error, as by logging in.
        if answer.is_redirect or (answer.status_code >= 300 and (answer is answers[-1] or not is_sent)):
            return refused_with(answer.status_code, answer.headers.get("Retry-After"))
    if is_sent and not (answers and _says_no(answers[-1])):
        return None
    return stopped_by(errors[0], timeout) if errors else Undelivered("the service did not take it")


def _says_no(answer: requests.Response) -> bool:
    """Slack's API answers 200 to everything."""
    try:
        return answer.json()["ok"] is False
    except (ValueError, LookupError, TypeError):
        return False


def send(url: str, id: str, notice: Notice, timeout: float) -> Undelivered | None:
    asset = apprise.AppriseAsset(
        app_id="dq-assets", app_desc="dq-assets", app_url="", image_url_mask="", image_url_logo="", async_mode=False
    )
    service: Any = apprise.Apprise.instantiate(url, asset)
    if service is None:
        return Undelivered("Apprise does not know its URL, or a part of that is missing", "unset")
    service.socket_connect_timeout = service.socket_read_timeout = timeout
    # A redirect turns the POST into a GET, which a login page answers with 200.
    service.redirects = False
    title = _prepared(service, url, id, notice)
    exchanges: list[Any] = []
    _watch(exchanges)
    sender = apprise.Apprise(service, asset=asset)
    is_sent = sender.notify(_body(service, notice, title), title, notice.tone, body_format=apprise.NotifyFormat.TEXT)
    return _problem(exchanges, bool(is_sent), timeout)


def _prepared(service: Any, url: str, id: str, notice: Notice) -> str:
    """Tells a service what only it can use, and gives the title as it needs it. Apprise escapes just the body."""
    kind = type(service).__name__
    title = _fitted(service, partial(cut, notice.subject), _title_room(service))
    if kind == "NotifyPagerDuty":
        service.action, service.dedup = "map", service.dedup or notice.condition_key
        service.click = service.click or notice.url
    if kind == "NotifyEmail":
        service.headers["X-DQ-Alert-ID"] = id
        # A mail program decodes "=?utf-8?q?...?=", unless the subject is itself encoded, as one that is not ASCII is.
        return notice.subject.replace("=?", "=\N{WORD JOINER}?")
    if kind == "NotifyWorkflows":
        _choose_teams_form(service, url)
        return str(text_to_markdown(title))  # type: ignore[no-untyped-call]
    return title


def _choose_teams_form(service: Any, url: str) -> None:
    """From a short address Apprise builds the path of Azure's Logic Apps, which Teams' own hosts no longer have."""
    asked = parse_qs(urlsplit(url).query).keys()
    if url.startswith("workflow") and ".logic.azure." not in service.host and asked.isdisjoint({"pa", "powerautomate"}):
        service.power_automate = True
        if asked.isdisjoint({"ver", "api-version"}):
            service.api_version = "1"


def _shares_room(service: Any) -> bool:
    return bool(service.title_maxlen <= 0 or service.overflow_amalgamate_title)


def _title_room(service: Any) -> int:
    own = service.title_maxlen if service.title_maxlen > 0 else service.body_maxlen
    return int(min(own, service.body_maxlen // 2) if _shares_room(service) else own)


def _body(service: Any, notice: Notice, title: str) -> str:
    taken = _size(service, title) + _TITLE_MARKUP if _shares_room(service) else 0
    return _fitted(service, notice.text, service.body_maxlen - taken)


def _fitted(service: Any, text_in: Callable[[int], str], limit: int) -> str:
    """The text for as many characters as stay within the limit. A service would reject a longer one for good."""
    room = limit
    while room > 0 and (size := _size(service, text_in(room))) > limit:
        room = min(room - 1, len(text_in(room)) * limit // size)
    return text_in(room)


def _size(service: Any, text: str) -> int:
    """As it is sent: escaped for the service, and in bytes, which some services count."""
    if type(service).__name__ == "NotifySlack":
        text = html.escape(text, quote=False)
    sent = convert_between(apprise.NotifyFormat.TEXT, service.notify_format, text)  # type: ignore[no-untyped-call]
    return len(sent.encode())


if __name__ == "__main__":
    answer, sys.stdout = sys.stdout, sys.stderr
    problem = send(*pickle.load(sys.stdin.buffer))
    json.dump(problem and [str(problem), problem.failure, problem.pause], answer)
