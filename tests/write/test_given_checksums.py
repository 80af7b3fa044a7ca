""".checksums: the writer's own sums, checked by the commit."""

import os
from errno import EBADMSG, EINVAL

import pytest
from harness import attempt, commit, create, key_option, status
from support import (
    CHECKSUMS,
    SAVED_AS,
    assert_commit_refused,
    contents,
    descriptor,
    noise,
    prose,
    writing,
)


def line(partition, algorithm, content):
    return f"{partition} {algorithm}:{CHECKSUMS[algorithm](content):08x}"


def sums(algorithm, blocks):
    return "".join(line(p, algorithm, content) + "\n" for p, content in blocks.items()).encode()


def test_the_published_check_values_are_handed_back(mount):
    given = {"0": "crc32c:e3069283", "1": "crc32:cbf43926", "2": "adler32:091e01de"}
    text = "".join(f"{partition} {value}\n" for partition, value in given.items())
    shuffle = mount.shuffle()
    commit(shuffle, 0, {**dict.fromkeys(range(4), b"123456789"), ".checksums": text.encode()})
    mount.restart(kill=True)
    assert descriptor(shuffle, 0)["checksums"] == given


@pytest.mark.parametrize("algorithm", CHECKSUMS)
@pytest.mark.parametrize("transformed", [False, True], ids=["plain", "transformed"])
def test_one_wrong_byte_is_caught_and_can_be_put_right(mounts, tmp_path, algorithm, transformed):
    mount = mounts("compression=zstd", key_option(tmp_path)) if transformed else mounts()
    blocks = {0: b"", 1: b"x", 2: noise(4096), 73: prose(1_500_001)}
    private = attempt(mount.shuffle(), 0, {**blocks, ".checksums": sums(algorithm, blocks)})
    with writing(private / "73") as fd:
        os.pwrite(fd, b"\xff", 700_000)
    assert_commit_refused(mount, private, EBADMSG, "73", algorithm)
    assert status(private)["state"] == "open"
    with writing(private / "73") as fd:
        os.pwrite(fd, blocks[73][700_000:700_001], 700_000)
    create(private / ".commit")
    assert contents(private.parent / "0") == {str(p): content for p, content in blocks.items()}


@pytest.mark.parametrize("algorithm", CHECKSUMS)
def test_sums_cover_joined_runs_and_holes(mount, algorithm):
    data = noise(9000) + bytes(50_000)
    blocks = {0: data[:100] + data[5100:], 1: data[100:5100]}
    files = {".data": data[:9000], ".index": b"0 100\n1 5000\n0 53900\n"}
    private = attempt(mount.shuffle(), 0, {**files, ".checksums": sums(algorithm, blocks)})
    os.truncate(private / ".data", len(data))
    create(private / ".commit")
    assert contents(private.parent / "0") == {"0": blocks[0], "1": blocks[1]}


def test_as_people_save_it(mount):
    lines = ["0 CRC32C:E3069283", "01 Adler32:91e01De", "2 crc32:00000000cbf43926"]
    for name, save in SAVED_AS.items():
        files = {**dict.fromkeys(range(3), b"123456789"), ".checksums": save(lines).encode()}
        shuffle = mount.shuffle(name)
        for spoiled in (0, 2):
            assert_commit_refused(mount, attempt(shuffle, 0, {**files, spoiled: b"?"}), EBADMSG)
        commit(shuffle, 0, files)
        assert descriptor(shuffle, 0)["checksums"].keys() == {"0", "1", "2"}, name


def test_a_partition_that_was_not_written_counts_as_empty(mount):
    shuffle = mount.shuffle(partitions=8)
    private = attempt(shuffle, 0, {".checksums": sums("crc32", {5: b"forgotten"})})
    assert_commit_refused(mount, private, EBADMSG, "5")
    (private / ".checksums").write_bytes(sums("adler32", {5: b""}))
    create(private / ".commit")
    assert contents(shuffle) == {}


def test_a_line_that_is_no_checksum_is_never_skipped(mount):
    private = attempt(mount.shuffle(), 0, {0: b"123456789"})
    lines = ["0 md5:cbf43926", "0 cbf43926", "0 crc32:", "0 crc32:xyz", "crc32:cbf43926", "0"]
    for bad in [*lines, "0 crc32:1cbf43926", "x crc32:cbf43926", "0 crc32:cbf43926 more"]:
        (private / ".checksums").write_text(bad + "\n")
        assert_commit_refused(mount, private, EINVAL, ".checksums")
