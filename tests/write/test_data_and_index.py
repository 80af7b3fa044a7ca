"""Many blocks at once: .data cut up by .index."""

import os
import random
from errno import EINVAL, ERANGE

import pytest
from harness import attempt, commit, create, refused
from support import SAVED_AS, assert_commit_refused, contents, ls, noise, shell, writing


def test_runs_of_a_partition_are_joined_in_order(mount):
    chance = random.Random(1)
    runs = [(chance.randrange(20), noise(chance.randrange(9000), n)) for n in range(300)]
    index = "".join(f"{partition} {len(run)}\n" for partition, run in runs)
    shuffle = mount.shuffle()
    commit(shuffle, 0, {".data": b"".join(run for _, run in runs), ".index": index.encode()})
    wanted = {str(p): b"".join(run for q, run in runs if q == p) for p in range(20)}
    assert contents(shuffle / "0") == wanted
    mount.restart(kill=True)
    assert contents(shuffle / "0") == wanted


def test_as_people_save_it(mount):
    for name, save in SAVED_AS.items():
        shuffle = mount.shuffle(name)
        commit(shuffle, 0, {".index": save(["2 3", "010 1", "2 02"]).encode(), ".data": b"abcdef"})
        assert contents(shuffle) == {"0/2": b"abcef", "0/10": b"d"}, name


def test_extensions_and_empty_runs(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {".data": b"ab", ".index": b"0.csv 0\n1.csv 2\n"})
    assert contents(shuffle) == {"0/0.csv": b"", "0/1.csv": b"ab"}


def test_empty_data_and_index_are_an_empty_map(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {".data": b"", ".index": b""})
    assert ls(shuffle / "0") == []


def test_data_may_be_overwritten_and_have_holes(mount):
    private = attempt(mount.shuffle(), 0, {".index": b"0 6\n1 9996\n"})
    with writing(private / ".data") as fd:
        os.write(fd, b"....body")
        os.fsync(fd)
        os.pwrite(fd, b"head", 0)
        os.pwrite(fd, b"zz", 10_000)
    create(private / ".commit")
    assert contents(private.parent) == {"0/0": b"headbo", "0/1": b"dy" + bytes(9992) + b"zz"}


def test_data_and_partition_files_together(mount):
    shuffle = mount.shuffle()
    commit(shuffle, 0, {".data": b"ab", ".index": b"0 1\n2 1\n", 1: b"file"})
    assert contents(shuffle / "0") == {"0": b"a", "1": b"file", "2": b"b"}


@pytest.mark.parametrize(
    "spill", ["cp $F .data", "mv $F .data", "cp $F spill; mv spill .data", "cat $F > .data"]
)
def test_a_spill_file_becomes_the_data(mount, tmp_path, spill):
    (tmp_path / "spill").write_bytes(noise(300_000))
    private = attempt(mount.shuffle(), 0, {".index": b"0 100000\n1 200000\n"})
    shell(f"{spill}; touch .commit", private, F=tmp_path / "spill")
    assert list(map(contents(private.parent).get, ["0/0", "0/1"])) == [
        noise(300_000)[:100_000],
        noise(300_000)[100_000:],
    ]


BAD_INDEXES = [
    *(b"0 3\n", b"0 5\n", b"", b"0\n", b"0 4 1\n", b"zero 4\n", b"0 four\n", b"0 -4\n", b"-1 4\n"),
    *(b"0 5\n1 -1\n", b"0 4.0\n", b"0.tmp 4\n", b"0.csv 2\n1.tsv 2\n", b"0 2\n\0\n1 2\n"),
    b"0 %d\n1 5\n" % (2**64 - 1),
    b"0 %d\n1 %d\n2 6\n" % (2**63 - 1, 2**63 - 1),
    "0 4\r\n".encode("utf-16"),
]


def test_a_bad_index_can_be_written_again(mount):
    private = attempt(mount.shuffle(), 0, {".data": b"abcd"})
    for index in BAD_INDEXES:
        (private / ".index").write_bytes(index)
        assert_commit_refused(mount, private, EINVAL)
    (private / ".index").write_bytes(b"0 4\n")
    create(private / ".commit")
    assert contents(private.parent) == {"0/0": b"abcd"}


def test_the_message_names_the_line_or_both_sizes(mount):
    private = attempt(mount.shuffle(), 0, {".data": bytes(1234), ".index": b"0 1\n\n1 x\n"})
    assert_commit_refused(mount, private, EINVAL, ".index", "line 3")
    (private / ".index").write_bytes(b"0 1000\n1 111\n")
    assert_commit_refused(mount, private, EINVAL, ".index", "1234", "1111")


def test_one_without_the_other(mount):
    shuffle = mount.shuffle()
    assert_commit_refused(mount, attempt(shuffle, 0, {".data": b"abcd"}), EINVAL, ".index")
    assert_commit_refused(mount, attempt(shuffle, 0, {".index": b"0 4\n"}), EINVAL, ".data")


def test_a_partition_in_the_index_and_in_a_file(mount):
    private = attempt(mount.shuffle(), 0, {".data": b"a", ".index": b"17 1\n", 17: b"b"})
    assert_commit_refused(mount, private, EINVAL, "17")


def test_a_partition_out_of_range(mount):
    private = attempt(mount.shuffle(partitions=17), 0, {".data": b"a", ".index": b"17 1\n"})
    assert_commit_refused(mount, private, ERANGE, "17")
    (private / ".index").write_bytes(b"%d 1\n" % 2**32)
    with refused(ERANGE, EINVAL):
        create(private / ".commit")
