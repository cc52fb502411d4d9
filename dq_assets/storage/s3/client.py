"""The connection, which boto3 and delta-rs both make from the usual AWS settings, and what its failures mean."""

import errno
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from dq_assets.errors import Location, ProjectError, StorageError

_ATTEMPTS = 10
"""boto3's pauses begin at 50 ms and double, so fewer would not outlast a server's restart."""
_RENEWED_BY_DELTA = ("iam-role", "container-role")
_UNMET = ("PreconditionFailed", "ConditionalRequestConflict", "412")
_OF_THE_SERVER = re.compile(r"Generic S3 error|lacked the necessary privileges|lacked valid authentication")
_QUOTED_REQUEST = re.compile(r"(?:<\?xml[^>]*>\s*)?<Error>.*?<Code>(\w+)</Code>.*?(?:</Error>|$)", re.DOTALL)
_connecting = threading.Lock()
_secrets: set[str] = set()


class Unavailable(StorageError):
    """The server could not be reached, or would not serve a request. Another request now would fare no better."""

    code = "storage_unavailable"


class Denied(Unavailable):
    """The credentials are wrong, or do not allow this."""

    code = "storage_denied"


class Changed(OSError):
    """The object is not as a conditional request expected."""


def verify_installed(address: str, location: Location | None = None) -> None:
    if find_spec("boto3") is None:
        raise ProjectError(
            f'{address} is on S3, which needs an extra. In the clone of dq-assets: pip install ".[s3]"', location
        )


def client() -> Any:
    return _connection()[1]


def attempts() -> int:
    """How often a request is sent before it counts as failed."""
    return int(client().meta.config.retries["total_max_attempts"])


def delta_options() -> dict[str, str]:
    """The `storage_options` with which delta-rs reaches the server that boto3 does, as the same user."""
    session, connected = _connection()
    endpoint, style = connected.meta.endpoint_url, (connected.meta.config.s3 or {}).get("addressing_style")
    options = {
        "aws_region": connected.meta.region_name,
        "aws_conditional_put": "etag",
        "max_retries": str(attempts() - 1),
        "backoff_config.init_backoff": "200ms",
        "backoff_config.max_backoff": "5s",
        "backoff_config.base": "3",
    }
    if not re.fullmatch(r"https://s3[.\w-]*\.amazonaws\.com", endpoint) or "fips" in endpoint:
        options |= {"aws_endpoint_url": endpoint, "aws_allow_http": str(endpoint.startswith("http:")).lower()}
    elif style == "virtual":
        options["aws_virtual_hosted_style_request"] = "true"
    with requesting(endpoint, "reached"):
        credentials = session.get_credentials()
        keys = _remember_secrets(credentials)
    is_federated = credentials.method == "assume-role-with-web-identity" and "AWS_WEB_IDENTITY_TOKEN_FILE" in os.environ
    # Keys that are handed over cannot be renewed, and a long write would outlive those of a role.
    if credentials.method in _RENEWED_BY_DELTA or is_federated:
        return options
    options |= {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
    return options | ({"aws_session_token": keys.token} if keys.token else {})


def without_secrets(text: str) -> str:
    """A server's refusal may quote the request, with its key and token."""
    text = _QUOTED_REQUEST.sub(r"\1", text)
    for secret in tuple(_secrets):
        # A short one, as a test server has, may be part of any word.
        text = re.sub(re.escape(secret) if len(secret) > 7 else rf"\b{re.escape(secret)}\b", "***", text)
    return text


def is_of_the_server(error: BaseException) -> bool:
    """Whether delta-rs failed for want of an answer, and not for what is in a table."""
    return isinstance(error, Unavailable) or bool(_OF_THE_SERVER.search(str(error).partition("Preview of")[0]))


def unavailable(address: object, verb: str, cause: object) -> Unavailable:
    # delta-rs draws its chain of causes on several lines, in colour.
    told = re.sub(r"\s*(?:\x1b\[\d+m)?↳(?:\x1b\[\d+m)?\s*", ": ", str(cause))
    return Unavailable(
        f"{address} could not be {verb}: {without_secrets(told).strip().rstrip('.')}.",
        fix="No row is lost: check the server and the AWS settings, and run again.",
    )


@contextmanager
def requesting(address: object, verb: str) -> Iterator[None]:
    """Only a missing or changed object is an `OSError`, so that no outage passes for a file's own fault."""
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        code, said = (str(error.response.get("Error", {}).get(part, "")) for part in ("Code", "Message"))
        # A gateway may answer 404 while the server behind it is down. Only the answer to a HEAD has no code.
        if code == "NoSuchKey" or (code == "404" and error.operation_name == "HeadObject"):
            raise FileNotFoundError(errno.ENOENT, "No such object", str(address)) from None
        if code in _UNMET:
            raise Changed(errno.ESTALE, "The object has changed", str(address)) from None
        if code == "NoSuchBucket":
            raise Unavailable(
                f"The bucket of {address} does not exist.", fix="Create it, or correct the address."
            ) from None
        if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (401, 403):
            raise Denied(
                f"{address} could not be {verb}: {code} ({without_secrets(said).rstrip('.')}). "
                "Check the AWS credentials, and what their policy allows."
            ) from None
        raise unavailable(address, verb, f"{code} ({said.rstrip('.')})") from None
    except (BotoCoreError, Boto3Error) as error:
        raise unavailable(address, verb, error) from None


def _connection() -> tuple[Any, Any]:
    settings = tuple(sorted((name, os.environ[name]) for name in os.environ if name.startswith("AWS_")))
    with _connecting:
        return _connect(os.getpid(), settings)


@lru_cache(maxsize=4)
def _connect(process: int, settings: tuple[tuple[str, str], ...]) -> tuple[Any, Any]:
    """The arguments only tell one connection from another."""
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError

    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        retries = {"mode": "standard", "total_max_attempts": int(os.environ.get("AWS_MAX_ATTEMPTS") or _ATTEMPTS)}
        config = Config(retries=retries, connect_timeout=5, read_timeout=30, max_pool_connections=16)
        if session.get_credentials() is None:
            raise Denied(
                "There are no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            )
        _remember_secrets(session.get_credentials())
        connected = session.client("s3", region_name=session.region_name or "us-east-1", config=config)
    except (BotoCoreError, ValueError) as error:
        cause = re.sub(r"[^\s/]*@", "", without_secrets(str(error))).rstrip(".")
        raise ProjectError(f"The AWS settings cannot be used: {cause}.", fix="Correct the AWS_ variables.") from None
    if "@" in urlsplit(connected.meta.endpoint_url).netloc:
        raise ProjectError(
            "The S3 endpoint has a user in its address.",
            fix="Give that as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )
    return session, connected


def _remember_secrets(credentials: Any) -> Any:
    keys = credentials.get_frozen_credentials()
    _secrets.update(filter(None, (keys.access_key, keys.secret_key, keys.token)))
    return keys
