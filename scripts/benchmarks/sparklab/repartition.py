"""The timed job, for spark-submit: repartition.py MAPS PARTITIONS BYTES SEED."""

import json
import sys
import time
from typing import Any

from pyspark.sql import Observation, SparkSession
from pyspark.sql.functions import expr

COLUMNS = 11
ROW_BYTES = 4 + 8 + 8 * COLUMNS  # as Spark serializes it: length, null bits, fields
DIGEST = "bit_xor(" + " ^ ".join(f"c{column}" for column in range(COLUMNS)) + ")"


def random_rows(spark: Any, maps: int, size: int, seed: int) -> Any:
    columns = [f"xxhash64(id, {seed}, {column}) as c{column}" for column in range(COLUMNS)]
    return spark.range(0, size // ROW_BYTES, 1, maps).selectExpr(*columns)


def consume(rows: Any) -> Any:
    """Reads every row in one job, and returns their count and digest."""
    seen = Observation()
    observed = rows.observe(seen, expr("count(*) as rows"), expr(f"{DIGEST} as digest"))
    observed.write.format("noop").mode("overwrite").save()
    return seen.get


def main(maps: int, partitions: int, size: int, seed: int) -> None:
    spark = SparkSession.builder.getOrCreate()
    spark.sparkContext.setLogLevel("WARN")
    # A small run first, to load classes and generate code.
    consume(random_rows(spark, 16, 16 << 20, seed).repartition(16, "c0"))

    rows = random_rows(spark, maps, size, seed)
    start = time.perf_counter()
    result = consume(rows.repartition(partitions, "c0"))
    seconds = time.perf_counter() - start

    if result != consume(random_rows(spark, 2, size, seed)):
        sys.exit("the rows changed in the shuffle")
    print(json.dumps({"seconds": seconds}))
    spark.stop()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
