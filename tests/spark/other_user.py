"""For spark-submit: other_user.py MOUNT... Prints how a small job ends on each, and over quota."""

import json
import sys

from pyspark import SparkConf, SparkContext


def outcome(mount, quota):
    settings = {"spark.shufflefs.mount": mount, "spark.shufflefs.quota": quota}
    try:
        with SparkContext(conf=SparkConf().setAll(settings.items())) as spark:
            pairs = spark.parallelize(range(100_000), 2).map(lambda number: (number, number))
            return pairs.partitionBy(3).count()
    except Exception as failure:
        return str(failure)


outcomes = [outcome(mount, "1G") for mount in sys.argv[1:]]
print(json.dumps([*outcomes, outcome(sys.argv[-1], "100K")]))
