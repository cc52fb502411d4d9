"""Why a notice was not delivered, in words of our own: a library's or a server's may quote the secret address."""

import errno
import os
import smtplib
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Literal

Failure = Literal["failed", "rejected", "throttled", "timed_out", "unset", "partial"]
"""`rejected` is of one notice, and `unset` of the sender's environment. `partial` counts as delivered."""

_ABOUT_THE_BODY = (400, 413, 415, 422)
_LONGEST_PAUSE = 86400.0


class Undelivered(Exception):
    def __init__(self, why: str, failure: Failure = "failed", pause: float = 0) -> None:
        """`pause` is the seconds for which the server asked to be left alone."""
        super().__init__(why)
        self.failure, self.pause = failure, pause


def refused_with(status: int, retry_after: str | None) -> Undelivered:
    why = f"it answered HTTP {status}"
    with suppress(ValueError):
        why += f" {HTTPStatus(status).phrase}"
    if 300 <= status < 400:
        why += ", and redirects are not followed"
    if pause := min(_seconds(retry_after or ""), _LONGEST_PAUSE):
        until = datetime.now(UTC) + timedelta(seconds=pause)
        return Undelivered(f"{why}, and asked for no try before {until:%Y-%m-%d %H:%M:%S} UTC", "throttled", pause)
    return Undelivered(why, "rejected" if status in _ABOUT_THE_BODY else "failed")


def timed_out(seconds: float) -> Undelivered:
    return Undelivered(f"it did not answer within {seconds:g} s", "timed_out")


def stopped_by(error: BaseException, timeout: float) -> Undelivered:
    for cause in _causes(error):
        if isinstance(cause, TimeoutError):
            return timed_out(timeout)
        if isinstance(cause, smtplib.SMTPAuthenticationError):
            return Undelivered("the mail server refused the user name or the password")
        if isinstance(cause, smtplib.SMTPRecipientsRefused):
            return Undelivered("the mail server refused a recipient")
        if isinstance(cause, smtplib.SMTPResponseException):
            is_of_the_text = isinstance(cause, smtplib.SMTPDataError) and cause.smtp_code >= 500
            return Undelivered(
                f"the mail server answered {cause.smtp_code}", "rejected" if is_of_the_text else "failed"
            )
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Undelivered("its TLS certificate is not trusted")
        if isinstance(cause, ssl.SSLError):
            return Undelivered("no TLS connection could be made")
        if isinstance(cause, socket.gaierror):
            return Undelivered("its host name was not found")
        if isinstance(cause, OSError) and cause.errno in errno.errorcode:
            return Undelivered(os.strerror(cause.errno or 0).lower())
    return Undelivered(f"the exchange broke off ({type(error).__name__})")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _seconds(retry_after: str) -> float:
    """The header has seconds, or a date."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(retry_after)
        return max(0.0, ((date if date.tzinfo else date.replace(tzinfo=UTC)) - datetime.now(UTC)).total_seconds())
    return 0
