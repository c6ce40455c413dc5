"""A small personalised shop to run behind Roost.

python3 app.py                  # listens on 127.0.0.1:3000, or on host:port or unix:PATH
roost up --app 127.0.0.1:3000 --tasks examples/tasks
"""

import json
import re
import select
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import NamedTuple
from urllib.parse import unquote

from pymemcache.client.base import Client
from pymemcache.exceptions import MemcacheError

COUNT = "app-count"
RECENT_ITEMS = 5
MAX_ITEM_CHARS = 100
MAX_IDLE_PER_SOCKET = 64
TIMEOUT_SECONDS = 2
USER_ID = re.compile(r"[!-z|~]{1,128}")  # printable ASCII without braces


class UserStore:
    """One user's keys."""

    def __init__(self, client: Client, user: str) -> None:
        self.client = client
        self.user = user

    def key(self, name: str) -> str:
        return f"{{{self.user}}}:{name}"

    def get(self, name: str, default: str) -> str:
        """Only a miss gives the default. A SERVER_ERROR raises, so leave `ignore_exc` off."""
        value: bytes | None = self.client.get(self.key(name))
        return default if value is None else value.decode()

    def set(self, name: str, value: str) -> None:
        """Roost holds the HTTP response until the write is safe, so noreply loses nothing."""
        self.client.set(self.key(name), value.encode(), noreply=True)

    def delete(self, name: str) -> None:
        self.client.delete(self.key(name), noreply=True)

    def add_one(self, name: str) -> int:
        number = int(self.get(name, "0")) + 1
        self.set(name, str(number))
        return number


class Pool:
    """Idle connections, by the path of the node's socket."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: dict[str, list[Client]] = {}

    def take(self, path: str) -> Client:
        with self.lock:
            while self.idle.get(path):
                client = self.idle[path].pop()
                # An idle connection has nothing to read, unless its node has gone away.
                readable = select.poll()
                readable.register(client.sock, select.POLLIN)
                if not readable.poll(0):
                    return client
                client.close()
        return Client(f"unix:{path}", connect_timeout=TIMEOUT_SECONDS, timeout=TIMEOUT_SECONDS)

    @contextmanager
    def borrow(self, path: str) -> Iterator[Client]:
        client = self.take(path)
        try:
            yield client
        except BaseException:
            # A reply may still be on its way, and the next user would read it.
            client.close()
            raise
        with self.lock:
            idle = self.idle.setdefault(path, [])
            if len(idle) < MAX_IDLE_PER_SOCKET:
                idle.append(client)
            else:
                client.close()


class Reply(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: str


def plain(status: HTTPStatus, message: str) -> Reply:
    return Reply(status, "text/plain; charset=utf-8", f"{message}\n")


def page(body: str) -> Reply:
    html = f"<!doctype html>\n<title>Shop</title>\n{body}\n"
    return Reply(HTTPStatus.OK, "text/html; charset=utf-8", html)


def home(store: UserStore) -> Reply:
    clicks = store.get("f:clicks_10m", "0")
    recent = json.loads(store.get("recent", "[]"))
    visits = store.add_one("visits")
    items = "".join(f"<li>{escape(name)}</li>" for name in recent)
    return page(
        f"<h1>Hello, {escape(store.user)}</h1>\n<p>Visits: {visits}</p>\n"
        f"<p>Ad clicks in the last 10 minutes: {escape(clicks)}</p>\n"
        f"<h2>Recently viewed</h2>\n<ul>{items}</ul>\n"
        '<p>See the <a href="/items/boots">boots</a> or the <a href="/items/hat">hat</a>.</p>'
    )


def item(name: str, store: UserStore) -> Reply:
    others = [other for other in json.loads(store.get("recent", "[]")) if other != name]
    store.set("recent", json.dumps([name, *others][:RECENT_ITEMS]))
    return page(f'<h1>{escape(name)}</h1>\n<p><a href="/">Back to the shop</a></p>')


def count(method: str, store: UserStore) -> Reply:
    if method == "POST":
        number = store.add_one(COUNT)
    elif method == "DELETE":
        store.delete(COUNT)
        number = 0
    else:
        number = int(store.get(COUNT, "0"))
    body = json.dumps({"user": store.user, "count": number}, separators=(",", ":"))
    return Reply(HTTPStatus.OK, "application/json", body)


def find_route(method: str, path: str) -> Callable[[UserStore], Reply] | None:
    if path == "/count":
        return partial(count, method)
    if method == "GET" and path == "/":
        return home
    if method == "GET" and path.startswith("/items/"):
        name = unquote(path.removeprefix("/items/"))
        if 1 <= len(name) <= MAX_ITEM_CHARS:
            return partial(item, name)
    return None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # Head and body go in one write, which Nagle's algorithm does not delay.
    pool = Pool()

    def answer(self) -> Reply:
        user, path = self.headers["x-roost-user"], self.headers["x-roost-socket"]
        if user is None or path is None:
            advice = "x-roost-user or x-roost-socket is missing: reach this app through Roost"
            return plain(HTTPStatus.BAD_REQUEST, advice)
        if not USER_ID.fullmatch(user):
            return plain(HTTPStatus.BAD_REQUEST, "x-roost-user is not a user id")
        route = find_route(self.command, self.path.partition("?")[0])
        if route is None:
            return plain(HTTPStatus.NOT_FOUND, "no such page")
        try:
            # http.server reads headers as Latin-1.
            with self.pool.borrow(path.encode("latin-1").decode()) as client:
                return route(UserStore(client, user))
        except (MemcacheError, OSError, ValueError) as error:
            print(f"the store failed: {type(error).__name__}", file=sys.stderr)
            return plain(HTTPStatus.SERVICE_UNAVAILABLE, "the store is unavailable")

    def respond(self) -> None:
        reply = self.answer()
        body = reply.body.encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        # No route reads a body, and one left unread would pass for the next request.
        if self.headers.get("Content-Length", "0") != "0" or "Transfer-Encoding" in self.headers:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, format: str, *args: object) -> None:
        """Keeps no access log."""


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024


def listen(address: str) -> tuple[Server, str]:
    if address.startswith("unix:"):
        path = address.removeprefix("unix:")
        # An earlier run leaves its socket behind.
        with socket.socket(socket.AF_UNIX) as probe:
            if Path(path).is_socket() and probe.connect_ex(path) != 0:
                Path(path).unlink()
        Server.address_family = socket.AF_UNIX
        return Server(path, Handler), address  # type: ignore[arg-type]
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal():
        raise ValueError("expected host:port or unix:PATH")
    Server.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = Server((host.strip("[]"), int(port)), Handler)
    return server, f"{host}:{server.server_address[1]}"


def main() -> None:
    address = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:3000"
    try:
        server, bound = listen(address)
    except (OSError, OverflowError, ValueError) as error:
        sys.exit(f"cannot listen on {address}: {error}")
    print(f"listening on {bound}", flush=True)
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()


if __name__ == "__main__":
    main()
