"""One Spark repartition on shufflefs, beside stock Spark on the same disk. See docs/spark.md."""

import shlex
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from driver.bench import Bench
from driver.process import BenchError
from driver.suite import SHUFFLEFS, Case, Sample, Table, Target
from sparklab.cluster import HUB_ADDRESS, MASTER_URL, WORKER_MOUNT, Network, start_cluster
from sparklab.home import Spark, on_shufflefs

JOB = Path(__file__).parent / "sparklab/repartition.py"
STOCK, TUNED = "stock", "stock, tuned"
MOUNT_OPTIONS = "durability=process"
BYPASS_THRESHOLD = 200
WARM_UP_JOBS = 4


@dataclass(frozen=True)
class Shape:
    maps: int
    partitions: int
    megabytes: int
    over_stock: float | None
    over_tuned: float | None = None
    coalesced: bool = False  # adaptive execution may give a reducer a range of partitions

    def warm_up(self) -> "Shape":
        """At most a moderate job, which takes the same paths through Spark."""
        maps, partitions = min(self.maps, 200), min(self.partitions, 400)
        return replace(self, maps=maps, partitions=partitions, megabytes=min(self.megabytes, 150))


SHAPES = [
    Shape(200, 200, 150, 2, 1.2),
    Shape(500, 2000, 150, 2),
    Shape(16, 16, 1000, 1),
    Shape(500, 2000, 150, None, coalesced=True),
]


class Repartition:
    """A case. Each side has an application of its own, which lasts for all the rounds."""

    def __init__(self, shape: Shape, workers: int) -> None:
        self.shape, self.workers = shape, workers
        self.enter: list[str] = []
        self.applications: dict[str, subprocess.Popen[str]] = {}

    def prepare(self, bench: Bench) -> None:
        self.spark = Spark(bench.scratch)
        if self.workers:
            hub = Network.make(bench.cleanup)
            self.enter = hub.enter
            # A worker offers one core to each side, and the sides take turns.
            start_cluster(self.spark, hub, self.mounts(bench), 3, bench.cleanup)

    def mounts(self, bench: Bench) -> list[Path]:
        return [bench.mount(MOUNT_OPTIONS, str(host)).path for host in range(self.workers or 1)]

    def start(self, bench: Bench, side: str, settings: dict[str, str]) -> None:
        settings = settings | {
            "spark.master": MASTER_URL if self.workers else "local[2]",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.cores.max": "2",
        }
        # spark-submit would not pass on the input, so the script starts its own JVM.
        environment = self.spark.environment(HUB_ADDRESS if self.workers else "127.0.0.1") | {
            "PYTHONPATH": ":".join(self.spark.python_path),
            "PYSPARK_SUBMIT_ARGS": shlex.join(self.spark.submit(settings, "pyspark-shell")[1:]),
        }
        with (bench.scratch / f"{side}.log").open("w") as log:
            application = subprocess.Popen(
                [*self.enter, sys.executable, JOB],
                env=environment,
                cwd=bench.scratch,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        # After an interrupt, leaving a Popen does not wait, and the job would keep its mount busy.
        bench.cleanup.callback(application.wait)
        self.applications[side] = bench.cleanup.enter_context(application)

    def run_job(self, bench: Bench, side: str, shape: Shape) -> float:
        application = self.applications[side]
        assert application.stdin and application.stdout
        size = shape.megabytes * 10**6
        job = shape.maps, shape.partitions, size, bench.seed, int(shape.coalesced)
        print(*job, file=application.stdin, flush=True)
        answer = application.stdout.readline()
        try:
            return float(answer)
        except ValueError:
            log = (bench.scratch / f"{side}.log").read_text()[-2000:]
            raise BenchError(f"Spark failed: {answer}{log}") from None

    def sample(self, side: str, bench: Bench) -> Sample:
        settings = {"spark.shuffle.sort.bypassMergeThreshold": "0"} if side == TUNED else {}
        if side == SHUFFLEFS:
            mounts = self.mounts(bench)
            settings = on_shufflefs(WORKER_MOUNT if self.workers else mounts[0])
        if side not in self.applications:
            self.start(bench, side, settings)
            # A new JVM spends most of its first jobs compiling, whichever side it is on.
            for _ in range(WARM_UP_JOBS):
                self.run_job(bench, side, self.shape.warm_up())
        return Sample(self.run_job(bench, side, self.shape))


def case(table: str, shape: Shape, workers: int) -> Case:
    job = Repartition(shape, workers)
    wanted = {STOCK: shape.over_stock, TUNED: shape.over_tuned}
    if shape.partitions > BYPASS_THRESHOLD:
        del wanted[TUNED]  # Spark does not bypass here anyway
    return Case(
        name=f"{table}-{shape.maps}x{shape.partitions}" + "-coalesced" * shape.coalesced,
        title=f"{shape.maps} x {shape.partitions}, {shape.megabytes:,} MB"
        + ", coalesced" * shape.coalesced,
        prepare=job.prepare,
        takes_other_build=False,  # the connector and the cluster are this build's
        rounds=5 if shape.partitions <= BYPASS_THRESHOLD else 3,
        sides={side: partial(job.sample, side) for side in [SHUFFLEFS, *wanted]},
        targets=[Target([side], None if workers else ratio) for side, ratio in wanted.items()],
    )


def tables(seed: int) -> list[Table]:
    return [
        Table(name, title, [case(name, shape, workers) for shape in SHAPES], by_default=False)
        for name, title, workers in [
            ("spark-local", "A Spark repartition on one host", 0),
            ("spark-cluster", "A Spark repartition on two workers", 2),
        ]
    ]
