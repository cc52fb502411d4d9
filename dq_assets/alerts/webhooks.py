"""Posting a notice as JSON, signed as Standard Webhooks lays down.

This uses urllib because httpx and requests log each address that they call, and a webhook's address is its secret.
"""

import base64
import hmac
import json
import threading
import time
from importlib.metadata import version
from urllib import request
from urllib.parse import quote, unquote, urlsplit

from dq_assets.alerts.failures import Undelivered, refused_with, stopped_by, timed_out
from dq_assets.alerts.notices import Notice
from dq_assets.alerts.secrets import filled
from dq_assets.spec.alerts import Destination

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_IN_BASE64 = "whsec_"


def post(destination: Destination, id: str, notice: Notice) -> None:
    """Raises `Undelivered`. It has a thread of its own, as a socket's timeout starts again with every byte."""
    seconds, prepared = destination.timeout.total_seconds(), _request(destination, id, notice)
    answers: list[Undelivered | None] = []
    thread = threading.Thread(target=lambda: answers.append(_exchange(prepared, seconds)), daemon=True)
    thread.start()
    thread.join(seconds)
    if problem := answers[0] if answers else timed_out(seconds):
        raise problem


def _request(destination: Destination, id: str, notice: Notice) -> request.Request:
    body, now = json.dumps(notice.body(id)).encode(), str(int(time.time()))
    headers = {"User-Agent": f"dq-assets/{version('dq-assets')}"}
    try:
        url = urlsplit(filled(destination.url, destination))
        is_usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise Undelivered("its address is not a URL that starts with http:// or https://", "unset")
    if url.username:
        login = f"{unquote(url.username)}:{unquote(url.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    headers |= {name: filled(value, destination) for name, value in destination.headers.items()}
    if odd := [name for name, value in headers.items() if not (value.isascii() and value.isprintable())]:
        raise Undelivered(f"its header {odd[0]} has a line break, or a character that is not ASCII", "unset")
    headers |= {"Content-Type": "application/json", "Idempotency-Key": id, "webhook-id": id, "webhook-timestamp": now}
    if destination.secret:
        signed = hmac.digest(_key(filled(destination.secret, destination)), f"{id}.{now}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signed).decode()}"
    path, query = (quote(part, safe="%/:?@!$&'()*+,;=[]") for part in (url.path, url.query))
    address = url._replace(netloc=url.netloc.rpartition("@")[2], path=path, query=query, fragment="").geturl()
    return request.Request(address, body, headers, method="POST")


def _key(secret: str) -> bytes:
    if not secret.startswith(_IN_BASE64):
        return secret.encode(errors="surrogateescape")
    try:
        return base64.b64decode(f"{secret.removeprefix(_IN_BASE64)}==")
    except ValueError:
        raise Undelivered(f"its secret starts with {_IN_BASE64}, but does not go on in base64", "unset") from None


def _exchange(prepared: request.Request, seconds: float) -> Undelivered | None:
    """With no handler for redirects, which would turn the POST into a GET and so lose the notice."""
    opener = request.OpenerDirector()
    proxies: dict[str, str] | None = {} if urlsplit(prepared.full_url).hostname in _THIS_MACHINE else None
    for handler in (request.ProxyHandler(proxies), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    try:
        with opener.open(prepared, timeout=seconds) as response:
            is_taken = 200 <= response.status < 300
            return None if is_taken else refused_with(response.status, response.headers.get("Retry-After"))
    except Exception as error:
        return stopped_by(error, seconds)
