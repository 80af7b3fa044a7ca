"""A request that is held up on the disk holds up no request that has nothing to do with it."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from crash.shim import STALL_ONE, Call, ShimMount
from harness import attempt, commit, configure, create, eventually, status
from support import ls, opened, put, read


@pytest.fixture
def mount(tmp_path):
    with contextlib.closing(ShimMount(tmp_path, []).start()) as mount:
        yield mount


def while_held_up(mount, call, held, other):
    """Runs `other` while `held` waits in its first `call`, and returns what `held` gives."""
    with ThreadPoolExecutor(2) as pool:
        mount.arm(call, 1, STALL_ONE)
        try:
            waiting = pool.submit(held)
            eventually(mount.counted, f"the daemon to {call.name.lower()}")
            pool.submit(other).result(timeout=20)
            assert not waiting.done()
        finally:
            mount.disarm()
        return waiting.result(timeout=20)


def live_a_life(mount):
    """Takes a shuffle beside the one under test from its creation to its release."""
    shuffle = mount.shuffle("other", maps=2)
    for number in range(2):
        commit(shuffle, number, {0: b"%d" % number})
    assert status(shuffle)["partition_bytes"] == {"0": 2}
    assert read(shuffle / ".wait") == b"0\n1\ncomplete\n"
    assert ls(shuffle / ".reduce") == ["0"]
    assert read(shuffle / ".reduce/0") == b"01"
    put(shuffle.parent, "block", b"put")
    configure(shuffle.parent, quota="1G")
    assert status(shuffle.parent)["shuffles"] == status(mount.path)["shuffles"] == 2
    create(shuffle / ".release")


@pytest.mark.parametrize("verb", [".commit", ".checkpoint"])
def test_shuffles_go_on_during_a_sync(mount, verb):
    shuffle = mount.shuffle(maps=2)
    slow = attempt(shuffle, 0, {0: b"slow"})

    def go_on():
        live_a_life(mount)
        commit(shuffle, 1, {0: b"quick"})
        assert status(shuffle)["missing_maps"] == [[0, 0]]
        assert read(shuffle / "1/0") == b"quick"

    while_held_up(mount, Call.SYNC, lambda: create(slow / verb), go_on)
    assert status(shuffle)["complete"] == (verb == ".commit")


@pytest.mark.parametrize("folder", [".", "0"], ids=["shuffle", "map"])
def test_shuffles_go_on_while_a_status_is_made(mount, folder):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {0: b"first"})
    # The kernel would keep this mkdir waiting for the lookup of a name in the same folder.
    second = attempt(shuffle, 1, {0: b"second"})

    def go_on():
        live_a_life(mount)
        create(second / ".commit")
        assert read(shuffle / "1/0") == b"second"

    found = while_held_up(mount, Call.READ, lambda: status(shuffle / folder), go_on)
    assert found["partition_bytes" if folder == "." else "partition_lengths"] == {"0": 5}


def test_lookups_in_one_folder_overlap(mount):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {0: b"slow"})
    commit(shuffle, 1, {0: b"quick"})

    def look_up():
        assert os.stat(shuffle / ".reduce/0@1").st_size == 5

    found = while_held_up(mount, Call.READ, lambda: os.stat(shuffle / ".reduce/0@0"), look_up)
    assert found.st_size == 4


def test_files_are_read_during_a_slow_read_of_another(mount):
    """There are enough files for some to want the same checked window as the slow one."""
    content, count = bytes(range(256)) * 600, 100
    slow, quick = mount.shuffle("slow"), mount.shuffle("quick")
    commit(slow, 0, {0: content})
    commit(quick, 0, dict.fromkeys(range(count), content))

    def read_the_others():
        for partition in range(count):
            with opened(quick / "0" / str(partition)) as other:
                assert os.read(other, 100) == content[:100]

    with opened(slow / "0/0") as file:
        first = while_held_up(mount, Call.READ, lambda: os.read(file, 100), read_the_others)
    assert first == content[:100]
