"""Makes Parquet files with DuckDB, or counts the rows of a training set that differ from SQL's."""

import json
import os
import sys

import duckdb

MAKE = """
COPY (SELECT 'u' || (hash(n) % 7 * (hash(n + 1) % 7)) AS user,
             make_timestamp_ns(1700000000000000000 + n * 30000000000 + 400) AS ts,
             (hash(n + 2) % 9000 / 100)::DECIMAL(9, 2) AS price,
             {'name': 'item-' || hash(n + 3) % 11} AS item
      FROM range(5000) AS t(n))
TO 'views.parquet' (COMPRESSION zstd, ROW_GROUP_SIZE 2048);
COPY (SELECT user, ts::TIMESTAMP AS ts, ts::DATE AS day, price > 50 AS label,
             row_number() OVER (ORDER BY hash(ts)) AS n
      FROM 'views.parquet' WHERE hash(ts) % 10 = 0 ORDER BY n)
TO 'rows.parquet' (COMPRESSION gzip);
CREATE TABLE types AS SELECT
    TIMESTAMPTZ '2023-11-14 23:13:20.123456+01' AS ts, TIMESTAMP_S '1969-12-31 23:59:59' AS old,
    'infinity'::TIMESTAMP AS never, DATE '2024-02-29' AS day, TIME '09:00:00.5' AS time,
    -0.05::DECIMAL(4, 2) AS small, 123456789012345678901234567890::DECIMAL(38, 0) AS long,
    18446744073709551615::UBIGINT AS big, 0.1::FLOAT AS float, 'NaN'::DOUBLE AS nan,
    '\\xFF\\x00'::BLOB AS bytes, '00000000-0000-0000-0000-00000000000a'::UUID AS uuid,
    '{"a": [1]}'::JSON AS json, INTERVAL '1 month 2 days 3 ms' AS span, 'é"' AS text,
    [[1, NULL], [], NULL] AS lists, [{'a': 1, 'b': ['x']}, NULL] AS structs,
    MAP {1: 'one', 2: NULL} AS map;
COPY (SELECT '{ann}:tier' AS key, {'n': 1} AS value, NULL::TIMESTAMP AS expires_at)
TO 'keys.parquet';
COPY types TO 'none.parquet' (COMPRESSION uncompressed);
COPY types TO 'snappy.parquet' (COMPRESSION snappy, PARQUET_VERSION v2);
COPY types TO 'lz4.parquet' (COMPRESSION lz4);
"""

EXPECTED = """
SELECT r.*,
       nullif(count(*) FILTER (v.ms + 3600000 >= epoch_ms(r.ts)), 0) AS views_1h,
       sum(v.price) FILTER (v.ms + 86400000 >= epoch_ms(r.ts))::DOUBLE AS spend_1d,
       (list(v.item.name ORDER BY v.ms) FILTER (v.ms IS NOT NULL))[-3:] AS last_items
FROM 'rows.parquet' AS r
LEFT JOIN (SELECT * EXCLUDE (ts), epoch_ns(ts) // 1000000 AS ms FROM 'views.parquet') AS v
  ON v.user = r.user AND v.ms < epoch_ms(r.ts)
GROUP BY ALL ORDER BY r.n
"""


def rows(query: str) -> list[tuple[object, ...]]:
    result = duckdb.sql(f"SELECT * REPLACE (round(spend_1d, 6) AS spend_1d) FROM ({query})")
    return [(result.columns, result.types), *result.fetchall()]


os.chdir(sys.argv[1])
if len(sys.argv) == 2:
    duckdb.execute(MAKE)
else:
    expected = rows(EXPECTED)
    pairs = [zip(rows(f"FROM '{name}'"), expected, strict=True) for name in sys.argv[2:]]
    print(json.dumps([sum(own != right for own, right in all) for all in pairs]))
