"""For spark-submit: word_count.py MOUNT. Prints the counts, and the mount as the job left it."""

import json
import sys
from pathlib import Path

from pyspark import SparkContext

with SparkContext() as spark:
    words = spark.parallelize(range(3000), 4).map(lambda number: (f"word{number % 7}", 1))
    counted = words.reduceByKey(lambda a, b: a + b, 3)
    counts = dict(counted.collect())
    (shuffle,) = Path(sys.argv[1]).glob("*/shuffle-0")
    print(json.dumps({"counts": counts, "shuffle": json.loads((shuffle / ".status").read_text())}))
