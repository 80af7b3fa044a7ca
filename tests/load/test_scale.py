"""Large stores in a small daemon. Times are reported, never asserted."""

import errno
import os
import time

from harness import assert_sound, attempt, commit, create, eventually, refused, status
from load.effort import MEMORY_ALLOWED, MIB, capped, cpu_seconds, memory, report, sized


def timed_restart(mount):
    mount.stop()
    began = time.monotonic()
    mount.start()
    return time.monotonic() - began


def assert_small(mount, what):
    peak = memory(mount, "VmHWM")
    assert peak <= MEMORY_ALLOWED
    report(f"{what}: {cpu_seconds(mount):.2f} s of daemon CPU, peak {peak / MIB:.0f} MiB")


def cycle_of_blocks(mount, maps, partitions):
    def block(number, partition):
        return b"%07d,%07d\n" % (number, partition)

    shuffle = mount.shuffle(maps=maps, partitions=partitions)
    index = "".join(f"{partition} 16\n" for partition in range(partitions)).encode()
    for number in range(maps):
        data = b"".join(block(number, partition) for partition in range(partitions))
        commit(shuffle, number, {".data": data, ".index": index})
    for partition in range(partitions):
        expected = b"".join(block(number, partition) for number in range(maps))
        assert (shuffle / ".reduce" / str(partition)).read_bytes() == expected
    assert sum(status(shuffle)["partition_bytes"].values()) == 16 * maps * partitions
    assert_small(mount, f"{maps} maps x {partitions} partitions, written and reduced")
    report(f"mounted again in {timed_restart(mount):.3f} s")
    assert status(mount.path)["blocks"] == maps * partitions
    assert (shuffle / str(maps - 1) / "7").read_bytes() == block(maps - 1, 7)


def cycle_of_maps(mount, maps):
    shuffle = mount.shuffle(maps=maps, durability="process")
    for number in range(maps):
        commit(shuffle, number, {0: b"%d\n" % number})
    expected = b"".join(b"%d\n" % number for number in range(maps))
    assert (shuffle / ".reduce" / "0").read_bytes() == expected
    assert os.listdir(shuffle) == list(map(str, range(maps)))
    assert_small(mount, f"{maps} maps with 128 descriptors, written and reduced")
    report(f"mounted again in {timed_restart(mount):.3f} s")
    assert (shuffle / ".reduce" / "0").read_bytes() == expected
    create(shuffle / ".release")
    eventually(lambda: not any(os.scandir(mount.store / "data")), "the data files to go", 600)


def test_many_blocks(mounts):
    for maps in sized([30], [100, 1000]):
        cycle_of_blocks(mounts(**capped()), maps, 10_000)


def test_many_maps_with_few_descriptors(mounts):
    for maps in sized([1000], [10_000, 100_000]):
        cycle_of_maps(mounts(**capped(NOFILE=128)), maps)


def test_1000_open_attempts_with_few_descriptors(mounts):
    mount = mounts(**capped(NOFILE=128))
    shuffle = mount.shuffle(maps=1000, durability="process")
    pieces = [b"%04d" % number * sized(1200, 75_000) for number in range(1000)]
    attempts = [attempt(shuffle, number, {0: piece}) for number, piece in enumerate(pieces)]
    for path, piece in zip(attempts, pieces, strict=True):
        with (path / "0").open("ab") as file:
            file.write(piece)
    assert status(mount.path)["attempts"] == 1000
    for path in attempts:
        create(path / ".commit")
    with (shuffle / ".reduce" / "0").open("rb") as joined:
        assert all(joined.read(2 * len(piece)) == 2 * piece for piece in pieces)
        assert joined.read() == b""
    assert_small(mount, "1000 open attempts with 128 descriptors")


def test_a_block_past_4_gib(mounts):
    """A quick run leaves holes between the pieces; a long one writes every byte."""
    mount, count = mounts(**capped()), 4100
    shuffle, noise = mount.shuffle(maps=2), os.urandom(MIB - 8)
    written = sized([0, 2047, 2048, 4095, 4096, count - 1], range(count))
    path = attempt(shuffle, 0)
    with (path / "0").open("wb") as file:
        for number in written:
            os.pwrite(file.fileno(), b"%08d" % number + noise, number * MIB)
    create(path / ".commit")
    commit(shuffle, 1, {0: b"after"})
    assert_small(mount, f"a block of {count} MiB, written")
    mount.restart()
    assert (shuffle / "0" / "0").stat().st_size == count * MIB
    with (shuffle / ".reduce" / "0").open("rb") as file:
        for number in written:
            assert os.pread(file.fileno(), MIB, number * MIB) == b"%08d" % number + noise
        assert os.pread(file.fileno(), 100, count * MIB) == b"after"
    assert_small(mount, f"a block of {count} MiB, read")
    mount.stop()
    assert_sound(mount)
    mount.start()
    create(shuffle / ".release")
    eventually(lambda: not mount.data_files(), "the data files to go", 600)
    with refused(errno.ENOENT):
        shuffle.stat()
