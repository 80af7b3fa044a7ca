"""How a private attempt ends, and the refusals that leave it open."""

import mmap
import os
import shutil
from errno import EBUSY, EEXIST, EINVAL, ENOENT, ENOTEMPTY, EPERM, ERANGE

import pytest
from harness import attempt, commit, create, refused, status
from support import (
    MIB,
    assert_commit_refused,
    assert_gone,
    await_space_back,
    charged,
    configure,
    contents,
    explained,
    ls,
    noise,
    opened,
    shell,
    writing,
)

COMMITS = {"verb": "touch $A/.commit", "mv -T": "mv -T $A 7", "mv": "mv $A 7"}
ABORTS = {"verb": "touch $A/.abort", "rmdir": "rmdir $A", "rm -r": "rm -r $A"}


@pytest.mark.parametrize("command", COMMITS.values(), ids=COMMITS)
def test_commit_publishes_every_partition_and_takes_the_name(mount, command):
    shuffle = mount.shuffle()
    private = attempt(shuffle, 7, {0: b"zero", 1: b"", 5: b"five"})
    assert_gone(shuffle / "7", shuffle / "7/0")
    shell(command, shuffle, A=private.name)
    assert contents(shuffle) == {"7/0": b"zero", "7/1": b"", "7/5": b"five"}
    assert_gone(private, private / "0", private / ".status")
    assert status(shuffle)["attempts"] == []


@pytest.mark.parametrize("command", ABORTS.values(), ids=ABORTS)
def test_abort_leaves_nothing(mount, command):
    shuffle = mount.shuffle()
    private = attempt(shuffle, 7, {0: noise(2 * MIB), ".state": b"x", ".data": b"y"})
    shell(command, shuffle, A=private.name)
    assert_gone(private, private / "0", shuffle / "7")
    assert status(shuffle)["attempts"] == []
    assert charged(shuffle.parent) == 0
    await_space_back(mount)
    private.mkdir()
    assert ls(private) == []


def test_abort_while_a_file_is_open(mount):
    private = attempt(mount.shuffle(), 0)
    file = (private / "0").open("wb", buffering=0)
    file.write(b"early")
    create(private / ".abort")
    with pytest.raises(OSError), file:
        file.write(b"late")
    assert_gone(private)
    await_space_back(mount)


def test_an_empty_attempt_commits_an_empty_map(mount):
    shuffle = mount.shuffle(maps=1)
    commit(shuffle, 0, {})
    assert (ls(shuffle), ls(shuffle / "0")) == (["0"], [])
    assert status(shuffle)["complete"]


def test_abort_never_removes_a_winner(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {0: b"won"})
    with explained(mount, EPERM, ".abort"):
        create(shuffle / "0/.abort")
    with refused(EPERM):
        create(shuffle / "0/.rollback")
    with explained(mount, EEXIST, ".commit"):
        create(shuffle / "0/.commit")
    assert contents(shuffle) == {"0/0": b"won"}


def test_a_rename_commits_only_the_attempts_own_map(mount):
    shuffle, other = mount.shuffle(), mount.shuffle("other")
    private = attempt(shuffle, 7, {0: b"x"})
    for target in (shuffle / "8", other / "7", shuffle / "name", shuffle.parent / "7"):
        with refused(EPERM, EINVAL):
            private.rename(target)
    assert contents(mount.path) == {}
    private.rename(shuffle / "007")
    assert contents(shuffle) == {"7/0": b"x"}


@pytest.mark.parametrize("winner", [{0: b"won"}, {}], ids=["blocks", "empty map"])
def test_mv_neither_replaces_a_winner_nor_moves_into_it(mount, winner):
    shuffle = mount.shuffle()
    private = attempt(shuffle, 7, {1: b"lost"})
    commit(shuffle, 7, winner)
    for command in ("mv $A 7", "mv -T $A 7"):
        assert shell(command, shuffle, check=False, A=private.name).returncode == 1
    with refused(EEXIST, ENOTEMPTY):
        private.rename(shuffle / "7")
    assert ls(shuffle / "7") == [str(name) for name in winner]


@pytest.mark.parametrize("verb", [".commit", ".checkpoint", ".rollback"])
def test_a_file_open_or_mapped_for_writing_is_busy(mount, verb):
    private = attempt(mount.shuffle(), 0)
    with writing(private / "31") as fd:
        os.write(fd, b"....")
        with explained(mount, EBUSY, private.name, "31"):
            create(private / verb)
        mapping = mmap.mmap(fd, 4)
    with refused(EBUSY):
        create(private / verb)
    mapping[:] = b"late"
    mapping.close()
    assert status(private)["state"] == "open"
    create(private / ".commit")
    assert contents(private.parent) == {"0/31": b"late"}


def test_a_rename_is_refused_like_the_verb(mount):
    private = attempt(mount.shuffle(), 0)
    with writing(private / "notes"), explained(mount, EBUSY, "notes"):
        private.rename(private.parent / "0")
    with explained(mount, EINVAL, "notes"):
        private.rename(private.parent / "0")
    assert (ls(private.parent), ls(private)) == ([], ["notes"])


def test_a_file_just_closed_is_never_busy(mount):
    shuffle = mount.shuffle(durability="process")
    for number in range(300):
        commit(shuffle, number, {0: b"x"})
    assert status(shuffle)["committed_maps"] == 300


def test_a_reader_does_not_hold_up_the_commit(mount):
    private = attempt(mount.shuffle(), 0, {0: noise(MIB)})
    with opened(private / "0") as fd:
        create(private / ".commit")
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.read(fd, 2 * MIB) == noise(MIB)


@pytest.mark.parametrize(
    "culprit", ["notes", "_SUCCESS", ".3.swp", "-1", "03", "3.csv", "4.csv", "3 ", "4."]
)
def test_a_file_that_does_not_fit_can_be_removed_and_the_commit_tried_again(mount, culprit):
    private = attempt(mount.shuffle(), 0, {3: b"good", culprit: b"bad"})
    assert_commit_refused(mount, private, EINVAL, culprit)
    assert status(private)["state"] == "open"
    assert culprit in status(private)["last_refusal"]
    (private / culprit).unlink()
    create(private / ".commit")
    assert contents(private.parent) == {"0/3": b"good"}


def test_the_extension_is_the_same_throughout_a_shuffle(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {"0.csv": b"x"})
    commit(shuffle, 1, {})
    mount.restart()
    for name in ("0.tsv", "0", "0.csv.gz"):
        assert_commit_refused(mount, attempt(shuffle, 2, {name: b"y"}), EINVAL, ".csv")


def test_a_refused_commit_fixes_neither_extension_nor_header(mount):
    shuffle = mount.shuffle(maps=1, partitions=2)
    refused_one = attempt(shuffle, 0, {"2.csv": b"x", ".header": b"a\n"})
    assert_commit_refused(mount, refused_one, ERANGE)
    commit(shuffle, 0, {"0.tsv": b"y\n", ".header": b"b\n"})
    assert (shuffle / ".reduce/0").read_bytes() == b"b\ny\n"


def test_a_partition_outside_what_was_declared(mount):
    by_shuffle = attempt(mount.shuffle(partitions=44), 0)
    by_attempt = attempt(mount.shuffle("t"), 0)
    configure(by_attempt, partitions=44)
    for private in (by_shuffle, by_attempt):
        (private / "44").write_bytes(b"x")
        assert_commit_refused(mount, private, ERANGE, "44")
        (private / "44").rename(private / "43")
        create(private / ".commit")
        assert contents(private.parent) == {"0/43": b"x"}


def test_a_map_outside_what_was_declared(mount):
    shuffle = mount.shuffle()
    private = attempt(shuffle, 2, {0: b"x"})
    configure(shuffle, maps=2)
    assert_commit_refused(mount, private, ERANGE, "maps")
    assert status(private)["state"] == "open"
    with explained(mount, ERANGE):
        commit(shuffle, 3, {0: b"x"})


def test_a_second_commit_finds_no_attempt(mount):
    private = attempt(mount.shuffle(), 0, {0: b"x"})
    create(private / ".commit")
    for verb in (".commit", ".abort"):
        with refused(ENOENT):
            create(private / verb)
    with refused(ENOENT):
        private.rename(private.parent / "0")
    shutil.rmtree(private, ignore_errors=True)
    assert contents(private.parent) == {"0/0": b"x"}
