"""The same answers as stock Spark, and true metrics, under each way of encoding and writing."""

import pytest
from harness import requests, status
from spark_jobs import all_answers, jvm_jobs, sql_answers, stages, total
from sparklab.home import on_shufflefs

KRYO = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
ENCRYPTED = {"spark.io.encryption.enabled": "true"}
SPARKS_WRITERS = {"spark.shufflefs.bufferedWriter": "false"}
SORTING = {"spark.shuffle.sort.bypassMergeThreshold": "2"}
SPILLING = {"spark.shuffle.spill.numElementsForceSpillThreshold": "700"}
EXTRA_MEMORY = {"spark.shuffle.detectCorrupt.useExtraMemory": "true"}
KEEP_SHUFFLES = {"spark.cleaner.referenceTracking": "false"}


def codec(name):
    return {"spark.io.compression.codec": name}


VARIANTS = {
    "defaults": {},
    "kryo": KRYO | {"spark.sql.shuffle.orderIndependentChecksum.enabled": "true"},
    "lzf": codec("lzf") | KRYO,
    "snappy": codec("snappy") | {"spark.shuffle.checksum.algorithm": "CRC32"},
    "zstd": codec("zstd") | KRYO | {"spark.shuffle.checksum.enabled": "false"},
    "uncompressed": {"spark.shuffle.compress": "false", "spark.shufflefs.compression": "lz4"},
    "unjoinable-codec": codec("DeflateCodec") | KRYO | SPILLING,
    "encrypted": ENCRYPTED,
    "encrypted-spills": ENCRYPTED | KRYO | SORTING | SPILLING,
    "spark-writers": SPARKS_WRITERS | KRYO,
    "spark-writers-spills": SPARKS_WRITERS | KRYO | SORTING | SPILLING,
    "spark-writers-slow-merge": (
        SPARKS_WRITERS | SORTING | SPILLING | {"spark.shuffle.unsafe.fastMergeEnabled": "false"}
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_answers_equal_stock(session, stock_answers, mount, variant):
    with session(on_shufflefs(mount.path) | KEEP_SHUFFLES | VARIANTS[variant]) as spark:
        assert all_answers(spark) == stock_answers
        ran = stages(spark)
        assert total(ran, "shuffleWriteBytes") == status(mount.path)["bytes"] > 0
        assert status(mount.path)["attempts"] == 0
        if SPILLING.items() <= VARIANTS[variant].items():
            assert total(ran, "diskBytesSpilled") > 0
    assert "EBADMSG" not in mount.errors()


@pytest.mark.parametrize("settings", [{}, KRYO], ids=["java", "kryo"])
def test_metrics_and_reused_objects_equal_stock(session, mount, settings):
    """Without compression even the bytes are the same."""
    names = ["shuffleWriteBytes", "shuffleWriteRecords", "shuffleLocalBytesRead"]
    names += ["shuffleReadRecords", "shuffleLocalBlocksFetched", "shuffleRemoteBlocksFetched"]

    def measure(more):
        with session(settings | {"spark.shuffle.compress": "false"} | more) as spark:
            jobs = jvm_jobs(spark)
            jobs.answer(jobs.spread(jobs.items(spark._jsc, 5, 2000), 7))
            sql_answers(spark)
            reused = jobs.answerWithReuse(spark._jsc)
            ran = stages(spark)
        assert total(ran, "shuffleWriteTime") > 0
        return reused, sorted([stage[name] for name in names] for stage in ran)

    assert measure(on_shufflefs(mount.path)) == measure({})


@pytest.mark.parametrize("settings", [{}, KRYO], ids=["java", "kryo"])
def test_a_map_larger_than_its_memory(session, mount, settings):
    memory = 6 << 20
    scarce = {"spark.testing.memory": str(memory), "spark.testing.reservedMemory": "0"}
    strict = {"spark.unsafe.exceptionOnMemoryLeak": "true"}
    with session(on_shufflefs(mount.path) | settings | scarce | strict) as spark:
        jobs = jvm_jobs(spark)
        items = jobs.items(spark._jsc, 2, 400_000)
        shuffled = jobs.spread(items, 100)
        assert jobs.answer(shuffled) == jobs.answer(items)
        maps = stages(spark)[0]
        assert maps["shuffleWriteBytes"] > 3 * memory
        assert 0 < maps["peakExecutionMemory"] < 2 * memory


@pytest.mark.parametrize("settings", [{}, KRYO], ids=["split", "joined"])
def test_more_scattered_maps_than_a_name_can_list(session, mount, settings):
    with session(on_shufflefs(mount.path) | settings) as spark:
        jobs = jvm_jobs(spark)
        items = jobs.items(spark._jsc, 500, 1)
        assert jobs.answer(jobs.spread(items, 2)) == jobs.answer(items)


def test_maps_with_empty_blocks_do_not_split_a_reducers_view(session, mount):
    with session(on_shufflefs(mount.path) | KRYO) as spark:
        jobs = jvm_jobs(spark)
        items = jobs.items(spark._jsc, 500, 3)
        shuffled = jobs.spread(items, 4)
        jobs.runMaps(shuffled)
        before = requests(mount, "open")
        assert jobs.answer(shuffled) == jobs.answer(items)
        assert requests(mount, "open") - before <= 4 + 2  # asking takes one, and a heartbeat may


def test_lz4_rests_only_while_rows_do_not_compress(session, mount):
    def written(settings):
        with session(settings) as spark:
            noise = "unhex(concat(sha2(string(id), 512), sha2(string(-id), 512)))"
            text = f"if(id < 2000, {noise}, binary(repeat('text', 32))) bytes"
            rows = spark.range(0, 100_000, 1, 1).selectExpr(text)
            assert sorted(rows.repartition(2, "bytes").collect()) == sorted(rows.collect())
            return total(stages(spark), "shuffleWriteBytes")

    assert 100_000 < written(on_shufflefs(mount.path)) - written({}) < 1_000_000
