"""A store on a small tmpfs, filled to the last byte. Making one needs root, or sudo."""

import contextlib
import errno
import os
import shutil

import pytest
from crash.job import write_carelessly
from harness import (
    Mount,
    assert_sound,
    attempt,
    commit,
    create,
    eventually,
    refused,
    small_tmpfs,
    status,
)
from load.effort import MIB

KEPT = os.urandom(3 * MIB)


@pytest.fixture
def small(tmp_path):
    """A mount with the default options, with map 0 of app/s committed."""
    with (
        small_tmpfs(tmp_path / "disk", "128M") as disk,
        contextlib.closing(Mount(disk / "store", tmp_path / "mnt")) as mount,
    ):
        commit(mount.start().shuffle(), 0, {0: KEPT, 1: b"one"})
        yield mount


def fill_from_outside(mount):
    with refused(errno.ENOSPC), (mount.store.parent / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(MIB))
    assert shutil.disk_usage(mount.store).free == 0


def test_a_writer_that_ignores_its_errors_cannot_commit(small):
    shuffle = small.path / "app" / "s"
    path = attempt(shuffle, 1)
    write_carelessly(path / "0", KEPT * 44)
    with refused(errno.ENOSPC):
        create(path / ".commit")
    assert status(path)["state"] == "failed"
    assert "ENOSPC" in small.errors()
    assert os.listdir(shuffle) == ["0"]
    assert (shuffle / "0" / "0").read_bytes() == KEPT
    create(path / ".abort")
    eventually(lambda: len(small.data_files()) == 1, "the attempt's space")
    commit(shuffle, 1, {0: KEPT * 10})
    assert (shuffle / "1" / "0").read_bytes() == KEPT * 10


def test_a_checkpoint_outlasts_a_full_disk(small):
    path = attempt(small.path / "app" / "s", 1, {0: b"first slice"})
    create(path / ".checkpoint")
    fill_from_outside(small)
    with contextlib.suppress(OSError):
        write_carelessly(path / "0", KEPT)
    with refused(errno.ENOSPC):
        create(path / ".checkpoint")
    (small.store.parent / "filler").unlink()
    create(path / ".rollback")
    create(path / ".commit")
    assert (path.with_name("1") / "0").read_bytes() == b"first slice"


REMOVALS = {
    "release_map": lambda app: create(app / "s" / "0" / ".release"),
    "release_shuffle": lambda app: create(app / "s" / ".release"),
    "release_app": lambda app: create(app / ".release"),
    "rm_r": shutil.rmtree,
}


@pytest.mark.parametrize("removal", REMOVALS)
@pytest.mark.parametrize("stop", ["none", "umount", "kill"])
def test_mounting_reading_and_removing_need_no_space(small, stop, removal):
    if stop != "none":
        small.kill() if stop == "kill" else small.stop()
    fill_from_outside(small)
    if stop != "none":
        small.start()
    assert (small.path / "app" / "s" / "0" / "0").read_bytes() == KEPT
    REMOVALS[removal](small.path / "app")
    eventually(lambda: not small.data_files(), "the space")
    (small.store.parent / "filler").unlink()
    commit(small.shuffle("next"), 0, {0: KEPT})
    small.restart(kill=True)
    assert not (small.path / "app" / "s" / "0").exists()
    assert (small.path / "app" / "next" / "0" / "0").read_bytes() == KEPT
    small.stop()
    assert_sound(small)


def test_a_disk_filled_through_the_mount_can_be_filled_again(small):
    def fill():
        shuffle, count = small.shuffle("filler"), 0
        with refused(errno.ENOSPC, errno.EIO):
            while True:
                commit(shuffle, count, {0: KEPT[:MIB]})
                count += 1
        small.restart()
        assert len(os.listdir(shuffle)) == count
        create(shuffle / ".release")
        eventually(lambda: len(small.data_files()) == 1, "the space")
        return count

    first = fill()
    assert first > 30
    assert fill() >= first - 1
