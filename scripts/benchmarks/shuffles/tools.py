"""Phases of a cycle that are carried out by ordinary commands."""

import os
import random
import subprocess
import time
from collections.abc import Sequence

from driver.bench import Bench
from driver.process import BenchError, timed

from shuffles.places import Site
from shuffles.workload import Workload


def map_names(work: Workload) -> list[str]:
    return [str(number) for number in range(work.maps)]


def block_names(work: Workload) -> list[str]:
    return [f"{name}/{number}" for name in map_names(work) for number in range(work.partitions)]


def cat(bench: Bench, site: Site, work: Workload) -> float:
    command = work.command("compare-input", bench.scratch, bench.seed)
    names = block_names(work)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as comparer:
        assert comparer.stdin
        seconds, _ = timed("cat", *names, cwd=site.folder, into=comparer.stdin)
    if comparer.returncode:
        raise BenchError("cat did not give the bytes that were written")
    return seconds


def list_long(bench: Bench, site: Site, work: Workload) -> float:
    seconds, output = timed("ls", "-l", *map_names(work), cwd=site.folder)
    sizes = [int(line.split()[4]) for line in output.splitlines() if line.startswith("-")]
    if len(sizes) != work.blocks or min(sizes) < work.mean_block // 2:
        raise BenchError("ls -l did not show every block with its size")
    return seconds


def find(bench: Bench, site: Site, work: Workload) -> float:
    seconds, output = timed("find", ".", "-type", "f", "-printf", r"%P\n", cwd=site.folder)
    if sorted(output.split()) != sorted(block_names(work)):
        raise BenchError("find did not name exactly the committed blocks")
    return seconds


def remove_tree(bench: Bench, site: Site, work: Workload) -> float:
    return timed("rm", "-r", *map_names(work), cwd=site.folder)[0]


def source_bytes(bench: Bench, work: Workload) -> bytes:
    return random.Random(bench.seed).randbytes(work.mean_block)


def copy_source(bench: Bench, work: Workload, command: Sequence[object]) -> float:
    """Runs a command for each map, with the map's name in place of {}."""
    source = bench.scratch / "source"
    if not source.exists():
        source.write_bytes(source_bytes(bench, work))
        os.sync()
    script = f'seq 0 {work.maps - 1} | xargs -P {work.clients} -I {{}} "$@"'
    return timed("sh", "-c", script, "sh", *command, cwd=bench.scratch)[0]


def put(bench: Bench, site: Site, work: Workload) -> float:
    return copy_source(bench, work, [bench.program, "put", site.folder.parent, "{}", "source"])


def dd(bench: Bench, site: Site, work: Workload) -> float:
    command = ["dd", "if=source", f"of={site.folder}/{{}}", "bs=1M", "conv=fsync", "status=none"]
    return copy_source(bench, work, command)


def compare_with_source(bench: Bench, site: Site, work: Workload) -> float:
    expected = source_bytes(bench, work)
    start = time.perf_counter()
    if any((site.folder / name).read_bytes() != expected for name in map_names(work)):
        raise BenchError("a copy differs from its source")
    return time.perf_counter() - start
