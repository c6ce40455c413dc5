"""Prints the rows of a query over a folder of Parquet files, as JSON."""

import json
import sys

import duckdb

folder, query = sys.argv[1:]
duckdb.read_parquet(f"{folder}/*.parquet").create_view("files")
print(json.dumps(duckdb.sql(query).fetchall()))
