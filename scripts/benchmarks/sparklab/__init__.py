"""Running Spark, alone or as a cluster, for the benchmark and for tests/spark."""
