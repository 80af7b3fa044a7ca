"""quota, the reserve and df."""

import contextlib
import os
from errno import ECANCELED, EDQUOT, EIO, ENOSPC

import pytest
from harness import attempt, commit, create, refused, small_tmpfs, status
from support import (
    MIB,
    assert_commit_refused,
    await_space_back,
    charged,
    configure,
    contents,
    ls,
    noise,
    prose,
    put,
    read,
)


@pytest.fixture
def shuffle(mount):
    path = mount.shuffle()
    configure(path.parent, quota="3M")
    return path


def overflow(shuffle, number, size=2 * MIB):
    """An attempt whose writer goes past a limit and ignores the errors."""
    private = attempt(shuffle, number)
    with contextlib.suppress(OSError):
        (private / "0").write_bytes(noise(size))
    return private


def test_an_ignored_error_fails_the_commit_for_that_application_alone(mount, shuffle):
    commit(shuffle, 0, {0: noise(2 * MIB)})
    private = overflow(shuffle, 1)
    assert_commit_refused(mount, private, EDQUOT, "quota")
    assert status(private)["state"] == "failed"
    with refused(ECANCELED):
        create(private / "1")
    assert charged(shuffle.parent) <= status(shuffle.parent)["quota"] == 3 * MIB
    commit(mount.shuffle(app="other"), 0, {0: noise(4 * MIB)})
    assert read(shuffle / "0/0") == noise(2 * MIB)


def test_the_writer_is_told_by_close_at_the_latest(shuffle):
    with refused(EDQUOT, EIO):
        attempt(shuffle, 0, {0: noise(4 * MIB)})


@pytest.mark.parametrize("verb", [".abort", ".rollback"])
def test_open_attempts_count_and_give_their_quota_back_at_once(mount, shuffle, verb):
    holder = attempt(shuffle, 0, {0: noise(2 * MIB)})
    private = overflow(shuffle, 1)
    assert_commit_refused(mount, private, EDQUOT)
    create(holder / verb)
    create(private / ".rollback")
    (private / "0").write_bytes(noise(2 * MIB))
    create(private / ".commit")
    assert ls(shuffle) == ["1"]


def test_release_gives_quota_back_at_once(shuffle):
    for number in range(5):
        commit(shuffle, number, {0: noise(2 * MIB)})
        create(shuffle / f"{number}/.release")
    assert charged(shuffle.parent) == 0


def test_maps_checkpoints_and_loose_blocks_are_counted_across_a_kill(mount, shuffle):
    commit(shuffle, 0, {0: noise(MIB // 2)})
    put(shuffle.parent, "b", noise(MIB // 2))
    sliced = attempt(shuffle, 1, {0: noise(MIB // 2)})
    create(sliced / ".checkpoint")
    kept = charged(shuffle.parent)
    attempt(shuffle, 2, {0: noise(MIB)})
    mount.restart(kill=True)
    assert charged(shuffle.parent) == kept >= 1.5 * MIB
    private = overflow(shuffle, 3)
    assert_commit_refused(mount, private, EDQUOT)
    create(private / ".abort")
    commit(shuffle, 3, {0: noise(MIB)})


def test_stored_bytes_count_and_not_the_bytes_given(mount, shuffle):
    configure(shuffle, compression="zstd")
    commit(shuffle, 0, {0: prose(6 * MIB)})
    assert status(shuffle.parent)["bytes"] == 6 * MIB


def test_a_loose_block_past_the_quota_leaves_nothing(shuffle):
    draft = shuffle.parent / ".blocks/.draft"
    with refused(EDQUOT, EIO):
        draft.write_bytes(noise(4 * MIB))
    with refused(EDQUOT):
        draft.rename(draft.with_name("b"))
    assert contents(shuffle.parent) == {}


def test_the_mount_option_is_each_applications_quota_until_it_sets_its_own(mounts):
    mount = mounts("quota=3M")
    for app in ("a", "b"):
        commit(mount.shuffle(app=app), 0, {0: noise(2 * MIB)})
    assert_commit_refused(mount, overflow(mount.path / "a/s", 1), EDQUOT)
    configure(mount.path / "a", quota="1G")
    commit(mount.path / "a/s", 1, {0: noise(2 * MIB)})


@pytest.fixture
def small_disk(tmp_path):
    with small_tmpfs(tmp_path / "disk", "64M") as disk:
        yield disk


def available(path):
    found = os.statvfs(path)
    return found.f_bavail * found.f_frsize


def test_df_says_how_much_can_be_written(small_disk, mounts):
    mount = mounts("reserve=16M", store=small_disk / "store")
    found = os.statvfs(mount.path)
    assert 48 * MIB <= found.f_blocks * found.f_frsize <= 64 * MIB
    assert found.f_namemax == 255
    before = available(mount.path)
    assert 40 * MIB < before <= 48 * MIB
    commit(mount.shuffle(), 0, {0: noise(before - 4 * MIB)})
    assert 2 * MIB < available(mount.path) <= 4 * MIB


def test_the_reserve_keeps_the_last_bytes_of_the_disk(small_disk, mounts):
    mount = mounts("reserve=16M", store=small_disk / "store")
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: noise(30 * MIB)})
    private = overflow(shuffle, 1, 25 * MIB)
    assert_commit_refused(mount, private, ENOSPC)
    assert available(small_disk) > 0
    create(shuffle / ".release")
    await_space_back(mount)
    commit(mount.shuffle(), 0, {0: noise(40 * MIB)})
