"""Learns from the Parquet files in the working folder.

Usage: learn.py label | train | judge
"""

import json
import os
import sys
import time
from glob import glob
from http.client import HTTPConnection
from typing import Any

import duckdb
import lightgbm
import pandas

INPUTS = ["site", "device", "views_1d"]
CATEGORIES = {"site": "category", "device": "category"}
TOLERANCE = 1e-9
MAX_WAIT_S = 60

# A row for each bid, with what became of it.
BIDS = """
    WITH log AS (SELECT * FROM 'files/auctions/*.parquet')
    SELECT bid.user, bid.ts, bid.event,
        (win.event ->> 'price')::DOUBLE AS price,
        (bid.event ->> 'bid') IN (SELECT event ->> 'id' FROM 'files/clicks/*.parquet') AS clicked
    FROM log AS bid
    LEFT JOIN (SELECT * FROM log WHERE (event ->> 'type') = 'win') AS win
        ON (win.event ->> 'bid') = (bid.event ->> 'bid')
    WHERE (bid.event ->> 'type') = 'bid'
"""


def ask(path: str) -> dict[str, Any]:
    connection = HTTPConnection(os.environ["ROOST_ADMIN"])
    connection.request("GET", path)
    return dict(json.load(connection.getresponse()))


def select(sql: str) -> duckdb.DuckDBPyRelation:
    rows = duckdb.sql(sql)
    assert rows is not None, "only a statement that is no query has none"
    return rows


def has_files() -> bool:
    """Each bid has an event for itself, and one for its win or its loss."""
    events = {topic["name"]: topic["published"] for topic in ask("/v1/topics")["topics"]}
    events["auctions"] = 2 * ask("/v1/bids")["requests"]["bid"]
    files = {topic: glob(f"files/{topic}/*.parquet") for topic in ["auctions", "clicks", "views"]}
    return all(
        paths and len(duckdb.read_parquet(paths)) >= events[topic] for topic, paths in files.items()
    )


def await_files() -> None:
    deadline = time.monotonic() + MAX_WAIT_S
    while not has_files():
        if time.monotonic() > deadline:
            sys.exit("the subscriptions have not written their files")
        time.sleep(0.2)


def label() -> None:
    """Only a bid that has won shows whether its user clicks."""
    await_files()
    select(f"""
        SELECT user, ts, clicked, event ->> 'site' AS site,
            (event ->> '$.log.device')::INT AS device,
            (event ->> '$.features.views_1d')::INT AS served_views
        FROM ({BIDS}) WHERE price IS NOT NULL ORDER BY event ->> 'auction'
    """).write_parquet("labels.parquet")


def train() -> None:
    rows = duckdb.read_parquet("training.parquet").df()
    if not rows["views_1d"].astype(float).equals(rows["served_views"].astype(float)):
        sys.exit("the features for training are not those that the bids saw")
    inputs = rows[INPUTS].astype({"views_1d": float, **CATEGORIES})
    settings = {
        "objective": "binary",
        "num_leaves": 6,
        "learning_rate": 0.05,
        "num_threads": 1,
        "verbose": -1,
    }
    model = lightgbm.train(settings, lightgbm.Dataset(inputs, rows["clicked"]), 100)
    model.save_model("ctr.txt")
    print(f"Trained on {len(rows)} impressions, with {rows['clicked'].sum()} clicks.")


def compare_predictions() -> None:
    rows = select(f"""
        SELECT call ->> '$.inputs.site' AS site, (call ->> '$.inputs.device')::INT AS device,
            (call ->> '$.inputs.views_1d')::DOUBLE AS views_1d,
            (call ->> 'prediction')::DOUBLE AS prediction
        FROM (SELECT event -> '$.models.ctr' AS call FROM ({BIDS})) WHERE call IS NOT NULL
    """).df()
    ours = lightgbm.Booster(model_file="ctr.txt").predict(rows[INPUTS].astype(CATEGORIES))
    difference = (pandas.Series(ours) - rows["prediction"]).abs().max()
    missing = rows[INPUTS].isna().any(axis="columns").sum()
    print(f"Predictions: {len(rows)}, of which {missing} lack an input.")
    print(f"Greatest difference from Python's: {difference:.1e}")
    if not difference <= TOLERANCE:
        sys.exit("Roost's predictions are not Python's")


def judge() -> None:
    await_files()
    compare_predictions()
    results = select(f"""
        SELECT event ->> 'campaign' AS campaign, count(*), count(price), sum(clicked::INT),
            sum(price) / 1000 / sum(clicked::INT)
        FROM ({BIDS}) WHERE campaign != 'explore' GROUP BY ALL ORDER BY ALL
    """)
    for campaign, bids, wins, clicks, cost in results.fetchall():
        print(f"{campaign}: {bids} bids, {wins} wins, {clicks} clicks at ${cost:.4f}")


if __name__ == "__main__":
    {"label": label, "train": train, "judge": judge}[sys.argv[1]]()
