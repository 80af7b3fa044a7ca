"""usage: shufflefs map SHUFFLE_DIR MAP -- python3 parquet_write.py FILE

Partitions the characters in FILE, which is some of UnicodeData.txt, by their category.
"""

import os
import sys

import duckdb

characters = duckdb.read_csv(sys.argv[1], sep=";", header=False, names=["code", "name", "category"])
with_homes = characters.select("code::TEXT AS code, name, category, hash(category) % 32 AS p")
with_homes.write_parquet(os.environ["SHUFFLEFS_ATTEMPT"], partition_by=["p"])
