"""rm, rmdir and .release, the space that they return, and committing a map again."""

import os
from errno import ECANCELED, EINVAL, ENODATA, ENOENT, ENOTEMPTY

import pytest
from harness import attempt, commit, create, key_option, refused, status
from support import (
    MIB,
    assert_commit_refused,
    assert_gone,
    await_space_back,
    config,
    contents,
    descriptor,
    ls,
    noise,
    opened,
    read,
    shell,
)

LEVELS = pytest.mark.parametrize("target", ["app/s/0", "app/s", "app"])


@LEVELS
@pytest.mark.parametrize("command", ["rm -r $T", "touch $T/.release", "find $T -delete"])
def test_removal_returns_the_space_and_spares_the_rest(mount, target, command):
    commit(mount.shuffle(), 0, {0: noise(MIB), 1: noise(MIB, 1)})
    commit(mount.shuffle(app="other"), 0, {0: b"kept"})
    shell(command, mount.path, T=target)
    assert_gone(mount.path / target)
    assert contents(mount.path) == {"other/s/0/0": b"kept"}
    assert status(mount.path)["bytes"] == 4
    await_space_back(mount)


def test_space_comes_back_when_a_maps_last_block_goes(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: noise(MIB), 1: noise(MIB, 1)})
    (shuffle / "0/0").unlink()
    assert contents(shuffle) == {"0/1": noise(MIB, 1)}
    (shuffle / "0/1").unlink()
    await_space_back(mount)
    mount.restart(kill=True)
    assert contents(shuffle) == {}


def test_rm_r_of_more_blocks_than_one_listing_holds(mount):
    shuffle = mount.shuffle()
    index = "".join(f"{partition} 1\n" for partition in range(1500))
    commit(shuffle, 0, {".data": bytes(1500), ".index": index.encode()})
    with os.scandir(shuffle / "0") as entries:
        for entry in entries:
            os.unlink(entry)
    assert status(shuffle)["removed_blocks"] == 1500
    (shuffle / "0").rmdir()


@LEVELS
def test_rmdir_refuses_while_committed_blocks_remain(mount, target):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: b"kept"})
    running = attempt(shuffle, 1, {0: b"running"})
    with refused(ENOTEMPTY):
        (mount.path / target).rmdir()
    create(running / ".commit")
    assert contents(shuffle) == {"0/0": b"kept", "1/0": b"running"}


@pytest.mark.parametrize("command", ["rmdir app/s", "rm -r app", "touch app/.release"])
def test_the_attempts_below_are_aborted(mount, command):
    private = attempt(mount.shuffle(maps=1), 0, {0: noise(MIB)})
    create(private / ".checkpoint")
    shell(command, mount.path)
    await_space_back(mount)
    fresh = mount.shuffle()
    assert_gone(private)
    assert "maps" not in config(fresh)
    assert descriptor(fresh, 0)["state"] == "unknown"
    assert status(mount.path)["attempts"] == 0


def test_a_removed_block_never_reads_as_empty(mount):
    shuffle = mount.shuffle(maps=1, partitions=3)
    commit(shuffle, 0, {0: b"a", 1: b"b"})
    for partition in ("0", "1"):
        (shuffle / "0" / partition).unlink()
        for _ in range(2):
            with refused(ENOENT, ENODATA):
                read(shuffle / "0" / partition)
            with refused(ENODATA):
                read(shuffle / ".reduce" / partition)
            mount.restart(kill=True)


@pytest.mark.parametrize("name", ["0/0", ".reduce/0", ".by-partition/0/0"])
@pytest.mark.parametrize("command", ["rm -r app", "touch app/.release"])
def test_a_reader_keeps_its_bytes(mount, name, command):
    shuffle = mount.shuffle(maps=1)
    commit(shuffle, 0, {0: noise(2 * MIB)})
    with opened(shuffle / name) as fd:
        shell(command, mount.path)
        commit(mount.shuffle(maps=1), 0, {0: b"another"})
        assert read(shuffle / name) == b"another"
        assert os.fstat(fd).st_size == 2 * MIB
        assert os.read(fd, 3 * MIB) == noise(2 * MIB)
    await_space_back(mount)


@pytest.mark.parametrize("transformed", [False, True], ids=["plain", "transformed"])
def test_a_once_complete_shuffle_takes_a_map_again_only_with_the_same_bytes(
    mounts, tmp_path, transformed
):
    mount = mounts("compression=lz4", key_option(tmp_path)) if transformed else mounts()
    shuffle = mount.shuffle(maps=1)
    big = noise(100_000)
    commit(shuffle, 0, {0: b"ab", 1: big})
    shell("rm -r 0", shuffle)
    mount.restart(kill=True)
    moved = {0: b"a", 1: b"b" + big}
    for blocks in ({0: b"aB", 1: big}, {0: big, 1: b"ab"}, {0: b"ab", 2: big}, moved, {}):
        private = attempt(shuffle, 0, blocks)
        assert_commit_refused(mount, private, ECANCELED)
        assert status(private)["state"] == "failed"
    commit(shuffle, 0, {1: big, 0: b"ab"})
    assert read(shuffle / ".reduce/0-1") == b"ab" + big
    assert (status(shuffle)["complete"], status(shuffle)["removed_blocks"]) == (True, 0)


def test_a_job_runs_again_with_other_bytes_once_its_shuffle_is_removed(mount):
    for answer in (b"first", b"second"):
        shuffle = mount.shuffle(maps=1)
        commit(shuffle, 0, {0: answer})
        assert read(shuffle / ".reduce/0") == answer
        create(shuffle / ".release")
    assert ls(mount.path / "app") == []


@pytest.mark.parametrize(
    "files",
    [{"0.csv": b"a", ".header": b"other"}, {"0.csv": b"a"}, {"0.bin": b"a", ".header": b"h"}],
    ids=["another header", "no header", "another extension"],
)
def test_a_map_committed_again_cannot_change_what_the_views_gave(mount, files):
    shuffle = mount.shuffle(maps=1)
    commit(shuffle, 0, {"0.csv": b"a", ".header": b"h"})
    create(shuffle / "0/.release")
    with refused(ECANCELED, EINVAL):
        commit(shuffle, 0, files)
    commit(shuffle, 0, {"0.csv": b"a", ".header": b"h"})
    assert contents(shuffle / ".reduce") == {"0.csv": b"h\na\n"}


def test_reducers_may_remove_the_blocks_that_they_have_read(mount):
    shuffle = mount.shuffle(maps=2)
    commit(shuffle, 0, {"0.csv": b"a", ".header": b"h"})
    commit(shuffle, 1, {"0.csv": b"b", "1.csv": b"c"})
    shell("rm */0.csv", shuffle)
    for _ in range(2):
        assert read(shuffle / ".reduce/1") == b"h\nc\n"
        assert contents(shuffle / ".by-partition/1") == {"1.csv": b"h\nc"}
        mount.restart(kill=True)


def test_a_removed_block_opens_again_through_its_readers_descriptor(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: b"still here"})
    assert shell("exec < 0/0; rm 0/0; cat /dev/stdin", shuffle).stdout == b"still here"
