"""A simulated market: visitors of a shop, and an exchange that auctions their page views.

Usage: market.py NAME AUCTIONS. The name seeds the traffic, and starts the ids of its users.
"""

import html
import json
import os
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

USERS = 400
THREADS = 4
# What the model has to find out: how each of these changes the odds of a click.
SITES = {f"site{number}.example": 0.3 * 1.35**number for number in range(8)}
DEVICES = {2: 0.6, 4: 1.6, 5: 1.0, None: 0.8}
ODDS_BY_VIEWS = [0.03, 0.06, 0.12, 0.25]
# This share of the requests comes from a site that is new each time.
NEW_SITES = 0.02


def call(connection: HTTPConnection, url: str, body: str | None = None) -> bytes:
    parts = urlsplit(url)
    connection.request("POST" if body else "GET", f"{parts.path}?{parts.query}", body)
    response = connection.getresponse()
    answer = response.read()
    if response.status >= 400:
        raise RuntimeError(f"{parts.path} answered {response.status}: {answer.decode()}")
    return answer


def visit_shop(name: str) -> dict[str, int]:
    """Publishes the users' views of the shop's items, and returns how many each has."""
    dice = random.Random(name)
    views = {f"{name}-{number}": dice.choice([0, 0, 0, 1, 2, 3]) for number in range(USERS)}
    events = [json.dumps({"user": user}) for user, count in views.items() for _ in range(count)]
    call(HTTPConnection(os.environ["ROOST_ADMIN"]), "/v1/events/views", "\n".join(events))
    return views


def hold_auction(router: HTTPConnection, auction: str, views: dict[str, int]) -> None:
    """Sells one impression at the second price, against a rival who knows nothing."""
    dice = random.Random(auction)
    user, device = dice.choice(list(views)), dice.choice(list(DEVICES))
    site = f"{auction}.example" if dice.random() < NEW_SITES else dice.choice(list(SITES))
    odds = ODDS_BY_VIEWS[views[user]] * SITES.get(site, 1) * DEVICES[device]
    rival, clicks = dice.lognormvariate(0.4, 0.5), dice.random() < odds / (1 + odds)
    request = {
        "id": auction,
        "imp": [{"id": "1", "banner": {"w": 300, "h": 250}}],
        "site": {"domain": site},
        "device": {"devicetype": device},
        "user": {"buyeruid": user},
    }
    if answer := call(router, "/openrtb2/bid", json.dumps(request)):
        bid: dict[str, Any] = json.loads(answer)["seatbid"][0]["bid"][0]
        if bid["price"] < rival:
            call(router, bid["lurl"].replace("${AUCTION_LOSS}", "102"))
            return
        call(router, bid["burl"].replace("${AUCTION_PRICE}", f"{rival:.6f}"))
        if clicks:
            call(router, html.unescape(re.findall('href="(.*?)"', bid["adm"])[0]))


def main(name: str, auctions: int) -> None:
    views = visit_shop(name)

    def hold_auctions(first: int) -> None:
        router = HTTPConnection(os.environ["ROUTER"])
        for number in range(first, auctions, THREADS):
            hold_auction(router, f"{name}-{number}", views)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(hold_auctions, range(THREADS)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
