"""Readers that race with commits and removals get the right bytes or the documented error."""

import contextlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from errno import EAGAIN, ENODATA, ENOENT, ESTALE

from harness import commit, create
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


def gives(path, contents, *codes):
    def check():
        try:
            assert read_whole(path) in contents, path
        except OSError as error:
            assert error.errno in codes, error

    return check


def test_views_while_a_map_is_released_and_committed_again(mount):
    shuffle = mount.shuffle(maps=2, partitions=2, durability="process")
    first, second = noise(30_000), noise(30_000, 1)
    commit(shuffle, 0, {0: first})
    commit(shuffle, 1, {0: second})

    def no_listing_is_short():
        assert ls(shuffle / ".reduce") in (["0", "1"], ["INCOMPLETE"])
        assert ls(shuffle / ".by-partition/0") in (["0", "1"], ["INCOMPLETE"])

    with meanwhile(
        gives(shuffle / ".reduce/0", [first + second], ENODATA),
        gives(shuffle / ".reduce/0", [first + second], ENODATA),
        gives(shuffle / ".by-partition/0/1", [second], ENODATA),
        gives(shuffle / "1/0", [second], *GONE),
        no_listing_is_short,
    ):
        for _ in range(60):
            create(shuffle / "1/.release")
            commit(shuffle, 1, {0: second})


def test_names_that_are_reused_for_other_bytes(mount):
    app = mount.shuffle().parent
    configure(app, durability="process")
    versions = [noise(size, size) for size in (5, 9000, 70_000)]
    with meanwhile(
        gives(app / "job/.reduce/0", versions, *GONE, EAGAIN, ENODATA),
        gives(app / "job/0/0", versions, *GONE),
        gives(app / ".blocks/b", versions, *GONE),
    ):
        for version in versions * 20:
            commit(mount.shuffle("job", maps=1), 0, {0: version})
            put(app, "b", version)
            create(app / "job/.release")
            (app / ".blocks/b").unlink()


def test_status_is_whole_and_never_older_than_the_last_commit(mount):
    shuffle = mount.shuffle(durability="process")
    acknowledged = 0

    def check():
        at_least = acknowledged
        assert json.loads(read_whole(shuffle / ".status"))["committed_maps"] >= at_least

    with meanwhile(check, check, check):
        for number in range(100):
            commit(shuffle, number, {number: b"x"})
            acknowledged += 1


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
