"""librdkafka's mock cluster, which speaks Kafka's protocol on 127.0.0.1. Its controls are only in the C library."""

import ctypes
import json
from importlib.metadata import files

import confluent_kafka

QUIET = {"log_level": 0, "enable.metrics.push": False}


def _library():
    [path] = [
        file.locate()
        for file in files("confluent-kafka")
        if file.name.startswith("librdkafka") and file.parent.name.endswith("libs")
    ]
    library = ctypes.CDLL(str(path))
    for name in ("conf_new", "new", "handle_mock_cluster"):
        getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class MockCluster:
    def __init__(self):
        self._c = c = _library()
        settings = ctypes.c_void_p(c.rd_kafka_conf_new())
        for name, value in {"test.mock.num.brokers": "1", "log_level": "0", "enable.metrics.push": "false"}.items():
            c.rd_kafka_conf_set(settings, name.encode(), value.encode(), None, 0)
        self._host = ctypes.c_void_p(c.rd_kafka_new(0, settings, None, 0))
        self._cluster = ctypes.c_void_p(c.rd_kafka_handle_mock_cluster(self._host))
        self.servers = c.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        assert self.servers.startswith("127.0.0.1:")

    def close(self):
        self._c.rd_kafka_destroy(self._host)

    def control(self, name, *arguments):
        given = [one.encode() if isinstance(one, str) else one for one in arguments]
        getattr(self._c, f"rd_kafka_mock_{name}")(self._cluster, *given)

    def create(self, topic, partitions=1):
        self.control("topic_create", topic, partitions, 1)

    def create_again(self, topic, partitions=1):
        self.control("topic_delete", topic)
        self.create(topic, partitions)

    def give_topic_ids(self):
        """A client asks the controller for them, and the mock has none at first."""
        self.control("set_controller_id", 1)

    def expire(self, topic, before, partition=0):
        self.control("partition_delete_records", topic, partition, ctypes.c_int64(before))

    def send(self, topic, *values, partition=0, **more):
        """A dict is sent as JSON."""
        producer = confluent_kafka.Producer({"bootstrap.servers": self.servers, "linger.ms": 0, **QUIET})
        for value in values:
            producer.produce(
                topic, json.dumps(value) if isinstance(value, dict) else value, partition=partition, **more
            )
        assert producer.flush(20) == 0

    def messages(self, topic, partition=0):
        settings = {"group.id": "test", "enable.partition.eof": True, "enable.auto.commit": False, **QUIET}
        consumer = confluent_kafka.Consumer({"bootstrap.servers": self.servers, "fetch.wait.max.ms": 5, **settings})
        consumer.assign([confluent_kafka.TopicPartition(topic, partition, 0)])
        found = []
        while not (message := consumer.poll(20)).error():
            found.append(message)
        consumer.close()
        return found
