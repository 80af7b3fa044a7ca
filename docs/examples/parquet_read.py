"""usage: parquet_read.py duckdb|polars SHUFFLE_DIR

Prints how many characters each category has, one partition at a time.
"""

import sys
from collections.abc import Iterable
from pathlib import Path


def with_duckdb(pattern: str) -> Iterable[tuple[str, int]]:
    import duckdb

    query = "SELECT category, count(*) FROM read_parquet(?) GROUP BY category"
    return list(duckdb.execute(query, [pattern]).fetchall())


def with_polars(pattern: str) -> Iterable[tuple[str, int]]:
    import polars

    return list(polars.scan_parquet(pattern).group_by("category").len().collect().rows())


count = {"duckdb": with_duckdb, "polars": with_polars}[sys.argv[1]]
for partition in sorted(Path(sys.argv[2], ".by-partition").iterdir()):
    # Both fail on a pattern that matches nothing. An empty folder really is an empty partition:
    # that of an incomplete shuffle lists a file that refuses to open.
    if any(partition.iterdir()):
        for category, characters in count(f"{partition}/*"):
            print(category, characters)
