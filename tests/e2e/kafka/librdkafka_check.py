"""Takes Roost's binary and the name of a check. It needs bench/kafka on its path."""

import contextlib
import json
import socket
import ssl
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

from round_trip import Checker

from cluster import Cluster, Kafka, produce, running_cluster, wait_until

SETTINGS = {"cluster.slots": "16", "cluster.lease": "10s"}


def events(cluster: Cluster, topic: str) -> list[dict]:
    return [json.loads(line) for line in cluster.text("GET", f"/v1/events/{topic}").splitlines()]


def terminate_tls(folder: Path, broker: str) -> int:
    """Returns a port that leads to the broker, for clients that show its own certificate."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kafka"
    names = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    command = f"openssl {request} {names} -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "cert.pem")
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    listener, (host, port) = socket.create_server(("127.0.0.1", 0)), broker.split(":")

    def relay(client: socket.socket) -> None:
        """A broker answers one request at a time, so one thread can serve both ways."""
        with contextlib.suppress(OSError):
            ends = [
                tls.wrap_socket(client, server_side=True),
                socket.create_connection((host, port)),
            ]
            readers = [end.makefile("rb") for end in ends]
            while True:
                for reader, end in zip(readers, reversed(ends), strict=True):
                    if not (size := reader.read(4)):
                        return
                    end.sendall(size + reader.read(int.from_bytes(size)))

    def accept() -> None:
        while True:
            threading.Thread(target=relay, args=[listener.accept()[0]], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return listener.getsockname()[1]


def compressions(roost: str) -> None:
    kafka, kinds = Kafka(None, mock_brokers=1), ["none", "gzip", "snappy", "lz4", "zstd"]
    kafka.create_topic("in", 1)
    for kind in kinds:
        producer = kafka.producer(kind)
        for n in range(50):
            value = json.dumps({"kind": kind, "n": n, "pad": "x" * 100})
            producer.produce("in", value, "ann", timestamp=n + 1)
        assert producer.flush(60) == 0
    with running_cluster(roost, SETTINGS, is_synced=False) as cluster:
        port = terminate_tls(cluster.folder, kafka.addresses)
        kafka.mock.advertise(1, "127.0.0.1", port)
        source = f"t=kafkas://127.0.0.1:{port}/in"
        cluster.start_node("untrusting", source)
        wait_until("the certificate is refused", lambda: "certificate" in cluster.logs())
        cluster.processes["untrusting"].terminate()
        cert, key = str(cluster.folder / "cert.pem"), str(cluster.folder / "key.pem")
        cluster.settings |= {"kafka.ca_file": cert, "kafka.cert_file": cert, "kafka.key_file": key}
        cluster.start_node("a", source)
        wait_until("all are in", lambda: cluster.published("t") >= 250)
        found = [(it["kind"], it["n"], it["ts"]) for it in events(cluster, "t")]
        assert found == [(kind, n, n + 1) for kind in kinds for n in range(50)], found


def dropped(roost: str) -> None:
    kafka = Kafka(None, mock_brokers=1)
    source, producer = "t=" + kafka.create_topic("in", 1), kafka.producer("none")

    def send(numbers: range) -> None:
        for n in numbers:
            produce(producer, "in", "ann", json.dumps({"n": n, "pad": "x" * 900_000 * (n < 10)}))
            assert producer.flush(60) == 0

    with running_cluster(roost, SETTINGS, is_synced=False) as cluster:
        cluster.start_node("a", source)
        send(range(1))
        wait_until("the first is in", lambda: cluster.published("t") == 1)
        cluster.processes["a"].terminate()
        cluster.processes["a"].wait()
        # The broker keeps five of these.
        send(range(1, 11))
        flags = ["--name", "a", "--source", source, "--admin", "127.0.0.1:0"]
        metrics = f"http://{cluster.start('a', ['node', *flags])['admin']}/metrics"
        wait_until("the rest is in", lambda: cluster.published("t") == 7)
        [note] = events(cluster, "set-aside")
        assert note["detail"] == "at partition 0, offsets 1 to 4", note
        assert "Kafka dropped them" in note["reason"] and "Kafka dropped them" in cluster.logs()
        counter = 'roost_source_dropped_total{node="a",topic="t",source="in"} 4'
        wait_until("they are counted", lambda: counter in urlopen(metrics).read().decode())


def leaderless(roost: str) -> None:
    kafka = Kafka(None, mock_brokers=1)
    source, producer = "t=" + kafka.create_topic("in", 2), kafka.producer("none")
    with running_cluster(roost, SETTINGS, is_synced=False) as cluster:
        cluster.start_node("a", source)
        producer.produce("in", "{}", partition=0)
        wait_until("the first is in", lambda: producer.flush(60) or cluster.published("t") == 1)
        cluster.processes["a"].terminate()
        cluster.processes["a"].wait()
        for partition in (0, 1):
            producer.produce("in", "{}", partition=partition)
        assert producer.flush(60) == 0
        kafka.mock.set_leader("in", 1, -1)
        cluster.start_node("a", source)
        wait_until("the other partition is read", lambda: cluster.published("t") == 2)
        wait_until("the cause is logged", lambda: "partition 1 has no leader" in cluster.logs())
        kafka.mock.set_leader("in", 1, 1)
        wait_until("all are in", lambda: cluster.published("t") == 3)


def planted(_roost: str) -> None:
    first, second = ("ann", "ann", 0, "a"), ("ann", "ann", 1, "b")
    cases = [
        ([first, second, first], 2, []),
        ([first], 2, ["lost"]),
        ([first, second], 3, ["wrong features"]),
        ([second, first, second], 2, ["out of order"]),
        ([first, second, ("ann", "ann", 1, "c")], 2, ["came back under two ids"]),
        ([first, ("bob", "ann", 1, "b")], 2, ["keyed by another than its user"]),
    ]
    for messages, feature, faults in cases:
        checker = Checker()
        for message in messages:
            checker.receive(*message)
        assert list(checker.finish(Counter(ann=2), {"ann": feature})) == faults, faults


checks = {check.__name__: check for check in (compressions, dropped, leaderless, planted)}
checks[sys.argv[2]](sys.argv[1])
