"""Sends events from Kafka through tasks and back, while nodes are killed and brokers hang up.

librdkafka's own producer and consumer stand at the two ends. It exits with 1 if an event is lost,
counts twice in a feature, or overtakes an earlier one of its user.
"""

import argparse
import json
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from broker import MockKafka
from cluster import TIMEOUT_SECONDS, Cluster, Kafka, produce, running_cluster, wait_until

NODES = ["a", "b", "c"]
TASKS = """
register task Count {
  window("orders", range 1 day, every event)
  -> group by u = $.user into {user: u, value: count($)}
  -> tofeature("orders");
}
register task Echo {
  window("orders", range 1 day, every event)
  -> transform {$.user, $.n}
  -> tostream("echo");
}
"""


@dataclass
class Checker:
    """Each user's events are numbered from 0."""

    # The id of each of a user's events, in the order in which they first came back.
    ids: dict[str, list[str]] = field(default_factory=dict)
    faults: Counter[str] = field(default_factory=Counter)
    received: int = 0
    repeats: int = 0

    def receive(self, key: str, user: str, number: int, message_id: str) -> None:
        ids = self.ids.setdefault(user, [])
        if key != user:
            self.faults["keyed by another than its user"] += 1
        if number > len(ids):
            self.faults["out of order"] += 1
        elif number == len(ids):
            ids.append(message_id)
            self.received += 1
        elif ids[number] == message_id:
            self.repeats += 1
        else:
            self.faults["came back under two ids"] += 1

    def finish(self, sent: Counter[str], features: dict[str, int]) -> dict[str, int]:
        self.faults["lost"] += sum(n - len(self.ids.get(user, [])) for user, n in sent.items())
        self.faults["wrong features"] += sum(features.get(user) != n for user, n in sent.items())
        return dict(+self.faults)


class Trip:
    def __init__(self, options: argparse.Namespace, kafka: Kafka, cluster: Cluster) -> None:
        self.options, self.kafka, self.cluster = options, kafka, cluster
        self.sent: Counter[str] = Counter()
        self.checker, self.is_over = Checker(), threading.Event()
        self.produced = self.kills = self.hang_ups = 0
        self.topics = [f"{name}-{random.getrandbits(32):x}" for name in ("orders", "echo")]
        source, self.target = (kafka.create_topic(it, options.partitions) for it in self.topics)
        self.source = f"orders={source}"

    def start(self) -> None:
        for name in NODES:
            self.cluster.start_node(name, self.source)
        self.cluster.wait_settled(len(NODES))
        self.cluster.text("POST", "/v1/tasks", TASKS)
        back = {"topic": "projects/p/topics/echo", "pushConfig": {"pushEndpoint": self.target}}
        self.cluster.call("PUT", "/v1/projects/p/subscriptions/back", back)

    def send(self) -> None:
        """It keeps to a rate, so that the faults fall among the events."""
        producer, choose = self.kafka.producer("lz4"), random.Random(self.options.seed)
        started = time.monotonic()
        for count in range(self.options.events):
            user = f"u{choose.randrange(self.options.users)}"
            produce(producer, self.topics[0], user, f'{{"n":{self.sent[user]}}}')
            self.sent[user] += 1
            self.produced += 1
            if count % 100 == 0:
                time.sleep(max(0, started + count / self.options.rate - time.monotonic()))
        if producer.flush(TIMEOUT_SECONDS):
            raise TimeoutError("Kafka did not take all events")

    def receive(self) -> None:
        consumer = Consumer(self.kafka.client | {"group.id": "check", "enable.auto.commit": False})
        partitions = range(self.options.partitions)
        consumer.assign([TopicPartition(self.topics[1], it, OFFSET_BEGINNING) for it in partitions])
        while not self.is_over.is_set():
            for message in consumer.consume(5000, 0.2):
                if not message.error():
                    event, headers = json.loads(message.value() or b""), message.headers() or []
                    key, message_id = message.key() or b"", dict(headers)["roost-message-id"]
                    self.checker.receive(key.decode(), event["user"], event["n"], str(message_id))
        consumer.close()

    def disturb(self) -> None:
        choose, share = (
            random.Random(self.options.seed),
            self.options.events / (self.options.kills + 1),
        )
        while self.kills < self.options.kills:
            wait_until("more is sent", lambda: self.produced >= share * (self.kills + 1))
            name = choose.choice(NODES)
            self.cluster.kill(name)
            self.kills += 1
            if self.kafka.mock:
                self.hang_up(self.kafka.mock, choose)
            time.sleep(choose.uniform(0, 2))
            self.cluster.start_node(name, self.source)
            self.cluster.wait_settled(len(NODES))
            if self.kafka.mock:
                self.hang_up(self.kafka.mock, choose)

    def hang_up(self, mock: MockKafka, choose: random.Random) -> None:
        broker = choose.choice(mock.brokers)
        mock.set_down(broker)
        for topic in self.topics:
            partition = choose.randrange(self.options.partitions)
            mock.set_leader(topic, partition, choose.choice(mock.brokers))
        time.sleep(choose.uniform(0, 0.5))
        mock.set_up(broker)
        self.hang_ups += 1

    def await_all(self) -> None:
        """Gives up once nothing has come back for a long time."""
        while (before := self.checker.received) < self.options.events and not self.checker.faults:
            try:
                wait_until("more comes back", lambda: self.checker.received > before)
            except TimeoutError:
                return

    def features(self) -> dict[str, int]:
        users = list(self.sent)
        found: dict[str, int] = {}
        for start in range(0, len(users), 1000):
            asked = {"users": users[start : start + 1000], "features": ["orders"]}
            reply = self.cluster.call("POST", "/v1/features", asked)["users"]
            found |= {user: own.get("orders") for user, own in reply.items()}
        return found

    def run(self) -> dict[str, object]:
        self.start()
        started = time.monotonic()
        with ThreadPoolExecutor() as threads:
            receiving = threads.submit(self.receive)
            try:
                for work in [threads.submit(self.send), threads.submit(self.disturb)]:
                    work.result()
                self.await_all()
            finally:
                self.is_over.set()
            receiving.result()
        return {
            "events": self.options.events,
            "in_topic": self.cluster.published("orders"),
            "came_back": self.checker.received,
            "repeats_with_the_same_id": self.checker.repeats,
            "nodes_killed": self.kills,
            "hang_ups": self.hang_ups,
            "seconds": round(time.monotonic() - started, 1),
            "faults": self.checker.finish(self.sent, self.features()),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roost", help="the binary")
    parser.add_argument("--brokers", help="HOST:PORT of a real cluster, in place of the mock")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--rate", type=int, default=8_000, help="events a second")
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--partitions", type=int, default=24)
    parser.add_argument("--slots", default="256")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kafka = Kafka(options.brokers, mock_brokers=3)
    with running_cluster(options.roost, {"cluster.slots": options.slots}, True) as cluster:
        report = Trip(options, kafka, cluster).run()
        print(json.dumps(report))
        if report["faults"]:
            sys.exit(cluster.logs())


if __name__ == "__main__":
    main()
