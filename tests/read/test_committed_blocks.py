"""A committed block is a regular file that never changes."""

import mmap
import os
import random
import stat
from errno import EPERM

from harness import attempt, commit, create, refused
from support import MIB, assert_gone, configure, contents, explained, ls, noise, opened, read


def test_blocks_and_folders_have_ordinary_modes(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: noise(10_000), 1: b"x"})
    block = (shuffle / "0/0").stat()
    assert stat.S_ISREG(block.st_mode) and block.st_mode & 0o700 == 0o600
    assert (block.st_size, block.st_nlink, block.st_uid) == (10_000, 1, os.geteuid())
    assert block.st_blocks * 512 >= 10_000
    folders = [mount.path, shuffle.parent, shuffle, shuffle / "0"]
    assert all(folder.stat().st_mode & 0o700 == 0o700 for folder in folders)
    paths = [*folders, shuffle / "0/0", shuffle / "0/1"]
    assert len({path.stat().st_ino for path in paths}) == len(paths)


def test_sizes_around_every_boundary(mount):
    sizes = [2**power + step for power in (9, 12, 14, 16, 17, 20) for step in (-1, 0, 1)]
    blocks = {str(size): noise(size, size) for size in [0, 1, *sizes]}
    shuffle = mount.shuffle()
    commit(shuffle, 0, blocks)
    mount.restart()
    assert contents(shuffle / "0") == blocks


def test_pread_and_mmap(mount):
    shuffle, block = mount.shuffle(), noise(3 * MIB + 5)
    commit(shuffle, 0, {0: b"before", 1: block, 2: b"after"})
    chance = random.Random(3)
    with opened(shuffle / "0/1") as fd:
        for _ in range(100):
            offset, size = chance.randrange(len(block)), chance.randrange(70_000)
            assert os.pread(fd, size, offset) == block[offset : offset + size]
        assert os.pread(fd, 10, len(block)) == os.pread(fd, 10, 2**40) == b""
        for sharing in (mmap.MAP_SHARED, mmap.MAP_PRIVATE):
            with mmap.mmap(fd, 0, sharing, mmap.PROT_READ) as mapping:
                assert mapping[:] == block


def test_changing_a_block_is_refused(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: b"final"})
    block, private = shuffle / "0/0", attempt(shuffle, 1, {0: b"other"})
    for flags in (os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_APPEND, os.O_RDONLY | os.O_TRUNC):
        with refused(EPERM):
            os.open(block, flags)
    with explained(mount, EPERM, "/app/s/0/1"):
        create(shuffle / "0/1")
    with refused(EPERM):
        os.truncate(block, 1)
    for source, target in [
        (block, shuffle / "0/1"),
        (block, private / "1"),
        (private / "0", block),
    ]:
        with refused(EPERM):
            source.rename(target)
    assert contents(shuffle) == {"0/0": b"final"}


def test_a_name_held_from_before_the_commit_cannot_change_the_block(mount):
    private = attempt(mount.shuffle(), 0, {0: b"final"})
    with opened(private / "0", os.O_PATH) as fd:
        create(private / ".commit")
        for change in (lambda path: open(path, "r+b"), lambda path: os.truncate(path, 0)):
            try:
                change(f"/proc/self/fd/{fd}")
            except OSError:
                continue
            raise AssertionError("a committed file was opened for writing or cut")
    assert contents(private.parent) == {"0/0": b"final"}


def test_a_declared_partition_that_was_not_written_opens_empty_and_is_not_listed(mount):
    by_shuffle = attempt(mount.shuffle(partitions=4), 0, {1: b"x"})
    by_attempt = attempt(mount.shuffle("t"), 0, {1: b"x"})
    configure(by_attempt, partitions=4)
    for private in (by_shuffle, by_attempt):
        create(private / ".commit")
    for _ in range(2):
        for folder in (by_shuffle.parent / "0", by_attempt.parent / "0"):
            assert (read(folder / "3"), ls(folder)) == (b"", ["1"])
            assert_gone(folder / "4")
        mount.restart()
