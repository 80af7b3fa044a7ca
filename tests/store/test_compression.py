"""Compression saves space and is invisible to readers."""

import os
import random

import pytest
from harness import attempt, commit, create, status
from support import MIB, contents, disk_usage, noise, opened, prose, read, writing

pytestmark = pytest.mark.parametrize("compression", ["lz4", "zstd"])


def test_true_sizes_and_random_reads(mount, compression):
    shuffle = mount.shuffle(maps=1, compression=compression)
    block = prose(2 * MIB) + noise(50_001) + prose(MIB, 1)
    commit(shuffle, 0, {0: b"tiny", 1: block})
    mount.restart(kill=True)
    assert status(shuffle)["bytes"] == len(block) + 4
    assert status(shuffle)["stored_bytes"] < MIB and disk_usage(mount) < MIB
    chance = random.Random(4)
    for path in (shuffle / "0/1", shuffle / ".reduce/1"):
        assert path.stat().st_size == len(block)
        with opened(path) as fd:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
            for _ in range(100):
                offset, size = chance.randrange(len(block)), chance.randrange(40_000)
                assert os.pread(fd, size, offset) == block[offset : offset + size]


def test_incompressible_data_is_stored_as_it_is(mount, compression):
    shuffle = mount.shuffle(compression=compression)
    commit(shuffle, 0, {0: noise(2 * MIB)})
    assert 2 * MIB <= status(shuffle)["stored_bytes"] < 2.02 * MIB
    assert any(noise(2 * MIB)[:4000] in read(path) for path in mount.data_files())
    assert read(shuffle / "0/0") == noise(2 * MIB)


def test_small_blocks_cut_from_data_are_compressed(mount, compression):
    shuffle, data = mount.shuffle(compression=compression), prose(500_000)
    index = "".join(f"{partition} 500\n" for partition in range(1000))
    commit(shuffle, 0, {".data": data, ".index": index.encode()})
    assert status(shuffle)["stored_bytes"] < len(data) / 2
    assert contents(shuffle / "0") == {str(p): data[p * 500 :][:500] for p in range(1000)}


def test_overwriting_and_cutting_compressed_bytes(mount, compression):
    private = attempt(mount.shuffle(compression=compression), 0, {0: prose(200_000)})
    with writing(private / "0") as fd:
        os.pwrite(fd, b"patch", 70_001)
        os.ftruncate(fd, 150_003)
    create(private / ".commit")
    text = prose(150_003)
    assert read(private.parent / "0/0") == text[:70_001] + b"patch" + text[70_006:]
