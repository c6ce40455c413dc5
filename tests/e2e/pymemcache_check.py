"""Drives a node with pymemcache as it comes: pymemcache_check.py SOCKET KEY_PREFIX..."""

import sys

from pymemcache import serde
from pymemcache.client.base import Client


def check(client: Client, prefix: str) -> None:
    text, number, absent = (prefix + name for name in ("text", "number", "absent"))
    client.set(text, b"b")
    client.append(text, b"c")
    client.prepend(text, b"a")
    assert client.get(text) == b"abc"
    assert not client.add(text, b"x", noreply=False)
    assert not client.replace(absent, b"x", noreply=False)

    _, token = client.gets(text)
    assert client.cas(text, {"pickled": [1.5]}, token)
    assert not client.cas(text, b"stale", token)
    assert client.cas(absent, b"x", token) is None

    client.set_many({number: 40})
    assert client.incr(number, 5) == 45
    assert client.decr(number, 3) == 42
    assert client.touch(number, 100, noreply=False)
    assert client.get_many([text, absent, number]) == {text: {"pickled": [1.5]}, number: 42}
    client.delete_many([text, number])
    assert client.get_many([text, number]) == {}


def main() -> None:
    socket, *prefixes = sys.argv[1:]
    client = Client(f"unix:{socket}", serde=serde.pickle_serde)
    for prefix in prefixes:
        check(client, prefix)
    assert client.stats()[b"curr_items"] == 0
    assert client.stats("settings")[b"item_size_max"] == 1 << 20
    assert client.version().count(b".") == 2
    assert client.flush_all(noreply=False)
    print(f"checked {len(prefixes)} prefixes")


if __name__ == "__main__":
    main()
