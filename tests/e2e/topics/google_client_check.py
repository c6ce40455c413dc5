"""Drives Roost with google-cloud-pubsub. The argument is the admin address."""

import sys
from collections.abc import Callable

from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import pubsub_v1
from google.pubsub_v1.types import ReceivedMessage

CONNECTION = {
    "transport": "rest",
    "credentials": AnonymousCredentials(),
    "client_options": {"api_endpoint": f"http://{sys.argv[1]}"},
}
# With retries, ordering makes the client wait 2^32 s, which a Python socket takes for none.
ORDERED = pubsub_v1.types.PublisherOptions(enable_message_ordering=True, retry=None)
publisher = pubsub_v1.PublisherClient(publisher_options=ORDERED, **CONNECTION)
subscriber = pubsub_v1.SubscriberClient(**CONNECTION)
topic = publisher.topic_path("shop", "orders")
billing = subscriber.subscription_path("shop", "billing")
snapshot = subscriber.snapshot_path("shop", "halfway")


def fails(error: type[Exception], call: Callable[[], object]) -> Exception:
    try:
        call()
    except error as raised:
        return raised
    raise AssertionError(f"no {error.__name__}")


def pull(count: int) -> list[ReceivedMessage]:
    return list(subscriber.pull(subscription=billing, max_messages=count).received_messages)


def numbers(held: list[ReceivedMessage]) -> list[int]:
    return [int(received.message.attributes["n"]) for received in held]


def acknowledge(held: list[ReceivedMessage]) -> None:
    subscriber.acknowledge(subscription=billing, ack_ids=[received.ack_id for received in held])


def check_resources() -> None:
    week = {"seconds": 7 * 24 * 3600}
    created = publisher.create_topic(request={"name": topic, "message_retention_duration": week})
    assert created.message_retention_duration.days == 7
    fails(exceptions.Conflict, lambda: publisher.create_topic(name=topic))
    listed = publisher.list_topics(request={"project": "projects/shop", "page_size": 1})
    assert created in list(listed)

    subscriber.create_subscription(
        request={
            "name": billing,
            "topic": topic,
            "enable_message_ordering": True,
            "enable_exactly_once_delivery": True,
            "filter": "attributes:n",
        }
    )
    change = {"name": billing, "ack_deadline_seconds": 600}
    subscriber.update_subscription(
        subscription=change, update_mask={"paths": ["ack_deadline_seconds"]}
    )
    assert subscriber.get_subscription(subscription=billing).ack_deadline_seconds == 600
    assert list(publisher.list_topic_subscriptions(topic=topic)) == [billing]
    fails(
        exceptions.MethodNotImplemented,
        lambda: publisher.get_iam_policy(request={"resource": topic}),
    )


def check_messages() -> None:
    futures = [publisher.publish(topic, b"\xff%d" % n, "ann", n=str(n)) for n in range(250)]
    ids = [future.result() for future in futures]
    publisher.publish(topic, b"filtered out", "ann").result()

    first = pull(100)
    assert numbers(first) == list(range(100))
    assert [received.message.message_id for received in first] == ids[:100]
    assert (first[7].message.data, first[7].message.ordering_key) == (b"\xff7", "ann")
    acknowledge(first)
    subscriber.create_snapshot(name=snapshot, subscription=billing)

    given_back = pull(1000)
    subscriber.modify_ack_deadline(
        subscription=billing, ack_ids=[it.ack_id for it in given_back], ack_deadline_seconds=0
    )
    rest = pull(1000)
    assert numbers(rest) == list(range(100, 250))
    refusal = fails(exceptions.BadRequest, lambda: acknowledge(given_back))
    assert "EXACTLY_ONCE_ACKID_FAILURE" in str(refusal)
    acknowledge(rest)

    subscriber.seek(request={"subscription": billing, "snapshot": snapshot})
    assert numbers(pull(1000)) == list(range(100, 250))
    subscriber.seek(request={"subscription": billing, "time": first[0].message.publish_time})
    assert numbers(pull(1000)) == list(range(250))


def check_deletion() -> None:
    assert [it.name for it in subscriber.list_snapshots(project="projects/shop")] == [snapshot]
    subscriber.delete_snapshot(snapshot=snapshot)
    subscriber.delete_subscription(subscription=billing)
    publisher.delete_topic(topic=topic)
    fails(exceptions.NotFound, lambda: publisher.get_topic(topic=topic))
    fails(exceptions.NotFound, publisher.publish(topic, b"too late").result)


check_resources()
check_messages()
check_deletion()
print("checked")
