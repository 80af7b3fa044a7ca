"""Readers that race with commits and removals get the right bytes or the documented error."""

import contextlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from errno import EAGAIN, ENODATA, ENOENT, ESTALE

import pytest
from harness import commit, create, eventually, refused
from support import configure, ls, noise, put

# The kernel retries a path once when a folder in it dies under the walk, and then says ESTALE.
GONE = ENOENT, ESTALE


@contextlib.contextmanager
def meanwhile(*checks):
    """Repeats each check on a thread of its own until the block ends."""
    done = threading.Event()

    def repeat(check):
        check()
        while not done.is_set():
            check()

    with ThreadPoolExecutor(len(checks)) as pool:
        threads = [pool.submit(repeat, check) for check in checks]
        try:
            yield
        finally:
            done.set()
            for thread in threads:
                thread.result()


def read_whole(path):
    with path.open("rb") as file:
        size, content = os.fstat(file.fileno()).st_size, file.read()
    assert size == len(content)
    return content


class Reader:
    """A check that the file gives one of `contents` or one of the errnos. It notes which it got."""

    def __init__(self, path, contents, *codes):
        self.path, self.contents, self.codes = path, contents, codes
        self.seen = set()

    def __call__(self):
        try:
            content = read_whole(self.path)
        except OSError as error:
            assert error.errno in self.codes, error
            self.seen.add("an error")
        else:
            assert content in self.contents, self.path
            self.seen.add(content)


def await_outcome(readers, outcome):
    """Errors alone, or successes alone, would show nothing about a race."""
    for reader in readers:
        reader.seen.clear()
    eventually(lambda: all(outcome in each.seen for each in readers), "every reader to catch up")


def test_views_while_a_map_is_released_and_committed_again(mount):
    shuffle = mount.shuffle(maps=2, partitions=2, durability="process")
    first, second = noise(30_000), noise(30_000, 1)
    commit(shuffle, 0, {0: first})
    commit(shuffle, 1, {0: second})

    def no_listing_is_short():
        assert ls(shuffle / ".reduce") in (["0", "1"], ["INCOMPLETE"])
        assert ls(shuffle / ".by-partition/0") in (["0", "1"], ["INCOMPLETE"])

    joined = [Reader(shuffle / ".reduce/0", [first + second], ENODATA) for _ in range(2)]
    single = [
        Reader(shuffle / ".by-partition/0/1", [second], ENODATA),
        Reader(shuffle / "1/0", [second], *GONE),
    ]
    with meanwhile(*joined, *single, no_listing_is_short):
        for turn in range(60):
            create(shuffle / "1/.release")
            if turn % 10 == 0:
                await_outcome(joined + single, "an error")
            commit(shuffle, 1, {0: second})
            if turn % 10 == 5:
                await_outcome(joined, first + second)
                await_outcome(single, second)


def test_names_that_are_reused_for_other_bytes(mount):
    app = mount.shuffle().parent
    configure(app, durability="process")
    versions = [noise(size, size) for size in (5, 9000, 70_000)]
    readers = [
        Reader(app / "job/.reduce/0", versions, *GONE, EAGAIN, ENODATA),
        Reader(app / "job/0/0", versions, *GONE),
        Reader(app / ".blocks/b", versions, *GONE),
    ]
    with meanwhile(*readers):
        for turn, version in enumerate(versions * 20):
            commit(mount.shuffle("job", maps=1), 0, {0: version})
            put(app, "b", version)
            if turn % 4 == 0:
                await_outcome(readers, version)
            create(app / "job/.release")
            (app / ".blocks/b").unlink()
            if turn % 4 == 2:
                await_outcome(readers, "an error")


def test_status_is_whole_and_never_older_than_the_last_commit(mount):
    shuffle = mount.shuffle(durability="process")
    acknowledged, counts = 0, set()

    def check():
        at_least = acknowledged
        count = json.loads(read_whole(shuffle / ".status"))["committed_maps"]
        assert count >= at_least
        counts.add(count)

    with meanwhile(check, check, check):
        for number in range(100):
            commit(shuffle, number, {number: b"x"})
            acknowledged += 1
            if acknowledged % 20 == 0:
                eventually(lambda count=acknowledged: count in counts, "a reader to catch up")


def test_every_mapper_may_write_the_same_settings_at_once(mount):
    shuffle = mount.shuffle(durability="process")

    def mapper(number):
        configure(shuffle, maps=100, partitions=4)
        commit(shuffle, number, {0: b"x"})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(mapper, range(100)))
    assert read_whole(shuffle / ".reduce/0") == b"x" * 100


def test_generated_files_open_for_many_readers_at_once(mount):
    shuffle = mount.shuffle(maps=3)

    def reader(_):
        for _ in range(100):
            assert b"maps=3\n" in read_whole(shuffle / ".config")
            assert b"shufflefs_" in read_whole(mount.path / ".metrics")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(reader, range(8)))


@pytest.mark.parametrize("folder", [".", "0", ".reduce", ".by-partition", ".by-partition/0"])
def test_a_folder_released_once_it_is_open_does_not_list_as_empty(mount, folder):
    shuffle = mount.shuffle(maps=1)
    commit(shuffle, 0, {0: b"block"})
    with os.scandir(shuffle / folder) as entries:
        create(shuffle / ".release")
        with refused(ESTALE):
            list(entries)
