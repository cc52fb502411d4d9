"""A destination's secrets, which are read from the environment only at the moment of sending."""

import os
import re
from collections.abc import Callable, Collection
from urllib.parse import quote, unquote

from dq_assets.alerts.failures import Undelivered
from dq_assets.spec.alerts import VARIABLE, Destination
from dq_assets.spec.sensitive import MASK

_SHORTEST_SECRET = 4
_CREDENTIAL = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


def unset_variables(destination: Destination) -> list[str]:
    return [name for name in _variables(destination) if not _value(name)]


def filled(text: str, destination: Destination) -> str:
    if unset := unset_variables(destination):
        raise Undelivered(f"the environment has no {' or '.join(unset)}", "unset")
    return VARIABLE.sub(lambda variable: _value(variable[1]), text)


def masker(destinations: Collection[Destination]) -> Callable[[str], str]:
    """For what a task prints, which may be its whole environment."""
    values = {_value(name) for one in destinations for name in _variables(one)} | {one.url for one in destinations}
    values |= {text for one in destinations for name, text in one.headers.items() if _CREDENTIAL.search(name)}
    values = {value for value in values if not VARIABLE.search(value)}
    values |= {part for value in values for part in _parts(value)}
    forms = {form for value in values if len(value) >= _SHORTEST_SECRET for form in (value, quote(value, safe=""))}
    pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))
    return lambda text: pattern.sub(MASK, text) if forms else text


def _parts(value: str) -> list[str]:
    """What a program that takes an address apart may print: its password, and any long token."""
    passwords = re.findall(r"://[^/:@]*:([^/@]+)@", value)
    return [*passwords, *map(unquote, passwords), *re.findall(r"[\w-]{16,}", value.partition("://")[2])]


def _variables(destination: Destination) -> list[str]:
    texts = [destination.url, destination.secret or "", *destination.headers.values()]
    return list(dict.fromkeys(name for text in texts for name in VARIABLE.findall(text)))


def _value(name: str) -> str:
    """One that was read from a file often ends in a line break."""
    return os.environ.get(name, "").strip()
