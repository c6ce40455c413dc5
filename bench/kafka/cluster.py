"""A Roost cluster of separate processes, on a Redis of its own."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from broker import MockKafka

TIMEOUT_SECONDS = 60


def wait_until(what: str, holds: Callable[[], object], seconds: float = TIMEOUT_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.01)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Kafka:
    """The brokers at these addresses, or without any a mock cluster."""

    def __init__(self, addresses: str | None, mock_brokers: int) -> None:
        self.mock = None if addresses else MockKafka(mock_brokers)
        self.addresses = self.mock.addresses if self.mock else str(addresses)
        self.client: dict[str, Any] = {"bootstrap.servers": self.addresses, "log_level": 0}

    def create_topic(self, name: str, partitions: int) -> str:
        """Returns its URL for Roost."""
        if self.mock:
            self.mock.create_topic(name, partitions)
        else:
            admin = AdminClient(self.client)
            admin.create_topics([NewTopic(name, partitions, 1)])[name].result(TIMEOUT_SECONDS)
        return f"kafka://{self.addresses}/{name}"

    def producer(self, compression: str) -> Producer:
        settings = {"enable.idempotence": True, "compression.type": compression, "linger.ms": 50}
        return Producer(self.client | settings)


def produce(producer: Producer, topic: str, key: str, value: str) -> None:
    while True:
        try:
            return producer.produce(topic, value.encode(), key.encode())
        except BufferError:
            producer.poll(0.05)


class Cluster:
    def __init__(self, roost: str, folder: Path, settings: dict[str, str]) -> None:
        self.roost, self.folder = roost, folder
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.redis_port = free_port()
        own = {"redis": f"redis://127.0.0.1:{self.redis_port}", "data_dir": str(folder / "data")}
        self.settings = own | settings
        self.admin = ""

    def start_shared_parts(self, is_synced: bool) -> None:
        flags = ["--port", str(self.redis_port), "--bind", "127.0.0.1", "--save", ""]
        if is_synced:
            flags += ["--appendonly", "yes", "--appendfsync", "always"]
        else:
            self.settings["backend.check_durability"] = "false"
        self.processes["redis"] = subprocess.Popen(
            ["redis-server", *flags], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        self.start("master-sync", ["master-sync"])
        listeners = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]
        self.admin = self.start("router", ["router", *listeners])["admin"]

    def start(self, name: str, arguments: list[str]) -> dict[str, str]:
        variables = {k: v for k, v in os.environ.items() if not k.startswith("ROOST_")}
        for key, value in self.settings.items():
            variables["ROOST_" + key.replace(".", "_").upper()] = value
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                [self.roost, *arguments, "--json"],
                env=variables,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.processes[name] = process
        line = process.stdout.readline() if process.stdout else b""
        if not line:
            raise RuntimeError(f"{name} did not start")
        return dict(json.loads(line))

    def start_node(self, name: str, *sources: str) -> None:
        flags = [flag for source in sources for flag in ("--source", source)]
        self.start(name, ["node", "--name", name, *flags])

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def wait_settled(self, nodes: int) -> None:
        def is_settled() -> bool:
            view = self.call("GET", "/v1/cluster")
            serving = [it for it in view["nodes"] if it["slots"] and not it["warming"]]
            return view["served"] == view["slots"] and not view["moving"] and len(serving) == nodes

        wait_until("the nodes share the slots", is_settled)

    def text(self, method: str, path: str, body: str | None = None) -> str:
        connection = http.client.HTTPConnection(self.admin, timeout=TIMEOUT_SECONDS)
        with contextlib.closing(connection):
            connection.request(method, path, body and body.encode())
            reply = connection.getresponse()
            text = reply.read().decode()
        if reply.status != 200:
            raise RuntimeError(f"{method} {path}: {reply.status} {text}")
        return text

    def call(self, method: str, path: str, body: object = None) -> Any:  # noqa: ANN401
        return json.loads(self.text(method, path, None if body is None else json.dumps(body)))

    def published(self, topic: str) -> int:
        topics = self.call("GET", "/v1/topics")["topics"]
        return sum(it["published"] for it in topics if it["name"] == topic)

    def redis_bytes(self) -> int:
        command = ["redis-cli", "-p", str(self.redis_port), "INFO", "memory"]
        fields = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        return next(int(it.split(":")[1]) for it in fields if it.startswith("used_memory:"))

    def logs(self) -> str:
        return "".join(f"{it.name}:\n{it.read_text()}" for it in sorted(self.folder.glob("*.log")))


@contextlib.contextmanager
def running_cluster(roost: str, settings: dict[str, str], is_synced: bool) -> Iterator[Cluster]:
    """It has no node yet. A failure carries the end of the logs."""
    with tempfile.TemporaryDirectory(prefix="roost-kafka-") as folder:
        cluster = Cluster(os.path.abspath(roost), Path(folder), settings)
        try:
            cluster.start_shared_parts(is_synced)
            yield cluster
        except Exception as error:
            error.add_note(cluster.logs()[-8000:])
            raise
        finally:
            for name in list(cluster.processes):
                cluster.kill(name)
