"""Talking to a Kafka cluster. Only this module imports confluent-kafka, and no error of it quotes a secret."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from dq_assets.declare.kafka.settings import client_settings
from dq_assets.errors import Location, ProjectError, StorageError
from dq_assets.spec.brokers import Brokers
from dq_assets.spec.kafka import Topics
from dq_assets.spec.sensitive import MASK

PATIENCE = 10
"""Seconds for which the brokers may give no answer."""
_FIRST_TRY = 1.5
"""After this long, brokers that have refused the connection are not waited for."""
_READING_PATIENCE, _SENDING_PATIENCE = 30, 60
_SECRETS = ("sasl.password", "ssl.key.pem", "ssl.key.password", "ssl.keystore.password")
_NO_ID = "AAAAAAAAAAAAAAAAAAAAAA"
_READING = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "enable.partition.eof": True,
    "check.crcs": True,
    "fetch.wait.max.ms": 20,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16 << 10,
}
_WRITING = {
    "enable.idempotence": True,
    # As Java's client, so that a key stays in the partition that Spark gave it.
    "partitioner": "murmur2_random",
    "message.timeout.ms": _SENDING_PATIENCE * 1000,
    "queue.buffering.max.kbytes": 64 << 10,
}

Message = Any
"""As confluent-kafka has it."""


class Partition(NamedTuple):
    topic: str
    number: int


@dataclass(frozen=True)
class Extent:
    """What the brokers have of a partition."""

    low: int
    high: int
    """The offset after the last that is committed."""
    cluster: str | None = None
    topic_id: str | None = None
    """A topic that is created again gets another. Older brokers have none."""


class Moved(StorageError):
    """The brokers no longer have an offset that they had a moment ago."""


def verify_installed(location: Location | None) -> None:
    try:
        import confluent_kafka  # noqa: F401
    except ModuleNotFoundError:
        fix = 'In the folder of dq-assets, run: pip install ".[kafka]"'
        raise ProjectError(
            "Kafka takes the library confluent-kafka, which is not installed.", location, fix=fix
        ) from None


class Cluster:
    def __init__(self, brokers: Brokers, root: Path, owner: str, location: Location) -> None:
        """`owner` is the table or the sink that connects, and the paths of certificates are from `root`."""
        verify_installed(location)
        import confluent_kafka.admin

        self._kafka: Any = confluent_kafka
        self._owner, self._location = owner, location
        variables = (f"${{{name}}}" for name, value in os.environ.items() if value.strip() == brokers.servers.strip())
        self._servers = next(variables, brokers.servers)
        try:
            settings = client_settings(brokers)
        except ProjectError as error:
            raise ProjectError(error.message, location, fix=error.fix) from None
        self._settings = {
            name: str(root / one) if name.endswith(".location") else one for name, one in settings.items()
        }
        self._group = self._settings.pop("group.id", "dq-assets")
        self._troubles: list[Any] = []

    def extents(self, topics: Topics) -> dict[Partition, Extent]:
        """Of each partition that is to be read."""
        with self._explaining():
            answers = [self._metadata(name) for name in topics.names or [None]]
            found = {name: one for answer in answers for name, one in answer.topics.items()}
            found = {name: one for name, one in found.items() if not topics.pattern or matches(topics.pattern, name)}
            partitions = [one for name in sorted(found) for one in self._partitions(found[name], topics)]
            if not partitions:
                return {}
            spec = self._kafka.admin.OffsetSpec
            lows, highs = self._offsets(partitions, spec.earliest()), self._offsets(partitions, spec.latest())
            ids = self._topic_ids(list(found)) if answers[0].controller_id in answers[0].brokers else {}
            return {one: Extent(lows[one], highs[one], answers[0].cluster_id, ids.get(one.topic)) for one in partitions}

    def read(self, ranges: Mapping[Partition, range]) -> Iterator[tuple[Partition, Message | None]]:
        """The messages at those offsets, each partition's in order. None follows a partition's last."""
        left, at = dict(ranges), self._kafka.TopicPartition
        if not left:
            return
        settings = {"group.id": self._group, **_READING}
        with self._explaining(), closing(self._client(self._kafka.Consumer, settings)) as consumer:
            consumer.assign([at(*one, offsets.start) for one, offsets in left.items()])
            heard = time.monotonic()
            while left:
                for message in consumer.consume(1000, 0.02):
                    if (error := message.error()) and error.code() != error._PARTITION_EOF:
                        self._meet(error)
                        continue
                    if (offsets := left.get(partition := Partition(message.topic(), message.partition()))) is None:
                        continue
                    heard, offset = time.monotonic(), message.offset()
                    if not error and offset in offsets:
                        yield partition, message
                    # The last offsets may be those of a transaction's marks, or of messages that compaction removed.
                    if offset + (not error) >= offsets.stop:
                        del left[partition]
                        consumer.pause([at(*partition)])
                        yield partition, None
                if time.monotonic() - heard > _READING_PATIENCE:
                    raise self._error(f"has sent nothing for {_READING_PATIENCE} seconds")

    def send(self, messages: Iterable[Mapping[str, Any]]) -> None:
        """Returns once the brokers have them all. Each has the arguments of confluent-kafka's `produce`."""
        failures: list[Any] = []

        def on_delivery(error: Any, message: Message) -> None:
            if error:
                failures.append((error, message.topic()))

        with self._explaining():
            self._metadata(None)
            producer = self._client(self._kafka.Producer, _WRITING)
            try:
                for message in messages:
                    while not failures:
                        with suppress(BufferError):
                            producer.produce(**message, on_delivery=on_delivery)
                            break
                        producer.poll(0.05)
                while len(producer) and not failures:
                    producer.flush(0.1)
            finally:
                producer.purge()
            for error, topic in failures[:1]:
                raise self._error(f"did not take a message for the topic {topic} ({error.str()})")

    @cached_property
    def _admin(self) -> Any:
        return self._client(self._kafka.admin.AdminClient, {"allow.auto.create.topics": False})

    def _client(self, kind: Any, own: Mapping[str, object]) -> Any:
        quiet = {"log_level": 0, "enable.metrics.push": False, "error_cb": self._troubles.append}
        try:
            return kind({"client.id": "dq-assets", **self._settings, **own, **quiet})
        except self._kafka.KafkaException as error:
            problem = self._masked(f"The Kafka options of {self._owner} cannot be used: {error.args[0].str()}.")
        raise ProjectError(problem, self._location, fix="Correct them.")

    def _metadata(self, topic: str | None) -> Any:
        with suppress(self._kafka.KafkaException):
            return self._admin.list_topics(topic, timeout=_FIRST_TRY)
        self._admin.poll(0)
        if any(one.code() in (one._ALL_BROKERS_DOWN, one._AUTHENTICATION) for one in self._troubles):
            raise self._error("cannot be reached")
        return self._admin.list_topics(topic, timeout=PATIENCE)

    def _partitions(self, topic: Any, topics: Topics) -> list[Partition]:
        if topic.error:
            fix = "Check its name, and that this user may read it."
            raise self._error(f"does not give the topic {topic.topic} ({topic.error.str()})", fix)
        numbers = topics.partitions.get(topic.topic) or sorted(topic.partitions)
        if lacking := [number for number in numbers if number not in topic.partitions]:
            raise self._error(f"has no partition {lacking[0]} of the topic {topic.topic}", "Name those that it has.")
        return [Partition(topic.topic, number) for number in numbers]

    def _offsets(self, partitions: list[Partition], which: object) -> dict[Partition, int]:
        asked = {self._kafka.TopicPartition(*one): which for one in partitions}
        committed = self._kafka.IsolationLevel.READ_COMMITTED
        answers = self._admin.list_offsets(asked, isolation_level=committed, request_timeout=PATIENCE)
        return {Partition(one.topic, one.partition): answer.result().offset for one, answer in answers.items()}

    def _topic_ids(self, names: list[str]) -> dict[str, str]:
        ids = {}
        answers = self._admin.describe_topics(self._kafka.TopicCollection(names), request_timeout=PATIENCE)
        for name, answer in answers.items():
            with suppress(self._kafka.KafkaException):
                ids[name] = str(answer.result().topic_id)
        return {name: one for name, one in ids.items() if one != _NO_ID}

    def _meet(self, error: Any) -> None:
        if error.code() == error._AUTO_OFFSET_RESET:
            problem = f"The offsets that {self._owner} was reading were deleted meanwhile."
            raise Moved(problem, self._location, fix="Run again.", code="kafka")
        # The client asks after its group, which it neither joins nor commits to.
        if error.code() != error.GROUP_AUTHORIZATION_FAILED:
            raise self._kafka.KafkaException(error)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except self._kafka.KafkaException as error:
            raise self._error(f"gave an error ({error.args[0].str()})") from None

    def _error(self, problem: str, fix: str | None = None) -> StorageError:
        causes = [one.str() for one in self._troubles if one.code() != one._ALL_BROKERS_DOWN and not fix]
        # It begins with an address, which may be a secret, and ends with a time, which would make each cause a new one.
        cause = "".join(f": {re.sub(r' [(]after [0-9]+ms.*', '', one).rpartition(': ')[2]}" for one in causes[-1:])
        message = self._masked(f"Kafka at {self._servers}, for {self._owner}, {problem}{cause}.")
        fix = fix or "Check the brokers' addresses and the options, and run again."
        return StorageError(message, self._location, fix=fix, code="kafka")

    def _masked(self, text: str) -> str:
        for secret in filter(None, map(self._settings.get, _SECRETS)):
            text = text.replace(secret, MASK)
        return text


def matches(pattern: str, topic: str) -> bool:
    """Kafka's own topics begin with two underscores."""
    return bool(re.fullmatch(pattern, topic)) and not topic.startswith("__")
