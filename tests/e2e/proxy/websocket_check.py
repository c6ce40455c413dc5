"""Serves WebSockets at the first argument, and calls them by way of the second."""

import json
import sys
import threading

from websockets.sync.client import connect
from websockets.sync.server import ServerConnection, serve


def greet_and_echo(socket: ServerConnection) -> None:
    socket.send(
        json.dumps({name.lower(): value for name, value in socket.request.headers.raw_items()})
    )
    for message in socket:
        socket.send(message)


host, port = sys.argv[1].split(":")
with serve(greet_and_echo, host, int(port)) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    claims = {
        "X-Forwarded-For": "192.0.2.7",
        "X-Forwarded-Host": "other.example",
        "Forwarded": "for=192.0.2.7",
    }
    with connect(
        f"ws://{sys.argv[2]}/chat", additional_headers=claims, proxy=None, compression=None
    ) as client:
        print(client.recv(timeout=60))
        for message in ["héllo", bytes(range(256)) * 2000]:
            client.send(message)
            assert client.recv(timeout=60) == message
    assert client.close_code == 1000
