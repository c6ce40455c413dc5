"""Sets the rate of a Kafka source beside that of batched /v1/events with ids.

Both get the same events in turn, each on a new cluster of one node, as in `roost bench publish`.
Kafka's are produced first, and are timed from the first that reach the topic. It exits with 1 if
the median ratio is under the target.
"""

import argparse
import json
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from cluster import TIMEOUT_SECONDS, Cluster, Kafka, produce, running_cluster, wait_until

TARGET = 0.8
USERS, BATCH, CONNECTIONS = 100_000, 1000, 4


def events_of(count: int) -> list[tuple[str, str]]:
    choose, events = random.Random(0), []
    for number in range(count):
        user, item = f"u{choose.randrange(USERS):06}", choose.randrange(1_000_000)
        fields = {"user": user, "id": f"e{number:08}", "kind": "view", "item": item}
        event = fields | {"page": "/shop/shoes/running", "price": 59.95}
        events.append((user, json.dumps(event, separators=(",", ":"))))
    return events


def rate_by_http(cluster: Cluster, events: list[tuple[str, str]]) -> float:
    lines = [line for _, line in events]
    bodies = ["\n".join(lines[start : start + BATCH]) for start in range(0, len(lines), BATCH)]
    cluster.start_node("a")
    cluster.wait_settled(1)
    started = time.monotonic()
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(lambda body: cluster.text("POST", "/v1/events/views", body), bodies))
    return len(events) / (time.monotonic() - started)


def rate_from_kafka(cluster: Cluster, url: str, count: int) -> float:
    cluster.start_node("a", f"views={url}")
    wait_until("the first events are in", lambda: cluster.published("views") > 0)
    started, early = time.monotonic(), cluster.published("views")
    wait_until("all are in", lambda: cluster.published("views") >= count)
    return (count - early) / (time.monotonic() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roost", help="the binary")
    parser.add_argument("--brokers", help="HOST:PORT of a real cluster, in place of the mock")
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--partitions", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    kafka, events = Kafka(options.brokers, mock_brokers=3), events_of(options.events)
    topic = f"views-{random.getrandbits(32):x}"
    url, producer = kafka.create_topic(topic, options.partitions), kafka.producer("lz4")
    for user, line in events:
        produce(producer, topic, user, line)
    if producer.flush(TIMEOUT_SECONDS):
        raise TimeoutError("Kafka did not take all events")

    by_http, from_kafka = [], []
    for _ in range(options.rounds):
        with running_cluster(options.roost, {}, is_synced=False) as cluster:
            by_http.append(rate_by_http(cluster, events))
        with running_cluster(options.roost, {}, is_synced=False) as cluster:
            from_kafka.append(rate_from_kafka(cluster, url, len(events)))
            stored = cluster.redis_bytes()
    ratios = sorted(ours / theirs for ours, theirs in zip(from_kafka, by_http, strict=True))
    report = {
        "http_per_second": round(statistics.median(by_http)),
        "kafka_per_second": round(statistics.median(from_kafka)),
        "ratio": round(statistics.median(ratios), 2),
        "redis_bytes_per_event": stored // len(events),
        "rounds": [round(ratio, 2) for ratio in ratios],
    }
    print(json.dumps(report))
    sys.exit(statistics.median(ratios) < TARGET)


if __name__ == "__main__":
    main()
