"""One Spark repartition on shufflefs, beside stock Spark on the same disk. See docs/spark.md."""

import json
from dataclasses import dataclass
from pathlib import Path

from driver.bench import Bench
from driver.process import run
from driver.suite import SHUFFLEFS, Case, Sample, Table, Target
from sparklab.cluster import HUB_ADDRESS, MASTER_URL, WORKER_MOUNT, Network, start_cluster
from sparklab.home import Spark, on_shufflefs

JOB = Path(__file__).parent / "sparklab/repartition.py"
STOCK, TUNED = "stock", "stock, tuned"
MOUNT_OPTIONS = "durability=process"


@dataclass(frozen=True)
class Shape:
    maps: int
    partitions: int
    megabytes: int
    over_stock: float
    over_tuned: float | None = None


SHAPES = [Shape(200, 200, 150, 2, 1.2), Shape(500, 2000, 150, 2), Shape(16, 16, 1000, 1)]


class Repartition:
    """A case's Spark. Each sample has JVMs of its own, so that no side warms up another."""

    def __init__(self, shape: Shape, workers: int) -> None:
        self.shape, self.workers = shape, workers
        self.enter: list[str] = []

    def prepare(self, bench: Bench) -> None:
        self.spark = Spark(bench.scratch)
        if self.workers:
            hub = Network.make(bench.cleanup)
            self.enter = hub.enter
            start_cluster(self.spark, hub, self.mounts(bench), 1, bench.cleanup)

    def mounts(self, bench: Bench) -> list[Path]:
        return [bench.mount(MOUNT_OPTIONS, str(host)).path for host in range(self.workers or 1)]

    def time(self, bench: Bench, settings: dict[str, str]) -> Sample:
        settings = settings | {
            "spark.master": MASTER_URL if self.workers else "local[2]",
            "spark.driver.memory": "2g",
            "spark.executor.memory": "2g",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.cores.max": "2",
        }
        shape = self.shape
        arguments = [shape.maps, shape.partitions, shape.megabytes * 10**6, bench.seed]
        environment = self.spark.environment(HUB_ADDRESS if self.workers else "127.0.0.1")
        variables = [f"{key}={value}" for key, value in environment.items() if "SPARK" in key]
        command = self.spark.submit(settings, JOB, *arguments)
        output = run(*self.enter, "env", "--chdir", bench.scratch, *variables, *command)
        return Sample(json.loads(output.splitlines()[-1])["seconds"])

    def shufflefs(self, bench: Bench) -> Sample:
        mounts = self.mounts(bench)
        return self.time(bench, on_shufflefs(WORKER_MOUNT if self.workers else mounts[0]))

    def stock(self, bench: Bench) -> Sample:
        return self.time(bench, {})

    def tuned(self, bench: Bench) -> Sample:
        return self.time(bench, {"spark.shuffle.sort.bypassMergeThreshold": "0"})


def case(table: str, shape: Shape, workers: int) -> Case:
    job = Repartition(shape, workers)
    return Case(
        name=f"{table}-{shape.maps}x{shape.partitions}",
        title=f"{shape.maps} x {shape.partitions}, {shape.megabytes:,} MB",
        prepare=job.prepare,
        sides={SHUFFLEFS: job.shufflefs, STOCK: job.stock, TUNED: job.tuned},
        targets=[
            Target([STOCK], None if workers else shape.over_stock),
            Target([TUNED], None if workers else shape.over_tuned),
        ],
    )


def tables(seed: int) -> list[Table]:
    return [
        Table(name, title, [case(name, shape, workers) for shape in SHAPES], by_default=False)
        for name, title, workers in [
            ("spark-local", "A Spark repartition on one host", 0),
            ("spark-cluster", "A Spark repartition on two workers", 2),
        ]
    ]
