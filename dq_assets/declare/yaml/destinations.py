"""The destinations in dq.yaml. No message here quotes a value, as any may be a secret."""

import re
from collections.abc import Mapping
from datetime import timedelta

from dq_assets.declare.yaml.document import Document
from dq_assets.declare.yaml.sections import DestinationSection
from dq_assets.errors import ProjectError
from dq_assets.spec.alerts import VARIABLE, Destination

_LONGEST_WAIT = timedelta(seconds=30)
_OUR_HEADERS = re.compile(r"content-.*|host|transfer-encoding|idempotency-key|webhook-.*", re.IGNORECASE)


def read_destinations(sections: Mapping[str, DestinationSection], document: Document) -> dict[str, Destination]:
    return {name: _destination(name, section, document) for name, section in sections.items()}


def _destination(name: str, given: DestinationSection, document: Document) -> Destination:
    def mistake(problem: str, *key: str) -> ProjectError:
        return ProjectError(f'The destination "{name}" {problem}', document.at("destinations", name, *key))

    url = given.webhook or given.apprise
    if url is None or (given.webhook and given.apprise):
        raise mistake('must have one of "webhook" and "apprise", such as {webhook: "${OPS_WEBHOOK_URL}"}.')
    for key in ("secret", "headers") if given.apprise else ():
        if key in given.model_fields_set:
            raise mistake(f'has "{key}", which is for a webhook. Apprise takes all its settings in its URL.', key)
    texts = {"webhook" if given.webhook else "apprise": url, "secret": given.secret or ""}
    for key, text in [*texts.items(), *(("headers", value) for value in given.headers.values())]:
        if "${" in VARIABLE.sub("", text) or re.search(r"^\$\w+$|\$[A-Z][A-Z_]+\b", text):
            raise mistake(f'names a variable wrongly in "{key}". Write it as ${{NAME}}.', key)
    if given.secret and not VARIABLE.fullmatch(given.secret):
        raise mistake('has its secret in dq.yaml. Put it in the environment, and write secret: "${NAME}".', "secret")
    for header in given.headers:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", header) or _OUR_HEADERS.fullmatch(header):
            raise mistake(f'cannot set the header "{header}". Choose another.', "headers", header)
    if given.timeout > _LONGEST_WAIT:
        raise mistake("may have a timeout of 30s at most, which a sensor can wait for.", "timeout")
    location = document.at("destinations", name)
    return Destination(
        name, "webhook" if given.webhook else "apprise", url, location, given.timeout, given.secret, given.headers
    )
