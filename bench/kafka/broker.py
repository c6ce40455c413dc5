"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback ports."""

import ctypes
from pathlib import Path
from typing import Any

import confluent_kafka

PRODUCER = 0
POINTER, NUMBER, TEXT = ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p


def load_librdkafka() -> ctypes.CDLL:
    """The Python package does not wrap the mock cluster's controls, but its library has them."""
    package = Path(str(confluent_kafka.__file__)).parent
    return ctypes.CDLL(str(next(package.with_suffix(".libs").glob("librdkafka*"))))


class MockKafka:
    """Its brokers count from 1. Each partition keeps only its last 5 MiB."""

    def __init__(self, brokers: int) -> None:
        self.brokers = range(1, brokers + 1)
        self.library = load_librdkafka()
        settings = self.call("conf_new", POINTER)
        self.call("conf_set", NUMBER, POINTER(settings), b"log_level", b"0", None, 0)
        client = self.call("new", POINTER, PRODUCER, POINTER(settings), None, 0)
        self.cluster = POINTER(self.call("mock_cluster_new", POINTER, POINTER(client), brokers))
        self.addresses: str = self.call("mock_cluster_bootstraps", TEXT, self.cluster).decode()

    def call(self, name: str, result: type, *arguments: object) -> Any:  # noqa: ANN401
        function = getattr(self.library, f"rd_kafka_{name}")
        function.restype = result
        return function(*arguments)

    def control(self, name: str, *arguments: object) -> None:
        if code := self.call(f"mock_{name}", NUMBER, self.cluster, *arguments):
            raise RuntimeError(f"{name} failed with Kafka's error {code}")

    def create_topic(self, name: str, partitions: int) -> None:
        self.control("topic_create", name.encode(), partitions, len(self.brokers))
        for partition in range(partitions):
            self.set_leader(name, partition, self.brokers[partition % len(self.brokers)])

    def set_leader(self, topic: str, partition: int, broker: int) -> None:
        self.control("partition_set_leader", topic.encode(), partition, broker)

    def set_down(self, broker: int) -> None:
        """Closes its connections, and refuses new ones."""
        self.control("broker_set_down", broker)

    def set_up(self, broker: int) -> None:
        self.control("broker_set_up", broker)

    def advertise(self, broker: int, host: str, port: int) -> None:
        self.call("mock_broker_set_host_port", NUMBER, self.cluster, broker, host.encode(), port)
