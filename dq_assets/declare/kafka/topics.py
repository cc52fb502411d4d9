"""`dq.kafka`: the topics that an ingested table reads."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from dq_assets.declare.declarations import BadArgument

if TYPE_CHECKING:
    from dq_assets.spec.kafka import Topics

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


def kafka(
    servers: str | Sequence[str],
    topics: str | Sequence[str] | Mapping[str, Sequence[int]] = (),
    *,
    pattern: str | None = None,
    format: Literal["json", "raw"] = "json",
    headers: bool = False,
    starting_offsets: Literal["earliest", "latest"] | Mapping[str, Mapping[int, int]] = "earliest",
    on_lost_messages: Literal["fail", "warn"] = "fail",
    options: Mapping[str, object] | None = None,
) -> "Topics":
    """In place of the path of `dq.ingest`: each message of these topics, or of those that match `pattern`, once.

    A message's JSON becomes columns, and one that does not parse is held. With `format="raw"`, the table has Spark's
    columns instead. `servers` and the values of `options` may have `${NAME}`, which is read from the environment.
    `topics` may also map each topic to the only partitions to read. `starting_offsets` counts only for the first run.
    Messages that the brokers delete before they are read close the gate, unless `on_lost_messages` is "warn".
    """
    from dq_assets.declare.kafka.settings import read_brokers
    from dq_assets.spec.kafka import EARLIEST, LATEST, Topics

    for name, value, choices in (
        ("format", format, ("json", "raw")),
        ("headers", headers, (True, False)),
        ("on_lost_messages", on_lost_messages, ("fail", "warn")),
    ):
        if value not in choices:
            raise BadArgument(f"{name}= of dq.kafka cannot be {value!r}.", fix=f"Use {choices[0]!r} or {choices[1]!r}.")
    names = _names(topics, pattern)
    start, starts = LATEST if starting_offsets == "latest" else EARLIEST, {}
    if starting_offsets not in ("earliest", "latest"):
        starts = _starts(starting_offsets, names)
    partitions = _partitions(topics) if isinstance(topics, Mapping) else {}
    brokers = read_brokers(servers, options or {})
    return Topics(brokers, names, pattern, partitions, format, headers, start, starts, on_lost_messages)


def verify_topic(name: object) -> None:
    if not (isinstance(name, str) and _TOPIC.fullmatch(name)):
        raise BadArgument(f"{name!r} cannot name a topic.", fix="Use letters, digits, dots, dashes and underscores.")


def _names(topics: object, pattern: str | None) -> tuple[str, ...]:
    if bool(topics) == bool(pattern):
        raise BadArgument("Kafka is read either by the names of topics or by a pattern.", fix="Give just one.")
    try:
        re.compile(pattern or "")
    except (re.error, TypeError) as error:
        raise BadArgument(f"The pattern of the topics is no regex: {error}.", fix="Correct it.") from None
    if isinstance(topics, str):
        topics = [name.strip() for name in topics.split(",") if name.strip()]
    names = list(topics) if isinstance(topics, list | tuple | Mapping) else [topics]
    for name in names:
        verify_topic(name)
    return tuple(sorted(set(map(str, names))))


def _partitions(topics: Mapping[str, object]) -> dict[str, tuple[int, ...]]:
    found = {}
    for topic, own in topics.items():
        if not (isinstance(own, list | tuple | range) and own and all(type(one) is int and one >= 0 for one in own)):
            raise BadArgument(f"The partitions of {topic} are no list of numbers.", fix=f'Write {{"{topic}": [0, 1]}}.')
        found[topic] = tuple(sorted(set(own)))
    return found


def _starts(given: object, topics: Sequence[str]) -> dict[str, dict[int, int]]:
    def are_offsets(own: object) -> bool:
        return isinstance(own, Mapping) and all(
            str(partition).isdecimal() and type(offset) is int and offset >= -2 for partition, offset in own.items()
        )

    if not (isinstance(given, Mapping) and all(map(are_offsets, given.values()))):
        fix = 'Give "earliest", "latest", or the offset of each partition, as in {"clicks": {"0": 23}}.'
        raise BadArgument("The starting offsets cannot be read.", fix=fix)
    if topics and (others := sorted(given.keys() - set(topics))):
        raise BadArgument(f"The starting offsets name {others[0]}, which is not read.", fix="Name a topic that is.")
    return {topic: {int(partition): offset for partition, offset in own.items()} for topic, own in given.items()}
