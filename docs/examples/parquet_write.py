"""usage: parquet_write.py SHUFFLE_DIR UnicodeData.txt

Shuffles Unicode's characters by category, as a Parquet file for each map and partition.
"""

import sys
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
from shuffles import attempt, declare, partition_of

MAPS, PARTITIONS = 4, 32

shuffle = Path(sys.argv[1])
characters = pyarrow.csv.read_csv(
    sys.argv[2],
    pyarrow.csv.ReadOptions(autogenerate_column_names=True),
    pyarrow.csv.ParseOptions(delimiter=";"),
    pyarrow.csv.ConvertOptions(include_columns=["f0", "f1", "f2"], column_types={"f0": "string"}),
).rename_columns(["code", "name", "category"])

declare(shuffle, MAPS, PARTITIONS)
for map_number in range(MAPS):
    share = characters[map_number::MAPS]
    homes = [partition_of(category, PARTITIONS) for category in share["category"].to_pylist()]
    with attempt(shuffle, map_number) as folder:
        for partition in set(homes):
            block = share.filter([home == partition for home in homes])
            pyarrow.parquet.write_table(block, folder / f"{partition}.parquet")
