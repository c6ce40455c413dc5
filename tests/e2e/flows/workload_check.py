"""Checks the features that `roost bench flow --only values --keep DIR` read, with DuckDB.

Usage: workload_check.py DIR. It prints a line for each feature, and exits with 1 if any is wrong.
"""

import sys
from dataclasses import dataclass

import duckdb

HOUR = 3_600_000
DAY = 24 * HOUR

EQUAL = "served = exact::JSON"
CLOSE = "abs(served::DOUBLE - exact) <= 1e-8 * (1 + exact)"


@dataclass
class Feature:
    topic: str
    aggregate: str
    # When the value that was `served` is right, given the `exact` one.
    holds: str = EQUAL
    range: int | None = None
    precision: int | None = None
    by: str = "user"


CLICK_RATE = "avg(clicked::INT)"
FEATURES = {
    "views_1h": Feature("views", "count(*)", range=HOUR),
    "views_30d": Feature("views", "count(*)", range=30 * DAY),
    "spend_7d": Feature("orders", "sum(price)", CLOSE, 7 * DAY),
    "purchases": Feature("orders", "count(*)"),
    "last_items": Feature("views", "to_json(list(item ORDER BY ts)[-10:])"),
    "categories_30d": Feature("views", "count(DISTINCT category)", range=30 * DAY),
    "last_visit": Feature("views", "max(ts)"),
    "interest": Feature(
        "views",
        f"sum(if(clicked, 5, 1) * pow(0.5, (read_at - ts) / {7 * DAY}))",
        "served::DOUBLE / exact BETWEEN 1 - 1e-8 AND pow(2, 1 / 32) + 1e-8",
    ),
    "item_click_rate": Feature("views", CLICK_RATE, CLOSE, 7 * DAY, by="item"),
    "site_click_rate": Feature("views", CLICK_RATE, CLOSE, DAY, HOUR, by="site"),
    "views_7d": Feature("views", "count(*)", EQUAL, 7 * DAY, HOUR),
    "spend_14d": Feature("orders", "sum(price)", CLOSE, 14 * DAY, DAY),
    "price_stddev": Feature("orders", "stddev_samp(price)", CLOSE),
    "price_p90_14d": Feature(
        "orders",
        "quantile_disc(price, 0.9)",
        "abs(served::DOUBLE - exact) <= 0.008 * exact",
        14 * DAY,
        DAY,
    ),
    "items_seen": Feature(
        "views", "count(DISTINCT item)", "abs(served::DOUBLE - exact) <= 2 + 0.03 * exact"
    ),
}


def compare(name: str, feature: Feature) -> tuple[int, list[tuple[object, ...]]]:
    """Returns the number of values that the events give, and the rows that are wrong or unread."""
    tile = feature.precision
    start = f"ts // {tile} * {tile} + {tile}" if tile else "ts"
    counts = f"read_at < {start} + {feature.range}" if feature.range else "true"
    query = f"""
        WITH readings AS (FROM served WHERE feature = '{name}'),
        events AS (SELECT "{feature.by}" AS entity, * FROM {feature.topic}),
        computed AS (
            SELECT entity, {feature.aggregate} AS exact
            FROM events JOIN readings USING (entity) WHERE {counts} GROUP BY entity
        )
        SELECT entity, served, exact, read_at IS NOT NULL
            AND coalesce({feature.holds}, served IS NULL AND exact IS NULL)
        FROM (SELECT DISTINCT entity FROM events)
        FULL JOIN readings USING (entity) LEFT JOIN computed USING (entity)
    """
    rows = duckdb.sql(query).fetchall()
    return sum(row[2] is not None for row in rows), [row[:3] for row in rows if not row[3]]


def main(folder: str) -> int:
    for topic in ["views", "orders"]:
        duckdb.read_json(f"{folder}/{topic}.jsonl").create(topic)
    columns = {"feature": "TEXT", "entity": "TEXT", "read_at": "BIGINT", "value": "JSON"}
    served = duckdb.read_json(f"{folder}/served.jsonl", columns=columns)
    served.select("feature, entity, read_at, value AS served").create("served")

    names = {name for (name,) in duckdb.sql("SELECT DISTINCT feature FROM served").fetchall()}
    failed = False
    for name in sorted(names - FEATURES.keys()):
        print(f"{name}: no query checks it")
        failed = True
    for name, feature in FEATURES.items():
        values, wrong = compare(name, feature)
        example = f", such as (entity, served, exact) = {wrong[0]}" if wrong else ""
        print(f"{name}: {len(wrong)} wrong of {values}{example}")
        failed |= bool(wrong) or values == 0
    return int(failed)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1]))
